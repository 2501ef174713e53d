from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints

LEVELS: int

class Views:
    def __init__(
        self,
        indptr: NDArray[Any],
        indices: NDArray[Any],
        data: Floats,
        offsets: Ints,
        times: Floats,
        results: Bools,
        features: Ints,
        kinds: Sequence[str],
        /,
    ) -> None: ...
    def values(self) -> Floats:
        """Return rows x views, with NaN where nothing is known."""

    def score(self, centers: Floats, scales: Floats, curves: Floats, /) -> Floats:
        """Return, for each row, the sum of each view's curve at its level."""

def levels(values: Floats, centers: Floats, scales: Floats, /) -> NDArray[np.uint8]: ...
def level_sums(
    levels: NDArray[np.uint8], chosen: Ints, slopes: Floats, curvatures: Floats, /
) -> Floats:
    """Add up both terms (folds x rows) by level, in each fold's `chosen` views.

    The shape is (folds, chosen, levels, 2).
    """
