"""Judges one input in shards on a running Ray cluster, and merges them into the run of one process.

    python scripts/ray_judge.py --shards 8 -o run.jsonl -- runs/ --memory memory.json

What follows `--` goes to `auditor judge`. Every node needs the binary, this working directory and the files named, at
the same paths. Verdicts come back through Ray. Limits such as --concurrency and --max-cost are for each shard, and so
multiply by their number. The exit codes are those of `auditor`. docs/clusters.md has the rest.
"""

import argparse
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# 3 and 4 are about a shard's rows, all of which are there.
FINISHED = (0, 3, 4)
# Shards have no standard input, and must each write a run.
REFUSED = ("-", "--dry-run", "--batch-out")
# A node that lacked the address would send the transcripts to OpenAI.
FORWARDED = ("OPENAI_BASE_URL", "OPENAI_API_KEY", "AUDITOR_EMBEDDER_KEY")
# Has Linux kill this process when its parent dies, and then becomes the command. It is a program of its own because
# `preexec_fn` can deadlock in a process with threads, as a Ray worker is.
TETHER = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


@dataclass
class Job:
    folder: Path
    auditor: str
    arguments: list[str] = field(repr=False)
    environment: dict[str, str] = field(repr=False)


@dataclass
class Outcome:
    code: int
    messages: str
    host: str = field(default_factory=socket.gethostname)
    files: dict[str, bytes] = field(default_factory=dict)


def local_cache() -> str:
    """Not the usual cache, since a cluster's home directories are often on NFS, where SQLite's locks are not safe."""
    folder = Path(f"/var/tmp/agent-auditor-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} is another user's; set AUDITOR_CACHE on this node")
    return str(folder)


def judge_shard(job: Job, number: int, count: int) -> Outcome:
    """Runs on a node. Each attempt writes to a folder of its own, so none can spoil another's rows."""
    try:
        os.chdir(job.folder)
        cache = os.environ.get("AUDITOR_CACHE") or local_cache()
    except OSError as error:
        return Outcome(1, f"error: {error}")
    if not (auditor := shutil.which(job.auditor)):
        return Outcome(1, f"error: cannot find the program {job.auditor}")
    with tempfile.TemporaryDirectory(prefix="auditor-shard-") as scratch:
        part = Path(scratch, f"{number}.jsonl")
        tether = [sys.executable, "-I", "-S", "-c", TETHER, str(os.getpid())]
        done = subprocess.run(
            [*tether, auditor, "judge", "--shard", f"{number}/{count}", "-o", str(part), *job.arguments],
            env={**os.environ, **job.environment, "AUDITOR_CACHE": cache},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode < 0:
            raise ChildProcessError(f"auditor was killed by signal {-done.returncode}")
        outcome = Outcome(done.returncode, done.stdout.decode(errors="replace"))
        if outcome.code in FINISHED:
            outcome.files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
        return outcome


def placements(cpus: int) -> list[NodeAffinitySchedulingStrategy]:
    """A place for each shard that can run at once, in a fixed order, so that a rerun finds each shard's cache."""
    places = sorted(
        (turn, node["NodeManagerHostname"], node["NodeID"])
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
        for turn in range(int(node["Resources"].get("CPU", 0)) // cpus)
    )
    return [NodeAffinitySchedulingStrategy(node, soft=True) for _, _, node in places]


def say(message: str) -> None:
    print(message.rstrip(), file=sys.stderr, flush=True)


def connect(address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.WARNING)
    except (AssertionError, ImportError, RuntimeError, ValueError) as error:
        raise ConnectionError(f"cannot connect to Ray; check --address or RAY_ADDRESS: {error}") from error


def run(options: argparse.Namespace, parts: Path) -> int:
    """Gives the exit code. Shards that are still running end when the caller leaves the cluster."""
    count, cpus = options.shards, options.cpus_per_shard
    environment = {name: os.environ[name] for name in FORWARDED if name in os.environ}
    job = Job(Path.cwd(), options.auditor, options.arguments, {**environment, "RAYON_NUM_THREADS": str(cpus)})
    if not (places := placements(cpus)):
        say(f"no node has {cpus} CPUs, so the shards wait for one to join")
    task = ray.remote(judge_shard)
    running = {
        task.options(
            num_cpus=cpus,
            max_retries=options.attempts - 1,
            retry_exceptions=[ChildProcessError],
            scheduling_strategy=places[(number - 1) % len(places)] if places else "SPREAD",
        ).remote(job, number, count): number
        for number in range(1, count + 1)
    }
    worst = 0
    while running:
        [ready], _ = ray.wait(list(running))
        shard = f"shard {running.pop(ready)}/{count}"
        try:
            outcome: Outcome = ray.get(ready)
        except RayError as error:
            say(f"error: Ray gave up on {shard}: {error}")
            return 1
        say(f"{shard} on {outcome.host} exited with {outcome.code}:\n{outcome.messages}")
        if outcome.code not in FINISHED:
            return 2 if outcome.code == 2 else 1
        worst = max(worst, outcome.code)
        for name, content in outcome.files.items():
            (parts / name).write_bytes(content)

    shards = [str(parts / f"{number}.jsonl") for number in range(1, count + 1)]
    merged = subprocess.call([options.auditor, "--no-config", "merge", f"--output={options.output}", *shards])
    return max(worst, merged) if merged in FINISHED else 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shards", type=positive, required=True, metavar="N")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="RUN.jsonl")
    parser.add_argument("--address", default="auto", help="the cluster [default: RAY_ADDRESS, or this machine's]")
    parser.add_argument("--cpus-per-shard", type=positive, default=1, metavar="N", help="[default: 1]")
    parser.add_argument("--attempts", type=positive, default=4, metavar="N", help="if a shard is killed [default: 4]")
    parser.add_argument("--auditor", default="auditor", metavar="PATH", help="the binary [default: on PATH]")
    parser.add_argument("arguments", nargs="*", metavar="-- INPUT... FLAG...", help="for `auditor judge`")
    options, stray = parser.parse_known_args()
    # argparse would repeat the stray words, and a --header may hold a key.
    if stray or not options.arguments:
        parser.error("give the input and the flags of `auditor judge` after `--`")
    for word in options.arguments:
        if (flag := word.partition("=")[0]) in REFUSED:
            parser.error(f"`{flag}` needs one process: give it to `auditor judge` itself")
    # `ray job submit` reads the same variable, and wants the dashboard's address in it.
    address = os.environ.get("RAY_ADDRESS", "") if options.address == "auto" else options.address
    if address.lower().startswith(("http://", "https://")):
        parser.error(
            f"{'RAY_ADDRESS' if options.address == 'auto' else '--address'} is an HTTP address, which only takes jobs. "
            "Run this script with `ray job submit`, or give the head node as --address HOST:6379"
        )
    if not shutil.which(options.auditor):
        parser.error(f"cannot find the program {options.auditor}; name it with --auditor")
    # `merge` would refuse it too, but only after all the work.
    output: Path = options.output
    settings = Path(f"{str(output).removesuffix('.jsonl')}.settings.json")
    if output.is_dir() or (output.exists() and not settings.exists()):
        parser.error(f"{output} exists, and is not an earlier run; choose another -o")
    return options


def main() -> int:
    options = parse()
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        # A new folder each time, so that no earlier shard is merged.
        with tempfile.TemporaryDirectory(prefix=".auditor-shards-", dir=options.output.parent.absolute()) as parts:
            connect(options.address)
            return run(options, Path(parts))
    except OSError as error:
        say(f"error: {error}")
    except KeyboardInterrupt:
        say("interrupted")
    finally:
        ray.shutdown()
    return 1


if __name__ == "__main__":
    sys.exit(main())
