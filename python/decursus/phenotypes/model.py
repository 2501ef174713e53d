"""A fitted phenotype model: plain arrays, numbers and strings, and nothing of any one patient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from decursus._arrays import Floats
from decursus._parallel import Jobs, run_blocks
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.ar1_hmm import GaussianChain
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.features import Features
from decursus.phenotypes.flexible import FlexibleScore
from decursus.phenotypes.inference import Members, MixturePosterior, recalibrated
from decursus.phenotypes.panel import ChainCovariates, Panel, cut_by_rows

Result = TypeVar("Result")
ROWS_PER_BLOCK = 10_000
NO_CURVES = (
    "This model is unvalidated. It was fitted to the anchor alone, so it ranks and dates patients "
    "but has no curve to publish. Review some charts, and fit again with their labels."
)


@dataclass(frozen=True, eq=False)
class PhenotypeModel:
    """A mixture of chains that read the same scores: `values @ projection - center`."""

    saved_as = "phenotype model"

    features: Features
    covariates: ChainCovariates
    feature_weights: Floats
    """The paper's W, or the coefficients of the default method's score, for each column."""
    projection: Floats
    center: Floats
    supervised: GaussianChain | CRF
    semisupervised: GaussianChain
    alpha: float
    """The share of the semi-supervised chain."""
    penalty: float | None
    """The paper's lambda. The default method has none."""
    onset: bool
    recalibration: Floats | None = None
    """The four numbers that adapt the chains to another site."""
    flexible: FlexibleScore | None = None
    """Added to the first score."""
    anchored: CRF | None = None
    """The chain of the anchor's silver labels. It reads the last score, and no other chain does."""
    trust: float = 0.0
    """That chain's share."""
    silver: bool = False
    """Whether the model was fitted to silver labels alone."""

    @property
    def unvalidated(self) -> bool:
        """Whether no chart has ever set the level of its probabilities."""
        return self.silver and self.recalibration is None

    def only(self, prediction: str) -> "PhenotypeModel":
        """Return the model that makes this kind of prediction."""
        alphas = {"blended": self.alpha, "supervised": 0.0, "semisupervised": 1.0}
        if prediction not in alphas:
            raise InputError(f"prediction must be one of {', '.join(alphas)}, not {prediction!r}.")
        trust = self.trust * (prediction != "supervised")
        return replace(self, alpha=alphas[prediction], trust=trust)

    def importance(self, deviations: Floats) -> pd.DataFrame:
        """Return each feature's `weight` and `importance`, given the columns' deviations."""
        # A feature may have a flattened column and a plain one.
        weights = self.feature_weights.reshape(-1, len(self.features.names))
        importance = (weights * deviations.reshape(weights.shape)).sum(axis=0)
        if self.flexible:
            curved = self.flexible.importance
            importance = np.copysign(abs(importance) + abs(curved), importance + curved)
        return pd.DataFrame(
            {"weight": weights.sum(axis=0), "importance": importance},
            pd.Index(self.features.names, name="feature"),
        ).sort_values("importance", key=abs, ascending=False, kind="stable")

    def scores(self, panel: Panel) -> Floats:
        """Return what the chains read, shape (rows, scores). None depends on a later row."""
        scores = panel.values @ self.projection - self.center
        if self.flexible:
            scores[:, 0] += self.flexible(panel, self.features)
        return scores

    def members(self, panel: Panel, scores: Floats | None = None) -> Members:
        """Return the share and the 2 x 2 blocks of each chain that has a share."""
        design = self.covariates.design(panel)
        points = self.scores(panel) if scores is None else scores
        own = points[:, :-1] if self.anchored else points
        members = [
            (weight * share, blocks)
            for weight, part, read in (
                ((1 - self.trust) * (1 - self.alpha), self.supervised, own),
                ((1 - self.trust) * self.alpha, self.semisupervised, own),
                (self.trust, self.anchored, points[:, -1:]),
            )
            if weight and part
            for share, blocks in part.members(panel, design, read)
        ]
        change = self.recalibration
        return members if change is None else recalibrated(members, panel, change)

    def posterior(self, panel: Panel, use_labels: bool) -> MixturePosterior:
        labels = panel.labels if use_labels else panel.no_labels
        return MixturePosterior.infer(self.members(panel), panel, labels)

    def map_blocks(
        self, work: Callable[[Panel, slice], Result], periods: Periods, n_jobs: Jobs
    ) -> Iterator[Result]:
        """Yield what `work` makes of each block of patients and their positions, in order."""
        periods = self.features.conform(periods)

        def each(patients: slice) -> Result:
            return work(self.features.panel(periods, patients), patients)

        return run_blocks(each, cut_by_rows(periods.lengths, ROWS_PER_BLOCK), n_jobs, "Predicting")
