from collections.abc import Callable, Iterable
from typing import Any

from decursus._arrays import Codes, Floats, Ints

class Metric:
    def __init__(
        self,
        time_scale: float,
        drop_cost: float,
        max_gap: float,
        type_weight: float,
        band: int | None,
        /,
    ) -> None: ...

class Sequences:
    def __init__(
        self,
        types: int,
        offsets: Ints,
        times: Floats,
        codes: Codes,
        entries: Ints | None,
        shares: Floats | None,
        durations: Floats | None,
        /,
    ) -> None: ...

class Lists:
    """`describe` turns an event that is not plain text into text, or into probabilities."""

    def __init__(
        self,
        sequences: Iterable[Iterable[tuple[Any, ...]]],
        describe: Callable[[Any], str | dict[str, float]],
        /,
    ) -> None: ...
    def names(self) -> list[str]: ...
    def coded(
        self, types: tuple[str, ...], /
    ) -> tuple[Ints, Floats, Codes, Ints | None, Floats | None, Floats | None]:
        """Return the offsets, times and codes, the entries and shares of mixtures, and any ends."""

class Hierarchy:
    """Overwrites `distances`, the sequences' condensed matrix."""

    def __init__(
        self,
        metric: Metric,
        sequences: Sequences,
        weights: Floats,
        distances: Floats,
        averaging_steps: int,
        /,
    ) -> None: ...
    def merge(self, merges: int, /) -> Floats: ...

def fill_rectangle(
    metric: Metric,
    of_rows: Sequences,
    rows: Ints,
    of_columns: Sequences,
    columns: Ints,
    out: Floats,
    /,
) -> None: ...
def fill_condensed(
    metric: Metric, sequences: Sequences, rows: Ints, columns: Ints, out: Floats, /
) -> None: ...
def distance(metric: Metric, pair: Sequences, /) -> float: ...
def align(
    metric: Metric, query: Sequences, sequences: Sequences, members: Ints, /
) -> tuple[Floats, Ints, Ints, Ints]:
    """Return each member's distance and, for each match, its member, query event and row."""

def align_pair(
    metric: Metric, a: Sequences, b: Sequences, /
) -> tuple[float, list[tuple[int, int]], list[int], list[int]]:
    """Return the distance, the matches, and the events that each side drops."""

def delays(sequences: Sequences, pairs: Ints, most: int, /) -> tuple[Floats, Ints]:
    """Return the non-zero delays to the nearest event of a type within pairs, and the pair of each.

    `pairs` is flat. At most `most` events of a sequence are looked up.
    """

def linkage(distances: Floats, weights: Floats, ward: bool, /) -> list[tuple[int, int, float]]:
    """Return the merges, unsorted: a member of each side, and the height. Overwrites its input."""

def mean_sequences(
    metric: Metric,
    starts: Sequences,
    sequences: Sequences,
    groups: Ints,
    members: Ints,
    weights: Floats,
    steps: int,
    least_support: float,
    /,
) -> tuple[Ints, Floats, Codes, Ints, Floats, Floats | None]:
    """Average each run of `members`. Return the arguments of `Sequences` after the first."""
