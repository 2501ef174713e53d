"""Reading events from a table, an XES log, an OMOP CDM or a MEDS folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from decursus.data.events import Events
from decursus.errors import InputError
from decursus.io.event_columns import Columns, long_table, open_events
from decursus.io.event_table import Kinds, events_of
from decursus.io.files import existing, suffix_of
from decursus.io.meds import meds_files, read_meds, with_values
from decursus.io.omop import Cdm, Extract, is_cdm, open_cdm
from decursus.io.options import Format, as_list, option
from decursus.io.parts import Partition
from decursus.io.tables import Source, is_path, source_name
from decursus.io.xes import read_xes

MAX_EVENTS_PER_PATIENT = 1_000_000
_KEYS = ("id", "time", "event")


def read_events(
    source: Source,
    id: str | None = None,
    time: str | Sequence[str] | None = None,
    event: str | Sequence[str] | None = None,
    *,
    end: str | None = None,
    duration: str | None = None,
    value: str | None = None,
    kinds: Kinds | None = None,
    tables: str | Sequence[str] | None = None,
    concepts: int | str | Sequence[int | str] | None = None,
    ingredients: bool = False,
    cohort_id: int | None = None,
    cohort_table: str | None = None,
    **format: Any,
) -> Events:
    """Read a table with one row for each event.

    Ids and codes stay as typed. Numeric times are used as they are, and dates become days since
    the patient's first event.

    Parameters
    ----------
    source : path, list of paths or frame
        A file, a folder, a database's URL, or a pandas, Polars or Arrow frame.
    id : str, optional
        The column of patients. Default: "id", or else the only one with a usual name, such as
        "patient_id". The same goes for `time` and `event`. XES, OMOP and MEDS need no names.
    time : str or list of str, optional
        The column of times; a date and a time of day; or a column for each milestone.
    event : str or list of str, optional
        The column of types; a column for each position, as in "dx*"; or, with no time, a column
        for each month's state.
    end : str, optional
        The column of the ends of spells. Default: "end", if there is one; "" for none. A blank
        in a type that has ends is still going on.
    duration : str, optional
        In place of `end`, the column of the spells' lengths, in days if the times are dates.
    value : str, optional
        The column of measurements. Default: "value", if there is one; "" for none. A type whose
        rows differ in the column "unit" becomes one type for each unit.
    kinds : dict, optional
        The entry of this name in the `reading` of other events: which of their types have ends,
        and in which unit each is measured. These rows are then read alike.
    tables : str or list of str, optional
        OMOP's tables of events. Default: visit, condition, procedure, drug and device. "all" adds
        measurement and observation.
    concepts : int or str, or a list of them, optional
        Take only these OMOP concepts and their descendants. "ID=NAME" makes them one type.
    ingredients : bool
        Roll OMOP's drugs up to their ingredients.
    cohort_id : int, optional
        Take only this cohort of OMOP's cohort table. Its patients get the event "Cohort entry",
        and are observed until they leave it.
    cohort_table : str, optional
        That table's name, as in "results.cohort". Default: "cohort".
    **format
        The reading options, each needed only where an error asks for it: `encoding`,
        `date_format`, `last_year`, `decimal`, `sheet`, `ignore_offsets` and `skip_invalid`.
        For a database: `schema`, and `table` or `query` unless it is in OMOP's form.

    Returns
    -------
    Events

    Examples
    --------
    >>> table = {"id": "a", "time": ["2021-03-25", "2021-04-14"], "event": ["surgery", "chemo"]}
    >>> dc.read_events(table)[0]
    [('surgery', 0.0), ('chemo', 20.0)]
    """
    named = {"id": id, "time": time, "event": event, "end": end, "duration": duration}
    given = _given(named | {"value": value})
    options = Format.of(source, format)
    extract = Extract.among(vars(Extract(tables, concepts, ingredients, cohort_id, cohort_table)))
    if is_cdm(source, arguments := given | extract | options.given):
        source = open_cdm(source, arguments)
    if isinstance(source, Cdm):
        events, columns = source.events(kinds), {}
    elif extract:
        raise InputError(
            f"{source_name(source)} is not in OMOP's form. Leave out {option(min(extract))}."
        )
    elif standard := _standard_reader(source, given):
        columns = with_values(given, options) if standard.func is read_meds else given
        events = standard(columns, options, kinds)
    else:
        opened, columns = open_events(source, given, options)
        events = events_of(long_table(opened, columns, options), kinds=kinds)
    if (count := events.lengths.max(initial=0)) > MAX_EVENTS_PER_PATIENT:
        raise InputError(
            f"{source_name(source)}: patient {events.ids[int(events.lengths.argmax())]} has "
            f"{count:,} events, and the limit is {MAX_EVENTS_PER_PATIENT:,}. Check the id column."
        )
    reading = recorded(columns) | options.recorded | dict(events.reading)
    return replace(events, history=replace(events.history, reading=reading))


def table_columns(source: Source, arguments: Mapping[str, Any]) -> Columns | None:
    """Return the columns that `read_events` would take; None for XES and MEDS."""
    given = _given(arguments)
    if _standard_reader(source, given):
        return None
    return open_events(source, given, Format.of(source, Format.among(arguments)))[1]


def recorded(columns: Mapping[str, Any]) -> Columns:
    """Return the arguments that name these columns again."""
    return {key: name for key, name in _given(columns).items() if name or key in _KEYS}


def _given(arguments: Mapping[str, Any]) -> Columns:
    """Return the arguments that name columns, as text, or as lists where they name several."""
    given: Columns = {}
    for key in (*_KEYS, "end", "duration", "value"):
        if (names := arguments.get(key)) is not None:
            each = as_list(names)
            if len(each) > 1 and key not in ("time", "event"):
                raise InputError(f"{option(key)} takes one column, not {len(each)}.")
            given[key] = each if len(each) > 1 else "".join(each)
    return given


def _standard_reader(source: Source, given: Columns) -> partial[Events] | None:
    """Return the reader of a source that is an XES log, or in MEDS."""
    chosen = {key: given[key] for key in _KEYS if given.get(key, key) != key}
    if isinstance(source, Partition) and source.meds:
        return partial(read_meds, source)
    if not is_path(source) or not all(isinstance(name, str) for name in given.values()):
        return None
    path = existing(source)
    if suffix_of(path) == ".xes":
        return partial(read_xes, path)
    files = meds_files(path, chosen)
    return partial(read_meds, files) if files else None
