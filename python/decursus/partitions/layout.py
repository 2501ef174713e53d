"""Cutting a source into partitions: small Parquet files join, and all else is sliced by id."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from decursus._arrays import offsets_of
from decursus._parallel import Jobs, free_memory, run_tasks
from decursus.errors import InputError, SourceChanged
from decursus.io.files import PARQUET, reading, suffix_of, table_files
from decursus.io.header import Wanted, id_names
from decursus.io.meds import MEDS_COLUMNS, meds_files
from decursus.io.omop import Cdm
from decursus.io.options import Format, is_url
from decursus.io.parts import Partition, Shard, parquet_part
from decursus.io.tables import Source, is_path

ROW_BYTES = 100
"""About the peak memory for each row, from reading to the report."""
PACKED_BYTES = ROW_BYTES * 1_000_000
LARGEST_BYTES = ROW_BYTES * 3_000_000
_CDM_ROW_BYTES = 375  # With its ends, ingredients and observed time.
_FEATURE_EXPANSION = 12
_MOST_IN_MEMORY = 2e9
_MARKS_PER_SLICE = 200
_MOST_READINGS = 30


@dataclass(frozen=True)
class File:
    """What a file's footer tells."""

    shard: Shard
    groups: list[int]
    """The rows of each row group."""
    cost: float
    whole_ids: bool

    @property
    def rows(self) -> int:
        return sum(self.groups)


@dataclass(frozen=True)
class Files:
    """A source's files, and the names that each column may have."""

    name: str
    every: list[File]
    columns: dict[str, list[str]]
    meds: bool
    stamps: dict[Path, object]
    ranges: Sequence[Any] = ()
    """The partitions of a CDM or a database, which is cut by id and not by file."""

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse a pass over files that changed since they were listed, even if it failed."""
        try:
            yield
        finally:
            for path, stamp in self.stamps.items():
                if _stamp(path) != stamp:
                    raise SourceChanged(path)


def suits_partitions(source: Source, names: Mapping[str, str], format: Format, small: bool) -> bool:
    """Whether a source can be cut cheaply and, unless `small` will do, is too large for memory."""
    most = min(_MOST_IN_MEMORY, 0.6 * free_memory())
    if isinstance(source, Cdm):
        # Text files would be parsed whole for every partition.
        return not _has_text(source) and (small or _CDM_ROW_BYTES * source.count() > most)
    if is_url(source):
        return small or _selection(source, format, names)[2] > most
    paths, _ = _paths(source, names)
    return bool(paths) and (small or sum(_cost(p, _metadata(p), names) for p in paths) > most)


def _has_text(cdm: Cdm) -> bool:
    return any(suffix_of(file) not in PARQUET for file in cdm.files(cdm.tables))


def _selection(url: str, format: Format, names: Mapping[str, str]) -> tuple[Any, int, float]:
    """Return a database's table or query, its rows, and the memory that they would take."""
    from decursus.io.database import Database, Selection

    selection = Selection(Database(url, format.schema), format.table, format.query)
    rows, columns = selection.size()
    return selection, rows, rows * (ROW_BYTES + 4 * columns * ("period" in names))


def _ranges(source: Source, names: Mapping[str, str], format: Format, scratch: Path) -> Files:
    """Cut a CDM or a database into ranges of ids. A database must answer alike in each pass."""
    columns = {key: id_names(name) if key == "id" else [name] for key, name in names.items()}
    if isinstance(source, Cdm):
        stamps = {path: _stamp(path) for path in source.files()}
        pieces = math.ceil(_CDM_ROW_BYTES * source.count() / LARGEST_BYTES)
        if pieces > _MOST_READINGS and _has_text(source):
            raise InputError(
                f"{source.name} would be parsed {pieces:,} times over. Save it as Parquet, or load "
                "it into a database."
            )
        if not stamps:
            source = replace(source, place=replace(source.place, checksums=scratch))
        return Files(source.name, [], columns, False, stamps, source.sliced(pieces))
    selection, rows, cost = _selection(source, format, names)
    selection = replace(selection, database=replace(selection.database, checksums=scratch))
    part = selection.part()
    id = Wanted({"id": columns["id"]}, {}, False).choose(part.name, part.names)[0]["id"]
    ranges = selection.sliced(id, math.ceil(cost / LARGEST_BYTES), rows)
    return Files(part.name, [], columns, False, {}, [Partition((each,)) for each in ranges])


def list_files(source: Source, names: Mapping[str, str], format: Format, scratch: Path) -> Files:
    """Read the footers. `names` has the columns id, time and event, or id and period."""
    if isinstance(source, Cdm) or is_url(source):
        return _ranges(source, names, format, scratch)
    paths, meds = _paths(source, names)
    if not paths:
        what = source if is_path(source) else "A data frame"
        raise InputError(
            f"{what} cannot be taken a partition at a time. Give a Parquet file, a folder of "
            "them, an OMOP or MEDS folder, or a database."
        )
    columns = {
        key: MEDS_COLUMNS[key] if meds and name == key else [name] for key, name in names.items()
    }
    if "period" in names:
        columns["id"] = id_names(names["id"])
    required = columns if meds or "period" in names else {"id": columns["id"]}
    root = _absolute(source)
    folder, every = root if root.is_dir() and not meds else None, []
    first_features, stamps = None, {path: _stamp(path) for path in paths}
    for path in paths:
        part, metadata = parquet_part(path, folder), _metadata(path)
        chosen, rest = Wanted(required, {}, "period" in names).choose(part.name, part.names)
        features = {part.names[at].strip() for at in rest}
        first_features = features if first_features is None else first_features
        if odd := features ^ first_features:
            raise InputError(
                f"{path} differs from the files before it in the column {min(odd)!r}. "
                "Give every file the same columns."
            )
        kinds = {field.name: field.type for field in metadata.schema.to_arrow_schema()}
        kind = kinds.get(part.names[chosen["id"]], pa.string())
        whole = pa.types.is_integer(kind) and kind != pa.uint64()
        groups = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        cost = _cost(path, metadata, names)
        every.append(File(Shard(path, folder, chosen["id"]), groups, cost, whole))
    return Files(str(source), [file for file in every if file.rows], columns, meds, stamps)


def _absolute(source: Source) -> Path:
    return Path(os.path.abspath(Path(source).expanduser()))  # Workers start in other folders.


def _paths(source: Source, names: Mapping[str, str]) -> tuple[list[Path], bool]:
    """Return the Parquet files, or none, and whether they are MEDS shards."""
    if not is_path(source):
        return [], False
    path, chosen = _absolute(source), {key: name for key, name in names.items() if name != key}
    if "event" in names and (shards := meds_files(path, chosen)):
        return shards, True
    paths = table_files(path) if path.is_dir() else [path]
    return paths if suffix_of(paths[0]) in PARQUET else [], False


def _stamp(path: Path) -> object:
    """Return what any writing, replacing or removal of a file changes."""
    with suppress(OSError):
        found = path.stat()
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
    return None


def _metadata(path: Path) -> pq.FileMetaData:
    with reading(path):
        return pq.read_metadata(path)


def _cost(path: Path, metadata: pq.FileMetaData, names: Mapping[str, str]) -> float:
    """Only features that are not 0 are held, and those are also what fills a compressed file."""
    cells = metadata.num_rows * metadata.num_columns
    features = _FEATURE_EXPANSION * min(cells, path.stat().st_size) if "period" in names else 0
    return float(ROW_BYTES * metadata.num_rows + features)


@dataclass(frozen=True)
class _IdRanges:
    """A file's ids: an even sample, and the least and greatest in each row group."""

    file: File
    marks: list[Any]
    bounds: list[tuple[int, Any, Any]]
    with_blanks: set[int]

    def groups_in(self, low: Any, high: Any) -> list[int]:
        found = {
            group
            for group, least, most in self.bounds
            if (low is None or most >= low) and (high is None or least < high)
        }
        return sorted(found | self.with_blanks if low is None else found)


def by_file(files: Files, n_jobs: Jobs) -> list[Partition]:
    """Return partitions that keep each patient whole, if each file does."""
    packs: list[list[File]] = []
    filled = math.inf
    for file in (file for file in files.every if file.cost <= LARGEST_BYTES):
        if filled + file.cost > PACKED_BYTES:
            packs.append([])
            filled = 0
        packs[-1].append(file)
        filled += file.cost
    partitions = [Partition(tuple(file.shard for file in pack), files.meds) for pack in packs]
    large = [file for file in files.every if file.cost > LARGEST_BYTES]
    for each in _ranges_of(large, n_jobs):
        partitions += _slices([each], files.meds)[0]
    return partitions


def by_id_ranges(files: Files, n_jobs: Jobs) -> list[Partition] | None:
    """Return ranges of ids across all the files, unless those would have to be read too often."""
    partitions, rows = _slices(_ranges_of(files.every, n_jobs), files.meds)
    return partitions if rows <= _MOST_READINGS * sum(file.rows for file in files.every) else None


def _ranges_of(files: list[File], n_jobs: Jobs) -> list[_IdRanges]:
    work = partial(_id_ranges, not all(file.whole_ids for file in files), LARGEST_BYTES)
    return list(run_tasks(work, files, n_jobs, "Slicing")) if files else []


def _id_ranges(as_text: bool, slice_bytes: float, file: File) -> _IdRanges:
    found, start, edges = _IdRanges(file, [], [], set()), 0, offsets_of(file.groups).tolist()
    step = max(int(file.rows * slice_bytes / file.cost / _MARKS_PER_SLICE), 1)
    for [ids] in file.shard.part().batches([file.shard.id_column]):
        keys = file.shard.keys(ids, as_text)
        found.marks.extend(keys[-start % step :: step].drop_null().to_pylist())
        for group, (first, stop) in enumerate(pairwise(edges)):
            if first < start + len(keys) and stop > start:
                own = keys[max(first - start, 0) : stop - start]
                if own.null_count:
                    found.with_blanks.add(group)
                if own.null_count < len(own):
                    ends = pc.min_max(own).as_py()
                    found.bounds.append((group, ends["min"], ends["max"]))
        start += len(keys)
    return found


def _slices(ranges: Sequence[_IdRanges], meds: bool) -> tuple[list[Partition], int]:
    """Return ranges of ids with equal shares of the rows, and the rows that reading them takes."""
    marks = sorted(mark for each in ranges for mark in each.marks)
    count = math.ceil(sum(each.file.cost for each in ranges) / LARGEST_BYTES) if marks else 1
    cuts = sorted({marks[at * len(marks) // count] for at in range(1, count)})
    partitions, rows = [], 0
    for low, high in pairwise([None, *cuts, None]):
        shards = []
        for each in ranges:
            if groups := each.groups_in(low, high):
                shards.append(replace(each.file.shard, groups=tuple(groups)))
                rows += sum(each.file.groups[group] for group in groups)
        if shards:
            partitions.append(Partition(tuple(shards), meds, low, high))
    return partitions, rows
