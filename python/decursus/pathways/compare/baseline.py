"""The user's covariates by cluster, with standardised differences."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints, sums_by
from decursus._stats import quantiles, ratio
from decursus.data.events import Events
from decursus.pathways.compare.inputs import (
    ClusterLabels,
    Covariates,
    as_covariate,
    coded_labels,
    lined_up,
    relative_weights,
)

_COLUMNS = (
    *("covariate", "level", "cluster", "patients", "of", "missing", "share"),
    *("mean", "sd", "median", "q25", "q75", "smd", "missing_share", "weighted"),
)
_OVERALL = ("patients", "of", "missing", "share", "mean", "sd", "median", "q25", "q75")


def baseline_table(
    cohort: Events,
    labels: ClusterLabels,
    covariates: Covariates,
    *,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Describe each cluster's patients by their covariates.

    Parameters
    ----------
    cohort : Events
        The patients.
    labels : array-like or Series
        Each patient's cluster, in the cohort's order or by id.
    covariates : DataFrame or Series
        Keyed by id, as from `read_covariates`.
    sample_weight : array-like or Series, optional
        Sampling weights, in the cohort's order or by id. All but the counts are then
        `weighted`, and a patient of weight 0 is `missing`.

    Returns
    -------
    DataFrame
        A row for each `covariate`, `level` and `cluster`. `of` patients have a value, and `missing`
        (`missing_share`) have none. A level has its `patients` and `share`; those of fewer than 5
        patients are pooled. A number has the level "" and its `mean`, `sd`, `median`, `q25` and
        `q75`. `smd` is the standardised difference from all other patients: that of the means or
        shares, over the root of the two variances' mean. Columns that start with `overall_`
        describe the whole cohort.

    Examples
    --------
    >>> cohort, truth = dc.simulate_pathways(100)
    >>> age = pd.Series(np.linspace(40, 80, 100), cohort.ids, name="age")
    >>> int(dc.baseline_table(cohort, truth, age)["patients"].sum())
    100
    """
    clusters, names = coded_labels(labels, cohort.ids)
    weights, frame = relative_weights(sample_weight, cohort.ids), lined_up(covariates, cohort.ids)
    typed = [(str(name), *as_covariate(column[weights > 0])) for name, column in frame.items()]
    table = _described(typed, clusters, names, weights)
    overall = _described(typed, np.zeros_like(clusters), names[:1], weights)
    return table.assign(
        **{f"overall_{name}": overall[name].to_numpy().repeat(len(names)) for name in _OVERALL}
    )


def _described(
    typed: list[tuple[str, Any, list[str]]], clusters: Ints, names: "pd.Index[Any]", weights: Floats
) -> pd.DataFrame:
    count, sizes, totals = len(names), np.bincount(clusters), sums_by(clusters, weights)
    parts = []
    clusters, weights = clusters[weights > 0], weights[weights > 0]
    for name, values, levels in typed:
        if values.dtype.kind == "i":
            known, levels = values >= 0, levels or [""]
            rows = _levels(values[known], len(levels), clusters[known], count, weights[known])
        else:
            known = ~np.isnan(values)
            rows = _numbers(values[known], clusters[known], count, weights[known])
        of = np.bincount(clusters[known], minlength=count)
        rows |= {"covariate": name, "level": np.array(levels, dtype=object)[:, None]}
        rows |= {"cluster": names.to_numpy(), "of": of, "missing": sizes - of}
        rows["missing_share"] = ratio(sums_by(clusters[~known], weights[~known], count), totals)
        rows["weighted"] = bool((weights != 1).any())
        shape = len(levels), count
        parts.append([np.broadcast_to(rows.get(each, np.nan), shape).ravel() for each in _COLUMNS])
    columns = map(np.concatenate, zip(*parts, strict=True))
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))


def _numbers(values: Floats, clusters: Ints, count: int, weights: Floats) -> dict[str, Any]:
    found = []
    for cluster in range(count):
        inside = clusters == cluster
        own, rest = ((values.compress(at), weights.compress(at)) for at in (inside, ~inside))
        found.append([*_moments(*own), *_moments(*rest), *quantiles(*own, (0.25, 0.5, 0.75))])
    mean, variance, rest_mean, rest_variance, q25, median, q75 = np.transpose(found)
    return {
        "patients": np.bincount(clusters, minlength=count),
        "mean": mean,
        "sd": np.sqrt(variance),
        "median": median,
        "q25": q25,
        "q75": q75,
        "smd": _standardised(mean - rest_mean, variance, rest_variance),
    }


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the mean, and the variance that equal weights would divide by n - 1."""
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan
    # Counted from one of the values, so that a constant has exactly its mean and no variance.
    total, shifted = weights.sum(), values - values[0]
    mean = (weights * shifted).sum() / total
    squares = (weights * (shifted - mean) ** 2).sum()
    return values[0] + mean, float(ratio(squares, total - (weights**2).sum() / total))


def _levels(
    codes: Ints, n_levels: int, clusters: Ints, count: int, weights: Floats
) -> dict[str, Any]:
    cells, size = codes * count + clusters, n_levels * count
    held = sums_by(cells, weights, size).reshape(-1, count)
    elsewhere = held.sum(axis=1, keepdims=True) - held
    own, rest = ratio(held, held.sum(axis=0)), ratio(elsewhere, elsewhere.sum(axis=0))
    return {
        "patients": np.bincount(cells, minlength=size).reshape(-1, count),
        "share": own,
        "smd": _standardised(own - rest, own * (1 - own), rest * (1 - rest)),
    }


def _standardised(difference: Floats, variance: Floats, other_variance: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0, difference / np.sqrt((variance + other_variance) / 2))
