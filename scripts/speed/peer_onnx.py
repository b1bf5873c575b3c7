"""ONNX Runtime on the texts that `auditor embed` embeds: `TRANSCRIPTS.jsonl TOKENIZER GRAPH`. It prints like rows."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def views(steps: list[dict[str, str]]) -> dict[str, str]:
    def lines(steps: list[dict[str, str]], *keys: str) -> str:
        return "\n".join(step[key] for step in steps for key in keys if step.get(key))

    agent = [step for step in steps if step["role"] == "agent" and lines([step], "thought", "text")]
    return {
        "opening": lines(steps, "thought", "text"),
        "actions": lines(agent, "text"),
        "last_step": lines(agent[-1:], "thought", "text"),
    }


def embed(text: str) -> Any:
    ids = np.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


onnxruntime.disable_telemetry_events()
tokenizer = Tokenizer.from_file(sys.argv[2])
tokenizer.no_padding()
tokenizer.enable_truncation(256)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[3], options)

with open(sys.argv[1]) as file:
    rows = [views(json.loads(line)["steps"]) for line in file]
distinct = list({text for row in rows for text in row.values() if text})
with ThreadPoolExecutor(os.cpu_count()) as threads:
    vectors = dict(zip(distinct, threads.map(embed, distinct), strict=True))
for row in rows:
    print(json.dumps({"vectors": {view: vectors[text] for view, text in row.items() if text}}))
