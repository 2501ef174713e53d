"""Names in messages."""

from collections.abc import Collection
from itertools import islice

_SHOWN = 5


def some_of(names: Collection[object]) -> str:
    """Return the first few names in quotes, and how many more there are."""
    shown = ", ".join(f"'{name}'" for name in islice(names, _SHOWN))
    return f"{shown} and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else shown
