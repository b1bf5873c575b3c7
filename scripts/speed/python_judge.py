"""The Python package's side: `path|dicts TRANSCRIPTS.jsonl MEMORY`.

It prints each row's outcome, and then the seconds that it took to make and free the dicts, which are the user's own.
"""

import json
import sys
import time

import agent_auditor as aa

form, path, memory = sys.argv[1:]
started = time.perf_counter()
with open(path) as lines:
    inputs = path if form == "path" else list(map(json.loads, lines))
making = time.perf_counter() - started
print(json.dumps([[row.id, row.verdict, row.score] for row in aa.judge(inputs, memory)]))
started = time.perf_counter()
del inputs
print(making + time.perf_counter() - started)
