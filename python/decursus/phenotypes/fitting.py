"""A fit's own data, for the estimates that need the model to be fitted again."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus._parallel import Jobs, run_tasks
from decursus.data.periods import Periods
from decursus.phenotypes.auto import AutoMethod
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.paper import PaperMethod
from decursus.phenotypes.score import Scorer
from decursus.phenotypes.settings import Settings
from decursus.phenotypes.training import Training
from decursus.phenotypes.validation import fit_folds, workers_for

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Fitting:
    """Fits the labelled patients again, under other weights."""

    method: AutoMethod | PaperMethod
    training: Training
    seed: int
    folds: list[PhenotypeModel]
    """The model fitted without each fold, if there was cross-validation."""

    def for_curves(self, n_jobs: Jobs) -> Self:
        """Return the fitting whose `folds` the corrected curves rest on.

        No label can correct the dating of periods that labels leave open. The paper's model dates
        them late and is sure of it, so the default method takes its place there.
        """
        method, folds, labelled = self.method, self.folds, self.training.labelled
        if isinstance(method, PaperMethod) and not labelled.known.all():
            scorer = Scorer.prepare(method.background, None, method.anchor)
            method, folds = AutoMethod(method.background, scorer, None, None), []
        folds = folds or fit_folds(method, labelled, _FOLDS, n_jobs)
        # Choosing the blend is half of a refit's work, and moves the curves very little.
        method = replace(method, alpha=float(np.mean([model.alpha for model in folds])))
        return replace(self, method=method, folds=folds)

    def bootstrap(self, count: int, n_jobs: Jobs) -> tuple[Floats, list[PhenotypeModel]]:
        """Return refits x patients of random multipliers of the weights, and the refitted models.

        The multipliers are exponential, so that no refit loses every case.
        """
        method, labelled = self.method, self.training.labelled
        multipliers = np.random.default_rng(self.seed).exponential(size=(count, len(labelled)))

        def refit(times: Floats) -> PhenotypeModel:
            weights = labelled.weights * times
            return method.fit(labelled.reweighted(weights / weights.mean()))

        jobs = workers_for(labelled, n_jobs)
        return multipliers, list(run_tasks(refit, list(multipliers), jobs, "Refitting"))


@dataclass(frozen=True, eq=False)
class FitRecord:
    """What an estimator keeps of its fit, in place of the patients' data."""

    settings: Settings
    seed: int
    checksum: int
    folds: list[PhenotypeModel]

    @classmethod
    def of(cls, settings: Settings, fitting: Fitting) -> Self:
        return cls(settings, fitting.seed, _checksum(fitting.training), fitting.folds)

    def resume(self, periods: Periods, weights: Floats) -> Fitting | None:
        """Gather the fit's data again, if these are its periods."""
        settings, flatten = self.settings, self.settings.method == "auto"
        training = Training.gather(periods, weights, settings.onset, flatten, self.seed)
        if _checksum(training) != self.checksum:
            return None
        return Fitting(settings.prepare(training.background), training, self.seed, self.folds)


def _checksum(training: Training) -> int:
    labelled = training.labelled
    parts = labelled.labels, labelled.periods, labelled.values.data
    return zlib.crc32(b"".join(part.tobytes() for part in parts))
