"""How well clusters of points stand apart."""

import numpy as np
from scipy.spatial.distance import cdist

from decursus._arrays import Floats, Ints
from decursus.pathways.matching import Group
from decursus.pathways.rules import silhouettes


def mean_distances(distances: Floats, weights: Floats, labels: Ints) -> Floats:
    """From a square matrix, return each member's mean distance to each cluster."""
    membership = (labels[:, None] == np.arange(labels.max() + 1)) * weights[:, None]
    return distances @ (membership / membership.sum(axis=0))


def silhouettes_of_means(means: Floats, group: Group, labels: Ints) -> Floats:
    """Take each member's own zero out of its mean distances to the clusters. Return silhouettes."""
    others = 1 - group.weights / group.patients / np.bincount(labels, group.weights)[labels]
    means[np.arange(len(labels)), labels] /= np.where(others > 1e-12, others, np.nan)
    return silhouettes(means, labels)


def centres_of(points: Floats, weights: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return the weight and the mean of each cluster that has a member."""
    membership = (labels == np.flatnonzero(np.bincount(labels))[:, None]) * weights
    sizes = membership.sum(axis=1)
    return sizes, membership @ points / sizes[:, None]


def silhouette_between_centres(
    points: Floats, weights: Floats, labels: Ints, centres: Floats
) -> float:
    """Return the mean silhouette by distance to centres, within the space that they span."""
    axes = np.linalg.svd((centres - centres.mean(axis=0)).T, full_matrices=False)[0]
    span = axes[:, : len(centres) - 1]
    distances = cdist(centres @ span, points @ span).T
    return float(np.average(silhouettes(distances, labels), weights=weights))
