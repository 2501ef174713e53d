"""One patient's events as a plain list."""

from collections.abc import Iterable
from typing import Any


class Timeline(list[tuple[Any, float]]):
    """A list of (event, time) that remembers how its cohort orders events at the same time."""

    def __init__(self, events: Iterable[tuple[Any, float]], types: tuple[str, ...]) -> None:
        super().__init__(events)
        self.types = types
