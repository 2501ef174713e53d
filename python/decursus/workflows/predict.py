"""The pipeline of `predict`: read new data as the model's own was read, apply it and write."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Ints
from decursus._parallel import Jobs
from decursus._wording import listed
from decursus.data.code_matching import respelt
from decursus.data.events import Events
from decursus.data.follow_up import TABLES, checked_tables
from decursus.data.history import Rule
from decursus.data.labels import Labels
from decursus.data.notes import added_notes
from decursus.data.periods import Periods
from decursus.data.preprocessing import Preprocessing
from decursus.errors import InputError
from decursus.io.date_text import ORDERS
from decursus.io.omop import Extract, is_cdm
from decursus.io.periods import make_periods
from decursus.io.results import ResultFolder
from decursus.io.tables import Source, is_path
from decursus.models import Model, to_bytes
from decursus.partitions.parts import Tables, as_results
from decursus.partitions.readers import (
    Gathered,
    gather_events,
    gather_periods,
    gather_table,
    keeping_labelled,
    raw_events,
)
from decursus.partitions.sample import Quota
from decursus.partitions.scan import EVENT_KEYS, PERIOD_KEYS, Scan, Whole, open_source
from decursus.pathways.assign import PathwayModel
from decursus.pathways.clustering import PathwayClustering
from decursus.phenotypes.curves import UnknownEndError, cohort_curves
from decursus.phenotypes.drift import check_drift, summarise_features
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.samgep import (
    SAMGEP,
    can_be_saved,
    drift_of,
    model_for,
    recalibrated_to,
    site_of,
)
from decursus.phenotypes.saved import UNSAVED
from decursus.phenotypes.training import seed_of
from decursus.phenotypes.transport import UntestableError
from decursus.report.phenotypes import phenotype_report
from decursus.workflows.cluster import by_patient, treatment_lines
from decursus.workflows.phenotype import (
    Predictor,
    as_labels,
    placeholder_notes,
    totals_of,
    usual_quota,
    with_predictors,
)
from decursus.workflows.run import MODEL, REPORT, Run, working_in

RESULTS = (
    *("assignments.csv", "clarity.csv", "lines.csv", "attrition.csv", "unknown_types.csv"),
    *("predictions.csv", "patients.csv", "predicted_events.csv", "curves.csv"),
    *("drift.csv", "accuracy.csv", "validation.csv", MODEL, REPORT),
)
# Another file may be written in another way, so its encoding, marks, sheet and date order are not
# assumed. What the columns are called and what they mean carry over.
_CARRIED_OVER = (
    "id",
    "ignore_offsets",
    "skip_invalid",
    "end",
    "duration",
    "value",
    "kinds",
    "code_names",
)
_OLD_EXTRACT = {"tables": ("visit", "condition", "procedure", "drug")}  # Where none is recorded.
# In partitions, the checks are made on this many patients, or events, before the long pass.
_CHECKED, _EVENTS_CHECKED = 10_000, 500_000
_OPEN = (
    "The records were taken as still in progress, so nothing was read into where they end. If "
    "they are finished, as those of the fit were, give --complete-records."
)


def predict_partitions(
    model: Model,
    source: Source,
    out: str | os.PathLike[str],
    *,
    labels: Labels | Source | None = None,
    past_only: bool = False,
    recalibrate: bool = False,
    by: "pd.Series[Any] | None" = None,
    compare: Labels | Source | None = None,
    partitioned: bool | None = True,
    inputs: Iterable[object] = (),
    **options: Any,
) -> Run[Any]:
    """Apply a model to a source, and write the files of `decursus predict`.

    Parameters
    ----------
    model : PathwayClustering or SAMGEP
        A fitted model. Its `n_jobs` is threads, or a Dask client.
    source : path
        Parquet, a MEDS or OMOP folder, or a database's URL. Unpartitioned, any source.
    out : path
        The folder for the results.
    labels : Labels or path or frame, optional
        For a phenotype model, a table of the labels that are known. They validate it.
    past_only : bool
        Whether to predict each period from the past alone, and write no other table by patient.
    recalibrate : bool
        Whether to adapt the model to the labels first, and write the adapted model too.
    by : Series, optional
        A group by id, for accuracy in each group.
    compare : Labels or path or frame, optional
        Another algorithm's `id` and `onset`, to be scored on the same charts.
    partitioned : bool or None
        False holds the source in memory. None chooses as the command does.
    inputs : iterable of paths
        Other files, which no result may replace.
    **options
        The other arguments of `read_like`.

    Returns
    -------
    Run
        The names of the files, and the totals of the new patients.

    Examples
    --------
    >>> events, _ = dc.simulate_pathways(60)
    >>> events.to_frame().to_parquet("events.parquet")
    >>> model = dc.PathwayClustering(2).fit(events)
    >>> dc.predict_partitions(model, "events.parquet", "assigned", in_days=True).patients
    60
    """
    new = _NewData(model, source, labels, options)
    if not isinstance(model, SAMGEP) and (
        past_only or recalibrate or by is not None or compare is not None
    ):
        raise InputError("--as-of, --recalibrate, --by and --compare are for a phenotype model.")
    compared = as_labels(compare, new.reading | {"label": None})
    with working_in(out, "predict", RESULTS, [source, labels, compare, *inputs]) as output:
        keys = PERIOD_KEYS if takes_table(model) else EVENT_KEYS
        data = open_source(source, keys, new.reading, partitioned, output.scratch, model.n_jobs)
        if isinstance(model, SAMGEP):
            gather = partial(new.periods, model, data)
            return _predict(model, gather, output, past_only, recalibrate, by, compared)
        return _assign(model, new.cohort(data), output)


def read_like(
    model: Model, source: Source | Events, *, labels: Labels | Source | None = None, **options: Any
) -> Events | Periods:
    """Read raw data, and prepare it as the model's own was.

    Parameters
    ----------
    model : PathwayClustering or SAMGEP
        A fitted model.
    source : path or frame or Events
        Raw events or a table of periods, whichever the model was fitted to.
    labels : Labels or path or frame, optional
        For a phenotype model, a table of the labels that are known.
    **options
        `index_dates`, `follow_up`, `observed` and `covariates` are the tables by id that the
        model's cohort took, and `study_end` replaces its own. `predictors` is the table by id
        that holds a phenotype model's predictors.
        `in_days=True` says that numeric times count days, so that they and dates may stand
        for each other. The arguments of `read_events` or `read_periods` override the model's.

    Returns
    -------
    Events or Periods
        A cohort for a clustering to assign, or periods for a phenotype model to predict.

    Examples
    --------
    >>> table = {"id": [1, 1, 2], "time": [3, 9, 4], "event": ["scan", "surgery", "scan"]}
    >>> model = dc.PathwayClustering(2).fit(dc.read_events(table).around("scan"))
    >>> dc.read_like(model, table)[0]
    [('scan', 0.0), ('surgery', 6.0)]
    """
    new = _NewData(model, source, labels, options)
    whole = Whole(source, new.reading)
    if isinstance(model, SAMGEP) and takes_table(model):
        return new.periods(model, whole, False).sample
    data = new.finished(new.prepare(raw_events(whole)))
    if isinstance(data, Periods):
        return with_predictors(Gathered(data), new.predictors).sample
    return data


def takes_table(model: Model) -> bool:
    """Return whether the model was fitted on a ready table of periods, and not on events."""
    return isinstance(model, SAMGEP) and model.rules_.source == "table"


def reading_of(model: Model) -> dict[str, Any]:
    """Return the reader's arguments that carry over to new data."""
    reading = _preprocessing_of(model).reading
    columns = ("period", "label") if takes_table(model) else ("time", "event")
    carried = {
        key: value
        for key, value in reading.items()
        if key in (*_CARRIED_OVER, *columns) or (key == "date_format" and value not in ORDERS)
    }
    # Ends and values that the fit did not have are not read.
    return carried if takes_table(model) else {"end": "", "value": ""} | carried


def rules_of(model: Model) -> tuple[Rule, ...]:
    """Return the steps of the model's cohort."""
    return _preprocessing_of(model).rules


def _preprocessing_of(model: Model) -> Preprocessing:
    if not isinstance(model, Model) or not hasattr(model, "model_"):
        raise InputError("Give a fitted model first, as from load, and then the data.")
    if not isinstance(model, SAMGEP):
        return model.model_.preprocessing
    unit = model.rules_.unit
    return model.preprocessing_ or Preprocessing(time_unit=unit, dated=unit is not None)


class _NewData:
    """The arguments of `read_like`, checked against the model."""

    def __init__(
        self, model: Model, source: Source, labels: Any, options: Mapping[str, Any]
    ) -> None:
        reading = dict(options)
        for_events = {x: reading.pop(x) for x in options if x in (*TABLES, "study_end", "in_days")}
        self.predictors = reading.pop("predictors", None)
        if self.predictors is not None and not (
            isinstance(model, SAMGEP) and model.rules_.predictors
        ):
            raise InputError("The model takes no predictors. Leave them out.")
        self.model, self.name = model, source if is_path(source) else "the data"
        self.reading, self.names_label = reading_of(model) | reading, "label" in reading
        if for_events.get("in_days") and self.reading.get("date_format") == "number":
            self.reading["date_format"] = reading.get("date_format")  # 20210304 may now be a date.
        if is_cdm(source, reading):
            self.reading = (
                _OLD_EXTRACT | Extract.among(_preprocessing_of(model).reading) | self.reading
            )
        if reading.get("end") or reading.get("duration"):  # Either stands in for the other.
            self.reading |= {key: reading.get(key, "") for key in ("end", "duration")}
        if takes_table(model) and any(
            v is not None and v is not False for v in for_events.values()
        ):
            raise InputError(
                "The model takes a table of periods. Leave out the options for events."
            )
        if labels is not None and not isinstance(model, SAMGEP):
            raise InputError("Labels are for a phenotype model, and this is a clustering.")
        self.labels = as_labels(labels, self.reading)
        self.known = model.rules_.features if isinstance(model, SAMGEP) else model.model_.types
        # Workers get this alone, and not the estimator with its patients.
        self.prepare = partial(_prepare, _preprocessing_of(model), self.known, for_events)
        enrols = _preprocessing_of(model).enrols(for_events)
        self.gather = partial(gather_events, tables=checked_tables(for_events), enrols=enrols)

    def cohort(self, data: Whole | Scan) -> Gathered[Events]:
        found = self.gather(data, self.prepare, Quota(0, _CHECKED, _EVENTS_CHECKED))
        self.finished(found.sample)
        return found

    def periods(self, model: SAMGEP, data: Whole | Scan, reviewed: bool) -> Gathered[Periods]:
        """If they are `reviewed`, gather all the labelled, and a sample to weigh them by."""
        labels, start, quota = self.labels, model.rules_.start, None
        if reviewed or labels is not None:
            quota = usual_quota(seed_of(model.random_state), takes_table(model))
        if takes_table(model):
            settings = {"onset": model.onset_, "rules": model.rules_}
            # New patients need not have been reviewed.
            table = gather_table(data, settings, quota, labels, self.names_label)
            return with_predictors(table, self.predictors)
        quota = quota or Quota(0, _CHECKED, _EVENTS_CHECKED)
        found = self.gather(data, self.prepare, quota, keeping_labelled(start, labels))
        return with_predictors(gather_periods(found, self.finished, start, labels), self.predictors)

    def finished(self, cohort: Events) -> Events | Periods:
        """Refuse a cohort that is of no use to the model, and return it as the model takes it."""
        model, known = self.model, self.known
        if not len(cohort):
            step = next((c.step for c in cohort.history.counts if not c.patients), "Read")
            raise InputError(
                f"No patient of {self.name} is left after the model's step {step!r}. "
                "Check that the events are named as they were for the fit."
            )
        if isinstance(model, SAMGEP):
            cohort = replace(cohort, time_unit=model.rules_.unit)
            return make_periods(cohort, labels=self.labels, onset=model.onset_, rules=model.rules_)
        if known and cohort.types and set(cohort.types).isdisjoint(known):
            raise InputError(
                f"No event of {self.name} is of a type that the model knows, such as {known[0]!r}. "
                "Check the event column."
            )
        return cohort


def _prepare(
    preprocessing: Preprocessing, known: tuple[str, ...], options: dict[str, Any], raw: Events
) -> Events:
    return preprocessing.apply(replace(raw, types=respelt(raw.types, known)), **options)


def _predict(
    fitted: SAMGEP,
    gather: Callable[[bool], Gathered[Periods]],
    output: ResultFolder,
    past_only: bool,
    recalibrate: bool,
    by: "pd.Series[Any] | None",
    compared: Labels | None,
) -> Run[SAMGEP]:
    """Predict everybody, compare them with the fit's cohort, and validate on those with labels."""
    found, validation = gather(recalibrate), None
    chosen = model_for(fitted, new=True)
    remarks = [_OPEN] if chosen[0] is not fitted.model_ and not past_only else []
    if recalibrate:
        site = site_of(fitted, found.sample, found.unseen, *chosen)
        fitted, validation = recalibrated_to(fitted, site, past_only)
        remarks += [] if can_be_saved(fitted) else [UNSAVED]
    model, transport = model_for(fitted, new=True)
    past = transport.past_only() if past_only else None
    work = Predictor(model, fitted.n_jobs, prevalent=transport.prevalent, past=past)
    results, shares = found.for_everybody(work, "Predicting", found.kept)
    totals, drift, curves = totals_of(shares), None, pd.DataFrame()
    patients, labelled, _ = totals.iloc[0].tolist()

    if transport.features is not None:
        drift = drift_of(fitted, summarise_features(share.features for share in shares))
        if not fitted.allow_drift:
            check_drift(drift)
        if len(moved := drift.index[drift["finding"] != "none"]):
            names = listed(moved, quoted=True)
            remarks.append(f"These features differ markedly from the fit's: {names}.")
    if not (past_only or model.unvalidated):
        try:
            results["curves.csv"] = curves = cohort_curves((s.sums for s in shares), model.onset)
        except UnknownEndError as error:
            remarks.append(str(error))

    if labelled > found.sample.labelled.sum():  # A table's own labels show only once it is read.
        found = gather(True)
    sample = found.sample
    if labelled and not recalibrate:
        try:
            validation = site_of(fitted, sample, found.unseen, *chosen).validation(past_only)
        except UntestableError as error:
            remarks.append(str(error))
    notes = added_notes(dict.fromkeys(chain(sample.notes, *(each.notes for each in shares))))
    notes += (*placeholder_notes(shares), *remarks)
    if validation:
        validation = validation.beside(None if by is None else Groups.of(by, sample.ids), compared)
        shown: dict[str, Any] = {"curves": curves, "validation": validation, "drift": drift}
        results[REPORT] = phenotype_report(
            fitted, replace(sample, notes=notes), patients=patients, **shown
        )
        results |= {"accuracy.csv": validation.accuracy, "validation.csv": validation.table}
    elif by is not None or compared is not None:
        raise InputError("--by and --compare need the labels of new patients. Give --labels.")
    results["drift.csv"] = drift
    results[MODEL] = to_bytes(fitted) if recalibrate and can_be_saved(fitted) else None
    files = output.write(as_results(results), fitted.n_jobs)
    return Run(fitted, files, patients, None, totals, found.counts, notes, validation)


def _assign(
    model: PathwayClustering, found: Gathered[Events], output: ResultFolder
) -> Run[PathwayClustering]:
    counts = found.counts
    assert counts is not None
    tables, sums = found.for_everybody(partial(_assigned, model.model_, model.n_jobs), "Assigning")
    with_unknown, *sizes = np.sum(sums, axis=0)
    unknown = counts.types[~counts.types["type"].isin(model.model_.types)].reset_index(drop=True)
    tables["attrition.csv"] = counts.attrition
    tables["unknown_types.csv"] = unknown if len(unknown) else None
    totals = pd.DataFrame({"patients": sizes}, model.clusters_.index)
    totals["share"] = totals["patients"] / counts.patients
    note = (
        f"Events left out, of types new to the model: {unknown['events'].sum():,}, "
        f"in {with_unknown:,} patient(s)."
    )
    notes = (*found.notes, *counts.notes, *[note] * bool(with_unknown))
    files = output.write(as_results(tables), model.n_jobs)
    return Run(model, files, counts.patients, None, totals, counts, notes)


def _assigned(model: PathwayModel, n_jobs: Jobs, cohort: Events) -> tuple[Tables, Ints]:
    """Return the files, and the patients with events of unknown types, then of each cluster."""
    table = model.assign(cohort, n_jobs).reset_index()
    sums = np.bincount(table["cluster"], minlength=len(model.numbers) + 1)
    sums[0] = np.count_nonzero(table["unknown_events"])
    return {**by_patient(table), **treatment_lines(cohort)}, sums
