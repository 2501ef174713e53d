"""Naming event types: by prefix or range, in either spelling, and by a hierarchy's level."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools
from decursus._wording import listed
from decursus.errors import InputError

# A vocabulary's name may come first, as in DIAGNOSIS//ICD//10//C501.
_ICD = re.compile(r"(.*ICD.*[^\w.]|)([A-Z]\d[\dA-Z]|\d{3})(\.?)([\dA-Z]{0,4})(\*?)")
_ATC = re.compile(r"(.*ATC.*\W|)([A-V]\d\d\.?[A-Z](?:[A-Z](?:\.?\d\d)?)?)")
_ATC_LENGTHS = (1, 3, 4, 5, 7)
_RANGE = re.compile(r"([A-Z]?)(\d\d\d?)(?:\.(\d))? ?[-\u2013] ?([A-Z]?)(\d\d\d?)(?:\.(\d))?\*?")
_MOST_LEVELS = 100
Patterns = str | int | Iterable[Any]


def one_spelling(name: str) -> str:
    """Spell alike what looks alike: accents composed, and a no-break space as a space."""
    if name.isascii():
        return name
    whole = name.encode(errors="replace").decode()  # Arrow cannot hold a lone surrogate.
    return unicodedata.normalize("NFC", whole).replace("\xa0", " ")


def respelt(names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Return the names as a model spells them, where they only look the same."""
    own = {one_spelling(name): name for name in sorted(set(known) - set(names))}
    return tuple(own.get(name, name) for name in names)


def as_patterns(patterns: Patterns) -> list[str]:
    """Return one pattern or several as a sorted list of text."""
    every = (
        patterns if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]
    )
    return sorted({str(pattern).strip() for pattern in every})


def look_up(types: Sequence[str], table: Mapping[str, str]) -> list[str | None]:
    """Return each type's entry: that of its own name, or else of its longest prefix."""
    table = {one_spelling(key): entry for key, entry in table.items()}
    lengths = sorted({len(key) - 1 for key in table if key.endswith("*")}, reverse=True)

    def entry(name: str) -> str | None:
        keys = (name, *(f"{name[:length]}*" for length in lengths))
        return next((table[key] for key in keys if key in table), None)

    return [entry(one_spelling(name)) for name in types]


def matches(types: Sequence[str], patterns: Sequence[str]) -> Bools:
    """Return which types fit any of the patterns."""
    exact = set(map(one_spelling, patterns))
    prefixes = tuple(each[:-1] for each in exact if each.endswith("*"))
    names = types if "".join(types).isascii() else list(map(one_spelling, types))
    return np.array([name in exact or name.startswith(prefixes) for name in names], dtype=bool)


def require_match(types: Sequence[str], patterns: Sequence[str], purpose: str) -> None:
    """Refuse a list that fits nothing, or that has a name which fits only in another case.

    Other absent codes are no error, since published code lists are longer than any one extract.
    """
    known = set(types)
    by_case = {name.casefold(): name for name in types}
    miscased = [
        p for p in patterns if p not in known and by_case.get(p.casefold(), p) not in patterns
    ]
    if not miscased and matches(types, patterns).any():
        return
    name = next(iter(miscased or patterns), "")
    close = [by_case[key] for key in get_close_matches(name.casefold(), by_case, 3)]
    hint = "Did you mean" if close else "The types include"
    shown = listed(close or sorted(types), 8, quoted=True)
    raise InputError(
        f"No event is of the type {name!r}, given {purpose}. {hint} {shown}{'?' if close else '.'} "
        "End a name with * to match a prefix."
    )


def spellings(pattern: str) -> list[str]:
    """Return a code or prefix, and after it the same with or without its dot, if it is of ICD."""
    if not (found := _ICD.fullmatch(pattern)) or not (found[3] or found[4]):
        return [pattern]
    system, category, dot, rest, star = found.groups()
    return [pattern, f"{system}{category}{'' if dot else '.'}{rest}{star}"]


def range_prefixes(pattern: str) -> list[str]:
    """Return the prefixes that a range such as C50-C58 covers, or none if it is no range."""
    if not (found := _RANGE.fullmatch(pattern)):
        return []
    letter, first, first_digit, last_letter, last, last_digit = found.groups("")
    if len(first) != len(last) or (not letter and (last_letter or len(first) < 3)):
        return []
    digits = len(first) + bool(first_digit or last_digit)

    def number(letter: str, text: str) -> int:
        return ord(letter or "0") * 10**digits + int(text[:digits])

    low = number(letter, first + (first_digit or "0"))
    high = number(last_letter or letter, last + (last_digit or "9"))
    prefixes, whole = [], digits == len(first)
    while low <= high:
        initial, text = chr(low // 10**digits) * bool(letter), f"{low % 10**digits:0{digits}}"
        # A full decade also takes the categories that end in a letter, such as C7A.
        decade = bool(letter) and low % 10 == 0 and low + 9 <= high
        prefixes += spellings(f"{initial}{text[: digits - decade]}*")[: 1 if whole else 2]
        low += 10 if decade else 1
    return prefixes


def expanded(table: Mapping[str, str], types: Iterable[str]) -> dict[str, str]:
    """Return a table by pattern with each range as prefixes, and each code in both spellings.

    An entry that was given beats one that was derived, and a narrow range beats a wide one. What
    looks like a range but is the name of a type stays as it is.
    """
    known = set(types)
    ranges = {key: range_prefixes(key) for key in table if key not in known}
    result = {key: entry for key, entry in table.items() if not ranges.get(key)}
    derived = [(key, spellings(key)) for key in result]
    derived += sorted(ranges.items(), key=lambda pair: len(pair[1]))
    for key, patterns in derived:
        for pattern in patterns:
            result.setdefault(pattern, table[key])
    return result


def spelt_out(patterns: Patterns, types: Sequence[str]) -> list[str]:
    """Return what a user names, with ranges as prefixes and codes with and without their dot."""
    return list(expanded(dict.fromkeys(as_patterns(patterns), ""), types))


def are_named(types: Sequence[str], patterns: Patterns) -> Bools:
    """Return which types fit patterns that are as the user gave them."""
    return matches(types, spelt_out(patterns, types))


def truncated(name: str, level: int, dot: bool) -> str:
    """Return an ATC code at one of its five levels, or an ICD code cut to `level` characters."""
    if found := _ATC.fullmatch(name):
        return found[1] + found[2].replace(".", "")[: _ATC_LENGTHS[min(level, 5) - 1]]
    if not (found := _ICD.fullmatch(name)) or found[5]:
        return name
    code = (found[2] + found[4])[:level]
    return found[1] + (f"{code[:3]}.{code[3:]}" if dot and code[3:] else code)


def have_dots(types: Sequence[str]) -> bool:
    """Return whether the ICD codes among these types are mostly written with their dot."""
    icd = (_ICD.fullmatch(name) for name in types if not _ATC.fullmatch(name))
    dots = [bool(code[3]) for code in icd if code and code[4]]
    return 2 * sum(dots) > len(dots)


def ancestors(hierarchy: Any, level: int | None, types: Sequence[str]) -> dict[str, str]:
    """Return each code's ancestor at a level, of which 1 is the top, or else its parent.

    `hierarchy` is {code: parent} or a frame with those columns. Codes at or above the level have no
    entry. A code with two answers is refused if it is among `types`, and otherwise has none.
    """
    if isinstance(hierarchy, Mapping):
        hierarchy = pd.DataFrame(list(hierarchy.items()), columns=["code", "parent"])
    if not isinstance(hierarchy, pd.DataFrame) or not {"code", "parent"} <= set(hierarchy):
        raise InputError("Give the hierarchy as {code: parent}, or as from read_hierarchy.")
    rows = hierarchy[["code", "parent"]].dropna().astype(str).to_numpy().tolist()
    edges = {(code, parent) for code, parent in rows if parent not in (code, "")}
    above, used, torn = dict[str, str](), {x for name in types for x in spellings(name)}, set()
    for code, ancestor in sorted(edges if level is None else _at_level(edges, level)):
        if (first := above.setdefault(code, ancestor)) != ancestor:
            if code in used:
                raise InputError(
                    f"In the hierarchy, {code!r} lies under both {first!r} and {ancestor!r}. Keep "
                    "one of its parents, or give a level at which they have met."
                )
            torn.add(code)
    return {code: ancestor for code, ancestor in above.items() if code not in torn}


def _at_level(edges: set[tuple[str, str]], level: int) -> set[tuple[str, str]]:
    """Return each code below a level with each ancestor that it has there."""
    children, unseen = defaultdict(list), {code for code, _ in edges}
    for code, parent in edges:
        children[parent].append(code)
    front, below = {(top, top) for top in children.keys() - unseen}, set()
    for depth in range(2, _MOST_LEVELS):
        front = {
            (code, ancestor if depth > level else code)
            for parent, ancestor in front
            for code in children.get(parent, ())
        }
        below |= front if depth > level else set()
        unseen.difference_update(code for code, _ in front)
    if circular := {code for code, _ in front} or unseen:
        raise InputError(
            f"The hierarchy runs in a circle at or above {min(circular)!r}. Correct it."
        )
    return below
