"""The default clustering of patients who are in one state at a time: k-means on time in state.

The mixture that suits events does not suit states. It discounts whatever varies within clusters,
and here that is how long each state lasts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

import numpy as np
from scipy.spatial.distance import cdist

from decursus._arrays import Codes, Ints, sums_by
from decursus._core import mixture
from decursus._parallel import check_interrupted
from decursus._stats import weighted_quantile
from decursus.pathways.assign import PERIODS, StateProjection, scores_in_blocks, silhouettes
from decursus.pathways.distance import DropDTW
from decursus.pathways.matching import Group
from decursus.pathways.methods.base import Candidate, Labelling, Settings
from decursus.pathways.methods.embedding import Space, centred, principal_axes
from decursus.pathways.methods.gaussian import MixtureFit, Search, Whitened
from decursus.pathways.methods.method import Method, placed_by
from decursus.pathways.methods.screening import TypeWeights
from decursus.pathways.n_clusters import Level
from decursus.pathways.stability import Resample, drawn, subsample
from decursus.pathways.views import View

_OVERLAPPING = 0.05
_MOST_STATES, _DIMENSIONS, _LEARNED_FROM = 40, 32, 2000
# The periods may leave out the start, or the end, of this share of the records.
_OUTSIDE = 0.1
# With fewer starts the search often misses its optimum, and the seed then chooses the level.
_STARTS, _STARTS_RESAMPLED, _STEPS = 40, 6, 100
# States that alternate at random give stable clusters too, but with less silhouette than this.
_STRUCTURED = 0.25


def are_states(group: Group, settings: Settings) -> bool:
    """Whether the events are mostly spells, which seldom overlap, and no metric was given."""
    sequences, spells = group.sequences, group.sequences.is_spell
    if not spells.any() or settings.metric != DropDTW():
        return False
    weights = group.weights[group.owners]
    # An index event tells nothing.
    points = weights[~spells & (sequences.times != 0)].sum()
    starts, durations = sequences.times[spells], sequences.lasting[spells]
    early = (np.diff(starts) < durations[:-1] * (1 - 1e-6)) & (np.diff(group.owners[spells]) == 0)
    total = weights[spells].sum()
    return bool(points < total and weights[spells][1:] @ early <= _OVERLAPPING * total)


class KMeansSearch(Search):
    """Searches by k-means alone, and rates a fit by its silhouette."""

    # Times in state seldom leave a gap, so a typology of states cuts continua.
    continuum = 1.0

    def __init__(self, whitened: Whitened, seed: int, pieces: int = _STARTS) -> None:
        self._points, self._weights = whitened.raw, whitened.weights.astype(np.float64)
        self._compiled = mixture.Points(whitened.raw, whitened.weights)
        self._seed, self._starts = seed, pieces

    def fits(self, n_clusters: int, hints: Sequence[Ints] = (), most: int = 1) -> list[MixtureFit]:
        """Return the best fit of one start for each of the `pieces`."""
        check_interrupted()
        draws = np.random.default_rng(self._seed).random((self._starts, n_clusters, 3))
        found = (self._compiled.k_means(self._compiled.seeds(each), _STEPS) for each in draws)
        return [self.refitted(max(found, key=itemgetter(1))[0], n_clusters)]

    def refitted(self, labels: Ints | Codes, n_clusters: int) -> MixtureFit:
        """Return the clusters' centres as a fit, repeated in the place of any that are empty."""
        points, weights = self._points, self._weights
        membership = (labels == np.unique(labels)[:, None]) * weights
        centres = membership @ points / membership.sum(axis=1)[:, None]
        centres = np.resize(centres, (n_clusters, points.shape[1]))
        squares = cdist(points, centres, "sqeuclidean")
        nearest = squares.argmin(axis=1)
        # The mean squared distance to a cluster's members is that to its centre, plus its own.
        sizes = np.maximum(sums_by(nearest, weights, n_clusters), 1e-300)
        spreads = sums_by(nearest, weights * squares.min(axis=1), n_clusters) / sizes
        mean = float(silhouettes(squares + spreads, nearest) @ weights)
        return MixtureFit(centres.T, -0.5 * (centres**2).sum(axis=1), mean, mean, mean)


class StateKMeans(Method):
    """Every number of clusters and every resample shares one set of coordinates."""

    judged_on, resamples, search = 1500, 8, KMeansSearch

    @cached_property
    def space(self) -> Space:
        """The principal axes of the table of time in state."""
        group, least = self.group, self.settings.least
        sample, _ = subsample(group, _LEARNED_FROM, self.settings.seed)
        projection = _periods_and_states(sample, least)
        table = projection.table(sample.sequences)
        shared = np.minimum(sample.weighed @ (table > 0), sample.weighed @ (table < 1)) >= least
        embeddings = []
        if shared.any():
            axes, variances = principal_axes(table[:, shared], sample.weights, _DIMENSIONS)
            slopes = axes / np.sqrt(variances.sum())
            projection = replace(projection, columns=np.flatnonzero(shared), slopes=slopes)
            scores = scores_in_blocks(projection, group.sequences, self.settings.n_jobs)
            embeddings = [centred(projection, scores, group)] if len(variances) else []
        return Space(group, TypeWeights.equal(group.sequences.n_types), embeddings)

    @property
    def distinct(self) -> int:
        """The most clusters that the method can tell apart."""
        return self.space.distinct

    def labelling(self, n_clusters: int) -> Labelling:
        """Search on the sample, and place everyone by the best centres."""
        return self._around(self._search.fits(n_clusters)[0])

    def candidates(self, counts: Sequence[int], resamples: list[Resample]) -> dict[int, Candidate]:
        """Return the sample's clusters for each number, with the silhouette as their merit."""
        fits = {count: self._search.fits(count)[0] for count in counts}
        points = self.separation.points
        return {
            count: Candidate(fit.labels(points), fit.merit, fit.silhouette, fit.merit < _STRUCTURED)
            for count, fit in fits.items()
        }

    def labelling_at(self, level: Level) -> Labelling:
        """Place everyone by the centres of a level's clusters."""
        return self._around(self._search.refitted(level.labels, level.count))

    def resampled(self, counts: Sequence[int], rng: np.random.Generator) -> Resample:
        """Search a bootstrap sample afresh, and place all of the sample by its centres."""
        points = self.whitened.resampled(*drawn(self.sample, rng))
        search = KMeansSearch(points, int(rng.integers(2**31)), _STARTS_RESAMPLED)
        return {count: search.fits(count)[0].labels(self.separation.points) for count in counts}

    @property
    def _search(self) -> KMeansSearch:
        return KMeansSearch(self.whitened, self.settings.seed)

    def _around(self, fit: MixtureFit) -> Labelling:
        shown_in = View("both", self.group.metric.unmixed())
        views = tuple(each.projection.view for each in self.space.embeddings)
        labels, scores, rule = placed_by(fit, self.space)
        return Labelling(labels, scores, views or (shown_in,), shown_in, rule)


def _periods_and_states(group: Group, least: int) -> StateProjection:
    """Return a projection without columns. The rarer spells share one state."""
    sequences, present = group.sequences, group.sequences.lengths > 0
    firsts, weights = sequences.offsets[:-1][present], group.weights[present]
    # A spell that was only seen to start needs some periods too.
    usual = np.median(sequences.lasting[sequences.lasting > 0]) if sequences.lasting.any() else 0
    durations = np.where(sequences.lasting > 0, sequences.lasting, usual * sequences.is_spell)
    ends = np.maximum.reduceat(sequences.times + durations, firsts)
    outside = float(np.clip(least / max(group.weighed[present].sum(), 1), _OUTSIDE, 0.5))
    start = weighted_quantile(sequences.times[firsts], weights, outside)
    span = weighted_quantile(ends, weights, 1 - outside) - start
    period = (span or group.metric.scale) / PERIODS
    points = sums_by(sequences.codes, sequences.is_spell, sequences.n_types) == 0
    shares = np.where(durations > 0, durations / period / PERIODS, 1).clip(max=1)
    time = sums_by(sequences.codes, shares * group.weights[group.owners], sequences.n_types)
    states = np.argsort(np.argsort(-time, kind="stable")).clip(max=_MOST_STATES)
    states[points & (states == _MOST_STATES)] = -1
    view = View("states", DropDTW(period))
    return StateProjection(view, start, states, points, np.empty(0, np.int64), np.empty((0, 0)))
