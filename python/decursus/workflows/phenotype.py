"""The pipelines of `phenotype` and `review`, from a source of periods or events to their files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decursus._parallel import Jobs
from decursus.data.code_matching import as_patterns
from decursus.data.events import Events
from decursus.data.history import DEATHS
from decursus.data.ids import match_ids
from decursus.data.labels import Labels
from decursus.data.notes import added_notes
from decursus.data.periods import Periods
from decursus.errors import InputError, MissingColumn
from decursus.io.labels import read_labels
from decursus.io.omop import ALL, entering, is_cdm
from decursus.io.options import for_side_tables
from decursus.io.periods import make_periods
from decursus.io.results import ResultFolder, write_file
from decursus.io.tables import Source
from decursus.models import to_bytes
from decursus.partitions.parts import Tables, as_results
from decursus.partitions.readers import (
    Gathered,
    gather_cohort,
    gather_periods,
    gather_table,
    keeping_labelled,
)
from decursus.partitions.sample import Quota
from decursus.partitions.scan import EVENT_KEYS, PERIOD_KEYS, open_source
from decursus.phenotypes.corrected_curves import CurveCorrection, UnlabelledSums
from decursus.phenotypes.curves import UnknownEndError
from decursus.phenotypes.drift import feature_sums
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.in_progress import PastOnly
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import cut_by_rows
from decursus.phenotypes.predict import (
    Predictions,
    dated_events,
    draw_states,
    draws_by_patient,
    undated,
)
from decursus.phenotypes.review import review
from decursus.phenotypes.samgep import SAMGEP, can_be_saved, checked_settings, fit_sample
from decursus.phenotypes.saved import UNSAVED
from decursus.phenotypes.training import seed_of
from decursus.phenotypes.validation import Validation
from decursus.report.phenotypes import phenotype_report
from decursus.workflows.run import MODEL, REPORT, Run, working_in

RESULTS = (
    *("predictions.csv", "patients.csv", "predicted_events.csv", "draws.csv", "curves.csv"),
    *("group_curves.csv", "weights.csv", "features.csv", "accuracy.csv", "validation.csv"),
    *("attrition.csv", "figures/*.svg", MODEL, REPORT),
)
# Drawn by the fit's own hashes, so that it mostly learns from the same patients as in memory.
_SAMPLED, _VALUES_SAMPLED, _EVENTS_SAMPLED = 50_000, 6_000_000, 2_000_000
_NO_GROUPS = "The data has no covariate {!r}. Groups then need both --covariates FILE and --by."
_ROWS_PER_PIECE = 1_000_000


def phenotype_partitions(
    source: Source,
    out: str | os.PathLike[str],
    model: SAMGEP | None = None,
    *,
    labels: Labels | Source | None = None,
    period_length: float | None = None,
    cohort: Mapping[str, Any] | None = None,
    by: "pd.Series[Any] | str | None" = None,
    compare: Labels | Source | None = None,
    draws: int = 0,
    sample_size: int | None = None,
    partitioned: bool | None = True,
    inputs: Iterable[object] = (),
    **options: Any,
) -> Run[SAMGEP]:
    """Date a phenotype in a source, and write the files of `decursus phenotype`.

    Parameters
    ----------
    source : path
        Parquet, a MEDS or OMOP folder, or a database's URL. Unpartitioned, any source.
    out : path
        The folder for the results.
    model : SAMGEP, optional
        The settings; a copy is fitted. Its `n_jobs` is threads, or a Dask client.
    labels : Labels or path or frame, optional
        A table of labels, as `read_labels` takes or returns it.
    period_length : float, optional
        Read the source as events, as `make_periods` does, and not as a ready table.
    cohort : dict, optional
        For events, the arguments of `Events.around`.
    by : Series or str, optional
        A group by id, for curves and accuracy in each group; or the source's own, such as "sex".
    compare : Labels or path or frame, optional
        Another algorithm's `id` and `onset`, to be scored on the same charts.
    draws : int
        The histories to draw for each patient.
    sample_size : int, optional
        The unlabelled patients to fit, in partitions. Default: enough for the fit, up to 50,000.
    partitioned : bool or None
        False holds the source in memory and fits everybody. None chooses as the command does.
    inputs : iterable of paths
        Other files, which no result may replace.
    **options
        The arguments of `read_periods`, or of `read_events` and `make_periods`.
        `predictors` may also be a frame by id, as `Periods.with_predictors` takes it.

    Returns
    -------
    Run
        The fitted model, the names of the files and the cohort's size.

    Examples
    --------
    >>> simulated = dc.simulate_phenotypes(80, n_labelled=40, n_features=5, mean_periods=6)
    >>> simulated.periods.to_frame().to_parquet("periods.parquet")
    >>> dc.phenotype_partitions("periods.parquet", "phenotype", dc.SAMGEP(cv=2)).patients
    80
    """
    fitted = SAMGEP(**model.get_params(deep=False) if model else {})
    seed, n_jobs = seed_of(fitted.random_state), fitted.n_jobs
    checked_settings(fitted)
    if not isinstance(by, pd.Series | str | None):
        raise InputError("Give the groups as a Series by id, as partitions have no one order.")
    if not isinstance(draws, Integral) or draws < 0:
        raise InputError(f"draws must be a whole number, 0 or more, not {draws!r}.")
    if period_length is not None and labels is None and fitted.anchor is None:
        raise InputError(
            "Events need a table of labels. Give --labels (labels= in Python), or else --anchor."
        )
    quota = (
        usual_quota(seed, period_length is None)
        if sample_size is None
        else Quota.exactly(seed, sample_size)
    )
    compared = as_labels(compare, options | {"label": None})
    options["onset"] = fitted.onset or options.get("onset", False)
    with working_in(out, "phenotype", RESULTS, [source, labels, compare, *inputs]) as output:
        options |= {"labels": labels, "period_length": period_length, "cohort": cohort}
        trait = by if isinstance(by, str) else None
        found = labelled_periods(source, output, quota, partitioned, n_jobs, trait, **options)
        by = found.groups if isinstance(by, str) else by
        periods = found.sample
        groups = None if by is None else Groups.of(by, periods.ids)
        fitting = fit_sample(fitted.set_params(onset=periods.onset), periods, found.unseen)
        validation = (
            None if fitted.accuracy_ is None else fitted.validate(periods, by=by, compare=compared)
        )
        if (silver := fitted.model_.silver) and (draws or compared or groups):
            raise InputError("--draws, --compare and --by need reviewed charts. Give --labels.")
        correction = None if silver else CurveCorrection.of(fitting, periods, groups, n_jobs)
        refits = fitting.bootstrap(draws, n_jobs)[1] if draws else []
        summing = correction.summing if correction else None
        work = Predictor(fitted.model_, n_jobs, summing, refits, fitted.transport_.prevalent)
        tables, shares = found.for_everybody(work, "Predicting", found.kept)
        notes = [*periods.notes, *placeholder_notes(shares), *_sample_note(periods, found.unseen)]
        notes += [] if can_be_saved(fitted) else [UNSAVED]
        patients = len(periods) + found.unseen
        curves = by_group = None
        try:
            if correction:
                curves, by_group = correction.curves([share.sums for share in shares])
        except UnknownEndError as error:
            notes.append(str(error))
        periods = replace(periods, notes=tuple(notes))
        results = tables | _results(fitted, periods, patients, validation, curves, by_group)
        files = output.write(as_results(results), n_jobs)
    totals = totals_of(shares)
    return Run(fitted, files, patients, periods, totals, found.counts, periods.notes, validation)


def usual_quota(seed: int, table: bool) -> Quota:
    """Return how many unlabelled patients to sample, from a ready table or from events."""
    return Quota(seed, _SAMPLED, _VALUES_SAMPLED if table else _EVENTS_SAMPLED)


def labelled_periods(
    source: Source,
    output: ResultFolder,
    quota: Quota,
    partitioned: bool | None,
    n_jobs: Jobs,
    trait: str | None = None,
    labels: Labels | Source | None = None,
    period_length: float | None = None,
    cohort: Mapping[str, Any] | None = None,
    **options: Any,
) -> Gathered[Periods]:
    """Gather the periods of a ready table or of events. See `phenotype_partitions`.

    Everybody's value of `trait`, one of the source's own covariates, becomes the `groups`.
    """
    table = (
        options.pop("predictors") if isinstance(options.get("predictors"), pd.DataFrame) else None
    )
    reading = dict(options)
    making = {key: reading.pop(key) for key in options if key in signature(make_periods).parameters}
    ignore, start = reading.pop("ignore", ()), making.pop("start", None)
    known, unknown = as_labels(labels, reading), making.pop("unknown_patients", "refuse")
    if period_length is None:
        if making.pop("predictors", None):
            raise InputError("The predictors need their table. Give --covariates FILE.")
        if trait:
            raise InputError(_NO_GROUPS.format(trait))
        if cohort or start is not None:
            raise InputError("cohort= and start= are for events. Give period_length= as well.")
        try:
            data = open_source(source, PERIOD_KEYS, reading, partitioned, output.scratch, n_jobs)
            found = gather_table(data, making | {"ignore": ignore}, quota, known, True, unknown)
            return with_predictors(found, table)
        except MissingColumn as error:
            if reading.get("period", "period") not in error.columns:
                raise
            raise InputError(f"{error} For events, give --labels and --period-length.") from None
    if ignore:
        raise InputError("--ignore is for columns. To leave out a type of event, give --drop.")
    starts = tuple(as_patterns(() if start is None else start))
    if is_cdm(source, reading) and not reading.get("concepts"):
        reading = {"tables": ALL} | reading  # Measurements say much of a condition.
    data = open_source(source, EVENT_KEYS, reading, partitioned, output.scratch, n_jobs)
    # Any step limits the events to observed time.
    cohort = {"death": DEATHS, **entering(cohort or {}, reading)}
    events = gather_cohort(data, cohort, quota, keeping_labelled(starts, known))
    making |= {"period_length": period_length, "start": start, "unknown_patients": unknown}
    make = partial(make_periods, labels=known, **making)
    found = with_predictors(gather_periods(events, make, starts, known, unknown), table)
    return replace(found, groups=_groups(events, trait)) if trait else found


def _groups(found: Gathered[Events], trait: str) -> "pd.Series[Any]":
    pieces = found.for_everybody(partial(_trait, trait), "Grouping")[1]
    if (groups := pd.concat(pieces)).isna().all():
        raise InputError(_NO_GROUPS.format(trait))
    return groups.infer_objects()


def _trait(name: str, events: Events) -> "tuple[Tables, pd.Series[Any]]":
    return {}, events.covariates.reindex(columns=[name])[name].astype(object)


def with_predictors(found: Gathered[Periods], table: pd.DataFrame | None) -> Gathered[Periods]:
    """Return the cohort with these predictors, in the sample and in every partition."""
    if table is None:
        return found
    sample = found.sample.with_predictors(table)
    add = partial(_add_predictors, table, sample.rules.predictors)
    read = partial(_read_then, found.read, add)
    return replace(found, sample=sample, kept=found.kept and add(found.kept), read=read)


def _add_predictors(table: pd.DataFrame, names: tuple[str, ...], some: Periods) -> Periods:
    """Give some of a cohort's patients its predictors, at a cost that follows their number."""
    rows = match_ids(table.index, some.ids)
    some = replace(some, rules=replace(some.rules, predictors=names))
    return some.with_predictors(table.iloc[np.unique(rows[rows >= 0])])


def _read_then(read: Any, step: Any, partition: Any) -> Any:
    return (periods := read(partition)) and step(periods)


def as_labels(labels: Labels | Source | None, reading: Mapping[str, Any]) -> Labels | None:
    """Read a table of labels as the data is read."""
    if labels is None or isinstance(labels, Labels):
        return labels
    columns = {key: reading[key] for key in PERIOD_KEYS if key in reading}
    return read_labels(labels, **columns, **for_side_tables(reading))


class Share(NamedTuple):
    """What the caller learns of one partition's patients."""

    patients: int
    labelled: int
    periods: int
    notes: tuple[str, ...]
    placeholders: tuple[str, ...]
    """The note on values that stand for missing ones, if there are any."""
    features: pd.DataFrame | None
    """The `feature_sums` of new patients."""
    sums: Any = None
    """By period, from which the curves are made."""


def placeholder_notes(shares: Sequence[Share]) -> tuple[str, ...]:
    """Return the note on values that stand for missing ones in the whole cohort, if any do."""
    return added_notes(note for share in shares for note in share.placeholders)


def totals_of(shares: Sequence[Share]) -> pd.DataFrame:
    """Return one row with the `patients`, `labelled` and `periods` of the whole cohort."""
    totals = pd.DataFrame([share[:3] for share in shares], columns=Share._fields[:3])
    return totals.sum().to_frame().T


@dataclass(frozen=True, eq=False)
class Predictor:
    """Makes the files with rows for each patient, for a cohort or any part of it."""

    model: PhenotypeModel
    n_jobs: Jobs
    summing: UnlabelledSums | None = None
    """Gives the sums for corrected curves. Without it they are the model's own."""
    refits: Sequence[PhenotypeModel] = ()
    """A model for each draw."""
    prevalent: float = 0.0
    past: PastOnly | None = None
    """With this, only the predictions from the past alone are made."""

    def __call__(self, periods: Periods) -> tuple[Tables, Share]:
        onset, summing, n_jobs = self.model.onset, self.summing, self.n_jobs
        wanted = ["rows", "patients", *["episodes"] * (not onset), *["sums"] * (not summing)]
        found = Predictions(self.model, periods, wanted, True, n_jobs, self.prevalent, self.past)
        sizes = len(periods), int(periods.labelled.sum()), len(periods.periods)
        placeholders = self.model.features.placeholder_note(periods)
        features = None if summing else feature_sums(periods, self.model.features)
        share = Share(*sizes, periods.notes, placeholders, features)
        if self.past:
            return {"predictions.csv": _in_pieces(found)}, share
        patients = found.patients()
        if periods.origins is not None:
            patients["origin"], onsets = periods.origins, patients["onset"].mask(undated(patients))
            patients["onset_time"] = periods.start_times(patients["id"], onsets)
        episodes = None if onset else found.episodes()
        tables: dict[str, Any] = {
            "predictions.csv": _in_pieces(found),
            "patients.csv": patients,
            "predicted_events.csv": dated_events(periods, patients, episodes),
        }
        if summing and self.refits:
            states = draw_states(periods, self.refits, summing.seed, n_jobs)
            tables["draws.csv"] = draws_by_patient(periods, states)
        sums = summing(periods, n_jobs) if summing else found.sums()
        return tables, share._replace(sums=sums)


def _in_pieces(found: Predictions) -> Iterator[pd.DataFrame]:
    periods = found.periods
    for patients in cut_by_rows(periods.lengths, _ROWS_PER_PIECE):
        frame = found.rows(patients)
        if periods.rules.source == "table" and periods.origins is not None:
            frame["time"] = periods.start_times(frame["id"], frame["period"])
        yield frame


def _results(
    model: SAMGEP,
    sample: Periods,
    patients: int,
    validation: Validation | None,
    curves: pd.DataFrame | None,
    by_group: pd.DataFrame | None,
) -> dict[str, Any]:
    """Return the files about the whole cohort, by name. None is a file that is not made."""
    weights = model.sampling_.weights[sample.labelled]
    notes = (*sample.notes, *model.sampling_.weighting_in_words())
    shown = next(each for each in (by_group, curves, pd.DataFrame()) if each is not None)
    page = phenotype_report(
        model, replace(sample, notes=notes), curves=shown, patients=patients, validation=validation
    )
    return {
        "curves.csv": curves,
        "group_curves.csv": by_group,
        "weights.csv": None if model.sampling_.source == "equal" else weights.to_frame(),
        "features.csv": model.feature_importance_,
        "accuracy.csv": model.accuracy_,
        "validation.csv": validation and validation.table,
        "attrition.csv": sample.attrition,
        **{f"figures/{name}.svg": svg for name, svg in page.figures.items()},
        MODEL: to_bytes(model) if can_be_saved(model) else None,
        REPORT: page,
    }


def _sample_note(periods: Periods, unseen: int) -> list[str]:
    note = (
        "The model was fitted to every labelled patient and a random sample of "
        f"{np.count_nonzero(~periods.labelled):,} others. The curves and counts are of everybody."
    )
    return [note] if unseen else []


def write_sheet(
    source: Source,
    out: Path,
    charts: int,
    settings: Mapping[str, Any],
    inputs: Iterable[object],
    **options: Any,
) -> tuple[Periods, str]:
    """Return the periods, and the name of the sheet that was written in `out`.

    `settings` are those of `review`, and `options` those of `phenotype_partitions`.
    """
    with working_in(out, "review", (), [source, *inputs]) as output:
        periods = labelled_periods(source, output, Quota(0, 0, 0), False, 1, **options).sample
        sheet = review(periods, charts, **settings)
        name = f"review_{sheet['round'].iloc[0]}.csv"
        if os.path.lexists(output.path / name):
            raise InputError(
                f"{out / name} exists, and may hold a review. Fill it in and give it with "
                "--labels to draw the next round, or give another folder."
            )
        write_file(output.path / name, sheet)
    return periods, name
