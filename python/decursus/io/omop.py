"""Events from the OMOP Common Data Model, versions 5.3 and 5.4, in a folder or a database."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from decursus._arrays import Ints
from decursus._wording import listed
from decursus.data.demographics import with_demographics
from decursus.data.events import Events
from decursus.data.follow_up import with_observation
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.columns import Origin
from decursus.io.event_table import Kinds, events_of
from decursus.io.omop_concepts import Vocabulary, concept_sets, look_up
from decursus.io.omop_rows import (
    DOMAINS,
    Piece,
    as_spans,
    joined_pieces,
    read_observation,
    read_persons,
    read_rows,
)
from decursus.io.omop_tables import (
    Among,
    Condition,
    Folder,
    Schema,
    Selected,
    Store,
    Within,
    table_paths,
)
from decursus.io.options import Format, as_list, is_url, option
from decursus.io.tables import NoRows, Source, Table, is_path, source_name

CARE = ("visit", "condition", "procedure", "drug", "device")
"""The default. Measurements are so many that they would swamp a pathway."""
ALL = (*CARE, "measurement", "observation")
ENTRY = "Cohort entry"
"""The event at which a patient first enters the cohort that was asked for."""

_SHORT_NAMES = {table.split("_")[0]: table for table in list(DOMAINS)[: len(ALL)]}
_HELPERS = ("person", "observation_period", "concept")
_NO_TABLES = ("license", "licence", "readme", "sha256sums")


@dataclass(frozen=True)
class Extract:
    """The arguments of `read_events` that choose what to take from a CDM."""

    tables: str | Sequence[str] | None = None
    concepts: int | str | Sequence[int | str] | None = None
    ingredients: bool = False
    cohort_id: int | None = None
    cohort_table: str | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a reader's arguments that are these, and are set."""
        given = {each.name: arguments.get(each.name) for each in fields(cls)}
        return {
            key: value for key, value in given.items() if value is not None and value is not False
        }


@dataclass(frozen=True, eq=False)
class Cdm:
    """A source for `read_events`: chosen rows of a CDM, for everybody or for a range of ids."""

    name: str
    place: Any
    """A folder or a `Database`."""
    format: Format
    extract: Extract
    ends: bool
    values: bool
    tables: Sequence[str] = ()
    """Those of events that are read."""
    sets: pd.DataFrame | None = None
    vocabulary: Vocabulary | None = None
    """That of the whole CDM, which is looked up once for all its ranges."""
    observed: bool = False
    """Whether the whole CDM has observation periods, though this range may have none."""
    low: int | None = None
    high: int | None = None

    @contextmanager
    def store(self) -> Iterator[Store]:
        """Open the tables."""
        if isinstance(self.place, Path):
            yield Folder(self.name, self.place, self.format)
        else:
            with self.place.connected() as session:
                yield Schema(session, self.format)

    def concepts(self, store: Store) -> Store:
        """Return the tables of the vocabulary, which may be in a folder or a schema of its own."""
        if not (place := self.format.vocabulary):
            return store
        if is_url(place):
            raise InputError(f"{option('vocabulary')} takes a folder or a schema, not a URL.")
        if os.path.isdir(folder := os.path.expanduser(place)) or not isinstance(store, Schema):
            store = Folder(place, Path(folder), replace(self.format, encoding=None))
        else:
            store = store.beside(place)
        if "concept" not in store.tables:
            raise InputError(f"{place} has no table concept. Correct {option('vocabulary')}.")
        return store

    @property
    def recorded(self) -> dict[str, Any]:
        """The arguments with which `read_events` reads another CDM alike."""
        columns = {key: key for key, read in (("end", self.ends), ("value", self.values)) if read}
        concepts = {"concepts": as_list(self.extract.concepts)} if self.extract.concepts else {}
        return columns | Extract.among(vars(self.extract)) | {"tables": [*self.tables]} | concepts

    def events(self, kinds: Kinds | None = None) -> Events:
        """Return the events, with everybody's observed time, birth and sex."""
        with self.store() as store:
            table, facts, people, periods = self._read(store)
        events = events_of(table, kinds=kinds)
        reading = self.recorded | dict(events.reading)
        events = replace(events, history=replace(events.history, reading=reading, **facts))
        if periods is not None:
            events = with_observation(events, periods.index, *periods.to_numpy().T)
        if people is None:
            return events
        sexes = pd.DataFrame({"name": "sex", "value": people["sex"]}) if "sex" in people else None
        return with_demographics(events, people.get("birth"), sexes)

    def long_table(self) -> Table:
        """Return the table that `events_of` takes."""
        with self.store() as store:
            return self._read(store)[0]

    def files(self, tables: Sequence[str] | None = None) -> list[Path]:
        """Return a folder's files of these tables, or of all that are read."""
        if not isinstance(self.place, Path):
            return []
        folder = Folder(self.name, self.place, self.format)
        tables = tables or (*self.tables, *_HELPERS, self._cohort()[0])
        return [file for table in tables for file in folder.files(table)]

    def count(self) -> int:
        """Return about how many rows of events there are."""
        with self.store() as store:
            where = self._people(self._entries(store))
            return sum(store.count(table, self._where(table, where)) for table in self.tables)

    def sliced(self, pieces: int) -> list[Self]:
        """Return ranges of ids with about equal numbers of people."""
        with self.store() as store:
            people = self._people(self._entries(store))
            used, others = {}, []
            for table in self.tables:
                domain, where = DOMAINS[table], self._where(table, people)
                if domain.concept:
                    used[table] = store.distinct(table, f"{domain.concept}_concept_id", where)
                for column in ("value_as_concept_id", "unit_concept_id") * bool(domain.value):
                    others.append(store.distinct(table, column, where))
            observed = "observation_period" in store.tables and store.count(
                "observation_period", ()
            )
            vocabulary = self._look_up(store, used, others)
            whole = replace(self, vocabulary=vocabulary, observed=bool(observed))
            listing = next(t for t in ("person", *self.tables) if t in store.tables)
            cuts = store.cuts(listing, "person_id", people, pieces) if pieces > 1 else []
        return [replace(whole, low=low, high=high) for low, high in pairwise([None, *cuts, None])]

    def _read(self, store: Store) -> tuple[Table, dict[str, Any], Any, Any]:
        """Return the long table, some fields of its `History`, the people and their periods."""
        entries = self._entries(store)
        where = self._people(entries)
        read = partial(read_rows, store, ends=self.ends, values=self.values)
        rows = {t: each for t in self.tables if (each := read(t, self._where(t, where)))}
        people, spans = read_persons(store, where), read_observation(store, where, entries)
        periods = spans if len(spans) or self.observed or entries is not None else None
        if not rows and self.low is None and self.high is None:
            raise NoRows(
                f"{self.name} has no rows in {', '.join(self.tables)} for what was asked. Check "
                f"the tables, the concepts and the cohort."
            )
        used = {table: each.concepts for table, each in rows.items() if DOMAINS[table].concept}
        others = [ids for each in rows.values() for ids in (each.answers, each.unit_concepts)]
        vocabulary = self.vocabulary or self._look_up(store, used, others)
        notes = {f"{t}.{c}": note for t, each in rows.items() for c, note in each.notes.items()}
        pieces = [each.named(table, vocabulary) for table, each in rows.items()]
        rows.clear()
        if entries is not None and len(entries):
            columns = {
                "time": entries["start"].to_numpy(),
                "event": np.zeros(len(entries), "int32"),
            }
            pieces.append(Piece(np.arange(len(entries)), entries.index, columns, [ENTRY], []))
        everyone = [each.index.unique() for each in (people, periods) if each is not None]
        long = joined_pieces(pieces, everyone, Origin(self.name, self.format))
        return long, {"columns": notes, "namesakes": _namesakes(vocabulary)}, people, periods

    def _look_up(self, store: Store, used: Mapping[str, Ints], others: list[Ints]) -> Vocabulary:
        if self.sets is not None:
            found = self.sets["concept"].isin({id for ids in used.values() for id in ids})
            unused = self.sets["ancestor"][~found.groupby(self.sets["ancestor"]).transform("any")]
            if ids := listed([*map(str, unused.unique())]):
                problem = f"no row of the tables read has the concept {ids} or a descendant."
                if not any(map(len, used.values())):
                    raise NoRows(f"{self.name}: {problem} Check that it is a standard concept.")
                ledger.remark(self.name, problem)
        drugs = [t for t in used if self.extract.ingredients and DOMAINS[t].concept == "drug"]
        return look_up(self.concepts(store), used, others, self.sets, drugs)

    def _range(self, column: str) -> list[Condition]:
        whole = self.low is None and self.high is None
        return [] if whole else [Within(column, self.low, self.high)]

    def _cohort(self) -> tuple[str, Among]:
        chosen = Among("cohort_definition_id", [self.extract.cohort_id])
        schema, dot, name = (self.extract.cohort_table or "cohort").rpartition(".")
        return schema + dot + name.lower(), chosen

    def _entries(self, store: Store) -> pd.DataFrame | None:
        """Return, by id, the `start` and `end` of each patient's first time in the cohort."""
        if self.extract.cohort_id is None:
            return None
        (name, chosen), own = self._cohort(), self._range("subject_id")
        columns = {"id": "subject_id", "start": "cohort_start_date", "end": "cohort_end_date"}
        if not (table := store.read(name, columns, {}, chosen, *own)) and not own:
            raise InputError(
                f"{self.name} has nobody in cohort {self.extract.cohort_id} of the table {name!r}. "
                f"Check the number, and name the table with {option('cohort_table')}."
            )
        entries = as_spans(table).sort_values(["start", "end"])
        if later := int((again := entries.index.duplicated()).sum()):
            ledger.remark(self.name, f"{later:,} later entries into the cohort are not used.")
        return entries[~again]

    def _people(self, entries: pd.DataFrame | None) -> list[Condition]:
        """Return the conditions on `person_id`."""
        if entries is None:
            return self._range("person_id")
        name, chosen = self._cohort()
        members = Among("person_id", entries.index.tolist(), Selected(name, "subject_id", chosen))
        return [*self._range("person_id"), members]

    def _where(self, table: str, people: Sequence[Condition]) -> list[Condition]:
        concept = DOMAINS[table].concept
        own = [] if self.sets is None or not concept else _of_table(self.sets, table)
        return [*people, Among(f"{concept}_concept_id", own)] if own else [*people]


def is_cdm(source: Source, arguments: Mapping[str, Any]) -> bool:
    """Return whether `read_events` takes a source, with these arguments, as a CDM."""
    if is_url(source):
        return not (arguments.get("table") or arguments.get("query"))
    if not is_path(source) or not os.path.isdir(os.path.expanduser(source)):
        return False
    known = table_paths(Path(source).expanduser()).keys() & {*DOMAINS, *_HELPERS}
    named = any(arguments.get(key) not in (None, key) for key in ("id", "time", "event"))
    return not known.isdisjoint(DOMAINS) and (len(known) > 1 or not named)


def open_cdm(source: Source, arguments: Mapping[str, Any]) -> Cdm:
    """Return the CDM of a folder or a database, given the arguments of `read_events`."""
    format = Format.of(source, Format.among(arguments))
    extract = Extract(**Extract.among(arguments))
    place: Any = Path(source).expanduser().absolute()
    if is_url(source):
        from decursus.io.database import Database

        place = Database(source, format.schema)
    if extract.cohort_table and extract.cohort_id is None:
        raise InputError(f"Say which cohort of the table to take, with {option('cohort_id')}.")
    ends, values = (arguments.get(key) != "" for key in ("end", "value"))
    cdm = Cdm(source_name(source), place, format, extract, ends, values)
    with cdm.store() as store:
        concepts = as_list(extract.concepts)
        sets = concept_sets(cdm.concepts(store), concepts) if concepts else None
        tables = _chosen_tables(store, extract, sets)
    return replace(cdm, tables=tables, sets=sets)


def entering(steps: Mapping[str, Any], reading: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `around`, with entry into a cohort as the default index and start."""
    if reading.get("cohort_id") is None or steps.get("index") is not None:
        return dict(steps)
    return {"before": 0, **steps, "index": ENTRY}


def _namesakes(vocabulary: Vocabulary) -> dict[str, str]:
    return {
        f"{DOMAINS[table].prefix}: {name}": f"{DOMAINS[table].prefix}: {plain}"
        for table, types in vocabulary.types.items()
        for concept, name in types.to_numpy()
        if (plain := name.removesuffix(f" ({concept})")) != name
    }


def _of_table(sets: pd.DataFrame, table: str) -> list[int]:
    """Return the concepts of a table's own domain, and those whose domain is not known."""
    own = sets["domain"].str.lower().isin(["", str(DOMAINS[table].concept).split("_")[0]])
    return sorted(set(sets["concept"][own]))


def _chosen_tables(store: Store, extract: Extract, sets: pd.DataFrame | None) -> list[str]:
    """Return the tables of events to read, and tell the user of them."""
    names: Sequence[str] = CARE
    if extract.tables is not None:
        names = ",".join(as_list(extract.tables)).lower().replace("all", ",".join(ALL)).split(",")
    elif sets is not None:
        names = [name for name in ALL if _of_table(sets, _SHORT_NAMES[name])]
    asked = {_SHORT_NAMES.get(name.strip(), name.strip()) for name in names}
    if unknown := sorted(asked - set(DOMAINS)):
        raise InputError(f"{option('tables')} takes all, {', '.join(DOMAINS)}, not {unknown[0]!r}.")
    # Without deaths, follow-up would run on after them.
    tables = [t for t in DOMAINS if t in store.tables and t in (*asked, "death")]
    if not asked & set(tables) and (extract.tables is not None or not tables):
        raise InputError(
            f"{store.name} has none of the tables {', '.join(sorted(asked))}. It has "
            f"{listed(store.tables, 12) or 'none'}. Choose OMOP's with --tables, a database's "
            "schema with --schema, or a plain table with --table or --query."
        )
    helpers = [*_HELPERS, *["concept_ancestor"] * bool(extract.ingredients or extract.concepts)]
    helpers += [extract.cohort_table or "cohort"] * (extract.cohort_id is not None)
    read = [*tables, *(table for table in helpers if table in store.tables)]
    ledger.remark(store.name, f"read the tables {', '.join(read)}.")
    if unused := sorted(
        set(store.tables) - {*read, *_NO_TABLES}, key=lambda t: (t not in DOMAINS, t)
    ):
        advice = " --tables chooses those of events." * (unused[0] in DOMAINS)
        ledger.remark(store.name, f"tables not used: {', '.join(unused)}.{advice}")
    return tables
