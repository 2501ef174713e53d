"""Cluster labels, weights and covariates, lined up with a cohort's patients."""

import re
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints
from decursus._privacy import SMALLEST_SHOWN
from decursus._wording import level_name, listed
from decursus.data.ids import checked_weights, line_up
from decursus.data.values import are_placeholders
from decursus.errors import InputError

ClusterLabels: TypeAlias = "ArrayLike | pd.Series[Any]"
"""A cluster for each patient: an array in the cohort's order, or a series keyed by id."""
Covariates: TypeAlias = "pd.DataFrame | pd.Series[Any]"
"""Keyed by id, as from `read_covariates`."""

_POOLED = "(rarer levels)"
_MOST_LEVELS = 30
_BELOW = re.compile(r"<|≤|\b(under|below|less|fewer|up to|before)\b")
_ABOVE = re.compile(r">|≥|\d\s*\+|\b(over|above|more|after)\b")
_NUMBER = re.compile(r"((?<![\w)\]])(?<!\d )-)?\d+(,\d{3}(?!\d))*(\.\d+)?")
_GRADES = (
    *("none", "never", "very low", "low", "mild", "underweight", "normal", "former", "medium"),
    *("intermediate", "moderate", "overweight", "current", "high", "severe", "obese", "very high"),
)
_LAST = ("other", "unknown", "missing", "not stated")


def coded_labels(labels: ClusterLabels, ids: "pd.Index[Any]") -> "tuple[Ints, pd.Index[Any]]":
    """Return each patient's position among the sorted clusters, and those clusters."""
    if isinstance(labels, pd.Series) and not labels.index.equals(ids):
        labels = line_up(labels.to_frame(), ids).iloc[:, 0]
    values = np.asarray(labels)
    if values.shape != (len(ids),) or not len(ids):
        raise InputError(
            f"There are {values.size:,} cluster labels for {len(ids):,} patients. Give one each."
        )
    codes, clusters = pd.factorize(values, sort=True)
    if (codes < 0).any():
        raise InputError(f"Patient {ids[int(codes.argmin())]} has no cluster. Give each one.")
    return codes.astype(np.int64), pd.Index(clusters, name="cluster")


def position_of(cluster: Any, clusters: "pd.Index[Any]") -> int:
    """Return the position of the reference cluster."""
    if cluster not in clusters:
        raise InputError(
            f"The reference, {cluster!r}, is no cluster. Give one of {listed(clusters, 20)}."
        )
    return list(clusters).index(cluster)


def relative_weights(sample_weight: ArrayLike | None, ids: "pd.Index[Any]") -> Floats:
    """Return weights whose mean above 0 is 1. Equal ones become exactly 1."""
    weights = checked_weights(sample_weight, ids)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def keyed(covariates: Covariates) -> pd.DataFrame:
    """Return the covariates as a frame with the ids as its index."""
    if isinstance(covariates, pd.Series):
        covariates = covariates.to_frame(covariates.name or "covariate")
    if not isinstance(covariates, pd.DataFrame) or covariates.columns.empty:
        raise InputError("Give the covariates as a frame keyed by id, as from read_covariates.")
    return covariates.set_index("id") if "id" in covariates.columns else covariates


def lined_up(covariates: Covariates, ids: "pd.Index[Any]") -> pd.DataFrame:
    """Return the covariates with a row for each of `ids`."""
    covariates = keyed(covariates)
    if covariates.index.equals(ids):
        return covariates
    if covariates.index.name is None and covariates.index.equals(pd.RangeIndex(len(covariates))):
        raise InputError("The table is keyed by row number, not by id. Use set_index on its ids.")
    return line_up(covariates, ids)


def as_covariate(column: "pd.Series[Any]", pooled: bool = True) -> tuple[Floats | Ints, list[str]]:
    """Return `as_measurements` with the one level "", or else `as_levels`."""
    numbers = as_measurements(column)
    return as_levels(column, pooled) if numbers is None else (numbers, [""])


def as_measurements(column: "pd.Series[Any]") -> Floats | None:
    """Return numbers, with dates as calendar years and durations as days; None for levels.

    A placeholder, such as 999 among ages, is NaN.
    """
    column = column.infer_objects()
    if column.dtype.kind == "M":
        column = column.dt.year
    elif column.dtype.kind == "m":
        column = column.dt.total_seconds() / 86_400
    elif column.dtype.kind not in "iuf":
        return None
    values = column.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.isfinite(values) & ~are_placeholders(values), values, np.nan)
    return None if np.isin(values[~np.isnan(values)], (0, 1)).all() else values


def as_levels(column: "pd.Series[Any]", pooled: bool = True) -> tuple[Ints, list[str]]:
    """Return each patient's level, or -1, and the levels' names in a reader's order.

    Rare levels are `pooled`, so that a column of names or record numbers shows none of them.
    """
    codes, levels = pd.factorize(column, sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    kept = sorted(commonest[counts[commonest] >= SMALLEST_SHOWN] if pooled else range(len(levels)))
    # Categories that are not just in alphabetical order were put in theirs by the user.
    arranged = isinstance(column.dtype, pd.CategoricalDtype) and (
        column.cat.ordered or not column.cat.categories.is_monotonic_increasing
    )
    if not arranged:
        kept.sort(key=lambda at: level_order(level_name(levels[at])))
    recode = np.append(np.full(len(levels), len(kept)), -1)
    recode[kept] = np.arange(len(kept))
    names = [level_name(levels[at]) for at in kept]
    return recode[codes], names + [_POOLED] * (len(kept) < len(levels))


def level_order(name: str) -> tuple[Any, ...]:
    """Return a key that sorts ranges by their numbers, and grades from low to high."""
    text = name.lower().strip()
    if text in _GRADES:
        return 0, _GRADES.index(text)
    if not (number := _NUMBER.search(text)):
        return 3 if text in _LAST else 2, text
    side = -1 if _BELOW.search(text[: number.start()]) else bool(_ABOVE.search(text))
    stem = _ABOVE.sub("", _BELOW.sub("", text[: number.start()])).removesuffix("than ")
    value = float(number[0].replace(",", ""))
    return 1, stem.strip(" =[("), value, side, text
