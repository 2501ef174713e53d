"""Simulated cohorts for phenotyping, after the SAMGEP paper's simulation study."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import offsets_of, owners
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import UNLABELLED, Periods
from decursus.datasets.phenotype_codes import DISTRIBUTIONS, Vocabulary, draw_counts
from decursus.datasets.phenotype_states import PROCESSES, draw_states
from decursus.errors import InputError

_CELLS_PER_PIECE = 4_000_000
_CELLS_PER_SPARSE_PERIOD = 8


class SimulatedPhenotypes(NamedTuple):
    """A cohort, with the answers that a real one lacks."""

    periods: Periods
    truth: NDArray[np.int8]
    """The true state of every row of `periods`, labelled or not."""
    embeddings: pd.DataFrame
    """A vector for each feature, indexed by its name."""


def simulate_phenotypes(n_patients: int = 1000, **settings: Any) -> SimulatedPhenotypes:
    """Return a whole simulated cohort. It takes the settings of `simulate_phenotype_pieces`."""
    truths, embeddings = [], []

    def pieces() -> Iterator[Periods]:
        for piece in simulate_phenotype_pieces(n_patients, **settings):
            truths.append(piece.truth)
            embeddings.append(piece.embeddings)
            yield piece.periods

    return SimulatedPhenotypes(Periods.concat(pieces()), np.concatenate(truths), embeddings[0])


def simulate_phenotype_pieces(
    n_patients: int = 1000,
    *,
    n_labelled: int | None = None,
    mean_periods: float = 25,
    n_features: int = 150,
    n_informative: int | None = None,
    process: str = "correct",
    distribution: str = "lognormal",
    onset: bool = False,
    random_state: int | np.random.Generator | None = 0,
) -> Iterator[SimulatedPhenotypes]:
    """Yield one simulated cohort in pieces of whole patients, each of a bounded size.

    `n_labelled` random patients (100, or all if fewer) have every period labelled.
    `n_informative` features (20, or all if fewer) follow the condition; the first, "target", most.
    `process` is "independent" (of time and the past), "correct" (SAMGEP's Markov chain) or
    "complex" (with frailty, seasons and durations). With `onset` the condition never ends.
    `distribution` is "lognormal" or "log-t" (5 degrees of freedom), rounded down to counts, or
    "sparse": about four Poisson events a period, however many codes there are.
    """
    counts = n_patients, n_labelled or 0, n_features, n_informative or 0
    if not all(isinstance(count, Integral) and count >= 0 for count in counts):
        raise InputError("The numbers of patients and features must be whole, and 0 or more.")
    n_labelled = min(100, n_patients) if n_labelled is None else n_labelled
    n_informative = min(20, n_features) if n_informative is None else n_informative
    for holds, rule in (
        (n_patients >= 1 and mean_periods >= 1, "n_patients and mean_periods must be 1 or more"),
        (0 <= n_labelled <= n_patients, "n_labelled must be from 0 to n_patients"),
        (1 <= n_informative <= n_features, "n_informative must be from 1 to n_features"),
        (process in PROCESSES, f"process must be one of {', '.join(PROCESSES)}"),
        (distribution in DISTRIBUTIONS, f"distribution must be one of {', '.join(DISTRIBUTIONS)}"),
    ):
        if not holds:
            raise InputError(f"Cannot simulate this cohort: {rule}.")

    try:
        rng, labelling = np.random.default_rng(random_state).spawn(2)
    except (TypeError, ValueError):
        raise InputError("random_state must be a whole number from 0, or a Generator.") from None
    vocabulary = Vocabulary.draw(rng, n_features, n_informative)
    digits = len(str(n_features - 1))
    features = ("target", *(f"code_{code:0{digits}}" for code in range(1, n_features)))
    embeddings = pd.DataFrame(vocabulary.embeddings, pd.Index(features, name="feature"))
    rules = PeriodRules(features, counts=features, utilization="utilization")
    labelled = labelling.permutation(n_patients) < n_labelled
    cells = mean_periods * (_CELLS_PER_SPARSE_PERIOD if distribution == "sparse" else n_features)
    size = max(int(_CELLS_PER_PIECE / cells), 1)

    for first in range(0, n_patients, size):
        n = min(size, n_patients - first)
        lengths = 1 + rng.poisson(rng.gamma(6, (mean_periods - 1) / 6, n))
        offsets = offsets_of(lengths)
        patients = owners(offsets)
        steps = np.arange(offsets[-1]) - offsets[patients]
        utilization = np.log1p(rng.lognormal(0.4, 0.7, n))
        burden = utilization - 1
        states = draw_states(rng, process, onset, burden, lengths.max())[patients, steps]
        values = draw_counts(rng, vocabulary, distribution, states, offsets, burden)
        np.log1p(values.data, out=values.data)
        truth = states.astype(np.int8)
        labels = np.where(labelled[first + patients], truth, np.int8(UNLABELLED))
        ids = pd.RangeIndex(first + 1, first + n + 1, name="id")
        periods = Periods(
            ids, offsets, steps, values, features, labels, utilization, rules, onset=onset
        )
        yield SimulatedPhenotypes(periods, truth, embeddings)
