"""How periods are laid over time, and how many of them a cohort may have."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Floats, Ints
from decursus.data.clock import DATE, after, since
from decursus.errors import InputError

MONTH = np.dtype("datetime64[M]")
MAX_PERIODS = 50_000
"""From a patient's first period to their last, gaps included."""
MAX_YEARS = 120
MAX_PERIODS_PER_EVENT = 200
FREE_PERIODS = 5_000_000
"""What any cohort may have, however few its events."""
_PER_YEAR = {"days": 365.25, "months": 12}


@dataclass(frozen=True)
class PeriodRules:
    """How periods were made. It holds nothing about any one patient."""

    saved_as = "period rules"

    features: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    """The features that are held as log(1 + count)."""
    utilization: str | None = None
    """The column or event that counts encounters. None: the features recorded in a period."""
    source: str = "table"
    """"table" or "events"."""
    length: float = 1
    unit: str | None = None
    """"days" or "months" where there were dates, None where there were the user's own numbers."""
    start: tuple[str, ...] = ()
    """The events whose first occurrence starts a patient's periods."""
    from_zero: bool = False
    """Whether periods run from time 0 even for a patient whose first event comes later."""
    observed_time: bool = False
    """Whether periods cover observed time only. In formats 1 and 2 they follow the events."""
    death: tuple[str, ...] = ()
    """The types that end follow-up, and are no features."""
    values: tuple[str, ...] = ()
    """The features that hold the values of events. An empty cell there is missing, and not 0."""
    predictors: tuple[str, ...] = ()
    """Further features, which come from a table with a row for each patient."""
    demographic: bool = False
    """Whether that table is what the events' own source says of its patients."""

    def only(self, features: tuple[str, ...]) -> Self:
        """Return the rules that name no feature but these."""
        kept, lists = set(features), ("features", "counts", "values", "predictors")
        named: dict[str, Any] = {
            key: tuple(name for name in getattr(self, key) if name in kept) for key in lists
        }
        return replace(self, **named)


def whole_periods(delays: Floats, length: float) -> Floats:
    """Return the period that each delay falls in. The margin puts 0.3 in period 3 of length 0.1."""
    return np.floor(delays / length + 1e-9)


def period_of(moments: NDArray[Any], origins: NDArray[Any], rules: PeriodRules) -> Floats:
    """Return the period that holds each moment, or NaN for a blank."""
    if rules.unit == "months":
        months: NDArray[Any] = moments.astype(MONTH) - origins.astype(MONTH)
        return whole_periods(months / np.timedelta64(1, "M"), rules.length)
    return whole_periods(since(moments, origins), rules.length)


def start_of(numbers: Floats | Ints, origins: NDArray[Any], rules: PeriodRules) -> NDArray[Any]:
    """Return the moment at which each period starts, or a blank for NaN."""
    delays = numbers.astype(np.float64) * rules.length
    if rules.unit == "months":
        return (origins.astype(MONTH) + delays.astype("timedelta64[M]")).astype(DATE)
    return after(origins, delays)


def check_spans(ids: "pd.Index[Any]", spans: Floats | Ints, rules: PeriodRules) -> None:
    """Refuse a patient whose periods, `spans` of them, stretch further than real ones do."""
    longest = int(np.argmax(spans))
    patient, span = f"Patient {ids[longest]}", float(spans[longest])
    if rules.unit and (years := (span - 1) * rules.length / _PER_YEAR[rules.unit]) > MAX_YEARS:
        raise InputError(
            f"{patient} is followed for {years:,.0f} years, and the limit is {MAX_YEARS}. "
            "Look for a mistyped year."
        )
    if not span <= MAX_PERIODS:
        raise InputError(
            f"{patient} spans {span:,.0f} periods, and the limit is {MAX_PERIODS:,}. "
            "Look for a mistyped time or period, or use longer periods."
        )


def check_total(periods: int, events: int) -> None:
    """Refuse a cohort that would be nearly all empty periods."""
    if periods > max(FREE_PERIODS, MAX_PERIODS_PER_EVENT * events):
        raise InputError(
            f"{events:,} events would make {periods:,} periods, and the limit is "
            f"{MAX_PERIODS_PER_EVENT} an event. Give a longer period length, in the events' unit "
            "of time (days for dates)."
        )
