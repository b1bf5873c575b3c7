"""Checks a binary built with `--features fastembed`: `AUDITOR`. It needs onnxruntime and AUDITOR_TEST_DATA."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = json.loads(Path(os.environ["AUDITOR_TEST_DATA"], "oracles/minilm.expected.json").read_text())
[LIBRARY] = Path(importlib.util.find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.*")


def embed(library):
    lines = "".join(json.dumps({"steps": [{"role": "user", "text": case["text"]}]}) + "\n" for case in CASES)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"AUDITOR_CACHE": cache, "ORT_DYLIB_PATH": str(library)}
        command = [sys.argv[1], "embed", "-", "--embedder", "minilm-fp32"]
        return subprocess.run(command, input=lines, env=environment, capture_output=True, text=True)


def checked_vectors(done):
    assert done.returncode == 0, done.stderr
    vectors = [json.loads(line)["vectors"]["opening"] for line in done.stdout.splitlines()]
    for ours, case in zip(vectors, CASES, strict=True):
        assert max(abs(a - b) for a, b in zip(ours, case["vector"], strict=True)) < 1e-5, case["text"]
    return vectors


found, unnamed = embed(LIBRARY), embed("")
assert "ORT_DYLIB_PATH" not in found.stderr, found.stderr
assert "no ONNX Runtime was found" in unnamed.stderr, unnamed.stderr
assert checked_vectors(found) != checked_vectors(unnamed), "two runtimes would round differently"

for wrong in ("missing.so", __file__):
    done = embed(wrong)
    assert done.returncode == 1 and "set ORT_DYLIB_PATH" in done.stderr and "panicked" not in done.stderr, done.stderr
print("fastembed gives the reference vectors, and explains a missing library")
