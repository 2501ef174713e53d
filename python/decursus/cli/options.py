"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of all random draws.", metavar="N")]
Jobs = Annotated[int | None, typer.Option(help="Threads. Default: every core.", metavar="N")]
