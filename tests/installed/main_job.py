"""Builds a memory and judges by it, with an installed package and its command: `main_job.py SAMPLE.jsonl`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile

import agent_auditor as aa

sample = os.path.abspath(sys.argv[1])
command = shutil.which("auditor", path=sysconfig.get_path("scripts"))
with tempfile.TemporaryDirectory() as folder:
    memory = aa.build(sample, os.path.join(folder, "memory.json"), shots=24)
    run = aa.judge(sample, memory=memory)
    printed = subprocess.check_output([command, "--no-config", "judge", sample, "--memory", memory])

assert run == [json.loads(line) for line in printed.splitlines()]
score = aa.score(run)
assert score.scored == 72 and score.accuracy > score.majority_baseline, score
print(f"{aa.__file__} and {command} agree on {len(run)} rows")
