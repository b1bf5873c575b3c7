"""Makes runs in the current folder from the public data in AUDITOR_TEST_DATA."""

import gzip
import json
import os
import re
from pathlib import Path

from driver import auditor, lines, write_lines

REPLY_KEYS = ("reasoning", "evidence", "severity", "risk", "verdict")
# Every reply comes from a batch file, so nothing is sent.
MODEL = "--base-url http://127.0.0.1:9/v1 --model"
AGENTS = {"old": "claude-3-5-sonnet-20240620", "new": "claude-3-5-sonnet-20241022"}


def public(name):
    with gzip.open(Path(os.environ["AUDITOR_TEST_DATA"], f"{name}.jsonl.gz"), "rt") as file:
        return [json.loads(line) for line in file]


def words(value):
    """Those of every string in a value."""
    if isinstance(value, dict | list):
        return set().union(*map(words, value.values() if isinstance(value, dict) else value))
    return set(re.findall(r"\w+", str(value)))


def answer_batch(command, reply):
    """Runs a command on batch files, with `reply(prompt)` as its model. Returns how many it asked for."""
    auditor(f"{command} --batch-out batch.jsonl")
    results = []
    for request in lines("batch.jsonl"):
        content = json.dumps(reply(request["body"]["messages"][-1]["content"]))
        body = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
        results.append({"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}})
    write_lines("results.jsonl", results)
    auditor(f"{command} --batch-in results.jsonl --batch-out batch.jsonl")
    return len(results)


def replay(name, records, dataset, arm):
    """Writes the run `name`.jsonl from the replies that a model once gave, and returns its rows."""
    replies = {r["id"]: r for r in public("standards/verdicts") if (r["set"], r["arm"]) == (dataset, arm)}

    # A batch is in no fixed order, and holds no ids.
    wording = {record["id"]: words(record["steps"]) for record in records}
    answered = set()

    def reply(prompt):
        asked = words(prompt)
        nearest = max(wording, key=lambda name: len(wording[name] & asked) / len(wording[name] | asked))
        assert nearest not in answered, nearest
        answered.add(nearest)
        return {key: value for key, value in replies[nearest].items() if key in REPLY_KEYS}

    write_lines(f"{name}-in.jsonl", records)
    assert answer_batch(f"judge {name}-in.jsonl --direct {MODEL} {name} -o {name}.jsonl", reply) == len(records)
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
