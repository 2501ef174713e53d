"""Colours, markers, labels and the time axis that all plots share."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Canvas = TypeVar("Canvas", "Axes", "Figure")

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
_LONGEST_LABEL = 38
_JOINED = re.compile(r"( [&+] |(?<=\S)\+(?=\w))")
# What OMOP's types begin with, and the first thing that a long label can do without.
_DOMAIN = re.compile(r"\b(Visit|Condition|Procedure|Drug|Device|Measurement|Observation)( era)?: ")
# Beyond this ratio of long to short delays, a linear axis would crush the short ones.
_WIDE = 20
_UNITS = {"y": 365.25, "mo": 365.25 / 12, "wk": 7, "d": 1, "h": 1 / 24, "min": 1 / 1440}
# In order of preference.
_ROUND_DURATIONS = (
    *((1, "d"), (1, "h"), (1, "y"), (1, "mo"), (1, "wk"), (10, "min"), (1, "min"), (10, "y")),
    *((6, "h"), (3, "mo"), (3, "y"), (3, "d"), (30, "min"), (6, "mo"), (2, "wk"), (30, "y")),
)


@dataclass(frozen=True)
class Palette:
    """A colour and a marker for each of a dozen event types. All others are grey."""

    types: tuple[str, ...]
    bundles: Mapping[str, str] = field(default_factory=dict)
    """A code in a bundle looks like the bundle."""

    def colour(self, name: str) -> str:
        """Return the colour of a type."""
        return self.layer_colours[int(self.layers([name])[0])]

    def marker(self, name: str) -> str:
        """Return the marker of a type."""
        return f"{_MARKERS[: len(self.types)]}o"[int(self.layers([name])[0])]

    @property
    def layer_colours(self) -> list[str]:
        """The colour of each of the `layers`."""
        return [*COLOURS[: len(self.types)], GREY]

    def layers(self, names: Iterable[str]) -> Ints:
        """Return each type's place in a stack of colours, where grey comes last."""
        places = {name: at for at, name in enumerate(self.types)}
        return np.array(
            [places.get(self.bundles.get(x, x), len(places)) for x in names], dtype=np.int64
        )

    def grouped(self, names: Iterable[str]) -> list[str]:
        """Return each name or, if it has no colour, `OTHER`."""
        return [(*self.types, OTHER)[layer] for layer in self.layers(names)]

    def legend(self, ax: Canvas, names: Iterable[str], **placing: Any) -> Canvas:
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
        line = _DOMAIN.sub("", line)
    if len(line) > longest and len(parts := _JOINED.split(line)) > 1:
        # A combination or a bundle keeps the start of each of its parts.
        cut = (_cut_parts(parts, most) for most in range(longest, 3, -1))
        line = next((each for each in cut if len(each) <= longest), line)
    if len(line) > longest:
        # Codes often share their start, so the end is kept too.
        head = longest * 3 // 5
        line = f"{line[:head]}…{line[head + 1 - longest :]}"
    return line.replace("$", r"\$")


def _cut_parts(parts: list[str], most: int) -> str:
    return "".join(part if len(part) <= most else f"{part[: most - 1].strip()}…" for part in parts)


def wrapped(text: object, width: int, most_lines: int) -> list[str]:
    """Return `label` as a few lines, which may also break after the sign of a combination."""
    lines: list[str] = []
    for longest in range(width * most_lines, 0, -4):
        lines = [""]
        for word in re.findall(rf"(?:\\\$|[^ +]){{1,{width}}}[ +]*|[ +]+", label(text, longest)):
            if lines[-1] and len((lines[-1] + word).rstrip()) > width:
                lines.append("")
            lines[-1] += word
        if len(lines) <= most_lines:
            break
    return [line.strip() for line in lines]


def key(
    ax: "Axes | Figure",
    marks: Sequence[Any],
    names: Iterable[object],
    lines: int = 1,
    **placing: Any,
) -> None:
    """Add a legend. Names are set afterwards, since Matplotlib treats a leading _ specially."""
    if marks:
        options: dict[str, Any] = {
            "frameon": False,
            "fontsize": SMALL,
            "handletextpad": 0.4,
        } | placing
        legend = ax.legend(marks, [" "] * len(marks), **options)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(
                "\n".join(wrapped(name, _LONGEST_LABEL, lines)) if lines > 1 else label(name)
            )


def prepared(ax: "Axes | None", size: tuple[float, float] = (7.5, 3.6)) -> "Axes":
    """Return the axes, or new ones from pyplot, without a box around them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_rows(ax: "Axes", names: Sequence[str], rows: int = 0) -> None:
    """Make the vertical axis a list of rows, from the top. The names must come from `label`."""
    ax.set_ylim((rows or len(names)) - 0.4, -0.6)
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


@dataclass(frozen=True)
class TimeAxis:
    """Linear or, with a `knee`, linear near 0 and logarithmic beyond. Data stay in their units."""

    start: float
    end: float
    knee: float | None
    unit: str | None
    origin: str
    """What time 0 is, in words, if that is known."""
    whole: bool
    """Whether all times are whole numbers."""

    @classmethod
    def covering(
        cls,
        times: Floats,
        also: ArrayLike = (),
        unit: str | None = None,
        origin: str = "",
        linear: bool = False,
    ) -> Self:
        """Return an axis for the bulk of `times` and all of `also`, with round ends."""
        bulk = np.quantile(times, [0.005, 0.995]) if len(times) else times
        ends = np.concatenate([bulk, np.asarray(also, dtype=np.float64)])
        start, end = (float(ends.min()), float(ends.max())) if len(ends) else (0.0, 1.0)
        if start == end:
            start, end = start - 1, end + 1
        knee = None
        if not linear and len(delays := np.abs(times[times != 0])):
            shortest, short = np.quantile(delays, [0.1, 0.25])
            if max(-start, end) > _WIDE * short:
                knee = float(f"{shortest:.1g}")
        step = 10.0 ** math.floor(math.log10(end - start) - 1)
        fine = min(step, knee or step)
        start, end = math.floor(start / fine) * fine, math.ceil(end / step) * step
        return cls(start, end, knee, unit, origin, bool((times == np.round(times)).all()))

    @property
    def title(self) -> str:
        """The axis label. It names no unit where each tick has its own."""
        on_ticks = self.unit == "days" and (self.knee is not None or self._tick_unit)
        unit = self.unit.capitalize() if self.unit and not on_ticks else "Time"
        origin = f" from {self.origin}" if self.origin else ""
        return f"{unit}{origin}{' (log scale)' if self.knee else ''}"

    @property
    def _tick_unit(self) -> str:
        """On a linear axis of days, another unit if the span calls for one."""
        span = self.end - self.start
        if self.unit != "days" or 2 <= span < 4 * _UNITS["y"]:
            return ""
        return "y" if span >= 2 else "h" if span >= 1 / 12 else "min"

    def position(self, times: ArrayLike) -> Floats:
        """Return where the times fall, from 0 at the start to 1 at the end."""
        first, last = self._warped([self.start, self.end])
        return (self._warped(times) - first) / (last - first)

    def at(self, positions: ArrayLike) -> Floats:
        """Undo `position`."""
        first, last = self._warped([self.start, self.end])
        warped = first + np.asarray(positions) * (last - first)
        return warped if self.knee is None else np.sinh(warped) * self.knee

    def bins(self, count: int) -> Floats:
        """Return the edges of about `count` bins of one width on the page."""
        if self.whole and self.knee is None:
            # Bins that held now 3 and now 4 whole days would make a comb.
            width = math.ceil((self.end - self.start) / count)
            return np.arange(math.floor(self.start), self.end + width + 1, width) - 0.5
        edges = self.at(np.linspace(-1e-9, 1 + 1e-9, count + 1))
        if self.whole:
            return np.unique(np.append(np.ceil(edges), math.floor(self.end) + 1)) - 0.5
        return edges

    def apply(self, ax: "Axes", most_ticks: int = 9) -> None:
        """Make this the horizontal axis, with a line at time 0."""
        if self.knee is not None:
            ax.set_xscale("function", functions=(self._warped, self._unwarped))
        ticks = self.ticks(most_ticks)
        ax.set_xticks(list(ticks), list(ticks.values()), size=SMALL)
        ax.set_xlim(*self.at([-0.025, 1.025]))
        ax.set_xlabel(label(self.title, 48), size=SMALL)
        if self.start < 0 < self.end:
            ax.axvline(0, color=INK, lw=0.6, ls=(0, (3, 3)), zorder=0.5)

    def ticks(self, most: int) -> dict[float, str]:
        """Return round times that are far enough apart, and their labels."""
        if self.knee is None:
            from matplotlib.ticker import MaxNLocator

            unit = self._tick_unit
            size = _UNITS.get(unit, 1)
            locator = MaxNLocator(most - 1, steps=[1, 2, 3, 5, 10], integer=self.whole)
            values = locator.tick_values(self.start / size, self.end / size)
            wanted = {float(n) * size: f"{n + 0:,.10g} {unit}".strip() for n in values}
        else:
            wanted = {0.0: "0"}
            for time, text in self._round_delays():
                wanted |= {time: text, -time: f"-{text}"}
        kept: dict[float, float] = {}
        for time, place in zip(wanted, self.position(list(wanted)), strict=True):
            clear = all(abs(place - other) >= 0.7 / most for other in kept.values())
            if -0.02 <= place <= 1.02 and clear:
                kept[time] = place
        return {time: wanted[time].replace("-", "\N{MINUS SIGN}") for time in sorted(kept)}

    def _round_delays(self) -> list[tuple[float, str]]:
        if self.unit == "days":
            usable = [(n * _UNITS[unit], f"{n} {unit}") for n, unit in _ROUND_DURATIONS]
            return [(time, text) for time, text in usable if time >= 1 or not self.whole]
        top = math.ceil(math.log10(max(-self.start, self.end)))
        delays = [n * 10.0**power for n in (1, 3) for power in range(top, top - 16, -1)]
        return [(time, f"{time:,.10g}") for time in delays]

    def _warped(self, times: ArrayLike) -> Floats:
        values = np.asarray(times, dtype=np.float64)
        return values if self.knee is None else np.arcsinh(values / self.knee)

    def _unwarped(self, warped: ArrayLike) -> Floats:
        return np.sinh(np.asarray(warped, dtype=np.float64)) * (self.knee or 1)
