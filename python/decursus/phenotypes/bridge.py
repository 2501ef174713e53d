"""Predicted onsets and relapses as dated events, around which pathways can be clustered."""

from dataclasses import replace

import numpy as np
import pandas as pd

from decursus._arrays import owners
from decursus.data.events import Events
from decursus.data.ids import match_ids
from decursus.data.labels import name_patients
from decursus.data.periods import Periods
from decursus.errors import InputError


def dated_events(
    periods: Periods,
    patients: pd.DataFrame,
    episodes: pd.DataFrame | None,
    names: tuple[str, str] = ("onset", "relapse"),
) -> pd.DataFrame:
    """Return `id`, `time` and `event`, from the tables `SAMGEP.patients` and `.episodes`."""
    onsets = patients["onset"].to_numpy(np.float64, na_value=np.nan)
    cases = np.flatnonzero(~np.isnan(onsets))
    whose = starts = cases[:0]
    if episodes is not None:
        whose = periods.ids.get_indexer(pd.Index(episodes["id"]))
        starts = episodes["start"].to_numpy()
    again = (np.diff(whose, prepend=-1) == 0) & (starts > onsets[whose])
    positions, numbers = np.append(cases, whose[again]), np.append(onsets[cases], starts[again])
    order = np.lexsort((numbers, positions))
    ids = periods.ids[positions[order]]
    return pd.DataFrame(
        {
            "id": ids,
            "time": periods.start_times(ids, numbers[order]),
            "event": np.repeat(names, [len(cases), again.sum()])[order],
        }
    )


def with_events(events: Events, added: pd.DataFrame) -> Events:
    """Return the events with those of a table from `dated_events` among them."""
    if not isinstance(events, Events):
        raise InputError("add_events takes Events first. Get them with read_events.")
    codes, types = added["event"].factorize()
    if taken := sorted(set(types) & set(events.types)):
        raise InputError(
            f"The events already have a type {taken[0]!r}. "
            "Give other names with onset= and relapse=."
        )
    positions = match_ids(events.ids, added["id"])
    if (absent := positions < 0).any():
        raise InputError(
            f"The events lack {name_patients(pd.Index(added['id'][absent].unique()))}. "
            "Give the events from which the periods were made."
        )
    merged = Events.from_rows(
        events.ids,
        np.append(owners(events.offsets), positions),
        np.append(events.codes, len(events.types) + codes).astype(np.int32),
        np.append(events.times, events.to_times(positions, added["time"].to_numpy())),
        (*events.types, *types),
    )
    return replace(
        events, offsets=merged.offsets, codes=merged.codes, times=merged.times, types=merged.types
    )
