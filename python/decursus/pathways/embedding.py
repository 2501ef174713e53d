"""Coordinates for patients, from their similarities to landmarks."""

from dataclasses import dataclass

import numpy as np

from decursus._arrays import Floats
from decursus._parallel import run_blocks
from decursus.pathways.landmarks import choose_landmarks, laid_out_group
from decursus.pathways.matching import Group
from decursus.pathways.metric import require_finite
from decursus.pathways.partition import Settings
from decursus.pathways.rules import LandmarkRule, Lens
from decursus.pathways.sequences import Sequences
from decursus.pathways.views import View, views_of

DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Embedding:
    """In one view, `points = similarities @ axes + shift`, with mean 0 and total variance 1."""

    view: View
    landmarks: Sequences
    axes: Floats
    shift: Floats
    points: Floats


def embed(
    group: Group,
    settings: Settings,
    dimensions: int | None = DIMENSIONS,
    own_landmarks: bool = False,
) -> list[Embedding]:
    """Return an embedding for each view. With `own_landmarks` the members are the landmarks."""

    def embed_in(numbered: tuple[int, View]) -> Embedding:
        number, view = numbered
        laid_out = laid_out_group(group, view)
        landmarks, counted = laid_out.sequences, view.sees == "repeats"
        if counted or not own_landmarks:
            landmarks = choose_landmarks(view, laid_out, settings.seed + number)
        similarities = require_finite(view.similarities(laid_out.sequences, landmarks))
        axes, shift = _principal_axes(similarities, group.weights, None if counted else dimensions)
        return Embedding(view, landmarks, axes, shift, similarities @ axes + shift)

    views = list(enumerate(views_of(group, settings.metric)))
    return list(run_blocks(embed_in, views, settings.n_jobs, "Comparing pathways"))


def side_by_side(embeddings: list[Embedding]) -> Floats:
    """Return the points of all the embeddings, in the order that `linear_rule` expects."""
    return np.hstack([each.points for each in embeddings])


def linear_rule(embeddings: list[Embedding], slopes: Floats, intercepts: Floats) -> LandmarkRule:
    """Restate scores that are linear in the embeddings' points, side by side, for new patients."""
    parts = np.split(slopes, np.cumsum([len(each.shift) for each in embeddings])[:-1])
    pairs = list(zip(embeddings, parts, strict=True))
    lenses = tuple(Lens(each.view, each.landmarks, each.axes @ part) for each, part in pairs)
    return LandmarkRule(lenses, intercepts + sum(each.shift @ part for each, part in pairs))


def _principal_axes(
    similarities: Floats, weights: Floats, dimensions: int | None
) -> tuple[Floats, Floats]:
    count, shares = similarities.shape[1], weights / weights.sum()
    mean = shares @ similarities
    scaled = (similarities - mean) * np.sqrt(shares)[:, None]
    covariance = scaled.T @ scaled
    if dimensions and count:
        # As in classical scaling, being like every landmark at once is no direction.
        covariance -= covariance.mean(axis=0)
        covariance -= covariance.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > 1e-9 * variances.max(initial=1e-9))[::-1][:dimensions]
    if not len(kept):
        return np.zeros((count, 1)), np.zeros(1)
    # A similarity is a product of two patients' coordinates, so its spread is their variance.
    spreads = np.sqrt(variances[kept])
    axes = axes[:, kept] / np.sqrt(spreads * spreads.sum())
    return axes, -mean @ axes
