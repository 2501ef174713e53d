"""Forward-backward inference in two-state chains, and in mixtures of them.

Blocks are indexed by (previous state, state), and the state before a first row is 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from decursus._arrays import Floats, Ints, take_runs
from decursus._core import markov
from decursus.data.periods import UNLABELLED
from decursus.phenotypes.panel import Panel, States

# The share and the 2 x 2 blocks of each chain.
Members = list[tuple[float, Floats]]


class Posterior(NamedTuple):
    """What is known of the states, given all of a patient's rows."""

    pairs: Floats
    """Rows x 2 x 2: P(previous state, state)."""
    probability: Floats
    cumulative_probability: Floats
    expected_episodes: Floats
    log_likelihood: Floats
    """For each patient, the log of the summed weight of all paths that agree with the labels."""


def infer(blocks: Floats, offsets: Ints, labels: States) -> Posterior:
    """Return the exact posterior, with each known label fixing its state."""
    return Posterior(*markov.posterior(blocks, offsets, labels))


def tilted(blocks: Floats, tilt: float) -> Floats:
    """Return the blocks with `tilt` added to the log weight of state 1."""
    if not tilt:
        return blocks
    blocks = blocks.copy()
    blocks.reshape(-1)[1::2] += tilt
    return blocks


def recalibrated(members: Members, panel: Panel, change: Floats) -> Members:
    """Return the chains with a factor on their log weights, and three terms added for a site."""
    growth, being, entering, starting = change
    added = np.zeros((len(panel.periods), 2, 2))
    added[:, :, 1] = being
    added[:, 0, 1] += np.where(panel.gaps == 0, starting, entering)
    return [(share, blocks * np.exp(growth) + added) for share, blocks in members]


def next_state(pairs: Floats) -> Floats:
    """Return P(state | previous state) from pair posteriors, in their shape."""
    # NumPy is slow along an axis of 2.
    cells = pairs.reshape(-1)
    leaving = cells[0::2] + cells[1::2]
    leaving[leaving == 0] = 1
    return (cells / leaving.repeat(2)).reshape(pairs.shape)


def most_likely_path(pairs: Floats, offsets: Ints) -> States:
    """Return the likeliest history of the chain that has these pair posteriors."""
    with np.errstate(divide="ignore"):
        steps = np.log(next_state(pairs))
    return markov.best_path(steps, offsets, np.full(len(pairs), UNLABELLED, np.int8))


@dataclass(frozen=True, eq=False)
class MixturePosterior:
    """The posterior of each chain given the labels, and of the whole."""

    offsets: Ints
    chains: list[Posterior]
    shares: Floats
    """Chains x patients. Labels move a patient's shares towards the chains that expected them."""
    log_likelihood: Floats
    """For each patient, log P(labels | data)."""

    @classmethod
    def infer(cls, members: Members, panel: Panel, labels: States) -> Self:
        chains = [infer(blocks, panel.offsets, panel.no_labels) for _, blocks in members]
        logs = np.zeros((len(members), len(panel)))
        # Only the labelled patients need a second pass.
        if len(told := np.unique(panel.owners[labels != UNLABELLED])):
            rows, offsets = take_runs(panel.offsets, told)
            for own, chain, (_, blocks) in zip(logs, chains, members, strict=True):
                *by_row, likelihood = infer(blocks.take(rows, axis=0), offsets, labels[rows])
                own[told] = likelihood - chain.log_likelihood[told]
                for whole, part in zip(chain[:-1], by_row, strict=True):
                    whole[rows] = part
        logs += np.log([[share] for share, _ in members])
        top = logs.max(axis=0)
        odds = np.exp(logs - top)
        total = sum(odds)
        return cls(panel.offsets, chains, odds / total, top + np.log(total))

    @cached_property
    def probability(self) -> Floats:
        return self._mixed([chain.probability for chain in self.chains])

    @cached_property
    def cumulative_probability(self) -> Floats:
        return self._mixed([chain.cumulative_probability for chain in self.chains])

    @cached_property
    def expected_episodes(self) -> Floats:
        return self._mixed([chain.expected_episodes for chain in self.chains])

    @cached_property
    def pairs(self) -> Floats:
        pairs = np.zeros_like(self.chains[0].pairs)
        for share, chain in zip(self.row_shares, self.chains, strict=True):
            pairs += np.einsum("n,nab->nab", share, chain.pairs)
        return pairs

    @cached_property
    def row_shares(self) -> Floats:
        return self.shares.repeat(np.diff(self.offsets), axis=1)

    def _mixed(self, columns: list[Floats]) -> Floats:
        # Dividing by the sum taken in the same order keeps a certain state at exactly 1.
        mixed, total = np.zeros((2, len(columns[0])))
        for share, column in zip(self.row_shares, columns, strict=True):
            mixed += share * column
            total += share
        return mixed / total
