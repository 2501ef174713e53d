"""SAMGEP as Ahuja et al. (2022) describe it."""

from dataclasses import dataclass

import numpy as np

from decursus._arrays import Floats
from decursus.phenotypes.chain import infer
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.discriminant import fit_weights
from decursus.phenotypes.gaussian import GaussianChain
from decursus.phenotypes.metrics import auc
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.training import Background
from decursus.phenotypes.transitions import state_shares

_FOLDS = 5
_DAMPINGS = (0.0, 0.25, 0.5, 0.75, 1.0)
_ALPHAS = tuple(np.linspace(0, 1, 11))
_TUNING_ROWS = 5000
# The prior on the H and time terms, in rows. Unshrunk, they fit the few labelled cases' quirks.
_PRECISION = 100.0


@dataclass(frozen=True, eq=False)
class PaperMethod:
    """Fits the paper's model to labelled patients. Settings of None are cross-validated."""

    background: Background
    vectors: Floats
    anchor: int | None
    penalty: float | None
    r: float | None
    alpha: float | None

    def fit(self, labelled: Cohort) -> PhenotypeModel:
        background = self.background
        design = background.covariates.design(labelled)
        weights, penalty = fit_weights(
            labelled.values,
            state_shares(labelled, design, self.background.onset),
            labelled.folds(_FOLDS)[labelled.owners],
            self.vectors,
            background.means,
            background.deviations,
            self.anchor,
            self.penalty,
        )
        projection = weights[:, None] * self.vectors
        # The chain does not mind the points' units, and its guards against zero variance do.
        sizes = np.linalg.norm(background.deviations[:, None] * projection, axis=0)
        projection /= np.where(sizes > 0, sizes, 1)
        center = background.means @ projection
        points = labelled.values @ projection - center

        r, alpha = self.r, self.alpha
        if r is None or alpha is None:
            r, alpha = self._tune(labelled, design, points, projection)
        supervised = GaussianChain.fit(
            labelled, design, points, self.background.onset, _PRECISION
        ).damped(r)
        everyone = labelled.followed_by(background.unlabelled)
        semisupervised = supervised.after_em_step(
            everyone,
            background.covariates.design(everyone),
            everyone.values @ projection - center,
            _PRECISION,
        )
        return PhenotypeModel(
            background.features,
            background.covariates,
            weights,
            projection,
            center,
            supervised,
            semisupervised,
            alpha,
            penalty,
            self.background.onset,
        )

    def _tune(
        self, labelled: Cohort, design: Floats, points: Floats, projection: Floats
    ) -> tuple[float, float]:
        """Return r and then alpha, each with the best AUC on held-out folds."""
        splits = list(labelled.splits(_FOLDS))
        chains = [
            GaussianChain.fit(s, design, points, self.background.onset, _PRECISION)
            for s, _ in splits
        ]

        def held_out(fitted: list[GaussianChain]) -> Floats:
            blocks = np.empty((len(points), 2, 2))
            for chain, (_, rows) in zip(fitted, splits, strict=True):
                blocks[rows] = chain.blocks(labelled, design, points)[rows]
            return infer(blocks, labelled.offsets, labelled.no_labels).probability

        def merit(probability: Floats) -> float:
            return auc(labelled.labels, probability, labelled.row_weights)

        r = self.r
        if r is None:
            r = max(_DAMPINGS, key=lambda each: merit(held_out([c.damped(each) for c in chains])))
        if self.alpha is not None:
            return r, self.alpha
        chains = [chain.damped(r) for chain in chains]
        others = self.background.unlabelled.head(_TUNING_ROWS)
        everyone = labelled.followed_by(others)
        all_design = self.background.covariates.design(everyone)
        all_points = everyone.values @ projection - self.background.means @ projection
        stepped = [
            chain.after_em_step(
                everyone.reweighted(np.append(split.weights, others.weights)),
                all_design,
                all_points,
                _PRECISION,
            )
            for chain, (split, _) in zip(chains, splits, strict=True)
        ]
        before, after = held_out(chains), held_out(stepped)
        return r, float(max(_ALPHAS, key=lambda each: merit(before + each * (after - before))))
