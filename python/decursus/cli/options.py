"""The options that several commands share, each declared once.

The fields of a dataclass become options of every command that takes it and is marked `@spread`.
A field that the user gave is passed on under its own name, so a new option is one new field.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import Field, dataclass, fields, is_dataclass, make_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from decursus.cli.terminal import say, warnings_said
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.options import Format, database_name, for_side_tables, is_url

Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of all random draws.", metavar="N")]
Jobs = Annotated[int | None, typer.Option(help="Threads. Default: every core.", metavar="N")]
EventsArgument = Annotated[
    str,
    typer.Argument(
        metavar="EVENTS",
        help="A table or an XES log, a Parquet, OMOP or MEDS folder, or a database's URL.",
        show_default=False,
    ),
]


def option(panel: str, help: str, metavar: str, *flags: str) -> Any:
    """Return an option for a panel of the help."""
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel)


_reading, _cohort, _scale = (partial(option, each) for each in ("Reading", "Cohort", "Large data"))
_omop = partial(option, "OMOP")
_TYPES = "Repeat it for several; end it with * for a prefix."


def given(options: object, declared_in: type | None = None) -> dict[str, Any]:
    """Return the options that the user gave: all, or those that one class itself declares."""
    names = inspect.get_annotations(declared_in) if declared_in else vars(options)
    values = {name: getattr(options, name) for name in names}
    return {k: v for k, v in values.items() if v is not False and v not in (None, "", [])}


def files_named(*options: object) -> list[Path]:
    """Return the files that these options name, which no result may replace."""
    values = [value for each in options for value in given(each).values()]
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in flat if isinstance(item, Path)]


@dataclass(frozen=True)
class ColumnOptions:
    """The columns of the events. Each is an argument of `read_events`."""

    id: Annotated[str | None, _reading("The patient column. Default: id.", "COLUMN")] = None
    time: Annotated[
        list[str] | None,
        _reading(
            "The time column. Default: time. Repeat it for a date and a time of day, or for "
            "milestones.",
            "COLUMN",
        ),
    ] = None
    event: Annotated[
        list[str] | None,
        _reading(
            "The event column. Default: event. Repeat it, or give 'dx*', for several.", "COLUMN"
        ),
    ] = None
    end: Annotated[
        str | None,
        _reading("The column of the ends of spells. Default: end; '' for none.", "COLUMN"),
    ] = None
    duration: Annotated[
        str | None, _reading("The column of their lengths instead, as days' supply.", "COLUMN")
    ] = None
    value: Annotated[
        str | None, _reading("The column of measurements. Default: value; '' for none.", "COLUMN")
    ] = None
    tables: Annotated[
        list[str] | None,
        _omop(
            "The tables of events, such as drug,measurement or drug_era, or all. Default: all "
            "but, for pathways, measurement and observation.",
            "NAMES",
        ),
    ] = None
    concepts: Annotated[
        list[str] | None,
        _omop(
            "Take this concept with its descendants, as one type if named.",
            "ID[=NAME]",
            "--concept",
        ),
    ] = None
    ingredients: Annotated[bool, _omop("Roll drugs up to ingredients.", "", "--ingredients")] = (
        False
    )
    cohort_id: Annotated[
        int | None,
        _omop("Take this cohort, with its entry as the index.", "ID", "--cohort-id", "--cohort"),
    ] = None
    cohort_table: Annotated[str | None, _omop("Its table. Default: cohort.", "[SCHEMA.]NAME")] = (
        None
    )


def _format_field(each: Field[Any]) -> tuple[str, Any, Any]:
    """Return a field of `Format` as a field of options. One that takes a value can be repeated."""
    help, metavar = each.metadata["help"], each.metadata["metavar"]
    flag = f"--{each.name.replace('_', '-')}"
    declared = _reading(help, f"[FILE=]{metavar}" if metavar else "", flag)
    return each.name, Annotated[list[str] | None if metavar else bool, declared], each.default


_Formats: Any = make_dataclass(
    "_Formats", map(_format_field, fields(Format)), bases=(ColumnOptions,), frozen=True
)


@dataclass(frozen=True)
class FormatOptions(_Formats):
    """Adds what a file cannot say of itself: the fields of `Format`."""

    @property
    def format(self) -> dict[str, Any]:
        """The arguments for the reader of any table beside the main source."""
        return for_side_tables(self.reading)

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments for `read_events`."""
        values = given(self, ColumnOptions) | given(self, _Formats)
        values |= {name: "" for name in ("end", "value") if getattr(self, name) == ""}
        return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in values.items()}

    @property
    def label_time(self) -> str | None:
        """The name that a table of labels may give to its column of dates."""
        return self.time[0] if self.time else None


@dataclass(frozen=True)
class ReadOptions(FormatOptions):
    """Adds the tables by patient, which a saved model cannot hold and `predict` takes again."""

    index_dates: Annotated[Path | None, _cohort("A table of index dates by id.", "FILE")] = None
    index_column: Annotated[str | None, _cohort("Its column of dates.", "COLUMN")] = None
    follow_up: Annotated[
        Path | None, _cohort("A table of ends of follow-up by id, and any column died.", "FILE")
    ] = None
    follow_up_column: Annotated[str | None, _cohort("Its column of dates.", "COLUMN")] = None
    observed: Annotated[
        Path | None, _cohort("A table of observation periods: id, start and end.", "FILE")
    ] = None
    study_end: Annotated[str | None, _cohort("The end of everybody's observation.", "DATE")] = None
    covariates: Annotated[Path | None, _cohort("A table with a row for each patient.", "FILE")] = (
        None
    )

    def by_patient(self, id: str, conditions: Iterable[str] = ()) -> dict[str, Any]:
        """Read the tables that were given, as arguments of `around` and `read_like`.

        Of the covariates, only the columns that the `conditions` name are read.
        """
        from decursus.data.demographics import parse_condition
        from decursus.io.side_tables import (
            read_covariates,
            read_dates,
            read_follow_up,
            read_observed,
        )

        if (self.index_column and not self.index_dates) or (
            self.follow_up_column and not self.follow_up
        ):
            raise InputError("A column of dates needs its table: --index-dates or --follow-up.")
        tables: dict[str, Any] = {}
        if path := self.index_dates:
            tables["index_dates"] = read_dates(path, id, self.index_column, **self.format)
        if path := self.follow_up:
            tables["follow_up"] = read_follow_up(path, id, self.follow_up_column, **self.format)
        if self.observed:
            tables["observed"] = read_observed(self.observed, id, **self.format)
        if self.covariates and (columns := sorted({parse_condition(c)[0] for c in conditions})):
            tables["covariates"] = read_covariates(self.covariates, id, columns, **self.format)
        return tables | ({"study_end": self.study_end} if self.study_end else {})


@dataclass(frozen=True)
class CohortOptions(ReadOptions):
    """Adds the cohort's steps. Each is an argument of `Events.around`."""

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
        bool, _cohort("Leave out the types that are in no group.", "", "--grouped-only")
    ] = False
    eras: Annotated[
        float | None, _cohort("Make lines of treatment, joining refills this far apart.", "GAP")
    ] = None
    min_overlap: Annotated[
        float | None, _cohort("The overlap that makes a combination A+B. Default: 30.", "D")
    ] = None
    treatments: Annotated[
        list[str] | None,
        _cohort("A type with no end in any row that is a treatment; '' for none.", "EVENT"),
    ] = None
    hierarchy: Annotated[Path | None, _cohort("A table with columns code and parent.", "FILE")] = (
        None
    )
    level: Annotated[
        int | None,
        _cohort("The level of --hierarchy, from 1 at the top, or else of ICD or ATC.", "N"),
    ] = None
    min_patients: Annotated[
        float | None, _cohort("Leave out types that fewer patients have; below 1, a share.", "N")
    ] = None
    collapse_repeats: Annotated[
        bool, _cohort("Keep the first event of each run of one type.", "", "--collapse-repeats")
    ] = False
    collapse_within: Annotated[
        float | None, _cohort("Collapse repeats this close instead; 0 for duplicates.", "D")
    ] = None
    complete_only: Annotated[
        bool,
        _cohort("Leave out patients not observed throughout the window.", "", "--complete-only"),
    ] = False
    washout: Annotated[
        float | None, _cohort("The observed time without an index event before the index.", "D")
    ] = None
    where: Annotated[
        list[str] | None, _cohort("A condition on --covariates, such as 'age>=18'.", "CONDITION")
    ] = None
    death: Annotated[
        list[str] | None,
        _cohort("The event, or a table's column, of death. Default: Death.", "EVENT"),
    ] = None
    resolution: Annotated[str | None, _cohort("Cut times to days.", "day")] = None

    def steps(self) -> dict[str, Any]:
        """Read the side tables, and return the arguments of `Events.around`."""
        if self.index and self.index_dates:
            raise InputError("Give --index or --index-dates, not both.")
        steps = given(self, CohortOptions) | self.by_patient(self.id or "id", self.where or ())
        if self.index_dates:
            steps["index"] = steps.pop("index_dates")
        if steps.pop("group", None) or self.groups:
            steps["groups"] = self._groups()
        if self.hierarchy:
            from decursus.io.side_tables import read_hierarchy

            steps["hierarchy"] = read_hierarchy(self.hierarchy, **self.format)
        return steps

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


@dataclass(frozen=True)
class ScaleOptions:
    """Threads or a Dask cluster; in memory or in partitions."""

    partitioned: Annotated[
        bool | None,
        _scale(
            "Take Parquet, MEDS, OMOP or a database a partition at a time. Default: with "
            "--scheduler, or if it would need over 2 GB.",
            "",
            "--partitioned/--in-memory",
        ),
    ] = None
    scheduler: Annotated[
        str | None, _scale("A Dask scheduler, whose workers see the same folders.", "ADDRESS")
    ] = None

    @contextmanager
    def workers(self, jobs: int | None) -> Iterator[Any]:
        """Yield the `n_jobs` of the estimators."""
        if self.scheduler and jobs is not None:
            raise InputError("Give --jobs or --scheduler, not both.")
        try:
            if self.scheduler:
                from decursus._dask import connected

                with connected(self.scheduler) as client:
                    yield client
            else:
                yield jobs
        except MemoryError:
            raise InputError(
                "The memory ran out. Save the data as Parquet, and give --partitioned and fewer "
                "--jobs."
            ) from None


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and pass the dataclass."""
    own = inspect.signature(command, eval_str=True).parameters.values()
    bundles: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parameters = [p for p in own if p.name not in bundles]
    for bundle in bundles.values():
        names = {p.name for p in parameters}  # An option may go to several, and is declared first.
        parameters += (
            p for p in inspect.signature(bundle).parameters.values() if p.name not in names
        )

    @wraps(command)
    def run(**values: Any) -> None:
        for name, bundle in bundles.items():
            values[name] = bundle(**{each.name: values[each.name] for each in fields(bundle)})
        values = {p.name: values[p.name] for p in own}
        sources = [values[name] for name in ("events", "data") if name in values]
        paths = [value for value in values.values() if isinstance(value, Path)]
        paths += files_named(*map(values.get, bundles))
        if any(is_url(str(path)) for path in paths):
            raise InputError(
                "Only the data itself can be a database's URL. Give the rest as files."
            )
        with ledger.kept() as read, warnings_said():
            command(**values)
        names = [database_name(each) if is_url(each) else each for each in sources]
        for line in read.lines([*names, *map(str, paths)]):
            say(line)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
