"""How clusters differ, type by type."""

import numpy as np

from decursus._arrays import Bools, Floats, Ints
from decursus.pathways.facts import Facts

# Effects are differences in standard deviations. One of this size tells two clusters apart.
TELLING = 1.0
# How far a mean count can be from a whole number that it stands for.
ABOUT = 0.4
_COMMON = 0.3
_MOST_MISSED = 0.3


class Profiles:
    """By cluster and type: the mean count, the share who have it, and how late it comes."""

    def __init__(self, facts: Facts, weights: Floats, labels: Ints) -> None:
        self.facts, self.weights, self.labels = facts, weights, labels
        membership = (labels == np.arange(labels.max() + 1)[:, None]) * weights
        self.sizes = membership.sum(axis=1)
        membership /= self.sizes[:, None]
        roots = np.sqrt(facts.counts)
        self.counts, self.having = membership @ facts.counts, membership @ (facts.counts > 0)
        self._roots = membership @ roots
        late, having = facts.timing[0] / np.maximum(roots, 1), np.maximum(self.having, 1e-9)
        self._late = membership @ late / having
        self._ends = membership @ facts.ends
        # The floors keep an effect finite where all members are alike.
        self._root_variances = self.counts - self._roots**2 + 0.01
        self._late_variances = membership @ late**2 / having - self._late**2 + 0.02
        self._end_variances = membership @ facts.ends**2 - self._ends**2 + 0.002

    def end_effect(self, a: int, b: int) -> float:
        """Return how much later the records of `b` end than those of `a`."""
        return float((self._ends[b] - self._ends[a]) / np.sqrt(self._end_variances[[a, b]].mean()))

    def effects(self, a: int, b: int) -> Floats:
        """Return how far each type, by its count or by its timing, sets two clusters apart."""

        def effect(means: Floats, variances: Floats) -> Floats:
            return np.abs(means[a] - means[b]) / np.sqrt((variances[a] + variances[b]) / 2)

        common = np.minimum(self.having[a], self.having[b]) > _COMMON
        by_time = effect(self._late, self._late_variances) * common
        return np.maximum(effect(self._roots, self._root_variances), by_time)

    def incomplete(self) -> Bools:
        """Return which clusters are only a larger one's patients with one event unrecorded.

        They lack one event, differ in nothing else, and are not far more than lack any other.
        """
        found = np.zeros(len(self.sizes), dtype=bool)
        for whole, size in enumerate(self.sizes):
            lacks_one = np.abs(self.counts[whole] - self.counts - 1) < ABOUT
            lacking = {}
            for other in np.flatnonzero(lacks_one.any(axis=1) & (self.sizes < size)).tolist():
                effects = self.effects(whole, other)
                if lacks_one[other, effects.argmax()] and (effects > TELLING).sum() <= 1:
                    lacking[other] = effects.argmax()
            if lacking:
                members = np.isin(self.labels, [whole, *lacking])
                counts, weights = self.facts.counts[members], self.weights[members]
                usual = self.counts[whole].round()
                missed = np.average(counts < usual, axis=0, weights=weights) / usual.clip(1)
                for other, lacked in lacking.items():
                    rates = missed[(usual > 0) & (np.arange(len(usual)) != lacked)]
                    most = min(3 * np.quantile(rates, 0.75), _MOST_MISSED) if len(rates) else 0
                    found[other] |= self.sizes[other] < most * (size + self.sizes[other])
        return found
