"""How far each cluster lies from all other patients, for many shares or times at once.

A tally is an array by [power, row, cluster]: the patients, their weight, and their squared weight.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints, sums_by
from decursus.pathways.weighted import ratio


class Effects(NamedTuple):
    """By [row, cluster]. NaN where the cluster or the rest has nobody to compare."""

    effect: Floats
    error: Floats
    reach: Floats
    """The share of patients to whom the effect applies: the cluster's or the rest's, if less."""


def tally(rows: Ints, n_rows: int, clusters: Ints, count: int, weights: Floats) -> Floats:
    """Return the tally of patients who each have a row, a cluster and a weight."""
    cells, size = rows * count + clusters, n_rows * count
    sums = [np.bincount(cells, each, size) for each in (None, weights, weights**2)]
    return np.reshape(sums, (3, n_rows, count))


def rest(tallies: Floats) -> Floats:
    """Return, for each cluster, the sum over all others."""
    return tallies.sum(axis=-1, keepdims=True) - tallies


def of_shares(having: Floats, among: Floats, everyone: Floats) -> Effects:
    """Return the differences between the shares `having` of `among`."""
    (own, variance), (other, other_variance) = (
        _share(having, among),
        _share(rest(having), rest(among)),
    )
    return Effects(own - other, np.sqrt(variance + other_variance), _reach(among, everyone))


def _share(having: Floats, among: Floats) -> tuple[Floats, Floats]:
    # Agresti and Caffo's variance, which is never 0: one more patient with, and one without.
    added = ratio(among[2], among[1])
    total = among[1] + 2 * added
    share = (having[1] + added) / total
    squares = (having[2] + added**2) * (1 - share) ** 2
    squares += (among[2] - having[2] + added**2) * share**2
    return ratio(having[1], among[1]), squares / total**2


def of_times(
    rows: Ints, clusters: Ints, weights: Floats, times: Floats, having: Floats, everyone: Floats
) -> Effects:
    """Return Cliff's delta between times. `having` is the tally of the same patients."""
    moments, distinct = pd.factorize(times, sort=True)
    ties, _ = pd.factorize(rows * len(distinct) + moments, sort=True)
    tied, totals = sums_by(ties, weights), having[1].sum(axis=1)
    middles = (tied.cumsum() - tied / 2)[ties] - (totals.cumsum() - totals / 2)[rows]
    cells = rows * having.shape[2] + clusters
    ahead = sums_by(cells, weights * middles, having[1].size).reshape(having[1].shape)
    others = rest(having)
    # Mann and Whitney's variance, with Kish's effective numbers of patients.
    own, other = (ratio(each[1] ** 2, each[2]) for each in (having, others))
    error = np.sqrt(ratio(own + other + 1, 3 * own * other))
    return Effects(ratio(2 * ahead, having[1] * others[1]), error, _reach(having, everyone))


def _reach(among: Floats, everyone: Floats) -> Floats:
    return np.minimum(ratio(among[1], everyone[1]), ratio(rest(among[1]), rest(everyone[1])))
