"""Refuses a sheet with a stray cell so far away that its rectangle would exhaust memory."""

import re
from pathlib import Path
from zipfile import ZipFile

from decursus.errors import InputError

MOST_CELLS = 50_000_000
_FAR = re.compile(rb'c r="([A-Z][A-Z]|[A-Z]\d{7})')
# Cells that are only formatted cost nothing.
_FILLED = re.compile(rb'c r="([A-Z]{1,9})(\d{1,18})"[^<>]*(?<!/)><(?!/)')


def check_extent(path: Path, workbook: ZipFile) -> None:
    """Check each sheet of an .xlsx file before it is read."""
    for name in workbook.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        # The extent that a sheet states is optional, and often wrong.
        sheet = workbook.read(name)
        if not _FAR.search(sheet) or not (cells := _FILLED.findall(sheet)):
            continue
        letters = max({letters for letters, _ in cells}, key=lambda each: (len(each), each))
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
        rows = max(map(int, {row for _, row in cells}))
        if columns * rows > MOST_CELLS:
            raise InputError(
                f"A sheet of {path} reaches cell {letters.decode()}{rows}, past the limit of "
                f"{MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
            )
