"""Picking transcripts to label, and building and editing a memory."""

import os
import pathlib

from . import _native
from ._arguments import (
    Inputs,
    Label,
    Labels,
    Model,
    Path,
    RunSource,
    Select,
    Sheets,
    check_counts,
    native_inputs,
    native_labels,
    native_run,
    native_selection,
    native_setup,
    optional_path,
)
from ._results import Fields, Report, Rows, parse, report
from ._tasks import asynchronous, wait


def pick(
    inputs: Inputs,
    *,
    shots: int | None = None,
    holdout: int = 0,
    output: Path | None = None,
    memory: Path | None = None,
    model: str | Model | None = None,
    run: RunSource | None = None,
    by: str | None = None,
    policy: Path | None = None,
    select: Select | None = None,
    seed: int = 0,
    embedder: Path | Model | None = None,
    progress: bool = True,
) -> Rows[Fields]:
    """The transcripts that are most worth labelling, as a sheet's rows. Fill in `label`, and give them as `labels`.

    Args:
        shots: How many to learn from. The default is 24.
        holdout: How many more to draw at random. They score the judge and correct the agent's rate.
        output: A CSV sheet to write too, with a page to read the transcripts on.
        memory: Pick the next round for this memory.
        model: Pick where it is unsure, in a sample that it judges.
        run: Pick where this run's model was unsure, or draw the holdout from it.
        by: Spread a run's holdout over the groups of these fields, with commas between.
    """
    check_counts(0, holdout=holdout)
    round = {
        "holdout": holdout,
        "memory": optional_path(memory),
        "run": None if run is None else native_run(run, "run"),
        "by": by,
        "output": optional_path(output),
    }
    selection = native_selection(policy, shots, select, seed)
    task = _native.pick(native_setup(model, embedder), native_inputs(inputs), selection, round)
    return Rows(parse(wait(task, progress)))


def build(
    inputs: Inputs,
    output: Path,
    *,
    labels: Labels | Sheets | None = None,
    model: str | Model | None = None,
    policy: Path | None = None,
    shots: int | None = None,
    select: Select | None = None,
    seed: int = 0,
    embedder: Path | Model | None = None,
    by: str | None = None,
    progress: bool = True,
) -> "Memory":
    """Builds a memory in the file `output`. If a memory with other labels is there, a copy of it is kept.

    Args:
        labels: The default is the input's own.
        model: It explains the shots, and learns guidelines from them.
        policy: `general`, `safety`, `security`, `strict`, `lenient`, or a file.
        shots: How many of the labelled transcripts to take. By default a few labels are all taken.
        embedder: `lexical`, `minilm`, `nomic`, a folder or a `Model`. The default is `nomic` with a model, and
            `lexical` without.
        by: Who gave the labels.
    """
    memory = Memory(output)
    labelled = {"inputs": native_inputs(inputs), "labels": native_labels(labels), "by": by}
    selection = native_selection(policy, shots, select, seed)
    wait(memory._file.build(native_setup(model, embedder), labelled, selection), progress)
    return memory


class Memory(os.PathLike[str]):
    """A memory's file. Each edit locks it and is saved at once, so the command or a server may be editing it too."""

    def __init__(self, path: Path) -> None:
        self.path = pathlib.Path(path).expanduser().absolute()

    @property
    def shots(self) -> Rows[Fields]:
        """The labelled transcripts, with their reasons and reasoning."""
        return Rows(parse(self._file.contents()).shots)

    @property
    def guidelines(self) -> Rows[Fields]:
        """Each has its `number`, its `text`, the `shots` that it cites, and whether it is `pinned` or `in_doubt`."""
        return Rows(parse(self._file.contents()).guidelines)

    @property
    def policy(self) -> Fields:
        """Its `name` and `text`."""
        return Fields(parse(self._file.contents()).policy)

    def add(
        self,
        inputs: Inputs,
        *,
        labels: Labels | Sheets | None = None,
        by: str | None = None,
        embedder: Path | Model | None = None,
        progress: bool = True,
    ) -> Rows[Fields]:
        """Makes labelled transcripts shots, and gives each one's `id` and `addition`. `learn` then uses them."""
        labelled = {"inputs": native_inputs(inputs), "labels": native_labels(labels), "by": by}
        return Rows(parse(wait(self._file.add(native_setup(None, embedder), labelled), progress)))

    def correct(self, shot: str, label: Label, *, reason: str | None = None, by: str | None = None) -> None:
        """Changes the label of the shot or held-out transcript with this id or hash. The old one stays on record."""
        self._file.correct(shot, label, reason, by)

    def forget(self, *shots: str) -> None:
        """Removes shots, or held-out transcripts and their labels, by id or hash."""
        self._file.forget(shots)

    def learn(self, model: str | Model, *, progress: bool = True) -> Report:
        """Explains new shots and revises the guidelines. It gives those `added` and `removed`, and any `failure`."""
        output = wait(self._file.learn(native_setup(model, None)), progress)
        return report(Report, parse(output), output)

    def check(
        self, model: str | Model | None = None, *, embedder: Path | Model | None = None, progress: bool = True
    ) -> Rows[Fields]:
        """The shots, from the most likely to be mislabelled. A `model` adds a second opinion."""
        return Rows(parse(wait(self._file.check(native_setup(model, embedder)), progress)))

    def add_guideline(self, text: str) -> None:
        """Adds a guideline that is pinned, so that `learn` never changes it."""
        self._file.add_guideline(text)

    def reword_guideline(self, number: int, text: str) -> None:
        """Rewords and pins the guideline of this `number`, counted from 1."""
        self._file.reword_guideline(number, text)

    def remove_guideline(self, number: int) -> None:
        """Removes the guideline of this `number`, counted from 1."""
        self._file.remove_guideline(number)

    add_async = asynchronous(add)
    learn_async = asynchronous(learn)
    check_async = asynchronous(check)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Memory({str(self.path)!r})"

    @property
    def _file(self) -> _native.MemoryFile:
        return _native.MemoryFile(self.path)


pick_async = asynchronous(pick)
build_async = asynchronous(build)
