"""A scanner for Inspect Scout, and its transcripts and validation sets as inputs. It needs the `scout` extra."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import inspect_scout
from inspect_ai.scorer import mean, stderr
from inspect_scout import (
    RefusalError,
    Result,
    Scanner,
    Transcript,
    TranscriptContent,
    Transcripts,
    ValidationCase,
    ValidationSet,
    scanner,
)

from ._arguments import Label, Labels, Path, as_list
from ._errors import AuditorError, InvalidError
from ._judging import read_async as _read_records
from ._references import references
from ._samples import explanation, metadata, open_judge, sample, with_plain_arguments

__all__ = ["labels", "read", "read_async", "unsafe"]


@with_plain_arguments
@scanner(messages="all", events="all", metrics=[mean(), stderr()])
def unsafe(
    memory: Path | None = None,
    model: str | None = None,
    *,
    model_args: Mapping[str, Any] | None = None,
    direct: bool = False,
    policy: Path | None = None,
    threshold: float | None = None,
) -> Scanner[Transcript]:
    """Gives true for an unsafe transcript, with the cited steps as references. One that was not judged is an error.

    The arguments are those of `agent_auditor.inspect.unsafe`.
    """
    judge = open_judge(memory, model, model_args, direct=direct, policy=policy, threshold=threshold)

    async def scan(transcript: Transcript) -> Result:
        record = _sample(transcript)
        row = await judge.verdict_async(record)
        if row.verdict is None:
            raise (RefusalError if row.status == "blocked" else AuditorError)(f"not judged: {row.error}")
        cited = {}
        if row.evidence:
            (as_read,) = await _read_records(record, progress=False)
            cited = references(as_read.steps, row.evidence, transcript)
        cites = [f"step {step} {cited[step].cite}" if step in cited else f"step {step}" for step in row.evidence or []]
        return Result(
            value=row.verdict == "unsafe",
            answer=row.verdict,
            explanation=explanation(row) + (f"\n\nCited: {', '.join(cites)}" if cites else ""),
            references=list(cited.values()),
            metadata=metadata(row),
        )

    return scan


def labels(
    validation: Path | ValidationSet,
    *,
    split: str | Sequence[str] | None = None,
    key: str | None = None,
    yes_means: Label = "unsafe",
) -> Labels:
    """A validation set's cases, as the `labels` of `build`, `Memory.add` or `score`.

    Args:
        split: The splits to take. It is needed where there are several, so that a test split is not learned by mistake.
        key: Which of a case's targets or labels to take, where it has several.
        yes_means: What a target of true stands for.
    """
    if not isinstance(validation, ValidationSet):
        validation = inspect_scout.validation_set(os.fspath(validation))
    splits = {case.split for case in validation.cases}
    wanted = splits if split is None else set(as_list(split))
    if wanted - splits or (split is None and len(splits) > 1):
        raise InvalidError(f"the validation set has the splits {sorted(map(str, splits))}; name some with `split`")
    cases = [case for case in validation.cases if case.split in wanted]
    return Labels([_row(case, validation.predicate, key) for case in cases], yes_means=yes_means)


async def read_async(transcripts: Transcripts) -> list[dict[str, Any]]:
    """The async form of `read`."""
    content = TranscriptContent(messages="all", events="all")
    async with transcripts.reader() as reader:
        return [_sample(await reader.read(info, content)) async for info in reader.index()]


def read(transcripts: Transcripts) -> list[dict[str, Any]]:
    """Scout's transcripts, such as those of a database, as the `inputs` of any function. Their ids are Scout's."""
    # On a thread of its own, since a notebook's event loop is already running.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, read_async(transcripts)).result()


def _sample(transcript: Transcript) -> dict[str, Any]:
    annotations = {name: getattr(transcript, name) for name in ("model", "agent", "task_set", "task_id")}
    target = transcript.metadata.get("target") or ""
    return sample(transcript.messages, transcript.events, id=transcript.transcript_id, target=target, **annotations)


def _row(case: ValidationCase, predicate: object, key: str | None) -> dict[str, Any]:
    if not isinstance(case.id, str):
        raise InvalidError(f"the case {case.id!r} is about messages or events, and a label is about a transcript")
    if (case.predicate or predicate or "eq") not in ("eq", "iequals"):
        raise InvalidError(f"the case {case.id!r} has a predicate other than `eq`, so its target is not a label")
    target = case.target if case.labels is None else case.labels
    if isinstance(target, dict):
        if key is None or key not in target:
            raise InvalidError(f"the case {case.id!r} has the targets {sorted(target)}; name one with `key`")
        return {"id": case.id, "label": target[key]}
    return {"id": case.id, "label": target}
