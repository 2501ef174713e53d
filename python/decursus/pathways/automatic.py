"""The default clustering: a Gaussian mixture on similarities to landmarks, in several views."""

from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
from sklearn.metrics import adjusted_rand_score, euclidean_distances

from decursus._arrays import Floats, Ints
from decursus.pathways.embedding import Embedding, aligned_group, embed, linear_rule, side_by_side
from decursus.pathways.facts import facts_of
from decursus.pathways.landmarks import FEWEST_TO_AVERAGE
from decursus.pathways.matching import Group
from decursus.pathways.mixture import Cloud, Mixture
from decursus.pathways.partition import Method, Partition, without_empty_clusters
from decursus.pathways.roles import ORDINARY, Roles, roles_in
from decursus.pathways.rules import Lens, most_probable
from decursus.pathways.search import Search
from decursus.pathways.separation import centres_of, silhouette_between_centres
from decursus.pathways.settings import Settings
from decursus.pathways.views import View, views_of, views_see

_SEARCHED = 1500
# A view is left out if, alone, it tells the clusters apart less than this well, beside the best.
_USEFUL = 0.35


class Automatic(Method):
    """The default method."""

    def __init__(self, group: Group, settings: Settings, roles: Roles | None = None) -> None:
        super().__init__(group, settings)
        self.own_landmarks = len(group) < FEWEST_TO_AVERAGE
        self.roles = roles or roles_in(group, settings)
        self.ignored = self.roles.ignored
        self.embeddings = embed(group, self.roles, settings, own_landmarks=self.own_landmarks)
        self.points = side_by_side(self.embeddings)
        self.weights = group.weights * _trust(self.points, group)
        self.cloud = Cloud(self.points, self.weights)
        sample = np.random.default_rng(settings.seed).permutation(len(group))[:_SEARCHED]
        spaces = [self.points[sample], *(each.points[sample] for each in self.embeddings)]
        facts = facts_of(group.take(sample), self.ignored)
        self.search = Search(spaces[0], self.weights[sample], facts, spaces, settings.seed)

    def partition(self, n_clusters: int) -> Partition:
        """Return the best mixture that the search finds."""
        if self._needs_every_event(n_clusters):
            return self._aligning_all.partition(n_clusters)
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
        views = tuple(each.lens.view for each in embeddings)
        # The gain per added cluster falls, and the silhouette with it, once clusters are cut up.
        gain = max(self.cloud.fit(labels, n_clusters, 1).gain, 0)
        centres = centres_of(self.points, self.weights, labels)[1]
        silhouette = max(silhouette_between_centres(self.points, self.weights, labels, centres), 0)
        return Partition(
            labels,
            clarity,
            views,
            self._shown_in(views),
            linear_rule(embeddings, self.roles.scattered, mixture.slopes, mixture.intercepts)
            if exact
            else None,
            merit=gain * silhouette**0.75 / max(n_clusters - 1, 1) ** 0.45,
            scattered=self.roles.scattered,
        )

    def labels(self, n_clusters: int) -> Ints:
        """Return the search's best as it is, in every view."""
        if self._needs_every_event(n_clusters):
            return self._aligning_all.labels(n_clusters)
        return self.search.best(n_clusters, self.settings.n_jobs).assign(self.points)

    def dissimilarities(self, members: Ints) -> Floats:
        """Return squared distances between coordinates, which is what drop-DTW behaves like."""
        return euclidean_distances(self.points[members], squared=True)

    def _needs_every_event(self, n_clusters: int) -> bool:
        return n_clusters > self.search.distinct and len(self.roles.scattered) > 0

    @cached_property
    def _aligning_all(self) -> "Automatic":
        return Automatic(self.group, self.settings, self.roles.aligning_all())

    def _search(self, n_clusters: int) -> Mixture:
        """Search on a sample, and refit the best to everyone."""
        best = self.search.best(n_clusters, self.settings.n_jobs)
        labels = best.assign(self.points)
        refitted = self.cloud.fit(labels, n_clusters)
        return refitted if refitted.is_full else replace(best, labels=labels)

    @cached_property
    def _view_clouds(self) -> list[Cloud]:
        return [Cloud(each.points, self.weights) for each in self.embeddings]

    def _useful(self, mixture: Mixture) -> list[Embedding]:
        count, labels = len(mixture.shares), mixture.labels
        alone = [cloud.fit(labels, count, 1) for cloud in self._view_clouds]
        agreement = [adjusted_rand_score(labels, each.labels) for each in alone]
        least = min(_USEFUL * max(agreement), max(agreement))
        return list(compress(self.embeddings, [each >= least for each in agreement]))

    def _shown_in(self, views: tuple[View, ...]) -> View:
        """Averages use a wider scale than comparisons do, to keep events whose times vary."""
        offered = [each.lens.view for each in self.embeddings if isinstance(each.lens, Lens)]
        if len(self.ignored) < len(self.roles.scattered):
            # Events that were only counted are still shown, which takes their time scale.
            shown, _ = aligned_group(self.group, self.ignored, self.settings)
            offered = views_of(shown, self.settings.metric)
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
