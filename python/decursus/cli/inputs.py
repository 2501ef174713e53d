"""The options for reading events and building a cohort, declared once for every command.

@spread
def cluster(events: EventsArgument, options: CohortOptions, out: ...) -> None:
    cohort = options.cohort(events)
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decursus.errors import InputError

if TYPE_CHECKING:
    from decursus.data.events import Events

EventsArgument = Annotated[
    Path,
    typer.Argument(
        metavar="EVENTS",
        help="A CSV, Excel, Parquet or XES file, or a Parquet, OMOP or MEDS folder.",
        show_default=False,
    ),
]


def _reading(help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Reading")


def _cohort(help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Cohort")


@dataclass(frozen=True)
class ReadOptions:
    """How to read the events and the tables of dates. A column left as None has its default."""

    id: Annotated[str | None, _reading("The patient column. Default: id.", "COLUMN")] = None
    time: Annotated[str | None, _reading("The time column. Default: time.", "COLUMN")] = None
    event: Annotated[str | None, _reading("The event column. Default: event.", "COLUMN")] = None
    encoding: Annotated[str | None, _reading("The text encoding, if not UTF-8.", "NAME")] = None
    date_format: Annotated[
        str | None, _reading("dmy, mdy, ymd, excel or number, where it is in doubt.", "FORMAT")
    ] = None
    decimal: Annotated[str | None, _reading("The decimal mark, where it is in doubt.", ".|,")] = (
        None
    )
    sheet: Annotated[str | None, _reading("The sheet of a workbook.", "NAME")] = None
    ignore_offsets: Annotated[
        bool, _reading("Take clock times as written, not in UTC.", None, "--ignore-offsets")
    ] = False
    index_dates: Annotated[Path | None, _cohort("A table of index dates by id.", "FILE")] = None
    index_column: Annotated[str | None, _cohort("Its column of dates.", "COLUMN")] = None
    follow_up: Annotated[Path | None, _cohort("A table of ends of follow-up by id.", "FILE")] = None
    follow_up_column: Annotated[str | None, _cohort("Its column of dates.", "COLUMN")] = None

    @property
    def format(self) -> dict[str, Any]:
        """The given options that every reader takes as keywords, as does `Format`."""
        return self._given("encoding", "date_format", "decimal", "sheet", "ignore_offsets")

    @property
    def files(self) -> list[Path]:
        """The files that the options name, which no output may overwrite."""
        return [value for value in vars(self).values() if isinstance(value, Path)]

    @property
    def reading(self) -> dict[str, Any]:
        """The given options, as `read_events` takes them."""
        return self._given("id", "time", "event") | self.format

    def read(self, source: Path) -> "Events":
        """Read the raw events."""
        from decursus.io.events import read_events

        return read_events(source, **self.reading)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name))}

    def dates(self, id: str) -> list[Any]:
        """Read the index dates and the ends of follow-up. Each is None without its table."""
        from decursus.io.side_tables import read_dates

        tables = (self.index_dates, self.index_column), (self.follow_up, self.follow_up_column)
        if any(column and not path for path, column in tables):
            raise InputError("A column of dates needs its table: --index-dates or --follow-up.")
        return [path and read_dates(path, id, column, **self.format) for path, column in tables]


_TYPES = "Repeat it for several; end it with * for a prefix."


@dataclass(frozen=True)
class CohortOptions(ReadOptions):
    """How to read the events, and the cohort to build from them."""

    index: Annotated[
        list[str] | None, _cohort(f"The event whose first occurrence is time 0. {_TYPES}", "EVENT")
    ] = None
    before: Annotated[float | None, _cohort("The window's length before time 0.", "D")] = None
    after: Annotated[float | None, _cohort("The window's length after time 0.", "D")] = None
    first_only: Annotated[
        list[str] | None, _cohort("Keep only the first event of this type.", "EVENT")
    ] = None
    keep: Annotated[list[str] | None, _cohort(f"Keep only this type. {_TYPES}", "EVENT")] = None
    drop: Annotated[list[str] | None, _cohort("Leave out this type.", "EVENT")] = None
    group: Annotated[list[str] | None, _cohort("Rename a type or prefix.", "EVENT=GROUP")] = None
    groups: Annotated[Path | None, _cohort("A table with columns code and group.", "FILE")] = None
    grouped_only: Annotated[
        bool, _cohort("Leave out the types that are in no group.", None, "--grouped-only")
    ] = False
    min_patients: Annotated[
        float | None, _cohort("Leave out types that fewer patients have; below 1, a share.", "N")
    ] = None
    collapse_repeats: Annotated[
        bool, _cohort("Keep the first event of each run of one type.", None, "--collapse-repeats")
    ] = False
    collapse_within: Annotated[
        float | None, _cohort("Collapse repeats this close instead; 0 for duplicates.", "D")
    ] = None
    complete_only: Annotated[
        bool,
        _cohort("Leave out patients whose follow-up ends in the window.", None, "--complete-only"),
    ] = False

    def cohort(self, source: Path) -> "Events":
        """Read the events and build the cohort."""
        steps = self.steps()
        return self.read(source).around(**steps)

    def steps(self) -> dict[str, Any]:
        """Read the side tables, and return the arguments of `Events.around`."""
        if self.index and self.index_dates:
            raise InputError("Give --index or --index-dates, not both.")
        index_dates, follow_up = self.dates(self.id or "id")
        return {
            "index": self.index or index_dates,
            "before": self.before,
            "after": self.after,
            "groups": self._groups() or None,
            "follow_up": follow_up,
            "collapse_within": self.collapse_within,
            "min_patients": self.min_patients,
        } | self._given(
            "first_only", "keep", "drop", "grouped_only", "collapse_repeats", "complete_only"
        )

    def _groups(self) -> dict[str, str]:
        from decursus.io.side_tables import read_groups

        groups = read_groups(self.groups, **self.format) if self.groups else {}
        for entry in self.group or ():
            code, _, name = entry.rpartition("=")
            if not code.strip():
                raise InputError(
                    f"--group takes EVENT=GROUP, such as 'C50*=breast', not {entry!r}."
                )
            groups[code.strip()] = name
        return groups


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and pass the dataclass."""
    own = inspect.signature(command, eval_str=True).parameters.values()
    bundles: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parameters = [p for p in own if p.name not in bundles]
    for bundle in bundles.values():
        parameters += inspect.signature(bundle).parameters.values()

    @wraps(command)
    def run(**values: Any) -> None:
        for name, bundle in bundles.items():
            values[name] = bundle(**{each.name: values.pop(each.name) for each in fields(bundle)})
        command(**values)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
