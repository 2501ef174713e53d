"""Each patient's features and labels per period, as flat arrays plus offsets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, take_runs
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

    @classmethod
    def concat(cls, pieces: Iterable[Self]) -> Self:
        """Join pieces that hold different patients and the same features."""
        every = list(pieces)
        return replace(
            every[0],
            ids=every[0].ids.append([piece.ids for piece in every[1:]]),
            offsets=offsets_of(np.concatenate([piece.lengths for piece in every])),
            periods=np.concatenate([piece.periods for piece in every]),
            values=sparse.vstack([piece.values for piece in every], format="csr"),
            labels=np.concatenate([piece.labels for piece in every]),
            utilization=np.concatenate([piece.utilization for piece in every]),
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Ints:
        """The number of periods of each patient."""
        return np.diff(self.offsets)

    @property
    def labelled(self) -> Bools:
        """Whether each patient has any label."""
        return np.logical_or.reduceat(self.labels != UNLABELLED, self.offsets[:-1])

    def with_labels(self, labels: ArrayLike) -> Self:
        """Return the same periods with these labels: 0, 1 or UNLABELLED for each row."""
        given = np.asarray(labels)
        if given.shape != self.periods.shape or not np.isin(given, (0, 1, UNLABELLED)).all():
            raise InputError(f"Give {len(self.periods):,} labels, each 0, 1 or {UNLABELLED}.")
        return replace(self, labels=given.astype(np.int8))

    def take(self, positions: ArrayLike) -> Self:
        """Return the patients at these positions."""
        chosen = np.arange(len(self))[np.asarray(positions)]
        rows, offsets = take_runs(self.offsets, chosen)
        return replace(
            self,
            ids=self.ids[chosen],
            offsets=offsets,
            periods=self.periods[rows],
            values=self.values[rows],
            labels=self.labels[rows],
            utilization=self.utilization[chosen],
        )
