"""The report of a clustering."""

from typing import Any

from markupsafe import escape

from decursus.data.events import Events
from decursus.pathways.clustering import PathwayClustering


def pathway_report(
    model: PathwayClustering,
    cohort: Events,
    *,
    baseline: Any = None,
    discrepancy: Any = None,
    survival: Any = None,
    timelines: bool = False,
) -> str:
    """Return a self-contained HTML page about a model and the cohort it was fitted to."""
    shown = model.clusters_[~model.clusters_["private"]]
    table = shown[["pathway"]].to_html()
    return f"<!doctype html><title>Care pathways</title><p>{escape(model.summary_)}</p>{table}"
