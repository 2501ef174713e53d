"""AUC, F1 and the other measures of accuracy, with bootstrap intervals over patients.

Predictions hold one value for each row of a `Periods`, and weights one for each patient, in the
order of the ids or as a Series by id. Unlabelled rows are left out. To score against other labels,
use `periods.with_labels(truth)`.
"""

from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Bools, Floats, Ints, owners, take_runs
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.phenotypes.groups import by_id

_SPECIFICITY = 0.95
_BINS = 10
_GAIN_REPLICATES = 400
_CELLS_PER_BLOCK = 100_000  # Replicates times rows: small enough to stay in the cache.


def auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the AUC of the labelled rows, or NaN with one class. Here weights are per row."""
    labels = np.asarray(labels)
    rows = np.flatnonzero(labels != UNLABELLED)
    ranking = _Ranking(labels[rows] == 1, np.asarray(scores, dtype=np.float64)[rows], rows)
    each = np.ones(len(labels)) if weights is None else np.asarray(weights, dtype=np.float64)
    return float(ranking.measures(each[None], f1=False)["auc"][0])


def evaluate(
    periods: Periods,
    probability: ArrayLike,
    cumulative: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    onset: bool = False,
    n_bootstrap: int = 200,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Score predictions against the labelled periods, with 95% bootstrap intervals.

    Parameters
    ----------
    periods : Periods
        Their labels are the truth, and unlabelled rows are left out.
    probability : array-like of shape (rows,)
        The predicted probability of the condition in each row of `periods`.
    cumulative : array-like of shape (rows,), optional
        The probability that it has begun by each row. Without it, periods count as independent.
    weights : array-like of shape (patients,) or Series by id, optional
        Sampling weights.
    onset : bool, default False
        Whether the condition lasts once it has begun, so that episodes are not counted.
    n_bootstrap : int, default 200
        The number of resamples of patients.
    random_state : int, Generator or None, default 0
        The seed of the resamples.

    Returns
    -------
    DataFrame
        `estimate`, `low` and `high` by `metric`, with NaN for what the labels cannot give.

        auc                 over all labelled periods
        f1                  at the cutoff that flags about as many periods as are cases
        paper_f1            at the lowest cutoff that gives 95% specificity, as in the paper; for
                            a rare condition it is low even if the ranking is perfect
        abc_cdf_gain        the share by which the area between the true and predicted first-event
                            curves is below that of a model that predicts each period's prevalence
        abc_count_gain      the same for the number of episodes: runs of periods at or above the
                            cutoff that flags as many periods as are cases
        brier               mean squared error
        brier_gain          the share by which that is below the error of the prevalence alone
        prevalence_ratio    predicted over true prevalence
        calibration_error   mean gap between predicted and true prevalence, over tenths

    Notes
    -----
    The areas' null model and cutoff, and the tenths, stay fixed across resamples.

    References
    ----------
    Ahuja, Wen, Hong, Xia, Huang and Cai (2022). A semi-supervised adaptive Markov Gaussian
    embedding process (SAMGEP) for prediction of phenotype event times using the electronic health
    record.

    Examples
    --------
    >>> from decursus.phenotypes.metrics import evaluate
    >>> periods, truth, _ = dc.simulate_phenotypes(50, n_features=2)
    >>> float(evaluate(periods, truth)["estimate"]["auc"])
    1.0
    """
    sample = _Sample(periods, probability, weights)
    if cumulative is not None:
        cumulative = _checked(cumulative, periods, sample.rows)
    areas = _area_terms(sample.periods, sample.probability, cumulative, sample.weights, onset)
    ranking = _Ranking(sample.cases, sample.scores, sample.patients)
    squares = np.bincount(sample.patients, (sample.scores - sample.cases) ** 2)
    sizes, predicted, observed = sample.binned(_BINS)

    def measure(w: Floats) -> dict[str, Floats]:
        size, expected, cases = (w @ sizes).sum(axis=1), w @ predicted, w @ observed
        prevalence, brier = cases.sum(axis=1) / size, w @ squares / size
        return {
            **ranking.measures(w),
            **{name: 1 - (w @ area) / (w @ null) for name, (area, null) in areas.items()},
            "brier": brier,
            "brier_gain": 1 - brier / (prevalence * (1 - prevalence)),
            "prevalence_ratio": expected.sum(axis=1) / cases.sum(axis=1),
            "calibration_error": np.abs(expected - cases).sum(axis=1) / size,
        }

    return sample.bootstrap(measure, n_bootstrap, random_state).rename_axis("metric")


def auc_gain(
    periods: Periods, probability: Floats, baseline: Floats, weights: Floats, folds: int
) -> Floats:
    """Return how far the AUC is above the baseline's, and the ends of a 95% interval.

    A baseline under 0.5 is a quirk of cross-validation, and counts as 0.5 so as not to flatter the
    model. A useless model shares that quirk, so the upper end takes the baseline as it is, up to 0.

    `folds` is 0 for a fixed model. Cross-validated predictions also vary with their fits, for which
    the interval is widened by the factor of Nadeau and Bengio.
    """
    samples = [_Sample(periods, each, weights) for each in (probability, baseline)]
    rankings = [_Ranking(each.cases, each.scores, each.patients) for each in samples]

    def measure(w: Floats) -> dict[str, Floats]:
        ours, theirs = (ranking.measures(w, f1=False)["auc"] for ranking in rankings)
        return {"floored": ours - np.maximum(theirs, 0.5), "plain": ours - theirs}

    floored, plain = samples[0].bootstrap(measure, _GAIN_REPLICATES, 0).to_numpy()
    widening = np.sqrt(1 + folds / (folds - 1))
    (low, high), (_, unfloored) = (r[0] + widening * (r[1:] - r[0]) for r in (floored, plain))
    return np.array([floored[0], low, max(high, min(unfloored, 0))]).clip(-1, 0.5)


def calibration(
    periods: Periods,
    probability: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    bins: int | Floats = _BINS,
    n_bootstrap: int = 200,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Return `predicted` and `observed` prevalence, with `low` and `high`, by bin of equal weight.

    `periods` and `cases` count each bin's rows, without weights. `bins` may also be an array of
    each bin's highest prediction.
    """
    if not isinstance(bins, np.ndarray) and (not isinstance(bins, Integral) or bins < 1):
        raise InputError(f"bins must be a whole number, 1 or more, not {bins!r}.")
    sample = _Sample(periods, probability, weights)
    sizes, predicted, observed = sample.binned(bins)

    def measure(w: Floats) -> dict[str, Floats]:
        return {str(at): share for at, share in enumerate(((w @ observed) / (w @ sizes)).T)}

    table = sample.bootstrap(measure, n_bootstrap, random_state).reset_index(drop=True)
    table.insert(0, "predicted", (sample.weights @ predicted) / (sample.weights @ sizes))
    table.insert(0, "periods", sizes.sum(axis=0).astype(np.int64))
    table["cases"] = observed.sum(axis=0).astype(np.int64)
    return table.rename(columns={"estimate": "observed"})


def running_sum(values: Floats | Bools, offsets: Ints) -> Floats:
    """Return each patient's sum up to and including each row."""
    sums = np.concatenate([[0.0], np.cumsum(values)])
    return sums[1:] - sums[offsets[:-1]].repeat(np.diff(offsets))


def count_episodes(states: Bools, offsets: Ints) -> Floats:
    """Return how many runs of True each patient has begun by each row."""
    before = np.roll(states, 1)
    before[offsets[:-1]] = False
    return running_sum(states & ~before, offsets)


def independent_cumulative(probability: Floats, offsets: Ints) -> Floats:
    """Return the chance of an event by each row, were the periods independent."""
    return -np.expm1(running_sum(np.log(np.maximum(1 - probability, 1e-12)), offsets))


def _area_terms(
    periods: Periods, probability: Floats, cumulative: Floats | None, weights: Floats, onset: bool
) -> dict[str, tuple[Floats, Floats]]:
    """Return each patient's area between the true and predicted curves, and the null model's.

    The null model predicts each period's prevalence. The true curves of a relapsing condition
    are known only up to a patient's first unlabelled period.
    """
    offsets, patients = periods.offsets, owners(periods.offsets)
    labelled, cases = periods.labels != UNLABELLED, periods.labels == 1
    known = labelled if onset else running_sum(~labelled, offsets) == 0
    row_weights = weights[patients] * labelled
    null = _prevalence_by_period(periods.periods, cases, row_weights)
    episodes = count_episodes(cases, offsets)

    def area(predicted: Floats, true: Floats | Bools) -> Floats:
        return np.add.reduceat(np.abs(predicted - true) * known, offsets[:-1])

    def count_area(scores: Floats) -> Floats:
        flagged = scores >= _matching_cutoff(scores, row_weights, row_weights @ cases)
        return area(count_episodes(flagged, offsets), episodes)

    if cumulative is None:
        cumulative = independent_cumulative(probability, offsets)
    null_cumulative = independent_cumulative(null, offsets)
    terms = {"abc_cdf_gain": (area(cumulative, episodes > 0), area(null_cumulative, episodes > 0))}
    if not onset:
        terms["abc_count_gain"] = (count_area(probability), count_area(null))
    return terms


def _prevalence_by_period(numbers: Ints, cases: Bools, weights: Floats) -> Floats:
    """Return, for each row, the weighted prevalence in its period."""
    used = weights > 0
    seen, at = np.unique(numbers[used], return_inverse=True)
    prevalence = np.bincount(at, (weights * cases)[used]) / np.bincount(at, weights[used])
    return np.interp(numbers, seen, prevalence)


def _matching_cutoff(scores: Floats, weights: Floats, wanted: float) -> float:
    """Return the cutoff that flags the weight nearest to `wanted`."""
    used = weights > 0
    negated, at = np.unique(-scores[used], return_inverse=True)
    flagged = np.append(0, np.cumsum(np.bincount(at, weights[used])))
    return np.append(np.inf, -negated)[np.argmin(np.abs(flagged - wanted))]


class _Ranking:
    """Labelled rows in order of score. Each row takes the weight of its group, a patient."""

    def __init__(self, cases: Bools, scores: Floats, groups: Ints) -> None:
        order = np.argsort(scores, kind="stable")
        ill, well = order[cases[order]], order[~cases[order]]
        self._ill, self._well = groups[ill], groups[well]
        self._ill_scores, self._well_scores = scores[ill], scores[well]
        self._below = np.searchsorted(self._well_scores, self._ill_scores, "left")
        self._up_to = np.searchsorted(self._well_scores, self._ill_scores, "right")

    def measures(self, weights: Floats, f1: bool = True) -> dict[str, Floats]:
        """Return AUC and both F1 for each row of `weights` (replicates, groups), or NaN."""
        n = len(weights)
        if not (len(self._ill) and len(self._well)):
            return dict.fromkeys(("auc", "f1", "paper_f1"), np.full(n, np.nan))
        ill = weights.take(self._ill, axis=1)
        well = np.zeros((n, len(self._well) + 1))
        np.cumsum(weights.take(self._well, axis=1), axis=1, out=well[:, 1:])
        all_ill, all_well = ill.sum(axis=1), well[:, -1]
        all_ill[all_ill * all_well == 0] = np.nan
        below = well.take(self._below, axis=1)
        beaten = below + well.take(self._up_to, axis=1)
        auc = np.einsum("ij,ij->i", ill, beaten) / (2 * all_ill * all_well)
        if not f1:
            return {"auc": auc}

        # Each case's score is tried as the cutoff.
        ties = np.searchsorted(self._ill_scores, self._ill_scores)
        hits = all_ill[:, None] - (np.cumsum(ill, axis=1) - ill).take(ties, axis=1)
        flagged = hits + all_well[:, None] - below
        nearest = np.arange(n), abs(flagged - all_ill[:, None]).argmin(axis=1)
        measures = {"auc": auc, "f1": 2 * hits[nearest] / (flagged[nearest] + all_ill)}

        # The margin keeps a specificity of exactly 95% from being lost to rounding.
        enough = well[:, 1:] >= (_SPECIFICITY - 1e-12) * all_well[:, None]
        cutoff = self._well_scores[enough.argmax(axis=1)]
        cleared = well[np.arange(n), np.searchsorted(self._well_scores, cutoff, "right")]
        found = np.einsum("ij,ij->i", ill, self._ill_scores > cutoff[:, None])
        return measures | {"paper_f1": 2 * found / (found + all_ill + all_well - cleared)}


def _checked(predictions: ArrayLike, periods: Periods, rows: Ints) -> Floats:
    if np.shape(predictions) != periods.labels.shape:
        raise InputError("Give one prediction for each period.")
    chosen = np.asarray(predictions, dtype=np.float64)[rows]
    if not (np.abs(chosen - 0.5) <= 0.5 + 1e-6).all():
        raise InputError("The predictions must be probabilities, from 0 to 1.")
    return chosen


class _Sample:
    """The patients who have a label and a weight, and their labelled rows."""

    def __init__(self, periods: Periods, probability: ArrayLike, weights: ArrayLike | None) -> None:
        if isinstance(weights, pd.Series):
            weights = by_id(weights, periods.ids)
        each = np.ones(len(periods)) if weights is None else np.asarray(weights, dtype=np.float64)
        if each.shape != (len(periods),):
            raise InputError("Give one weight for each patient.")
        chosen = np.flatnonzero(periods.labelled & (each != 0))
        if not len(chosen):
            raise InputError("No period is labelled, so there is nothing to score against.")
        self.periods, self.weights = periods.take(chosen), each[chosen]
        self.rows, _ = take_runs(periods.offsets, chosen)
        self.probability = _checked(probability, periods, self.rows)
        if not (np.isfinite(self.weights) & (self.weights > 0)).all():
            raise InputError("The weights of labelled patients must be finite and not negative.")
        labelled = self.periods.labels != UNLABELLED
        self.patients: Ints = owners(self.periods.offsets)[labelled]
        self.cases, self.scores = self.periods.labels[labelled] == 1, self.probability[labelled]

    def binned(self, bins: int | Floats) -> list[Floats]:
        """Return the periods, predicted cases and true cases, each of shape (patients, bins)."""
        if not isinstance(bins, np.ndarray):
            shares, weights = np.arange(1, bins + 1) / bins, self.weights[self.patients]
            bins = np.quantile(self.scores, shares, method="inverted_cdf", weights=weights)
        tops = np.unique(bins)
        size = len(self.weights) * len(tops)
        cells = self.patients * len(tops) + np.searchsorted(tops[:-1], self.scores)
        return [
            np.bincount(cells, values, size).reshape(-1, len(tops)).astype(np.float64)
            for values in (np.ones(len(cells)), self.scores, self.cases)
        ]

    def bootstrap(
        self,
        measure: Callable[[Floats], dict[str, Floats]],
        replicates: int,
        random_state: int | np.random.Generator | None,
    ) -> pd.DataFrame:
        """Return what `measure` gives for the weights, and its percentiles over resamples."""
        rng, n = np.random.default_rng(random_state), len(self.weights)
        size = max(_CELLS_PER_BLOCK // len(self.scores), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks = [measure(self.weights[None])]
            for done in range(0, replicates, size):
                count = min(size, replicates - done)
                draws = rng.integers(n, size=(count, n)) + n * np.arange(count)[:, None]
                times = np.bincount(draws.ravel(), minlength=count * n).reshape(count, n)
                blocks.append(measure(times * self.weights))
        values = np.hstack([np.array(list(block.values())) for block in blocks])
        values[~np.isfinite(values)] = np.nan
        table = np.full((len(values), 3), np.nan)
        table[:, 0] = values[:, 0]
        usable = np.isfinite(values[:, 1:]).any(axis=1)
        if usable.any():
            table[usable, 1:] = np.nanquantile(values[usable, 1:], [0.025, 0.975], axis=1).T
        return pd.DataFrame(table, pd.Index(list(blocks[0])), ["estimate", "low", "high"])
