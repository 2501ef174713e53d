"""The default clustering: a tied Gaussian mixture on patients' coordinates in several views."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from decursus._arrays import Floats, Ints
from decursus._parallel import run_blocks
from decursus.pathways.assign import screened
from decursus.pathways.distance import DropDTW
from decursus.pathways.methods.base import Candidate, Labelling
from decursus.pathways.methods.embedding import Space, embed
from decursus.pathways.methods.gaussian import STEPS, MixtureFit, Search, TiedGaussian, Whitened
from decursus.pathways.methods.method import Method, placed_by
from decursus.pathways.methods.screening import ORDINARY, TypeWeights, weigh_types
from decursus.pathways.n_clusters import Level
from decursus.pathways.separation import Kind
from decursus.pathways.stability import Resample, drawn
from decursus.pathways.views import View, views_of, views_see

_PIECES, _RIVALS = 30, 7
# What a slight split or any cut in a continuum costs in the rating, and what more if it only
# follows a missing record.
_SLIGHT, _UNRECORDED = 0.12, 0.5
# A view is named if the clusters explain this share of what they explain in the best one.
_USEFUL = 0.35


class LandmarkMixture(Method):
    """The default method. Every number of clusters and every resample shares one embedding."""

    judged_on, resamples, search = 1500, 8, Search
    _by_chance = False

    @cached_property
    def space(self) -> Space:
        """The coordinates by the types' weights or, if too few of those differ, by every event."""
        group, settings = self.group, self.settings
        weights = TypeWeights.equal(group.sequences.n_types)
        if settings.metric == DropDTW() and settings.least > 1:
            told = weigh_types(group, settings.seed)
            if (space := embed(group, told, settings)).distinct >= settings.fewest:
                return space
            weights, self._by_chance = replace(weights, count=told.count), True
        return embed(group, weights, settings)

    @property
    def distinct(self) -> int:
        """The most clusters that the method can tell apart."""
        return self.space.distinct

    @cached_property
    def trust(self) -> Floats:
        """Factors that keep a few remote or very long records from claiming a cluster."""

        def within(values: Floats, usual_level: float, multiple: float) -> Floats:
            usual, ordinary = np.quantile(
                values, [usual_level, ORDINARY], weights=self.group.weights, method="inverted_cdf"
            )
            limit = max(multiple * usual, ordinary, 1e-9)
            return (limit / np.maximum(values, limit)) ** 2

        lengths = (self.group.sequences.without_duplicates().lengths + 1).astype(np.float64)
        return within((self.space.points**2).sum(axis=1), 0.5, 2.5) * within(lengths, 0.75, 3)

    def labelling(self, n_clusters: int) -> Labelling:
        """Search on the sample, and refit the best to everyone."""
        return self.hinted(n_clusters, [])

    def hinted(self, n_clusters: int, resamples: list[Resample]) -> Labelling:
        """As `labelling`, with the resamples' clusters as more starts."""
        return self._refitted(self._best(self._search(n_clusters), n_clusters, resamples))

    def candidates(self, counts: Sequence[int], resamples: list[Resample]) -> dict[int, Candidate]:
        """Return the sample's clusters for each number."""
        search, points = self._search(max(counts, default=1)), self.separation.points
        best = partial(self._best, search, resamples=resamples)
        fits = run_blocks(best, counts, 1, "Clustering")
        return {
            count: Candidate(fit.labels(points), fit.merit, float(fit.silhouette), self._by_chance)
            for count, fit in zip(counts, fits, strict=True)
        }

    def labelling_at(self, level: Level) -> Labelling:
        """Refit a level to everyone. Joined clusters get one step, so that they stay joined."""
        (fit,) = TiedGaussian(self.whitened).fits([level.labels], level.count, 1)
        return self._refitted(fit, 1 if level.count < level.tried else STEPS)

    def resampled(self, counts: Sequence[int], rng: np.random.Generator) -> Resample:
        """Search a bootstrap sample afresh, and place all of the sample by each best fit."""
        members, weights = drawn(self.sample, rng)
        points = self.whitened.resampled(members, weights * self.trust[self.judged[members]])
        search = Search(points, int(rng.integers(2**31)), max(_PIECES, 2 * max(counts)))
        fits = {count: search.fits(count, [self._by_events(count)[members]])[0] for count in counts}
        return {count: fit.labels(self.separation.points) for count, fit in fits.items()}

    def _by_events(self, n_clusters: int) -> Ints:
        """Return labels to start from: the commonest combinations of the most telling events."""
        telling = self.separation.telling[:, : int(n_clusters - 1).bit_length()]
        combinations = telling @ 2 ** np.arange(telling.shape[1])
        ranks = np.argsort(-np.bincount(combinations, self.sample.weights), kind="stable").argsort()
        return np.minimum(ranks[combinations], n_clusters - 1)

    def _search(self, most: int) -> Search:
        return Search(self.whitened, self.settings.seed, max(_PIECES, 2 * most))

    def _best(self, search: Search, n_clusters: int, resamples: list[Resample]) -> MixtureFit:
        """Return the fit with the highest rating, less the cost of its slight splits."""
        hints = [self._by_events(n_clusters), *(each[n_clusters] for each in resamples)]
        fits, most = search.fits(n_clusters, hints, _RIVALS), -np.inf
        for fit in fits:
            if (rating := fit.rating) <= most:
                break
            labels = fit.labels(self.separation.points)
            for split in self.separation.between_neighbours(labels, spanning=True):
                slight = split.slight or split.kind == Kind.CONTINUUM
                rating -= _UNRECORDED * split.unrecorded + _SLIGHT * slight
                if rating <= most:
                    break
            else:
                most, best = rating, fit
        return best

    def _refitted(self, fit: MixtureFit, steps: int = STEPS) -> Labelling:
        # Counting a sign helps to find its pathway, but would keep out those who lack its record.
        space, count = self.space.without_signs(), len(fit.intercepts)
        gaussian = TiedGaussian(Whitened.of(space.points, self.group.weights * self.trust))
        (refitted,) = gaussian.fits([fit.labels(self.space.points)], count, steps)
        kept = len(np.unique(refitted.labels(space.points))) == count
        labels, scores, rule = placed_by(refitted, space) if kept else placed_by(fit, self.space)
        shown_in, views = self._views(labels)
        return Labelling(labels, scores, views, shown_in, rule)

    def _views(self, labels: Ints) -> tuple[View, tuple[View, ...]]:
        """Return the view to average in, and the views that set the clusters apart."""
        group, space, settings = self.group, self.space, self.settings
        membership = (labels == np.arange(labels.max() + 1)[:, None]) * group.weights
        sizes = membership.sum(axis=1)
        explained = [((membership @ part) ** 2).sum(axis=1) @ (1 / sizes) for part in space.parts]
        least = _USEFUL * max(explained) * (len(sizes) > 1)
        views = tuple(
            each.projection.view
            for each, share in zip(space.embeddings, explained, strict=False)
            if share >= least
        )
        # Events that were only counted are still shown, which takes their time scale.
        weights = space.weights
        ignored = np.flatnonzero((weights.timing == 0) & (weights.count < 0.1)).astype(np.int32)
        offered = space.views
        if len(ignored) < len(weights.untimed):
            shown = replace(self.sample, sequences=screened(self.sample.sequences, ignored))
            offered = views_of(shown, settings.metric, settings.least)
        view = offered[-1]
        if view.sees != "both" or views_see(views) == "order":
            view = offered[0]
        elif settings.metric.time_scale is None:
            # A wider scale than comparisons use keeps the events whose times vary.
            view = replace(view, metric=replace(view.metric, time_scale=2 * view.metric.scale))
        return view, views or (view,)
