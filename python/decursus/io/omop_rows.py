"""OMOP's tables of events and of people, typed and then joined into one long table."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus._arrays import Codes, Ints, offsets_of, owners, take_runs
from decursus.data import clock
from decursus.data.clock import Dates
from decursus.data.ids import match_ids, merge_ids
from decursus.errors import SourceChanged
from decursus.io.columns import Column, Origin, as_ids, as_text
from decursus.io.dates import as_dates, as_marked_times
from decursus.io.event_table import FILL_OR_SKIP
from decursus.io.numbers import as_numbers, as_results
from decursus.io.omop_concepts import Vocabulary
from decursus.io.omop_tables import Condition, Store, whole_numbers
from decursus.io.tables import NoRows, Table


class _Domain(NamedTuple):
    """A table of events. Its columns are `concept`_concept_id, `start`_date and so on."""

    prefix: str
    concept: str | None
    start: str
    end: str | None = None
    value: str | None = None


DOMAINS = {
    "visit_occurrence": _Domain("Visit", "visit", "visit_start", "visit_end"),
    "condition_occurrence": _Domain("Condition", "condition", "condition_start"),
    "procedure_occurrence": _Domain("Procedure", "procedure", "procedure"),
    "drug_exposure": _Domain("Drug", "drug", "drug_exposure_start", "drug_exposure_end"),
    "device_exposure": _Domain("Device", "device", "device_exposure_start", "device_exposure_end"),
    "measurement": _Domain("Measurement", "measurement", "measurement", None, "value_as_number"),
    "observation": _Domain("Observation", "observation", "observation", None, "value_as_number"),
    "visit_detail": _Domain(
        "Visit detail", "visit_detail", "visit_detail_start", "visit_detail_end"
    ),
    "specimen": _Domain("Specimen", "specimen", "specimen"),
    "condition_era": _Domain(
        "Condition era", "condition", "condition_era_start", "condition_era_end"
    ),
    "drug_era": _Domain("Drug era", "drug", "drug_era_start", "drug_era_end"),
    "dose_era": _Domain("Dose era", "drug", "dose_era_start", "dose_era_end", "dose_value"),
    "death": _Domain("Death", None, "death"),
}
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SEXES = {8507: "M", 8532: "F"}


class Piece(NamedTuple):
    """One table's part of the long table. "event" and "unit" are positions among the names."""

    patients: Any
    ids: "pd.Index[Any]"
    columns: dict[str, Any]
    types: list[str]
    units: list[str]


class Rows:
    """One table's rows, typed, with concepts that have no names yet."""

    def __init__(self, table: Table, values: bool, visit: bool) -> None:
        self.patients, self.ids = _person_ids(table["id"])
        starts = _moments(table, "start")
        if not table.origin.format.skip_invalid:
            table.origin.remedy = FILL_OR_SKIP
            table["start"].require(np.isnat(starts), "the date is missing or a placeholder")
        self.columns: dict[str, Any] = {"time": starts}
        if "end" in table or "days" in table:
            self.columns["known end"] = _ends(table, starts, visit)
        numbers = as_results(table["value"])[0] if "value" in table else np.full(len(table), np.nan)
        if values and "value" in table:
            self.columns["value"] = numbers

        def ids(key: str) -> Ints:
            return whole_numbers(table[key]) if key in table else np.zeros(len(table), np.int64)

        # A result with no number, such as "positive", is a type of its own.
        answers = ids("answer") * np.isnan(numbers) if "answer" in table else None
        self.kinds, self.concepts, self.answers = _pairs(ids("concept"), answers)
        self.unit_concepts, self.written = np.empty(0, np.int64), [""]
        if "unit" in table or "written unit" in table:
            rows = None
            if "written unit" in table:
                rows, self.written = as_text(table["written unit"], blank=True)
            self.columns["unit"], self.unit_concepts, at = _pairs(ids("unit"), rows)
            self.written = [self.written[each] for each in at]
        self.notes = table.origin.notes

    def named(self, table: str, vocabulary: Vocabulary) -> Piece:
        """Return the rows with their types. A drug of two ingredients has a row for each."""
        prefix, columns, patients = DOMAINS[table].prefix, self.columns, self.patients
        kinds: Any = self.kinds
        types = [prefix]
        if DOMAINS[table].concept:
            own = pd.DataFrame({"concept": self.concepts, "answer": self.answers})
            own = own.reset_index().merge(vocabulary.types[table]).sort_values("index")
            if own["index"].nunique() < len(self.concepts):
                raise SourceChanged(table)
            types = [
                f"{prefix}: {name}" + f" = {vocabulary.answers.get(answer, answer)}" * bool(answer)
                for name, answer in zip(own["name"], own["answer"], strict=True)
            ]
            if len(own) > len(self.concepts):
                kinds, offsets = take_runs(offsets_of(np.bincount(own["index"])), kinds)
                rows = owners(offsets)
                columns, patients = {k: each[rows] for k, each in columns.items()}, patients[rows]
        units = [
            vocabulary.units.get(id, str(id)) if id else written
            for id, written in zip(self.unit_concepts.tolist(), self.written, strict=False)
        ]
        return Piece(patients, self.ids, columns | {"event": kinds}, types, units)


def read_rows(
    store: Store, table: str, where: Sequence[Condition], ends: bool, values: bool
) -> Rows | None:
    """Return the rows of one table of events that meet the conditions, if there are any."""
    domain = DOMAINS[table]
    start, end = f"{domain.start}_date", f"{domain.end}_date"
    required: dict[str, Any] = {"id": "person_id", "start": [start, f"{start}time"]}
    optional: dict[str, Any] = {"exact start": f"{start}time"}
    if domain.concept:
        required["concept"] = f"{domain.concept}_concept_id"
    if domain.end and ends:
        optional |= {
            "end": [end, f"{end}time"],
            "exact end": f"{end}time",
            "days": "days_supply",
        }
    if domain.value:
        optional |= {"value": domain.value, "answer": "value_as_concept_id"}
    if domain.value and values:
        optional |= {"unit": "unit_concept_id", "written unit": "unit_source_value"}
    found = store.read(table, required, optional, *where)
    return Rows(found, values, table.startswith("visit")) if found else None


def _pairs(first: Ints, second: Any) -> tuple[Codes, Ints, Ints]:
    """Return each row's position among the distinct pairs, and their two halves."""
    rows, firsts = pd.factorize(first)
    if second is None:
        return rows.astype(np.int32), firsts, np.zeros(len(firsts), np.int64)
    others, seconds = pd.factorize(second)
    rows, pairs = pd.factorize(rows * len(seconds) + others)
    return rows.astype(np.int32), firsts[pairs // len(seconds)], seconds[pairs % len(seconds)]


def _person_ids(column: Column) -> "tuple[Codes, pd.Index[Any]]":
    """Return ids as integers, however they were stored, unless some are other text."""
    rows, ids = as_ids(column)
    if column.is_text:
        ids = ids.str.removesuffix(".0")
        with suppress(pa.ArrowInvalid):
            numbers = pa.array(ids).cast("int64")
            if numbers.cast("string").equals(pa.array(ids, pa.string())):
                ids = pd.Index(numbers.to_numpy(), name="id")
    return rows, ids


def _moments(table: Table, key: str) -> Dates:
    """Return the dates, which OMOP requires, with the optional datetimes that fall on them."""
    days = as_dates(table[key], blank=True)
    if f"exact {key}" not in table:
        return days
    exact = as_dates(table[f"exact {key}"], blank=True)
    agrees = exact.astype("datetime64[D]") == days.astype("datetime64[D]")
    return np.where(agrees | np.isnat(days), exact, days)


def _ends(table: Table, starts: Dates, visit: bool) -> Dates:
    """Return the ends: as recorded, or else after the days' supply, and never before the start.

    One such as 2099-12-31 has not come yet. A visit with no length is a point event.
    """
    ends = _moments(table, "end") if "end" in table else np.full(len(table), "NaT", clock.DATE)
    if "days" in table and np.isnat(ends).any():
        supply = np.clip(as_numbers(table["days"], blank=True), 0, 36_525)
        ends = np.where(np.isnat(ends), clock.after(starts, supply), ends)
    if "end" in table and np.isnat(ends).any():
        to_come = as_marked_times(table["end"]).astype(clock.DATE) == clock.OPEN
        ends = np.where(np.isnat(ends) & to_come, clock.OPEN, ends)
    return np.where(ends > starts, ends, np.datetime64("NaT", "ms") if visit else starts)


def as_spans(table: Table | None, open_start: bool = False) -> pd.DataFrame:
    """Return the columns `start` and `end` by id. A blank end is open."""
    if table is None:
        return pd.DataFrame(
            index=pd.Index([], dtype="int64"), columns=["start", "end"], dtype=clock.DATE
        )
    rows, ids = _person_ids(table["id"])
    dates = {
        key: as_dates(table[key], blank=key == "end" or open_start) for key in ("start", "end")
    }
    return pd.DataFrame(dates, ids[rows])


def read_observation(
    store: Store, where: Sequence[Condition], entries: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the observation periods, which end where a patient leaves the cohort."""
    columns = {key: f"observation_period_{key}_date" for key in ("start", "end")}
    table = store.read("observation_period", {"id": "person_id", **columns}, {}, *where)
    periods = as_spans(table, open_start=True)
    if entries is None:
        return periods
    if periods.index.dtype != entries.index.dtype:  # Only one table has an id that is no number.
        periods, entries = (each.set_axis(each.index.astype(str)) for each in (periods, entries))
    exits = entries["end"].to_numpy()[match_ids(entries.index, periods.index)]
    periods["end"] = np.fmin(periods["end"].to_numpy(), exits)
    # Where no period is recorded, being in the cohort is being observed.
    unlisted = entries[~entries.index.isin(periods.index)]
    unlisted = unlisted.assign(start=np.full(len(unlisted), "NaT", clock.DATE))
    return pd.concat([periods[~(periods["end"] < periods["start"])], unlisted])


def read_persons(store: Store, where: Sequence[Condition]) -> pd.DataFrame | None:
    """Return everybody's `birth` and `sex` by id, where the table has them."""
    parts = {key: f"{key}_of_birth" for key in ("year", "month", "day")}
    table = store.read("person", {"id": "person_id"}, parts | {"sex": "gender_concept_id"}, *where)
    if table is None:
        return None
    rows, ids = _person_ids(table["id"])
    people = pd.DataFrame(index=ids[rows])
    if "year" in table:
        year, month, day = (whole_numbers(table[k]) if k in table else 0 * rows for k in parts)
        # What is not recorded is taken at its middle.
        month, day = np.where(month > 0, month, 7), np.where(day > 0, day, np.where(month, 15, 1))
        days = ((year - 1970) * 12 + month - 1).astype("M8[M]").astype("M8[D]") + (day - 1)
        people["birth"] = np.where(year > 1800, days, np.datetime64("NaT", "D")).astype(clock.DATE)
    if "sex" in table:
        people["sex"] = pd.Series(whole_numbers(table["sex"]), people.index).map(_SEXES)
    return people[~people.index.duplicated()]


def joined_pieces(pieces: list[Piece], everyone: "list[pd.Index[Any]]", origin: Origin) -> Table:
    """Join the tables' rows, with a blank where one lacks a column that another has."""
    lists = [(piece.patients, piece.ids) for piece in pieces]
    if not (lists := lists + [(np.empty(0, np.int32), ids) for ids in everyone if len(ids)]):
        raise NoRows(f"{origin.name} has nobody in this range.")
    patients, ids = merge_ids(lists)
    chunks = {"id": [pa.DictionaryArray.from_arrays(patients, pa.array(ids))]}
    kinds = {
        "time": pa.timestamp("ms"),
        "event": _TEXT,
        "known end": pa.timestamp("ms"),
        "value": pa.float64(),
        "unit": _TEXT,
    }
    for key, kind in kinds.items():
        if key in ("time", "event") or any(key in piece.columns for piece in pieces):
            chunks[key] = [_chunk(piece, key, kind) for piece in pieces] or [pa.nulls(0, kind)]

    def column(name: str, arrays: list[Any]) -> Column:
        return Column(name, pa.chunked_array(arrays), origin, lambda _: origin.name)

    columns = {key: column(key, arrays) for key, arrays in chunks.items()}
    return Table(origin, columns, [], column("id", [pa.array(ids)]))


def _chunk(piece: Piece, key: str, kind: pa.DataType) -> pa.Array:
    if key not in piece.columns:
        return pa.nulls(len(piece.patients), kind)
    if kind != _TEXT:
        return pa.array(piece.columns.pop(key), kind, from_pandas=True)
    names = pa.array(piece.types if key == "event" else piece.units, pa.string())
    return names.dictionary_encode().take(piece.columns.pop(key))
