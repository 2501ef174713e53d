"""The options that say where the work runs, and whether the data is held whole."""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from decursus._parallel import Jobs
from decursus.errors import InputError

_CONNECTING_SECONDS = 10


def _option(help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Large data")


@dataclass(frozen=True)
class ScaleOptions:
    """Threads or a Dask cluster; in memory or in partitions."""

    partitioned: Annotated[
        bool | None,
        _option(
            "Take Parquet or MEDS data a partition at a time. Default: with --scheduler, or if "
            "it would need over 2 GB.",
            None,
            "--partitioned/--in-memory",
        ),
    ] = None
    scheduler: Annotated[
        str | None, _option("A Dask scheduler, whose workers see the same folders.", "ADDRESS")
    ] = None

    def partitions(self, data: Path, names: Mapping[str, str], linear: bool = True) -> bool:
        """Whether to partition. A method that is not `linear` has its matrix spread instead."""
        from decursus.partitions.files import is_large, is_parquet

        if self.partitioned is not None:
            return self.partitioned
        return is_parquet(data, names) if self.scheduler and linear else is_large(data, names)

    @contextmanager
    def workers(self, jobs: int | None) -> Iterator[Jobs]:
        """Yield the `n_jobs` of the estimators."""
        if self.scheduler and jobs is not None:
            raise InputError("Give --jobs or --scheduler, not both.")
        try:
            if self.scheduler:
                with _connected(self.scheduler) as client:
                    yield client
            else:
                yield jobs
        except MemoryError:
            raise InputError(
                "The memory ran out. Save the data as Parquet, and give --partitioned and fewer "
                "--jobs."
            ) from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install distributed.") from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give its address, as in tcp://HOST:8786."
        ) from None
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        try:
            yield client
        except (CancelledError, ClosedClientError):
            raise InputError(f"The scheduler at {address} stopped. Run again.") from None
        except KilledWorker:
            raise InputError(
                "One task ended every worker that tried it. Give the workers at least 1 GB of "
                "memory for each thread."
            ) from None
