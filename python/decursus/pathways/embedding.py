"""Coordinates for patients, from their similarities to landmarks and their counts of events."""

from dataclasses import dataclass, replace

import numpy as np

from decursus._arrays import Codes, Floats, Ints
from decursus._parallel import run_blocks
from decursus.pathways.landmarks import choose_landmarks, laid_out_group
from decursus.pathways.matching import Group
from decursus.pathways.metric import require_finite
from decursus.pathways.roles import Roles
from decursus.pathways.rules import Counts, Lens, ScreenedRule, screened
from decursus.pathways.settings import Settings
from decursus.pathways.views import View, views_of

DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Embedding:
    """`points` are the lens's scores plus `shift`, with mean 0 and a total variance of up to 1."""

    lens: Lens | Counts
    shift: Floats
    points: Floats


def embed(
    group: Group,
    roles: Roles,
    settings: Settings,
    dimensions: int | None = DIMENSIONS,
    own_landmarks: bool = False,
) -> list[Embedding]:
    """Return an embedding for each view, and then one of the counts if any type is counted.

    With `own_landmarks` the members are the landmarks.
    """
    aligned, which = aligned_group(group, roles.scattered, settings)

    def embed_in(numbered: tuple[int, View]) -> Embedding:
        number, view = numbered
        laid_out = laid_out_group(aligned, view)
        landmarks = laid_out.sequences
        if not own_landmarks:
            landmarks = choose_landmarks(view, laid_out, settings.seed + number)
        similarities = require_finite(view.similarities(laid_out.sequences, landmarks))
        axes, shift = _principal_axes(similarities, aligned.weights, dimensions)
        return Embedding(Lens(view, landmarks, axes), shift, (similarities @ axes + shift)[which])

    views = list(enumerate(views_of(aligned, settings.metric)))
    embeddings = list(run_blocks(embed_in, views, settings.n_jobs, "Comparing pathways"))
    return embeddings + ([_counted(group, roles.counted)] if len(roles.counted) else [])


def aligned_group(group: Group, scattered: Codes, settings: Settings) -> tuple[Group, Ints]:
    """Return the pathways without these types, and which of them each member has."""
    sequences = screened(group.sequences.without_duplicates(), scattered)
    if not len(scattered):
        return replace(group, sequences=sequences), np.arange(len(group))
    aligned, which = Group.pooled(sequences, group.weights, settings.metric)
    return replace(aligned, patients=np.bincount(which, group.patients).astype(np.int64)), which


def side_by_side(embeddings: list[Embedding]) -> Floats:
    """Return the points of all the embeddings, in the order that `linear_rule` expects."""
    return np.hstack([each.points for each in embeddings])


def linear_rule(
    embeddings: list[Embedding], scattered: Codes, slopes: Floats, intercepts: Floats
) -> ScreenedRule:
    """Restate scores that are linear in the embeddings' points, side by side, for new patients."""
    parts = np.split(slopes, np.cumsum([len(each.shift) for each in embeddings])[:-1])
    pairs = list(zip(embeddings, parts, strict=True))
    lenses = [replace(each.lens, slopes=each.lens.slopes @ part) for each, part in pairs]
    aligned = tuple(each for each in lenses if isinstance(each, Lens))
    counts = next((each for each in lenses if isinstance(each, Counts)), None)
    shift = sum(each.shift @ part for each, part in pairs)
    return ScreenedRule(aligned, intercepts + shift, counts, scattered)


def _counted(group: Group, codes: Codes) -> Embedding:
    roots = Counts(codes, np.eye(len(codes))).scores(group.sequences.without_duplicates())
    axes, shift = _principal_axes(roots, group.weights, None)
    # One event that is there or not must not weigh as much as a whole pathway.
    shares = group.weights / group.weights.sum()
    size = np.sqrt(min((shares @ (roots - shares @ roots) ** 2).sum(), 1))
    return Embedding(Counts(codes, axes * size), shift * size, (roots @ axes + shift) * size)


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
