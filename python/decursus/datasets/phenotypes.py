"""Simulated cohorts for phenotyping, after the SAMGEP paper's simulation study.

Codes share latent topics, which their embeddings describe. The first topic is the condition's. It
also varies between patients and drifts within them, as rule-out coding does, so that even a
hundred informative codes leave real doubt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError

PROCESSES = ("independent", "correct", "complex")
DISTRIBUTIONS = ("lognormal", "log-t", "sparse")
_TOPICS = 10
_PERSISTENCE = 0.5
_CELLS_PER_PIECE = 4_000_000
_CELLS_PER_SPARSE_PERIOD = 8


def _draw_states(
    rng: np.random.Generator, process: str, onset: bool, burden: Floats, n_periods: int
) -> Bools:
    """Return patients by periods. `burden` is each patient's utilization, centred."""
    n = len(burden)
    states = np.zeros((n, n_periods), dtype=bool)
    ill, lasted = np.zeros(n, dtype=bool), np.zeros(n)
    frailty, phase = rng.normal(0, 0.8, n), rng.uniform(0, 2 * np.pi, n)
    for step in range(n_periods):
        t = step + 1
        if process == "independent":
            odds = np.full(n, -3.6 if onset else -1.7)
        elif step == 0:
            odds = np.full(n, -2.2)
        else:
            odds = np.where(ill, 0.6, -3.9 if onset else -3.0) + 0.3 * np.log(t) - 0.02 * t
            if process == "complex":
                # What a first-order chain cannot see: frailty, seasons and time since a change.
                odds += frailty + 0.8 * np.sin(2 * np.pi * t / 12 + phase)
                odds += np.where(ill, 1.2 - 0.4 * lasted, 0.8 * np.exp(-lasted / 3) - 0.5)
        now = rng.random(n) < expit(odds + 0.6 * burden)
        if onset:
            now |= ill
        lasted = np.where(now == ill, lasted + 1, 1)
        states[:, step] = ill = now
    return states


@dataclass(frozen=True)
class _Vocabulary:
    """What every patient of a simulation shares."""

    embeddings: Floats
    levels: Floats
    """Each code's usual log count."""
    effects: Floats
    """How strongly each code follows the condition: 1 for the target code, 0 if uninformative."""

    @classmethod
    def draw(cls, rng: np.random.Generator, n_features: int, n_informative: int) -> Self:
        informative = np.append(0, 1 + rng.choice(n_features - 1, n_informative - 1, replace=False))
        effects = np.zeros(n_features)
        effects[informative] = rng.uniform(0.3, 0.9, n_informative)
        effects[0] = 1
        embeddings = rng.normal(size=(n_features, _TOPICS))
        embeddings[:, 0] += 2 * effects
        levels = rng.normal(-1.2, 0.6, n_features)
        levels[0] = -0.6
        return cls(embeddings / np.sqrt(_TOPICS), levels, effects)


def _draw_counts(
    rng: np.random.Generator,
    vocabulary: _Vocabulary,
    distribution: str,
    states: Bools,
    offsets: Ints,
    burden: Floats,
) -> sparse.csr_array:
    """Return periods by codes. `burden` is each patient's utilization, centred."""
    row_burden = burden[owners(offsets)]
    signal = states + 0.55 * _drift(rng, offsets, 1)[:, 0]
    if distribution == "sparse":
        return _poisson_counts(rng, vocabulary, signal, offsets, row_burden)
    logs = rng.standard_normal((len(states), len(vocabulary.levels)), dtype=np.float32)
    logs *= 0.8
    logs += 0.5 * _drift(rng, offsets, _TOPICS) @ vocabulary.embeddings.T
    if distribution == "log-t":
        logs *= np.sqrt(5 / rng.chisquare(5, (len(states), 1)))
    logs += vocabulary.levels + 0.5 * row_burden[:, None]
    logs += 0.9 * signal[:, None] * vocabulary.effects
    return sparse.csr_array(np.floor(np.exp(np.minimum(logs, 13))), dtype=np.float64)


def _drift(rng: np.random.Generator, offsets: Ints, dimensions: int) -> Floats:
    """Return unit-variance noise: a level for each patient plus an AR(1) process."""
    noise = rng.normal(size=(offsets[-1], dimensions))
    lengths = np.diff(offsets)
    for step in range(1, lengths.max()):
        rows = offsets[:-1][lengths > step] + step
        noise[rows] = _PERSISTENCE * noise[rows - 1] + np.sqrt(1 - _PERSISTENCE**2) * noise[rows]
    return 0.8 * noise + 0.6 * rng.normal(size=(len(lengths), dimensions)).repeat(lengths, axis=0)


def _poisson_counts(
    rng: np.random.Generator, vocabulary: _Vocabulary, signal: Floats, offsets: Ints, burden: Floats
) -> sparse.csr_array:
    """Draw the events themselves, so that the cost does not grow with the number of codes."""
    every = np.arange(len(signal))
    use = np.exp(0.8 * burden)
    usual = every.repeat(rng.poisson(3 * use))
    related = every.repeat(rng.poisson(0.25 * use * np.exp(1.5 * np.minimum(signal, 2))))
    favourite = rng.integers(_TOPICS, size=len(offsets) - 1)[owners(offsets)[usual]]
    anything = rng.integers(_TOPICS, size=len(usual))
    topics = np.where(rng.random(len(usual)) < 0.6, favourite, anything)
    shares = np.exp(2 * vocabulary.levels + 3 * vocabulary.embeddings.T)
    pools = [(usual[topics == topic], shares[topic]) for topic in range(_TOPICS)]
    pools.append((related, vocabulary.effects**2))
    rows = np.concatenate([rows for rows, _ in pools], dtype=np.int32)
    drawn = [rng.choice(len(share), len(rows), p=share / share.sum()) for rows, share in pools]
    codes = np.concatenate(drawn, dtype=np.int32)
    shape = (len(signal), len(vocabulary.levels))
    return sparse.csr_array((np.ones(len(rows)), (rows, codes)), shape=shape)


class SimulatedPhenotypes(NamedTuple):
    """A cohort, with the answers that a real one lacks."""

    periods: Periods
    truth: NDArray[np.int8]
    """The true state of every row of `periods`, labelled or not."""
    embeddings: pd.DataFrame
    """A vector for each feature, indexed by its name."""


def simulate_phenotypes(n_patients: int = 1000, **settings: Any) -> SimulatedPhenotypes:
    """Simulate a cohort in which the condition's true course is known.

    Parameters
    ----------
    n_patients : int, default 1000
        The size of the cohort.
    **settings
        Any of the following.
    n_labelled : int, optional
        Random patients who have every period labelled: 100, or all if there are fewer.
    mean_periods : float, default 25
        The mean length of a record.
    n_features : int, default 150
        The number of codes.
    n_informative : int, optional
        Codes that follow the condition: 20, or all if there are fewer. The first, "target",
        follows it most.
    process : {"correct", "independent", "complex"}
        The states follow SAMGEP's Markov chain, are independent of time and the past, or have
        frailty, seasons and durations.
    distribution : {"lognormal", "log-t", "sparse"}
        The first two (log-t has 5 degrees of freedom) are rounded down to counts. "sparse" gives
        about four Poisson events a period, however many codes there are.
    onset : bool, default False
        Whether the condition never ends.
    random_state : int or numpy.random.Generator, default 0
        Decides the cohort.

    Returns
    -------
    SimulatedPhenotypes
        The `periods`, the `truth` of each of their rows, and the codes' `embeddings`.

    References
    ----------
    Ahuja, Wen, Hong, Xia, Huang and Cai (2022). A semi-supervised adaptive Markov Gaussian
    embedding process (SAMGEP) for prediction of phenotype event times using the electronic health
    record. Scientific Reports 12. The design is theirs; the coefficients are not.

    Examples
    --------
    >>> periods, truth, embeddings = dc.simulate_phenotypes(60, n_labelled=20, n_features=10)
    >>> len(periods), int(periods.labelled.sum()), embeddings.shape
    (60, 20, (10, 10))
    """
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

    `simulate_phenotypes` describes the arguments.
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
    vocabulary = _Vocabulary.draw(rng, n_features, n_informative)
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
        states = _draw_states(rng, process, onset, burden, lengths.max())[patients, steps]
        values = _draw_counts(rng, vocabulary, distribution, states, offsets, burden)
        np.log1p(values.data, out=values.data)
        truth = states.astype(np.int8)
        labels = np.where(labelled[first + patients], truth, np.int8(UNLABELLED))
        ids = pd.RangeIndex(first + 1, first + n + 1, name="id")
        periods = Periods(
            ids, offsets, steps, values, features, labels, utilization, rules, onset=onset
        )
        yield SimulatedPhenotypes(periods, truth, embeddings)
