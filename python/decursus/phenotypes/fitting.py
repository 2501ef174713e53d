"""A fit's own data, for the estimates that need the model to be fitted again."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus._parallel import Jobs, run_tasks
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.training import Training
from decursus.phenotypes.validation import Method, workers_for


@dataclass(frozen=True, eq=False)
class FitRecord:
    """What an estimator keeps of its fit, in place of the patients' data."""

    seed: int
    checksum: int
    folds: list[PhenotypeModel]
    """The model fitted without each fold, if there was cross-validation."""

    @classmethod
    def of(cls, training: Training, seed: int, folds: list[PhenotypeModel]) -> Self:
        return cls(seed, _checksum(training), folds)

    def matches(self, training: Training) -> bool:
        return self.checksum == _checksum(training)


def _checksum(training: Training) -> int:
    labelled = training.labelled
    parts = labelled.labels, labelled.periods, labelled.values.data
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


@dataclass(frozen=True, eq=False)
class Fitting:
    """Fits the labelled patients again, under other weights."""

    method: Method
    training: Training
    seed: int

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
