"""What every clustering method provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs
from decursus.pathways import matrices
from decursus.pathways.matching import Group
from decursus.pathways.metric import DropDTW
from decursus.pathways.rules import Rule
from decursus.pathways.sequences import Sequences
from decursus.pathways.views import View


@dataclass(frozen=True)
class Settings:
    """The user's choices. `metric` is as given, perhaps without a time scale."""

    method: str
    metric: DropDTW
    averaging: str
    n_init: int
    keep_medoids: bool
    seed: int
    n_jobs: Jobs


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


class Method(ABC):
    """Prepared once for a group, and then asked for any number of clusters."""

    def __init__(self, group: Group, settings: Settings) -> None:
        self.group, self.settings = group, settings

    @abstractmethod
    def partition(self, n_clusters: int) -> Partition:
        """Return the group in this many clusters."""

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
