"""Numbers, times and lists as a reader would write them."""

from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np


def duration_in_words(length: float, unit: str | None) -> str:
    """Return a length of time to three digits or a whole unit; under a day, in a smaller one."""
    if unit == "days" and 0 < abs(length) < 1:
        parts = ((length * 24, "hours"), (length * 1440, "minutes"))
        length, unit = next((x for x in parts if abs(x[0]) >= 1), (length * 86_400, "seconds"))
    digits = np.format_float_positional(length + 0.0, 3, fractional=False, trim="-")
    digits = f"{length:,.0f}" if abs(length) >= 1000 else digits
    return f"{digits} {unit.removesuffix('s') if digits == '1' else unit}" if unit else digits


def number(value: float, style: str) -> str:
    """Return a number, or nothing where there is none."""
    return "" if np.isnan(value) else format(value, style)


def p_value(p: float) -> str:
    """Return a p-value as journals print it."""
    return "<0.001" if p < 0.001 else number(p, ".3f")


def with_range(middle: float, low: float, high: float, style: str = ".2f") -> str:
    """Return an estimate with its interval, or a median with its quartiles."""
    return f"{middle:{style}} ({low:{style}} to {high:{style}})"


def listed(names: Collection[object], most: int = 5, quoted: bool = False) -> str:
    """Return the first few names, and how many more there are."""
    shown = ", ".join(f"'{name}'" if quoted else str(name) for name in islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def and_list(names: Iterable[str]) -> str:
    """Return names as in "a, b and c"."""
    *first, last = [*names] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def level_name(level: object) -> str:
    """Return a value as text: yes or no for a flag, and a whole number without its point."""
    if isinstance(level, bool | np.bool_):
        return "yes" if level else "no"
    return f"{level:.15g}" if isinstance(level, float) else str(level)
