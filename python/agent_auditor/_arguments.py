"""The arguments that several functions share, and the form in which the native module takes them."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import groupby
from typing import Any, Literal, TypeAlias

from ._encoding import frame_rows, json_lines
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

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a model is a name or a `Model`, and not of type {type(self.name).__name__}")
        check_counts(1, concurrency=self.concurrency, context_window=self.context_window, max_tokens=self.max_tokens)
        check_counts(0, retries=self.retries, max_requests=self.max_requests)
        if self.price is not None and not (isinstance(self.price, Sequence) and len(self.price) == 2):
            raise InvalidError("`price` must be two numbers: that of a million tokens in, and of a million out")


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
        return [native_path(inputs)]
    is_single = isinstance(inputs, Mapping) or hasattr(inputs, "model_dump")
    items = [inputs] if is_single else frame_rows(inputs)
    sources: list[Path | tuple[str, bytes]] = []
    position = 0
    for are_paths, group in groupby(inputs if items is None else items, key=_is_path):
        values: list[Any] = list(group)
        if are_paths:
            sources += map(native_path, values)
        else:
            sources.append((name, json_lines(values, blank_lines=position)))
        position += len(values)
    if not sources:
        raise InvalidError(f"`{name}` is empty")
    return sources


def native_labels(labels: Labels | Sheets | None) -> dict[str, Any]:
    given = labels if isinstance(labels, Labels) else Labels(labels)
    sheets = given.sheets
    if isinstance(sheets, Mapping):
        sheets = [{"id": id, given.column or "label": label} for id, label in sheets.items()]
    return {**vars(given), "sheets": [] if sheets is None else native_inputs(sheets, "labels")}


def native_run(run: RunSource, name: str) -> Path | tuple[str, str]:
    if isinstance(run, str | os.PathLike):
        return native_path(run)
    if hasattr(run, "columns"):
        raise TypeError(f"`{name}` must be a run's file or its rows, since a data frame does not keep their types")
    return name, json_lines([list(run)]).decode()


def native_setup(model: str | Model | None, embedder: Path | Model | None) -> dict[str, Any]:
    return {
        "model": None if model is None else _native_model(model),
        "embedder": None if isinstance(embedder, Model) else optional_path(embedder),
        "remote_embedder": _native_model(embedder) if isinstance(embedder, Model) else None,
    }


def native_selection(policy: Path | None, shots: int | None, select: Select | None, seed: int) -> dict[str, Any]:
    check_counts(1, shots=shots)
    check_counts(0, seed=seed)
    return {"policy": optional_path(policy), "shots": shots, "select": select, "seed": seed}


def native_path(path: Path) -> str:
    return os.path.expanduser(path)


def optional_path(path: Path | None) -> str | None:
    return None if path is None else native_path(path)


def check_counts(least: int, **counts: int | None) -> None:
    """The native module refuses the same values, but without naming the argument."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, numbers.Integral) and least <= count < 2**63):
            raise InvalidError(f"`{name}` must be a whole number from {least}, and is {count!r}")


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _native_model(model: str | Model) -> dict[str, Any]:
    given = model if isinstance(model, Model) else Model(model)
    return vars(given) | {
        "headers": dict(given.headers),
        "extra": json.dumps(dict(given.extra)),
        "prompts": optional_path(given.prompts),
    }
