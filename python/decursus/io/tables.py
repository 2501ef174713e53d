"""The one reader of tables: files, folders and frames in, named columns out.

    table = read_table(source, {"id": id, "period": [period, "t"]}, optional={"label": label})
    patients, ids = as_ids(table["id"])
    periods = as_numbers(table["period"])

Columns come back as they were stored. Type them with `as_ids`, `as_text` and `as_flags` from
`columns`, `as_numbers` from `numbers`, and `as_times` and `as_dates` from `dates`.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.types import is_dictionary

from decursus._arrays import Bools
from decursus._wording import listed
from decursus.data.code_matching import one_spelling
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.columns import Column, Origin, is_text, mask
from decursus.io.csv import text_part
from decursus.io.excel import excel_part
from decursus.io.files import EXCEL, PARQUET, STATISTICAL, existing, suffix_of, table_files
from decursus.io.header import Wanted
from decursus.io.options import Format, database_name, is_url
from decursus.io.parts import Part, Partition, frame_part, from_pandas, parquet_part
from decursus.io.statistical import statistical_part

Source = Any
"""A path to a file or folder, a list of paths, a database's URL, or a data frame."""
Names = Mapping[str, str | Sequence[str]]
"""For each key, the name of its column, or the names that it may have, best first."""
_AS_TEXT = (
    *(pa.string_view(), pa.large_string(), pa.null()),
    *(pa.binary(), pa.binary_view(), pa.large_binary()),
)


@dataclass(frozen=True, eq=False)
class Table:
    """The columns asked for, by key, and the rest in the source's order if they were wanted."""

    origin: Origin
    columns: dict[str, Column]
    rest: list[Column]
    everyone: Column | None = None
    """The ids of a wide table that was made long, where a patient may be left with no row."""

    def __getitem__(self, key: str) -> Column:
        return self.columns[key]

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def __len__(self) -> int:
        return len(self.every[0])

    @property
    def name(self) -> str:
        """What messages call the source."""
        return self.origin.name

    @property
    def every(self) -> list[Column]:
        """The columns asked for, then the rest."""
        return [*self.columns.values(), *self.rest]

    def with_columns(self, every: Sequence[Column]) -> "Table":
        """Return the table with other columns in the places of `every`."""
        named = dict(zip(self.columns, every, strict=False))
        return Table(self.origin, named, list(every[len(named) :]), self.everyone)

    def filter(self, keep: Bools) -> "Table":
        """Return the rows where `keep` holds. Errors still name their own lines."""
        return self if keep.all() else self.with_columns([c.filter(keep) for c in self.every])


class NoRows(InputError):
    """The table has its header and nothing else."""


@dataclass(frozen=True)
class Opened:
    """A source whose first file is open, so that its columns can be seen before they are chosen."""

    name: str
    first: Part
    others: Iterator[Part]
    format: Format

    @property
    def names(self) -> list[str]:
        """The header."""
        return [one_spelling(name.strip()) for name in self.first.names]

    def parts(self) -> Iterator[Part]:
        """Open each file in turn. It can be done once."""
        return chain([self.first], self.others)

    def head(self, names: Sequence[str]) -> list[Column]:
        """Return the first rows of these columns, which are thousands where there are as many."""
        if not names:
            return []
        alone, keys = replace(self, others=iter(())), {name: name for name in names}
        try:
            every = next(read_batches(alone, keys, format=self.format)).every
        except NoRows:
            origin, nothing = Origin(self.name, self.format), pa.chunked_array([[]], pa.string())
            return [Column(name, nothing, origin, str) for name in names]
        return [replace(column, values=column.values[:100_000]) for column in every]


def open_source(source: Source, wanted: Wanted, format: Format) -> Opened:
    """Open a source at the header that has the columns required."""
    name = source_name(source)
    parts = _parts(source, name, wanted, format)
    if (first := next(parts, None)) is None:
        raise NoRows(f"{name} has no rows. Give a table with data below its header.")
    if wanted.lacks(first.names):
        raise wanted.not_found(first.name, [first.names])
    return Opened(name, first, parts, format)


def read_table(
    source: Source,
    required: Names,
    optional: Names | None = None,
    *,
    rest: bool = False,
    format: Format | None = None,
) -> Table:
    """Read a whole table, without its empty rows. A table with no rows is an error.

    Names match whatever their case, spaces and underscores. The header of a text file or sheet
    is the first line that holds the `required` columns or, if there are none, the widest.
    `rest` also returns every other named column; for a long, wide table use `read_batches`.
    """
    return concatenate(read_batches(source, required, optional, rest=rest, format=format))


def read_batches(
    source: Source,
    required: Names,
    optional: Names | None = None,
    *,
    rest: bool = False,
    format: Format | None = None,
    literal_tabs: bool = False,
) -> Iterator[Table]:
    """Yield what `read_table` returns, some millions of cells at a time, with the same columns.

    Numbers and flags can be typed batch by batch. Ids and dates need the whole column: keep
    `Table(batch.origin, batch.columns, [])` of each batch, and `concatenate` those.
    `literal_tabs` is for tab-separated files in which a quote is an ordinary character.
    """
    wanted = Wanted(_aliases(required), _aliases(optional or {}), rest, literal_tabs)
    name = source_name(source)
    origin = Origin(name, format or Format())
    layout: tuple[list[str], list[str]] | None = None
    empty = True
    for part in _parts(source, name, wanted, origin.format):
        origin.separator = part.separator
        chosen, others = wanted.choose(part.name, part.names)
        names = [one_spelling(name.strip()) for name in part.names]
        by_name = {names[at]: at for at in others}
        layout = layout or (list(chosen), list(by_name))
        if odd := (set(layout[0]) ^ set(chosen)) | (set(layout[1]) ^ set(by_name)):
            raise InputError(
                f"{part.name} differs from the files before it in the column {min(odd)!r}. "
                "Give every file the same columns."
            )
        positions = [*chosen.values(), *(by_name[name] for name in layout[1])]
        used = set(positions)
        origin.unused = [each for at, each in enumerate(names) if at not in used]
        if not (rest or isinstance(source, Opened)):
            ledger.passed_over(name, origin.unused)
        start = 0
        for stored in _columns(part, positions):
            place = partial(_further, part.place, start)
            every = [
                Column(names[at], values, origin, place, categorical)
                for at, (values, categorical) in zip(positions, stored, strict=True)
            ]
            start += len(every[0])
            table = Table(origin, dict(zip(chosen, every, strict=False)), every[len(chosen) :])
            if len(table := table.filter(~_empty_rows(every))):
                empty = False
                yield table
    if empty:
        raise NoRows(f"{name} has no rows. Give a table with data below its header.")


def concatenate(batches: Iterable[Table]) -> Table:
    """Join batches into one table, holding repetitive text as dictionaries."""
    starts = [0]
    places: list[Callable[[int], str]] = []
    pieces: list[list[pa.ChunkedArray]] = []
    for batch in batches:
        if not places:
            repetitive = [column.is_text and _repeats(column.values) for column in batch.every]
            pieces = [[] for _ in repetitive]
        for column, encode, held in zip(batch.every, repetitive, pieces, strict=True):
            held.append(pc.dictionary_encode(column.values) if encode else column.values)
        starts.append(starts[-1] + len(batch))
        places.append(batch.every[0].place)

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return places[at](row - starts[at])

    every = zip(batch.every, pieces, strict=True)
    return batch.with_columns([replace(c, values=joined(c, p), place=place) for c, p in every])


def source_name(source: Source) -> str:
    """Return what messages call a source."""
    if isinstance(source, Partition | Opened | Part):
        return source.name
    if is_url(source):
        return database_name(source)
    if isinstance(source, list | tuple) and source and all(map(is_path, source)):
        return listed(source, 1)
    return str(source) if is_path(source) else "The data frame"


def is_path(source: Source) -> bool:
    """Whether a source names one file or folder."""
    return isinstance(source, str | os.PathLike) and not is_url(source)


def _aliases(names: Names) -> dict[str, Sequence[str]]:
    return {key: [each] if isinstance(each, str) else each for key, each in names.items()}


def _further(place: Callable[[int], str], start: int, row: int) -> str:
    return place(start + row)


def _parts(source: Source, name: str, wanted: Wanted, format: Format) -> Iterator[Part]:
    if isinstance(source, Partition | Opened):
        yield from source.parts()
        return
    if is_url(source):
        from decursus.io.database import Database, Selection

        source = Selection(Database(source, format.schema), format.table, format.query).part()
    if isinstance(source, Part):
        yield source
        return
    paths = source if isinstance(source, list | tuple) else [source]
    if not all(map(is_path, paths)):
        yield frame_part(source, name)
        return
    for path in map(existing, paths):
        for file in table_files(path) if path.is_dir() else [path]:
            if suffix_of(file) in PARQUET:
                yield parquet_part(file, path if path.is_dir() else None)
            elif suffix_of(file) in EXCEL:
                yield excel_part(file, wanted, format)
            elif suffix_of(file) in STATISTICAL:
                yield statistical_part(file, wanted, format)
            else:
                yield text_part(file, wanted, format)


def _columns(part: Part, positions: list[int]) -> Iterator[list[tuple[pa.ChunkedArray, bool]]]:
    """Yield each batch's columns, and whether each was stored as categories."""
    try:
        for arrays in part.batches(positions):
            for array in arrays:
                # Arrow checks neither the UTF-8 of a Parquet file nor a dictionary's indices.
                if not part.separator and (is_text(array.type) or is_dictionary(array.type)):
                    array.validate(full=True)
            yield [(_chunked(array), is_dictionary(array.type)) for array in arrays]
    except (ValueError, TypeError, pa.ArrowException) as error:
        if isinstance(error, InputError) or part.separator:  # A text file has only strings.
            raise
        raise InputError(
            f"{part.name} has values that cannot be read: {str(error).rstrip('.')}. "
            "Store its columns as text, numbers or dates."
        ) from None


def _chunked(array: Any) -> pa.ChunkedArray:
    """Return an array in one of the few layouts that the rest of the readers know."""
    values = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    kind = values.type
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return pa.chunked_array([[id and str(id) for id in values.to_pylist()]], pa.string())
    if getattr(kind, "extension_name", None) == "pandas.period":
        return _chunked(from_pandas(values.to_pandas()))
    if isinstance(kind, pa.BaseExtensionType):
        return _chunked(values.cast(kind.storage_type))
    if pa.types.is_run_end_encoded(kind):
        return _chunked(pc.run_end_decode(values))
    if is_dictionary(kind):
        levels = [_chunked(chunk.dictionary).combine_chunks() for chunk in values.chunks]
        if is_text(kind.value_type) and 2 * sum(map(len, levels)) < len(values):
            # Repetitive text stays encoded: each value once in its dictionary, and nulls outside.
            levels = [each.dictionary_encode() for each in levels]
        return pa.chunked_array(map(pa.Array.take, levels, (c.indices for c in values.chunks)))
    if kind in _AS_TEXT:
        return values.cast("string")
    return values.cast("float32") if pa.types.is_float16(kind) else values


def _empty_rows(columns: list[Column]) -> Bools:
    empty = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        blank = mask(column.values.is_null(nan_is_null=True))
        if column.is_text:
            text = column.values.cast(column.type)
            blank = blank | mask(pc.equal(pc.binary_length(text), 0)) | mask(pc.utf8_is_space(text))
        empty &= blank
        if not empty.any():
            break
    return empty


def _repeats(values: pa.ChunkedArray) -> bool:
    sample = values[:100_000]
    return len(sample.unique()) < len(sample) / 2


def joined(column: Column, pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join a column's pieces. Where files differ, numbers are widened, or else all is text."""
    if len({piece.type for piece in pieces}) == 1:
        return pa.chunked_array([c for piece in pieces for c in piece.chunks], pieces[0].type)
    plain = [piece.cast(getattr(piece.type, "value_type", piece.type)) for piece in pieces]
    typed = [piece if piece.null_count < len(piece) else pa.nulls(len(piece)) for piece in plain]
    with suppress(pa.ArrowException):
        tables = [pa.table([piece], ["values"]) for piece in typed]
        return _chunked(pa.concat_tables(tables, promote_options="permissive")[0])
    try:
        return joined(column, [piece.cast("string") for piece in plain])
    except pa.ArrowException:
        raise InputError(
            f"{column.origin.name}: the column {column.name!r} has different types in "
            "different files. Store it as one type."
        ) from None
