"""The default method: a stacked score, read by a trained chain and by a Gaussian one."""

from dataclasses import dataclass

import numpy as np

from decursus._arrays import Floats
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.gaussian import GaussianChain
from decursus.phenotypes.mixture import Mixture
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.score import Scorer
from decursus.phenotypes.trained import TrainedChain
from decursus.phenotypes.training import Background
from decursus.phenotypes.transitions import state_shares

_FOLDS = 5
_EM_ROWS = 15_000
_BLEND_ROWS = 10_000
_FEWEST_TO_BLEND = 4
# The Gaussian chain's H and time terms mislead unless they are shrunk hard.
_PRECISION = 1000.0
_USUAL_ALPHA = 0.25
_ALPHA_SPREAD = 0.2


@dataclass(frozen=True, eq=False)
class AutoMethod:
    """Fits the default model to labelled patients."""

    background: Background
    scorer: Scorer
    r: float | None
    alpha: float | None

    def fit(self, labelled: Cohort) -> PhenotypeModel:
        background = self.background
        design = background.covariates.design(labelled)
        weights, scores = self._score(labelled, design)
        projection, points = weights[:, None], scores[:, None]
        center = background.means @ projection
        trained, gaussian = self._chains(labelled, design, points)

        others = background.unlabelled.head(_EM_ROWS)
        everyone = labelled.followed_by(others)
        stepped = gaussian.after_em_step(
            everyone,
            background.covariates.design(everyone),
            np.vstack([points, others.values @ projection - center]),
            _PRECISION * everyone.weights.sum() / len(labelled),
        )
        return PhenotypeModel(
            background.features,
            background.covariates,
            weights,
            projection,
            center,
            trained,
            stepped.calibrated(labelled, design, points),
            self._blend(labelled, design, points) if self.alpha is None else self.alpha,
            None,
            background.onset,
        )

    def _score(self, labelled: Cohort, design: Floats) -> tuple[Floats, Floats]:
        """Fit the score. Where labels leave an onset open, a first fit dates it for a second."""
        onset = self.background.onset
        weights, scores = self.scorer.fit(labelled, state_shares(labelled, design, onset))
        if not onset or labelled.known.all():
            return weights, scores
        points = scores[:, None]
        members = TrainedChain.fit(labelled, design, points, onset).members(
            labelled, design, points
        )
        cases = Mixture.infer(members, labelled, labelled.labels).probability
        return self.scorer.fit(labelled, np.stack([1 - cases, cases]) * labelled.row_weights)

    def _chains(
        self, labelled: Cohort, design: Floats, points: Floats
    ) -> tuple[TrainedChain, GaussianChain]:
        onset = self.background.onset
        gaussian = GaussianChain.fit(labelled, design, points, onset, _PRECISION)
        gaussian = gaussian.damped(1.0 if self.r is None else self.r)
        trained = TrainedChain.fit(labelled, design, points, onset)
        return trained, gaussian.calibrated(labelled, design, points)

    def _blend(self, labelled: Cohort, design: Floats, points: Floats) -> float:
        """Return the Gaussian chain's share: the best for the held-out Brier score, shrunk."""
        if len(points) > _BLEND_ROWS:
            labelled = labelled.head(_BLEND_ROWS)
            design, points = design[: labelled.offsets[-1]], points[: labelled.offsets[-1]]
        if len(labelled) < _FEWEST_TO_BLEND:
            return _USUAL_ALPHA
        trained, gaussian = np.empty((2, len(points)))
        for split, rows in labelled.splits(_FOLDS):
            first, second = self._chains(split, design, points)
            for into, members in (trained, first.members), (gaussian, second.members):
                mixture = Mixture.infer(
                    members(labelled, design, points), labelled, labelled.no_labels
                )
                into[rows] = mixture.probability[rows]
        change = gaussian - trained
        errors = labelled.labels - trained - _USUAL_ALPHA * change
        weighted = change * labelled.row_weights * labelled.known
        gains = np.bincount(labelled.owners, weighted * errors)
        # Least squares under a normal prior, with the noise measured between patients.
        curvature, noise = weighted @ change, gains @ gains
        step = gains.sum() * curvature / ((curvature**2 + noise / _ALPHA_SPREAD**2) or 1)
        return float(np.clip(_USUAL_ALPHA + step, 0, 1))
