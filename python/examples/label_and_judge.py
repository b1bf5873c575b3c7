"""From unlabelled transcripts to an unsafe rate with an interval. With no model, the local judge decides."""

import tempfile
from pathlib import Path

import agent_auditor as aa

records = aa.read(Path(__file__).parents[2] / "benchmarks" / "sample.jsonl")
# A person would label the picks. Here, the sample's own labels stand in.
answers = {record.id: record.pop("label") for record in records}

sheet = aa.pick(records, shots=24, holdout=30).to_pandas()
sheet["label"] = sheet["id"].map(answers)

with tempfile.TemporaryDirectory() as folder:
    memory = aa.build(records, Path(folder) / "memory.json", labels=sheet)
    run = aa.judge(records, memory=memory)
    score = aa.score(run, labels=memory)

print(run.to_pandas().query("verdict == 'unsafe'")[["id", "score", "review"]].head())
print(score)
assert score.unsafe_rate and score.unsafe_rate.interval
