"""Simulated code counts, given each period's state.

Codes share latent topics, which their embeddings describe. The first topic is the condition's. It
also varies between patients and drifts within them, as rule-out coding does, so that even a
hundred informative codes leave real doubt.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, owners

DISTRIBUTIONS = ("lognormal", "log-t", "sparse")
_TOPICS = 10
_PERSISTENCE = 0.5


@dataclass(frozen=True)
class Vocabulary:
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


def draw_counts(
    rng: np.random.Generator,
    vocabulary: Vocabulary,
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
    rng: np.random.Generator, vocabulary: Vocabulary, signal: Floats, offsets: Ints, burden: Floats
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
