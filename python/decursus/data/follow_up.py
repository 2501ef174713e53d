"""Who is in a study, when they were observed, and what ended their follow-up."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints, owners
from decursus.data import clock
from decursus.data.ids import match_ids
from decursus.data.observed import Observed, day_end, day_start, stretch_reaching
from decursus.data.timelines import (
    AnyEvents,
    Timelines,
    keep_rows,
    require_kind,
    resorted,
    with_patients,
)
from decursus.errors import InputError

# An end after this, such as 9999-12-31, stands for none.
_FAR_OFF = clock.moments(np.array("7000", clock.DATE))

TABLES = {
    "index_dates": "index dates",
    "follow_up": "ends of follow-up",
    "observed": "observation periods",
    "covariates": "covariates",
}
"""The tables by patient that rules take, in words."""
_LIMITS = ("start", "end")

ByPatient: TypeAlias = "pd.Series[Any] | Mapping[Any, Any]"
"""A date, or a number, for each id: what `read_dates` returns."""


def checked_tables(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the `TABLES` that are given, each as a Series or a frame keyed by id."""
    tables = {name: given[name] for name in TABLES if given.get(name) is not None}
    for name, table in tables.items():
        if name == "index_dates" or (name == "follow_up" and not isinstance(table, pd.DataFrame)):
            tables[name] = pd.Series(table)
            continue
        columns = {"observed": _LIMITS, "follow_up": ("end",)}.get(name, ())
        if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
            needs = f", with {' and '.join(map(repr, columns))} among its columns" * bool(columns)
            raise InputError(f"Give the {TABLES[name]} as a frame by id{needs}.")
        tables[name] = table.set_index("id") if "id" in table.columns else table
    return tables


def with_people(events: AnyEvents, ids: "pd.Index[Any]") -> AnyEvents:
    """Add those of these people who have no event. They count from the attrition's first row."""
    ids = ids.unique()
    more = with_patients(events, ids[match_ids(events.ids, ids) < 0])
    history = events.history.reaching(len(events), len(events.codes))
    return replace(more, history=history.with_people(len(more) - len(events)))


def with_observation(
    events: AnyEvents, ids: "pd.Index[Any]", starts: NDArray[Any], ends: NDArray[Any]
) -> AnyEvents:
    """Set observed time from rows of id, start and end. A blank start or end is open."""
    patients = match_ids(events.ids, ids)
    patients, starts, ends = (column[patients >= 0] for column in (patients, starts, ends))
    first = np.nan_to_num(moments_of(events, starts), nan=-np.inf, neginf=-np.inf)
    last = np.nan_to_num(last_moments(events, moments_of(events, ends)), nan=np.inf, posinf=np.inf)
    if (backwards := last < first).any():
        raise InputError(
            f"An observation period of patient {events.ids[patients[backwards.argmax()]]} ends "
            "before it starts. Correct it."
        )
    observed = Observed.from_rows(len(events), patients, first, last, events.dated)
    return with_observed(events, observed)


def with_table(events: Timelines, table: pd.DataFrame) -> Timelines:
    """Replace the source's observation periods by a table's. Earlier steps' ends still hold."""
    earlier, trimmed = events.observed, events.history.has("observed_only")
    starts, ends = (_times_in(table[key], f"{key} of observation", key == "end") for key in _LIMITS)
    events = with_observation(events, table.index, starts, ends)
    events = with_deaths(events, table)
    if earlier is not None:
        events = observed_until(events, np.where(earlier.died, earlier.last, np.nan), True)
    return observed_until(events, earlier.last) if earlier and trimmed else events


def with_deaths(events: Timelines, table: Any) -> Timelines:
    """Mark as deaths those ends of a table that its column `died` marks, if it has one."""
    if not isinstance(table, pd.DataFrame) or "died" not in table:
        return events
    ends = table["end"][table["died"].eq(1).to_numpy(bool, na_value=False)]
    return observed_until(events, moments_by_patient(events, ends, "date of death", True), True)


def with_observed(events: AnyEvents, observed: Observed) -> AnyEvents:
    """Return the events with this observed time, and with follow-up to its end."""
    events = anchored(events, np.where(np.isfinite(observed.first), observed.first, observed.last))
    return replace(events, observed=observed, follow_up=_end_times(events, observed.last))


def observed_until(events: Timelines, limits: Floats, deaths: bool = False) -> Timelines:
    """End each patient's observed time at a moment, or leave it as it is for NaN."""
    limits = last_moments(events, limits)
    observed = events.observed or Observed.throughout(len(events))
    events = with_observed(events, observed.until(limits, deaths))
    return until_gap(events) if events.history.has("align", "window") else events


def anchored(events: AnyEvents, moments: Floats) -> AnyEvents:
    """Give the patients who never had a dated event a time 0: the day of their moment."""
    if events.origins is None or not (lacking := np.isnan(events.origins)).any():
        return events
    days = clock.dates(moments).astype("datetime64[D]") if events.dated else 0
    return replace(events, origins=np.where(lacking, days, events.origins))


def moments_of(events: Timelines, given: NDArray[Any]) -> Floats:
    """Return another table's dates or numbers as moments. They must be of the events' kind."""
    require_kind(events, given)
    return clock.moments(given)


def last_moments(events: Timelines, moments: Floats) -> Floats:
    """Return the last moment that each end covers: a date alone covers its whole day."""
    return np.where(moments > _FAR_OFF, np.inf, day_end(moments)) if events.dated else moments


def own_times(events: Timelines, patients: Ints, moments: Floats) -> Floats:
    """Return moments as these patients' own times. Infinite ones stay so."""
    origins = np.zeros(len(events)) if events.origins is None else clock.moments(events.origins)
    if events.dated:
        return np.where(np.isinf(moments), moments, (moments - origins[patients]) / clock.DAY)
    with np.errstate(invalid="ignore"):
        return clock.since(moments, origins[patients])


def stretches(events: Timelines) -> tuple[Ints, Floats, Floats]:
    """Return the offsets, starts and ends of observed time, in the patients' own times."""
    observed = events.observed or Observed.throughout(len(events))
    limits = np.array([observed.starts, observed.ends])
    starts, ends = own_times(events, owners(observed.offsets), limits)
    return observed.offsets, starts, ends


def observed_since(events: Timelines, patients: Ints, times: Floats) -> Floats:
    """Return the start of the stretch that holds each time, or NaN where it was not observed."""
    if events.observed is None:
        return np.full(len(times), -np.inf)
    offsets, starts, ends = stretches(events)
    since = np.append(starts, np.nan)[stretch_reaching(offsets, ends, patients, times)]
    early = np.flatnonzero(since > times)
    if events.dated:  # A day without a clock time is observed if any of it is.
        early = early[since[early] > _latest(events, patients[early], times[early])]
    since[early] = np.nan
    return since


def observed_within(events: Timelines, window: tuple[float, float] | None = None) -> Bools:
    """Return who has any observed time in a window, which by default is the cohort's."""
    if events.observed is None:
        return np.ones(len(events), dtype=bool)
    (offsets, starts, ends), (start, end) = stretches(events), window or events.window
    inside = (ends >= start) & (starts < end + events.dated + 1e-9)
    return np.bincount(owners(offsets)[inside], minlength=len(events)) > 0


def _latest(events: Timelines, patients: Ints, times: Floats) -> Floats:
    """Return the last of the patients' own times that each of these dated ones can mean."""
    return own_times(events, patients, day_end(clock.moments(events.to_dates(patients, times))))


def in_observed_time(events: Timelines) -> Timelines:
    """Leave out the events that lie outside observed time, and clip the spells that reach in.

    Every patient must have some observed time.
    """
    if events.observed is None:
        return events
    offsets, starts, ends = stretches(events)
    # Most events lie in their patient's first stretch, and need no search.
    first = (each[offsets[:-1]].repeat(events.lengths) for each in (starts, ends))
    inside = (events.times >= next(first)) & (events.times <= next(first))
    others = np.flatnonzero(~inside)
    patients, times = np.searchsorted(events.offsets, others, "right") - 1, events.times[others]
    inside[others] = ~np.isnan(observed_since(events, patients, times))
    if events.ends is None:
        return events if inside.all() else keep_rows(events, inside)
    entry = np.append(starts, np.nan)[stretch_reaching(offsets, ends, patients, times)]
    enters, times = ~inside[others] & (events.ends[others] > entry), events.times.copy()
    times[others[enters]], inside[others[enters]] = entry[enters], True
    last = _end_times(events, events.observed.last).repeat(events.lengths)
    clipped = np.where(events.ends > last, np.maximum(last, times), events.ends)
    return resorted(keep_rows(replace(events, times=times, ends=clipped), inside))


def last_observed(events: Timelines) -> Floats:
    """Return each patient's last time under follow-up. A date alone covers its whole day."""
    if events.follow_up is None:
        return np.full(len(events), np.nan)
    if not events.dated:
        return events.follow_up
    return _latest(events, np.arange(len(events)), events.follow_up)


def ends_early(events: Timelines) -> Bools:
    """Return whose follow-up is known to end before the window does."""
    end = events.window[1]
    return last_observed(events) < end if np.isfinite(end) else np.zeros(len(events), dtype=bool)


def starts_late(events: Timelines) -> Bools:
    """Return whose observation is known to start after the window does."""
    start, count = events.window[0], len(events)
    if events.observed is None or np.isinf(start):
        return np.zeros(count, dtype=bool)
    return observed_since(events, np.arange(count), np.zeros(count)) > start


def ended_in_death(events: Timelines) -> Bools:
    """Return whose follow-up ended with their death, and not at a gap before it."""
    if events.observed is None or events.follow_up is None:
        return np.zeros(len(events), dtype=bool)
    last = _end_times(events, events.observed.last)
    return events.observed.died & np.isclose(last, events.follow_up, rtol=0, atol=1e-6)


def until_gap(events: Timelines) -> Timelines:
    """End follow-up with the stretch that holds time 0, or else with the last one before it."""
    if events.observed is None or events.observed.lengths.max(initial=0) < 2:
        return events
    offsets, starts, _ = stretches(events)
    begun = np.bincount(owners(offsets)[starts <= 0], minlength=len(events))
    ends = np.append(events.observed.ends, np.nan)[offsets[:-1] + np.maximum(begun - 1, 0)]
    return replace(events, follow_up=_end_times(events, np.where(np.diff(offsets), ends, np.nan)))


def _end_times(events: Timelines, ends: Floats) -> Floats:
    """Return a last moment for each patient as `follow_up` holds it: a whole day by its date."""
    times = own_times(events, np.arange(len(events)), day_start(ends) if events.dated else ends)
    return np.where(np.isfinite(times), times, np.nan)


def _times_in(column: "pd.Series[Any]", what: str, end: bool = False) -> NDArray[Any]:
    """Return the dates or numbers of a table's column, with NaT or NaN for blanks.

    A period, such as a month, is its first day or, as an `end`, its last.
    """
    if pd.api.types.infer_dtype(column) in ("period", "mixed"):
        spans = {each for each in column.unique() if isinstance(each, pd.Period)}
        days = {span: span.asfreq("D", "E" if end else "S").to_timestamp() for span in spans}
        column = column.astype(object).map(lambda each: days.get(each, each))
    if pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64"):
        return clock.without_zone(column)
    if pd.api.types.is_numeric_dtype(column := column.infer_objects()) or column.isna().all():
        return column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    raise InputError(f"Each {what} must be a date or a number. For text, use a reader of decursus.")


def moments_by_patient(
    events: Timelines, table: "pd.Series[Any]", what: str, end: bool = False
) -> Floats:
    """Return each patient's moment in a table, or NaN. `what` names it in a message."""
    series = table.dropna()
    patients = match_ids(events.ids, series.index)
    found, moments = patients[patients >= 0], np.full(len(events), np.nan)
    own = moments_of(events, _times_in(series, what, end)[patients >= 0])
    moments[found] = own
    if (differs := (moments[found] != own) & ~np.isnan(own)).any():
        name = events.ids[found[differs.argmax()]]
        raise InputError(f"Patient {name} has more than one {what}. Keep one for each patient.")
    return np.where(np.isfinite(moments), moments, np.nan)
