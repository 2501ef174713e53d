"""Distance matrices, cut into tiles for the workers."""

import math

import numpy as np
import psutil

from decursus._arrays import Floats, Ints
from decursus._core import dtw
from decursus._parallel import Jobs, run_blocks
from decursus.errors import InputError
from decursus.pathways.sequences import Sequences

_TILE_CELLS = 30_000_000
_CHECKED_FROM = 10_000_000


def require_memory(distances: int, purpose: str) -> None:
    """Refuse to hold more distances than the free memory can."""
    if distances > _CHECKED_FROM and 8 * distances > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{purpose} needs {8 * distances / 1e9:,.1f} GB of memory for distances, and "
            f"{free / 1e9:,.1f} GB is free. Take a sample, or cluster with method 'auto' or "
            "'kmeans', whose memory grows only in line with the patients."
        )


def condensed(metric: dtw.Metric, sequences: Sequences, n_jobs: Jobs = 1) -> Floats:
    """Return the distance of each pair, in the order of SciPy's `pdist`."""
    size = math.comb(len(sequences), 2)
    require_memory(size, f"Comparing {len(sequences):,} sequences with each other")
    out, compiled = np.empty(size), sequences.compiled
    bands = sequences.blocks(math.isqrt(_TILE_CELLS))
    tiles = [(rows, columns) for at, rows in enumerate(bands) for columns in bands[: at + 1]]

    def fill(tile: tuple[Ints, Ints]) -> None:
        dtw.fill_condensed(metric, compiled, *tile, out)

    list(run_blocks(fill, tiles, n_jobs, "Distances"))
    return out


def rectangular(
    metric: dtw.Metric, rows: Sequences, columns: Sequences, n_jobs: Jobs = 1
) -> Floats:
    """Return the distance from each of `rows` to each of `columns`."""
    # Rows take the lanes, which is fastest for many sequences of unmixed events.
    if (columns.entries is None, len(columns)) > (rows.entries is None, len(rows)):
        return rectangular(metric, columns, rows, n_jobs).T
    require_memory(len(rows) * len(columns), f"Comparing {len(rows):,} with {len(columns):,}")
    out = np.empty((len(rows), len(columns)))
    of_rows, of_columns = rows.compiled, columns.compiled
    width = min(math.isqrt(_TILE_CELLS), len(columns.times) + len(columns) + 1)
    column_bands = columns.blocks(width)
    tiles = [(band, other) for band in rows.blocks(_TILE_CELLS // width) for other in column_bands]

    def fill(tile: tuple[Ints, Ints]) -> None:
        dtw.fill_rectangle(metric, of_rows, tile[0], of_columns, tile[1], out)

    list(run_blocks(fill, tiles, n_jobs, "Distances"))
    return out
