"""What chart review found, as it was written down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints
from decursus.data.ids import merge_ids
from decursus.errors import InputError

ONSET_COLUMNS = ("onset", "onset_from", "onset_to")
EPISODE_COLUMNS = ("start", "end")


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Rows that each say something of one patient. Blanks are NaN, NaT or -1."""

    name: str
    ids: "pd.Index[Any]"
    patients: Ints
    states: NDArray[np.int8]
    """The label column."""
    periods: Floats
    times: dict[str, NDArray[Any]]
    """Those of date, onset, onset_from, onset_to, start, end and (as dates) period that it has."""
    weights: Floats
    """The sampling weight, or 1 / the probability with which the patient was drawn."""
    rounds: Floats
    """The round of review, or 0."""

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """Join several tables, such as the sheets of several rounds."""
        name = " and ".join(dict.fromkeys(table.name for table in tables))
        if any(t.has_onsets for t in tables) and any(t.has_episodes for t in tables):
            raise InputError(f"{name} hold both onsets and episodes. Keep one kind.")
        patients, ids = merge_ids([(t.patients.astype(np.int32), t.ids) for t in tables])
        times = {}
        for key in dict.fromkeys(key for table in tables for key in table.times):
            filled = [t.times[key] if t.given(key).any() else None for t in tables]
            kinds = {column.dtype for column in filled if column is not None} or {np.dtype(float)}
            if len(kinds) > 1:
                raise InputError(f"{name}: {key!r} holds both dates and numbers. Use one kind.")
            [kind] = kinds
            times[key] = np.concatenate(
                [
                    np.full(len(table.patients), None).astype(kind) if column is None else column
                    for table, column in zip(tables, filled, strict=True)
                ]
            )
        states, periods, weights, rounds = (
            np.concatenate([getattr(table, field) for table in tables])
            for field in ("states", "periods", "weights", "rounds")
        )
        return cls(name, ids, patients.astype(np.int64), states, periods, times, weights, rounds)

    def __repr__(self) -> str:
        return f"Labels({len(self.ids):,} patients, {len(self.patients):,} rows)"

    @property
    def by_period(self) -> Bools:
        """Whether each row names one period."""
        return ~np.isnan(self.periods) | self.given("period")

    @property
    def reviewed(self) -> Bools:
        """Whether each row says anything of the condition."""
        return (self.states >= 0) | self.given(*ONSET_COLUMNS, *EPISODE_COLUMNS)

    @property
    def has_onsets(self) -> bool:
        return not self.times.keys().isdisjoint(ONSET_COLUMNS)

    @property
    def has_episodes(self) -> bool:
        return "start" in self.times

    @property
    def implies_onset(self) -> bool:
        """Whether these labels make sense only for a condition that never ends."""
        statuses = ~self.by_period & (self.states >= 0)
        if self.has_onsets or self.has_episodes or not statuses.any():
            return self.has_onsets
        undated = statuses & ~self.given("date")
        return bool(undated.any() or np.bincount(self.patients[statuses]).max() == 1)

    def given(self, *columns: str) -> Bools:
        """Return which rows have a time in any of these columns."""
        filled = [~np.isnan(self.times[name]) for name in columns if name in self.times]
        return np.any([np.zeros(len(self.patients), dtype=bool), *filled], axis=0)

    def filter(self, keep: Bools) -> Self:
        """Return the rows where `keep` holds."""
        return replace(
            self,
            patients=self.patients[keep],
            states=self.states[keep],
            periods=self.periods[keep],
            times={name: times[keep] for name, times in self.times.items()},
            weights=self.weights[keep],
            rounds=self.rounds[keep],
        )

    def refuse(self, bad: Bools, problem: str) -> None:
        """Raise an error that names the patients of the bad rows, who stand for `{}`."""
        if bad.any():
            patients = name_patients(self.ids[np.unique(self.patients[bad])])
            raise InputError(f"{self.name}: {problem.replace('{}', patients)}")


def name_patients(ids: "pd.Index[Any]") -> str:
    """Return "patient 4" or "patients 4, 7, 9, 12, 15 and 20 more"."""
    shown = ", ".join(map(str, ids[:5]))
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return f"patient{'s' * (len(ids) > 1)} {shown}{more}"
