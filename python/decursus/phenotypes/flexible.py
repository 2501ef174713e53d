"""The flexible score: a sum of curves, each over one summary of one feature's history.

Such a summary is a view. It rests on a period and the patient's earlier ones, and never looks
ahead. Its values fall into `LEVELS` levels, on a grid that follows from their mean and spread
alone, so a curve is a row of a table and no threshold is any patient's value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from decursus._arrays import Bools, Floats, Ints
from decursus._core import histories
from decursus._privacy import SMALLEST_SHOWN
from decursus._stats import from_then_on
from decursus.data.values import is_extreme
from decursus.phenotypes import priors
from decursus.phenotypes.features import Features, patients_with
from decursus.phenotypes.logistic import fit_ridge, residuals
from decursus.phenotypes.panel import Panel

OF_MEASUREMENTS = (
    *("now", "carried", "measured", "mean"),
    *("lowest", "highest", "change", "rise", "fall"),
)
OF_CODES = ("now", "highest", "mean", "recency")
LEVELS = histories.LEVELS
Levels = NDArray[np.uint8]
_SEARCHES, _STUMPS_PER_SEARCH = 2, 10
_ACTIVE = 4
_COARSE = 4
# So many measurements always take part. Other features must be among the best in some test.
_UNSCREENED = 40
_BEST_PER_TEST = 4
_NEGLIGIBLE = 0.005


def views_of(panel: Panel, features: Ints, kinds: Sequence[str], results: Bools) -> histories.Views:
    """Return the view of each of `features` with the kind beside it.

    `results` says of all features whether an empty cell is missing.
    """
    assert panel.recorded is not None
    cells = panel.recorded.indptr, panel.recorded.indices, panel.recorded.data
    return histories.Views(*cells, panel.offsets, panel.time, results, features, kinds)


def fit_steps(
    levels: Levels, allowed: Bools, hits: Floats, trials: Floats
) -> tuple[Floats, Floats]:
    """Boost stumps. Return the log odds (rows, folds) and step functions (folds, columns, levels).

    A cross-validated fit needs up to sixty such ensembles, too many for scikit-learn's one at a
    time. Here the folds are fitted together, each on a few promising columns.

    `levels` is rows x columns, `allowed` columns x folds, and `hits` and `trials` rows x folds.
    """
    (rows, columns), folds = levels.shape, np.arange(hits.shape[1])
    hits, trials = hits.T.copy(), trials.T.copy()
    prevalence = (hits.sum(axis=1) + 0.5) / (trials.sum(axis=1) + 1)
    odds = np.log(prevalence / (1 - prevalence))[:, None] + np.zeros(rows)
    steps = np.zeros((len(folds), columns, LEVELS))

    def sums_in(chosen: Ints) -> Floats:
        """Return the likelihood's slope and curvature, shape (2, folds, chosen, levels)."""
        chance = 1 / (1 + np.exp(-odds))  # Several times as fast as SciPy's expit.
        expected = trials * chance
        sums = histories.level_sums(levels, chosen, hits - expected, expected * (1 - chance))
        return np.moveaxis(sums, -1, 0)

    for _ in range(_SEARCHES):
        sums = sums_in(np.tile(np.arange(columns), (len(folds), 1)))
        coarse = sum(sums[..., at::_COARSE] for at in range(_COARSE))
        merit = np.where(allowed.T, _splits(*np.asarray(coarse))[0].max(axis=2), -np.inf)
        active = np.argsort(-merit, axis=1, kind="stable")[:, :_ACTIVE]
        usable, own = np.take_along_axis(allowed.T, active, axis=1)[:, :, None], levels.T[active]
        for _ in range(_STUMPS_PER_SEARCH):
            gains, below, above = _splits(*sums_in(active) * usable)
            best = folds, gains.max(axis=2).argmax(axis=1)
            curve = priors.STEP_RATE * _mean_stump(gains[best], below[best], above[best])
            steps[folds, active[best]] += curve
            odds += curve.take(own[best] + LEVELS * folds[:, None])
    return odds.T, steps


def _splits(slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats, Floats]:
    """Return, for a split after each level, the fall in deviance and Newton's step on each side."""
    left, light = slopes.cumsum(axis=-1), curvatures.cumsum(axis=-1)
    total, weight = left[..., -1:], light[..., -1:]
    below = left / (light + priors.STEP_PRECISION)
    above = (total - left) / (weight - light + priors.STEP_PRECISION)
    gains = left * below + (total - left) * above - total**2 / (weight + priors.STEP_PRECISION)
    return gains * (light > 1e-9) * (weight - light > 1e-9), below, above


def _mean_stump(gains: Floats, below: Floats, above: Floats) -> Floats:
    """Average the splits by their likelihood, so that a doubtful threshold becomes a slope."""
    shares = softmax(np.where(gains > 0, gains / 2, -1e9), axis=1) * (gains > 0)
    lows, highs = shares * below, shares * above
    return lows[:, ::-1].cumsum(axis=1)[:, ::-1] + highs.cumsum(axis=1) - highs


@dataclass(frozen=True, eq=False)
class FlexibleScore:
    """Each field but `importance` has an entry for each view."""

    saved_as = "flexible score"

    features: Ints
    kinds: tuple[str, ...]
    centers: Floats
    scales: Floats
    curves: Floats
    """Views x levels."""
    importance: Floats
    """For each feature, the standard deviation of its part of the score, signed by its trend."""

    def __post_init__(self) -> None:
        if not set(self.kinds) <= {*OF_MEASUREMENTS, *OF_CODES}:
            raise ValueError("it has an unknown summary of a feature")

    def __call__(self, panel: Panel, features: Features) -> Floats:
        """Return each row's score."""
        views = views_of(panel, self.features, self.kinds, features.results)
        return views.score(self.centers, self.scales, self.curves)

    def take(self, views: Ints) -> Self:
        """Return the score of these views alone."""
        return replace(
            self,
            features=self.features[views],
            kinds=tuple(self.kinds[view] for view in views),
            centers=self.centers[views],
            scales=self.scales[views],
            curves=self.curves[views],
        )


@dataclass(frozen=True, eq=False)
class FlexibleFits:
    """Three cross-fitted scores on the same views: two sums of lines, and one of steps."""

    views: FlexibleScore
    levels: Levels
    """Of the labelled rows in each view."""
    held_out: Floats
    """Rows x 3: each row's standardised scores from the other folds."""
    curves: Floats
    """3 x views x levels: the means of the folds."""

    @classmethod
    def of(cls, labelled: Panel, features: Features, shares: Floats, count: int) -> Self | None:
        """Fit the rows' `shares` of each state in `count` folds. None if no view is of use."""
        folds, hits, trials = labelled.training_sets(shares, count)
        views, levels, grid, allowed = _views(labelled, features, hits, trials)
        if not views.kinds:
            return None
        means, deviations = levels.mean(axis=0), levels.std(axis=0)
        standard, lines = (levels - means) / deviations, (grid.T - means) / deviations
        association = (standard.T @ residuals(hits, trials)) ** 2
        # Single precision is ample for the search, whose time goes into reading this table.
        fits, single = [], standard.astype(np.float32)
        for merit in allowed * 1.0, allowed * association:
            spreads = priors.LINES_SPREAD * merit / np.linalg.norm(merit, axis=0).clip(1e-300)
            slopes = fit_ridge(single, 0 * means, hits, trials, spreads, spreads[:, :0])
            fits.append((standard @ slopes, np.einsum("vf,lv->fvl", slopes, lines)))
        odds, steps = fit_steps(levels, allowed, hits, trials)
        fits.append((odds, np.take_along_axis(steps, grid[None], axis=2)))
        held_out, curves = [], []
        for odds, by_fold in fits:
            sizes = np.where(odds.std(axis=0) > 1e-9, odds.std(axis=0), np.inf)
            held_out.append(((odds - odds.mean(axis=0)) / sizes)[np.arange(len(folds)), folds])
            curves.append(np.tensordot(1 / sizes / len(sizes), by_fold, 1))
        return cls(views, levels, np.column_stack(held_out), np.array(curves))

    def combined(self, weights: Floats) -> FlexibleScore:
        """Return the weighted sum of the three, with a mean of 0 over the labelled rows."""
        curves, views = np.tensordot(weights, self.curves, 1), self.views
        parts = curves[np.arange(len(curves)), self.levels]
        curves, parts = curves - parts.mean(axis=0)[:, None], parts - parts.mean(axis=0)
        importance = views.importance.copy()
        for feature, first in zip(*np.unique(views.features, return_index=True), strict=True):
            part = parts[:, views.features == feature].sum(axis=1)
            importance[feature] = np.copysign(part.std(), part @ self.levels[:, first])
        score = replace(views, curves=curves, importance=importance)
        return score.take(np.flatnonzero(parts.std(axis=0) > _NEGLIGIBLE))


def _views(
    labelled: Panel, features: Features, hits: Floats, trials: Floats
) -> tuple[FlexibleScore, Levels, Ints, Bools]:
    """Return the views, the rows' levels, the level that stands for each, and views x folds.

    Levels that under 5 patients reach count as the nearest that 5 do. The last array says which
    folds may use a view.
    """
    assert labelled.recorded is not None
    measured, patients = features.measured, patients_with(labelled.recorded, labelled.offsets)
    order = np.argsort(-patients, kind="stable")[: np.sum(patients >= SMALLEST_SHOWN)]
    extreme = is_extreme(features.names) & features.results
    always = order[(measured & ~extreme)[order]][:_UNSCREENED]
    others, codes = order[measured[order] & ~np.isin(order, always)], order[~measured[order]]
    allowed = np.ones((len(patients), hits.shape[1]), dtype=bool)
    allowed[codes] = _screened(labelled, (labelled.recorded[:, codes] > 0) * 1.0, hits, trials)
    allowed[others] = _screened(
        labelled, _signs(labelled.recorded[:, others], features.fills[others]), hits, trials
    )
    used = allowed.sum(axis=1) > 0
    measurements, codes = np.append(always, others[used[others]]), codes[used[codes]]
    columns = np.append(measurements.repeat(len(OF_MEASUREMENTS)), codes.repeat(len(OF_CODES)))
    kinds = OF_MEASUREMENTS * len(measurements) + OF_CODES * len(codes)

    values = views_of(labelled, columns, kinds, features.results).values()
    known = np.sum(~np.isnan(values), axis=0).clip(1)
    centers = np.nansum(values, axis=0) / known
    scales = np.nansum(abs(values - centers), axis=0) / known
    scales[scales <= 1e-9 * abs(centers)] = np.inf
    flat = np.zeros((len(kinds), LEVELS))
    views = FlexibleScore(columns, kinds, centers, scales, flat, np.zeros(len(patients)))

    levels = histories.levels(values, centers, scales)
    starts, fifth = labelled.offsets[:-1], min(SMALLEST_SHOWN, len(labelled))
    low = np.sort(np.minimum.reduceat(levels, starts), axis=0)[fifth - 1]
    high = np.sort(np.maximum.reduceat(levels, starts), axis=0)[-fifth]
    # Many views are alike, such as all those of a patient's sex.
    distinct = {levels[:, view].tobytes(): view for view in np.flatnonzero(low < high)[::-1]}
    kept = np.sort(np.array(list(distinct.values()), dtype=np.int64))
    low, high = low[kept], high[kept]
    grid = np.arange(LEVELS).clip(low[:, None], high[:, None])
    levels = levels.take(kept, axis=1).clip(low, high)
    return views.take(kept), levels, grid, allowed[columns[kept]]


def _signs(values: sparse.csr_array, means: Floats) -> sparse.csr_array:
    """Return 1 for each value above its feature's mean, and -1 for each below."""
    values.data = np.sign(np.nan_to_num(values.data - means[values.indices]))
    return values


def _screened(labelled: Panel, signs: sparse.csr_array, hits: Floats, trials: Floats) -> Bools:
    """Return features x folds: those that go most with the state now, later, or with its start."""
    errors = residuals(hits, trials)
    to_come = np.vstack([from_then_on(errors), np.zeros(hits.shape[1])])
    later = to_come[:-1] - to_come[labelled.offsets[1:]][labelled.owners]
    state = hits / trials.clip(1e-12)
    starting = (state - np.roll(state, 1, axis=0) * (labelled.gaps > 0)[:, None]).clip(0)
    chosen = np.zeros((signs.shape[1], hits.shape[1]), dtype=bool)
    for each in errors, later, residuals(starting * trials, trials):
        noise = abs(signs).T @ each**2 + 2 * (each**2).mean(axis=0)
        merit = abs(signs.T @ each) / np.sqrt(noise.clip(1e-12))
        np.put_along_axis(chosen, np.argsort(-merit, 0, kind="stable")[:_BEST_PER_TEST], True, 0)
    return chosen
