"""Mixtures of chains: a patient's history comes from one of them, drawn by its share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from decursus._arrays import Floats, Ints
from decursus.data.periods import UNLABELLED
from decursus.phenotypes.chain import Posterior, infer
from decursus.phenotypes.cohort import Cohort, States

# The share and the 2 x 2 blocks of each chain.
Members = list[tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Mixture:
    """The posterior of each chain, without the labels and with them, and of the whole."""

    offsets: Ints
    free: list[Posterior]
    clamped: list[Posterior]
    shares: Floats
    """Chains x patients. Labels move a patient's shares towards the chains that expected them."""
    log_likelihood: Floats
    """For each patient, log P(labels | data)."""

    @classmethod
    def infer(cls, members: Members, cohort: Cohort, labels: States) -> Self:
        free = clamped = [infer(blocks, cohort.offsets, cohort.no_labels) for _, blocks in members]
        if (labels != UNLABELLED).any():
            clamped = [infer(blocks, cohort.offsets, labels) for _, blocks in members]
        return cls.of(members, cohort.offsets, free, clamped)

    @classmethod
    def of(
        cls, members: Members, offsets: Ints, free: list[Posterior], clamped: list[Posterior]
    ) -> Self:
        logs = np.array(
            [c.log_likelihood - f.log_likelihood for f, c in zip(free, clamped, strict=True)]
        )
        logs += np.log([[share] for share, _ in members])
        top = logs.max(axis=0)
        odds = np.exp(logs - top)
        total = sum(odds)
        return cls(offsets, free, clamped, odds / total, top + np.log(total))

    @cached_property
    def probability(self) -> Floats:
        return self._mixed([chain.probability for chain in self.clamped])

    @cached_property
    def cumulative_probability(self) -> Floats:
        return self._mixed([chain.cumulative_probability for chain in self.clamped])

    @cached_property
    def expected_episodes(self) -> Floats:
        return self._mixed([chain.expected_episodes for chain in self.clamped])

    @cached_property
    def pairs(self) -> Floats:
        pairs = np.zeros_like(self.clamped[0].pairs)
        for share, chain in zip(self.row_shares, self.clamped, strict=True):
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
