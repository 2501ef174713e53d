"""Cluster a cohort, write its results and print a summary."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from decursus.cli.terminal import say, wrote

if TYPE_CHECKING:
    import pandas as pd

    from decursus.data.events import Events
    from decursus.pathways.clustering import PathwayClustering

RESULTS = ("assignments.csv", "pathways.csv", "clarity.csv", "attrition.csv", "selection.csv")


def fit_and_write(
    cohort: "Events",
    out: Path,
    inputs: Iterable[object] = (),
    weights: "pd.Series[float] | None" = None,
    **settings: Any,
) -> "PathwayClustering":
    """Fit `PathwayClustering(**settings)`."""
    from decursus.io.results import write_results
    from decursus.pathways.clustering import PathwayClustering

    model = PathwayClustering(**settings).fit(cohort, sample_weight=weights)
    results = {
        "assignments.csv": model.assignments_,
        "pathways.csv": model.pathways_,
        "clarity.csv": model.clarity_.to_frame(),
        "attrition.csv": cohort.attrition,
        "selection.csv": model.selection_,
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
