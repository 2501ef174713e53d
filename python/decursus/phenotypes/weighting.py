"""Sampling weights: how many patients each labelled one stands for."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtri, expit

from decursus._arrays import Bools, Floats, Ints, owners
from decursus.data.ids import checked_weights
from decursus.data.labels import name_patients
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.groups import by_id
from decursus.phenotypes.logistic import fit_logistic, softplus
from decursus.phenotypes.training import FEWEST_PATIENTS, bounded_sample, shuffled

WEIGHTINGS = ("auto", "estimated", "none")
# In multiples of the mean weight.
_EXTREME = 10
_ORIGINS = {
    "given": "were given",
    "review": "come from the recorded probabilities of review",
    "estimated": "were estimated by inverse probability weighting",
}
_FALSE_ALARMS = 0.01
_MOST_TRAITS = 6
_TRIED = 3
_FEWEST = 5
_CUTS = np.arange(1, 20) / 20
_MEASURES = ("use of care", "length of record", "number of features recorded")
_TRAIT_PRECISION, _TREND_PRECISION = 0.1, 10.0


@dataclass(frozen=True, eq=False, repr=False)
class Sampling:
    """The weights of a fit, and how the labelled patients differ from the rest."""

    weights: "pd.Series[float]"
    """By id, for all patients. Only the ratios among the labelled, or among the rest, matter."""
    source: str
    """"given", "review", "estimated" or "equal"."""
    differences: pd.DataFrame
    """By `trait`, its share among the `labelled` and the `others`, where chance cannot explain
    the gap. Patients who came with a weight or probability are not checked."""
    effective_size: float
    """The number of equally weighted labelled patients that would be as precise."""

    @classmethod
    def of(
        cls,
        periods: Periods,
        sample_weight: ArrayLike | None,
        weighting: str,
        seed: int,
        unseen: int = 0,
    ) -> Self:
        """Take `sample_weight` if given, then what the labels record, and estimate the rest.

        The cohort has `unseen` unlabelled patients beyond these.
        """
        if isinstance(sample_weight, pd.Series):
            sample_weight = by_id(sample_weight, periods.ids).array
        weights = checked_weights(sample_weight, periods.ids).copy()
        order = shuffled(periods, seed)
        labelled = order[(periods.labelled & (weights > 0))[order]]
        source = "equal" if sample_weight is None else "given"
        differences: list[tuple[str, float, float]] = []
        if sample_weight is None and len(labelled):
            recorded, rounds = periods.sampling[0][labelled], periods.sampling[1][labelled]
            if weighting != "auto":
                recorded, rounds = np.full(len(labelled), np.nan), np.zeros_like(rounds)
            if (unknown := np.isnan(recorded)).any():
                others = order[~np.isin(order, labelled[unknown])]
                always = weighting == "estimated"
                found, differences = _propensity_weights(
                    periods, labelled[unknown], others, always, unseen
                )
                recorded[unknown] = _trimmed(found)
                if not unknown.all():
                    # They count as a round of their own, before any that was recorded.
                    rounds[unknown] = -1
            if not unknown.all():
                source = "review" if rounds.max() > 0 else "given"
            elif weighting == "estimated" or (differences and weighting == "auto"):
                source = "estimated"
            if source != "equal":
                weights[labelled] = _over_rounds(recorded, rounds, len(periods) + unseen)
        table = pd.DataFrame(differences, columns=["trait", "labelled", "others"])
        size = _checked_size(weights[labelled], periods.ids[labelled])
        return cls(pd.Series(weights, periods.ids, name="weight"), source, table, size)

    def __repr__(self) -> str:
        return "\n".join(self.summary()) or "The labelled patients have equal weights."

    def summary(self) -> Iterator[str]:
        """Yield what a reader of the results should know, in words and without ids."""
        for trait, labelled, others in self.differences.itertuples(index=False):
            yield (
                f"The labelled patients differ from the rest: {labelled:.0%} against "
                f"{others:.0%} have {trait}."
            )
            if labelled in (0, 1):
                yield (
                    f"No labelled patient {'lacks' if labelled else 'has'} that, so no weight can "
                    "stand for such patients. Review some of them too."
                )
        yield from self.weighting_in_words()

    def weighting_in_words(self) -> Iterator[str]:
        """Yield a sentence on where the weights came from, unless equal ones are right."""
        if self.source in _ORIGINS:
            yield (
                f"Sampling weights {_ORIGINS[self.source]}. The labelled patients are worth "
                f"{self.effective_size:,.0f} of equal weight."
            )
        elif len(self.differences):
            yield "The labelled patients differ but were not weighted, so results may be biased."


def _propensity_weights(
    periods: Periods, chosen: Ints, others: Ints, always: bool, unseen: int
) -> tuple[Floats, list[tuple[str, float, float]]]:
    """Model who was labelled, on the traits that differ by more than chance.

    `chosen` and `others` are positions in random order, and `unseen` more patients are like the
    others. Return 1 / each chosen patient's probability, which is equal for all if no trait
    differs and not `always`, and each trait with its share among the chosen and the others.
    """
    sampled = bounded_sample(periods, others, others[:0])
    rest = len(others) + unseen
    equal = np.full(len(chosen), 1 + rest / len(chosen))
    if min(len(chosen), len(sampled)) < _FEWEST:
        return equal, []
    patients = periods.take(np.append(chosen, sampled))
    hits = np.arange(len(patients)) < len(chosen)
    names, traits, trends = _traits(patients)
    found = _stepwise(traits, hits)
    if not (found or always):
        return equal, []
    columns = traits[:, found].toarray()
    differences = [
        (names[at], column[hits].mean(), column[~hits].mean())
        for at, column in zip(found, columns.T, strict=True)
    ]
    return 1 + np.exp(-_odds(hits, columns, trends)[hits]) * rest / len(sampled), differences


def _traits(patients: Periods) -> tuple[list[str], sparse.csc_array, Floats]:
    """Return the names and the columns of yes-or-no traits, and the measures' standard scores."""
    rows = len(patients.periods)
    recorded = patients.values.copy()
    recorded.data = (abs(recorded.data) > 0).astype(np.float64)
    means = sparse.csr_array(
        ((1 / patients.lengths)[owners(patients.offsets)], np.arange(rows), patients.offsets)
    )
    breadth = (means @ recorded).sum(axis=1)
    measures = np.column_stack([patients.utilization, np.log(patients.lengths), np.log1p(breadth)])
    names, steps = [], []
    for name, measure in zip(_MEASURES, measures.T, strict=True):
        for cut in np.unique(np.quantile(measure, _CUTS, method="lower")):
            names.append(f"a higher {name}")
            steps.append(measure > cut)

    recorded.data = np.nan_to_num(patients.values.data).astype(np.float64)
    levels = sparse.csc_array(means @ recorded)
    levels.eliminate_zeros()
    columns = owners(levels.indptr)
    typical = np.bincount(columns, levels.data, levels.shape[1]) / np.diff(levels.indptr).clip(1)
    ever, much = levels.copy(), levels.copy()
    ever.data[:], much.data[:] = 1, levels.data > typical[columns]
    names += [f"{word} {name!r}" for word in ("any", "much") for name in patients.features]
    traits = sparse.hstack([sparse.csc_array(np.array(steps, float).T), ever, much], format="csc")
    return names, traits, (measures - measures.mean(axis=0)) / measures.std(axis=0).clip(1e-9)


def _stepwise(traits: sparse.csc_array, hits: Bools) -> list[int]:
    """Return the traits that enter by a likelihood-ratio test, corrected for their number."""
    counts = traits.sum(axis=0)
    usable = np.minimum(counts, len(hits) - counts) >= _FEWEST
    needed = chdtri(1, _FALSE_ALARMS / max(usable.sum(), 1))
    none = np.empty((len(hits), 0))

    def fitted(columns: list[int]) -> tuple[float, Floats]:
        odds = _odds(hits, traits[:, columns].toarray(), none)
        return 2 * (softplus(odds).sum() - odds[hits].sum()), expit(odds)

    found: list[int] = []
    deviance, chance = fitted(found)
    while len(found) < _MOST_TRAITS:
        spread = chance * (1 - chance)
        inside = traits.T @ spread
        scores = (traits.T @ (hits - chance)) ** 2 / (inside * (1 - inside / spread.sum()) + 1)
        likeliest = np.argsort(-scores * usable, kind="stable")[:_TRIED]
        tried = {int(at): fitted([*found, at]) for at in likeliest if usable[at]}
        best = min(tried, key=lambda at: tried[at][0], default=None)
        if best is None or deviance - tried[best][0] < needed:
            break
        found.append(best)
        deviance, chance = tried[best]
    return found


def _odds(hits: Bools, traits: Floats, trends: Floats) -> Floats:
    """Return each patient's fitted log odds of having been labelled."""
    design = np.column_stack([np.ones(len(hits)), traits, trends])
    precision = np.repeat(
        [1e-6, _TRAIT_PRECISION, _TREND_PRECISION], [1, traits.shape[1], trends.shape[1]]
    )
    return design @ fit_logistic(design, hits.astype(np.float64), np.ones(len(hits)), precision)


def _trimmed(weights: Floats) -> Floats:
    """Return the weights capped at 9 times their mean, as a tiny probability is mostly noise."""
    for _ in range(20):
        weights = np.minimum(weights, 0.9 * _EXTREME * weights.mean())
    return weights


def _over_rounds(weights: Floats, rounds: Ints, everyone: int) -> Floats:
    """Return the weights that average the rounds' estimates, in proportion to the rounds' sizes.

    In one round's estimate, the patients of earlier rounds stand for themselves, and the round's
    own for all who were left. So a round's probabilities may depend on earlier labels.
    """
    combined = np.zeros(len(weights))
    for number in np.unique(rounds):
        own, earlier = rounds == number, rounds < number
        scale = (everyone - earlier.sum()) / weights[own].sum()
        combined += own.mean() * (earlier + own * weights * scale)
    return combined


def _checked_size(weights: Floats, ids: "pd.Index[Any]") -> float:
    """Return the effective number of patients, and object to weights that a few patients hold."""
    if not len(weights):
        return 0.0
    shares = weights / weights.sum()
    size = float(1 / (shares @ shares))
    useless = len(weights) >= 2 * FEWEST_PATIENTS > 2 * size
    heavy = shares > (0.1 if useless else _EXTREME / len(shares))
    if heavy.any():
        problem = (
            f"Extreme weights: {shares[heavy].sum():.0%} of the labelled patients' weight is on "
            f"{name_patients(ids[np.argsort(-shares, kind='stable')[: heavy.sum()]])}, so the "
            f"{len(shares):,} labelled are worth only {size:,.1f}. Check those weights, cap them, "
            "or label more patients like these."
        )
        if useless:
            raise InputError(problem)
        warnings.warn(problem, stacklevel=5)
    return size
