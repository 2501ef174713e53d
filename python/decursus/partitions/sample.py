"""A bounded sample that is the same however the patients are split: the least hashes of the id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from decursus._arrays import Bools, Ints
from decursus.data.events import Events
from decursus.data.ids import id_hashes, id_order
from decursus.data.periods import Periods
from decursus.errors import InputError

Data = TypeVar("Data", Events, Periods)


@dataclass
class Quota:
    """At most `patients`, and no more than fill `size`, unless that is fewer than `fewest`."""

    seed: int
    patients: int
    size: float
    fewest: int = 1
    cutoff: int = 2**64 - 1
    """No greater hash can still get in. It falls as the pass goes on, and only saves traffic."""

    @classmethod
    def exactly(cls, seed: int, patients: int) -> "Quota":
        """Return the quota of a size that the user gave."""
        if not isinstance(patients, Integral) or patients < 1:
            raise InputError(f"sample_size must be a whole number, 1 or more, not {patients!r}.")
        return cls(seed, patients, np.inf)

    def front(self, hashes: NDArray[np.uint64], sizes: Ints) -> Ints:
        """Return the positions of those who get in, by rising hash."""
        order = np.flatnonzero(hashes <= np.uint64(self.cutoff))
        order = order[np.argsort(hashes[order], kind="stable")][: self.patients]
        fitting = np.count_nonzero(np.cumsum(sizes[order]) - sizes[order] < self.size)
        return order[: max(int(fitting), self.fewest)]

    def draw(self, data: Data, sizes: Ints, eligible: Bools | None = None) -> "Drawn[Data]":
        """Return those of a partition's patients who may get in."""
        among = np.arange(len(data)) if eligible is None else np.flatnonzero(eligible)
        hashes = id_hashes(data.ids[among], self.seed)
        front = self.front(hashes, sizes[among])
        return Drawn(data.take(among[front]), hashes[front], sizes[among[front]])


@dataclass(frozen=True)
class Drawn(Generic[Data]):
    """Patients, with the hash and the size of each."""

    data: Data
    hashes: NDArray[np.uint64]
    sizes: Ints


class Reservoir(Generic[Data]):
    """Gathers the partitions' draws, and holds no more than the quota between them."""

    def __init__(self, quota: Quota, concat: Callable[[Sequence[Data]], Data]) -> None:
        self.quota = quota
        self._concat: Callable[[Sequence[Data]], Data] = concat
        self._held: list[Drawn[Data]] = []

    def add(self, drawn: Drawn[Data]) -> None:
        """Take in one partition's draw."""
        if self._held and not len(drawn.data):
            return
        every = [each for each in self._held if len(each.data)] + [drawn]
        hashes = np.concatenate([each.hashes for each in every])
        sizes = np.concatenate([each.sizes for each in every])
        front = self.quota.front(hashes, sizes)
        if 0 < len(front) < len(hashes):
            self.quota.cutoff = int(hashes[front[-1]])
        data = self._concat([each.data for each in every]).take(front)
        self._held = [Drawn(data, hashes[front], sizes[front])]

    def joined(self, others: Sequence[Data] = ()) -> Data:
        """Return the sample and these other patients, in order of id."""
        return in_id_order(self._concat([each.data for each in self._held] + list(others)))


def in_id_order(data: Data) -> Data:
    """Return the patients in the order in which a reader gives them."""
    return data.take(id_order(pa.array(data.ids)))
