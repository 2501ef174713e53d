"""Opening files, compressed or not, and finding the tables in a folder."""

import bz2
import gzip
import io
import lzma
import os
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from decursus.errors import InputError

MAX_EXPANSION = 400
FREE_BYTES = 64 << 20
"""What any file may expand to, however small it is."""

TEXT = (".csv", ".tsv", ".tab", ".txt", ".psv")
PARQUET = (".parquet", ".pq", ".parq")
PARTS = ".parts"
"""The suffix of a folder that holds one result as a Parquet file for each partition."""
MANIFEST = "decursus-manifest.json"
"""The file that marks a folder of results."""
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
R_FILES = (".rds", ".rdata", ".rda")
STATISTICAL = (".sas7bdat", ".xpt", ".dta", ".sav", ".zsav", *R_FILES)


def _only_member(raw: Any) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [m.filename for m in archive.infolist() if not m.is_dir() and not _hidden(m.filename)]
    if len(names) != 1:
        raise InputError(f"{raw.name} holds {len(names)} files. Unpack it and name one of them.")
    return archive.open(names[0])


_UNPACK: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pa.input_stream(raw, compression="zstd"),
    ".zip": _only_member,
}
# By their first bytes. The library that reads R's files would unpack them without a limit.
_R_PACKING = {b"\x1f\x8b": _UNPACK[".gz"], b"BZ": _UNPACK[".bz2"], b"\xfd7": _UNPACK[".xz"]}


def suffix_of(path: Path) -> str:
    """Return the suffix that says what a file holds, in lower case: .csv for x.CSV.gz."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _UNPACK else suffix


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    """Refuse a file that expands far more than real data does."""
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it is real data, save it uncompressed as CSV."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the failures of a missing or damaged file into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (
        OSError,
        EOFError,
        UnicodeError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowInvalid,
        RuntimeError,  # An archive with a password, or packed in an unknown way.
    ) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{path} cannot be read: {cause}. Check it, or export it again.") from None


def existing(source: str | os.PathLike[str]) -> Path:
    """Return the path that a source names, or refuse it."""
    path = Path(os.path.expanduser(source))
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a path. Check it.")
    with reading(path):
        path.stat()
    return path


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path, raw: Any, stream: Any) -> None:
        self.path, self.raw, self.stream = path, raw, stream
        self.start, self.count = raw.tell(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self.stream.readinto(buffer)
        self.count += count
        check_expansion(self.path, self.raw.tell() - self.start, self.count)
        return count


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, unpacking it as it is read if it is R's or has a suffix such as .gz."""
    with reading(path), ExitStack() as stack:
        raw = file = stack.enter_context(path.open("rb"))
        if unpack := _UNPACK.get(path.suffix.lower()):
            raw = io.BufferedReader(_Unpacked(path, raw, stack.enter_context(unpack(raw))))
        while suffix_of(path) in R_FILES and (unpack := _R_PACKING.get(raw.peek(2)[:2])):
            raw = io.BufferedReader(_Unpacked(path, file, stack.enter_context(unpack(raw))))
        yield raw


def _hidden(relative: str | Path) -> bool:
    parts = Path(relative).parts
    return any(part.startswith((".", "_", "~$")) or part.endswith(PARTS) for part in parts)


def files_under(folder: Path) -> list[Path]:
    """Return the files at any depth that are not hidden. Links are followed, each target once."""
    seen: set[str] = set()

    def walk(path: Path) -> Iterator[Path]:
        if (target := os.path.realpath(path)) not in seen:
            seen.add(target)
            if not path.is_dir():
                yield path
                return
            for child in sorted(path.iterdir()):
                if not _hidden(child.name):
                    yield from walk(child)

    # Path.rglob would pass over linked and unreadable folders without a word.
    with reading(folder):
        return list(walk(folder))


def table_files(folder: Path) -> list[Path]:
    """Return the tables under a folder, which must be of one kind. Results are skipped."""
    files = files_under(folder)
    results = {file.parent for file in files if file.name == MANIFEST} - {folder}
    files = [file for file in files if file.parent not in results]
    kinds = (PARQUET, (".csv", ".tsv"), EXCEL, STATISTICAL)
    found = [each for kind in kinds if (each := [f for f in files if suffix_of(f) in kind])]
    if len(found) > 1:
        raise InputError(
            f"{folder} holds tables of different kinds, such as {found[0][0].name} and "
            f"{found[1][0].name}. Keep one kind in the folder, or name the file to read."
        )
    if not found:
        raise InputError(f"{folder} holds no Parquet or CSV file. Check the path.")
    return found[0]


@contextmanager
def whole_or_nothing(target: Path) -> Iterator[Path]:
    """Yield a path to write, which then becomes `target`. So a task may die, or run twice."""
    draft = target.with_name(f"{secrets.token_hex(8)}.draft")
    yield draft
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(target)
