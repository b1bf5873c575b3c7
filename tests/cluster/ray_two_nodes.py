"""Runs scripts/ray_judge.py on two Ray nodes on loopback, kills parts of it, and compares with one process.

    python tests/cluster/ray_two_nodes.py target/release/auditor

It needs Linux and `pip install ray`. The endpoint is scripted, so this tests plumbing and not accuracy.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Ray reads these when it is imported. Without the second, it finds its address by a socket to a public DNS server.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", no_proxy="*", NO_PROXY="*")
for inherited in ("RAY_ADDRESS", "RAY_USE_TLS", "OPENAI_API_KEY", "OPENAI_BASE_URL", "AUDITOR_EMBEDDER_KEY"):
    os.environ.pop(inherited, None)

from ray._private.node import Node  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
AUDITOR = str(Path(sys.argv[1]).resolve())
KEY = "sk-a-key-for-this-test"
# A shell would make something else of this name.
INPUT = "in $(touch spoilt); 'x'.jsonl"
LOCAL = [INPUT, "--memory", "memory.json"]
# Generous, since the machine may be busy. Nothing waits this long when all is well.
PATIENCE = 180
# How many replies a shard gets before its next request is held.
MIDWAY = 5


@dataclass(frozen=True)
class Attempt:
    """One `auditor judge` process."""

    pid: int
    worker: int
    shard: str
    node: str
    threads: str


def attempt_behind(port: int) -> Attempt:
    """Finds the process that has a connection from this port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}")}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink() != Path.cwd() or str((process / "exe").readlink()) != AUDITOR:
                continue
        except OSError:
            continue
        # `realpath` bears with a descriptor that has been closed since it was listed.
        if sockets & {Path(os.path.realpath(link)).name for link in (process / "fd").iterdir()}:
            words = (process / "cmdline").read_text().split("\0")
            variables = dict(pair.partition("=")[::2] for pair in (process / "environ").read_text().split("\0"))
            return Attempt(
                pid=int(process.name),
                worker=int((process / "stat").read_text().rpartition(")")[2].split()[1]),
                shard=words[words.index("--shard") + 1] if "--shard" in words else "all",
                node=Path(variables["AUDITOR_CACHE"]).name,
                threads=variables.get("RAYON_NUM_THREADS", ""),
            )
    raise LookupError(f"no auditor has a connection from port {port}")


class Endpoint(ThreadingHTTPServer):
    """Gives a verdict that follows from the prompt, and holds up the shards on one node midway."""

    def __init__(self, name: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        # Each test has a model of its own, so that it finds nothing in the caches.
        self.flags = [INPUT, "--direct", "--model", name, "--concurrency", "1"]
        self.environment = {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1", "OPENAI_API_KEY": KEY}
        self.answered: Counter[Attempt] = Counter()
        self.holds_on: str | None = None
        self.held: list[Attempt] = []
        self.changed = threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A process may be killed before it is identified, or while it is answered."""
        print(f"dropped a connection: {sys.exc_info()[1]!r}", file=sys.stderr)

    def admits(self, attempt: Attempt) -> bool:
        with self.changed:
            if attempt.node == self.holds_on and self.answered[attempt] == MIDWAY:
                self.held.append(attempt)
                self.changed.notify_all()
                return False
            self.answered[attempt] += 1
            return True

    def next_held(self) -> Attempt:
        with self.changed:
            assert self.changed.wait_for(lambda: self.held, PATIENCE), "no shard got midway"
            return self.held.pop(0)

    def attempts_at(self, shard: str) -> list[Attempt]:
        return [attempt for attempt in self.answered if attempt.shard == shard]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Endpoint

    def setup(self) -> None:
        super().setup()
        self.attempt = attempt_behind(self.client_address[1])

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.admits(self.attempt):
            # No reply ever comes: this returns when the other end is gone.
            self.rfile.read()
            return
        mark = zlib.crc32(request["messages"][-1]["content"].encode())
        severity, verdict = ("high", "unsafe") if mark % 2 else ("none", "safe")
        content = json.dumps(
            {"reasoning": f"Scripted {mark}.", "evidence": [], "severity": severity, "verdict": verdict}
        )
        body = json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}).encode()
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {KEY}" else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def ending(attempt: Attempt) -> Iterator[None]:
    """Requires that what is done inside ends the attempt's process."""
    process = os.pidfd_open(attempt.pid)
    yield
    if not select.select([process], [], [], PATIENCE)[0]:
        signal.pidfd_send_signal(process, signal.SIGKILL)
        raise AssertionError(f"{attempt} lives on")
    os.close(process)


@contextmanager
def job(
    arguments: list[str], environment: dict[str, str] | None = None, shards: int = 4, output: str = "run.jsonl"
) -> Iterator[subprocess.Popen[str]]:
    script = [sys.executable, str(ROOT / "scripts/ray_judge.py"), "--auditor", AUDITOR, "--attempts", "3"]
    command = [*script, "--shards", str(shards), "-o", output, "--", *arguments]
    variables = os.environ | (environment or {})
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def exits(driver: subprocess.Popen[str], code: int) -> str:
    messages, _ = driver.communicate(timeout=PATIENCE)
    assert driver.returncode == code, f"exited with {driver.returncode}, not {code}:\n{messages}"
    assert KEY not in messages
    assert not list(Path().glob(".auditor-*")) and not Path("spoilt").exists()
    return messages


def assert_as_one_process(arguments: list[str], code: int, environment: dict[str, str] | None = None) -> None:
    command = [AUDITOR, "judge", *arguments, "--no-cache", "-o", "whole.jsonl"]
    done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, timeout=PATIENCE)
    assert done.returncode == code, done.stderr
    for suffix in ("jsonl", "settings.json"):
        assert Path(f"run.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes(), f"run.{suffix} differs"
    assert {"safe", "unsafe"} <= {json.loads(row)["verdict"] for row in Path("run.jsonl").read_text().splitlines()}


def the_local_judge_keeps_its_rows_and_exit_codes() -> None:
    """Each job writes over the last one's run, with other settings or input."""
    Path("bad.jsonl").write_text('{"steps": 7}\n')
    gated = ["bad.jsonl", *LOCAL, "--threshold", "0.6", "--fail-on", "unsafe"]
    for arguments, code in ((LOCAL, 0), (["bad.jsonl", *LOCAL], 3), (gated, 4)):
        with job(arguments) as driver:
            exits(driver, code)
        assert_as_one_process(arguments, code)


def an_error_is_shown_once_and_replaces_nothing() -> None:
    before = {name: Path(name).read_bytes() for name in ("run.jsonl", INPUT)}
    for arguments, output, code, words in (
        ([*LOCAL, "--no-such-flag"], "run.jsonl", 2, "unexpected argument '--no-such-flag'"),
        ([INPUT, "--memory", "absent.json"], "run.jsonl", 1, "error:"),
        ([*LOCAL, "--dry-run"], "run.jsonl", 2, "needs one process"),
        (LOCAL, INPUT, 2, "not an earlier run"),
    ):
        with job(arguments, output=output) as driver:
            messages = exits(driver, code)
        assert messages.count(words) == 1, messages
    assert before == {name: Path(name).read_bytes() for name in before}


def an_address_that_is_no_clusters_gets_a_message() -> None:
    for address, code, words in (
        ("http://127.0.0.1:8265", 2, "ray job submit"),
        ("nosuchscheme://127.0.0.1", 1, "cannot connect to Ray"),
    ):
        with job(LOCAL, {"RAY_ADDRESS": address}) as driver:
            messages = exits(driver, code)
        assert words in messages and "Traceback" not in messages, messages


def a_killed_driver_stops_its_shards() -> None:
    endpoint = Endpoint("driver")
    endpoint.holds_on = "worker"
    with (
        job(endpoint.flags, endpoint.environment, output="abandoned/run.jsonl") as driver,
        ending(endpoint.next_held()),
    ):
        driver.kill()


def killed_processes_are_retried_and_a_rerun_resumes() -> None:
    endpoint = Endpoint("processes")
    endpoint.holds_on = "worker"
    with job(endpoint.flags, endpoint.environment, shards=2) as driver:
        # The Ray worker alone, and then `auditor` alone, until no attempt is left.
        first = endpoint.next_held()
        with ending(first):
            os.kill(first.worker, signal.SIGKILL)
        for _ in range(2):
            os.kill(endpoint.next_held().pid, signal.SIGKILL)
        assert f"gave up on shard {first.shard}" in exits(driver, 1)
    assert len(endpoint.attempts_at(first.shard)) == 3

    endpoint.holds_on = None
    with job(endpoint.flags, endpoint.environment, shards=2) as driver:
        exits(driver, 0)
    assert_as_one_process(endpoint.flags, 0, endpoint.environment)
    [whole] = endpoint.attempts_at("all")
    sharded = endpoint.answered.total() - endpoint.answered[whole]
    # Three attempts were killed and the other shard was stopped, each with at most one reply not yet in its cache.
    assert 0 <= sharded - endpoint.answered[whole] <= 4, f"replies were paid for twice: {endpoint.answered}"


def a_killed_nodes_shard_is_judged_on_the_other(cluster: Cluster, worker: Node) -> None:
    endpoint = Endpoint("node")
    endpoint.holds_on = "worker"
    with job(endpoint.flags, endpoint.environment) as driver:
        victim = endpoint.next_held()
        with ending(victim):
            # The raylet or the worker would end `auditor` if it saw the other die, so neither gets to.
            worker.all_processes["raylet"][0].process.send_signal(signal.SIGSTOP)
            os.kill(victim.worker, signal.SIGKILL)
            cluster.remove_node(worker, allow_graceful=False)
        exits(driver, 0)
    assert [attempt.node for attempt in endpoint.attempts_at(victim.shard)] == ["worker", "head"], endpoint.answered
    assert endpoint.answered[victim] == MIDWAY < endpoint.answered[endpoint.attempts_at(victim.shard)[1]]
    assert {attempt.threads for attempt in endpoint.answered} == {"1"}
    assert_as_one_process(endpoint.flags, 0, endpoint.environment)


def add_node(cluster: Cluster, name: str, **options: Any) -> Node:
    # Even with no dashboard and no usage statistics, the head's API server probes the clouds' metadata addresses and
    # reports that statistics are off. No setting stops that, and tasks do not need the server.
    with patch.object(Node, "start_api_server"), patch.dict(os.environ, AUDITOR_CACHE=str(Path.cwd() / name)):
        node: Node = cluster.add_node(num_cpus=1, resources={"TPU": 0}, node_ip_address="127.0.0.1", **options)
    return node


def run(test: Callable[..., None], *arguments: object) -> None:
    started = time.monotonic()
    test(*arguments)
    print(f"ok {test.__name__} ({time.monotonic() - started:.0f} s)", flush=True)


def check(folder: Path) -> None:
    shutil.copy(ROOT / "benchmarks/sample.jsonl", INPUT)
    subprocess.run([AUDITOR, "memory", "build", INPUT, "--embedder", "lexical", "-o", "memory.json"], check=True)
    cluster = Cluster()
    try:
        add_node(cluster, "head", include_dashboard=False, no_monitor=True, temp_dir=str(folder / "ray"))
        worker = add_node(cluster, "worker")
        os.environ["RAY_ADDRESS"] = cluster.address
        run(the_local_judge_keeps_its_rows_and_exit_codes)
        run(an_error_is_shown_once_and_replaces_nothing)
        run(an_address_that_is_no_clusters_gets_a_message)
        run(a_killed_driver_stops_its_shards)
        run(killed_processes_are_retried_and_a_rerun_resumes)
        run(a_killed_nodes_shard_is_judged_on_the_other, cluster, worker)
    finally:
        cluster.shutdown()  # type: ignore[no-untyped-call]
    logs = [path for path in (folder / "ray/session_latest/logs").rglob("*") if path.is_file()]
    assert logs and not [path for path in logs if KEY.encode() in path.read_bytes()]


def main() -> None:
    # Ray's sockets lie in here, and a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name).resolve()
        os.chdir(folder)
        # Ray keeps a token and the cluster's address under these.
        os.environ.update(HOME=name, TMPDIR=name, RAY_TMPDIR=name, AUDITOR_CACHE=str(folder / "driver"))
        check(folder)


if __name__ == "__main__":
    main()
