"""The words and tables of a phenotype's validation, for the report and the terminal."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from decursus._privacy import Tally
from decursus._wording import duration_in_words
from decursus.data.code_matching import as_patterns
from decursus.data.periods import Periods
from decursus.data.values import predictor_columns
from decursus.phenotypes.model import NO_CURVES
from decursus.phenotypes.samgep import SAMGEP
from decursus.phenotypes.training import patients_by_label
from decursus.phenotypes.validation import COMPARED, EVERYBODY, Validation, verdict

BY_PERIOD = {
    "auc": "AUC (0.5 is chance, 1 is perfect)",
    "auc_gain": "Gain in AUC over time alone",
    "f1": "F1, flagging as many periods as are cases (1 is perfect)",
    "abc_cdf_gain": "Gain in dating the first episode (0 is none, 1 is perfect)",
    "abc_count_gain": "Gain in counting episodes (0 is none, 1 is perfect)",
    "brier": "Brier score (0 is perfect)",
    "brier_gain": "Gain in Brier score (0 is none, 1 is perfect)",
    "prevalence_ratio": "Predicted over true prevalence (1 is right)",
    "calibration_error": "Calibration error (0 is perfect)",
}
BY_PATIENT = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "patient_f1": "F1",
    "onset_error": "Mean error of onset, in periods",
    "onset_within_one": "Onset within one period",
    "onset_at_start": "Onset wrongly put in the first period",
}
_PLAIN_NUMBERS = {
    "patient_f1": ".2f",
    "onset_error": ".1f",
    "brier": ".3f",
    "calibration_error": ".3f",
}
_IN_TERMINAL = {"auc": "AUC over periods", "f1": "F1 over periods", "brier": "Brier score"}
_WEIGHTS = {
    "given": "the sampling weights supplied",
    "review": "the inverse of their known probability of review",
    "estimated": "the inverse of their estimated probability of review",
}
_CURVED = " (ridge regressions and boosted stumps on current and earlier values)"
_UNVALIDATED = "The model was not checked against any chart, so its accuracy is unknown."


def headline(model: SAMGEP, validation: Validation | None) -> Iterator[str]:
    """Yield what a reader must know first: whether the features help, and what else does."""
    if validation is not None:
        yield verdict(validation.accuracy)
        yield from validation.rivals()
    elif model.accuracy_ is None:
        yield _UNVALIDATED
        if model.model_.unvalidated:
            yield NO_CURVES
    elif "auc_gain" in model.accuracy_.index:
        yield verdict(model.accuracy_)
    if (validation is None or validation.reads_ends) and model.transport_.unfinished is not None:
        yield (
            "The end of a record carries part of the prediction, since records tend to end at a "
            "certain stage of the condition. Expect less accuracy on records still in progress."
        )


def with_interval(metric: str, row: Any) -> str:
    """Return a row's estimate, or its `least` and `most`, and `low` and `high`, for a journal."""
    form = _PLAIN_NUMBERS.get(metric, ".0%" if metric in BY_PATIENT else ".2f")
    ends = row.filter(["estimate", "least", "most"])
    if ends.isna().any():
        return "too few"
    estimate = " to ".join(dict.fromkeys(format(end, form) for end in ends))
    low, high = (format(row[end], form) for end in ("low", "high"))
    return estimate if np.isnan(row["low"]) else f"{estimate} ({low} to {high})"


def _alone(metric: str, row: Any) -> str:
    return format(row["time_alone"], _PLAIN_NUMBERS.get(metric, ".2f")).replace("nan", "")


def accuracy_lines(validation: Validation) -> Iterator[str]:
    """Yield the main measures for the terminal, with a column for each method."""
    how = "Validated" if validation.external and not validation.recalibrated else "Cross-validated"
    yield f"{how} on the labelled patients, with 95% intervals:"
    for metric, name in _IN_TERMINAL.items():
        row = validation.accuracy.loc[metric]
        yield f"  {name:<38}{with_interval(metric, row)}; time alone {_alone(metric, row)}"
    for table in islice(patient_tables(validation.table), 1):
        for name, *cells in [table.columns, *table.to_numpy()]:
            yield f"  {name:<38}{''.join(f'{cell:<22}' for cell in cells)}".rstrip()


def period_table(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Return the measures over periods as text."""
    # A model file from before the gain was kept has the paper's F1 under this name.
    shown = accuracy if "auc_gain" in accuracy.index else accuracy.drop("f1")
    rows = [
        (name, with_interval(metric, shown.loc[metric]), _alone(metric, shown.loc[metric]))
        for metric, name in BY_PERIOD.items()
        if metric in shown.dropna(subset="estimate").index
    ]
    return pd.DataFrame(rows, columns=["Measure", "Model (95% interval)", "Time alone"])


def patient_tables(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield a validation's `table` or `shareable` as text: a column for each method, by group."""
    for group, rows in table.groupby("group", sort=False):
        columns = {"All patients" if group == EVERYBODY else group: list(BY_PATIENT.values())}
        for method, own in rows.set_index("metric").groupby("method", sort=False):
            columns[str(method).capitalize()] = [with_interval(m, own.loc[m]) for m in BY_PATIENT]
        known = rows.groupby("metric")["low"].count()[list(BY_PATIENT)].to_numpy() > 0
        if known.any():
            yield pd.DataFrame(columns)[known | (group == EVERYBODY)]


def drift_rows(drift: pd.DataFrame) -> pd.DataFrame:
    """Return the features that have drifted, as text."""
    rows = drift[drift["finding"] != "none"]
    columns = {"Feature": rows.index}
    for name, form in ("recorded", "{:.0%}"), ("typical", "{:.3g}"):
        title = "Periods with it" if name == "recorded" else "Typical value"
        for when, words in ("at_fit", "at the fit"), ("now", "here"):
            values = rows[f"{name}_{when}"].map(form.format, na_action="ignore")
            columns[f"{title}, {words}"] = pd.Index(values.astype(object).fillna(""))
    return pd.DataFrame(columns)


def methods(
    model: SAMGEP, validation: Validation | None, curves: pd.DataFrame | None
) -> Iterator[str]:
    """Yield a methods paragraph for a paper, sentence by sentence."""
    yield from _data(model)
    yield from _model(model)
    if validation is not None:
        yield from _validation(validation)
    if curves is not None:
        yield (
            "Cumulative incidence was estimated by the Aalen-Johansen method, with delayed entry "
            "and with any recorded death as a competing risk"
            + (", among patients free of the condition at entry." if model.onset_ else ".")
        )
        if "prevalence_low" in curves:
            yield (
                "The curves were corrected for the model's cross-validated errors by augmented "
                "inverse probability weighting, and have pointwise 95% confidence intervals."
            )
    seed = f", with random seed {model.random_state}" * isinstance(model.random_state, int)
    yield f"Analyses used decursus {version('decursus')}{seed}."


def _data(model: SAMGEP) -> Iterator[str]:
    rules, count = model.rules_, len(model.model_.features.names)
    length = f" of {duration_in_words(rules.length, rules.unit or 'time units')}"
    start = f", starting at the first {' or '.join(rules.start)}" * bool(rules.start)
    yield (
        "Each patient's record was divided into periods"
        f"{length * bool(rules.unit or rules.source == 'events')}{start}, and described by "
        f"{count:,} feature{'s' * (count != 1)}"
        + (", with counts taken as log(1 + count)." if rules.counts else ".")
    )
    if rules.values:
        yield "Results entered as each period's last, lowest and highest value."
    if predictors := predictor_columns(rules.predictors):
        yield f"The features included these characteristics of patients: {', '.join(predictors)}."
    if rules.utilization:
        yield f"Use of care was measured by “{rules.utilization}”."


def _model(model: SAMGEP) -> Iterator[str]:
    course = "lasting once begun" if model.onset_ else "relapsing"
    paper = "SAMGEP (Ahuja et al., 2022), a semi-supervised hidden Markov model"
    if model.method == "paper":
        yield (
            f"The condition was modelled as {course} with {paper}. Its feature weights had "
            f"a penalty of {model.penalty_ or 0:.3g}, its residuals kept {model.r_:.0%} of their "
            f"autocorrelation, and its semi-supervised fit had a weight of {model.alpha_:.2f}."
        )
    else:
        yield (
            f"The condition was modelled as {course} with an extension of {paper}. The features "
            f"were summarised in a cross-fitted score{_CURVED * bool(model.model_.flexible)}, "
            "which was read over time by a conditional "
            f"random field (weight {1 - model.alpha_:.2f}) and a Gaussian hidden Markov model "
            f"(weight {model.alpha_:.2f})."
        )
    if model.anchor is not None:
        yield f"The anchor was {' or '.join(f'“{name}”' for name in as_patterns(model.anchor))}."
    if model.model_.silver:
        yield "No chart was reviewed: a hidden Markov model of the anchor gave the labels."
    elif model.model_.anchored:
        yield (
            "A second model was trained on labels from a hidden Markov model of the anchor, and "
            f"cross-validation gave it a weight of {model.model_.trust:.2f} in the prediction."
        )


def _validation(validation: Validation) -> Iterator[str]:
    charts = f"the charts of {Tally.of(*case_counts(validation.periods))} patients"
    if validation.recalibrated:
        yield (
            f"The model was fitted elsewhere and recalibrated to {charts}, on whom accuracy was "
            "estimated by five-fold cross-validation of the recalibration."
        )
    elif validation.external:
        yield f"The model was validated, unchanged, against {charts} that it was not fitted to."
    else:
        yield (
            f"The model was fitted to {charts}. Accuracy was estimated by "
            f"{validation.predictions['fold'].max()}-fold cross-validation over those patients, "
            "with every step that uses labels repeated in each fold."
        )
    if validation.past_only:
        yield "Each period was predicted from that period and earlier ones only."
    if validation.weighting in _WEIGHTS:
        yield f"Reviewed patients were weighted by {_WEIGHTS[validation.weighting]}."
    yield (
        "A patient was classed as a case if the probability of having had the condition reached "
        "0.5, with onset "
        + ("at that time" if validation.past_only else "at the posterior median")
        + ". Dating error was measured among detected cases with a reviewed onset after their "
        "first period. The baseline was the same model without features."
    )
    used = set(validation.table["method"])
    if len(used - {COMPARED}) > 1:
        yield "Rules that date onset at the first and at the second anchor code were also scored."
    if COMPARED in used:
        yield "An existing algorithm was scored on the same charts."
    yield (
        "The 95% confidence intervals are Wilson's for proportions of patients, Student's on the "
        "log scale for dating error, and from a bootstrap over patients for measures over periods."
    )


def case_counts(periods: Periods) -> tuple[int, int]:
    """Return how many labelled patients ever have the condition, and how many never do."""
    _, cases = patients_by_label(periods)
    return cases, int(periods.labelled.sum()) - cases
