"""Plots of how a clustering was chosen, and of its clusters' survival."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from decursus.errors import InputError
from decursus.report.digest import spaced
from decursus.report.disclosure import SMALLEST_SHOWN, coarse_points, is_small
from decursus.report.pathway_tables import outcome_counts
from decursus.report.style import COLOURS, FAINT, INK, SMALL, cluster_colour, key, line_style, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from decursus.pathways.clustering import PathwayClustering
    from decursus.pathways.survival import Survival

_BRANCHES = 30
_MOST_POINTS = 300


def tree(ax: "Axes", model: "PathwayClustering") -> "Axes":
    """Draw the top of the tree. Branches are equally wide, so that they tell no count."""
    linkage = model.linkage_
    patients = len(linkage) + 1
    apart = int(np.count_nonzero(linkage[:, 2])) + 1
    branches = max(model.n_clusters_, min(_BRANCHES, apart, patients // SMALLEST_SHOWN))
    if branches < 2:
        return say(ax, "There is nothing to split")
    drawn = hierarchy.dendrogram(linkage, branches, "lastp", no_plot=True)
    leaves = np.array(drawn["leaves"])
    while (inner := leaves >= patients).any():
        leaves[inner] = linkage[leaves[inner] - patients, 0]
    clusters, places = model.labels_[leaves], 5.0 + 10 * np.arange(len(leaves))
    for xs, ys in zip(drawn["icoord"], drawn["dcoord"], strict=True):
        below = clusters[[int(xs[0] // 10), int(xs[-1] // 10)]]
        within = below[0] == below[1] and ys[1] <= linkage[patients - 1 - model.n_clusters_, 2]
        ax.plot(xs, ys, c=cluster_colour(below[0]) if within else INK, lw=1.2)
    middles = pd.Series(places).groupby(clusters).mean().head(_BRANCHES)
    ax.set_xticks(middles, [str(cluster) for cluster in middles.index], size=SMALL)
    ax.set(xlabel="Cluster", ylabel="Distance at the merge", ylim=(0, None))
    return ax


def selection(ax: "Axes", model: "PathwayClustering") -> "Axes":
    """Draw the scores of each number of clusters that was tried."""
    table = model.selection_
    if table is None:
        raise InputError("No number of clusters was chosen. Fit with n_clusters='auto'.")
    if table.empty:
        return say(ax, "All patients have one pathway")
    marks: list[Any] = []
    for name, colour, marker in (("stability", COLOURS[0], "o"), ("silhouette", COLOURS[1], "s")):
        marks += ax.plot(table["k"], table[name], c=colour, marker=marker)
        unreal = table[~table["real"]]
        hollow = ax.plot(unreal["k"], unreal[name], marker, c=colour, mfc="white")
    names = ["Stability", "Silhouette"]
    if not table["real"].all():
        marks, names = marks + hollow, [*names, "Hollow: not real clusters"]
    for k in table["k"][table["chosen"]]:
        marks, names = [*marks, ax.axvspan(k - 0.3, k + 0.3, color=FAINT)], [*names, "Chosen"]
    ax.set_xticks(spaced(table["k"].to_numpy(), 20))
    ax.set(xlabel="Number of clusters", ylim=(min(table["silhouette"].min() - 0.05, 0), 1.04))
    key(ax, marks, names, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def survival(ax: "Axes", found: "Survival") -> "Axes":
    """Draw Kaplan-Meier curves through points that lie 5 or more events apart."""
    marks: list[Any] = []
    names = []
    for cluster, curve in found.curves.groupby("cluster"):
        events = curve["events"]
        followed = (curve["at_risk"] - events >= SMALLEST_SHOWN).to_numpy()
        points = coarse_points(events[followed].cumsum())
        if followed.any() and not events.any():
            points = np.array([followed.sum() - 1])
        if not len(points):
            continue
        shown = curve.iloc[np.union1d(spaced(points, _MOST_POINTS), points[-1:])]
        time = np.append(0, shown["time"])
        share, low, high = (100 * np.append(1, shown[name]) for name in ("survival", "low", "high"))
        counts: Any = found.summary.loc[cluster]
        if is_small(outcome_counts(counts)).any():
            # Exact fractions would give away their denominator, and so the hidden count.
            grid = 100 / np.ceil(counts["patients"] / SMALLEST_SHOWN)
            share, low, high = np.round(np.array([share, low, high]) / grid) * grid
        colour = cluster_colour(1 + list(found.summary.index).index(cluster))
        marks += ax.plot(time, share, c=colour, ls=line_style(len(marks)))
        ax.fill_between(time, low, high, color=colour, alpha=0.12, lw=0)
        names.append(f"Cluster {cluster}")
    if not marks:
        return say(ax, "Too few patients and events to draw")
    unit = (found.time_unit or "time").capitalize()
    ax.set(xlabel=f"{unit} from the landmark at {found.landmark:g}", xlim=(0, None))
    ax.set(ylabel="Free of the outcome (%)", ylim=(0, 102))
    key(ax, marks, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(names) // 16)
    return ax
