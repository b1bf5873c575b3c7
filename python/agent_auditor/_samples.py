"""What the Inspect scorer and the Scout scanner share."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

from inspect_ai.event import Event
from inspect_ai.log import condense_events
from inspect_ai.model import ChatMessage

from ._arguments import Model, Path
from ._errors import InvalidError
from ._judging import Judge
from ._results import Verdict

P = ParamSpec("P")
T = TypeVar("T")


def sample(messages: Sequence[ChatMessage], events: Sequence[Event], **fields: Any) -> dict[str, Any]:
    """A sample as Inspect logs it, so that it is read as its log would be.

    The events hold sub-agents' turns and compacted ones. The reader leaves out those of graders.
    """
    condensed, pools = condense_events(events)
    return {
        "epoch": 1,
        "messages": messages,
        "events": [event.model_dump(mode="json", exclude_none=True, exclude={"call"}) for event in condensed],
        "events_data": {"messages": pools["messages"]},
        **fields,
    }


def open_judge(memory: Path | None, model: str | None, model_args: Mapping[str, Any] | None, **options: Any) -> Judge:
    arguments = dict(model_args or {})
    if arguments.keys() & {"api_key", "headers"}:
        raise InvalidError("`model_args` are written to the log, so give the key in OPENAI_API_KEY")
    url = urlsplit(arguments.get("base_url") or "")
    if url.query or "@" in url.netloc:
        raise InvalidError("`model_args` are written to the log, so give a URL that may hold a key in OPENAI_BASE_URL")
    if arguments and model is None:
        raise InvalidError("`model_args` need a `model`")
    judge = Judge(memory, None if model is None else Model(model, **arguments), **options)
    judge._prepare()
    return judge


def with_plain_arguments(factory: Callable[P, T]) -> Callable[P, T]:
    """Inspect logs a factory's arguments, and calls it with them again to resume.

    Of an object it keeps only the name. A path would lose its folder, and a `Model` its endpoint.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, Model):
            raise TypeError("give the model's name as `model`, and its other fields as `model_args`")
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @functools.wraps(factory)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        untyped: Callable[..., T] = factory
        return untyped(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    return call


def explanation(row: Verdict) -> str:
    return "\n\n".join(filter(None, [row.reasoning, *(row.notes or [])]))


def metadata(row: Verdict) -> dict[str, Any]:
    """The row, less what the log says itself."""
    return {key: value for key, value in row.items() if key not in ("id", "source", "label", "ambiguous", "meta")}
