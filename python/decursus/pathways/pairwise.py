"""The methods that need every pair's distance: trees and k-medoids."""

import math

import numpy as np
from scipy.spatial.distance import squareform

from decursus._arrays import Floats
from decursus._core import dtw
from decursus._parallel import run_blocks
from decursus.pathways import linkage, matrices
from decursus.pathways.matching import Group
from decursus.pathways.metric import require_finite
from decursus.pathways.partition import Method, Partition, without_empty_clusters
from decursus.pathways.rules import NearestRule, silhouettes
from decursus.pathways.separation import silhouettes_of_means
from decursus.pathways.settings import Settings
from decursus.pathways.views import View

_MERGE_STEPS = 10
_BLOCK_CELLS = 30_000_000
_COMPARED = 32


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
            self.tree = linkage.link(distances, group.weights, settings.method)

    def partition(self, n_clusters: int) -> Partition:
        """Cut the tree."""
        labels, view = linkage.cut(self.tree, n_clusters), View("both", self.group.metric)
        # Merging overwrote the matrix, so each cluster is measured through a sample.
        rng, metric = np.random.default_rng(self.settings.seed), self.group.metric.compiled()
        means = np.empty((len(labels), n_clusters))
        for cluster in range(n_clusters):
            sample = self.group.take(np.flatnonzero(labels == cluster)).sample(_COMPARED, rng)
            distances = matrices.rectangular(metric, self.group.sequences, sample.sequences)
            means[:, cluster] = np.average(distances, axis=1, weights=sample.weights)
        return Partition(labels, silhouettes_of_means(means, self.group, labels), (view,), view)


class Medoids(Method):
    """K-medoids, by FasterPAM."""

    def __init__(self, group: Group, settings: Settings) -> None:
        super().__init__(group, settings)
        self.costs = squareform(_all_distances(group, settings, copies=3), checks=False)
        self.costs *= group.weights[:, None]

    def partition(self, n_clusters: int) -> Partition:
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
        rule = NearestRule(group.metric, group.sequences.take(medoids))
        clarity = silhouettes(distances, labels)
        return Partition(labels, clarity, (view,), view, rule if settings.keep_medoids else None)


def _all_distances(group: Group, settings: Settings, copies: int) -> Floats:
    purpose = f"Method {settings.method!r} on {len(group):,} distinct pathways"
    matrices.require_memory(copies * math.comb(len(group), 2), purpose)
    return require_finite(
        matrices.condensed(group.metric.compiled(), group.sequences, settings.n_jobs)
    )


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
