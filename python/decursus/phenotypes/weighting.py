"""How many patients each labelled one stands for."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints
from decursus.data.labels import name_patients
from decursus.data.periods import Periods
from decursus.data.weights import checked_weights
from decursus.errors import InputError
from decursus.phenotypes.groups import by_id
from decursus.phenotypes.labels import FEWEST_PATIENTS
from decursus.phenotypes.selection import Selection
from decursus.phenotypes.training import shuffled

WEIGHTINGS = ("auto", "estimated", "none")
# In multiples of the mean weight.
_EXTREME = 10
_ORIGINS = {
    "given": "were given",
    "review": "come from the recorded probabilities of review",
    "estimated": "were estimated by inverse probability weighting",
}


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
                found = Selection.fit(periods, labelled[unknown], others, always, unseen)
                differences, recorded[unknown] = found.differences, _trimmed(found.weights)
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
        yield from self.treatment()

    def treatment(self) -> Iterator[str]:
        """Yield what was done about it, if there is anything to say."""
        if self.source in _ORIGINS:
            yield (
                f"Sampling weights {_ORIGINS[self.source]}. The labelled patients are worth "
                f"{self.effective_size:,.0f} of equal weight."
            )
        elif len(self.differences):
            yield "The labelled patients differ but were not weighted, so results may be biased."


def _trimmed(weights: Floats) -> Floats:
    """Keep an estimate from resting on one patient, whose tiny probability is mostly noise."""
    for _ in range(20):
        weights = np.minimum(weights, 0.9 * _EXTREME * weights.mean())
    return weights


def _over_rounds(weights: Floats, rounds: Ints, everyone: int) -> Floats:
    """Return the weights of an average of one estimate for each round, by the rounds' sizes.

    In each, earlier patients stand for themselves and the round's own for all who were left. So
    a round's probabilities may depend on earlier labels.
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
