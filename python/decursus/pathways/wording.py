"""Pathways and views in plain words."""

from itertools import groupby

import numpy as np
import pandas as pd

from decursus.pathways.views import View, views_see

_REPEATS = "how often events recur"
_SEES = {
    "timing": "the timing of each type of event",
    "order": "the order of their events",
    "both": "both the timing and the order of their events",
}


def pathway_in_words(steps: pd.DataFrame) -> str:
    """Return an average's events in order, with runs of one type counted."""
    runs = [(name, len(list(run))) for name, run in groupby(steps.drop_duplicates("step")["event"])]
    words = [name if length == 1 else f"{name} x{length}" for name, length in runs]
    return " > ".join(words) or "no event that most patients share at one time"


def timed_pathway_in_words(steps: pd.DataFrame) -> str:
    """Return an average's events in order, each with its time."""
    likeliest = steps.drop_duplicates("step")
    times = [duration_in_words(time, None) for time in likeliest["time"]]
    return " > ".join(map("{} at {}".format, likeliest["event"], times))


def view_in_words(views: tuple[View, ...], unit: str | None) -> tuple[str, str]:
    """Return what the views see together, as a word and as a sentence."""
    timed = [view for view in views if view.sees != "repeats"]
    if not timed:
        return "repeats", f"Patients were compared by {_REPEATS}."
    sees, also = (
        views_see(views),
        f" {_REPEATS.capitalize()} counted too." * (len(timed) < len(views)),
    )
    fixed = sorted({view.finest_scale for view in timed if view.knee is None})
    scales = [duration_in_words(scale, unit) for scale in fixed]
    clauses = [f"a time scale of {' and of '.join(scales)}"] if scales else []
    if growing := [view.finest_scale for view in views if view.knee is not None]:
        start = duration_in_words(growing[0], unit)
        clauses.append(f"a time scale that is {start} at time 0 and grows away from it")
    return sees, f"Patients were compared by {_SEES[sees]}, at {', and at '.join(clauses)}.{also}"


def duration_in_words(length: float, unit: str | None) -> str:
    """Return a length of time to three digits; under a day, in hours or minutes."""
    if unit == "days" and 0 < abs(length) < 1:
        length, unit = (
            (length * 24, "hours") if abs(length) >= 1 / 24 else (length * 1440, "minutes")
        )
    digits = np.format_float_positional(length + 0.0, 3, fractional=False, trim="-")
    return f"{digits} {unit.removesuffix('s') if digits == '1' else unit}" if unit else digits
