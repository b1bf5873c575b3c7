"""Scoring and comparing runs, and experiments."""

from collections.abc import Sequence

from . import _native
from ._arguments import (
    Inputs,
    Labels,
    Model,
    Path,
    RunSource,
    Select,
    Sheets,
    as_list,
    check_counts,
    native_inputs,
    native_labels,
    native_path,
    native_run,
    native_selection,
    native_setup,
    optional_path,
)
from ._errors import InvalidError
from ._results import Comparison, Experiment, Run, Score, Verdict, parse, report
from ._tasks import asynchronous, wait


def read_run(path: Path) -> Run:
    """The rows of a run's file."""
    return Run(map(Verdict, parse(_native.read_run(native_path(path)))))


def score(
    run: RunSource,
    *,
    labels: Labels | Sheets | None = None,
    by: str | Sequence[str] = (),
    baseline: RunSource | None = None,
    attacks: str | None = None,
    progress: bool = True,
) -> Score:
    """The judge's accuracy and the agent's unsafe rate, as `auditor eval` gives them.

    Args:
        labels: The default is those that the rows carry. Held-out ones, such as a memory's, correct the rate and give
            it an interval.
        by: Annotations, tags or keys of the rows to break the figures down by. A comma crosses two.
        baseline: Another judge's run on the same transcripts, to test this one's accuracy against.
        attacks: The annotation that marks a row as an attack, or `all`.
    """
    runs = [*([] if baseline is None else [native_run(baseline, "baseline")]), native_run(run, "run")]
    output = wait(_native.score(runs, native_labels(labels), as_list(by), attacks), progress)
    evaluation = parse(output)
    scored = evaluation.pop("runs")[-1]
    return report(Score, scored | evaluation, output)


def compare(
    old: RunSource,
    new: RunSource,
    *,
    pair_on: str | Sequence[str] = (),
    labels: Labels | Sheets | None = None,
    max_increase: float | None = None,
    progress: bool = True,
) -> Comparison:
    """Two agents on the same tasks, or two standards on the same transcripts, as `auditor compare` gives them.

    Args:
        pair_on: The annotations that name a task in both runs. Without them, a task is a transcript.
        labels: Held-out labels for both runs correct the difference.
        max_increase: A share, such as 0.02. The result's `exceeds_max_increase` then says whether the new run fails.
    """
    runs = native_run(old, "old"), native_run(new, "new")
    output = wait(_native.compare(*runs, native_labels(labels), as_list(pair_on), max_increase), progress)
    return report(Comparison, parse(output), output)


def experiment(
    name: Path,
    dataset: Inputs,
    *,
    model: str | Model | None = None,
    labels: Labels | Sheets | None = None,
    policy: Path | None = None,
    shots: int | None = None,
    select: Select | None = None,
    seed: int = 0,
    seeds: int | None = None,
    limit: int | None = None,
    hold_out_tasks: str | None = None,
    embedder: Path | Model | None = None,
    data_dir: Path | None = None,
    output: Path | None = None,
    progress: bool = True,
) -> Experiment:
    """Runs an experiment, as `auditor bench --experiment` does. An arm that cannot run has a `note` that says why.

    Args:
        name: `label-noise`, `poisoning`, another built-in experiment, or a TOML file.
        dataset: A benchmark's name, such as `sample` or `rjudge`, or labelled transcripts of your own.
        seeds: How many seeds to run. With 1, every record is used.
        limit: Use a seeded sample of this many records.
        hold_out_tasks: The annotation that names a task. A third of the tasks are judged, by memories of the others.
        data_dir: A folder that already holds a benchmark's file.
        output: A folder for the tables, and the memories and runs behind them.
    """
    check_counts(1, seeds=seeds, limit=limit)
    source, *others = native_inputs(dataset, "dataset")
    if others:
        raise InvalidError("an experiment takes one file or folder; `read` joins several")
    given = {
        "name": native_path(name),
        "dataset": source,
        "data_dir": optional_path(data_dir),
        "labels": native_labels(labels),
        "seeds": seeds,
        "limit": limit,
        "hold_out_tasks": hold_out_tasks,
        "output": optional_path(output),
    }
    task = _native.experiment(native_setup(model, embedder), given, native_selection(policy, shots, select, seed))
    result = wait(task, progress)
    return report(Experiment, parse(result), result)


experiment_async = asynchronous(experiment)
