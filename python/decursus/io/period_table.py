"""A ready table with one row per patient and period, read a batch at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of
from decursus.data.clock import DATE, DAY
from decursus.data.notes import Note
from decursus.data.period_rules import MONTH, PeriodRules, check_spans, period_of, start_of
from decursus.data.periods import UNLABELLED, Periods
from decursus.data.sparse_rows import (
    RowStack,
    find_counts,
    log_counts,
    recorded_per_period,
    share_recorded,
)
from decursus.errors import InputError
from decursus.io.columns import Column, as_flags, as_ids, matching, named_total
from decursus.io.dates import as_times_or_numbers
from decursus.io.header import folded
from decursus.io.numbers import NotNumbers, as_numbers, parse_numbers, require_finite
from decursus.io.options import option
from decursus.io.tables import NoRows, Table, concatenate

_ROW_NUMBERS = "unnamed:0"  # What pandas calls its index once it has been through a CSV file.
_ONLY_TEXT = "Columns left out, as they hold only text: {names}."
_NO_UTILIZATION = "Where a patient's utilization is all blank, a period with a record counts as 1."


def periods_of(
    batches: Iterable[Table], ignore: Sequence[str] = (), like: PeriodRules | None = None
) -> Periods:
    """Return the periods of a table, with its own rules or with those of another."""
    features = like.features if like else ()
    notes: tuple[str, ...] = ()
    keys, stack = [], RowStack()
    for whole in batches:
        if not len(batch := whole.filter(~named_total(whole["id"]))):
            continue
        if not features:
            features, words = _choose_features(batch, ignore)
            notes = (Note(_ONLY_TEXT, names=words),) if words else ()
        elif like and (spare := len(batch.rest) - len(features)):
            notes = (f"Columns that the model does not use: {spare:,}.",)
        stack.add(_sparse_rows(batch, features))
        keys.append(Table(batch.origin, batch.columns, []))
    if not keys:
        raise NoRows(f"{whole.name} has only totals. Give a row for each patient and period.")
    table = concatenate(keys)
    patients, ids = as_ids(table["id"])
    times = as_periods(table["period"])
    order = np.lexsort((times, patients))
    offsets, times = offsets_of(np.bincount(patients)), times[order]
    _refuse_duplicates(table["period"], ids, patients[order], times, order)

    rules = like or PeriodRules(features)
    origins = times[offsets[:-1]] if times.dtype == DATE else None
    if like and (origins is None) != (like.unit is None):
        kind = "dates" if like.unit else "numbers"
        raise InputError(f"{table.name}: the model's periods were {kind}. Give {kind} here too.")
    if origins is not None:
        rules = like or _infer_calendar(table["period"], times, offsets, rules)
        origins, times = _numbered(table["period"], origins, times, offsets, order, rules)
    check_spans(ids, times[offsets[1:] - 1] - times[offsets[:-1]] + 1, rules)

    values = stack.finish(order if (np.diff(order) < 0).any() else None)
    names = pd.Index(features)
    counts = names.isin(like.counts) if like else find_counts(values)
    log_counts(values, counts, features)
    if "utilization" in table:
        rate = _mean_encounters(table["utilization"], order, offsets)
        if np.isnan(rate).any():
            # From the patient's own rows, so that the other patients in a file make no difference.
            rate = np.where(np.isnan(rate), share_recorded(values, offsets), rate)
            notes += (_NO_UTILIZATION,)
        rules = replace(rules, utilization=table["utilization"].name)
    else:
        rate = recorded_per_period(values, offsets)
    died = None
    if "death" in table:
        died = _deaths(table["death"], order, offsets)
        rules = replace(rules, death=(table["death"].name,))
    labels = np.full(len(order), UNLABELLED, np.int8)
    return Periods(
        ids,
        offsets,
        times.astype(np.int64),
        values,
        features,
        as_flags(table["label"])[order] if "label" in table else labels,
        np.log1p(rate),
        like or replace(rules, counts=tuple(names[counts])),
        origins,
        notes=notes,
        died=died,
    )


def _deaths(column: Column, order: Ints, offsets: Ints) -> Bools:
    """Return who died at the end of their rows."""
    flags = as_flags(column)[order] == 1
    died, lengths = flags[offsets[1:] - 1], np.diff(offsets)
    count = np.add.reduceat(flags, offsets[:-1], dtype=np.int64)
    if (goes_on := (count > died) & (count < lengths)).any():
        problem = "this row is after the patient's death. Remove the rows that follow a death."
        raise column.error(order[offsets[1:][goes_on][0] - 1], problem)
    return died


def as_periods(column: Column, *, blank: bool = False) -> NDArray[Any]:
    """Return whole numbers as floats, or dates."""
    times: NDArray[Any] = as_times_or_numbers(column, timely=True, blank=blank)
    if times.dtype == DATE:
        return times
    column.refuse(
        (np.floor(times) < times) | (np.abs(times) > 2**53),
        "{} is not a period number. Number the periods 0, 1, 2 and so on, or give their dates.",
    )
    return times


def _infer_calendar(
    column: Column, dates: NDArray[Any], offsets: Ints, rules: PeriodRules
) -> PeriodRules:
    """Add the longest period that fits these dates, which rise within each patient."""
    within = np.ones(len(dates) - 1, dtype=bool)
    within[offsets[1:-1] - 1] = False
    days, months = dates.astype("datetime64[D]"), dates.astype(MONTH)
    day_of_month = (days - months).astype(np.int64)
    month_end = (days + np.timedelta64(1, "D")).astype(MONTH) > months
    # A series from the 31st falls on the last day of each shorter month.
    usual = np.maximum.reduceat(day_of_month, offsets[:-1]).repeat(np.diff(offsets))
    month_steps = np.diff(months).astype(np.int64)[within]
    if ((day_of_month == usual) | month_end).all() and month_steps.all():
        return replace(rules, unit="months", length=int(np.gcd.reduce(month_steps)) or 1)
    steps = np.diff(dates).astype(np.int64)[within]
    if (step := int(np.gcd.reduce(steps))) not in steps:
        raise InputError(
            f"{column.origin.name}: the dates in the column {column.name!r} are not evenly "
            "spaced. Give the first day of each period, or number the periods."
        )
    return replace(rules, unit="days", length=step / DAY or 1)


def _choose_features(table: Table, ignore: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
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
    return bool(matching(text.cast("string"), number).any())


def _sparse_rows(table: Table, features: Sequence[str]) -> sparse.csr_array:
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
                failure.row,
                f"{{}} is not a number. Correct it, or give the column to {option('ignore')}.",
            ) from None
        return np.where(flags < 0, np.nan, flags)


def _refuse_duplicates(
    column: Column, ids: "pd.Index[Any]", patients: NDArray[Any], times: NDArray[Any], order: Ints
) -> None:
    repeated = (patients[1:] == patients[:-1]) & (times[1:] == times[:-1])
    if repeated.any():
        at = repeated.argmax() + 1
        raise column.error(
            order[at],
            f"patient {ids[patients[at]]} has a duplicate row for period {{}}. "
            "Give one row for each patient and period.",
        )


def _numbered(
    column: Column,
    origins: NDArray[Any],
    dates: NDArray[Any],
    offsets: Ints,
    order: Ints,
    rules: PeriodRules,
) -> tuple[NDArray[Any], Floats]:
    """Return where period 0 starts, and each date's period, counting from the patient's first."""
    numbers = period_of(dates, origins.repeat(np.diff(offsets)), rules)
    shared = np.diff(numbers) == 0
    shared[offsets[1:-1] - 1] = False
    if shared.any():
        problem = f"{{}} is within {rules.length:g} {rules.unit} of the row before."
        raise column.error(order[shared.argmax() + 1], f"{problem} Use the model's period length.")
    return start_of(np.zeros(len(origins)), origins, rules), numbers


def _mean_encounters(column: Column, order: Ints, offsets: Ints) -> Floats:
    """Return each patient's mean, or NaN where they have only blanks."""
    numbers = as_numbers(column, blank=True)
    column.refuse(numbers < 0, "{} is negative. Give the encounters in the period, or their mean.")
    known = ~np.isnan(numbers[order])
    sizes = np.add.reduceat(known, offsets[:-1], dtype=np.int64)
    means = np.add.reduceat(np.nan_to_num(numbers[order]), offsets[:-1]) / np.maximum(sizes, 1)
    return np.where(sizes > 0, means, np.nan)
