"""`decursus phenotype` on partitions, and the summaries of such runs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decursus.cli import phenotype_results
from decursus.cli.inputs import CohortOptions
from decursus.cli.scale import ScaleOptions
from decursus.cli.terminal import say, wrote

if TYPE_CHECKING:
    import pandas as pd

    from decursus.cli.phenotype import PeriodOptions
    from decursus.partitions.run import Run
    from decursus.phenotypes.samgep import SAMGEP


def phenotyped_in_partitions(
    scale: ScaleOptions,
    data: Path,
    source: "PeriodOptions",
    options: CohortOptions,
    out: Path,
    inputs: list[Any],
    by: "pd.Series[Any] | None",
    draws: int,
    **settings: Any,
) -> bool:
    """Do the whole command if the data is to be partitioned, and say whether it was."""
    from decursus.data.periods import Periods
    from decursus.io.labels import read_labels
    from decursus.partitions.phenotypes import phenotype_partitions
    from decursus.partitions.survey import event_names, period_names
    from decursus.phenotypes.samgep import SAMGEP

    source._check(options, True)
    id, labels = options.id or "id", None
    if source.period_length is None:
        label = source.label if source.labels else source.label or "label"
        reading = {"id": id, "period": source.period or "period", "label": label, **options.format}
        names = period_names(reading)
    else:
        names = event_names(reading := options.reading)
    if not scale.partitions(data, names):
        return False
    if source.labels:
        columns = id, source.period, source.label, options.time
        labels = read_labels(source.labels, *columns, **options.format)
    run = phenotype_partitions(
        data,
        out,
        SAMGEP(onset=source.onset, **settings),
        labels=labels,
        period_length=source.period_length,
        cohort=None if source.period_length is None else options.steps(),
        start=source.start,
        utilization=source.utilization,
        ignore=source.ignore or (),
        unknown_patients=source.unknown_patients,
        by=by,
        draws=draws,
        inputs=inputs,
        **reading,
    )
    assert isinstance(run.sample, Periods)
    _, *of_the_fit = phenotype_results.summary(run.model, replace(run.sample, notes=()))
    say(*phenotype_summary(run), *of_the_fit, wrote_files(run, out))
    return True


def phenotype_summary(run: "Run[SAMGEP]") -> list[str]:
    """Return the lines that tell of the whole cohort."""
    patients, labelled, periods = run.totals.iloc[0]
    sizes = (
        f"{patients:,} patients ({labelled:,} labelled), {periods:,} periods, "
        f"{len(run.model.rules_.features):,} features; "
        f"{'an onset' if run.model.onset_ else 'a relapsing'} phenotype"
    )
    return [sizes, *run.notes]


def wrote_files(run: "Run[Any]", out: Path) -> str:
    """Return the line that lists the files of a run."""
    return wrote(dict.fromkeys(run.files, True), out)
