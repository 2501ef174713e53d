"""Mixtures of chains: a patient's history comes from one of them, drawn by its share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus.data.periods import UNLABELLED
from decursus.phenotypes.chain import Posterior, infer
from decursus.phenotypes.cohort import Cohort, States

# The share and the 2 x 2 blocks of each chain.
Members = list[tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Mixture:
    """The posterior of each chain, without the labels and with them."""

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
        logs = np.array(
            [c.log_likelihood - f.log_likelihood for f, c in zip(free, clamped, strict=True)]
        )
        logs += np.log([[share] for share, _ in members])
        top = logs.max(axis=0)
        odds = np.exp(logs - top)
        total = sum(odds)
        return cls(free, clamped, odds / total, top + np.log(total))

    def posterior(self, cohort: Cohort) -> Posterior:
        """Return the posterior of the whole mixture, given the labels."""
        shares = self.shares[:, cohort.owners]
        # Dividing by the sum taken in the same order keeps a certain state at exactly 1.
        total = sum(shares)
        pairs, *columns = zip(*(chain[:4] for chain in self.clamped), strict=True)
        probability, cumulative, episodes = (
            sum(share * each for share, each in zip(shares, column, strict=True)) / total
            for column in columns
        )
        mixed = sum(np.einsum("n,nab->nab", *each) for each in zip(shares, pairs, strict=True))
        return Posterior(np.asarray(mixed), probability, cumulative, episodes, self.log_likelihood)
