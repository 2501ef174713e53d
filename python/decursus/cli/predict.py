"""`decursus predict`: a saved model, applied to new patients."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decursus.cli import phenotype_results
from decursus.cli.inputs import ReadOptions, spread
from decursus.cli.options import MODEL, Jobs, Out
from decursus.cli.terminal import say, wrote
from decursus.errors import InputError

if TYPE_CHECKING:
    from decursus.data.events import Events
    from decursus.data.periods import Periods
    from decursus.io.results import Result
    from decursus.models.files import Model
    from decursus.pathways.clustering import PathwayClustering
    from decursus.phenotypes.samgep import SAMGEP

    Outcome = tuple[dict[str, Result | None], list[str]]

RESULTS = (
    *("assignments.csv", "clarity.csv", "attrition.csv", "unknown_types.csv"),
    *("predictions.csv", "patients.csv", "curves.csv", "predicted_events.csv"),
)


def _option(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Periods and labels")


@dataclass(frozen=True)
class LabelOptions:
    """For a phenotype model. Labels that are known are taken as true."""

    period: Annotated[str | None, _option("The period column.", "COLUMN")] = None
    label: Annotated[str | None, _option("The label column.", "COLUMN")] = None
    labels: Annotated[Path | None, _option("A table of the labels that are known.", "FILE")] = None


@spread
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.decursus file.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Raw events or periods, like the model's own.")
    ],
    out: Out,
    options: ReadOptions,
    known: LabelOptions,
    in_days: Annotated[
        bool,
        typer.Option("--in-days", help="Numeric times count days, so they can mix with dates."),
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Apply a saved model to new patients, with its own columns and cohort rules."""
    from decursus.io.results import check_destination, write_results

    inputs = [model, data, known.labels, *options.files]
    check_destination(out, RESULTS, inputs)
    if (out / MODEL).exists():
        raise InputError(f"{out} holds the results of a fit. Give another folder for these.")
    from decursus.models.files import load
    from decursus.phenotypes.samgep import SAMGEP

    fitted = load(model).set_params(n_jobs=jobs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        new = _read(fitted, data, options, known, in_days)
        results, lines = (_phenotype if isinstance(fitted, SAMGEP) else _pathways)(fitted, new)
        write_results(out, results, inputs, jobs)
    say(*lines, *dict.fromkeys(str(each.message) for each in caught), wrote(results, out))


def _read(
    model: "Model", data: Path, options: ReadOptions, known: LabelOptions, in_days: bool
) -> Any:
    from decursus.io.labels import read_labels
    from decursus.models.new_data import read_like, reading_of, takes_table

    reading, columns = options.reading, {"period": known.period, "label": known.label}
    if takes_table(model):
        if options.time or options.event:
            raise InputError("The model takes a table of periods. Leave out --time and --event.")
        reading |= {key: name for key, name in columns.items() if name}
    elif any(columns.values()) and not known.labels:
        raise InputError("The model takes events. --period and --label are columns of --labels.")
    id = (reading_of(model) | reading).get("id", "id")
    index_dates, follow_up = options.dates(id)
    labels = known.labels and read_labels(
        known.labels, id, known.period, known.label, options.time, **options.format
    )
    tables = {"index_dates": index_dates, "follow_up": follow_up, "labels": labels}
    return read_like(model, data, in_days=in_days, **tables, **reading)


def _pathways(model: "PathwayClustering", cohort: "Events") -> "Outcome":
    from decursus.data.summary import type_counts

    table, attrition, unknown = model.assign(cohort), cohort.attrition, None
    if table["unknown_events"].any():
        types = type_counts(cohort)
        unknown = types[~types["type"].isin(model.model_.types)].reset_index(drop=True)
    lines = [f"{len(cohort):,} patients, {len(cohort.codes):,} events"]
    if left_out := attrition["patients_removed"].sum():
        lines.append(f"Patients left out by the model's cohort rules: {left_out:,}.")
    for number, row in model.clusters_.iterrows():
        own = table["cluster"] == number
        shares = f"{own.mean():.0%}; {row['share']:.0%} at the fit"
        lines.append(f"Cluster {number}, {own.sum():,} patients ({shares})")
    return {
        "assignments.csv": table[["cluster", "distance"]],
        "clarity.csv": table[["clarity", "unknown_events"]],
        "attrition.csv": attrition,
        "unknown_types.csv": unknown,
    }, lines


def _phenotype(model: "SAMGEP", periods: "Periods") -> "Outcome":
    lines = [phenotype_results.sizes(model, periods), *periods.notes]
    return phenotype_results.prediction_results(model, periods), lines
