"""Each kind of label as spans of periods in which a patient was well or ill."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats
from decursus.data.labels import EPISODE_COLUMNS, ONSET_COLUMNS, Labels

FIX = "Correct the labels."


@dataclass(frozen=True)
class Span:
    """The chosen rows of the labels each give `state` to the periods from `first` to `last`."""

    state: int
    rows: Bools
    first: Floats | float
    last: Floats | float


def label_spans(
    labels: Labels, at: dict[str, Floats], nearest: tuple[Floats, Floats], onset: bool
) -> list[Span]:
    """Return the spans of the rows that name no period. Where they overlap, 1 wins.

    `at` holds the period of each time, and `nearest` the patient's periods around the date.
    """
    free = ~labels.by_period
    no, yes = free & (labels.states == 0), free & (labels.states == 1)
    # A chart shows nothing after the last visit, so a later date of review stands for that visit.
    seen, had_it = nearest
    if labels.has_episodes:
        episodes = labels.given("start")
        return [
            Span(0, no | episodes, -np.inf, seen),
            Span(1, episodes, at["start"], np.where(labels.given("end"), at["end"], seen)),
        ]
    if not onset:
        return [Span(0, no, at["date"], at["date"]), Span(1, yes, at["date"], at["date"])]
    if not labels.has_onsets:
        # One period each: carrying a 0 back but not a 1 would bias the labelled periods.
        return [Span(0, no, seen, seen), Span(1, yes, had_it, had_it)]
    earliest, latest = (np.fmin(at["onset"], at[name]) for name in ("onset_from", "onset_to"))
    began = labels.given(*ONSET_COLUMNS)
    return [
        Span(0, no, -np.inf, seen),
        Span(0, ~np.isnan(earliest), -np.inf, earliest - 1),
        Span(1, ~np.isnan(latest), latest, np.inf),
        Span(1, (yes | began) & np.isnan(latest) & ~(earliest > had_it), had_it, had_it),
    ]


def check_consistent(labels: Labels, onset: bool) -> None:
    """Refuse rows that contradict themselves or each other, however long the periods are."""
    blank = np.full(len(labels.patients), np.nan)
    time = {name: _numbers(times) for name, times in labels.times.items()}
    free = ~labels.by_period
    no, yes = free & (labels.states == 0), free & (labels.states == 1)
    date = np.nan_to_num(time.get("date", blank), nan=np.inf)
    dated = labels.given(*ONSET_COLUMNS, *EPISODE_COLUMNS)
    labels.refuse(no & dated, f"a row of {{}} has the label 0 and a time when it began. {FIX}")
    labels.refuse(dated & ~free, f"a row of {{}} has both a period and a time when it began. {FIX}")

    if labels.has_episodes:
        start, end = time["start"], time["end"]
        undated = np.isnan(start) & (yes | ~np.isnan(end))
        labels.refuse(undated, "an episode of {} has no start. Fill it in or remove the patient.")
        labels.refuse(end < start, f"an episode of {{}} ends before it starts. {FIX}")
        ill_from, well_before = start, blank
    elif onset:
        exact, earliest, latest = (time.get(name, blank) for name in ONSET_COLUMNS)
        ill_from = np.fmin(np.fmin(exact, latest), np.where(yes | dated, date, np.nan))
        well_before = np.fmax(exact, earliest)
    else:
        order = np.lexsort((date, labels.patients, ~(no | yes)))[: (no | yes).sum()]
        same = [values[order][1:] == values[order][:-1] for values in (labels.patients, date, no)]
        both = np.isin(np.arange(len(no)), order[1:][same[0] & same[1] & ~same[2]])
        labels.refuse(both, f"there are both labels on one date for {{}}. {FIX}")
        return

    ill = np.full(len(labels.ids), np.nan)
    np.fmin.at(ill, labels.patients, ill_from)
    ill = ill[labels.patients]
    labels.refuse(
        (well_before > ill) | (no & (date >= ill)),
        "the labels of {} contradict each other: they give the condition at a time when it had "
        "not yet begun. Correct them or, if it comes and goes, give labels by period or episodes.",
    )


def _numbers(times: NDArray[Any]) -> Floats:
    if times.dtype.kind == "M":
        return (times - np.datetime64("1970")) / np.timedelta64(1, "ms")
    return times
