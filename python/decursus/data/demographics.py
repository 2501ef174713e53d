"""What a source says of each patient, such as birth and sex, and who meets a condition."""

import operator
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools
from decursus._wording import listed
from decursus.data.ids import match_ids
from decursus.data.timelines import AnyEvents, Timelines
from decursus.errors import InputError

_MOST_TRAITS = 20
_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|==|!=|=|<|>)\s*(.+?)\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FLAGS = {"1": 1, "yes": 1, "y": 1, "true": 1, "0": 0, "no": 0, "n": 0, "false": 0}


def with_demographics(
    events: AnyEvents, births: "pd.Series[Any] | None", traits: pd.DataFrame | None
) -> AnyEvents:
    """Return the events with dates of birth by id, and with rows by id of a `name` and `value`."""
    events = replace(events, history=replace(events.history, demographics=True))
    if births is not None and len(births := births.dropna().groupby(level=0).min()):
        own = births.reset_index(drop=True).reindex(match_ids(births.index, events.ids))
        events = replace(events, births=own.to_numpy("datetime64[ms]"))
    if traits is None or not len(traits):
        return events
    rows = traits.dropna().assign(patient=lambda frame: match_ids(events.ids, frame.index))
    rows = rows[rows["patient"] >= 0].drop_duplicates()
    # Patients who are alike share one tuple of (name, value) pairs.
    sums = np.zeros(len(events), np.uint64)
    np.add.at(sums, rows["patient"], pd.util.hash_pandas_object(rows[["name", "value"]], False))
    _, firsts, kinds = np.unique(sums, return_index=True, return_inverse=True)
    pairs: dict[int, dict[str, Any]] = {patient: {} for patient in firsts.tolist()}
    shown = rows[rows["patient"].isin(firsts)].sort_values("value", key=lambda x: x.astype(str))
    for name, value, patient in zip(shown["name"], shown["value"], shown["patient"], strict=True):
        held = pairs[patient].get(name)
        pairs[patient][name] = value if held is None else f"{held}+{value}"
    distinct = np.fromiter((tuple(each.items()) for each in pairs.values()), object)
    return replace(events, traits=distinct[kinds])


def demographics(events: Timelines) -> pd.DataFrame:
    """Return by id the `age` in whole years at time 0, and the commonest traits.

    Any column may be absent. A trait that is only ever True is False for the other patients.
    """
    frame = pd.DataFrame(index=events.ids)
    if events.births is not None and events.origins is not None and events.dated:
        born, then = pd.DatetimeIndex(events.births), pd.DatetimeIndex(events.origins)
        early = then.month * 32 + then.day < born.month * 32 + born.day
        frame["age"] = np.asarray(then.year - born.year - early, np.float64)
    if events.traits is not None:
        kinds, distinct = pd.factorize(events.traits)
        sizes: Counter[str] = Counter()
        for pairs, size in zip(distinct, np.bincount(kinds[kinds >= 0]), strict=True):
            sizes.update(dict.fromkeys(dict(pairs), size))
        names = sorted(sorted(sizes, key=lambda name: (-sizes[name], name))[:_MOST_TRAITS])
        traits = pd.DataFrame(map(dict, distinct), columns=names).reindex(kinds)
        for name, column in traits.set_axis(events.ids).items():
            if pd.api.types.infer_dtype(column) == "boolean":
                frame[name] = column.notna()
            elif pd.api.types.is_numeric_dtype(column):
                frame[name] = column
            else:
                frame[name] = column.map(str, na_action="ignore").astype("category")
    return frame.dropna(axis=1, how="all")


def meets_own(events: Timelines, condition: str) -> Bools:
    """Return who meets a condition on `demographics`. A partition may lack its column or level."""
    (name, _, text), everyone = parse_condition(condition), pd.RangeIndex(len(events))
    if (column := demographics(events).get(name)) is None:
        return np.zeros(len(events), dtype=bool)
    if column.dtype == "category":
        column = pd.Series([*column, *map(str.strip, text.split(","))], dtype=object)
    return meets(everyone, column.reset_index(drop=True).to_frame(name), condition)


def parse_condition(condition: Any) -> tuple[str, str, str]:
    """Return the column, the comparison and the value."""
    if not isinstance(condition, str) or not (found := _CONDITION.fullmatch(condition)):
        raise InputError(
            f"{condition!r} is no condition. Give a column, one of = != < <= > >= and a value, "
            "such as 'age>=18' or 'sex=F'."
        )
    return found[1], found[2], found[3].strip("'\"")


def meets(ids: "pd.Index[Any]", covariates: pd.DataFrame, condition: str) -> Bools:
    """Return which patients meet a condition. A blank, or the lack of a row, meets none."""
    name, comparison, text = parse_condition(condition)
    if name not in covariates:
        names = listed(covariates.columns, 12, quoted=True)
        raise InputError(f"The covariates have no column {name!r} for {condition!r}, only {names}.")
    if covariates.index.has_duplicates:
        repeated = covariates.index[covariates.index.duplicated()][0]
        raise InputError(f"Patient {repeated} has more than one row of covariates. Keep one.")
    column = covariates[name].dropna()
    if pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "M":
        parts = [text] if comparison in _ORDERS else text.split(",")
        values = [_value(column, part.strip(), condition) for part in parts]
        column = column if column.dtype.kind == "M" else column.astype(float)
    else:
        column = column.astype(str)
        values = _levels(column, comparison, text, condition)
    if comparison in _ORDERS:
        met = _ORDERS[comparison](column, values[0])
    else:
        met = column.isin(values) != (comparison == "!=")
    return np.append(met, False)[match_ids(column.index, ids)]


def _value(column: "pd.Series[Any]", text: str, condition: str) -> Any:
    dated = column.dtype.kind == "M"
    try:
        if not dated:
            return float(_FLAGS.get(text.lower(), text) if column.dtype.kind == "b" else text)
        return pd.Timestamp(pd.to_datetime(text, format="ISO8601"))
    except ValueError:
        kind = "a date such as 2021-03-04" if dated else "a number"
        raise InputError(f"In {condition!r}, {text!r} is not {kind}. Give one.") from None


def _levels(column: "pd.Series[Any]", comparison: str, text: str, condition: str) -> list[str]:
    known = sorted(column.unique())
    levels = [text] if text in known else [part.strip() for part in text.split(",")]
    if comparison in _ORDERS or not set(levels) <= set(known):
        raise InputError(
            f"In {condition!r}, the column holds the levels {listed(known, 12, quoted=True)}. "
            "After = or !=, name one of them, or several with commas between."
        )
    return levels
