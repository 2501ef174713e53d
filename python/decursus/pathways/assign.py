"""Assigning any patient to a cluster: the classifiers, and the fitted model that holds one."""

from dataclasses import dataclass, field, replace
from itertools import chain
from string import ascii_lowercase
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from decursus._arrays import Bools, Codes, Floats, Ints, owners, sums_by
from decursus._core import mixture
from decursus._parallel import Jobs, run_blocks
from decursus.data.code_matching import respelt
from decursus.data.events import Events
from decursus.data.preprocessing import Preprocessing
from decursus.pathways.distance import DropDTW, rectangular, require_finite
from decursus.pathways.sequences import SPARED, Sequences, thinned
from decursus.pathways.views import View, by_duration, on_grid

Columns = dict[str, Any]

NO_CODES: Codes = np.empty(0, np.int32)
KNOTS = mixture.KNOTS
PERIODS = 24

_BLOCK_EVENTS, _BLOCK_ROWS = 64_000, 5000


@dataclass(frozen=True, eq=False)
class StateProjection:
    """Scores that are linear in a table of states. `slopes` has a row for each of its `columns`.

    The periods begin at `start`, and each lasts the view's time scale. The squared distance between
    two rows of the table counts the periods in which two patients are in different states, plus the
    differences between their total times in each. That is close to optimal matching, and takes time
    in line with the patients.
    """

    saved_as = "state projection"

    view: View
    start: float
    states: Ints
    """By event type, the state that it counts as, or -1."""
    points: Bools
    """By event type, whether it is a point event, which begins a state that never ends."""
    columns: Ints
    slopes: Floats

    def table(self, sequences: Sequences) -> Floats:
        """Return amounts from 0 to 1, shape (sequences, states * 2 * PERIODS).

        A state has the share that it takes of each period, and then of each period that its total
        time would fill. A spell whose end was not seen is taken to go on.
        """
        sequences = sequences.only(self.states[sequences.codes] >= 0)
        endless = self.points[sequences.codes]
        if sequences.ongoing is not None:
            endless |= sequences.ongoing
        starts = (sequences.times - self.start) / self.view.metric.scale
        ends = np.where(endless, np.inf, starts + sequences.lasting / self.view.metric.scale)
        count, periods = self.states.max() + 1, np.arange(PERIODS)
        cells = owners(sequences.offsets) * count + self.states[sequences.codes]
        # Most patients are never in most states.
        visited, cells = np.unique(cells, return_inverse=True)
        shares = np.empty((len(visited), PERIODS))
        for period in periods:
            covered = ends.clip(period, period + 1) - starts.clip(period, period + 1)
            shares[:, period] = sums_by(cells, covered, len(visited)).clip(max=1)
        table = np.zeros((len(sequences) * count, 2, PERIODS))
        table[visited, 0] = shares
        table[visited, 1] = (shares.sum(axis=1, keepdims=True) - periods).clip(0, 1)
        return table.reshape(len(sequences), count * 2 * PERIODS)

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return self.table(sequences)[:, self.columns] @ self.slopes


@dataclass(frozen=True, eq=False)
class LandmarkProjection:
    """Scores that are linear in the similarities to landmarks: `slopes` has a row for each."""

    saved_as = "landmark projection"

    view: View
    landmarks: Sequences
    slopes: Floats

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return self.view.similarities(self.view.laid_out(sequences), self.landmarks) @ self.slopes


@dataclass(frozen=True, eq=False)
class TableProjection:
    """Scores that are linear in how much a record has of each type near each of some times.

    Each event is shared among its three nearest knots. `slopes` has a row for each of the `cells`,
    which rise, and are `code * KNOTS + knot` with time 0 at the middle knot.
    """

    saved_as = "table projection"

    view: View
    cells: Ints
    slopes: Floats

    def table(self, sequences: Sequences) -> sparse.csr_array:
        """Return the amounts, scaled like a cosine, shape (sequences, cells)."""
        places = knot_places(self.view, sequences)
        table = mixture.tabulate(
            sequences.offsets, sequences.codes, places, self.cells, sequences.n_types
        )
        return sparse.csr_array(table, (len(sequences), len(self.cells)))

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return np.asarray(self.table(sequences) @ self.slopes)


def knot_places(view: View, sequences: Sequences) -> Floats:
    """Return the events' times in knots, which lie one time scale apart."""
    reach = KNOTS // 2 - 2
    return on_grid(view.warped(sequences).times / view.metric.scale).clip(-reach, reach)


@dataclass(frozen=True, eq=False)
class CountProjection:
    """Scores that are linear in the roots of the counts of some types.

    Many-to-one matches make 4 sessions look much like 12, and no landmark holds an event that can
    come at any time.
    """

    saved_as = "count projection"

    codes: Codes
    slopes: Floats

    view: ClassVar[View] = View("repeats", DropDTW())

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return np.sqrt(sequences.counts_of(self.codes)) @ self.slopes


@dataclass(frozen=True, eq=False)
class LandmarkClassifier:
    """Clusters' log-probabilities are sums of the projections' scores.

    The landmarks see what `screened` leaves of a record, and the counts see all of it.
    """

    saved_as = "landmark classifier"

    projections: tuple[LandmarkProjection | TableProjection | StateProjection, ...]
    intercepts: Floats
    counts: CountProjection | None = None
    scattered: Codes = field(default_factory=lambda: NO_CODES)
    spared: int = SPARED

    def scores(self, sequences: Sequences) -> Floats:
        """Return each cluster's log-probability up to a constant, shape (sequences, clusters)."""
        # Copies that a join has made would count in a record's length.
        sequences = sequences.without_duplicates()
        aligned = screened(sequences, self.scattered, self.spared)
        scores = np.tile(self.intercepts, (len(sequences), 1))
        for each in self.projections:
            seen = by_duration(sequences) if each.view.sees == "durations" else aligned
            scores += each.scores(seen)
        return scores + self.counts.scores(sequences) if self.counts else scores

    def beside(self, other: Self) -> Self:
        """Add the scores of a classifier that differs only in its slopes and intercepts."""

        def both(one: Any, two: Any) -> Any:
            return one and replace(one, slopes=np.hstack([one.slopes, two.slopes]))

        return replace(
            self,
            projections=tuple(map(both, self.projections, other.projections)),
            intercepts=np.concatenate([self.intercepts, other.intercepts]),
            counts=both(self.counts, other.counts),
        )


def screened(sequences: Sequences, scattered: Codes, spared: int = SPARED) -> Sequences:
    """Return the events that are aligned."""
    return thinned(sequences.only(~np.isin(sequences.codes, scattered)), spared)


@dataclass(frozen=True, eq=False)
class NearestCentre:
    """A patient joins the nearest centre."""

    saved_as = "nearest centre"

    metric: DropDTW
    centres: Sequences

    def scores(self, sequences: Sequences) -> Floats:
        """Return the distances to the centres, negated."""
        distances = rectangular(self.metric.compiled(), sequences, self.centres)
        require_finite(distances.min(axis=1))
        return -distances


Classifier = LandmarkClassifier | NearestCentre


def scores_in_blocks(
    rule: Classifier | StateProjection, sequences: Sequences, n_jobs: Jobs
) -> Floats:
    """Apply a classifier to any number of sequences, in bounded memory."""
    blocks = [
        rows
        for block in sequences.blocks(_BLOCK_EVENTS)
        for rows in np.array_split(block, len(block) // _BLOCK_ROWS + 1)
    ]
    found = run_blocks(
        lambda block: rule.scores(sequences.take(block)), blocks, n_jobs, "Assigning"
    )
    first = next(found)
    scores = np.empty((len(sequences), first.shape[1]), first.dtype)
    for block, own in zip(blocks, chain([first], found), strict=True):
        scores[block] = own
    return scores


def certainty(scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return the probability of each one's own cluster, and its lead over the likeliest other."""
    # By cluster, as NumPy is slow along a short axis.
    chances, rows = softmax(np.array(scores.T, order="C"), axis=0), np.arange(len(labels))
    own, chances[labels, rows] = chances[labels, rows], 0
    return own, own - chances.max(axis=0)


def silhouettes(distances: Floats, labels: Ints) -> Floats:
    """Return (b - a) / max(a, b), for the distances to the own cluster and the nearest other."""
    others, rows = np.array(distances.T, order="C"), np.arange(len(labels))
    own, others[labels, rows] = distances[rows, labels], np.inf
    other = others.min(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.where(own < other, 1 - own / other, other / own - 1))


@dataclass(frozen=True, eq=False)
class Centres:
    """The clusters' average pathways, in the warped times of the view they were averaged in."""

    saved_as = "centres"

    view: View
    sequences: Sequences

    def compared(self, sequences: Sequences, clusters: Ints, n_jobs: Jobs) -> tuple[Floats, Floats]:
        """Return each sequence's distance to the average of its cluster, and their likeness.

        Clusters count from 1. The likeness is about the share of the two that can be matched.
        """
        metric, nothing = self.view.metric.compiled(), self._nothing
        distances, likeness = np.empty(len(sequences)), np.ones(len(sequences))
        # An imagined event that all share makes an empty record much like a short one.
        drop = self.view.metric.drop_cost
        sizes = rectangular(metric, self.sequences, nothing)[:, 0] + drop
        for cluster, size in enumerate(sizes):
            members = np.flatnonzero(clusters == cluster + 1)
            both = Sequences.joined([self.sequences.take([cluster]), nothing])
            apart, own = rectangular(
                metric, self.view.warped(sequences.take(members)), both, n_jobs
            ).T
            distances[members] = apart
            if 0 < drop < np.inf:
                likeness[members] = (own + drop + size - apart) / 2 / np.sqrt((own + drop) * size)
        return distances, likeness

    @property
    def _nothing(self) -> Sequences:
        return Sequences.single(self.sequences.n_types, np.empty(0), [])

    def without(self, withheld: Bools) -> Self:
        """Return the averages with nothing left of these clusters'."""
        parts = [
            self._nothing if out else self.sequences.take([at]) for at, out in enumerate(withheld)
        ]
        return replace(self, sequences=Sequences.joined(parts))


def subgroup_names(parents: Ints, numbers: Ints) -> "pd.Index[str]":
    """Name subgroups, which are in order of their `parents`: "2a" and "2b", or "2" for one."""
    ranks = np.arange(len(parents)) - np.searchsorted(parents, parents)
    letters = np.where(np.bincount(parents)[parents] > 1, np.array([*ascii_lowercase])[ranks], "")
    return pd.Index(np.char.add(numbers[parents].astype(str), letters).tolist(), name="subgroup")


@dataclass(frozen=True, eq=False)
class Placement:
    """How scores become a patient's subgroup and probability, and who fits no cluster.

    Where any cluster is split, scores have a column for each cluster and then for each subgroup.
    """

    saved_as = "placement"

    parents: Ints
    """The label of each subgroup's cluster. A cluster that is not split has one."""
    sharpness: float
    """Turns the clusters' scores into calibrated log-probabilities."""
    least_likeness: Floats
    """By label, the likeness to the cluster's average under which a patient is atypical."""

    def columns(self, scores: Floats, labels: Ints, likeness: Floats, numbers: Ints) -> Columns:
        """Return each patient's `subgroup`, `probability`, `atypical` and `clarity`."""
        count = len(numbers)
        atypical = likeness < self.least_likeness[labels]
        # For one who fits no cluster, the nearest is no more than a guess.
        sharpness = np.where(atypical, 1e-300, self.sharpness)[:, None]
        # Rounded, so that a fit and its model agree although they add in other orders.
        probability, clarity = np.round(certainty(scores[:, :count] * sharpness, labels), 6)
        subgroups = labels
        if scores.shape[1] > count:
            own = self.parents == labels[:, None]
            subgroups = np.where(own, scores[:, count:], -np.inf).argmax(axis=1)
        return {
            "subgroup": subgroup_names(self.parents, numbers).array.take(subgroups),
            "probability": probability,
            "atypical": atypical,
            "clarity": clarity,
        }


@dataclass(frozen=True, eq=False)
class PathwayModel:
    """`numbers` gives the cluster number of each of the classifier's labels."""

    saved_as = "pathway model"

    types: tuple[str, ...]
    preprocessing: Preprocessing
    classifier: Classifier
    numbers: Ints
    centres: Centres
    withheld: Bools
    """The clusters whose average is left out, as it could identify a patient."""
    placement: Placement | None
    """None in models of formats 1 and 2."""
    families: tuple[str, ...]
    """The patterns by which the fit joined codes, as the last rule of `preprocessing` does."""

    def assign(self, events: Events, n_jobs: Jobs = None) -> pd.DataFrame:
        """Return the table of `PathwayClustering.assign`."""
        events = replace(events, types=respelt(events.types, self.types))
        coded = known_sequences(events, self.types)
        distinct, which = coded.distinct()
        scores = scores_in_blocks(self.classifier, distinct, n_jobs)
        labels = scores[:, : len(self.numbers)].argmax(axis=1)
        clusters = self.numbers[labels]
        distances, likeness = self.centres.compared(distinct, clusters, n_jobs)
        distances[self.withheld[clusters - 1]] = likeness[self.withheld[clusters - 1]] = np.nan
        columns: Columns = {"cluster": clusters, "distance": distances}
        if self.placement:
            columns |= self.placement.columns(scores, labels, likeness, self.numbers)
        else:
            columns["clarity"] = certainty(scores, labels)[1]
        if isinstance(self.classifier, NearestCentre):
            columns["clarity"] = silhouettes(-scores, labels)
        table = pd.DataFrame({name: each[which] for name, each in columns.items()}, events.ids)
        table.loc[(coded.lengths == 0) & (events.lengths > 0), "clarity"] = 0.0
        return table.assign(unknown_events=events.lengths - coded.lengths)


def known_sequences(events: Events, types: tuple[str, ...]) -> Sequences:
    """Leave out all other types, which would make a patient seem less like every cluster."""
    events = events.with_types(types)
    known = Sequences.of(events).only(events.codes < len(types))
    return replace(known, n_types=len(types))
