"""How a cohort came to be: how it was read, its rules, and what each left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

Rule = dict[str, Any]
"""One cohort step as plain JSON, such as {"step": "window", "before": 90, "after": 90}."""


_COLUMNS = ("step", "patients", "events", "patients_removed", "events_removed", "patients_flagged")
_DYING = ("Death", "Died", "Dead", "Deceased")
DEATHS = ("MEDS_DEATH", *_DYING, *map(str.lower, _DYING), *map(str.upper, _DYING))
"""The types that end follow-up, unless the user names others."""


class StepCount(NamedTuple):
    """What remains after a step, and how many patients the step only points out."""

    step: str
    patients: int
    events: int
    patients_flagged: int = 0
    optional: bool = False
    """Whether the step is listed only where it removes or flags something."""


def added_counts(ours: Sequence[StepCount], theirs: Sequence[StepCount]) -> tuple[StepCount, ...]:
    """Return the counts of two cohorts of different patients that had the same steps."""
    return tuple(
        StepCount(a.step, a[1] + b[1], a[2] + b[2], a[3] + b[3], a.optional)
        for a, b in zip(ours, theirs, strict=True)
    )


@dataclass(frozen=True)
class History:
    """Settings and counts only: no patient's id, date or sequence."""

    reading: Mapping[str, Any] = field(default_factory=dict)
    """The arguments with which `read_events` reads another such source."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """How each column was read, in words."""
    rules: tuple[Rule, ...] = ()
    counts: tuple[StepCount, ...] = ()
    demographics: bool = False
    """Whether the source is one that may give births and traits, as OMOP and MEDS do."""
    everybody: bool = True
    """Whether all the source's patients are still there, so that any other person has no event."""
    namesakes: Mapping[str, str] = field(default_factory=dict)
    """The plain name of each of OMOP's types that has its concept's id added."""

    @property
    def deaths(self) -> Sequence[str]:
        """The types that end follow-up."""
        named = [rule["death"] for rule in self.rules if rule["step"] == "observe"]
        return named[-1] if named else DEATHS

    def has(self, *steps: str) -> bool:
        """Return whether any of these steps is among the rules."""
        return any(rule["step"] in steps for rule in self.rules)

    def counting(self, count: StepCount) -> Self:
        """Return the history with one more count."""
        fewer = bool(self.counts) and count.patients < self.counts[-1].patients
        return replace(self, counts=(*self.counts, count), everybody=self.everybody and not fewer)

    def reaching(self, patients: int, events: int) -> Self:
        """Return the history, with a step "Subset" if `take` has changed the cohort's size."""
        if self.counts and self.counts[-1][1:3] == (patients, events):
            return self
        return self.counting(StepCount("Subset" if self.counts else "All events", patients, events))

    def with_people(self, more: int) -> Self:
        """Return the history as if this many people without events had been there throughout."""
        counts = (count._replace(patients=count.patients + more) for count in self.counts)
        return replace(self, counts=tuple(counts))

    def attrition(self) -> pd.DataFrame:
        """Return the counts, with what each step removed."""
        steps, patients, events, flagged, optional = map(np.array, zip(*self.counts, strict=True))
        removed = [-np.diff(left, prepend=left[0]) for left in (patients, events)]
        shown = ~optional | np.any([*removed, flagged], axis=0)
        columns = zip(_COLUMNS, (steps, patients, events, *removed, flagged), strict=True)
        return pd.DataFrame({name: column[shown] for name, column in columns})
