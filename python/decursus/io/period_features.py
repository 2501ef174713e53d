"""The feature columns of a periods table, as sparse rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from decursus._arrays import Floats, offsets_of
from decursus.errors import InputError
from decursus.io.columns import Column, as_flags, option
from decursus.io.header import folded
from decursus.io.numbers import NotNumbers, parse_numbers, require_finite
from decursus.io.tables import Table

_ROW_NUMBERS = "unnamed:0"  # What pandas calls its index once it has been through a CSV file.


def choose_features(table: Table, ignore: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the names of the features, and of the columns left out for holding only words."""
    ignored = _find(table, ignore, "to ignore. Check the spelling")
    columns = [
        column
        for at, column in enumerate(table.rest)
        if at not in ignored and folded(column.name) != _ROW_NUMBERS
    ]
    words = [column.name for column in columns if is_words(column)]
    features = tuple(column.name for column in columns if column.name not in words)
    if not features:
        raise InputError(f"{table.name} has no feature columns. Add one for each code.")
    return features, words


def is_words(column: Column) -> bool:
    """Whether a column holds names or remarks: text, none of it a number, and not all yes/no."""
    if not column.is_text or _has_number(column.values[:20]) or _has_number(column.values):
        return False
    try:
        as_flags(column)
    except InputError:
        return True
    return False


def _has_number(text: pa.ChunkedArray) -> bool:
    number = r"(?i)^\W*(\p{Nd}|inf(inity)?$)"
    return bool(pc.any(pc.match_substring_regex(text.cast("string"), number)).as_py())


def sparse_rows(table: Table, features: Sequence[str]) -> sparse.csr_array:
    """Return the values of these columns, with NaN for blanks."""
    remedy = "that the model uses. Add it, with 0 if it never occurs or blanks if it is unknown"
    rows, data = [], []
    for at in _find(table, features, remedy):
        numbers = _feature(table.rest[at])
        rows.append(np.flatnonzero(numbers != 0).astype(np.int32))
        data.append(numbers[rows[-1]])
    ends = offsets_of([len(each) for each in rows]).astype(np.int32)
    shape = (len(table), len(features))
    return sparse.csc_array((np.concatenate(data), np.concatenate(rows), ends), shape).tocsr()


def _find(table: Table, names: Sequence[str], remedy: str) -> list[int]:
    exact = {column.name: at for at, column in enumerate(table.rest)}
    asked = set(names)
    loose = {folded(name): at for name, at in exact.items() if name not in asked}
    found = [exact[name] if name in exact else loose.get(folded(name), -1) for name in names]
    if -1 in found:
        raise InputError(f"{table.name} has no feature column {names[found.index(-1)]!r} {remedy}.")
    return found


def _feature(column: Column) -> Floats:
    try:
        return require_finite(column, parse_numbers(column), blank=True)
    except NotNumbers as failure:
        try:
            flags = as_flags(column)
        except InputError:
            raise column.error(
                failure.args[0],
                f"{{}} is not a number. Correct it, or give the column to {option('ignore')}.",
            ) from None
        return np.where(flags < 0, np.nan, flags)
