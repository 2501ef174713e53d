"""`decursus phenotype` on partitions, and the summaries of such runs."""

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
    from decursus.partitions.phenotypes import phenotype_partitions
    from decursus.partitions.survey import event_names, period_names
    from decursus.phenotypes.samgep import SAMGEP

    reading, is_table = source.reading(options), source.period_length is None
    if not scale.partitions(data, (period_names if is_table else event_names)(reading)):
        return False
    shared = source.shared(options)
    run = phenotype_partitions(
        data,
        out,
        SAMGEP(onset=shared.pop("onset"), **settings),
        period_length=source.period_length,
        cohort=None if is_table else options.steps(),
        start=source.start,
        ignore=source.ignore or (),
        by=by,
        draws=draws,
        inputs=inputs,
        **shared,
        **reading,
    )
    say(*phenotype_summary(run), *phenotype_results.summary(run.model), wrote_files(run, out))
    return True


def phenotype_summary(run: "Run[SAMGEP]") -> list[str]:
    """Return the lines that tell of the whole cohort."""
    return [phenotype_results.counted(run.model, *run.totals.iloc[0]), *run.notes]


def wrote_files(run: "Run[Any]", out: Path) -> str:
    """Return the line that lists the files of a run."""
    return wrote(dict.fromkeys(run.files, True), out)
