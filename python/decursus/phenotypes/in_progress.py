"""Records still in progress: predictions from the past alone, and chains that ignore the end.

The chains read a whole record, so for a period's probability from the past alone, a logistic
regression reads the history of the score instead.

Where records end soon after onset, or only after recovery, a chain learns to read the end. That
holds for finished records, but would make every stay that an extract cuts short look ill. A
second pair of chains is then fitted to records that are cut short, for periods that are `new`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from decursus._arrays import Floats, Ints, offsets_of, owners
from decursus._core import markov
from decursus.phenotypes.ar1_hmm import GaussianChain
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.logistic import fit_logistic, softplus
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel

_LEVEL_PRECISION = 0.01
# For each patient's worth of rows, since a patient's rows are far from independent.
_PRECISION = 0.5
# The condition must change the odds of a record's ending twofold, and by this many standard errors.
_LEAST_LOG_ODDS, _SURE = np.log(2), 3.0
_CUTS_PER_PATIENT, _MOST_ROWS = 4, 20_000


@dataclass(frozen=True, eq=False)
class PastOnly:
    """Two logistic regressions on the score so far: for the state, and for its having begun."""

    saved_as = "past only"

    direction: Floats
    """Turns a constant and the model's scores into one standardised score."""
    weights: Floats
    """Shape (2, inputs)."""

    @classmethod
    def fit(cls, labelled: Panel, scores: Floats, targets: Floats) -> Self:
        """Fit to cross-fitted scores. `targets` are the two outcomes, shape (2, rows)."""
        trials = labelled.row_weights
        means, deviations = scores.mean(axis=0), scores.std(axis=0).clip(1e-9)
        slopes = _fit((scores - means) / deviations, targets[0], labelled)[1:] / deviations
        slopes /= np.sqrt(np.average(((scores - means) @ slopes) ** 2, weights=trials)) or 1
        direction = np.append(-means @ slopes, slopes)
        history = _history(labelled, _weighted_sum(scores, direction))
        return cls(direction, np.array([_fit(history, each, labelled) for each in targets]))

    def predict(self, panel: Panel, scores: Floats) -> Floats:
        """Return the probability and the cumulative probability, shape (2, rows)."""
        history = _history(panel, _weighted_sum(scores, self.direction))
        now, ever = (expit(_weighted_sum(history, each)) for each in self.weights)
        return np.stack([now, np.maximum(now, ever)])

    def recalibrated(self, labelled: Panel, scores: Floats, targets: Floats) -> Self:
        """Return the regressions with a new level and slope, fitted to other patients."""
        history, weights = _history(labelled, _weighted_sum(scores, self.direction)), []
        for own, target in zip(self.weights, targets, strict=True):
            odds = _weighted_sum(history, own)
            level, slope = _fit(odds[:, None], target, labelled, odds)
            weights.append(own * (1 + slope) + level * (np.arange(len(own)) == 0))
        return type(self)(self.direction, np.array(weights))


def _fit(inputs: Floats, target: Floats, labelled: Panel, offset: Floats | float = 0) -> Floats:
    """Return the constant and then the coefficients of a ridge logistic regression."""
    design, trials = np.column_stack([np.ones(len(inputs)), inputs]), labelled.row_weights
    precision = np.full(design.shape[1], _PRECISION * np.sqrt(len(inputs) / len(labelled)))
    precision[0] = _LEVEL_PRECISION
    return fit_logistic(design, trials * target, trials, precision, offset)


def _weighted_sum(inputs: Floats, weights: Floats) -> Floats:
    # Not by BLAS, in which a row's last bits depend on its place among the other rows.
    total = np.full(len(inputs), weights[0])
    for column, weight in zip(inputs.T, weights[1:], strict=True):
        total += weight * column
    return total


def _history(panel: Panel, score: Floats) -> Floats:
    """Return the inputs, shape (rows, inputs). None depends on a later row."""
    first = panel.gaps == 0
    before = np.where(first, score, np.roll(score, 1))
    earlier = np.where(first, score, np.roll(before, 1))
    seen = np.arange(len(score)) - panel.offsets[panel.owners] + 1
    mean = markov.running("sum", score[None], panel.offsets)[0] / seen
    highest = markov.running("max", np.stack([score, (score + before) / 2]), panel.offsets)
    columns = [score, softplus(2 * score) / 2, before, earlier, mean, *highest]
    return np.column_stack([*columns, first, np.log(panel.time), np.log(panel.time) * mean / 2])


@dataclass(frozen=True, eq=False)
class Chains:
    """Those fields of a `PhenotypeModel` that read the scores."""

    saved_as = "chains"

    supervised: CRF
    semisupervised: GaussianChain

    def within(self, model: PhenotypeModel) -> PhenotypeModel:
        """Return the model with these chains in place of its own."""
        return replace(model, **vars(self))


def ends_are_informative(labelled: Panel) -> bool:
    """Return whether having the condition changes the chance that a record ends in that period."""
    # A label that stands alone at the last visit would tie the two together by design.
    rows = np.logical_and.reduceat(labelled.known, labelled.offsets[:-1])[labelled.owners]
    last, time = np.roll(labelled.gaps == 0, -1)[rows], labelled.time[rows]
    if not rows.any():
        return False
    columns = labelled.labels[rows], np.ones(len(time)), np.log(time), time / time.max()
    design, precision = np.column_stack(columns), np.full(len(columns), 0.01)
    effects = fit_logistic(design, last * 1.0, np.ones(len(time)), precision)
    chance = expit(design @ effects)
    variance = np.linalg.inv((design.T * chance * (1 - chance)) @ design + np.diag(precision))[0, 0]
    return bool(abs(effects[0]) > max(_LEAST_LOG_ODDS, _SURE * np.sqrt(variance)))


def truncated_records(labelled: Panel, scores: Floats) -> tuple[Panel, Floats]:
    """Return records that stop at evenly spread rows, as an extract would cut them, and scores."""
    rows = len(labelled.periods)
    lengths: Ints = np.arange(rows) - labelled.offsets[labelled.owners] + 1
    count = min(_CUTS_PER_PATIENT * len(labelled), max(int(_MOST_ROWS / lengths.mean()), 50), rows)
    stops = np.sort(
        np.argsort(lengths, kind="stable")[(np.arange(count) * 2 + 1) * rows // count // 2]
    )
    patients, offsets = labelled.owners[stops], offsets_of(lengths[stops])
    kept = np.arange(offsets[-1]) + (labelled.offsets[patients] - offsets[:-1])[owners(offsets)]
    weights = labelled.weights[patients]
    by_row = labelled.periods[kept], labelled.labels[kept]
    by_patient = labelled.utilization[patients], weights * min(len(labelled), count) / weights.sum()
    return Panel(labelled.values[kept], offsets, *by_row, *by_patient), scores[kept]
