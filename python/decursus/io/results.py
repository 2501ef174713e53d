"""Writing results: all of a run's or none, and over nothing but the same command's own files.

A manifest in the folder names the command that wrote there, and has each file's checksum.
"""

import hashlib
import json
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from decursus._parallel import Jobs, run_blocks
from decursus.errors import InputError
from decursus.io.csv import csv_blocks
from decursus.io.files import MANIFEST, PARTS

Result = pd.DataFrame | Iterable[pd.DataFrame] | str | bytes | Path
"""A table, or its pieces in turn, for a CSV file; text; bytes; or a file or folder to move in."""

UNFINISHED = "incomplete-decursus"
"""Holds the lock and the scratch folder, in plain view in case the process is killed."""
_STOPS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


@dataclass(frozen=True)
class ResultFolder:
    """A folder that one run has to itself. See `claimed`."""

    path: Path
    command: str
    names: Sequence[str]
    scratch: Path
    """For unfinished files. It is removed when the run ends."""

    def write(self, results: Mapping[str, Result | None], n_jobs: Jobs = None) -> tuple[str, ...]:
        """Put these results in the place of all the earlier run's, and return their names.

        None is a file that is not made. After a failure or Ctrl-C the folder is as it was.
        """
        made = {name: result for name, result in results.items() if result is not None}
        new = self.scratch / "new"
        for name, result in made.items():
            _write(new / name, result, n_jobs)
        files = _matching(new, self.names)
        assert len(files) == sum(path.is_file() for path in new.rglob("*")), "An unlisted result."
        manifest = {"command": self.command, "sha256": _checksums(new, files, n_jobs)}
        _write(new / MANIFEST, json.dumps(manifest, indent=1) + "\n", n_jobs)
        # Asked again, as a file may have been added or edited during the run.
        self._swap(self.replaceable(n_jobs), files)
        return tuple(made)

    def replaceable(self, n_jobs: Jobs = None) -> list[str]:
        """Return the earlier run's files. Refuse any other file that has a result's name."""
        command, known = _read_manifest(self.path)
        if command != self.command and any(os.path.lexists(self.path / name) for name in known):
            raise InputError(
                f"{self.path} holds the results of `decursus {command}`. Give another folder "
                f"for those of `{self.command}`."
            )
        present = _matching(self.path, self.names)
        ours = [name for name in present if name in known and (self.path / name).is_file()]
        checksums = _checksums(self.path, ours, n_jobs)
        for name in present:
            if name not in checksums or checksums[name] != known[name]:
                problem = "was changed after" if name in known else "is not known to be from"
                raise InputError(
                    f"{self.path / name} {problem} an earlier run of `decursus {self.command}`, "
                    "and has the name of a result. Move it, or give another folder."
                )
        return present

    def _swap(self, old: list[str], new: list[str]) -> None:
        """Take all the old files out before any new one goes in.

        The manifest changes in between, so it fits the files even if the process is killed.
        """
        old, new = [*old, *_matching(self.path, [MANIFEST])], [MANIFEST, *new]
        moves = [(self.path / name, self.scratch / f"{at}.old") for at, name in enumerate(old)]
        moves += [(self.scratch / "new" / name, self.path / name) for name in new]
        for name in set(old) & set(new):
            shutil.copymode(self.path / name, self.scratch / "new" / name)
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        except BaseException:
            for source, target in reversed(moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)
            raise
        finally:
            inner = {parent for name in (*old, *new) for parent in Path(name).parents[:-1]}
            _remove_if_empty(self.path / each for each in sorted(inner, reverse=True))


@contextmanager
def claimed(
    out: str | os.PathLike[str], command: str, names: Sequence[str], inputs: Iterable[object] = ()
) -> Iterator[ResultFolder]:
    """Yield a folder for a command's results, or refuse it before any work is done.

    `names` are all the files that the command may write, with wildcards as in "figures/*.svg".
    A CSV file's folder of parts counts too. No result may replace a path among the `inputs`.
    A command with no names keeps no manifest, and may share its folder with another's results.
    """
    # Resolved, because "new/../data" names a folder that exists once "new" does.
    path = Path(out).expanduser().resolve()
    parts = [f"{name.removesuffix('.csv')}{PARTS}/*" for name in names if name.endswith(".csv")]
    with _writing_in(path), _locked(path) as scratch:
        folder = ResultFolder(path, command, [*names, *parts], scratch)
        _spare_inputs(folder, inputs)
        if names:
            folder.replaceable()
        yield folder


def write_file(path: Path, result: Result, n_jobs: Jobs = None) -> None:
    """Write one file, which replaces any earlier one only once it is whole."""
    with _writing_in(path.parent), _scratch(path.parent, "incomplete-") as scratch:
        _write(draft := scratch / "new", result, n_jobs)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _write(path: Path, result: Result, n_jobs: Jobs) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(result, Path):
        result.replace(path)
        return
    with path.open("wb") as file:
        if isinstance(result, str | bytes):
            file.write(result.encode() if isinstance(result, str) else result)
        else:
            frames = [result] if isinstance(result, pd.DataFrame) else result
            file.writelines(csv_blocks(frames, n_jobs))
        file.flush()
        os.fsync(file.fileno())


def _matching(folder: Path, names: Iterable[str]) -> list[str]:
    """Return what the folder holds under these names, and any file where they need a folder."""
    found: set[Path] = set()
    for name in names:
        found.update(folder.glob(name) if "*" in name else [folder / name])
        found.update(folder / up for up in Path(name).parents if not (folder / up).is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in found if os.path.lexists(path))


def _checksums(folder: Path, names: list[str], n_jobs: Jobs) -> dict[str, str]:
    def checksum(name: str) -> str:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return dict(zip(names, run_blocks(checksum, names, n_jobs), strict=True))


def _read_manifest(folder: Path) -> tuple[str | None, dict[str, str]]:
    """Return the command that last wrote in the folder, and the checksum of each of its files."""
    if not os.path.lexists(folder / MANIFEST):
        return None, {}
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return str(manifest["command"]), {**manifest["sha256"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / MANIFEST} is damaged, so the files beside it are not known to be results. "
            "Move them, or give another folder."
        ) from None


def _spare_inputs(folder: ResultFolder, inputs: Iterable[object]) -> None:
    paths = [Path(given).expanduser() for given in inputs if isinstance(given, str | os.PathLike)]
    sources = [path for path in paths if os.path.exists(path)]
    if any(map(folder.path.samefile, sources)):
        raise InputError(f"{folder.path} is the input folder. Give another folder for the results.")
    for name in _matching(folder.path, folder.names):
        target = folder.path / name
        if target.exists() and any(e.samefile(s) for e in (target, target.parent) for s in sources):
            raise InputError(
                f"The result {name} would replace the input {target}. "
                "Give another folder for the results."
            )


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    """Make the folder and explain any failure to write. One that stays empty is removed again."""
    created: list[Path] = []
    try:
        with _stops_raised():
            created = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
            if not (nearest := (folder, *folder.parents)[len(created)]).is_dir():
                raise InputError(f"{nearest} is not a folder. Give a folder for the results.")
            folder.mkdir(parents=True, exist_ok=True)
            yield
    except OSError as error:
        raise InputError(
            f"Cannot write the results in {folder}: {error.strerror or error}. Check that you may "
            "write there, that there is room, that the path is not too long and that no other "
            "program has the files open, or give another folder."
        ) from error
    finally:
        _remove_if_empty(created)


@contextmanager
def _stops_raised() -> Iterator[None]:
    """Let a request to stop unwind the stack as Ctrl-C does, unless the program handles it."""

    def stop(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_IGN)  # A second one must not cut the clearing up short.
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        for each in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(each) == signal.SIG_DFL:
                stack.callback(signal.signal, each, signal.signal(each, stop))
        yield


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    """Keep other runs out of the folder, and yield a scratch folder. A killed run's is cleared."""
    unfinished = folder / UNFINISHED
    unfinished.mkdir(exist_ok=True)
    try:
        (lock := FileLock(unfinished / "lock", timeout=0)).acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing in {folder}. Wait for it to end, or give another folder."
        ) from None
    try:
        for killed in list(unfinished.glob("run-*")):
            _clear(killed)
        with _scratch(unfinished, "run-") as scratch:
            yield scratch
    finally:
        with suppress(OSError):  # Windows lets go of the file only with the lock.
            (unfinished / "lock").unlink()
        lock.release()
        _remove_if_empty([unfinished])


@contextmanager
def _scratch(folder: Path, prefix: str) -> Iterator[Path]:
    """Yield a folder with a name of its own, in which no worker of an earlier run can write."""
    scratch = folder / f"{prefix}{secrets.token_hex(4)}"
    # On Windows a file that was made in a private folder stays private, even in a shared one.
    scratch.mkdir(0o777 if os.name == "nt" else 0o700)
    try:
        yield scratch
    finally:
        _clear(scratch)


def _clear(scratch: Path) -> None:
    def remove_read_only(_: object, path: str, __: object) -> None:
        with suppress(OSError):  # Windows refuses to delete such a file.
            os.chmod(path, 0o700)
            os.unlink(path)

    # Renamed first, so that a worker who is still busy can add nothing while it is emptied.
    with suppress(OSError):
        scratch = scratch.rename(f"{scratch}-ended")
    shutil.rmtree(scratch, onerror=remove_read_only)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
