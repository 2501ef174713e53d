"""The files and the lines of the terminal that describe a run's clusters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus._arrays import Ints
from decursus._privacy import HIDDEN, Tally
from decursus.data.events import Events
from decursus.pathways.compare.contrasts import distinguishing_events
from decursus.pathways.event_counts import commonest_first, event_shares, sequence_counts
from decursus.report.digest import Digest
from decursus.report.pathway_tables import group_rows
from decursus.report.pathways import report_of
from decursus.workflows.run import REPORT

DESCRIPTIONS = (
    *("clusters.csv", "pathways.csv", "contrasts.csv", "event_shares.csv", "bundles.csv"),
    *("subgroups.csv", "sequences.csv", "figures/*.svg"),
)
_OTHER_SEQUENCES = "(other sequences)"
_LONGEST_LINE = 300


def description_files(
    digest: Digest, attrition: pd.DataFrame, compared: Mapping[str, Any], timelines: bool
) -> dict[str, Any]:
    """Return the report and all of `DESCRIPTIONS` but the sequences. None is a file not made."""
    model, page = digest.model, report_of(digest, timelines, attrition, **compared)
    labelled, weights = (digest.cohort, model.labels_), model.sample_weight_
    names = pd.Series({c: ", ".join(name) for c, name in digest.names.items()}, dtype=object)
    clusters = model.clusters_.assign(name=names, pathway=pd.Series(digest.pathways, dtype=object))
    subgroups: Any = model.subgroups_
    parents = subgroups["cluster"].map(names)
    bundles = pd.DataFrame({"bundle": digest.bundles.values(), "event": digest.bundles.keys()})
    return {
        "clusters.csv": clusters[["name", *clusters.columns.drop(["name", "private"])]],
        "subgroups.csv": subgroups.assign(name=digest.subgroups["name"].combine_first(parents)),
        "pathways.csv": model.pathways_.drop(columns=["patients", "of", "aligned"]),
        "contrasts.csv": distinguishing_events(*labelled, sample_weight=weights),
        "event_shares.csv": event_shares(*labelled, sample_weight=weights),
        "bundles.csv": bundles if len(bundles) else None,
        **{f"figures/{name}.svg": svg for name, svg in page.figures.items()},
        REPORT: page,
    }


def cluster_lines(digest: Digest) -> Iterator[str]:
    """Yield the terminal's lines for each cluster and subgroup."""
    for row in group_rows(digest):
        is_cluster = row["group"] == row["cluster"]
        lead = "Cluster" if is_cluster else "  Subgroup"
        yield f"{lead} {row['group']}, {row['patients']} patients ({row['share']}): {row['name']}"
        if is_cluster:
            yield f"  {shorten(digest.pathways[row['group']], _LONGEST_LINE, placeholder=' ...')}"
        if row["stability"]:
            evidence = "; ".join(filter(None, (row["stability"], row["split"])))
            yield f"  {'' if is_cluster else '  '}Stability {evidence}"
    for number in digest.model.clusters_.index.difference(list(digest.sizes)):
        yield f"Cluster {number}, {HIDDEN} patients: too few to describe"
    if digest.caution:
        yield digest.caution
    patients = digest.model.assignments_
    if atypical := int(patients["atypical"].sum()):
        among = f"{Tally.of(atypical)} of {len(patients):,}"
        yield f"Patients who fit no cluster: {among}. They are marked atypical in assignments.csv."


@dataclass(frozen=True, eq=False)
class SampledSequences:
    """Counts everybody's sequences in bounded memory: those that the sample lacks are pooled."""

    types: tuple[str, ...]
    known: pa.Array

    @classmethod
    def of(cls, sample: Events) -> Self:
        """Return the counter of this sample's sequences."""
        return cls(sample.types, pa.array(sequence_counts(sample, [1] * len(sample))["sequence"]))

    def count(self, partition: Events, clusters: Ints) -> pd.DataFrame:
        """Return `sequence_counts` for one partition."""
        table = sequence_counts(partition.with_types(self.types), clusters)
        # The isin of pandas makes a Python object of each known sequence.
        known = np.asarray(pc.is_in(pa.array(table["sequence"]), self.known))
        return _summed(table.assign(sequence=table["sequence"].where(known, _OTHER_SEQUENCES)))


def total_sequences(parts: Sequence[pd.DataFrame], numbers: Ints) -> pd.DataFrame:
    """Add up the partitions' counts. `numbers` has the final number of each cluster."""
    table = pd.concat(parts)
    table = _summed(table.assign(cluster=numbers[table["cluster"].to_numpy() - 1]))
    return commonest_first(pa.Table.from_pandas(table, preserve_index=False))


def _summed(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.groupby(["cluster", "sequence"], sort=False).sum().reset_index()
