"""What a cohort holds: counts that add up over partitions, and a summary in words."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from decursus.data.clock import DAY
from decursus.data.eras import ENDINGS, era_rule, how_lines_end, in_no_line
from decursus.data.events import Events
from decursus.data.history import History, StepCount, added_counts
from decursus.data.notes import Note, counted
from decursus.data.ordering import follows
from decursus.data.timelines import patients_per_type


def type_counts(events: Events) -> pd.DataFrame:
    """Return the events and patients of each type, commonest first."""
    counts = np.bincount(events.codes, minlength=len(events.types))
    frame = pd.DataFrame(
        {"type": events.types, "events": counts, "patients": patients_per_type(events)}
    )
    return _commonest_first(frame)


def _commonest_first(types: pd.DataFrame) -> pd.DataFrame:
    """Sort a table like that of `type_counts`."""
    return types.sort_values(["events", "type"], ascending=[False, True], ignore_index=True)


def summary(events: Events) -> dict[str, str]:
    """Return the sizes, time span, ties and duplicates of a cohort with at least one patient."""
    lengths, times, total = events.lengths, events.times, len(events.codes)
    tied = (times[1:] == times[:-1]) & follows(events.offsets)
    in_tie = np.count_nonzero(np.append(tied, False) | np.append(False, tied))
    facts = {
        "Patients": f"{len(events):,}",
        "Events": f"{total:,}",
        "Event types": f"{len(events.types):,}",
        "Events per patient": _spread(lengths),
    }
    if not lengths.all():
        facts["Patients with no event"] = f"{np.count_nonzero(lengths == 0):,}"
    if total:
        present = np.flatnonzero(lengths)
        first, last = times[events.offsets[present]], times[events.offsets[present + 1] - 1]
        start, end = events.to_dates(present, first).min(), events.to_dates(present, last).max()
        facts["Time span"] = f"{_moment(start)} to {_moment(end)}"
        facts["First to last event"] = f"{_spread(last - first)} {events.time_unit or ''}".strip()
        facts["Ties"] = f"{in_tie:,} events ({in_tie / total:.0%}) share a patient and a time"
        duplicates = np.count_nonzero(tied & (events.codes[1:] == events.codes[:-1]))
        facts["Duplicates"] = f"{duplicates:,} (same patient, time and type as another event)"
    facts |= _spell_facts(events)
    if events.follow_up is not None:
        facts["End of follow-up"] = f"known for {np.isfinite(events.follow_up).sum():,} patients"
    if (observed := events.observed) is not None and observed.recorded:
        years = (observed.ends - observed.starts) / (DAY * 365.25 if events.dated else 1)
        if np.isfinite(years).all():
            facts["Observed time"] = (
                f"{_number(years.sum())} {'person-years' * events.dated}".strip()
            )
        if gapped := np.count_nonzero(observed.lengths > 1):
            facts["Gaps in observation"] = f"in {gapped:,} patients"
    if deaths := np.count_nonzero(events.died):
        facts["Deaths"] = f"end the follow-up of {deaths:,} patients"
    return facts


def _spell_facts(events: Events) -> dict[str, str]:
    if events.ends is None:
        return {}
    durations = (events.ends - events.times)[np.isfinite(events.ends)]
    ongoing = np.count_nonzero(np.isinf(events.ends))
    facts = {"Spells": f"{len(durations) + ongoing:,}, of which {ongoing:,} have no end yet"}
    if len(durations):
        facts["Length of a spell"] = f"{_spread(durations)} {events.time_unit or ''}".strip()
    if era_rule(events):
        counts = np.bincount(how_lines_end(events) + 1, minlength=len(ENDINGS) + 1)[1:]
        endings = zip(ENDINGS, counts, strict=True)
        facts["Lines end in"] = ", ".join(f"{name} {count:,}" for name, count in endings if count)
    return facts


def _spread(values: Any) -> str:
    median, low, high = (_number(f(values)) for f in (np.median, np.min, np.max))
    return f"median {median}, from {low} to {high}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _moment(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[m]")).replace("T", " ").removesuffix(" 00:00")
    return f"{value:.10g}"


@dataclass(frozen=True, eq=False)
class CohortCounts:
    """A cohort's attrition and types, which add up over partitions. It names no patient."""

    counts: tuple[StepCount, ...]
    types: pd.DataFrame
    """The `events` and `patients` of each `type`, commonest first."""
    incomplete: int
    """The patients who were observed for only a part of the window."""
    unlined: frozenset[str] = frozenset()
    """Beside lines of treatment, the types of the point events, but for deaths and the index."""

    @classmethod
    def of(cls, cohort: Events) -> Self:
        """Count a cohort."""
        counts = cohort.history.reaching(len(cohort), len(cohort.codes)).counts
        return cls(counts, type_counts(cohort), int(cohort.incomplete.sum()), in_no_line(cohort))

    def __add__(self, other: "CohortCounts") -> "CohortCounts":
        types = pd.concat([each.types for each in (self, other) if len(each.types)] or [self.types])
        return CohortCounts(
            added_counts(self.counts, other.counts),
            _commonest_first(types.groupby("type", as_index=False).sum()),
            self.incomplete + other.incomplete,
            self.unlined | other.unlined,
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        """Which types are in no line of treatment."""
        template = (
            "These types have no end, and are in no line of treatment: {names}. "
            "To count one as a treatment, name it with --treatments."
        )
        return counted(template, len(self.unlined), sorted(self.unlined))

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
