"""Frozen dataclasses as JSON and array bytes, and back.

Both directions follow the fields' annotations. A file therefore chooses no class: it can only
fill in those that the annotations list, with values of the types that they state.

A record is known by the tag in its class's `saved_as`, and a field by its name or, once it has been
renamed, by `field(metadata={"saved_as": ...})`. So no name in the code is part of the format.
"""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, Floats, Ints

_DTYPES: dict[Any, str] = {Floats: "<f8", Ints: "<i8", Codes: "<i4", Bools: "|b1"}
_COLUMN_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}
_type_hints = cache(get_type_hints)
_NOT_FINITE = ("inf", "-inf", "nan")


def encode(value: Any, hint: Any, arrays: bytearray) -> Any:
    """Return the JSON for a value of the type `hint`, and add the bytes of its arrays."""
    if options := _options(hint):
        if value is None and NoneType in options:
            return None
        hint = _option_for(_name(type(value)), options)
    if hint in (int, bool, str):
        return hint(value)
    if is_dataclass(hint):
        own = {key: encode(getattr(value, n), h, arrays) for key, (n, h) in _fields(hint).items()}
        return {"record": _name(hint), "fields": own}
    if hint in _DTYPES:
        return _encode_array(value, _DTYPES[hint], arrays)
    if hint is pd.DataFrame:
        return _encode_table(value, arrays)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is tuple:
        hints = _item_hints(arguments, len(value))
        return [encode(item, each, arrays) for item, each in zip(value, hints, strict=True)]
    if origin in (dict, Mapping):
        return {key: encode(item, arguments[1], arrays) for key, item in value.items()}
    if hint is float:
        return float(value) if math.isfinite(value) else str(float(value))
    if hint is Any or origin is Literal:
        return value.item() if isinstance(value, np.generic) else value
    raise TypeError(f"A model file cannot hold a {hint}.")


def decode(saved: Any, hint: Any, arrays: bytes) -> Any:
    """Undo `encode`. What does not fit the annotations raises one of Python's own errors."""
    if options := _options(hint):
        if saved is None and NoneType in options:
            return None
        hint = _option_for(saved.get("record") if isinstance(saved, dict) else None, options)
    if hint in (int, bool, str):
        return _checked(saved, hint)
    if is_dataclass(hint):
        hints, own = _fields(hint), _checked(saved["fields"], dict)
        if saved["record"] != _name(hint) or own.keys() != hints.keys():
            raise ValueError(f"its {_name(hint)} has other fields")
        build: Any = hint
        return build(**{name: decode(own[key], h, arrays) for key, (name, h) in hints.items()})
    if hint in _DTYPES:
        array = _decode_array(saved, [_DTYPES[hint]], arrays)
        if np.isnan(array).any():
            raise ValueError("an array has a missing value")
        return array
    if hint is pd.DataFrame:
        return _decode_table(saved, arrays)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is tuple:
        pairs = zip(saved, _item_hints(arguments, len(_checked(saved, list))), strict=True)
        return tuple(decode(item, each, arrays) for item, each in pairs)
    if origin in (dict, Mapping):
        return {k: decode(item, arguments[1], arrays) for k, item in _checked(saved, dict).items()}
    if origin is Literal:
        return arguments[arguments.index(saved)]
    if hint is float:
        return float(saved if saved in _NOT_FINITE else _checked(saved, float, int))
    return saved if hint is Any else _checked(saved, hint)


def schema(hint: Any, records: dict[str, dict[str, str]]) -> str:
    """Return a type in words, and add to `records` the fields of each dataclass within it."""
    if is_dataclass(hint):
        records[_name(hint)] = {key: schema(h, records) for key, (_, h) in _fields(hint).items()}
        return _name(hint)
    if hint in _DTYPES:
        return f"array {_DTYPES[hint]}"
    if options := _options(hint):
        return " | ".join(sorted(schema(each, records) for each in options))
    if arguments := get_args(hint):
        return f"{_name(get_origin(hint))}[{', '.join(schema(a, records) for a in arguments)}]"
    return _name(hint)


def _fields(record: Any) -> dict[str, tuple[str, Any]]:
    """Return each field's name and annotation, by its key in the file."""
    hints = _type_hints(record)
    return {f.metadata.get("saved_as", f.name): (f.name, hints[f.name]) for f in fields(record)}


def _name(hint: Any) -> str:
    return getattr(hint, "saved_as" if is_dataclass(hint) else "__name__", str(hint))


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else ()


def _option_for(name: object, options: tuple[Any, ...]) -> Any:
    present = [each for each in options if each is not NoneType]
    for each in present:
        if len(present) == 1 or _name(each) == name:
            return each
    raise TypeError(f"{name!r} is none of {', '.join(map(_name, present))}")


def _item_hints(arguments: tuple[Any, ...], length: int) -> tuple[Any, ...]:
    return arguments[:1] * length if arguments[-1] is ... else arguments


def _checked(saved: Any, *kinds: Any) -> Any:
    if type(saved) not in kinds:
        raise TypeError(f"it has a {type(saved).__name__} in place of a {_name(kinds[0])}")
    return saved


def _encode_array(array: NDArray[Any], dtype: str, arrays: bytearray) -> dict[str, Any]:
    # The layout is kept, because BLAS sums in another order for the other one.
    order: Any = "F" if array.flags.fnc else "C"
    saved = {"dtype": dtype, "shape": list(array.shape), "order": order, "start": len(arrays)}
    arrays += array.astype(dtype, casting="same_kind").tobytes(order)
    return saved


def _decode_array(saved: Any, dtypes: list[str], arrays: bytes) -> NDArray[Any]:
    shape = [_checked(size, int) for size in saved["shape"]]
    if saved["dtype"] not in dtypes or min(shape, default=0) < 0:
        raise ValueError("an array has the wrong type or shape")
    flat = np.frombuffer(arrays, saved["dtype"], math.prod(shape), saved["start"])
    return flat.astype(flat.dtype.newbyteorder("=")).reshape(shape, order=saved["order"])


def _encode_table(table: pd.DataFrame, arrays: bytearray) -> dict[str, Any]:
    index, columns = table.index.name, dict[Any, Any]()
    for name, column in [*[(index, table.index)] * (index is not None), *table.items()]:
        values = np.asarray(column)
        dtype = _COLUMN_DTYPES.get(values.dtype.kind)
        columns[name] = _encode_array(values, dtype, arrays) if dtype else values.tolist()
    return {"index": index, "columns": columns}


def _decode_table(saved: Any, arrays: bytes) -> pd.DataFrame:
    columns = {
        name: np.array(column, dtype=object)
        if isinstance(column, list)
        else _decode_array(column, list(_COLUMN_DTYPES.values()), arrays)
        for name, column in _checked(saved["columns"], dict).items()
    }
    name = saved["index"]
    index = None if name is None else pd.Index(columns.pop(name), name=name)
    return pd.DataFrame(columns, index, copy=False)
