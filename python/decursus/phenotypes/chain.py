"""Inference in two-state chains. A chain gives each row a 2 x 2 block of log weights.

Blocks are indexed by (previous state, state), and the state before a first row is 0.
"""

from typing import NamedTuple

import numpy as np

from decursus._arrays import Floats, Ints
from decursus._core import markov
from decursus.phenotypes.cohort import States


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


def most_likely_path(pairs: Floats, offsets: Ints) -> States:
    """Return the likeliest history of the chain that has these pair posteriors."""
    # NumPy is slow along an axis of 2.
    cells = pairs.reshape(-1)
    leaving = cells[0::2] + cells[1::2]
    leaving[leaving == 0] = 1
    steps = (cells / leaving.repeat(2)).reshape(pairs.shape)
    with np.errstate(divide="ignore"):
        return markov.best_path(np.log(steps), offsets, np.full(len(pairs), -1, np.int8))
