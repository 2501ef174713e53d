"""The cohort steps as users ask for them: checked against the data, then recorded as rules."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from decursus._arrays import Bools
from decursus.data.follow_up import ends_early
from decursus.data.patterns import Patterns, look_up, require_match
from decursus.data.planning import (
    group_table,
    plan_rules,
    rare_rule,
    require_ids,
    require_patients,
    tables_by_patient,
)
from decursus.data.rules import ByPatient, apply_rules, patients_per_type

if TYPE_CHECKING:
    from decursus.data.events import Events


class CohortSteps:
    """The methods of Events that build a cohort. In a type's name, a final * matches any ending."""

    @property
    def _events(self) -> "Events":
        return cast("Events", self)

    def around(
        self,
        index: "Patterns | ByPatient | None" = None,
        before: float | None = None,
        after: float | None = None,
        *,
        first_only: Patterns | None = None,
        keep: Patterns | None = None,
        drop: Patterns | None = None,
        groups: Mapping[Any, Any] | None = None,
        grouped_only: bool = False,
        follow_up: "ByPatient | None" = None,
        complete_only: bool = False,
        collapse_repeats: bool = False,
        collapse_within: float | None = None,
        min_patients: float | None = None,
    ) -> "Events":
        """Build a cohort in one call: align on an index, and keep a window around it.

        `index` is a type or several, whose first occurrence becomes time 0, or a date for each
        id. Patients without one are left out; those with no event in the window stay. The window
        runs from `-before` to `after`, both included. `complete_only` leaves out patients whose
        follow-up ends inside it. The other arguments run the methods of like name, in this
        order: groups, follow_up, index, keep, drop, the window, first_only, collapse, rare types.
        """
        events = self._events if groups is None else self.group(groups)
        tables = tables_by_patient(index, follow_up)
        for name in tables:
            require_ids(events, name, tables[name])
        rules = plan_rules(
            events,
            index,
            before,
            after,
            first_only=first_only,
            keep=keep,
            drop=drop,
            groups=groups,
            grouped_only=grouped_only,
            follow_up=follow_up,
            complete_only=complete_only,
            collapse_repeats=collapse_repeats,
            collapse_within=collapse_within,
        )
        if rules:
            events = apply_rules(events, rules, **tables)
            require_patients(events.history.counts)
        return events if min_patients is None else events.drop_rare(min_patients)

    def keep(self, types: Patterns) -> "Events":
        """Keep only the events of these types."""
        return self.around(keep=types)

    def drop(self, types: Patterns) -> "Events":
        """Leave out the events of these types."""
        return self.around(drop=types)

    def first_only(self, types: Patterns) -> "Events":
        """Keep only each patient's first event of each of these types."""
        return self.around(first_only=types)

    def until(self, follow_up: ByPatient) -> "Events":
        """Record each patient's end of follow-up, and leave out the events after it."""
        return self.around(follow_up=follow_up)

    def collapse_repeats(self, within: float | None = None) -> "Events":
        """Keep the first event of each run of one type.

        With `within`, a run is a chain of events each at most that long after the one before,
        whatever lies between them; 0 removes exact duplicates only.
        """
        return self.around(collapse_repeats=True, collapse_within=within)

    def group(self, groups: Mapping[Any, Any]) -> "Events":
        """Rename types, given {code: group} or {group: [codes]}. Other types stay as they are.

        A code's own entry comes first, then that of its longest prefix.
        """
        table = group_table(groups)
        if not any(look_up(self._events.types, table)):
            require_match(self._events.types, list(table), "to group")
        return apply_rules(self._events, [{"step": "group", "groups": table}])

    def drop_rare(self, min_patients: float) -> "Events":
        """Leave out the types that fewer patients have: a count or, below 1, a share."""
        events = self._events
        rule = rare_rule(events.types, patients_per_type(events), len(events), min_patients)
        return apply_rules(events, [rule])

    @property
    def incomplete(self) -> Bools:
        """Whose follow-up is known to end before the window does."""
        return ends_early(self._events)
