"""Finding a patient who is in two partitions, through hashes of the ids that stay on disk."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from decursus._parallel import Jobs, run_tasks
from decursus.data.ids import id_hashes
from decursus.partitions.output import whole_or_nothing

HASHES_AT_ONCE = 2_000_000
# Two ids may share a hash by chance, but not this many.
_MOST_SUSPECTS = 20


def record_ids(scratch: Path, number: int, ids: "pd.Index[Any]") -> None:
    """Keep the sorted hashes of one partition's patients."""
    with whole_or_nothing(scratch / f"{number}.npy", scratch) as path, path.open("wb") as file:
        np.save(file, np.sort(id_hashes(ids) >> np.uint64(1)))


def suspects(
    scratch: Path, numbers: Sequence[int], patients: int, n_jobs: Jobs
) -> Iterator[tuple[int, int]]:
    """Yield pairs of partitions that share a hash."""
    count = math.ceil(patients / HASHES_AT_ONCE)
    ranges = list(pairwise(2**63 * at // count for at in range(count + 1)))
    for pairs in run_tasks(partial(_in_range, scratch, numbers), ranges, n_jobs, "Checking ids"):
        yield from pairs


def _in_range(
    scratch: Path, numbers: Sequence[int], bounds: tuple[int, int]
) -> list[tuple[int, int]]:
    pieces = []
    for number in numbers:
        own = np.load(scratch / f"{number}.npy", mmap_mode="r")
        pieces.append(np.array(own[slice(*own.searchsorted(np.array(bounds, np.uint64)))]))
    hashes = np.concatenate(pieces)
    ordered = np.sort(hashes)
    holders = np.repeat(numbers, [len(piece) for piece in pieces])
    repeated = ordered[1:][ordered[1:] == ordered[:-1]][:_MOST_SUSPECTS]
    sharing = (np.unique(holders[hashes == each]).tolist() for each in repeated)
    return sorted({pair for each in sharing for pair in pairwise(each)})
