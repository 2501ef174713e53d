"""Looks for the best mixture from many starts."""

from itertools import chain

import numpy as np
from scipy.special import entr
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs, check_interrupted, run_blocks
from decursus.pathways.facts import Facts
from decursus.pathways.mixture import Cloud, Mixture
from decursus.pathways.profiles import Profiles
from decursus.pathways.separation import centres_of, silhouette_between_centres

# What a cluster costs in the rating if it only lacks one event of another.
_INCOMPLETE = 0.5


class Search:
    """Starts mixtures on `points` from each of `spaces`: other coordinates of the same patients."""

    def __init__(
        self, points: Floats, weights: Floats, facts: Facts, spaces: list[Floats], seed: int
    ) -> None:
        self.points, self.cloud, self.facts = points, Cloud(points, weights), facts
        self.spaces = [_Space(space, self.cloud, seed) for space in spaces]

    @property
    def distinct(self) -> int:
        """How many of the points differ."""
        return self.spaces[0].distinct

    def best(self, n_clusters: int, n_jobs: Jobs) -> Mixture:
        """Return the mixture with the highest rating."""

        def rated_from(space: _Space) -> list[tuple[float, Mixture]]:
            fits = [self.cloud.fit(start, n_clusters) for start in space.starts(n_clusters)]
            return [(self._rating(mixture), mixture) for mixture in fits]

        found = chain.from_iterable(run_blocks(rated_from, self.spaces, n_jobs, "Clustering"))
        ranked = sorted(found, key=lambda each: -each[0])
        most, best = -np.inf, ranked[0][1]
        for rating, mixture in ranked:
            if rating <= most or not mixture.is_full:
                break
            profiles = Profiles(self.facts, self.cloud.weights, mixture.labels)
            if (rating := rating - _INCOMPLETE * profiles.incomplete().sum()) > most:
                most, best = rating, mixture
        return best

    def _rating(self, mixture: Mixture) -> float:
        """Likelihood alone would set apart the few who miss one event, or halve a wide cluster.

        The entropy of the sizes and the variance explained count against the first, and the
        silhouette against the second.
        """
        if not mixture.is_full:
            return -100.0 + len(np.unique(mixture.labels)) / len(mixture.shares)
        cloud = self.cloud
        shares, centres = centres_of(self.points, cloud.weights, mixture.labels)
        silhouette = silhouette_between_centres(self.points, cloud.weights, mixture.labels, centres)
        explained = shares @ ((centres - cloud.mean) ** 2).sum(axis=1) / cloud.variance
        return mixture.gain + entr(mixture.shares).sum() + 4 * silhouette + 2 * explained


class _Space:
    def __init__(self, points: Floats, cloud: Cloud, seed: int) -> None:
        self.points, self.cloud, self.seed = points, cloud, seed
        self.distinct = len(np.unique((points @ np.cos(np.arange(points.shape[1]))).round(5)))
        self._pieces: dict[int, tuple[Floats, Ints]] = {}

    def starts(self, n_clusters: int) -> list[Ints]:
        """K-means finds large, close clusters. Many pieces, merged, find the small ones."""
        seeds, levels = self._merged_pieces(25 if n_clusters <= 5 else max(n_clusters + 30, 40))
        halves = self.cloud.fit(levels[: 2 * n_clusters][-1], 2 * n_clusters, 8).labels
        whole = self._k_means(seeds[:n_clusters], 20)
        return [whole, levels[:n_clusters][-1], self.cloud.mergers(halves, n_clusters)[0]]

    def _merged_pieces(self, count: int) -> tuple[Floats, Ints]:
        """Return k-means++ seeds and their pieces' mergers, which numbers of clusters share."""
        if count not in self._pieces:
            with config_context(assume_finite=True):
                seeds, _ = kmeans_plusplus(
                    self.points,
                    min(count, self.distinct),
                    sample_weight=self.cloud.weights,
                    random_state=self.seed,
                )
            self._pieces[count] = seeds, self.cloud.mergers(self._k_means(seeds, 5), 1)
        return self._pieces[count]

    def _k_means(self, seeds: Floats, iterations: int) -> Ints:
        """Lloyd's steps. scikit-learn's checks take longer than these, on hundreds of starts."""
        check_interrupted()
        centres, labels = seeds, np.empty(0, np.int64)
        for _ in range(iterations + 1):
            before, labels = labels, (self.points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
            if np.array_equal(before, labels):
                break
            centres = centres_of(self.points, self.cloud.weights, labels)[1]
        return labels
