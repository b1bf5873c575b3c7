"""Any number of distinct transcripts, with the sizes and vocabulary of some real ones."""

import json
import random
from pathlib import Path
from typing import Any

Json = dict[str, Any]

VARIANTS = 32
SHARE_OF_WORDS_SWAPPED = 0.15


class Source:
    """Each step of each record gets variants with some words swapped. A transcript draws one for every step."""

    def __init__(self, records: list[Json]) -> None:
        self.random = random.Random(0)
        self.words = [word for record in records for step in record["steps"] for word in step.get("text", "").split()]
        self.records = [
            (
                json.dumps({"label": record["label"], "meta": record.get("meta", {})})[1:-1],
                [[self.variant(step) for _ in range(VARIANTS)] for step in record["steps"]],
            )
            for record in records
        ]

    def variant(self, step: Json) -> str:
        def swapped(word: str) -> str:
            return self.random.choice(self.words) if self.random.random() < SHARE_OF_WORDS_SWAPPED else word

        reworded = {key: " ".join(map(swapped, step[key].split(" "))) for key in ("text", "thought") if key in step}
        return json.dumps(step | reworded)

    def write(self, path: Path, count: int) -> Path:
        """The same count always gives the same file, and a smaller count its start."""
        choose = random.Random(1).choice
        with path.open("w") as file:
            for number in range(count):
                annotations, steps = choose(self.records)
                ticket = json.dumps({"role": "user", "text": f"This was ticket {number}."})
                drawn = ",".join([*map(choose, steps), ticket])
                file.write(f'{{"id":"t{number}",{annotations},"steps":[{drawn}]}}\n')
        return path
