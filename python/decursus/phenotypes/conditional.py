"""Fit a chain's weights to predict the labels, of which any may be unknown."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from decursus._arrays import Floats
from decursus.phenotypes.chain import Posterior, infer
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.mixture import Members, Mixture

_INFORMATION_PER_ROW = 0.03


def fit_conditional(
    cohort: Cohort,
    members_at: Callable[[Floats], Members],
    slope_of: Callable[[Floats], Floats],
    center: Floats,
    spread: Floats,
    sizes: Floats,
) -> Floats:
    """Return the weights that maximise P(labels | data) under a normal prior.

    The blocks are linear in the weights, and `slope_of` is the transpose of that map. `sizes` are
    the mean squares of each weight's input, and only speed the search.
    """
    units = 1 / np.sqrt(1 + spread**2 * sizes * _INFORMATION_PER_ROW * cohort.row_weights.sum())
    clamp = _clamping(cohort)

    def loss(flat: Floats) -> tuple[float, Floats]:
        shift = flat.reshape(center.shape) * units
        members = members_at(center + spread * shift)
        loose = [infer(blocks, cohort.offsets, cohort.no_labels) for _, blocks in members]
        mixture = Mixture.of(members, cohort.offsets, loose, [clamp(b) for _, b in members])
        shares = mixture.row_shares * cohort.row_weights
        surplus = np.zeros((len(cohort.labels), 2, 2))
        for share, free, clamped in zip(shares, mixture.free, mixture.clamped, strict=True):
            surplus += np.einsum("n,nab->nab", share, free.pairs - clamped.pairs)
        value = -cohort.weights @ mixture.log_likelihood
        slope = spread * slope_of(surplus) + shift
        return value + np.vdot(shift, shift) / 2, (slope * units).ravel()

    options = {"ftol": 1e-5, "maxiter": 200}
    best = minimize(loss, np.zeros(center.size), jac=True, method="L-BFGS-B", options=options).x
    return center + spread * units * best.reshape(center.shape)


def _clamping(cohort: Cohort) -> Callable[[Floats], Posterior]:
    """Return the inference given the labels. Whole histories leave only one path to weigh."""
    if not cohort.known.all():
        return lambda blocks: infer(blocks, cohort.offsets, cohort.labels)
    path = infer(np.zeros((len(cohort.labels), 2, 2)), cohort.offsets, cohort.labels)
    cells, starts = np.flatnonzero(path.pairs > 0.5), cohort.offsets[:-1]
    return lambda blocks: path._replace(log_likelihood=np.add.reduceat(blocks.take(cells), starts))
