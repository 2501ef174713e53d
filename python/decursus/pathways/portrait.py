"""Clusters as a reader sees them: an average pathway each, and words."""

from collections import deque
from dataclasses import replace

import numpy as np
import pandas as pd

from decursus._arrays import Ints
from decursus._parallel import run_blocks
from decursus.pathways.averages import STEPS, describe_steps, mean_steps
from decursus.pathways.descent import descend, medoid
from decursus.pathways.landmarks import SMALLEST_SHOWN, is_someones_own
from decursus.pathways.matching import Group, Matching
from decursus.pathways.model import Centres
from decursus.pathways.sequences import Sequences
from decursus.pathways.settings import Settings
from decursus.pathways.views import View
from decursus.pathways.wording import pathway_in_words

_AVERAGED = 400
_DESCRIBED = 20_000
_PROMINENT = 0.25


def portray(
    group: Group,
    clusters: Ints,
    count: int,
    view: View,
    own_centres: Sequences | None,
    types: tuple[str, ...],
    settings: Settings,
) -> tuple[Centres, pd.DataFrame, pd.DataFrame]:
    """Return the clusters' averages, a table of their events, and a table of the clusters."""

    def average(cluster: int) -> tuple[Sequences, pd.DataFrame, bool]:
        rng = np.random.default_rng([settings.seed, cluster])
        members = group.take(np.flatnonzero(clusters == cluster)).sample(_DESCRIBED, rng)
        members = replace(members, sequences=view.averaged(members.sequences), metric=view.metric)
        if own_centres is not None:
            centre = own_centres.take([cluster - 1])
        else:
            # Matches across types would let one step stand in for a missing neighbour.
            sample = members.sample(_AVERAGED, rng)
            if settings.method == "auto":
                sample = replace(sample, metric=sample.metric.unmixed())
            centre = deque(descend(sample.match(medoid(sample, rng)), STEPS), maxlen=1)[0].centre
            if is_someones_own(centre, members)[0]:
                centre = mean_steps(sample, centre, 1).likeliest()
        matching = members.match(centre)
        steps = describe_steps(matching, types)
        for column in ("time", "time_q25", "time_q75"):
            steps[column] = [
                float(f"{time:.12g}") for time in view.unwarped(steps[column].to_numpy())
            ]
        return centre, steps, _is_private(matching)

    numbers = pd.RangeIndex(1, count + 1, name="cluster")
    centres, steps, own = zip(
        *run_blocks(average, list(numbers), settings.n_jobs, "Averaging"), strict=True
    )
    patients = np.bincount(clusters, group.patients, count + 1)[1:].astype(np.int64)
    overview = {
        "patients": patients,
        "share": np.bincount(clusters, group.weights, count + 1)[1:] / group.weights.sum(),
        "pathway": [pathway_in_words(each) for each in steps],
        "private": np.array(own)
        | (np.bincount(clusters, group.weighed, count + 1)[1:] < SMALLEST_SHOWN),
    }
    pathways = pd.concat(steps, ignore_index=True).set_axis(
        numbers.repeat([len(each) for each in steps])
    )
    return Centres(view, Sequences.joined(centres)), pathways, pd.DataFrame(overview, index=numbers)


def _is_private(matching: Matching) -> bool:
    """Whether a step that few match makes the average someone's own, or stands on their weight."""
    members = matching.group
    patients = matching.support(members.weighed.astype(np.float64))
    if not (thin := patients < SMALLEST_SHOWN).any():
        return (
            False  # Even means of many can equal a short sequence by chance, which tells nothing.
        )
    shares = matching.support(members.weights) / members.weights.sum()
    lifted = shares > np.maximum(1.01 * patients / members.weighed.sum(), _PROMINENT)
    return bool((thin & lifted).any() or is_someones_own(matching.centre, members)[0])
