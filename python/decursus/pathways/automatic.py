"""The default clustering: a Gaussian mixture on similarities to landmarks, in several views."""

from dataclasses import replace

import numpy as np
from scipy.special import entr
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from decursus._arrays import Floats, Ints
from decursus._parallel import check_interrupted, run_blocks, thread_pools
from decursus.pathways.embedding import Embedding, embed, linear_rule
from decursus.pathways.landmarks import FEWEST_TO_AVERAGE
from decursus.pathways.matching import Group
from decursus.pathways.mixture import Cloud, Mixture
from decursus.pathways.partition import Method, Partition, Settings, without_empty_clusters
from decursus.pathways.rules import most_probable
from decursus.pathways.separation import shallowest_valley, silhouette_between_centres
from decursus.pathways.views import View

_SEARCHED = 1500
_MOST_EXTRA_PIECES = 30
# A view is left out if the clusters gain less in it than this share of their gain in the best.
_USEFUL = 0.35
_VALLEY = 0.6
# Only the most extreme few in a hundred can be outliers: more are a cluster.
_ORDINARY = 0.96


class Automatic(Method):
    """The default method."""

    def __init__(self, group: Group, settings: Settings) -> None:
        super().__init__(group, settings)
        self.own_landmarks = len(group) < FEWEST_TO_AVERAGE
        self.embeddings = embed(group, settings, own_landmarks=self.own_landmarks)
        self.points = _side_by_side(self.embeddings)
        self.weights = group.weights * _trust(self.points, group)
        self.cloud = Cloud(self.points, self.weights)
        self.searched = np.random.default_rng(settings.seed).permutation(len(group))

    def partition(self, n_clusters: int) -> Partition:
        """Return the best mixture that the search finds."""
        mixture, embeddings, points = self._search(n_clusters), self.embeddings, self.points
        if n_clusters > 1 and len(useful := self._useful(mixture)) < len(embeddings):
            simpler = Cloud(_side_by_side(useful), self.weights).fit(mixture.labels, n_clusters)
            if _is_full(simpler):
                mixture, embeddings, points = simpler, useful, _side_by_side(useful)
        scores = points @ mixture.slopes + mixture.intercepts
        likeliest, clarity = most_probable(scores)
        labels = without_empty_clusters(likeliest, -clarity, n_clusters)
        exact = not self.own_landmarks and (labels == likeliest).all()
        views = tuple(each.view for each in embeddings)
        # The gain per added cluster falls, and the silhouette with it, once clusters are cut up.
        gain = max(self.cloud.fit(labels, n_clusters, 1).gain, 0)
        silhouette = max(silhouette_between_centres(self.points, self.weights, labels), 0)
        return Partition(
            labels,
            clarity,
            views,
            self._shown_in(views),
            linear_rule(embeddings, mixture.slopes, mixture.intercepts) if exact else None,
            merit=gain * silhouette**0.75 / max(n_clusters - 1, 1) ** 0.45,
            separated=shallowest_valley(scores, self.weights, labels) < _VALLEY,
        )

    def dissimilarities(self, members: Ints) -> Floats:
        """Return squared distances between coordinates, which is what drop-DTW behaves like."""
        return euclidean_distances(self.points[members], squared=True)

    def _search(self, n_clusters: int) -> Mixture:
        """Start mixtures from each view and from all together, on a sample. Refit the best."""
        sample = self.searched[: max(_SEARCHED, 20 * n_clusters)]
        points, weights = self.points[sample], self.weights[sample]
        cloud = Cloud(points, weights)

        def rated_mixtures(space: Floats) -> list[tuple[float, Mixture]]:
            starts = _starts(cloud, space[sample], n_clusters, self.settings.seed)
            return [
                (_rating(each, points, weights), each)
                for each in (cloud.fit(start, n_clusters) for start in starts)
            ]

        spaces = [self.points, *(each.points for each in self.embeddings)]
        found = run_blocks(rated_mixtures, spaces, self.settings.n_jobs, "Clustering")
        _, best = max((each for rated in found for each in rated), key=lambda each: each[0])
        labels = (self.points @ best.slopes + best.intercepts).argmax(axis=1)
        refitted = self.cloud.fit(labels, n_clusters)
        return refitted if _is_full(refitted) else replace(best, labels=labels)

    def _useful(self, mixture: Mixture) -> list[Embedding]:
        gains = [
            Cloud(each.points, self.weights).fit(mixture.labels, len(mixture.shares), 1).gain
            for each in self.embeddings
        ]
        least = min(_USEFUL * max(gains), max(gains))
        return [each for each, gain in zip(self.embeddings, gains, strict=True) if gain >= least]

    def _shown_in(self, views: tuple[View, ...]) -> View:
        """Averages use a wider scale than comparisons do, to keep events whose times vary."""
        offered = [each.view for each in self.embeddings]
        if offered[-1].sees != "both" or all(view.sees != "timing" for view in views):
            return offered[0]
        view = offered[-1]
        if self.settings.metric.time_scale is not None:
            return view
        return replace(view, metric=replace(view.metric, time_scale=2 * view.metric.scale))


def _side_by_side(embeddings: list[Embedding]) -> Floats:
    return np.hstack([each.points for each in embeddings])


def _trust(points: Floats, group: Group) -> Floats:
    """Return weights that keep a few remote or very long records from claiming a cluster."""

    def within(values: Floats, usual_level: float, multiple: float) -> Floats:
        usual, ordinary = np.quantile(
            values, [usual_level, _ORDINARY], weights=group.weights, method="inverted_cdf"
        )
        limit = max(multiple * usual, ordinary, 1e-9)
        return (limit / np.maximum(values, limit)) ** 2

    lengths = (group.sequences.lengths + 1).astype(np.float64)
    return within((points**2).sum(axis=1), 0.5, 2.5) * within(lengths, 0.75, 3)


def _starts(cloud: Cloud, space: Floats, n_clusters: int, seed: int) -> list[Ints]:
    """K-means finds large, close clusters. Many pieces, merged, find the small ones."""
    distinct = len(np.unique((space @ np.cos(np.arange(space.shape[1]))).round(5)))

    def k_means(count: int, iterations: int) -> Ints:
        check_interrupted()
        model = KMeans(min(count, distinct), n_init=1, max_iter=iterations, random_state=seed)
        # On several threads, its sums would depend on which finishes first.
        with thread_pools().limit(limits=1, user_api="openmp"):
            return model.fit(space, sample_weight=cloud.weights).labels_

    pieces = k_means(n_clusters + min(4 * n_clusters, _MOST_EXTRA_PIECES), 5)
    halves = cloud.fit(cloud.merged(pieces, 2 * n_clusters), 2 * n_clusters, 8).labels
    return [cloud.merged(each, n_clusters) for each in (k_means(n_clusters, 20), pieces, halves)]


def _is_full(mixture: Mixture) -> bool:
    return bool(np.bincount(mixture.labels, minlength=len(mixture.shares)).all())


def _rating(mixture: Mixture, points: Floats, weights: Floats) -> float:
    """Likelihood alone would set apart the few who miss one event, or halve a wide cluster.

    The entropy of the sizes counts against the first, and the silhouette against the second.
    """
    if not _is_full(mixture):
        return -100.0 + len(np.unique(mixture.labels)) / len(mixture.shares)
    silhouette = silhouette_between_centres(points, weights, mixture.labels)
    return mixture.gain + 0.55 * entr(mixture.shares).sum() + 2 * silhouette
