"""Weighted quantiles that rounding in the weights cannot move."""

import numpy as np

from decursus._arrays import Floats, Ints


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the least value with this share of the weight at or below it."""
    return float(weighted_quantiles(values, weights, (level,))[0])


def weighted_quantiles(values: Floats, weights: Floats, levels: tuple[float, ...]) -> Floats:
    """As `weighted_quantile`, at several levels."""
    together = np.zeros(len(values), np.int64)
    return np.concatenate(grouped_quantiles(together, 1, values, weights, levels))


def order_by_group(groups: Ints, n_groups: int, values: Floats) -> Ints:
    """Return the order by group, then value. Narrow integers get NumPy's radix sort."""
    order = np.argsort(values)
    return order[np.argsort(groups[order].astype(np.min_scalar_type(n_groups)), kind="stable")]


def grouped_quantiles(
    groups: Ints, n_groups: int, values: Floats, weights: Floats, levels: tuple[float, ...]
) -> list[Floats]:
    """Return, for each level, each group's least value with that share at or below it, or NaN."""
    order = order_by_group(groups, n_groups, values)
    below = np.concatenate([[0], np.cumsum(weights[order])])
    cuts = np.searchsorted(groups[order], np.arange(n_groups + 1))
    start, total = below[cuts[:-1]], np.diff(below[cuts])
    ordered = np.append(values[order], np.nan)
    found = []
    for level in levels:
        at = np.searchsorted(below, start + total * (level - 1e-9)) - 1
        found.append(ordered[np.where(np.diff(cuts) > 0, np.clip(at, cuts[:-1], cuts[1:] - 1), -1)])
    return found
