"""The pipeline of `cluster`: build the cohort, fit, assign everybody, compare and write."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus._arrays import Bools, Floats, Ints
from decursus._parallel import Jobs
from decursus.data.eras import era_rule
from decursus.data.events import Events
from decursus.data.ids import checked_weights, id_order, match_ids
from decursus.data.timelines import take_rows
from decursus.errors import InputError
from decursus.io.omop import entering
from decursus.io.tables import Source
from decursus.models import to_bytes
from decursus.partitions.parts import Tables, as_results, read_part, write_parts
from decursus.partitions.readers import Gathered, gather_cohort
from decursus.partitions.sample import Quota, in_id_order
from decursus.partitions.scan import EVENT_KEYS, open_source
from decursus.pathways.assign import PathwayModel
from decursus.pathways.clustering import (
    LINEAR_METHODS,
    PathwayClustering,
    can_be_saved,
    fit_sample,
    recount,
    view_and_summary,
)
from decursus.pathways.code_families import in_families
from decursus.pathways.event_counts import sequence_counts
from decursus.pathways.fitting import renumbered, subgroup_sizes
from decursus.phenotypes.training import seed_of
from decursus.report.digest import Digest, checked_names, checked_unit
from decursus.workflows.comparisons import FILES, Comparisons, comparison_files
from decursus.workflows.descriptions import (
    DESCRIPTIONS,
    SampledSequences,
    cluster_lines,
    description_files,
    total_sequences,
)
from decursus.workflows.run import MODEL, REPORT, Run, working_in

RESULTS = (
    *("assignments.csv", "clarity.csv", "attrition.csv", "selection.csv"),
    *("splits.csv", "event_weights.csv"),
    *("lines.csv", *DESCRIPTIONS, *FILES),
    *(MODEL, REPORT),
)
_SAMPLED, _SAMPLED_FOR_MATRIX = 50_000, 10_000
_EVENTS_SAMPLED, _FEWEST_SAMPLED = 2_000_000, 2_000


def cluster_partitions(
    source: Source,
    out: str | os.PathLike[str],
    model: PathwayClustering | None = None,
    *,
    cohort: Mapping[str, Any] | None = None,
    sample_weight: "pd.Series[float] | None" = None,
    sample_size: int | None = None,
    covariates: pd.DataFrame | None = None,
    survival: "tuple[pd.Series[Any], pd.Series[Any]] | None" = None,
    landmark: float | None = None,
    outcome: Any = None,
    censored: Sequence[Any] = (),
    adjust: pd.DataFrame | Sequence[str] | None = None,
    reference: int | None = None,
    times: Sequence[float] = (),
    names: Mapping[int, str] | None = None,
    unit: str | None = None,
    timelines: bool = False,
    partitioned: bool | None = True,
    inputs: Iterable[object] = (),
    **reading: Any,
) -> Run[PathwayClustering]:
    """Cluster a source of events, and write the files of `decursus cluster`.

    Parameters
    ----------
    source : path
        Parquet, a MEDS or OMOP folder, or a database's URL. Unpartitioned, any source of events.
    out : path
        The folder for the results.
    model : PathwayClustering, optional
        The settings; a copy is fitted. Its `n_jobs` is threads, or a Dask client.
    cohort : dict, optional
        The arguments of `Events.around`, such as {"index": "surgery", "after": 90}.
    sample_weight : Series, optional
        A weight by id.
    sample_size : int, optional
        The patients to fit, in partitions. Default: 50,000, or 10,000 for a method that needs a
        matrix, and fewer where they would have over 2,000,000 events.
    covariates : DataFrame, optional
        As for `baseline_table`. The caller then holds a few numbers for each patient.
    survival : tuple of Series, optional
        The `time` and `event` of `survival_by_cluster`.
    landmark, outcome, censored, adjust, times : optional
        As for `survival_by_cluster`. Without `survival`, `outcome` is a type of event. `adjust` may
        name columns of `covariates`, or the source's own, such as OMOP's age and sex.
    reference : int, optional
        The cluster that hazard ratios and odds ratios compare with.
    names : dict, optional
        Names for some of the clusters, by number. The saved model keeps them.
    unit : str, optional
        The unit of times that are plain numbers, such as "months".
    timelines : bool
        Show real patients' pathways in the report.
    partitioned : bool or None
        False holds the source in memory and fits everybody. None chooses as the command does.
    inputs : iterable of paths
        Other files, which no result may replace.
    **reading
        The arguments of `read_events`.

    Returns
    -------
    Run
        The fitted model, the names of the files and the clusters' sizes.

    Examples
    --------
    >>> dc.simulate_pathways(60)[0].to_frame().to_parquet("events.parquet")
    >>> dc.cluster_partitions("events.parquet", "pathways", dc.PathwayClustering(2)).patients
    60
    """
    fitted = PathwayClustering(**model.get_params(deep=False) if model else {})
    if not isinstance(sample_weight, pd.Series | None):
        raise InputError("Give the weights as a Series by id, as partitions have no one order.")
    settings = {"landmark": landmark, "outcome": outcome, "censored": censored, "adjust": adjust}
    settings |= {"reference": reference, "times": times}
    names = checked_names(names)
    quota, comparisons = _quota(fitted, sample_size), Comparisons(covariates, survival, settings)
    reading = {"value": ""} | reading  # A pathway has no use for measurements.
    linear, n_jobs = fitted.method in LINEAR_METHODS, fitted.n_jobs
    with working_in(out, "cluster", RESULTS, [source, *inputs]) as output:
        data = open_source(source, EVENT_KEYS, reading, partitioned, output.scratch, n_jobs, linear)
        divide = _with_outlines if comparisons else None
        steps = entering(cohort or {}, reading)
        others = {"weights": sample_weight, **comparisons.tables}
        found = gather_cohort(data, steps, quota, divide, others, comparisons.event)
        sample, counts = found.sample, found.counts
        assert counts is not None
        everyone = sample if found.kept is None else in_id_order(found.kept)
        unit = settings["unit"] = checked_unit(sample, unit)
        if len(everyone) == counts.patients:
            comparisons = comparisons.completed(everyone)
        notes = comparisons.check(everyone)
        tables: dict[str, Any]
        if found.unseen:
            tables = _fit_and_assign(fitted, found, sample_weight)
            labels = tables["assignments.csv"].joined(["id", "cluster"]) if comparisons else None
        else:
            labels = fitted.fit(sample, sample_weight=sample_weight).assignments_
            own = by_patient(labels.assign(clarity=fitted.clarity_).reset_index())
            tables = {**own, **treatment_lines(sample)}
            tables["sequences.csv"] = sequence_counts(
                in_families(sample, fitted.code_families_), fitted.labels_
            )
        digest = Digest(fitted, sample, names, unit)
        fitted.summary_ = view_and_summary(fitted, unit)[1]
        if names:
            fitted.clusters_["name"] = [names.get(each, "") for each in fitted.clusters_.index]
        compared, more = comparisons.make(fitted, sample, sample_weight, everyone, labels)
        results = _results(digest, counts.attrition, compared, timelines)
        files = output.write(as_results({**tables, **results}), n_jobs)
    totals = fitted.clusters_[["patients", "share"]]
    return Run(
        fitted,
        files,
        counts.patients,
        sample,
        totals,
        counts,
        (*found.notes, *counts.notes, *notes, *more),
        description=tuple(cluster_lines(digest)),
    )


def by_patient(assigned: pd.DataFrame) -> Tables:
    """Return the files that have a row for each patient, from a table like that of `assign`."""
    apart = [name for name in ("clarity", "unknown_events") if name in assigned]
    return {
        "assignments.csv": assigned.drop(columns=apart),
        "clarity.csv": assigned[["id", *apart]],
    }


def treatment_lines(cohort: Events) -> Tables:
    """Return the file of each patient's lines of treatment, if the cohort has them."""
    return {"lines.csv": cohort.lines()} if era_rule(cohort) else {}


def _results(
    digest: Digest,
    attrition: pd.DataFrame,
    compared: Mapping[str, Any],
    timelines: bool,
) -> dict[str, Any]:
    """Return the files about the whole cohort, by name. None is a file that is not made."""
    model = digest.model
    return {
        "attrition.csv": attrition,
        "selection.csv": model.selection_,
        "splits.csv": model.splits_,
        "event_weights.csv": model.event_weights_,
        **comparison_files(compared),
        MODEL: to_bytes(model) if can_be_saved(model) else None,
        **description_files(digest, attrition, compared, timelines),
    }


def _quota(model: PathwayClustering, size: int | None) -> Quota:
    seed = seed_of(model.random_state)
    if size is None:
        most = _SAMPLED if model.method in LINEAR_METHODS else _SAMPLED_FOR_MATRIX
        return Quota(seed, most, _EVENTS_SAMPLED, _FEWEST_SAMPLED)
    return Quota.exactly(seed, size)


def _with_outlines(cohort: Events) -> tuple[Bools, Events]:
    """Keep everyone's id, time 0 and last event, which is all that comparing clusters needs."""
    last = cohort.offsets[1:][cohort.lengths > 0] - 1
    outlines = take_rows(cohort, last, np.searchsorted(last, cohort.offsets))
    return np.ones(len(cohort), dtype=bool), outlines


def _fit_and_assign(
    model: PathwayClustering, found: Gathered[Events], weights: "pd.Series[float] | None"
) -> dict[str, Any]:
    """Fit the sample, and return everybody's files."""
    assert found.scan is not None
    fitted, names = fit_sample(model, found.sample, weights)
    sequences = SampledSequences.of(in_families(found.sample, fitted.families))
    work = partial(_assign, fitted, names, weights, sequences, model.n_jobs)
    drafts, counted = found.for_everybody(work, "Assigning")
    sums, counts, firsts = zip(*counted, strict=True)
    # The largest cluster comes first, and only now is it known which that is.
    places = _first_places(pd.concat(firsts), model.n_clusters_)
    (numbers, subgroups), scan = recount(model, np.sum(sums, axis=0), places), found.scan
    renumber = partial(_renumber, names, subgroups)
    files = drafts.pop("draft").files
    parts, _ = write_parts(renumber, files, scan.scratch, scan.n_jobs, "Writing")
    return {**drafts, **parts, "sequences.csv": total_sequences(counts, numbers)}


def _assign(
    model: PathwayModel,
    names: "pd.Index[str]",
    weights: "pd.Series[float] | None",
    sequences: SampledSequences,
    n_jobs: Jobs,
    cohort: Events,
) -> tuple[Tables, tuple[Floats, pd.DataFrame, "pd.Series[int]"]]:
    """Return the draft, with the subgroups' sizes, the sequences and each cluster's first id."""
    own = None if weights is None else _weights_of(cohort, weights)
    cohort = in_families(cohort, model.families)
    table = model.assign(cohort, n_jobs).drop(columns="unknown_events")
    counts = sequences.count(cohort, table["cluster"].to_numpy())
    tables = {"draft": table.reset_index(), **treatment_lines(cohort)}
    return tables, (subgroup_sizes(table, names, own), counts, _firsts(table["cluster"]))


def _firsts(clusters: "pd.Series[int]") -> "pd.Series[int]":
    """Return the first patient of each cluster, in order of id."""
    return clusters.iloc[id_order(pa.array(clusters.index))].drop_duplicates()


def _first_places(clusters: "pd.Series[int]", count: int) -> Ints:
    """Return each cluster's rank by its first patient, or -1 for an empty one."""
    return pd.Index(_firsts(clusters)).get_indexer(pd.RangeIndex(1, count + 1))


def _weights_of(cohort: Events, weights: "pd.Series[float]") -> Floats:
    own = np.append(weights.to_numpy(np.float64), np.nan)[match_ids(weights.index, cohort.ids)]
    return checked_weights(own, cohort.ids) if own.any() else own


def _renumber(old: "pd.Index[str]", new: pd.DataFrame, draft: Path) -> tuple[Tables, None]:
    table = renumbered(read_part(draft).to_pandas(), old, new)
    return by_patient(table), None
