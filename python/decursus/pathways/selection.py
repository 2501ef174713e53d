"""Choosing the number of clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from decursus._arrays import Floats
from decursus._parallel import run_blocks, run_tasks
from decursus.pathways.landmarks import SMALLEST_SHOWN
from decursus.pathways.matching import Group
from decursus.pathways.partition import Method, Partition, Settings
from decursus.pathways.separation import quality

_RESAMPLES = 5
_RESAMPLED = 600
_RESAMPLED_EVENTS = 30_000
_SCORED = 1000
_TINY_SHARE = 0.02
_UNSTABLE = 0.5


def choose_partition(
    method: Method, group: Group, settings: Settings, most: int
) -> tuple[Partition, pd.DataFrame]:
    """Return the best partition into 2 to `most` real clusters, or else into one, and a table."""
    counts = range(2, min(most, len(group)) + 1)
    found = list(
        run_blocks(method.partition, counts, settings.n_jobs, "Trying numbers of clusters")
    )
    sizes = [
        np.sort(np.bincount(each.labels, group.stands_for))[::-1].round().astype(int)
        for each in found
    ]
    least = max(SMALLEST_SHOWN, _TINY_SHARE * group.stands_for.sum())
    scored = np.random.default_rng(settings.seed).permutation(len(group))[:_SCORED]
    sample, distances = group.take(scored), method.dissimilarities(scored)
    rated = [quality(distances, sample, each.labels[scored]) for each in found]
    silhouette = [score for score, _ in rated]
    stability = _stabilities(type(method), group, settings, found)
    separated = [apart for _, apart in rated]
    merit = [
        score if each.merit is None else each.merit
        for each, score in zip(found, silhouette, strict=True)
    ]
    table = pd.DataFrame(
        {
            "k": list(counts),
            "silhouette": silhouette,
            "stability": stability,
            "merit": merit,
            "sizes": [" ".join(map(str, each)) for each in sizes],
            "tiny_clusters": [int((each < least).sum()) for each in sizes],
            "real": np.array(separated, dtype=bool) & ~(stability < _UNSTABLE),
        }
    )
    # A few strays set apart from everyone else are not yet clusters.
    table["real"] &= np.array(
        [each[1] >= least and each[-1] >= SMALLEST_SHOWN for each in sizes], bool
    )
    real = table.index[table["real"]]
    best = table.loc[real, "merit"].idxmax() if len(real) else None
    table["chosen"] = table.index == best
    return method.partition(1) if best is None else found[int(best)], table


def _stabilities(
    kind: type[Method], group: Group, settings: Settings, found: list[Partition]
) -> Floats:
    """Cluster half the patients afresh, several times. Return each partition's mean agreement."""
    affordable = _RESAMPLED_EVENTS // max(int(group.sequences.lengths.mean()), 1)
    size = int(np.clip(affordable, _RESAMPLED // 2, _RESAMPLED))

    def agreements(rng: np.random.Generator) -> list[float]:
        drawn = rng.permutation(np.repeat(np.arange(len(group)), group.patients))
        drawn = drawn[: min(len(drawn) // 2 + 1, size)]
        members, which, patients = np.unique(drawn, return_inverse=True, return_counts=True)
        half = group.take(members)
        half = replace(half, weights=half.weights * patients / half.patients, patients=patients)
        method = kind(half, replace(settings, seed=int(rng.integers(2**31)), n_jobs=1))
        return [
            adjusted_rand_score(
                each.labels[drawn], method.partition(min(k, len(half))).labels[which]
            )
            for k, each in enumerate(found, start=2)
        ]

    generators = np.random.default_rng(settings.seed).spawn(_RESAMPLES)
    return np.mean(list(run_tasks(agreements, generators, settings.n_jobs, "Resampling")), axis=0)
