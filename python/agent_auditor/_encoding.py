"""Python's objects as the JSON Lines that the library reads."""

import dataclasses
import datetime
import decimal
import enum
import io
import json
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any


def json_lines(values: Iterable[object], blank_lines: int = 0) -> bytes:
    lines = io.BytesIO()
    lines.write(b"\n" * blank_lines)
    lines.writelines(f"{_ENCODER.encode(value)}\n".encode() for value in values)
    return lines.getvalue()


def frame_rows(value: Any) -> list[Any] | None:
    """The rows of a data frame, an Arrow table or a Hugging Face dataset. It gives `None` for anything else."""
    refuse_series(value)
    for method in ("to_dicts", "to_pylist", "to_list"):
        if hasattr(value, method):
            return list(map(_without_nulls, getattr(value, method)()))
    if not hasattr(value, "iterrows"):
        return None
    # A named index, such as `id`, is a column too.
    named = [name for name in value.index.names if name is not None and name not in value.columns]
    frame = value.reset_index(named) if named else value
    rows: list[dict[str, Any]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for column in (column for column, dtype in frame.dtypes.items() if hasattr(dtype, "pyarrow_dtype")):
        for row, cell in zip(rows, frame[column].tolist(), strict=True):
            row[column] = _without_nulls(cell)
    return rows


def refuse_series(value: Any) -> None:
    """A pandas Series may be a row or a column, and its index may be ids or not. A wrong guess would be silent."""
    if hasattr(value, "to_frame") and hasattr(value, "index"):
        raise TypeError("a pandas Series is ambiguous; give a data frame with the columns that matter, or a dict")


def _without_nulls(value: Any) -> Any:
    """Arrow gives each struct of a column every key that any has, which would add arguments to a tool's calls."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic, as in the SDKs of OpenAI and Anthropic.
        return value.model_dump(mode="json", exclude_none=True)
    refuse_series(value)
    if hasattr(value, "tolist"):  # NumPy, in whose arrays pandas keeps the lists of a Parquet file.
        return _without_nulls(value.tolist())
    if hasattr(value, "to_list"):  # Polars.
        return _without_nulls(value.to_list())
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
    if type(value).__module__.startswith("pandas"):  # A period, an interval, or a missing value.
        return None if type(value).__name__ == "NAType" else str(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


# Without the check, which is slow, a cycle is still a RecursionError.
_ENCODER = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False)
