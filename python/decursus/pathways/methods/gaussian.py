"""A Gaussian mixture whose clusters share one covariance, and the search for its best fit.

Unlike k-means, such a mixture does not split a large cluster along a direction in which all
patients vary, such as their pace, at the cost of a small cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from decursus._arrays import Codes, Floats, Ints, Singles
from decursus._core import mixture
from decursus._parallel import check_interrupted

# Added to every variance, as a share of the mean one. Without it the sharpest split wins however
# slight it is, such as whether one event is missing.
_RIDGE = 1.0
# On a handful of axes, the mean variance would blur all clusters into one.
_FEWEST_AXES = 64
_MOST_AXES = 64
_START_AXES = 24
STEPS = 30
_FINALISTS = 3
_ONE_VIEW = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """`points @ slopes + intercepts` are the clusters' log-probabilities, but for a constant."""

    slopes: Floats
    intercepts: Floats
    merit: float
    """Compares fits with different numbers of clusters, as `rating` does those with the same."""
    silhouette: float
    rating: float

    def scores(self, points: Floats) -> Floats:
        """Return the log-probabilities, shape (points, clusters)."""
        return points @ self.slopes + self.intercepts

    def labels(self, points: Floats | Singles) -> Ints:
        """Return each point's likeliest cluster, in the points' precision."""
        scores = np.matmul(self.slopes.T, points.T, dtype=points.dtype)
        scores += self.intercepts[:, None]
        return np.asarray(scores.argmax(axis=0))


@dataclass(frozen=True, eq=False)
class Whitened:
    """Weighted points, on the leading axes of their covariance plus a ridge."""

    raw: Singles
    weights: Singles
    views: Ints
    """Where each view's columns begin among the `raw` ones, and where the last end."""
    mean: Singles
    axes: Singles
    scales: Singles
    total: float
    """The variance of the raw points."""
    points: Singles

    @classmethod
    def of(
        cls,
        points: Floats | Singles,
        weights: Floats,
        views: Ints = _ONE_VIEW,
        axes: Singles | int = _MOST_AXES,
    ) -> Self:
        """Whiten points on this many `axes`, or within the span of given ones."""
        raw, shares = np.asarray(points, np.float32), (weights / weights.sum()).astype(np.float32)
        centred = raw - (mean := shares @ raw)
        total = max(float(shares @ np.einsum("ij,ij->i", centred, centred)), 1e-12)
        count, span = (axes, None) if isinstance(axes, int) else (None, axes)
        centred = centred if span is None else centred @ span
        scaled = centred * np.sqrt(shares)[:, None]
        variances, turned = np.linalg.eigh(scaled.T @ scaled)
        variances, turned = variances[::-1][:count], turned[:, ::-1][:, :count]
        scales = np.sqrt(variances + _RIDGE * total / max(raw.shape[1], _FEWEST_AXES))
        own = turned if span is None else span @ turned
        return cls(raw, shares, views, mean, own, scales, total, centred @ (turned / scales))

    def resampled(self, rows: Ints, weights: Floats) -> Self:
        """Whiten some rows in the span of all, since new axes would cost more than their fits."""
        return self.of(self.raw[rows], weights, self.views, self.axes)


class TiedGaussian:
    """Fits mixtures to whitened points, on which each step of EM is cheap."""

    def __init__(self, whitened: Whitened) -> None:
        self.whitened, self.compiled = whitened, mixture.Points(whitened.points, whitened.weights)
        # What undoes the whitening, but for leaving a total variance of 1.
        self.spreads = whitened.scales / np.float32(np.sqrt(whitened.total))

    def fits(
        self,
        starts: Sequence[Ints | Codes],
        n_clusters: int,
        steps: int = STEPS,
        most: int = _FINALISTS,
    ) -> list[MixtureFit]:
        """Run EM from each of some labels, and return the `most` best fits by falling rating."""
        check_interrupted()
        own, labels, fits = self.whitened, [each.astype(np.int32) for each in starts], []
        for slopes, intercepts, gain, silhouette, rating in self.compiled.fits(
            self.spreads, labels, n_clusters, steps, most
        ):
            slopes = own.axes @ (slopes / own.scales[:, None])
            # The gain per added cluster falls, and the silhouette with it, once groups are cut up.
            merit = max(gain, 0) * max(silhouette, 0) ** 0.75 / max(n_clusters - 1, 1) ** 0.45
            fits.append(
                MixtureFit(slopes, intercepts - own.mean @ slopes, merit, silhouette, rating)
            )
        return fits


class Search:
    """Starts mixtures of up to `pieces` clusters from all views together, and from each alone."""

    continuum = -1.0
    """What a cut through a continuum is worth as a subgroup, where any other split is worth 1."""

    def __init__(self, whitened: Whitened, seed: int, pieces: int) -> None:
        self._gaussian = gaussian = TiedGaussian(whitened)
        views = (whitened.raw[:, start:end] for start, end in pairwise(whitened.views))
        rng = np.random.default_rng(seed)
        self._seeded, self._merged = [], []
        for points in (whitened.points * gaussian.spreads, *views):
            space = mixture.Points(points[:, :_START_AXES], whitened.weights)
            self._seeded.append((space, seeds := space.seeds(rng.random((pieces, 3)))))
            labels = space.k_means(seeds, 4)[0]
            for even in (False, True):
                self._merged.append((labels, gaussian.compiled.merged(labels, pieces, even)))

    def fits(
        self, n_clusters: int, hints: Sequence[Ints] = (), most: int = _FINALISTS
    ) -> list[MixtureFit]:
        """Return the `most` best fits. `hints` are more labels to start from.

        K-means finds large, close clusters. Many pieces, merged, find the small ones.
        """
        merged = [levels[n_clusters - 1].take(pieces) for pieces, levels in self._merged]
        whole = [space.k_means(seeds[:n_clusters], 6)[0] for space, seeds in self._seeded]
        return self._gaussian.fits([*merged, *whole, *hints], n_clusters, most=most)

    def refitted(self, labels: Ints | Codes, n_clusters: int) -> MixtureFit:
        """Return the fit that these labels lead to."""
        return self._gaussian.fits([labels], n_clusters)[0]
