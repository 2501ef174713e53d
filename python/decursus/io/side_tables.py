"""The small tables beside the events: a date or a weight for each patient, and groups of codes."""

from typing import Any

import numpy as np
import pandas as pd

from decursus.errors import InputError
from decursus.io.columns import Format, as_ids, as_text
from decursus.io.dates import as_times, looks_dated
from decursus.io.numbers import as_numbers
from decursus.io.tables import Source, read_table


def id_names(id: str) -> list[str]:
    """Return the names that a side table's id column may have: the events', or a standard one."""
    return [id, "id", "person_id", "subject_id", "patient_id"]


def read_dates(
    source: Source, id: str = "id", time: str | None = None, **format: Any
) -> "pd.Series[Any]":
    """Read one date (or number) for each patient, such as an index date or the end of follow-up.

    `time` names the column, if several hold dates. A blank is unknown. The other
    arguments are those of `read_events`.
    """
    required = {"id": id_names(id), **({"time": [time]} if time else {})}
    table = read_table(source, required, rest=not time, format=Format(**format))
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
    mapping: dict[str, str] = {}
    for row, (at, name) in enumerate(zip(rows, (groups[at] for at in named), strict=True)):
        if name and mapping.setdefault(codes[at], name) != name:
            raise table["code"].error(row, "{} is already in another group. Keep one row for it.")
    if not mapping:
        raise InputError(f"{table.name} puts no code in a group. Fill in its column of groups.")
    return mapping


def read_weights(source: Source, id: str = "id", **format: Any) -> "pd.Series[float]":
    """Read the column `weight`, with one row for each patient."""
    table = read_table(source, {"id": id_names(id), "weight": ["weight"]}, format=Format(**format))
    patients, ids = as_ids(table["id"])
    return pd.Series(as_numbers(table["weight"]), index=ids[patients], name="weight")
