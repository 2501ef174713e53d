"""Cluster a cohort, write its results and print a summary."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from decursus.cli.comparisons import Comparison
from decursus.cli.options import MODEL, REPORT
from decursus.cli.terminal import say, wrote

if TYPE_CHECKING:
    import pandas as pd

    from decursus.data.events import Events
    from decursus.pathways.clustering import PathwayClustering

RESULTS = (
    *("assignments.csv", "pathways.csv", "clarity.csv", "attrition.csv", "selection.csv"),
    *("contrasts.csv", "baseline.csv", "discrepancy.csv", "survival.csv", "survival_curves.csv"),
    *(MODEL, REPORT),
)


def fit_and_write(
    cohort: "Events",
    out: Path,
    inputs: Iterable[object] = (),
    weights: "pd.Series[float] | None" = None,
    *,
    compare: Comparison | None = None,
    timelines: bool = False,
    **settings: Any,
) -> "PathwayClustering":
    """Fit `PathwayClustering(**settings)`."""
    from decursus.io.results import write_results
    from decursus.models.files import to_bytes
    from decursus.pathways.clustering import PathwayClustering
    from decursus.pathways.contrasts import distinguishing_events
    from decursus.report.pathways import pathway_report

    model = PathwayClustering(**settings).fit(cohort, sample_weight=weights)
    compared = compare(model) if compare else {}
    survival = compared.get("survival")
    results = {
        "assignments.csv": model.assignments_,
        "pathways.csv": model.pathways_,
        "clarity.csv": model.clarity_.to_frame(),
        "attrition.csv": cohort.attrition,
        "selection.csv": model.selection_,
        "contrasts.csv": distinguishing_events(cohort, model.labels_),
        "baseline.csv": compared.get("baseline"),
        "discrepancy.csv": compared.get("discrepancy"),
        "survival.csv": survival and survival.summary.assign(log_rank_p_value=survival.p_value),
        "survival_curves.csv": survival and survival.curves,
        MODEL: to_bytes(model),
        REPORT: pathway_report(model, cohort, timelines=timelines, **compared),
    }
    write_results(out, results, inputs, model.n_jobs)
    say(*_summary(model, cohort), wrote(results, out))
    return model


def _summary(model: "PathwayClustering", cohort: "Events") -> Iterator[str]:
    yield f"{len(cohort):,} patients, {len(cohort.codes):,} events, {len(cohort.types):,} types"
    if (incomplete := int(cohort.incomplete.sum())) and cohort.window[1] < float("inf"):
        yield f"Follow-up ends in the window for {incomplete:,}; --complete-only leaves them out."
    if model.selection_ is not None and len(model.selection_):
        yield from model.selection_.round(2).to_string(index=False).splitlines()
    yield model.summary_
    for number, row in model.clusters_.iterrows():
        pathway = shorten(row["pathway"], 300, placeholder=" ...")
        yield f"Cluster {number}, {row['patients']:,} patients ({row['share']:.0%}): {pathway}"
