"""Drop-DTW between timed sequences: the metric, its time scale and distance matrices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from numbers import Integral, Real
from typing import Self

import numpy as np

from decursus._arrays import Floats, Ints, owners
from decursus._core import dtw
from decursus._parallel import Jobs, free_memory, is_cluster, run_blocks, run_tasks
from decursus._stats import weighted_quantile
from decursus.data.events import Timeline
from decursus.errors import InputError
from decursus.pathways.sequences import Cohort, Listed, Sequences, listed, on_shared_codes

Tile = tuple[Ints, Ints]

_TILE_CELLS = 30_000_000
_TASK_CELLS = 1_000_000_000
_CHECKED_FROM = 10_000_000
# The sample from which the default time scale is taken.
_PAIRS = 1000
_FEWEST_PAIRS = 200
_EVENTS = 40_000
_MOST_PER_PATIENT = 500


def require_memory(distances: int, purpose: str) -> None:
    """Refuse to hold more distances than the free memory can."""
    if distances > _CHECKED_FROM and 8 * distances > (free := free_memory()):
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
    """Yield each tile with its distances, computed by a Dask cluster's workers."""

    def cells(tile: Tile) -> Floats:
        first = rows.take(tile[0])
        same = rows is columns and tile[0] is tile[1]
        return rectangular(metric, first, first if same else columns.take(tile[1]))

    return zip(tiles, run_tasks(cells, tiles, client, "Distances"), strict=True)


def typical_time_scale(sequences: Sequences, weights: Floats | None = None) -> float:
    """Return twice the median non-zero delay to the nearest event of a type in another patient.

    Each sampled pair of patients counts the same, so that a few long records do not set the
    scale. Where no such delay exists, the delays within patients and the durations serve.
    """
    sequences = sequences.likeliest()
    patients, pairs = np.unique(_sample_pairs(sequences, weights).ravel(), return_inverse=True)
    delays, pair = dtw.delays(sequences.take(patients).compiled, pairs, _MOST_PER_PATIENT)
    if len(delays):
        shares = 1 / np.bincount(pair)[pair]
        return 2 * weighted_quantile(delays, shares, 0.5)
    gaps = np.diff(sequences.times)[np.diff(owners(sequences.offsets)) == 0]
    gaps = np.append(gaps, sequences.lasting)
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


def _sample_pairs(sequences: Sequences, weights: Floats | None) -> Ints:
    count = len(sequences)
    wanted = int(np.clip(_EVENTS * count / max(2 * len(sequences.times), 1), _FEWEST_PAIRS, _PAIRS))
    if count * (count - 1) // 2 <= wanted:
        return np.column_stack(np.triu_indices(count, 1))
    chances = None if weights is None else weights / weights.sum()
    return np.random.default_rng(0).choice(count, (wanted, 2), p=chances)


@dataclass(frozen=True)
class Alignment:
    """The cheapest alignment of two sequences.

    Attributes
    ----------
    cost : float
        The distance.
    pairs : list of (int, int)
        The positions in `a` and in `b` of each match, counted from 0.
    dropped_a, dropped_b : list of int
        The positions of the events that have no match.
    a, b : list of (event, time)
        The sequences, sorted by time.
    """

    cost: float
    pairs: list[tuple[int, int]]
    dropped_a: list[int]
    dropped_b: list[int]
    a: Timeline
    b: Timeline


@dataclass(frozen=True)
class DropDTW:
    """The drop-DTW distance between sequences of timed events.

    It is the cost of the cheapest set of matches that keeps both sequences in order, plus
    `drop_cost` for each event left unmatched. A match costs
    `sqrt(type_weight * |d - d'|**2 + ((t - t') / time_scale)**2)`, where `d` is an event's
    distribution over types.

    A spell has the mass `m = 1 + duration / time_scale`. Dropping it costs `m * drop_cost`. In a
    match, the first term is multiplied by `m * m'`, and `(m - m')**2` is added.

    Parameters
    ----------
    time_scale : float, optional
        The delay that costs 1. By default, each call takes one from the sequences that it is
        given: use `scaled_to` to compare results across calls.
    drop_cost : float, default 1
        The cost of an unmatched event. With `inf`, this is plain dynamic time warping.
    max_gap : float, optional
        Events further apart in time cannot match.
    band : int, optional
        Events further apart in position cannot match (the Sakoe-Chiba band).
    type_weight : float, optional
        The weight of a difference in type. By default it is 1, and the default clustering may
        choose it.

    References
    ----------
    Guyet, Pinson and Gesny, "Clustering of timed sequences: application to the analysis of care
    pathways", section 3.

    Examples
    --------
    >>> dc.DropDTW(time_scale=3).distance([("A", 1)], [("B", 0), ("A", 1)])
    1.0
    """

    saved_as = "drop-dtw"

    time_scale: float | None = None
    drop_cost: float = 1.0
    max_gap: float | None = None
    band: int | None = None
    type_weight: float | None = None

    def __post_init__(self) -> None:
        for name, kind, least, most, wanted in (
            ("time_scale", Real, 1e-100, 1e100, "a finite number above 0"),
            ("drop_cost", Real, 0, math.inf, "a number from 0 to inf"),
            ("max_gap", Real, 0, math.inf, "a number from 0 to inf"),
            ("band", Integral, 0, 2**62, "a whole number, 0 or more"),
            ("type_weight", Real, 0, 1e100, "a finite number, 0 or more"),
        ):
            value = getattr(self, name)
            if value is None and name != "drop_cost":
                continue
            if not (isinstance(value, kind) and least <= float(value) <= most):
                raise InputError(f"{name} must be {wanted}, not {value!r}.")

    @classmethod
    def from_paper_rule(cls, tau: float, t_max: float) -> Self:
        """Set every parameter by section 4.3 of the paper.

        Parameters
        ----------
        tau : float
            Within this delay, an event's type matters more than its time.
        t_max : float
            Events further apart cannot match.

        Returns
        -------
        DropDTW

        Examples
        --------
        >>> dc.DropDTW.from_paper_rule(tau=2, t_max=6).drop_cost
        3.0
        """
        metric = cls(time_scale=tau, max_gap=t_max, type_weight=1.0)
        return replace(metric, drop_cost=(tau + t_max) / tau**2 + 1)

    @property
    def weight_of_types(self) -> float:
        """The type weight in force."""
        return 1.0 if self.type_weight is None else self.type_weight

    @property
    def scale(self) -> float:
        """The time scale of a metric that has one."""
        assert self.time_scale is not None
        return self.time_scale

    def scaled_to(self, cohort: Cohort) -> Self:
        """Fix the time scale, if there is none, from a cohort.

        Parameters
        ----------
        cohort : Events, or a list of sequences
            The patients whose typical delay sets the scale.

        Returns
        -------
        DropDTW
            A copy that has a `time_scale`.

        Examples
        --------
        >>> dc.DropDTW().scaled_to([[("A", 0)], [("A", 3)]]).time_scale
        6.0
        """
        return self.completed(*on_shared_codes(cohort)[1])

    def distance(self, a: Listed, b: Listed) -> float:
        """Measure the distance between two sequences.

        Parameters
        ----------
        a, b : list of (event, time) or (event, start, end)
            An event is a name, or a mapping from names to probabilities.

        Returns
        -------
        float
            Infinite if an event can be neither matched nor dropped.

        Examples
        --------
        >>> dc.DropDTW(time_scale=4).distance([("A", 0)], [("A", 2)])
        0.5
        """
        _, (pair,) = on_shared_codes([a, b])
        return dtw.distance(self.completed(pair).compiled(), pair.compiled)

    def align(self, a: Listed, b: Listed) -> Alignment:
        """Find the cheapest alignment of two sequences.

        Parameters
        ----------
        a, b : list of (event, time) or (event, start, end)
            An event is a name, or a mapping from names to probabilities.

        Returns
        -------
        Alignment
            Its `cost`, the matched `pairs`, and the positions `dropped_a` and `dropped_b`.

        Examples
        --------
        >>> dc.DropDTW(time_scale=3).align([("A", 1)], [("B", 0), ("A", 1)]).pairs
        [(0, 1)]
        """
        types, (first, second) = on_shared_codes([a], [b])
        metric = self.completed(first, second).compiled()
        found = dtw.align_pair(metric, first.compiled, second.compiled)
        return Alignment(*found, listed(first, types), listed(second, types))

    def pdist(self, cohort: Cohort, n_jobs: Jobs = None) -> Floats:
        """Measure the distance between each pair of patients.

        Parameters
        ----------
        cohort : Events, or a list of sequences
            The patients.
        n_jobs : int or dask.distributed.Client, optional
            The number of threads, or a cluster. By default, every core is used.

        Returns
        -------
        ndarray of shape (patients * (patients - 1) / 2,)
            The distances, in the order of SciPy's `pdist`.

        Examples
        --------
        >>> dc.DropDTW(time_scale=4).pdist([[("A", 0)], [("A", 2)], []])
        array([0.5, 1. , 1. ])
        """
        _, (sequences,) = on_shared_codes(cohort)
        return condensed(self.completed(sequences).compiled(), sequences, n_jobs)

    def cdist(self, a: Cohort, b: Cohort, n_jobs: Jobs = None) -> Floats:
        """Measure the distance from each patient of one cohort to each of another.

        Parameters
        ----------
        a, b : Events, or lists of sequences
            The two cohorts. Their types are matched by name.
        n_jobs : int or dask.distributed.Client, optional
            The number of threads, or a cluster. By default, every core is used.

        Returns
        -------
        ndarray of shape (len(a), len(b))

        Examples
        --------
        >>> dc.DropDTW(time_scale=4).cdist([[("A", 0)]], [[("A", 2)], []])
        array([[0.5, 1. ]])
        """
        _, (rows, columns) = on_shared_codes(a, b)
        return rectangular(self.completed(rows, columns).compiled(), rows, columns, n_jobs)

    def completed(self, *parts: Sequences, weights: Floats | None = None) -> Self:
        """Do as `scaled_to`, for the package's own coded sequences.

        Parameters
        ----------
        *parts : Sequences
            Sequences that share their codes.
        weights : ndarray of shape (sequences,), optional
            How many patients each stands for.

        Returns
        -------
        DropDTW
        """
        if self.time_scale is not None:
            return self
        return replace(self, time_scale=typical_time_scale(Sequences.joined(parts), weights))

    def unmixed(self) -> Self:
        """Raise the type weight, if none was given, until no match across types pays.

        Returns
        -------
        DropDTW

        Examples
        --------
        >>> dc.DropDTW().unmixed().type_weight
        2.0
        """
        if self.type_weight is not None or self.drop_cost > 1e10:
            return self
        return replace(self, type_weight=2 * self.drop_cost * self.drop_cost)

    def compiled(self) -> dtw.Metric:
        """Convert a metric that has its time scale for the C++ kernels.

        Returns
        -------
        Metric
        """
        return dtw.Metric(
            self.scale,
            self.drop_cost,
            math.inf if self.max_gap is None else self.max_gap,
            self.weight_of_types,
            self.band,
        )


def masses(metric: DropDTW, durations: Floats) -> Floats:
    """Return how many point events each of these durations weighs."""
    return 1 + durations / metric.scale


def require_finite(distances: Floats) -> Floats:
    """Refuse distances that cannot be averaged or clustered."""
    if not np.isfinite(distances.sum()):
        raise InputError(
            "Some pathways are infinitely far apart: an event can be neither matched nor dropped. "
            "Give a finite drop cost, or widen the largest gap and the band."
        )
    return distances
