"""What clustering bootstrap samples afresh says of clusters, and of each patient's place in one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from decursus._arrays import Floats, Ints, sums_by
from decursus._stats import ratio
from decursus.pathways.matching import Group

# By number of clusters, a resample's label for each member of the sample, or -1.
Resample = dict[int, Ints]

# By their mean Jaccard index, Hennig (2007) takes clusters to be dissolved or stable.
DISSOLVED, STABLE = 0.6, 0.75

_DRAWN = 1000
_DISTINCT = 1 - 1 / math.e
# The log-odds that a usual patient's lead may be given.
_LEADS = np.geomspace(0.25, 20, 32)
# The least log-probability that a vote can cost, so that a few stray ones do not blur everyone.
_FLOOR = -8


@dataclass(frozen=True, eq=False)
class Agreement:
    """How resamples agree with one labelling."""

    jaccard: Floats
    """By cluster, its mean Jaccard index with the most similar cluster of each resample."""
    votes: Floats
    """The weight that the resamples give to each cluster, shape (members, clusters)."""


def subsample(group: Group, size: int, seed: int) -> tuple[Group, Ints]:
    """Return up to `size` members that stand for all, by priority sampling, and which they are."""
    if len(group) <= size:
        return group, np.arange(len(group))
    priorities = group.weights / (1 - np.random.default_rng(seed).random(len(group)))
    ranked = np.argsort(-priorities)
    members = np.sort(ranked[:size])
    weights = np.maximum(group.weights[members], priorities[ranked[size]])
    each = (group.weights / group.stands_for)[members]
    return replace(group.take(members), weights=weights, patient_weights=each), members


def drawn(group: Group, rng: np.random.Generator, most: int = _DRAWN) -> tuple[Ints, Floats]:
    """Draw patients with replacement. Return which members they are, and their weights."""
    patients = group.stands_for * (group.weighed > 0)
    counts = rng.multinomial(min(round(patients.sum()), most), patients / patients.sum())
    members = np.flatnonzero(counts)
    return members, (group.weights / group.stands_for * counts)[members]


def agreement(
    labels: Ints, count: int, weights: Floats, others: list[Ints], joined: bool = False
) -> Agreement:
    """Compare labels that count from 0 with those of resamples, as in Hennig (2007).

    A resample's label is -1 for a member whom it does not place.
    Where the clusters were `joined` from a larger number, so are those of each resample.
    """
    jaccards, votes = np.full((len(others), count), np.nan), np.zeros((len(labels), count))
    for jaccard, other in zip(jaccards, others, strict=True):
        seen = np.flatnonzero(other >= 0)
        shared = _shared(labels[seen], count, other[seen], weights[seen])
        home = shared.argmax(axis=0)
        votes[seen, home[other[seen]]] += weights[seen]
        jaccard[:] = _jaccard(shared @ (home[:, None] == np.arange(count)) if joined else shared)
    # A cluster that a resample misses altogether does not count for it.
    counted = np.maximum(np.isfinite(jaccards).sum(axis=0), 1)
    return Agreement(np.nansum(jaccards, axis=0) / counted, votes)


def recurrence(labels: Ints, weights: Floats, resamples: list[list[Ints]]) -> Floats:
    """Return each cluster's mean Jaccard index with its best match in any labels of a resample."""
    count = labels.max() + 1
    best = [
        np.max([_jaccard(_shared(labels, count, other, weights)) for other in each], axis=0)
        for each in resamples
    ]
    return np.asarray(np.mean(best, axis=0))


def _shared(labels: Ints, count: int, other: Ints, weights: Floats) -> Floats:
    size = other.max() + 1
    return sums_by(labels * size + other, weights, count * size).reshape(count, size)


def _jaccard(shared: Floats) -> Floats:
    """Return each row's best index, or NaN if it is empty."""
    sizes = shared.sum(axis=1, keepdims=True)
    return ratio(shared, (sizes + shared.sum(axis=0) - shared) * (sizes > 0)).max(axis=1)


def sharpness(scores: Floats, votes: Floats) -> float:
    """Return the factor that makes the softmax of the scores predict the resamples' votes best."""
    voted = votes.any(axis=1)
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e100)[voted]
    leads = -np.sort(scores, axis=1)[:, -2:-1]
    if not leads.any():
        return 1.0
    factors = _LEADS / np.median(leads[leads > 0])
    # In single precision, by cluster, and with no odds so small that they would be slow.
    logits = (factors[:, None, None] * scores.T).clip(-50).astype(np.float32)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    fits = logits.clip(_FLOOR).reshape(len(factors), -1) @ votes[voted].T.ravel()
    # A resample has fewer distinct patients than the fit, and so errs more.
    return float(factors[np.argmax(fits)] / np.sqrt(_DISTINCT))
