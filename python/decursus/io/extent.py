"""Refuses a sheet with a stray cell so far away that its rectangle would exhaust memory."""

import re
from pathlib import Path
from zipfile import ZipFile

from decursus.errors import InputError

MOST_CELLS = 50_000_000
_STATED = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'c r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')


def check_extent(path: Path, workbook: ZipFile) -> None:
    """Check each sheet of an .xlsx file before it is read."""
    for name in workbook.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        with workbook.open(name) as sheet:
            stated = _STATED.findall(sheet.read(4096))
        # The stated extent also covers cells that are only formatted, which cost nothing.
        if (
            _cells(stated) > MOST_CELLS
            and _cells(_FILLED.findall(workbook.read(name))) > MOST_CELLS
        ):
            raise InputError(
                f"A sheet of {path} reaches cell {b''.join(stated[0]).decode()}, past the limit of "
                f"{MOST_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
            )


def _cells(references: list[tuple[bytes, bytes]]) -> int:
    letters = max((letters for letters, _ in references), key=lambda x: (len(x), x), default=b"")
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return columns * max((int(row) for _, row in references), default=0)
