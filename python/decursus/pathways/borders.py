"""Whether clusters are really apart: any method will also cut one cloud of patients in two."""

from enum import IntEnum
from itertools import combinations

import numpy as np

from decursus._arrays import Bools, Floats, Ints
from decursus.pathways.facts import Facts
from decursus.pathways.matching import Group
from decursus.pathways.profiles import TELLING, Profiles

_STEPS = np.linspace(0, 1, 21)
_BANDWIDTH = 0.1
# Densities between two clusters, over the lower peak. A shallow valley must be beyond chance.
_DEEP, _SHALLOW = 0.45, 0.65
_STANDARD_ERRORS = 3.0
_INVOLVED = 0.6
_DIFFERENT_SHARE = 0.5
_HARDLY_ANY = 0.05
_AGREEING = 0.8
_WITHIN_A_TICK = np.linspace(-0.4, 0.4, 5)


class Border(IntEnum):
    """How surely two clusters are two."""

    NONE = 0
    FAINT = 1
    CLEAR = 2


def weakest_border(facts: Facts, group: Group, labels: Ints, remoteness: Floats) -> Border:
    """Judge every pair of clusters. `remoteness` is each member's mean distance to each."""
    profiles = Profiles(facts, group.weights, labels)
    if profiles.incomplete().any():
        return Border.NONE

    def border(a: int, b: int) -> Border:
        effects, pair = profiles.effects(a, b), (labels == a) | (labels == b)
        different = np.abs(profiles.having[a] - profiles.having[b]) > _DIFFERENT_SHARE

        def has_valley(values: Floats) -> bool:
            rows = pair & np.isfinite(values[:, 0])
            return _has_valley(
                values[rows], labels[rows] == b, group.weights[rows], group.patients[rows]
            )

        involved = np.flatnonzero(effects > _INVOLVED)
        once = np.abs(profiles.counts[[a, b]][:, involved] - 1) < 0.4
        if 1 <= len(involved) <= 2 and once.all() and not different.any():
            # Distances jump where two events swap or one comes a day later, but times need not.
            tick = facts.ticks[involved].max()
            gap = any(map(has_valley, _delays(facts.times[:, involved], tick, pair)))
            return Border.CLEAR if gap else Border.NONE
        extra = np.abs(profiles.counts[a] - profiles.counts[b])
        for column in np.flatnonzero((extra > 1.5) & (effects > TELLING)):
            if has_valley(facts.counts[:, [column]] + _WITHIN_A_TICK):
                return Border.CLEAR
        # A small cluster has no peak of its own beside a large one, but it can have its own event.
        own = (profiles.having[a] < _HARDLY_ANY) & different
        if own.any() and (effects > _AGREEING).sum() >= 2:
            return Border.CLEAR
        if has_valley(remoteness[:, [a]] - remoteness[:, [b]]):
            return Border.CLEAR if (effects > TELLING).sum() >= 2 else Border.FAINT
        return Border.FAINT if different.sum() >= 2 else Border.NONE

    weakest = Border.CLEAR
    for a, b in combinations(np.argsort(-profiles.sizes, kind="stable"), 2):
        if not (weakest := min(weakest, border(a, b))):
            break
    return weakest


def _delays(times: Floats, tick: float, members: Bools) -> list[Floats]:
    """Return one or two types' times and the delay between them, also on a log scale.

    Each is spread over a tick of the clock, so that whole days leave no gaps.
    """
    series = [*times.T, *np.diff(times).T]
    spread = [np.where(members, each, np.nan)[:, None] + tick * _WITHIN_A_TICK for each in series]
    one_sided = [each for each in spread if not ((each <= 0).any() and (each >= 0).any())]
    return spread + [np.log(np.abs(each) + 1e-300) for each in one_sided]


def _has_valley(values: Floats, in_second: Bools, weights: Floats, patients: Ints) -> bool:
    """Whether the density dips between two clusters. Each member has a row of values.

    They must not be fitted to the labels, since a fitted score can make a step of any cut.
    """
    if in_second.all() or not in_second.any():
        return False
    start, end = (
        np.average(values[side].mean(axis=1), weights=weights[side])
        for side in (~in_second, in_second)
    )
    if np.isclose(start, end, atol=0, rtol=1e-12):
        return False
    along = (values - start) / (end - start)
    kernels = np.exp(-0.5 * ((_STEPS[:, None, None] - along) / _BANDWIDTH) ** 2).mean(axis=2)
    density = kernels @ weights
    low = 3 + int(density[3:-3].argmin())
    peaks = [density[: low + 1].argmax(), low + density[low:].argmax()]
    peak = peaks[density[peaks].argmin()]
    error = np.sqrt((kernels[peak] - kernels[low]) ** 2 @ (weights**2 / patients))
    sure = density[peak] - density[low] > _STANDARD_ERRORS * error
    return bool(density[low] <= (_SHALLOW if sure else _DEEP) * density[peak])
