"""A fitted clustering as plain data: all that assigning new patients needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs
from decursus.data.events import Events
from decursus.pathways import matrices
from decursus.pathways.rules import Rule, assign_in_blocks
from decursus.pathways.sequences import Sequences
from decursus.pathways.views import View


@dataclass(frozen=True, eq=False)
class Centres:
    """The clusters' average pathways, in the warped times of the view they were averaged in."""

    view: View
    sequences: Sequences

    def distances(self, sequences: Sequences, clusters: Ints, n_jobs: Jobs) -> Floats:
        """Return each sequence's distance to the average of its cluster, which counts from 1."""
        distances, metric = np.empty(len(sequences)), self.view.metric.compiled()
        for cluster in range(len(self.sequences)):
            members = np.flatnonzero(clusters == cluster + 1)
            rows, centre = self.view.warped(sequences.take(members)), self.sequences.take([cluster])
            distances[members] = matrices.rectangular(metric, rows, centre, n_jobs)[:, 0]
        return distances


@dataclass(frozen=True, eq=False)
class PathwayModel:
    """`numbers` gives the cluster number of each of the rule's labels."""

    types: tuple[str, ...]
    time_unit: str | None
    rule: Rule
    numbers: Ints
    centres: Centres

    def assign(self, events: Events, n_jobs: Jobs = None) -> pd.DataFrame:
        """Return each patient's cluster, distance to its average and clarity."""
        coded = Sequences.of(events.with_types(self.types))
        distinct, which = coded.distinct()
        labels, clarity = assign_in_blocks(self.rule, distinct, n_jobs)
        clusters = self.numbers[labels]
        distances = self.centres.distances(distinct, clusters, n_jobs)
        columns = {"cluster": clusters, "distance": distances, "clarity": clarity}
        return pd.DataFrame({name: each[which] for name, each in columns.items()}, index=events.ids)
