"""The default clustering: a Gaussian mixture on similarities to landmarks, in several views."""

from dataclasses import replace
from itertools import compress

import numpy as np
from sklearn.metrics import adjusted_rand_score, euclidean_distances

from decursus._arrays import Floats, Ints
from decursus.pathways.embedding import Embedding, embed, linear_rule, side_by_side
from decursus.pathways.landmarks import FEWEST_TO_AVERAGE
from decursus.pathways.matching import Group
from decursus.pathways.mixture import Cloud, Mixture
from decursus.pathways.partition import Method, Partition, Settings, without_empty_clusters
from decursus.pathways.rules import most_probable
from decursus.pathways.search import Search
from decursus.pathways.separation import silhouette_between_centres
from decursus.pathways.views import ORDINARY, View, views_see

_SEARCHED = 1500
# A view is left out if, alone, it tells the clusters apart less than this well, beside the best.
_USEFUL = 0.35


class Automatic(Method):
    """The default method."""

    def __init__(self, group: Group, settings: Settings) -> None:
        super().__init__(group, settings)
        self.own_landmarks = len(group) < FEWEST_TO_AVERAGE
        self.embeddings = embed(group, settings, own_landmarks=self.own_landmarks)
        self.points = side_by_side(self.embeddings)
        self.weights = group.weights * _trust(self.points, group)
        self.cloud = Cloud(self.points, self.weights)
        sample = np.random.default_rng(settings.seed).permutation(len(group))[:_SEARCHED]
        spaces = [self.points[sample], *(each.points[sample] for each in self.embeddings)]
        self.search = Search(spaces[0], self.weights[sample], spaces, settings.seed)

    def partition(self, n_clusters: int) -> Partition:
        """Return the best mixture that the search finds."""
        mixture, embeddings, points = self._search(n_clusters), self.embeddings, self.points
        if n_clusters > 1 and len(useful := self._useful(mixture)) < len(embeddings):
            fewer = side_by_side(useful)
            simpler = Cloud(fewer, self.weights).fit(mixture.labels, n_clusters)
            if simpler.is_full:
                mixture, embeddings, points = simpler, useful, fewer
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
        )

    def dissimilarities(self, members: Ints) -> Floats:
        """Return squared distances between coordinates, which is what drop-DTW behaves like."""
        return euclidean_distances(self.points[members], squared=True)

    def _search(self, n_clusters: int) -> Mixture:
        """Search on a sample, and refit the best to everyone."""
        best = self.search.best(n_clusters, self.settings.n_jobs)
        labels = (self.points @ best.slopes + best.intercepts).argmax(axis=1)
        refitted = self.cloud.fit(labels, n_clusters)
        return refitted if refitted.is_full else replace(best, labels=labels)

    def _useful(self, mixture: Mixture) -> list[Embedding]:
        count, labels = len(mixture.shares), mixture.labels
        alone = [Cloud(each.points, self.weights).fit(labels, count, 1) for each in self.embeddings]
        agreement = [adjusted_rand_score(labels, each.labels) for each in alone]
        least = min(_USEFUL * max(agreement), max(agreement))
        return list(compress(self.embeddings, [each >= least for each in agreement]))

    def _shown_in(self, views: tuple[View, ...]) -> View:
        """Averages use a wider scale than comparisons do, to keep events whose times vary."""
        offered = [each.view for each in self.embeddings]
        if offered[-1].sees != "both" or views_see(views) == "order":
            return offered[0]
        view = offered[-1]
        if self.settings.metric.time_scale is not None:
            return view
        return replace(view, metric=replace(view.metric, time_scale=2 * view.metric.scale))


def _trust(points: Floats, group: Group) -> Floats:
    """Return weights that keep a few remote or very long records from claiming a cluster."""

    def within(values: Floats, usual_level: float, multiple: float) -> Floats:
        usual, ordinary = np.quantile(
            values, [usual_level, ORDINARY], weights=group.weights, method="inverted_cdf"
        )
        limit = max(multiple * usual, ordinary, 1e-9)
        return (limit / np.maximum(values, limit)) ** 2

    lengths = (group.sequences.without_duplicates().lengths + 1).astype(np.float64)
    return within((points**2).sum(axis=1), 0.5, 2.5) * within(lengths, 0.75, 3)
