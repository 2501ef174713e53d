"""Gaussian mixtures with one shared covariance, on patients' coordinates.

Unlike k-means, such a mixture does not split a large cluster along a direction in which all
patients vary, such as their pace, at the cost of a small cluster.
"""

from dataclasses import dataclass

import numpy as np

from decursus._arrays import Floats, Ints

# Added to every variance, as a share of the mean one. Without it the sharpest split wins however
# slight it is, such as whether one event is missing.
_RIDGE = 1.0
# On a handful of axes, the mean variance would blur all clusters into one.
_FEWEST_AXES = 64
# An axis whose variance is under this share of the ridge can move no border.
_NEGLIGIBLE = 0.1
_ITERATIONS = 40
_SETTLED = 2e-4


@dataclass(frozen=True, eq=False)
class Mixture:
    """`points @ slopes + intercepts` are the clusters' log-probabilities, but for a constant."""

    slopes: Floats
    intercepts: Floats
    shares: Floats
    gain: float
    """Log-likelihood per patient, over that of a single cluster."""
    labels: Ints

    def assign(self, points: Floats) -> Ints:
        """Return each point's likeliest cluster."""
        return (points @ self.slopes + self.intercepts).argmax(axis=1)

    @property
    def is_full(self) -> bool:
        """Whether every cluster has a member."""
        return bool(np.bincount(self.labels, minlength=len(self.shares)).all())


class Cloud:
    """Weighted points, centred and whitened once so that each iteration is cheap."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        self.weights = weights / weights.sum()
        self.mean = self.weights @ points
        centred = points - self.mean
        covariance = (centred.T * self.weights) @ centred
        self.variance = float(covariance.trace()) or 1.0
        ridge = _RIDGE * self.variance / max(len(covariance), _FEWEST_AXES)
        variances, axes = np.linalg.eigh(covariance)
        kept = variances > _NEGLIGIBLE * ridge
        self.whitening = axes[:, kept] / np.sqrt(variances[kept] + ridge)
        # BLAS is twice as fast with a layout for each of the two products.
        self.points = centred @ self.whitening
        self._by_axis = np.ascontiguousarray(self.points.T)

    def fit(self, labels: Ints, n_clusters: int, iterations: int = _ITERATIONS) -> Mixture:
        """Run EM from a partition."""
        membership = (labels == np.arange(n_clusters)[:, None]).astype(np.float64)
        gain = -np.inf
        for _ in range(iterations):
            shares, means = self._moments(membership)
            # With total covariance I, that within clusters is I - spread' spread.
            spread = np.sqrt(shares)[:, None] * means
            between = spread @ spread.T
            inverse = np.linalg.inv(np.eye(n_clusters) - between)
            directions = means + means @ spread.T @ inverse @ spread
            intercepts = np.log(shares) - 0.5 * (directions * means).sum(axis=1)
            scores = np.add((self.points @ directions.T).T, intercepts[:, None], order="C")
            top = scores.max(axis=0)
            membership = np.exp(scores - top)
            total = membership.sum(axis=0)
            membership /= total
            before, gain = gain, float(self.weights @ (np.log(total) + top))
            gain += 0.5 * (np.linalg.slogdet(inverse)[1] - (inverse * between).sum())
            if gain - before < _SETTLED:
                break
        slopes = self.whitening @ directions.T
        return Mixture(slopes, intercepts - self.mean @ slopes, shares, gain, scores.argmax(axis=0))

    def mergers(self, pieces: Ints, fewest: int) -> Ints:
        """Join pieces, each time the two that lose the least likelihood.

        Row `c` gives each point's cluster when `fewest + c` are left, up to the pieces themselves.
        """
        pieces = np.unique(pieces, return_inverse=True)[1]
        count = pieces.max() + 1
        shares, means = self._moments(pieces == np.arange(count)[:, None])
        products = means @ means.T
        inner = np.linalg.solve(np.eye(count) - products * shares, products)
        parents, gone = np.arange(count), np.zeros(count, dtype=bool)
        levels = [parents.copy()]
        for _ in range(count - fewest):
            apart = inner.diagonal() + inner.diagonal()[:, None] - 2 * inner
            joint, entropy = shares + shares[:, None], shares * np.log(shares)
            pull = shares * shares[:, None] / joint
            loss = 0.5 * np.log1p(apart * pull) - joint * np.log(joint) + entropy + entropy[:, None]
            loss[gone], loss[:, gone] = np.inf, np.inf
            np.fill_diagonal(loss, np.inf)
            a, b = divmod(int(loss.argmin()), count)
            # The merged spread joins the covariance (Sherman-Morrison), then the means are pooled.
            change = inner[a] - inner[b]
            inner -= np.outer(change, change) * pull[a, b] / (1 + apart[a, b] * pull[a, b])
            part = shares[a] / joint[a, b]
            inner[a] = part * inner[a] + (1 - part) * inner[b]
            inner[:, a] = part * inner[:, a] + (1 - part) * inner[:, b]
            shares[a], gone[b], parents[parents == b] = joint[a, b], True, a
            levels.append((np.cumsum(~gone) - 1)[parents])
        return np.array(levels[::-1])[:, pieces]

    def _moments(self, membership: Floats) -> tuple[Floats, Floats]:
        weighted = membership * self.weights
        shares = weighted.sum(axis=1) + 1e-300
        return shares, (self._by_axis @ weighted.T).T / shares[:, None]
