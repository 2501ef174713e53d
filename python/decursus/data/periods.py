"""Each patient's features and labels per period, as flat arrays plus offsets."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, take_runs
from decursus.data.period_clock import start_of
from decursus.data.period_rules import PeriodRules
from decursus.data.period_values import RowStack, log_counts, unlog_counts
from decursus.data.treatment import Treatment
from decursus.errors import InputError

UNLABELLED = -1


@dataclass(frozen=True, eq=False, repr=False)
class Periods:
    """One row per patient and period. Patient `p` owns rows `offsets[p]:offsets[p + 1]` (1+)."""

    ids: "pd.Index[Any]"
    offsets: Ints
    periods: Ints
    """Each row's period number: rising within a patient, possibly with gaps, from any start."""
    values: sparse.csr_array
    """Rows by features, with counts as log(1 + count). A stored NaN is a missing value."""
    features: tuple[str, ...]
    labels: NDArray[np.int8]
    """0, 1 or UNLABELLED for each row."""
    utilization: Floats
    """log(1 + mean encounters per period) for each patient."""
    rules: PeriodRules = field(default_factory=PeriodRules)
    origins: NDArray[Any] | None = None
    """The date or time at which each patient's period 0 starts, where the source had any."""
    onset: bool = False
    """Whether the labels are those of a condition that never ends."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed in making the periods, in words and without ids."""
    weights: Floats | None = None
    """The sampling weight, or 1 / probability, that each patient's labels came with, or NaN."""
    rounds: Ints | None = None
    """The round of review in which each patient was drawn, or 0."""
    treatment: Treatment | None = None
    """How the source was read, and the cohort steps of its events. A saved model keeps it."""
    attrition: pd.DataFrame | None = None
    """That of the events from which these periods, all of them, were made."""

    @classmethod
    def concat(cls, pieces: Iterable[Self]) -> Self:
        """Join pieces that hold different patients and were made by the same rules."""
        every, values = [], RowStack()
        for piece in pieces:
            values.add(piece.values)
            every.append(replace(piece, values=None))
        first = every[0]
        if any((each.features, each.rules) != (first.features, first.rules) for each in every):
            raise InputError("These periods were made by different rules. Read them by the same.")
        origins = [piece.origins for piece in every if piece.origins is not None]
        weights = rounds = None
        if any(piece.weights is not None for piece in every):
            sampling = zip(*(piece.sampling for piece in every), strict=True)
            weights, rounds = map(np.concatenate, sampling)
        return replace(
            first,
            attrition=None,
            ids=first.ids.append([piece.ids for piece in every[1:]]),
            offsets=offsets_of(np.concatenate([piece.lengths for piece in every])),
            values=values.finish(),
            periods=np.concatenate([piece.periods for piece in every]),
            labels=np.concatenate([piece.labels for piece in every]),
            utilization=np.concatenate([piece.utilization for piece in every]),
            origins=np.concatenate(origins) if origins else None,
            weights=weights,
            rounds=rounds,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"Periods({len(self):,} patients, {len(self.periods):,} periods, "
            f"{len(self.features):,} features, {self.labelled.sum():,} patients labelled)"
        )

    @property
    def lengths(self) -> Ints:
        """The number of periods of each patient."""
        return np.diff(self.offsets)

    @property
    def labelled(self) -> Bools:
        """Whether each patient has any label."""
        return np.logical_or.reduceat(self.labels != UNLABELLED, self.offsets[:-1])

    @property
    def sampling(self) -> tuple[Floats, Ints]:
        """`weights` and `rounds`, with NaN and 0 where nothing was recorded."""
        return (
            np.full(len(self), np.nan) if self.weights is None else self.weights,
            np.zeros(len(self), np.int64) if self.rounds is None else self.rounds,
        )

    def with_labels(self, labels: ArrayLike) -> Self:
        """Return the same periods with these labels: 0, 1 or UNLABELLED for each row."""
        given = np.asarray(labels)
        if given.shape != self.periods.shape or not np.isin(given, (0, 1, UNLABELLED)).all():
            raise InputError(f"Give {len(self.periods):,} labels, each 0, 1 or {UNLABELLED}.")
        return replace(self, labels=given.astype(np.int8))

    def with_counts(self, counts: Iterable[str]) -> Self:
        """Return the periods with these features, and no others, held as log(1 + count)."""
        names = pd.Index(self.features)
        were, wanted = names.isin(self.rules.counts), names.isin(list(counts))
        if (were == wanted).all():
            return self
        values = self.values.copy()
        unlog_counts(values, were & ~wanted)
        log_counts(values, wanted & ~were, self.features)
        return replace(self, values=values, rules=replace(self.rules, counts=tuple(names[wanted])))

    def take(self, positions: ArrayLike) -> Self:
        """Return the patients at these positions."""
        chosen = np.arange(len(self))[np.asarray(positions)]
        rows, offsets = take_runs(self.offsets, chosen)
        return replace(
            self,
            attrition=None,
            ids=self.ids[chosen],
            offsets=offsets,
            periods=self.periods[rows],
            values=self.values[rows],
            labels=self.labels[rows],
            utilization=self.utilization[chosen],
            origins=None if self.origins is None else self.origins[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            rounds=None if self.rounds is None else self.rounds[chosen],
        )

    def start_times(self, ids: Any, periods: ArrayLike) -> NDArray[Any]:
        """Return when these periods of these patients start, as the source's dates or times.

        NaN gives a blank. A table of numbered periods has only the numbers themselves.
        """
        patients = self.ids.get_indexer(pd.Index(ids))
        if (patients < 0).any():
            raise InputError(f"There is no patient {pd.Index(ids)[patients < 0][0]}.")
        numbers = pd.Series(np.asarray(periods)).to_numpy(np.float64, na_value=np.nan)
        if self.origins is None:
            return numbers
        return start_of(numbers, self.origins[patients], self.rules)

    def to_frame(self) -> pd.DataFrame:
        """Return the dense table: id, period, label, utilization, and the features as given."""
        keys = {
            "id": self.ids.repeat(self.lengths),
            "period": self.periods,
            "label": pd.arrays.IntegerArray(self.labels.copy(), self.labels == UNLABELLED),
            "utilization": np.expm1(self.utilization).repeat(self.lengths),
        }
        features = pd.DataFrame(self.with_counts(()).values.toarray(), columns=list(self.features))
        return pd.concat([pd.DataFrame(keys), features], axis=1)
