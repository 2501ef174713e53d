"""A cohort by type of event: who has it, how often, and in what order."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decursus._arrays import Floats, Ints, offsets_of, owners
from decursus.data.events import Events
from decursus.data.ordering import stable_order

_BLOCK_PATIENTS = 2048


class Occurrences(NamedTuple):
    """One type, with an entry for each patient who has it. Rows are those of the cohort."""

    name: str
    patients: Ints
    counts: Ints
    first_rows: Ints
    last_rows: Ints


def occurrences(cohort: Events, least_patients: int) -> Iterator[Occurrences]:
    """Yield the types that enough patients have."""
    order, patient_of = stable_order(cohort.codes), owners(cohort.offsets)
    cuts = offsets_of(np.bincount(cohort.codes, minlength=len(cohort.types)))
    for code in np.flatnonzero(np.diff(cuts) >= least_patients):
        rows = order[cuts[code] : cuts[code + 1]]
        patients = patient_of[rows]
        runs = np.flatnonzero(np.diff(patients, prepend=-1, append=-1))
        if len(runs) > least_patients:
            starts, name = runs[:-1], cohort.types[code]
            yield Occurrences(
                name, patients[starts], np.diff(runs), rows[starts], rows[runs[1:] - 1]
            )


def precedence(
    cohort: Events, types: Sequence[Occurrences], patients: Ints, cuts: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    """Sum, by [power, a, b, group], those whose first a precedes their first b, and with both.

    The powers are those of the weights, from 0 to 2. Group `g` is `patients[cuts[g]:cuts[g + 1]]`.
    Events at one time are in no order.
    """
    moments = offsets_of(cohort.times[1:] != cohort.times[:-1])
    firsts = np.full((len(types), len(cohort)), np.nan, dtype=np.float32)
    for row, each in zip(firsts, types, strict=True):
        row[each.patients] = moments[each.first_rows] - moments[cohort.offsets[each.patients]]
    before, both = np.zeros((2, 3, len(types), len(types), len(cuts) - 1))
    for group, (start, stop) in enumerate(pairwise(cuts)):
        for at in range(start, stop, _BLOCK_PATIENTS):
            chosen = patients[at : min(at + _BLOCK_PATIENTS, stop)]
            block = firsts.take(chosen, axis=1)
            own = weights[chosen].astype(np.float32)
            powers = np.array([np.ones_like(own), own, own**2])
            earlier = (block[:, None] < block).astype(np.float32).reshape(-1, len(own))
            before[..., group] += (powers @ earlier.T).reshape(before.shape[:-1])
            present = np.isfinite(block).astype(np.float32)
            both[..., group] += (present * powers[:, None]) @ present.T
    return before, both
