"""How well clusters of points stand apart."""

import numpy as np
from scipy.spatial.distance import cdist

from decursus._arrays import Floats, Ints
from decursus.pathways.matching import Group
from decursus.pathways.rules import silhouettes

_STEPS = np.linspace(0, 1, 21)
_BANDWIDTH = 0.1
_VALLEY = 0.6


def quality(distances: Floats, group: Group, labels: Ints) -> tuple[float, bool]:
    """From a square matrix, return the mean silhouette and whether the clusters are separated."""
    labels = np.unique(labels, return_inverse=True)[1]
    membership = (labels[:, None] == np.arange(labels.max() + 1)) * group.weights[:, None]
    means = distances @ membership / membership.sum(axis=0)
    score = np.average(silhouettes_of_means(means, group, labels), weights=group.weights)
    # A member alone has no mean distance to its own cluster.
    return float(score), are_separated(-np.nan_to_num(means), group.weights, labels)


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


def are_separated(scores: Floats, weights: Floats, labels: Ints) -> bool:
    """Whether the density dips between every two clusters, along the difference of their scores.

    Over the lower peak, it is near 0 across a gap, and 1 where one cloud was cut in two.
    """
    worst = 0.0
    for a, b in zip(*np.triu_indices(scores.shape[1], 1), strict=True):
        lead, in_a, in_b = scores[:, b] - scores[:, a], labels == a, labels == b
        start, end = (np.average(lead[side], weights=weights[side]) for side in (in_a, in_b))
        along = (lead[in_a | in_b] - start) / max(end - start, 1e-12)
        density = (
            np.exp(-0.5 * ((_STEPS[:, None] - along) / _BANDWIDTH) ** 2) @ weights[in_a | in_b]
        )
        low = 3 + int(density[3:-3].argmin())
        peak = min(density[: low + 1].max(), density[low:].max())
        worst = max(worst, density[low] / peak if peak else 0.0)
    return bool(worst < _VALLEY)
