"""Each patient's features and labels per period, as flat arrays plus offsets."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from decursus._arrays import Floats, Ints, take_runs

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

    def __len__(self) -> int:
        return len(self.ids)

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
