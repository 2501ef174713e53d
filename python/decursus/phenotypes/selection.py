"""Whether the labelled patients differ from the rest, and each one's chance of being labelled."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import chdtri, expit

from decursus._arrays import Bools, Floats, Ints, owners
from decursus.data.periods import Periods
from decursus.phenotypes.logistic import fit_logistic, softplus
from decursus.phenotypes.training import bounded_sample

_FALSE_ALARMS = 0.01
_MOST_TRAITS = 6
_TRIED = 3
_FEWEST = 5
_CUTS = np.arange(1, 20) / 20
_MEASURES = ("use of care", "length of record", "number of features recorded")
_TRAIT_PRECISION, _TREND_PRECISION = 0.1, 10.0


@dataclass(frozen=True, eq=False)
class Selection:
    """A logistic model of who was labelled, on the traits that differ by more than chance."""

    weights: Floats
    """1 / the probability of being labelled, for each of the chosen patients."""
    differences: list[tuple[str, float, float]]
    """Each trait, with its share among the chosen patients and among the others."""

    @classmethod
    def fit(cls, periods: Periods, chosen: Ints, others: Ints, always: bool, unseen: int) -> Self:
        """Compare the patients at two sets of positions, each in random order.

        Unless `always`, the weights are equal where no difference is found. `unseen` more patients
        are like the others.
        """
        sampled = bounded_sample(periods, others, others[:0])
        rest = len(others) + unseen
        weights = np.full(len(chosen), 1 + rest / len(chosen))
        if min(len(chosen), len(sampled)) < _FEWEST:
            return cls(weights, [])
        patients = periods.take(np.append(chosen, sampled))
        hits = np.arange(len(patients)) < len(chosen)
        names, traits, trends = _traits(patients)
        found = _stepwise(traits, hits)
        if not (found or always):
            return cls(weights, [])
        columns = traits[:, found].toarray()
        odds = _odds(hits, columns, trends)[hits]
        return cls(
            1 + np.exp(-odds) * rest / len(sampled),
            [
                (names[at], column[hits].mean(), column[~hits].mean())
                for at, column in zip(found, columns.T, strict=True)
            ],
        )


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
    """Add traits while one passes a likelihood-ratio test, corrected for their number."""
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
    design = np.column_stack([np.ones(len(hits)), traits, trends])
    precision = np.repeat(
        [1e-6, _TRAIT_PRECISION, _TREND_PRECISION], [1, traits.shape[1], trends.shape[1]]
    )
    return design @ fit_logistic(design, hits.astype(np.float64), np.ones(len(hits)), precision)
