"""The small tables beside the events: a date or a weight for each patient, and groups of codes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus.errors import InputError
from decursus.io.columns import Format, as_ids, as_text
from decursus.io.dates import as_times, looks_dated
from decursus.io.numbers import as_numbers, is_number
from decursus.io.tables import Names, Source, Table, read_table
from decursus.io.totals import named_total


def read_by_patient(
    source: Source,
    id: str,
    required: Names,
    optional: Names | None = None,
    *,
    rest: bool = False,
    **format: Any,
) -> Table:
    """Read a table without its totals. The id column has the events' name, or a standard one."""
    names = {"id": [id, "id", "person_id", "subject_id", "patient_id"], **required}
    table = read_table(source, names, optional, rest=rest, format=Format(**format))
    if (totals := named_total(table["id"])).all():
        raise InputError(f"{table.name} has only totals. Give a row for each patient.")
    return table.filter(~totals)


def read_dates(
    source: Source, id: str = "id", time: str | None = None, **format: Any
) -> "pd.Series[Any]":
    """Read one date (or number) for each patient, such as an index date or the end of follow-up.

    `time` names the column, if several hold dates. A blank is unknown. The other
    arguments are those of `read_events`.
    """
    table = read_by_patient(source, id, {"time": time} if time else {}, rest=not time, **format)
    others = table.every[1:]
    candidates = others if len(others) == 1 else list(filter(looks_dated, others))
    if len(candidates) != 1:
        names = ", ".join(repr(column.name) for column in table.rest[:12]) or "nothing"
        raise InputError(
            f"{table.name} has {names} beside the id. Name the column of dates with "
            "--index-column or --follow-up-column (time= in Python)."
        )
    [column] = candidates
    patients, ids = as_ids(table["id"])
    times = as_times(column, blank=True)
    known = ~np.isnan(times)
    own = np.full(len(ids), None).astype(times.dtype)
    own[patients[known][::-1]] = times[known][::-1]
    column.refuse(
        known & (own[patients] != times),
        "{} differs from an earlier row of the same patient. Keep one row for each patient.",
    )
    return pd.Series(own, index=ids, name=column.name)


def read_groups(
    source: Source, code: str = "code", group: str = "group", **format: Any
) -> dict[str, str]:
    """Read a mapping table for `Events.group`. A code may end in *; a blank group is no entry."""
    names = {"code": [code, "event", "from"], "group": [group, "category", "to"]}
    table = read_table(source, names, format=Format(**format))
    rows, codes = as_text(table["code"])
    named, groups = as_text(table["group"], blank=True)
    # A code may be called Total, but then its group is no count.
    counts = is_number(pa.array(groups, pa.string())) & (np.bincount(named) == 1)
    mapping: dict[str, str] = {}
    for row in np.flatnonzero(~(named_total(table["code"]) & counts[named])).tolist():
        name = groups[named[row]]
        if name and mapping.setdefault(codes[rows[row]], name) != name:
            raise table["code"].error(row, "{} is already in another group. Keep one row for it.")
    if not mapping:
        raise InputError(f"{table.name} puts no code in a group. Fill in its column of groups.")
    return mapping


def read_weights(source: Source, id: str = "id", **format: Any) -> "pd.Series[float]":
    """Read the column `weight`, with one row for each patient."""
    table = read_by_patient(source, id, {"weight": "weight"}, **format)
    patients, ids = as_ids(table["id"])
    return pd.Series(as_numbers(table["weight"]), index=ids[patients], name="weight")
