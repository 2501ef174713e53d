"""Weighted quantiles, and division that allows for empty groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the least value with this share of the weight at or below it."""
    return float(weighted_quantiles(values, weights, (level,))[0])


def weighted_quantiles(values: Floats, weights: Floats, levels: tuple[float, ...]) -> Floats:
    """Return `weighted_quantile` at each level, shape (levels,)."""
    together = np.zeros(len(values), np.int64)
    return np.concatenate(grouped_quantiles(together, 1, values, weights, levels))


def order_by_group(groups: Ints, n_groups: int, values: Floats) -> Ints:
    """Return the order by group, then value. Narrow integers get NumPy's radix sort."""
    order = np.argsort(values)
    if n_groups == 1:
        return order
    return order[np.argsort(groups[order].astype(np.min_scalar_type(n_groups)), kind="stable")]


def grouped_quantiles(
    groups: Ints, n_groups: int, values: Floats, weights: Floats, levels: tuple[float, ...]
) -> list[Floats]:
    """Return `weighted_quantile` by group: shape (n_groups,) for each level, NaN if empty."""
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


def grouped_medians(groups: Ints, n_groups: int, values: Floats, weights: Floats) -> Floats:
    """Return each group's weighted median: midway between two values that halve the weight."""
    lower, upper = grouped_quantiles(groups, n_groups, values, weights, (0.5, 0.5 + 2e-9))
    return (lower + upper) / 2


def quantiles(values: Floats, weights: Floats, levels: Sequence[float]) -> Floats:
    """Return NumPy's quantiles or, under unequal weights, those of the weighted values."""
    if len(values) and weights.min() == weights.max():
        # A sort is several times as fast as the partition in np.quantile.
        ordered, at = np.sort(values), np.multiply(levels, len(values) - 1)
        low, high = ordered[at.astype(int)], ordered[np.ceil(at).astype(int)]
        return np.asarray(low + (high - low) * (at % 1))
    return weighted_quantiles(values, weights, tuple(levels))


def from_then_on(values: Floats | Ints) -> Floats:
    """Return the sum of each row and all later ones."""
    return values[::-1].cumsum(axis=0, dtype=np.float64)[::-1]


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """Divide, with NaN and no warning where there is nothing to divide by."""
    return np.asarray(part) / np.where(np.asarray(whole) > 0, whole, np.nan)
