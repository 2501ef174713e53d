"""The tables of an OMOP Common Data Model, in a folder or a database, behind one interface.

Rows are chosen by conditions. A database applies them itself, and files are filtered as they come.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from decursus._arrays import Ints
from decursus.errors import InputError
from decursus.io.columns import Column, is_missing, mask
from decursus.io.files import PARQUET, STATISTICAL, TEXT, reading, suffix_of, table_files
from decursus.io.header import folded
from decursus.io.options import Format
from decursus.io.parts import Partition, Shard
from decursus.io.tables import Names, NoRows, Table, concatenate, read_batches

_SUFFIXES = (*TEXT, *PARQUET, *STATISTICAL)
# As in drug_exposure_000000000000, drug_exposure.part-3 and drug_exposure_1_0_0.snappy.
_SHARD = re.compile(r"([._-]*(part|shard|chunk)?[._-]*\d+)+$")


@dataclass(frozen=True)
class Within:
    """A column is from `low` up to, but not including, `high`. None leaves an end open."""

    column: str
    low: int | None
    high: int | None


@dataclass(frozen=True)
class Among:
    """A column is one of some values. A database is given the `Selected` that finds them."""

    column: str
    values: Sequence[Any]
    selected: "Selected | None" = None


@dataclass(frozen=True)
class Selected:
    """A column of the rows of a table that meet a condition."""

    table: str
    column: str
    where: Among


Condition = Within | Among


class Store(ABC):
    """The tables of one CDM, by their names in lower case."""

    name: str
    tables: Sequence[str]

    def read(self, table: str, required: Names, optional: Names, *where: Condition) -> Table | None:
        """Return the rows that meet the conditions, or None if there are none or no such table."""
        batches = self.batches(table, required, optional, where)
        return (first := next(batches, None)) and concatenate(chain([first], batches))

    @abstractmethod
    def batches(
        self, table: str, required: Names, optional: Names, where: Sequence[Condition]
    ) -> Iterator[Table]:
        """Yield what `read` returns, some rows at a time."""

    @abstractmethod
    def count(self, table: str, where: Sequence[Condition]) -> int:
        """Return the rows that meet the conditions."""

    def distinct(self, table: str, column: str, where: Sequence[Condition]) -> Ints:
        """Return the different numbers in a column, which the table need not have."""
        batches = self.batches(table, {"id": "person_id"}, {"own": column}, where)
        found = [pd.unique(whole_numbers(each["own"])) for each in batches if "own" in each]
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def cuts(self, table: str, column: str, where: Sequence[Condition], pieces: int) -> list[int]:
        """Return the rising numbers that cut the rows into pieces of about one size."""
        step = max(self.count(table, where) // (200 * pieces), 1)
        batches = self.batches(table, {"id": column}, {}, where)
        marks = sorted(chain(*(whole_numbers(each["id"])[::step].tolist() for each in batches)))
        return sorted({marks[at * len(marks) // pieces] for at in range(1, pieces) if marks})


def whole_numbers(column: Column) -> Ints:
    """Return a column of OMOP's ids as integers, with 0 for a blank."""
    if column.is_text or pa.types.is_integer(column.type):
        with suppress(pa.ArrowInvalid):
            return np.asarray(column.values.cast(column.type).cast("int64").fill_null(0))
    rows, values = column.distinct()
    texts, numbers = values.cast("string"), np.zeros(len(values), np.int64)
    for at in np.flatnonzero(~is_missing(texts)):
        try:  # As R and pandas write them: 3.6e+07 and 12.0.
            numbers[at], rest = divmod(Decimal(texts[at].as_py()), 1)
        except (ArithmeticError, ValueError):
            rest = Decimal(1)
        if rest:
            column.refuse(rows == at, "{} is not a whole number, as OMOP's ids are. Correct it.")
    return numbers[rows]


def table_paths(folder: Path) -> dict[str, list[Path]]:
    """Return the file, the numbered files or the folder of each table in a folder."""
    found: dict[str, list[Path]] = {}
    with reading(folder):
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    for path in entries:
        if not path.name.startswith((".", "_")) and (path.is_dir() or suffix_of(path) in _SUFFIXES):
            found.setdefault(_SHARD.sub("", _stem(path)).split(".")[0], []).append(path)
    return found


def _stem(path: Path) -> str:
    name, suffix = path.name.lower(), suffix_of(path)
    return (name.rpartition(suffix)[0] if suffix in _SUFFIXES else name).removesuffix(".snappy")


class Folder(Store):
    """An export, with the files of each table."""

    def __init__(self, name: str, folder: Path, format: Format) -> None:
        self.name, self.format, self._paths = name, format, table_paths(folder)
        self.tables = list(self._paths)

    def files(self, table: str) -> list[Path]:
        """Return a table's files, without the empty ones that exports make of unused tables."""
        paths = self._paths.get(table, [])
        numbers = [found[0] for path in paths if (found := _SHARD.search(_stem(path)))]
        if len(paths) > 1 and len(set(numbers)) < len(paths):
            raise InputError(
                f"{self.name} holds both {paths[0].name} and {paths[1].name}. Keep one file for "
                "the table, or only numbered parts of it."
            )
        with reading(Path(self.name)):
            filled = (p for p in paths if not p.is_dir() or any(p.iterdir()))
            files = chain(*(table_files(path) if path.is_dir() else [path] for path in filled))
            return [file for file in files if file.stat().st_size]

    def batches(
        self, table: str, required: Names, optional: Names, where: Sequence[Condition]
    ) -> Iterator[Table]:
        keys = {
            name: key for key, name in {**optional, **required}.items() if isinstance(name, str)
        }
        more = {keys.get(each.column, each.column): each.column for each in where}
        tests = [(keys.get(each.column, each.column), _test(each)) for each in where]
        source, tabs = self._source(table, where), table == "concept"
        with suppress(NoRows):
            for batch in read_batches(
                source, {**required, **more}, optional, format=self.format, literal_tabs=tabs
            ):
                for key, test in tests:
                    batch = batch.filter(test(batch[key]))
                if len(batch):
                    yield batch

    def count(self, table: str, where: Sequence[Condition]) -> int:
        files = self.files(table)
        if not where and all(suffix_of(file) in PARQUET for file in files):
            return sum(_metadata(file).num_rows for file in files)
        return sum(map(len, self.batches(table, {"id": "person_id"}, {}, where)))

    def _source(self, table: str, where: Sequence[Condition]) -> Any:
        """Return the files or, for a range, the row groups of Parquet files that may hold it."""
        files, ranges = self.files(table), [each for each in where if isinstance(each, Within)]
        if files and not (ranges and all(suffix_of(file) in PARQUET for file in files)):
            return files
        shards = (Shard(file, None, 0, _groups_in(file, ranges[0])) for file in files)
        return Partition(tuple(shards)) if files else []


def _test(condition: Condition) -> Any:
    """Return the function that says which rows of a column meet a condition."""
    if isinstance(condition, Within):
        low = -(2**63) if condition.low is None else condition.low
        high = 2**63 if condition.high is None else condition.high
        return lambda column: (low <= (numbers := whole_numbers(column))) & (numbers < high)
    values = pa.array(condition.values)
    if pa.types.is_string(values.type):
        return lambda column: mask(pc.is_in(column.values.cast("string"), values))
    return lambda column: mask(pc.is_in(pa.array(whole_numbers(column)), values.cast("int64")))


def _metadata(path: Path) -> pq.FileMetaData:
    with reading(path):
        return pq.read_metadata(path)


def _groups_in(path: Path, within: Within) -> tuple[int, ...] | None:
    metadata = _metadata(path)
    names = [folded(name) for name in metadata.schema.names]
    if folded(within.column) not in names:
        return None
    groups = []
    for group in range(metadata.num_row_groups):
        known = metadata.row_group(group).column(names.index(folded(within.column))).statistics
        outside = (
            known is not None
            and isinstance(known.min, int)
            and not known.null_count
            and (
                (within.low is not None and known.max < within.low)
                or (within.high is not None and known.min >= within.high)
            )
        )
        groups += [group] * (not outside)
    return tuple(groups)


class Schema(Store):
    """A CDM in a database. A table of another schema is named as in "results.cohort"."""

    def __init__(self, session: Any, format: Format, schema: str | None = None) -> None:
        self.name, self.format, self._session = session.database.name, format, session
        self._schema, self.tables = schema, [name.lower() for name in session.table_names(schema)]

    def batches(
        self, table: str, required: Names, optional: Names, where: Sequence[Condition]
    ) -> Iterator[Table]:
        if table in self.tables or "." in table:
            name = f"{self.name}, table {table}"
            part = self._session.part(name, *self._rows(table, where))
            with suppress(NoRows):
                yield from read_batches(part, required, optional, format=self.format)

    def count(self, table: str, where: Sequence[Condition]) -> int:
        return int(self._session.count(*self._rows(table, where)))

    def distinct(self, table: str, column: str, where: Sequence[Condition]) -> Ints:
        rows, conditions = self._rows(table, where)
        if column not in map(str.lower, rows.c.keys()):
            return np.empty(0, np.int64)
        found = self._session.distinct(self._column(table, column), conditions)
        return np.array([int(each or 0) for each in found], np.int64)

    def cuts(self, table: str, column: str, where: Sequence[Condition], pieces: int) -> list[int]:
        conditions, rows = self._rows(table, where)[1], self.count(table, where)
        return [
            *map(int, self._session.cuts(self._column(table, column), conditions, pieces, rows))
        ]

    def beside(self, schema: str) -> "Schema":
        """Return another schema of the same database."""
        return Schema(self._session, self.format, schema)

    def _rows(self, table: str, where: Sequence[Condition]) -> tuple[Any, list[Any]]:
        schema, _, name = table.rpartition(".")
        conditions = [self._condition(table, each) for each in where]
        return self._session.table(name, schema or self._schema), conditions

    def _column(self, table: str, name: str) -> Any:
        return self._session.column(self._rows(table, ())[0], name, name.endswith("_id"))

    def _condition(self, table: str, condition: Condition) -> Any:
        column = self._column(table, condition.column)
        if isinstance(condition, Within):
            return self._session.within(column, condition.low, condition.high)
        if not (inner := condition.selected):
            return self._session.among(column, condition.values)
        where = self._condition(inner.table, inner.where)
        return self._session.among_selected(column, self._column(inner.table, inner.column), where)
