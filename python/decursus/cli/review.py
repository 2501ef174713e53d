"""`decursus review`: which charts to review next."""

from typing import Annotated

import typer

from decursus.cli.inputs import CohortOptions, spread
from decursus.cli.options import Jobs, Out, Seed
from decursus.cli.phenotype import DataArgument, PeriodOptions
from decursus.cli.terminal import say, warnings_said, wrote
from decursus.errors import InputError

_TO_FILL = {
    "onset": "For a 1, give the onset too, if the chart shows it.",
    "interval": "For a 1, give the earliest and latest time at which it can have begun.",
    "episodes": "For a 1, give start and end, and copy the row for each further episode.",
    "status": "The label says whether the patient had it by the last visit.",
    "periods": "Each row is one period.",
}


@spread
def review(
    data: DataArgument,
    out: Out,
    source: PeriodOptions,
    options: CohortOptions,
    charts: Annotated[
        int, typer.Option("--charts", "-n", min=1, help="How many charts to draw.", metavar="N")
    ] = 50,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The condition's code, to guide a draw without labels.", metavar="CODE"),
    ] = None,
    strategy: Annotated[
        str, typer.Option(help="How to draw.", metavar="informative|balanced|random")
    ] = "informative",
    form: Annotated[
        str | None,
        typer.Option(
            help="What to fill in: onset, interval, episodes, status or periods. "
            "Default: onset for a lasting condition, and otherwise episodes.",
            metavar="FORM",
        ),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Draw the charts to review next, as a sheet to fill in and give back with --labels."""
    from decursus.io.results import check_destination, write_results
    from decursus.phenotypes.review import review as draw
    from decursus.phenotypes.review import usual_form

    inputs = [data, *(source.labels or ()), *options.files]
    check_destination(out, (), inputs)
    periods = source.read(data, options, need_labels=False)
    with warnings_said():
        sheet = draw(
            periods,
            charts,
            target=target,
            strategy=strategy,
            form=form,
            random_state=seed,
            n_jobs=jobs,
        )
        name = f"review_{sheet['round'].iloc[0]}.csv"
        if (out / name).exists():
            raise InputError(
                f"{out / name} exists, and may hold a review. Fill it in and give it with "
                "--labels to draw the next round, or give another folder."
            )
        write_results(out, {name: sheet}, inputs)
        say(
            f"Drew {charts:,} of the {(~periods.labelled).sum():,} unlabelled patients.",
            *periods.notes,
            "Work from the top. Set label to 1 or 0, and leave it blank if not reviewed.",
            _TO_FILL[form or usual_form(periods)],
            wrote({name: sheet}, out),
        )
