"""OMOP's vocabulary: the names of the concepts in use, their descendants and their ingredients."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from decursus._arrays import Ints
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.columns import as_text
from decursus.io.omop_tables import Among, Selected, Store, whole_numbers
from decursus.io.options import option

_DETAILS = {
    "domain": "domain_id",
    "kind": "concept_class_id",
    "standard": "standard_concept",
    "code": "concept_code",
}
_UNMAPPED = "unmapped"


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What is needed of a vocabulary of millions."""

    types: dict[str, pd.DataFrame]
    """By table, a row for each `concept` in use and each `name` that it stands for."""
    answers: dict[int, str]
    """The names of the concepts that are values."""
    units: dict[int, str]


def concept_sets(store: Store, entries: Sequence[str]) -> pd.DataFrame:
    """Return each `concept` under those given as ID or ID=NAME, with that `name` and `domain`."""
    given = [str(entry).partition("=") for entry in entries]
    if not all(id.strip().isdecimal() and len(id) < 19 for id, _, _ in given):
        raise InputError(f"--concept (concepts= in Python) takes ID or ID=NAME, not {entries}.")
    tops = pd.DataFrame([(int(id), n.strip()) for id, _, n in given], columns=["ancestor", "name"])
    ids = tops["ancestor"].tolist()
    below = ancestry(store, Among("ancestor_concept_id", ids))
    if below.empty:
        ledger.remark(store.name, "concept_ancestor gives these concepts no descendants.")
    pairs = pd.concat([below, pd.DataFrame({"ancestor": ids, "concept": ids})]).drop_duplicates()
    tops["domain"] = _concepts(store, Among("concept_id", ids))["domain"].reindex(ids).to_numpy()
    return tops.fillna("").merge(pairs)


def ancestry(store: Store, *where: Among) -> pd.DataFrame:
    """Return the pairs of `ancestor` and `concept` that meet the conditions."""
    names = {"ancestor": "ancestor_concept_id", "concept": "descendant_concept_id"}
    table = store.read("concept_ancestor", names, {}, *where)
    return pd.DataFrame({k: whole_numbers(table[k]) if table else [] for k in names}, dtype="int64")


def look_up(
    store: Store,
    used: Mapping[str, Ints],
    others: Iterable[Ints],
    sets: pd.DataFrame | None,
    drugs: Sequence[str],
) -> Vocabulary:
    """Name the concepts that each table has `used`, and the `others` that are values or units.

    A concept takes the name of its `sets`. In the tables of `drugs` it stands for its ingredients.
    """
    rolled, spare = _union(used[table] for table in drugs), _union(others)
    above = ancestry(store, Among("descendant_concept_id", rolled))
    known = _concepts(
        store, Among("concept_id", _union([*used.values(), spare, above["ancestor"]]))
    )
    above = above[above["ancestor"].isin(known.index[known["kind"] == "Ingredient"])]
    if rolled and above.empty and not (known["kind"].reindex(rolled) == "Ingredient").any():
        raise InputError(
            f"{store.name} gives no drug an ingredient. Fill the tables concept and "
            f"concept_ancestor, or leave out {option('ingredients')}."
        )
    shown = known.loc[known.index.isin(_union([*used.values(), above["ancestor"]]))]
    ambiguous, types = _with_namesakes(store, shown), {}
    for table, ids in used.items():
        own = pd.DataFrame({"concept": ids, "ancestor": ids})
        if table in drugs:
            parts = above[above["concept"].isin(ids)]
            own = pd.concat([parts, own[~own["concept"].isin(parts["concept"])]])
        own = own.assign(name=_names(own["ancestor"], known["name"], ambiguous))[
            ["concept", "name"]
        ]
        if sets is not None:
            named = sets.loc[(sets["name"] != "") & sets["concept"].isin(ids), ["concept", "name"]]
            own = pd.concat([named, own[~own["concept"].isin(named["concept"])]])
        types[table] = own.drop_duplicates()
    names = known["name"].reindex(spare).dropna()
    codes = known["code"].reindex(names.index)
    return Vocabulary(types, dict(names), dict(codes.where(codes != "", names)))


def _union(numbers: Iterable[Iterable[int]]) -> list[int]:
    return sorted({int(number) for each in numbers for number in each})


def _concepts(store: Store, where: Among) -> pd.DataFrame:
    """Return, by id, the `name` and the details of the named concepts that meet a condition."""
    columns = {"id": "concept_id", "name": "concept_name"}
    table = store.read("concept", columns, _DETAILS, where) if len(where.values) else None
    found = dict(table.columns) if table else {}
    frame = pd.DataFrame("", whole_numbers(found.pop("id")) if found else [], ["name", *_DETAILS])
    for key in found.keys() & set(frame):
        rows, texts = as_text(found[key], blank=True)
        frame[key] = np.array(texts, object)[rows]
    frame = frame[frame["name"] != ""]
    return frame[~frame.index.duplicated()]


def _with_namesakes(store: Store, shown: pd.DataFrame) -> "pd.Index[int]":
    """Return the concepts whose name another of their domain has, which is at least as standard.

    It depends on the vocabulary alone, so that new data gets the same names.
    """
    selected = Selected("concept", "concept_name", Among("concept_id", shown.index.tolist()))
    rivals = _concepts(store, Among("concept_name", shown["name"].unique().tolist(), selected))
    pairs = shown.reset_index().merge(rivals.reset_index(), on=["name", "domain"])
    strong = (pairs["standard_y"] == "S") | (pairs["standard_x"] != "S")
    return pd.Index(pairs["index_x"][strong & (pairs["index_x"] != pairs["index_y"])])


def _names(ids: "pd.Series[int]", names: "pd.Series[str]", ambiguous: "pd.Index[int]") -> list[str]:
    """Return a name for each id, which no other of the ids has."""
    own = names[names.index.isin(ids) & (names.index != 0)]
    shared = own.index.isin(ambiguous) | own.duplicated(keep=False)
    spelt = {
        id: f"{name} ({id})" if twice else name
        for (id, name), twice in zip(own.items(), shared, strict=True)
    }
    return [spelt.get(id, str(id or _UNMAPPED)) for id in ids]
