"""The reading options. A field of `Format` is a keyword of every reader and a command option."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from decursus.errors import InputError
from decursus.io.date_text import ORDERS

_DAY = 86_400_000
# For each of the serial dates: its day 0, and the milliseconds in each of its units.
EPOCHS = {
    "excel": ("1899-12-30", (_DAY,)),
    "excel1904": ("1904-01-01", (_DAY,)),
    "sas": ("1960-01-01", (_DAY, 1000)),
    "stata": ("1960-01-01", (_DAY, 1)),
    "spss": ("1582-10-14", (1000,)),
    "r": ("1970-01-01", (_DAY, 1000)),
    "unix": ("1970-01-01", (_DAY, 1000, 1, 1e-3, 1e-6)),
    "dotnet": ("0001-01-01", (1e-4,)),
}
DATE_FORMATS = (*ORDERS, *EPOCHS, "number")
NO_DATES = "no dates"
"""The `date_format` of a part of a source, where the whole has shown its times to be numbers."""
_PLACES = ("schema", "table", "query", "vocabulary")
# Any form that may hold a password, which an error about a missing file would show.
_DATABASE = re.compile(r"(?i)\s*(jdbc:|\w[\w+]+:[/\\])|.*\b(password|pwd)\s*=")


def _option(help: str, metavar: str | None = None, choices: tuple[str, ...] = ()) -> Any:
    """Declare an option that takes a value or, with no `metavar`, a switch."""
    metadata = {"help": help, "metavar": metavar, "choices": choices}
    return field(default=None if metavar else False, metadata=metadata)


@dataclass(frozen=True)
class Format:
    """What a file cannot say of itself. Each is needed only where an error asks for it."""

    encoding: str | None = _option("The text encoding, if not UTF-8.", "NAME")
    date_format: str | None = _option(
        f"How dates are written, where it is in doubt: {', '.join(DATE_FORMATS)}.",
        "FORMAT",
        DATE_FORMATS,
    )
    last_year: int | str | None = _option("The latest year that two digits stand for.", "YEAR")
    decimal: str | None = _option("The decimal mark, where it is in doubt.", ".|,", (".", ","))
    sheet: str | None = _option(
        "The sheet of a workbook, or the data frame of an R workspace.", "NAME"
    )
    schema: str | None = _option("The schema of a database.", "NAME")
    table: str | None = _option("The table of a database that is not in OMOP's form.", "NAME")
    query: str | None = _option("A SELECT statement, in place of a table.", "SQL")
    vocabulary: str | None = _option("The folder or schema of OMOP's concepts, if apart.", "PLACE")
    code_names: str | None = _option(
        "Name MEDS's types by their description or their parent.",
        "description|parent",
        ("description", "parent"),
    )
    ignore_offsets: bool = _option("Take clock times as written, not in UTC.")
    skip_invalid: bool = _option(
        "Leave out and count the events with no id, time or type, or that end before they start."
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            value, choices = getattr(self, each.name), each.metadata["choices"]
            if choices and value not in (None, NO_DATES, *choices):
                listed = ", ".join(map(repr, choices))
                raise InputError(f"{option(each.name)} is one of {listed}, not {value!r}.")
        if self.last_year is not None and not re.fullmatch(r"[12]\d{3}", str(self.last_year)):
            raise InputError(f"{option('last_year')} is a year, not {self.last_year!r}.")

    @classmethod
    def of(cls, source: object, options: Mapping[str, Any]) -> Self:
        """Return the format of one source.

        An option may be a list. Its entry FILE=VALUE is for that file, and a bare one for any.
        """
        return cls(**{name: _own(value, source) for name, value in options.items()})

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a reader's arguments that are options, and not names of columns."""
        return {each.name: arguments[each.name] for each in fields(cls) if each.name in arguments}

    @property
    def given(self) -> dict[str, Any]:
        """The options that are set, as keywords of the readers."""
        return {key: value for key, value in vars(self).items() if value}

    @property
    def recorded(self) -> dict[str, Any]:
        """Those that a model keeps. Where the data was is no part of it, and may name patients."""
        return {k: v for k, v in self.given.items() if k not in _PLACES}


def is_url(source: object) -> bool:
    """Whether a source is meant as a database, as in postgresql://host/name or JDBC's form."""
    return isinstance(source, str) and bool(_DATABASE.match(source))


def database_name(url: str) -> str:
    """Return a URL without the user, the password and the parameters, which may hold one."""
    name = re.sub(r"://.*@|(://)", "://", url, count=1, flags=re.DOTALL).partition("?")[0]
    # In a URL of any other shape, what seems to be the host or the port may be a password.
    shaped = re.fullmatch(r"\s*[\w+]+://(\[[^]]*]|[^:/=]*)(:\d+)?(/(?!.*[;& ]\w+=).*)?", name)
    if not shaped or url.count("@") > 1 or re.search(r"(?i)\?.*(password|pwd)=.*@", url):
        raise InputError(
            "Write a database's URL as in postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for "
            "any other @."
        )
    return name


def for_side_tables(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the main source that hold for the tables beside it.

    A bare encoding does not: nearly any bytes are valid in cp1252, so UTF-8 would be garbled.
    """
    options = Format.among(arguments)
    named = [entry for entry in _entries(options.pop("encoding", None)) if _file_of(entry)]
    return options | {"encoding": named} if named else options


def as_list(given: Any) -> list[str]:
    """Return an argument that takes one name or several as text. None and "" are no name."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(each) for each in (given if several else [given]) if each not in (None, "")]


def _entries(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _file_of(entry: Any) -> str | None:
    file = os.path.expanduser(str(entry).rpartition("=")[0])
    return file if os.path.exists(file) else None


def _own(value: Any, source: Any) -> Any:
    path = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else ""
    bare = None
    for entry in _entries(value):
        if not (file := _file_of(entry)):
            bare = entry
        elif os.path.exists(path) and os.path.samefile(file, path):
            return entry.rpartition("=")[2]
    return bare


def option(name: str) -> str:
    """Spell an option for both the command and Python."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"
