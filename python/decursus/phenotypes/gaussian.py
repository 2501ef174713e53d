"""The paper's Markov Gaussian process, on any linear projection of the features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from decursus._arrays import Floats
from decursus.phenotypes.chain import infer, tilted
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.conditional import fit_conditional
from decursus.phenotypes.emissions import Emissions
from decursus.phenotypes.mixture import Members
from decursus.phenotypes.transitions import Transitions, vague_posterior

_STEPS_FOR_PARTIAL_LABELS = 5


@dataclass(frozen=True, eq=False)
class GaussianChain:
    """A generative model of the states and of `points`: features times a projection."""

    transitions: Transitions
    emissions: Emissions
    trust: float = 1.0
    """The power that the emission densities are raised to."""
    tilt: float = 0.0
    """Added to the log weight of state 1."""

    @classmethod
    def maximise(
        cls,
        cohort: Cohort,
        design: Floats,
        points: Floats,
        pairs: Floats,
        onset: bool,
        precision: float,
    ) -> Self:
        """Take an M step. `precision` shrinks the H and time terms."""
        return cls(
            Transitions.fit(cohort, design, pairs, onset, 1 + precision / 100),
            Emissions.fit(cohort, design, points, pairs, precision),
        )

    @classmethod
    def fit(
        cls, cohort: Cohort, design: Floats, points: Floats, onset: bool, precision: float
    ) -> Self:
        """Fit to labelled patients. EM fills in the periods that their labels leave open."""
        pairs = vague_posterior(cohort, design, onset).pairs
        chain = cls.maximise(cohort, design, points, pairs, onset, precision)
        for _ in range(0 if cohort.known.all() else _STEPS_FOR_PARTIAL_LABELS):
            chain = chain.after_em_step(cohort, design, points, precision)
        return chain

    def after_em_step(
        self, everyone: Cohort, design: Floats, points: Floats, precision: float
    ) -> Self:
        """Return the chain refitted to the labels that it imputes, and to those that are known."""
        pairs = infer(
            self.blocks(everyone, design, points), everyone.offsets, everyone.labels
        ).pairs
        chain = self.maximise(everyone, design, points, pairs, self.transitions.onset, precision)
        return chain.damped(self.emissions.damping)

    def damped(self, r: float) -> Self:
        return replace(self, emissions=replace(self.emissions, damping=r))

    def calibrated(self, cohort: Cohort, design: Floats, points: Floats) -> Self:
        """Return the chain with the trust and tilt that best predict the labels."""
        evidence = self.emissions.blocks(cohort, design, points)
        evidence -= evidence[:, :1, :1].copy()
        base = self.transitions.blocks(cohort, design)
        trust, tilt = fit_conditional(
            cohort,
            lambda at: [(1.0, tilted(base + at[0] * evidence, at[1]))],
            lambda pairs: np.array([np.vdot(pairs, evidence), pairs[:, :, 1].sum()]),
            center=np.array([1.0, 0]),
            spread=np.array([0.3, 1]),
            sizes=np.ones(2),
        )
        return replace(self, trust=float(trust), tilt=float(tilt))

    def blocks(self, cohort: Cohort, design: Floats, points: Floats) -> Floats:
        blocks = self.emissions.blocks(cohort, design, points)
        if self.trust != 1:
            blocks *= self.trust
        blocks += self.transitions.blocks(cohort, design)
        return tilted(blocks, self.tilt)

    def members(self, cohort: Cohort, design: Floats, points: Floats) -> Members:
        return [(1.0, self.blocks(cohort, design, points))]
