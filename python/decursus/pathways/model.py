"""A fitted clustering as plain data: all that assigning new patients needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats, Ints
from decursus._parallel import Jobs
from decursus.data.events import Events
from decursus.data.patterns import respelt
from decursus.data.treatment import Treatment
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

    def without(self, withheld: Bools) -> Self:
        """Return the averages with nothing left of these clusters'."""
        empty = Sequences.single(self.sequences.n_types, np.empty(0), [])
        parts = [empty if out else self.sequences.take([at]) for at, out in enumerate(withheld)]
        return replace(self, sequences=Sequences.joined(parts))


@dataclass(frozen=True, eq=False)
class PathwayModel:
    """`numbers` gives the cluster number of each of the rule's labels."""

    types: tuple[str, ...]
    treatment: Treatment
    rule: Rule
    numbers: Ints
    centres: Centres
    withheld: Bools
    """The clusters whose average is left out, as it could identify a patient."""

    def assign(self, events: Events, n_jobs: Jobs = None) -> pd.DataFrame:
        """Return each patient's cluster, distance to its average, clarity and unknown events."""
        events = replace(events, types=respelt(events.types, self.types))
        coded = self._known(events.with_types(self.types))
        distinct, which = coded.distinct()
        labels, clarity = assign_in_blocks(self.rule, distinct, n_jobs)
        clusters = self.numbers[labels]
        distances = self.centres.distances(distinct, clusters, n_jobs)
        distances[self.withheld[clusters - 1]] = np.nan
        columns = {"cluster": clusters, "distance": distances, "clarity": clarity}
        table = pd.DataFrame({name: each[which] for name, each in columns.items()}, events.ids)
        table.loc[(coded.lengths == 0) & (events.lengths > 0), "clarity"] = 0.0
        return table.assign(unknown_events=events.lengths - coded.lengths)

    def _known(self, events: Events) -> Sequences:
        """Leave out new types, which would make a patient seem less like every cluster."""
        known = Sequences.of(events).only(events.codes < len(self.types))
        return replace(known, n_types=len(self.types))
