"""The `decursus` command. Each subcommand imports the library only when it runs."""

import atexit
import gc
import io
import sys

import typer

from decursus._parallel import progress
from decursus.cli import cluster, demo, describe, phenotype, predict, review
from decursus.cli.terminal import progress_bar
from decursus.errors import InputError

# Tracebacks stay plain: Typer's own can print local variables, which hold patient data.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _options() -> None:
    """Care pathways and phenotype dates from a table of dated events."""


for _command in (
    demo.demo,
    describe.describe,
    cluster.cluster,
    phenotype.phenotype,
    review.review,
    predict.predict,
):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input gives one message and exit status 2."""
    # Sweeping the libraries' objects, as they are imported and at exit, takes a third of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a code.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr.isatty():
        progress.set(progress_bar)
    try:
        # On Windows, Typer would take a pattern of codes, such as E*, for one of files.
        app(arguments, prog_name="decursus", windows_expand_args=False)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
