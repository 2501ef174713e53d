"""A time scale taken from the data."""

import numpy as np

from decursus._arrays import Floats, Ints, offsets_of, owners
from decursus.pathways.quantiles import weighted_quantile
from decursus.pathways.sequences import Sequences

_PAIRS = 1000
_FEWEST_PAIRS = 200
_EVENTS = 40_000
_MOST_PER_PATIENT = 500


def typical_time_scale(sequences: Sequences, weights: Floats | None = None) -> float:
    """Return twice the median non-zero delay to the nearest event of a type in another patient.

    Each sampled pair of patients counts the same, so that a few long records do not set the
    scale. Where no such delay exists, the delays within patients serve.
    """
    sequences = sequences.likeliest()
    delays, pair = _delays_to_nearest(sequences, _sample_pairs(sequences, weights))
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


def _delays_to_nearest(sequences: Sequences, pairs: Ints) -> tuple[Floats, Ints]:
    """Return the non-zero delays within each pair, both ways, and the pair of each."""
    patients, askers = np.unique(pairs.ravel(), return_inverse=True)
    sampled = sequences.take(patients)
    # Keys rise with the patient, then the type, then the time.
    moments, moment = np.unique(sampled.times, return_inverse=True)
    keys = np.sort(
        (owners(sampled.offsets) * sampled.n_types + sampled.codes) * len(moments) + moment
    )
    runs, moment = np.divmod(keys, len(moments))

    # A long record is looked up by evenly spaced events.
    lengths = sampled.lengths[askers]
    asked = offsets_of(np.minimum(lengths, _MOST_PER_PATIENT))
    side = owners(asked)
    place = (np.arange(len(side)) - asked[side]) * lengths[side] // np.diff(asked)[side]
    rows = sampled.offsets[askers[side]] + place
    run, times = (
        runs[rows] + (askers[side ^ 1] - askers[side]) * sampled.n_types,
        moments[moment[rows]],
    )
    after = np.searchsorted(keys, run * len(moments) + moment[rows])
    delays = np.full(len(rows), np.inf)
    for at in (np.maximum(after - 1, 0), np.minimum(after, len(keys) - 1)):
        np.minimum(delays, np.abs(moments[moment[at]] - times), out=delays, where=runs[at] == run)
    # Delays at the level of rounding are zero: 0.1 + 0.2 against 0.3.
    kept = np.isfinite(delays) & (delays > 1e-13 * np.abs(times))
    return delays[kept], side[kept] // 2
