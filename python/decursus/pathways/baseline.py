"""The user's covariates by cluster, with standardised differences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus.data.events import Events
from decursus.pathways.covariates import Covariates, as_levels, as_measurements, lined_up
from decursus.pathways.labels import Labels, coded_labels

_COLUMNS = (
    *("covariate", "level", "cluster", "patients", "of", "missing", "share"),
    *("mean", "sd", "median", "q25", "q75", "smd"),
)


def baseline_table(cohort: Events, labels: Labels, covariates: Covariates) -> pd.DataFrame:
    """Return a row for each `covariate`, `level` and `cluster`.

    `of` patients have a value and `missing` have none. A level has its `patients` and `share`. A
    number has the level "" and its `mean`, `sd`, `median`, `q25` and `q75`. Levels of fewer than 5
    patients are pooled. `smd` is the standardised difference from all other patients: that of the
    means or shares, over the root of the two variances' mean. Patients count equally.
    """
    clusters, names = coded_labels(labels, cohort.ids)
    sizes, parts = np.bincount(clusters), []
    for name, column in lined_up(covariates, cohort.ids).items():
        values = as_measurements(column)
        found = _levels(column, clusters) if values is None else _numbers(values, clusters)
        for rows in found:
            rows |= {"covariate": str(name), "cluster": names, "missing": sizes - rows["of"]}
            parts.append(pd.DataFrame(rows))
    return pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)


def _numbers(values: Floats, clusters: Ints) -> Iterator[dict[str, Any]]:
    groups = pd.Series(values).groupby(clusters)
    known, mean, variance = (groups.agg(what).to_numpy() for what in ("count", "mean", "var"))
    rest = [pd.Series(values[clusters != at]) for at in range(len(known))]
    rest_mean, rest_variance = np.array([(each.mean(), each.var()) for each in rest]).T
    q25, median, q75 = groups.quantile(np.array([0.25, 0.5, 0.75])).to_numpy().reshape(-1, 3).T
    yield {
        "level": "",
        "patients": known,
        "of": known,
        "mean": mean,
        "sd": np.sqrt(variance),
        "median": median,
        "q25": q25,
        "q75": q75,
        "smd": _standardised(mean - rest_mean, variance, rest_variance),
    }


def _levels(column: "pd.Series[Any]", clusters: Ints) -> Iterator[dict[str, Any]]:
    codes, levels = as_levels(column)
    count = int(clusters.max()) + 1
    known = np.bincount(clusters[codes >= 0], minlength=count)
    for code, level in enumerate(levels or [""]):
        patients = np.bincount(clusters[codes == code], minlength=count)
        with np.errstate(invalid="ignore"):
            own, rest = patients / known, (patients.sum() - patients) / (known.sum() - known)
        smd = _standardised(own - rest, own * (1 - own), rest * (1 - rest))
        yield {"level": level, "patients": patients, "of": known, "share": own, "smd": smd}


def _standardised(difference: Floats, variance: Floats, other_variance: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0, difference / np.sqrt((variance + other_variance) / 2))
