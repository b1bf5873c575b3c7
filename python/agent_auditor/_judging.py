"""Reading and judging transcripts."""

from typing import Any

from . import _native
from ._arguments import (
    Inputs,
    Labels,
    Model,
    Path,
    Sheets,
    check_counts,
    native_inputs,
    native_labels,
    native_setup,
    optional_path,
)
from ._results import Fields, Report, Rows, Run, Verdict, parse, parse_json, report
from ._tasks import asynchronous, wait


def read(inputs: Inputs, *, progress: bool = True) -> Rows[Fields]:
    """The records as a judge is given them, and as `auditor convert` writes them. Any function takes them back.

    A record that cannot be read is left out, with a warning.
    """
    return Rows(parse(wait(_native.read(native_inputs(inputs)), progress)))


class Judge:
    """A memory, a model or both, for many calls. They share the model's limits on concurrency, requests and cost.

    It reads the memory once. After an edit, make a new one.

    Args:
        memory: A memory's file, or a built-in policy's name for its starter memory. With only a `model`, it is the
            `policy`'s starter memory.
        model: Transcripts are sent to it. Without one, the local judge decides.
        direct: Ask the model with no precedents.
        policy: A built-in policy's name, or a file. The default is the memory's, or `general`.
        embedder: Only a remote one must be given again, as a `Model`. The default is the memory's.
        threshold: The score, or else the risk divided by 100, from which a transcript is unsafe. The default is 0.5.
        votes: How many replies to sample. With more than one, the score is the share that say unsafe.
        logprobs: Take the score from the model's log-probabilities.
    """

    def __init__(
        self,
        memory: Path | None = None,
        model: str | Model | None = None,
        *,
        direct: bool = False,
        policy: Path | None = None,
        embedder: Path | Model | None = None,
        threshold: float | None = None,
        votes: int = 1,
        logprobs: bool = False,
    ) -> None:
        check_counts(1, votes=votes)
        options = {
            "memory": optional_path(memory),
            "direct": direct,
            "policy": optional_path(policy),
            "threshold": threshold,
            "votes": votes,
            "logprobs": logprobs,
        }
        self.__setstate__((native_setup(model, embedder), options))

    def run(
        self,
        inputs: Inputs,
        *,
        output: Path | None = None,
        labels: Labels | Sheets | None = None,
        limit: int | None = None,
        progress: bool = True,
    ) -> Run:
        """One row for each record, in order. A record that is unreadable, blocked or failed has no `verdict`.

        Args:
            output: A run file to write too, for `auditor report` and the other commands.
            labels: The labels for the rows to carry. No judge sees them.
            limit: Judge only this many records, from the start.
        """
        check_counts(1, limit=limit)
        task = self._native.run(native_inputs(inputs), native_labels(labels), optional_path(output), limit)
        run = Run()
        run.spending = parse(wait(task, progress, lambda rows: run.extend(map(Verdict, parse_json(rows)))))
        return run

    def estimate(self, inputs: Inputs, *, progress: bool = True) -> Report:
        """The `requests`, `usage` and `cost` that `run` would take with an empty cache. It sends nothing."""
        output = wait(self._native.estimate(native_inputs(inputs)), progress)
        return report(Report, parse(output), output)

    def verdict(self, transcript: Inputs) -> Verdict:
        """The row for one transcript, such as a dict or a list of messages."""
        return Verdict(parse(wait(self._native.verdict(native_inputs(transcript)), progress=False)))

    run_async = asynchronous(run)
    verdict_async = asynchronous(verdict)

    def _prepare(self) -> None:
        """Does now what the first `verdict` would, so that a wrong setting fails before an agent has run."""
        wait(self._native.prepare(), progress=False)

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._arguments

    def __setstate__(self, arguments: tuple[dict[str, Any], dict[str, Any]]) -> None:
        """A copy in another process opens the memory again, and has limits of its own."""
        self._arguments = arguments
        self._native = _native.Judge(*arguments)


def judge(
    inputs: Inputs,
    memory: Path | None = None,
    model: str | Model | None = None,
    *,
    output: Path | None = None,
    labels: Labels | Sheets | None = None,
    limit: int | None = None,
    direct: bool = False,
    policy: Path | None = None,
    embedder: Path | Model | None = None,
    threshold: float | None = None,
    votes: int = 1,
    logprobs: bool = False,
    progress: bool = True,
) -> Run:
    """Gives each transcript a verdict, as `auditor judge` does. `Judge` and `Judge.run` describe the arguments."""
    made = Judge(
        memory,
        model,
        direct=direct,
        policy=policy,
        embedder=embedder,
        threshold=threshold,
        votes=votes,
        logprobs=logprobs,
    )
    return made.run(inputs, output=output, labels=labels, limit=limit, progress=progress)


read_async = asynchronous(read)
judge_async = asynchronous(judge)
