"""Slow and plain versions of the two-state chain kernels, for one patient at a time."""

import math
from itertools import product

import numpy as np


def _log_sum(terms):
    top = max(terms)
    return top if top == -math.inf else top + math.log(sum(math.exp(t - top) for t in terms))


def _clamped(blocks, labels):
    return [
        [[-math.inf if label == 1 - b else block[a][b] for b in (0, 1)] for a in (0, 1)]
        for block, label in zip(blocks, labels, strict=True)
    ]


def path_weight(blocks, labels, path):
    steps = zip(_clamped(blocks, labels), [0, *path], path, strict=False)
    return sum(block[before][now] for block, before, now in steps)


def enumerated(blocks, labels):
    """Return pairs, probability, cumulative, episodes and log-likelihood, from every path."""
    rows = len(blocks)
    paths = list(product((0, 1), repeat=rows))
    weights = [path_weight(blocks, labels, path) for path in paths]
    total = _log_sum(weights)
    pairs, (probability, cumulative, episodes) = np.zeros((rows, 2, 2)), np.zeros((3, rows))
    for path, weight in zip(paths, weights, strict=True):
        chance, begun = math.exp(weight - total), 0
        for row, (before, now) in enumerate(zip([0, *path], path, strict=False)):
            begun += now and not before
            pairs[row, before, now] += chance
            probability[row] += chance * now
            cumulative[row] += chance * (begun > 0)
            episodes[row] += chance * begun
    return pairs, probability, cumulative, episodes, total


def forward_backward(blocks, labels):
    """Return the same as `enumerated`, by the textbook recurrences."""
    blocks = _clamped(blocks, labels)
    ahead, behind = [[0, -math.inf]], [[0, 0]]
    for block in blocks:
        ahead.append([_log_sum([ahead[-1][a] + block[a][b] for a in (0, 1)]) for b in (0, 1)])
    for block in reversed(blocks):
        behind.append([_log_sum([block[a][b] + behind[-1][b] for b in (0, 1)]) for a in (0, 1)])
    total, behind = _log_sum(ahead[-1]), np.array(behind[-2::-1])
    blocks = np.array(blocks)
    pairs = np.exp(np.array(ahead[:-1])[:, :, None] + blocks + behind[:, None] - total)
    never = np.exp(np.cumsum(blocks[:, 0, 0]) + behind[:, 0] - total)
    return pairs, pairs[:, :, 1].sum(axis=1), 1 - never, np.cumsum(pairs[:, 0, 1]), total


def best_weight(blocks, labels):
    """Return the log weight of the most likely path."""
    best = [0, -math.inf]
    for block in _clamped(blocks, labels):
        best = [max(best[a] + block[a][b] for a in (0, 1)) for b in (0, 1)]
    return max(best)


def block_likelihoods(points, means, scales, correlation, decays):
    """`means` is state x row x dimension, and `decays` row x dimension, with 0 in the first."""
    blocks = np.zeros((len(points), 2, 2))
    for row, before, now in np.ndindex(blocks.shape):
        carried = decays[row] * (points[row - 1] - means[before, row - 1])
        innovation = points[row] - means[now, row] - carried
        spread = scales * np.sqrt(1 - decays[row] ** 2)
        covariance = correlation * np.outer(spread, spread)
        square = innovation @ np.linalg.solve(covariance, innovation)
        blocks[row, before, now] = -(square + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    return blocks


def dense_covariance(scales, correlation, decays):
    """Return the covariance of all of a patient's residuals, row after row."""
    rows, size = decays.shape
    recurrence = np.eye(rows * size) - np.diag(decays[1:].ravel(), -size)
    spreads = (scales * np.sqrt(1 - decays**2)).ravel()
    innovations = np.kron(np.eye(rows), correlation) * np.outer(spreads, spreads)
    inverse = np.linalg.inv(recurrence)
    return inverse @ innovations @ inverse.T


def label_likelihood(blocks, labels, shares, tilts):
    """Return log P(labels) under a mixture of tilted chains, and its slope in each log weight."""
    logs, slopes = [], []
    for share, tilt in zip(shares, tilts, strict=True):
        told, free = (
            forward_backward(np.add(blocks, [0, tilt]).tolist(), each)
            for each in (labels, [-1] * len(labels))
        )
        logs.append(math.log(share) + told[-1] - free[-1])
        slopes.append(told[0] - free[0])
    total = _log_sum(logs)
    return total, np.tensordot(np.exp(np.array(logs) - total), slopes, 1)


def running(summary, values):
    """Return the summary of the values up to each row that are not NaN."""
    of = {"sum": sum, "max": max}
    known = ([v for v in values[: row + 1] if not math.isnan(v)] for row in range(len(values)))
    return [of[summary](each) if each else math.nan for each in known]
