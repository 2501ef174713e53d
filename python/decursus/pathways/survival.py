"""Survival by cluster, from a landmark, through lifelines."""

import warnings
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats
from decursus.data.events import Events
from decursus.data.follow_up import last_observed
from decursus.errors import InputError
from decursus.pathways.covariates import lined_up
from decursus.pathways.labels import Labels, coded_labels

_RATIOS = {
    "exp(coef)": "hazard_ratio",
    "exp(coef) lower 95%": "hazard_ratio_low",
    "exp(coef) upper 95%": "hazard_ratio_high",
    "p": "p_value",
}


@dataclass(frozen=True, eq=False)
class Survival:
    """Survival among the patients still followed at the `landmark`. Times count from it."""

    landmark: float
    time_unit: str | None
    summary: pd.DataFrame
    """By `cluster`: its `patients`, those with an `unknown` outcome, those whose follow-up
    `ended_before` or at the landmark, those `at_risk` after it, their `events` and `median`
    survival, and the unadjusted `hazard_ratio`, with `hazard_ratio_low`, `hazard_ratio_high` and
    `p_value`, against the first cluster that has events."""
    curves: pd.DataFrame
    """Kaplan-Meier: `cluster`, `time`, `survival`, its 95% `low` and `high`, and `at_risk`."""
    p_value: float
    """Of the log-rank test that all clusters survive alike."""

    def _repr_html_(self) -> str:
        return self.summary.to_html()


def survival_by_cluster(
    cohort: Events,
    labels: Labels,
    time: "pd.Series[Any]",
    event: "pd.Series[Any]",
    *,
    landmark: float | None = None,
) -> Survival:
    """Compare the clusters' survival after the end of the window.

    By id, `time` is when follow-up ended and `event` is whether it ended in the outcome (1) or
    was censored (0). `time` is on the clock of the source's events; where those were dates it
    may also be days since time 0.

    A patient must live through a pathway to be in its cluster, so only those followed beyond the
    `landmark` count. It is the end of the window unless a later one is given.
    """
    landmark = checked_landmark(cohort, landmark)
    clusters, names = coded_labels(labels, cohort.ids)
    times, events = checked_outcomes(cohort, time, event)
    known = ~np.isnan(times + events)
    at_risk = known & (times > landmark)
    data = pd.DataFrame({"cluster": clusters, "time": times - landmark, "event": events})[at_risk]
    counted = {
        "patients": np.ones_like(known),
        "unknown": ~known,
        "ended_before": known & ~at_risk,
        "at_risk": at_risk,
        "events": at_risk & (events == 1),
    }
    summary = pd.DataFrame(counted).groupby(clusters).sum()
    if data.empty:
        raise InputError(
            f"No patient is followed beyond the landmark at {landmark:g}. Shorten the window."
        )
    curves, summary["median"] = _curves(data)
    curves["cluster"] = names[curves["cluster"].to_numpy()]
    summary = summary.join(_hazard_ratios(data)).set_axis(names)
    return Survival(landmark, cohort.time_unit, summary, curves, _log_rank(data))


def checked_landmark(cohort: Events, landmark: float | None) -> float:
    """Return the landmark, if the analysis can run at all: a check to make before clustering."""
    if find_spec("lifelines") is None:
        raise InputError("Survival analysis needs lifelines: pip install lifelines.")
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
    cohort: Events, time: "pd.Series[Any]", event: "pd.Series[Any]"
) -> tuple[Floats, Floats]:
    """Return each patient's own time at the end of follow-up, and 1 or 0. NaN is unknown."""
    ends, flags = (lined_up(each, cohort.ids).iloc[:, 0].infer_objects() for each in (time, event))
    events = pd.to_numeric(flags.astype(object), errors="coerce").to_numpy(np.float64)
    if (wrong := flags.notna() & ~np.isin(events, (0, 1))).any():
        raise InputError(
            f"Patient {wrong.idxmax()} has the outcome {flags[wrong].astype(str).iloc[0]!r}. "
            "Give 1 or yes for the event, and 0 or no for censoring."
        )
    times, latest = _own_times(cohort, ends)
    if (early := latest < 0).any():
        raise InputError(
            f"The follow-up of patient {cohort.ids[int(early.argmax())]} ends before their time 0, "
            f"at {times[early][0]:g}. Correct the date or leave the patient out."
        )
    # A column of dates of death alone would leave out every survivor.
    if (undated := np.isnan(times) & (events == 0)).any() and not (events[times > 0] == 0).any():
        raise InputError(
            f"Patient {cohort.ids[int(undated.argmax())]} is censored but has no time, like all "
            "the censored. Give each the last time at which they were followed."
        )
    return times, events


def _own_times(cohort: Events, ends: "pd.Series[Any]") -> tuple[Floats, Floats]:
    """Return the times, and the latest that each can mean: a date alone covers its whole day."""
    everyone = np.arange(len(cohort))
    if pd.api.types.infer_dtype(ends) in ("date", "datetime", "datetime64"):
        times = cohort.to_times(everyone, pd.to_datetime(ends, utc=True).dt.tz_localize(None))
        return times, last_observed(replace(cohort, follow_up=times))
    if ends.dtype.kind not in "iuf":
        raise InputError("Each end of follow-up must be a date or a number. Use read_covariates.")
    times = ends.to_numpy(np.float64, na_value=np.nan)
    times = np.where(np.isfinite(times), times, np.nan)
    if cohort.time_unit is None:
        times = cohort.to_times(everyone, times)
    return times, times


def _curves(data: pd.DataFrame) -> "tuple[pd.DataFrame, pd.Series[float]]":
    from lifelines import KaplanMeierFitter

    curves, medians = [], {}
    for cluster, own in data.groupby("cluster"):
        fitted = KaplanMeierFitter().fit(own["time"], own["event"])
        low, high = fitted.confidence_interval_.to_numpy().T
        columns = {"cluster": cluster, "time": fitted.timeline}
        columns |= {"survival": fitted.survival_function_.to_numpy()[:, 0], "low": low}
        columns |= {"high": high, "at_risk": fitted.event_table["at_risk"].to_numpy(np.int64)}
        curves.append(pd.DataFrame(columns))
        medians[cluster] = fitted.median_survival_time_
    return pd.concat(curves, ignore_index=True), pd.Series(medians).replace(np.inf, np.nan)


def _hazard_ratios(data: pd.DataFrame) -> pd.DataFrame:
    """Fit Cox's model. A cluster with no event has no finite ratio, and is left blank."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError, ConvergenceWarning

    eventful = np.unique(data.loc[data["event"] == 1, "cluster"])
    ratios = pd.DataFrame(np.nan, eventful, list(_RATIOS.values()))
    if len(eventful) < 2:
        return ratios
    data = data[data["cluster"].isin(eventful)]
    design = data[["time", "event"]].assign(
        **{f"is {each}": (data["cluster"] == each).astype(float) for each in eventful[1:]}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            fitted = CoxPHFitter().fit(design, "time", "event").summary
        except ConvergenceError:
            return ratios
    ratios.iloc[1:] = fitted[list(_RATIOS)].to_numpy()
    # Where all of one cluster's events come before the others', the estimate runs to infinity.
    ratios.loc[eventful[1:][fitted["se(coef)"].to_numpy() > 10]] = np.nan
    ratios.iloc[0, 0] = 1.0
    return ratios


def _log_rank(data: pd.DataFrame) -> float:
    from lifelines.statistics import multivariate_logrank_test

    if data["cluster"].nunique() < 2 or not data["event"].any():
        return np.nan
    return float(multivariate_logrank_test(data["time"], data["cluster"], data["event"]).p_value)
