"""Patient ids: their one order, and how tables and weights are matched by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from decursus._arrays import Codes, Floats, Ints
from decursus.errors import InputError

_PLAIN_INTEGER = r"(?:0|-?[1-9][0-9]{0,17})"


def id_order(ids: pa.Array) -> Ints:
    """Return the sorting order: whole numbers by value, be they text or not, then other text."""
    if pa.types.is_integer(ids.type):
        return np.argsort(ids.to_numpy(), kind="stable")
    digits = pc.if_else(pc.match_substring_regex(ids, r"^-?\d{1,38}$"), ids, None)
    short = (pc.max(pc.binary_length(digits)).as_py() or 0) <= 18
    keys = pa.table({"value": digits.cast("int64" if short else pa.decimal128(38)), "text": ids})
    order = pc.sort_indices(keys, [("value", "ascending"), ("text", "ascending")])
    return order.to_numpy().astype(np.int64)


def id_hashes(ids: "pd.Index[Any]", seed: int = 0) -> NDArray[np.uint64]:
    """Return a random number for each id that is the same in any file, be it text or a number."""
    hashes = pd.util.hash_array(ids.astype(str).to_numpy(dtype=object), categorize=False)
    return pd.util.hash_array(hashes ^ np.uint64(seed))


def match_ids(ids: "pd.Index[Any]", others: Any) -> Ints:
    """Return the position in `ids` (which are distinct) of each of `others`, or -1.

    Text matches the same text. An integer matches the text that spells it or, where there is
    none, the one text that means it: 7 matches "007" or "7.0", unless "7" is there too. So does
    the text of a table that has no leading zeros at all, as a spreadsheet strips them.
    """
    others = pd.Index(others)
    numeric = [pd.api.types.is_numeric_dtype(side) for side in (ids, others)]
    if not any(numeric) and any(padded := [_is_padded(side) for side in (ids, others)]):
        numeric = [not each for each in padded]
    if numeric[0] == numeric[1]:
        found = ids.get_indexer(others)
        if not numeric[0] and (found < 0).all() and (plain := _spelling(ids)).is_unique:
            found = plain.get_indexer(_spelling(others))  # One side was saved from floats.
        return found.astype(np.int64)
    numbers, texts = (ids, others) if numeric[0] else (others, ids)
    if (
        numbers.dtype.kind == "i"
        and texts.astype(str).str.fullmatch(_PLAIN_INTEGER, na=False).all()
    ):
        cast = pd.Index(pa.array(texts.astype(str), pa.string()).cast("int64").to_numpy())
        return match_ids(ids, cast) if numeric[0] else match_ids(cast, others)
    rows, distinct = others.factorize()
    if numeric[0]:
        found = _spelling(ids).get_indexer(_as_integers(distinct, _spelling(ids)))
    else:
        found = _as_integers(ids, _spelling(distinct)).get_indexer(_spelling(distinct))
    return np.append(found, -1)[rows].astype(np.int64)


def like_ids(ids: "pd.Index[Any]", integers: bool) -> "pd.Index[Any]":
    """Return the ids as integers, if those are wanted and they all are, and otherwise as text."""
    if integers and ids.dtype.kind == "i":
        return ids.astype(np.int64)
    text = _spelling(ids) if integers or ids.dtype.kind == "f" else ids.astype(str)
    whole = integers and text.str.fullmatch(r"-?\d{1,18}").all()
    return text.astype(np.int64) if whole else text


def _is_padded(texts: "pd.Index[Any]") -> bool:
    return bool(texts.astype(str).str.match(r"0\d+$").any())


def _spelling(numbers: "pd.Index[Any]") -> "pd.Index[Any]":
    return numbers.astype(str).str.removesuffix(".0")


def _as_integers(texts: "pd.Index[Any]", wanted: "pd.Index[Any]") -> "pd.Index[Any]":
    """Respell as plain integers those of the texts that match one of `wanted` only that way."""
    texts = texts.astype(str)
    plain = pc.replace_substring_regex(pa.array(texts, pa.string()), r"^0*(\d+)(\.0*)?$", r"\1")
    means = pd.Index(plain.to_pandas())
    respelt = texts.where(means.isin(texts) | ~means.isin(wanted), means)
    if respelt.has_duplicates:
        number = respelt[respelt.duplicated()][0]
        first, second = texts[respelt == number][:2]
        raise InputError(
            f"The id {number} of one table could be {first!r} or {second!r} of the other. "
            "Store the ids as text in both."
        )
    return respelt


def line_up(frame: pd.DataFrame, ids: "pd.Index[Any]") -> pd.DataFrame:
    """Put a table's rows in the order of a cohort's patients.

    Parameters
    ----------
    frame : pandas.DataFrame
        Indexed by id. The number 7 matches the text "7".
    ids : pandas.Index
        Such as `cohort.ids`.

    Returns
    -------
    pandas.DataFrame
        One row for each of `ids`, blank where the table has none.

    Examples
    --------
    >>> ages = pd.DataFrame({"age": [70, 55]}, index=["b", "a"])
    >>> dc.line_up(ages, pd.Index(["a", "b", "c"]))["age"].tolist()
    [55.0, 70.0, nan]
    """
    if frame.index.has_duplicates:
        repeated = frame.index[frame.index.duplicated()][0]
        raise InputError(f"Patient {repeated} has more than one row. Keep one for each patient.")
    rows = match_ids(frame.index, ids)
    if len(ids) and (rows < 0).all():
        raise InputError(
            f"No id of the table is in the cohort, where ids look like {ids[0]}. "
            "Use the same ids in both."
        )
    lined = frame.take(rows) if (rows >= 0).all() else frame.reset_index(drop=True).reindex(rows)
    return lined.set_axis(ids)


def merge_ids(tables: "Sequence[tuple[Codes, pd.Index[Any]]]") -> "tuple[Codes, pd.Index[Any]]":
    """Return the patients of several tables' rows, end to end, and their ids in canonical order."""
    arrays = [pa.array(ids) for _, ids in tables]
    arrays = [a.combine_chunks() if isinstance(a, pa.ChunkedArray) else a for a in arrays]
    kind = "int64" if all(pa.types.is_signed_integer(ids.type) for ids in arrays) else "string"
    arrays = [ids.cast(kind) for ids in arrays]
    if kind == "int64":  # Each table's are mostly in order already, which makes both steps quick.
        every = np.sort(np.concatenate(arrays), kind="stable")
        every = every[np.append(True, every[1:] != every[:-1])[: len(every)]]
        found = [every.searchsorted(ids).astype(np.int32)[rows] for rows, ids in tables]
        return np.concatenate(found), pd.Index(every, name="id")
    merged = pa.concat_arrays(arrays).unique()
    merged = merged.take(id_order(merged))
    patients = [
        pc.index_in(ids, merged).to_numpy()[rows]
        for ids, (rows, _) in zip(arrays, tables, strict=True)
    ]
    return np.concatenate(patients), pd.Index(merged.to_pandas(), name="id")


def checked_weights(sample_weight: ArrayLike | None, ids: "pd.Index[Any]") -> Floats:
    """Return one weight per patient, from an array in their order or a series keyed by id."""
    if sample_weight is None:
        return np.ones(len(ids))
    if isinstance(sample_weight, pd.Series):
        sample_weight = line_up(sample_weight.to_frame(), ids).iloc[:, 0]
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The weights must hold a number for each patient.") from None
    if weights.shape != (len(ids),):
        raise InputError(
            f"There are {weights.size} weights for {len(ids)} patients. Give one each."
        )
    if not (usable := (weights >= 0) & (weights < 1e50)).all():
        first = int(usable.argmin())
        raise InputError(
            f"The weight of patient {ids[first]} is missing, negative or above 1e50. "
            "Give each patient a finite weight of 0 or more."
        )
    if not weights.any():
        raise InputError("Every weight is 0. Give some patients a weight above 0.")
    return weights
