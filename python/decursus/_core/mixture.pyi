from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Codes, Floats, Ints

KNOTS: int

def tabulate(
    offsets: Ints, codes: Codes, places: Floats, cells: Ints, types: int, /
) -> tuple[Floats, Codes, Ints]:
    """Return the amounts, columns and offsets of a sparse table with a row for each record."""

class Points:
    def __init__(self, rows: NDArray[np.float32], weights: NDArray[np.float32], /) -> None: ...
    def seeds(self, draws: Floats, /) -> Ints: ...
    def k_means(self, seeds: Ints, steps: int, /) -> tuple[Codes, float]: ...
    def merged(self, pieces: Codes, count: int, even: bool, /) -> Codes: ...
    def fits(
        self,
        spreads: NDArray[np.float32],
        starts: Sequence[Codes],
        clusters: int,
        steps: int,
        most: int,
        /,
    ) -> list[tuple[Floats, Floats, float, float, float]]: ...
