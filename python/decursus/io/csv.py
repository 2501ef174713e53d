"""Reading CSV and the output of database clients, and writing CSV that is safe in a spreadsheet.

Each is turned into plain separated text. What is no row becomes an empty line, so that errors
still name the file's own lines.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from decursus._parallel import Jobs, run_blocks
from decursus.errors import InputError
from decursus.io.columns import matching
from decursus.io.files import open_bytes
from decursus.io.header import HEADER_ROWS, Wanted
from decursus.io.options import Format, option
from decursus.io.parts import Part

_RULE = r"[-=+|:,; \t\u2500-\u257f]*[-=\u2500\u2550][-=+|:,; \t\u2500-\u257f]*"
_REMARK = (
    r'[ "]*(\(\d+ [^\W\d][^\n,;|\t]{2,30}\)'  # (2 rows), (2 Zeilen betroffen)
    r"|DB2\d+I .*|\d+ (rows?|record\(s\)) (selected|in set|returned|fetched).*"
    r'|(Completion time|Elapsed|Time): \d.*|(SQL|mysql|sqlite)>.*|```|COMMIT|ROLLBACK)[ ",;\t]*'
)
_REMARKS = re.compile(rf"(?m)^{_REMARK}$")
_RULES = re.compile(rf"(?m)^(?=[-=+|:,; \t\u2500-\u257f]*$){_RULE}$")
_TAIL = 2000

MAX_LINE = 4 << 20
"""The characters in a line, or in a quoted value that spans lines."""
_MOST_ABOVE = 4 << 20  # The characters in which the header is looked for.
_END = "\x1fend\x1f"
_CELLS_PER_BLOCK = 500_000
_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]'


@dataclass(frozen=True)
class _Printout:
    """How the lines below a header become rows."""

    header: str
    """The header's line, which comes again on each page, or where files were joined."""
    separator: str
    ruled: bool = False
    """Whether a line of dashes is under the header."""
    starts: tuple[int, ...] = ()
    """Where each column starts, if nothing but spaces is between them."""

    @classmethod
    def under(cls, header: str, rule: str) -> "_Printout | None":
        """Return the layout of a table whose header has this rule below it, if it is a rule."""
        if len(rule) > 100_000 or not _RULES.match(rule) or _RULES.match(header):
            return None
        if "|" in header or "\u2502" in header:
            return cls(header, "|", True)
        if separator := next((each for each in ",;\t" if each in rule), None):
            return cls(header, separator, True)
        return cls(header, "\t", True, tuple(run.start() for run in re.finditer(r"\S+", rule)))

    @property
    def quoted(self) -> bool:
        """Whether a quote encloses a value. In a table drawn for the eye it is a character."""
        return not self.ruled or (self.separator != "|" and not self.starts)

    def rows(self, text: str) -> str:
        """Return whole lines as separated text."""
        if self.header in text:
            text = re.sub(rf"(?m)^\ufeff?{re.escape(self.header)}", "\n", text)
        if self.ruled:
            return self.separated(_RULES.sub("", _REMARKS.sub("", text)))
        tail = text.rfind("\n", 0, max(len(text) - _TAIL, 0)) + 1
        return text[:tail] + _REMARKS.sub("", text[tail:]) if _REMARKS.search(text, tail) else text

    def separated(self, text: str) -> str:
        """Put the separator between the columns."""
        if len(self.starts) < 2:
            return text.replace("\u2502", "|")
        lines = pc.split_pattern(pa.array([text.expandtabs()]), "\n").flatten()
        spaced, aligned = pc.utf8_rpad(lines, self.starts[-1]), pc.not_equal(lines, "")
        for start in self.starts[1:]:
            gap = pc.utf8_slice_codeunits(spaced, start - 1, start)
            aligned = pc.and_(aligned, pc.equal(gap, " "))
            spaced = pc.utf8_replace_slice(spaced, start - 1, start, "\t")
        # A line that runs across a gap between columns stays whole, and is refused as ragged.
        return "\n".join(pc.if_else(aligned, spaced, lines).to_pylist())


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    if path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        raise InputError(f"{path} is a database. Give it as a URL: sqlite:///{path}")
    advice = (
        f"Give its encoding, such as cp1252 or utf-16, with {option('encoding')}. "
        f"For a table beside the main source, that is --encoding {path}=cp1252."
    )
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"{encoding!r} is not a known text encoding. {advice}") from None
    # The csv module's limit is global, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE))
    with open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding or "utf-8")
        except UnicodeError:
            raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {advice}") from None


def _line(path: Path, text: TextIO) -> str:
    line = text.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise InputError(
            f"{path} has a line of over {MAX_LINE:,} characters, which is the limit. "
            "Check that it is a table, with one row on each line."
        )
    return line


def _fields(line: str, separator: str) -> list[str]:
    spaces = separator != " "
    rows = csv.reader([line], delimiter=separator, quotechar=_quote(line), skipinitialspace=spaces)
    return next(rows, [])


def _quote(header: str) -> str:
    return "'" if header.startswith("'") and header.rstrip().endswith("'") else '"'


def _find_printout(lines: list[str], wanted: Wanted) -> tuple[int, _Printout] | None:
    """Return the header's line and the layout, if the header has a rule below it."""
    for at, (header, rule) in enumerate(pairwise(lines)):
        if printout := _Printout.under(header, rule):
            names = _fields(printout.separated(header), printout.separator)
            if wanted.find_header([names]) is not None:
                return at, printout
    return None


def _find_header(path: Path, lines: list[str], wanted: Wanted) -> tuple[int, _Printout]:
    """Return the header's line and the layout: the first line that fits, at its widest."""
    seen: list[list[str]] = []
    marks = filter("".join(lines).__contains__, ";\t|")
    for separators in ((",", *marks), " "):
        found = []
        for separator in separators:
            # With names to look for, the first line nearly always settles it.
            for top in (lines[:1], lines) if wanted.required else (lines,):
                rows = [_fields(line, separator) for line in top]
                if (at := wanted.find_header(rows)) is not None:
                    found.append((at, -len(rows[at]), separator))
                    break
            if found and wanted.required:
                lines = lines[: min(found)[0] + 1]
            seen += rows if separator != " " else []
        if found:
            at, _, separator = min(found)
            return at, _Printout(lines[at], separator)
    if any("\0" in line for line in lines):
        raise InputError(
            f"{path} is not a text table, or not UTF-8. Give CSV, Parquet or Excel with its usual "
            f"suffix, or give the encoding with {option('encoding')}."
        )
    raise wanted.not_found(str(path), seen)


def text_part(path: Path, wanted: Wanted, format: Format) -> Part:
    """Return a text file as a part. Its header is the first line with the columns asked for."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save its content as a file first.")
    lines: list[str] = []
    with _open_text(path, format.encoding) as text:
        left = _MOST_ABOVE
        while len(lines) < HEADER_ROWS and left > 0 and lines[-1:] != [""]:
            lines.append(_line(path, text))
            left -= len(lines[-1])
    lines[0] = lines[0].removeprefix("\ufeff")
    header, printout = _find_printout(lines, wanted) or _find_header(path, lines, wanted)
    separator = printout.separator
    names = _fields(
        printout.separated(lines[header]) if printout.ruled else lines[header], separator
    )
    below = (
        row for row in map(printout.rows, lines[header + 1 :]) if row.strip(f"{separator} \t\n")
    )
    first = _fields(next(below, ""), separator)
    # Some programs end every row, or only the header, with a separator.
    if not "".join(first[len(names) :] + names[len(first) :]).strip() and first:
        names = (names + [""] * len(first))[: len(first)]
    elif len(first) == len(names) + 1 and lines[header][0] == lines[header + 1][0] == '"':
        names.insert(0, "")  # R's write.table puts no name over its row names.
    literal = wanted.literal_tabs and separator == "\t" and '"' not in lines[header]
    named = max(at for at, name in enumerate(names) if name.strip()) + 1
    block = 4 * MAX_LINE if wanted.rest else MAX_LINE
    quote = _quote(lines[header]) if printout.quoted and not literal else None
    file = _TextFile(path, format.encoding, header + 1, printout, quote, len(names), named, block)
    return Part(str(path), names, file.batches, file.place, separator)


@dataclass(frozen=True)
class _TextFile:
    path: Path
    encoding: str | None
    skip: int
    printout: _Printout
    quote: str | None
    width: int
    named: int
    """The fields up to the last that has a name in the header."""
    block: int

    @property
    def separator(self) -> str:
        return self.printout.separator

    def batches(self, columns: list[int]) -> Iterator[list[Any]]:
        held = ""
        for block in self._blocks():
            block = held + block
            table, held = self._parse(block, columns), ""
            if table is None:
                block, held = self._whole_rows(block)
                table = self._parse(block, columns)
            if table is None or len(held) > MAX_LINE:
                raise self._malformed()
            yield table.columns
        if held:
            raise self._malformed()

    def place(self, row: int) -> str:
        """Find a row's line by reading again, as only an error needs it."""
        lines = (line for line, fields in self._records() if self._fits(fields))
        return f"{self.path}, line {next(islice(lines, row, None), '?')}"

    def _blocks(self) -> Iterator[str]:
        """Yield the text below the header, some whole lines at a time."""
        with _open_text(self.path, self.encoding) as text:
            for _ in range(self.skip):
                text.readline()
            while block := text.read(self.block):
                block += _line(self.path, text)
                self._check_lines(block)
                yield self.printout.rows(block)

    def _check_lines(self, block: str) -> None:
        for start in range(0, len(block), MAX_LINE // 2):
            if block.find("\n", start, start + MAX_LINE // 2) < 0:
                rest = io.StringIO(block[block.rfind("\n", 0, start) + 1 :])
                _line(self.path, rest)

    def _parse(self, block: str, columns: list[int]) -> pa.Table | None:
        """Return the rows of a block, or None if it ends inside quotes or has a ragged row."""
        # Arrow lets an open quote swallow all that follows, so a last row proves that none did.
        last = self.separator.join([_END] * self.width)
        data = f"{block}\n{last}\n".encode()
        names = [str(at) for at in range(self.width)]
        chosen = [names[at] for at in columns]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=self.quote or False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=chosen,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table[:-1] if table.column(0)[-1].as_py() == _END else None

    def _fits(self, fields: list[str]) -> bool:
        """Whether a record is a row: it has every named field, and nothing beyond the header."""
        if len(fields) == self.width:
            return True
        return len(fields) >= self.named and not "".join(fields[self.width :]).strip()

    def _whole_rows(self, block: str) -> tuple[str, str]:
        """Return a block's rows, evened out, and the text of a last row that is unfinished."""
        lines = [*io.StringIO(block).readlines(), "\n", _END]
        reader = csv.reader(lines, delimiter=self.separator, quotechar=self.quote)
        even, start = io.StringIO(), 0
        writer = csv.writer(even, delimiter=self.separator, quotechar=self.quote)
        for fields in reader:
            if reader.line_num == len(lines):
                break
            if self._fits(fields):
                writer.writerow((fields + [""] * self.width)[: self.width])
            elif "".join(fields).strip(" \t\x1a"):
                raise self._malformed()
            start = reader.line_num
        return even.getvalue(), "".join(lines[start:-2])

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        lines = chain.from_iterable(map(io.StringIO, self._blocks()))
        reader = csv.reader(lines, delimiter=self.separator, quotechar=self.quote)
        line = self.skip + 1
        try:
            for fields in reader:
                yield line, fields
                line = self.skip + reader.line_num + 1
        except csv.Error:
            raise self._unclosed(line) from None

    def _malformed(self) -> InputError:
        line = self.skip
        for line, fields in self._records():
            if not self._fits(fields) and "".join(fields).strip(" \t\x1a"):
                if "\n" in fields[-1]:
                    break
                return InputError(
                    f"{self.path}, line {line} has {len(fields)} field(s), but the header has "
                    f"{self.named}. Put quotes around a value that holds {self.separator!r}, "
                    "fill in the row, or remove the line."
                )
            if sum(map(len, fields)) > MAX_LINE:
                break
        return self._unclosed(line)

    def _unclosed(self, line: int) -> InputError:
        return InputError(f"{self.path}, line {line}: a quote is never closed. Close or remove it.")


def csv_blocks(frames: Iterable[pd.DataFrame], n_jobs: Jobs = None) -> Iterator[bytes]:
    """Yield one header, then the rows of every frame, as UTF-8. A named index comes first."""
    header = None
    for given in frames:
        frame = given.reset_index() if _has_own_index(given) else given
        names = [str(name) for name in frame.columns]
        if header is None:
            header = names
            line = io.StringIO()
            csv.writer(line).writerow(_as_text(pa.array(names, pa.string())).to_pylist())
            yield line.getvalue().removesuffix("\r\n").encode() + b"\n"
        elif names != header:
            raise ValueError(f"The pieces of one file differ in columns: {header} and {names}.")
        columns = [_to_arrow(column) for _, column in frame.items()]
        table = pa.Table.from_arrays(columns, names)
        size = max(_CELLS_PER_BLOCK // max(len(names), 1), 1)
        blocks = [table.slice(start, size) for start in range(0, len(table), size)]
        yield from run_blocks(_format_rows, blocks, n_jobs)


def _has_own_index(frame: pd.DataFrame) -> bool:
    return any(name is not None and name not in frame.columns for name in frame.index.names)


def _to_arrow(column: "pd.Series[Any]") -> pa.Array:
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(str, na_action="ignore")
    if pd.api.types.is_datetime64_dtype(column):
        known = column.dropna()
        if known.equals(known.dt.normalize()):
            return pa.array(column).cast(pa.date32())
        if known.equals(known.dt.floor("s")):
            return pa.array(column).cast(pa.timestamp("s"))
    return pa.array(column, from_pandas=True)


def _format_rows(table: pa.Table) -> bytes:
    columns, quoted = [], False
    for chunks in table.columns:
        column = chunks.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            distinct = column.dictionary_encode()
            column = _as_text(distinct.dictionary.cast(pa.string())).take(distinct.indices)
            quoted |= bool(matching(distinct.dictionary, _NEEDS_QUOTES).any())
        columns.append(column)
    # Arrow's "needed" quotes all text, so it is kept for the blocks that do need it.
    options = pa.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    sink = pa.BufferOutputStream()
    pa.csv.write_csv(pa.Table.from_arrays(columns, table.column_names), sink, options)
    return sink.getvalue().to_pybytes()


def _as_text(text: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    if not (formulas := matching(text, _FORMULA)).any():
        return text
    runs = formulas & ~matching(text, _NUMBER)
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
