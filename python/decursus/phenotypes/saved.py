"""What a model file keeps of a phenotype model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from decursus.data.periods import UNLABELLED, Periods
from decursus.data.preprocessing import Preprocessing
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.predict import Predictions
from decursus.phenotypes.transport import Transport

UNSAVED = (
    "The model cannot be saved, because it would describe the fewer than 5 labelled patients who "
    "have the condition, or who lack it. Review more charts."
)


@dataclass(frozen=True, eq=False)
class SavedPhenotype:
    """The chains, and the summaries that are about no one patient."""

    saved_as = "phenotype"

    settings: dict[str, Any]
    used: dict[str, Any]
    model: PhenotypeModel
    preprocessing: Preprocessing | None
    accuracy: pd.DataFrame | None
    feature_importance: pd.DataFrame
    transport: Transport | None

    def check(self) -> None:
        """Raise ValueError if the parts, as read from a file, do not fit together."""
        if len(set(self.model.features.names)) < len(self.model.features.names):
            raise ValueError("it has a feature twice")
        # Two lengths, as an array of the wrong shape may broadcast against one.
        for length in (3, 4):
            rows = Predictions(self.model, self._patient(length), ["rows"]).rows()
            if not np.isfinite(rows["probability"]).all():
                raise ValueError("it cannot predict")
            if self.transport:
                self.transport.check(self.model, self.model.features.panel(self._patient(length)))

    def _patient(self, length: int) -> Periods:
        """Return one patient who brings every array into play: each feature is 1, then missing."""
        features = self.model.features
        column = np.array([[1.0], [np.nan], [0.0], [0.0]])[:length]
        values = sparse.csr_array(np.tile(column, len(features.names)))
        rows = np.array([0, length]), np.array([0, 1, 3, 4])[:length], values
        labels = np.full(length, UNLABELLED, np.int8)
        return Periods(pd.Index([0]), *rows, features.names, labels, np.ones(1), features.rules)
