"""`decursus predict`: a saved model, applied to new patients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decursus.cli.options import Jobs, Out, ReadOptions, ScaleOptions, files_named, option, spread
from decursus.cli.phenotype import Compare, cohort_summary, groups_by, read_predictors
from decursus.cli.terminal import say, wrote
from decursus.errors import InputError

if TYPE_CHECKING:
    from decursus.models import Model
    from decursus.pathways.clustering import PathwayClustering
    from decursus.workflows.run import Run

_option = partial(option, "Periods and labels")


@dataclass(frozen=True)
class LabelOptions:
    """For a phenotype model. Labels that are known validate it, and are then taken as true."""

    period: Annotated[str | None, _option("The period column.", "COLUMN")] = None
    label: Annotated[str | None, _option("The label column.", "COLUMN")] = None
    labels: Annotated[Path | None, _option("A table of the labels that are known.", "FILE")] = None
    recalibrate: Annotated[
        bool, _option("Adapt the model to the labels, and save it.", "", "--recalibrate")
    ] = False
    as_of: Annotated[bool, _option("Predict each period from the past alone.", "", "--as-of")] = (
        False
    )
    complete_records: Annotated[
        bool,
        _option(
            "No record is still in progress, so its end may be read.", "", "--complete-records"
        ),
    ] = False
    allow_drift: Annotated[
        bool, _option("Go on if a feature seems to have other units.", "", "--allow-drift")
    ] = False
    by: Annotated[
        str | None, _option("A column of --covariates, to split the accuracy.", "COLUMN")
    ] = None


@spread
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.decursus file.")],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Raw events or periods, like the model's own.")
    ],
    out: Out,
    options: ReadOptions,
    known: LabelOptions,
    scale: ScaleOptions,
    in_days: Annotated[
        bool,
        typer.Option(
            "--in-days", metavar="", help="Numeric times count days, so they can mix with dates."
        ),
    ] = False,
    compare: Compare = None,
    jobs: Jobs = None,
) -> None:
    """Apply a saved model to new patients, with its own columns and cohort rules."""
    from decursus.models import load
    from decursus.workflows.predict import predict_partitions

    fitted = load(model)
    if "allow_drift" in fitted.get_params():
        fitted.set_params(allow_drift=known.allow_drift, complete_records=known.complete_records)
    with scale.workers(jobs) as n_jobs:
        run = predict_partitions(
            fitted.set_params(n_jobs=n_jobs),
            data,
            out,
            in_days=in_days,
            past_only=known.as_of,
            recalibrate=known.recalibrate,
            compare=compare,
            partitioned=scale.partitioned,
            inputs=[model, *files_named(options, known)],
            **_arguments(fitted, options, known),
        )
        say(*cohort_summary(run) if "periods" in run.totals else _assigned(run))
    say(wrote(run.files, out))


def _arguments(model: "Model", options: ReadOptions, known: LabelOptions) -> dict[str, Any]:
    """Read the side tables, and return the arguments of `read_like`."""
    from decursus.data.values import predictor_columns
    from decursus.io.labels import read_labels
    from decursus.phenotypes.samgep import SAMGEP
    from decursus.workflows.predict import reading_of, rules_of, takes_table

    reading, columns = options.reading, {"period": known.period, "label": known.label}
    if takes_table(model):
        if reading.keys() & {"time", "event", "end", "duration", "value"}:
            raise InputError(
                "The model takes a table of periods. Leave out the options for events."
            )
        reading |= {key: name for key, name in columns.items() if name}
    elif any(columns.values()) and not known.labels:
        raise InputError("The model takes events. --period and --label are columns of --labels.")
    id = (reading_of(model) | reading).get("id", "id")
    if kind := reading_of(model).get("date_format"):  # It holds for the side tables too.
        formats: dict[str, Any] = {"date_format": [kind, *(options.date_format or ())]}
        options = replace(options, **formats)
    labels = known.labels and read_labels(
        known.labels, id, known.period, known.label, options.label_time, **options.format
    )
    conditions = [rule["condition"] for rule in rules_of(model) if rule["step"] == "where"]
    groups = groups_by(options.covariates, known.by, id, options.format)
    if isinstance(model, SAMGEP) and model.rules_.predictors and not model.rules_.demographic:
        reading["predictors"] = read_predictors(
            options, id, predictor_columns(model.rules_.predictors)
        )
    return options.by_patient(id, conditions) | {"labels": labels, "by": groups} | reading


def _assigned(run: "Run[PathwayClustering]") -> Iterator[str]:
    counts = run.census
    assert counts is not None
    yield f"{counts.patients:,} patients, {counts.events:,} events"
    if left_out := counts.attrition["patients_removed"].sum():
        yield f"Patients left out by the model's cohort rules: {left_out:,}."
    for number, patients, share in run.totals.itertuples():
        shares = f"{share:.0%}; {run.model.clusters_['share'][number]:.0%} at the fit"
        yield f"Cluster {number}, {patients:,} patients ({shares})"
    yield from run.notes
