"""Count each patient's events in periods of one length."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, runs_from
from decursus.data.code_matching import (
    Patterns,
    are_named,
    as_patterns,
    matches,
    require_match,
    respelt,
    spelt_out,
)
from decursus.data.cohort import observe_rule
from decursus.data.cohort_rules import apply_rules
from decursus.data.demographics import demographics
from decursus.data.events import Events
from decursus.data.follow_up import last_observed, own_times, stretches
from decursus.data.history import DEATHS
from decursus.data.ids import match_ids
from decursus.data.labels import Labels, apply_labels, check_known
from decursus.data.notes import Note, counted
from decursus.data.ordering import patient_blocks
from decursus.data.period_rules import PeriodRules, check_spans, check_total, whole_periods
from decursus.data.periods import UNLABELLED, Periods
from decursus.data.sparse_rows import RowStack, recorded_per_period
from decursus.data.timelines import shifted, with_patients
from decursus.data.values import (
    as_features,
    predictor_columns,
    value_cells,
    value_columns,
    value_names,
)
from decursus.data.whole_days import window_ends
from decursus.errors import InputError

NO_START = "Patients left out, as they lack the start event: {count}."
NEW_TYPES = "Events left out, of {kinds} type(s) new to the model: {count}."
_OPEN_ENDED = 2e6
"""The days after which an end of follow-up, such as 9999-12-31, means that it has not ended."""


def bin_events(
    events: Events,
    length: float,
    labels: Labels | None = None,
    *,
    start: Patterns | None = None,
    utilization: str | None = None,
    predictors: Sequence[str] = (),
    onset: bool = False,
    unknown_patients: str = "refuse",
) -> Periods:
    """Return the periods of events in observed time. `make_periods` describes the arguments."""
    if not 0 < length < np.inf:
        raise InputError(f"The period length must be a number above 0, not {length}.")
    if labels is not None:
        counts = events.history.reaching(len(events), len(events.codes)).counts
        check_known(events.ids, labels, unknown_patients, counts[0].patients - len(events))
    own = events.ids
    starts = tuple(as_patterns(() if start is None else start))
    if starts:
        require_match(events.types, spelt_out(starts, events.types), "as the index")
    events, notes = _started(events, starts)
    if labels is not None and unknown_patients == "keep":
        listed = labels.ids[np.unique(labels.patients[~np.isnan(labels.periods)])]
        events = with_patients(events, listed[match_ids(own, listed) < 0])
    features = np.array(sorted(events.types), dtype=object)
    death = tuple(events.history.deaths)
    features = features[~matches(list(features), death)]
    if utilization is not None:
        require_match(events.types, spelt_out(utilization, events.types), "for utilization")
        features = features[~are_named(list(features), utilization)]
    if not len(features):
        raise InputError("No event is left to count. Keep more types of event.")
    names = tuple(features[np.argsort(~are_named(list(features), starts), kind="stable")])
    # Times that count from an admission have a real 0. Ages and calendar years do not.
    begun = events.times[events.offsets[:-1][events.lengths > 0]]
    from_zero = bool(len(begun) and np.median(whole_periods(begun, length)) <= 1)
    rules = PeriodRules(
        names, names, utilization, "events", float(length), events.time_unit, starts, from_zero
    )
    values = value_names(events, names)
    rules = replace(rules, features=names + values, values=values, observed_time=True, death=death)
    if predictors:
        added = tuple(as_features(_demographics(events, predictors)).columns)
        rules = replace(rules, predictors=added, demographic=True)
    periods = replace(count_periods(events, rules, labels), onset=onset, notes=notes)
    return periods if labels is None else apply_labels(periods, labels)


def bin_like(events: Events, rules: PeriodRules, labels: Labels | None = None) -> Periods:
    """Return new patients' periods, made as `rules` record. Data that cannot fit is refused."""
    if events.time_unit != rules.unit:
        kind = "dates" if rules.unit else "numbers"
        raise InputError(f"The model was fitted on times that were {kind}. Give {kind} here too.")
    events = replace(events, types=respelt(events.types, rules.features))
    if rules.demographic:
        _demographics(events, predictor_columns(rules.predictors))
    if rules.values and events.values is None:
        raise InputError(
            f"The model uses the values of events, such as {rules.values[0]!r}, and these events "
            "have none. Name their column with --value (value= in Python)."
        )
    if rules.start:
        require_match(events.types, spelt_out(rules.start, events.types), "as the index")
    periods, notes = bin_partition(events, rules, labels)
    if periods is None or not periods.values.nnz:
        raise InputError(
            f"No event is of a type that the model knows, such as {rules.features[0]!r}. "
            "Check the event column."
        )
    return replace(periods, notes=notes)


def bin_partition(
    events: Events, rules: PeriodRules, labels: Labels | None = None
) -> tuple[Periods | None, tuple[Note, ...]]:
    """Return the periods of some of a cohort's patients, or None if none has any, and the notes.

    Unlike a whole cohort, they may lack every type that the rules name.
    """
    if rules.observed_time:
        events = observing(events, rules.death)
    events, notes = _started(events, rules.start)
    counts = pd.Series(np.bincount(events.codes, minlength=len(events.types)), events.types)
    known = counts.index.isin(rules.features) | not_features(events.types, rules)
    unknown = counts[(counts > 0) & ~known]
    notes += counted(NEW_TYPES, unknown.sum(), unknown.index)
    return count_periods(events, rules, labels) if len(events) else None, notes


def _demographics(events: Events, columns: Sequence[str]) -> pd.DataFrame:
    """Return these columns of what the source says of its patients, or refuse."""
    known = demographics(events)
    if lacking := [name for name in columns if name not in known]:
        raise InputError(
            f"The source gives no {lacking[0]!r} for its patients. Give a table that has the "
            "predictor with --covariates (periods.with_predictors in Python)."
        )
    return known[list(columns)]


def observing(events: Events, death: Sequence[str] = DEATHS) -> Events:
    """Return the events in observed time, if no cohort step has seen to that."""
    rules = (observe_rule(death), {"step": "observed_only"})
    lacking = [rule for rule in rules if not events.history.has(rule["step"])]
    return apply_rules(events, lacking) if lacking else events


def _started(events: Events, start: tuple[str, ...]) -> tuple[Events, tuple[Note, ...]]:
    """Return the events from each patient's first start event, and a note of who lacks one."""
    if not start:
        return events, ()
    steps = ["whole_days"] * events.history.has("observe") + ["window"]
    window = [{"step": step, "before": 0.0, "after": None} for step in steps]
    index = spelt_out(start, events.types)
    started = apply_rules(events, [{"step": "align", "index": index}, *window])
    return started, counted(NO_START, len(events) - len(started))


def not_features(types: Sequence[str], rules: PeriodRules) -> Bools:
    """Return which types mark an encounter or a death."""
    return matches(types, rules.death) | are_named(types, rules.utilization or ())


def count_periods(events: Events, rules: PeriodRules, labels: Labels | None) -> Periods:
    """Return the periods, as yet unlabelled, of events that begin at any start code."""
    events = _from_observation(events) if rules.observed_time else replace(events, ends=None)
    offsets, numbers = _period_numbers(events, rules, labels)
    columns = pd.Index(rules.features).get_indexer(pd.Index(events.types)).astype(np.int32)
    is_encounter = are_named(events.types, rules.utilization or ())
    stack, encounters, silent = RowStack(), np.zeros(len(events)), np.ones(len(numbers), bool)
    results, of_values = RowStack(), value_columns(events.types, rules.features)
    for block, rows, local in patient_blocks(events.offsets):
        patients, codes = owners(local), events.codes[rows]
        encounters[block] = np.bincount(patients[is_encounter[codes]], None, len(local) - 1)
        own = slice(offsets[block.start], offsets[block.stop])
        find = partial(_rows, offsets[block.start : block.stop + 1] - own.start, numbers[own])
        at = find(patients, whole_periods(events.times[rows], rules.length))
        shape = own.stop - own.start, len(rules.features)
        if rules.values and events.values is not None:
            results.add(value_cells(at, codes, events.values[rows], of_values, shape))
        if events.ends is not None:
            last = find(patients, _last_periods(events.times[rows], events.ends[rows], rules))
            covered = last - at + 1
            codes, at = codes.repeat(covered), runs_from(at, covered)
        silent[own][at] = False
        kept = columns[codes] >= 0
        cells = at[kept].astype(np.int32), columns[codes[kept]]
        piece = sparse.csr_array((np.ones(kept.sum()), cells), shape)
        np.log1p(piece.data, out=piece.data)
        stack.add(piece)
    values, lengths = stack.finish(), np.diff(offsets)
    rate = encounters / lengths if rules.utilization else recorded_per_period(values, offsets)
    if rules.values and events.values is not None:
        values += results.finish()
    ends, died = np.full(len(events), np.inf), np.zeros(len(events), dtype=bool)
    if events.observed is not None:
        ends = own_times(events, np.arange(len(events)), events.observed.last)
        died = events.observed.died & (ends <= window_ends(events))
    missed = _share_missed(events, ends, numbers[offsets[1:] - 1], rules.length) * ~died
    periods = Periods(
        events.ids,
        offsets,
        numbers,
        values,
        rules.features,
        np.full(len(numbers), UNLABELLED, np.int8),
        np.log1p(rate),
        rules,
        np.zeros(len(events)) if events.origins is None else events.origins,
        end_known=np.isfinite(ends if rules.observed_time else last_observed(events)),
        died=died,
        last_missed=missed if rules.observed_time else None,
        silence=np.add.reduceat(silent, offsets[:-1], dtype=np.int64) / lengths,
    )
    if not (rules.demographic and rules.predictors):
        return periods
    return periods.with_predictors(
        demographics(events).reindex(columns=predictor_columns(rules.predictors))
    )


def _share_missed(events: Events, ends: Floats, last: Ints, length: float) -> Floats:
    """Return the share of each patient's `last` period that comes after observation `ends`."""
    ends = np.fmin(ends, window_ends(events))
    if not events.dated:  # A whole number counts days or months, and covers the one that it names.
        ends = ends + (ends == np.floor(ends))
    return (last + 1 - ends / length).clip(0, 1).round(6)


def _rows(offsets: Ints, numbers: Ints, patients: Ints, wanted: Floats) -> Ints:
    """Return each patient's row of the wanted period, or else their nearest before it."""
    first, last = numbers[offsets[:-1]], numbers[offsets[1:] - 1]
    wanted = np.minimum(np.maximum(wanted, first[patients]), last[patients])
    if (last - first + 1 == np.diff(offsets)).all():
        return wanted.astype(np.int64) + (offsets[:-1] - first)[patients]
    base = offsets_of(last - first + 1)[:-1] - first
    keys = numbers + base.repeat(np.diff(offsets))
    return np.searchsorted(keys, wanted.astype(np.int64) + base[patients], "right") - 1


def _last_periods(times: Floats, ends: Floats, rules: PeriodRules) -> Floats:
    """Return the last period that each event covers. A spell does not cover its end."""
    return np.fmax(whole_periods(times, rules.length), np.ceil(ends / rules.length - 1e-9) - 1)


def _from_observation(events: Events) -> Events:
    """Make the start of observation time 0, where that would otherwise be the first event."""
    if events.observed is None or not events.dated or events.history.has("align", "window"):
        return events
    starts = own_times(events, np.arange(len(events)), events.observed.first)
    return shifted(events, np.where(np.isfinite(starts), starts, 0))


def _record(events: Events, rules: PeriodRules, labels: Labels | None) -> tuple[Floats, Floats]:
    """Return each patient's first and last period with an event or a label, or NaN."""
    first, last = np.full((2, len(events)), np.nan)
    some = events.lengths > 0
    first[some] = whole_periods(events.times[events.offsets[:-1][some]], rules.length)
    last[some] = whole_periods(events.times[events.offsets[1:][some] - 1], rules.length)
    if events.ends is not None:
        finished = np.where(np.isinf(events.ends), np.nan, events.ends)
        ended = _last_periods(events.times, finished, rules)
        last[some] = np.maximum.reduceat(ended, events.offsets[:-1][some])
    if labels is not None:
        patients = match_ids(events.ids, labels.ids)[labels.patients]
        np.fmin.at(first, patients[patients >= 0], labels.periods[patients >= 0])
        np.fmax.at(last, patients[patients >= 0], labels.periods[patients >= 0])
    return first, last


def _period_numbers(events: Events, rules: PeriodRules, labels: Labels | None) -> tuple[Ints, Ints]:
    """Return the offsets and numbers of the periods: the observed ones, or else the record's."""
    first, last = _record(events, rules, labels)
    if events.follow_up is not None and not rules.observed_time:
        open_ended = (events.follow_up > _OPEN_ENDED) & (rules.unit == "days")
        ends = np.minimum(np.where(open_ended, np.nan, events.follow_up), events.window[1])
        last = np.fmax(last, whole_periods(ends, rules.length))
    if rules.start:
        first[:] = 0
    if rules.observed_time and events.history.has("align") and events.window[1] >= 0:
        first, last = np.fmin(first, 0), np.fmax(last, 0)
    first = np.fmin(first, 0) if rules.from_zero else first
    patients = np.arange(len(events))
    if rules.observed_time and events.observed is not None:
        patients, first, last = _observed_runs(events, rules, first, last)
    else:
        first = np.nan_to_num(np.fmin(first, last))
        last = np.fmax(last, first)
    runs = np.searchsorted(patients, np.arange(len(events) + 1))
    check_spans(events.ids, last[runs[1:] - 1] - first[runs[:-1]] + 1, rules)
    lengths = (last - first + 1).astype(np.int64)
    check_total(int(lengths.sum()), len(events.codes))
    return offsets_of(lengths)[runs], runs_from(first.astype(np.int64), lengths)


def _observed_runs(
    events: Events, rules: PeriodRules, first: Floats, last: Floats
) -> tuple[Ints, Floats, Floats]:
    """Return the patient, first and last period of each run of observed periods in the window.

    Where a start or an end is unknown, the patient's `first` or `last` stands for it.
    """
    (offsets, starts, ends), (start, end) = stretches(events), events.window
    patients = owners(offsets)
    inside = (ends >= start) & (starts <= window_ends(events)[patients])
    patients, starts, ends = patients[inside], starts[inside], ends[inside]
    # The last millisecond of a day must not be rounded into the next.
    ends = ends - events.dated * 2e-9 * rules.length * (ends > np.floor(ends))
    low, high = (whole_periods(np.clip(each, start, end), rules.length) for each in (starts, ends))
    high = np.where(np.isinf(ends), last[patients], high)
    low = np.where(np.isinf(starts), np.nan_to_num(np.fmin(first[patients], high)), low)
    high = np.fmax(high, low)
    # Two stretches may share a period.
    again = np.flatnonzero(patients[1:] == patients[:-1]) + 1
    low[again] = np.maximum(low[again], high[again - 1] + 1)
    return patients, low, np.maximum(high, low - 1)
