from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from decursus._arrays import Ints

def take(
    offsets: Ints, columns: Sequence[NDArray[Any]], chosen: Ints, /
) -> tuple[Ints, list[NDArray[Any]]]:
    """Return the offsets and the columns of the chosen runs."""

def distinct(offsets: Ints, columns: Sequence[NDArray[Any]], /) -> tuple[Ints, Ints]:
    """Return the first of each set of runs with the same bytes, and which set each run is in."""
