"""Observed time: the stretches in which each patient's events would have been recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, take_runs
from decursus.data.clock import DAY


@dataclass(frozen=True, eq=False)
class Observed:
    """Patient `p` has the stretches `offsets[p]:offsets[p + 1]`: apart, in order, maybe none.

    Moments are on the source's clock, as `clock.moments` gives them, so a new time 0 leaves them
    as they are. Both limits are included, and an unknown one is infinite.
    """

    offsets: Ints
    starts: Floats
    ends: Floats
    died: Bools
    """Whether each patient's last stretch ends in death."""
    recorded: bool = False
    """Whether more is known than the deaths."""

    @classmethod
    def throughout(cls, patients: int) -> Self:
        """Return the observation of patients of whom nothing is known."""
        ends = np.full(patients, np.inf)
        return cls(np.arange(patients + 1), -ends, ends, np.zeros(patients, dtype=bool))

    @classmethod
    def from_rows(
        cls, count: int, patients: Ints, starts: Floats, ends: Floats, dated: bool
    ) -> Self:
        """Return the stretches of `count` patients, joining rows that overlap or touch."""
        order = np.lexsort((starts, patients))
        patients, starts = patients[order], starts[order]
        reached = np.asarray(pd.Series(ends[order]).groupby(patients).cummax(), np.float64)
        if dated:
            reach: Floats = day_start(reached) + DAY
        else:  # Whole numbers count days or years, so 11 follows on from 10.
            reach = reached + (reached == np.floor(reached))
        new = np.ones(len(order), dtype=bool)
        new[1:] = (patients[1:] != patients[:-1]) | (starts[1:] > reach[:-1])
        offsets = offsets_of(np.bincount(patients[new], minlength=count))
        return cls(offsets, starts[new], reached[np.roll(new, -1)], np.zeros(count, bool), True)

    @classmethod
    def concat(cls, pieces: Sequence[tuple[Self | None, int]]) -> Self | None:
        """Join pieces, each given with its number of patients. None is `throughout`."""
        if all(piece is None for piece, _ in pieces):
            return None
        every = [piece or cls.throughout(count) for piece, count in pieces]
        lengths, starts, ends, died = (
            np.concatenate([getattr(piece, name) for piece in every])
            for name in ("lengths", "starts", "ends", "died")
        )
        return cls(offsets_of(lengths), starts, ends, died, any(each.recorded for each in every))

    @property
    def lengths(self) -> Ints:
        """The number of stretches of each patient."""
        return np.diff(self.offsets)

    @property
    def first(self) -> Floats:
        """Each patient's first moment, or NaN if they have none."""
        return np.where(self.lengths > 0, np.append(self.starts, np.nan)[self.offsets[:-1]], np.nan)

    @property
    def last(self) -> Floats:
        """Each patient's last moment, or NaN if they have none."""
        return np.where(self.lengths > 0, np.append(np.nan, self.ends)[self.offsets[1:]], np.nan)

    def take(self, patients: Ints) -> Self:
        """Return the stretches of the patients at these positions."""
        rows, offsets = take_runs(self.offsets, patients)
        starts, ends = self.starts[rows], self.ends[rows]
        return replace(self, offsets=offsets, starts=starts, ends=ends, died=self.died[patients])

    def until(self, limits: Floats, deaths: bool = False) -> Self:
        """Return the stretches up to a moment for each patient. NaN sets no limit."""
        last, own = self.last, limits.repeat(self.lengths)
        rows = np.flatnonzero(~(self.starts > own))
        cut = replace(
            self,
            offsets=self.offsets if len(rows) == len(own) else rows.searchsorted(self.offsets),
            starts=self.starts[rows],
            ends=np.fmin(self.ends, own)[rows],
            died=self.died & ~(limits < last),
            recorded=self.recorded or not deaths,
        )
        # Whoever died after leaving the data is censored when they left.
        return replace(cut, died=cut.died | (cut.last == limits)) if deaths else cut


def day_start(ends: Floats) -> Floats:
    """Return the midnight of the ends that cover a whole day, and other ends as they are."""
    return np.where(np.floor((ends + 1) / DAY) * DAY == ends + 1, ends + 1 - DAY, ends)


def day_end(moments: Floats) -> Floats:
    """Return the last millisecond of the dates that have no clock time, and others as they are."""
    return np.where(np.floor(moments / DAY) * DAY == moments, moments + DAY - 1, moments)


def stretch_reaching(offsets: Ints, ends: Floats, patients: Ints, times: Floats) -> Ints:
    """Return for each time the patient's first stretch that does not end before it, or -1."""
    found = offsets[patients]
    if (several := np.flatnonzero(np.diff(offsets)[patients] > 1)).size:
        wanted = _pairs(patients[several], times[several])
        found[several] = np.searchsorted(_pairs(owners(offsets), ends), wanted)
    reaches = (found < offsets[patients + 1]) & (np.append(ends, np.nan)[found] >= times)
    return np.where(reaches, found, -1)


def _pairs(patients: Ints, times: Floats) -> NDArray[Any]:
    """Return keys that sort by patient and then by time, as complex numbers do."""
    keys = patients.astype(np.complex128)
    keys.imag = times
    return keys
