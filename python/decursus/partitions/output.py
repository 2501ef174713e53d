"""Results that workers write themselves, a Parquet file for each partition."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from decursus.data.ids import id_order
from decursus.io.files import PARTS
from decursus.io.results import Result

MOST_CSV_ROWS = 2**20 - 1
"""What a spreadsheet can open."""


@contextmanager
def whole_or_nothing(target: Path, scratch: Path) -> Iterator[Path]:
    """Yield a path to write, which then becomes `target`. So a task may die, or run twice."""
    draft = scratch / f"{uuid.uuid4().hex}.draft"
    yield draft
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(target)


@dataclass(frozen=True)
class Parts:
    """One table of results, in the scratch folder until the whole run is done."""

    folder: Path

    @classmethod
    def create(cls, scratch: Path, name: str) -> "Parts":
        """Make its folder. Workers never do, so one that outlives the run can write nothing."""
        (folder := scratch / f"{name}{PARTS}").mkdir()
        return cls(folder)

    def path(self, number: int) -> Path:
        """Return the file of one partition."""
        return self.folder / f"part-{number:06}.parquet"

    def write(self, number: int, frames: Iterable[pd.DataFrame]) -> None:
        """Write one partition's rows, given in one or more frames."""
        with whole_or_nothing(self.path(number), self.folder.parent) as path, ExitStack() as stack:
            writer = None
            for frame in frames:
                table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
                # Text with no rows has no type, and the parts must agree.
                fields = [
                    f.with_type(pa.string()) if f.type == pa.null() else f for f in table.schema
                ]
                table = table.cast(pa.schema(fields, table.schema.metadata))
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(path, table.schema, use_dictionary=False)
                )
                writer.write_table(table)

    def read(self, number: int) -> pd.DataFrame:
        """Return one partition's rows."""
        with pq.ParquetFile(self.path(number)) as file:
            return file.read().to_pandas()

    def joined(self, columns: list[str] | None = None) -> pd.DataFrame:
        """Return all the rows, in order of id within each draw, if there are draws."""
        tables = []
        for path in sorted(self.folder.iterdir()):
            with pq.ParquetFile(path) as file:
                tables.append(file.read(columns))
        table = pa.concat_tables(tables)
        table = table.take(id_order(table["id"].combine_chunks()))
        return (table.sort_by("draw") if "draw" in table.column_names else table).to_pandas()

    def count_rows(self) -> int:
        """Return the rows of all the parts."""
        return sum(pq.read_metadata(path).num_rows for path in self.folder.iterdir())


def as_results(tables: Sequence[Parts]) -> dict[str, Result | None]:
    """Return plain CSV files if the longest table is short; or else the parts."""
    if max(table.count_rows() for table in tables) <= MOST_CSV_ROWS:
        return {f"{table.folder.stem}.csv": table.joined() for table in tables}
    return {table.folder.name: table.folder for table in tables}


def written(results: Mapping[str, object]) -> tuple[str, ...]:
    """Return the names of the results that a run made."""
    return tuple(name for name, result in results.items() if result is not None)
