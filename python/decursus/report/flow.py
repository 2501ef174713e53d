"""The flow (Sankey) diagram of the patients' first steps, with the median time between them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats, Ints, owners
from decursus._privacy import SMALLEST_SHOWN, percent, rounded_share
from decursus._stats import grouped_medians
from decursus._wording import duration_in_words
from decursus.data.eras import ENDINGS, era_rule
from decursus.data.events import Events
from decursus.data.timelines import patients_per_type, take_rows
from decursus.pathways.event_counts import exact_steps, last_endings
from decursus.report.digest import Digest
from decursus.report.style import INK, OTHER, SMALL, label, say, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS, _NODES, _LINKS = 5, 6, 40
# A step that fewer of the patients take is among the other types.
_NAMED = 0.015
_ENDS = {
    "": "(nothing more)",
    "stop": "(stopped)",
    "ongoing": "(still on it)",
    "death": "(died)",
}
_WITH = " + "
_UNTREATED = "(no treatment)"
# In shares of all patients: the space between nodes, the height of a line of text, and the least
# ribbon that is given its time.
_GAP, _LINE, _TIMED = 0.018, 0.036, 0.04
# A node is a box this wide, in steps, so that no ribbon runs under its name.
_NODE_WIDTH = 0.62
_LETTERS = 150


def flows(digest: Digest) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nodes, by `step` and `event`, and the links from each to the `next`.

    Both have a `share` of all patients, rounded to 5 of them, and links have a median `delay`.
    Those of under 5 patients are left out.
    """
    steps = exact_steps(digest.events if era_rule(digest.events) else _by_moment(digest.events))
    ends, stopped = np.zeros(len(steps), np.int64), np.full(len(steps), np.nan)
    if (last := last_endings(digest.events)) is not None:
        # The last of the names is for the untreated, whose ending is -1.
        ends = np.array([*(list(_ENDS).index(x) if x in _ENDS else 0 for x in ENDINGS), len(_ENDS)])
        ends, stopped = (
            ends[last[0]],
            np.where(last[0] == ENDINGS.index("ongoing"), np.nan, last[1]),
        )
    names = np.array([*steps.types, OTHER, *_ENDS.values(), _UNTREATED], dtype=object)
    other, weights = len(steps.types), digest.weights / digest.weights.sum()

    def at_step(step: int) -> tuple[Ints, Floats]:
        """Return each patient's node and time. The node is -1 once the patient's flow has ended."""
        going = steps.lengths > step
        rows = steps.offsets[:-1][going] + step
        sizes = np.bincount(steps.codes[rows])
        common = np.argsort(-sizes, kind="stable")[:_NODES]
        common = common[sizes[common] >= max(SMALLEST_SHOWN, _NAMED * len(steps))]
        nodes, times = np.where(steps.lengths == step, other + 1 + ends, -1), stopped.copy()
        nodes[going] = np.where(np.isin(steps.codes[rows], common), steps.codes[rows], other)
        times[going] = steps.times[rows]
        return nodes, times

    def summed(keys: Ints, counted: Bools, delays: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the distinct keys of 5 or more patients, with their shares and median delays."""
        own = np.broadcast_to(weights, keys.shape)[counted]
        which, distinct = pd.factorize(keys[counted], sort=True)
        shares = rounded_share(np.bincount(which, own), np.bincount(which))
        medians = grouped_medians(which, len(distinct), delays[counted], own)
        return distinct[shares > 0], shares[shares > 0], medians[shares > 0]

    nodes, times = map(np.array, zip(*map(at_step, range(_STEPS)), strict=True))
    places, count = np.arange(_STEPS)[:, None] * len(names) + nodes, len(names)
    found, shares, _ = summed(places, nodes >= 0, times)
    boxes = {"step": found // count, "event": names[found % count], "share": shares}
    found, shares, delays = summed(
        places[:-1] * count + nodes[1:], nodes[1:] >= 0, np.diff(times, axis=0)
    )
    links = {"step": found // count**2, "event": names[found // count % count]}
    links |= {"next": names[found % count], "share": shares, "delay": delays}
    return pd.DataFrame(boxes), pd.DataFrame(links)


def _by_moment(events: Events) -> Events:
    """Return one event for all that a patient has at one time, named after the commonest."""
    patient, count = owners(events.offsets), len(events.types)
    new = (np.diff(patient, prepend=-1) != 0) | (np.diff(events.times, prepend=0) != 0)
    ranked = np.argsort(-patients_per_type(events), kind="stable")
    keys = np.sort(pd.unique((np.cumsum(new) - 1) * count + np.argsort(ranked)[events.codes]))
    starts = np.flatnonzero(np.diff(keys // max(count, 1), prepend=-1))
    ranks, sizes = np.append(keys, 0) % max(count, 1), np.diff(starts, append=len(keys))
    # The second part of a name is nothing, one type, or "others".
    second = np.where(sizes == 2, 2 + ranks[starts + 1], np.minimum(sizes - 1, 1))
    codes, kinds = pd.factorize(ranks[starts] * (count + 2) + second)
    names = [events.types[code] for code in ranked]
    also = ["", f"{_WITH}others", *(_WITH + name for name in names)]
    types = tuple(names[kind // (count + 2)] + also[kind % (count + 2)] for kind in kinds)
    rows = np.flatnonzero(new)
    moments = take_rows(events, rows, np.searchsorted(rows, events.offsets))
    return replace(moments, codes=codes.astype(np.int32), types=types)


def flow_table(links: pd.DataFrame, unit: str | None) -> pd.DataFrame:
    """Return the largest links as text."""
    links = links.nlargest(_LINKS, "share").sort_values("step", kind="stable")
    return pd.DataFrame(
        {
            "From": [f"{step + 1}. {name}" for step, name in links[["step", "event"]].to_numpy()],
            "To": links["next"].to_numpy(),
            "Patients": list(map(percent, links["share"])),
            "Median time between": [_delay(each, unit) for each in links["delay"]],
        }
    )


def _delay(time: float, unit: str | None) -> str:
    return "" if np.isnan(time) else duration_in_words(time, unit) if time else "same time"


def sankey(ax: "Axes", digest: Digest, nodes: pd.DataFrame, links: pd.DataFrame) -> "Axes":
    """Draw what `flows` found: a column for each step, and ribbons as wide as their patients."""
    from matplotlib.collections import PolyCollection

    if links.empty:
        return say(ax, "Too few patients share two steps")
    last = nodes["event"].isin([*_ENDS.values(), _UNTREATED]) * 2 + (nodes["event"] == OTHER)
    nodes = nodes.iloc[np.lexsort((-nodes["share"], last, nodes["step"]))]
    columns = nodes["step"].max() + 1
    letters = int(_LETTERS * _NODE_WIDTH / (columns - 1 + _NODE_WIDTH))
    names = [wrapped(f"{percent(share)} {name}", letters, 3) for _, name, share in nodes.to_numpy()]
    room = np.maximum(nodes["share"], _LINE * np.array(list(map(len, names)))) + _GAP
    top = room.groupby(nodes["step"]).cumsum() - room
    tops: Any = top.set_axis(pd.MultiIndex.from_frame(nodes[["step", "event"]]))
    left = tops[list(zip(links["step"], links["event"], strict=True))].to_numpy()
    right = tops[list(zip(links["step"] + 1, links["next"], strict=True))].to_numpy()
    links = links.assign(left=left, right=right).sort_values(["left", "right"])
    # Each end of a ribbon lies below those before it at that node.
    links = links.assign(
        **{
            side: links[side] + links.groupby(["step", side])["share"].cumsum() - links["share"]
            for side in ("left", "right")
        }
    )

    def colour(name: str) -> str:
        return digest.palette.colour(name if name in digest.events.types else name.split(_WITH)[0])

    along = np.linspace(0, 1, 25)
    ease, ribbons = (1 - np.cos(np.pi * along)) / 2, []
    small: dict[str, Any] = {"va": "center", "size": SMALL - 1, "clip_on": False}
    rows: Any = links.itertuples()
    for link in rows:
        x = link.step + _NODE_WIDTH + along * (1 - _NODE_WIDTH)
        y = link.left + ease * (link.right - link.left)
        ribbons.append(np.column_stack([[*x, *x[::-1]], [*y, *(y[::-1] + link.share)]]))
        if link.share >= _TIMED:
            place = x[-1] - 0.015, link.right + link.share / 2
            words = label(_delay(link.delay, digest.unit))
            ax.text(*place, words, small, ha="right", style="italic", color=INK)
    colours = list(map(colour, links["event"]))
    ax.add_collection(PolyCollection(ribbons, facecolors=colours, alpha=0.2, linewidths=0))
    colours, bottom = list(map(colour, nodes["event"])), top + nodes["share"]
    for width, alpha in ((_NODE_WIDTH, 0.3), (0.03, 1)):
        left, right = nodes["step"], nodes["step"] + width
        boxes = np.transpose(
            [[left, top], [right, top], [right, bottom], [left, bottom]], (2, 0, 1)
        )
        ax.add_collection(PolyCollection(list(boxes), facecolors=colours, alpha=alpha, lw=0))
    for step, lines, y in zip(nodes["step"], names, top, strict=True):
        ax.text(step + 0.045, y + 0.005, "\n".join(lines), small, va="top", linespacing=1.1)
    for step in nodes["step"].unique():
        ax.text(step, -_LINE, f"Step {step + 1}", small, weight="bold", color=INK)
    ax.set(xlim=(-0.02, columns - 0.98 + _NODE_WIDTH), ylim=((top + room).max(), -2 * _LINE))
    ax.set_axis_off()
    return ax
