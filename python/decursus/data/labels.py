"""What chart review found, and the labels that it gives to periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints, owners, runs_from
from decursus._wording import listed
from decursus.data.clock import moments
from decursus.data.ids import match_ids, merge_ids
from decursus.data.notes import Note, counted
from decursus.data.period_rules import MAX_YEARS, period_of
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError

ONSET_COLUMNS = ("onset", "onset_from", "onset_to")
EPISODE_COLUMNS = ("start", "end")
_UNKNOWN_PATIENTS = ("refuse", "drop", "keep")
_FIX = "Correct the labels."
_UNOBSERVED = "Labels left out, of periods that were not observed: {count}."
_LATE = "Onsets or episodes that begin after the patient's last period: {count}."
# With this many cases in a row and no 0, the blanks probably mean "no".
_TOO_MANY_CASES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Rows that each say something of one patient. Blanks are NaN, NaT or -1."""

    name: str
    ids: "pd.Index[Any]"
    patients: Ints
    states: NDArray[np.int8]
    """The label column."""
    periods: Floats
    times: dict[str, NDArray[Any]]
    """Those of date, onset, onset_from, onset_to, start, end and (as dates) period that it has."""
    weights: Floats
    """The sampling weight, or 1 / the probability with which the patient was drawn."""
    rounds: Floats
    """The round of review, or 0."""

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """Join several tables, such as the sheets of several rounds."""
        name = " and ".join(dict.fromkeys(table.name for table in tables))
        if any(t.has_onsets for t in tables) and any(t.has_episodes for t in tables):
            raise InputError(f"{name} hold both onsets and episodes. Keep one kind.")
        patients, ids = merge_ids([(t.patients.astype(np.int32), t.ids) for t in tables])
        times = {}
        for key in dict.fromkeys(key for table in tables for key in table.times):
            filled = [t.times[key] if t.given(key).any() else None for t in tables]
            kinds = {column.dtype for column in filled if column is not None} or {np.dtype(float)}
            if len(kinds) > 1:
                raise InputError(f"{name}: {key!r} holds both dates and numbers. Use one kind.")
            [kind] = kinds
            times[key] = np.concatenate(
                [
                    np.full(len(table.patients), None).astype(kind) if column is None else column
                    for table, column in zip(tables, filled, strict=True)
                ]
            )
        states, periods, weights, rounds = (
            np.concatenate([getattr(table, field) for table in tables])
            for field in ("states", "periods", "weights", "rounds")
        )
        return cls(name, ids, patients.astype(np.int64), states, periods, times, weights, rounds)

    def __repr__(self) -> str:
        return f"Labels({len(self.ids):,} patients, {len(self.patients):,} rows)"

    @property
    def by_period(self) -> Bools:
        """Whether each row names one period."""
        return ~np.isnan(self.periods) | self.given("period")

    @property
    def reviewed(self) -> Bools:
        """Whether each row says anything of the condition."""
        return (self.states >= 0) | self.given(*ONSET_COLUMNS, *EPISODE_COLUMNS)

    @property
    def has_onsets(self) -> bool:
        return not self.times.keys().isdisjoint(ONSET_COLUMNS)

    @property
    def has_episodes(self) -> bool:
        return "start" in self.times

    @property
    def implies_onset(self) -> bool:
        """Whether these labels make sense only for a condition that never ends."""
        statuses = ~self.by_period & (self.states >= 0)
        if self.has_onsets or self.has_episodes or not statuses.any():
            return self.has_onsets
        undated = statuses & ~self.given("date")
        return bool(undated.any() or np.bincount(self.patients[statuses]).max() == 1)

    def given(self, *columns: str) -> Bools:
        """Return which rows have a time in any of these columns."""
        filled = [~np.isnan(self.times[name]) for name in columns if name in self.times]
        return np.any([np.zeros(len(self.patients), dtype=bool), *filled], axis=0)

    def filter(self, keep: Bools) -> Self:
        """Return the rows where `keep` holds."""
        return replace(
            self,
            patients=self.patients[keep],
            states=self.states[keep],
            periods=self.periods[keep],
            times={name: times[keep] for name, times in self.times.items()},
            weights=self.weights[keep],
            rounds=self.rounds[keep],
        )

    def refuse(self, bad: Bools, problem: str) -> None:
        """Raise an error that names the patients of the bad rows, who stand for `{}`."""
        if bad.any():
            patients = name_patients(self.ids[np.unique(self.patients[bad])])
            raise InputError(f"{self.name}: {problem.replace('{}', patients)}")


def name_patients(ids: "pd.Index[Any]") -> str:
    """Return "patient 4" or "patients 4, 7, 9, 12, 15 and 20 more"."""
    return f"patient{'s' * (len(ids) > 1)} {listed(ids)}"


@dataclass(frozen=True)
class _Span:
    """The chosen rows of the labels each give `state` to the periods from `first` to `last`."""

    state: int
    rows: Bools
    first: Floats | float
    last: Floats | float


def _label_spans(
    labels: Labels, at: dict[str, Floats], nearest: tuple[Floats, Floats], onset: bool
) -> list[_Span]:
    """Return the spans of the rows that name no period. Where they overlap, 1 wins.

    `at` holds the period of each time, and `nearest` the patient's periods around the date.
    """
    free = ~labels.by_period
    no, yes = free & (labels.states == 0), free & (labels.states == 1)
    # A chart shows nothing after the last visit, so a later date of review stands for that visit.
    seen, had_it = nearest
    if labels.has_episodes:
        episodes = labels.given("start")
        return [
            _Span(0, no | episodes, -np.inf, seen),
            _Span(1, episodes, at["start"], np.where(labels.given("end"), at["end"], seen)),
        ]
    if not onset:
        return [_Span(0, no, at["date"], at["date"]), _Span(1, yes, at["date"], at["date"])]
    if not labels.has_onsets:
        # One period each: carrying a 0 back but not a 1 would bias the labelled periods.
        return [_Span(0, no, seen, seen), _Span(1, yes, had_it, had_it)]
    earliest, latest = (np.fmin(at["onset"], at[name]) for name in ("onset_from", "onset_to"))
    began = labels.given(*ONSET_COLUMNS)
    return [
        _Span(0, no, -np.inf, seen),
        _Span(0, ~np.isnan(earliest), -np.inf, earliest - 1),
        _Span(1, ~np.isnan(latest), latest, np.inf),
        _Span(1, (yes | began) & np.isnan(latest) & ~(earliest > had_it), had_it, had_it),
    ]


def _check_consistent(labels: Labels, onset: bool) -> None:
    """Refuse rows that contradict themselves or each other, however long the periods are."""
    blank = np.full(len(labels.patients), np.nan)
    time = {name: moments(times) for name, times in labels.times.items()}
    free = ~labels.by_period
    no, yes = free & (labels.states == 0), free & (labels.states == 1)
    date = np.nan_to_num(time.get("date", blank), nan=np.inf)
    dated = labels.given(*ONSET_COLUMNS, *EPISODE_COLUMNS)
    labels.refuse(no & dated, f"a row of {{}} has the label 0 and a time when it began. {_FIX}")
    labels.refuse(
        dated & ~free, f"a row of {{}} has both a period and a time when it began. {_FIX}"
    )

    if labels.has_episodes:
        start, end = time["start"], time["end"]
        undated = np.isnan(start) & (yes | ~np.isnan(end))
        labels.refuse(undated, "an episode of {} has no start. Fill it in or remove the patient.")
        labels.refuse(end < start, f"an episode of {{}} ends before it starts. {_FIX}")
        ill_from, well_before = start, blank
    elif onset:
        exact, earliest, latest = (time.get(name, blank) for name in ONSET_COLUMNS)
        ill_from = np.fmin(np.fmin(exact, latest), np.where(yes | dated, date, np.nan))
        well_before = np.fmax(exact, earliest)
    else:
        order = np.lexsort((date, labels.patients, ~(no | yes)))[: (no | yes).sum()]
        same = [values[order][1:] == values[order][:-1] for values in (labels.patients, date, no)]
        both = np.isin(np.arange(len(no)), order[1:][same[0] & same[1] & ~same[2]])
        labels.refuse(both, f"there are both labels on one date for {{}}. {_FIX}")
        return

    ill = np.full(len(labels.ids), np.nan)
    np.fmin.at(ill, labels.patients, ill_from)
    ill = ill[labels.patients]
    labels.refuse(
        (well_before > ill) | (no & (date >= ill)),
        "the labels of {} contradict each other: they give the condition at a time when it had "
        "not yet begun. Correct them or, if it comes and goes, give labels by period or episodes.",
    )


def _with_sampling(periods: Periods, labels: Labels, patients: Ints) -> Periods:
    """Return the periods with each reviewed patient's weight and round.

    `patients` is the position in the periods of each row of the labels. A patient who was
    reviewed twice belongs to the earlier round.
    """
    if np.isnan(labels.weights).all():
        return periods
    reviewed = labels.reviewed
    first = np.full(len(periods), np.inf)
    stated = reviewed & ~np.isnan(labels.weights)
    np.minimum.at(first, patients[stated], labels.rounds[stated])
    stated &= labels.rounds == first[patients]
    weights = np.full(len(periods), np.nan)
    weights[patients[stated]] = labels.weights[stated]
    labels.refuse(
        stated & (weights[patients] != labels.weights),
        "there is more than one weight or probability for {}. Give one for each patient.",
    )
    rounds = np.where(np.isfinite(first), first, 0).astype(np.int64)
    notes = periods.notes
    skipped = (labels.rounds > 0) & ~np.isin(patients, patients[reviewed])
    if skipped.any():
        notes += counted("Charts drawn but not reviewed: {count}.", len(set(patients[skipped])))
        drawn = reviewed & (labels.rounds > 0)
        if len(np.unique(patients[drawn])) >= _TOO_MANY_CASES and (labels.states[drawn] != 0).all():
            labels.refuse(
                skipped,
                "only cases are filled in, and the label of {} is blank. Put 0 for those who "
                "never had the condition, and remove the rows of charts that were not reviewed.",
            )
    return replace(periods, weights=weights, rounds=rounds, notes=notes)


def check_known(
    ids: "pd.Index[Any]", labels: Labels, unknown_patients: str, excluded: int = 0
) -> None:
    """Refuse labels of patients who are not among `ids`.

    Up to `excluded` of them are allowed, since the cohort's rules left out that many patients.
    """
    if unknown_patients not in _UNKNOWN_PATIENTS:
        raise InputError(f"unknown_patients is refuse, drop or keep, not {unknown_patients!r}.")
    unknown = match_ids(ids, labels.ids) < 0
    if unknown.all():
        like = ids[0] if len(ids) else "nothing"
        labels.refuse(unknown[labels.patients], f"the data lacks {{}}. Its ids look like {like}.")
    if unknown_patients == "refuse" and unknown.sum() > excluded:
        labels.refuse(
            unknown[labels.patients],
            "there are labels for {}, whom the data lacks. Correct the ids, or give "
            "--unknown-patients (unknown_patients= in Python) 'drop' to leave them out, or 'keep' "
            "for patients who have labels by period and simply no events.",
        )


def apply_labels(periods: Periods, labels: Labels) -> Periods:
    """Return the periods with these labels added. Those of other patients are left out."""
    onset = periods.onset or labels.implies_onset
    _check_consistent(labels, onset)
    position = match_ids(periods.ids, labels.ids)
    absent = (position < 0).sum()
    notes = counted("Labelled patients left out, as they have no periods: {count}.", absent)
    labels = labels.filter(position[labels.patients] >= 0)
    patients = position[labels.patients]
    grid = _Grid(periods, patients)
    at = _periods_of_times(labels, periods, patients)

    by_period = labels.by_period & (labels.states != UNLABELLED)
    start, stop = grid.rows(at["period"], at["period"])
    unobserved = by_period & (start == stop) & periods.rules.observed_time
    if periods.end_known is not None:
        unobserved &= periods.end_known[patients]
    notes += counted(_UNOBSERVED, unobserved.sum())
    labels.refuse(
        by_period & (start == stop) & ~unobserved,
        "there are labels for periods that the data lacks, for {}. Number both alike.",
    )
    states = np.full(len(periods.labels), UNLABELLED, np.int8)
    for span in _label_spans(labels, at, grid.nearest(at["date"]), onset):
        states[grid.covered(span)] = span.state
    for state in (0, 1):
        rows = grid.covered(
            _Span(state, by_period & (labels.states == state), at["period"], at["period"])
        )
        _refuse_clash(periods, labels, rows[states[rows] == 1 - state])
        states[rows] = state
    known = np.flatnonzero(periods.labels != UNLABELLED)
    _refuse_clash(periods, labels, known[states[known] == 1 - periods.labels[known]])
    states[known] = periods.labels[known]

    outside = (at["date"] < grid.first) | (at["date"] > grid.last)
    notes += counted("Labels dated outside the patient's periods: {count}.", outside.sum())
    late = (np.fmin(at["onset"], at["start"]) > grid.last).sum()
    notes += counted(_LATE, late)
    if labels.has_onsets or labels.has_episodes:
        never = len(np.unique(patients[(labels.states == 0) & ~by_period]))
        notes += (Note("Patients taken as reviewed and free of the condition: {count}.", never),)
    labelled = replace(periods, labels=states, notes=(*periods.notes, *notes))
    labelled = _with_sampling(labelled, labels, patients)
    return as_onset(_with_onsets(labelled, patients, at)) if onset else labelled


def _with_onsets(periods: Periods, patients: Ints, at: dict[str, Floats]) -> Periods:
    """Record the reviewed onsets, and which of them precede the patient's record."""
    onsets, earliest, latest = np.full((3, len(periods)), np.nan)
    np.fmin.at(onsets, patients, at["onset"])
    np.fmax.at(earliest, patients, np.fmin(at["onset"], at["onset_from"]))
    np.fmin.at(latest, patients, np.fmin(at["onset"], at["onset_to"]))
    first = periods.periods[periods.offsets[:-1]]
    once_well = np.logical_or.reduceat(periods.labels == 0, periods.offsets[:-1])
    prevalent = np.select([latest < first, once_well | (earliest >= first)], [1, 0], -1)
    return replace(periods, onsets=onsets, prevalent=prevalent.astype(np.int8))


def as_onset(periods: Periods) -> Periods:
    """Mark the periods as those of a condition that never ends, and refuse labels where it does."""
    known = np.flatnonzero(periods.labels != UNLABELLED)
    patients = np.searchsorted(periods.offsets, known, "right") - 1
    ends = (np.diff(periods.labels[known]) < 0) & (np.diff(patients) == 0)
    if ends.any():
        named = name_patients(periods.ids[np.unique(patients[1:][ends])])
        raise InputError(
            f"A label of 1 is followed by 0 for {named}, but an onset phenotype never ends. "
            "Correct the labels, or treat it as relapsing."
        )
    return replace(periods, onset=True)


class _Grid:
    """Finds rows of the periods for each row of the labels."""

    def __init__(self, periods: Periods, patients: Ints) -> None:
        firsts = periods.periods[periods.offsets[:-1]]
        self.first = firsts[patients]
        self.last = periods.periods[periods.offsets[1:] - 1][patients]
        width = int((self.last - self.first).max(initial=0)) + 2
        each = owners(periods.offsets)
        self.keys = each * width + np.minimum(periods.periods - firsts[each], width - 1)
        self.numbers = periods.periods.astype(np.float64)
        self.base = patients * width - self.first

    def rows(self, first: Floats | float, last: Floats | float) -> tuple[Ints, Ints]:
        """Return where the rows from period `first` to period `last` start and stop."""
        low = np.fmin(np.fmax(first, self.first), self.last + 1).astype(np.int64)
        high = np.fmin(np.fmax(last, self.first - 1), self.last).astype(np.int64)
        start = np.searchsorted(self.keys, self.base + low)
        return start, np.maximum(np.searchsorted(self.keys, self.base + high + 1), start)

    def nearest(self, numbers: Floats) -> tuple[Floats, Floats]:
        """Return the patient's period at or before each of these, and the one at or after.

        A blank or a period past the end stands for the last; before the first there is -inf.
        """
        numbers = np.fmin(numbers, self.last)
        start, stop = self.rows(numbers, numbers)
        return np.where(numbers < self.first, -np.inf, self.numbers[stop - 1]), self.numbers[start]

    def covered(self, span: _Span) -> Ints:
        """Return the rows that a span covers."""
        start, stop = (edge[span.rows] for edge in self.rows(span.first, span.last))
        return runs_from(start, stop - start)


def _refuse_clash(periods: Periods, labels: Labels, rows: Ints) -> None:
    if len(rows):
        patients = np.searchsorted(periods.offsets, np.sort(rows), "right") - 1
        raise InputError(
            f"{labels.name}: one period is labelled both 0 and 1 for "
            f"{name_patients(periods.ids[np.unique(patients)])}, first at period "
            f"{periods.periods[rows.min()]}. {_FIX}"
        )


def _periods_of_times(labels: Labels, periods: Periods, patients: Ints) -> dict[str, Floats]:
    """Return, for each column of times that labels can have, each row's period, or NaN."""
    origins: NDArray[Any] = np.zeros(len(patients))
    if periods.origins is not None:
        origins = periods.origins[patients]
    blank = np.full(len(patients), np.nan)
    at = dict.fromkeys(("date", *ONSET_COLUMNS, *EPISODE_COLUMNS), blank)
    at["period"] = labels.periods
    for name, times in labels.times.items():
        if np.isnan(times).all():
            continue
        if (dated := times.dtype.kind == "M") != (origins.dtype.kind == "M"):
            have, want = ("dates", "numbers") if dated else ("numbers", "dates")
            raise InputError(
                f"{labels.name}: the column {name!r} holds {have}, but the data's times are "
                f"{want}. Give {want} in both."
            )
        starts = origins
        if dated:
            early = origins - times > np.timedelta64(MAX_YEARS * 366, "D")
            labels.refuse(early, f"the {name} of {{}} is over {MAX_YEARS} years early. {_FIX}")
            if not (times > times.astype("datetime64[D]")).any():
                # A plain date is not earlier than a first event later on that day.
                starts = origins.astype("datetime64[D]").astype(origins.dtype)
        at[name] = period_of(times, starts, periods.rules)
    return at
