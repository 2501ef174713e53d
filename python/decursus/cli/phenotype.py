"""`decursus phenotype`: when each patient had a condition, from codes and a few labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decursus.cli.options import (
    CohortOptions,
    Jobs,
    Out,
    ReadOptions,
    ScaleOptions,
    Seed,
    files_named,
    given,
    option,
    spread,
)
from decursus.cli.terminal import say, wrote
from decursus.errors import InputError
from decursus.io.options import Format

if TYPE_CHECKING:
    import pandas as pd

    from decursus.phenotypes.samgep import SAMGEP
    from decursus.workflows.run import Run

DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A table with a row for each patient and period or, with --period-length, events.",
    ),
]
Compare = Annotated[
    Path | None,
    typer.Option(
        help="Another algorithm's id and onset, to score on the same charts.", metavar="FILE"
    ),
]
Anchor = Annotated[
    list[str] | None,
    typer.Option(
        help="The condition's own code, or a prefix with *. Repeatable. It lets unlabelled "
        "patients teach the model, even with no labels.",
        metavar="CODE",
    ),
]
_option = partial(option, "Periods and labels")


@dataclass(frozen=True)
class PeriodOptions:
    """How to get labelled periods, from a ready table or from events.

    Each is an argument of `read_periods` or `make_periods`.
    """

    period: Annotated[str | None, _option("The period column. Default: period.", "COLUMN")] = None
    label: Annotated[str | None, _option("The label column. Default: label.", "COLUMN")] = None
    labels: Annotated[
        list[Path] | None,
        _option("A table of labels by period, onsets, episodes or statuses. Repeatable.", "FILE"),
    ] = None
    period_length: Annotated[
        float | None, _option("Read DATA as events, in periods this long (days for dates).", "D")
    ] = None
    start: Annotated[
        list[str] | None, _option("Start each patient's periods at this target code.", "EVENT")
    ] = None
    utilization: Annotated[
        str | None, _option("The column, or type of event, that counts encounters.", "NAME")
    ] = None
    ignore: Annotated[list[str] | None, _option("A column that is no feature.", "COLUMN")] = None
    predictor: Annotated[
        list[str] | None, _option("A column of --covariates to use as a feature.", "COLUMN")
    ] = None
    unknown_patients: Annotated[
        str, _option("What to do with labelled patients whom DATA lacks.", "refuse|drop|keep")
    ] = "refuse"
    onset: Annotated[bool, _option("The condition lasts once it has begun.", "", "--onset")] = False

    def arguments(self, options: CohortOptions, need_labels: bool = True) -> dict[str, Any]:
        """Read the side tables, and return the arguments of `phenotype_partitions`."""
        from decursus.io.labels import read_labels

        own, id = given(self), options.id or "id"
        period, label = own.pop("period", None), own.pop("label", None)
        if named := own.pop("predictor", None):
            own["predictors"] = read_predictors(options, id, named) if options.covariates else named
        if self.labels:
            columns = id, period, label, options.label_time
            own["labels"] = read_labels([*self.labels], *columns, **options.format)
        if self.period_length is not None:
            return own | {"cohort": options.steps()} | options.reading
        for name in [*given(options), *["start"] * bool(self.start)]:
            if name not in ("id", "time", "covariates", "death", *Format.among(options.reading)):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is for events. Give --period-length as well.")
        if need_labels and not self.labels:
            label = label or "label"
        if options.death:
            if len(options.death) > 1:
                raise InputError("A table of periods has one column of deaths. Give --death once.")
            own["death"] = options.death[0]
        return (
            own
            | {"id": id, "period": period or "period", "label": label}
            | Format.among(options.reading)
        )


@spread
def phenotype(
    data: DataArgument,
    out: Out,
    source: PeriodOptions,
    options: CohortOptions,
    scale: ScaleOptions,
    embeddings: Annotated[
        Path | None, typer.Option(help="A table with a vector for each feature.", metavar="FILE")
    ] = None,
    anchor: Anchor = None,
    method: Annotated[
        str, typer.Option(help="The default needs fewer labels.", metavar="auto|paper")
    ] = "auto",
    weighting: Annotated[
        str,
        typer.Option(
            help="Auto takes the labels' weights, or estimates them if the labelled differ.",
            metavar="auto|estimated|none",
        ),
    ] = "auto",
    covariates: Annotated[
        Path | None, typer.Option(help="A table with a row for each patient.", metavar="FILE")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(help="Its column by which to split curves and accuracy.", metavar="COLUMN"),
    ] = None,
    compare: Compare = None,
    draws: Annotated[
        int, typer.Option(min=0, help="Histories to draw, for multiple imputation.", metavar="N")
    ] = 0,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Estimate when each patient had a condition, from codes and a few reviewed charts."""
    from decursus.io.side_tables import read_embeddings
    from decursus.phenotypes.samgep import SAMGEP
    from decursus.workflows.phenotype import phenotype_partitions

    if covariates and not (by or options.where or source.predictor):
        raise InputError(
            "Say what to take from --covariates: give --by COLUMN or --predictor COLUMN."
        )
    groups = groups_by(covariates, by, options.id or "id", options.format) if covariates else by
    model = SAMGEP(
        method,
        embeddings=read_embeddings(embeddings, **options.format) if embeddings else None,
        anchor=anchor or None,
        weighting=weighting,
        random_state=seed,
    )
    with scale.workers(jobs) as n_jobs:
        run = phenotype_partitions(
            data,
            out,
            model.set_params(n_jobs=n_jobs),
            by=groups,
            compare=compare,
            draws=draws,
            partitioned=scale.partitioned,
            inputs=[embeddings, covariates, *files_named(source, options)],
            **source.arguments(options, need_labels=not anchor),
        )
        say(*summary(run), wrote(run.files, out))


def read_predictors(options: ReadOptions, id: str, columns: list[str]) -> "pd.DataFrame":
    """Return these columns of --covariates, by id."""
    from decursus.io.side_tables import read_covariates

    if not options.covariates:
        raise InputError(f"The predictor {columns[0]!r} needs its table. Give --covariates FILE.")
    return read_covariates(options.covariates, id, columns, **options.format)


def groups_by(
    covariates: Path | None, by: str | None, id: str, format: dict[str, Any]
) -> "pd.Series[Any] | None":
    """Return the column that --by names, by id."""
    from decursus.io.side_tables import read_covariates

    if by and not covariates:
        raise InputError("Results by group need both --covariates FILE and --by COLUMN.")
    return read_covariates(covariates, id, [by], **format).iloc[:, 0] if covariates and by else None


def cohort_summary(run: "Run[SAMGEP]") -> Iterator[str]:
    """Yield the lines that tell of the patients, with the verdict first and the accuracy last."""
    from decursus.report.phenotype_text import accuracy_lines, headline

    if (validation := run.validation) or run.model.model_.unvalidated:
        yield from headline(run.model, validation)
    (patients, labelled, periods), model = run.totals.iloc[0], run.model
    yield (
        f"{patients:,} patients ({labelled:,} labelled), {periods:,} periods, "
        f"{len(model.model_.features.names):,} features; "
        f"{'an onset' if model.onset_ else 'a relapsing'} phenotype"
    )
    yield from run.notes
    if validation:
        yield from accuracy_lines(validation)


def summary(run: "Run[SAMGEP]") -> Iterator[str]:
    """Yield the lines that tell of the patients and the fit."""
    model = run.model
    yield from cohort_summary(run)
    yield from model.sampling_.summary()
    yield f"Strongest features: {', '.join(model.feature_importance_.index[:5])}"
