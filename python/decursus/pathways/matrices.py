"""Distance matrices, cut into tiles for the workers."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import psutil

from decursus._arrays import Floats, Ints
from decursus._core import dtw
from decursus._parallel import Jobs, is_cluster, run_blocks, run_tasks
from decursus.errors import InputError
from decursus.pathways.sequences import Sequences

Tile = tuple[Ints, Ints]

_TILE_CELLS = 30_000_000
_TASK_CELLS = 1_000_000_000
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
    count = len(sequences)
    require_memory(math.comb(count, 2), f"Comparing {count:,} sequences with each other")
    out = np.empty(math.comb(count, 2))
    bands = sequences.blocks(math.isqrt(_TASK_CELLS if is_cluster(n_jobs) else _TILE_CELLS))
    tiles = [(rows, columns) for at, rows in enumerate(bands) for columns in bands[: at + 1]]
    if is_cluster(n_jobs):
        for (rows, columns), cells in _from_cluster(metric, sequences, sequences, tiles, n_jobs):
            low, high = np.minimum.outer(rows, columns), np.maximum.outer(rows, columns)
            out[(low * (2 * count - low - 3) // 2 + high - 1)[low < high]] = cells[low < high]
        return out
    fill = partial(dtw.fill_condensed, metric, sequences.compiled)
    list(run_blocks(lambda tile: fill(tile[0], tile[1], out), tiles, n_jobs, "Distances"))
    return out


def rectangular(
    metric: dtw.Metric, rows: Sequences, columns: Sequences, n_jobs: Jobs = 1
) -> Floats:
    """Return the distance from each of `rows` to each of `columns`."""
    # Rows take the lanes, which is fastest for many sequences of unmixed events.
    if (columns.entries is None, len(columns)) > (rows.entries is None, len(rows)):
        return rectangular(metric, columns, rows, n_jobs).T
    require_memory(len(rows) * len(columns), f"Comparing {len(rows):,} with {len(columns):,}")
    if rows is columns and len(rows):
        from scipy.spatial.distance import squareform  # Slow to import, for a lone distance.

        return squareform(condensed(metric, rows, n_jobs))
    out = np.empty((len(rows), len(columns)))
    remote = is_cluster(n_jobs) and len(rows.times) * len(columns.times) > _TASK_CELLS
    size = _TASK_CELLS if remote else _TILE_CELLS
    width = min(math.isqrt(size), len(columns.times) + len(columns) + 1)
    tiles = list(product(rows.blocks(size // width), columns.blocks(width)))
    if remote:
        for tile, cells in _from_cluster(metric, rows, columns, tiles, n_jobs):
            out[np.ix_(*tile)] = cells
        return out
    of_rows, of_columns = rows.compiled, columns.compiled

    def fill(tile: Tile) -> None:
        dtw.fill_rectangle(metric, of_rows, tile[0], of_columns, tile[1], out)

    list(run_blocks(fill, tiles, n_jobs, "Distances"))
    return out


def _from_cluster(
    metric: dtw.Metric, rows: Sequences, columns: Sequences, tiles: list[Tile], client: Jobs
) -> Iterator[tuple[Tile, Floats]]:
    """Threads fill the matrix in place, but a cluster's workers must send their tiles back."""

    def cells(tile: Tile) -> Floats:
        first = rows.take(tile[0])
        same = rows is columns and tile[0] is tile[1]
        return rectangular(metric, first, first if same else columns.take(tile[1]))

    return zip(tiles, run_tasks(cells, tiles, client, "Distances"), strict=True)
