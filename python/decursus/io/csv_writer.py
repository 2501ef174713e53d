"""Frames as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from decursus._parallel import Jobs, run_blocks

_CELLS_PER_BLOCK = 500_000
_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]'


def csv_blocks(frames: Iterable[pd.DataFrame], n_jobs: Jobs = None) -> Iterator[bytes]:
    """Yield one header, then the rows of every frame, as UTF-8. A named index comes first."""
    header = None
    for given in frames:
        frame = given.reset_index() if _has_own_index(given) else given
        names = [str(name) for name in frame.columns]
        if header is None:
            header = names
            line = io.StringIO()
            csv.writer(line).writerow(_as_text(pa.array(names, pa.string())).to_pylist())
            yield line.getvalue().removesuffix("\r\n").encode() + b"\n"
        elif names != header:
            raise ValueError(f"The pieces of one file differ in columns: {header} and {names}.")
        columns = [_to_arrow(column) for _, column in frame.items()]
        table = pa.Table.from_arrays(columns, names)
        size = max(_CELLS_PER_BLOCK // max(len(names), 1), 1)
        blocks = [table.slice(start, size) for start in range(0, len(table), size)]
        yield from run_blocks(_format_rows, blocks, n_jobs)


def _has_own_index(frame: pd.DataFrame) -> bool:
    return any(name is not None and name not in frame.columns for name in frame.index.names)


def _to_arrow(column: "pd.Series[Any]") -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(str, na_action="ignore")
    if pd.api.types.is_datetime64_dtype(column):
        known = column.dropna()
        if known.equals(known.dt.normalize()):
            return pa.array(column).cast(pa.date32())
        if known.equals(known.dt.floor("s")):
            return pa.array(column).cast(pa.timestamp("s"))
    return pa.array(column, from_pandas=True)


def _format_rows(table: pa.Table) -> bytes:
    columns, quoted = [], False
    for chunks in table.columns:
        column = chunks.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            distinct = column.dictionary_encode()
            column = _as_text(distinct.dictionary.cast(pa.string())).take(distinct.indices)
            quoted |= _any_match(distinct.dictionary, _NEEDS_QUOTES)
        columns.append(column)
    # Arrow's "needed" quotes all text, so it is kept for the blocks that do need it.
    options = pa.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    sink = pa.BufferOutputStream()
    pa.csv.write_csv(pa.Table.from_arrays(columns, table.column_names), sink, options)
    return sink.getvalue().to_pybytes()


def _any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _as_text(text: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    if not _any_match(text, _FORMULA):
        return text
    runs = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
