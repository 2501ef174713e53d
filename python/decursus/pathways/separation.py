"""How well clusters of points stand apart."""

from itertools import combinations, starmap

import numpy as np
from scipy.spatial.distance import cdist

from decursus._arrays import Bools, Floats, Ints
from decursus.pathways.matching import Group
from decursus.pathways.rules import silhouettes

_STEPS = np.linspace(0, 1, 21)
_BANDWIDTH = 0.1
_VALLEY = 0.45
# One event that is missing at random does not make another pathway.
_DIFFERENT_TYPES = 2
_DIFFERENT_SHARE = 0.5


def quality(distances: Floats, group: Group, labels: Ints) -> tuple[float, bool]:
    """From a square matrix, return the mean silhouette and whether the clusters are distinct.

    Two clusters are if a gap lies between them, or if they consist of different events. Slices of
    one cloud of delays are neither.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    membership = (labels[:, None] == np.arange(labels.max() + 1)) * group.weights[:, None]
    membership /= membership.sum(axis=0)
    means = distances @ membership
    score = np.average(silhouettes_of_means(means, group, labels), weights=group.weights)
    having = membership.T @ (group.sequences.counts_of(np.unique(group.sequences.codes)) > 0)

    def are_distinct(a: int, b: int) -> bool:
        if (np.abs(having[a] - having[b]) > _DIFFERENT_SHARE).sum() >= _DIFFERENT_TYPES:
            return True
        pair = np.isin(labels, (a, b))
        # A member alone has no mean distance to its own cluster.
        lead = np.nan_to_num(means[pair, a]) - np.nan_to_num(means[pair, b])
        return _valley(lead, group.weights[pair], labels[pair] == b) < _VALLEY

    return float(score), all(starmap(are_distinct, combinations(range(len(having)), 2)))


def silhouettes_of_means(means: Floats, group: Group, labels: Ints) -> Floats:
    """Take each member's own zero out of its mean distances to the clusters. Return silhouettes."""
    others = 1 - group.weights / group.patients / np.bincount(labels, group.weights)[labels]
    means[np.arange(len(labels)), labels] /= np.where(others > 1e-12, others, np.nan)
    return silhouettes(means, labels)


def silhouette_between_centres(points: Floats, weights: Floats, labels: Ints) -> float:
    """Return the mean silhouette by distance to centres, within the space that they span."""
    membership = (labels == np.arange(labels.max() + 1)[:, None]) * weights
    centres = membership @ points / membership.sum(axis=1, keepdims=True)
    span = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2][
        : len(centres) - 1
    ].T
    distances = cdist(points @ span, centres @ span)
    return float(np.average(silhouettes(distances, labels), weights=weights))


def _valley(lead: Floats, weights: Floats, in_second: Bools) -> float:
    """Return the density between two clusters over that at the lower peak: near 0 across a gap.

    `lead` must not be fitted to the labels, since a fitted score can make a step of any cut.
    """
    start, end = (np.average(lead[side], weights=weights[side]) for side in (~in_second, in_second))
    along = (lead - start) / max(end - start, 1e-12)
    density = np.exp(-0.5 * ((_STEPS[:, None] - along) / _BANDWIDTH) ** 2) @ weights
    low = 3 + int(density[3:-3].argmin())
    peak = min(density[: low + 1].max(), density[low:].max())
    return density[low] / peak if peak else 0.0
