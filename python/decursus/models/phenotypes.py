"""What a model file keeps of a phenotype model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from decursus.data.periods import UNLABELLED, Periods
from decursus.data.treatment import Treatment
from decursus.models.settings import plain_settings
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.samgep import SAMGEP

_USED = ("onset_", "penalty_", "r_", "alpha_")


@dataclass(frozen=True, eq=False)
class SavedPhenotype:
    """The chains, and the summaries that are about no one patient."""

    settings: dict[str, Any]
    used: dict[str, Any]
    model: PhenotypeModel
    treatment: Treatment | None
    accuracy: pd.DataFrame | None
    feature_importance: pd.DataFrame

    @classmethod
    def of(cls, fitted: SAMGEP) -> Self:
        """Return what is safe to keep."""
        used = {name: getattr(fitted, name) for name in _USED}
        summaries = fitted.accuracy_, fitted.feature_importance_
        return cls(plain_settings(fitted), used, fitted.model_, fitted.treatment_, *summaries)

    def estimator(self) -> SAMGEP:
        """Return the fitted estimator, if the parts fit together."""
        loaded = SAMGEP(**self.settings)
        loaded.__dict__.update({name: self.used[name] for name in _USED})
        loaded.model_, loaded.rules_ = self.model, self.model.features.rules
        loaded.accuracy_, loaded.feature_importance_ = self.accuracy, self.feature_importance
        loaded.held_out_, loaded.treatment_ = None, self.treatment
        if len(set(self.model.features.names)) < len(self.model.features.names):
            raise ValueError("it has a feature twice")
        # Two lengths, as an array of the wrong shape may broadcast against one.
        for length in (3, 4):
            if not np.isfinite(loaded.predict(self._patient(length))["probability"]).all():
                raise ValueError("it cannot predict")
        return loaded

    def _patient(self, length: int) -> Periods:
        """Return one patient who brings every array into play: each feature is 1, then missing."""
        features = self.model.features
        column = np.array([[1.0], [np.nan], [0.0], [0.0]])[:length]
        values = sparse.csr_array(np.tile(column, len(features.names)))
        rows = np.array([0, length]), np.array([0, 1, 3, 4])[:length], values
        labels = np.full(length, UNLABELLED, np.int8)
        return Periods(pd.Index([0]), *rows, features.names, labels, np.ones(1), features.rules)
