"""Silver labels: who probably had the condition when, to judge by its own codes alone."""

from dataclasses import replace

import numpy as np

from decursus._arrays import Floats, Ints, owners
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.code_matching import Patterns, are_named, as_patterns
from decursus.errors import InputError
from decursus.phenotypes import priors
from decursus.phenotypes.inference import infer
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.training import Background

_ROWS = 15_000
_EM_STEPS = 20


def anchor_columns(background: Background, anchor: Patterns) -> Ints:
    """Return the anchor's features that vary, or refuse an anchor that has none."""
    columns = np.flatnonzero(are_named(background.features.names, anchor))
    named = ", ".join(f"'{pattern}'" for pattern in as_patterns(anchor))
    if not len(columns):
        raise InputError(
            f"The anchor {named} is not a feature of 5 patients or more. Name one of those, "
            "or end a code with * to match a prefix."
        )
    if not len(columns := columns[background.deviations[columns] > 0]):
        raise InputError(f"The anchor {named} never varies. Name another feature.")
    return columns


def silver_panel(background: Background, anchor: Ints) -> Panel | None:
    """Return some patients with silver labels, and with the anchor hidden in some of their rows.

    A model that could always see the anchor would copy it, and learn nothing from other features.
    It is None if fewer than 5 patients would have either label.
    """
    sample = background.sample.head(_ROWS)
    assert sample.recorded is not None
    counts = _counts(background, sample, anchor)
    others = ~background.features.measured
    others[anchor] = False
    exposure = (sample.recorded > 0) @ others.astype(np.float64) + 0.5
    probability = _poisson_chain(sample, counts, exposure / exposure.mean(), background.onset)
    labels = (probability > 0.5).astype(np.int8)
    if min(len(np.unique(sample.owners[labels == state])) for state in (0, 1)) < SMALLEST_SHOWN:
        return None
    hidden = np.random.default_rng(0).random(len(counts)) < priors.ANCHOR_HIDDEN
    values, recorded = sample.values.copy(), sample.recorded.copy()
    codes = anchor[~background.features.measured[anchor]]
    for table in values, recorded:
        table.data[np.isin(table.indices % len(others), codes) & hidden[owners(table.indptr)]] = 0
        table.eliminate_zeros()
    weights = np.ones(len(sample))
    return replace(sample, values=values, recorded=recorded, labels=labels, weights=weights)


def _counts(background: Background, sample: Panel, anchor: Ints) -> Floats:
    """Return each row's count of the anchor. A measurement counts once where it is high."""
    assert sample.recorded is not None
    values = np.nan_to_num(sample.recorded[:, anchor].toarray())
    logged = background.features.logged[anchor]
    excess = (values - background.features.fills[anchor]) * (values != 0)
    high = excess > np.sqrt((excess**2).sum(axis=0) / (values != 0).sum(axis=0).clip(1))
    counts = np.where(logged, np.expm1(values * logged), values > 0)
    counts = np.where(background.features.measured[anchor], high, counts)
    return counts.sum(axis=1).clip(0, priors.ANCHOR_CAP)


def _poisson_chain(sample: Panel, counts: Floats, exposure: Floats, onset: bool) -> Floats:
    """Return P(state 1) in a two-state hidden Markov model of the counts, fitted by EM."""
    first = sample.gaps == 0
    rates = np.array([0.2, 3]) * max(counts.mean(), 1e-6)
    start, steps = np.array([0.8, 0.2]), np.array([[0.95, 0.05], [0.2, 0.8]])
    for _ in range(_EM_STEPS):
        blocks = np.tile(np.log(steps), (len(counts), 1, 1))
        blocks[first, 0] = np.log(start)
        if onset:
            blocks[:, 1] = -np.inf, 0
        blocks += (counts[:, None] * np.log(rates) - exposure[:, None] * rates)[:, None]
        pairs = infer(blocks, sample.offsets, sample.no_labels).pairs
        states = pairs.sum(axis=1)
        rates = (counts @ states + 0.01) / (exposure @ states + 1)
        start, steps = states[first].sum(axis=0) + 0.5, pairs[~first].sum(axis=0) + 0.5
        start, steps = start / start.sum(), steps / steps.sum(axis=1, keepdims=True)
    return states[:, 1]
