"""Times auditor and its peers side by side, on the same input, and prints a Markdown table. See docs/speed.md."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import endpoint
import numpy as np
from huggingface_hub import hf_hub_download
from measure import Bench, Took, Word, print_row, require
from transcripts import Source

HERE = Path(__file__).resolve().parent
IN_FLIGHT = 64
DIMENSION = 512


class Works:
    def __init__(self, bench: Bench, dataset: Path, scale: float) -> None:
        self.bench, self.scale = bench, scale
        self.auditor, self.cluster = bench.binaries / "auditor", bench.binaries / "examples" / "cluster"
        bench.run(self.auditor, "convert", dataset, output="real.jsonl")
        bench.run(self.auditor, "memory", "build", "real.jsonl", "--shots", 72, "-o", "memory.json")
        self.source = Source(self.lines("real.jsonl"))

    def judging(self) -> None:
        count, made = self.made(2000)
        limit = count * endpoint.SECONDS / IN_FLIGHT
        self.bench.run(sys.executable, HERE / "peer_scout.py", "import", made, "database")

        def report(who: str, took: Took, server: endpoint.Endpoint, runs: int) -> None:
            require(server.requests == count * runs, f"{who} made {server.requests} requests in {runs} runs")
            note = f"{limit / took.seconds:.0%} of the limit; at most {server.most_in_flight} in flight"
            print_row(f"Judge {count:,} by an endpoint", who, took, note)

        for flags in (["--direct"], ["--memory", "memory.json"]):
            with endpoint.serving() as server:
                model: list[Word] = ["--model", "m", "--base-url", server.url, "--concurrency", IN_FLIGHT]
                took = self.bench.median(self.auditor, "judge", made, *flags, *model, "-o", "run.jsonl")
                report(f"`judge {' '.join(flags)}`", took, server, self.bench.repeats)
        with endpoint.serving() as server:
            took = self.bench.run(sys.executable, HERE / "peer_scout.py", "scan", "database", server.url, IN_FLIGHT)
            report("`inspect-scout`", took, server, 1)

    def clustering(self) -> None:
        count, points = self.points(20_000)
        ours = self.bench.median(self.cluster, "finch", points, DIMENSION, output="ours.json")
        theirs = self.bench.median(sys.executable, HERE / "peer_finch.py", points, DIMENSION, output="theirs.json")
        own, other = ([partition(level) for level in self.lines(name)[0]] for name in ("ours.json", "theirs.json"))
        work = f"PCA and FINCH, {count:,} × {DIMENSION}"
        print_row(work, "ours", ours, f"{'the same' if own == other else 'DIFFERENT'} partitions, in {len(own)} levels")
        print_row(work, "scikit-learn and `finch-clust`", theirs)

    def embedding(self) -> None:
        labels = np.array([record["label"] for record in self.lines("real.jsonl")])
        tokenizer = minilm("tokenizer.json")
        peer: list[Word] = [sys.executable, HERE / "peer_onnx.py", "real.jsonl", tokenizer]
        ours: list[Word] = [self.auditor, "embed", "real.jsonl", "--embedder"]
        reference = None
        for who, command in {
            "`onnxruntime`, fp32": [*peer, minilm("onnx/model.onnx")],
            "`onnxruntime`, int8": [*peer, minilm("onnx/model_quantized.onnx")],
            "`minilm-fp32`": [*ours, "minilm-fp32"],
            "`minilm`, int8": [*ours, "minilm"],
        }.items():
            took = self.bench.median(*command)
            rows = [row["vectors"] for row in self.lines("stdout")]
            vectors = np.array([[row.get(view, [0] * 384) for view in sorted(rows[0])] for row in rows])
            vectors = vectors.reshape(len(rows), -1)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            reference = vectors if reference is None else reference
            nearest = (vectors @ vectors.T - 2 * np.eye(len(rows))).argmax(axis=1)
            cosine, accuracy = (vectors * reference).sum(axis=1).min(), (labels[nearest] == labels).mean()
            print_row(f"MiniLM on {len(rows)}", who, took, f"cosine ≥ {cosine:.4f}; nearest label {accuracy:.1%} right")

    def building(self) -> None:
        count, made = self.made(100_000)
        for selection in ("adaptive", "finch"):
            took = self.bench.run(
                self.auditor, "memory", "build", made, "--select", selection, "-o", f"{selection}.json"
            )
            print_row(f"Build from {count:,}", f"`--select {selection}`", took)

    def python(self) -> None:
        count, made = self.made(100_000)
        work = f"Judge {count:,} locally"
        command = self.bench.median(self.auditor, "judge", made, "--memory", "memory.json", "-o", "run.jsonl")
        print_row(work, "`auditor judge`", command, f"{command.seconds / count * 1e6:.0f} µs each")
        expected = [[row["id"], row["verdict"], row["score"]] for row in self.lines("run.jsonl")]
        for form, who in {"path": "Python, from the file", "dicts": "Python, from dicts"}.items():
            took = self.bench.median(sys.executable, HERE / "python_judge.py", form, made, "memory.json")
            rows, not_ours = self.lines("stdout")
            took.seconds -= not_ours
            took.cpu_seconds -= not_ours
            require(rows == expected, f"{who} gave other verdicts than the command")
            print_row(work, who, took, f"{took.seconds / command.seconds:.2f}× the time; the same verdicts")
            require(self.scale < 1 or took.seconds <= 1.5 * command.seconds, f"{who} takes over 1.5× the time")

    def streaming(self) -> None:
        count, made = self.made(1_000_000)
        took = self.bench.run(self.auditor, "judge", made, "--memory", "memory.json", "-o", "run.jsonl")
        with (self.bench.folder / "run.jsonl").open() as run:
            require(sum(1 for _ in run) == count, "the run lacks rows")
        print_row(f"Judge {count:,} locally", "`auditor judge`", took, f"{took.seconds / count * 1e6:.0f} µs each")
        took = self.bench.run(self.auditor, "convert", made, output=os.devnull)
        print_row(f"Read {count:,}", "`auditor convert`", took, f"{made.stat().st_size / 1e9:.1f} GB")
        made.unlink()

    def serving(self) -> None:
        for embedder in ("lexical", "minilm"):
            self.bench.run(
                sys.executable, HERE.parent / "serve_load.py", self.auditor, "real.jsonl", "--embedder", embedder
            )
            figures = json.loads((self.bench.folder / "stdout").read_text())
            for work, form in {
                "Serve one client": "p50 {one_client[p50_ms]:.1f} ms, p99 {one_client[p99_ms]:.1f} ms",
                "Serve 64 clients": "{load[per_second]:,} a second, p99 {load[p99_ms]:.0f} ms",
                "Save a label meanwhile": "p50 {labels[p50_ms]:.0f} ms, p99 {labels[p99_ms]:.0f} ms",
            }.items():
                print_row(work, f"`{embedder}`", None, form.format(**figures))

    def reviewing(self) -> None:
        count, made = self.made(10_000)
        self.bench.run(self.auditor, "judge", made, "--memory", "memory.json", "-o", "run.jsonl")
        took = self.bench.median(self.auditor, "report", "run.jsonl", "--memory", "memory.json", "-o", "report.html")
        report = self.bench.folder / "report.html"
        print_row(f"Report on {count:,}", "`auditor report`", took, f"a file of {report.stat().st_size / 1e6:.1f} MB")
        shutil.copy(self.bench.folder / "memory.json", self.bench.folder / "served.json")
        self.bench.run(sys.executable, HERE / "page.py", self.auditor, report, made, "served.json")
        for action, seconds in self.lines("stdout")[0].items():
            print_row(action, "Chromium", None, f"{seconds:.2f} s")

    def streaming_by_model(self) -> None:
        peaks = []
        for size in (3_000, 30_000):
            count, made = self.made(size)
            with endpoint.serving() as server:
                model: list[Word] = ["--model", "m", "--base-url", server.url, "--concurrency", IN_FLIGHT]
                took = self.bench.run(self.auditor, "judge", made, "--memory", "memory.json", *model, "-o", "run.jsonl")
                require(server.requests == count, f"{count} rows made {server.requests} requests")
            peaks.append(took.megabytes)
            print_row(f"Judge {count:,} by an endpoint", "72 shots", took, f"{peaks[-1] / peaks[0]:.2f}× the memory")
        require(peaks[-1] <= 1.3 * peaks[0], "a model run's memory grows with its input")

    def large_memory(self) -> None:
        count, made = self.made(7_200)
        self.bench.run(self.auditor, "memory", "build", made, "--select", "all", "-o", "large.json")
        (self.bench.folder / "one.jsonl").write_text(json.dumps(self.lines("real.jsonl")[0]))
        took = self.bench.median(self.auditor, "judge", "one.jsonl", "--memory", "large.json")
        require(self.lines("stdout")[0]["judge"] == "local", "the local judge did not answer")
        print_row("Judge 1 locally", f"{count:,} shots", took)

    def neighbours(self) -> None:
        for size in (100_000, 400_000):
            count, points = self.points(size)
            took = self.bench.run(self.cluster, "neighbours", points, DIMENSION)
            note = "exact {exact:.1f} s, graph {graph:.1f} s, recall {recall:.2%}, {components} components"
            print_row(f"First neighbours of {count:,}", "both ways", took, note.format(**self.lines("stdout")[0]))

    def made(self, size: int) -> tuple[int, Path]:
        count = round(size * self.scale)
        path = self.bench.folder / f"{count}.jsonl"
        return count, path if path.exists() else self.source.write(path, count)

    def points(self, size: int) -> tuple[int, Path]:
        """Two views of each transcript, by the lexical embedder."""
        count, made = self.made(size)
        self.bench.run(self.auditor, "embed", made)
        path = made.with_suffix(".f32")
        with (self.bench.folder / "stdout").open() as rows, path.open("wb") as file:
            for vectors in (json.loads(row)["vectors"] for row in rows):
                file.write(np.array(vectors["opening"] + vectors["actions"], dtype="<f4").tobytes())
        return count, path

    def lines(self, name: str) -> list[Any]:
        with (self.bench.folder / name).open() as file:
            return [json.loads(line) for line in file]


def minilm(name: str) -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", name, revision="751bff37182d3f1213fa05d7196b954e230abad9")


def partition(clusters: list[int]) -> list[int]:
    """Numbered by first members, so that equal partitions are equal lists."""
    numbers: dict[int, int] = {}
    return [numbers.setdefault(cluster, len(numbers)) for cluster in clusters]


def main() -> None:
    works = [
        *("judging", "streaming_by_model", "python", "streaming", "large_memory", "building"),
        *("clustering", "embedding", "serving", "reviewing", "neighbours"),
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rjudge", type=Path, help="R-Judge's file")
    parser.add_argument("--binaries", type=Path, default=HERE.parents[1] / "target" / "release")
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--repeats", type=int, default=3, help="for short work, of which the median is given")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every number of transcripts")
    flags = parser.parse_args()

    print(f"{os.cpu_count()} cores\n\n| Work | By | Seconds | CPU seconds | Peak MB | |\n|---|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), flags.binaries.resolve(), flags.repeats)
        all_works = Works(bench, flags.rjudge.resolve(), flags.scale)
        for work in flags.only:
            getattr(all_works, work)()


if __name__ == "__main__":
    main()
