"""A linear-chain conditional random field, trained to predict the labels from a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from decursus._arrays import Floats
from decursus._core import markov
from decursus.phenotypes import priors
from decursus.phenotypes.inference import Members, tilted
from decursus.phenotypes.panel import Panel

_INFORMATION_PER_ROW = 0.03
# Log weights beyond this would overflow in the kernel, which multiplies their exponentials.
_STRONGEST = 100
# The cells of a block that each effect reaches.
_EFFECTS = np.array([[0.0, 1, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]])


def maximise_posterior(
    likelihood: Callable[[Floats], tuple[float, Floats]],
    center: Floats,
    spread: Floats,
    products: Floats,
) -> Floats:
    """Return the likeliest weights, shape (effects, inputs), under independent normal priors.

    `likelihood` gives its logarithm and that one's gradient. `products` are the inputs' summed
    products, shape (inputs, inputs): the search is quickest along axes that they make independent.
    """
    information = _INFORMATION_PER_ROW * spread[:, :, None] * products * spread[:, None]
    axes = np.linalg.inv(np.linalg.cholesky(np.eye(len(products)) + information))

    def shift_at(flat: Floats) -> Floats:
        return (flat.reshape(len(axes), 1, -1) @ axes)[:, 0]

    def loss(flat: Floats) -> tuple[float, Floats]:
        shift = shift_at(flat)
        value, slope = likelihood(center + spread * shift)
        slope = axes @ (shift - spread * slope)[:, :, None]
        return np.vdot(shift, shift) / 2 - value, slope.ravel()

    options = {"ftol": 1e-5, "maxiter": 200}
    best = minimize(loss, np.zeros(center.size), jac=True, method="L-BFGS-B", options=options).x
    return center + spread * shift_at(best)


@dataclass(frozen=True, eq=False)
class CRF:
    """Log weights that are linear in the score, its neighbours, time and utilization."""

    saved_as = "crf"

    weights: Floats
    """Inputs x 3: the effects on being in state 1, on entering it and on leaving it."""
    onset: bool

    @classmethod
    def fit(
        cls, panel: Panel, design: Floats, points: Floats, onset: bool, like: Self | None = None
    ) -> Self:
        """Fit to the labels. The weights stay near those of the field that it is `like`."""
        inputs = _inputs(panel, design, points)
        spread = np.array(list(priors.CRF_SPREADS.values()), dtype=np.float64)
        if onset:
            # Labels at the last visit cannot tell this from a real onset, and would date all there.
            spread[list(priors.CRF_SPREADS).index("last")] = 0
        center = np.zeros_like(spread)
        center[0] = priors.CRF_CONSTANT
        if like:
            center, spread = like.weights, priors.ANCHOR_LEEWAY * spread
        shares, tilts = np.array(priors.FRAILTIES).T

        def likelihood(weights: Floats) -> tuple[float, Floats]:
            odds = inputs @ (weights.T @ _EFFECTS)
            np.exp(odds.clip(-_STRONGEST, _STRONGEST, out=odds), out=odds)
            if onset:
                odds[:, 2] = 0
            logs, slopes = markov.label_likelihood(
                odds.reshape(-1, 2, 2), panel.offsets, panel.labels, panel.weights, shares, tilts
            )
            return float(panel.weights @ logs), _EFFECTS @ (inputs.T @ slopes.reshape(-1, 4)).T

        products = (inputs.T * panel.row_weights) @ inputs
        return cls(maximise_posterior(likelihood, center.T, spread.T, products).T.copy(), onset)

    def members(self, panel: Panel, design: Floats, points: Floats) -> Members:
        """Return each frailty's share and its blocks of log weights, shape (rows, 2, 2)."""
        # Not by BLAS, in which a row's last bits depend on its place among the other rows.
        effects = np.zeros((3, len(points)))
        for column, weights in zip(_inputs(panel, design, points).T, self.weights, strict=True):
            effects += weights[:, None] * column
        being, entering, leaving = effects
        blocks = np.zeros((len(being), 2, 2))
        blocks[:, 0, 1], blocks[:, 1, 1] = being + entering, being
        blocks[:, 1, 0] = -np.inf if self.onset else leaving
        return [(share, tilted(blocks, tilt)) for share, tilt in priors.FRAILTIES]


def _inputs(panel: Panel, design: Floats, points: Floats) -> Floats:
    """Return the field's inputs, shape (rows, inputs), in the order of their priors."""
    score = points[:, 0]
    first = panel.gaps == 0
    last = np.roll(first, -1)
    activity = np.log1p(np.diff(panel.values.indptr))
    columns = {
        "constant": design[:, 0],
        "first": first,
        "last": last,
        "score": score,
        "score's size": np.sqrt(1 + score**2) - 1.3,
        "score before": np.where(first, 0, np.roll(score, 1)),
        "score after": np.where(last, 0, np.roll(score, -1)),
        "mean score": panel.patient_means(score),
        "empty": activity == 0,
        "activity": activity - panel.patient_means(activity),
        "utilization": design[:, 1],
        "log time": design[:, 3],
        "log gap": panel.log_gaps,
    }
    return np.array([columns[name] for name in priors.CRF_SPREADS]).T
