"""Weighted quantiles that rounding in the weights cannot move."""

import numpy as np

from decursus._arrays import Floats, Ints


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the least value with this share of the weight at or below it."""
    (found,) = grouped_quantiles(np.zeros(len(values), np.int64), 1, values, weights, (level,))
    return float(found[0])


def grouped_quantiles(
    groups: Ints, n_groups: int, values: Floats, weights: Floats, levels: tuple[float, ...]
) -> list[Floats]:
    """Return, for each level, each group's least value with that share at or below it, or NaN."""
    order = np.argsort(values)
    order = order[np.argsort(groups[order].astype(np.min_scalar_type(n_groups)), kind="stable")]
    below = np.concatenate([[0], np.cumsum(weights[order])])
    cuts = np.searchsorted(groups[order], np.arange(n_groups + 1))
    start, total = below[cuts[:-1]], np.diff(below[cuts])
    ordered = np.append(values[order], np.nan)
    found = []
    for level in levels:
        at = np.searchsorted(below, start + total * (level - 1e-9)) - 1
        found.append(ordered[np.where(np.diff(cuts) > 0, np.clip(at, cuts[:-1], cuts[1:] - 1), -1)])
    return found
