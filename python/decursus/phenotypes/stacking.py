"""Weights that combine several held-out scores into one."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from decursus._arrays import Floats, Ints
from decursus.phenotypes.logistic import fit_logistic, softplus

_SPREAD = 0.4


def stack(scores: Floats, shares: Floats, prior: Floats, owners: Ints) -> Floats:
    """Return weights of 0 or more for the scores, shrunk towards the proportions in `prior`."""
    design = np.column_stack([scores, np.ones(len(scores))])
    hits, trials = shares[1], shares.sum(axis=0)
    usual = np.column_stack([scores @ prior, design[:, -1]])
    start = fit_logistic(usual, hits, trials, np.full(2, 0.01))
    # A patient's rows count for less against the prior, the more alike their errors are.
    slopes = (scores - usual[:, :1]).T * (trials * expit(usual @ start) - hits)
    slopes -= slopes.mean(axis=1, keepdims=True)
    between = sum((np.bincount(owners, slope) ** 2).sum() for slope in slopes)
    worth = 1 / max(between / ((slopes**2).sum() or 1), 1)
    spread = _SPREAD * np.sqrt(max(start[0], 1))

    def loss(at: Floats) -> tuple[float, Floats]:
        odds = design @ at
        away = (at[:-1] - prior * at[:-1].sum()) / spread
        slope = worth * design.T @ (trials * expit(odds) - hits)
        slope[:-1] += (away - away @ prior) / spread
        return worth * (trials @ softplus(odds) - hits @ odds) + away @ away / 2, slope

    bounds = [*((0.01 * share, None) for share in prior), (None, None)]
    return minimize(loss, np.append(prior, 0), jac=True, method="L-BFGS-B", bounds=bounds).x[:-1]
