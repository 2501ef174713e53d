"""A panel: periods as the models read them, with no ids and no missing values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, owners, take_runs
from decursus.data.periods import UNLABELLED

States = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Panel:
    """Patients by periods as the models read them: `Periods`, in the model's own columns."""

    values: sparse.csr_array
    offsets: Ints
    periods: Ints
    labels: States
    utilization: Floats
    weights: Floats
    recorded: sparse.csr_array | None = None
    """Rows x features before anything is filled or flattened, for the flexible score."""

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, patients: Ints) -> Self:
        """Return the patients at these positions."""
        rows, offsets = take_runs(self.offsets, patients)
        return type(self)(
            self.values[rows],
            offsets,
            self.periods[rows],
            self.labels[rows],
            self.utilization[patients],
            self.weights[patients],
            None if self.recorded is None else self.recorded[rows],
        )

    def followed_by(self, other: Self) -> Self:
        """Return these patients and then the others, as the chains need them."""
        return type(self)(
            sparse.vstack([self.values, other.values], format="csr"),
            np.append(self.offsets, other.offsets[1:] + self.offsets[-1]),
            np.append(self.periods, other.periods),
            np.append(self.labels, other.labels),
            np.append(self.utilization, other.utilization),
            np.append(self.weights, other.weights),
        )

    def head(self, rows: int) -> Self:
        """Return the first patients, up to about this many rows, reweighted to stand for all."""
        if self.offsets[-1] <= rows:
            return self
        head = self.take(np.flatnonzero(self.offsets[:-1] < rows))
        return head.reweighted(head.weights * (self.weights.sum() / head.weights.sum()))

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def folds(self, count: int) -> Ints:
        """Return each patient's fold. Patients are in random order, and labels play no part."""
        return np.arange(len(self)) % count

    def training_sets(self, shares: Floats, count: int) -> tuple[Ints, Floats, Floats]:
        """Return each row's fold, and its hits and trials without each fold: (rows, folds).

        `shares` is 2 x rows: how much each row counts as an example of each state.
        """
        count = min(count, len(self))
        folds = self.folds(count)[self.owners]
        used = folds[:, None] != np.arange(count)
        return folds, shares[1][:, None] * used, shares.sum(axis=0)[:, None] * used

    def splits(self, count: int) -> Iterator[tuple[Self, Bools]]:
        """Yield the cohort with no weight on a fold, and that fold's rows."""
        folds = self.folds(count)
        for fold in np.unique(folds):
            yield self.reweighted(self.weights * (folds != fold)), (folds == fold)[self.owners]

    @cached_property
    def owners(self) -> Ints:
        """The patient of each row."""
        return owners(self.offsets)

    @cached_property
    def row_weights(self) -> Floats:
        return self.weights[self.owners]

    @cached_property
    def known(self) -> Bools:
        """Whether each row has a label."""
        return self.labels != UNLABELLED

    @cached_property
    def no_labels(self) -> States:
        return np.full(len(self.labels), UNLABELLED, np.int8)

    @cached_property
    def time(self) -> Floats:
        """Each row's period, counting the patient's first as 1."""
        return self.periods - (self.periods[self.offsets[:-1]] - 1.0).repeat(np.diff(self.offsets))

    @cached_property
    def gaps(self) -> Ints:
        """The periods since the patient's previous row, and 0 on a first row."""
        gaps = np.diff(self.periods, prepend=0)
        gaps[self.offsets[:-1]] = 0
        return gaps

    @cached_property
    def log_gaps(self) -> Floats:
        return np.log(np.maximum(self.gaps, 1.0))

    def patient_means(self, values: Floats) -> Floats:
        """Return, for each row, the mean of the values over its patient's rows."""
        return (np.bincount(self.owners, values) / np.diff(self.offsets))[self.owners]


def cut_by_rows(lengths: Ints, rows: int) -> list[slice]:
    """Cut patients of these lengths into blocks of about `rows` rows."""
    block = (np.cumsum(lengths) - lengths) // rows
    edges = [*np.flatnonzero(np.diff(block, prepend=-1)), len(lengths)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class ChainCovariates:
    """The chains' design: 1, utilization H, time t and log t, the last three standardised."""

    saved_as = "chain covariates"

    centers: Floats
    scales: Floats
    reach: float = 4.0
    """Trends go flat this many standard deviations out, so a very long record stays sensible."""

    @classmethod
    def fit(cls, panel: Panel) -> Self:
        columns = np.stack([panel.utilization[panel.owners], panel.time, np.log(panel.time)])
        scales = columns.std(axis=1)
        return cls(columns.mean(axis=1), np.where(scales > 1e-9, scales, 1))

    def design(self, panel: Panel) -> Floats:
        """Return the design, shape (rows, 4)."""
        columns = [
            np.ones(len(panel.time)),
            self._standard(panel.utilization, 0).repeat(np.diff(panel.offsets)),
            self._standard(panel.time, 1),
            self._standard(np.log(panel.time), 2),
        ]
        return np.column_stack(columns)

    def _standard(self, values: Floats, column: int) -> Floats:
        standard = (values - self.centers[column]) / self.scales[column]
        return standard.clip(-self.reach, self.reach, out=standard)
