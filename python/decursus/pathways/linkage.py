"""Trees in SciPy's linkage format: growing them from weighted members, and cutting them."""

import numpy as np
from scipy.cluster import hierarchy

from decursus._arrays import Floats, Ints


def link(distances: Floats, weights: Floats, method: str) -> Floats:
    """Return the tree of members that stand for `weights` patients. May overwrite `distances`."""
    if method in ("single", "complete") or (weights == 1).all():
        return hierarchy.linkage(distances, method)
    return _numbered(_weighted_merges(distances, weights.copy(), method == "ward"))


def cut(tree: Floats, n_clusters: int) -> Ints:
    """Return the clusters left when the last merges are undone.

    Unlike a cut at a height, this works where a merge is lower than the one before it.
    """
    leaves = len(tree) + 1
    root = np.arange(2 * leaves - 1)
    made = leaves - n_clusters
    root[tree[:made, :2].astype(np.int64)] = leaves + np.arange(made)[:, None]
    while ((above := root[root]) != root).any():
        root = above
    return np.unique(root[:leaves], return_inverse=True)[1]


def for_patients(tree: Floats, which: Ints) -> Floats:
    """Turn a tree of distinct sequences into one of patients: copies merge first, at height 0."""
    first = np.unique(which, return_index=True)[1]
    copies = np.flatnonzero(first[which] != np.arange(len(which))).tolist()
    merges = [(first[which[copy]], copy, 0.0) for copy in copies]
    member = first.tolist()
    for a, b, height, _ in tree.tolist():
        merges.append((member[int(a)], member[int(b)], height))
        member.append(member[int(a)])
    return _numbered(merges)


def _numbered(merges: list[tuple[int, int, float]]) -> Floats:
    """Return the linkage matrix of merges that name each cluster by any of its leaves."""
    leaves = len(merges) + 1
    sets = hierarchy.DisjointSet(range(leaves))
    node = list(range(leaves))
    rows: list[tuple[float, ...]] = []
    for a, b, height in merges:
        joined = sorted((node[sets[a]], node[sets[b]]))
        sets.merge(a, b)
        node[sets[a]] = leaves + len(rows)
        rows.append((*joined, height, sets.subset_size(a)))
    return np.array(rows, dtype=np.float64).reshape(-1, 4)


def _weighted_merges(
    distances: Floats, weights: Floats, ward: bool
) -> list[tuple[int, int, float]]:
    """Nearest-neighbour chains with Lance-Williams updates, since SciPy takes no weights."""
    alive = np.arange(len(weights))
    starts = alive * (2 * len(alive) - alive - 3) // 2 - 1
    if ward:
        for a in alive[:-1]:
            row, later = distances[starts[a] + a + 1 : starts[a] + len(alive)], weights[a + 1 :]
            row *= row * 2 * weights[a] * later / (weights[a] + later)

    def cells(member: int, others: Ints) -> Ints:
        return np.where(others < member, starts[others] + member, starts[member] + others)

    merges, chain = [], [0]
    while len(alive) > 1:
        a = chain[-1] if chain else int(alive[0])
        chain = chain or [a]
        others = alive[alive != a]
        from_a = distances[cells(a, others)]
        nearest = int(from_a.argmin())
        # Going back wins a tie, or the chain could run in a circle.
        if len(chain) == 1 or from_a[nearest] < from_a[others.searchsorted(chain[-2])]:
            chain.append(int(others[nearest]))
            continue
        b, height = chain[-2], float(from_a[nearest])
        del chain[-2:]
        alive, rest = others, others != b
        others, from_a = others[rest], from_a[rest]
        of_b, extra = cells(b, others), weights[others] * ward
        pooled = (weights[a] + extra) * from_a + (weights[b] + extra) * distances[of_b]
        distances[of_b] = (pooled - extra * height) / (weights[a] + weights[b] + extra)
        weights[b] += weights[a]
        merges.append((a, b, max(height, 0) ** 0.5 if ward else height))
    return sorted(merges, key=lambda merge: merge[2])
