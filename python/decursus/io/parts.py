"""Frames and Parquet files as parts: a header, and batches of chosen columns."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus._arrays import Bools
from decursus._wording import listed
from decursus.errors import InputError
from decursus.io.columns import mask, trimmed
from decursus.io.files import check_expansion, reading

_BATCH_CELLS = 8_000_000
_ROW_BYTES = 16  # The least that a row takes once it is read.
_PARQUET_OPTIONS = {
    "pre_buffer": False,
    "page_checksum_verification": True,
    # Spark's timestamps. In nanoseconds, the default, 9999-12-31 would wrap round to 1816.
    "coerce_int96_timestamp_unit": "us",
}


@dataclass(frozen=True)
class Part:
    """One file or frame of a table."""

    name: str
    names: list[str]
    batches: Callable[[list[int]], Iterator[list[Any]]]
    """Given column positions, yields those columns' Arrow arrays, some rows at a time."""
    place: Callable[[int], str]
    separator: str | None = None


def _batch_rows(columns: list[int]) -> int:
    return max(_BATCH_CELLS // max(len(columns), 8), 1024)


def frame_part(frame: Any, name: str) -> Part:
    """Return a pandas, Polars or Arrow frame as a part."""
    if isinstance(frame, dict):
        try:
            frame = pd.DataFrame(frame)
        except ValueError as error:
            raise InputError(f"The dictionary is not a table of columns: {error}.") from None
    if isinstance(frame, pd.DataFrame):
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        series = [
            frame.index.get_level_values(frame.index.names.index(level)).to_series()
            for level in levels
        ]
        series += [values for _, values in frame.items()]
        names, length = [str(name) for name in (*levels, *frame.columns)], len(frame)

        def cut(at: int, rows: slice) -> Any:
            return from_pandas(series[at].iloc[rows])
    else:
        table = _as_arrow(frame)
        names, length = table.column_names, len(table)

        def cut(at: int, rows: slice) -> Any:
            return table.column(at)[rows]

    def batches(columns: list[int]) -> Iterator[list[Any]]:
        step = _batch_rows(columns)
        for start in range(0, length, step):
            yield [cut(at, slice(start, start + step)) for at in columns]

    return Part(name, names, batches, lambda row: f"{name}, row {row} (counting from 0)")


def _as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame  # pyarrow 19 crashes when it streams some of its own types.
    if hasattr(frame, "collect_schema") and hasattr(frame, "lazy"):  # Polars
        foreign = [name for name, kind in frame.collect_schema().items() if "Int128" in str(kind)]
        frame = frame.lazy().cast(dict.fromkeys(foreign, str)).collect()
    if hasattr(frame, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):
            return pa.table(frame)
    raise InputError(
        f"A {type(frame).__name__} is not a table. Give a path, or a pandas, Polars or Arrow frame."
    )


def from_pandas(values: "pd.Series[Any]") -> Any:
    """Return a column as an Arrow array, as text where Arrow would change its values."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(np.asarray(values))
    elif values.dtype in ("period[M]", "period[Q-DEC]"):
        return _spelt(values)  # As text they stay whole months, which an end of follow-up covers.
    elif isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif (
        isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype == "interval"
    ):
        values = values.cat.rename_categories(str)
    # Arrow crashes the interpreter on a NumPy date that is followed by another NumPy scalar.
    unsafe = (
        values.dtype == object
        and pd.api.types.infer_dtype(values) != "string"
        and np.datetime64 in set(map(type, values))
    )
    try:
        array = None if unsafe else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = None
    # Arrow gives Python dates and times the type and zone of the first, dropping what differs.
    if array is None or (values.dtype == object and pa.types.is_temporal(array.type)):
        if array is not None and pa.types.is_duration(array.type):
            return array
        return _spelt(values)
    return array


def _spelt(values: "pd.Series[Any]") -> pa.Array:
    with suppress(TypeError):  # Raised by cells, such as lists, that cannot be hashed.
        codes, distinct = values.factorize(use_na_sentinel=False)
        return pa.array(map(cell_text, distinct), pa.string()).take(codes)
    raise InputError(f"The column {values.name!r} holds lists. Give one value in each cell.")


def cell_text(value: Any) -> str:
    """Return a cell of any Python type as a text file would hold it."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        # From 16 digits on, it is spelt as the rounded number that it is.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.16E}"
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def parquet_part(
    path: Path, folder: Path | None = None, groups: Sequence[int] | None = None
) -> Part:
    """Return a Parquet file, or some of its row groups, as a part.

    Folders named key=value below `folder` give columns.
    """
    import pyarrow.parquet as pq

    pa.array(pd.PeriodIndex([], freq="M").array)  # This makes pandas' periods known to Arrow.
    with reading(path):
        metadata = pq.read_metadata(path)
    check_expansion(path, path.stat().st_size, _ROW_BYTES * metadata.num_rows)
    stored = metadata.schema.to_arrow_schema().names
    stored = [name for name in stored if not name.startswith("__index_level_")]
    steps = path.parent.relative_to(folder).parts if folder else ()
    keys = dict(unquote(step).split("=", 1) for step in steps if "=" in step)
    keys = {key: value for key, value in keys.items() if key not in stored}
    names = [*stored, *keys]

    def constant(name: str, length: int) -> Any:
        return pa.repeat("" if keys[name] == "__HIVE_DEFAULT_PARTITION__" else keys[name], length)

    def batches(columns: list[int]) -> Iterator[list[Any]]:
        asked = [names[at] for at in columns]
        read = [name for name in asked if name not in keys]
        with reading(path), pq.ParquetFile(path, metadata=metadata, **_PARQUET_OPTIONS) as file:
            for batch in file.iter_batches(_batch_rows(columns), groups, read):
                yield [constant(n, len(batch)) if n in keys else batch.column(n) for n in asked]

    def place(row: int) -> str:
        start = 0
        for group in range(metadata.num_row_groups):
            size = metadata.row_group(group).num_rows
            if groups is not None and group not in groups and start <= row:
                row += size
            start += size
        return f"{path}, row {row + 1}"

    return Part(str(path), names, batches, place)


@dataclass(frozen=True)
class Shard:
    """A Parquet file, or some of its row groups."""

    path: Path
    folder: Path | None
    id_column: int
    groups: tuple[int, ...] | None = None

    def part(self) -> Part:
        """Return the shard as a part."""
        return parquet_part(self.path, self.folder, self.groups)

    def keys(self, ids: pa.Array, as_text: bool) -> pa.Array:
        """Return a batch's ids in a form that can be ordered across files."""
        try:
            return trimmed(ids.cast("string")) if as_text else ids.cast("int64")
        except pa.ArrowException:
            raise InputError(
                f"{self.path}: ids of type {ids.type} cannot be partitioned. "
                "Store them as text or whole numbers."
            ) from None


@dataclass(frozen=True)
class Partition:
    """A source that every reader takes. Ids run from `low` up to, but not including, `high`."""

    shards: tuple[Shard, ...]
    meds: bool = False
    low: int | str | None = None
    high: int | str | None = None

    @property
    def name(self) -> str:
        """What messages call it."""
        return listed([shard.path for shard in self.shards], 1)

    def parts(self) -> Iterator[Part]:
        """Open each shard in turn."""
        whole = self.low is None and self.high is None
        return (shard.part() if whole else self._in_range(shard) for shard in self.shards)

    def _inside(self, shard: Shard, ids: pa.Array) -> Bools:
        keys = shard.keys(ids, isinstance(self.low, str) or isinstance(self.high, str))
        inside = np.ones(len(keys), dtype=bool)
        # A blank id falls in the first range, whose reader then names its row.
        if self.low is not None:
            inside &= mask(pc.greater_equal(keys, self.low))
        if self.high is not None:
            inside &= ~mask(pc.greater_equal(keys, self.high))
        return inside

    def _in_range(self, shard: Shard) -> Part:
        part = shard.part()

        def batches(columns: list[int]) -> Iterator[list[Any]]:
            for arrays in part.batches(columns):
                inside = self._inside(shard, arrays[columns.index(shard.id_column)])
                if inside.all():
                    yield arrays
                elif len(rows := pa.array(np.flatnonzero(inside))):
                    yield [array.take(rows) for array in arrays]

        def place(row: int) -> str:
            inside = [self._inside(shard, ids) for [ids] in part.batches([shard.id_column])]
            return part.place(int(np.flatnonzero(np.concatenate(inside))[row]))

        return replace(part, batches=batches, place=place)
