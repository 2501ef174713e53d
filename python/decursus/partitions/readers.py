"""From a source to a cohort: the patients to fit, and the pass that takes work to everybody.

Each `gather_` function takes a source that is `Whole` or a `Scan`. A whole one is its own sample.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Ints, owners
from decursus._wording import listed
from decursus.data.binning import NEW_TYPES, NO_START, bin_partition, not_features
from decursus.data.clock import DATE, DAY
from decursus.data.code_matching import are_named, require_match, spelt_out
from decursus.data.cohort import (
    CohortDefinition,
    Extent,
    rare_rule,
    require_ids,
    require_patients,
)
from decursus.data.cohort_rules import apply_rules, people_in
from decursus.data.events import Events
from decursus.data.follow_up import TABLES, with_people
from decursus.data.history import History, Rule, StepCount
from decursus.data.ids import like_ids, match_ids
from decursus.data.labels import Labels, apply_labels, check_known
from decursus.data.notes import Note, added_notes, counted
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import Periods
from decursus.data.preprocessing import Preprocessing
from decursus.data.summary import CohortCounts
from decursus.errors import InputError, MissingColumn
from decursus.io.events import read_events
from decursus.io.parts import Partition
from decursus.io.periods import read_periods
from decursus.io.tables import Source
from decursus.partitions.parts import Summary, Tables, write_parts
from decursus.partitions.sample import Data, Drawn, Quota, Reservoir, in_id_order
from decursus.partitions.scan import Scan, Settled, Whole

Divide = Callable[[Events], tuple[Bools, Events | None]]
"""Says who of a partition's cohort may be sampled, and what the caller must have in any case."""

# A row weighs on the fit like this many values, however few it has.
_VALUES_PER_ROW = 50
_EVENTLESS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Gathered(Generic[Data]):
    """What the caller knows of a cohort, and the way back to all its patients."""

    sample: Data
    """The patients to fit. Events have every type of the whole cohort."""
    counts: CohortCounts | None = None
    """Of the whole cohort, where it was made from events."""
    unseen: int = 0
    """The patients who could have been sampled, and were not."""
    kept: Data | None = None
    """What the caller has of some patients whether or not they were sampled; see `Divide`."""
    scan: Scan | None = None
    """None where the source is held whole."""
    read: Any = None
    """Given a partition of the scan, returns its share of the cohort."""
    notes: tuple[str, ...] = ()
    """Of the side tables."""
    groups: "pd.Series[Any] | None" = None
    """One of the source's own covariates, by id and for everybody, where a run asked for it."""

    def for_everybody(
        self, work: Callable[[Data], tuple[Tables, Summary]], label: str, held: Data | None = None
    ) -> tuple[dict[str, Any], list[Summary]]:
        """Return the tables by patient that `work` makes, and its summary of each partition.

        `held` are patients whom the caller knows better than the workers do, as it has their
        labels. It does them itself, and their partitions leave them out.
        """
        if (scan := self.scan) is None:
            made, summary = work(self.sample)
            return dict(made), [summary]
        each = partial(_in_partition, self.read, None if held is None else held.ids, work)
        with scan.unchanged():
            tables, summaries = write_parts(each, scan.partitions, scan.scratch, scan.n_jobs, label)
        if held:
            own, more = write_parts(work, [held], scan.scratch, 1, first=len(scan.partitions))
            tables, summaries = tables | own, summaries + more
        return tables, summaries


def _in_partition(
    read: Callable[[Partition], Data | None],
    held: "pd.Index[Any] | None",
    work: Callable[[Data], tuple[Tables, Summary]],
    partition: Partition,
) -> tuple[Tables, Summary] | None:
    data = read(partition)
    if data and held is not None and (left_out := _among(data.ids, held)).any():
        data = data.take(~left_out)
    return work(data) if data else None


def _among(ids: "pd.Index[Any]", others: "pd.Index[Any]") -> Bools:
    """Return which of the ids are among the others."""
    found = np.zeros(len(ids) + 1, dtype=bool)
    if len(ids) and len(others):
        found[match_ids(ids, others)] = True
    return found[:-1]


def _ids_of(labels: Labels | None) -> "pd.Index[Any]":
    return pd.Index([]) if labels is None else labels.ids


# Events


@dataclass(frozen=True)
class _EventReader:
    """Reads a partition's events, and takes them through the steps that make the cohort."""

    settled: Settled
    steps: tuple[Callable[[Events], Any], ...]

    def __call__(self, partition: Partition) -> Any:
        return self.prepared(self.raw(partition))

    def raw(self, partition: Partition | Events) -> Events:
        settled = self.settled
        if isinstance(partition, Events):  # People who have no event.
            return replace(partition, ids=settled.ids(partition.ids))
        events = read_events(partition, **settled.reading | settled.format)
        if len(events):
            settled.check_times(partition, events.time_unit == "days")
        history = replace(events.history, reading=settled.recorded, everybody=False)
        return replace(events, ids=settled.ids(events.ids), history=history)

    def prepared(self, events: Events) -> Any:
        for step in self.steps:
            events = step(events)
        return events

    def then(self, step: Callable[[Events], Any]) -> Self:
        return replace(self, steps=(*self.steps, step))


def gather_cohort(
    source: Whole | Scan,
    steps: Mapping[str, Any],
    quota: Quota,
    divide: Divide | None = None,
    others: Mapping[str, Any] | None = None,
    outcome: str | None = None,
) -> Gathered[Events]:
    """Count the cohort that `around(**steps)` builds, and sample it.

    `others` are further tables by id, or None. Their ids that match nobody are counted in a note.
    The times of the event `outcome` are kept, also where the steps leave it out.
    """
    definition = CohortDefinition(**steps)
    tables = {**(others or {}), **definition.tables}
    if isinstance(source, Whole):
        prepare = partial(_followed, outcome, partial(Events.around, **steps))
        return gather_events(source, prepare, quota, None, tables)
    if definition.lacks_an_end and source.settled.dated:
        measure = partial(_extent, _EventReader(source.settled, ()))
        definition = definition.ending_with(source.run(measure, source.partitions, "Dating"))
    prepare = partial(_by_rules, definition.rules(_stand_in(source)), definition.tables)
    found = gather_events(source, partial(_followed, outcome, prepare), quota, divide, tables)
    assert found.counts is not None
    require_patients(found.counts.counts)
    least = definition.min_patients
    return found if least is None else _without_rare_types(found, least)


def gather_events(
    source: Whole | Scan,
    prepare: Callable[[Events], Events],
    quota: Quota,
    divide: Divide | None = None,
    tables: Mapping[str, Any] | None = None,
    enrols: bool = True,
) -> Gathered[Events]:
    """Count and sample the cohort that `prepare` makes of raw events.

    `tables` are by id, and named as in `TABLES`. If it `enrols`, the people of the index dates and
    observation periods are in the cohort even where no partition has them.
    """
    given = {name: table for name, table in (tables or {}).items() if table is not None}
    known: dict[str, pd.Index[Any]] = {
        name: table.index.dropna().unique() for name, table in given.items()
    }
    people = people_in(given)[: None if enrols else 0]
    if isinstance(source, Whole):
        raw = raw_events(source)
        cohort = prepare(raw)
        strangers = {name: ids[~_among(ids, raw.ids)] for name, ids in known.items()}
        return Gathered(cohort, CohortCounts.of(cohort), notes=_unmatched(strangers, people))
    if like_ids(people, True).dtype.kind != "i":
        source = replace(source, settled=replace(source.settled, text_ids=True))
    reader, reservoir = _EventReader(source.settled, (prepare,)), Reservoir(quota, Events.concat)
    known["people"] = people
    absent = {name: np.ones(len(ids), dtype=bool) for name, ids in known.items()}
    work, shares = partial(_sample_events, reader, divide, known), list[_EventShare]()

    def add(share: _EventShare) -> None:
        reservoir.add(share.drawn)
        for name, matched in share.matched.items():
            absent[name][matched] = False
        shares[:] = [shares[0] + share if shares else share]

    for share in source.run(work, [(each, quota) for each in source.partitions], "Sampling"):
        add(share)
    for name in given.keys() & TABLES.keys():
        if absent[name].all():
            require_ids(_stand_in(source), name, given[name])
    strangers = {name: known[name][absent[name]] for name in given}
    eventless = like_ids(people[absent["people"]], not source.settled.text_ids)
    pieces: list[Any] = [
        with_people(shares[0].nobody, eventless[at : at + _EVENTLESS_AT_ONCE])
        for at in range(0, len(eventless), _EVENTLESS_AT_ONCE)
    ]
    for piece in pieces:
        add(work((piece, quota)))
    [total], source = shares, replace(source, partitions=source.partitions + pieces)
    sample = _standing_for(reservoir.joined(), total.counts)
    others = _standing_for(Events.concat(total.kept), total.counts) if total.kept else None
    unseen, notes = total.eligible - len(sample), _unmatched(strangers, people)
    return Gathered(sample, total.counts, unseen, others, source, reader, notes)


def _unmatched(
    strangers: "Mapping[str, pd.Index[Any]]", people: "pd.Index[Any]"
) -> tuple[Note, ...]:
    """Return notes of the ids in each table that are neither in the events nor among the people."""
    template = "Ids among the {} that have no event, and are left out: {{count}}."
    return tuple(
        note
        for name, ids in strangers.items()
        for note in counted(template.format(TABLES.get(name, name)), (~_among(ids, people)).sum())
    )


def raw_events(whole: Whole) -> Events:
    """Return the events of a source, which may have been read already."""
    source = whole.source
    return source if isinstance(source, Events) else read_events(source, **whole.reading)


@dataclass(frozen=True)
class _EventShare:
    counts: CohortCounts
    drawn: Drawn[Events]
    kept: list[Events]
    matched: dict[str, Ints]
    """The positions of this partition's patients among each table's ids."""
    eligible: int
    nobody: Events
    """The partition as it was read, but with no patient and with counts of 0."""

    def __add__(self, other: Self) -> Self:
        counts, eligible = self.counts + other.counts, self.eligible + other.eligible
        return replace(self, counts=counts, kept=self.kept + other.kept, eligible=eligible)


def _sample_events(
    reader: _EventReader,
    divide: Divide | None,
    known: "Mapping[str, pd.Index[Any]]",
    task: tuple[Partition | Events, Quota],
) -> _EventShare:
    partition, quota = task
    raw = reader.raw(partition)
    matched = {name: np.flatnonzero(_among(ids, raw.ids)) for name, ids in known.items()}
    zeros = tuple(count._replace(patients=0, events=0) for count in raw.history.counts)
    nobody = replace(raw.take([]), history=replace(raw.history, counts=zeros))
    events = reader.prepared(raw)
    del raw
    eligible, kept = divide(events) if divide else (np.ones(len(events), dtype=bool), None)
    drawn, held = quota.draw(events, events.lengths, eligible), [] if kept is None else [kept]
    return _EventShare(CohortCounts.of(events), drawn, held, matched, int(eligible.sum()), nobody)


def _stand_in(scan: Scan) -> Events:
    """Return one invented patient who has every type, on whom to check what the user asks for."""
    codes = np.arange(len(scan.types), dtype=np.int32)
    times = np.zeros(len(codes), DATE if scan.settled.dated else np.float64)
    events = Events.from_rows(pd.Index([scan.first_id]), 0 * codes, codes, times, scan.types)
    return replace(events, history=History(scan.settled.recorded))


def _extent(reader: _EventReader, partition: Partition) -> Extent:
    return Extent.of(reader.raw(partition))


def _by_rules(rules: Sequence[Rule], tables: Mapping[str, Any], events: Events) -> Events:
    return apply_rules(events, rules, **tables) if rules else events


def _followed(outcome: str | None, prepare: Callable[[Events], Events], raw: Events) -> Events:
    """Return the cohort, with the first time of the outcome from each patient's time 0 on."""
    cohort = prepare(raw)
    if outcome is None:
        return cohort
    rows = np.flatnonzero(are_named(raw.types, outcome)[raw.codes])
    whose = np.searchsorted(raw.offsets, rows, "right") - 1
    patients = match_ids(cohort.ids, raw.ids[whose])
    patients, moments = patients[patients >= 0], raw.to_dates(whose, raw.times[rows])[patients >= 0]
    times, firsts = cohort.to_times(patients, moments), np.full(len(cohort), np.nan)
    np.fmin.at(firsts, patients[times >= 0], times[times >= 0])
    return replace(cohort, outcomes=firsts)


def _standing_for(events: Events, counts: CohortCounts) -> Events:
    """Give some patients the types and the attrition of their whole cohort."""
    events = events.with_types(sorted(counts.types["type"])).ranked()
    return replace(events, history=replace(events.history, counts=counts.counts))


def _without_rare_types(found: Gathered[Events], min_patients: float) -> Gathered[Events]:
    assert found.counts is not None
    counts, types = found.counts, found.counts.types
    patients = types["patients"].to_numpy()
    rule = rare_rule(list(types["type"]), patients, counts.patients, min_patients)
    types, step = types[types["type"].isin(rule["kept"])], partial(_by_rules, [rule], {})
    sample = step(found.sample)
    count = StepCount(sample.history.counts[-1].step, counts.patients, int(types["events"].sum()))
    counts = replace(counts, counts=(*counts.counts, count), types=types)
    return replace(
        found,
        sample=_standing_for(sample, counts),
        counts=counts,
        kept=None if found.kept is None else _standing_for(step(found.kept), counts),
        read=found.read.then(step),
    )


# Periods from events


def keeping_labelled(start: tuple[str, ...], labels: Labels | None) -> Divide:
    """Return the division that keeps the labelled, and samples the others who will have periods."""
    return partial(_divide, start, _ids_of(labels))


def _divide(start: tuple[str, ...], held: "pd.Index[Any]", events: Events) -> tuple[Bools, Events]:
    labelled = _among(events.ids, held)
    return _started(events, start) & ~labelled, events.take(labelled)


def _started(events: Events, start: tuple[str, ...]) -> Bools:
    started = np.full(len(events), not start)
    if start:
        started[owners(events.offsets)[are_named(events.types, start)[events.codes]]] = True
    return started


def gather_periods(
    found: Gathered[Events],
    make: Callable[[Events], Any],
    start: tuple[str, ...],
    labels: Labels | None,
    unknown_patients: str = "refuse",
) -> Gathered[Periods]:
    """Return the periods that `make` gives a cohort, which was gathered `keeping_labelled`."""
    if found.scan is None:
        periods = make(found.sample)
        return Gathered(replace(periods, notes=(*periods.notes, *found.notes)), found.counts)
    assert found.kept is not None
    assert found.counts is not None
    if start:
        require_match(found.sample.types, spelt_out(start, found.sample.types), "as the index")
    events = in_id_order(Events.concat([found.sample, found.kept])).ranked()
    attrition, types = found.counts.attrition, found.counts.types
    if labels is not None:
        check_known(events.ids, labels, unknown_patients, attrition["patients_removed"].sum())
    periods = make(events)
    rules, reader = periods.rules, found.read
    if periods.ids.dtype.kind not in "iu":  # A labelled patient with no events may have a text id.
        reader = replace(reader, settled=replace(reader.settled, text_ids=True))

    # What the sample's notes count is counted again in the whole cohort.
    started = np.count_nonzero(_started(found.kept, start)) + len(found.sample) + found.unseen
    unknown = types[
        ~(types["type"].isin(rules.features) | not_features(list(types["type"]), rules))
    ]
    notes = (
        *counted(NO_START, found.counts.patients - started),
        *counted(NEW_TYPES, unknown["events"].sum(), unknown["type"]),
        *(
            n
            for n in periods.notes
            if not (isinstance(n, Note) and n.template in (NO_START, NEW_TYPES))
        ),
    )
    periods = replace(periods, notes=(*notes, *found.notes), attrition=attrition)
    held = periods.take(_among(periods.ids, _ids_of(labels)))
    reader = reader.then(partial(_periods_by, rules))
    return Gathered(periods, found.counts, found.unseen, held, found.scan, reader)


def _periods_by(rules: PeriodRules, events: Events) -> Periods | None:
    return bin_partition(events, rules)[0]


# Periods from a ready table


@dataclass(frozen=True)
class _TableReader:
    """Reads a partition's periods, with ids of the cohort's one type."""

    settled: Settled
    settings: dict[str, Any]
    needs_label: bool

    def __call__(self, partition: Partition) -> Periods:
        given = self.settled.reading | self.settled.format | self.settings
        periods = _read_periods(partition, given, self.needs_label)
        self.settled.check_times(partition, periods.origins is not None)
        return replace(periods, ids=self.settled.ids(periods.ids))


def gather_table(
    source: Whole | Scan,
    settings: Mapping[str, Any],
    quota: Quota | None,
    labels: Labels | None,
    needs_label: bool,
    unknown_patients: str = "refuse",
) -> Gathered[Periods]:
    """Return the labelled patients of a table of periods, and a sample of the rest.

    `settings` are further arguments of `read_periods`. Unless it `needs_label`, the table may lack
    the label column that was named. Without a `quota`, only the first partition is looked at.
    """
    if isinstance(source, Whole):
        if isinstance(source.source, Periods):
            return Gathered(source.source)
        given = {**source.reading, **settings, "unknown_patients": unknown_patients}
        return Gathered(_read_periods(source.source, given | {"labels": labels}, needs_label))
    reader = _TableReader(source.settled, dict(settings), needs_label and labels is None)
    some = replace(source, partitions=source.partitions if quota else source.partitions[:1])
    periods, patients = _sample_table(some, reader, quota or Quota(0, 1, 1), labels)
    if labels is not None:
        check_known(periods.ids, labels, unknown_patients)
        periods = apply_labels(periods, labels)
    periods = replace(periods, preprocessing=Preprocessing(source.settled.reading))
    held = periods.take(_among(periods.ids, _ids_of(labels)))
    reader = replace(reader, settings=reader.settings | {"rules": periods.rules})
    return Gathered(periods, None, patients - len(periods), held, source, reader)


def _read_periods(source: Source, given: dict[str, Any], needs_label: bool) -> Periods:
    try:
        return read_periods(source, **given)
    except MissingColumn as error:
        if needs_label or error.columns != (given.get("label"),):
            raise
    given = given | {"label": None}
    return read_periods(source, **given)


@dataclass(frozen=True)
class _TableShare:
    drawn: Drawn[Periods]
    kept: Periods
    patients: int
    filled: set[str]
    """The features that are not all blank."""
    has_steps: bool
    """Whether any patient has two rows, and so shows the length of a period."""


def _sample_table(
    scan: Scan, reader: _TableReader, quota: Quota, labels: Labels | None
) -> tuple[Periods, int]:
    """Return the sample with the labelled patients, and the number of all patients."""
    reservoir, kept, patients = Reservoir(replace(quota), Periods.concat), [], 0
    verdicts: dict[tuple[PeriodRules, bool], None] = {}
    notes: tuple[str, ...] = ()
    filled: set[str] = set()
    work = partial(_sample_rows, reader, _ids_of(labels))
    tasks = [(partition, reservoir.quota) for partition in scan.partitions]
    for share in scan.run(work, tasks, "Sampling"):
        verdicts[share.kept.rules, share.has_steps] = None
        notes = added_notes((*notes, *share.kept.notes))
        filled |= share.filled
        patients += share.patients
        if agreed := len({rules for rules, _ in verdicts}) == 1:
            reservoir.add(share.drawn)
            kept += [share.kept] * bool(len(share.kept))
    if agreed:
        periods = reservoir.joined(kept)
    else:
        rules = _common_rules(scan.name, list(verdicts), filled)
        reader = replace(reader, settings=reader.settings | {"rules": rules})
        periods, _ = _sample_table(scan, reader, quota, labels)
    return replace(periods, notes=tuple(sorted(notes))), patients


def _sample_rows(
    reader: _TableReader, held: "pd.Index[Any]", task: tuple[Partition, Quota]
) -> _TableShare:
    partition, quota = task
    periods = reader(partition)
    values, kept = periods.values, periods.labelled | _among(periods.ids, held)
    sizes = np.maximum(np.diff(values.indptr[periods.offsets]), _VALUES_PER_ROW * periods.lengths)
    blanks = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1])
    filled = {name for name, n in zip(periods.features, blanks, strict=True) if n < values.shape[0]}
    drawn = quota.draw(periods, sizes, ~kept)
    return _TableShare(drawn, periods.take(kept), len(periods), filled, periods.lengths.max() > 1)


def _common_rules(
    name: str, verdicts: Sequence[tuple[PeriodRules, bool]], filled: set[str]
) -> PeriodRules:
    """Return the rules that the whole table would have given, from those of its partitions."""
    every = [rules for rules, _ in verdicts]
    features = set.intersection(*(set(rules.features) for rules in every))
    counts = set.intersection(*(set(rules.counts) for rules in every))
    if mixed := sorted(filled - features):
        raise InputError(
            f"{name}: the column {listed(mixed)} holds numbers in some files and words in others. "
            "Correct it, or give it to --ignore (ignore= in Python)."
        )
    # Patients with one row each say nothing of a period's length.
    calendars = {(rules.unit, rules.length) for rules, steps in verdicts if steps}
    unit, length = min(calendars or {(every[0].unit, every[0].length)})
    step = math.gcd(*(round(each * DAY) for _, each in calendars))
    if any(each != unit for each, _ in calendars) or (calendars and step != round(length * DAY)):
        raise InputError(
            f"{name}: the dates are not spaced alike in all files. Give the first day of each "
            "period, or number the periods."
        )
    return replace(
        every[0],
        features=tuple(each for each in every[0].features if each in features),
        counts=tuple(each for each in every[0].features if each in counts),
        unit=unit,
        length=length,
    )
