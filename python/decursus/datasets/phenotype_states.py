"""Simulated histories of a condition."""

import numpy as np
from scipy.special import expit

from decursus._arrays import Bools, Floats

PROCESSES = ("independent", "correct", "complex")


def draw_states(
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
