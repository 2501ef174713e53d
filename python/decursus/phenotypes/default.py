"""The default method: one score, read by a conditional random field and a Gaussian chain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from decursus._arrays import Floats, Ints
from decursus.phenotypes import priors
from decursus.phenotypes.anchor import silver_panel
from decursus.phenotypes.ar1_hmm import GaussianChain, state_shares
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.flexible import FlexibleFits, FlexibleScore
from decursus.phenotypes.inference import MixturePosterior
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel, cut_by_rows
from decursus.phenotypes.score import Scorer, evened, stack
from decursus.phenotypes.training import Background

_FOLDS = 3
_EM_ROWS, _EM_ROWS_IF_FLEXIBLE = 15_000, 4_000
_FLEXIBLE_ROWS = 20_000
_BLEND_ROWS = 10_000
_FEWEST_TO_BLEND = 4
_TRUSTS = np.linspace(0, 1, 21)


@dataclass(frozen=True, eq=False)
class _Score:
    """A fitted score: the coefficients of its linear part, and any flexible part."""

    weights: Floats
    held_out: Floats
    """Of each labelled row, from the other folds."""
    flexible: FlexibleScore | None = None


@dataclass(frozen=True, eq=False)
class DefaultMethod:
    """Fits the default model to labelled patients."""

    background: Background
    scorer: Scorer
    r: float | None
    alpha: float | None
    anchored: tuple[Floats, CRF] | None = None
    """The linear score and the chain that the anchor's silver labels give."""
    silver: bool = False
    """Whether the labels are silver. They cannot judge the flexible score, so it is kept."""

    @classmethod
    def prepare(
        cls,
        background: Background,
        vectors: Floats | None,
        anchor: Ints | None,
        r: float | None,
        alpha: float | None,
    ) -> Self:
        """Do all the work that needs no labels."""
        scorer = Scorer.prepare(background, vectors, anchor)
        if anchor is None or not (silver := silver_panel(background, anchor)):
            return cls(background, scorer, r, alpha)
        shares = evened(silver, np.stack([1.0 - silver.labels, silver.labels]))
        weights, scores = replace(scorer, anchor=None).fit(silver, shares)
        design = background.covariates.design(silver)
        chain = CRF.fit(silver, design, scores[:, None], background.onset)
        return cls(background, scorer, r, alpha, (weights, chain))

    def fit(self, labelled: Panel) -> PhenotypeModel:
        return self.fit_scored(labelled)[0]

    def fit_scored(self, labelled: Panel) -> tuple[PhenotypeModel, Floats]:
        """Return the model, and the labelled rows' scores that its chains were fitted to."""
        background = self.background
        design = background.covariates.design(labelled)
        score, field = self._score(labelled, design)
        projection = np.column_stack([score.weights, *(self.anchored or ())[:1]])
        center = background.means @ projection
        points = labelled.values @ projection - center
        points[:, 0] = score.held_out
        gaussian = self._gaussian(labelled, design, points)
        alpha, trust = self._blend(labelled, design, points)
        model = PhenotypeModel(
            background.features,
            background.covariates,
            score.weights,
            projection,
            center,
            field,
            gaussian,
            alpha,
            None,
            background.onset,
            flexible=score.flexible,
            anchored=self._adapted(labelled, design, points),
            trust=trust,
        )
        others = background.unlabelled.head(_EM_ROWS_IF_FLEXIBLE if score.flexible else _EM_ROWS)
        everyone = labelled.followed_by(others)
        stepped = gaussian.after_em_step(
            everyone,
            background.covariates.design(everyone),
            np.vstack([points[:, :1], model.scores(others)[:, :1]]),
            priors.TREND_PRECISION * everyone.weights.sum() / len(labelled),
        )
        stepped = stepped.calibrated(labelled, design, points[:, :1])
        return replace(model, semisupervised=stepped), points

    def fit_chains(
        self, labelled: Panel, design: Floats, points: Floats
    ) -> tuple[CRF, GaussianChain]:
        """Fit both chains to the labelled patients' first score."""
        field = CRF.fit(labelled, design, points, self.background.onset)
        return field, self._gaussian(labelled, design, points)

    def _gaussian(self, labelled: Panel, design: Floats, points: Floats) -> GaussianChain:
        onset, points = self.background.onset, points[:, :1]
        gaussian = GaussianChain.fit(labelled, design, points, onset, priors.TREND_PRECISION)
        return gaussian.damped(1.0 if self.r is None else self.r).calibrated(
            labelled, design, points
        )

    def _adapted(self, labelled: Panel, design: Floats, points: Floats) -> CRF | None:
        """Return the anchor's chain, moved towards the labels."""
        if self.anchored is None:
            return None
        return CRF.fit(labelled, design, points[:, 1:], self.background.onset, self.anchored[1])

    def _score(self, labelled: Panel, design: Floats) -> tuple[_Score, CRF]:
        """Fit the linear score and its CRF. Add the flexible score if that does better with it.

        Where labels leave an onset open, a first fit dates it for the others.
        """
        onset = self.background.onset

        def linear(shares: Floats) -> _Score:
            return _Score(*self.scorer.fit(labelled, evened(labelled, shares)))

        def read(score: _Score) -> tuple[_Score, CRF, MixturePosterior]:
            score = replace(score, held_out=_separated(labelled, shares, score.held_out))
            field = CRF.fit(labelled, design, points := score.held_out[:, None], onset)
            members = field.members(labelled, design, points)
            return score, field, MixturePosterior.infer(members, labelled, labelled.labels)

        score = linear(shares := state_shares(labelled, design, onset))
        if onset and not labelled.known.all():
            cases = read(score)[2].probability
            score = linear(shares := np.stack([1 - cases, cases]) * labelled.row_weights)
        plain = read(score)
        if both := self._with_flexible(labelled, evened(labelled, shares), score):
            curved = read(both)
            gain = labelled.weights @ (curved[2].log_likelihood - plain[2].log_likelihood)
            if self.silver or gain + self._prior(priors.FLEXIBLE_LOG_ODDS) > 0:
                return curved[:2]
        return plain[:2]

    def _with_flexible(self, labelled: Panel, shares: Floats, linear: _Score) -> _Score | None:
        """Return the stack of the linear score and the flexible ones, with a variance of 1."""
        features, some = self.background.features, labelled.head(_FLEXIBLE_ROWS)
        rows, folds = len(some.periods), round(self._prior(priors.FLEXIBLE_FOLDS))
        fits = FlexibleFits.of(some, features, shares[:, :rows], folds)
        if fits is None:
            return None
        share = self._prior(priors.FLEXIBLE_SHARE)
        prior = np.append(1 - share, share * np.array(priors.FLEXIBLE_PARTS))
        scores = np.column_stack([linear.held_out[:rows], fits.held_out])
        weights = stack(scores, shares[:, :rows], prior, some.owners, priors.FLEXIBLE_SHARE_SPREAD)
        weights /= (scores @ weights).std() or 1
        flexible = fits.combined(weights[1:])
        held_out = weights[0] * linear.held_out
        held_out[:rows] = scores @ weights
        for block in cut_by_rows(np.diff(labelled.offsets[len(some) :]), _FLEXIBLE_ROWS):
            patients = len(some) + np.arange(block.start, block.stop)
            own = slice(*labelled.offsets[[patients[0], patients[-1] + 1]])
            held_out[own] += flexible(labelled.take(patients), features)
        return _Score(weights[0] * linear.weights, held_out, flexible)

    def _prior(self, pair: tuple[float, float]) -> float:
        """Interpolate between a prior for codes and one for measurements, by their shares here."""
        recorded = self.background.sample.recorded
        assert recorded is not None
        share = self.background.features.measured[recorded.indices[:_EM_ROWS]].mean()
        return float(np.interp(share, (0.05, 0.4), pair))

    def _blend(self, labelled: Panel, design: Floats, points: Floats) -> tuple[float, float]:
        """Return the shares of the Gaussian chain and the anchor's, by the held-out Brier score."""
        alpha = priors.ALPHA if self.alpha is None else self.alpha
        labelled = labelled.head(_BLEND_ROWS)
        design, points = design[: labelled.offsets[-1]], points[: labelled.offsets[-1]]
        if len(labelled) < _FEWEST_TO_BLEND or not (self.alpha is None or self.anchored):
            return alpha, priors.ANCHOR_TRUST * bool(self.anchored)
        field, gaussian, anchored = held_out = np.zeros((3, len(points)))
        for split, rows in labelled.splits(_FOLDS):
            chains = *self.fit_chains(split, design, points), self._adapted(split, design, points)
            for into, chain, column in zip(held_out, chains, (0, 0, -1), strict=True):
                if chain:
                    members = chain.members(labelled, design, points[:, [column]])
                    found = MixturePosterior.infer(members, labelled, labelled.no_labels)
                    into[rows] = found.probability[rows]
        if self.alpha is None:
            best, precision = _best_share(labelled, field, gaussian, alpha)
            alpha += (best - alpha) * precision / (precision + priors.ALPHA_SPREAD**-2)
            alpha = float(np.clip(alpha, 0, 1))
        if not self.anchored:
            return float(alpha), 0.0
        own = field + alpha * (gaussian - field)
        best, precision = _best_share(labelled, own, anchored, priors.ANCHOR_TRUST)
        prior = softmax(-(((_TRUSTS - priors.ANCHOR_TRUST) / priors.ANCHOR_TRUST_SPREAD) ** 2) / 2)
        prior[0] += priors.ANCHOR_USELESS / (1 - priors.ANCHOR_USELESS)
        posterior = softmax(np.log(prior) - precision * (_TRUSTS - best) ** 2 / 2)
        return float(alpha), float(posterior @ _TRUSTS)


def _best_share(
    labelled: Panel, first: Floats, second: Floats, usual: float
) -> tuple[float, float]:
    """Return the share of the `second` prediction with the least squared error, and its precision.

    The noise is measured between patients, at the `usual` share.
    """
    change = second - first
    weighted = change * labelled.row_weights * labelled.known
    gains = np.bincount(labelled.owners, weighted * (labelled.labels - first - usual * change))
    curvature = float(weighted @ change)
    return usual + gains.sum() / (curvature or 1), curvature**2 / (float(gains @ gains) or 1)


def _separated(labelled: Panel, shares: Floats, scores: Floats) -> Floats:
    """Shrink the gap between the cases' and the others' mean scores towards its prior.

    With few cases, cross-fitted scores may run backwards by chance. A gap is only ever widened.
    """
    totals = shares.sum(axis=1)
    if not totals.all():
        return scores
    without, with_it = shares @ scores / totals
    variance = sum(
        (np.bincount(labelled.owners, each) ** 2).sum() for each in (shares.T / totals).T
    )
    doubt = variance / (variance + priors.SEPARATION_SPREAD**2)
    cases = shares[1] / shares.sum(axis=0).clip(1e-12)
    gap = max(with_it - without, 0)  # A score that was fitted to find cases is no worse than none.
    gap += doubt * max(priors.SEPARATION - gap, 0)
    return scores + (gap - (with_it - without)) * (cases - cases.mean())
