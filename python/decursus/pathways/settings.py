"""The user's choices for a clustering, checked."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from decursus._parallel import Jobs, count_threads
from decursus.errors import InputError
from decursus.pathways.metric import DropDTW

MOST_CLUSTERS = 200


@dataclass(frozen=True)
class Settings:
    """`metric` is as given, perhaps without a time scale."""

    method: str
    metric: DropDTW
    averaging: str
    n_init: int
    keep_medoids: bool
    seed: int
    n_jobs: Jobs


def checked_settings(given: dict[str, Any], methods: Collection[str]) -> Settings:
    """Return the settings that an estimator's parameters stand for."""
    for name, allowed in (("method", methods), ("averaging", ("auto", "paper"))):
        if given[name] not in allowed:
            raise InputError(
                f"The {name} must be one of {', '.join(allowed)}, not {given[name]!r}."
            )
    for name, least in (("n_init", 1), ("max_clusters", 2)):
        if not isinstance(given[name], Integral) or given[name] < least:
            raise InputError(f"{name} must be a whole number, {least} or more.")
    if not isinstance(given["metric"], DropDTW | None):
        raise InputError(f"The metric must be a DropDTW or None, not {given['metric']!r}.")
    count_threads(given["n_jobs"])
    return Settings(
        metric=given["metric"] or DropDTW(),
        seed=int(np.random.default_rng(given["random_state"]).integers(2**31 - 100)),
        **{
            name: given[name]
            for name in ("method", "averaging", "n_init", "keep_medoids", "n_jobs")
        },
    )


def check_count(n_clusters: object, distinct: int) -> None:
    """Refuse a number of clusters that this many distinct pathways cannot make."""
    if n_clusters == "auto":
        return
    if not isinstance(n_clusters, Integral) or not 1 <= int(n_clusters) <= MOST_CLUSTERS:
        raise InputError(
            f"The number of clusters must be 'auto' or from 1 to {MOST_CLUSTERS}, "
            f"not {n_clusters!r}."
        )
    if int(n_clusters) > distinct:
        raise InputError(
            f"Cannot make {n_clusters} clusters: only {distinct} distinct "
            f"{'pathway exists' if distinct == 1 else 'pathways exist'}. "
            f"Ask for {distinct} or fewer."
        )
