"""Tables in a database, read through SQLAlchemy. Nothing is written, and no password is shown."""

import hashlib
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.csv

from decursus._wording import listed
from decursus.errors import InputError, SourceChanged
from decursus.io.options import database_name, option
from decursus.io.parts import Part, cell_text

try:
    import sqlalchemy as sa
except ImportError:
    raise InputError("Reading a database needs SQLAlchemy: pip install sqlalchemy.") from None

_BATCH_CELLS, _BLOCK_BYTES = 1_000_000, 8_000_000
_ORACLE_LIST = 1000
# By PostgreSQL's number for a type, the Arrow types to try for its text.
_POSTGRESQL_TYPES = {
    **dict.fromkeys((20, 21, 23), ("int64",)),
    **dict.fromkeys((700, 701), ("float64",)),
    1700: ("int64", "float64"),
    1082: ("date32",),
    1114: ("timestamp[us]",),
}
_ALWAYS = (("int64",), ("float64",))  # The others have values, such as infinity, that may not fit.
_READ_ONLY = {
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL DateStyle = ISO",
        "SET LOCAL client_encoding = UTF8",
    ),
    "sqlite": ("PRAGMA query_only = ON", "BEGIN"),
}


@dataclass(frozen=True)
class Database:
    """Where a database is. Each use connects anew, so it can be sent to a worker."""

    url: str = field(repr=False)
    schema: str | None = None
    checksums: Path | None = None
    """A folder that keeps a checksum of each answer, so that a later pass must get the same."""

    @property
    def name(self) -> str:
        """What messages call it."""
        return database_name(self.url)

    @contextmanager
    def connected(self) -> Iterator["Session"]:
        """Yield a session that sees one state of the data, and that is never committed."""
        name = self.name
        drivers_errors: Any = ()
        try:
            engine = _engine(sa.make_url(self.url))
            drivers_errors = engine.dialect.loaded_dbapi.Error
            with engine.connect() as connection:
                for statement in _READ_ONLY.get(engine.name, ()):
                    connection.exec_driver_sql(statement)
                yield Session(self, connection, sa.inspect(connection))
        except ImportError as error:
            raise InputError(f"{name} needs its driver. Install the module {error.name}.") from None
        except Exception as error:
            if not isinstance(error, (sa.exc.SQLAlchemyError, drivers_errors, UnicodeError)):
                raise
            cause = str(getattr(error, "orig", None) or error).strip().split("\n")[0].rstrip(".")
            for secret in re.findall(r"(?i)(?:://[^:/@]*:|password=|pwd=)([^@]+)", self.url):
                cause = cause.replace(secret, "***").replace(unquote(secret), "***")
            raise InputError(f"{name} cannot be read: {cause}. Check it, and run again.") from None


def _engine(url: sa.URL) -> sa.Engine:
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":  # It would make a file that is missing.
        file = Path(url.database or "").expanduser().resolve()
        # Path.as_uri makes a host of a Windows share, which SQLite refuses.
        url = url.set(database=f"file:{quote(str(file))}")
        url = url.update_query_dict({"mode": "ro", "uri": "true"})
    return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)


@dataclass(frozen=True)
class Session:
    """An open connection."""

    database: Database
    connection: sa.Connection
    inspector: sa.Inspector
    tables: dict[tuple[str, str | None], sa.TableClause] = field(default_factory=dict)

    def table_names(self, schema: str | None = None) -> list[str]:
        """Return the tables and views of a schema, which by default is the database's."""
        inspector, schema = self.inspector, schema or self.database.schema
        names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
        with suppress(NotImplementedError):
            names += inspector.get_materialized_view_names(schema)
        return sorted(names)

    def table(self, name: str, schema: str | None = None) -> sa.TableClause:
        """Return a table, whose name matches in any letter case. SQLAlchemy quotes it."""
        names, schema = self.table_names(schema), schema or self.database.schema
        found = [name] if name in names else [n for n in names if n.lower() == name.lower()]
        if len(found) != 1:
            raise self.lacks(f"has no table {name!r}", schema)
        columns = self.inspector.get_columns(found[0], schema)
        typed = (sa.column(each["name"], each["type"]) for each in columns)
        return self.tables.setdefault((found[0], schema), sa.table(found[0], *typed, schema=schema))

    def column(self, table: sa.TableClause, name: str, whole: bool) -> Any:
        """Return a column for a condition. One of `whole` numbers may have been loaded as text."""
        names = {each.lower(): each for each in table.c.keys()}  # noqa: SIM118
        if name not in names:
            raise InputError(f"{self.database.name}: the table {table.name} has no column {name}.")
        column = table.c[names[name]]
        text = whole and isinstance(column.type, sa.String)
        return sa.cast(sa.func.nullif(column, ""), sa.BigInteger) if text else column

    def lacks(self, problem: str, schema: str | None = None) -> InputError:
        """Return the error for a database that does not have what was asked for."""
        names = listed(self.table_names(schema), 12, quoted=True) or "none"
        return InputError(
            f"{self.database.name} {problem}. Its tables are {names}. Name the schema with "
            f"{option('schema')}, and a plain table with --table or --query."
        )

    def subquery(self, query: str) -> sa.Subquery:
        """Return the user's own SELECT as a table."""
        text = sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n")
        nothing = (
            sa.select(sa.text("*")).select_from(text.columns().subquery()).where(sa.text("0 = 1"))
        )
        return text.columns(*map(sa.column, self.connection.execute(nothing).keys())).subquery()

    def part(self, name: str, table: sa.FromClause, where: Sequence[Any] = ()) -> Part:
        """Return the rows that meet some conditions. Only the columns asked for are selected."""

        def batches(positions: list[int]) -> Iterator[list[Any]]:
            # Without their types, the values come as the driver gives them.
            columns = [sa.type_coerce(table.c[at], sa.types.NULLTYPE) for at in positions]
            return self._batches(sa.select(*columns).where(*where))

        return Part(name, table.c.keys(), batches, lambda _: name)

    def count(self, table: sa.FromClause, where: Sequence[Any] = ()) -> int:
        """Return the rows that meet some conditions."""
        counted = sa.select(sa.func.count()).select_from(table).where(*where)
        return int(self.connection.scalar(counted) or 0)

    def distinct(self, column: Any, where: Sequence[Any]) -> Sequence[Any]:
        """Return the different values of a column."""
        return self.connection.scalars(sa.select(column).where(*where).distinct()).all()

    def cuts(self, column: Any, where: Sequence[Any], pieces: int, rows: int) -> list[Any]:
        """Return the values, in the database's own order, that cut the rows into equal pieces."""
        place = sa.func.row_number().over(order_by=column).label("place")
        ranked = sa.select(column.label("id"), place).where(column.is_not(None), *where).subquery()
        marks = sa.select(ranked.c.id).where(ranked.c.place % (rows // pieces + 1) == 0)
        return list(dict.fromkeys(self.connection.scalars(marks.order_by(ranked.c.place))))

    def among(self, column: Any, numbers: Sequence[int]) -> Any:
        """Return a condition for many integers, of which servers take few as parameters."""
        size = _ORACLE_LIST if self.connection.dialect.name == "oracle" else len(numbers) + 1
        lists = ([*map(int, numbers[at : at + size])] for at in range(0, len(numbers), size))
        bound = (sa.bindparam(None, each, sa.BigInteger, literal_execute=True) for each in lists)
        return sa.or_(sa.false(), *map(column.in_, bound))

    @staticmethod
    def among_selected(column: Any, inner: Any, where: Any) -> Any:
        """Return the condition that a column is among the values of another that meet one."""
        return column.in_(sa.select(inner).where(where).correlate(None))

    @staticmethod
    def within(column: Any, low: Any, high: Any) -> Any:
        """Return the condition for a range without `high`. Blanks fall in the first range."""
        if low is None:
            return sa.true() if high is None else (column < high) | column.is_(None)
        return column >= low if high is None else (column >= low) & (column < high)

    def _batches(self, statement: Any) -> Iterator[list[Any]]:
        fetch = _copied if self.connection.dialect.driver == "psycopg" else _fetched
        total = 0
        with closing(fetch(self.connection, statement)) as batches:
            for arrays, rows in batches:
                total += sum(map(zlib.crc32, rows)) if self.database.checksums else 0
                yield arrays
        if folder := self.database.checksums:
            compiled = statement.compile(self.connection)
            asked = hashlib.sha256(f"{compiled}{compiled.params}".encode()).hexdigest()[:16]
            # In the name, as Windows lets no worker replace a file that another is reading.
            (answers := folder / asked).mkdir(exist_ok=True)
            (answers / str(total)).touch()
            if len(list(answers.iterdir())) > 1:
                raise SourceChanged(self.database.name)


def _fetched(connection: sa.Connection, statement: Any) -> Any:
    """Yield each batch's columns, and its rows as bytes for a checksum."""
    size = max(_BATCH_CELLS // len(statement.selected_columns), 1000)
    with connection.execute(statement, execution_options={"yield_per": size}) as result:
        for rows in result.partitions():
            spelt = (repr(row).encode() for row in map(tuple, rows))
            yield [*map(_array, zip(*rows, strict=True))], spelt


def _array(values: Sequence[Any]) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values)
    return pa.array(map(cell_text, values), pa.string())  # SQLite mixes types in a column.


def _copied(connection: sa.Connection, statement: Any) -> Any:
    """As `_fetched`, by PostgreSQL's COPY, which makes no Python object for each cell."""
    from psycopg import ClientCursor

    compiled = statement.compile(connection, compile_kwargs={"render_postcompile": True})
    driver: Any = connection.connection.driver_connection
    with ClientCursor(driver) as cursor:
        select = cursor.mogrify(str(compiled), compiled.params)  # COPY takes no parameters.
        cursor.execute(f"{select} LIMIT 0")
        kinds = [_POSTGRESQL_TYPES.get(column.type_code, ()) for column in cursor.description or ()]
        with cursor.copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
            for text in _blocks(driver.pgconn, copy):
                yield _parsed(text, kinds), io.BytesIO(text)


def _blocks(pgconn: Any, copy: Any) -> Iterator[bytearray]:
    """Yield some lines at a time. Those that have arrived come from libpq, ten times as fast."""
    from psycopg.errors import error_from_result

    text, length, take = bytearray(), 0, pgconn.get_copy_data
    while length >= 0 and (line := copy.read()):  # Waits, and can be interrupted.
        length = len(line)
        while length > 0:
            text += line
            length, line = take(1)
        if len(text) >= _BLOCK_BYTES:
            yield text
            text = bytearray()
    for result in [*iter(pgconn.get_result, None)]:
        if result.error_message:
            raise error_from_result(result)
    if text:
        yield text


def _parsed(text: bytearray, kinds: Sequence[Sequence[str]]) -> list[pa.ChunkedArray]:
    names = [*map(str, range(len(kinds)))]
    types = {
        name: each[0] if each in _ALWAYS else "string"
        for name, each in zip(names, kinds, strict=True)
    }
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    )
    return [*map(_typed, table.columns, kinds)]


def _typed(text: pa.ChunkedArray, kinds: Sequence[str]) -> pa.ChunkedArray:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    return text


@dataclass(frozen=True)
class Selection:
    """A plain table or a query, or its rows whose `id` is from `low` up to, but not, `high`."""

    database: Database
    table: str | None
    query: str | None = field(repr=False)
    id: int = 0
    low: Any = None
    high: Any = None

    @property
    def path(self) -> str:
        """What messages call it."""
        return f"{self.database.name}, {f'table {self.table}' if self.table else 'the query'}"

    def part(self) -> Part:
        """Look up its columns. The rows are read on a connection of their own."""
        with self.database.connected() as session:
            table = self._rows(session)

        def batches(positions: list[int]) -> Iterator[list[Any]]:
            with self.database.connected() as session:
                where = [session.within(table.c[self.id], self.low, self.high)]
                yield from session.part(self.path, table, where).batches(positions)

        return Part(self.path, table.c.keys(), batches, lambda _: self.path)

    def size(self) -> tuple[int, int]:
        """Return the number of rows and of columns."""
        with self.database.connected() as session:
            return session.count(table := self._rows(session)), len(table.c)

    def sliced(self, id: int, pieces: int, rows: int) -> list[Self]:
        """Return ranges of the column at position `id`, with about equal shares of the rows."""
        with self.database.connected() as session:
            cuts = session.cuts(self._rows(session).c[id], (), pieces, rows) if pieces > 1 else []
        return [replace(self, id=id, low=a, high=b) for a, b in pairwise([None, *cuts, None])]

    def _rows(self, session: Session) -> sa.FromClause:
        if self.table and self.query:
            raise InputError(f"Give {option('table')} or {option('query')}, not both.")
        if not (self.table or self.query):
            raise session.lacks("holds many tables")
        return session.table(self.table) if self.table else session.subquery(self.query or "")
