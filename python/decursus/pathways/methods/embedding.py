"""Coordinates for patients: from similarities to landmarks, a table of times, and counts.

Every landmark's event and every cell of a table rests on `settings.least` patients or more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, sums_by
from decursus._parallel import run_blocks
from decursus._privacy import SMALLEST_SHOWN
from decursus._stats import weighted_quantile
from decursus.pathways.assign import (
    KNOTS,
    CountProjection,
    LandmarkClassifier,
    LandmarkProjection,
    StateProjection,
    TableProjection,
    knot_places,
    screened,
)
from decursus.pathways.average import means_of
from decursus.pathways.distance import DropDTW, require_finite
from decursus.pathways.matching import Group
from decursus.pathways.methods.base import Settings
from decursus.pathways.methods.screening import TypeWeights
from decursus.pathways.sequences import Sequences
from decursus.pathways.stability import subsample
from decursus.pathways.views import View, by_duration, clock_tick, on_grid, views_of

_DIMENSIONS = 32
# Scales, landmarks and axes are learned from this many pathways.
_LEARNED_FROM = 1500
# Everyone meets every landmark, and a cohort of the second size learns as much from fewer.
_PATHWAYS, _MOST_LANDMARKS, _FEWEST_LANDMARKS = (1500, 3000), (64, 40), 32
_LANDMARK_EVENTS = 4800
_NEIGHBOURS = 9
_POOL = 600
_MOST_CELLS = 1200
# Knots are this far apart in log durations, and the view counts up to this many times.
_DURATION_SCALE, _MOST_EMPHASIS = 0.5, 5
_MOST_COUNTED = 400
# Wider tables get their axes by subspace iteration.
_EXACT_AXES = 160

Projection = LandmarkProjection | TableProjection | CountProjection | StateProjection


@dataclass(frozen=True, eq=False)
class Embedding:
    """`points` are the projection's scores plus `shift`: mean 0, total variance up to 1."""

    projection: Projection
    shift: Floats
    points: Floats


@dataclass(frozen=True, eq=False)
class Space:
    """A group's coordinates in each view in which its members differ, the counts last."""

    group: Group
    weights: TypeWeights
    embeddings: list[Embedding]
    views: Sequence[View] = ()
    """The views that were tried."""

    @property
    def parts(self) -> list[Floats]:
        """Each view's points, or one column of zeros if there is no view."""
        return [each.points for each in self.embeddings] or [np.zeros((len(self.group), 1))]

    @property
    def starts(self) -> Ints:
        """Where each view's columns begin among the `points`, and where the last end."""
        return offsets_of([part.shape[1] for part in self.parts])

    @cached_property
    def points(self) -> Floats:
        """The views' points side by side."""
        return np.hstack(self.parts)

    @cached_property
    def distinct(self) -> int:
        """How many of the points differ."""
        return len(np.unique((self.points @ np.cos(np.arange(self.points.shape[1]))).round(7)))

    def take(self, group: Group, members: Ints) -> "Space":
        """Return the space of a group that is made of these members."""
        taken = [replace(each, points=each.points[members]) for each in self.embeddings]
        return Space(group, self.weights, taken)

    def without_signs(self) -> "Space":
        """Return the space in which the `signs` among the types are timed, but not counted."""
        signs, embeddings = self.weights.signs, list(self.embeddings)
        counts = embeddings[-1].projection if embeddings else None
        if signs is not None and signs.any() and isinstance(counts, CountProjection):
            counts = replace(counts, slopes=counts.slopes * ~signs[counts.codes, None])
            scores = counts.scores(self.group.sequences.without_duplicates())
            embeddings[-1] = centred(counts, scores, self.group)
            return replace(self, embeddings=embeddings)
        return self

    def classifier(self, slopes: Floats, intercepts: Floats) -> LandmarkClassifier:
        """Restate scores that are linear in the points, so that they apply to new patients."""
        projections, start = [], 0
        for each in self.embeddings:
            part, start = slopes[start : start + len(each.shift)], start + len(each.shift)
            projections.append(replace(each.projection, slopes=each.projection.slopes @ part))
            intercepts = intercepts + each.shift @ part
        aligned = tuple(each for each in projections if not isinstance(each, CountProjection))
        counts = next((each for each in projections if isinstance(each, CountProjection)), None)
        return LandmarkClassifier(aligned, intercepts, counts, self.weights.untimed)


def embed(
    group: Group, weights: TypeWeights, settings: Settings, dimensions: int = _DIMENSIONS
) -> Space:
    """Return the group's coordinates, with up to `dimensions` for each view."""
    whole = replace(group, sequences=group.sequences.without_duplicates())
    aligned = replace(whole, sequences=screened(whole.sequences, weights.untimed))
    sample, _ = subsample(aligned, _LEARNED_FROM, settings.seed)

    def embed_in(numbered: tuple[int, View | None]) -> Embedding | None:
        number, view = numbered
        if view is None:
            return _by_counts(whole, weights.count, dimensions)
        if view.sees == "timing":
            return _by_table(view, aligned, sample, weights.timing, settings.least, dimensions)
        rng = np.random.default_rng(settings.seed + number)
        return _by_landmarks(view, aligned, rng, settings.least, dimensions)

    views = views_of(sample, settings.metric, settings.least)
    numbered = list(enumerate([*views, None]))
    found = list(run_blocks(embed_in, numbered, settings.n_jobs, "Comparing pathways"))
    if whole.sequences.durations is not None:
        found.insert(-1, _by_durations(whole, settings, dimensions))
    return Space(group, weights, [each for each in found if each and each.points.size], views)


def is_someones_own(shown: Sequences, group: Group) -> Bools:
    """Return which of `shown` equal a sequence that few of the group's patients share."""
    lengths = group.sequences.lengths
    suspect = (group.patients < SMALLEST_SHOWN) & (lengths > 0) & np.isin(lengths, shown.lengths)
    rare = group.sequences.take(np.flatnonzero(suspect))
    _, which = Sequences.joined([rare, shown.likeliest()]).distinct()
    return np.isin(which[len(rare) :], which[: len(rare)])


def _by_landmarks(
    view: View, group: Group, rng: np.random.Generator, least: int, dimensions: int
) -> Embedding | None:
    view = replace(view, metric=view.metric.unmixed())
    group = replace(group, sequences=view.laid_out(group.sequences), metric=view.grid_metric)
    if not len((landmarks := _landmarks(view, group, rng, least, dimensions)).times):
        return None
    similarities = require_finite(view.similarities(group.sequences, landmarks))
    # As in classical scaling, being like every landmark at once is no direction.
    centring = np.eye(len(landmarks)) - 1 / len(landmarks)
    axes, variances = principal_axes(similarities @ centring, group.weights, dimensions)
    # A similarity is a product of two patients' coordinates, so its spread is their variance.
    spreads = np.sqrt(variances)
    slopes = centring @ axes / np.sqrt(spreads * spreads.sum())
    return centred(LandmarkProjection(view, landmarks, slopes), similarities @ slopes, group)


def _landmarks(
    view: View, group: Group, rng: np.random.Generator, least: int, dimensions: int
) -> Sequences:
    """Return pathways that enough patients share, or else averages of their neighbourhoods."""
    count = _LANDMARK_EVENTS / max(group.sequences.lengths.mean(), 1)
    most = max(np.interp(len(group), _PATHWAYS, _MOST_LANDMARKS), dimensions)
    count = int(np.clip(count, _FEWEST_LANDMARKS, most))
    weighed = np.flatnonzero(group.weighed)
    chances = group.weights[weighed] / group.weights[weighed].sum()
    pool = group.take(rng.choice(weighed, min(len(weighed), _POOL), False, chances))
    shared = pool.patients[:count] >= least
    parts = [pool.sequences.take(np.flatnonzero(shared))]
    if len(pool) >= _NEIGHBOURS and not shared.all():
        seeds, lengths = pool.sequences.take(np.flatnonzero(~shared)), pool.sequences.lengths
        similar = view.similarities(pool.sequences, seeds).T
        # A long record is not a neighbour just because it holds the seed.
        similar = similar / np.sqrt(np.maximum(lengths / np.maximum(seeds.lengths, 1)[:, None], 1))
        members = np.argsort(-similar, axis=1, kind="stable")[:, :_NEIGHBOURS].ravel()
        cuts, support = np.arange(len(seeds) + 1) * _NEIGHBOURS, (least - 0.5) / _NEIGHBOURS
        # Unweighted and type by type, so that each event comes from enough patients who have it.
        apart = replace(pool.metric, type_weight=1e20)
        plain = replace(pool, weights=np.ones(len(pool)), metric=apart)
        means = means_of(plain, seeds, cuts, members, 1, support).likeliest()
        means = replace(means, times=on_grid(means.times))
        parts.append(means.take(np.flatnonzero(~is_someones_own(means, group))))
    return Sequences.joined(parts)


def _by_table(
    view: View, group: Group, sample: Group, weights: Floats, least: int, dimensions: int
) -> Embedding | None:
    own = sample.sequences
    knots = np.floor(knot_places(view, own) + 0.5).astype(np.int64) + KNOTS // 2
    cells = np.unique(pd.unique(own.codes * np.int64(KNOTS) + knots)[:, None] + np.arange(-1, 2))
    amounts = TableProjection(view, cells, np.empty(0)).table(own)
    touched = sparse.csr_array(
        (np.ones(amounts.nnz), amounts.indices, amounts.indptr), amounts.shape
    ).T
    worth = (touched @ sample.weights) * weights[cells // KNOTS]
    ranked = np.argsort(-worth, kind="stable")
    kept = np.sort(ranked[(touched @ sample.weighed)[ranked] >= least][:_MOST_CELLS])
    if not len(kept):
        return None
    projection = TableProjection(view, cells[kept], np.empty(0))
    scale = np.sqrt(weights[projection.cells // KNOTS])
    table = amounts[:, kept].toarray() * scale
    axes, variances = principal_axes(table, sample.weights, dimensions)
    projection = replace(projection, slopes=scale[:, None] * axes / np.sqrt(variances.sum()))
    return centred(projection, projection.scores(group.sequences), group)


def _by_durations(group: Group, settings: Settings, dimensions: int) -> Embedding | None:
    """Embed how long each type lasts, weighted by how much durations seem to tell.

    That is much where a patient's durations go together, or where they vary far more than starts.
    """
    spells = replace(group, sequences=by_duration(group.sequences))
    sample, _ = subsample(spells, _LEARNED_FROM, settings.seed)
    own, weights = sample.sequences, sample.weights[sample.owners]
    if sample.weighed[own.lengths > 0].sum() < settings.least:
        return None
    knee = max(weighted_quantile(own.times, weights, 0.5) / 4, 2 * clock_tick(own.times))
    view, equal = View("durations", DropDTW(_DURATION_SCALE), knee), np.ones(own.n_types)
    shuffled, draws = own.times.copy(), np.random.default_rng(settings.seed).random(len(own.times))
    shuffled[np.argsort(own.codes, kind="stable")] = own.times[np.lexsort((draws, own.codes))]
    by_chance = replace(sample, sequences=replace(own, times=shuffled))
    found = _by_table(view, spells, sample, equal, settings.least, dimensions)
    chance = _by_table(view, by_chance, by_chance, equal, settings.least, dimensions)
    if found is None or chance is None:
        return found
    # The first axis is often a habit, such as 90 days' supply, or a pace that all types share.
    real, expected = _variances(found, spells)[1:8].sum(), _variances(chance, sample)[1:8].sum()
    together = ((real + 1e-9) / (expected + 1e-9)) ** 4
    starts = _spread_within_types(group)
    wider = (_spread_within_types(spells) / starts) ** 0.25 if starts else np.inf
    share = group.weights @ spells.sequences.lengths / (group.weights @ group.sequences.lengths)
    weight = np.sqrt(share) * np.clip(max(together, wider), 1, _MOST_EMPHASIS)
    projection = replace(found.projection, slopes=found.projection.slopes * weight)
    return Embedding(projection, found.shift * weight, found.points * weight)


def _spread_within_types(group: Group) -> float:
    """Return the variance of the events' times about their types' means."""
    codes, times, weights = (
        group.sequences.codes,
        group.sequences.times,
        group.weights[group.owners],
    )
    means = sums_by(codes, weights * times)[codes] / sums_by(codes, weights)[codes]
    return float(np.average((times - means) ** 2, weights=weights))


def _variances(embedding: Embedding, group: Group) -> Floats:
    """Return the variance of an unweighted table along each of its axes."""
    scaled = np.average(embedding.points**2, axis=0, weights=group.weights)
    return np.asarray(scaled / (embedding.projection.slopes**2).sum(axis=0))


def _by_counts(group: Group, weights: Floats, dimensions: int) -> Embedding | None:
    worth = weights * np.bincount(group.sequences.codes, minlength=len(weights))
    ranked = np.argsort(-worth, kind="stable").astype(np.int32)
    codes = ranked[: min(np.count_nonzero(worth), _MOST_COUNTED)]
    if not len(codes):
        return None
    roots, scale = np.sqrt(group.sequences.counts_of(codes)), np.sqrt(weights[codes])
    axes, variances = principal_axes(roots * scale, group.weights, dimensions)
    # One event that is there or not must not weigh as much as a whole pathway.
    slopes = scale[:, None] * axes / np.sqrt(max(variances.sum(), 0.6))
    return centred(CountProjection(codes, slopes), roots @ slopes, group)


def centred(projection: Projection, scores: Floats, group: Group) -> Embedding:
    shift = -np.average(scores, axis=0, weights=group.weights) if scores.size else np.empty(0)
    return Embedding(projection, shift, scores + shift)


def principal_axes(table: Floats, weights: Floats, dimensions: int) -> tuple[Floats, Floats]:
    """Return the axes, shape (columns, up to `dimensions`), and their falling variances."""
    shares = weights / weights.sum()
    scaled, basis = (table - shares @ table) * np.sqrt(shares)[:, None], None
    if table.shape[1] > max(_EXACT_AXES, 2 * dimensions):
        basis = np.random.default_rng(0).standard_normal((table.shape[1], dimensions * 3 // 2))
        for _ in range(2):
            basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
        scaled = scaled @ basis
    variances, axes = np.linalg.eigh(scaled.T @ scaled)
    kept = np.flatnonzero(variances > 1e-9 * variances.max(initial=1e-3))[::-1][:dimensions]
    return axes[:, kept] if basis is None else basis @ axes[:, kept], variances[kept]
