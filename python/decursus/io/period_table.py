"""A ready table with one row per patient and period, read a batch at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Floats, Ints, offsets_of
from decursus.data.clock import DATE
from decursus.data.patterns import listed
from decursus.data.period_clock import period_of, start_of
from decursus.data.period_limits import check_spans
from decursus.data.period_rules import PeriodRules
from decursus.data.period_values import (
    RowStack,
    find_counts,
    log_counts,
    recorded_per_period,
    share_recorded,
)
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.io.columns import Column, as_flags, as_ids
from decursus.io.numbers import as_numbers
from decursus.io.period_features import choose_features, sparse_rows
from decursus.io.period_keys import as_periods, infer_calendar
from decursus.io.tables import NoRows, Table, concatenate
from decursus.io.totals import named_total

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
            features, words = choose_features(batch, ignore)
            notes = (
                (f"Columns left out, as they hold only text: {listed(words)}.",) if words else ()
            )
        elif like and (spare := len(batch.rest) - len(features)):
            notes = (f"Columns that the model does not use: {spare:,}.",)
        stack.add(sparse_rows(batch, features))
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
        rules = like or infer_calendar(table["period"], times, offsets, rules)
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
    )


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
