"""Per-period states and probabilities as processes: first events, episode counts, their areas."""

import numpy as np

from decursus._arrays import Bools, Floats, Ints, owners
from decursus.data.periods import UNLABELLED, Periods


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


def area_terms(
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
