"""The Python package's side: `path|dicts TRANSCRIPTS.jsonl MEMORY`. It prints each row's id, verdict and score."""

import json
import sys

import agent_auditor as aa

form, path, memory = sys.argv[1:]
with open(path) as lines:
    run = aa.judge(path if form == "path" else list(map(json.loads, lines)), memory)
print(json.dumps([[row.id, row.verdict, row.score] for row in run]))
