"""The cohort steps as users ask for them: checked against the data, then recorded as rules."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from decursus._arrays import Ints
from decursus._privacy import SMALLEST_SHOWN, is_small
from decursus._wording import listed
from decursus.data import clock
from decursus.data.code_matching import (
    Patterns,
    ancestors,
    as_patterns,
    expanded,
    have_dots,
    look_up,
    one_spelling,
    require_match,
    spelt_out,
    truncated,
)
from decursus.data.cohort_rules import apply_rules, new_names
from decursus.data.demographics import demographics, meets, parse_condition
from decursus.data.eras import MIN_OVERLAP, in_no_line
from decursus.data.follow_up import TABLES, ByPatient, checked_tables
from decursus.data.history import DEATHS, Rule, StepCount
from decursus.data.ids import match_ids
from decursus.data.timelines import AnyEvents, Timelines, patients_per_type
from decursus.errors import InputError

# After these steps, the last date is no longer that of the source.
_NARROWING = ("align", "window", "eras")


@dataclass(frozen=True)
class CohortDefinition:
    """The arguments of `Events.around`, which describes them."""

    index: "Patterns | ByPatient | None" = None
    before: float | None = None
    after: float | None = None
    first_only: Patterns | None = None
    keep: Patterns | None = None
    drop: Patterns | None = None
    groups: Mapping[Any, Any] | None = None
    grouped_only: bool = False
    follow_up: "ByPatient | None" = None
    complete_only: bool = False
    collapse_repeats: bool = False
    collapse_within: float | None = None
    min_patients: float | None = None
    observed: pd.DataFrame | None = None
    study_end: Any = None
    death: Patterns | None = None
    washout: float | None = None
    resolution: str | None = None
    where: str | Sequence[str] | None = None
    covariates: pd.DataFrame | None = None
    hierarchy: pd.DataFrame | Mapping[Any, Any] | None = None
    level: int | None = None
    eras: float | None = None
    min_overlap: float | None = None
    treatments: Patterns | None = None

    @cached_property
    def tables(self) -> dict[str, Any]:
        """Those arguments that are tables by patient, as keywords of `apply_rules`."""
        dates = self.index if isinstance(self.index, pd.Series | Mapping) else None
        covariates = self.covariates if self.where else None
        return checked_tables(vars(self) | {"index_dates": dates, "covariates": covariates})

    @property
    def lacks_an_end(self) -> bool:
        """Whether it makes lines of treatment, and does not say when observation ended."""
        ends = self.study_end, self.observed, self.follow_up
        return self.eras is not None and all(each is None for each in ends)

    def ending_with(self, extents: Iterable["Extent"]) -> Self:
        """Return the definition whose study ends on the last date of these parts of a source.

        Otherwise a treatment that the extract cuts short would seem to stop, and one that has no
        end would go on into the future.
        """
        patients, dates = zip(*extents, strict=True)
        known = [date for date in dates if date is not None]
        if not known or sum(patients) < SMALLEST_SHOWN:
            return self
        return replace(self, study_end=max(known))

    def rules(self, events: Timelines) -> list[Rule]:
        """Return the rules, checked against the types of these events.

        That of `min_patients` is not among them: `rare_rule` needs the whole cohort's counts.
        """
        if all(getattr(self, each.name) is each.default for each in fields(self)):
            return []
        groups = {} if self.groups is None else expanded(_group_table(self.groups), events.types)
        rules, types = self._observing(events, groups), events.types

        def typed(step: str, patterns: Any, purpose: str, key: str = "types") -> None:
            if patterns is not None and (names := spelt_out(patterns, types)):
                require_match(types, names, purpose)
                # Lists of codes are longer than any one extract, but an absent word may be a slip.
                words = {one_spelling(name) for name in names if not re.search(r"[\d*]", name)}
                if absent := sorted(words - {*map(one_spelling, types), *groups.values()}):
                    shown = listed(absent, quoted=True)
                    warnings.warn(
                        f"No event has these names, given {purpose}: {shown}.", stacklevel=5
                    )
                rules.append({"step": step, key: names})
            elif patterns is not None and step in ("align", "keep"):
                raise InputError(f"The list of types given {purpose} is empty. Name at least one.")

        if isinstance(self.index, pd.DataFrame):
            raise InputError("Give index dates as a Series by id, such as read_dates(frame).")
        if self.groups is not None:
            if not any(entries := look_up(types, groups)):
                require_match(types, list(groups), "to group")
            if empty := sorted(set(groups.values()) - set(entries)):
                warnings.warn(
                    f"Groups that no code of the data is in: {listed(empty)}.", stacklevel=4
                )
            rules.append({"step": "group", "groups": groups})
            types = tuple(new_names(types, rules[-1]))
        elif self.grouped_only:
            raise InputError("Keeping only grouped codes needs groups. Give them too.")
        if self.hierarchy is not None or self.level is not None:
            rules.append(self._level(types))
            types = tuple(new_names(types, rules[-1]))
        if self.eras is not None:
            rules += self._lasting(events, types)
        at_index: list[Rule] = []
        for condition in [self.where] if isinstance(self.where, str) else self.where or ():
            if self.covariates is None and events.traits is not None:
                meets(events.ids, demographics(events), condition)  # Refuses a misspelt level.
            # The source's own age is that at time 0.
            late = parse_condition(condition)[0] == "age" and self.covariates is None
            (at_index if late else rules).append({"step": "where", "condition": condition.strip()})
        if self.follow_up is not None:
            rules.append({"step": "follow_up"})
        if "index_dates" in self.tables:
            rules.append({"step": "align", "index": None})
        else:
            typed("align", self.index, "as the index", "index")
        if self.washout is not None:
            if self.index is None:
                raise InputError("A washout comes before an index. Give --index or --index-dates.")
            rules[-1]["washout"] = _number("The washout", self.washout, 0)
        rules += at_index
        # Lines of treatment are counted from the index.
        from_index = self.before is None and self.eras is not None and self.index is not None
        window = _window(
            events, 0 if from_index else self.before, self.after, self.index is not None
        )
        timed = (self.index, self.follow_up, self.observed, self.study_end, self.death)
        if window or any(each is not None for each in timed):
            rules.append({"step": "observed_only"})
        if window or self.index is not None:
            limits = window[0] if window else {"before": None, "after": None}
            rules.append(limits | {"step": "whole_days"})
        if self.grouped_only:
            typed("keep", groups.values(), "to keep")
        typed("keep", self.keep, "to keep")
        typed("drop", self.drop, "to drop")
        rules += self._eras() + window
        rules += [{"step": "complete_only"}] * self.complete_only
        typed("first_only", self.first_only, "for its first occurrence")
        if self.collapse_repeats or self.collapse_within is not None:
            within = _number("The gap", self.collapse_within, 0)
            rules.append({"step": "collapse", "within": within})
        return rules

    def _level(self, types: Sequence[str]) -> Rule:
        """Return the rule that takes codes up a hierarchy, or else cuts those of ICD and ATC."""
        level = self.level
        if level is not None and (not isinstance(level, Integral) or level < 1):
            raise InputError(f"The level must be a whole number, 1 or more, not {level!r}.")
        level = None if level is None else int(level)
        if self.hierarchy is None:
            if all(truncated(name, 1, False) == name for name in types):
                raise InputError(
                    f"No type is a code of ICD or ATC: they include {listed(sorted(types))}. "
                    "For other codes, give --hierarchy."
                )
            return {"step": "truncate", "level": level, "dot": have_dots(types)}
        # The whole table is kept, so that a model does not tell which codes the data had.
        above = ancestors(self.hierarchy, level, types)
        rule = {"step": "roll_up", "level": level, "ancestors": above}
        if new_names(types, rule) == list(types):
            raise InputError(
                "No type is below that level of the hierarchy: they include "
                f"{listed(sorted(types))}. Check its codes and the level."
            )
        return rule

    def _lasting(self, events: Timelines, names: Sequence[str]) -> list[Rule]:
        """Return the rule by which codes that never end are treatments. `names` are their groups.

        They are the `treatments`, and the codes that share a group with one that has ends.
        """
        ends = np.isin(events.types, events.reading.get("kinds", {}).get("spells", []))
        chosen = [] if self.treatments is None else spelt_out(self.treatments, names)
        if chosen := [name for name in chosen if name]:
            require_match(names, chosen, "as treatments")
        if tuple(names) != events.types:
            chosen += sorted(set(compress(names, ends)))
        index = [] if "index_dates" in self.tables else self.index
        index = [] if index is None else spelt_out(index, names)
        return [{"step": "lasting", "types": chosen, "index": index}] if chosen else []

    def _eras(self) -> list[Rule]:
        if self.eras is None:
            if self.min_overlap is not None or self.treatments is not None:
                raise InputError("--min-overlap and --treatments need --eras (eras= in Python).")
            return []
        if self.min_patients is not None:
            raise InputError(
                "Leaving out rare lines of treatment would make false breaks. With eras, choose "
                "the drugs with --keep, or with --groups and --grouped-only."
            )
        overlap = MIN_OVERLAP if self.min_overlap is None else self.min_overlap
        gap = _number("The gap of eras", self.eras)
        return [{"step": "eras", "gap": gap, "min_overlap": _number("The overlap", overlap)}]

    def _observing(self, events: Timelines, groups: Mapping[str, str]) -> list[Rule]:
        """Return the rules of precision and observed time, unless the events have had them."""
        rules: list[Rule] = []
        if self.resolution not in (None, "day"):
            raise InputError(f"The resolution can only be 'day', not {self.resolution!r}.")
        if self.resolution:
            if events.time_unit is None:
                raise InputError("Only dates can be cut to days. Leave out the resolution.")
            rules.append({"step": "resolution"})
        death = events.history.deaths
        if self.death is not None:
            death = [name for name in spelt_out(self.death, events.types) if name]
        # Deaths are found before the groups rename them.
        death = [*death, *(code for code, group in groups.items() if group in death)]
        if self.death is not None and death and set(death) != set(DEATHS):
            require_match(events.types, death, "for death")
        end, periods = checked_end(self.study_end, events.dated), self.observed is not None
        if (
            periods
            or end is not None
            or self.death is not None
            or death != list(events.history.deaths)
            or not events.history.has("observe")
        ):
            rules.append(observe_rule(death, periods, end))
        return rules


class Extent(NamedTuple):
    """The size of a source or a part of it, and its last date in ISO form."""

    patients: int
    last_date: str | None
    """None where the times are no dates, or where the source says when it observed people."""

    @classmethod
    def of(cls, events: Timelines) -> Self:
        """Measure events that have no index or window yet."""
        recorded = events.observed is not None and events.observed.recorded
        if recorded or events.history.has(*_NARROWING) or not (events.dated and len(events.codes)):
            return cls(len(events), None)
        times = events.times
        # A days' supply reaches into the future, but a recorded end has happened.
        if events.ends is not None and not events.reading.get("duration"):
            times = np.where(np.isfinite(events.ends), events.ends, times)
        some = np.flatnonzero(events.lengths)
        lasts = events.to_dates(some, np.maximum.reduceat(times, events.offsets[some]))
        return cls(len(events), str(lasts.max().astype("datetime64[D]")))


def build_cohort(events: AnyEvents, definition: CohortDefinition) -> AnyEvents:
    """Return the cohort that a definition gives. One with nobody in it is refused."""
    if definition.lacks_an_end:
        definition = definition.ending_with([Extent.of(events)])
    for name, table in definition.tables.items():
        require_ids(events, name, table)
    if rules := definition.rules(events):
        asks = definition.eras is not None and definition.treatments is None
        # Where a blank end can mean "still going on", a new drug looks just like a point event.
        asks = asks and events.ends is not None and bool(np.isinf(events.ends).any())
        events = apply_rules(events, rules, **definition.tables)
        require_patients(events.history.counts)
        if asks and (unsure := in_no_line(events)):
            raise InputError(
                f"No row of these types has an end: {listed(sorted(unsure))}. If they are "
                "treatments that nobody has stopped yet, name them with --treatments, or give '*' "
                "for all. If they are point events, give --treatments '' (treatments= in Python)."
            )
    if definition.min_patients is None:
        return events
    rule = rare_rule(events.types, patients_per_type(events), len(events), definition.min_patients)
    return apply_rules(events, [rule])


def rare_rule(types: Sequence[str], patients: Ints, total: int, min_patients: float) -> Rule:
    """Return the rule of `drop_rare`, given how many of `total` patients have each type."""
    least = _number("The least number of patients", min_patients, 0) or 0
    common = (patients if least >= 1 else patients / max(total, 1)) >= least
    if not common.any():
        raise InputError(
            f"No event type is that common: the commonest has {patients.max(initial=0):,} "
            f"patients. Ask for fewer than {min_patients:g}."
        )
    kept = sorted(name for name, keep in zip(types, common, strict=True) if keep)
    rule = {"step": "drop_rare", "min_patients": least, "kept": kept}
    # A model must do without a list that names a type of 1 to 4 patients.
    return rule | ({"confidential": True} if is_small(patients[common]).any() else {})


def require_ids(events: Timelines, name: str, table: Any) -> None:
    """Refuse one of a definition's `tables` that is about none of these patients."""
    if len(events) and (match_ids(events.ids, table.index) < 0).all():
        raise InputError(
            f"No id among the {TABLES[name]} is in the events, where ids look like "
            f"{events.ids[0]}. Use the same ids in both."
        )


def observe_rule(
    death: Sequence[str] = DEATHS, periods: bool = False, study_end: Any = None
) -> Rule:
    """Return the rule that works out observed time. Models from before it have no such rule."""
    return {"step": "observe", "death": list(death), "periods": periods, "study_end": study_end}


def checked_end(study_end: Any, dated: bool) -> str | float | None:
    """Return the end of a study as a rule holds it: an ISO date, or a number."""
    if study_end is None:
        return None
    try:
        if not dated:
            return _number("The end of the study", float(study_end))
        if isinstance(study_end, Real) or not re.match(r"\d{4}-\d\d-\d\d", str(study_end)):
            raise ValueError
        [end] = clock.without_zone(pd.Series([pd.Timestamp(study_end)]))
        return str(np.datetime_as_string(end, "auto"))
    except (TypeError, ValueError):
        kind = "a date such as 2021-12-31" if dated else "a number"
        raise InputError(
            f"The end of the study must be {kind}, as the events' times are, not {study_end!r}."
        ) from None


def require_patients(counts: Sequence[StepCount]) -> None:
    """Refuse steps that leave nobody."""
    if step := next((count.step for count in counts if not count.patients), None):
        raise InputError(f"No patient is left after the step {step!r}. Loosen it.")


def _number(name: str, value: Any, least: float = -math.inf) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < least:
        bound = f" of {least:g} or more" if math.isfinite(least) else ""
        raise InputError(f"{name} must be a finite number{bound}, not {value!r}.")
    return float(value)


def _window(events: Timelines, before: Any, after: Any, indexed: bool) -> list[Rule]:
    before = _number("The time before", None if before == math.inf else before, 0)
    after = _number("The time after", None if after == math.inf else after)
    if before is None and after is None:
        return []
    if before is not None and after is not None and after < -before:
        raise InputError(f"The window from {-before:g} to {after:g} is empty. Widen it.")
    indexed = indexed or events.history.has("align")
    if before and not indexed and events.time_unit == "days" and events.times.min(initial=0) >= 0:
        raise InputError(
            "Nothing comes before a patient's first event. To look back from another event, "
            "name it with --index (index= in Python)."
        )
    return [{"step": "window", "before": before, "after": after}]


def _group_table(groups: Mapping[Any, Any]) -> dict[str, str]:
    """Return {code: group}, given that or {group: [codes]}."""
    table: dict[str, str] = {}
    for key, value in groups.items():
        codes, name = (value, key) if pd.api.types.is_list_like(value) else (key, value)
        if pd.isna(name) or not (name := str(name).strip()):
            raise InputError(f"The group of {codes!r} has no name. Give it one.")
        for code in as_patterns(codes):
            if table.setdefault(code, name) != name:
                raise InputError(f"{code!r} is in both {table[code]!r} and {name!r}. Choose one.")
    return dict(sorted(table.items()))
