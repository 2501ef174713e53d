"""The sums of a cohort, which add up over partitions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from decursus.data.events import Events
from decursus.data.history import Count, History, added_counts
from decursus.data.summary import commonest_first, type_counts


@dataclass(frozen=True, eq=False)
class Census:
    """Counts only: no patient's id, date or sequence."""

    counts: tuple[Count, ...]
    types: pd.DataFrame
    """The `events` and `patients` of each `type`, commonest first."""
    incomplete: int
    """The patients whose follow-up ends inside the window."""

    @classmethod
    def of(cls, cohort: Events) -> Self:
        """Count a cohort."""
        counts = cohort.history.reaching(len(cohort), len(cohort.codes)).counts
        return cls(counts, type_counts(cohort), int(np.count_nonzero(cohort.incomplete)))

    def __add__(self, other: "Census") -> "Census":
        types = pd.concat([each.types for each in (self, other) if len(each.types)] or [self.types])
        return Census(
            added_counts(self.counts, other.counts),
            commonest_first(types.groupby("type", as_index=False).sum()),
            self.incomplete + other.incomplete,
        )

    @property
    def patients(self) -> int:
        return self.counts[-1].patients

    @property
    def events(self) -> int:
        return self.counts[-1].events

    @property
    def attrition(self) -> pd.DataFrame:
        """As `Events.attrition`."""
        return History(counts=self.counts).attrition()
