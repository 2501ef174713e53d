"""The column that names each row's period: whole numbers, dates, or months such as 202103."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Ints
from decursus.data.clock import DATE, DAY
from decursus.data.period_clock import MONTH
from decursus.data.period_rules import PeriodRules
from decursus.errors import InputError
from decursus.io.columns import Column
from decursus.io.dates import as_times


def as_periods(column: Column, *, blank: bool = False) -> NDArray[Any]:
    """Return whole numbers as floats, or dates."""
    times: NDArray[Any] = as_times(column, blank=blank)
    if times.dtype == DATE:
        return times
    column.refuse(
        (np.floor(times) < times) | (np.abs(times) > 2**53),
        "{} is not a period number. Number the periods 0, 1, 2 and so on, or give their dates.",
    )
    return times


def infer_calendar(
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
