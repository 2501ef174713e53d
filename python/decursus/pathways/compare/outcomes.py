"""When and how each patient's follow-up ended, checked against the cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus._wording import level_name
from decursus.data.events import Events
from decursus.data.follow_up import last_observed
from decursus.errors import InputError
from decursus.pathways.compare.inputs import level_order, lined_up

_MOST_CAUSES = 10
_DEATH = "Death"
_NO, _YES = ("0", "no", "false", "n"), ("1", "yes", "true", "y")
_CENSORING = ("0", "none", "censored", "censor", "alive", "event-free", "lost to follow-up")
_LONGEST_USUAL = 30 * 365


class Outcomes(NamedTuple):
    """The end of each patient's follow-up."""

    times: Floats
    """In the patient's own time. NaN is unknown."""
    causes: Ints
    """-1 is unknown, 0 censoring, 1 the outcome, and 2 or more an outcome that competes."""
    names: list[str]
    """The table's value for each cause from 1."""
    censoring: list[str]
    """Its values for censoring."""


def checked_landmark(cohort: Events, landmark: float | None) -> float:
    """Return the landmark, if the analysis can run at all: a check to make before clustering."""
    end = cohort.window[1]
    if landmark is None and np.isinf(end):
        raise InputError(
            "Survival is counted from the end of the window, and this cohort's has none. "
            "Give it one with --after (after= in Python)."
        )
    earliest = end if np.isfinite(end) else cohort.times.max(initial=0)
    if landmark is not None and not earliest <= landmark < np.inf:
        raise InputError(
            f"The landmark must be {earliest:g} or later, since the clusters rest on events up to "
            "then. For an earlier one, shorten the window with --after (after= in Python)."
        )
    return max(float(end if landmark is None else landmark), 0.0)


def checked_outcomes(
    cohort: Events,
    time: "pd.Series[Any]",
    event: "pd.Series[Any]",
    outcome: Any = None,
    censored: Sequence[Any] = (),
) -> Outcomes:
    """Return the outcomes in the cohort's order. The arguments are `survival_by_cluster`'s."""
    # The values are read from the whole table, as the cohort may lack one of them.
    column = event.iloc[:, -1] if isinstance(event, pd.DataFrame) else event
    ends, flags = (lined_up(each, cohort.ids).iloc[:, 0].infer_objects() for each in (time, event))
    values = sorted({level_name(each) for each in column.dropna().unique()}, key=level_order)
    names, censoring = _meanings(values, outcome, censored)
    cause_of = dict.fromkeys(censoring, 0) | {name: at for at, name in enumerate(names, 1)}
    codes, levels = pd.factorize(flags)
    causes = np.array([*(cause_of[_spelt(each, values)] for each in levels), -1])[codes]
    times, latest = _own_times(cohort, ends)
    # One who was censored by then has merely left the study, as registries' dates often differ.
    if (early := (latest < 0) & (causes > 0)).any():
        raise InputError(
            f"The follow-up of patient {cohort.ids[int(early.argmax())]} ends before their time 0, "
            f"at {times[early][0]:g}, with an outcome ({early.sum():,} in all). Correct the dates, "
            "or leave such patients out by giving their ends with --follow-up too."
        )
    # A column of dates of death alone would leave out every survivor.
    if (undated := np.isnan(times) & (causes == 0)).any() and not (causes[times > 0] == 0).any():
        raise InputError(
            f"Patient {cohort.ids[int(undated.argmax())]} is censored but has no time, like all "
            "the censored. Give each the last time at which they were followed."
        )
    # One whom the table follows up to a death that the events record was not censored by it.
    if (
        cohort.follow_up is not None
        and (dead := cohort.died & (causes == 0) & (latest >= cohort.follow_up)).any()
    ):
        names += [_DEATH] * (_DEATH not in names)
        causes[dead], times = names.index(_DEATH) + 1, np.where(dead, cohort.follow_up, times)
    return Outcomes(times, causes, names, censoring)


def _meanings(
    values: list[str], outcome: Any, censored: Sequence[Any]
) -> tuple[list[str], list[str]]:
    """Return the values that are outcomes, the chosen one first, and those that are censoring."""
    listed = ", ".join(map(repr, values[:_MOST_CAUSES]))
    if len(values) > _MOST_CAUSES:
        raise InputError(
            f"The column of outcomes holds {len(values):,} different values. Name one that tells "
            f"how follow-up ended, in up to {_MOST_CAUSES} ways, with --survival-event."
        )
    censoring = [_spelt(each, values) for each in censored]
    if outcome is None:
        flags = {each.lower() for each in values if each not in censoring} <= {*_NO, *_YES}
        if not flags and values != [str(at) for at in range(len(values))]:
            raise InputError(
                f"The outcomes are {listed}. Say which is the event with --outcome VALUE "
                "(outcome= in Python)."
            )
    first = _spelt(1 if outcome is None else outcome, values)
    # 0 is a way to say that nobody is censored.
    for each in censoring if outcome is None else (first, *censoring):
        if each not in values and (each != "0" or each == first):
            raise InputError(f"No patient has the outcome {each!r}. The outcomes are {listed}.")
    if first in censoring:
        raise InputError(f"{first!r} cannot be both the outcome and censoring.")
    others = [each for each in values if each != first]
    if not censoring:
        censoring = others if len(others) < 2 else [x for x in others if x.lower() in _CENSORING]
        if others and not censoring:
            raise InputError(
                f"The outcomes are {listed}. Say which mean censoring with --censored VALUE "
                "(censored= in Python), or give 0 if none does. The others then compete."
            )
    return [first, *(each for each in others if each not in censoring)], censoring


def _spelt(value: Any, values: list[str]) -> str:
    """Return the table's spelling of a value: in any case, and with 1 for yes and 0 for no."""
    name = level_name(value)
    alike = next((each for each in (_NO, _YES) if name.lower() in each), (name.lower(),))
    return name if name in values else next((x for x in values if x.lower() in alike), name)


def _own_times(cohort: Events, ends: "pd.Series[Any]") -> tuple[Floats, Floats]:
    """Return the times, and the latest that each can mean: a date alone covers its whole day."""
    everyone = np.arange(len(cohort))
    if pd.api.types.infer_dtype(ends) in ("date", "datetime", "datetime64"):
        dates = pd.to_datetime(ends, utc=True, cache=False).dt.tz_localize(None)
        times = cohort.to_times(everyone, dates)
        return times, last_observed(replace(cohort, follow_up=times))
    if ends.dtype.kind not in "iuf":
        raise InputError("Each end of follow-up must be a date or a number. Use read_covariates.")
    times = ends.to_numpy(np.float64, na_value=np.nan)
    times = np.where(np.isfinite(times), times, np.nan)
    if cohort.time_unit is None:
        times = cohort.to_times(everyone, times)
    elif (times > _LONGEST_USUAL).sum() > 0.95 * np.isfinite(times).sum():
        raise InputError(
            "Nearly every end of follow-up is over 30 years, if the numbers are days. If they are "
            "serial dates, give 'sas', 'stata' or 'r' to --date-format (date_format= in Python). "
            "Otherwise give them as dates."
        )
    return times, times
