"""The table of cases for everything.py. Each module here adds its rows.

A target says what the job should need beside its baseline: 1 or less against a peer, about 2
against lines that do the same with no checks, and more only where a comment gives the reason.
"""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    """`ours` and `baseline` each take the data of one of the `shapes`."""

    name: str
    ours: Callable
    baseline: Callable
    shapes: tuple
    against: str
    most: float
    covers: tuple[str, ...]


CASES: list[Case] = []


def table(shapes, against, most):
    """Return a function that adds a case, with these defaults.

    A name is a public one, with any variant in brackets. `also` names others that the case times.
    """

    def add(name, ours, baseline, *, on=shapes, against=against, most=most, also=()):
        CASES.append(Case(name, ours, baseline, on, against, most, (name.split(" (")[0], *also)))

    return add
