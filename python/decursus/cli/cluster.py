"""`decursus cluster`: the typical care pathways of a cohort."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decursus.cli.options import (
    CohortOptions,
    EventsArgument,
    Jobs,
    Out,
    ScaleOptions,
    Seed,
    files_named,
    option,
    spread,
)
from decursus.cli.terminal import say, wrote
from decursus.errors import InputError, MissingColumn

if TYPE_CHECKING:
    from decursus.pathways.clustering import PathwayClustering
    from decursus.workflows.run import Run

_metric, _compare = partial(option, "Distance"), partial(option, "Comparing clusters")


@dataclass(frozen=True)
class MetricOptions:
    """The settings of drop-DTW. None leaves one to the data."""

    time_scale: Annotated[float | None, _metric("The delay that costs 1 in a match.", "D")] = None
    drop_cost: Annotated[float, _metric("The cost of leaving an event unmatched.", "X")] = 1.0
    max_gap: Annotated[float | None, _metric("Match no events further apart.", "D")] = None
    band: Annotated[int | None, _metric("Match no events more positions apart.", "N")] = None
    type_weight: Annotated[float | None, _metric("The weight of differing types.", "X")] = None


@dataclass(frozen=True)
class ComparisonOptions:
    """Tables with one row for each patient."""

    covariates: Annotated[
        Path | None, _compare("A table by id, for a baseline table and a test of each.", "FILE")
    ] = None
    covariate: Annotated[
        list[str] | None, _compare("A column of --covariates to use. Default: all.", "COLUMN")
    ] = None
    categorical: Annotated[
        list[str] | None, _compare("A covariate whose numbers are only codes.", "COLUMN")
    ] = None
    survival: Annotated[
        Path | None, _compare("A table by id of when and how follow-up ended.", "FILE")
    ] = None
    survival_time: Annotated[str | None, _compare("Its dates. Default: time.", "COLUMN")] = None
    survival_event: Annotated[
        str | None, _compare("How it ended, such as 0 or 1. Default: event.", "COLUMN")
    ] = None
    outcome: Annotated[
        str | None,
        _compare(
            "Which value is the event. Default: 1 or yes. With no table, a type of event.", "VALUE"
        ),
    ] = None
    censored: Annotated[
        list[str] | None, _compare("A value that is censoring. The rest compete.", "VALUE")
    ] = None
    adjust: Annotated[
        list[str] | None, _compare("A covariate to adjust the hazard ratios for.", "COLUMN")
    ] = None
    reference: Annotated[
        int | None, _compare("The cluster that ratios compare with. Default: 1.", "N")
    ] = None
    survival_at: Annotated[
        list[float] | None, _compare("A time after the landmark to give survival at.", "D")
    ] = None
    landmark: Annotated[
        float | None, _compare("When survival starts. Default: the window's end.", "D")
    ] = None

    def __post_init__(self) -> None:
        needs = dict.fromkeys(("survival_time", "survival_event", "censored"), "survival")
        followed = "outcome" if self.outcome else "survival"
        needs |= dict.fromkeys(("adjust", "survival_at", "landmark"), followed)
        needs["covariate"] = "covariates"
        needs["categorical"] = "survival" if self.adjust else "covariates"
        needs["reference"] = "covariates" if self.covariates else followed
        for name, table in needs.items():
            if getattr(self, name) not in (None, []) and getattr(self, table) is None:
                raise InputError(f"--{name.replace('_', '-')} needs its table: --{table}.")

    def read(self, options: CohortOptions, weights: Path | None) -> dict[str, Any]:
        """Read the tables, and return them as arguments of `cluster_partitions`."""
        from decursus.io.header import folded
        from decursus.io.side_tables import read_covariates, read_dates, read_survival

        id, format = options.id or "id", options.format
        covariates, outcomes = None, None
        adjust: Any = self.adjust or None
        as_is = self.categorical or ()
        if self.survival:
            names = [self.survival_time or "time", self.survival_event or "event"]
            if names[0] == names[1]:
                raise InputError("--survival-time and --survival-event must name two columns.")
            outcomes = read_survival(self.survival, id, *names, **format)
        if self.covariates:
            chosen = self.covariate
            covariates = read_covariates(self.covariates, id, chosen, categorical=as_is, **format)
            # In one table of people, outcomes and weights do not describe them at baseline.
            spent, shared = list[Any](), self.covariates.samefile
            if self.survival and shared(self.survival):
                spent += [each.name for each in outcomes or ()]
            if (ends := options.follow_up) and shared(ends) and not chosen:
                spent += [read_dates(ends, id, options.follow_up_column, **format).name, "died"]
            if weights and shared(weights) and not chosen:
                spent.append("weight")
            kept = [name for name in covariates if folded(str(name)) not in map(folded, spent)]
            covariates = covariates[kept] if kept else None
        if self.adjust and (source := self.covariates or self.survival):
            codes = [name for name in as_is if name.lower() in map(str.lower, self.adjust)]
            with suppress(MissingColumn):  # The source itself may have it, as OMOP has age.
                adjust = read_covariates(source, id, self.adjust, categorical=codes, **format)
        tables = {"covariates": covariates, "survival": outcomes, "adjust": adjust}
        settings = {name: getattr(self, name) for name in ("landmark", "outcome", "reference")}
        return (
            tables | settings | {"censored": self.censored or (), "times": self.survival_at or ()}
        )


@spread
def cluster(
    events: EventsArgument,
    out: Out,
    options: CohortOptions,
    distance: MetricOptions,
    compared: ComparisonOptions,
    scale: ScaleOptions,
    clusters: Annotated[
        str, typer.Option("--clusters", "-k", help="The number of clusters.", metavar="N|auto")
    ] = "auto",
    method: Annotated[
        str,
        typer.Option(
            help="auto, the paper's kmeans or hierarchical, kmedoids, or the linkage ward, "
            "average, complete or single.",
            metavar="NAME",
        ),
    ] = "auto",
    averaging: Annotated[
        str, typer.Option(help="How kmeans averages.", metavar="auto|paper")
    ] = "auto",
    weights: Annotated[
        Path | None, typer.Option(help="A table with columns id and weight.", metavar="FILE")
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            help="Rename clusters: 2=Sent home, a list A,B,C, or a table of cluster and name.",
            metavar="N=NAME|FILE",
        ),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(help="The unit of times that are numbers, such as months.", metavar="NAME"),
    ] = None,
    timelines: Annotated[
        bool,
        typer.Option(
            "--timelines", metavar="", help="Show real patients' timelines in the report."
        ),
    ] = False,
    keep_medoids: Annotated[
        bool,
        typer.Option(
            "--keep-medoids", metavar="", help="Let the saved model hold real patients' sequences."
        ),
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Find the typical care pathways in a table of dated events."""
    from decursus.io.side_tables import read_weights
    from decursus.pathways.clustering import PathwayClustering
    from decursus.pathways.distance import DropDTW
    from decursus.workflows.cluster import cluster_partitions

    model = PathwayClustering(
        _count(clusters),
        method=method,
        metric=DropDTW(**vars(distance)),
        averaging=averaging,  # type: ignore[arg-type]
        keep_medoids=keep_medoids,
        random_state=seed,
    )
    id = options.id or "id"
    with scale.workers(jobs) as n_jobs:
        run = cluster_partitions(
            events,
            out,
            model.set_params(n_jobs=n_jobs),
            cohort=options.steps(),
            sample_weight=read_weights(weights, id, **options.format) if weights else None,
            names=_names(names or [], **options.format),
            unit=unit,
            timelines=timelines,
            partitioned=scale.partitioned,
            inputs=[weights, *filter(os.path.isfile, names or []), *files_named(options, compared)],
            **compared.read(options, weights),
            **options.reading,
        )
    say(*summary(run), *run.notes, wrote(run.files, out))


def summary(run: "Run[PathwayClustering]") -> Iterator[str]:
    """Yield the lines that tell of a clustering."""
    model, counts = run.model, run.census
    assert counts is not None
    yield f"{counts.patients:,} patients, {counts.events:,} events, {len(counts.types):,} types"
    if counts.incomplete:
        yield (
            f"Observed for only a part of the window: {counts.incomplete:,}; "
            "--complete-only leaves them out."
        )
    if (sampled := len(model.labels_)) < counts.patients:
        yield f"Fitted to a random sample of {sampled:,} patients. All were then assigned."
    yield model.summary_
    yield from run.description


def _names(given: list[str], **format: Any) -> dict[int, str]:
    """Return names by cluster, from a file, from N=NAME, or from a list in the clusters' order."""
    from decursus.io.side_tables import read_groups

    if len(given) == 1 and os.path.isfile(given[0]):
        named = read_groups(given[0], "cluster", "name", **format)
        pairs = [(number, "=", name) for number, name in named.items()]
    elif all(re.match(r"\s*\d+\s*=", each) for each in given):
        pairs = [x.partition("=") for each in given for x in re.split(r",(?=\s*\d+\s*=)", each)]
    elif given[0].lower().endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(f"There is no file {given[0]}. Check the path of --names.")
    else:
        listed = given[0].split(",") if len(given) == 1 else given
        pairs = [(str(number), "=", name) for number, name in enumerate(listed, 1)]
    if not all(re.fullmatch(r"\d{1,9}", number.strip()) for number, _, _ in pairs):
        raise InputError("--names takes a table whose column cluster holds the clusters' numbers.")
    return {int(number): name for number, _, name in pairs}


def _count(text: str) -> Any:
    try:
        return "auto" if text.lower() == "auto" else int(text)
    except ValueError:
        raise InputError(f"-k takes a whole number or auto, not {text!r}.") from None
