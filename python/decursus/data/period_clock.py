"""Between period numbers and the source's own dates or times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Floats, Ints
from decursus.data.clock import DATE, after, since
from decursus.data.period_rules import PeriodRules

MONTH = np.dtype("datetime64[M]")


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
