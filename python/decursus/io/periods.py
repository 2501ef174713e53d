"""Periods from a ready table or from events, with labels of any kind."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from decursus.data.binning import bin_events, bin_like, observing
from decursus.data.code_matching import Patterns
from decursus.data.events import Events
from decursus.data.labels import Labels, apply_labels, as_onset, check_known
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import Periods
from decursus.data.preprocessing import Preprocessing
from decursus.errors import InputError
from decursus.io.header import folded, id_names
from decursus.io.labels import read_labels
from decursus.io.options import Format, as_list, for_side_tables
from decursus.io.period_table import periods_of
from decursus.io.tables import Source, read_batches


def read_periods(
    source: Source,
    id: str = "id",
    period: str = "period",
    label: str | None = None,
    *,
    utilization: str | None = None,
    death: str | None = None,
    ignore: str | Iterable[str] = (),
    labels: Labels | Source | list[Source] | None = None,
    onset: bool = False,
    unknown_patients: str = "refuse",
    rules: PeriodRules | None = None,
    **format: Any,
) -> Periods:
    """Read a table with one row for each patient and period.

    Every column with no other purpose is a feature. One that holds only whole numbers that are
    not negative is a count, and any other is used as it is. A blank is a missing value. A
    column of words, such as a site or remarks, is left out and named in `notes`.

    Parameters
    ----------
    source : path, list of paths or frame
        The table, in any form that `read_events` takes.
    id : str
        The column of patients.
    period : str
        The column of whole numbers, or of dates. Periods may have gaps.
    label : str, optional
        The column of 0/1, yes/no or true/false, with blanks for unknown. Default: "label", if
        there is one.
    utilization : str, optional
        The column of encounters per period. Default: "utilization", if there is one, or else
        the number of features recorded in a period.
    death : str, optional
        The column that has 1 in the last row, or in every row, of a patient who then died.
    ignore : str or list of str
        Columns to leave out.
    labels : Labels, path or frame, optional
        A separate table of labels, as `read_labels` takes or returns it.
    onset : bool
        Whether the condition never ends, so that a label of 0 after a 1 is an error.
    unknown_patients : {"refuse", "drop"}
        What to do with the `labels` of patients whom the table lacks.
    rules : PeriodRules, optional
        The `rules` of other periods, to read new data in the same way.
    **format
        The reading options of `read_events`.

    Returns
    -------
    Periods

    Examples
    --------
    >>> table = {"id": "a", "period": [0, 1], "I50": [0, 2], "label": [0, 1]}
    >>> dc.read_periods(table).features
    ('I50',)
    """
    if isinstance(source, Events):
        raise InputError("These are events, not periods. Give them to make_periods.")
    if rules and rules.source != "table":
        raise InputError("The model's periods were made from events. Give events here too.")
    required, optional = {"id": str(id), "period": str(period)}, dict[str, str]()
    if rules:
        utilization = rules.utilization and (utilization or rules.utilization)
        optional |= {"death": rules.death[0]} if rules.death and death is None else {}
    for key, name in (("label", label), ("utilization", utilization), ("death", death)):
        if name is not None:
            required[key] = str(name)
    if labels is not None and "label" in required:
        # It may be the other table's column, but must never become a feature of this one.
        optional["label"] = required.pop("label")
    ignored = as_list(ignore)
    for key in ("label",) if rules else ("label", "utilization"):
        if key not in required and folded(key) not in map(folded, ignored):
            optional.setdefault(key, key)
    options = Format.of(source, format)
    names = {**required, "id": id_names(str(id))}
    batches = read_batches(source, names, optional, rest=True, format=options)
    preprocessing = Preprocessing(
        {"id": str(id), "period": str(period), "label": label and str(label), **options.recorded}
    )
    periods = periods_of(batches, ignored, rules)
    periods = replace(periods, onset=onset, preprocessing=preprocessing, new=rules is not None)
    if labels is None:
        return as_onset(periods) if onset else periods
    if not isinstance(labels, Labels):
        labels = read_labels(labels, id, period, **for_side_tables(format))
    check_known(periods.ids, labels, unknown_patients)
    return apply_labels(periods, labels)


def make_periods(
    events: Events,
    period_length: float | None = None,
    labels: Labels | Source | list[Source] | None = None,
    *,
    start: Patterns | None = None,
    utilization: str | None = None,
    predictors: Sequence[str] = (),
    onset: bool = False,
    unknown_patients: str = "refuse",
    rules: PeriodRules | None = None,
) -> Periods:
    """Count each type of event in periods of one length. Period 0 starts at the events' time 0.

    A type that has values also gives its last, lowest and highest value in each period.
    A patient's periods, empty ones included, cover their observed time and stop at death. Where
    its end is unknown, they run to the last event or the last period that the labels list.

    Parameters
    ----------
    events : Events
        As from `read_events`.
    period_length : float
        In days if the events had dates, and otherwise in their own unit.
    labels : Labels, path or frame, optional
        A table of labels, as `read_labels` takes or returns it.
    start : str or list of str, optional
        The target code; end one with * for a prefix. Period 0 then starts at its first
        occurrence. Earlier events, and patients who never have it, are left out.
    utilization : str, optional
        The type of event, or prefix, that marks an encounter; it is then no feature. Default:
        the number of types recorded in a period.
    predictors : list of str
        What an OMOP or MEDS source says of its patients, such as "age" and "sex", to use as
        features. For a table of your own, see `Periods.with_predictors`.
    onset : bool
        Whether the condition never ends, so that a label of 0 after a 1 is an error.
    unknown_patients : {"refuse", "drop", "keep"}
        What to do with labelled patients who have no events.
    rules : PeriodRules, optional
        In place of the settings above, the `rules` of other periods, to treat new data alike.

    Returns
    -------
    Periods

    Examples
    --------
    >>> events = dc.read_events({"id": "a", "time": [0, 70], "event": ["visit", "I50"]})
    >>> dc.make_periods(events, 30, {"id": ["a"], "onset": [40]}).labels.tolist()
    [0, 1, 1]
    """
    if not isinstance(events, Events):
        raise InputError("make_periods takes Events. Get them with read_events.")
    if labels is not None and not isinstance(labels, Labels):
        format = for_side_tables(events.reading)
        labels = read_labels(labels, events.reading.get("id", "id"), **format)
    if rules is None:
        if period_length is None:
            raise InputError("Give a period length: in days for dates, such as 30.")
        events = observing(events)
        periods = bin_events(
            events,
            period_length,
            labels,
            start=start,
            utilization=utilization,
            predictors=as_list(predictors),
            onset=onset,
            unknown_patients=unknown_patients,
        )
        return replace(periods, preprocessing=Preprocessing.of(events), attrition=events.attrition)
    if rules.source != "events":
        raise InputError("The model's periods came from a ready table. Give one here too.")
    periods = bin_like(events, rules, labels)
    periods = replace(periods, onset=onset, preprocessing=Preprocessing.of(events), new=True)
    if labels is None:
        return periods
    check_known(events.ids, labels, unknown_patients)
    return apply_labels(periods, labels)
