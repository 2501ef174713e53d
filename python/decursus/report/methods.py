"""The methods paragraphs: every setting, the seed and the version, in sentences."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import pandas as pd

from decursus._privacy import Tally
from decursus._wording import and_list, duration_in_words
from decursus.pathways.clustering import PathwayClustering, view_and_summary
from decursus.pathways.compare.survival import Survival
from decursus.report.digest import Digest, is_weighted
from decursus.report.study_results import membership_reference

_CLUSTERINGS = {
    "auto": "a Gaussian mixture on patients' drop-DTW similarities to averaged reference "
    "pathways, the timing of each event type and event counts, with types weighted "
    "by how informative they were",
    "kmeans": "k-means on average pathways",
    "kmedoids": "k-medoids",
    "hierarchical": "hierarchical merging of average pathways",
}
_BY_STATES = (
    "Sequences of states were clustered by k-means on the time in each state, in total and by "
    "period. A state whose end was not observed was carried forward. Each cluster was averaged by "
    "drop-DTW (Guyet, Pinson and Gesny, 2025)."
)
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")


def pathway_methods(digest: Digest, attrition: pd.DataFrame, *compared: Any) -> str:
    """Return the paragraphs on the clustering, on the comparisons if any, and on the settings."""
    model = digest.model
    metric = f"The metric's settings were {_listed(vars(model.metric_))}."
    if model.method == "auto" and model.view_ != "states":
        metric += " The time scales of the clustering's views were derived from these."
    paragraphs = (
        _clustering_methods(digest, attrition),
        _comparison_methods(model, *compared),
        (metric, *_reproduction(model, skipped="metric")),
    )
    return "\n\n".join(filter(None, map(" ".join, paragraphs)))


def _clustering_methods(digest: Digest, attrition: pd.DataFrame) -> Iterator[str]:
    model, (start, end) = digest.model, digest.cohort.window
    window = [
        f" {word} {duration_in_words(time, digest.unit)}"
        for word, time in (("from", start), ("to" if math.isfinite(start) else "up to", end))
        if math.isfinite(time)
    ]
    origin = f", with {digest.axis.origin} as time 0" if digest.axis.origin else ""
    patients = Tally.of(*model.clusters_["patients"])
    yield f"We analysed the timed events of {patients} patients{''.join(window)}{origin}."
    # A step that only flags patients leaves the cohort as it was.
    if len(steps := attrition["step"][attrition["patients_flagged"] == 0].iloc[1:]):
        listed = "; ".join(step[:1].lower() + step[1:] for step in steps)
        yield f"The cohort was built in these steps: {listed}."
    method = _CLUSTERINGS.get(model.method, f"hierarchical clustering with {model.method} linkage")
    if model.view_ == "states":
        yield _BY_STATES
    else:
        yield (
            "Pathways were compared by drop-DTW (Guyet, Pinson and Gesny, 2025), which aligns two "
            "sequences of timed events and may leave events of either unmatched, and were "
            f"clustered by {method}."
        )
    yield view_and_summary(model, digest.unit)[1].removesuffix(model.choice_).strip()
    if model.selection_ is None:
        yield f"The number of clusters, {model.n_clusters_}, was set by the analyst."
    else:
        yield f"Up to {model.max_clusters} clusters were considered. {model.choice_}"
    if len(digest.subgroups):
        yield (
            "Each cluster was then clustered again, and splits that recurred in resamples, at any "
            "number of parts, were kept as subgroups."
        )
    if model.n_clusters_ > 1:
        yield (
            "Stability was measured by clustering resampled patients afresh, as the mean Jaccard "
            "index of each cluster with its closest counterpart (Hennig, 2007), and membership "
            "probabilities were calibrated on the same resamples. Each split was classed, by the "
            "density of patients between its two sides, as dividing separate groups, turning on "
            "one event, or cutting a continuum."
        )
    yield (
        "Each cluster is described by the steps of its average pathway and any other event that "
        "over half of its patients had, at their median times."
    )
    sizes = model.clusters_["patients"]
    if len(model.labels_) < sizes.sum():
        yield (
            f"The model was fitted to a random sample of {len(model.labels_):,} patients, on whom "
            "the averages, plots, contrasts and probabilities here rest. It then assigned "
            "every patient, so the clusters' sizes and the cohort's counts are of them all."
        )
    if is_weighted(model):
        yield (
            "Patients were weighted in the clustering, the averages, the clusters' shares, the "
            "histograms and the contrasts."
        )


def _comparison_methods(
    model: PathwayClustering,
    baseline: pd.DataFrame | None,
    membership: pd.DataFrame | None,
    discrepancy: pd.DataFrame | None,
    survival: Survival | None,
) -> Iterator[str]:
    if baseline is not None and (is_weighted(model) or baseline["weighted"].any()):
        yield f"The baseline table was {'' if baseline['weighted'].any() else 'not '}weighted."
    if membership is not None:
        yield (
            "Cluster membership was regressed on "
            f"{and_list(membership['covariate'].unique())} by multinomial logistic regression, "
            "among the patients who had a value of each, with cluster "
            f"{membership_reference(membership)} as the reference."
        )
    if discrepancy is not None and len(discrepancy):
        yield (
            "Covariates were tested one at a time by discrepancy analysis, with "
            f"{discrepancy['permutations'].max():,} permutations"
            f"{' of a random sample of patients' * bool(discrepancy['sampled'].any())}."
        )
    if survival is not None:
        yield from _outcome_methods(survival, is_weighted(model))


def _outcome_methods(survival: Survival, weighted_fit: bool) -> Iterator[str]:
    yield (
        f"The outcome ({survival.title}) was counted from a landmark at {survival.landmark:g} "
        f"{survival.time_unit or 'time units'}, among the patients still followed then."
    )
    if survival.competing:
        yield (
            "Competing outcomes were described by Aalen-Johansen cumulative incidence, and "
            "compared by cause-specific Cox models and log-rank tests."
        )
    else:
        yield "Clusters were compared by Kaplan-Meier curves, the log-rank test and a Cox model."
    adjusted = f"and adjusted for {and_list(survival.adjusted_for)} among complete cases"
    yield (
        "Hazard ratios, with Efron's rule for ties, are given unadjusted"
        f"{f' {adjusted}' if survival.adjusted_for else ''}."
    )
    if survival.weighted:
        yield "These were weighted, with robust variances."
    elif weighted_fit:
        yield "These were not weighted."


def _reproduction(model: Any, skipped: str = "") -> Iterator[str]:
    settings = model.get_params(deep=False)
    seed = settings.pop("random_state")
    # The number of threads changes no result, so it must not change the report.
    shown = {name: value for name, value in settings.items() if name not in ("n_jobs", skipped)}
    yield f"The estimator's settings were {_listed(shown)}."
    yield "No random seed was set." if seed is None else f"The random seed was {seed}."
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    yield f"The analysis used decursus {version('decursus')} ({libraries})."


def _listed(settings: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, pd.DataFrame):
            return f"a table of {len(value):,} vectors of length {value.shape[1]}"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} = {text(value)}" for name, value in settings.items())
