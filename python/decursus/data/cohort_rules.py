"""Applying cohort rules. Each acts on one patient at a time, so partitions agree with the whole."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Ints, offsets_of, owners
from decursus._wording import listed
from decursus.data import clock
from decursus.data import follow_up as observation
from decursus.data.code_matching import look_up, matches, spellings, truncated
from decursus.data.demographics import meets, meets_own
from decursus.data.eras import made_lasting, make_eras
from decursus.data.history import Rule, StepCount
from decursus.data.ids import like_ids, match_ids
from decursus.data.ordering import follows
from decursus.data.timelines import (
    AnyEvents,
    Timelines,
    by_type,
    death_types,
    first_times,
    keep_rows,
    resorted,
    shifted,
)
from decursus.data.whole_days import cut_to_days, deaths_last, place_days, window_ends
from decursus.errors import InputError

_Applied = tuple[Timelines, str | None]
"""The events after a step, and the step in words. None where it has made its own counts."""
_TABLE_OF = {
    "align": "index_dates",
    "follow_up": "follow_up",
    "observe": "observed",
    "where": "covariates",
}
_ENROLLING = ("index_dates", "observed")


def apply_rules(events: AnyEvents, rules: Iterable[Rule], **tables: Any) -> AnyEvents:
    """Give newly read events the steps that another cohort had.

    Parameters
    ----------
    events : Events
        They may lack types that the rules name.
    rules : list of dict
        The other cohort's `rules`.
    **tables
        `index_dates` and `follow_up`, with a date for each id, and `observed` and `covariates`, as
        for `Events.around`. Rules record only that such a table is needed.

    Returns
    -------
    Events
        The cohort, which may have no patient.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("surgery", 10)]]).around("surgery", after=30)
    >>> new = dc.Events.from_sequences([[("surgery", 5), ("chemo", 25), ("visit", 90)]])
    >>> dc.apply_rules(new, cohort.rules)[0]
    [('surgery', 0.0), ('chemo', 20.0)]
    """
    if unknown := tables.keys() - observation.TABLES.keys():
        raise InputError(
            f"Rules take no table {min(unknown)!r}, only {listed(observation.TABLES)}."
        )
    tables = observation.checked_tables(tables)
    steps = [(rule, _step(rule, tables)) for rule in rules]
    given = replace(events, history=events.history.reaching(len(events), len(events.codes)))
    events = given
    observes = events.history.has("observe") or any(r["step"] == "observe" for r, _ in steps)
    if observes and events.history.everybody and tables.keys() & _ENROLLING:
        events = observation.with_people(events, people_in(tables))
    for rule, step in steps:
        history = replace(events.history, rules=(*events.history.rules, rule))
        events, words = step(replace(events, history=history))
        events = events if words is None else _counted(events, words)
        if rule["step"] in ("window", "follow_up"):
            early = observation.ends_early(events)
            events = _flagged(events, "Follow-up ends inside the window", early)
        if rule["step"] == "window" and events.history.has("observe"):
            late = observation.starts_late(events)
            events = _flagged(events, "Observation starts inside the window", late)
    if events.codes is given.codes and events.times is given.times:
        return events.ranked() if death_types(events).any() else events
    return _without_unused_types(events).ranked()


def people_in(tables: Mapping[str, Any]) -> "pd.Index[Any]":
    """Return the ids in the tables that put a person in the study, with or without events."""
    ids = [tables[name].index.dropna().unique() for name in _ENROLLING if name in tables]
    if len(ids) < 2:
        return ids[0] if ids else pd.Index([], dtype=np.int64)
    others = ids[1][match_ids(ids[0], ids[1]) < 0]
    integers = all(each.dtype.kind in "if" for each in ids)
    return like_ids(ids[0], integers).append(like_ids(others, integers))


def _step(rule: Rule, tables: Mapping[str, Any]) -> Callable[[Any], tuple[Any, str | None]]:
    """Return the function that applies a rule. The rule may come from a file, so it is checked."""
    try:
        settings = {key: value for key, value in rule.items() if key != "step"}
        if not all(_fits(key, value) for key, value in settings.items()):
            raise TypeError
        if rule["step"] in _TABLE_OF:
            settings["table"] = tables.get(_TABLE_OF[rule["step"]])
        inspect.signature(_STEPS[rule["step"]]).bind(None, **settings)
    except (KeyError, AttributeError, TypeError):
        raise InputError(f"{rule!r} is not a cohort rule that this version knows.") from None
    return partial(_STEPS[rule["step"]], **settings)


def _counted(events: AnyEvents, words: str, optional: bool = False, flagged: int = 0) -> AnyEvents:
    count = StepCount(words, len(events), len(events.codes), flagged, optional)
    return replace(events, history=events.history.counting(count))


def _flagged(events: AnyEvents, words: str, patients: Bools) -> AnyEvents:
    return _counted(events, words, True, int(patients.sum()))


def _only(events: Timelines, patients: Bools, words: str) -> Timelines:
    """Keep these patients, and count them."""
    return _counted(events if patients.all() else events.take(patients), words, True)


def _named(patterns: list[str]) -> str:
    """Return a short list of patterns, with each code in the first of its spellings."""
    first: dict[str, str] = {}
    for pattern in patterns:
        first.setdefault(min(spellings(pattern)), pattern)
    return listed(first.values())


def _required(table: Any, what: str, flag: str) -> Any:
    if table is None:
        raise InputError(
            f"The cohort's rules need each patient's {what}. Give a table with {flag}."
        )
    return table


def _fits(key: str, value: Any) -> bool:
    """Whether a rule's setting, which may come from a file, has its type."""
    if value is None:
        return key in ("index", "before", "after", "within", "study_end", "level")
    if key in ("condition", "study_end") and isinstance(value, str):
        return True
    if key == "level":
        return isinstance(value, int) and value >= 1
    if key in ("groups", "ancestors"):
        return all(isinstance(name, str) for pair in value.items() for name in pair)
    if key in ("index", "types", "kept", "death"):
        return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)
    return isinstance(value, int | float) and abs(value) < (2**63 if type(value) is int else 1e300)


def _without_unused_types(events: AnyEvents) -> AnyEvents:
    used = np.bincount(events.codes, minlength=len(events.types)) > 0
    if used.all():
        return events
    types = tuple(name for name, kept in zip(events.types, used, strict=True) if kept)
    return replace(events, codes=(np.cumsum(used, dtype=np.int32) - 1)[events.codes], types=types)


def _rezeroed(events: Timelines) -> Timelines:
    """Until time 0 is fixed, dates count from the first event that remains."""
    if events.history.has("align", "window") or not events.dated:
        return events
    return shifted(events, np.nan_to_num(first_times(events)))


def _of_types(events: Timelines, keep: Bools) -> Timelines:
    return _rezeroed(keep_rows(events, keep[events.codes]))


def _resolution(events: Timelines) -> _Applied:
    return resorted(cut_to_days(events)), "Times cut to days"


def _observe(
    events: Timelines, death: list[str], periods: bool, study_end: str | float | None, table: Any
) -> _Applied:
    """Work out observed time. The rules that follow this one heed it, and clip spells."""
    if periods and (table is not None or not (events.observed and events.observed.recorded)):
        table = _required(table, "observation periods", "--observed")
        events = observation.with_table(events, table)
    if study_end is not None:
        ends = observation.moments_of(events, clock.as_array(study_end)).repeat(len(events))
        events = observation.observed_until(events, ends)
    if (deaths := death_types(events)).any():
        times = first_times(keep_rows(events, deaths[events.codes]))
        dates = events.to_dates(np.arange(len(events)), times)
        events = deaths_last(observation.observed_until(events, clock.moments(dates), True), times)
    return _flagged(events, "Has no event, and stays", events.lengths == 0), None


def _observed_only(events: Timelines) -> _Applied:
    """Leave out the patients who were never observed, and the events outside observed time."""
    present = observation.observed_within(events, (-np.inf, np.inf))
    words = "Events in observed time"
    if ends := [r["study_end"] for r in events.history.rules if r.get("study_end") is not None]:
        words += f", up to {ends[-1]}"
        if events.observed and not events.history.has("align"):
            # Without a known start, a patient enters the study with their first event.
            entered = ~(first_times(events) > observation.last_observed(events))
            present &= entered | np.isfinite(events.observed.first)
    events = _only(events, present, "Has observed time")
    inside = observation.in_observed_time(events)
    return _counted(inside if inside is events else _rezeroed(inside), words, not ends), None


def _where(events: Timelines, condition: str, table: Any) -> _Applied:
    if table is None and events.history.demographics:
        return events.take(meets_own(events, condition)), f"Has {condition}"
    covariates = _required(table, "covariates", "--covariates")
    return events.take(meets(events.ids, covariates, condition)), f"Has {condition}"


def _align(
    events: Timelines, index: list[str] | None, table: Any, washout: float | None = None
) -> _Applied:
    """Make time 0 each patient's first index event or date that is observed and washed out."""
    if index is None:
        what, table = "index date", _required(table, "index date", "--index-dates")
        moments = observation.moments_by_patient(events, table, what)
        if events.history.has("resolution"):
            moments -= moments % (clock.DAY if events.dated else 1)
        events = observation.anchored(events, moments)
        patients = np.flatnonzero(~np.isnan(moments))
        times = observation.own_times(events, patients, moments[patients])
        ends = times
    else:
        found = keep_rows(events, matches(events.types, index)[events.codes])
        patients, times = owners(found.offsets), found.times
        ends = times if found.ends is None else np.fmax(times, found.ends)
    # Each test narrows the candidates. A patient's first that passes them all is their index.
    has = "Has an index date" if index is None else f"Has the index event {_named(index)}"
    tests = [(has, np.ones(len(times), dtype=bool), False)]
    if events.history.has("observe"):
        since = observation.observed_since(events, patients, times)
        tests.append(("Has the index in observed time", ~np.isnan(since), True))
        if washout is not None:
            unit = f" {events.time_unit}" if events.time_unit else ""
            since = np.where(np.isinf(since), first_times(events)[patients], since)
            earlier = pd.Series(ends).groupby(patients).cummax().groupby(patients).shift()
            watched = clock.shifted(times, since, events.dated)
            free = clock.shifted(times, np.asarray(earlier, np.float64), events.dated)
            new = (watched >= washout) & ~(free <= washout)
            tests.append((f"Has a washout of {washout:g}{unit} before the index", new, False))
    passes, history, lengths = tests[0][1], events.history, events.lengths
    for words, passed, optional in tests:
        if not passed.all() or words is has:
            passes = passes & passed
            first = np.flatnonzero(np.diff(patients[passes], prepend=-1))
            left = patients[passes][first]
        history = history.counting(
            StepCount(words, len(left), int(lengths[left].sum()), 0, optional)
        )
    events = replace(events if len(left) == len(events) else events.take(left), history=history)
    return observation.until_gap(shifted(events, times[passes][first])), None


def _whole_days(events: Timelines, before: float | None, after: float | None) -> _Applied:
    window = -np.inf if before is None else -before, np.inf if after is None else after
    return place_days(events, *window), None


def _window(events: Timelines, before: float | None, after: float | None) -> _Applied:
    start, end = events.window
    unit = f" {events.time_unit}" if events.time_unit else ""
    limits = [f"from {0 - before:g}"] if before is not None else []
    limits += [f"up to {after:g}"] if after is not None else []
    events, words = observation.until_gap(events), f"Events {' '.join(limits)}{unit}"
    if not events.history.has("observe"):
        return keep_rows(events, (events.times >= start) & (events.times <= end)), words
    events = _only(events, observation.observed_within(events), "Observed within the window")
    begun = events.times <= end
    if events.dated and (~begun & (events.times < end + 1)).any():
        begun = events.times <= window_ends(events).repeat(events.lengths)
    if events.ends is None:
        return keep_rows(events, begun & (events.times >= start)), words
    inside = begun & ((events.times >= start) | (events.ends > start))
    times = np.maximum(events.times, start)
    clipped = replace(events, times=times, ends=np.minimum(events.ends, np.maximum(times, end)))
    return resorted(keep_rows(clipped, inside)), words


def _follow_up(events: Timelines, table: Any) -> _Applied:
    table = _required(table, "end of follow-up", "--follow-up")
    dates = table["end"] if isinstance(table, pd.DataFrame) else table
    moments = observation.moments_by_patient(events, dates, "end of follow-up", end=True)
    everyone = np.arange(len(events))
    if events.history.has("observe"):
        events = observation.with_deaths(observation.observed_until(events, moments), table)
    else:
        ends = observation.own_times(events, everyone, moments)
        events = replace(events, follow_up=ends, observed=None)
    last = observation.own_times(events, everyone, observation.last_moments(events, moments))
    late = events.times > last.repeat(events.lengths)
    return keep_rows(events, ~late), "Events up to the end of follow-up"


def _complete_only(events: Timelines) -> _Applied:
    start, end = events.window
    if events.history.has("observe"):
        known = events.observed is not None and events.observed.recorded
    else:
        known, start = events.follow_up is not None, -np.inf
    if not known or (np.isinf(start) and np.isinf(end)):
        raise InputError(
            "Keeping only complete follow-up needs a window, and when each patient was observed. "
            "Give --after, and --follow-up, --observed or --study-end."
        )
    if np.isfinite(start):
        events = _only(events, ~observation.starts_late(events), "Observed from the window's start")
    return events.take(~observation.ends_early(events)), "Followed to the end of the window"


def _keep(events: Timelines, types: list[str]) -> _Applied:
    return _of_types(events, matches(events.types, types)), f"Only {_named(types)}"


def _drop(events: Timelines, types: list[str]) -> _Applied:
    return _of_types(events, ~matches(events.types, types)), f"Without {_named(types)}"


def _drop_rare(
    events: Timelines, min_patients: float, kept: list[str], confidential: bool = False
) -> _Applied:
    least = f"{min_patients:g}" if min_patients >= 1 else f"{100 * min_patients:g}% of"
    events = keep_rows(events, pd.Index(events.types).isin(kept)[events.codes])
    # No model has a confidential rule, so its times must not depend on one.
    return events if confidential else _rezeroed(events), f"Types seen in at least {least} patients"


def new_names(types: Sequence[str], rule: Rule) -> list[str]:
    """Return what a rule that renames types calls each of these."""
    if rule["step"] == "truncate":
        return [truncated(name, rule["level"], rule["dot"]) for name in types]
    if rule["step"] == "roll_up":
        above = rule["ancestors"]
        entries = [next(filter(None, map(above.get, spellings(name))), None) for name in types]
    else:
        entries = look_up(types, rule["groups"])
    return [entry or name for entry, name in zip(entries, types, strict=True)]


def renamed(events: AnyEvents, names: list[str]) -> AnyEvents:
    """Give each type its new name. Those that get the same become one."""
    recode, types = pd.Index(names, dtype=object).factorize()
    return replace(events, codes=recode.astype(np.int32)[events.codes], types=tuple(types))


def _renamed(events: Timelines) -> Timelines:
    """Rename the types by the latest rule."""
    return renamed(events, new_names(events.types, events.rules[-1]))


def _group(events: Timelines, groups: dict[str, str]) -> _Applied:
    return _renamed(events), f"Codes grouped into {listed(sorted(set(groups.values())))}"


def _roll_up(events: Timelines, level: int | None, ancestors: dict[str, str]) -> _Applied:
    return _renamed(events), f"Codes taken up to {f'level {level}' if level else 'their parents'}"


def _truncate(events: Timelines, level: int, dot: bool) -> _Applied:
    return _renamed(events), f"ICD and ATC codes cut to level {level}"


def _previous_of_type(events: Timelines) -> Ints:
    """Return for each row the patient's previous row of the same type, or -1."""
    cells = by_type(events, np.arange(len(events.codes)))
    same = (cells.indices[1:] == cells.indices[:-1]) & follows(cells.indptr)
    previous = np.full(len(events.codes), -1)
    previous[cells.data[1:]] = np.where(same, cells.data[:-1], -1)
    return previous


def _first_only(events: Timelines, types: list[str]) -> _Applied:
    later = matches(events.types, types)[events.codes] & (_previous_of_type(events) >= 0)
    return keep_rows(events, ~later), f"First occurrence only of {_named(types)}"


def _collapse(events: Timelines, within: float | None) -> _Applied:
    previous, times = _previous_of_type(events), events.times
    if within is None:
        # Counting distinct times, not rows, keeps the result free of the tie order.
        moment = offsets_of((times[1:] != times[:-1]) | ~follows(events.offsets))[: len(times)]
        close, words = moment - moment[previous] <= 1, "Runs of one type collapsed"
    else:
        close = clock.shifted(times, times[previous], events.time_unit == "days") <= within
        words = f"Repeats within {within:g} {events.time_unit or 'time units'} collapsed"
    return keep_rows(events, ~close | (previous < 0)), words


_STEPS: dict[str, Callable[..., tuple[Any, str | None]]] = {
    "align": _align,
    "observe": _observe,
    "observed_only": _observed_only,
    "resolution": _resolution,
    "roll_up": _roll_up,
    "truncate": _truncate,
    "where": _where,
    "whole_days": _whole_days,
    "collapse": _collapse,
    "complete_only": _complete_only,
    "drop": _drop,
    "drop_rare": _drop_rare,
    "eras": make_eras,
    "first_only": _first_only,
    "follow_up": _follow_up,
    "group": _group,
    "keep": _keep,
    "lasting": made_lasting,
    "window": _window,
}
