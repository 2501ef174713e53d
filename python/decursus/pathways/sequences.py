"""Timed sequences as the kernels take them: no ids, and events that may mix types."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Codes, Floats, Ints, offsets_of, owners, take_runs
from decursus._core import dtw, runs
from decursus.data.eras import cut_short
from decursus.data.events import Events, Timeline
from decursus.errors import InputError

# (event, time) or (event, start, end). An event is a name, or maps names to probabilities.
Listed = Iterable[tuple[Any, ...]]
Cohort = Events | Iterable[Listed]

LONGEST = 3000
SPARED = 300
_MOST_LANES = 8


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence `s` has the events `offsets[s]:offsets[s + 1]`, whose times never fall.

    Event `e` has the type `codes[e]` or, where there are `entries`, the types
    `codes[entries[e]:entries[e + 1]]` with the probabilities in `shares`. Where there are spells,
    it lasts `durations[e]`, which is finite, and 0 for a point event.
    """

    saved_as = "sequences"

    n_types: int
    offsets: Ints
    times: Floats
    codes: Codes
    entries: Ints | None = None
    shares: Floats | None = None
    durations: Floats | None = None
    ongoing: Bools | None = None
    """Which of a cohort's spells were going on when last seen. `joined` does not keep it."""

    @classmethod
    def of(cls, events: Events) -> Self:
        """Return a cohort's sequences."""
        points = cls(len(events.types), events.offsets, events.times, events.codes)
        durations = _durations(events.offsets, events.times, events.ends)
        return replace(points, durations=durations, ongoing=cut_short(events))

    @classmethod
    def single(
        cls, n_types: int, times: Floats, codes: ArrayLike, durations: Floats | None = None
    ) -> Self:
        """Return one sequence whose events each have one type."""
        offsets = np.array([0, len(times)])
        return cls(n_types, offsets, times, np.asarray(codes, np.int32), durations=durations)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the sequences of all the parts, which share their codes."""
        plain = cls(
            max(part.n_types for part in parts),
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.codes for part in parts]),
        )
        if any(part.durations is not None for part in parts):
            plain = replace(plain, durations=np.concatenate([part.lasting for part in parts]))
        if all(part.entries is None for part in parts):
            return plain
        entries, shares = zip(*(part.mixtures for part in parts), strict=True)
        widths = np.concatenate([np.diff(cuts) for cuts in entries])
        return replace(plain, entries=offsets_of(widths), shares=np.concatenate(shares))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def compiled(self) -> dtw.Sequences:
        """The kernels' own checked copy."""
        return dtw.Sequences(
            self.n_types,
            self.offsets,
            self.times,
            self.codes,
            self.entries,
            self.shares,
            self.durations,
        )

    @property
    def lengths(self) -> Ints:
        """The number of events in each sequence."""
        return np.diff(self.offsets)

    @property
    def lasting(self) -> Floats:
        """The durations, spelled out even where every event is a point."""
        return np.zeros(len(self.times)) if self.durations is None else self.durations

    @property
    def is_spell(self) -> Bools:
        """Which events last, or are still going on."""
        return self.lasting > 0 if self.ongoing is None else (self.lasting > 0) | self.ongoing

    @property
    def _of_spells(self) -> dict[str, Any]:
        columns = {"durations": self.durations, "ongoing": self.ongoing}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def mixtures(self) -> tuple[Ints, Floats]:
        """The entries and shares, spelled out even where each event has one type."""
        if self.entries is None or self.shares is None:
            return np.arange(len(self.times) + 1), np.ones(len(self.times))
        return self.entries, self.shares

    def take(self, positions: ArrayLike) -> Self:
        """Return the sequences at these positions."""
        chosen = np.asarray(positions, dtype=np.int64)
        if self.entries is not None:
            return self.rows(*take_runs(self.offsets, chosen))
        columns = {"times": self.times, "codes": self.codes, **self._of_spells}
        offsets, taken = runs.take(self.offsets, list(columns.values()), chosen)
        return replace(self, offsets=offsets, **dict[str, Any](zip(columns, taken, strict=True)))

    def rows(self, events: Ints, offsets: Ints) -> Self:
        """Return these events, cut into sequences by `offsets`."""
        columns = {name: column[events] for name, column in self._of_spells.items()}
        taken = replace(self, offsets=offsets, times=self.times[events], **columns)
        if self.entries is None or self.shares is None:
            return replace(taken, codes=self.codes[events])
        rows, entries = take_runs(self.entries, events)
        return replace(taken, codes=self.codes[rows], entries=entries, shares=self.shares[rows])

    def retimed(self, rising: Callable[[Floats], Floats]) -> Self:
        """Return the sequences with a rising function applied to every start and end."""
        times = rising(self.times)
        if self.durations is None:
            return replace(self, times=times)
        durations = np.maximum(rising(self.times + self.durations) - times, 0)
        return replace(self, times=times, durations=durations)

    def blocks(self, events: int) -> list[Ints]:
        """Return the positions of the sequences, in blocks of about this many events.

        A block's sequences are alike in length, and their number fills the kernels' vector lanes.
        """
        lengths = self.lengths
        if len(lengths) <= _MOST_LANES:
            return [np.arange(len(lengths))]
        # Lanes with like times share a narrower window.
        times = self.times if len(self.times) else np.zeros(1)
        middles = times.take(self.offsets[:-1] + lengths // 2, mode="clip")
        order = np.lexsort((middles, lengths))
        block = np.cumsum(lengths[order] + 1)[::_MOST_LANES] // events
        return np.split(order, _MOST_LANES * (np.flatnonzero(np.diff(block)) + 1))

    def only(self, kept: Bools) -> Self:
        """Return the sequences with only the events where `kept` holds."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return self.rows(rows, np.searchsorted(rows, self.offsets))

    def without_duplicates(self) -> Self:
        """Keep one of the events that share a sequence, a time, a type and a duration."""
        new = np.ones(len(self.times) + 1, dtype=bool)
        new[1:-1] = (self.times[1:] != self.times[:-1]) | (self.codes[1:] != self.codes[:-1])
        if self.durations is not None:
            new[1:-1] |= self.durations[1:] != self.durations[:-1]
        new[self.offsets] = True
        return self.only(new[:-1])

    def counts_of(self, codes: Codes) -> Floats:
        """Return the number of events of each of these types, shape (sequences, codes)."""
        column = np.full(self.n_types, len(codes))
        column[codes] = np.arange(len(codes))
        cells = owners(self.offsets) * (len(codes) + 1) + column[self.codes]
        counts = np.bincount(cells, minlength=len(self) * (len(codes) + 1))
        return counts.reshape(len(self), len(codes) + 1)[:, :-1].astype(np.float64)

    def likeliest(self) -> Self:
        """Give each event its most probable type."""
        if self.entries is None or self.shares is None:
            return self
        ranked = np.lexsort((-self.shares, owners(self.entries)))
        return replace(self, codes=self.codes[ranked[self.entries[:-1]]], entries=None, shares=None)

    def distinct(self) -> tuple[Self, Ints]:
        """Return the distinct sequences by first occurrence, and which of them each one is."""
        times = self.times + 0.0  # -0.0 becomes 0.0
        firsts, which = runs.distinct(self.offsets, [times, self.codes, *self._of_spells.values()])
        return self if len(firsts) == len(self) else self.take(firsts), which


def on_shared_codes(*cohorts: Cohort) -> tuple[tuple[str, ...], list[Sequences]]:
    """Return the types of all the cohorts, and each one's sequences.

    Ties follow the first cohort that has an order, which a patient taken from `Events` does too.
    With plain lists alone they follow the names.
    """
    read: list[Events | dtw.Lists] = []
    order: tuple[str, ...] = ()
    names: set[str] = set()
    for cohort in cohorts:
        if isinstance(cohort, Events):
            order = order or cohort.types
            names.update(cohort.types)
            read.append(cohort)
        else:
            lists, own_order = _read(cohort)
            order = order or own_order
            names.update(lists.names())
            read.append(lists)
    types = (*order, *sorted(names.difference(order)))
    return types, [
        Sequences.of(each if each.types == types else each.with_types(types))
        if isinstance(each, Events)
        else _coded(each, types)
        for each in read
    ]


def listed(sequence: Sequences, types: tuple[str, ...]) -> Timeline:
    """Return one sequence as a list of (event, time) and, for spells, (event, start, end)."""
    names = [types[code] for code in sequence.codes.tolist()]
    events: list[Any] = names
    if sequence.entries is not None and sequence.shares is not None:
        cuts, shares = sequence.entries.tolist(), sequence.shares.tolist()
        events = [
            dict(zip(names[first:end], shares[first:end], strict=True))
            for first, end in pairwise(cuts)
        ]
    lasting = sequence.durations
    ends = None if lasting is None else np.where(lasting > 0, sequence.times + lasting, np.nan)
    return Timeline.of(events, sequence.times, ends, types)


def _coded(lists: dtw.Lists, types: tuple[str, ...]) -> Sequences:
    offsets, times, codes, entries, shares, ends = lists.coded(types)
    durations = _durations(offsets, times, ends)
    return Sequences(len(types), offsets, times, codes, entries, shares, durations)


def _durations(offsets: Ints, times: Floats, ends: Floats | None) -> Floats | None:
    """Return None if no event lasts. One still going on lasts to its sequence's last time."""
    if ends is None:
        return None
    known = np.where(np.isfinite(ends), ends, times)
    if (ongoing := np.isinf(ends)).any():
        lengths = np.diff(offsets)
        last = np.maximum.reduceat(known, offsets[:-1][lengths > 0])
        known[ongoing] = last.repeat(lengths[lengths > 0])[ongoing]
    return known - times if (known > times).any() else None


def _read(cohort: Iterable[Listed]) -> tuple[dtw.Lists, tuple[str, ...]]:
    """Return the lists, and the tie order of the first that has one."""
    try:
        sequences = list(cohort)
        lists = dtw.Lists(sequences, _name_or_shares)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            "A sequence must be a list of (event, time) or (event, start, end), with finite "
            f"numeric times: {error}. Read tables and dates with read_events."
        ) from None
    for sequence in sequences:
        if isinstance(sequence, Timeline):
            return lists, sequence.types
    return lists, ()


def _name_or_shares(event: Any) -> str | dict[str, float]:
    if not isinstance(event, Mapping):
        return str(event)
    shares = {str(name): float(share) for name, share in event.items()}
    if not (math.isclose(sum(shares.values()), 1, abs_tol=1e-6) and min(shares.values()) >= 0):
        raise InputError(f"The probabilities {shares} must be 0 or more and add up to 1.")
    return shares


def thinned(sequences: Sequences, spared: int = SPARED) -> Sequences:
    """Return the sequences with those longer than `LONGEST` events cut down to about that.

    Events are taken evenly within each type. Unless `spared` is 0, the first event of each type
    stays too, and so do the `spared` events that follow the longest pauses in their type.
    """
    kept = np.ones(len(sequences.times), dtype=bool)
    for long in np.flatnonzero(sequences.lengths > LONGEST):
        rows = np.arange(sequences.offsets[long], sequences.offsets[long + 1])
        rows = rows[np.argsort(sequences.codes[rows], kind="stable")]
        kept[rows] = False
        kept[rows[np.arange(LONGEST) * len(rows) // LONGEST]] = True
        if spared:
            times, first = sequences.times[rows], np.diff(sequences.codes[rows], prepend=-1) != 0
            # As a rounded share of the span, so that the unit of time breaks no tie.
            pauses = (np.diff(times, prepend=0) / (np.ptp(times) or 1.0)).round(9)
            pauses[first] = 0
            kept[rows[first]] = True
            kept[rows[np.argsort(-pauses, kind="stable")[:spared]]] = True
    return sequences.only(kept)
