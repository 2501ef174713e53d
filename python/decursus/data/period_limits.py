"""Limits on the periods of a patient and of a cohort, set well above real use."""

from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus.data.period_rules import PeriodRules
from decursus.errors import InputError

MAX_PERIODS = 50_000
"""From a patient's first period to their last, gaps included."""
MAX_YEARS = 120
MAX_PERIODS_PER_EVENT = 200
FREE_PERIODS = 5_000_000
"""What any cohort may have, however few its events."""
_PER_YEAR = {"days": 365.25, "months": 12}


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
