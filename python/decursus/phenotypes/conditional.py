"""Fit a chain's weights to predict the labels, of which any may be unknown."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from decursus._arrays import Floats
from decursus.phenotypes.chain import infer
from decursus.phenotypes.cohort import Cohort

_INFORMATION_PER_ROW = 0.03


def fit_conditional(
    cohort: Cohort,
    blocks_at: Callable[[Floats], Floats],
    slope_of: Callable[[Floats], Floats],
    center: Floats,
    spread: Floats,
    sizes: Floats,
) -> Floats:
    """Return the weights that maximise P(labels | data) under a normal prior.

    The blocks are linear in the weights, and `slope_of` is the transpose of that map. `sizes` are
    the mean squares of each weight's input, and only speed the search.
    """
    row_weights = cohort.row_weights[:, None, None]
    units = 1 / np.sqrt(1 + spread**2 * sizes * _INFORMATION_PER_ROW * row_weights.sum())

    def loss(flat: Floats) -> tuple[float, Floats]:
        shift = flat.reshape(center.shape) * units
        blocks = blocks_at(center + spread * shift)
        free = infer(blocks, cohort.offsets, cohort.no_labels)
        clamped = infer(blocks, cohort.offsets, cohort.labels)
        value = cohort.weights @ (free.log_likelihood - clamped.log_likelihood)
        slope = spread * slope_of((free.pairs - clamped.pairs) * row_weights) + shift
        return value + np.vdot(shift, shift) / 2, (slope * units).ravel()

    options = {"ftol": 1e-5, "maxiter": 200}
    best = minimize(loss, np.zeros(center.size), jac=True, method="L-BFGS-B", options=options).x
    return center + spread * units * best.reshape(center.shape)
