"""Looks for the best mixture from many starts."""

import numpy as np
from scipy.special import entr
from sklearn import config_context
from sklearn.cluster import KMeans, kmeans_plusplus

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs, check_interrupted, run_blocks, thread_pools
from decursus.pathways.mixture import Cloud, Mixture
from decursus.pathways.separation import silhouette_between_centres


class Search:
    """Starts mixtures on `points` from each of `spaces`: other coordinates of the same patients."""

    def __init__(self, points: Floats, weights: Floats, spaces: list[Floats], seed: int) -> None:
        self.points, self.cloud = points, Cloud(points, weights)
        self.spaces = [_Space(space, self.cloud.weights, seed) for space in spaces]

    def best(self, n_clusters: int, n_jobs: Jobs) -> Mixture:
        """Return the mixture with the highest rating."""

        def rated_from(space: _Space) -> list[tuple[float, Mixture]]:
            fits = [self.cloud.fit(start, n_clusters) for start in self._starts(space, n_clusters)]
            return [(self._rating(mixture), mixture) for mixture in fits]

        found = run_blocks(rated_from, self.spaces, n_jobs, "Clustering")
        return max((each for rated in found for each in rated), key=lambda each: each[0])[1]

    def _starts(self, space: "_Space", n_clusters: int) -> list[Ints]:
        """K-means finds large, close clusters. Many pieces, merged, find the small ones."""
        cloud = self.cloud
        seeds, pieces = space.pieces(25 if n_clusters <= 5 else max(n_clusters + 30, 40))
        halves = cloud.fit(cloud.merged(pieces, 2 * n_clusters), 2 * n_clusters, 8).labels
        whole = space.k_means(seeds[:n_clusters], 20)
        return [cloud.merged(each, n_clusters) for each in (whole, pieces, halves)]

    def _rating(self, mixture: Mixture) -> float:
        """Likelihood alone would set apart the few who miss one event, or halve a wide cluster.

        The entropy of the sizes and the variance explained count against the first, and the
        silhouette against the second.
        """
        if not mixture.is_full:
            return -100.0 + len(np.unique(mixture.labels)) / len(mixture.shares)
        cloud = self.cloud
        silhouette = silhouette_between_centres(self.points, cloud.weights, mixture.labels)
        membership = (mixture.labels == np.arange(len(mixture.shares))[:, None]) * cloud.weights
        shares = membership.sum(axis=1)
        between = shares @ ((membership @ self.points / shares[:, None] - cloud.mean) ** 2).sum(1)
        explained = between / cloud.variance
        return mixture.gain + entr(mixture.shares).sum() + 4 * silhouette + 2 * explained


class _Space:
    def __init__(self, points: Floats, weights: Floats, seed: int) -> None:
        self.points, self.weights, self.seed = points, weights, seed
        self.distinct = len(np.unique((points @ np.cos(np.arange(points.shape[1]))).round(5)))
        self._pieces: dict[int, tuple[Floats, Ints]] = {}

    def pieces(self, count: int) -> tuple[Floats, Ints]:
        """Return k-means++ seeds and their pieces, which several numbers of clusters share."""
        if count not in self._pieces:
            with config_context(assume_finite=True):
                seeds, _ = kmeans_plusplus(
                    self.points,
                    min(count, self.distinct),
                    sample_weight=self.weights,
                    random_state=self.seed,
                )
            self._pieces[count] = seeds, self.k_means(seeds, 5)
        return self._pieces[count]

    def k_means(self, seeds: Floats, iterations: int) -> Ints:
        check_interrupted()
        model = KMeans(len(seeds), init=seeds, max_iter=iterations, tol=0)
        # On several threads, its sums would depend on which finishes first.
        with thread_pools().limit(limits=1, user_api="openmp"), config_context(assume_finite=True):
            return model.fit(self.points, sample_weight=self.weights).labels_
