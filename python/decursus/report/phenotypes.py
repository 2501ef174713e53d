"""The report of a phenotype model."""

from typing import Any

import pandas as pd

from decursus._privacy import SMALLEST_SHOWN, Tally, attrition_table, is_small, percent
from decursus._wording import duration_in_words
from decursus.data.notes import Note
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.curves import NO_END, UnknownEndError
from decursus.phenotypes.samgep import SAMGEP, can_be_saved, validation_of
from decursus.phenotypes.training import too_few
from decursus.phenotypes.validation import Validation, beats_time_alone
from decursus.report import phenotype_plots as plots
from decursus.report import phenotype_text as text
from decursus.report.page import Page, Sheet, house_style, render, svg_of

_FEATURES = 15


def phenotype_report(
    model: SAMGEP,
    periods: Periods,
    *,
    curves: pd.DataFrame | None = None,
    patients: int | None = None,
    validation: Validation | None = None,
    drift: pd.DataFrame | None = None,
) -> Page:
    """Return a self-contained HTML page about a model, its accuracy and a cohort.

    Parameters
    ----------
    model : SAMGEP
        A fitted model.
    periods : Periods
        Those of the fit or, with `validation`, of another site.
    curves : DataFrame, optional
        The curves to draw, such as `model.corrected_curves(periods)`. By default, `model.curves`.
        An empty frame draws none.
    patients : int, optional
        The cohort's size, where `periods` are only its labelled patients and a sample of the rest.
    validation : Validation, optional
        The result of `model.validate(periods)`. By default, the fit's own cross-validation.
    drift : DataFrame, optional
        The result of `model.drift(periods)`.

    Returns
    -------
    Page
        The HTML, as a string that a notebook shows as a page. It holds no id, and no count of 1
        to 4 patients. Its `figures` hold the text of each figure as an SVG file.

    Examples
    --------
    >>> from decursus.report.phenotypes import phenotype_report
    >>> periods = dc.simulate_phenotypes(60, n_features=3, mean_periods=5).periods
    >>> "Cohort" in phenotype_report(dc.SAMGEP(cv=0).fit(periods), periods)
    True
    """
    if not hasattr(model, "feature_importance_"):
        raise InputError("Fit the model first: a report needs its accuracy and its features.")
    validation = validation or validation_of(model)
    notes = [*periods.notes, *(() if patients else model.model_.features.placeholder_note(periods))]
    try:
        if curves is None and not model.model_.unvalidated:
            curves = model.curves(periods)
    except UnknownEndError:
        notes.append(NO_END)
    curves = None if curves is None or curves.empty else curves
    with house_style():
        images: dict[str, Any] = {
            "curves": curves is not None and _curves(curves, periods, model.onset_),
            "accuracy": validation and not too_few(validation.periods) and _accuracy(validation),
            "importance": can_be_saved(model) and _importance(model, periods),
        }
    accuracy = validation.accuracy if validation else model.accuracy_
    labelled = text.case_counts(periods)
    parts = *labelled, (patients or len(periods)) - sum(labelled)
    counts = {
        "Patients": Tally.of(*parts),
        "Labelled, with the condition at some time": Tally.of(parts[0]),
        "Labelled, never with it": Tally.of(parts[1]),
        "Not labelled": Tally.of(parts[2]),
        "Features": f"{len(model.model_.features.names):,}",
    }
    page = render(
        "phenotypes.html",
        headline=list(text.headline(model, validation)),
        useful=accuracy is not None and beats_time_alone(accuracy),
        patients=counts["Patients"],
        labelled=Tally.of(*labelled),
        onset=model.onset_,
        informative_ends=model.transport_.unfinished is not None,
        validation=validation,
        intervals=curves is not None and "cumulative_incidence_low" in curves,
        prevalent=curves is not None and _prevalent(curves),
        images=images,
        counts=pd.DataFrame(counts.items(), columns=["Cohort", "Number"]),
        attrition=None if periods.attrition is None else _attrition(periods.attrition, parts),
        notes=[
            note.worded(Tally.of) if isinstance(note, Note) else note
            for note in notes
            if note != NO_END
        ],
        no_end=NO_END in notes and NO_END,
        by_patient=list(text.patient_tables(validation.shareable)) if validation else [],
        by_period=None if accuracy is None else text.period_table(accuracy),
        drift=None if drift is None else text.drift_rows(drift),
        methods=" ".join(text.methods(model, validation, curves)),
    )
    page.figures = {name: svg_of(image) for name, image in images.items() if image}
    return page


def _prevalent(curves: pd.DataFrame) -> str:
    """Return the share who had the condition at entry, for each group that may be told of."""
    if "prevalent_at_entry" not in curves:
        return ""
    said = []
    for group, rows in plots.by_group(curves):
        last, size = rows.iloc[-1].filter(like="prevalent").astype(float), rows["patients"].max()
        share = last.iloc[0]
        if (
            size >= SMALLEST_SHOWN
            and not is_small([round(share * size), round((1 - share) * size)]).any()
        ):
            ends = " to ".join(map(percent, last.iloc[1:].dropna()))
            said.append(percent(share) + f" ({ends})" * bool(ends) + f" for {group}" * bool(group))
    return "; ".join(said)


def _attrition(attrition: pd.DataFrame, parts: tuple[int, ...]) -> pd.DataFrame:
    """Return the attrition as text, with a last step for patients who have no periods."""
    if lost := attrition["patients"].iloc[-1] - sum(parts):
        last = attrition.tail(1).assign(step="Has periods", patients=sum(parts))
        last = last.assign(patients_removed=lost, events_removed=0, patients_flagged=0)
        attrition = pd.concat([attrition, last], ignore_index=True)
    return attrition_table(attrition, parts).filter(regex="^(?!Events)")


def _curves(curves: pd.DataFrame, periods: Periods, onset: bool) -> str:
    sheet, rules = Sheet(3.3), periods.rules
    second = ("prevalence", "Prevalence") if onset else ("mean_episodes", "Episodes")
    panels = [("cumulative_incidence", "Cumulative incidence", 0.8, 4.8), (*second, 5.8, 9.8)]
    for name, title, left, right in panels:
        ax = plots.curve(sheet.axes(left, right), curves, name)
        sheet.title(ax, title)
        if rules.unit:
            ax.set_xlabel(f"{ax.get_xlabel()} ({duration_in_words(rules.length, rules.unit)} each)")
    return sheet.image()


def _accuracy(validation: Validation) -> str:
    sheet = Sheet(3.9)
    sheet.title(plots.roc(sheet.axes(0.8, 4.4), validation), "ROC curve")
    sheet.title(plots.calibration(sheet.axes(5.8, 9.4), validation), "Calibration")
    return sheet.image()


def _importance(model: SAMGEP, periods: Periods) -> str:
    sheet = Sheet(0.21 * min(_FEATURES, len(model.rules_.features)) + 0.8)
    plots.importance(sheet.axes(3.6, 9.4, top=0.1), model, periods, _FEATURES)
    return sheet.image()
