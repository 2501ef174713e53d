"""The canonical order of rows: by patient, then time, then the tie order of their types."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, Floats, Ints, offsets_of, owners

_BLOCK = 1 << 15
_LOW = (1 << 32) - 1


def stable_order(keys: NDArray[Any]) -> Ints:
    """Return the stable sorting order of keys below 2**31. Faster than argsort, being in place."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= _LOW
    return packed


def follows(offsets: Ints) -> Bools:
    """Return, for each row but the first, whether it has the same patient as the row before."""
    same = np.ones(offsets[-1] + 1, dtype=bool)
    same[offsets] = False
    return same[1:-1]


def patient_blocks(offsets: Ints) -> list[tuple[slice, slice, Ints]]:
    """Cut a cohort into pieces that fit the cache: their patients, rows and own offsets."""
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK)).tolist()
    return [
        (slice(a, b), slice(offsets[a], offsets[b]), offsets[a : b + 1] - offsets[a])
        for a, b in pairwise(sorted({0, *cuts, len(offsets) - 1}))
    ]


def sort_rows(
    count: int, patients: NDArray[Any], columns: dict[str, Any]
) -> tuple[Ints, dict[str, Any]]:
    """Return the offsets, and copies of the columns in order of patient and of their "times"."""
    offsets = offsets_of(np.bincount(patients, minlength=count))
    if (patients[1:] < patients[:-1]).any():
        order = stable_order(patients)
        columns = {name: column[order] for name, column in columns.items()}
    else:
        columns = {name: column.copy() for name, column in columns.items()}
    times = columns["times"]
    plain = times.view(np.int64) if times.dtype.kind == "M" else times
    for _, rows, local in patient_blocks(offsets):
        block = plain[rows]
        if ((block[1:] < block[:-1]) & follows(local)).any():
            order = np.argsort(block)
            order = order[stable_order(owners(local)[order])]
            for column in columns.values():
                column[rows] = column[rows][order]
    return offsets, columns


def sort_ties(offsets: Ints, codes: Codes, times: Floats, others: Sequence[Floats]) -> None:
    """Sort the rows that a patient has at one time by code and then by the others, in place."""
    for _, rows, local in patient_blocks(offsets):
        block, when = codes[rows], times[rows]
        tied = (when[1:] == when[:-1]) & follows(local)
        if not others:
            if (tied & (block[1:] < block[:-1])).any():
                block[:] = np.sort(offsets_of(~tied) << 32 | block) & _LOW
        elif tied.any():
            keys = offsets_of(~tied) << 32 | block
            order = np.argsort(keys, kind="stable")
            same = np.diff(keys[order]) == 0
            repeats = np.flatnonzero(np.append(same, False) | np.append(False, same))
            at = order[repeats]
            order[repeats] = at[np.lexsort([*(each[rows][at] for each in others), keys[at]])]
            block[:] = block[order]
            for column in others:
                column[rows] = column[rows][order]


def rank_types(offsets: Ints, codes: Codes, times: Floats, types: Sequence[str]) -> list[int]:
    """Return the codes in tie order: by mean time, then frequency. Names count last of all."""
    wide = codes.astype(np.intp)  # Or each count would widen them again.
    counts = np.bincount(wide, minlength=len(types))
    scale = max(times.max(initial=0), -times.min(initial=0)) or 1.0

    def mean(values: NDArray[Any], unit: float) -> list[float]:
        # Rounded, so that float noise, which changes with the time unit, decides nothing.
        sums = np.bincount(wide, values, len(types))
        return np.round(sums / unit / np.maximum(counts, 1), 10).tolist()

    keys = [mean(times, scale), (-counts).tolist()]
    if len(set(zip(*keys, strict=True))) < len(types):
        lengths = np.diff(offsets)
        keys += [mean((times / scale) ** 2, 1), mean(np.repeat(lengths, lengths), 1)]
    return [key[-1] for key in sorted(zip(*keys, types, range(len(types)), strict=True))]
