"""The sparse table of periods by features, handled without ever holding it twice."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, take_runs
from decursus.errors import InputError

_BLOCK = 1 << 20


def stack_rows(pieces: list[sparse.csr_array], order: Ints | None = None) -> sparse.csr_array:
    """Return the pieces' rows, in `order` if given. Empties the list, to free each piece."""
    lengths = np.concatenate([np.diff(piece.indptr) for piece in pieces])
    shape = (len(lengths), pieces[0].shape[1])
    indptr = offsets_of(lengths if order is None else lengths[order])
    places = None if order is None else np.argsort(order)
    kind = np.int32 if indptr[-1] < 2**31 else np.int64
    data, indices, stop = np.empty(indptr[-1]), np.empty(indptr[-1], kind), len(lengths)
    while pieces:
        piece = pieces.pop()
        start = stop - piece.shape[0]
        at: slice | Ints = slice(indptr[start], indptr[stop])
        if places is not None:
            at, _ = take_runs(indptr, places[start:stop])
        data[at], indices[at], stop = piece.data, piece.indices, start
    return sparse.csr_array((data, indices, indptr.astype(kind)), shape=shape)


def find_counts(values: sparse.csr_array) -> Bools:
    """Return which features hold only whole numbers that are not negative."""
    counts = np.ones(values.shape[1], dtype=bool)
    for data, features in _blocks(values):
        counts[features[(data < 0) | (np.floor(data) < data)]] = False
    return counts


def log_counts(values: sparse.csr_array, chosen: Bools, names: Sequence[str]) -> None:
    """Replace the chosen features by log(1 + count), in place."""
    for data, features in _blocks(values):
        within = chosen[features]
        if (negative := within & (data < 0)).any():
            raise InputError(
                f"The feature {names[features[negative][0]]!r} has negative values, but was a "
                "count when the model was fitted. Give it as a count."
            )
        np.log1p(data, out=data, where=within)


def unlog_counts(values: sparse.csr_array, chosen: Bools) -> None:
    """Undo `log_counts`, in place."""
    for data, features in _blocks(values):
        within = chosen[features]
        data[within] = np.expm1(data[within]).round(7)


def recorded_per_period(values: sparse.csr_array, offsets: Ints) -> Floats:
    """Return each patient's mean number of features in a period that are not 0 or missing."""
    ends = values.indptr[offsets]
    missing = np.searchsorted(np.flatnonzero(np.isnan(values.data)), ends)
    return np.diff(ends - missing) / np.diff(offsets)


def _blocks(values: sparse.csr_array) -> Iterator[tuple[Floats, Ints]]:
    for start in range(0, values.nnz, _BLOCK):
        yield values.data[start : start + _BLOCK], values.indices[start : start + _BLOCK]
