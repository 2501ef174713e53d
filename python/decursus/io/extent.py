"""Refuses a sheet with a stray cell so far away that its rectangle would exhaust memory."""

import re
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

from decursus.errors import InputError

MOST_CELLS = 50_000_000
_WIDE, _ROW = re.compile(rb'c r="([A-Z]{2,9})'), re.compile(rb'row r="(\d{1,18})"')
# Cells that are only formatted cost nothing.
_FILLED = re.compile(rb'c r="([A-Z]{1,9})(\d{1,18})"[^<>]*(?<!/)><(?!/)')


def check_extent(path: Path, workbook: ZipFile) -> None:
    """Check each sheet of an .xlsx file before it is read."""
    for name in workbook.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        # The extent that a sheet states is optional, and often wrong.
        sheet = workbook.read(name)
        if _cells([b"Z", *_WIDE.findall(sheet)], _ROW.findall(sheet) or [b"1048576"]) <= MOST_CELLS:
            continue
        letters, rows = zip((b"A", b"1"), *_FILLED.findall(sheet), strict=True)
        if _cells(letters, rows) > MOST_CELLS:
            corner = (_last(letters) + _last(rows)).decode()
            raise InputError(
                f"A sheet of {path} reaches cell {corner}, past the limit of "
                f"{MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
            )


def _last(names: Iterable[bytes]) -> bytes:
    return max(set(names), key=lambda name: (len(name), name))


def _cells(columns: Iterable[bytes], rows: Iterable[bytes]) -> int:
    letters = enumerate(reversed(_last(columns)))
    return sum((letter - 64) * 26**place for place, letter in letters) * int(_last(rows))
