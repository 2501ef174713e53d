"""A time scale taken from the data."""

import numpy as np

from decursus._arrays import Floats, Ints, owners
from decursus.pathways.quantiles import weighted_quantile
from decursus.pathways.sequences import Sequences

_PAIRS = 1000
_FEWEST_PAIRS = 200
_EVENTS = 40_000


def typical_time_scale(sequences: Sequences, weights: Floats | None = None) -> float:
    """Return twice the median non-zero delay to the nearest event of a type in another patient.

    Each sampled pair of patients counts the same, so that a few long records do not set the
    scale. Where no such delay exists, the delays within patients serve.
    """
    sequences = sequences.likeliest()
    pairs = _sample_pairs(sequences, weights)
    delays, pair = _delays_to_nearest(sequences.take(pairs.ravel()))
    if len(delays):
        shares = 1 / np.bincount(pair)[pair]
        return 2 * weighted_quantile(delays, shares, 0.5)
    gaps = np.diff(sequences.times)[np.diff(owners(sequences.offsets)) == 0]
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


def _sample_pairs(sequences: Sequences, weights: Floats | None) -> Ints:
    count = len(sequences)
    wanted = int(np.clip(_EVENTS * count / max(2 * len(sequences.times), 1), _FEWEST_PAIRS, _PAIRS))
    if count * (count - 1) // 2 <= wanted:
        return np.column_stack(np.triu_indices(count, 1))
    chances = None if weights is None else weights / weights.sum()
    return np.random.default_rng(0).choice(count, (wanted, 2), p=chances)


def _delays_to_nearest(paired: Sequences) -> tuple[Floats, Ints]:
    """Return the non-zero delays between sequences 2p and 2p + 1, and each one's p."""
    pair, side = np.divmod(owners(paired.offsets), 2)
    group = pair * paired.n_types + paired.codes
    order = np.lexsort((paired.times, group))
    group, side, times = group[order], side[order], paired.times[order]
    # In this order, the nearest events of the other side border the run that an event is in.
    run = np.cumsum(np.diff(side, prepend=side[:1]) != 0)
    starts = np.searchsorted(run, np.arange(len(run) + 1))
    delays = np.full(len(times), np.inf)
    for neighbour in (starts[run] - 1, starts[run + 1]):
        at = np.clip(neighbour, 0, len(times) - 1)
        exists = (at == neighbour) & (group[at] == group)
        delays = np.where(exists, np.minimum(delays, np.abs(times[at] - times)), delays)
    # Delays at the level of rounding are zero: 0.1 + 0.2 against 0.3.
    kept = np.isfinite(delays) & (delays > 1e-13 * np.abs(times))
    return delays[kept], pair[order][kept]
