"""Ridge logistic regression on a few columns, with weights and fractional outcomes."""

import numpy as np
from scipy.special import expit

from decursus._arrays import Floats


def fit_logistic(
    design: Floats, hits: Floats, trials: Floats, precision: Floats, offset: Floats | float = 0
) -> Floats:
    """Return the coefficients for `hits` of `trials` per row, under a normal prior about 0.

    Scikit-learn takes neither a penalty per column nor data of one class, and both occur here.
    """

    def loss(at: Floats) -> float:
        odds = design @ at + offset
        return float(trials @ softplus(odds) - hits @ odds + precision @ at**2 / 2)

    coefficients = np.zeros(design.shape[1])
    current = loss(coefficients)
    for _ in range(50):
        chance = expit(design @ coefficients + offset)
        slope = design.T @ (hits - trials * chance) - precision * coefficients
        curvature = (design.T * (trials * chance * (1 - chance))) @ design + np.diag(precision)
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 1e-3:
            return coefficients + step
        while (tried := loss(coefficients + step)) > current:
            step /= 2
        coefficients, current = coefficients + step, tried
    return coefficients


def softplus(odds: Floats) -> Floats:
    """Return log(1 + exp(odds)), several times faster than `np.logaddexp`."""
    return np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
