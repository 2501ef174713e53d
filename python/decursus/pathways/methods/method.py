"""What every clustering method can do, beside making clusters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from decursus._arrays import Floats, Ints
from decursus.pathways.assign import Classifier, silhouettes
from decursus.pathways.distance import rectangular
from decursus.pathways.matching import Group
from decursus.pathways.methods.base import Candidate, Labelling, Settings, without_empty_clusters
from decursus.pathways.methods.embedding import Space, embed
from decursus.pathways.methods.gaussian import MixtureFit, Search, Whitened
from decursus.pathways.methods.screening import TypeWeights
from decursus.pathways.n_clusters import Level, without_strays
from decursus.pathways.separation import Separation
from decursus.pathways.stability import Resample, drawn, subsample
from decursus.pathways.views import View

_RESAMPLED, _RESAMPLED_EVENTS = 600, 30_000
_COMPARED = 32


class Method(ABC):
    """Prepared once for a group, and then asked for any number of clusters.

    Clusters are judged on a `sample` of the group, which has its members `judged`.
    """

    judged_on = 1000
    resamples = 5
    search: type[Search] | None = None
    """Splits a cluster into subgroups, for a method whose classifier is linear in `space`."""

    def __init__(self, group: Group, settings: Settings) -> None:
        self.group, self.settings = group, settings
        self.sample, self.judged = subsample(group, self.judged_on, settings.seed)

    @abstractmethod
    def labelling(self, n_clusters: int) -> Labelling:
        """Return the group in this many clusters."""

    def labels(self, n_clusters: int) -> Ints:
        """Return only the clusters, for a method that can find them more cheaply."""
        return self.labelling(n_clusters).labels

    @property
    def distinct(self) -> int:
        """The most clusters that the method can tell apart."""
        return len(self.group)

    @cached_property
    def space(self) -> Space:
        """The coordinates in which splits are judged."""
        return embed(self.group, TypeWeights.equal(self.group.sequences.n_types), self.settings)

    @property
    def trust(self) -> Floats:
        """Factors for the members' weights in a search."""
        return np.ones(len(self.group))

    @cached_property
    def separation(self) -> Separation:
        """What judges the splits of the sample."""
        return Separation(self.space.take(self.sample, self.judged), self.trust[self.judged])

    @cached_property
    def whitened(self) -> Whitened:
        """The sample, as a search takes it."""
        weights = self.sample.weights * self.trust[self.judged]
        return Whitened.of(self.separation.points, weights, self.space.starts)

    def hinted(self, n_clusters: int, resamples: list[Resample]) -> Labelling:
        """As `labelling`, for a method that can also start from what resamples have found."""
        return self.labelling(n_clusters)

    def candidates(self, counts: Sequence[int], resamples: list[Resample]) -> dict[int, Candidate]:
        """Return the sample's clusters for each number, with the silhouette as their merit."""
        sample, found = self.sample, {}
        metric = sample.metric.compiled()
        distances = rectangular(metric, sample.sequences, sample.sequences, self.settings.n_jobs)
        for count in counts:
            labels = np.unique(self.labels(count)[self.judged], return_inverse=True)[1]
            membership = (labels[:, None] == np.arange(labels.max() + 1)) * sample.weights[:, None]
            means = distances @ (membership / membership.sum(axis=0))
            mean = float(np.average(_silhouettes(means, sample, labels), weights=sample.weights))
            found[count] = Candidate(labels, mean, mean)
        return found

    def labelling_at(self, level: Level) -> Labelling:
        """Return the whole group at a level that was chosen on the sample."""
        own = self.labelling(level.tried)
        if level.count == level.tried:
            return own
        labels = without_strays(own.labels, self.space.points, self.group.weighed)
        shared = np.zeros((labels.max() + 1, level.count))
        np.add.at(shared, (labels[self.judged], level.labels), 1)
        return self._measured(np.unique(shared.argmax(axis=1), return_inverse=True)[1][labels])

    def resampled(self, counts: Sequence[int], rng: np.random.Generator) -> Resample:
        """Cluster a bootstrap sample afresh. Return the sample's labels, or -1, for each number."""
        affordable = _RESAMPLED_EVENTS // max(int(self.sample.sequences.lengths.mean()), 1)
        members, weights = drawn(self.sample, rng, np.clip(affordable, _RESAMPLED // 2, _RESAMPLED))
        patients = np.rint(weights * (self.sample.stands_for / self.sample.weights)[members])
        group = replace(self.sample.take(members), weights=weights, patients=patients.astype(int))
        fresh = type(self)(group, replace(self.settings, seed=int(rng.integers(2**31)), n_jobs=1))
        found = {count: np.full(len(self.sample), -1) for count in counts}
        for count, labels in found.items():
            labels[members] = fresh.labels(min(count, len(group)))
        return found

    def _measured(self, labels: Ints) -> Labelling:
        """Score the members by their mean distances to a few of each cluster."""
        rng, metric = np.random.default_rng(self.settings.seed), self.group.metric.compiled()
        means, view = np.empty((len(labels), labels.max() + 1)), View("both", self.group.metric)
        for cluster in range(means.shape[1]):
            sample = self.group.take(np.flatnonzero(labels == cluster)).sample(_COMPARED, rng)
            distances = rectangular(metric, self.group.sequences, sample.sequences)
            means[:, cluster] = np.average(distances, axis=1, weights=sample.weights)
        clarity = _silhouettes(means.copy(), self.group, labels)
        return Labelling(labels, -means, (view,), view, silhouettes=clarity)


def placed_by(fit: MixtureFit, space: Space) -> tuple[Ints, Floats, Classifier | None]:
    """Return everyone's label and scores, and the classifier if it leaves none empty."""
    scores = fit.scores(space.points)
    likeliest = scores.argmax(axis=1)
    labels = without_empty_clusters(likeliest, (space.points**2).sum(axis=1), scores.shape[1])
    faithful = np.array_equal(labels, likeliest)
    return labels, scores, space.classifier(fit.slopes, fit.intercepts) if faithful else None


def _silhouettes(means: Floats, group: Group, labels: Ints) -> Floats:
    """Take each member's own zero out of its mean distances to the clusters. Return silhouettes."""
    others = 1 - group.weights / group.patients / np.bincount(labels, group.weights)[labels]
    means[np.arange(len(labels)), labels] /= np.where(others > 1e-12, others, np.nan)
    return silhouettes(means, labels)
