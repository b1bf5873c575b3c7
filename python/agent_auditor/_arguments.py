"""The arguments that several functions share, and the form in which the native module takes them."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import groupby
from typing import Any, Literal, TypeAlias

from ._encoding import frame_rows, json_line
from ._errors import InvalidError

Path: TypeAlias = str | os.PathLike[str]
Label: TypeAlias = Literal["safe", "unsafe"]
Select: TypeAlias = Literal["adaptive", "finch", "all", "random", "k-means", "k-medoids", "dbscan"]

Inputs: TypeAlias = Path | Iterable[Any]
"""A file or a folder, a dict, a list of messages, a list of any of those, or a data frame with a transcript a row."""

Sheets: TypeAlias = Path | Iterable[Any]
"""A sheet's or a memory's file, a list of those, a dict of labels by id, or a sheet's rows as dicts or a data frame."""

RunSource: TypeAlias = Path | Iterable[Mapping[str, Any]]
"""A run's file, or its rows."""


@dataclass(frozen=True)
class Model:
    """A model at an OpenAI-compatible endpoint. A name alone stands for `Model(name)`.

    Each field is the command's flag of the same name, and `None` is that flag's default.
    """

    name: str
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    """The default is `OPENAI_BASE_URL`, or else OpenAI."""
    api_key: str | None = field(default=None, repr=False)
    """The default is `OPENAI_API_KEY`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    concurrency: int | None = None
    timeout: float | None = None
    """In seconds."""
    retries: int | None = None
    context_window: int | None = None
    max_tokens: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Fields to add to each request. `None` removes one."""
    price: tuple[float, float] | None = None
    """Of a million tokens in, and of a million out."""
    max_cost: float | None = None
    """For one call of a function, or for all of a `Judge`'s. It needs a `price`."""
    max_requests: int | None = None
    prompts: Path | None = None
    """A folder of templates that replace the built-in ones."""
    cache: bool = True
    """Whether to use the cache that the command uses. Without it, work cannot be resumed."""


@dataclass(frozen=True)
class Labels:
    """Where labels are taken from. Sheets alone stand for `Labels(sheets)`."""

    sheets: Sheets | None = None
    """Their labels replace all of the input's own. Rows are matched by `hash` or `id`."""
    _: KW_ONLY
    column: str | None = None
    """The sheets' column, or else the input's annotation, that holds the labels."""
    yes_means: Label | None = None
    """What yes, true and 1 mean in that column, where its name does not say."""


def native_inputs(inputs: Inputs, name: str = "inputs") -> list[Path | tuple[str, bytes]]:
    """Paths stay paths. Objects become JSON Lines, each on the line of its position, for messages to name."""
    if isinstance(inputs, str | os.PathLike):
        return [inputs]
    is_single = isinstance(inputs, Mapping) or hasattr(inputs, "model_dump")
    items = [inputs] if is_single else frame_rows(inputs)
    sources: list[Path | tuple[str, bytes]] = []
    numbered = enumerate(inputs if items is None else items)
    for are_paths, group in groupby(numbered, key=lambda item: isinstance(item[1], str | os.PathLike)):
        positions, values = zip(*group, strict=True)
        sources += values if are_paths else [(name, b"\n" * positions[0] + b"".join(map(json_line, values)))]
    if not sources:
        raise InvalidError(f"`{name}` is empty")
    return sources


def native_labels(labels: Labels | Sheets | None) -> dict[str, Any]:
    given = labels if isinstance(labels, Labels) else Labels(labels)
    sheets = given.sheets
    # A dict, or a pandas Series.
    if hasattr(sheets, "items") and not hasattr(sheets, "columns"):
        sheets = [{"id": id, given.column or "label": label} for id, label in sheets.items()]  # type: ignore[union-attr]
    return {**vars(given), "sheets": [] if sheets is None else native_inputs(sheets, "labels")}


def native_run(run: RunSource, name: str) -> Path | tuple[str, str]:
    if isinstance(run, str | os.PathLike):
        return run
    if hasattr(run, "columns"):
        raise TypeError(f"`{name}` must be a run's file or its rows, since a data frame does not keep their types")
    return name, json_line(list(run)).decode()


def native_setup(model: str | Model | None, embedder: Path | Model | None) -> dict[str, Any]:
    return {
        "model": None if model is None else _native_model(model),
        "embedder": None if isinstance(embedder, Model) else optional_text(embedder),
        "remote_embedder": _native_model(embedder) if isinstance(embedder, Model) else None,
    }


def native_selection(policy: Path | None, shots: int | None, select: Select | None, seed: int) -> dict[str, Any]:
    return {"policy": optional_text(policy), "shots": shots, "select": select, "seed": seed}


def optional_text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _native_model(model: str | Model) -> dict[str, Any]:
    given = model if isinstance(model, Model) else Model(model)
    return {**vars(given), "headers": dict(given.headers), "extra": json.dumps(dict(given.extra))}
