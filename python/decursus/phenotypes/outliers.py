"""Wild values of a measurement, such as 9999 for "not done". One would drown the feature."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from decursus._arrays import Bools, Floats
from decursus.data.periods import Periods
from decursus.phenotypes.features import SPARSE

_ROWS = 2000
_USUAL = (0.05, 0.95)
_WIDTHS = 10


@dataclass(frozen=True, eq=False)
class Fences:
    """Each feature's usual range, and how far beyond it a value may lie."""

    low: Floats
    high: Floats
    reach: Floats

    @classmethod
    def of(cls, periods: Periods) -> Self:
        """Features that are often 0 get no fence: their large values are their signal."""
        values = periods.values[:: len(periods.periods) // _ROWS + 1]
        count, known = values.shape[1], ~np.isnan(values.data)
        stored, blank = (np.bincount(values.indices[at], minlength=count) for at in (known, ~known))
        measured = np.flatnonzero(stored > SPARSE * (values.shape[0] - blank))
        low, high = np.zeros((2, count))
        if len(measured):
            columns = values[:, measured].toarray()
            low[measured], high[measured] = np.nanquantile(columns, _USUAL, axis=0)
        return cls(low, high, np.where(high > low, _WIDTHS * (high - low), np.inf))

    def tame(self, periods: Periods) -> tuple[Periods, Bools]:
        """Return the periods with wild values at the usual range's edge, and their features."""
        data, columns = periods.values.data, periods.values.indices
        found = np.zeros(len(self.low), dtype=bool)
        if np.isinf(self.reach).all():
            return periods, found
        usual = data.clip(self.low[columns], self.high[columns])
        wild = abs(data - usual) > self.reach[columns]
        found[columns[wild]] = True
        values = periods.values.copy()
        values.data[wild] = usual[wild]
        return replace(periods, values=values), found
