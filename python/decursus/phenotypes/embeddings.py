"""Vectors for the features: from the user, or from which features occur near each other in time."""

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from decursus._arrays import Floats, Ints
from decursus._wording import listed
from decursus.errors import InputError
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.training import Background

# Only the commonest features serve as context, which bounds every square matrix.
_MOST_CONTEXTS = 1000
_CELLS_PER_BLOCK = 1_000_000


def match_embeddings(embeddings: pd.DataFrame, names: tuple[str, ...]) -> Floats:
    """Return the user's vector for each feature, or zeros. Features may be rows or columns."""
    if not isinstance(embeddings, pd.DataFrame):
        raise InputError("embeddings must be a frame with a row for each feature, indexed by name.")
    embeddings = embeddings.rename(index=str, columns=str)
    if embeddings.columns.isin(names).sum() > embeddings.index.isin(names).sum():
        embeddings = embeddings.T
    embeddings = embeddings[embeddings.index.isin(names)]
    if len(twice := embeddings.index[embeddings.index.duplicated()].unique()):
        names_twice = listed(twice, quoted=True)
        raise InputError(f"The embeddings have several rows for {names_twice}. Keep one each.")
    if embeddings.empty:
        raise InputError(
            f"The embeddings have none of the features ({listed(names, quoted=True)}). "
            "Name them as the data does, or give no embeddings and have them learned."
        )
    numbers = embeddings.apply(pd.to_numeric, errors="coerce")
    vectors = numbers.reindex(list(names), fill_value=0).to_numpy(np.float64)
    if (bad := ~np.isfinite(vectors).all(axis=1)).any():
        raise InputError(
            f"The embedding of {listed(np.array(names)[bad], quoted=True)} has a blank or a "
            "value that is not a number. Keep the feature names in the index, and only numbers "
            "in the columns."
        )
    if not vectors.any():
        raise InputError(
            "The embeddings hold no number but 0. Leave them out to have them learned."
        )
    return vectors


def learn_embeddings(background: Background, dimensions: int) -> Floats:
    """Return unit vectors from the SVD of the features' positive pointwise mutual information."""
    sample = background.sample
    if len(background.means) <= dimensions:
        return np.eye(len(background.means))
    present = sample.values.copy()
    # A measurement has a value in every period, so it counts as occurring where it is high or, if
    # it is never above 0, low.
    signs = np.where(present.max(axis=0).toarray().ravel() > 0, 1, -1)[present.indices]
    present.data = (signs * (present.data - background.means[present.indices]) > 0) * 1.0
    present.eliminate_zeros()
    near = (_windows(sample) @ present).sign()
    occurrences = near.sum(axis=0)
    contexts = _commonest(occurrences)
    together = _cross(near, near[:, contexts]).tocoo()
    expected = occurrences[together.row] * occurrences[contexts][together.col] / near.shape[0]
    # The added count keeps one chance meeting of two rare codes from looking strong.
    together.data = np.maximum(np.log((together.data + 1) / (expected + 1)), 0)
    information = together.tocsr()
    squares, axes = _leading(_cross(information, information).toarray(), dimensions)
    vectors = information @ axes / np.maximum(squares, 1e-12) ** 0.25
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def shared_directions(background: Background, scales: Floats, count: int) -> Floats:
    """Return the orthonormal directions in which features times `scales` most vary together.

    A condition drives many features, for more than one period, so these are the leading axes of the
    covariance within and between neighbouring periods, without each feature's own variance.
    An axis that chance could explain comes back as zeros.
    """
    sample = background.sample
    stored = np.bincount(sample.values.indices, minlength=len(scales))
    chosen = _commonest(stored * (scales > 0))
    windows = _windows(sample)
    sums, sizes = windows @ sample.values[:, chosen], windows.sum(axis=1)
    means = background.means[chosen]
    shift = np.outer(sums.T @ sizes - means * (sizes @ sizes) / 2, means)
    covariance = (_cross(sums, sums).toarray() - shift - shift.T) / sizes.sum()
    covariance -= np.diag(background.deviations[chosen] ** 2)
    strengths, axes = _leading(covariance * np.outer(scales[chosen], scales[chosen]), count)
    directions = np.zeros((len(scales), axes.shape[1]))
    # Independent features give eigenvalues of up to about two thirds of this, by chance.
    chance = 3 * np.sqrt(
        ((scales * background.deviations)[chosen] ** 4).sum() / len(sample.periods)
    )
    directions[chosen] = axes * (strengths > chance)
    return directions


def _windows(panel: Panel) -> sparse.csr_array:
    """Return the matrix that sums neighbouring rows. Each row falls in two windows."""
    rows = np.arange(len(panel.periods))
    windows = np.append(rows + panel.owners, rows + panel.owners + 1)
    return sparse.csr_array((np.ones(len(windows)), (windows, np.tile(rows, 2))))


def _commonest(counts: Floats | Ints) -> Ints:
    return np.sort(
        np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, _MOST_CONTEXTS)]
    )


def _cross(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Return `left.T @ right`, in dense blocks where BLAS is the faster."""
    rows, columns = left.shape
    if left.nnz < 0.03 * rows * columns:
        return (left.T @ right).tocsr()
    step = max(_CELLS_PER_BLOCK // columns, 1)
    blocks = (slice(start, start + step) for start in range(0, rows, step))
    return sparse.csr_array(sum(left[at].toarray().T @ right[at].toarray() for at in blocks))


def _leading(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    size = len(matrix)
    return linalg.eigh(matrix, subset_by_index=(max(size - count, 0), size - 1))
