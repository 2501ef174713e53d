"""The linear score: logistic regressions under several priors, cross-fitted and stacked."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from decursus._arrays import Floats, Ints
from decursus.phenotypes import priors
from decursus.phenotypes.embeddings import shared_directions
from decursus.phenotypes.logistic import fit_logistic, fit_ridge, residuals, softplus
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.training import Background

_SAMPLE_ROWS = 15_000
# Past this many labelled rows, a fit to two thirds of them is as good as one to nine tenths.
_MANY_ROWS = 20_000


def stack(scores: Floats, shares: Floats, prior: Floats, owners: Ints, spread: float) -> Floats:
    """Return weights of 0 or more for the scores, shrunk towards the proportions in `prior`.

    `scores` has the shape (rows, candidates), and `shares` (2, rows): how much each row counts as
    an example of each state. `owners` is each row's patient.
    """
    design = np.column_stack([scores, np.ones(len(scores))])
    hits, trials = shares[1], shares.sum(axis=0)
    usual = np.column_stack([scores @ prior, design[:, -1]])
    start = fit_logistic(usual, hits, trials, np.full(2, 0.01))
    # A patient's rows count for less against the prior, the more alike their errors are.
    slopes = (scores - usual[:, :1]).T * (trials * expit(usual @ start) - hits)
    slopes -= slopes.mean(axis=1, keepdims=True)
    between = sum((np.bincount(owners, slope) ** 2).sum() for slope in slopes)
    worth = 1 / max(between / ((slopes**2).sum() or 1), 1)
    spread *= np.sqrt(max(start[0], 1))

    def loss(at: Floats) -> tuple[float, Floats]:
        odds = design @ at
        away = (at[:-1] - prior * at[:-1].sum()) / spread
        slope = worth * design.T @ (trials * expit(odds) - hits)
        slope[:-1] += (away - away @ prior) / spread
        return worth * (trials @ softplus(odds) - hits @ odds) + away @ away / 2, slope

    bounds = [*((0.01 * share, None) for share in prior), (None, None)]
    return minimize(loss, np.append(prior, 0), jac=True, method="L-BFGS-B", bounds=bounds).x[:-1]


@dataclass(frozen=True, eq=False)
class Scorer:
    """The priors on the coefficients, as far as they are known without labels."""

    sample: Panel
    means: Floats
    inverse_deviations: Floats
    loose: Floats
    """Prior standard deviations that shrink about as little as plain logistic regression does."""
    spreads: Floats
    """Prior standard deviations that give the log odds a variance of about 1."""
    novelty: Floats
    """Less than 1 for a feature that repeats itself, whose evidence a chain would count again."""
    directions: Floats
    """Prior factors along which features vary together in the whole cohort."""
    embedded: Floats | None
    """Prior factors from the user's embeddings."""
    anchor: Ints | None

    @classmethod
    def prepare(cls, background: Background, vectors: Floats | None, anchor: Ints | None) -> Self:
        """Work out the priors from the cohort's features, any embeddings and any anchor."""
        values, deviations = background.sample.values, background.deviations
        varies = deviations > 0
        inverse = np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)
        shares = np.bincount(values.indices, minlength=len(varies)) / values.shape[0]
        frequencies = shares.clip(0, 0.5) * (1 - shares.clip(0, 0.5)) * varies
        count = len(background.features.names)
        # The flattened features come first and the plain ones last; they may be the same columns.
        first, last = np.arange(len(varies)) < count, np.arange(len(varies)) >= len(varies) - count
        of_codes = priors.CODE_SPREAD * np.sqrt(frequencies)
        loose = np.where(shares > 0.95, priors.MEASUREMENT_SPREAD, of_codes) * inverse * last
        frequencies *= first
        # Halfway between raw and standardised features: a rare code is trusted less, not ignored.
        spreads = frequencies**0.25 / np.sqrt(np.sqrt(frequencies).sum() or 1) * inverse
        directions = shared_directions(background, spreads, priors.DIRECTIONS)
        directions *= inverse[:, None] / np.sqrt(directions.shape[1])
        sample = background.sample.head(_SAMPLE_ROWS)
        embedded = None
        if vectors is not None:
            embedded = np.pad(vectors, ((0, len(varies) - count), (0, 0))) * spreads[:, None]
            embedded /= np.sqrt((sample.values @ embedded).var(axis=0).sum()) or 1
        novelty = _novelty(background.sample, background.means, inverse)
        return cls(
            sample,
            background.means,
            inverse,
            loose,
            spreads,
            novelty,
            directions,
            embedded,
            anchor,
        )

    def fit(self, labelled: Panel, shares: Floats) -> tuple[Floats, Floats]:
        """Return the score's coefficients, and each labelled row's score from the other folds.

        `shares` are `evened`. Both results are standardised over the cohort, so that no fold's
        score tells of its prevalence.
        """
        count = 10 if len(labelled.periods) < _MANY_ROWS else 3
        folds, hits, trials = labelled.training_sets(shares, count)

        def held_out(coefficients: Floats) -> Floats:
            scores = labelled.values @ coefficients - self.means @ coefficients
            return scores[np.arange(len(folds)), folds]

        trust, fits = zip(*self._candidates(labelled, hits, trials), strict=True)
        candidates = [self._standardised(fit) for fit in fits]
        scores = np.column_stack([held_out(candidate) for candidate in candidates])
        weights = stack(
            scores, shares, np.array(trust) / sum(trust), labelled.owners, priors.SHARE_SPREAD
        )
        by_fold = self._standardised(np.tensordot(weights, candidates, 1))
        return self._standardised(by_fold.mean(axis=1, keepdims=True))[:, 0], held_out(by_fold)

    def _candidates(
        self, labelled: Panel, hits: Floats, trials: Floats
    ) -> list[tuple[float, Floats]]:
        """Return, for each belief about the signal, its prior share and its fit to every fold."""
        association = (
            abs(labelled.values.T @ residuals(hits, trials)) * self.inverse_deviations[:, None]
        )
        spreads, none = self.spreads[:, None], self.directions[:, :0]

        own = self.spreads > 0

        def favouring(merit: Floats) -> Floats:
            typical = np.sqrt((merit[own] ** 2).sum(axis=0) / max(own.sum(), 1))
            return spreads * merit / np.maximum(typical, 1e-300)

        def fit(diagonal: Floats, factors: Floats) -> Floats:
            return fit_ridge(labelled.values, self.means, hits, trials, diagonal, factors)

        related = fit(priors.RELATED.spread * spreads, priors.DIRECTION_SPREAD * self.directions)
        associated = fit(priors.ASSOCIATED.spread * favouring(association), none)
        handful = fit(priors.HANDFUL.spread * favouring((association**2) ** 2), none)
        # Left as it is, so that a signal in the difference of two features survives.
        anywhere = fit(self.loose[:, None], none)
        novelty = self.novelty[:, None]
        # One row a patient says little of which features matter, so the plain fit gains trust.
        brevity = (len(labelled) / len(labelled.periods)) ** 2
        fits = [
            (priors.RELATED.share, related * novelty),
            (priors.ASSOCIATED.share, associated * novelty),
            (priors.HANDFUL.share, handful * novelty),
            (priors.ANYWHERE.share + priors.BREVITY_SHARE * brevity, anywhere),
        ]
        if self.embedded is not None:
            embedded = fit(priors.EMBEDDED.spread * spreads, self.embedded)
            fits.append((priors.EMBEDDED.share, embedded * novelty))
        if self.anchor is not None:
            alone = np.zeros_like(association)
            alone[self.anchor] = 1
            fits.append((priors.ANCHOR.share, alone))
        return fits

    def _standardised(self, coefficients: Floats) -> Floats:
        # The floor is for features too rare to vary in this part of the sample.
        inverse = self.inverse_deviations
        alone = np.linalg.norm(coefficients[inverse > 0] / inverse[inverse > 0, None], axis=0)
        sizes = np.maximum((self.sample.values @ coefficients).std(axis=0), 1e-3 * alone)
        return coefficients / np.where(sizes > 0, sizes, np.inf)


def _novelty(sample: Panel, means: Floats, inverse_deviations: Floats) -> Floats:
    """Return a factor for each column, from 1 down to 0.4 as its autocorrelation rises."""
    later = np.flatnonzero(sample.gaps > 0)
    now, before = sample.values[later], sample.values[later - 1]
    products = now.multiply(before).sum(axis=0) - means * (now.sum(axis=0) + before.sum(axis=0))
    covariance = (products + len(later) * means**2) / max(len(later), 1)
    autocorrelation = np.clip(covariance * inverse_deviations**2, 0, 0.95)
    return ((1 - autocorrelation) / (1 + autocorrelation)) ** 0.25


def evened(labelled: Panel, shares: Floats) -> Floats:
    """Count each row for less, the more rows its patient has in that state.

    Otherwise a few long episodes teach the score their patients' habits.
    """
    known = shares / np.maximum(labelled.row_weights, 1e-300)
    sizes = np.array([np.bincount(labelled.owners, each) for each in known])
    evened = shares * (np.maximum(sizes, 1) ** -priors.EVENING)[:, labelled.owners]
    return evened * (shares.sum() / evened.sum())
