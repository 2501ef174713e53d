"""From a table with a row for each event to Events, whichever format the table came from.

The table has the columns "id", "time" and "event". It may have "clock" (the time of day), "end"
or "duration", "value" and "unit".
A "known end" is typed and checked already, and blank for a point.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, Floats
from decursus._privacy import SMALLEST_SHOWN
from decursus._wording import listed
from decursus.data import clock
from decursus.data.eras import USUAL_SUPPLY
from decursus.data.events import Events
from decursus.data.history import History, StepCount
from decursus.io import ledger
from decursus.io.columns import NO_ID, NO_TYPE, Column, as_ids, as_types
from decursus.io.dates import as_marked_times, as_times, as_times_of_day
from decursus.io.numbers import as_numbers, as_results, as_units
from decursus.io.options import option
from decursus.io.placeholders import are_unknown
from decursus.io.tables import NoRows, Table

FILL_OR_SKIP = f"Fill it in, or leave such rows out with {option('skip_invalid')}."
Typed = TypeVar("Typed")
Usage = Counter[tuple[str, str | None]]
"""The patients of each type and unit and, under the unit None, those who have an end in it."""
Kinds = Mapping[str, Any]
"""Under "spells" the types that have ends. Under "units" each type's unit, or "" for several."""


def events_of(
    table: Table, earlier: Sequence[StepCount] = (), step: str = "Read", kinds: Kinds | None = None
) -> Events:
    """Type the columns, emptying the table as it goes to keep the peak of memory low.

    `kinds` says what other rows of the same study have shown of the types.
    """
    if table.origin.format.skip_invalid:
        table, earlier, step = without_blanks(table, earlier, step)
    table.origin.remedy = FILL_OR_SKIP

    def typed(key: str, read: Callable[[Column], Typed]) -> Typed:
        result = read(table.columns.pop(key))
        pa.default_memory_pool().release_unused()
        return result

    pa.default_memory_pool().release_unused()
    codes, types = typed("event", as_types)
    _point_out_case(table.name, types)
    patients, ids = typed("id", as_ids)
    if table.everyone is not None:
        known, ids = ids, as_ids(table.everyone)[1]
        patients = ids.get_indexer(known).astype(np.int32)[patients]
    times = _on_the_clock(table, typed("time", as_times))
    ends, (values, units) = _ends(table, times), _values(table)
    settled = "known end" in table
    if ends is not None and not settled:
        early = ends < times
        (table.columns.get("end") or table["duration"]).refuse(
            early,
            f"{{}} puts the end before the start ({early.sum():,} of {len(early):,} rows do). "
            f"Correct them, or add {option('skip_invalid')} to leave them out and count them.",
        )

    usage = _usage(
        patients, codes, types, None if ends is None or settled else ~np.isnan(ends), units
    )
    kinds = merged_kinds(kinds_of(usage), kinds or {})
    if ends is not None and not settled:
        lasting = pd.Index(types).isin(kinds["spells"])
        unended = lasting[codes] & np.isnan(ends)
        if "duration" not in table:
            ends[unended] = clock.OPEN if ends.dtype.kind == "M" else np.inf
        elif unended.any():
            ends[unended] = _usual_ends(table, patients, codes, times, unended)
    if units is not None:
        plain, (codes, types) = set(types), _apart_by_unit(codes, types, *units, kinds["units"])
        if apart := sorted(set(types) - plain):
            ledger.remark(table.name, f"types kept apart by their units: {listed(apart)}.")

    events = Events.from_rows(ids, patients, codes, times, types, ends=ends, values=values)
    shown = kinds_of(usage, SMALLEST_SHOWN)
    history = History(
        reading={"kinds": shown} if shown else {},
        columns=table.origin.notes,
        counts=(*earlier, StepCount(step, len(ids), len(codes))),
    )
    return replace(events, history=history)


def _point_out_case(source: str, types: list[str]) -> None:
    """Name types such as Insulin and INSULIN. They stay apart, as case matters in Read codes."""
    spellings = Counter(map(str.lower, types))
    if len(spellings) < len(types):
        alike = sorted((name.lower(), name) for name in types if spellings[name.lower()] > 1)
        names = listed([name for _, name in alike], 6, quoted=True)
        ledger.remark(
            source, f"types that differ only in case are kept apart: {names}. --group joins them."
        )


def usage_of(table: Table) -> Usage:
    """Count what `kinds_of` needs, in a table that is only a part of the study."""
    ends = table.columns.get("end") or table.columns.get("duration")
    if not (ends or "unit" in table or ("value" in table and table["value"].is_text)):
        return Counter()
    codes, types = as_types(table["event"])
    ended = ~ends.blanks({*NO_ID, "NA"}) if ends else None
    return _usage(table["id"].distinct()[0], codes, types, ended, _values(table)[1])


def kinds_of(usage: Usage, fewest: int = 1) -> Kinds:
    """Return what is known of the types, as JSON, where at least `fewest` patients show it."""
    common = sorted((key for key, count in usage.items() if count >= fewest), key=str)
    units = Counter(name for name, unit in usage if unit)
    kinds = {
        "spells": [name for name, unit in common if unit is None],
        "units": {name: unit if units[name] == 1 else "" for name, unit in common if unit},
    }
    return {key: each for key, each in kinds.items() if each}


def merged_kinds(own: Kinds, given: Kinds) -> Kinds:
    """Return the kinds of some rows' types, under those that were given for the whole study."""
    return {
        "spells": sorted({*own.get("spells", ()), *given.get("spells", ())}),
        "units": {**own.get("units", {}), **given.get("units", {})},
    }


def without_blanks(
    table: Table, earlier: Sequence[StepCount] = (), step: str = "Read"
) -> tuple[Table, Sequence[StepCount], str]:
    """Leave out and count the rows with no id, time or type, or that end before they start."""
    patients, ids = table["id"].distinct(NO_ID)
    blank = table["id"].blanks(NO_ID) | table["event"].blanks(NO_TYPE)
    times = _on_the_clock(table, as_times(table["time"], blank=True))
    ends = _ends(table, times)
    blank |= np.isnan(times) if ends is None else np.isnan(times) | (ends < times)
    if len(blank) and blank.all():
        raise NoRows(f"{table.name} has no row with an id, a time and a type. Check the columns.")
    before = StepCount(step, len(ids) - ids.null_count, len(patients))
    return table.filter(~blank), (*earlier, before), "Without invalid rows"


def _on_the_clock(table: Table, times: NDArray[Any]) -> NDArray[Any]:
    """Add the time of day, if it has a column of its own."""
    if "clock" not in table:
        return times
    if times.dtype.kind != "M":
        raise table["clock"].error(0, "a time of day needs a date. Name the column of dates first.")
    return times.astype("datetime64[D]") + as_times_of_day(table["clock"])


def _ends(table: Table, times: NDArray[Any]) -> NDArray[Any] | None:
    """Return each row's end, of the times' kind and NaN or NaT where it is blank."""
    dated = times.dtype.kind == "M"
    if "duration" in table:
        lengths = as_numbers(table["duration"], blank=True)
        table["duration"].refuse(
            dated & (np.abs(lengths) > 1e5), "{} is too many days. Correct it."
        )
        return clock.after(times, lengths)
    if "known end" in table:
        return np.asarray(table["known end"].values)
    if "end" not in table:
        return None
    column, remedy = table["end"], f"Correct it, or give '' to {option('end')} to ignore the ends."
    ends: NDArray[Any] = as_marked_times(column)
    if ends.dtype != times.dtype:
        column.refuse(~np.isnan(ends), f"{{}} is not a {'date' if dated else 'number'}. {remedy}")
        return np.full(len(times), np.nan).astype(times.dtype)
    ends = np.where(are_unknown(ends), np.array(np.nan).astype(ends.dtype), ends)
    if dated:
        # An end with no clock, on the day of a start that has one, is not before it.
        ends = np.where(ends == times.astype("datetime64[D]"), times, ends)
    return ends


def _usual_ends(
    table: Table, patients: Codes, codes: Codes, times: NDArray[Any], blank: Bools
) -> NDArray[Any]:
    """Return the ends of the spells whose duration is `blank`, which means unknown, not endless."""
    dated = times.dtype.kind == "M"
    ledger.remark(
        table.name,
        "a blank duration is taken as the patient's median for that type, or else as "
        + (f"{USUAL_SUPPLY:g} days." if dated else "0."),
    )
    rows = np.isin(patients, patients[blank])
    lengths = pd.Series(as_numbers(table["duration"].filter(rows), blank=True))
    usual = lengths.groupby([patients[rows], codes[rows]]).transform("median")[blank[rows]]
    return clock.after(times[blank], usual.fillna(USUAL_SUPPLY * dated).to_numpy())


def _values(table: Table) -> tuple[Floats | None, tuple[Codes, list[str]] | None]:
    """Return each row's value, and the units, as from `as_units`, of the rows that have one."""
    if "value" not in table:
        return None, None
    values, written = as_results(table.columns.pop("value"))
    if not (sources := [each for each in (written, table.columns.get("unit")) if each]):
        return values, None
    if "unit" in table:
        table["unit"].note("units")
    units, names = as_units(sources)
    return values, (np.where(np.isnan(values), 0, units), names)


def _usage(
    patients: Codes,
    codes: Codes,
    types: list[str],
    ended: Bools | None,
    units: tuple[Codes, list[str]] | None,
) -> Usage:
    usage: Usage = Counter()
    if ended is not None:
        usage += _count(patients, codes, types, ended.view(np.int8), ["", None])
    return usage + _count(patients, codes, types, *units) if units else usage


def _count(
    patients: Codes,
    codes: Codes,
    types: list[str],
    marks: NDArray[Any],
    names: Sequence[str | None],
) -> Usage:
    """Count the patients of each type and mark, leaving out mark 0."""
    rows: Bools = marks > 0
    pairs, distinct = pd.factorize(codes[rows].astype(np.int64) * len(names) + marks[rows])
    each_once = pd.unique(patients[rows].astype(np.int64) * len(distinct) + pairs)
    counts = np.bincount(each_once % max(len(distinct), 1)).tolist()
    keys = [(types[pair // len(names)], names[pair % len(names)]) for pair in distinct]
    return Counter(dict(zip(keys, counts, strict=True)))


def with_unit(name: str, unit: str) -> str:
    """Return the name of a type that is kept apart by its unit."""
    return f"{name} [{unit}]"


def _apart_by_unit(
    codes: Codes, types: list[str], units: Codes, names: list[str], usual: Mapping[str, str]
) -> tuple[Codes, list[str]]:
    """Give the rows that are not in their type's one unit a type such as "glucose [mmol/l]"."""
    rows, pairs = pd.factorize(codes.astype(np.int64) * len(names) + units)
    spelt = [
        name if unit in ("", usual.get(name)) else with_unit(name, unit)
        for name, unit in ((types[pair // len(names)], names[pair % len(names)]) for pair in pairs)
    ]
    recode, distinct = pd.Index(spelt).factorize()
    return recode.astype(np.int32)[rows], list(distinct)
