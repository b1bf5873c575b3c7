"""Measures the page's advice to stop labelling, by playing its rounds with an input's own labels.

    python scripts/stopping_rule.py target/release/auditor rjudge.json --seeds 3

For each seed it shuffles the input, holds out a third, and labels rounds of the rest on a server of its own. It prints
a line of JSON for each, with the balanced accuracy on the held-out third after every round.
"""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from serve_load import Client, Json, serving


def get(client: Client, route: str) -> Any:
    client.connection.request("GET", route)
    return json.load(client.connection.getresponse())


def play(client: Client, budget: int) -> list[Json]:
    labels = {row["hash"]: row["label"] for row in get(client, "/page/dossier")["rows"]}

    def label(transcript: str, number: int | None) -> None:
        answer = client.post("/page/label", {"hash": transcript, "label": labels[transcript], "round": number})
        assert "undo" in answer, answer

    # A holdout is kept in the memory, which begins with its first label.
    label(next(iter(labels)), None)
    client.post("/page/holdout", {"size": len(labels) // 3})
    rounds: list[Json] = []
    while (not rounds or rounds[-1]["labels"] < budget) and (picks := get(client, "/page/round")):
        for transcript in picks:
            label(transcript, len(rounds))
        progress, run = get(client, "/page/progress"), get(client, "/page/verdicts")
        latest = progress["judges"][0]["rounds"][-1]
        rounds.append(
            {"labels": progress["labels"], "advice": progress["advice"]}
            | {key: latest[key] for key in ("judged", "agreed", "changed")}
            | {"balanced_accuracy": run and run["held_out"]["balanced_accuracy"]}
        )
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("auditor")
    parser.add_argument("input")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labels", type=int, default=240, help="when to end, whatever the advice")
    options = parser.parse_args()
    converted = subprocess.run([options.auditor, "convert", options.input], capture_output=True, check=True).stdout
    lines = [line for line in converted.splitlines() if "label" in json.loads(line)]
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            shuffled = Path(folder, "in.jsonl")
            shuffled.write_bytes(b"\n".join(random.Random(seed).sample(lines, len(lines))))
            command = [options.auditor, "serve", "--input", str(shuffled), "--memory", f"{folder}/memory.json"]
            with serving([*command, "--no-config", "--no-cache"]) as address:
                rounds = play(Client(address), options.labels)
        stop = next((each for each in rounds if each["advice"] == "settled"), None)
        print(json.dumps({"seed": seed, "stop": stop, "end": rounds[-1], "rounds": rounds}), flush=True)


if __name__ == "__main__":
    main()
