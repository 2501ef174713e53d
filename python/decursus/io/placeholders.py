"""Times that stand for none, such as 1900-01-01 and -999, told from those that are meant.

Each looks made up, and is also where chance would hardly have put it among the column's others.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints
from decursus.data.clock import DATE, OPEN, Dates

UNKNOWN = np.datetime64("0001-01-01", "ms")
"""Stands for any placeholder in the past, as `OPEN` does for any in the future."""

_ORDINARY = np.array(["1971", "2037"], DATE)
_YEAR = np.timedelta64(366, "D")
# Day 0 or the limit of a program's calendar.
_LIMITS = np.array(
    [
        *("1582-10-14", "1582-10-15", "1677-09-21", "1677-09-22", "1858-11-17", "1899-12-30"),
        *("1901-12-13", "1904-01-01", "2038-01-19", "2079-06-06", "2262-04-11", "2037-07-07"),
        "2049-12-31",
    ],
    "datetime64[D]",
)
# Day 0 in SAS and Stata, and in Unix and R on either side of Greenwich. People were born then too.
_LIVING_MEMORY = np.array(["1960-01-01", "1969-12-31", "1970-01-01"], "datetime64[D]")
_NINES = np.array([sign * (10.0**digits - 1) for digits in range(2, 10) for sign in (1, -1)])
_HEAP = 5
_ENOUGH = 20
"""The other times that show where a column's values lie."""
_THIN = 0.05
_RIVALS = 36  # Half a percent of the days in twenty years.


def are_ordinary(dates: Dates) -> bool:
    """Whether all are dates of the years in which no placeholder lies. It is quick to tell."""
    stamps, (first, last) = dates.view(np.int64), _ORDINARY.view(np.int64)
    return bool(first <= stamps.min(initial=first) and stamps.max(initial=first) < last)


def are_unknown(marked: NDArray[Any]) -> Bools:
    """Return which marked times, dates or numbers, are placeholders in the past."""
    return np.asarray(marked == (UNKNOWN if marked.dtype == DATE else -np.inf))


def marked_numbers(times: Floats) -> Floats:
    """Return the numbers with minus or plus infinity for each placeholder, such as -999 or 9999."""
    least, most = np.fmin.reduce(times, initial=0), np.fmax.reduce(times, initial=0)
    for code in _NINES[(least <= _NINES) & (most >= _NINES)]:
        count = int(np.count_nonzero(own := times == code))
        if count and _is_code(code, count, times):
            times = np.where(own, code * np.inf, times)
    return times


def _is_code(code: float, count: int, times: Floats) -> bool:
    """Whether nines lie twice as far from 0 as any other time, or heap up among their like."""
    beyond = times[times > code / 2] if code > 0 else times[times < code / 2]
    beyond = beyond[np.isfinite(beyond) & ~np.isin(beyond, _NINES)]
    if not len(beyond):
        others = len(pd.unique(times[np.isfinite(times) & ~np.isin(times, _NINES)]))
        # Among a few other times, day 99 or 999 is as likely to be meant.
        return others >= (_ENOUGH if 0 < code < 1000 else 2)
    if count < _HEAP or abs(code) < 100:
        return False
    near = np.unique_counts(beyond[np.abs(beyond - code) < abs(code) / 5]).counts
    return bool(count >= _HEAP * near.max(initial=1) and len(pd.unique(beyond)) >= _ENOUGH)


def marked_dates(dates: Dates) -> Dates:
    """Return the dates with `UNKNOWN` or `OPEN` for each placeholder."""
    unusual = (dates < _ORDINARY[0]) | (dates >= _ORDINARY[1])
    days = dates[unusual].astype("datetime64[D]")
    made_up = _looks_made_up(days)
    suspect = made_up | np.isin(days, _LIVING_MEMORY) | _is_round(days)
    if not suspect.any():
        return dates
    real = ~np.isnat(dates)
    real[unusual] = ~suspect
    if real.any():
        # In a historical cohort, or one that was shifted by a century, such days are ordinary.
        remote = bool(2 * _is_far(days[~suspect]).sum() > real.sum())
        around = dates[~np.isnat(dates) if remote else real].astype("datetime64[D]")
        others = np.unique(around, return_counts=True)
        suspects = zip(*np.unique(days[suspect], return_counts=True), strict=True)
        odd = [day for day, count in suspects if _stands_out(day, count, *others, remote)]
        outside = np.isin(days, np.array(odd, days.dtype))
    else:
        # In a column of years, each written as its first day, neighbours vouch for one another.
        years = days.astype("datetime64[Y]")
        outside = made_up & ~np.isin(years + 1, years) & ~np.isin(years - 1, years)
    marked = dates.copy()
    marked[np.flatnonzero(unusual)[outside]] = np.where(days[outside] < _ORDINARY[0], UNKNOWN, OPEN)
    return marked


def _stands_out(day: Any, count: int, others: Dates, counts: Ints, remote: bool) -> bool:
    """Whether a day is alone, a heap, or in a thin tail, among the others and their counts."""
    others, counts = others[others != day], counts[others != day]
    apart = np.abs(others - day)
    near, living = apart <= 10 * _YEAR, day in _LIVING_MEMORY
    if not (living or _looks_made_up(day)):
        return len(others) >= _ENOUGH and not near.any()
    if not (near if living or remote else apart <= _YEAR).any():
        return True
    # Delays that were stored as dates heap up on their day 0, but stay close to it.
    if counts[apart > 20 * _YEAR].sum() <= 0.1 * counts.sum():
        return False
    # Dates of which only the year is known heap up on the same day of each year.
    (_, months, days), (_, month, own) = _parts(others), _parts(day)
    alike = near & (remote | (len(others) < _ENOUGH) | ((months == month) & (days == own)))
    if count < _HEAP * counts[alike].max(initial=0):
        return False
    rivals = np.count_nonzero(counts[near] >= count)
    return bool(not rivals or (near.mean() < _THIN and rivals < _RIVALS))


def _parts(days: Any) -> tuple[Ints, Ints, Ints]:
    """Return the year, the month and the day of the month."""
    months = days.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64) + 1970 * 12, 12)
    return year, month + 1, (days - months).astype(np.int64) + 1


def _is_far(days: Dates) -> Bools:
    return (days < np.datetime64("1902")) | (days >= np.datetime64("2050"))


def _is_round(days: Dates) -> Bools:
    """Return which are the first or the last day of a year such as 1920."""
    year, month, day = _parts(days)
    return (year % 10 == 0) & _is_edge(month, day)


def _is_edge(month: Ints, day: Ints) -> Bools:
    return ((month == 1) & (day == 1)) | ((month == 12) & (day == 31))


def _looks_made_up(days: Dates) -> Bools:
    """Return which are a limit or, beyond living memory, the edge of a year or like 1902-02-02."""
    year, month, day = _parts(days)
    repeated = (day == month) & (year % 10 == month % 10)
    far = _is_far(days) & (_is_edge(month, day) | repeated)
    return far | (repeated & (year < 1912)) | (year == 9999) | np.isin(days, _LIMITS)
