"""Which features a model keeps, and how their values become its columns."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, owners
from decursus._privacy import SMALLEST_SHOWN
from decursus._wording import listed
from decursus.data.notes import Note, counted
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import Periods
from decursus.data.sparse_rows import find_counts, recorded_per_period
from decursus.data.values import Placeholders, predictor_columns, type_columns
from decursus.errors import InputError
from decursus.phenotypes.panel import Panel

SPARSE = 0.75
"""A feature is sparse if fewer than this share of its values are other than 0."""
PLACEHOLDERS = "Values such as 9999 or -99 that were taken as missing, in {names}: {count}."
_LARGEST = 1e100
_USUAL = (0.05, 0.95)
# In widths of the usual range: how far beyond it values are drawn in, how gently, and where they
# are wild enough to be pointed out.
_REACH, _BEND, _WILD = 1, 0.25, 10
_FENCE_ROWS, _FEWEST_RESULTS = 2000, 20


def measurements(periods: Periods) -> Bools:
    """Return which features are measured, not counted: they have blanks, or are seldom 0."""
    values, names = periods.values, pd.Index(periods.features)
    if periods.rules.source == "events":
        return ~names.isin(periods.rules.counts)
    stored = np.bincount(values.indices, minlength=len(names))
    blanks = np.bincount(values.indices[np.isnan(values.data)], minlength=len(names))
    return (blanks > 0) | (stored > SPARSE * values.shape[0])


def patients_with(values: sparse.csr_array, offsets: Ints) -> Ints:
    """Return the number of patients who have a value other than 0 in each feature."""
    known = abs(values.data) > 0
    # A patient's rows are consecutive, so fewer row starts make them one row.
    parts = known.astype(np.float32), values.indices, values.indptr[offsets]
    joined = sparse.csr_array(parts, (len(offsets) - 1, values.shape[1])).tocsc()
    joined.sum_duplicates()
    return np.bincount(owners(joined.indptr)[joined.data > 0], minlength=values.shape[1])


def _among(names: tuple[str, ...], some: tuple[str, ...]) -> Bools:
    return pd.Index(names).isin(some)


@dataclass(frozen=True, eq=False)
class Fences:
    """Each feature's usual range, far beyond which its values are drawn in."""

    saved_as = "fences"

    low: Floats
    high: Floats

    @classmethod
    def of(cls, sample: Periods) -> Self:
        """Learn the ranges. A feature that is often 0, such as a code's count, gets none."""
        values = sample.values[:: len(sample.periods) // _FENCE_ROWS + 1]
        count, known = values.shape[1], ~np.isnan(values.data)
        stored, blank = (np.bincount(values.indices[at], minlength=count) for at in (known, ~known))
        results = _among(sample.features, sample.rules.values)
        measured = np.flatnonzero(
            stored > np.where(results, _FEWEST_RESULTS, SPARSE * (values.shape[0] - blank))
        )
        low, high = np.zeros((2, count))
        if len(measured):
            columns = values[:, measured].toarray()
            columns[(columns == 0) & results[measured]] = np.nan
            low[measured], high[measured] = np.nanquantile(columns, _USUAL, axis=0)
        # The ends move out to a coarse grid, so that neither is any patient's value.
        low, high = np.where(high > low, [low, high], 0)
        step = 2 ** np.floor(np.log2(np.where(high > low, high - low, 1) / 4))
        return cls(np.floor(low / step) * step, np.ceil(high / step) * step)

    def beyond(self, values: sparse.csr_array, widths: float) -> Ints:
        """Return the positions in `values.data` that lie this many widths outside the range."""
        if not (fenced := self.high > self.low).any():
            return np.empty(0, np.int64)
        reach = np.where(fenced, (widths + 0.5) * (self.high - self.low), np.inf)
        away = values.data - ((self.low + self.high) / 2).take(values.indices)
        far = np.flatnonzero(abs(away) > reach.take(values.indices))
        return far[values.data[far] != 0]

    def drawn_in(self, values: sparse.csr_array) -> sparse.csr_array:
        """Return the values with their far tails on a logarithmic scale.

        A slip such as 1400 for 140 then cannot drown a feature. The order of the values is kept,
        as the tail of a test such as troponin is its signal.
        """
        if not len(far := self.beyond(values, _REACH)):
            return values
        values = values.copy()
        low, high = (ends[values.indices[far]] for ends in (self.low, self.high))
        width = high - low
        edge = values.data[far].clip(low - _REACH * width, high + _REACH * width)
        excess = (values.data[far] - edge) / (_BEND * width)
        values.data[far] = edge + _BEND * width * np.copysign(np.log1p(abs(excess)), excess)
        return values


@dataclass(frozen=True, eq=False)
class Features:
    """The features' names, and what is done to their values. None rests on under 5 patients."""

    saved_as = "features"

    names: tuple[str, ...]
    fills: Floats
    """What stands in for a missing value."""
    knees: Floats
    """Where each feature starts to flatten, as `knee * log(1 + value / knee)`. 0 leaves it be."""
    rules: PeriodRules
    """How the training data was made. The readers take them, to treat new data alike."""
    placeholders: Placeholders | None = None
    recounts: bool = False
    """Whether utilization is counted again from these features, so that unknown ones are moot."""
    fences: Fences | None = None
    measured: Bools = field(default_factory=lambda: np.zeros(0, bool))
    """Which features are measurements, and not codes. It is empty in a model of format 1 or 2."""

    @classmethod
    def choose(cls, sample: Periods) -> Self:
        """Return the features that 5 or more patients have, as yet without fills and knees."""
        rules, names = sample.rules, np.array(sample.features, dtype=object)
        logged, found = _among(sample.features, rules.counts), None
        measured = measurements(sample) | (~logged & ~find_counts(sample.values))
        if rules.source == "table" or measured.any():
            found = Placeholders.learn(sample.values, sample.offsets, logged, measured)
        if found and rules.source == "events":
            found = replace(found, missing=found.missing & measured[:, None])
        if found and len(cells := found.find(sample.values, logged)):
            sample = replace(sample, values=sample.values.copy())
            sample.values.data[cells] = np.nan
            if rules.source == "table" and rules.features:
                # A -99 kept a column of whole numbers from being read as one.
                touched = np.unique(sample.values.indices[cells])
                logged[touched] |= find_counts(sample.values)[touched]
        kept = patients_with(sample.values, sample.offsets) >= SMALLEST_SHOWN
        if not kept.any():
            raise InputError(
                f"No feature is recorded for {SMALLEST_SHOWN} patients or more, and a model keeps "
                "no other. Group rare codes, or give more patients."
            )
        rules = replace(rules, counts=tuple(names[logged])).only(tuple(names[kept]))
        found = found and replace(found, missing=found.missing[kept])
        recounts = bool(rules.features) and rules.utilization is None
        fills, knees = np.zeros((2, kept.sum()))
        return cls(tuple(names[kept]), fills, knees, rules, found, recounts)

    def fitted(self, sample: Periods, flatten: bool) -> Self:
        """Return the features with the mean of its known values as each one's fill.

        `sample` is `cleaned`. With `flatten`, features that are often 0 bend at their typical other
        value: that a code occurs at all says more than how often.
        """
        fences = Fences.of(sample)
        values, count = fences.drawn_in(sample.values), len(self.names)
        missing = np.isnan(values.data)
        known = values.shape[0] - np.bincount(values.indices[missing], minlength=count)
        stored = ~missing & (values.data != 0)
        data, columns = values.data[stored], values.indices[stored]
        occurs = np.bincount(columns, minlength=count)
        known = np.where(self.results, occurs, known)
        fills = np.bincount(columns, data, count) / np.maximum(known, 1)
        typical = np.exp(np.bincount(columns, np.log(abs(data)), count) / np.maximum(occurs, 1))
        knees = np.where(flatten & (occurs < SPARSE * known), typical, 0)
        return replace(self, fills=fills, knees=knees, fences=fences, measured=measurements(sample))

    def wild_in(self, *cleaned: Periods) -> tuple[str, ...]:
        """Return the features in which any of these periods have a wild value."""
        assert self.fences
        columns = [each.values.indices[self.fences.beyond(each.values, _WILD)] for each in cleaned]
        return tuple(self.names[at] for at in np.unique(np.concatenate(columns)))

    @cached_property
    def results(self) -> Bools:
        """Which features are the values of events, so that an empty cell is missing and not 0."""
        return _among(self.names, self.rules.values)

    def absent_from(self, periods: Periods) -> list[str]:
        """Return the model's features that the data lacks."""
        if periods.features == self.names:
            return []
        present = set(periods.features)
        return [name for name in self.names if name not in present]

    def conform(self, periods: Periods) -> Periods:
        """Return the data on the model's scale. Refuse it if it was made in another way."""
        ours, theirs = self.rules, periods.rules
        measured = all(rules.source == "events" or rules.unit for rules in (ours, theirs))
        if measured and (ours.length, ours.unit) != (theirs.length, theirs.unit):
            raise InputError(
                f"The model's periods last {ours.length:g} {ours.unit or 'time units'}, and these "
                f"{theirs.length:g} {theirs.unit or 'time units'}. "
                "Read the data with rules=model.rules_."
            )
        absent = self.absent_from(periods)
        if ours.predictors and set(ours.predictors) <= set(absent):
            raise InputError(
                "The model uses the predictors "
                f"{listed(predictor_columns(ours.predictors), quoted=True)}. "
                "Give their table with --covariates (periods.with_predictors in Python)."
            )
        if len(absent) == len(self.names):
            raise InputError(
                f"The data has none of the model's features ({listed(self.names, quoted=True)}). "
                "Name its columns or events as they were named for the fit."
            )
        if absent:
            warnings.warn(
                f"The data lacks {len(absent)} of the model's {len(self.names)} features "
                f"({listed(absent, quoted=True)}). Codes among them count as 0 in every "
                "period, and measurements as missing.",
                stacklevel=6,
            )
        if not (ours.features and theirs.features):
            return periods
        if ours.utilization and not theirs.utilization:
            raise InputError(
                f"The model takes utilization from {ours.utilization!r}, and this data from its "
                "features. Read the data with rules=model.rules_."
            )
        # Whether a column looks like a count can differ between two samples of it.
        return periods.with_counts({*ours.counts, *(set(theirs.counts) - set(self.names))})

    def cleaned(self, periods: Periods) -> Periods:
        """Return a copy that has the model's features on its scale, with NaN for placeholders."""
        periods = self._selected(periods)
        values = periods.values
        if self.placeholders:
            values.data[self.placeholders.find(values, self.logged)] = np.nan
        odd = np.flatnonzero(abs(values.data) >= _LARGEST)
        if len(odd):
            raise InputError(
                f"The feature {self.names[values.indices[odd[0]]]!r} has the value "
                f"{values.data[odd[0]]:g}. Leave a cell blank where its value is missing."
            )
        if not self.recounts:
            return periods
        if added := (*self.rules.values, *self.rules.predictors):
            values = values[:, np.flatnonzero(~_among(self.names, added))]
        return replace(periods, utilization=np.log1p(recorded_per_period(values, periods.offsets)))

    def placeholder_note(self, periods: Periods) -> tuple[Note, ...]:
        """Return a note of how many of these periods' values stand for missing ones, if any do."""
        if not (self.placeholders and self.placeholders.missing.any()):
            return ()
        # On the data's own scale, as a negative value would not survive the logarithm.
        at = pd.Index(self.names).get_indexer(pd.Index(periods.features))
        theirs = replace(
            self.placeholders, missing=self.placeholders.missing[at] & (at >= 0)[:, None]
        )
        cells = theirs.find(periods.values, _among(periods.features, periods.rules.counts))
        # One result of an event may be its period's last, lowest and highest.
        rows = np.searchsorted(periods.values.indptr, cells, "right")
        types = type_columns(periods.features)[0][periods.values.indices[cells]]
        names = [periods.features[each] for each in np.unique(types)]
        return counted(PLACEHOLDERS, len(np.unique(rows * len(at) + types)), names)

    def panel(self, periods: Periods, patients: slice | Ints = slice(None)) -> Panel:
        """Return these patients in the model's columns, each with a weight of 1."""
        if isinstance(patients, slice):
            patients = np.arange(*patients.indices(len(periods)))
        return self.filled(self.cleaned(periods.take(patients)))

    def filled(self, periods: Periods) -> Panel:
        """Return the panel of `cleaned` periods.

        If any feature has a knee, the columns are all features flattened and then all as they are.
        The values of events are taken about their mean, so that the columns stay sparse.
        """
        values = recorded = self.fences.drawn_in(periods.values) if self.fences else periods.values
        missing = np.flatnonzero(np.isnan(values.data))
        if len(missing) or self.rules.values or not values.data.all():
            values = values.copy()
            values.data[missing] = self.fills[values.indices[missing]]
            if self.rules.values:
                values.data -= (self.fills * self.results).take(values.indices)
            values.eliminate_zeros()
        if self.knees.any():
            bends, bent = self.knees > 0, values.data.copy()
            cells = slice(None) if bends.all() else np.flatnonzero(bends.take(values.indices))
            own, knees = bent[cells], self.knees.take(values.indices[cells])
            bent[cells] = np.copysign(np.log1p(abs(own) / knees) * knees, own)
            flattened = sparse.csr_array((bent, values.indices, values.indptr), values.shape)
            values = sparse.hstack([flattened, values], format="csr")
        rows = periods.offsets, periods.periods, periods.labels
        return Panel(values, *rows, periods.utilization, np.ones(len(periods)), recorded)

    @cached_property
    def logged(self) -> Bools:
        """Which features are held as log(1 + value)."""
        return _among(self.names, self.rules.counts)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def _lacking(self, periods: Periods) -> Ints:
        """Return the measurements that have no column, and for which 0 would be a value."""
        if not (self.measured.any() and (absent := self.absent_from(periods))):
            return np.empty(0, np.int64)
        return np.flatnonzero(_among(self.names, tuple(absent)) & self.measured & ~self.results)

    def _selected(self, periods: Periods) -> Periods:
        """Return a copy whose columns are the model's features, in its order and on its scale."""
        values = periods.values
        data, columns = values.data.astype(np.float64), values.indices.copy()
        if periods.features != self.names:
            ours = [self._columns.get(name, -1) for name in periods.features]
            columns = np.array(ours, columns.dtype).take(columns)
            unknown = np.flatnonzero(columns < 0)
            data[unknown] = columns[unknown] = 0
        shape = values.shape[0], len(self.names)
        values = sparse.csr_array((data, columns, values.indptr.copy()), shape)
        if self.rules.values or periods.features != self.names:
            values.eliminate_zeros()
        if len(lacking := self._lacking(periods)):
            rows = np.arange(shape[0] + 1) * len(lacking)
            blanks = np.full(rows[-1], np.nan), np.tile(lacking, shape[0]), rows
            values += sparse.csr_array(blanks, shape)
        values.sort_indices()
        periods = replace(periods, values=values, features=self.names)
        if (
            self.rules.features
            and periods.rules.features
            and periods.rules.counts != self.rules.counts
        ):
            return periods.with_counts(self.rules.counts)
        return periods
