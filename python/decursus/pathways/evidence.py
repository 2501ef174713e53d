"""A method's clusters and their subgroups, with the evidence for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus._parallel import run_blocks, run_tasks
from decursus._privacy import SMALLEST_SHOWN
from decursus.pathways.assign import LandmarkClassifier
from decursus.pathways.methods.base import Labelling
from decursus.pathways.methods.method import Method
from decursus.pathways.methods.mixture import LandmarkMixture
from decursus.pathways.methods.screening import TypeWeights
from decursus.pathways.n_clusters import choose_level, levels_of, selection_table
from decursus.pathways.separation import Split
from decursus.pathways.stability import Resample, agreement
from decursus.pathways.subgroups import subgroups_of


@dataclass(frozen=True, eq=False)
class Evidence:
    """Clusters are known by their labels, and subgroups by their places in `parents`."""

    labelling: Labelling
    stability: Floats
    splits: list[Split]
    votes: Floats
    """The weight that resamples give to each cluster, shape (members, clusters)."""
    selection: pd.DataFrame | None
    choice: str
    weights: TypeWeights | None
    parents: Ints
    subgroup_stability: Floats
    subgroup_splits: list[Split] = field(default_factory=list)


def find_clusters(method: Method, n_clusters: int | str, most: int) -> Evidence:
    """Return `n_clusters` clusters or, for "auto", the best level of up to `most`."""
    generators = np.random.default_rng(method.settings.seed).spawn(method.resamples)

    def resampled(counts: Sequence[int]) -> list[Resample]:
        work, tasks = partial(method.resampled, counts), generators if counts else []
        return list(run_tasks(work, tasks, method.settings.n_jobs, "Resampling"))

    selection, choice, resamples = None, "", []
    if isinstance(n_clusters, str):
        counts = range(2, min(most, method.distinct) + 1)
        resamples = resampled(counts)
        levels = levels_of(method.candidates(counts, resamples), method.separation, resamples)
        level, choice = choose_level(levels, most)
        selection = selection_table(
            levels, level, method.sample.stands_for * (method.sample.weighed > 0)
        )
        tried = level.tried if level else 1
        labelling = method.labelling_at(level) if level else method.labelling(1)
    else:
        resamples = resampled([n_clusters] * int(n_clusters > 1))
        tried, labelling = n_clusters, method.hinted(n_clusters, resamples)

    count, labels = labelling.scores.shape[1], labelling.labels[method.judged]
    stability, votes, splits = np.ones(1), np.zeros(labelling.scores.shape), []
    if count > 1:
        others = [each[tried] for each in resamples]
        agreed = agreement(labels, count, method.sample.weights, others, count < tried)
        stability, votes[method.judged] = agreed.jaccard, agreed.votes
        splits = method.separation.splits(labels)
    weights = method.space.weights if isinstance(method, LandmarkMixture) else None
    return Evidence(
        labelling, stability, splits, votes, selection, choice, weights, np.arange(count), stability
    )


def with_subgroups(found: Evidence, method: Method) -> Evidence:
    """Split each cluster where it can be, and add the subgroups' scores to the classifier."""
    if not method.search:
        return found
    space, labelling, settings = method.space, found.labelling, method.settings
    fewest = np.bincount(labelling.labels, method.group.weighed).min()
    if not isinstance(labelling.rule, LandmarkClassifier) or fewest < SMALLEST_SHOWN:
        return found
    members = [np.flatnonzero(labelling.labels == label) for label in found.parents]
    work = partial(subgroups_of, method.search, space, method.trust, seed=settings.seed)
    within = list(run_blocks(work, members, settings.n_jobs, "Finding subgroups"))
    if not any(within):
        return found
    whole = np.zeros((space.points.shape[1], 1))
    slopes = np.hstack([each.slopes if each else whole for each in within])
    intercepts = np.concatenate([each.intercepts if each else [0.0] for each in within])
    parents = found.parents.repeat([len(each.intercepts) if each else 1 for each in within])
    stability = [
        each.stability if each else [own] for each, own in zip(within, found.stability, strict=True)
    ]
    splits = [
        replace(split, first=start + split.first, second=start + split.second)
        for each, start in zip(
            within, np.searchsorted(parents, found.parents).tolist(), strict=True
        )
        for split in (each.splits if each else [])
    ]
    labelling = replace(
        labelling,
        scores=np.hstack([labelling.scores, space.points @ slopes + intercepts]),
        rule=labelling.rule.beside(space.classifier(slopes, intercepts)),
    )
    return replace(
        found,
        labelling=labelling,
        parents=parents,
        subgroup_stability=np.concatenate(stability),
        subgroup_splits=splits,
    )
