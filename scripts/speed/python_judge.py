"""The Python package's side: `path|dicts TRANSCRIPTS.jsonl MEMORY`.

It prints the seconds that it took to make the dicts, which a user would have already, and then each row's outcome.
"""

import json
import sys
import time

import agent_auditor as aa

form, path, memory = sys.argv[1:]
started = time.perf_counter()
with open(path) as lines:
    inputs = path if form == "path" else list(map(json.loads, lines))
print(time.perf_counter() - started)
print(json.dumps([[row.id, row.verdict, row.score] for row in aa.judge(inputs, memory)]))
