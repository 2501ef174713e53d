"""Utilization and time, on the common scale that every chain's priors assume."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus.phenotypes.cohort import Cohort


@dataclass(frozen=True, eq=False)
class Covariates:
    """Gives each row (1, H, t, log t), standardised."""

    centers: Floats
    scales: Floats
    reach: float = 4.0
    """Trends go flat this many standard deviations out, so a very long record stays sensible."""

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        columns = np.stack([cohort.utilization[cohort.owners], cohort.time, np.log(cohort.time)])
        scales = columns.std(axis=1)
        return cls(columns.mean(axis=1), np.where(scales > 1e-9, scales, 1))

    def design(self, cohort: Cohort) -> Floats:
        columns = [
            np.ones(len(cohort.time)),
            self._standard(cohort.utilization, 0).repeat(np.diff(cohort.offsets)),
            self._standard(cohort.time, 1),
            self._standard(np.log(cohort.time), 2),
        ]
        return np.column_stack(columns)

    def _standard(self, values: Floats, column: int) -> Floats:
        standard = (values - self.centers[column]) / self.scales[column]
        return standard.clip(-self.reach, self.reach, out=standard)
