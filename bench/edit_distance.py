"""The fastest peer of the clustering: RapidFuzz's Levenshtein distance, and Ward's linkage."""

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

import decursus as dc

PERIODS = 26


def periodic_states(events: dc.Events, length: float | None = None) -> pd.DataFrame:
    """Return a column for each period. A period's state is its rarest event.

    Without a `length`, the span of 98% of the events is cut into 26 periods.
    """
    rows = events.to_frame().astype({"event": str})
    times = rows["time"] if length else rows["time"].clip(*rows["time"].quantile([0.01, 0.99]))
    period = ((times - times.min()) // (length or np.ptp(times) / PERIODS)).astype(int)
    rows = rows.assign(period=period, common=rows.groupby("event")["id"].transform("size"))
    states = rows.sort_values("common").groupby(["id", "period"])["event"].first().unstack()
    return states.reindex(index=events.ids, columns=range(period.max() + 1)).fillna("none")


def as_words(sequences: list[list[str]]) -> list[str]:
    letters: dict[str, str] = {}
    return ["".join(letters.setdefault(x, chr(len(letters))) for x in each) for each in sequences]


def levenshtein_and_ward(words: list[str], k: int) -> np.ndarray:
    kind = np.min_scalar_type(max(map(len, words)))
    distances = cdist(words, words, scorer=Levenshtein.distance, dtype=kind, workers=1)
    return fcluster(linkage(squareform(distances, checks=False), "ward"), k, "maxclust")


def by_states_and_by_order(events: dc.Events, k: int) -> list[np.ndarray]:
    """Return the clusters of the states by period, and those of the events in order."""
    both = periodic_states(events).to_numpy().tolist(), [[x[0] for x in each] for each in events]
    return [levenshtein_and_ward(as_words(each), k) for each in both]
