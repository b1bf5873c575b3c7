"""Running one command in a scratch folder, and what it took."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

Word = str | int | Path


@dataclass
class Took:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the largest process, so it flatters a peer that starts several."""


@dataclass
class Bench:
    folder: Path
    binaries: Path
    repeats: int
    runs: int = 0

    def run(self, *command: Word, output: str = "stdout") -> Took:
        """From start to exit, with an empty cache. GNU time keeps this process's memory out of the figure."""
        self.runs += 1
        timed = ["time", "--format", "%e %U %S %M", "--output", "took", *map(str, command)]
        environment = os.environ | {"AUDITOR_CACHE": f"cache-{self.runs}", "OPENAI_API_KEY": "none"}
        with (self.folder / output).open("w") as stdout:
            done = subprocess.run(timed, cwd=self.folder, env=environment, stdout=stdout, stderr=subprocess.PIPE)
        if done.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode(errors='replace')}")
        seconds, user, system, kilobytes = map(float, (self.folder / "took").read_text().split())
        return Took(seconds, user + system, kilobytes * 1024 / 1e6)

    def median(self, *command: Word, output: str = "stdout") -> Took:
        runs = [self.run(*command, output=output) for _ in range(self.repeats)]
        return sorted(runs, key=lambda took: took.seconds)[len(runs) // 2]


def print_row(work: str, who: str, took: Took | None, note: str = "") -> None:
    """Work that is no whole process has only its note."""
    figures = f"{took.seconds:.2f} | {took.cpu_seconds:.1f} | {took.megabytes:.0f}" if took else "| |"
    print(f"| {work} | {who} | {figures} | {note} |", flush=True)


def require(holds: bool, otherwise: str) -> None:
    """A time counts only if the work was done."""
    if not holds:
        sys.exit(otherwise)
