"""Numbers as features: the values of events, predictors, and placeholders such as 9999."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Bools, Codes, Floats, Ints, owners
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.events import Events
from decursus.errors import InputError

_KINDS = ("last", "lowest", "highest")
_MOST_LEVELS = 100
STORED_ZERO = np.finfo(np.float64).tiny
"""Stands for a result of 0 among the values of events, where an empty cell is missing."""
_NINES = [10.0**digits - less for digits in range(2, 10) for less in (1, 0.1, 0.01, 0.001)]
_OTHERS = [777, 888, 997, 998, 7777, 8888, 9997, 9998, 77777, 88888, 99998]
CODES = np.sort([sign * code for code in (*_NINES, *_OTHERS) for sign in (1, -1)] + [-9, -9.9, -1])
# Single precision holds 999.9 only this closely.
_TOLERANCE = 2e-7
_TAILS = (0.005, 0.995)
_WIDTHS = 1.5
_NEARBY = 0.2


def value_names(events: Events, types: Sequence[str]) -> tuple[str, ...]:
    """Return the names of the value features of those of these types that have any value."""
    if events.values is None:
        return ()
    with_value = np.bincount(events.codes[~np.isnan(events.values)], minlength=len(events.types))
    valued = set(np.array(events.types, dtype=object)[with_value > 0])
    return tuple(f"{name} ({kind})" for name in types if name in valued for kind in _KINDS)


def is_extreme(names: Sequence[str]) -> Bools:
    """Return which value features hold a period's lowest or highest value."""
    return np.array([not name.endswith(f"({_KINDS[0]})") for name in names])


def value_columns(types: Sequence[str], features: Sequence[str]) -> Ints:
    """Return the column of each type's last, lowest and highest value, or -1: shape (3, types)."""
    names = [f"{name} ({kind})" for kind in _KINDS for name in types]
    return pd.Index(features).get_indexer(pd.Index(names)).reshape(len(_KINDS), -1)


def type_columns(features: Sequence[str]) -> tuple[Ints, Ints]:
    """Return, for each feature, the columns of its type's count and of its type's last value.

    A feature that has nothing to do with values is its own column in both.
    """
    counts, lasts = np.arange(len(features)), np.arange(len(features))
    for columns in (every := value_columns(features, features)):
        counts[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    return counts, np.where(every[0] >= 0, every[0], lasts)[counts]


def value_cells(
    rows: Ints, codes: Codes, values: Floats, columns: Ints, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return rows x features with the values of these events, which lie in these rows.

    Of two results at one time, the higher counts as the last.
    """
    known = np.flatnonzero(~np.isnan(values))
    cells = rows[known] * columns.shape[1] + codes[known]
    order = np.argsort(cells, kind="stable")  # Events are in order of time, and ties of value.
    cells, values = cells[order], values[known[order]]
    starts, lasts = (np.flatnonzero(np.diff(cells, **{end: -1})) for end in ("prepend", "append"))
    found = np.array(
        [values[lasts], np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]
    )
    found[found == 0] = STORED_ZERO
    rows, codes = np.divmod(cells[starts], columns.shape[1])
    kinds, kept = np.nonzero(columns[:, codes] >= 0)
    at = rows[kept].astype(np.int32), columns[kinds, codes[kept]].astype(np.int32)
    return sparse.csr_array((found[kinds, kept], at), shape)


def predictor_columns(names: Sequence[str]) -> list[str]:
    """Return the table's columns from which these features come."""
    return list(dict.fromkeys(name.partition("=")[0] for name in names))


def as_features(table: pd.DataFrame, names: Sequence[str] = ()) -> pd.DataFrame:
    """Return numbers as they are, and a column of 0 and 1, such as `sex=F`, for each category.

    With the `names` of a model's predictors, it returns those.
    """
    if not isinstance(table, pd.DataFrame) or not table.index.is_unique or table.columns.empty:
        raise InputError("Give the predictors as a frame with one row for each id in its index.")
    table = table.rename(columns=str)
    if lacking := [column for column in predictor_columns(names) if column not in table]:
        raise InputError(f"The covariates lack the column {lacking[0]!r}, which the model uses.")
    features = {}
    for name in names or [name for column in table for name in _names(table[column])]:
        column, is_level, level = name.partition("=")
        values = table[column]
        if bool(is_level) == pd.api.types.is_numeric_dtype(values) and values.notna().any():
            kind = "categories" if is_level else "numbers"
            raise InputError(f"The predictor {column!r} held {kind} in the fit. Give {kind} here.")
        if is_level:
            values = (values.astype(str) == level).astype(float).where(values.notna())
        features[name] = values.to_numpy(np.float64, na_value=np.nan)
    return pd.DataFrame(features, table.index)


def _names(values: "pd.Series[float]") -> list[str]:
    column = str(values.name)
    if "=" in column:
        raise InputError(f"The predictor {column!r} has = in its name. Rename the column.")
    if pd.api.types.is_numeric_dtype(values):
        return [column]
    levels = sorted(map(str, values.dropna().unique()))
    if values.dtype.kind in "mM" or len(levels) > _MOST_LEVELS:
        raise InputError(
            f"The predictor {column!r} holds dates, or over {_MOST_LEVELS} categories. "
            "Give a number, such as the age, or fewer categories."
        )
    return [f"{column}={level}" for level in levels]


def code_of(numbers: Floats, codes: Floats = CODES) -> Ints:
    """Return the position of each number among the codes, or -1."""
    at = np.searchsorted((codes[1:] + codes[:-1]) / 2, numbers)
    sizes = abs(codes)
    # 10000 is a round number, however close to 9999.999.
    margins = np.minimum(_TOLERANCE * sizes, (np.floor(sizes) + 1 - sizes) / 2)
    return np.where(abs(numbers - codes[at]) <= margins[at], at, -1)


@dataclass(frozen=True, eq=False)
class Placeholders:
    """Which numbers, such as 9999, mean "missing" in each feature, if they should occur there."""

    saved_as = "placeholders"

    codes: Floats
    missing: Bools
    """Features x codes."""

    @classmethod
    def learn(
        cls, values: sparse.csr_array, offsets: Ints, logged: Bools, measured: Bools
    ) -> Self | None:
        """Return the placeholders of a table's rows, or None if it can have none.

        `logged` features hold log(1 + value). In those that are not `measured` but counted, a code
        is a placeholder only if many patients have it and nothing comes near it.
        """
        large = values.data > np.log(_NINES[0])
        suspect = measured | (np.bincount(values.indices[large], minlength=len(measured)) > 0)
        if not suspect.any():
            return None
        missing = np.zeros((len(measured), len(CODES)), dtype=bool)
        columns, patient_of = values[:, np.flatnonzero(suspect)].tocsc(), owners(offsets)
        for at, feature in enumerate(np.flatnonzero(suspect)):
            cells = slice(*columns.indptr[at : at + 2])
            numbers = np.expm1(columns.data[cells]) if logged[feature] else columns.data[cells]
            known = ~np.isnan(numbers)
            has_zero = len(numbers) < values.shape[0]
            far, heaped = _stand_out(
                numbers[known], patient_of[columns.indices[cells][known]], has_zero
            )
            missing[feature] = far | heaped if measured[feature] else far & heaped
        return cls(CODES, missing)

    def find(self, values: sparse.csr_array, logged: Bools) -> Ints:
        """Return the positions in `values.data` that hold a placeholder."""
        floors = np.where(self.missing & (self.codes > 0), 0.99 * self.codes, np.inf).min(axis=1)
        floors = np.where(logged, np.log1p(floors), floors)
        cells = np.flatnonzero((values.data < 0) | (values.data > floors[values.indices]))
        numbers, features = values.data[cells], values.indices[cells]
        np.expm1(numbers, out=numbers, where=logged[features])
        at = code_of(numbers, self.codes)
        return cells[(at >= 0) & self.missing[features, at]]


def are_placeholders(numbers: Floats) -> Bools:
    """Return which values of one measurement, one for each patient, are codes for "missing"."""
    at, known = code_of(numbers), np.flatnonzero(np.isfinite(numbers))
    far, heaped = _stand_out(numbers[known], known, False)
    codes = (at >= 0) & (far | heaped)[at]
    return codes | _off_the_scale(np.where(codes, np.nan, numbers))


def _off_the_scale(numbers: Floats) -> Bools:
    """Return the codes beside a short scale, as are 9 beside 0 and 1, and -1 beside 1 and 2."""
    levels = pd.unique(known := numbers[~np.isnan(numbers)])
    scale = np.sort(levels[(levels >= 0) & (levels <= 5)])
    codes = [-1] * (0 not in scale) + [7, 8, 9] * (9 in levels)
    stepped = len(scale) > 1 and scale[0] in (0, 1) and (np.diff(scale) == 1).all()
    if not stepped or len(known) <= 5 or not np.isin(levels, [*scale, *codes]).all():
        return np.zeros(len(numbers), dtype=bool)
    found = np.isin(numbers, codes)
    # A count may reach 9, but hardly in several patients while nobody has 5 or 6.
    return found & (len(scale) == 2 or (scale[-1] < 5 and found.sum() >= 3))


def _stand_out(numbers: Floats, patients: Ints, has_zero: bool) -> tuple[Bools, Bools]:
    """Return which codes lie far from a feature's other values, and which heap up in its tails."""
    at = code_of(numbers)
    rest = np.append(numbers[at < 0], [0.0] * has_zero)
    far, heaped = np.zeros((2, len(CODES)), dtype=bool)
    if not len(rest):
        return far, heaped
    low, high = np.quantile(rest.clip(-1e300, 1e300), _TAILS)
    reach = _WIDTHS * max(high - low, abs(high) / 4, 1)
    # -1 is also one side of a yes or no.
    below = (min(low - reach, -1) > CODES) | ((CODES < 0) & (low > 1))
    far = below | (high + reach < CODES)
    for code in np.unique(at[at >= 0]):
        near = rest[abs(rest - CODES[code]) < _NEARBY * abs(CODES[code])]
        sharing = len(np.unique(patients[at == code]))
        heaped[code] = sharing >= max(SMALLEST_SHOWN, 2 * len(near)) and abs(CODES[code]) > 1
    return far, heaped
