"""The default method: a stacked score, read by a trained chain and by a Gaussian one."""

from dataclasses import dataclass

import numpy as np

from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.gaussian import GaussianChain
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.score import Scorer
from decursus.phenotypes.trained import TrainedChain
from decursus.phenotypes.training import Background
from decursus.phenotypes.transitions import state_shares

_FOLDS = 5
_EM_ROWS = 15_000
# The Gaussian chain's H and time terms mislead unless they are shrunk hard.
_PRECISION = 1000.0
_ALPHA = 0.3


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
        weights, scores = self.scorer.fit(
            labelled, state_shares(labelled, design, self.background.onset)
        )
        projection, points = weights[:, None], scores[:, None]
        center = background.means @ projection

        trained = TrainedChain.fit(labelled, design, points, self.background.onset)
        gaussian = GaussianChain.fit(labelled, design, points, self.background.onset, _PRECISION)
        gaussian = gaussian.damped(1.0 if self.r is None else self.r)
        others = background.unlabelled.head(_EM_ROWS)
        everyone = labelled.followed_by(others)
        all_points = np.vstack([points, others.values @ projection - center])
        gaussian = gaussian.calibrated(labelled, design, points).after_em_step(
            everyone,
            background.covariates.design(everyone),
            all_points,
            _PRECISION * everyone.weights.sum() / len(labelled),
        )
        gaussian = gaussian.calibrated(labelled, design, points)
        return PhenotypeModel(
            background.features,
            background.covariates,
            weights,
            projection,
            center,
            trained,
            gaussian,
            _ALPHA if self.alpha is None else self.alpha,
            None,
            self.background.onset,
        )
