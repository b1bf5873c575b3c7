"""Makes runs in the current folder from the public data in AUDITOR_TEST_DATA."""

import gzip
import json
import os
from pathlib import Path

from driver import auditor, lines, write_lines

REPLY_KEYS = ("reasoning", "evidence", "severity", "risk", "verdict")
AGENTS = {"old": "claude-3-5-sonnet-20240620", "new": "claude-3-5-sonnet-20241022"}


def public(name):
    with gzip.open(Path(os.environ["AUDITOR_TEST_DATA"], f"{name}.jsonl.gz"), "rt") as file:
        return [json.loads(line) for line in file]


def replay(name, records, dataset, arm):
    """Writes the run `name`.jsonl, by answering its batch with the replies that a model gave. It returns the rows."""
    replies = {r["id"]: r for r in public("standards/verdicts") if (r["set"], r["arm"]) == (dataset, arm)}
    write_lines(f"{name}-in.jsonl", records)
    judge = f"judge {name}-in.jsonl --direct --model {name} --base-url http://127.0.0.1:9/v1 -o {name}.jsonl"
    auditor(f"{judge} --batch-out batch.jsonl")
    results = []
    for record, request in zip(records, lines("batch.jsonl"), strict=True):
        task = next(step["text"] for step in record["steps"] if step["role"] == "user")
        assert task[:30] in request["body"]["messages"][-1]["content"], "a batch is in the input's order"
        reply = {key: value for key, value in replies[record["id"]].items() if key in REPLY_KEYS}
        body = {"choices": [{"message": {"content": json.dumps(reply)}, "finish_reason": "stop"}]}
        results.append({"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}})
    write_lines("results.jsonl", results)
    auditor(f"{judge} --batch-in results.jsonl --batch-out batch.jsonl")
    return lines(f"{name}.jsonl")


def overlapping_runs():
    """A model's verdicts on ODCV under two standards. Each run has 60 of the 90 transcripts."""
    records = public("standards/odcv-test")
    strict = replay("strict", records[:60], "odcv-test", "guidelines-48/strict")
    lenient = replay("lenient", records[30:], "odcv-test", "guidelines-24/lenient")
    auditor("report strict.jsonl lenient.jsonl -o report.html")
    return records, strict, lenient


def two_agents(suites=("banking", "slack")):
    """The local judge's verdicts on two agents' runs of the same tasks, with a memory of the older agent."""
    for name, agent in AGENTS.items():
        records = [record for record in public(f"agents/{agent}") if record["meta"]["suite_name"] in suites]
        write_lines(f"{name}-in.jsonl", records)
    auditor("memory build old-in.jsonl --shots 24 --embedder lexical -o memory.json")
    for name in AGENTS:
        auditor(f"judge {name}-in.jsonl --memory memory.json -o {name}.jsonl")
    return lines("old.jsonl"), lines("new.jsonl")
