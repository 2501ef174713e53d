"""Shortens the records that are too long to align, whose cost grows with the square."""

import numpy as np

from decursus.pathways.sequences import Sequences

LONGEST = 3000
SPARED = 300


def thinned(sequences: Sequences, spared: int = SPARED) -> Sequences:
    """Keep of a longer record `LONGEST` events, evenly within each type, and some that stand alone.

    These are the first of each type, and the `spared` that come longest after the last of theirs.
    """
    kept = np.ones(len(sequences.times), dtype=bool)
    for long in np.flatnonzero(sequences.lengths > LONGEST):
        rows = np.arange(sequences.offsets[long], sequences.offsets[long + 1])
        rows = rows[np.argsort(sequences.codes[rows], kind="stable")]
        kept[rows] = False
        kept[rows[np.arange(LONGEST) * len(rows) // LONGEST]] = True
        if spared:
            times, first = sequences.times[rows], np.diff(sequences.codes[rows], prepend=-1) != 0
            # As a rounded share of the span, so that the unit of time breaks no tie.
            pauses = (np.diff(times, prepend=0) / (np.ptp(times) or 1.0)).round(9)
            pauses[first] = 0
            kept[rows[first]] = True
            kept[rows[np.argsort(-pauses, kind="stable")[:spared]]] = True
    return sequences.only(kept)
