"""The JSON form of values that JSON has no type for. Other packages' types are known by name."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable


def natural(value: Any) -> Any:
    """One step towards JSON: the result may hold more such values. A missing value is None."""
    kind: Any = type(value)
    return _form_of(kind)(value)


@functools.lru_cache
def _form_of(kind: type) -> Callable[[Any], Any]:
    names = [f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__]
    for mark, form in _NATURAL_FORMS.items():
        if mark in names or hasattr(kind, mark):
            return form
    if names[0].startswith(("ipaddress.", "bson.", "pandas.")):  # addresses, ids, periods
        return str
    return _no_form


def _no_form(value: Any) -> None:
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _dataclass_form(value: Any) -> dict[str, Any]:
    import dataclasses

    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _base64_form(value: Any) -> str:
    import binascii

    return binascii.b2a_base64(value, newline=False).decode()


def _duration_form(value: Any) -> str:
    size = abs(value)
    sign = "-" if value.days < 0 else ""
    fraction = f".{size.microseconds:06}{getattr(size, 'nanoseconds', 0):03}"  # pandas has those
    fraction = fraction.removesuffix("000").removesuffix(".000000")
    return f"{sign}P{size.days}DT{size.seconds}{fraction}S"


def _labelled_form(labels: Any, values: Any) -> Any:
    """An object, or a list of pairs where an object would lose one of them."""
    pairs = list(zip(labels, values))
    keys = {str(label) for label, _ in pairs if type(label) is not tuple}
    return dict(pairs) if len(keys) == len(pairs) else pairs


def _row_form(row: Any) -> Any:
    return _labelled_form(row.keys(), row)


def _frame_form(frame: Any) -> list[Any]:
    if frame.index.name or frame.index.dtype.kind != "i":  # It holds more than row numbers.
        frame = frame.reset_index(allow_duplicates=True)
    columns = list(frame)
    return [_labelled_form(columns, row) for row in frame.itertuples(index=False)]


def _numpy_form(value: Any) -> Any:
    plain = value.tolist()
    # `tolist` turns a time in nanoseconds into a bare integer, and leaves a long double as it is.
    if value.dtype.kind in "MmV" and type(plain) in (list, tuple):
        return list(value)
    if value.dtype.kind in "Mm" and type(plain) is int or type(plain) is type(value):
        return str(value)
    return plain


_RANGE_PARTS = ("lower", "upper", "lower_inc", "upper_inc", "isempty")
# The first that fits counts: a base class, by its package and name, or an attribute of the class.
_NATURAL_FORMS: dict[str, Callable[[Any], Any]] = {
    "builtins.bytes": _base64_form,
    "builtins.bytearray": _base64_form,
    "builtins.memoryview": _base64_form,
    "datetime.timedelta": _duration_form,
    "decimal.Decimal": lambda value: None if value.is_nan() else str(value),
    "enum.Enum": lambda value: value.value,
    "uuid.UUID": str,
    "pydantic.AnyUrl": str,
    "bson.Decimal128": lambda value: value.to_decimal(),
    "sqlite3.Row": _row_form,
    "asyncpg.Record": _row_form,
    "asyncpg.BitString": lambda value: value.as_string(),
    "numpy.ndarray": _numpy_form,
    "numpy.generic": _numpy_form,
    "pandas.DataFrame": _frame_form,
    "pandas.Series": _row_form,
    "pandas.NaTType": lambda value: None,
    "pandas.NAType": lambda value: None,
    "lower_inc": lambda value: {name: getattr(value, name) for name in _RANGE_PARTS},
    "__dataclass_fields__": _dataclass_form,
    "model_dump": lambda value: value.model_dump(mode="json", by_alias=True),
    "isoformat": lambda value: value.isoformat(),
    "__fspath__": os.fsdecode,
    "keys": dict,
    "tolist": lambda value: value.tolist(),
    "builtins.complex": str,
    "__len__": list,
}
