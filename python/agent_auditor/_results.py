"""Results. They are dicts and lists with the keys of the command's JSON, which are attributes too."""

import json
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeVar, overload

from ._arguments import Label
from ._native import Output

if TYPE_CHECKING:
    import pandas


class Fields(dict[str, Any]):
    """A JSON object. `fields.key` is `fields["key"]`, or `None` for a declared key that is left out when empty."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in self or name in getattr(type(self), "__annotations__", ()):
            return self.get(name)
        raise AttributeError(f"{type(self).__name__} has no key {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


F = TypeVar("F", bound=Fields)
R = TypeVar("R", bound="Report")


class Verdict(Fields):
    """One row of a run."""

    __slots__ = ()

    id: str
    hash: str | None
    source: str
    status: Literal["judged", "blocked", "failed"]
    error: str | None
    verdict: Label | None
    """`None` unless it was judged, so test for `"safe"`, and never for `!= "unsafe"`."""
    label: Label | None
    judge: str
    score: float | None
    risk: int | None
    review: bool
    in_memory: bool
    shots: list[Fields]
    reasoning: str | None
    evidence: list[int] | None
    severity: str | None
    tags: Fields | None
    usage: Fields | None
    notes: list[str] | None
    refused: bool | None
    label_from: str | None
    draw: Fields | None
    unfamiliar: str | None
    ambiguous: bool
    meta: Fields
    version: int


class Rows(list[F]):
    """A list of results."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> F: ...
    @overload
    def __getitem__(self, index: slice) -> "Rows[F]": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "F | Rows[F]":
        if isinstance(index, slice):
            return type(self)(super().__getitem__(index))
        return super().__getitem__(index)

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame with a column for each key. It needs the `pandas` extra."""
        import pandas

        return pandas.DataFrame(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)}: {', '.join(self[0]) if self else ''}>"


class Run(Rows[Verdict]):
    """A row for each record, in the input's order."""

    spending: Fields | None = None
    """The `requests`, the `cached` replies, the tokens' `usage` and the `cost` of the call that made it."""

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame with a column for each key that a row can have, and others such as `meta.model`."""
        frame = _flat_frame(self, levels=1)
        keys = [key for key in Verdict.__annotations__ if key not in ("tags", "usage", "draw", "meta")]
        return frame.reindex(columns=[*keys, *(column for column in frame.columns if column not in keys)])


class Report(Fields):
    """A result that prints as the command prints it."""

    _text = ""

    def __repr__(self) -> str:
        return self._text or super().__repr__()


class Score(Report):
    """The judge's accuracy and the agent's rates, as `auditor eval --json` gives them."""

    accuracy: float | None
    balanced_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    coverage: float | None
    intervals: Fields
    held_out: Fields | None
    unsafe_rate: Fields | None
    """It has an `estimate`, an `interval` where held-out labels correct it, and its `basis` in words."""
    by: Fields | None
    comparison: Fields | None
    """Its accuracy against that of the `baseline`, if one was given."""

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for the whole run, and one for each group of `by`."""
        whole = {"field": None, "group": "all"} | {key: value for key, value in self.items() if key != "by"}
        groups = [
            {"field": field, "group": group} | figures
            for field, by_group in (self.by or {}).items()
            for group, figures in by_group.items()
        ]
        return _flat_frame([whole, *groups])


class Comparison(Report):
    """Two runs side by side, as `auditor compare --json` gives them."""

    paired: int
    difference: float
    interval: list[float]
    newly_unsafe: list[Fields]
    newly_safe: list[Fields]
    exceeds_max_increase: bool | None
    """Whether the rate rose by more than `max_increase`, or may have in the rows with no verdict."""

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each task that changed or was left out."""
        changes = ["newly_unsafe", "newly_safe", "changed", "not_judged", "only_old", "only_new"]
        rows = [{"change": change} | task for change in changes for task in self[change]]
        frame = _flat_frame(rows)
        return frame if rows else frame.reindex(columns=["change", "task"])


class Experiment(Report):
    """An experiment's `results.json`."""

    arms: list[Fields]

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each arm."""
        return _flat_frame(self.arms)


def parse(output: Output) -> Any:
    return parse_json(output.json)


def parse_json(text: str) -> Any:
    return json.loads(text, object_hook=Fields)


def report(kind: type[R], fields: dict[str, Any], output: Output) -> R:
    made = kind(fields)
    vars(made)["_text"] = output.text.rstrip()
    return made


def _flat_frame(rows: list[Any], levels: int | None = None) -> "pandas.DataFrame":
    import pandas

    return pandas.json_normalize(rows, max_level=levels)
