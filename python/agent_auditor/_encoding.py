"""Python's objects as the JSON Lines that the library reads."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any


def json_line(value: object) -> bytes:
    return _ENCODER.encode(value).encode() + b"\n"


def frame_rows(value: Any) -> Iterable[dict[str, Any]] | None:
    """The rows of a pandas or Polars data frame, or of an Arrow table. It gives `None` for anything else."""
    if hasattr(value, "to_dicts"):
        return list(value.to_dicts())
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if not hasattr(value, "iterrows"):
        return None
    # A named index, such as `id`, is a column too.
    named = [name for name in value.index.names if name is not None and name not in value.columns]
    frame = value.reset_index(named) if named else value
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic, as in the SDKs of OpenAI and Anthropic.
        return value.model_dump(mode="json", exclude_none=True)
    if hasattr(value, "tolist"):  # NumPy.
        return value.tolist()
    if hasattr(value, "to_list"):  # Polars.
        return value.to_list()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | decimal.Decimal | uuid.UUID | os.PathLike):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


_ENCODER = json.JSONEncoder(default=_plain, separators=(",", ":"))
