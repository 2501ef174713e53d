"""SAMGEP as Ahuja et al. (2022) describe it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy import sparse

from decursus._arrays import Floats, Ints
from decursus.phenotypes.ar1_hmm import GaussianChain, state_shares
from decursus.phenotypes.inference import infer
from decursus.phenotypes.metrics import auc
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.training import Background

_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01)
_MOST_FEATURES = 500
_CELLS_PER_BLOCK = 1_000_000
# Without a ridge the criterion has no maximum: shrinking all other weights together lowers the
# penalty and costs no separation. It is relative to the variance that the anchor gives the points.
_RIDGE = 0.1
# In anchors' worth of variation. With fewer rows than features, D grows without end.
_LARGEST_WEIGHT = 100
# The ascent may dip for a few steps, and stops when those gain under this share.
_MEMORY, _TOLERANCE = 4, 1e-4
# For each penalty in a fold. They only rank the penalties, and each starts from the last one's end.
_STEPS_TO_CHOOSE = 15
_FOLDS = 5
_DAMPINGS = (0.0, 0.25, 0.5, 0.75, 1.0)
_ALPHAS = tuple(np.linspace(0, 1, 11))
_TUNING_ROWS = 5000
# The prior on the H and time terms, in rows. Unshrunk, they fit the few labelled cases' quirks.
_PRECISION = 100.0


@dataclass(frozen=True, eq=False)
class ClassSums:
    """The sums behind the class means and the pooled covariance. Those of folds add up."""

    counts: Floats
    sums: Floats
    products: Floats

    @classmethod
    def of(cls, values: sparse.csr_array, shares: Floats, center: Floats) -> Self:
        """`shares` is 2 x rows. Values are taken about `center`, which spares their precision."""
        sums, products = np.zeros((2, len(center))), np.zeros((len(center), len(center)))
        step = _CELLS_PER_BLOCK // len(center)
        for start in range(0, values.shape[0], step):
            block = values[start : start + step].toarray() - center
            share = shares[:, start : start + step]
            sums += share @ block
            products += (block.T * share.sum(axis=0)) @ block
        return cls(shares.sum(axis=1), sums, products)

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        terms = zip(*((part.counts, part.sums, part.products) for part in parts), strict=True)
        return cls(*(reduce(np.add, term) for term in terms))

    def moments(self) -> tuple[Floats, Floats]:
        """Return the difference of the class means (0 with one class) and the pooled covariance."""
        means = self.sums / np.maximum(self.counts, 1e-12)[:, None]
        covariance = (self.products - self.sums.T @ means) / max(self.counts.sum(), 1e-12)
        return (means[1] - means[0]) * self.counts.all(), covariance


@dataclass(frozen=True, eq=False)
class Criterion:
    """D(W): the squared Mahalanobis distance between the class means of the points."""

    difference: Floats
    covariance: Floats
    vectors: Floats
    ridge: Floats

    @classmethod
    def of(cls, sums: ClassSums, vectors: Floats, anchor_variance: float) -> Self:
        dimensions = vectors.shape[1]
        ridge = _RIDGE * anchor_variance * (vectors[0] @ vectors[0]) / dimensions
        return cls(*sums.moments(), vectors, (ridge or 1.0) * np.eye(dimensions))

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        """Return D and its gradient."""
        # Features of weight 0 take no part in the points, but leaving them out takes a copy.
        few = 3 * np.count_nonzero(weights) < len(weights)
        used = np.flatnonzero(weights) if few else slice(None)
        projection = self.vectors[used].T * weights[used]
        spread = projection @ self.covariance[used]
        gap = projection @ self.difference[used]
        direction = np.linalg.solve(spread[:, used] @ projection.T + self.ridge, gap)
        slope = 2 * (self.vectors @ direction) * (self.difference - direction @ spread)
        return float(gap @ direction), slope

    def path(self, penalties: Sequence[float], units: Floats, steps: int = 50) -> Iterator[Floats]:
        """Yield the best weights for each penalty in turn, with the first feature's fixed at 1.

        It is a proximal ascent, with weights counted in `units` and with the step lengths of
        Barzilai and Borwein.
        """
        weights, squares = np.eye(1, len(units))[0], np.append(0, units[1:] ** 2)
        bounds = _LARGEST_WEIGHT * np.append(1, units[1:])
        (value, slope), length = self(weights), 1.0
        for penalty in penalties:
            merits = [value - penalty * abs(weights).sum()]
            for _ in range(steps):
                free = weights + length * squares * slope
                tried = np.copysign((abs(free) - length * squares * penalty).clip(0, bounds), free)
                step, (new_value, new_slope) = tried - weights, self(tried)
                merit = new_value - penalty * abs(tried).sum()
                if merit < min(merits[-_MEMORY:]):
                    length /= 4
                    continue
                change = slope - new_slope
                bend = step @ change
                length = bend / (squares @ change**2) if bend > 0 else 2 * length
                weights, value, slope = tried, new_value, new_slope
                merits.append(merit)
                latest = merits[-_MEMORY:]
                if len(latest) == _MEMORY and max(latest) - min(latest) <= _TOLERANCE * abs(merit):
                    break
            yield weights


def fit_weights(
    values: sparse.csr_array,
    shares: Floats,
    folds: Ints,
    vectors: Floats,
    means: Floats,
    deviations: Floats,
    anchor: int | None,
    penalty: float | None,
) -> tuple[Floats, float]:
    """Return W, and the penalty: the one given, or that with the best D on held-out folds."""
    chosen = _candidates(values, shares, deviations * vectors.any(axis=1), anchor)
    values, vectors, scales = values[:, chosen], vectors[chosen], deviations[chosen]
    units = np.divide(scales[0], scales, out=np.zeros_like(scales), where=scales > 0)
    parts = [
        ClassSums.of(values[folds == fold], shares[:, folds == fold], means[chosen])
        for fold in np.unique(folds)
    ]

    def criterion(some: list[ClassSums]) -> Criterion:
        return Criterion.of(ClassSums.total(some), vectors, scales[0] ** 2)

    if penalty is None:
        merit = np.zeros(len(_PENALTIES))
        for fold, part in enumerate(parts):
            held_out = criterion([part])
            rest = criterion(parts[:fold] + parts[fold + 1 :])
            path = rest.path(_PENALTIES, units, _STEPS_TO_CHOOSE)
            merit += [held_out(weights)[0] for weights in path]
        penalty = _PENALTIES[merit.argmax()]
    weights = np.zeros(len(means))
    steps = [*(larger for larger in _PENALTIES if larger > penalty), penalty]
    *_, weights[chosen] = criterion(parts).path(steps, units)
    return weights, penalty


def _candidates(
    values: sparse.csr_array, shares: Floats, deviations: Floats, anchor: int | None
) -> Ints:
    """Return the anchor, then the features whose class means differ most."""
    means = shares @ values / np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    merit = np.full(len(deviations), -1.0)
    np.divide(abs(means[1] - means[0]), deviations, out=merit, where=deviations > 0)
    if anchor is not None:
        merit[anchor] = np.inf
    chosen = np.argsort(-merit, kind="stable")[:_MOST_FEATURES]
    return chosen[: max((merit >= 0).sum(), 1)]


@dataclass(frozen=True, eq=False)
class PaperMethod:
    """Fits the paper's model to labelled patients. Settings of None are cross-validated."""

    background: Background
    vectors: Floats
    anchor: int | None
    penalty: float | None
    r: float | None
    alpha: float | None

    def fit(self, labelled: Panel) -> PhenotypeModel:
        return self.fit_scored(labelled)[0]

    def fit_scored(self, labelled: Panel) -> tuple[PhenotypeModel, Floats]:
        """Return the model, and the labelled rows' scores that its chains were fitted to."""
        background, onset = self.background, self.background.onset
        design = background.covariates.design(labelled)
        weights, penalty = fit_weights(
            labelled.values,
            state_shares(labelled, design, onset),
            labelled.folds(_FOLDS)[labelled.owners],
            self.vectors,
            background.means,
            background.deviations,
            self.anchor,
            self.penalty,
        )
        projection = weights[:, None] * self.vectors
        # The chain does not mind the points' units, and its guards against zero variance do.
        sizes = np.linalg.norm(background.deviations[:, None] * projection, axis=0)
        projection /= np.where(sizes > 0, sizes, 1)
        center = background.means @ projection
        points = labelled.values @ projection - center

        r, alpha = self.r, self.alpha
        if r is None or alpha is None:
            r, alpha = self._tune(labelled, design, points, projection)
        supervised = GaussianChain.fit(labelled, design, points, onset, _PRECISION).damped(r)
        everyone = labelled.followed_by(background.unlabelled)
        semisupervised = supervised.after_em_step(
            everyone,
            background.covariates.design(everyone),
            everyone.values @ projection - center,
            _PRECISION,
        )
        model = PhenotypeModel(
            background.features,
            background.covariates,
            weights,
            projection,
            center,
            supervised,
            semisupervised,
            alpha,
            penalty,
            onset,
        )
        return model, points

    def _tune(
        self, labelled: Panel, design: Floats, points: Floats, projection: Floats
    ) -> tuple[float, float]:
        """Return r and then alpha, each with the best AUC on held-out folds."""
        splits = list(labelled.splits(_FOLDS))
        chains = [
            GaussianChain.fit(s, design, points, self.background.onset, _PRECISION)
            for s, _ in splits
        ]

        def held_out(fitted: list[GaussianChain]) -> Floats:
            blocks = np.empty((len(points), 2, 2))
            for chain, (_, rows) in zip(fitted, splits, strict=True):
                blocks[rows] = chain.blocks(labelled, design, points)[rows]
            return infer(blocks, labelled.offsets, labelled.no_labels).probability

        def merit(probability: Floats) -> float:
            return auc(labelled.labels, probability, labelled.row_weights)

        r = self.r
        if r is None:
            r = max(_DAMPINGS, key=lambda each: merit(held_out([c.damped(each) for c in chains])))
        if self.alpha is not None:
            return r, self.alpha
        chains = [chain.damped(r) for chain in chains]
        others = self.background.unlabelled.head(_TUNING_ROWS)
        everyone = labelled.followed_by(others)
        all_design = self.background.covariates.design(everyone)
        all_points = everyone.values @ projection - self.background.means @ projection
        stepped = [
            chain.after_em_step(
                everyone.reweighted(np.append(split.weights, others.weights)),
                all_design,
                all_points,
                _PRECISION,
            )
            for chain, (split, _) in zip(chains, splits, strict=True)
        ]
        before, after = held_out(chains), held_out(stepped)
        return r, float(max(_ALPHAS, key=lambda each: merit(before + each * (after - before))))
