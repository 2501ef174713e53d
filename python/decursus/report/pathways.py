"""The report of a clustering."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from decursus._privacy import SMALLEST_SHOWN, Tally, attrition_table, percent
from decursus._wording import p_value
from decursus.data.eras import era_rule
from decursus.data.events import Events
from decursus.pathways.clustering import METHODS, PathwayClustering
from decursus.pathways.compare.contrasts import contrasts_in_words
from decursus.pathways.compare.survival import Survival
from decursus.pathways.methods.matrix import Tree
from decursus.report import flow, patient_plots
from decursus.report import pathway_plots as plots
from decursus.report import pathway_tables as tables
from decursus.report.digest import Digest, is_weighted
from decursus.report.methods import pathway_methods
from decursus.report.page import WIDTH, Page, Sheet, house_style, render, svg_of
from decursus.report.study_results import (
    LINE,
    add_numbers_at_risk,
    baseline_text,
    discrepancy_text,
    fixed_times_text,
    hazard_text,
    membership_text,
    outcome_counts_text,
    outcome_curves,
)
from decursus.report.style import label

_MOST_DRAWN = 20
_MOST_STEPS = 60
_TIMELINES = 50
_RIGHT = 9.8


def pathway_report(
    model: PathwayClustering,
    cohort: Events,
    *,
    baseline: pd.DataFrame | None = None,
    membership: pd.DataFrame | None = None,
    discrepancy: pd.DataFrame | None = None,
    survival: Survival | None = None,
    names: Mapping[int, str] | None = None,
    unit: str | None = None,
    timelines: bool = False,
    attrition: pd.DataFrame | None = None,
) -> Page:
    """Return the report of a clustering, which shows nothing of 1 to 4 patients.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    baseline : DataFrame, optional
        What `baseline_table` returns.
    membership : DataFrame, optional
        What `membership_odds` returns.
    discrepancy : DataFrame, optional
        What `discrepancy_test` returns.
    survival : Survival, optional
        What `survival_by_cluster` returns.
    names : dict, optional
        Names for some of the clusters, by number. The others are named by what sets them apart.
    unit : str, optional
        The unit of times that are plain numbers, such as "months".
    timelines : bool, default False
        Add real patients' pathways, without their ids.
    attrition : DataFrame, optional
        That of the whole cohort, where `cohort` is the sample that was fitted.

    Returns
    -------
    str
        One self-contained HTML page, which a notebook shows as such. Its `figures` hold the text
        of each figure as an SVG file, by name.

    Examples
    --------
    >>> from decursus.report.pathways import pathway_report
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> "60 patients, in 2 clusters" in pathway_report(model, cohort)
    True
    """
    compared = baseline, membership, discrepancy, survival
    return report_of(Digest(model, cohort, names, unit), timelines, attrition, *compared)


def report_of(
    digest: Digest,
    timelines: bool,
    attrition: pd.DataFrame | None,
    baseline: pd.DataFrame | None = None,
    membership: pd.DataFrame | None = None,
    discrepancy: pd.DataFrame | None = None,
    survival: Survival | None = None,
) -> Page:
    """Return `pathway_report`, for a caller that has other uses for the digest."""
    model, drawn = digest.model, list(digest.sizes)[:_MOST_DRAWN]
    attrition = digest.cohort.attrition if attrition is None else attrition
    nodes, links = flow.flows(digest) if drawn else (pd.DataFrame(), pd.DataFrame())
    with house_style():
        outcomes = list(_outcomes(digest, survival)) if survival and drawn else []
        images: dict[str, Any] = {
            "overview": drawn and _overview(digest, drawn),
            "flow": len(links) and _flow(digest, nodes, links),
            "states": drawn and digest.has_states and _states(digest),
            **{f"cluster_{number}": _cluster_figure(digest, number) for number in drawn},
            **{f"timelines_{number}": timelines and _timelines(digest, number) for number in drawn},
            **{f"outcome_{at}": each["image"] for at, each in enumerate(outcomes, 1)},
            "selection": model.selection_ is not None and _single(plots.selection, model),
            "tree": drawn and METHODS[model.method] is Tree and _single(plots.tree, model),
        }
    sizes, shown = model.clusters_["patients"], bool(drawn)
    page = render(
        "pathways.html",
        patients=Tally.of(*sizes),
        n_clusters=len(sizes),
        hidden=[number for number in sizes.index if number not in digest.sizes],
        clusters=list(_described(digest)),
        drawn=drawn,
        images=images,
        timelines=timelines,
        weighted=is_weighted(model),
        sampled=digest.sampled,
        states=digest.has_states,
        caution=digest.caution,
        lines=era_rule(digest.cohort) is not None,
        origin=digest.axis.origin,
        shares=tables.share_rows(digest),
        records=tables.record_rows(digest),
        bundles=tables.bundle_table(digest),
        links=flow.flow_table(links, digest.unit) if len(links) else None,
        attrition=attrition_table(attrition, sizes),
        groups=list(tables.group_rows(digest)),
        choice=model.choice_,
        fit=tables.fit_table(digest),
        baseline=_if(shown, baseline_text, digest, baseline),
        membership=_if(shown, membership_text, digest, membership),
        discrepancy=_if(shown, discrepancy_text, discrepancy),
        follow_up=_if(shown, outcome_counts_text, digest, survival),
        survival=survival,
        outcomes=outcomes,
        methods=pathway_methods(digest, attrition, baseline, membership, discrepancy, survival),
    )
    page.figures = {name: svg_of(image) for name, image in images.items() if image}
    return page


def _if(shown: bool, table: Callable[..., pd.DataFrame], *given: Any) -> pd.DataFrame | None:
    return table(*given) if shown and given[-1] is not None else None


def _described(digest: Digest) -> Iterator[dict[str, Any]]:
    sequences = tables.sequence_tables(digest)
    for number, size in digest.sizes.items():
        steps, contrasts = tables.step_table(digest, number), digest.contrasts
        contrasts = contrasts[contrasts["cluster"] == number]
        yield {
            "number": number,
            "patients": f"{size:,}",
            "share": percent(digest.clusters["share"][number]),
            "name": ", ".join(digest.names[number]),
            "words": contrasts_in_words(contrasts)[number] if len(digest.sizes) > 1 else "",
            "contrasts": tables.contrast_table(contrasts),
            "subgroups": list(digest.subgroups[digest.subgroups["cluster"] == number].itertuples()),
            "sequences": sequences.get(number),
            "steps": steps.head(_MOST_STEPS),
            "n_steps": len(steps),
        }


def _outcomes(digest: Digest, whole: Survival) -> Iterator[dict[str, Any]]:
    """Yield the figure and the tables of each outcome."""
    followed = [c for c in digest.sizes if whole.summary["at_risk"][c]][:_MOST_DRAWN]
    below = 0.75 + LINE * len(followed)
    for each in (whole, *whole.competing):
        sheet = Sheet(3 + below)
        ax = sheet.axes(1.1, 6.9, top=0.1, bottom=below)
        outcome_curves(ax, each, whole, {c: digest.title(c) for c in followed})
        if ax.axison:
            add_numbers_at_risk(ax, whole, followed)
        yield {
            "name": each.title,
            "image": sheet.image(),
            "log_rank": p_value(each.p_value),
            "hazards": hazard_text(digest, each),
            "fixed_times": fixed_times_text(digest, each, whole),
        }


def _keyed_sheet(digest: Digest, events: Iterable[str], height: float) -> tuple[Sheet, float]:
    """Return a sheet with a key to these types along its top, and the inches that the key takes."""
    keyed = set(digest.palette.grouped(events))
    rows = math.ceil(len(keyed) / max(WIDTH // (_room(map(label, keyed)) + 0.45), 1))
    sheet = Sheet(height + (top := 0.19 * rows + 0.15))
    columns = math.ceil(len(keyed) / max(rows, 1))
    digest.palette.legend(sheet.figure, keyed, loc="upper right", ncols=columns, handlelength=1)
    return sheet, top


def _overview(digest: Digest, clusters: list[int]) -> str:
    names = [plots.name_lines(digest, cluster) for cluster in clusters]
    row = max(0.16 * max(map(len, names)) + 0.34, 0.6 if digest.has_states else 0.8)
    events = digest.steps["event"][digest.steps["cluster"].isin(clusters)]
    sheet, top = _keyed_sheet(digest, events, row * len(clusters) + 0.65)
    plots.overview(sheet.axes(max(_room(chain(*names)), 1.5), _RIGHT, top=top), digest, clusters)
    return sheet.image()


def _flow(digest: Digest, nodes: pd.DataFrame, links: pd.DataFrame) -> str:
    sheet = Sheet(5.4)
    flow.sankey(sheet.axes(0.1, WIDTH, top=0.05, bottom=0.05), digest, nodes, links)
    return sheet.image()


def _states(digest: Digest) -> str:
    spells = {
        digest.events.types[code] for code in np.unique(digest.events.codes[digest.durations > 0])
    }
    sheet, top = _keyed_sheet(digest, spells.intersection(digest.shares["event"]), 3)
    ax = sheet.axes(0.8, _RIGHT, top=top)
    plots.states(ax, digest, None).set_ylabel("Patients")
    return sheet.image()


def _cluster_figure(digest: Digest, cluster: int) -> str:
    shares = digest.shares[digest.shares["cluster"] == cluster]
    common = shares["event"][shares["patients"] >= SMALLEST_SHOWN]
    # The lines of the pathway name their own colours.
    lanes, own = plots.lanes(digest, cluster), digest.steps["cluster"] == cluster
    named = set(digest.steps["event"][own]).intersection(lanes, digest.palette.types)
    sheet, top = _keyed_sheet(digest, set(common) - named, max(0.2 * len(lanes) + 0.85, 2.1))
    # One margin for all clusters, so that their time axes line up down the page.
    left = max(_room(map(label, digest.steps["event"].unique())), 1.3)
    ax = sheet.axes(left, 6.5, top=top + 0.25)
    sheet.title(ax, f"Typical pathway of cluster {cluster}")
    plots.timeline(ax, digest, cluster, beside=None if digest.has_states else 1)
    ax = sheet.axes(7.05, _RIGHT, top=top + 0.25)
    sheet.title(ax, "Patients in each state" if digest.has_states else "Events per patient")
    (plots.states if digest.has_states else plots.histogram)(ax, digest, cluster, most_ticks=5)
    return sheet.image()


def _room(labels: Iterable[str]) -> float:
    """Return roughly the inches that the longest label needs."""
    widths = (sum(0.068 if c.islower() or c == " " else 0.085 for c in text) for text in labels)
    return max(widths, default=0) + 0.15


def _timelines(digest: Digest, cluster: int) -> str:
    sheet = Sheet(4.5)
    patient_plots.timelines(sheet.axes(0.5, _RIGHT, top=0.1), digest, cluster, _TIMELINES)
    return sheet.image()


def _single(draw: Any, subject: Any) -> str:
    sheet = Sheet(3.0)
    draw(sheet.axes(0.8, 7.4, top=0.1), subject)
    return sheet.image()
