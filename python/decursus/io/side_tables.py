"""The tables beside the events: dates, observation, weights, covariates, codes and embeddings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from decursus._wording import listed
from decursus.data.values import are_placeholders
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.columns import (
    NULLS,
    Column,
    as_flags,
    as_ids,
    as_text,
    as_types,
    is_missing,
    matching,
    named_total,
)
from decursus.io.dates import (
    as_last_days,
    as_times,
    as_times_or_numbers,
    last_days,
    looks_dated,
    months_covered,
)
from decursus.io.header import PATIENT_NAMES, folded, id_names, names_date
from decursus.io.numbers import as_numbers, is_number
from decursus.io.options import Format, as_list
from decursus.io.period_table import is_words
from decursus.io.tables import Names, Source, Table, read_table

_YES_NO = {"yes", "no", "y", "n", "true", "false"}
_MEASURE = re.compile(r"-?\d+([.,]\d+)? ?(%|°?[^\W\d_][\w/]*)")
_SHORT = {"y": "yes", "n": "no", "m": "male", "f": "female"}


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
    names = {"id": [id, *id_names("id"), "case_id", "case:concept:name"], **required}
    table = read_table(source, names, optional, rest=rest, format=Format.of(source, format))
    _check_not_row_numbers(table)
    if (totals := named_total(table["id"])).all():
        raise InputError(f"{table.name} has only totals. Give a row for each patient.")
    return table.filter(~totals)


def _check_not_row_numbers(table: Table) -> None:
    """Ask where the column `id` counts the rows, beside one such as `patient_id`."""
    others = [*table.origin.unused, *(column.name for column in table.rest)]
    rivals = [name for name in others if folded(name) in map(folded, PATIENT_NAMES[:3])]
    if rivals and folded(table["id"].name) == "id":
        rows, names = as_text(table["id"], blank=True)
        ids, counted = np.array(names)[rows], np.arange(len(rows) + 1).astype(str)
        if (ids == counted[1:]).all() or (ids == counted[:-1]).all():
            raise InputError(
                f"{table.name}: the patients could be in {rivals[0]!r}, as 'id' counts the rows. "
                f"Give --id {rivals[0]!r} (id= in Python), or remove the column that is not meant."
            )


def read_dates(
    source: Source, id: str = "id", time: str | None = None, **format: Any
) -> "pd.Series[Any]":
    """Read one date (or number) for each patient, such as an index date or the end of follow-up.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, in any form that `read_events` takes.
    id : str
        The column of patients. A usual name, such as `patient_id`, is found without it.
    time : str, optional
        The column of dates, if several hold dates.
    **format
        The reading options of `read_events`.

    Returns
    -------
    pandas.Series
        Keyed by id. A blank is unknown, and gives NaT or NaN. A month or a quarter is a
        pandas.Period: an index date is its first day, and follow-up ends on its last.

    Examples
    --------
    >>> dc.read_dates({"id": ["a"], "diagnosed": ["25/03/2021"]})["a"]
    Timestamp('2021-03-25 00:00:00')
    """
    table = read_by_patient(source, id, {"time": time} if time else {}, rest=not time, **format)
    others = table.every[1:]
    candidates = others if len(others) == 1 else list(filter(looks_dated, others))
    candidates = candidates or [column for column in others if names_date(column.name)]
    if len(candidates) != 1:
        names = listed([column.name for column in table.rest], 12, quoted=True) or "nothing"
        raise InputError(
            f"{table.name} has {names} beside the id. Name the column of dates with "
            "--index-column or --follow-up-column (time= in Python)."
        )
    [column] = candidates
    if not time:
        ledger.passed_over(table.name, [each.name for each in others if each is not column])
    patients, ids = as_ids(table["id"])
    times = as_times(column, blank=True)
    known = ~np.isnan(times)
    own = np.full(len(ids), np.nan).astype(times.dtype)
    own[patients[known][::-1]] = times[known][::-1]
    column.refuse(
        known & (own[patients] != times),
        "{} differs from an earlier row of the same patient. Keep one row for each patient.",
    )
    dates, months = pd.Series(own, index=ids, name=column.name), np.zeros(len(ids), np.int64)
    months[patients[known]] = months_covered(column, times)[known]
    if not months.any():
        return dates
    spans = dates.astype(object).mask(months == 1, dates.dt.to_period("M").astype(object))
    return spans.mask(months == 3, dates.dt.to_period("Q").astype(object)).infer_objects()


def read_follow_up(source: Source, id: str, time: str | None, **format: Any) -> Any:
    """Read the ends of follow-up. With a column of flags `died`, give a frame of `end` and that."""
    ends = read_dates(source, id, time, **format)
    table = read_by_patient(source, id, {}, {"died": "died"}, **format)
    if "died" not in table or (flags := table["died"]).name == ends.name or looks_dated(flags):
        return ends
    ledger.remark(table.name, f"{ends.name} is a death where {flags.name} says so.")
    died = np.bincount(as_ids(table["id"])[0], as_flags(flags) == 1) > 0
    return pd.DataFrame({"end": ends, "died": died})


def read_groups(
    source: Source, code: str = "code", group: str = "group", **format: Any
) -> dict[str, str]:
    """Read a table that puts codes in groups, for `Events.group`.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, in any form that `read_events` takes.
    code, group : str
        The columns. A code may end in * for a prefix. A row with a blank group is left out.
    **format
        The reading options of `read_events`.

    Returns
    -------
    dict
        The group of each code.

    Examples
    --------
    >>> dc.read_groups({"code": ["C50*", "E11*"], "group": ["breast", "diabetes"]})
    {'C50*': 'breast', 'E11*': 'diabetes'}
    """
    names = {"code": [code, "event", "from"], "group": [group, "category", "to"]}
    table = read_table(source, names, format=Format.of(source, format))
    rows, codes = as_types(table["code"])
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


def read_covariates(
    source: Source,
    id: str = "id",
    columns: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    **format: Any,
) -> pd.DataFrame:
    """Read one row for each patient, and give each column the type of its values.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, in any form that `read_events` takes.
    id : str
        The column of patients. A usual name, such as `patient_id`, is found without it.
    columns : list of str, optional
        The columns to read. Default: all.
    categorical : list of str
        Columns of numbers that are categories. Codes with leading zeros always are.
    **format
        The reading options of `read_events`.

    Returns
    -------
    pandas.DataFrame
        Keyed by id, with columns of numbers, booleans, dates or categories. `line_up` puts the
        rows in a cohort's order.

    Examples
    --------
    >>> dc.read_covariates({"id": ["a", "b"], "age": ["63", "NA"], "smoker": ["yes", "no"]})
         age  smoker
    id
    a   63.0    True
    b    NaN   False
    """
    as_is, named = as_list(categorical), as_list(columns)
    required = {f"covariate {name}": [name] for name in (*named, *as_is)}
    table = read_by_patient(source, id, required, rest=not named, **format)
    if len(table.every) == 1:
        raise InputError(f"{table.name} has no column beside the id. Add the covariates.")
    if not named:
        ledger.passed_over(table.name, [])
    text = [table[f"covariate {name}"] for name in as_is]
    return _by_patient(
        table,
        {
            c.name: _category(c) if c in text or c.categorical else _covariate(c)
            for c in table.every[1:]
        },
    )


def read_survival(
    source: Source, id: str = "id", time: str = "time", event: str = "event", **format: Any
) -> "tuple[pd.Series[Any], pd.Series[Any]]":
    """Read, by id, when follow-up ended (dates or numbers) and how (typed as a covariate is)."""
    table = read_by_patient(source, id, {"time": time, "event": event}, **format)
    when, how = table["time"], table["event"]
    ends = last_days(when, as_times_or_numbers(when, timely=True))
    frame = _by_patient(table, {when.name: ends, how.name: _typed(how)})
    return frame[when.name], frame[how.name]


def _by_patient(table: Table, typed: dict[str, Any]) -> pd.DataFrame:
    """Return the typed columns with one row for each patient. Rows may repeat, but not differ."""
    frame, (patients, ids) = pd.DataFrame(typed), as_ids(table["id"])
    if len(ids) < len(frame):
        repeated = frame.set_index(patients).reset_index(allow_duplicates=True).duplicated()
        table["id"].refuse(
            pd.Index(patients).duplicated() & ~repeated.to_numpy(),
            "patient {} already has a row with other values. Keep one row for each patient.",
        )
    return frame.iloc[np.unique(patients, return_index=True)[1]].set_axis(ids)


def _covariate(column: Column) -> Any:
    """Return a typed column, with a blank for a code such as 999 among measurements."""
    values = _typed(column)
    if values.dtype.kind != "f":
        return values
    codes = are_placeholders(values)
    known = values[~codes & ~np.isnan(values)]
    if len(known) > 5 and set(pd.unique(known)[:4]) == {-1, 0, 1}:
        column.refuse(
            values == -1,
            "among 0 and 1, {} could mean unknown or be a third level. Leave it blank if it is "
            "unknown. If it is a level, name the column as categorical, or use words.",
        )
    if not codes.any():
        return values
    shown = ", ".join(f"{code:.10g}" for code in np.unique(values[codes]))
    ledger.remark(
        column.origin.name,
        f"{column.name} has {codes.sum():,} value(s) of {shown}, taken as blank.",
    )
    return np.where(codes, np.nan, values)


def _typed(column: Column) -> Any:
    if pa.types.is_boolean(column.type):
        return _booleans(column)
    if looks_dated(column):
        return as_times(column, blank=True)
    if not column.is_text:
        return as_times_or_numbers(column, timely=False)
    codes, names = as_text(column, blank=True)
    levels = pa.array(names, pa.string())
    present, numbers = ~is_missing(levels), is_number(levels)
    said = set(pc.ascii_lower(levels.filter(present)).unique()[:9].to_pylist())
    if said == {"t", "f"} or (said & _YES_NO and said <= _YES_NO | {"0", "1"}):
        return _booleans(column)
    if (numbers & matching(levels, r"^0\d")).any():
        return _category(column)
    if not (words := present & ~numbers).any():
        return as_times_or_numbers(column, timely=False)
    if unit := _shared_unit(levels.filter(present)):
        bare = pa.array([name.removesuffix(unit) for name in names]).take(codes)
        return as_numbers(replace(column, values=pa.chunked_array([bare])), blank=True)
    # Stages 1, 2 and 3a are levels, but a word among measurements is a slip.
    if (numbers & matching(levels, "..")).sum() >= 2 * words.sum():
        column.refuse(
            words[codes],
            "{} is not a number like the rest. Correct it, leave the column out, or name the "
            "column as categorical.",
        )
    return _category(column)


def _shared_unit(levels: pa.Array) -> str | None:
    """Return the unit after every measurement. A few whole doses, such as 10 mg, are levels."""
    found = [_MEASURE.fullmatch(level) for level in levels.to_pylist()]
    if len(units := {each and each[2] for each in found}) > 1:
        return None
    return units.pop() if len(found) >= 10 or any(each and each[1] for each in found) else None


def _booleans(column: Column) -> Any:
    flags = as_flags(column)
    return pd.arrays.BooleanArray(flags == 1, flags < 0)


def _category(column: Column) -> Any:
    """Return levels. Spellings such as Y, yes and YES are one, named by the commonest."""
    # "None", "-" and "?" can be real levels of a category.
    codes, names = as_text(column, blank=True, nulls=NULLS | {"NA"})
    lower = {name.lower() for name in names}

    def meaning(name: str) -> str:
        if _SHORT.get(name.lower()) in lower:
            return _SHORT[name.lower()]
        # The case of a short code may matter, as in the genotypes Aa and aa.
        return name.lower() if len(name) > 2 or name.lower() in {*_SHORT, "no"} else name

    counts = np.bincount(codes, minlength=len(names))
    usual = {
        meaning(name): name
        for _, _, name in sorted(zip(counts, map(len, names), names, strict=True))
    }
    return pd.Categorical([usual[meaning(name)] or None for name in names]).take(codes)


def read_embeddings(source: Source, **format: Any) -> pd.DataFrame:
    """Read a vector for each feature, from a table with a header.

    Parameters
    ----------
    source : path or frame
        The names are in the column `feature` or else the first. Each column of numbers is a
        dimension. Or each column is a feature, and each row a dimension.
    **format
        The reading options of `read_events`.

    Returns
    -------
    pandas.DataFrame of shape (features, dimensions)
        Keyed by the feature's name.

    Examples
    --------
    >>> dc.read_embeddings({"feature": ["I50", "E11"], "v1": [0.5, 0.1], "v2": [0.0, 0.9]}).shape
    (2, 2)
    """
    if isinstance(source, pd.DataFrame) and _named_by_index(source):
        source = source.rename_axis("feature")
    table = read_table(
        source, {}, {"feature": "feature"}, rest=True, format=Format.of(source, format)
    )
    names, *dimensions = table.every
    if "feature" not in table and _holds_coordinates(names):
        by_column = {column.name: as_numbers(column) for column in table.every}
        return pd.DataFrame(by_column).T.rename_axis("feature")
    dimensions = [column for column in dimensions if column.name and not is_words(column)]
    if not dimensions:
        raise InputError(f"{table.name} has no vectors. Give a name and its numbers on each row.")
    if _is_vector([column.name for column in dimensions]):
        raise InputError(f"{table.name} has no header. Add a first line such as feature,v1,v2.")
    codes, features = as_text(names, nulls=())
    vectors = np.column_stack([as_numbers(column) for column in dimensions])
    # A word may be "total", but then its vector is not the sum of the others.
    keep = ~named_total(names)
    for row in np.flatnonzero(~keep):
        with np.errstate(all="ignore"):
            sums = np.delete(vectors, row, axis=0).sum(axis=0)
            keep[row] = np.abs(vectors[row] - sums).max() >= 0.02 * np.abs(sums).max()
    repeated = pd.Index(codes[keep]).duplicated()
    names.filter(keep).refuse(repeated, "{} has more than one vector. Keep one.")
    index = pd.Index(features, name="feature")[codes[keep]]
    return pd.DataFrame(vectors[keep], index, [column.name for column in dimensions])


def _holds_coordinates(column: Column) -> bool:
    """Whether a column has numbers that are no codes: negative ones, or long fractions."""
    text = pa.array(as_text(column, blank=True)[1], pa.string())
    odd = pd.Index(text.to_pylist(), dtype=object).str.contains(r"^-|[.,]\d{4}")
    return bool(is_number(text).all() and odd.any())


def _named_by_index(frame: pd.DataFrame) -> bool:
    floats = all(map(pd.api.types.is_float_dtype, frame.dtypes))
    return floats and frame.index.nlevels == 1 and "feature" not in frame


def _is_vector(header: list[str]) -> bool:
    """Whether the names are numbers, and not just those of the dimensions."""
    return bool(is_number(pa.array(header)).all()) and not all(map(str.isdigit, header))


def read_observed(source: Source, id: str = "id", **format: Any) -> pd.DataFrame:
    """Read when each person was observed, from the columns `start` and `end`.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, with any number of rows for a person. A blank start or end is unknown.
        A column `died` marks the rows that end in death.
    id : str
        The column of patients. A usual name, such as `patient_id`, is found without it.
    **format
        The reading options of `read_events`.

    Returns
    -------
    pandas.DataFrame
        The dates or numbers `start` and `end`, and any `died`, keyed by id, for `Events.around`.

    Examples
    --------
    >>> dc.read_observed({"id": ["a"], "start": ["2020-01-01"], "end": ["2021-06-30"]})
            start        end
    id
    a  2020-01-01 2021-06-30
    """
    columns = {
        key: [key, f"{key}_date", f"observation_period_{key}_date"] for key in ("start", "end")
    }
    table = read_by_patient(source, id, columns, {"died": "died"}, **format)
    patients, ids = as_ids(table["id"])
    starts: Any = as_times(table["start"], blank=True)
    ends = as_last_days(table["end"])
    if starts.dtype == ends.dtype:
        days = starts.astype("datetime64[D]") if starts.dtype.kind == "M" else starts
        table["end"].refuse(ends < days, "{} is before the start. Correct it.")
    died = {"died": as_flags(table["died"]) == 1} if "died" in table else {}
    return pd.DataFrame({"start": starts, "end": ends, **died}, ids[patients])


def read_hierarchy(source: Source, **format: Any) -> pd.DataFrame:
    """Read a hierarchy of codes, from the columns `code` and `parent`.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, in any form that `read_events` takes. A code at the top has a blank parent, or
        no row.
    **format
        The reading options of `read_events`.

    Returns
    -------
    pandas.DataFrame
        The two columns as text, for `Events.around`.

    Examples
    --------
    >>> dc.read_hierarchy({"code": ["tamoxifen"], "parent": ["hormone therapy"]})
            code           parent
    0  tamoxifen  hormone therapy
    """
    names = {"code": ["code", "child"], "parent": ["parent"]}
    table = read_table(source, names, format=Format.of(source, format))
    columns = {key: as_text(table[key], blank=key == "parent") for key in names}
    frame = pd.DataFrame({key: np.array(text)[rows] for key, (rows, text) in columns.items()})
    return frame[~frame["parent"].isin(("", "NA", "NULL"))].reset_index(drop=True)
