"""The methods that need every pair's distance: trees and k-medoids."""

import math

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from decursus._arrays import Floats, Ints
from decursus._core import dtw
from decursus._parallel import run_blocks
from decursus.pathways.assign import NearestCentre, silhouettes
from decursus.pathways.distance import condensed, require_finite, require_memory
from decursus.pathways.matching import Group
from decursus.pathways.methods.base import Labelling, Settings, without_empty_clusters
from decursus.pathways.methods.method import Method
from decursus.pathways.views import View

_MERGE_STEPS = 10
_BLOCK_CELLS = 30_000_000


def link(distances: Floats, weights: Floats, method: str) -> Floats:
    """Return the tree of members that stand for `weights` patients. May overwrite `distances`."""
    if method in ("single", "complete") or (weights == 1).all():
        return hierarchy.linkage(distances, method)
    merges = dtw.linkage(distances, weights, method == "ward")  # SciPy takes no weights.
    return _numbered(sorted(merges, key=lambda merge: merge[2]))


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


class Tree(Method):
    """HierAsTiSeq (`hierarchical`), or one of the usual linkages."""

    def __init__(self, group: Group, settings: Settings) -> None:
        super().__init__(group, settings)
        own = settings.method == "hierarchical"
        # SciPy works on a copy.
        distances = _all_distances(group, settings, copies=1 if own else 2)
        if len(group) == 1:
            self.tree = np.empty((0, 4))
        elif own:
            self.tree = _merge_and_average(group, distances)
        else:
            self.tree = link(distances, group.weights, settings.method)

    def labelling(self, n_clusters: int) -> Labelling:
        """Cut the tree."""
        return self._measured(self.labels(n_clusters))

    def labels(self, n_clusters: int) -> Ints:
        """Return only the clusters."""
        return cut(self.tree, n_clusters)


class Medoids(Method):
    """K-medoids, by FasterPAM."""

    def __init__(self, group: Group, settings: Settings) -> None:
        super().__init__(group, settings)
        self.costs = squareform(_all_distances(group, settings, copies=3), checks=False)
        self.costs *= group.weights[:, None]

    def labelling(self, n_clusters: int) -> Labelling:
        """Return the restart with the least total distance."""
        from kmedoids import fasterpam

        group, settings = self.group, self.settings
        seeds = np.random.default_rng(settings.seed).integers(2**31, size=settings.n_init).tolist()
        runs = run_blocks(
            lambda seed: fasterpam(self.costs, n_clusters, random_state=seed, n_cpu=1),
            seeds,
            settings.n_jobs,
            "K-medoids restarts",
        )
        medoids = np.sort(min(runs, key=lambda run: run.loss).medoids).astype(np.int64)
        distances = self.costs[:, medoids] / group.weights[:, None]
        labels = without_empty_clusters(distances.argmin(axis=1), distances.min(axis=1), n_clusters)
        view = View("both", group.metric)
        rule = NearestCentre(group.metric, group.sequences.take(medoids))
        kept, clarity = rule if settings.keep_medoids else None, silhouettes(distances, labels)
        return Labelling(labels, -distances, (view,), view, kept, silhouettes=clarity)


def _all_distances(group: Group, settings: Settings, copies: int) -> Floats:
    purpose = f"Method {settings.method!r} on {len(group):,} distinct pathways"
    require_memory(copies * math.comb(len(group), 2), purpose)
    return require_finite(condensed(group.metric.compiled(), group.sequences, settings.n_jobs))


def _merge_and_average(group: Group, distances: Floats) -> Floats:
    sequences = group.sequences
    merging = dtw.Hierarchy(
        group.metric.compiled(), sequences.compiled, group.weights, distances, _MERGE_STEPS
    )
    size = max(int(_BLOCK_CELLS / (len(sequences.times) ** 2 / len(group) + len(group))), 1)
    blocks = np.diff([*range(0, len(group) - 1, size), len(group) - 1]).tolist()
    tree = np.concatenate(list(run_blocks(merging.merge, blocks, 1, "Merging")))
    require_finite(tree[:, 2])
    return tree
