"""Drop-DTW between timed sequences."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus._core import dtw
from decursus._parallel import Jobs
from decursus.data.timeline import Timeline
from decursus.errors import InputError
from decursus.pathways import matrices
from decursus.pathways.conversion import Cohort, Listed, listed, on_shared_codes
from decursus.pathways.sequences import Sequences
from decursus.pathways.time_scale import typical_time_scale

_FIRST = np.array([0])


@dataclass(frozen=True)
class Alignment:
    """The cheapest alignment of `a` and `b`. Positions count from 0 in those sorted lists."""

    cost: float
    pairs: list[tuple[int, int]]
    dropped_a: list[int]
    dropped_b: list[int]
    a: Timeline
    b: Timeline


@dataclass(frozen=True)
class DropDTW:
    """The cheapest monotone set of matches, plus `drop_cost` for each event left unmatched.

    A match costs `sqrt(type_weight * |d - d'|**2 + ((t - t') / time_scale)**2)`, where `d` is an
    event's distribution over types. It is forbidden between events more than `max_gap` apart in
    time or more than `band` apart in position.

    Without a `time_scale`, each call takes one from the sequences that it is given: use
    `scaled_to` to compare results across calls. Without a `type_weight` it is 1, and the default
    clustering may choose it.

    >>> DropDTW(time_scale=3).distance([("A", 1)], [("B", 0), ("A", 1)])
    1.0
    """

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

        Within the delay `tau` an event's type matters more than its time, and no events more than
        `t_max` apart are matched.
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
        """Return this metric with its time scale, if it has none, taken from a cohort."""
        return self.completed(*on_shared_codes(cohort)[1])

    def distance(self, a: Listed, b: Listed) -> float:
        """Return the distance between two lists of (event, time)."""
        _, (pair,) = on_shared_codes([a, b])
        return dtw.distance(self.completed(pair).compiled(), pair.compiled)

    def align(self, a: Listed, b: Listed) -> Alignment:
        """Return the cost, the matched pairs and the dropped events."""
        types, (first, second) = on_shared_codes([a], [b])
        metric = self.completed(first, second).compiled()
        cost, _, of_a, of_b = dtw.align(metric, first.compiled, second.compiled, _FIRST)
        in_a, in_b = of_a.tolist(), of_b.tolist()
        return Alignment(
            cost=float(cost[0]),
            pairs=list(zip(in_a, in_b, strict=True)),
            dropped_a=sorted(set(range(len(first.times))).difference(in_a)),
            dropped_b=sorted(set(range(len(second.times))).difference(in_b)),
            a=listed(first, types),
            b=listed(second, types),
        )

    def pdist(self, cohort: Cohort, n_jobs: Jobs = None) -> Floats:
        """Return the distance of each pair of patients, condensed as by SciPy's `pdist`."""
        _, (sequences,) = on_shared_codes(cohort)
        return matrices.condensed(self.completed(sequences).compiled(), sequences, n_jobs)

    def cdist(self, a: Cohort, b: Cohort, n_jobs: Jobs = None) -> Floats:
        """Return the distances from each patient of `a` (rows) to each of `b` (columns)."""
        _, (rows, columns) = on_shared_codes(a, b)
        return matrices.rectangular(self.completed(rows, columns).compiled(), rows, columns, n_jobs)

    def completed(self, *parts: Sequences, weights: Floats | None = None) -> Self:
        """`scaled_to`, for sequences that are already coded."""
        if self.time_scale is not None:
            return self
        return replace(self, time_scale=typical_time_scale(Sequences.joined(parts), weights))

    def unmixed(self) -> Self:
        """Where the type weight is open, raise it until no match across types pays."""
        if self.type_weight is not None or self.drop_cost > 1e10:
            return self
        return replace(self, type_weight=2 * self.drop_cost * self.drop_cost)

    def compiled(self) -> dtw.Metric:
        """The kernels' form of a metric that has its time scale."""
        return dtw.Metric(
            self.scale,
            self.drop_cost,
            math.inf if self.max_gap is None else self.max_gap,
            self.weight_of_types,
            self.band,
        )


def require_finite(distances: Floats) -> Floats:
    """Refuse distances that cannot be averaged or clustered."""
    if not np.isfinite(distances.sum()):
        raise InputError(
            "Some pathways are infinitely far apart: an event can be neither matched nor dropped. "
            "Give a finite drop cost, or widen the largest gap and the band."
        )
    return distances
