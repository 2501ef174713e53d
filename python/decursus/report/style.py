"""Colours, markers and labels that all plots share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from decursus._arrays import Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's and Paul Tol's schemes for colour-blind readers. No dozen colours are all
# distinct to everyone, so each has a marker of its own too.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#222222", "#882255", "#8C510A", "#AA4499"),
)
_MARKERS = "osD^vPX<>phd"
OTHER, VARIOUS = "other types", "various events"
GREY, INK, FAINT = "#B4B9BF", "#3C444C", "#E7EAED"
SMALL = 8.5
_LONGEST_LABEL = 34


@dataclass(frozen=True)
class Palette:
    """A colour and a marker for each of a dozen event types. All others are grey."""

    types: tuple[str, ...]

    def colour(self, name: str) -> str:
        """Return the colour of a type."""
        return COLOURS[self.types.index(name)] if name in self.types else GREY

    def marker(self, name: str) -> str:
        """Return the marker of a type."""
        return _MARKERS[self.types.index(name)] if name in self.types else "o"

    @property
    def layer_colours(self) -> list[str]:
        """The colour of each of the `layers`."""
        return [*COLOURS[: len(self.types)], GREY]

    def layers(self, names: Iterable[str]) -> Ints:
        """Return each type's place in a stack of colours, where grey comes last."""
        places = {name: at for at, name in enumerate(self.types)}
        return np.array([places.get(name, len(places)) for name in names], dtype=np.int64)

    def grouped(self, names: Iterable[str]) -> list[str]:
        """Return each name or, if it has no colour, `OTHER`."""
        return [name if name in self.types else OTHER for name in names]

    def legend(self, ax: "Axes", names: Iterable[str], **placing: Any) -> "Axes":
        """Add a key to these types, by default to the right of the axes."""
        from matplotlib.lines import Line2D

        present = set(self.grouped(names))
        shown = [name for name in (*self.types, OTHER) if name in present]
        marks = [Line2D([], [], ls="", marker=self.marker(n), color=self.colour(n)) for n in shown]
        key(ax, marks, shown, **(placing or {"loc": "upper left", "bbox_to_anchor": (1, 1)}))
        return ax


def cluster_colour(cluster: int) -> str:
    """Return the colour of a cluster, for plots that show no event types."""
    return COLOURS[(cluster - 1) % len(COLOURS)]


def line_style(number: int) -> str:
    """Return a dash pattern that tells neighbouring curves apart in black and white."""
    return ("-", "--", "-.")[number % 3]


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Return users' text as one short line, which Matplotlib will not read as mathematics."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    if len(line) > longest:
        # Codes often share their start, so the end is kept too.
        head = longest * 3 // 5
        line = f"{line[:head]}…{line[head + 1 - longest :]}"
    return line.replace("$", r"\$")


def key(ax: "Axes", marks: Sequence[Any], names: Iterable[object], **placing: Any) -> None:
    """Add a legend. Names are set afterwards, since Matplotlib treats a leading _ specially."""
    if marks:
        options: dict[str, Any] = {
            "frameon": False,
            "fontsize": SMALL,
            "handletextpad": 0.4,
        } | placing
        legend = ax.legend(marks, [" "] * len(marks), **options)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(label(name))


def prepared(ax: "Axes | None", size: tuple[float, float] = (7.5, 3.6)) -> "Axes":
    """Return the axes, or new ones from pyplot, without a box around them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_rows(ax: "Axes", names: Sequence[str]) -> None:
    """Make the vertical axis a list of rows, from the top. The names must come from `label`."""
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.yaxis.set_visible(False)
    ax.spines["left"].set_visible(False)
    # Plain text is several times quicker than ticks.
    place = ax.get_yaxis_transform()
    for row, name in enumerate(names):
        ax.text(-0.012, row, name, transform=place, ha="right", va="center", size=SMALL + 0.5)


def say(ax: "Axes", message: str) -> "Axes":
    """Put a message in place of a plot."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=INK)
    return ax
