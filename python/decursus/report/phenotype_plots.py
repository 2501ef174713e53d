"""Plots of a phenotype in the whole cohort, and of how well it was predicted."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from decursus._arrays import owners
from decursus._privacy import SMALLEST_SHOWN, coarse_points, is_small
from decursus._wording import level_name
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes import metrics
from decursus.phenotypes.samgep import SAMGEP, validation_of
from decursus.phenotypes.validation import Validation
from decursus.report.digest import distinct_patients, spaced
from decursus.report.style import COLOURS, GREY, INK, SMALL, key, label, line_style, name_rows, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 200
_MOST_BINS = 10
# Below this prevalence, calibration is drawn on logarithmic axes.
_RARE = 0.1
_BLOCK_PATIENTS = 5000
_CURVES = {
    "cumulative_incidence": (100, "Have had a first onset (%)"),
    "prevalence": (100, "Have the condition (%)"),
    "mean_episodes": (1, "Episodes per patient"),
}


def by_group(curves: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return each group's rows under a name such as "sex = f", or all rows under no name."""
    if "group" not in curves:
        return [("", curves)]
    variable = f"{curves.attrs['by']} = " if "by" in curves.attrs else ""
    groups = curves.groupby("group", observed=True)
    return [(f"{variable}{level_name(group)}", rows) for group, rows in groups]


def curve(ax: "Axes", curves: pd.DataFrame, name: str) -> "Axes":
    """Draw a column of `SAMGEP.curves` for each group, through points 5 or more cases apart."""
    scale, title = _CURVES[name]
    marks: list[Any] = []
    names = []
    for group, rows in by_group(curves):
        rows = rows[rows["patients"] >= SMALLEST_SHOWN]
        # Past the last interval, too few charts check the curve.
        if (last := rows.filter([f"{name}_low"]).last_valid_index()) is not None:
            rows = rows.loc[:last]
        steps = np.diff(rows[name], prepend=0)
        cases = ((abs(steps) if name == "prevalence" else steps) * rows["patients"]).cumsum()
        if name != "mean_episodes":
            spared = ((1 - rows[name]) * rows["patients"]).round()
            cases = cases[~np.logical_or.accumulate(is_small(spared))]
        if not len(points := coarse_points(cases)):
            continue
        # A curve that starts at exactly 0 tells of nobody there.
        points = np.append(np.flatnonzero(rows[name].iloc[:1] == 0), points)
        shown = rows.iloc[np.union1d(spaced(points, _MOST_POINTS), points[-1:])]
        if name == "prevalence":
            shown = shown[~is_small((shown[name] * shown["patients"]).round())]
        colour = COLOURS[len(marks) % len(COLOURS)]
        look: Any = {"ls": line_style(len(marks)), "marker": "." * (len(shown) < 10)}
        marks += ax.plot(shown["period"], scale * shown[name], c=colour, **look)
        names.append(group)
        if f"{name}_low" in shown:
            low, high = (scale * shown[f"{name}_{end}"] for end in ("low", "high"))
            ax.fill_between(shown["period"], low, high, color=colour, alpha=0.16, lw=0)
    if not marks:
        return say(ax, f"Fewer than {SMALLEST_SHOWN} cases are expected")
    ax.set(
        xlabel="Period" if name == "prevalence" else "End of period", ylabel=title, ylim=(0, None)
    )
    ax.locator_params("x", integer=True, nbins=6)
    ax.locator_params("y", nbins=5)
    if "group" in curves:
        key(ax, marks, names)
    return ax


def validated(model: SAMGEP) -> Validation:
    """Return the cross-validation of a fit, or say that it has none."""
    if (validation := validation_of(model)) is None:
        raise InputError("The model has no cross-validated predictions. Fit it with cv=5.")
    return validation


def roc(ax: "Axes", validation: Validation) -> "Axes":
    """Draw the ROC curve over labelled periods, and that of time alone."""
    known = _labelled_rows(validation)
    labels = known["label"].to_numpy(np.int64)
    cases, others = labels.sum(), (1 - labels).sum()
    if min(cases, others) < SMALLEST_SHOWN:
        return say(ax, "Too few labels to draw")
    marks: list[Any] = []
    names = []
    for column, score, name, colour in (
        ("probability", "estimate", "Model", COLOURS[0]),
        ("time_alone", "time_alone", "Time alone", COLOURS[1]),
    ):
        # The points are chosen by counts of rows, and drawn with the weights of the metrics.
        (plain_false, plain_true, _), (false, true, _) = (
            roc_curve(labels, known[column], sample_weight=each, drop_intermediate=False)
            for each in (None, known["weight"])
        )
        points = spaced(coarse_points(plain_true * cases, plain_false * others), _MOST_POINTS)
        marks += ax.plot([0, *100 * false[points], 100], [0, *100 * true[points], 100], c=colour)
        names.append(f"{name}, AUC {validation.accuracy[score]['auc']:.2f}")
    _square(ax, 100, "False positives (%)", "Sensitivity (%)")
    key(ax, marks, names, loc="lower right")
    return ax


def calibration(ax: "Axes", validation: Validation) -> "Axes":
    """Draw the observed share of cases against the prediction, in bins that each hold cases."""
    rows = _labelled_rows(validation).sort_values("probability", kind="stable")
    cases, scores = rows["label"].to_numpy(np.int64), rows["probability"].to_numpy()
    # Tenths would put all of a rare condition's cases in one bin, and too few to show in the rest.
    totals = cases.cumsum() * min(1, SMALLEST_SHOWN * _MOST_BINS / max(cases.sum(), 1))
    ends = coarse_points(totals, (1 - cases).cumsum())
    if not len(ends):
        return say(ax, "Too few labels to draw")
    table = metrics.calibration(
        validation.periods,
        validation.predictions["probability"],
        weights=validation.weights,
        bins=(tops := np.unique(scores[ends])),
    )
    table = table[~is_small(rows.groupby(np.searchsorted(tops, scores))["id"].nunique())]
    table = table[~(is_small(table["cases"]) | is_small(table["periods"] - table["cases"]))]
    predicted, observed, low, high = 100 * table[["predicted", "observed", "low", "high"]].T.values
    ax.vlines(predicted, low, high, COLOURS[0], alpha=0.4, lw=2)
    ax.plot(predicted, observed, "o", c=COLOURS[0], ms=5, clip_on=False)
    top = min(20 * np.ceil(np.nanmax([*predicted, *high, 1]) / 20), 100)
    _square(ax, top, "Predicted (%)", "Observed (%)")
    if np.average(cases, weights=rows["weight"]) < _RARE:
        least = np.floor(np.log10(max(np.min([*predicted, *observed, 1]), 1e-3)))
        ticks = 10 ** np.arange(least, 3)
        ax.lines[-1].set_data(ticks, ticks)
        ax.set(xlim=(ticks[0], 100), ylim=(ticks[0], 100), xscale="log", yscale="log")
        ax.minorticks_off()
        for axis in ax.xaxis, ax.yaxis:
            axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    return ax


def importance(ax: "Axes", model: SAMGEP, periods: Periods, top: int) -> "Axes":
    """Draw the strongest features among those that 5 or more patients have."""
    values = model.feature_importance_["importance"]
    values = values[values != 0].head(10 * top)
    values = values[_widespread(periods, values.index)].head(top)
    if values.empty:
        return say(ax, "No feature can be shown")
    colours = [COLOURS[5] if value > 0 else COLOURS[0] for value in values]
    ax.hlines(range(len(values)), 0, values, colours, lw=9)
    ax.axvline(0, c=INK, lw=0.6)
    name_rows(ax, [label(name, 48) for name in values.index])
    ax.set_xlabel(
        "Weight for one standard deviation (above 0: points to the condition)", size=SMALL
    )
    ax.locator_params("x", nbins=6)
    return ax


def _widespread(periods: Periods, names: "pd.Index[str]") -> np.ndarray:
    """Return which features enough patients have, reading no more patients than that takes."""
    columns, counts = pd.Index(periods.features).get_indexer(names), np.zeros(len(names))
    for start in range(0, len(periods), _BLOCK_PATIENTS):
        offsets = periods.offsets[start : start + _BLOCK_PATIENTS + 1]
        block = periods.values[offsets[0] : offsets[-1]][:, columns].tocoo()
        seen = np.abs(block.data) > 0
        counts += distinct_patients(block.col[seen], owners(offsets)[block.row[seen]], len(names))
        if (counts >= SMALLEST_SHOWN).all():
            break
    return (counts >= SMALLEST_SHOWN) & (columns >= 0)


def _labelled_rows(validation: Validation) -> pd.DataFrame:
    weights = validation.weights.repeat(validation.periods.lengths)
    return validation.predictions.assign(weight=weights).dropna(subset="label")


def _square(ax: "Axes", top: float, across: str, up: str) -> None:
    ax.plot([0, top], [0, top], c=GREY, lw=0.8, ls="--", zorder=0)
    ticks = [0, top / 2, top]
    ax.set(
        xlim=(0, top), ylim=(0, top * 1.01), xlabel=across, ylabel=up, xticks=ticks, yticks=ticks
    )
