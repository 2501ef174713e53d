"""A cohort of timed sequences, as flat arrays plus offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Codes, Floats, Ints, offsets_of, owners, take_runs


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Each patient's events, in order of time and, at one time, in the order of `types`.

    Patient `p` is `ids[p]` and owns rows `offsets[p]:offsets[p + 1]`, which may be none.
    """

    ids: "pd.Index[Any]"
    offsets: Ints
    codes: Codes
    times: Floats
    types: tuple[str, ...]
    time_unit: str | None = None
    """"days" where the times came from dates, None where they are the user's own numbers."""

    @classmethod
    def from_rows(
        cls, ids: "pd.Index[Any]", patients: Ints, codes: Codes, times: Floats, types: Sequence[str]
    ) -> Self:
        """Build from rows in any order. Types are ordered by mean time, frequency, then name."""
        order = np.lexsort((times, patients))
        offsets = offsets_of(np.bincount(patients, minlength=len(ids)))
        codes, times = codes[order], times[order]
        counts = np.bincount(codes, minlength=len(types))
        means = np.bincount(codes, times, len(types)) / np.maximum(counts, 1)
        ranked = sorted(range(len(types)), key=lambda c: (means[c], -counts[c], types[c]))
        return cls(ids, offsets, codes, times, tuple(types)).with_types([types[c] for c in ranked])

    @classmethod
    def from_sequences(cls, sequences: Iterable[Iterable[tuple[Any, float]]]) -> Self:
        """Build from plain lists of (event, time). Patients are numbered from 0."""
        lists = [list(sequence) for sequence in sequences]
        names = np.array([str(event) for events in lists for event, _ in events], dtype=object)
        times = np.array([time for events in lists for _, time in events], dtype=np.float64)
        codes, types = pd.factorize(names)
        patients = owners(offsets_of([len(events) for events in lists]))
        ids = pd.RangeIndex(len(lists), name="id")
        return cls.from_rows(ids, patients, codes.astype(np.int32), times, list(types))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, position: int) -> list[tuple[str, float]]:
        position = range(len(self))[position]
        rows = slice(self.offsets[position], self.offsets[position + 1])
        names = [self.types[code] for code in self.codes[rows]]
        return list(zip(names, self.times[rows].tolist(), strict=True))

    @property
    def lengths(self) -> Ints:
        """The number of events of each patient."""
        return np.diff(self.offsets)

    def take(self, positions: ArrayLike) -> Self:
        """Return the patients at these positions, with the same types and tie order."""
        chosen = np.arange(len(self))[np.asarray(positions)]
        rows, offsets = take_runs(self.offsets, chosen)
        codes, times = self.codes[rows], self.times[rows]
        return replace(self, ids=self.ids[chosen], offsets=offsets, codes=codes, times=times)

    def with_types(self, types: Sequence[str]) -> Self:
        """Code and order ties by `types`. Types that it lacks come after them, by name."""
        every = (*types, *sorted(set(self.types) - set(types)))
        rank = {name: code for code, name in enumerate(every)}
        codes = np.array([rank[name] for name in self.types], dtype=np.int32)[self.codes]
        order = np.lexsort((codes, self.times, owners(self.offsets)))
        return replace(self, codes=codes[order], types=every)

    def to_frame(self) -> pd.DataFrame:
        """Return the columns id, time and event."""
        event = pd.Categorical.from_codes(self.codes, pd.Index(self.types))
        return pd.DataFrame(
            {"id": self.ids.repeat(self.lengths), "time": self.times, "event": event}
        )
