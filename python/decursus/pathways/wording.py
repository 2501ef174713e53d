"""A typical pathway, and what a clustering compared, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from decursus._wording import duration_in_words
from decursus.pathways.views import View, views_see

_UNTIMED = {
    "repeats": "which events occur and how often they recur",
    "durations": "how long spells last",
    "states": "how long they were in each state, and when",
}
_SEES = {
    "timing": "the timing of each type of event",
    "order": "the order of their events",
    "both": "both the timing and the order of their events",
}
_NO_STEPS = "no event that most patients have"
# A longer pathway names each type once.
_LONGEST = 12
# A pause under this share of the spell before it is a late refill.
_REFILL = 0.25


def view_in_words(views: tuple[View, ...], unit: str | None) -> tuple[str, str]:
    """Return what the views see together, as a word and as a sentence."""
    seen = {view.sees for view in views}
    others = [words for sees, words in _UNTIMED.items() if sees in seen]
    if not (timed := [view for view in views if view.sees not in _UNTIMED]):
        return views[0].sees, f"Patients were compared by {', and by '.join(others)}."
    sees = views_see(views)
    also = "".join(f" {words.capitalize()} counted too." for words in others)
    fixed = sorted({view.finest_scale for view in timed if view.knee is None})
    scales = [" and ".join(duration_in_words(scale, unit) for scale in fixed)] if fixed else []
    if growing := [view.finest_scale for view in timed if view.knee is not None]:
        scales.append(f"{duration_in_words(growing[0], unit)} that grows away from time 0")
    compared = f"{_SEES[sees]}, at a time scale of {', and at one of '.join(scales)}"
    return (
        sees,
        f"Patients were compared by {compared}. Much shorter delays count for little.{also}",
    )


@dataclass
class _Run:
    """Steps of one type that are told as one."""

    event: str
    time: float
    length: float
    ending: str
    end: float
    count: int = 1

    def in_words(self, unit: str | None, timed: bool) -> str:
        words = self.event + f" x{self.count}" * (self.count > 1 and not self.length)
        if self.length:
            words += f" for {duration_in_words(self.length, unit)}"
        if timed:
            start = "from" if self.count > 1 or self.length else "at"
            words += f" {start} {duration_in_words(self.time, unit)}"
        return f"{words} ({self.ending})" if self.ending else words


def pathway_in_words(
    steps: pd.DataFrame | Mapping[str, Any], unit: str | None = None, timed: bool = False
) -> str:
    """Return the steps in order: a spell with its median length, and a run of points counted.

    Refills are one spell, and one that runs beside another follows "with". Lines of treatment are
    told one by one, each with its `ending`.
    """
    runs = _joined(list(_single_steps(steps)), whole=False)
    if shortened := len(runs) > _LONGEST:
        runs = _joined(runs, whole=True)
    words = ""
    for before, run in zip([None, *runs], runs, strict=False):
        if before:
            shared = min(before.end, run.end) - run.time
            beside = shared > run.length / 2 > 0 and not (before.ending or shortened)
            if before.event == run.event and not before.ending:
                words += " (break)"
            words += " with " if beside else " > "
        words += run.in_words(unit, timed)
    return words or _NO_STEPS


def _single_steps(steps: pd.DataFrame | Mapping[str, Any]) -> Iterator[_Run]:
    leading = np.flatnonzero(np.diff(steps["step"], prepend=-1))
    columns = (
        np.broadcast_to(steps.get(name, blank), len(steps["step"]))[leading].tolist()
        for name, blank in (("event", ""), ("time", 0.0), ("duration", 0.0), ("ending", ""))
    )
    for event, time, length, ending in zip(*columns, strict=True):
        yield _Run(event, time, length, ending, time + length)


def _joined(steps: list[_Run], whole: bool) -> list[_Run]:
    """Join each step to the last run of its type: if it continues that run, or if `whole`."""
    runs: list[_Run] = []
    latest: dict[str, int] = {}
    for step in steps:
        at = latest.get(step.event)
        if at is not None and (whole or _continues(step, runs[at], runs[at + 1 :])):
            run = runs[at]
            run.length += step.length - max(min(run.end, step.end) - step.time, 0)
            run.end, run.count = max(run.end, step.end), run.count + step.count
        else:
            latest[step.event] = len(runs)
            runs.append(step)
    return runs


def _continues(step: _Run, run: _Run, between: list[_Run]) -> bool:
    if not (step.length and run.length):
        return not between
    room = min([_REFILL * run.length / run.count, *(x.length / 2 for x in between if x.length)])
    return step.time - run.end <= room and not run.ending
