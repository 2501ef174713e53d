"""The contrasts between clusters in words that disclose no small count."""

import math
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
    words = {}
    for cluster, rows in table.groupby("cluster", observed=False):
        sentences: list[str] = []
        said: set[str] = set()
        usable: list[Any] = [row for row in rows.itertuples() if _rests_on_enough(row)]
        for row in usable:
            events = {row.event, row.other_event} - {""}
            if not events <= said and row.strength >= _WORTH_SAYING * usable[0].strength:
                said |= events
                sentences.append(_timing(row) if row.kind == "timing" else _share(row))
        words[cluster] = " ".join(sentences[:most]) or _NOTHING
    return pd.Series(words, name="contrasts").rename_axis("cluster")


def share_in_words(patients: int, of: int) -> str:
    """Return a percentage or, where it or its complement is of 1 to 4 patients, a bound."""
    # In a group this small, "not all" would leave only one count that fits the bound.
    if patients == 0 or patients == of > SMALLEST_SHOWN + 1:
        return "all" if patients else "none"
    if patients < SMALLEST_SHOWN:
        return f"under {math.ceil(100 * SMALLEST_SHOWN / of)}%"
    if of - patients < SMALLEST_SHOWN:
        return f"over {100 * max(of - SMALLEST_SHOWN, SMALLEST_SHOWN - 1) // of}%"
    rounded = f"{patients / of:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(rounded, rounded)


def _rests_on_enough(row: Any) -> bool:
    if row.kind == "timing":
        return (
            min(row.patients, row.rest_patients) >= SMALLEST_SHOWN and row.value != row.rest_value
        )
    commoner = row.patients if row.effect > 0 else row.rest_patients
    return min(commoner, row.of, row.rest_of) >= SMALLEST_SHOWN


def _share(row: Any) -> str:
    own, rest = share_in_words(row.patients, row.of), share_in_words(row.rest_patients, row.rest_of)
    among = {"presence": "", "repeats": " of those with any", "order": " of those with both"}
    lead = "More" if row.effect > 0 else "Less"
    return f"{lead} often {row.contrast} ({own}{among[row.kind]}, against {rest} elsewhere)."


def _timing(row: Any) -> str:
    unit = None if row.unit == "time" else row.unit
    own, rest = (duration_in_words(time + 0.0, unit) for time in (row.value, row.rest_value))
    lead = "Later" if row.value > row.rest_value else "Earlier"
    return f"{lead} {row.contrast} (median at {own}, against {rest} elsewhere)."
