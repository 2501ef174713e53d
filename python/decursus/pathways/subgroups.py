"""The variants of a pathway: splitting one cluster again."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from decursus._arrays import Bools, Floats, Ints
from decursus.pathways.methods.embedding import Space
from decursus.pathways.methods.gaussian import Search, Whitened
from decursus.pathways.separation import Kind, Separation, Split
from decursus.pathways.stability import DISSOLVED, STABLE, drawn, recurrence, subsample

_MOST = 5
_FEWEST_PATIENTS, _FEWEST_IN_ONE = 40, 20
_LEAST_SHARE, _LEAST_MERIT = 0.05, 0.1
_SEARCHED, _AXES, _PIECES, _RESAMPLES = 600, 32, 12, 4


@dataclass(frozen=True, eq=False)
class Subgroups:
    """One cluster's subgroups, largest first. A patient joins the one with the highest score."""

    slopes: Floats
    intercepts: Floats
    stability: Floats
    splits: list[Split]


def subgroups_of(
    searching: type[Search], space: Space, trust: Floats, members: Ints, seed: int
) -> Subgroups | None:
    """Return the stable split of these members that shows the most, if there is any.

    Each split counts 1, but for those that cut a continuum. Events can rival each other, so a
    subgroup may recur in a resample at any number of subgroups.
    """
    cluster = space.group.take(members)
    if cluster.weighed.sum() < _FEWEST_PATIENTS:
        return None
    sample, chosen = subsample(cluster, _SEARCHED, seed)
    own, trust = space.take(sample, members[chosen]), trust[members[chosen]]
    separation, counts = Separation(own, trust, whole=False), range(2, min(_MOST, own.distinct) + 1)
    whitened = Whitened.of(separation.points, sample.weights * trust, own.starts, _AXES)
    search, hints = (
        searching(whitened, seed, _PIECES),
        _by_events(separation.telling, sample.weights),
    )
    fits = [search.fits(count)[0] for count in counts]
    fits += [search.refitted(hint, hint.max() + 1) for hint in hints]
    options, everyone = [], space.points[members]
    for fit in fits:
        sizes = np.bincount(fit.labels(everyone), cluster.weighed)
        # The members of a small part join the next likeliest.
        kept = np.argsort(-sizes, kind="stable")
        kept = kept[sizes[kept] >= max(_LEAST_SHARE * sizes.sum(), _FEWEST_IN_ONE)]
        if len(kept) > 1 and fit.merit >= _LEAST_MERIT:
            fit = replace(fit, slopes=fit.slopes[:, kept], intercepts=fit.intercepts[kept])
            splits = separation.splits(labels := fit.labels(separation.points))
            shown = sum(search.continuum if s.kind == Kind.CONTINUUM else 1 for s in splits)
            options += [(shown, fit, labels, splits)] * (
                shown >= -1 and len(splits) + 1 == len(kept)
            )

    @cache
    def resamples() -> list[list[Ints]]:
        found = []
        for rng in np.random.default_rng(seed).spawn(_RESAMPLES):
            rows, weights = drawn(sample, rng, _SEARCHED)
            points = whitened.resampled(rows, weights * trust[rows])
            fresh = searching(points, int(rng.integers(2**31)), _PIECES)
            starts = {hint.max() + 1: [hint[rows]] for hint in hints}
            best = (fresh.fits(count, starts.get(count, []), 1)[0] for count in counts)
            found.append([fit.labels(separation.points) for fit in best])
        return found

    for _, fit, labels, splits in sorted(options, key=lambda each: (-each[0], -each[1].merit)):
        stability = recurrence(labels, sample.weights, resamples())
        if stability.mean() >= STABLE and stability.min() >= DISSOLVED:
            return Subgroups(fit.slopes, fit.intercepts, stability, splits)
    return None


def _by_events(telling: Bools, weights: Floats) -> list[Ints]:
    """Return labels to start from, by the one, two or more most telling events.

    A search by distance easily misses those who had one rare event but are otherwise unalike.
    """
    hints = []
    for count in range(1, min(telling.shape[1] + 1, _MOST)):
        # A patient goes with the rarest of these that they have.
        rarest_last = np.argsort(-(weights @ telling[:, :count]), kind="stable")
        hints.append((telling[:, rarest_last] * np.arange(1, count + 1)).max(axis=1))
    return hints
