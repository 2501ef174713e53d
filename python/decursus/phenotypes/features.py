"""A model's features, and the matching of any data to them by name."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Floats, Ints, take_runs
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.wording import some_of

SPARSE = 0.75
"""A feature is sparse if fewer than this share of its values are other than 0."""
_LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class Features:
    """Names, and what is done to the values."""

    names: tuple[str, ...]
    fills: Floats
    """What stands in for a missing value."""
    knees: Floats
    """Where each feature starts to flatten, as `knee * log(1 + value / knee)`. 0 leaves it be."""
    rules: PeriodRules
    """How the training data was made. The readers take them, to treat new data alike."""

    @classmethod
    def fit(cls, periods: Periods, flatten: bool) -> Self:
        """Fill each feature with the mean of its known values.

        With `flatten`, features that are often 0 bend at their typical other value: that a code
        occurs at all says more than how often, and its large counts are mostly noise.
        """
        values, count = periods.values, len(periods.features)
        missing = np.isnan(values.data)
        known = values.shape[0] - np.bincount(values.indices[missing], minlength=count)
        stored = ~missing & (values.data != 0)
        data, columns = values.data[stored], values.indices[stored]
        fills = np.bincount(columns, data, count) / np.maximum(known, 1)
        occurs = np.bincount(columns, minlength=count)
        typical = np.exp(np.bincount(columns, np.log(abs(data)), count) / np.maximum(occurs, 1))
        knees = np.where(flatten & (occurs < SPARSE * known), typical, 0)
        return cls(periods.features, fills, knees, periods.rules)

    def absent_from(self, periods: Periods) -> list[str]:
        """Return the model's features that the data lacks. They count as 0 throughout."""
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
        if len(absent) == len(self.names):
            raise InputError(
                f"The data has none of the model's features ({some_of(self.names)}). "
                "Name its columns or events as they were named for the fit."
            )
        if absent:
            warnings.warn(
                f"The data lacks {len(absent)} of the model's {len(self.names)} features "
                f"({some_of(absent)}). They count as 0 in every period.",
                stacklevel=6,
            )
        if not (ours.features and theirs.features):
            return periods
        if ours.utilization and not theirs.utilization:
            warnings.warn(
                f"The model takes utilization from {ours.utilization!r}, and this data from its "
                "features. Read the data with rules=model.rules_.",
                stacklevel=6,
            )
        if ours.counts == theirs.counts:
            return periods
        # Whether a column looks like a count can differ between two samples of it.
        return periods.with_counts({*ours.counts, *(set(theirs.counts) - set(self.names))})

    def cohort(self, periods: Periods, patients: slice | Ints = slice(None)) -> Cohort:
        """Return these patients in the model's columns, each with a weight of 1.

        If any feature has a knee, the columns are all features flattened and then all as they are.
        """
        if isinstance(patients, slice):
            patients = np.arange(*patients.indices(len(periods)))
        rows, offsets = take_runs(periods.offsets, patients)
        values = periods.values[rows].astype(np.float64, copy=False)
        if periods.features != self.names:
            values = values @ self._selector(periods.features)
        values.sort_indices()
        odd = np.flatnonzero(~(abs(values.data) < _LARGEST))
        if len(huge := odd[~np.isnan(values.data[odd])]):
            raise InputError(
                f"The feature {self.names[values.indices[huge[0]]]!r} has the value "
                f"{values.data[huge[0]]:g}. Leave a cell blank where its value is missing."
            )
        values.data[odd] = self.fills[values.indices[odd]]
        if not values.data.all():
            values.eliminate_zeros()
        if self.knees.any():
            knees = self.knees[values.indices]
            bent = np.log1p(abs(values.data) / np.where(knees > 0, knees, 1)) * knees
            flattened = values.copy()
            flattened.data = np.where(knees > 0, np.copysign(bent, values.data), values.data)
            values = sparse.hstack([flattened, values], format="csr")
        return Cohort(
            values,
            offsets,
            periods.periods[rows],
            periods.labels[rows],
            periods.utilization[patients],
            np.ones(len(patients)),
        )

    def _selector(self, names: tuple[str, ...]) -> sparse.csr_array:
        columns = pd.Index(self.names).get_indexer(pd.Index(names))
        rows = np.flatnonzero(columns >= 0)
        shape = (len(names), len(self.names))
        return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape=shape)
