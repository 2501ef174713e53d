"""How a cohort came to be: how it was read, its rules, and what each left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import pandas as pd

Rule = dict[str, Any]
"""One cohort step as plain JSON, such as {"step": "window", "before": 90, "after": 90}."""


class Count(NamedTuple):
    """What remains after a step, and how many patients the step only points out."""

    step: str
    patients: int
    events: int
    patients_flagged: int = 0


ENDS_EARLY = "Follow-up ends inside the window"
"""The one step that is listed only where it flags somebody."""


def added_counts(ours: Sequence[Count], theirs: Sequence[Count]) -> tuple[Count, ...]:
    """Return the counts of two cohorts of different patients that had the same steps."""

    def by_step(counts: Sequence[Count]) -> list[Count]:
        steps: list[Count] = []
        for count in counts:
            steps.append(count._replace(step=steps.pop().step) if count.patients_flagged else count)
        return steps

    total = []
    for a, b in zip(by_step(ours), by_step(theirs), strict=True):
        sizes = a.patients + b.patients, a.events + b.events
        total.append(Count(a.step, *sizes))
        if flagged := a.patients_flagged + b.patients_flagged:
            total.append(Count(ENDS_EARLY, *sizes, flagged))
    return tuple(total)


@dataclass(frozen=True)
class History:
    """Settings and counts only: no patient's id, date or sequence."""

    reading: Mapping[str, Any] = field(default_factory=dict)
    """The arguments with which `read_events` reads another such source."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """How each column was read, in words."""
    rules: tuple[Rule, ...] = ()
    counts: tuple[Count, ...] = ()

    def reaching(self, patients: int, events: int) -> Self:
        """Return the history with a last count of this size, which `take` may have changed."""
        if self.counts and self.counts[-1][1:3] == (patients, events):
            return self
        step = "Subset" if self.counts else "All events"
        return replace(self, counts=(*self.counts, Count(step, patients, events)))

    def attrition(self) -> pd.DataFrame:
        """Return the counts, with what each step removed."""
        frame = pd.DataFrame(self.counts)
        for at, name in enumerate(("patients", "events"), 3):
            frame.insert(at, f"{name}_removed", -frame[name].diff().fillna(0).astype("int64"))
        return frame
