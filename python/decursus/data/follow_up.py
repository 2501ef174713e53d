"""When each patient's follow-up ends."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats, Ints
from decursus.data.clock import DAY, Dates
from decursus.data.ids import match_ids

if TYPE_CHECKING:
    from decursus.data.events import Events

_ONE_DAY = np.timedelta64(DAY, "ms")
_OPEN = np.datetime64("9999-12-31", "ms")


def last_observed(events: "Events") -> Floats:
    """Return each patient's last time under follow-up. A date alone covers its whole day."""
    if events.follow_up is None:
        return np.full(len(events), np.nan)
    everyone = np.arange(len(events))
    ends = events.to_dates(everyone, events.follow_up)
    if ends.dtype.kind != "M":
        return events.follow_up
    last = ends + _ONE_DAY - np.timedelta64(1, "ms")
    return events.to_times(everyone, np.where(ends == ends.astype("datetime64[D]"), last, ends))


def ends_early(events: "Events") -> Bools:
    """Return whose follow-up is known to end before the window does."""
    end = events.window[1]
    return last_observed(events) < (end if np.isfinite(end) else -np.inf)


def with_observation(
    events: "Events", ids: "pd.Index[Any]", starts: Dates, ends: Dates
) -> "Events":
    """Set follow-up from spells of observation, joining those that overlap or touch."""
    ends = np.where(np.isnat(ends), _OPEN, ends)
    frame = pd.DataFrame({"patient": match_ids(events.ids, ids), "start": starts, "end": ends})
    frame = frame[frame["patient"] >= 0].sort_values(["patient", "start"])
    reached = frame.groupby("patient")["end"].cummax().groupby(frame["patient"]).shift()
    spell = (~(frame["start"] <= reached + _ONE_DAY)).cumsum()
    frame = frame.groupby(spell).agg({"patient": "first", "start": "min", "end": "max"})
    gapped = frame[frame["patient"].duplicated(keep=False)]
    spells = gapped[["start", "end"]].set_axis(events.ids[gapped["patient"].to_numpy()])
    last = frame.drop_duplicates("patient", keep="last")
    patients, follow_up = last["patient"].to_numpy(), np.full(len(events), np.nan)
    follow_up[patients] = _known(events, patients, last["end"].to_numpy())
    return replace(events, follow_up=follow_up, spells=spells if len(spells) else None)


def until_gap(events: "Events") -> "Events":
    """End follow-up with the spell of observation that holds time 0, or the last one before."""
    if events.spells is None or events.follow_up is None:
        return events
    patients = match_ids(events.ids, events.spells.index)
    spells, patients = events.spells[patients >= 0], patients[patients >= 0]
    begun = events.to_times(patients, spells["start"].to_numpy()) <= 0
    ends = pd.Series(spells["end"].to_numpy())
    ends = ends.where(begun).groupby(patients).max().fillna(ends.groupby(patients).min())
    follow_up = events.follow_up.copy()
    follow_up[ends.index] = _known(events, ends.index.to_numpy(), np.asarray(ends))
    return replace(events, follow_up=follow_up)


def _known(events: "Events", patients: Ints, ends: Dates) -> Floats:
    return np.where(ends < _OPEN, events.to_times(patients, ends), np.nan)
