"""Outcomes by cluster: Kaplan-Meier and Aalen-Johansen curves, with the tests of cox.py."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Floats, Ints, sums_by
from decursus._parallel import one_blas_thread
from decursus._stats import from_then_on, ratio
from decursus.data.events import Events
from decursus.errors import InputError
from decursus.pathways.compare.cox import cox_regression, log_rank
from decursus.pathways.compare.inputs import (
    ClusterLabels,
    Covariates,
    coded_labels,
    keyed,
    lined_up,
    position_of,
    relative_weights,
)
from decursus.pathways.compare.outcomes import checked_landmark, checked_outcomes
from decursus.pathways.compare.regression import Z_95, design_matrix, terms_of, wald_columns

_MOST_TIMES = 6
_YEAR = 365.25
_FLAGS = ("yes", "no")
_ROUND_STEPS = {
    "days": (1, 2, 7, 14, 30, 60, 90, *(years * _YEAR for years in (0.5, 1, 2, 5, 10))),
    "months": (1, 2, 3, 6, 12, 24, 60, 120),
    "hours": (1, 2, 6, 12, 24, 48),
}
_ESTIMATES = [
    *("survival", "low", "high"),
    *("cumulative_incidence", "cumulative_incidence_low", "cumulative_incidence_high"),
]


@dataclass(frozen=True, eq=False)
class Survival:
    """An outcome among the patients still followed at the landmark. Times count from it.

    Attributes
    ----------
    summary : DataFrame
        By `cluster`: its `patients`, those with an `unknown` outcome, those whose follow-up
        `ended_before` or at the landmark, those `at_risk` after it, their `events` and the `median`
        time to one, and the `hazard_ratio`, with `hazard_ratio_low`, `hazard_ratio_high` and
        `p_value`. Adjusting adds the same four with `adjusted_` in front, and the
        `adjusted_patients` and `adjusted_events` of that regression. Where other outcomes compete,
        there are `competing_events`, and the ratios are cause-specific.
    curves : DataFrame
        For each `cluster` and `time`: the Kaplan-Meier `survival` free of every outcome, with its
        95% `low` and `high`; the patients `at_risk`, their `events` and `competing_events`; and the
        Aalen-Johansen `cumulative_incidence`, with `_low` and `_high`.
    at_times : DataFrame
        The same columns at fixed times, with the events so far.
    p_value : float
        Of the log-rank test that all clusters have one hazard.
    reference : cluster or None
        The cluster that the ratios compare with. None if no cluster has an event.
    outcome : str
        The value that was taken for the event.
    title : str
        The same for a reader: a bare number or flag comes with its column, as in "cause = 1".
    censoring : tuple of str
        The values that were taken for censoring.
    competing : tuple of Survival
        The same analysis of each outcome that competes.
    adjusted_for : tuple of str
        The covariates of the adjusted ratios.
    landmark : float
    time_unit : str or None
    weighted : bool
        Whether the patients had unequal weights.
    """

    landmark: float
    time_unit: str | None
    summary: pd.DataFrame
    curves: pd.DataFrame
    p_value: float
    weighted: bool
    at_times: pd.DataFrame
    reference: Any
    outcome: str
    title: str
    censoring: tuple[str, ...]
    adjusted_for: tuple[str, ...]
    competing: tuple["Survival", ...] = ()

    def _repr_html_(self) -> str:
        return self.summary.to_html()


def survival_by_cluster(
    cohort: Events,
    labels: ClusterLabels,
    time: "pd.Series[Any]",
    event: "pd.Series[Any]",
    *,
    landmark: float | None = None,
    outcome: Any = None,
    censored: Sequence[Any] = (),
    adjust: "Covariates | None" = None,
    reference: Any = None,
    times: Sequence[float] = (),
    unit: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> Survival:
    """Compare the clusters' outcomes after the end of the window.

    A patient must live through a pathway to be in its cluster, so only those followed beyond the
    landmark count.

    Parameters
    ----------
    cohort : Events
        The patients.
    labels : array-like or Series
        Each patient's cluster, in the cohort's order or by id.
    time : Series
        By id, when follow-up ended, on the clock of the source's events. Where those were dates,
        it may also be days since time 0.
    event : Series
        By id, how it ended: 0 or no for censoring, 1 or yes for the outcome, and 2, 3 and so on for
        outcomes that compete with it. Other values need `outcome`.
    landmark : float, optional
        When survival starts: the end of the window, or later.
    outcome : value, optional
        The value of `event` that is the outcome, such as "Dead".
    censored : list of values, optional
        Those that are censoring. By default, the only other value or, among several, 0 and words
        such as "alive" and "censored". Any values that remain compete with the outcome.
    adjust : DataFrame or Series, optional
        Covariates by id, for adjusted hazard ratios among the patients who have them all.
    reference : cluster, optional
        The cluster that the ratios compare with. By default, the first that has events.
    times : list of float, optional
        The times after the landmark for `at_times`. By default, up to six round ones.
    unit : str, optional
        The unit of times that are plain numbers, such as "days".
    sample_weight : array-like or Series, optional
        Sampling weights, in the cohort's order or by id. All but the counts are then
        weighted, and intervals and tests are robust. A patient of weight 0 is `unknown`.

    Returns
    -------
    Survival
        The `summary` by cluster, the `curves`, their values `at_times`, the log-rank test's
        `p_value`, and the same for each `competing` outcome.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("surgery", 0)]] * 4)
    >>> days = pd.Series([10, 20, 300, 400], cohort.ids)
    >>> status = pd.Series("Dead", cohort.ids)
    >>> found = dc.survival_by_cluster(cohort, [1] * 4, days, status, landmark=0, outcome="Dead")
    >>> found.summary["median"].tolist()
    [160.0]
    """
    landmark, unit = checked_landmark(cohort, landmark), cohort.time_unit or unit
    clusters, names = coded_labels(labels, cohort.ids)
    censored = [censored] if np.isscalar(censored) else censored
    ends = checked_outcomes(cohort, time, event, outcome, censored)
    weights = relative_weights(sample_weight, cohort.ids)
    known = ~np.isnan(ends.times) & (ends.causes >= 0) & (weights > 0)
    if not (at_risk := known & (ends.times > landmark)).any():
        raise InputError(
            f"No patient is followed beyond the landmark at {landmark:g}. Shorten the window."
        )
    after, competing = ends.times - landmark, len(ends.names) > 1
    fixed = np.unique([0.0, *times]) if len(times) else _round_times(after[at_risk], unit)
    if not 0 <= fixed[0] <= fixed[-1] < np.inf:
        raise InputError("The times for survival count from the landmark. Give them from 0 up.")
    first = None if reference is None else position_of(reference, names)
    # Each regression's patients and covariates, by the prefix of its columns.
    models = {"": (at_risk, np.empty((at_risk.sum(), 0)))}
    if adjust is not None:
        terms, complete = terms_of(adjust := lined_up(adjust, cohort.ids), at_risk, pooled=False)
        if (blank := adjust[at_risk].isna().all()).any():
            raise InputError(f"No patient has a value of {blank.idxmax()!r} to adjust for.")
        models["adjusted_"] = complete, design_matrix(terms, complete.sum())[0]

    column = keyed(event).columns[-1] if isinstance(event, pd.DataFrame) else event.name

    def count(patients: Bools) -> Ints:
        return np.bincount(clusters[patients], minlength=len(names))

    def analysis(cause: int) -> Survival:
        had, value = at_risk & (ends.causes == cause), ends.names[cause - 1]
        other = at_risk & (ends.causes > 0) & ~had
        columns: dict[str, Any] = {
            "patients": np.bincount(clusters),
            "unknown": count(~known),
            "ended_before": count(known & ~at_risk),
            "at_risk": count(at_risk),
            "events": count(had),
        }
        if competing:
            columns["competing_events"] = count(other)
        curves = {
            name: _outcome_curve(
                after[own], had[own], other[own] if competing else None, weights[own]
            )
            for at, name in enumerate(names)
            if len(own := np.flatnonzero(at_risk & (clusters == at)))
        }
        columns["median"] = [_median_time(curves[x]) if x in curves else np.nan for x in names]
        base = int((columns["events"] > 0).argmax()) if first is None else first
        for prefix, (rows, covariates) in models.items():
            data = clusters[rows], covariates, after[rows], had[rows], weights[rows]
            ratios = _log_hazard_ratios(len(names), base, *data)
            columns |= wald_columns(f"{prefix}hazard_ratio", f"{prefix}p_value", *ratios)
            if prefix:
                columns |= {"adjusted_patients": count(rows), "adjusted_events": count(rows & had)}
        return Survival(
            landmark,
            unit,
            pd.DataFrame(columns, names),
            _stacked(curves),
            log_rank(clusters[at_risk], after[at_risk], had[at_risk], weights[at_risk]),
            bool(np.ptp(weights[weights > 0])),
            _stacked({name: _curve_at(curve, fixed) for name, curve in curves.items()}),
            names[base] if had.any() else None,
            value,
            f"{column} = {value}" if column and (value.isdigit() or value in _FLAGS) else value,
            tuple(ends.censoring),
            () if adjust is None else tuple(map(str, adjust.keys())),
        )

    with one_blas_thread():
        main, *others = map(analysis, range(1, len(ends.names) + 1))
    return replace(main, competing=tuple(others))


def _log_hazard_ratios(
    count: int,
    reference: int,
    clusters: Ints,
    covariates: Floats,
    times: Floats,
    died: Bools,
    weights: Floats,
) -> tuple[Floats, Floats]:
    """Return each cluster's estimate and error. One with no event has no finite ratio: NaN."""
    logs, errors = np.full((2, count), np.nan)
    eventful = np.bincount(clusters[died], minlength=count) > 0
    others = np.flatnonzero(eventful & (np.arange(count) != reference))
    if eventful[reference] and len(others):
        kept = eventful[clusters]
        design = np.column_stack([np.equal.outer(clusters[kept], others), covariates[kept]])
        found = cox_regression(design, times[kept], died[kept], weights[kept])
        logs[reference] = 0
        logs[others], errors[others] = (each[: len(others)] for each in found)
    return logs, errors


def _round_times(times: Floats, unit: str | None) -> Floats:
    """Return evenly spaced round times from 0, within nearly everyone's follow-up."""
    span = float(np.quantile(times, 0.98))
    power = 10.0 ** math.floor(math.log10(span / _MOST_TIMES))
    steps = (*_ROUND_STEPS.get(unit or "", ()), power, 2 * power, 5 * power, 10 * power)
    step = next(each for each in steps if 1 <= span // each < _MOST_TIMES)
    return np.arange(span // step + 1) * step


def _stacked(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["cluster"]).reset_index("cluster").reset_index(drop=True)


def _outcome_curve(
    times: Floats, outcome: Bools, competing: Bools | None, weights: Floats
) -> pd.DataFrame:
    """Return the columns of `Survival.curves`, with a row for time 0 and for each of `times`."""
    timeline, at = np.unique(np.append(0, times), return_inverse=True)
    at, size = at[1:], len(timeline)
    failed = outcome if competing is None else outcome | competing
    at_risk = from_then_on(sums_by(at, weights, size))
    surviving = _later(at_risk) + sums_by(at, weights * ~failed, size)
    hazard = 1 - surviving / at_risk
    hazard[sums_by(at, failed, size) == 0] = 0
    survival = np.cumprod(1 - hazard, dtype=np.float64)
    squares = _later(from_then_on(sums_by(at, weights**2, size)))

    def scatter(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> Floats:
        # An influence is fixed once a patient's follow-up ends, and the same for all who remain.
        ended = sums_by(at, weights**2 * one[0] * other[0], size).cumsum()
        return np.asarray(ended + squares * one[1] * other[1])

    def influence(own: Floats, shared: Floats) -> tuple[Floats, Floats]:
        return own - shared.cumsum()[at], -shared.cumsum()

    # Each patient's influence on -log(survival). Its sum of squares is Greenwood's variance.
    per_survivor = np.nan_to_num(ratio(1, surviving))
    on_log = influence(failed * per_survivor[at], hazard * per_survivor)
    variance = scatter(on_log, on_log)
    low, high = _log_log(survival, survival * np.sqrt(variance))
    incidence = 1 - survival, 1 - high, 1 - low
    if competing is not None:
        each = np.append(1, survival[:-1]) / at_risk
        jumps = each * sums_by(at, weights * outcome, size)
        so_far = jumps.cumsum().clip(max=1)
        # The influence on the incidence is `direct`, less the incidence times `on_log`.
        direct = influence(
            outcome * each[at] + failed * (so_far * per_survivor)[at],
            jumps / at_risk + so_far * hazard * per_survivor,
        )
        spread = scatter(direct, direct) - 2 * so_far * scatter(direct, on_log)
        incidence = so_far, *_log_log(so_far, np.sqrt(np.abs(spread + so_far**2 * variance)))
    return pd.DataFrame(
        {
            "time": timeline,
            **dict(zip(_ESTIMATES[:3], (survival, low, high), strict=True)),
            "at_risk": from_then_on(np.bincount(at, minlength=size)).astype(np.int64),
            "events": np.bincount(at[outcome], minlength=size),
            "competing_events": np.bincount(at[failed & ~outcome], minlength=size),
            **dict(zip(_ESTIMATES[3:], incidence, strict=True)),
        }
    )


def _curve_at(curve: pd.DataFrame, times: Floats) -> pd.DataFrame:
    """Return a curve's rows at other times, with the events so far. It is blank beyond its end."""
    timeline = curve["time"].to_numpy()
    counts = {name: curve[name].cumsum() for name in ("events", "competing_events")}
    rows = curve.assign(**counts).iloc[timeline.searchsorted(times, "right") - 1]
    at_risk = np.append(curve["at_risk"], 0)[timeline.searchsorted(times)]
    rows = rows.assign(time=times, at_risk=at_risk).reset_index(drop=True)
    rows.loc[(at_risk == 0) & (rows["survival"] > 0), _ESTIMATES] = np.nan
    return rows


def _median_time(curve: pd.DataFrame) -> float:
    """Return when half have had the outcome: the middle of a stretch at exactly half, or NaN."""
    times, incidence = curve["time"].to_numpy(), curve["cumulative_incidence"].to_numpy()
    reached, passed = (times[incidence >= 0.5 + margin][:1] for margin in (-1e-9, 1e-9))
    return float(np.mean([*reached, *passed])) if len(reached) else np.nan


def _later(values: Floats) -> Floats:
    return np.append(values[1:], 0)


def _log_log(share: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Return the 95% interval that is symmetric in log(-log(share))."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        spread = np.exp(np.nan_to_num(Z_95 * ratio(error, -share * np.log(share))))
        return share**spread, share ** (1 / spread)
