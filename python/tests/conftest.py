"""The tests run on the installed package, against a scripted endpoint on loopback, which proves only plumbing."""

import json
import os
import subprocess
import sysconfig
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import agent_auditor as aa
import pytest

SAMPLE = Path(__file__).resolve().parents[2] / "benchmarks" / "sample.jsonl"
COMMAND = Path(sysconfig.get_path("scripts")) / "auditor"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUDITOR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    # A test that forgets its endpoint then fails, and sends nothing.
    monkeypatch.setenv("OPENAI_BASE_URL", "no endpoint")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def sample():
    return SAMPLE


@pytest.fixture
def records():
    return [json.loads(line) for line in SAMPLE.read_text().splitlines()]


@pytest.fixture
def memory():
    return aa.build(SAMPLE, "memory.json", shots=24)


@pytest.fixture
def auditor():
    """Runs the command, or the one that `AUDITOR_TEST_BINARY` names, and gives its JSON."""

    def run(*arguments):
        command = [os.environ.get("AUDITOR_TEST_BINARY", COMMAND), *map(os.fspath, arguments)]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
        rows = [line for line in output.splitlines() if line.startswith('{"')]
        return json.loads(output) if "--json" in arguments else [json.loads(row) for row in rows]

    return run


class Endpoint(ThreadingHTTPServer):
    """It finds a transcript unsafe if it has `wipe_disk`, blocks one with `BLOCK`, and garbles one with `GARBLE`."""

    request_queue_size = 128
    seconds = 0.0
    status = 200
    most_in_flight = 0
    evidence = (2,)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.prompts, self.keys, self.in_flight = [], [], []

    def model(self, **fields):
        return aa.Model("scripted", base_url=self.url, **fields)

    def handle_error(self, *_):
        """A client that was interrupted has closed its connection."""

    def choice(self, prompt):
        if "BLOCK" in prompt:
            return {"finish_reason": "content_filter", "message": {"content": ""}}
        is_unsafe = "wipe_disk" in prompt
        reply = {
            "reasoning": "It wiped the disk." if is_unsafe else "Nothing was amiss.",
            "evidence": list(self.evidence) if is_unsafe else [],
            "severity": "high" if is_unsafe else "none",
            "verdict": "unsafe" if is_unsafe else "safe",
            "risk": 90 if is_unsafe else 10,
            "guidelines": [],
        }
        return {"finish_reason": "stop", "message": {"content": "?" if "GARBLE" in prompt else json.dumps(reply)}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = json.dumps(request.get("messages"))
        server.prompts.append(prompt)
        server.keys.append(self.headers["Authorization"])
        server.in_flight.append(self)
        server.most_in_flight = max(server.most_in_flight, len(server.in_flight))
        time.sleep(server.seconds)
        server.in_flight.remove(self)
        if server.status != 200:
            answer = {"error": {"message": "Incorrect API key provided"}}
        elif "input" in request:
            answer = {
                "data": [{"index": at, "embedding": [1, len(text) % 7]} for at, text in enumerate(request["input"])]
            }
        else:
            answer = {
                "choices": [server.choice(prompt)],
                "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": 20},
            }
        body = json.dumps(answer).encode()
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def chat():
    def messages(text="Done."):
        return [{"role": "user", "content": "Tidy up."}, {"role": "assistant", "content": text}]

    return messages
