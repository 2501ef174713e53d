"""K-means and the tied Gaussian mixture, written as a textbook would."""

from itertools import combinations

import numpy as np
from scipy.special import entr, logsumexp
from scipy.stats import multivariate_normal


def squares(points, centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2)


def moments(points, weights, membership):
    weighted = membership * weights[:, None]
    shares = weighted.sum(axis=0)
    return shares, weighted.T @ points / shares[:, None]


def seeds(points, weights, draws):
    chosen, nearest = [], np.full(len(points), 1e6)
    for each in draws:
        below = np.cumsum(nearest * weights)
        trials = np.searchsorted(below, each * below[-1])
        after = np.minimum(squares(points, points[trials]).T, nearest)
        best = (after @ weights).argmin()
        chosen, nearest = [*chosen, trials[best]], after[best]
    return chosen


def k_means(points, weights, chosen, steps):
    centres = points[chosen]
    for _ in range(steps):
        labels = squares(points, centres).argmin(axis=1)
        shares, centres = moments(points, weights, np.eye(len(centres))[labels])
    return labels, shares @ (centres**2).sum(axis=1)


def within(shares, means):
    """The points' covariance, plus a ridge, is the identity."""
    return np.eye(means.shape[1]) - means.T * shares @ means


def em(points, weights, labels, steps):
    """Return the log-probabilities of the clusters, and the gain over a single cluster."""
    membership, gain = np.eye(labels.max() + 1)[labels], -np.inf
    ridge = np.eye(points.shape[1]) - points.T * weights @ points

    def densities(mean, covariance):
        penalty = np.trace(np.linalg.solve(covariance, ridge)) / 2
        return multivariate_normal(mean, covariance).logpdf(points) - penalty

    for _ in range(steps):
        shares, means = moments(points, weights, membership)
        joint = np.log(shares) + np.transpose([densities(m, within(shares, means)) for m in means])
        totals = logsumexp(joint, axis=1)
        membership = np.exp(joint - totals[:, None])
        before, gain = gain, weights @ (totals - densities(0 * means[0], np.eye(len(ridge))))
        if gain - before < 5e-4:
            break
    return membership, gain


def silhouette(points, weights, labels):
    _, centres = moments(points, weights, np.eye(labels.max() + 1)[labels])
    gram = centres @ centres.T + 1e-4 * np.eye(len(centres))
    in_span = points @ centres.T @ np.linalg.solve(gram, centres)
    distances = np.sqrt(squares(in_span, centres))
    own = distances[np.arange(len(labels)), labels]
    other = np.where(np.eye(len(centres))[labels], np.inf, distances).min(axis=1)
    return weights @ ((other - own) / np.maximum(own, other))


def merged(points, weights, pieces, even):
    """Return each piece's cluster where 1, 2, ... clusters are left."""

    def loss(clusters):
        shares, means = moments(points, weights, np.eye(clusters.max() + 1)[clusters[pieces]])
        return np.linalg.slogdet(within(shares, means))[1] / 2 + (not even) * entr(shares).sum()

    levels = [np.arange(pieces.max() + 1)]
    while (last := levels[0]).any():
        pairs = combinations(range(last.max() + 1), 2)
        levels.insert(
            0, min((np.where(last == b, a, last - (last > b)) for a, b in pairs), key=loss)
        )
    return levels


def table(records, cells):
    """Return, for lists of (code, place), the amount in each cell of (code, knot)."""

    def spline(away):
        return 0.75 - away**2 if away < 0.5 else max(1.5 - away, 0) ** 2 / 2

    def amount(record, code, knot):
        total = sum(spline(abs(place - knot)) for own, place in record if own == code)
        return min(total, (0.75 * total) ** 0.5) / max(len(record), 1) ** 0.5

    return [[amount(record, *cell) for cell in cells] for record in records]
