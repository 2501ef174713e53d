"""Finding the level of a coding system at which several codes play one part.

Codes that share a prefix are a family if they come at the same, particular times, stand in for
each other, and go with the same other events. Each alone would make a small pathway of its own.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtri, rel_entr

from decursus._arrays import Bools, Floats, Ints, offsets_of, sums_by
from decursus._privacy import SMALLEST_SHOWN
from decursus._wording import listed
from decursus.data.cohort_rules import apply_rules
from decursus.data.events import Events
from decursus.pathways.distance import DropDTW
from decursus.pathways.matching import Group
from decursus.pathways.methods.screening import BINS, SLICES, TypeCells
from decursus.pathways.sequences import Sequences

# Whoever took one of these steps, or left so few types, has chosen the level.
_CHOSEN_BY, _FEWEST_TYPES = {"group", "roll_up", "truncate", "eras"}, 25
# An ICD category or an ATC subgroup is the first 3 of up to 7 characters.
_SHORTEST, _MOST_CUT, _LONGEST = 3, 4, 60
_FEWEST_CODES, _MOST_IN_ONE = 3, 0.8
# The share of a family's times that may have two of its codes.
_TOGETHER = 0.1
# Codes differ if that is beyond this chance, and tells this many nats about a patient's code.
_CHANCE, _SLIGHT = 1e-4, 0.05
_COMPANIONS = 100
_EVENTS_JUDGED = 400_000


def in_families(events: Events, families: Sequence[str]) -> Events:
    """Return the cohort with each code of a family named by its pattern, such as "L01X*"."""
    rule = {"step": "group", "groups": {family: family for family in families}}
    return apply_rules(events, [rule]) if families else events


def families_in_words(families: Sequence[str]) -> str:
    """Return a sentence that names the families, or nothing."""
    return (
        " Codes that stand in for each other were taken as one type, by their prefix: "
        f"{listed(families)}. To keep them apart, give a level or groups of your own."
    ) * bool(families)


def find_families(events: Events, weights: Floats) -> tuple[str, ...]:
    """Return the patterns of the widest families among a cohort's types."""
    types = events.types
    if len(types) < _FEWEST_TYPES or events.history.has(*_CHOSEN_BY):
        return ()
    ranked = np.array(sorted(range(len(types)), key=types.__getitem__))
    prefixes, firsts, ends = _shared_prefixes([types[code] for code in ranked])
    if not len(prefixes):
        return ()
    judged = np.flatnonzero(weights * events.lengths)[:: len(events.codes) // _EVENTS_JUDGED + 1]
    if len(judged) < SMALLEST_SHOWN:
        return ()
    sequences = Sequences.of(events.take(judged)).without_duplicates()
    group = Group(sequences, weights[judged], np.ones_like(judged), DropDTW())
    cells, place = TypeCells(group), np.argsort(ranked)
    own, pooled = cells.times_by_bin()
    below = np.vstack([np.zeros(BINS), own[ranked].cumsum(axis=0) * cells.patients])
    counted = np.maximum(below[ends] - below[firsts], 0)
    expected = counted.sum(axis=1, keepdims=True) * pooled + 1e-12
    timed = 2 * rel_entr(counted, expected).sum(axis=1) > chdtri(BINS - 1, _CHANCE)
    rows = np.argsort(place[cells.codes], kind="stable")
    cuts = offsets_of(np.bincount(place[cells.codes], minlength=len(ranked)))
    common = np.argsort(-cells.present, kind="stable")[:_COMPANIONS].astype(np.int32)
    having, found, done = group.sequences.counts_of(common) > 0, list[str](), 0
    for at in np.flatnonzero(timed):
        prefix, first, end = prefixes[at], firsts[at], ends[at]
        others = having[:, (place[common] < first) | (place[common] >= end)]
        if first >= done and _play_one_part(cells, np.sort(rows[cuts[first] : cuts[end]]), others):
            found, done = [*found, f"{prefix}*"], end
    return tuple(found)


def _shared_prefixes(names: list[str]) -> tuple[NDArray[np.str_], Ints, Ints]:
    """Return the prefixes at which sorted codes part ways, in order, and the span that has each."""
    texts = np.array(names, f"U{min(max(map(len, names)) + 1, _LONGEST)}")
    letters = texts.view(np.uint32).reshape(len(names), -1)
    is_code = ((letters >= ord("0")) & (letters <= ord("9"))).any(1) & (letters != ord(" ")).all(1)
    shared = (letters[1:] != letters[:-1]).argmax(axis=1)
    enough = shared >= np.maximum(np.strings.str_len(texts[1:]) - _MOST_CUT, _SHORTEST)
    cut = letters[1:] * (np.arange(letters.shape[1]) < shared[:, None])
    prefixes = np.unique(cut[enough & is_code[1:]].view(texts.dtype))
    firsts, ends = (texts.searchsorted(np.strings.add(prefixes, x)) for x in ("", "\U0010ffff"))
    several = ends - firsts >= _FEWEST_CODES
    return prefixes[several], firsts[several], ends[several]


def _play_one_part(cells: TypeCells, rows: Ints, others: Bools) -> bool:
    """Judge the codes of some events. `others` is who has each common type outside them."""
    member, times = cells.group.owners[rows], cells.times[rows]
    code = pd.factorize(cells.codes[rows])[0]
    _, first, counts = np.unique(member, return_index=True, return_counts=True)
    # A patient counts once.
    patients = cells.shares[member[first]] * cells.patients
    weights = (patients / counts).repeat(counts)
    sizes = sums_by(code, weights)
    together = (np.diff(member) == 0) & (np.diff(times) == 0) & (np.diff(code) != 0)
    cuts, (narrow,) = cells.slices(np.zeros(len(rows), np.int64), 1, rows)
    if (
        cells.group.weighed[member[first]].sum() < SMALLEST_SHOWN
        or sizes.max() > _MOST_IN_ONE * sizes.sum()
        or weights[1:] @ together > _TOGETHER * sizes.sum()
        or not narrow
    ):
        return False
    bins = np.searchsorted(cuts[2:-1:2, 0], times)
    when = sums_by(code * SLICES + bins, weights, len(sizes) * SLICES).reshape(1, -1, SLICES)
    has = others[member[first]].T @ (
        (code[first, None] == np.arange(len(sizes))) * patients[:, None]
    )
    lacks = np.maximum(sums_by(code[first], patients, len(sizes)) - has, 0)
    return not (_differ(when) or _differ(np.stack([has, lacks], axis=2)))


def _differ(tables: Floats) -> bool:
    """Return whether, by a G-test, the rows of any table of counts differ more than slightly."""
    rows, columns = tables.sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    totals = rows.sum(axis=(1, 2))
    statistics = 2 * rel_entr(tables, rows * columns / totals[:, None, None]).sum(axis=(1, 2))
    freedom = np.prod([np.count_nonzero(each, axis=(1, 2)) - 1 for each in (rows, columns)], axis=0)
    least = np.maximum(chdtri(freedom.clip(1), _CHANCE), freedom + 2 * _SLIGHT * totals)
    return bool((statistics > least).any())
