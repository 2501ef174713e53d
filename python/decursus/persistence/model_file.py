"""The model file: a ZIP archive of one JSON document and the bytes of its arrays."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from decursus.errors import InputError
from decursus.io.results import write_file
from decursus.persistence.codec import encode
from decursus.persistence.migrations import FORMAT_VERSION, migrated

FORMAT = "decursus model"
_DOCUMENT, _ARRAYS = "model.json", "arrays.bin"
_MOST_BYTES = {_DOCUMENT: 64_000_000, _ARRAYS: 1_000_000_000}
_FAULTS = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    AssertionError,
    AttributeError,
)


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a packed model, in the place of an earlier model but of no other file."""
    target = Path(path).expanduser()
    if target.suffix != ".decursus" and target.is_file() and target.stat().st_size:
        try:
            unpack(target)
        except InputError:
            raise InputError(f"{path} exists and is not a model. Give another name.") from None
    write_file(target, data)


def pack(record: Any) -> bytes:
    """Return the file. It holds no date, so the same content gives the same bytes."""
    arrays = bytearray()
    content = encode(record, type(record), arrays)
    document = {"format": FORMAT, "format_version": FORMAT_VERSION}
    document |= {"decursus_version": version("decursus"), "content": content}
    members = {_DOCUMENT: json.dumps(document, allow_nan=False).encode(), _ARRAYS: bytes(arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            if len(data) > _MOST_BYTES[name]:
                raise InputError("The model is too large to save. Fit it on fewer types or codes.")
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack(path: str | os.PathLike[str]) -> tuple[Any, bytes]:
    """Return a file's content as JSON in the current format, and the bytes of its arrays."""
    source = Path(path).expanduser()
    try:
        file = source.open("rb")
    except OSError as error:
        raise InputError(
            f"Cannot open the model {path}: {error.strerror}. Give a model.decursus file."
        ) from None
    with file, damage_explained(path), zipfile.ZipFile(file) as archive:
        document = json.loads(_read(archive, _DOCUMENT))
        written = document["format_version"]
        if document["format"] != FORMAT or not isinstance(written, int) or written < 1:
            raise ValueError("it has another format")
        if written > FORMAT_VERSION:
            raise NewerModelError(
                f"{path} was saved by a newer decursus, in format version {written}. This one "
                f"reads up to version {FORMAT_VERSION}. Upgrade decursus."
            )
        return migrated(document["content"], written), _read(archive, _ARRAYS)


class NewerModelError(InputError):
    """The file may be sound, but this version cannot tell."""


@contextmanager
def damage_explained(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to it."""
    try:
        yield
    except NewerModelError:
        raise
    except (*_FAULTS, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = "".join(filter(str.isprintable, str(error)[:120])).rstrip(".")
        raise InputError(
            f"{path} is damaged, or is not a decursus model ({cause}). "
            "Copy the model.decursus file again, or fit the model anew."
        ) from error


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > _MOST_BYTES[name]:
        raise ValueError(f"{name} is over the limit of {_MOST_BYTES[name] // 10**6:,} MB")
    # zipfile bounds what it inflates only for these methods, and only when it is given a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in another way")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)
