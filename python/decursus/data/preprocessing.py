"""What was done to a model's raw data, so that new data can be treated alike."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from decursus.data import clock
from decursus.data.cohort import checked_end, observe_rule, require_ids
from decursus.data.cohort_rules import apply_rules, renamed
from decursus.data.events import Events
from decursus.data.follow_up import checked_tables, last_moments
from decursus.data.history import Rule
from decursus.errors import InputError

_FOLLOW_UP: Rule = {"step": "follow_up"}
_OBSERVING = ("observe", "follow_up", "observed_only", "whole_days")


@dataclass(frozen=True)
class Preprocessing:
    """How a source was read, and its cohort rules. It holds nothing about any one patient."""

    saved_as = "preprocessing"

    reading: dict[str, Any] = field(default_factory=dict)
    """The arguments of the reader."""
    rules: tuple[Rule, ...] = ()
    time_unit: str | None = None
    dated: bool = False
    """Whether the source had dates. A simulated cohort is in days without them."""
    merges_namesakes: bool = False
    """Whether OMOP's concepts of one name are one type, as in models of formats 1 and 2."""

    @classmethod
    def of(cls, cohort: Events) -> Self:
        """Return the preprocessing that a cohort has had."""
        reading = dict(cohort.reading)
        # None leaves it to the reader to find the column.
        if cohort.ends is not None and "duration" not in reading:
            reading.setdefault("end", None)
        if cohort.values is not None:
            reading.setdefault("value", None)
        return cls(reading, tuple(_shareable(cohort)), cohort.time_unit, cohort.dated)

    def apply(
        self, events: Events, study_end: Any = None, in_days: bool = False, **tables: Any
    ) -> Events:
        """Apply the rules that the events have not had. `in_days` says that numbers are days.

        A `study_end` replaces the model's. Tables of follow-up or of observation count even where
        the model had none.
        """
        if not self.reading.keys() & {"end", "duration"}:
            events = replace(events, ends=None)
        if "value" not in self.reading:
            events = replace(events, values=None)
        if self.merges_namesakes and (plain := events.history.namesakes):
            events = renamed(events, [plain.get(name, name) for name in events.types]).ranked()
        if not in_days:
            self._check_times(events)
        tables = checked_tables(tables)
        if "index_dates" in tables and not any(r.get("index", 0) is None for r in self.rules):
            raise InputError("The model's cohort took no table of index dates. Leave it out.")
        for name, table in tables.items():
            if name != "covariates" and events.history.everybody:
                require_ids(events, name, table)
        end = checked_end(study_end, events.dated)
        rules = _observing(list(self.rules), "follow_up" in tables, "observed" in tables, end)
        # The events' own account of observed time is no other cohort step.
        done = [
            rule for rule in _shareable(events) if rule["step"] not in _OBSERVING or rule in rules
        ]
        remaining = [rule for rule in rules if rule not in done]
        ours, theirs = (
            [r for r in each if r.get("step") not in _OBSERVING] for each in (rules, done)
        )
        if done == rules[: len(done)]:
            remaining = rules[len(done) :]
        elif theirs != ours[: len(theirs)]:
            warnings.warn(
                "These patients had other cohort steps than the model's. The model's steps were "
                "added to them. For the model's alone, give the events as they were read.",
                stacklevel=4,
            )
            # Another site's own index and groups stand for the model's, which name other codes.
            own = {rule["step"] for rule in done} & {"align", "group", "roll_up"}
            remaining = [rule for rule in remaining if rule.get("step") not in own]
        if study_end is None:
            _require_earlier(events, remaining)
        if remaining:
            events = apply_rules(events, remaining, **tables)
        return replace(events, time_unit=self.time_unit) if in_days else events

    def enrols(self, tables: Mapping[str, Any]) -> bool:
        """Return whether `apply` with these arguments keeps the people who have no event."""
        observes = any(rule.get("step") == "observe" for rule in self.rules)
        return observes or any(tables.get(key) is not None for key in ("observed", "study_end"))

    def _check_times(self, events: Events) -> None:
        if self.dated if events.time_unit is None else self.time_unit is None:
            ours, theirs = ("dates", "numbers") if self.dated else ("numbers", "dates")
            raise InputError(
                f"The model was fitted on times that were {ours}, and these are {theirs}. Give "
                f"{ours} here too or, if the numbers count days, say so with --in-days "
                "(read_like with in_days=True in Python)."
            )


def _require_earlier(events: Events, rules: list[Rule]) -> None:
    """Refuse to cut newer data at the end of the model's own study, unless the user says so."""
    for end in (rule["study_end"] for rule in rules if rule.get("study_end") is not None):
        limit = last_moments(events, clock.moments(clock.as_array(end)))
        present = np.flatnonzero(events.lengths)
        last = events.to_dates(present, events.times[events.offsets[present + 1] - 1])
        if (clock.moments(last) > limit).any():
            raise InputError(
                f"The model's study ended at {end}, and these events go on after that. Give "
                "their end with --study-end (read_like with study_end= in Python), even if it is "
                "the same."
            )


def _shareable(events: Events) -> list[Rule]:
    """Return the rules that a model may hold: those that name no type of under 5 patients."""
    return [rule for rule in events.rules if not rule.get("confidential")]


def _observing(rules: list[Rule], follow_up: bool, periods: bool, study_end: Any) -> list[Rule]:
    """Return a model's rules with the new data's own follow-up, observation and study end."""
    steps = [rule.get("step") for rule in rules]
    at = steps.index("observe") if "observe" in steps else None
    if periods or study_end is not None:
        if at is None:
            at, rules = 0, [observe_rule(), *rules]
        rules[at] = rules[at] | ({"periods": True} if periods else {})
        rules[at] |= {} if study_end is None else {"study_end": study_end}
        if "observed_only" not in steps:
            rules.insert(at + 1, {"step": "observed_only"})
    if follow_up and _FOLLOW_UP not in rules:
        rules.insert(0 if at is None else at + 1, _FOLLOW_UP)
    return rules
