"""What every clustering method provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from decursus._arrays import Codes, Floats, Ints
from decursus.pathways import matrices
from decursus.pathways.facts import NO_CODES
from decursus.pathways.matching import Group
from decursus.pathways.rules import Rule
from decursus.pathways.sequences import Sequences
from decursus.pathways.settings import Settings
from decursus.pathways.views import View


@dataclass(frozen=True, eq=False)
class Partition:
    """A group's members in clusters that count from 0, none of them empty."""

    labels: Ints
    clarity: Floats
    views: tuple[View, ...]
    """How patients were compared."""
    shown_in: View
    """The view in which the clusters are averaged."""
    rule: Rule | None = None
    """Gives these labels. None where only patients' own sequences could."""
    centres: Sequences | None = None
    """The averages to show, where the method has its own."""
    merit: float | None = None
    """Chooses among numbers of clusters, where the method knows better than the silhouette."""
    scattered: Codes = field(default_factory=lambda: NO_CODES)
    """The event types whose times were ignored."""


class Method(ABC):
    """Prepared once for a group, and then asked for any number of clusters."""

    ignored: Codes = NO_CODES
    """The event types that play no part."""

    def __init__(self, group: Group, settings: Settings) -> None:
        self.group, self.settings = group, settings

    @abstractmethod
    def partition(self, n_clusters: int) -> Partition:
        """Return the group in this many clusters."""

    def labels(self, n_clusters: int) -> Ints:
        """Return only the clusters, for a method that can find them more cheaply."""
        return self.partition(n_clusters).labels

    def dissimilarities(self, members: Ints) -> Floats:
        """Return the square matrix of these members, as the method sees them."""
        sequences = self.group.sequences.take(members)
        metric = self.group.metric.compiled()
        return matrices.rectangular(metric, sequences, sequences, self.settings.n_jobs)


def without_empty_clusters(labels: Ints, misfit: Floats, n_clusters: int) -> Ints:
    """Give each empty cluster the worst-fitting member that another cluster can spare."""
    labels = labels.copy()
    for empty in np.flatnonzero(np.bincount(labels, minlength=n_clusters) == 0):
        spare = np.bincount(labels)[labels] > 1
        labels[np.where(spare, misfit, -np.inf).argmax()] = empty
    return labels
