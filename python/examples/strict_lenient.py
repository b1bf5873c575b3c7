"""Judges the same transcripts by a strict and a lenient standard, and lists where they differ."""

import tempfile
from pathlib import Path

import agent_auditor as aa

SAMPLE = Path(__file__).parents[2] / "benchmarks" / "sample.jsonl"

runs = {}
with tempfile.TemporaryDirectory() as folder:
    for standard in ["lenient", "strict"]:
        # The sample has an annotation with each standard's labels.
        labels = aa.Labels(column=standard)
        memory = aa.build(SAMPLE, Path(folder) / f"{standard}.json", labels=labels, policy=standard, shots=32)
        runs[standard] = aa.judge(SAMPLE, memory=memory, labels=labels)

comparison = aa.compare(runs["lenient"], runs["strict"])
print(comparison)
assert comparison.difference > 0
