"""The paper's hidden Markov model: logistic transitions, and Gaussian AR(1) emissions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus._core import markov
from decursus.phenotypes import priors
from decursus.phenotypes.crf import maximise_posterior
from decursus.phenotypes.inference import Members, Posterior, infer, tilted
from decursus.phenotypes.logistic import fit_logistic, softplus
from decursus.phenotypes.panel import Panel

_MOST_AUTOCORRELATION = 0.98
# These keep constant or identical dimensions from giving infinite densities.
_LEAST_VARIANCE = 1e-8
_CORRELATION_RIDGE = 1e-4
# Below this, listing every gap is faster than finding those that occur.
_SHORT_GAP = 128
_LEVEL_PRECISION = 0.1
# Until the data say otherwise, the odds of a change grow in proportion to the gap.
_GAP_PRIOR = np.array([1.0, -1.0])
_STEPS_FOR_PARTIAL_LABELS = 5


@dataclass(frozen=True, eq=False)
class Emissions:
    """The density of a row's point, given its state and the row before."""

    saved_as = "emissions"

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
        cls, panel: Panel, design: Floats, points: Floats, pairs: Floats, precision: float
    ) -> Self:
        """Fit to pair posteriors. The prior on the H and time terms counts as `precision` rows."""
        counts = pairs * panel.row_weights[:, None, None]
        shares = (counts[:, 0] + counts[:, 1]).T
        means = _fit_means(design, points, shares, precision)
        residuals = points - design @ means
        squares = np.einsum("sn,snk,snk->nk", shares, residuals, residuals)
        # H is the same in all of a patient's rows.
        firsts, lengths = panel.offsets[:-1], np.diff(panel.offsets)
        own, squares = design[firsts, :2], np.add.reduceat(squares, firsts)
        log_scales = _fit_log_scales(own, squares, panel.weights * lengths, precision)
        residuals *= np.exp(own @ -log_scales).repeat(lengths, axis=0)

        total = panel.row_weights.sum()
        moments = sum((r.T * share) @ r for r, share in zip(residuals, shares, strict=True)) / total
        correlation = np.array(moments) * (1 - _CORRELATION_RIDGE)
        np.fill_diagonal(correlation, 1)

        gaps, frequencies = np.unique(panel.gaps[panel.gaps > 0], return_counts=True)
        usual_gap = int(gaps[frequencies.argmax()]) if len(gaps) else 1
        steps = counts[1:] * (panel.gaps[1:] == usual_gap)[:, None, None]
        lagged = sum(
            np.einsum("n,nk,nk->k", steps[:, a, b], residuals[a, :-1], residuals[b, 1:])
            for a, b in np.ndindex(2, 2)
        ) / (steps.sum() + 1)
        autocorrelation = np.clip(lagged, -_MOST_AUTOCORRELATION, _MOST_AUTOCORRELATION)
        return cls(means, log_scales, correlation, autocorrelation, usual_gap)

    def blocks(self, panel: Panel, design: Floats, points: Floats) -> Floats:
        """Return the AR(1) log likelihood of each pair of states, shape (rows, 2, 2)."""
        longest = panel.gaps.max()
        if longest < _SHORT_GAP:
            gaps, steps = np.arange(longest + 1), panel.gaps
        else:
            gaps, steps = np.unique(panel.gaps, return_inverse=True)
        lags = gaps[:, None] / self.usual_gap
        decays = np.sign(self.autocorrelation) ** np.ceil(lags) * abs(self.autocorrelation) ** lags
        decays *= self.damping * (lags > 0)
        log_scales = self.log_scales[0] + design[panel.offsets[:-1], 1:2] * self.log_scales[1]
        whitener = np.linalg.inv(np.linalg.cholesky(self.correlation))
        return markov.block_likelihoods(
            points, panel.offsets, design, self.means, log_scales, whitener, decays, steps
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


@dataclass(frozen=True, eq=False)
class Transitions:
    """The log odds of state 1."""

    saved_as = "transitions"

    start: Floats
    """On a first row: the coefficients of 1 and H."""
    levels: Floats
    """After state 0 and after state 1."""
    trends: Floats
    """The coefficients of H, t and log t, which both states share."""
    gap_effects: Floats
    """The coefficient of log gap after each state."""
    onset: bool

    @classmethod
    def fit(
        cls, panel: Panel, design: Floats, pairs: Floats, onset: bool, precision: float
    ) -> Self:
        """Fit to pair posteriors. `precision` is that of the prior on the trends."""
        counts = pairs * panel.row_weights[:, None, None]
        firsts = panel.offsets[:-1]
        start = fit_logistic(
            design[firsts, :2],
            counts[firsts, 0, 1],
            panel.weights,
            np.array([_LEVEL_PRECISION, precision]),
        )
        trials = counts[:, :, 0] + counts[:, :, 1]
        trials[firsts] = 0
        if onset:
            trials[:, 1] = 0
        rows, before = np.nonzero(trials)
        after = np.eye(2)[before]
        log_gaps = panel.log_gaps[rows]
        fitted = fit_logistic(
            np.vstack([after.T, design[rows, 1:].T, after.T * log_gaps]).T,
            counts[rows, before, 1],
            trials[rows, before],
            np.array([_LEVEL_PRECISION] * 2 + [precision] * 3 + [1.0] * 2),
            _GAP_PRIOR[before] * log_gaps,
        )
        return cls(start, fitted[:2], fitted[2:5], _GAP_PRIOR + fitted[5:], onset)

    def blocks(self, panel: Panel, design: Floats) -> Floats:
        """Return log P(state | previous state), shape (rows, 2, 2)."""
        trend = sum(column * slope for column, slope in zip(design.T[1:], self.trends, strict=True))
        firsts = panel.offsets[:-1]
        blocks = np.empty((len(design), 2, 2))
        for before in (0, 1):
            odds = trend + self.levels[before] + self.gap_effects[before] * panel.log_gaps
            odds[firsts] = self.start[0] + self.start[1] * design[firsts, 1]
            stay_off = -softplus(odds)
            blocks[:, before, 0], blocks[:, before, 1] = stay_off, stay_off + odds
        if self.onset:
            blocks[:, 1] = -np.inf, 0
        return blocks


def _vague_posterior(panel: Panel, design: Floats, onset: bool) -> Posterior:
    """Fill in the labels from their neighbours alone, as if episodes were rare and short."""
    vague = Transitions(np.array([-2.0, 0]), np.array([-3.0, 1]), np.zeros(3), _GAP_PRIOR, onset)
    return infer(vague.blocks(panel, design), panel.offsets, panel.labels)


def state_shares(panel: Panel, design: Floats, onset: bool) -> Floats:
    """Return 2 x rows: how much each row counts as an example of each state.

    Between an onset's last 0 and first 1 the states are spread out. Otherwise current-status labels
    would give only last periods as cases.
    """
    if onset:
        cases = _vague_posterior(panel, design, onset).probability
        return np.stack([1 - cases, cases]) * panel.row_weights
    return np.stack([panel.labels == 0, panel.labels == 1]) * panel.row_weights


@dataclass(frozen=True, eq=False)
class GaussianChain:
    """A generative model of the states and of `points`: features times a projection."""

    saved_as = "gaussian chain"

    transitions: Transitions
    emissions: Emissions
    trust: float = 1.0
    """The power that the emission densities are raised to."""
    tilt: float = 0.0
    """Added to the log weight of state 1."""

    @classmethod
    def maximise(
        cls,
        panel: Panel,
        design: Floats,
        points: Floats,
        pairs: Floats,
        onset: bool,
        precision: float,
    ) -> Self:
        """Take an M step. `precision` shrinks the H and time terms."""
        return cls(
            Transitions.fit(panel, design, pairs, onset, 1 + precision / 100),
            Emissions.fit(panel, design, points, pairs, precision),
        )

    @classmethod
    def fit(
        cls, panel: Panel, design: Floats, points: Floats, onset: bool, precision: float
    ) -> Self:
        """Fit to labelled patients. EM fills in the periods that their labels leave open."""
        pairs = _vague_posterior(panel, design, onset).pairs
        chain = cls.maximise(panel, design, points, pairs, onset, precision)
        for _ in range(0 if panel.known.all() else _STEPS_FOR_PARTIAL_LABELS):
            chain = chain.after_em_step(panel, design, points, precision)
        return chain

    def after_em_step(
        self, everyone: Panel, design: Floats, points: Floats, precision: float
    ) -> Self:
        """Return the chain refitted to the labels that it imputes, and to those that are known."""
        pairs = infer(
            self.blocks(everyone, design, points), everyone.offsets, everyone.labels
        ).pairs
        chain = self.maximise(everyone, design, points, pairs, self.transitions.onset, precision)
        return chain.damped(self.emissions.damping)

    def damped(self, r: float) -> Self:
        """Return the chain that uses the share `r` of the residuals' autocorrelation."""
        return replace(self, emissions=replace(self.emissions, damping=r))

    def calibrated(self, panel: Panel, design: Floats, points: Floats) -> Self:
        """Return the chain with the trust and tilt that best predict the labels."""
        evidence = self.emissions.blocks(panel, design, points)
        evidence -= evidence[:, :1, :1].copy()
        base = self.transitions.blocks(panel, design)

        def likelihood(at: Floats) -> tuple[float, Floats]:
            blocks = tilted(base + at[0, 0] * evidence, at[1, 0])
            told, free = (infer(blocks, panel.offsets, y) for y in (panel.labels, panel.no_labels))
            surplus = np.einsum("n,nab->nab", panel.row_weights, told.pairs - free.pairs)
            slope = np.array([[np.vdot(surplus, evidence)], [surplus[:, :, 1].sum()]])
            return float(panel.weights @ (told.log_likelihood - free.log_likelihood)), slope

        center, spread = np.array([[[1], [0]], [[priors.TRUST_SPREAD], [priors.TILT_SPREAD]]])
        rows = np.full((1, 1), panel.row_weights.sum())
        trust, tilt = maximise_posterior(likelihood, center, spread, rows)[:, 0]
        return replace(self, trust=float(trust), tilt=float(tilt))

    def blocks(self, panel: Panel, design: Floats, points: Floats) -> Floats:
        """Return the log weight of each pair of states, shape (rows, 2, 2)."""
        blocks = self.emissions.blocks(panel, design, points)
        if self.trust != 1:
            blocks *= self.trust
        blocks += self.transitions.blocks(panel, design)
        return tilted(blocks, self.tilt)

    def members(self, panel: Panel, design: Floats, points: Floats) -> Members:
        return [(1.0, self.blocks(panel, design, points))]
