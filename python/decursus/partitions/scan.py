"""A first pass over the key columns, to settle what must be the same in all partitions."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus._parallel import Jobs, count_threads, free_memory, is_cluster, run_tasks
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.ids import id_hashes
from decursus.errors import InputError
from decursus.io.columns import Column, Origin, as_ids, as_text
from decursus.io.dates import as_times, settled_format
from decursus.io.event_columns import Columns, long_table
from decursus.io.event_table import (
    Usage,
    kinds_of,
    merged_kinds,
    usage_of,
    with_unit,
    without_blanks,
)
from decursus.io.events import recorded, table_columns
from decursus.io.files import whole_or_nothing
from decursus.io.meds import code_names, meds_values, with_values
from decursus.io.omop import Cdm, is_cdm, open_cdm
from decursus.io.options import Format
from decursus.io.parts import Partition
from decursus.io.period_table import as_periods
from decursus.io.tables import NoRows, Source, Table, concatenate, read_table
from decursus.partitions import layout
from decursus.partitions.layout import Files

Result = TypeVar("Result")

EVENT_KEYS, PERIOD_KEYS = ("id", "time", "event"), ("id", "period")
_TIMES_SEEN = 1000
_HASHES_AT_ONCE = 2_000_000
# Two ids may share a hash by chance, but not this many.
_MOST_SUSPECTS = 20


@dataclass(frozen=True)
class Settled:
    """How to read any partition as the whole source would be read."""

    reading: dict[str, Any]
    """The user's arguments of the reader."""
    format: dict[str, Any]
    """Those that the scan adds."""
    text_ids: bool
    dated: bool
    recorded: dict[str, Any]
    """The `reading` that the whole source's events would have."""

    def ids(self, ids: "pd.Index[Any]") -> "pd.Index[Any]":
        """Return a partition's ids in the one type that holds all the others' too."""
        return ids.astype(str) if self.text_ids else ids.astype("int64")

    def check_times(self, partition: Partition, dated: bool) -> None:
        """Refuse a partition whose times are not of the others' kind."""
        if dated != self.dated:
            kinds = ("dates", "numbers") if dated else ("numbers", "dates")
            raise InputError(
                f"{partition.name}: the times are {kinds[0]}, and those of other files "
                f"{kinds[1]}. Store them in one way."
            )


@dataclass(frozen=True)
class Whole:
    """A source of one partition, which the caller reads once and holds in memory."""

    source: Source
    reading: dict[str, Any]
    """The user's arguments of the reader."""


@dataclass(frozen=True)
class Scan:
    """A source of many partitions, each of which holds the whole of its patients."""

    name: str
    partitions: list[Partition]
    settled: Settled
    types: list[str]
    """The types of event."""
    first_id: Any
    scratch: Path
    n_jobs: Jobs
    unchanged: Callable[[], AbstractContextManager[None]]
    """Goes round each pass, and refuses it if the source has changed."""

    def run(
        self, work: Callable[[Any], Result], tasks: Sequence[Any], label: str
    ) -> Iterator[Result]:
        """Yield each task's result, in order."""
        with self.unchanged():
            yield from run_tasks(work, tasks, self.n_jobs, label)


@dataclass(frozen=True)
class _Seen:
    partition: Any
    patients: int
    first_id: Any
    text_ids: bool
    time_column: str
    times: pa.ChunkedArray
    usage: Usage


def key_columns(keys: Sequence[str], reading: Mapping[str, Any]) -> dict[str, str]:
    """Return the column that a reader's arguments name for each key."""
    return {key: str(reading.get(key, key)) for key in keys}


def open_source(
    source: Source,
    keys: Sequence[str],
    reading: dict[str, Any],
    partitioned: bool | None,
    scratch: Path,
    n_jobs: Jobs,
    linear: bool = True,
) -> Whole | Scan:
    """Return a source as one partition or as many.

    With `partitioned` None, a large source is cut, and so is any that Dask's workers can share,
    unless the method is not `linear` and has its distance matrix spread instead.
    """
    format = Format.of(source, Format.among(reading))
    if "event" in keys and is_cdm(source, reading):
        source = open_cdm(source, reading)
    if partitioned is None:
        shared = is_cluster(n_jobs) and linear
        partitioned = layout.suits_partitions(source, key_columns(keys, reading), format, shared)
    if not partitioned:
        return Whole(source, reading)
    reading = {key: value for key, value in reading.items() if key not in vars(format)}
    plain = "event" in keys and not isinstance(source, Cdm)
    if (columns := table_columns(source, reading | format.given) if plain else None) is not None:
        reading |= {"end": "", "value": ""} | recorded(columns)
    names = key_columns(keys, reading)
    files = layout.list_files(source, names, format, scratch)
    reading = with_values(reading, format) if files.meds else reading
    with files.unchanged():
        return _scan(files, columns, names | reading | format.given, scratch, _affordable(n_jobs))


def _scan(
    files: Files, columns: Columns | None, reading: dict[str, Any], scratch: Path, n_jobs: Jobs
) -> Scan:
    """Partition the files. Where a patient spans partitions, regroup by id or else refuse."""
    format = Format(**Format.among(reading))
    optional = meds_values(reading) if files.meds else {}
    look = partial(_look, files.columns, optional, columns, format, scratch)
    seen, types = _look_at([*files.ranges] or layout.by_file(files, n_jobs), files, look, n_jobs)
    if problem := _spanning(seen, files, scratch, n_jobs):
        if regrouped := None if files.ranges else layout.by_id_ranges(files, n_jobs):
            seen, types = _look_at(regrouped, files, look, n_jobs)
        if not regrouped or (problem := _spanning(seen, files, scratch, n_jobs)):
            raise InputError(
                f"{problem}, and the files cannot be regrouped as they are. Write each patient's "
                "rows to one file, or sort every file by id, with the ids stored in one way."
            )
    every = list(seen.values())
    usage = sum((each.usage for each in every), Counter[Any]())
    if files.meds and format.code_names:
        new = code_names(files.every[0].shard.path, format)
        types = sorted({new.get(name, name) for name in types})
        usage = Counter({(new.get(name, name), u): count for (name, u), count in usage.items()})
    times = concatenate(_times(every, Origin(files.name, format)))["time"]
    read = as_periods if "period" in files.columns else as_times
    dated = bool(len(times)) and read(times, blank=True).dtype.kind == "M"
    added, kept = settled_format(times, dated).given, recorded(reading) | format.recorded
    if isinstance(cdm := every[0].partition, Cdm):
        kept = format.recorded | cdm.recorded
    if usage:
        own, given = kinds_of(usage), reading.get("kinds") or {}
        added["kinds"] = kinds = merged_kinds(own, given)
        apart = {with_unit(name, u) for name, u in usage if u and u != kinds["units"][name]}
        types = sorted({*types, *apart})
        kept |= {"kinds": shown} if (shown := kinds_of(usage, SMALLEST_SHOWN)) else {}
    settled = Settled(reading, added, any(each.text_ids for each in every), dated, kept)
    partitions = [each.partition for each in every]
    return Scan(
        files.name, partitions, settled, types, every[0].first_id, scratch, n_jobs, files.unchanged
    )


def _affordable(n_jobs: Jobs) -> Jobs:
    """Each thread holds a partition."""
    if is_cluster(n_jobs):
        return n_jobs
    return max(min(count_threads(n_jobs), int(free_memory() / 2 / layout.LARGEST_BYTES)), 1)


def _look_at(
    partitions: list[Partition], files: Files, look: Callable[[Any], Any], n_jobs: Jobs
) -> tuple[dict[int, _Seen], list[str]]:
    seen, types = {}, set()
    for number, found in enumerate(run_tasks(look, [*enumerate(partitions)], n_jobs, "Scanning")):
        if found:
            seen[number] = found[0]
            types.update(found[1])
    if not seen:
        raise NoRows(f"{files.name} has no rows. Give a table with data below its header.")
    return seen, sorted(types - {""})


def _look(
    keys: dict[str, list[str]],
    optional: dict[str, str],
    columns: Columns | None,
    format: Format,
    scratch: Path,
    task: tuple[int, Any],
) -> tuple[_Seen, list[str]] | None:
    number, partition = task
    try:
        if isinstance(partition, Cdm):
            table = partition.long_table()
        elif columns:
            table = long_table(partition, columns, format)
        else:
            table = read_table(partition, keys, optional, format=format)
        if format.skip_invalid and "event" in table:
            table = without_blanks(table)[0]
    except NoRows:
        return None
    ids = as_ids(table.everyone or table["id"])[1]
    _record_ids(scratch, number, ids)
    column = table["period" if "period" in table else "time"]
    times = pa.chunked_array([column.distinct()[1]]) if column.is_text else column.values
    times = times.drop_null()
    # By position, since a slice would hold on to all the rest.
    times = times.take(pa.array(range(0, len(times), len(times) // _TIMES_SEEN + 1), pa.int64()))
    text_ids = ids.dtype.kind not in "iu" or ids[-1] >= 2**63
    types = as_text(table["event"], blank=True)[1] if "event" in table else []
    return _Seen(partition, len(ids), ids[0], text_ids, column.name, times, usage_of(table)), types


def _times(seen: list[_Seen], origin: Origin) -> Iterator[Table]:
    for each in [each for each in seen if len(each.times)] or seen:
        name = seen[0].time_column
        column = Column(name, each.times, origin, partial(_whole, each.partition))
        yield Table(origin, {"time": column}, [])


def _whole(partition: Partition, row: int) -> str:
    return partition.name


def _spanning(seen: dict[int, _Seen], files: Files, scratch: Path, n_jobs: Jobs) -> str | None:
    """Name a patient who is in two partitions, if there is one."""
    patients = sum(each.patients for each in seen.values())
    for pair in _suspects(scratch, list(seen), patients, n_jobs):
        both = [seen[number].partition for number in pair]
        [problem] = run_tasks(partial(_shared_patient, files.columns["id"]), [both], n_jobs)
        if problem:
            return problem
    return None


def _shared_patient(id: list[str], both: list[Partition]) -> str | None:
    def ids(partition: Partition) -> "pd.Index[Any]":
        try:
            return as_ids(read_table(partition, {"id": id})["id"])[1].astype(str)
        except NoRows:
            return pd.Index([], dtype=str)

    def file_with(patient: str, partition: Partition) -> Path:
        alone = (replace(partition, shards=(shard,)) for shard in partition.shards)
        return next(each.shards[0].path for each in alone if patient in ids(each))

    if not len(shared := ids(both[0]).intersection(ids(both[1]), sort=False)):
        return None
    first, second = (file_with(shared[0], partition) for partition in both)
    return f"Patient {shared[0]} has rows in both {first} and {second}"


def _record_ids(scratch: Path, number: int, ids: "pd.Index[Any]") -> None:
    """Keep the sorted hashes of one partition's patients on disk, to compare later."""
    with whole_or_nothing(scratch / f"{number}.npy") as path, path.open("wb") as file:
        np.save(file, np.sort(id_hashes(ids) >> np.uint64(1)))


def _suspects(
    scratch: Path, numbers: Sequence[int], patients: int, n_jobs: Jobs
) -> Iterator[tuple[int, int]]:
    """Yield pairs of partitions that share a hash."""
    count = math.ceil(patients / _HASHES_AT_ONCE)
    ranges = list(pairwise(2**63 * at // count for at in range(count + 1)))
    for pairs in run_tasks(partial(_in_range, scratch, numbers), ranges, n_jobs, "Checking ids"):
        yield from pairs


def _in_range(
    scratch: Path, numbers: Sequence[int], bounds: tuple[int, int]
) -> list[tuple[int, int]]:
    pieces = []
    for number in numbers:
        own = np.load(scratch / f"{number}.npy", mmap_mode="r")
        pieces.append(np.array(own[slice(*own.searchsorted(np.array(bounds, np.uint64)))]))
    hashes = np.concatenate(pieces)
    ordered = np.sort(hashes)
    holders = np.repeat(numbers, [len(piece) for piece in pieces])
    repeated = ordered[1:][ordered[1:] == ordered[:-1]][:_MOST_SUSPECTS]
    sharing = (np.unique(holders[hashes == each]).tolist() for each in repeated)
    return sorted({pair for each in sharing for pair in pairwise(each)})
