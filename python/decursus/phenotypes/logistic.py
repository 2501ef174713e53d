"""Ridge logistic regression, on a few columns or on all features for every fold at once."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from decursus._arrays import Floats

_INTERCEPT_SPREAD = 3.0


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


def residuals(hits: Floats, trials: Floats) -> Floats:
    """Return the hits less those expected from each fold's prevalence, shape (rows, folds)."""
    return hits - trials * (hits.sum(axis=0) / np.maximum(trials.sum(axis=0), 1e-12))


def softplus(odds: Floats) -> Floats:
    """Return log(1 + exp(odds)), several times faster than `np.logaddexp`."""
    return np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))


def fit_ridge(
    values: sparse.csr_array | NDArray[np.float32],
    means: Floats,
    hits: Floats,
    trials: Floats,
    spreads: Floats,
    factors: Floats,
) -> Floats:
    """Return features x folds of coefficients, without their intercepts.

    `hits` and `trials` are rows x folds. The prior covariance is `diag(spreads^2)`, for which each
    fold may have its own column, plus `factors @ factors.T`.
    """
    folds = hits.shape[1]
    # The coefficient of a feature that no labelled period has moves only with the factors.
    seen = np.flatnonzero((np.ones(len(hits)) @ abs(values)) * spreads.any(axis=1))
    own = np.broadcast_to(spreads, (len(means), folds))[seen]
    columns, centers = values[:, seen], means[seen]
    transposed = columns.T
    # The intercept is the last of these: NumPy is slow to add or sum along the short axis of folds.
    shared = np.column_stack(
        [values @ factors - means @ factors, np.full(len(hits), _INTERCEPT_SPREAD)]
    )
    prevalence = (hits.sum(axis=0) + 0.5) / (trials.sum(axis=0) + 1)
    base = np.log(prevalence / (1 - prevalence))
    # Scaling by the curvature at the start lets one search serve every fold and prior.
    curvature = trials * (prevalence * (1 - prevalence))
    squares = transposed**2 @ curvature - 2 * centers[:, None] * (transposed @ curvature)
    squares += np.outer(centers**2, curvature.sum(axis=0))
    units = 1 / np.sqrt(1 + np.vstack([own**2 * squares.clip(0), shared.T**2 @ curvature]))

    def loss(flat: Floats) -> tuple[float, Floats]:
        at = flat.reshape(units.shape) * units
        coefficients, terms = own * at[: len(seen)], at[len(seen) :].copy()
        terms[-1] += (base - centers @ coefficients) / _INTERCEPT_SPREAD
        logits = shared @ terms
        logits += columns @ coefficients.astype(columns.dtype)
        value = np.vdot(at, at) / 2 - np.vdot(hits, np.minimum(logits, 500, out=logits))
        odds = np.exp(logits, out=logits)
        total = odds + 1
        errors = np.divide(odds, total, out=odds)
        value += np.vdot(trials, np.log(total, out=total))
        errors *= trials
        errors -= hits
        along = shared.T @ errors
        slope = transposed @ errors.astype(columns.dtype, copy=False)
        slope = own * (slope - np.outer(centers, along[-1] / _INTERCEPT_SPREAD))
        return value, ((np.vstack([slope, along]) + at) * units).ravel()

    options = {"ftol": 1e-5, "maxiter": 100, "maxcor": 5}
    best = minimize(loss, np.zeros(units.size), jac=True, method="L-BFGS-B", options=options).x
    best = best.reshape(units.shape) * units
    coefficients = factors @ best[len(seen) : -1]
    coefficients[seen] += own * best[: len(seen)]
    return coefficients
