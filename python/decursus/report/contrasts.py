"""What sets the clusters apart, as a report may say it."""

from typing import Any

import numpy as np
import pandas as pd

from decursus.pathways.contrast_words import share_in_words
from decursus.pathways.contrasts import distinguishing_events
from decursus.pathways.wording import duration_in_words
from decursus.report.digest import Digest, spaced
from decursus.report.disclosure import SMALLEST_SHOWN, as_stated, is_small

_EVENTS_COMPARED = 1_000_000
_ROWS = 6
# A whole percentage of more patients than this no longer tells one small count from another.
_TELLING = 500


def safe_contrasts(digest: Digest) -> pd.DataFrame | None:
    """Return `distinguishing_events` among the clusters that are shown, if they are several."""
    if len(digest.sizes) < 2:
        return None
    cohort, labels = digest.cohort, digest.model.labels_
    share = min(_EVENTS_COMPARED / max(len(cohort.codes), 1), 1)
    chosen = np.concatenate(
        [
            spaced(np.flatnonzero(labels == cluster), max(int(size * share), 200))
            for cluster, size in digest.sizes.items()
        ]
    )
    table = distinguishing_events(cohort.take(chosen), labels[chosen], top=_ROWS)
    timed = table["kind"] == "timing"
    needed = table[["of", "rest_of"]].min(axis=1)
    needed = needed.mask(timed, table[["patients", "rest_patients"]].min(axis=1))
    table = table[needed >= SMALLEST_SHOWN]
    if len(digest.sizes) > 2:
        table = table.drop([row for _, rows in table.groupby("contrast") for row in _telling(rows)])
    return table.assign(
        patients=list(map(as_stated, table["patients"], table["of"])),
        rest_patients=list(map(as_stated, table["rest_patients"], table["rest_of"])),
    )


def _telling(rows: Any) -> list[int]:
    """Return the rows to drop, where one contrast's rows together would yield a small count."""
    if len(rows) < 2 or rows["kind"].iloc[0] == "timing" or rows["rest_of"].min() > _TELLING:
        return []
    first = rows.iloc[0]
    having = np.append(rows["patients"], first["rest_patients"] - rows["patients"].iloc[1:].sum())
    among = np.append(rows["of"], first["rest_of"] - rows["of"].iloc[1:].sum())
    if not is_small([having, among - having]).any():
        return []
    return list(rows.index.drop(rows["strength"].idxmax()))


def headline(rows: pd.DataFrame) -> list[str]:
    """Return a cluster's two strongest contrasts of different events, in a few words each."""
    phrases: dict[str, str] = {}
    # What a cluster has names it better than what it lacks.
    lacks = (rows["effect"] < 0) & (rows["kind"] != "timing")
    merit = rows["strength"] * np.where(lacks, 0.7, 1)
    ranked: Any = rows[merit >= 0.5 * merit.max()].assign(merit=merit)
    for row in ranked.sort_values("merit", ascending=False, kind="stable").itertuples():
        phrases.setdefault(row.event, _phrase(row))
    return list(phrases.values())[:2]


def _phrase(row: Any) -> str:
    more = row.effect > 0
    if row.kind == "timing":
        # Before time 0, "earlier" is easily misread as "quicker".
        if max(row.value, row.rest_value) < 0:
            return f"{row.event} {'closer to' if more else 'longer before'} time 0"
        return f"{'later' if more else 'earlier'} {row.contrast}"
    if row.kind == "repeats":
        return f"{'repeated' if more else 'fewer repeats of'} {row.event}"
    return row.contrast if row.kind == "order" else f"{'more' if more else 'less'} {row.event}"


def contrast_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one cluster's contrasts as text."""
    what = {
        "presence": "Has {}",
        "repeats": "{}, among those with any",
        "order": "{}, among those with both",
        "timing": "Median time of {}",
    }

    def cells(row: Any) -> tuple[str, ...]:
        if row.kind == "timing":
            unit = None if row.unit == "time" else row.unit
            values = [duration_in_words(time + 0.0, unit) for time in (row.value, row.rest_value)]
        else:
            pairs = (row.patients, row.of), (row.rest_patients, row.rest_of)
            values = [share_in_words(*pair) for pair in pairs]
        return what[row.kind].format(row.contrast), *values

    columns = ["What sets it apart", "This cluster", "Other clusters"]
    return pd.DataFrame([cells(row) for row in rows.itertuples()], columns=columns)
