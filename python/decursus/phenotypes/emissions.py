"""The paper's Gaussian process: a mean for each state, variance scaled by H, AR(1) residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus._core import markov
from decursus.phenotypes.cohort import Cohort

_MOST_AUTOCORRELATION = 0.98
# These keep constant or identical dimensions from giving infinite densities.
_LEAST_VARIANCE = 1e-8
_CORRELATION_RIDGE = 1e-4
# Below this, listing every gap is faster than finding those that occur.
_SHORT_GAP = 128


@dataclass(frozen=True, eq=False)
class Emissions:
    """The density of a row's point, given its state and the row before."""

    means: Floats
    """State x (1, H, t, log t) x dimension."""
    log_scales: Floats
    """(1, H) x dimension: the log of the standard deviation."""
    correlation: Floats
    autocorrelation: Floats
    """For each dimension, over a gap of `usual_gap`."""
    usual_gap: int
    damping: float = 1.0
    """The paper's r."""

    @classmethod
    def fit(
        cls, cohort: Cohort, design: Floats, points: Floats, pairs: Floats, precision: float
    ) -> Self:
        """Fit to pair posteriors. The prior on the H and time terms counts as `precision` rows."""
        counts = pairs * cohort.row_weights[:, None, None]
        shares = (counts[:, 0] + counts[:, 1]).T
        means = _fit_means(design, points, shares, precision)
        residuals = points - design @ means
        squares = np.einsum("sn,snk,snk->nk", shares, residuals, residuals)
        log_scales = _fit_log_scales(design[:, :2], squares, cohort.row_weights, precision)
        residuals *= np.exp(design[:, :2] @ -log_scales)

        total = cohort.row_weights.sum()
        moments = sum((r.T * share) @ r for r, share in zip(residuals, shares, strict=True)) / total
        correlation = np.array(moments) * (1 - _CORRELATION_RIDGE)
        np.fill_diagonal(correlation, 1)

        gaps, frequencies = np.unique(cohort.gaps[cohort.gaps > 0], return_counts=True)
        usual_gap = int(gaps[frequencies.argmax()]) if len(gaps) else 1
        steps = counts[1:] * (cohort.gaps[1:] == usual_gap)[:, None, None]
        lagged = sum(
            np.einsum("n,nk,nk->k", steps[:, a, b], residuals[a, :-1], residuals[b, 1:])
            for a, b in np.ndindex(2, 2)
        ) / (steps.sum() + 1)
        autocorrelation = np.clip(lagged, -_MOST_AUTOCORRELATION, _MOST_AUTOCORRELATION)
        return cls(means, log_scales, correlation, autocorrelation, usual_gap)

    def blocks(self, cohort: Cohort, design: Floats, points: Floats) -> Floats:
        longest = cohort.gaps.max()
        if longest < _SHORT_GAP:
            gaps, steps = np.arange(longest + 1), cohort.gaps
        else:
            gaps, steps = np.unique(cohort.gaps, return_inverse=True)
        lags = gaps[:, None] / self.usual_gap
        decays = np.sign(self.autocorrelation) ** np.ceil(lags) * abs(self.autocorrelation) ** lags
        decays *= self.damping * (lags > 0)
        log_scales = self.log_scales[0] + design[cohort.offsets[:-1], 1:2] * self.log_scales[1]
        whitener = np.linalg.inv(np.linalg.cholesky(self.correlation))
        return markov.block_likelihoods(
            points, cohort.offsets, design, self.means, log_scales, whitener, decays, steps
        )


def _fit_means(design: Floats, points: Floats, shares: Floats, precision: float) -> Floats:
    """Solve weighted least squares for the terms of state 0, and for what state 1 adds to them."""
    off, on = (design.T * share for share in shares)
    both, extra = (off + on) @ design, on @ design
    prior = np.diag([1e-6, *[precision] * 3] * 2)
    solved = np.linalg.solve(
        np.block([[both, extra], [extra, extra]]) + prior,
        np.vstack([(off + on) @ points, on @ points]),
    )
    return np.stack([solved[:4], solved[:4] + solved[4:]])


def _fit_log_scales(design: Floats, squares: Floats, weights: Floats, precision: float) -> Floats:
    """Fit log variance as a line in H, by Fisher scoring. `squares` are already weighted."""
    total = weights.sum()
    squares = squares + _LEAST_VARIANCE * weights[:, None]
    center = weights @ design[:, 1] / total
    centered = design[:, 1] - center
    information = weights @ centered**2 + precision
    slopes = np.zeros(squares.shape[1])
    scaled = squares
    for _ in range(3):
        score = centered @ scaled / scaled.sum(axis=0) * total - precision * slopes
        slopes += np.clip(score / information, -1, 1)
        scaled = squares * np.exp(np.outer(centered, -slopes))
    return np.stack([np.log(scaled.sum(axis=0) / total) - center * slopes, slopes]) / 2
