"""Plots of a clustering: its pathways, its events and states over time, and how it was chosen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from decursus._arrays import Bools, Floats, Ints, owners, sums_by
from decursus._privacy import SMALLEST_SHOWN, blurred, percent, rounded_share
from decursus._stats import ratio
from decursus.data.follow_up import last_observed
from decursus.errors import InputError
from decursus.pathways.clustering import PathwayClustering
from decursus.report.digest import Digest, spaced
from decursus.report.style import (
    COLOURS,
    FAINT,
    INK,
    OTHER,
    SMALL,
    cluster_colour,
    key,
    label,
    name_rows,
    say,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LANES = 16
_PHRASE_WIDTH = 36
_BINS = 48
_FULL_DOT, _FULL_BAR = 95, 9
_SLOTS = (0, -0.18, 0.18, -0.36, 0.36)
_DOT_WIDTH = 0.017
_BAR_WIDTH = 0.03
_BRANCHES = 30
# A bar of this many patients is not widened for the few beside it.
_FIRM = 20


def _why_no_average(digest: Digest, cluster: int) -> str | None:
    """Return the reason that a cluster shows no average, if it shows none."""
    if cluster not in digest.sizes:
        return f"Not shown: fewer than {SMALLEST_SHOWN} patients"
    if not (digest.steps["cluster"] == cluster).any():
        return "No event is shared by most of these patients"
    return None


def name_lines(digest: Digest, cluster: int) -> list[str]:
    """Return a cluster's name as the few lines that stand beside its pathway."""
    *first, last = digest.names[cluster]
    phrases = *(f"{each}," for each in first), last
    return [line for each in phrases for line in wrapped(each, _PHRASE_WIDTH, 2)]


def overview(ax: "Axes", digest: Digest, clusters: list[int]) -> "Axes":
    """Draw the average of each cluster on one line, beside its name."""
    if not clusters:
        return say(ax, f"No cluster has {SMALLEST_SHOWN} patients or more")
    steps = digest.steps[digest.steps["cluster"].isin(clusters)]
    steps = steps.assign(event=digest.palette.grouped(steps["event"]))
    steps = steps.iloc[np.lexsort((-steps["support"], steps["event"] == OTHER))]
    ends, axis = steps["time"] + steps["duration"], digest.axis
    if (last := float(axis.at(axis.position(ends.max()) + 0.04))) > max(axis.start, 0):
        axis = replace(axis, end=min(axis.end, last))  # No room for times at which no step falls.
    rows = pd.Index(clusters).get_indexer(pd.Index(steps["cluster"]))
    steps = steps.assign(row=_dodged(rows, axis.position(steps["time"]), axis.position(ends)))
    spans = steps.groupby("cluster")["time"].agg(["min", "max"]).reindex(clusters)
    if digest.has_states:
        spans["min"] = np.minimum(spans["min"], digest.records["start"][clusters])
    ax.hlines(range(len(clusters)), spans["min"], spans["max"], FAINT, lw=5, capstyle="round")
    _marks(ax, digest, steps.dropna(subset="row"))
    axis.apply(ax)
    name_rows(ax, [], len(clusters))
    place = {"transform": ax.get_yaxis_transform(), "ha": "right", "va": "center", "size": SMALL}
    for row, cluster in enumerate(clusters):
        lines = name_lines(digest, cluster)
        title = f"Cluster {cluster} ({percent(digest.clusters['share'][cluster])})"
        ax.text(-0.012, row, title + "\n" * len(lines), place, weight="bold", linespacing=1.3)
        ax.text(-0.012, row, "\n".join(["", *lines]), place, color=INK, linespacing=1.3)
        if reason := _why_no_average(digest, cluster):
            ax.text(0.5, row, reason, place, ha="center")
    return ax


def _dodged(rows: np.ndarray, starts: Floats, ends: Floats) -> Floats:
    """Move marks off their line to where they cover no earlier one. NaN where no room is left."""
    taken: dict[tuple[int, float], list[tuple[float, float]]] = {}
    heights = np.full(len(rows), np.nan)
    for dot, (row, start, end) in enumerate(zip(rows, starts, ends, strict=True)):
        for slot in _SLOTS:
            others = taken.setdefault((row, slot), [])
            # A bar may begin where another ends.
            room = _DOT_WIDTH if start == end else -1e-9
            if all(max(start - last, first - end) >= room for first, last in others):
                others.append((start, end))
                heights[dot] = row + slot
                break
    return heights


def lanes(digest: Digest, cluster: int) -> list[str]:
    """Return the types to give a line each: the same in every cluster, if they are few."""
    steps = digest.steps
    if steps["event"].nunique() > _MOST_LANES - 3:
        steps = steps[steps["cluster"] == cluster]
        ranked = steps.iloc[
            np.lexsort((-steps["support"], ~steps["event"].isin(digest.palette.types)))
        ]
        steps = steps[steps["event"].isin(ranked["event"].unique()[:_MOST_LANES])]
    firsts = steps.drop_duplicates(["cluster", "event"]).groupby("event", sort=False)["time"]
    return list(firsts.median().sort_values(kind="stable").index)


def timeline(ax: "Axes", digest: Digest, cluster: int, beside: int | None = None) -> "Axes":
    """Draw an average with a line for each type, over the outline of the average `beside`."""
    if reason := _why_no_average(digest, cluster):
        return say(ax, reason)
    names = lanes(digest, cluster)
    steps = digest.steps.assign(row=pd.Index(names).get_indexer(pd.Index(digest.steps["event"])))
    own = steps[steps["cluster"] == cluster]
    left_out, own = own["event"][own["row"] < 0].nunique(), own[own["row"] >= 0]
    ax.hlines(range(len(names)), 0, 1, FAINT, lw=0.7, transform=ax.get_yaxis_transform(), zorder=0)
    colours = [digest.palette.colour(name) for name in own["event"]]
    ax.hlines(own["row"], own["time_q25"], own["time_q75"], colours, lw=4, alpha=0.35)
    other = steps[(steps["cluster"] == beside) & (steps["row"] >= 0) & (steps["duration"] == 0)]
    if beside != cluster and len(other):
        ax.plot(other["time"], other["row"], "o", mfc="none", mec="#7B838B", mew=0.7, ms=11.5)
    _marks(ax, digest, own)
    digest.axis.apply(ax, 8)
    name_rows(ax, [label(name) for name in names])
    if left_out:
        note = f"and {left_out:,} more types"
        ax.text(
            -0.012,
            -0.02,
            note,
            transform=ax.transAxes,
            ha="right",
            va="top",
            size=SMALL,
            style="italic",
        )
    return ax


def _marks(ax: "Axes", digest: Digest, steps: pd.DataFrame) -> None:
    from matplotlib.markers import MarkerStyle

    spells, steps = steps[steps["duration"] > 0], steps[steps["duration"] == 0]
    if len(spells):
        colours = [digest.palette.colour(name) for name in spells["event"]]
        ends = spells["time"], spells["time"] + spells["duration"]
        ax.hlines(spells["row"], *ends, colours, lw=_FULL_BAR * spells["support"], zorder=2)
    palette, names = digest.palette, steps["event"]
    colours = [palette.colour(name) for name in names]
    sizes = _FULL_DOT * steps["support"].to_numpy()
    dots = ax.scatter(steps["time"], steps["row"], sizes, colours, ec="white", lw=0.4, zorder=3)
    markers = {name: MarkerStyle(palette.marker(name)) for name in set(names)}
    paths = {name: m.get_path().transformed(m.get_transform()) for name, m in markers.items()}
    dots.set_paths([paths[name] for name in names])


def bars(ax: "Axes", digest: Digest, cluster: int) -> "Axes":
    """Draw an average as the paper does: a bar for each step, split among its types."""
    if reason := _why_no_average(digest, cluster):
        return say(ax, reason)
    rows = digest.mixtures[digest.mixtures["cluster"] == cluster]
    steps, step = np.unique(rows["step"], return_inverse=True)
    layer = digest.palette.layers(rows["event"])
    heights = np.zeros((len(digest.palette.types) + 1, len(steps)))
    np.add.at(heights, (layer, step), (100 * rows["support"] * rows["probability"]).to_numpy())
    # Steps at nearly one time share the width of one bar.
    places = (digest.axis.position(rows["time"][rows["leading"]]) / _BAR_WIDTH).round()
    _, firsts, slot, sharing = np.unique_all(places)
    width = 0.92 * _BAR_WIDTH / sharing[slot]
    left = (places - 0.46) * _BAR_WIDTH + (np.arange(len(steps)) - firsts[slot]) * width
    _stack(ax, digest, digest.axis.at(left), digest.axis.at(left + width), heights)
    ax.set_ylim(0, 100)
    ax.set_yticks([0, 100], ["0", "100%"], size=SMALL)
    return ax


def histogram(ax: "Axes", digest: Digest, cluster: int, most_ticks: int = 9) -> "Axes":
    """Draw a cluster's events over time, stacked by type."""
    if cluster not in digest.sizes:
        return say(ax, str(_why_no_average(digest, cluster)))
    edges, heights = events_over_time(digest, cluster, _BINS)
    if not heights.any():
        return say(ax, "Too few patients share a type of event at any time")
    _stack(ax, digest, edges[:-1], edges[1:], heights, most_ticks)
    top = heights.sum(axis=0).max()
    ax.set_ylim(0, top * 1.04)
    size = 10 ** np.floor(np.log10(top))
    ax.set_yticks([0, top // size * size], ["0", f"{top // size * size:g}"], size=SMALL)
    return ax


def states(ax: "Axes", digest: Digest, cluster: int | None, most_ticks: int = 9) -> "Axes":
    """Draw the share of patients in each state over time, in one cluster or in all."""
    if cluster is not None and cluster not in digest.sizes:
        return say(ax, str(_why_no_average(digest, cluster)))
    edges, shares = states_over_time(digest, cluster, 2 * _BINS)
    if not shares.any():
        return say(ax, "Too few patients share a spell at any time")
    _stack(ax, digest, edges[:-1], edges[1:], 100 * shares, most_ticks)
    # Where spells overlap, the shares add up to more than all. Rounding adds a little too.
    top = 100 * shares.sum(axis=0).max()
    ax.set_ylim(0, top if top > 115 else 100)
    ax.set_yticks([0, 50, 100], ["0", "50", "100%"], size=SMALL)
    return ax


def _stack(
    ax: "Axes", digest: Digest, left: Floats, right: Floats, heights: Floats, most_ticks: int = 9
) -> None:
    """Draw stacked bars as one path for each colour, which is quick however many they are."""
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    tops = heights.cumsum(axis=0)
    paths = []
    for top, height in zip(tops, heights, strict=True):
        corners = [[left, top - height], [right, top - height], [right, top], [left, top]]
        paths.append(
            Path.make_compound_path_from_polys(np.transpose(corners, (2, 0, 1))[height > 0])
        )
    colours = digest.palette.layer_colours
    ax.add_collection(
        PathCollection(paths, facecolors=colours, linewidths=0, antialiased=False), autolim=False
    )
    digest.axis.apply(ax, most_ticks)


def tree(ax: "Axes", model: PathwayClustering) -> "Axes":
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


def selection(ax: "Axes", model: PathwayClustering) -> "Axes":
    """Draw the scores of each number of clusters that was tried."""
    table = model.selection_
    if table is None:
        raise InputError("No number of clusters was chosen. Fit with n_clusters='auto'.")
    table = table.assign(clusters=table.get("clusters", table["k"]))  # Old models joined none.
    if table.empty:
        return say(ax, "All patients have one pathway")
    marks: list[Any] = []
    for name, colour, marker in (("stability", COLOURS[0], "o"), ("silhouette", COLOURS[1], "s")):
        marks += ax.plot(table["k"], table[name], c=colour, marker=marker)
        unreal = table[~table["real"]]
        hollow = ax.plot(unreal["k"], unreal[name], marker, c=colour, mfc="white")
    names = ["Stability", "Silhouette"]
    if not table["real"].all():
        marks, names = marks + hollow, [*names, "Hollow: not eligible"]
    for k in table["k"][table["chosen"]]:
        marks, names = [*marks, ax.axvspan(k - 0.3, k + 0.3, color=FAINT)], [*names, "Chosen"]
    ticks = table.iloc[spaced(np.arange(len(table)), 20)]
    joined = np.where(
        ticks["clusters"] < ticks["k"], " (" + ticks["clusters"].astype(str) + ")", ""
    )
    ax.set_xticks(ticks["k"], ticks["k"].astype(str) + joined)
    ax.set_xlabel(f"Number of clusters{' (and after joining those not apart)' * any(joined)}")
    ax.set(ylim=(min(table["silhouette"].min() - 0.05, 0), 1.04))
    key(ax, marks, names, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def events_over_time(digest: Digest, cluster: int, bins: int) -> tuple[Floats, Floats]:
    """Return bin edges, and events per patient by colour and bin. The last colour is grey.

    Where a type is rare its bins are joined, and their events spread evenly over them.
    """
    edges, own = digest.axis.bins(bins), digest.labels == cluster
    size, count, rank, weights = own.sum(), len(edges) - 1, own.cumsum() - 1, digest.weights[own]
    patient, layer = owners(digest.events.offsets), _layers(digest)
    column = np.searchsorted(edges, digest.events.times, "right") - 1
    inside = own[patient] & (column >= 0) & (column < count)
    # The index, which everyone has at time 0, would be a bar that dwarfs the rest.
    codes, at_zero = digest.events.codes, digest.events.times == 0
    is_index = np.bincount(codes[at_zero], minlength=len(digest.events.types)) >= len(own)
    rest = inside & ~(at_zero & is_index[codes])
    if rest.any() and digest.cohort.history.has("align"):
        inside = rest
    heights = np.zeros((len(digest.palette.layer_colours), count))
    # Nothing is spread across time 0, before which many events cannot happen.
    zero = int(np.searchsorted(edges, 0, "right")) - 1
    for colour in np.unique(layer[inside]):
        rows = inside & (layer == colour)
        who, at = patient[rows], column[rows]
        present = np.zeros((count, size), dtype=bool)
        present[at, rank[who]] = True
        events = sums_by(at, digest.weights[who], count)
        if not (found := list(_bars(present, zero))):
            continue
        having = np.array([present[bar].any(axis=0) for bar in found])
        held = having @ weights
        scales = blurred(held / weights.sum(), size, having.mean(axis=1)) / held
        for bar, scale in zip(found, scales, strict=True):
            heights[colour, bar] = events[bar].sum() / (bar.stop - bar.start) * scale
    return edges, heights


def _bars(present: Bools, zero: int) -> Iterator[slice]:
    """Yield runs of bins that each have 5 or more patients. `present` is by [bin, patient]."""
    patients = present.sum(axis=1).tolist()
    start, last = 0, slice(0, 0)
    for at in range(len(present) + 1):
        if at in (zero, len(present)) or patients[at] >= SMALLEST_SHOWN:
            # The few who are left over join the bar before, unless that would smear a tall one.
            near = last.stop == start != zero and at - start <= 2 * (last.stop - last.start)
            if near and any(patients[start:at]) and sum(patients[last]) < _FIRM:
                last = slice(last.start, at)
            start = at
        bar = slice(start, at + 1)
        if at < len(present) and patients[at] and _enough(present[bar], patients[bar]):
            if last.stop > last.start:
                yield last
            start, last = at + 1, bar
    if last.stop > last.start:
        yield last


def _enough(present: Bools, counts: list[int]) -> bool:
    """Return whether bins have 5 patients together. Their own `counts` usually settle it."""
    if max(counts) >= SMALLEST_SHOWN or sum(counts) < SMALLEST_SHOWN:
        return max(counts) >= SMALLEST_SHOWN
    return bool(present.any(axis=0).sum() >= SMALLEST_SHOWN)


def states_over_time(digest: Digest, cluster: int | None, bins: int) -> tuple[Floats, Floats]:
    """Return bin edges, and the share of followed patients in a spell, by colour and bin.

    With no `cluster`, they are of all the clusters.
    """
    events, edges = digest.events, digest.axis.bins(bins)
    # A spell of whole numbers starts on one, where a bar of points is centred on it.
    edges = edges + 0.5 * digest.axis.whole
    middles, count = (edges[:-1] + edges[1:]) / 2, len(edges)
    own = np.ones(len(events), dtype=bool) if cluster is None else digest.labels == cluster
    patient = owners(events.offsets)
    spells = pd.DataFrame(
        {
            "patient": patient,
            "layer": _layers(digest),
            "start": middles.searchsorted(events.times),
            "end": middles.searchsorted(events.times + digest.durations),
        }
    )[own[patient]]
    # A patient counts once in a colour, though their spells overlap.
    keys = [spells["patient"], spells["layer"]]
    reached = spells["end"].groupby(keys).cummax().groupby(keys).shift(fill_value=0)
    start = reached.clip(spells["start"], spells["end"]).to_numpy()
    base, size = spells["layer"].to_numpy() * count, len(digest.palette.layer_colours) * count
    end = spells["end"].to_numpy()

    def covered(weights: Floats) -> Floats:
        each = weights[spells["patient"]]
        changes = sums_by(base + start, each, size) - sums_by(base + end, each, size)
        return changes.reshape(-1, count).cumsum(axis=1)[:, :-1]

    followed = ~(last_observed(events)[own] < middles[:, None])
    shares = ratio(covered(digest.weights), followed @ digest.weights[own])
    return edges, rounded_share(shares, covered(np.ones(len(events))))


def _layers(digest: Digest) -> Ints:
    return digest.palette.layers(digest.events.types)[digest.events.codes]
