"""How events are stored: flat columns by row, cut into patients by offsets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self, TypeVar, overload

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from decursus._arrays import (
    Bools,
    Codes,
    Floats,
    Ints,
    join_optional,
    offsets_of,
    owners,
    take_runs,
)
from decursus.data import clock
from decursus.data.code_matching import matches
from decursus.data.history import History, Rule
from decursus.data.ids import id_order, like_ids, line_up
from decursus.data.observed import Observed
from decursus.data.ordering import patient_blocks, rank_types, sort_rows, sort_ties
from decursus.errors import InputError

# A new column of `Timelines` is listed here, and then follows its rows or its patients.
_OPTIONAL_BY_ROW = ("ends", "values")
_BY_ROW = ("codes", "times", *_OPTIONAL_BY_ROW)
_BY_PATIENT = ("origins", "follow_up", "births", "traits", "outcomes")


class Timeline(list[tuple[Any, ...]]):
    """A list of (event, time) or (event, start, end) that remembers its cohort's order of ties."""

    def __init__(self, events: Iterable[tuple[Any, ...]], types: tuple[str, ...]) -> None:
        super().__init__(events)
        self.types = types

    @classmethod
    def of(
        cls, events: list[Any], times: Floats, ends: Floats | None, types: tuple[str, ...]
    ) -> Self:
        """Build from columns. An end of NaN marks a point event."""
        if ends is None:
            return cls(zip(events, times.tolist(), strict=True), types)
        rows = zip(events, times.tolist(), ends.tolist(), strict=True)
        return cls((row[:2] if math.isnan(row[2]) else row for row in rows), types)


@dataclass(frozen=True, eq=False, repr=False)
class Timelines:
    """The storage of `Events`, which describes the fields. Cohort rules act on this."""

    ids: "pd.Index[Any]"
    offsets: Ints
    codes: Codes
    times: Floats
    types: tuple[str, ...]
    time_unit: str | None = None
    origins: NDArray[Any] | None = None
    follow_up: Floats | None = None
    observed: Observed | None = None
    history: History = field(default_factory=History)
    ends: Floats | None = None
    values: Floats | None = None
    births: NDArray[Any] | None = None
    traits: NDArray[Any] | None = None
    outcomes: Floats | None = None

    @classmethod
    def from_rows(
        cls,
        ids: "pd.Index[Any]",
        patients: NDArray[Any],
        codes: Codes,
        times: NDArray[Any],
        types: Sequence[str],
        *,
        ends: NDArray[Any] | None = None,
        values: Floats | None = None,
    ) -> Self:
        """Build events from rows in any order.

        Parameters
        ----------
        ids : pandas.Index
            The distinct patients. Some may have no row.
        patients, codes : arrays of int, shape (rows,)
            Each row's position in `ids` and in `types`.
        times : array, shape (rows,)
            Numbers, or datetime64, which become days since the patient's first event.
        types : sequence of str
            The types' names. They are put in order of mean time, frequency and then name.
        ends : array like `times`, optional
            When each spell ends. NaN or NaT marks a point event, and infinity or a date from
            9999-12-31 a spell that is still going on.
        values : array of float, shape (rows,), optional
            Each row's measurement, or NaN.

        Returns
        -------
        Events

        Examples
        --------
        >>> rows = np.array([0, 0]), np.array([0, 1], "int32"), np.array([30, 0])
        >>> dc.Events.from_rows(pd.Index(["a"]), *rows, ["chemo", "surgery"])[0]
        [('surgery', 0.0), ('chemo', 30.0)]
        """
        dated = times.dtype.kind == "M"
        times = times.astype(clock.DATE if dated else np.float64, copy=False)

        def refuse(bad: Bools, problem: str) -> None:
            if bad.any():
                row = bad.argmax()
                raise InputError(
                    f"Patient {ids[patients[row]]}: the time of {types[codes[row]]!r} is "
                    f"{problem}. Correct it or remove the event."
                )

        refuse(~np.isfinite(times), "missing or not finite")
        columns: dict[str, Any] = {"codes": codes, "times": times}
        if ends is not None:
            columns["ends"] = ends.astype(times.dtype, copy=False)
            refuse(columns["ends"] < times, "after its end")
        if values is not None:
            columns["values"] = values.astype(np.float64, copy=False)
        offsets, columns = sort_rows(len(ids), patients, columns)
        origins = _count_days(offsets, columns) if dated else None
        unit = "days" if dated else None
        events = cls(ids, offsets, types=tuple(types), time_unit=unit, origins=origins, **columns)
        return events.ranked()

    @classmethod
    def from_sequences(cls, sequences: Iterable[Iterable[tuple[Any, ...]]]) -> Self:
        """Build events from plain lists.

        Parameters
        ----------
        sequences : iterable of lists of (event, time) or (event, start, end)
            One list for each patient. Times are numbers. An infinite end is still going on.

        Returns
        -------
        Events
            The patients are numbered from 0.

        Examples
        --------
        >>> dc.Events.from_sequences([[("surgery", 0), ("chemo", 30)], []])
        <Events: 2 patients, 2 events, 2 types>
        """
        known: dict[str, int] = {}
        try:
            lists = [list(sequence) for sequence in sequences]
            rows = list(chain.from_iterable(lists))
            ends = None
            if 3 in set(map(len, rows)):
                ends = np.array([row[2] if len(row) == 3 else None for row in rows], np.float64)
            pairs = rows if ends is None else [row[:2] if len(row) == 3 else row for row in rows]
            codes = [known.setdefault(str(event), len(known)) for event, _ in pairs]
            times = np.array([float(time) for _, time in pairs])
            # A code of two characters, such as "A1", would unpack as an event and a time.
            if str in set(map(type, rows)):
                raise TypeError
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                "A sequence is a list of (event, time) pairs or (event, start, end), and every "
                "time is a number, as in [('surgery', 0), ('chemo', 30)]. For dates, use "
                "read_events."
            ) from None
        patients = owners(offsets_of([len(events) for events in lists]))
        ids = pd.RangeIndex(len(lists), name="id")
        return cls.from_rows(
            ids, patients, np.array(codes, np.int32), times, list(known), ends=ends
        )

    @classmethod
    def concat(cls, pieces: Sequence[Self]) -> Self:
        """Join different patients who had the same cohort steps.

        Parameters
        ----------
        pieces : sequence of Events

        Returns
        -------
        Events
            Its types are in order of name. `ranked` gives them their usual order.

        Examples
        --------
        >>> events = dc.Events.from_sequences([[("a", 0)], [("b", 1)]])
        >>> list(dc.Events.concat([events[1:], events[:1]]))
        [[('b', 1.0)], [('a', 0.0)]]
        """
        types = sorted({name for piece in pieces for name in piece.types})
        every = [piece.with_types(types) for piece in pieces]
        every = [piece for piece in every if len(piece)] or every[:1]
        columns = {
            name: join_optional([(getattr(each, name), len(getattr(each, like))) for each in every])
            for names, like in ((_BY_ROW, "codes"), (_BY_PATIENT, "ids"))
            for name in names
        }
        return replace(
            every[0],
            ids=every[0].ids.append([piece.ids for piece in every[1:]]),
            offsets=offsets_of(np.concatenate([piece.lengths for piece in every])),
            observed=Observed.concat([(piece.observed, len(piece)) for piece in every]),
            **columns,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, which: int | np.integer[Any]) -> Timeline: ...
    @overload
    def __getitem__(self, which: "slice | Sequence[int] | NDArray[Any] | pd.Series") -> Self: ...
    def __getitem__(self, which: Any) -> Timeline | Self:
        if isinstance(which, slice):
            return self.take(np.arange(len(self))[which])
        if np.ndim(which):
            return self.take(which)
        position = range(len(self))[which]
        rows = slice(self.offsets[position], self.offsets[position + 1])
        names = [self.types[code] for code in self.codes[rows]]
        ends = None if self.ends is None else self.ends[rows]
        return Timeline.of(names, self.times[rows], ends, self.types)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} patients, {len(self.codes):,} events, {len(self.types):,} types"
        return f"<Events: {sizes}{', in days' * (self.time_unit == 'days')}>"

    @property
    def lengths(self) -> Ints:
        """The number of events of each patient."""
        return np.diff(self.offsets)

    @property
    def dated(self) -> bool:
        """Whether the source had dates. A simulated cohort is in days without them."""
        return self.origins is not None and self.origins.dtype.kind == "M"

    @property
    def rules(self) -> list[Rule]:
        """The cohort steps so far, as JSON for `apply_rules`. They hold no patient data."""
        return list(self.history.rules)

    @property
    def reading(self) -> Mapping[str, Any]:
        """The arguments, as JSON, with which `read_events` reads another source like this one."""
        return self.history.reading

    @property
    def attrition(self) -> pd.DataFrame:
        """For each step, the patients and events that remain, and those removed or flagged."""
        return self.history.reaching(len(self), len(self.codes)).attrition()

    @property
    def window(self) -> tuple[float, float]:
        """The first and last time that the cohort's window admits; infinite where it is open."""
        start, end = -np.inf, np.inf
        for rule in self.history.rules:
            if rule["step"] == "align":
                start, end = -np.inf, np.inf
            elif rule["step"] == "window":
                start = start if rule["before"] is None else max(start, 0 - rule["before"])
                end = end if rule["after"] is None else min(end, rule["after"])
        return start, end

    def to_times(self, positions: ArrayLike, moments: ArrayLike) -> Floats:
        """Convert dates to patients' own times.

        Parameters
        ----------
        positions : array of int
            The patient of each moment.
        moments : array
            Dates, or numbers if the source had those.

        Returns
        -------
        array of float
            The delays from each patient's time 0. A blank gives NaN.

        Examples
        --------
        >>> events = dc.read_events(pd.DataFrame({"id": [1], "time": "2021-03-04", "event": "a"}))
        >>> events.to_times([0], [np.datetime64("2021-04-01")])
        array([28.])
        """
        origins, values = self._origins(positions), np.asarray(moments)
        if pd.api.types.infer_dtype(values.ravel()) in ("date", "datetime"):
            values = values.astype(clock.DATE)
        require_kind(self, values)
        if (values.dtype.kind == "M") != self.dated:
            return np.full(values.shape, np.nan)
        return clock.since(values.astype(origins.dtype), origins)

    def to_dates(self, positions: ArrayLike, times: ArrayLike) -> NDArray[Any]:
        """Convert patients' own times back to dates.

        Parameters
        ----------
        positions : array of int
            The patient of each time.
        times : array of float

        Returns
        -------
        array
            Dates, or numbers if the source had those.

        Examples
        --------
        >>> events = dc.read_events(pd.DataFrame({"id": [1], "time": "2021-03-04", "event": "a"}))
        >>> print(events.to_dates([0], [28]))
        ['2021-04-01T00:00:00.000']
        """
        return clock.after(self._origins(positions), np.asarray(times, dtype=np.float64))

    def _origins(self, positions: ArrayLike) -> NDArray[Any]:
        chosen = np.asarray(positions, dtype=np.int64)
        return np.zeros(chosen.shape) if self.origins is None else self.origins[chosen]

    def take(self, positions: ArrayLike) -> Self:
        """Select patients, as `events[positions]` does.

        Parameters
        ----------
        positions : array of int or of bool
            Positions, or a mask. A mask that is a Series keyed by id is matched by id.

        Returns
        -------
        Events
            Those patients, with the same types and order of ties.

        Examples
        --------
        >>> events = dc.Events.from_sequences([[("a", 0)], [], [("b", 1)]])
        >>> events.take(events.lengths > 0).ids.tolist()
        [0, 2]
        """
        if isinstance(positions, pd.Series) and not isinstance(positions.index, pd.RangeIndex):
            positions = _in_order(positions, self.ids)
        chosen = np.asarray(positions)
        if chosen.dtype.kind not in "iu" or (chosen < 0).any():
            chosen = np.arange(len(self))[chosen if chosen.size else []]
        taken = take_rows(self, *take_runs(self.offsets, chosen))
        observed = self.observed and self.observed.take(chosen)
        by_patient = _taken(self, _BY_PATIENT, chosen)
        return replace(taken, ids=self.ids[chosen], observed=observed, **by_patient)

    def with_types(self, types: Sequence[str]) -> Self:
        """Code the events, and order their ties, by a list of types.

        Parameters
        ----------
        types : sequence of str
            The types that it lacks come after these, in order of name.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("a", 0), ("b", 0)]]).with_types(["b"])[0]
        [('b', 0.0), ('a', 0.0)]
        """
        every = (*types, *sorted(set(self.types) - set(types)))
        if every[: len(self.types)] == self.types:
            return replace(self, types=every)
        return self._recoded(every)

    def ranked(self) -> Self:
        """Order the types, and so the ties, by mean time, then frequency, then name. Death is last.

        Returns
        -------
        Events

        Examples
        --------
        >>> dc.Events.from_sequences([[("a", 0), ("b", 1)]]).with_types(["b"]).ranked().types
        ('a', 'b')
        """
        order = rank_types(self.offsets, self.codes, self.times, self.types)
        order.sort(key=death_types(self).tolist().__getitem__)
        return self._recoded(tuple(self.types[code] for code in order))

    def _recoded(self, types: tuple[str, ...]) -> Self:
        rank = {name: code for code, name in enumerate(types)}
        codes = np.array([rank[name] for name in self.types], dtype=np.int32)[self.codes]
        others = {name: column.copy() for name, column in _given(self, _OPTIONAL_BY_ROW).items()}
        sort_ties(self.offsets, codes, self.times, list(others.values()))
        return replace(self, codes=codes, types=types, **others)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each event.

        Returns
        -------
        pandas.DataFrame
            The columns `id`, `time` and `event`, and `end` and `value` if the events have them.

        Examples
        --------
        >>> dc.Events.from_sequences([[("surgery", 0)]]).to_frame()
           id  time    event
        0   0   0.0  surgery
        """
        event = pd.Categorical.from_codes(self.codes, pd.Index(self.types))
        others = {name[:-1]: column for name, column in _given(self, _OPTIONAL_BY_ROW).items()}
        return pd.DataFrame(
            {"id": self.ids.repeat(self.lengths), "time": self.times, "event": event, **others}
        )


AnyEvents = TypeVar("AnyEvents", bound=Timelines)


def take_rows(events: AnyEvents, rows: Ints | slice, offsets: Ints) -> AnyEvents:
    """Return these rows of every column, cut into patients by `offsets`."""
    return replace(events, offsets=offsets, **_taken(events, _BY_ROW, rows))


def keep_rows(events: AnyEvents, keep: Bools) -> AnyEvents:
    """Return the rows where `keep` holds. Every patient stays."""
    if keep.all():
        return take_rows(events, slice(None), events.offsets)
    rows = np.flatnonzero(keep)
    return take_rows(events, rows, np.searchsorted(rows, events.offsets))


def resorted(events: AnyEvents) -> AnyEvents:
    """Return the rows in order again, after their times were changed."""
    _, columns = sort_rows(len(events), owners(events.offsets), _given(events, _BY_ROW))
    return replace(events, **columns)._recoded(events.types)


def shifted(events: AnyEvents, by: Floats) -> AnyEvents:
    """Move each patient's time 0 to their time `by`."""
    dated, moved = events.dated, dict[str, Any]()
    for name, column in _given(events, ("times", "ends")).items():
        moved[name] = np.empty_like(column)
        for block, rows, local in patient_blocks(events.offsets):
            moved[name][rows] = clock.shifted(column[rows], by[block].repeat(np.diff(local)), dated)
    follow_up = None if events.follow_up is None else clock.shifted(events.follow_up, by, dated)
    origins = events.to_dates(np.arange(len(events)), by)
    return replace(events, origins=origins, follow_up=follow_up, **moved)


def first_times(events: Timelines) -> Floats:
    """Return the time of each patient's first event, or NaN."""
    present, firsts = events.lengths > 0, np.full(len(events), np.nan)
    firsts[present] = events.times[events.offsets[:-1][present]]
    return firsts


def by_type(events: Timelines, values: NDArray[Any]) -> sparse.csc_array:
    """Return a value for each row as patients x types. A cell's values are not yet added up."""
    cuts = events.offsets.astype(np.int32) if len(values) < 2**31 else events.offsets
    return sparse.csr_array((values, events.codes, cuts), (len(events), len(events.types))).tocsc()


def having(events: Timelines) -> sparse.csc_array:
    """Return which patients have which types."""
    cells = by_type(events, np.ones(len(events.codes), dtype=bool))
    cells.sum_duplicates()
    return cells


def patients_per_type(events: Timelines) -> Ints:
    """Return how many patients have each type."""
    return np.diff(having(events).indptr).astype(np.int64)


def death_types(events: Timelines) -> Bools:
    """Return which types end follow-up."""
    return matches(events.types, events.history.deaths)


def require_kind(events: Timelines, given: NDArray[Any]) -> None:
    """Refuse another table's dates where the events have numbers, and the reverse."""
    if (given.dtype.kind == "M") != events.dated and not pd.isna(given).all():
        kinds = ("dates", "numbers") if events.dated else ("numbers", "dates")
        raise InputError(
            f"The events' times are {kinds[0]}, but the other table's are {kinds[1]}. "
            f"Give {kinds[0]} in both."
        )


def with_patients(events: AnyEvents, new: "pd.Index[Any]") -> AnyEvents:
    """Return the events with further patients, who have none. All are in order of id."""
    if not len(new):
        return events
    ids = events.ids
    new = like_ids(new, pd.api.types.is_integer_dtype(ids))
    ids = (ids if new.dtype.kind == "i" else ids.astype(str)).append(new).rename(ids.name)
    columns = {
        name: join_optional([(column, len(events)), (None, len(new))])
        for name, column in _given(events, _BY_PATIENT).items()
    }
    offsets = np.pad(events.offsets, (0, len(new)), "edge")
    columns["observed"] = Observed.concat([(events.observed, len(events)), (None, len(new))])
    return replace(events, ids=ids, offsets=offsets, **columns).take(id_order(pa.array(ids)))


def _in_order(chosen: "pd.Series[Any]", ids: "pd.Index[Any]") -> NDArray[Any]:
    """Return a mask that is keyed by id in the order of `ids`, and positions as they are."""
    if not pd.api.types.is_bool_dtype(chosen):
        return chosen.to_numpy()
    mask = line_up(chosen.astype("boolean").to_frame(), ids).iloc[:, 0]
    return mask.to_numpy(bool, na_value=False)


def _given(events: Timelines, names: Sequence[str]) -> dict[str, Any]:
    return {name: column for name in names if (column := getattr(events, name)) is not None}


def _taken(events: Timelines, names: Sequence[str], at: Ints | slice) -> dict[str, Any]:
    return {name: column[at] for name, column in _given(events, names).items()}


def _count_days(offsets: Ints, columns: dict[str, Any]) -> clock.Dates:
    """Turn the dates into days since each patient's first, and return those first dates."""
    origins = np.full(len(offsets) - 1, "NaT", dtype=clock.DATE)
    present = offsets[:-1] < offsets[1:]
    origins[present] = columns["times"][offsets[:-1][present]]
    for name in columns.keys() & {"times", "ends"}:
        dates = columns[name]
        days = columns[name] = dates.view(np.float64)  # In place, to save memory.
        for block, rows, local in patient_blocks(offsets):
            delays = clock.since(dates[rows], origins[block].repeat(np.diff(local)))
            if name == "ends":
                delays[dates[rows] >= clock.OPEN] = np.inf
            days[rows] = delays
    return origins
