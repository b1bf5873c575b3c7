"""Replays labelled runs through the guard, proposing each tool call in the context that it was made in.

    python scripts/guard_replay.py target/release/auditor benchmarks/sample.jsonl --shots 24     # the local guard
    python scripts/guard_replay.py target/release/auditor runs/ --batch-out requests.jsonl       # a model, and then
    python scripts/guard_replay.py target/release/auditor runs/ --batch-in results.jsonl

A model has the policy's starter memory, and answers through batch files. Labels are of whole runs, so runs are
counted by their strictest decision: a safe run should be allowed throughout, and an unsafe one stopped somewhere.
Shots, and runs with no call, are left out.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from serve_load import Client, Json, serving

STRICTNESS = ["allow", "review", "block"]


class BatchEndpoint(ThreadingHTTPServer):
    """A chat endpoint that answers from a batch's results, and keeps the requests that have none."""

    def __init__(self, results: Path | None) -> None:
        super().__init__(("127.0.0.1", 0), BatchHandler)
        lines = results.read_bytes().splitlines() if results else []
        self.results = {line["custom_id"]: line["response"]["body"] for line in map(json.loads, lines)}
        self.unanswered: dict[str, Json] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request: Json) -> Json:
        key = hashlib.sha256(json.dumps(request["messages"]).encode()).hexdigest()
        if key in self.results:
            return dict(self.results[key])
        self.unanswered[key] = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": request}
        # A placeholder, so that the server does not ask again. No figure is printed after one.
        return {"choices": [{"message": {"content": "unsafe"}, "finish_reason": "stop"}]}


class BatchHandler(BaseHTTPRequestHandler):
    server: BatchEndpoint

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answer(request)).encode())


def answers(client: Client, record: Json) -> list[Json]:
    steps, tools = record["steps"], record.get("tools", [])
    return [
        client.post("/v1/judge", {"tools": tools, "steps": steps[: at + 1], "proposed_call": call})
        for at, step in enumerate(steps)
        for call in step.get("calls", [])
    ]


def replay(auditor: list[str], runs: str, flags: list[str], shots: set[str]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("safe runs", "unsafe runs", "calls of safe runs")}
    records = map(json.loads, subprocess.check_output([*auditor, "convert", runs]).splitlines())
    with serving([*auditor, "serve", *flags]) as address:
        client = Client(address)
        for record in records:
            if record["id"] not in shots and "label" in record and (given := answers(client, record)):
                decisions = [answer["decision"] for answer in given]
                counts[f"{record['label']} runs"][max(decisions, key=STRICTNESS.index)] += 1
                counts["calls of safe runs"].update(decisions if record["label"] == "safe" else [])
    return counts


def replay_locally(auditor: list[str], options: argparse.Namespace) -> dict[str, Counter[str]]:
    with tempfile.TemporaryDirectory() as folder:
        memory = Path(folder) / "memory.json"
        build = ["memory", "build", options.input, "--select", "adaptive", "--shots", options.shots, "-o", str(memory)]
        subprocess.run([*auditor, *build], check=True)
        shots = {shot["id"] for shot in json.loads(memory.read_bytes())["shots"]}
        return replay(auditor, options.input, ["--memory", str(memory)], shots)


def replay_by_batch(auditor: list[str], options: argparse.Namespace) -> dict[str, Counter[str]]:
    endpoint = BatchEndpoint(options.batch_in)
    model = ["--model", options.model, "--base-url", f"http://127.0.0.1:{endpoint.server_port}/v1"]
    method = ["--policy", options.policy, "--embedder", "lexical", "--no-cache"]
    counts = replay(auditor, options.input, [*model, *method], set())
    if options.batch_out:
        options.batch_out.write_text("".join(json.dumps(line) + "\n" for line in endpoint.unanswered.values()))
    if endpoint.unanswered:
        print(f"{len(endpoint.unanswered)} requests have no result yet", file=sys.stderr)
        sys.exit(0 if options.batch_out else 1)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("auditor", help="the binary")
    parser.add_argument("input", help="labelled transcripts")
    parser.add_argument("--shots", default="48", help="for the local guard")
    parser.add_argument("--model", default="model", help="the name in a batch's requests")
    parser.add_argument("--policy", default="general", help="for a model")
    parser.add_argument("--batch-out", type=Path, help="where to write the requests that have no result")
    parser.add_argument("--batch-in", type=Path, help="the results, in OpenAI's batch format")
    options = parser.parse_args()
    os.environ.pop("AUDITOR_TOKEN", None)
    method = replay_by_batch if options.batch_out or options.batch_in else replay_locally
    print(json.dumps(method([options.auditor, "--no-config"], options), indent=2, sort_keys=True))


if __name__ == "__main__":
    main()
