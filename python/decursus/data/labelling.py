"""Give periods the labels that chart review found."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Floats, Ints, owners
from decursus.data.ids import match_ids
from decursus.data.label_sampling import with_sampling
from decursus.data.label_spans import FIX, Span, check_consistent, label_spans
from decursus.data.labels import EPISODE_COLUMNS, ONSET_COLUMNS, Labels, name_patients
from decursus.data.period_clock import period_of
from decursus.data.period_limits import MAX_YEARS
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError

UNKNOWN_PATIENTS = ("refuse", "drop", "keep")


def check_known(
    ids: "pd.Index[Any]", labels: Labels, unknown_patients: str, excluded: int = 0
) -> None:
    """Refuse labels for other patients, unless the `excluded` of cohort rules can be those."""
    if unknown_patients not in UNKNOWN_PATIENTS:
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
    check_consistent(labels, onset)
    position = match_ids(periods.ids, labels.ids)
    notes = []
    if absent := int((position < 0).sum()):
        notes.append(f"Labelled patients left out, as they have no periods: {absent:,}.")
    labels = labels.filter(position[labels.patients] >= 0)
    patients = position[labels.patients]
    grid = _Grid(periods, patients)
    at = _periods_of_times(labels, periods, patients)

    by_period = labels.by_period & (labels.states != UNLABELLED)
    start, stop = grid.rows(at["period"], at["period"])
    labels.refuse(
        by_period & (start == stop),
        "there are labels for periods that the data lacks, for {}. Number both alike.",
    )
    states = np.full(len(periods.labels), UNLABELLED, np.int8)
    for span in label_spans(labels, at, grid.nearest(at["date"]), onset):
        states[grid.covered(span)] = span.state
    for state in (0, 1):
        rows = grid.covered(
            Span(state, by_period & (labels.states == state), at["period"], at["period"])
        )
        _refuse_clash(periods, labels, rows[states[rows] == 1 - state])
        states[rows] = state
    known = np.flatnonzero(periods.labels != UNLABELLED)
    _refuse_clash(periods, labels, known[states[known] == 1 - periods.labels[known]])
    states[known] = periods.labels[known]

    outside = (at["date"] < grid.first) | (at["date"] > grid.last)
    if outside.any():
        notes.append(f"Labels dated outside the patient's periods: {outside.sum():,}.")
    began = np.fmin(at["onset"], at["start"])
    if late := int((began > grid.last).sum()):
        notes.append(f"Onsets or episodes that begin after the patient's last period: {late:,}.")
    if labels.has_onsets or labels.has_episodes:
        never = len(np.unique(patients[(labels.states == 0) & ~by_period]))
        notes.append(f"Patients taken as reviewed and free of the condition: {never:,}.")
    labelled = replace(periods, labels=states, notes=(*periods.notes, *notes))
    labelled = with_sampling(labelled, labels, patients)
    return as_onset(labelled) if onset else labelled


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

    def covered(self, span: Span) -> Ints:
        """Return the rows that a span covers."""
        start, stop = (edge[span.rows] for edge in self.rows(span.first, span.last))
        lengths = stop - start
        return np.repeat(stop - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def _refuse_clash(periods: Periods, labels: Labels, rows: Ints) -> None:
    if len(rows):
        patients = np.searchsorted(periods.offsets, np.sort(rows), "right") - 1
        raise InputError(
            f"{labels.name}: one period is labelled both 0 and 1 for "
            f"{name_patients(periods.ids[np.unique(patients)])}, first at period "
            f"{periods.periods[rows.min()]}. {FIX}"
        )


def _periods_of_times(labels: Labels, periods: Periods, patients: Ints) -> dict[str, Floats]:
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
            labels.refuse(early, f"the {name} of {{}} is over {MAX_YEARS} years early. {FIX}")
            if not (times > times.astype("datetime64[D]")).any():
                # A plain date is not earlier than a first event later on that day.
                starts = origins.astype("datetime64[D]").astype(origins.dtype)
        at[name] = period_of(times, starts, periods.rules)
    return at
