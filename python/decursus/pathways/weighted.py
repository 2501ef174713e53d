"""Sampling weights, as the descriptions of clusters use them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats
from decursus.data.weights import checked_weights
from decursus.pathways.quantiles import weighted_quantiles


def relative_weights(sample_weight: ArrayLike | None, ids: "pd.Index[Any]") -> Floats:
    """Return weights whose mean above 0 is 1. Equal ones become exactly 1."""
    weights = checked_weights(sample_weight, ids)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def quantiles(values: Floats, weights: Floats, levels: Sequence[float]) -> Floats:
    """Return NumPy's quantiles or, under unequal weights, those of the weighted values."""
    if len(values) and weights.min() == weights.max():
        return np.quantile(values, levels)
    return weighted_quantiles(values, weights, tuple(levels))


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """Divide, with NaN and no warning where there is nothing to divide by."""
    return np.asarray(part) / np.where(np.asarray(whole) > 0, whole, np.nan)
