"""The contrasts between clusters in words that disclose no small count."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd

from decursus.pathways.landmarks import SMALLEST_SHOWN
from decursus.pathways.wording import duration_in_words

_NOTHING = "No single event sets it apart."
# Beside a cluster's strongest contrast, one below this fraction of it is not worth words.
_WORTH_SAYING = 0.4


def contrasts_in_words(table: pd.DataFrame, most: int = 3) -> "pd.Series[str]":
    """Return, by cluster, the `most` strongest rows of `distinguishing_events` as sentences.

    Each sentence brings in a new event. None rests on fewer than 5 patients, and a share that
    would give away a count from 1 to 4 is stated as a bound.
    """
    clusters = table["cluster"].astype("category").cat.categories
    usable: dict[Any, list[Any]] = {cluster: [] for cluster in clusters}
    for row in filter(_rests_on_enough, table.itertuples()):
        usable[row.cluster].append(row)
    words = [" ".join(islice(_sentences(rows), most)) or _NOTHING for rows in usable.values()]
    return pd.Series(words, clusters.rename("cluster"), name="contrasts")


def _sentences(rows: list[Any]) -> Iterator[str]:
    said: set[str] = set()
    for row in rows:
        events = {row.event, row.other_event} - {""}
        if not events <= said and row.strength >= _WORTH_SAYING * rows[0].strength:
            said |= events
            yield _sentence(row)


def share_in_words(patients: int, of: int, share: float) -> str:
    """Return the share, which may be weighted. A bound stands for 1 to 4 patients in it, or out."""
    # In a group this small, "not all" would leave only one count that fits the bound.
    if patients == 0 or patients == of > SMALLEST_SHOWN + 1:
        return "all" if patients else "none"
    # Where heavy patients carry the share past the bound, that moves to a multiple of 5%.
    if patients < SMALLEST_SHOWN:
        bound = math.ceil(100 * SMALLEST_SHOWN / of)
        return f"under {bound if 100 * share < bound else 5 * math.ceil(20 * share)}%"
    if of - patients < SMALLEST_SHOWN:
        bound = 100 * max(of - SMALLEST_SHOWN, SMALLEST_SHOWN - 1) // of
        return f"over {bound if 100 * share > bound else 5 * math.floor(20 * share)}%"
    rounded = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(rounded, rounded)


def values_in_words(row: Any) -> list[str]:
    """Return a contrast's `value` and `rest_value`."""
    if row.kind == "timing":
        unit = None if row.unit == "time" else row.unit
        return [duration_in_words(time, unit) for time in (row.value, row.rest_value)]
    sides = (row.patients, row.of, row.value), (row.rest_patients, row.rest_of, row.rest_value)
    return [share_in_words(*side) for side in sides]


def _rests_on_enough(row: Any) -> bool:
    if row.kind == "timing":
        return (
            min(row.patients, row.rest_patients) >= SMALLEST_SHOWN and row.value != row.rest_value
        )
    commoner = row.patients if row.effect > 0 else row.rest_patients
    return min(commoner, row.of, row.rest_of) >= SMALLEST_SHOWN


def _sentence(row: Any) -> str:
    own, rest = values_in_words(row)
    if row.kind == "timing":
        lead = "Later" if row.value > row.rest_value else "Earlier"
        return f"{lead} {row.contrast} (median at {own}, against {rest} elsewhere)."
    among = {"presence": "", "repeats": " of those with any", "order": " of those with both"}
    lead = "More" if row.effect > 0 else "Less"
    return f"{lead} often {row.contrast} ({own}{among[row.kind]}, against {rest} elsewhere)."
