"""Read the results of chart review. The table's columns tell which kind they are."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats
from decursus.data.labels import Labels
from decursus.data.periods import UNLABELLED
from decursus.errors import InputError
from decursus.io import ledger
from decursus.io.columns import NO_ID, Column, as_flags, as_ids
from decursus.io.dates import as_last_days, as_marked_times, as_times, looks_dated
from decursus.io.header import folded
from decursus.io.numbers import as_numbers
from decursus.io.period_table import as_periods
from decursus.io.placeholders import are_unknown
from decursus.io.side_tables import read_by_patient
from decursus.io.tables import Source, Table

_TIMES = {
    "onset": ("onset", "onset_date", "onset_time", "date_of_onset"),
    "onset_from": ("onset_from", "earliest"),
    "onset_to": ("onset_to", "latest"),
    "start": ("start", "start_date", "start_time", "episode_start"),
    "end": ("end", "end_date", "end_time", "episode_end"),
}
_LAST = ("onset_to", "end")
_OF_SHEETS = ("review_from", "review_before")
_SAMPLING = {
    "weight": ("sampling_weight", "sample_weight", "weight"),
    "probability": ("sampling_probability",),
    "round": ("round",),
}


def read_labels(
    source: Source | list[Source],
    id: str = "id",
    period: str | None = None,
    label: str | None = None,
    time: str | None = None,
    **format: Any,
) -> Labels:
    """Read the results of chart review. Beside `id`, the table has::

        period, label           the state in that period; a blank label is unknown
        onset                   when the condition began
        onset_from, onset_to    the times between which it began
        start, end              one episode, both ends included; a blank end is still going on
        label                   whether the patient had it by the last visit
        date, label             whether the patient had it by that time

    Kinds may be mixed, but not onsets with episodes. Among onsets or episodes, a row
    with no times is a reviewed patient who never had the condition, unless there is a label
    column: then 0 says so, and a blank says that the chart was not reviewed. Patients who are not
    listed are unlabelled.

    A column `weight` holds sampling weights. The sheets of `review` have `sampling_probability`
    and `round` in its place.

    Parameters
    ----------
    source : path, frame or list of them
        The table. A list of tables is read as one.
    id : str
        The column of patients. A usual name, such as `patient_id`, is found without it.
    period, label, time : str, optional
        Other names for the columns `period`, `label` and `date`.
    **format
        The reading options of `read_events`.

    Returns
    -------
    Labels
        For `make_periods` or `read_periods`.

    Examples
    --------
    >>> labels = dc.read_labels({"id": ["a", "b"], "onset": ["2021-03-25", ""]})
    >>> list(labels.ids)
    ['a', 'b']
    """
    if isinstance(source, list):
        if not source:
            raise InputError("The list of labels is empty. Give at least one table.")
        tables = [read_labels(each, id, period, label, time, **format) for each in source]
        return tables[0] if len(tables) == 1 else Labels.concat(tables)
    optional = {
        "period": [name for name in (period, "period", "t") if name],
        "label": [name for name in (label, "label") if name],
        **_TIMES,
        "date": [name for name in (time, "date", "time") if name],
        **_SAMPLING,
    }
    required = {}
    if label not in (None, "label"):
        required["label"] = [label or "label"]
        del optional["label"]
    table = read_by_patient(source, id, required, optional, **format)
    unused = [name for name in table.origin.unused if name not in _OF_SHEETS]
    ledger.passed_over(table.name, unused)
    if "onset" in table and ("start" in table) != ("end" in table):  # It is that of follow-up.
        table.columns.pop("start" if "start" in table else "end")
    _check_columns(table)
    patients, ids = as_ids(table["id"])
    times = {
        key: as_last_days(table[key]) if key in _LAST else as_times(table[key], blank=True)
        for key in (*_TIMES, "date")
        if key in table
    }
    periods = np.full(len(table), np.nan)
    states = as_flags(table["label"]) if "label" in table else np.zeros(len(table), np.int8)
    said = set(table.columns) - set(_SAMPLING)
    if "period" in table:
        periods = _numbered(table["period"], times)
        if said == {"id", "period", "label"} and not times:
            blank = np.isnan(periods) & (states != UNLABELLED)
            table["period"].refuse(blank, "the period is missing. Fill it in or remove the row.")
    labels = Labels(
        table.name, ids, patients.astype(np.int64), states, periods, times, *_sampling(table)
    )
    if "label" not in table:
        _check_never(table, labels.given(*_TIMES))
        states[labels.given(*_TIMES)] = 1
    elif said <= {"id", "label", "date"} and unused:
        _check_no_onsets(read_by_patient(source, id, required, optional, rest=True, **format))
    if said == {"id", "label"}:
        _check_one_status(labels)
    labels.refuse(labels.weights <= 0, "the weight of {} is not above 0. Correct it.")
    if "weight" in table:
        weighted = np.isin(patients, patients[~np.isnan(labels.weights)])
        labels.refuse(
            labels.reviewed & ~weighted & weighted.any(),
            "there is no weight for {}. Give one for every labelled patient, or for none.",
        )
    return labels


def _sampling(table: Table) -> tuple[Floats, Floats]:
    """Return each row's weight and round."""
    weights, rounds = np.full(len(table), np.nan), np.zeros(len(table))
    if "weight" in table and "probability" in table:
        raise InputError(f"{table.name} has both weights and probabilities. Keep one column.")
    if "weight" in table:
        weights = as_numbers(table["weight"], blank=True)
        _check_sampling_weights(table, weights)
    elif "probability" in table:
        chances = as_numbers(table["probability"], blank=True)
        table["probability"].refuse(
            (chances < 1e-50) | (chances > 1), "{} is not above 0 and at most 1. Correct it."
        )
        weights, rounds = 1 / chances, rounds + 1
        if "round" in table:
            rounds = np.nan_to_num(as_numbers(table["round"], blank=True), nan=1)
            table["round"].refuse(
                (rounds < 1) | (rounds > 1e6) | (rounds % 1 > 0), "{} is not a round: 1, 2, 3..."
            )
    return weights, rounds


def _check_columns(table: Table) -> None:
    onsets = any(key in table for key in ("onset", "onset_from", "onset_to"))
    problem = None
    if ("start" in table) != ("end" in table):
        problem = "has only one of the columns 'start' and 'end'. Episodes need both"
    elif onsets and "start" in table:
        problem = "has columns for both onsets and episodes. Keep one kind"
    elif "label" not in table and ("period" in table or not (onsets or "start" in table)):
        problem = (
            "has no column 'label'. Beside the id, give period and label; onset; onset_from and "
            "onset_to; start and end; or label, with or without a date"
        )
    if problem:
        raise InputError(f"{table.name} {problem}.")


def _check_never(table: Table, timed: Bools) -> None:
    """A row with no time says never. So a mark that means an unknown time must not pass for one."""
    for column in (table[key] for key in _TIMES if key in table):
        unknown = column.blanks({"?"}) & ~column.blanks(())
        unknown |= are_unknown(as_marked_times(column))
        column.refuse(
            unknown & ~timed,
            "{} is no time, and a blank here means never. If the patient had the condition at an "
            "unknown time, add a column 'label' of 1 and 0. If that is unknown, remove the row.",
        )


def _check_no_onsets(table: Table) -> None:
    """Ask about a column that seems to date the condition, beside labels that have no onset."""
    states = as_flags(table["label"])
    for column in table.rest:
        name = column.name.lower()
        named = re.search(r"onset|diagnos|dx|first|inciden", name)
        timely = looks_dated(column) or re.search(r"onset|date|dt$|time|days?\b|month", name)
        if not timely or re.search(r"death|died|dod|^review", name):
            continue
        filled = ~column.blanks({*NO_ID, "NA"})
        if (filled & (states == 1)).any() and (named or not (filled & (states == 0)).any()):
            raise InputError(
                f"{table.name}: the column {column.name!r} seems to say when, and would not be "
                "read. Rename it 'onset' if it is when the condition "
                "began, or 'date' if it is when the label holds. Otherwise remove it."
            )


def _check_sampling_weights(table: Table, weights: Floats) -> None:
    """Ask about a column `weight` that is beside a height, or varies as body weights do."""
    if folded(table["weight"].name) != "weight":
        return
    known = weights[~np.isnan(weights)]
    varied = len(np.unique(known)) >= min(max(len(known), 3), 6)
    bodily = varied and np.mean((known >= 30) & (known <= 400)) > 0.9
    if bodily or any(re.search(r"height|bmi", name.lower()) for name in table.origin.unused):
        raise InputError(
            f"{table.name}: the column {table['weight'].name!r} could hold body weights or "
            "sampling weights. Rename it 'body_weight' or 'sampling_weight'."
        )


def _numbered(column: Column, times: dict[str, NDArray[Any]]) -> Floats:
    """Return the period numbers. Periods that are written as dates go among the times instead."""
    periods = as_periods(column, blank=True)
    if periods.dtype.kind != "M":
        return periods
    times["period"] = periods
    return np.full(len(periods), np.nan)


def _check_one_status(labels: Labels) -> None:
    known = labels.states != UNLABELLED
    kinds = pd.Series(labels.states[known]).groupby(labels.patients[known]).nunique()
    labels.refuse(
        np.isin(labels.patients, kinds.index[kinds > 1]),
        "there are labels of both 0 and 1 for {}, and no column 'period' or 'date'. "
        "Name that column with --period (period= in Python), or correct the labels.",
    )
