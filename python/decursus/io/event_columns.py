"""Which columns of a table hold its events, and wide tables made long."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from decursus._arrays import Codes
from decursus._wording import listed
from decursus.data.clock import DATE, DAY
from decursus.errors import InputError, MissingColumn
from decursus.io import ledger
from decursus.io.columns import NO_ID, Column, is_missing, matching
from decursus.io.date_text import read_day, read_month
from decursus.io.dates import as_times, looks_dated
from decursus.io.header import PATIENT_NAMES, Wanted, folded, names_birth, names_date
from decursus.io.numbers import as_numbers, is_number
from decursus.io.options import Format, as_list, option
from decursus.io.tables import Opened, Source, Table, joined, open_source, read_table

Columns = dict[str, Any]
"""The column arguments of `read_events`. A time or an event may be a list, and "" is none."""

# In tiers: a name of a later tier counts only where the table has none of an earlier one.
_USUAL = {
    "id": (PATIENT_NAMES, ("case:concept:name", "case_id", "case", "trace_id")),
    "time": (
        (
            *("date", "datetime", "timestamp", "time:timestamp", "event_date", "event_time"),
            *("event_datetime", "event_dt", "visit_date", "visit_time", "service_date"),
            *("start", "start_date", "start_time", "start_datetime", "charttime", "obsdate"),
        ),
        ("day", "days"),
    ),
    "event": (
        (
            *("code", "concept:name", "activity", "event_type", "event_name", "event_code"),
            *("concept_id", "diagnosis", "diagnosis_code", "icd10", "icd_code", "procedure"),
            *("drug", "drug_name", "medication", "treatment"),
        ),
        ("state", "type"),
    ),
}
# A numbered column that is a step of time, as month_3 and t3 are, and not a position, as dx3 is.
_STEP = re.compile(
    r"(?i)(month|week|year|quarter|day|age|wave|period|state|status|^[amqtwxy]|^)[\W_]?\d+$"
)
_CLOCKS = ("hour", "clock", "time_of_day")
_DATE_PARTS = ["year", "month", "day"]
_PATIENT = re.compile(r"(pat(ient)?|subj(ect)?|person|member|participant|nhs)(id|no|nr|num|number)")
_EXTRAS = {
    "end": ("end",),
    "value": ("value",),
    "unit": ("unit", "units", "value_unit", "result_unit", "valueuom", "uom"),
}

# In a wide table most cells are empty, and R writes NA for them. TraMineR writes * and %.
_EMPTY = (*(NO_ID - {"None"}), "NA", "*", "%")
_NUMBERED = re.compile(r"(.*?)(\d{1,6})")


def open_events(source: Source, given: Columns, format: Format) -> tuple[Opened, Columns]:
    """Open a table, and name every column that its events are read from."""
    wanted = {key: _aliases(key, given.get(key)) for key in _USUAL}
    wanted = {key: names for key, names in wanted.items() if names}
    try:
        opened = open_source(source, Wanted(wanted, {}, rest=False), format)
    except MissingColumn as error:
        # A wide table has no column of events, or none of times.
        named = {k: v for k, v in wanted.items() if k == "id" or given.get(k, k) != k}
        if Wanted(named, {}, rest=False).lacks(error.header):
            raise
        opened = open_source(source, Wanted(named, {}, rest=False), format)
    columns = _Finder(opened, given).columns()
    used = {folded(name) for names in columns.values() for name in as_list(names)}
    ledger.passed_over(opened.name, [name for name in opened.names if folded(name) not in used])
    taken = [
        f"the {key} from {listed(as_list(names))}"
        for key, names in columns.items()
        if key not in given and names and folded(str(names)) != key
    ]
    if taken:
        ledger.remark(opened.name, f"took {'; '.join(taken)}.")
    return opened, columns


def long_table(source: Source, columns: Columns, format: Format) -> Table:
    """Read the columns that `open_events` has named, as the table that `events_of` takes."""
    times, events = as_list(columns["time"]), as_list(columns["event"])
    required = {key: name for key, name in columns.items() if name and key not in ("time", "event")}
    if len(times) == 2 and events and (len(events) != 2 or not _numbered_families(times)):
        required["clock"] = times.pop()
    if list(map(folded, times)) == _DATE_PARTS and len(events) == 1:
        parts = dict(zip(_DATE_PARTS, times, strict=True))
        table = read_table(source, required | parts | {"event": events[0]}, format=format)
        table.columns["time"] = _date_of(*map(table.columns.pop, _DATE_PARTS))
        return table
    if len(times) == len(events) == 1:
        return read_table(source, required | {"time": times[0], "event": events[0]}, format=format)
    if len(times) > 1 and len(events) not in (0, len(times)):
        raise InputError(
            f"There are {len(times)} columns of times for {len(events)} of events. Name one time, "
            "a date and a time of day, or one time for each column of events."
        )
    wide = {f"{at} {name}": name for at, name in enumerate([*times, *events])}
    table = read_table(source, required | wide, format=format)
    cells = [table.columns.pop(key) for key in wide]
    if not times:
        return _spells_of(table, cells)
    return _stacked(table, cells[: len(times)], cells[len(times) :])


def _date_of(year: Column, month: Column, day: Column) -> Column:
    """Return the three as one column of text such as 2021-3-4."""
    parts = [
        pa.array(as_numbers(each, blank=True), from_pandas=True) for each in (year, month, day)
    ]
    text = pc.binary_join_element_wise(*(part.cast("string") for part in parts), "-")
    return replace(day, name="year, month and day", values=pa.chunked_array([text]))


def _aliases(key: str, given: Any) -> list[str]:
    """Return the names that tell the header's line by this column; none for a pattern."""
    if given in (None, key):
        return [key, *(name for tier in _USUAL[key] for name in tier)]
    return [name for name in as_list(given)[:1] if "*" not in name]


@dataclass
class _Finder:
    opened: Opened
    given: Mapping[str, Any]

    def columns(self) -> Columns:
        [id] = self._find("id")
        if "id" not in self.given:
            self._check_patients(id)
        times, events = self._find("time", id), self._find("event", id)
        named = "event" in self.given or events == ["event"]
        if events and not named and looks_dated(self.opened.head(events)[0]):
            times, events = times if "time" in self.given else [], []  # A milestone's name.
        if not (times and events):
            times, events = self._wide(id, times, events)
        if "time" not in self.given and len(times) == 1 and events:
            times = self._with_day(id, times[0])
        chosen = {"id": [id], "time": times, "event": events}
        columns: Columns = {k: v if len(v) > 1 else "".join(v) for k, v in chosen.items()}
        return columns | self._extras([id, *times, *events], times, len(events) == 1)

    @cached_property
    def _names(self) -> list[tuple[str, str]]:
        return [(name, folded(name)) for name in self.opened.names]

    def _present(self, names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
        asked = set(map(folded, names)) - set(map(folded, taken))
        return [name for name, loose in self._names if loose in asked]

    def _find(self, key: str, *taken: str) -> list[str]:
        """Return the columns that are named or, with no name, the one that has a usual name."""
        given = self.given.get(key, key)
        if given != key:
            return [found for name in as_list(given) for found in self._matching(key, name)]
        if self._present([key]):
            return [key]
        tiers = (self._present(tier, taken) for tier in _USUAL[key])
        found = next(filter(None, tiers), [])
        if key == "time" and len(found) == 1:
            if folded(found[0]) == "day" and self._present(["month"]):
                return _DATE_PARTS if self._present(["year"]) else []
            found += self._clocks(self._present(_CLOCKS))[:1]
        if key == "time" and len(found) == 2 and (clocks := self._clocks(found)):
            return [*(name for name in found if name != clocks[0]), clocks[0]]
        if len(found) > 1:
            raise self._question(f"the {key} could be in", key, found)
        return found

    def _matching(self, key: str, name: str) -> list[str]:
        if self._present([name]):
            return [name]
        pattern = name.lower().replace("[", "[[]")
        if found := [each for each in self.opened.names if fnmatchcase(each.lower(), pattern)]:
            return found
        raise self._lacking({key: [name]})

    def _lacking(self, required: Mapping[str, Sequence[str]]) -> InputError:
        return Wanted(required, {}, rest=False).not_found(self.opened.name, [self.opened.names])

    def _question(self, doubt: str, key: str, names: Sequence[str]) -> InputError:
        choices = " or ".join(f"--{key} {name!r}" for name in names)
        return InputError(
            f"{self.opened.name}: {doubt} {' or '.join(map(repr, names))}. "
            f"Give {choices} ({key}= in Python)."
        )

    def _check_patients(self, id: str) -> None:
        """Ask where the column called id numbers rows or visits, beside one that has patients."""
        alike = [name for name, loose in self._names if _PATIENT.fullmatch(loose)]
        for name in self._present([*PATIENT_NAMES, *alike], [id]):
            ids, patients = (len(each.distinct()[1]) for each in self.opened.head([id, name]))
            if patients < ids:
                raise self._question("the patients could be in", "id", [name, id])

    def _clocks(self, names: Sequence[str]) -> list[str]:
        """Return the columns that hold a time of day and no date, such as 23:30."""

        def is_clock(column: Column) -> bool:
            if pa.types.is_timestamp(column.type):
                return False
            text = column.distinct()[1][:200].cast("string")
            clocks = matching(text, r"^\d\d?[:h]\d\d")
            return bool(clocks.any() and (clocks | is_missing(text)).all())

        return [column.name for column in self.opened.head(names) if is_clock(column)]

    def _with_day(self, id: str, time: str) -> list[str]:
        """Put the column of dates before one that is only the time of day."""
        named = [name for name in self.opened.names if names_date(name) and not names_birth(name)]
        if not (others := self._present(_USUAL["time"][0], [time]) or self._present(named, [time])):
            return [time]
        ids, column, *beside = self.opened.head([id, time, *others])
        days = [each for each in beside if looks_dated(each) or names_date(each.name)]
        if not days or looks_dated(column):
            return [time]
        if len(days) == 1 and self._clocks([time]):
            return [days[0].name, time]
        if _is_elapsed(ids, column, days[0]):
            return [time]
        raise InputError(
            f"{self.opened.name}: {time!r} could be the time of day on the date in "
            f"{days[0].name!r}. If it is, give --time {days[0].name!r} --time {time!r} (a list as "
            "time= in Python). If it is not, name the one column to use."
        )

    def _wide(self, id: str, times: list[str], events: list[str]) -> tuple[list[str], list[str]]:
        """Return the columns of a table that lacks one of times, or one of events."""
        if (len(times) > 1 and "time" in self.given) or len(events) > 1:
            return times, events
        others = [name for name in self.opened.names if name and folded(name) != folded(id)]
        head = {column.name: column for column in self.opened.head(others)}
        dated = [name for name in others if _is_milestone(head[name])]
        words = {name for name in others if name not in dated and not _numeric(head[name])}
        families = [each for each in _numbered_families(others) if words.intersection(each)]
        family = families[0] if len(families) == 1 else []
        positions = family if family and not _STEP.search(family[0]) else []
        if (events or positions) and (times or len(dated) == 1):
            return times or dated, events or positions
        if not (times or events):
            if not dated and len(steps := _dated_names(others)) > 1 and words.intersection(steps):
                return [], steps
            if not dated and len(family) > 2 and not positions:
                return [], family
            if len(dated) > 1 and not families and _each_once(self.opened, id):
                return dated, []
        lacking = {key: [key] for key, found in (("time", times), ("event", events)) if not found}
        error = self._lacking(lacking)
        if not events and (families := _numbered_families(others)):
            stem = families[0][0].rstrip("0123456789")
            error.args = (f"{error} For several columns, give a pattern: --event '{stem}*'.",)
        elif len(dated) > 1 or not (times or events):
            error.args = (f"{error} For a column of times for each event, repeat --time.",)
        raise error

    def _extras(self, taken: list[str], times: list[str], long: bool) -> Columns:
        """Return the columns of ends or durations, values and units; "" where there is none."""
        if self.given.get("end") and self.given.get("duration"):
            raise InputError(f"Give {option('end')} or {option('duration')}, not both.")
        usual: dict[str, Sequence[str]] = dict(_EXTRAS) if long else {"end": ["end"]}
        if "time" not in self.given and times and "start" in (start := folded(times[0])):
            usual["end"] = [start.replace("start", each) for each in ("end", "stop")]
        found = {key: "".join(self._present(names, taken)[:1]) for key, names in usual.items()}
        if self.given.get("duration") or not times:
            found["end"] = ""
        found |= {k: str(self.given[k]) for k in ("end", "duration", "value") if k in self.given}
        if not found.get("value"):
            found["unit"] = ""
        return {key: name for key, name in found.items() if name}


def _is_milestone(column: Column) -> bool:
    serial = names_date(column.name) and _numeric(column) and not column.blanks().all()
    return (serial or looks_dated(column)) and not names_birth(column.name)


def _numeric(column: Column) -> bool:
    if not column.is_text:
        return True
    text = column.distinct()[1]
    return bool((is_number(text) | is_missing(text)).all())


def _each_once(opened: Opened, id: str) -> bool:
    [ids] = opened.head([id])
    return len(ids.distinct()[1]) == len(ids)


def _is_elapsed(ids: Column, times: Column, days: Column) -> bool:
    """Whether the times are no clock: past its range, or in step with the dates in some unit."""
    try:
        numbers, dates = as_numbers(times, blank=True), as_times(days, blank=True)
    except InputError:
        # Dates that are not read must not stop the reading, unless they are the events' own.
        if folded(days.name) == "date" and _numeric(times):
            raise
        return True
    if ((numbers < 0) | (numbers > 240_000)).any():
        return True
    stamps = dates.astype(np.float64) / (DAY if dates.dtype.kind == "M" else 1)
    rows = pd.DataFrame({"id": ids.distinct()[0], "day": stamps, "time": numbers})[
        ~np.isnan(dates)
    ].dropna()
    steps = rows.sort_values(["id", "day", "time"]).groupby("id").diff().query("day > 0")
    if steps.empty:  # Each patient has one date, such as that of the index.
        return folded(days.name) != "date"
    in_days = ((steps["time"] - steps["day"]).abs() <= 1).all()
    return bool(in_days or (len(steps) >= 20 and (steps["time"] >= 0).all()))


def _numbered_families(names: Sequence[str]) -> list[list[str]]:
    """Return the sets of two or more names that differ only in a last number, as dx1 and dx2."""
    families: dict[str, list[str]] = {}
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            families.setdefault(match[1].lower(), []).append(name)
    return [family for family in families.values() if len(family) > 1]


def _dated_names(names: Sequence[str]) -> list[str]:
    """Return the names that are months or days, such as Sep.93 and 2021-03-04."""
    return [name for name in names if read_month(name) is not None or _day(name) is not None]


def _day(name: str) -> int | None:
    days = set(read_day(name.removeprefix("X")).values())  # R puts an X before a digit.
    return days.pop() if len(days) == 1 else None


def _stacked(table: Table, times: Sequence[Column], events: Sequence[Column]) -> Table:
    """Return a row for each filled cell. With no `events`, a time's type is its column's name."""
    count = max(len(times), len(events))
    long = _repeated(table, count)
    long.columns["time"] = _stack(times if len(times) == count else [*times] * count)
    if events:
        long.columns["event"] = _stack(events if len(events) == count else [*events] * count)
        return long.filter(~long["event"].blanks(_EMPTY))
    codes = np.arange(count, dtype=np.int32).repeat(len(table))
    names = pa.DictionaryArray.from_arrays(codes, [column.name for column in times])
    long.columns["event"] = _made(long["time"], names)
    return long.filter(~np.isnan(as_times(long["time"], blank=True)))


def _spells_of(table: Table, states: Sequence[Column]) -> Table:
    """Return a row for each run of one state. It ends where the next column's step starts."""
    edges = _edges([column.name for column in states])
    order = np.argsort(edges[:-1])
    edges[:-1] = edges[order]
    long = _repeated(table, len(states))
    long.columns["event"] = state = _stack([states[at] for at in order])
    codes: Codes = state.distinct(_EMPTY)[0].reshape(len(states), -1)
    starts = np.diff(codes, axis=0, prepend=-1) != 0
    steps = np.arange(len(states))[:, None]
    following = np.where(np.roll(starts, -1, axis=0), steps + 1, len(states))
    ends = np.minimum.accumulate(following[::-1], axis=0)[::-1]
    long.columns["time"] = _made(state, edges[:-1].repeat(len(table)))
    long.columns["end"] = _made(state, edges[ends.ravel()])
    return long.filter(starts.ravel() & ~state.blanks(_EMPTY))


def _edges(names: list[str]) -> NDArray[Any]:
    """Return when each column's step starts, and then when the latest ends.

    Months count from the first, days are dates, and numbered columns have their numbers.
    """
    months, days = list(map(read_month, names)), list(map(_day, names))
    starts: Any = np.arange(len(names))
    if None not in months:
        starts = np.array(months) - np.min(np.array(months))
    elif None not in days:
        starts = np.array(days, "datetime64[D]").astype(DATE)
    elif _numbered_families(names) == [names]:
        starts = np.array([int(re.findall(r"\d+", name)[-1]) for name in names])
    before, last = np.sort(starts)[-2:]
    return np.append(starts, last + (last - before))


def _repeated(table: Table, count: int) -> Table:
    columns = {key: _stack([column] * count) for key, column in table.columns.items()}
    return Table(table.origin, columns, [], everyone=table["id"].filter(~table["id"].blanks(NO_ID)))


def _stack(columns: Sequence[Column]) -> Column:
    first, last = columns[0], columns[-1]
    name = first.name if first is last else f"{first.name} to {last.name}"
    values = joined(first, [column.values for column in columns])
    return replace(first, name=name, values=values, place=lambda row: first.place(row % len(first)))


def _made(like: Column, values: Any) -> Column:
    """Return a column that the file does not have, and that no reading option applies to."""
    origin = replace(like.origin, format=Format(date_format="number"), notes={})
    return replace(like, values=pa.chunked_array([values]), origin=origin)
