"""AUC and F1 for many weightings of the same scores, from one sort."""

import numpy as np

from decursus._arrays import Bools, Floats, Ints

SPECIFICITY = 0.95


class Ranking:
    """Labelled rows in order of score. Each row takes the weight of its group, a patient."""

    def __init__(self, cases: Bools, scores: Floats, groups: Ints) -> None:
        order = np.argsort(scores, kind="stable")
        ill, well = order[cases[order]], order[~cases[order]]
        self._ill, self._well = groups[ill], groups[well]
        self._ill_scores, self._well_scores = scores[ill], scores[well]
        self._below = np.searchsorted(self._well_scores, self._ill_scores, "left")
        self._up_to = np.searchsorted(self._well_scores, self._ill_scores, "right")

    def auc_and_f1(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return both for each row of `weights` (weightings by groups); NaN with one class."""
        n = len(weights)
        if not (len(self._ill) and len(self._well)):
            return np.full(n, np.nan), np.full(n, np.nan)
        ill = weights.take(self._ill, axis=1)
        well = np.zeros((n, len(self._well) + 1))
        np.cumsum(weights.take(self._well, axis=1), axis=1, out=well[:, 1:])
        all_ill, all_well = ill.sum(axis=1), well[:, -1]
        all_ill[all_ill * all_well == 0] = np.nan
        beaten = well.take(self._below, axis=1) + well.take(self._up_to, axis=1)
        auc = np.einsum("ij,ij->i", ill, beaten) / (2 * all_ill * all_well)

        # The margin keeps a specificity of exactly 95% from being lost to rounding.
        enough = well[:, 1:] >= (SPECIFICITY - 1e-12) * all_well[:, None]
        cutoff = self._well_scores[enough.argmax(axis=1)]
        cleared = well[np.arange(n), np.searchsorted(self._well_scores, cutoff, "right")]
        found = np.einsum("ij,ij->i", ill, self._ill_scores > cutoff[:, None])
        return auc, 2 * found / (found + all_ill + all_well - cleared)
