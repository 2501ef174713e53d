"""Drug eras and lines of treatment: refills are joined, and overlaps become combinations."""

import re
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, Floats, Ints, offsets_of, owners, take_runs
from decursus._core import eras as kernel
from decursus.data import clock
from decursus.data.code_matching import matches
from decursus.data.follow_up import ended_in_death
from decursus.data.history import Rule
from decursus.data.ordering import sort_rows
from decursus.data.timelines import Timelines, death_types, keep_rows, take_rows
from decursus.data.whole_days import cut_to_days
from decursus.errors import InputError

MIN_OVERLAP = 30.0
USUAL_SUPPLY = 30.0
"""The days of a written prescription that has no end, by the convention of OHDSI."""
ENDINGS = ("add-on", "switch", "step-down", "break", "stop", "ongoing", "death")
_ADD_ON, _SWITCH, _STEP_DOWN, _BREAK, _STOP, _ONGOING, _DEATH = range(len(ENDINGS))
_MOST_COMBINATIONS = 200_000
_OTHER_DOMAINS = [
    "Visit*",
    "Condition*",
    "Procedure:*",
    "Device:*",
    "Measurement:*",
    "Observation:*",
]
# Not the sign in "HER2+ therapy" or "Na+".
_JOINER = re.compile(r"(?<=[^\s+])\+(?=\w)")


def drugs_in(name: str) -> list[str]:
    """Return the parts of a combination such as "A+B", or else the name alone.

    OMOP's "Drug: A+B" is "Drug: A" and "Drug: B".
    """
    first, *others = _JOINER.split(name)
    domain = first[: first.index(": ") + 2] if ": " in first else ""
    return [first, *(each if ": " in each else domain + each for each in others)]


def era_rule(events: Timelines) -> Rule | None:
    """Return the rule by which these spells became lines of treatment, if they did."""
    return next((rule for rule in reversed(events.rules) if rule["step"] == "eras"), None)


def made_lasting(events: Timelines, types: list[str], index: list[str]) -> tuple[Timelines, None]:
    """Take the point events of these types for treatments whose end is blank."""
    if events.ends is None:
        return events, None
    length = USUAL_SUPPLY * events.dated if events.reading.get("duration") else np.inf
    if "tables" in events.reading:
        length = 0  # OMOP's points, such as procedures, are given once.
    # A pattern such as * takes neither death nor the index.
    chosen = matches(events.types, types) & ~(death_types(events) | matches(events.types, index))
    blank = np.isnan(events.ends) & (chosen | np.isin(events.types, types))[events.codes]
    return replace(events, ends=np.where(blank, events.times + length, events.ends)), None


def _not_drugs(events: Timelines) -> Bools:
    """Return OMOP's stays and the like, which beside drugs are no treatments unless named so."""
    with_drugs = any(table.startswith("drug") for table in events.reading.get("tables", ()))
    named = [name for rule in events.rules if rule["step"] == "lasting" for name in rule["types"]]
    return matches(events.types, _OTHER_DOMAINS * with_drugs) & ~matches(events.types, named)


def in_no_line(cohort: Timelines) -> frozenset[str]:
    """Return the types of the point events beside the lines, but for death and the index."""
    if cohort.ends is None or not era_rule(cohort):
        return frozenset()
    index = [name for rule in cohort.rules for name in rule.get("index") or ()]
    points = np.bincount(cohort.codes[np.isnan(cohort.ends)], minlength=len(cohort.types)) > 0
    points &= ~(death_types(cohort) | matches(cohort.types, index) | _not_drugs(cohort))
    return frozenset(compress(cohort.types, points))


def make_eras(events: Timelines, gap: float, min_overlap: float) -> tuple[Timelines, str]:
    """Replace the spells with lines of treatment, which never overlap. Point events stay."""
    if min(gap, min_overlap) < 0:
        raise InputError("The gap of eras and their least overlap must be 0 or more.")
    unit = events.time_unit or "time units"
    words = f"Refills within {gap:g} {unit} joined, and overlaps of {min_overlap:g} combined"
    if events.ends is None:
        if len(events.codes):
            raise InputError(
                "Eras need to know when each prescription ends. Name the column with --end, or "
                "that of the days' supply with --duration (end= or duration= in Python)."
            )
        return events, words
    if (others := _not_drugs(events)).any():
        events = replace(events, ends=np.where(others[events.codes], np.nan, events.ends))
    assert events.ends is not None
    is_point = np.isnan(events.ends)
    spells = keep_rows(events, ~is_point) if is_point.any() else events
    if events.dated and gap % 1 == min_overlap % 1 == 0:
        # Or two drugs prescribed minutes apart would make a line of the first alone.
        spells = cut_to_days(spells)
    spells = _by_single_drug(spells)
    assert spells.ends is not None
    offsets, starts, ends, found, combinations = kernel.lines(
        spells.offsets,
        spells.times,
        spells.ends,
        spells.codes,
        len(spells.types),
        gap,
        min_overlap,
        min(min_overlap or 1, 1),
        _MOST_COMBINATIONS,
    )
    if len(combinations) > _MOST_COMBINATIONS:
        raise InputError(
            f"These drugs form over {_MOST_COMBINATIONS:,} combinations. Choose the treatments to "
            "study with --keep, or put them in classes with --groups and --grouped-only."
        )
    known = {name: code for code, name in enumerate(events.types)}
    names = ("+".join(spells.types[drug] for drug in drugs) for drugs in combinations)
    codes = np.array([known.setdefault(name, len(known)) for name in names], np.int32)[found]
    columns: dict[str, Any] = {"codes": codes, "times": starts, "ends": ends, "values": None}
    if is_point.any():
        offsets, columns = _with_points(offsets, columns, keep_rows(events, is_point))
    return replace(events, offsets=offsets, types=tuple(known), **columns), words


def _by_single_drug(spells: Timelines) -> Timelines:
    """Give a row of "A+B" one row for each drug. The types come in order of name."""
    parts = [drugs_in(name) for name in spells.types]
    drugs = sorted({drug for each in parts for drug in each})
    code_of = {drug: code for code, drug in enumerate(drugs)}
    codes = np.array([code_of[drug] for each in parts for drug in each], dtype=np.int32)
    if len(codes) == len(parts):
        return replace(spells, codes=codes[spells.codes], types=tuple(drugs))
    entries, cuts = take_runs(offsets_of([len(each) for each in parts]), spells.codes.astype(int))
    spells = take_rows(spells, owners(cuts), cuts[spells.offsets])
    return replace(spells, codes=codes[entries], types=tuple(drugs))


def _with_points(
    offsets: Ints, lines: dict[str, Any], points: Timelines
) -> tuple[Ints, dict[str, Any]]:
    """Return the offsets and columns of the lines and the point events together."""
    lines = lines | {"values": np.full(offsets[-1], np.nan)}
    columns = {
        name: np.concatenate([column, getattr(points, name)])
        for name, column in lines.items()
        if getattr(points, name) is not None
    }
    return sort_rows(len(points), np.append(owners(offsets), owners(points.offsets)), columns)


def cut_short(events: Timelines) -> Bools | None:
    """Return which spells were going on when a living patient was last seen. None for no spell."""
    if events.ends is None:
        return None
    found = np.isinf(events.ends) | _reach_the_end(events, events.ends)
    found &= ~ended_in_death(events).repeat(events.lengths)
    return found if found.any() else None


def _reach_the_end(events: Timelines, ends: Floats) -> Bools:
    """Return the rows that last until follow-up ends, or so nearly that a refill might follow."""
    if events.follow_up is None:
        return np.zeros(len(ends), dtype=bool)
    gap = rule["gap"] if (rule := era_rule(events)) else 0
    return np.asarray(ends + gap >= events.follow_up.repeat(events.lengths))


def how_lines_end(events: Timelines) -> NDArray[np.int8]:
    """Return for each row its place in `ENDINGS`, or -1 for a point event."""
    if (rule := era_rule(events)) is None:
        raise InputError("These events have no lines of treatment. Make them with `eras`.")
    endings = np.full(len(events.codes), -1, dtype=np.int8)
    if events.ends is None:
        return endings
    rows = np.flatnonzero(~np.isnan(events.ends))
    patients, ends, codes = owners(events.offsets)[rows], events.ends[rows], events.codes[rows]
    left = np.full(len(rows), np.nan) if events.follow_up is None else events.follow_up[patients]
    unseen = np.where(ended_in_death(events)[patients], _DEATH, _ONGOING)
    found = np.where(_reach_the_end(events, events.ends)[rows], unseen, _STOP)
    found[(ends >= events.window[1]) & ~(left <= events.window[1])] = _ONGOING
    followed = np.flatnonzero(patients[1:] == patients[:-1])
    pauses = clock.shifted(events.times[rows[followed + 1]], ends[followed], events.dated)
    changes = _changes(events.types, codes[followed], codes[followed + 1])
    found[followed] = np.where(pauses > rule["gap"], _BREAK, changes)
    endings[rows] = found
    return endings


def _changes(types: tuple[str, ...], before: Codes, after: Codes) -> Ints:
    """Return whether each step from one line to the next adds drugs, removes some, or switches."""
    which, pairs = pd.factorize(before.astype(np.int64) * len(types) + after)
    drugs = [set(drugs_in(name)) for name in types]
    sets = [(drugs[pair // len(types)], drugs[pair % len(types)]) for pair in pairs.tolist()]
    kinds = [_ADD_ON if old < new else _STEP_DOWN if old > new else _SWITCH for old, new in sets]
    return np.array(kinds, dtype=np.int64)[which]


def lines_of(events: Timelines) -> pd.DataFrame:
    """Return the table of `Events.lines`."""
    endings = how_lines_end(events)
    lines = keep_rows(events, endings >= 0)
    table = lines.to_frame().reindex(columns=["id", "event", "time", "end"])
    table.insert(1, "line", np.arange(len(table)) - lines.offsets[:-1].repeat(lines.lengths) + 1)
    table["ending"] = pd.Categorical.from_codes(endings[endings >= 0], pd.Index(ENDINGS))
    return table.rename(columns={"time": "start"}).replace({"end": {np.inf: np.nan}})
