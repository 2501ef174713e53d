"""Ways of comparing pathways that bring out their timing, their order or both."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from decursus._arrays import Codes, Floats, owners
from decursus._stats import weighted_quantiles
from decursus.pathways.distance import DropDTW, rectangular, typical_time_scale
from decursus.pathways.matching import Group
from decursus.pathways.sequences import Sequences

# Times are rounded to this fraction of the time scale, so that their unit changes no bit.
_GRID = 2.0**-20
_LOOSE = 4
# The least time scale, in steps of the clock, and the distinct steps that it takes to tell one.
_TICKS, _FEWEST_TICKS = 2, 5
_KNEE_QUANTILE = 0.1
# The least time scale, over the usual pause; and the least knee, over the cohort's reach in time.
_SLIGHT, _FINEST_KNEE = 0.1, 0.001


@dataclass(frozen=True)
class View:
    """Drop-DTW under one setting.

    A `timing` view compares each event type on its own, so it is blind to order. An `order` view
    has a wide time scale and matches only equal types. With a `knee`, times become
    `asinh(time / knee)`: a delay counts in proportion to how late it comes. A `repeats` view
    aligns nothing, and only names what `CountProjection` sees, as `states` does for
    `StateProjection`. A `durations` view is a timing view of `by_duration`.
    """

    saved_as = "view"

    sees: Literal["timing", "order", "both", "repeats", "durations", "states"]
    metric: DropDTW
    knee: float | None = None
    extent: float = 0.0
    """For a timing view with landmarks, as older models have: its reach from 0, in time scales."""

    def warped(self, sequences: Sequences) -> Sequences:
        """Return the sequences in the times that the metric is meant for."""
        if self.knee is None:
            return sequences
        knee = self.knee
        return sequences.retimed(lambda times: np.arcsinh(times / knee))

    def laid_out(self, sequences: Sequences) -> Sequences:
        """Return the sequences as `grid_metric` compares them."""
        sequences = replace(sequences, durations=None, ongoing=None)
        times = on_grid(self.warped(sequences).times / self.metric.scale)
        if self.sees != "timing":
            return replace(sequences, times=times)
        by_type = owners(sequences.offsets) * sequences.n_types + sequences.codes
        order = np.argsort(by_type, kind="stable")
        codes = sequences.codes[order]
        times = times[order].clip(-self.extent, self.extent) + self.shift(codes)
        return replace(sequences, times=times, codes=codes)

    def shift(self, codes: Codes) -> Floats:
        """In a timing view, each type's events get a stretch of time of their own."""
        return np.multiply(codes, 4 * self.extent, dtype=np.float64)

    @property
    def grid_metric(self) -> DropDTW:
        """The metric with its time scale as the unit of time."""
        gap, scale = self.metric.max_gap, self.metric.scale
        gap = None if gap is None else gap / scale + 1.5 * _GRID
        return replace(self.metric, time_scale=1.0, max_gap=gap)

    def similarities(self, rows: Sequences, columns: Sequences) -> Floats:
        """For laid-out sequences, return what matching saves over dropping, scaled like a cosine.

        The scaling keeps a long record from standing out for its length alone.
        """
        metric = self.grid_metric
        saved = rectangular(metric.compiled(), rows, columns)
        drop = min(metric.drop_cost, 1.0)
        np.subtract(drop * rows.lengths[:, None], saved, out=saved)
        saved += drop * columns.lengths
        saved /= np.sqrt(np.maximum(rows.lengths, 1))[:, None]
        saved /= np.sqrt(np.maximum(columns.lengths, 1))
        return saved

    @property
    def finest_scale(self) -> float:
        """The time scale at time 0, in the cohort's unit."""
        return self.metric.scale * (self.knee or 1.0)


def by_duration(sequences: Sequences) -> Sequences:
    """Return the spells that have ended, for a table: in no order, with durations as times."""
    ended = sequences.lasting > 0
    spells = sequences.only(ended if sequences.ongoing is None else ended & ~sequences.ongoing)
    return replace(spells, times=spells.lasting, durations=None, ongoing=None)


def scaled(metric: DropDTW, group: Group, least: int) -> DropDTW:
    """Return the metric with a time scale that rests on `least` patients or more."""
    if metric.time_scale is not None:
        return metric
    return replace(metric, time_scale=_time_scale(_shared_times(group, least)))


def views_of(group: Group, given: DropDTW, least: int) -> list[View]:
    """Return the views that honour what the user has set, the order view first.

    Their scales rest on `least` patients or more.
    """
    group = _shared_times(group, least)
    metric, free_scale = given, given.time_scale is None
    if free_scale:
        metric = replace(given, time_scale=_time_scale(group))
    unmixed, scale = metric.unmixed(), metric.scale
    views = [
        View("order", replace(unmixed, time_scale=scale * _LOOSE) if free_scale else unmixed),
        View("timing", replace(unmixed, time_scale=scale * 2) if free_scale else unmixed),
    ]
    if free_scale and given.max_gap is None and (knee := _knee(group, least)):
        relative = _relative_scale(group, knee)
        if knee * relative < (finest := _TICKS * clock_tick(group.sequences.times)):
            # Whole days near time 0 would stand apart like clusters.
            knee = finest / relative
            relative = max(_relative_scale(group, knee), relative)
        views.append(View("timing", replace(unmixed, time_scale=relative), knee))
        views.append(View("both", replace(metric, time_scale=relative), knee))
    elif views[0].metric != metric:
        views.append(View("both", metric))
    # A table has no band and no gap, and never matches two types.
    apart = unmixed.weight_of_types >= 2 * metric.drop_cost * metric.drop_cost
    tabled = given.band is None and given.max_gap is None and apart
    return [view for view in views if tabled or view.sees != "timing"]


def views_see(views: tuple[View, ...]) -> str:
    """Return what the views see together: "timing", "order" or "both"."""
    pure = {view.sees for view in views} & {"timing", "order"}
    return pure.pop() if len(pure) == 1 else "both"


def on_grid(times: Floats) -> Floats:
    """Round times that are counted in time scales."""
    return np.round(times / _GRID) * _GRID


def clock_tick(times: Floats) -> float:
    """Return the step of the clock, such as a day, or 0 where too few times recur to tell."""
    moments, events = np.unique(times, return_counts=True)
    # Some events may have a finer clock than the rest, and so seldom share a time.
    steps = np.diff(moments[events > 2])
    return float(steps.min()) if len(steps) >= _FEWEST_TICKS else 0.0


def _shared_times(group: Group, least: int) -> Group:
    """Return the group without its unusual times, if only a few patients have any."""
    sequences = group.sequences
    moments, moment = np.unique(sequences.times, return_inverse=True)
    cell = np.unique(sequences.codes * np.int64(len(moments)) + moment, return_inverse=True)[1]
    unusual = np.bincount(cell, group.weighed[group.owners])[cell] < least
    if group.weighed[np.unique(group.owners[unusual])].sum() >= least:
        return group
    return replace(group, sequences=sequences.only(~unusual))


def _time_scale(group: Group) -> float:
    """Return the typical scale, but no delay that is slight beside the pauses within a record.

    Where events keep to a schedule, only the noise of the clock is left to differ between patients.
    """
    pauses = np.diff(group.sequences.times)[np.diff(group.owners) == 0]
    slight = _SLIGHT * np.median(pauses[pauses > 0]) if pauses.any() else 0.0
    return float(max(typical_time_scale(group.sequences, group.weights), slight))


def _relative_scale(group: Group, knee: float) -> float:
    warped = View("both", group.metric, knee).warped(group.sequences)
    return _time_scale(replace(group, sequences=warped))


def _knee(group: Group, least: int) -> float | None:
    """Return how far from time 0 the earliest events come, or None if few patients have any."""
    distances = np.abs(group.sequences.times)
    owner, distances = group.owners[distances > 0], distances[distances > 0]
    if (patients := group.weighed[np.unique(owner)].sum()) < least:
        return None
    level = float(np.clip(least / patients, _KNEE_QUANTILE, 0.5))
    weights = group.weights[owner] / np.bincount(owner)[owner]
    near, far = weighted_quantiles(distances, weights, (level, 1 - level))
    return float(max(near, _FINEST_KNEE * far))
