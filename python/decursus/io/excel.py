"""Excel and OpenDocument workbooks, read by calamine."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa

from decursus.errors import InputError
from decursus.io.files import check_expansion, reading
from decursus.io.header import HEADER_ROWS, Wanted, folded
from decursus.io.options import Format, option
from decursus.io.parts import Part, cell_text

MAX_CELLS = 50_000_000
_WIDE, _ROW = re.compile(rb'c r="([A-Z]{2,9})'), re.compile(rb'row r="(\d{1,18})"')
# Cells that are only formatted cost nothing.
_FILLED = re.compile(rb'c r="([A-Z]{1,9})(\d{1,18})"[^<>]*(?<!/)><(?!/)')


def excel_part(path: Path, wanted: Wanted, format: Format) -> Part:
    """Return the one sheet of a workbook that holds the columns asked for."""
    sheets = _sheets(path, format.sheet)
    tops = {
        sheet: [[cell_text(cell) for cell in row] for row in rows[:HEADER_ROWS]]
        for sheet, rows in sheets.items()
    }
    headers = {s: at for s, top in tops.items() if (at := wanted.find_header(top)) is not None}
    if not headers:
        raise wanted.not_found(str(path), [row for top in tops.values() for row in top])
    if len(headers) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, headers))} all hold the columns asked for. "
            f"Choose one with {option('sheet')}."
        )
    [(sheet, header)] = headers.items()
    rows = sheets[sheet][header + 1 :]

    def batches(columns: list[int]) -> Iterator[list[Any]]:
        yield [pa.array([cell_text(row[at]) for row in rows], pa.string()) for at in columns]

    name = f"{path}, sheet {sheet!r}"
    return Part(name, tops[sheet][header], batches, lambda row: f"{name}, row {header + row + 2}")


def _sheets(path: Path, chosen: str | None) -> dict[str, list[list[Any]]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(
            f"Reading {path} needs a library: pip install python-calamine. Or save it as CSV."
        ) from None
    with reading(path):
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_expansion(path, size, sum(member.file_size for member in archive.infolist()))
                _check_extent(path, archive)
        try:
            with CalamineWorkbook.from_path(path) as book:
                every = book.sheet_names
                # The sheet was perhaps chosen for another workbook: side tables share the format.
                names = [n for n in every if len(every) == 1 or folded(chosen or n) == folded(n)]
                if not names:
                    raise InputError(f"{path} has no sheet {chosen!r}. Choose one of {every}.")
                return {
                    n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(
                        skip_empty_area=False
                    )
                    for n in names
                }
        except BaseException as error:
            # The class of a panic in Rust cannot be imported.
            if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":
                raise OSError(str(error)) from None
            raise


def _check_extent(path: Path, workbook: ZipFile) -> None:
    """Check each sheet of an .xlsx file before it is read."""
    for name in workbook.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        # The extent that a sheet states is optional, and often wrong.
        sheet = workbook.read(name)
        if _cells([b"Z", *_WIDE.findall(sheet)], _ROW.findall(sheet) or [b"1048576"]) <= MAX_CELLS:
            continue
        letters, rows = zip((b"A", b"1"), *_FILLED.findall(sheet), strict=True)
        if _cells(letters, rows) > MAX_CELLS:
            corner = (_last(letters) + _last(rows)).decode()
            raise InputError(
                f"A sheet of {path} reaches cell {corner}, past the limit of "
                f"{MAX_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
            )


def _last(names: Iterable[bytes]) -> bytes:
    return max(set(names), key=lambda name: (len(name), name))


def _cells(columns: Iterable[bytes], rows: Iterable[bytes]) -> int:
    letters = enumerate(reversed(_last(columns)))
    return sum((letter - 64) * 26**place for place, letter in letters) * int(_last(rows))
