"""A date without a clock time is a whole day, not the midnight at which it starts."""

from dataclasses import replace

import numpy as np

from decursus._arrays import Bools, Codes, Floats, Ints, owners, take_runs
from decursus.data import clock
from decursus.data.clock import DAY
from decursus.data.ordering import patient_blocks, stable_order
from decursus.data.timelines import Timelines, death_types, resorted

_SHIFT = DAY // 3


def cut_to_days(events: Timelines) -> Timelines:
    """Return the events without their clock times."""
    clocks = _origin_clocks(events).repeat(events.lengths)

    def days(times: Floats) -> Floats:
        return np.floor((np.rint(times * DAY) + clocks) / DAY)

    origins = events.origins
    if origins is not None and events.dated:
        origins = origins.astype("datetime64[D]").astype(clock.DATE)
    ends = None if events.ends is None else days(events.ends)
    return replace(events, times=days(events.times), ends=ends, origins=origins)


def deaths_last(events: Timelines, deaths: Floats) -> Timelines:
    """Move a death without a clock time to its day's last event. `deaths` are by patient."""
    whole = (np.rint(deaths * DAY) + _origin_clocks(events)) / DAY
    if not events.dated or not (dead := np.flatnonzero(whole == np.floor(whole))).size:
        return events
    rows, offsets = take_runs(events.offsets, dead)
    own, day = events.times[rows], deaths[dead].repeat(np.diff(offsets))
    last = np.maximum.reduceat(np.where(own < day + 1 - 0.5 / DAY, own, day), offsets[:-1])
    if (last == deaths[dead]).all():
        return events
    times, moved = events.times.copy(), (own == day) & death_types(events)[events.codes[rows]]
    times[rows[moved]] = last.repeat(np.diff(offsets))[moved]
    return _with_times(events, times)


def place_days(events: Timelines, start: float, end: float) -> Timelines:
    """Move each event that has no clock time to where it ties with the others of its day.

    That is time 0 on the day of time 0, and otherwise the day's first clock time. A death goes to
    the last. A day that overlaps the window from `start` to `end` stays in it.
    """
    clocks = _origin_clocks(events)
    pieces = (events.times[rows] for _, rows, _ in patient_blocks(events.offsets))
    if not events.dated or not (clocks.any() or any((t != np.floor(t)).any() for t in pieces)):
        return events
    deaths, times = death_types(events), events.times.copy()
    for block, rows, local in patient_blocks(events.offsets):
        patients = owners(local)
        zero = clocks[block][patients]
        moments = np.rint(times[rows] * DAY).astype(np.int64) + zero
        whole = moments % DAY == 0
        if not whole.any():
            continue
        codes, days = events.codes[rows], moments // DAY
        at = np.flatnonzero(whole & ~_in_a_series(patients, codes, moments, whole))
        # The rows of a patient's day are together, with those at midnight first.
        new = np.append(True, (np.diff(days) != 0) | (np.diff(patients) != 0))
        day, own, bounds = np.cumsum(new) - 1, times[rows], np.flatnonzero(np.append(new, True))
        midnights = np.bincount(day[whole], minlength=len(bounds))[day[at]]
        last = bounds[day[at] + 1] - 1
        first = np.minimum(bounds[day[at]] + midnights, last)
        placed = np.where(days[at] == 0, 0, own[first])
        placed = np.where(deaths[codes[at]], np.maximum(placed, own[last]), placed)
        # With time 0 at midnight, the window itself takes the whole of its last day.
        overlaps = (own[at] <= end) & (own[at] + 1 > start) & (zero[at] > 0)
        own[at] = np.where(overlaps, np.clip(placed, start, end), placed)
    return events if np.array_equal(times, events.times) else _with_times(events, times)


def _with_times(events: Timelines, times: Floats) -> Timelines:
    ends = None if events.ends is None else np.maximum(events.ends, times)
    return resorted(replace(events, times=times, ends=ends))


def window_ends(events: Timelines) -> Floats:
    """Return each patient's last time in the window. Whole days from a date end at midnight."""
    end = events.window[1]
    whole = (_origin_clocks(events) == 0) & (events.dated and end == np.floor(end))
    return np.where(whole, ((end + 1) * DAY - 1) / DAY, end)


def _origin_clocks(events: Timelines) -> Ints:
    """Return the milliseconds from midnight to each patient's time 0."""
    if events.origins is None or not events.dated:
        return np.zeros(len(events), np.int64)
    origins = events.origins.astype(clock.DATE, copy=False).view(np.int64)
    return np.where(np.isnat(events.origins), 0, origins - origins // DAY * DAY)


def _in_a_series(patients: Ints, codes: Codes, moments: Ints, whole: Bools) -> Bools:
    """Return the rows at midnight that have their type at clock times shortly before and after.

    Midnight is then a real time, as it is among hourly readings.
    """
    order = stable_order(codes)
    clocked, at = np.flatnonzero(~whole[order]), np.flatnonzero(whole[order])
    following, found = np.searchsorted(clocked, at), np.zeros(len(codes), dtype=bool)
    between = (following > 0) & (following < len(clocked))
    before, after = (order[clocked[following[between] - step]] for step in (1, 0))
    rows = order[at[between]]
    found[rows] = (codes[before] == codes[after]) & (patients[before] == patients[after])
    found[rows] &= moments[rows] - moments[before] <= _SHIFT
    found[rows] &= moments[after] - moments[rows] <= _SHIFT
    return found
