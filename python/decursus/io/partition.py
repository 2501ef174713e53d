"""A partition: some Parquet files, or the rows of them whose ids lie in a range."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decursus._arrays import Bools
from decursus.errors import InputError
from decursus.io.columns import mask, trimmed
from decursus.io.parts import Part, parquet_part


@dataclass(frozen=True)
class Shard:
    """A Parquet file, or some of its row groups."""

    path: Path
    folder: Path | None
    id_column: int
    groups: tuple[int, ...] | None = None

    def part(self) -> Part:
        """Open it."""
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
        more = len(self.shards) - 1
        return f"{self.shards[0].path}" + f" and {more} more" * bool(more)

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
