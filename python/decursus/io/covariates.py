"""A table of one row per patient, with each column given the type that its values have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus.errors import InputError
from decursus.io.columns import MISSING, Column, as_flags, as_ids, as_text
from decursus.io.dates import as_times, compact_dates, looks_dated
from decursus.io.numbers import as_numbers, is_number
from decursus.io.side_tables import read_by_patient
from decursus.io.tables import Source

_YES_NO = ({"yes", "no"}, {"true", "false"}, {"y", "n"})
# "None", "-" and "?" can be real levels of a category.
_NO_LEVEL = ("", "NA", "N/A", "#N/A", "NULL", "NaN", "nan", "<NA>", "\\N")


def read_covariates(
    source: Source,
    id: str = "id",
    columns: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    **format: Any,
) -> pd.DataFrame:
    """Read a frame keyed by id, whose columns are numbers, booleans, dates or categories.

    `columns` chooses some. Those in `categorical`, and codes with leading zeros, stay text.
    The other arguments are those of `read_events`. `line_up` puts the rows in a cohort's order.
    """
    as_is = [categorical] if isinstance(categorical, str) else list(categorical)
    named = [columns] if isinstance(columns, str) else list(columns or ())
    required = {f"covariate {name}": [name] for name in (*named, *as_is)}
    table = read_by_patient(source, id, required, rest=not named, **format)
    if len(table.every) == 1:
        raise InputError(f"{table.name} has no column beside the id. Add the covariates.")
    patients, ids = as_ids(table["id"])
    text = [table[f"covariate {name}"] for name in as_is]
    frame = pd.DataFrame(
        {c.name: _category(c) if c in text or c.categorical else _typed(c) for c in table.every[1:]}
    )
    if len(ids) < len(frame):
        repeated = frame.set_index(patients).reset_index(allow_duplicates=True).duplicated()
        table["id"].refuse(
            pd.Index(patients).duplicated() & ~repeated.to_numpy(),
            "patient {} already has a row with other values. Keep one row for each patient.",
        )
    return frame.iloc[np.unique(patients, return_index=True)[1]].set_axis(ids)


def _typed(column: Column) -> Any:
    if pa.types.is_boolean(column.type):
        return _booleans(column)
    if looks_dated(column) or pa.types.is_duration(column.type):
        return as_times(column, blank=True)
    if column.is_text:
        codes, names = as_text(column, blank=True)
        levels = pd.Index(names, dtype=object)
        present = ~levels.str.lower().isin(MISSING)
        if present.any() and any(set(levels[present].str.lower()) <= each for each in _YES_NO):
            return _booleans(column)
        numbers = is_number(pa.array(names, pa.string()))
        if (numbers & levels.str.match(r"0\d")).any():
            return _category(column)
        if (words := present & ~numbers).any():
            if unit := _shared_unit(levels[present]):
                bare = pa.array([name.removesuffix(unit) for name in names]).take(codes)
                return as_numbers(replace(column, values=pa.chunked_array([bare])), blank=True)
            # Stages 1, 2 and 3a are levels, but a word among measurements is a slip.
            if (numbers & (levels.str.len() > 1)).sum() >= 2 * words.sum():
                column.refuse(
                    words[codes],
                    "{} is not a number like the rest. Correct it, leave the column out, or name "
                    "the column as categorical.",
                )
            return _category(column)
    values = as_numbers(column, blank=True)
    dates = compact_dates(column, values)
    return values if dates is None else dates


def _shared_unit(levels: "pd.Index[str]") -> str | None:
    """Return the unit after every measurement. A few whole doses, such as 10 mg, are levels."""
    parts = levels.str.extract(r"^-?\d+([.,]\d+)? ?(%|°?[^\W\d_][\w/]*)$")
    if parts[1].isna().any() or parts[1].nunique() > 1:
        return None
    return parts[1][0] if len(levels) >= 10 or parts[0].notna().any() else None


def _booleans(column: Column) -> Any:
    flags = as_flags(column)
    return pd.arrays.BooleanArray(flags == 1, flags < 0)


def _category(column: Column) -> Any:
    codes, names = as_text(column, blank=True)
    levels = sorted(name for name in names if name not in _NO_LEVEL)
    return pd.Categorical.from_codes(
        pd.Index(levels).get_indexer(pd.Index(names))[codes], pd.Index(levels)
    )
