"""A model's accuracy against charts that it did not see, beside simple rules and time alone.

Time alone is the baseline: the same chains without features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, stdtrit

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, take_runs
from decursus._privacy import SMALLEST_SHOWN, is_small
from decursus.data.ids import id_hashes, match_ids
from decursus.data.labels import Labels, apply_labels
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.inference import MixturePosterior
from decursus.phenotypes.inputs import Panel
from decursus.phenotypes.metrics import auc_gain, evaluate, running_sum
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.predict import OUTPUTS, prediction_frame
from decursus.phenotypes.weighting import Sampling

_UPPER = 0.975
_BLANK = (np.nan, np.nan, np.nan)
MODEL, COMPARED, EVERYBODY = "model", "compared algorithm", "all"
_RULES = ("first anchor code", "two anchor codes")


def fit_time_alone(model: PhenotypeModel, labelled: Panel) -> CRF | None:
    """Return the model's CRF fitted again without features, or None if it has no CRF."""
    if not isinstance(model.supervised, CRF):
        return None
    return CRF.fit(*_without_features(model, labelled), model.onset)


def _time_alone(model: PhenotypeModel, crf: CRF | None, panel: Panel) -> MixturePosterior:
    """Predict from that CRF and the Gaussian chain's transitions, blended as in the model."""
    blank, design, scores = _without_features(model, panel)
    members = [(1.0, model.semisupervised.transitions.blocks(blank, design))]
    if crf is not None:
        shares = [(share * (1 - model.alpha), b) for share, b in crf.members(blank, design, scores)]
        members = [each for each in (*shares, (model.alpha, members[0][1])) if each[0]]
    return MixturePosterior.infer(members, blank, blank.no_labels)


def _without_features(model: PhenotypeModel, panel: Panel) -> tuple[Panel, Floats, Floats]:
    """Return the panel, its design and its scores. Use of care stays if it has a column."""
    blank = replace(panel, values=sparse.csr_array(panel.values.shape))
    if not model.features.rules.utilization:
        blank = replace(blank, utilization=np.full(len(panel), model.covariates.centers[0]))
    return blank, model.covariates.design(blank), np.zeros((len(blank.periods), 1))


def blind_outputs(model: PhenotypeModel, baseline: CRF | None, panel: Panel) -> Floats:
    """Return `OUTPUTS` and the baseline's two probabilities, without labels: shape (5, rows)."""
    ours, theirs = model.posterior(panel, use_labels=False), _time_alone(model, baseline, panel)
    return np.array(
        [*(getattr(ours, n) for n in OUTPUTS), *(getattr(theirs, n) for n in OUTPUTS[:2])]
    )


def labelled_frame(periods: Periods, outputs: Floats) -> pd.DataFrame:
    """Return `blind_outputs` beside the ids, periods and labels."""
    frame = prediction_frame(periods, outputs[:-2])
    frame["label"] = pd.arrays.IntegerArray(periods.labels.copy(), periods.labels < 0)
    frame["time_alone"], frame["time_alone_cumulative"] = outputs[-2:]
    return frame


def first_rows(flags: Bools, offsets: Ints) -> Ints:
    """Return each patient's first flagged row, or the number of rows if there is none."""
    return np.minimum.reduceat(np.where(flags, np.arange(len(flags)), len(flags)), offsets[:-1])


@dataclass(frozen=True, eq=False)
class Charts:
    """What the labels say of each patient. Rows are those of the periods."""

    periods: Periods
    horizon: Ints
    """The last row that the review speaks of."""
    onset: Ints
    """The first row with the condition. It lies past the horizon for a patient who has none."""
    complete: Bools
    """Whether the labels settle if the patient had the condition by the horizon."""
    incident: Bools
    """Whether it began in a known period after the first."""

    @classmethod
    def of(cls, periods: Periods, lasting: bool) -> Self:
        """Read the labels of these patients, who all have some."""
        offsets, labels = periods.offsets, periods.labels
        rows, known = np.arange(len(labels)), labels != UNLABELLED
        horizon = np.maximum.reduceat(rows * known, offsets[:-1])
        onset = first_rows(labels == 1, offsets)
        case = onset <= horizon
        complete = lasting | (first_rows(~known, offsets) > horizon)
        incident = complete & case & (onset > offsets[:-1]) & (labels[onset - 1] == 0)
        horizon = np.where(lasting & case, offsets[1:] - 1, horizon)
        return cls(periods, horizon, onset, complete, incident)

    def predicted_onsets(self, cumulative: Floats) -> Ints:
        """Return the rows of the onsets that `SAMGEP.patients` would give, up to the horizon."""
        ever = cumulative[self.horizon][owners(self.periods.offsets)]
        return first_rows((ever >= 0.5) & (cumulative >= ever / 2), self.periods.offsets)

    def score(
        self, onsets: Ints, weights: Floats, lean: int = 0, coarse: bool = False
    ) -> pd.DataFrame:
        """Return `estimate`, `low` and `high` by `metric`, for a method that found these rows.

        Patients of weight 0 are left out. A figure that would rest on under 5 patients is NaN.
        With a `lean` of -1 or 1, the figures are the worst or the best that a count of 1 to 4
        could give, whichever it is. If they are `coarse`, every count is taken in bands of five.
        """
        weights = weights * self.complete
        case, found = self.onset <= self.horizon, onsets <= self.horizon
        dated = weights * (self.incident & found)
        numbers = self.periods.periods
        error = numbers.take(onsets, mode="clip") - numbers.take(self.onset, mode="clip")
        hits, misses = _split(found, weights * case, lean, coarse)
        cleared, alarms = _split(~found, weights * ~case, lean, coarse)
        # The number who were dated could give that of the hits away.
        coarse |= _any_small(weights * case, found)
        late, early = _split(onsets > self.periods.offsets[:-1], dated, lean, coarse, False)
        rows = {
            "sensitivity": _share(hits, misses),
            "specificity": _share(cleared, alarms),
            "ppv": _share(hits, alarms),
            "npv": _share(cleared, misses),
            "patient_f1": tuple(2 * each / (1 + each) for each in _share(hits, misses + alarms)),
            "onset_error": _mean_size(abs(error), dated),
            "onset_within_one": _share(*_split(abs(error) <= 1, dated, lean, coarse, False)),
            "onset_at_start": _share(early, late),
        }
        table = pd.DataFrame(rows.values(), list(rows), ["estimate", "low", "high"])
        if lean and _any_small(weights, case):
            table[:] = np.nan
        return table.rename_axis("metric")


def _any_small(weights: Floats, flags: Bools) -> bool:
    return bool(is_small([np.count_nonzero(weights * each) for each in (flags, ~flags)]).any())


def _split(
    right: Bools, weights: Floats, lean: int, coarse: bool, total_is_known: bool = True
) -> Floats:
    """Return the count, weight and squared weight of the right and of the wrong, shape (2, 3)."""
    sums = np.array([right, ~right]) @ np.column_stack([weights > 0, weights, weights**2])
    counts = sums[:, 0]
    if not (lean and counts.sum() >= SMALLEST_SHOWN and (coarse or is_small(counts).any())):
        return sums
    # The bands are 1 to 4, 5 to 9 and so on. The right go to one end, and the wrong to the other.
    stated = counts // SMALLEST_SHOWN * SMALLEST_SHOWN
    stated = np.maximum(stated + (SMALLEST_SHOWN - 1) * np.array([lean > 0, lean < 0]), 1)
    if total_is_known:
        fewer = int(counts[1] < max(counts[0], SMALLEST_SHOWN))
        stated[fewer] = min(stated[fewer], counts.sum() - 1) * (counts[fewer] > 0)
        stated[1 - fewer] = counts.sum() - stated[fewer]
    return sums * (stated / counts.clip(1))[:, None]


def _share(some: Floats, others: Floats) -> tuple[float, ...]:
    """Return a weighted share of two parts from `_split`, and Wilson's interval."""
    count, weight, squares = some + others
    if round(count) < SMALLEST_SHOWN:
        return _BLANK
    share, pull = some[1] / weight, ndtri(_UPPER) ** 2 * squares / weight**2
    margin = np.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    ends = (share + pull / 2 + np.array([-margin, margin])) / (1 + pull)
    return tuple(np.clip([share, *ends], 0, 1))


def _mean_size(errors: Ints, weights: Floats) -> tuple[float, ...]:
    """Return a weighted mean of errors and its interval, on the log scale as they are skewed."""
    if np.count_nonzero(weights) < SMALLEST_SHOWN:
        return _BLANK
    mean, size = np.average(errors, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    if not mean:
        # The rule of three, on a rounded number that gives no count away.
        return 0, 0, 3 / max(round(size) // SMALLEST_SHOWN * SMALLEST_SHOWN, 1)
    freedom = max(size - 1, 1)
    spread = np.sqrt(np.average((errors - mean) ** 2, weights=weights) / freedom)
    factor = np.exp(stdtrit(freedom, _UPPER) * spread / mean)
    return mean, mean / factor, mean * factor


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Predictions for labelled patients, made without their labels, and how good they are.

    Attributes
    ----------
    accuracy : pandas.DataFrame
        Over periods, by `metric`: `estimate`, `low`, `high` and `time_alone`. It is accuracy.csv.
    table : pandas.DataFrame
        Over patients: `group`, `method`, `metric`, `estimate`, `low` and `high`. It is
        validation.csv.
    verdict : str
        Whether the model beats the same model without features, and any simple rule.
    predictions : pandas.DataFrame
        A row for each of the `periods`, with the columns of `SAMGEP.held_out_`.
    periods : Periods
        The labelled patients, with no feature but the anchor's codes.
    weights : numpy.ndarray
        Their sampling weights.
    external : bool
        Whether the model was fitted to other patients. Otherwise it was cross-validated.
    """

    periods: Periods
    predictions: pd.DataFrame
    weights: Floats
    weighting: str
    """Where the weights came from, as `Sampling.source`."""
    onset: bool
    anchors: tuple[str, ...]
    external: bool = False
    past_only: bool = False
    recalibrated: bool = False
    reads_ends: bool = True
    """Whether the records were taken as complete."""
    groups: Groups | None = None
    compared: Labels | None = None

    @classmethod
    def of(
        cls,
        periods: Periods,
        predictions: pd.DataFrame,
        sampling: Sampling,
        onset: bool,
        anchors: tuple[str, ...],
    ) -> Self:
        """Line up predictions for some of the periods' patients, in an order that is their own."""
        ids = pd.Index(predictions["id"].unique())
        positions, order = (
            periods.ids.get_indexer(ids),
            np.argsort(id_hashes(ids, 0), kind="stable"),
        )
        rows, _ = take_runs(offsets_of(periods.lengths[positions]), order)
        predictions = predictions.iloc[rows].reset_index(drop=True)
        weights = sampling.weights[ids[order]].to_numpy()
        return cls(
            periods.take(positions[order]), predictions, weights, sampling.source, onset, anchors
        )

    def __post_init__(self) -> None:
        # An estimator keeps its validation, which has no use for the other features.
        periods = self.periods
        columns = _count_columns(periods, self.anchors)
        names = tuple(periods.features[at] for at in columns)
        object.__setattr__(
            self, "periods", replace(periods, values=periods.values[:, columns], features=names)
        )

    def beside(self, groups: Groups | None, compared: Labels | None) -> Self:
        """Return the validation with these groups and this other algorithm in its `table`."""
        if groups is None and compared is None:
            return self
        return replace(self, groups=groups, compared=compared)

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.accuracy.round(3)}"

    @property
    def verdict(self) -> str:
        """Whether the model beats the same model without features, and the simple rules."""
        return " ".join([verdict(self.accuracy), *self.rivals()])

    def rivals(self) -> Iterator[str]:
        """Yield a sentence for each rule or other algorithm that did as well in some respect."""
        rows = self.table[self.table["group"] == EVERYBODY]
        found = rows.pivot(index="method", columns="metric", values="estimate")
        merits = pd.DataFrame(
            {"found the cases": found["patient_f1"], "dated the onsets": -found["onset_error"]}
        )
        for method, equals in (merits.drop(MODEL) >= merits.loc[MODEL]).iterrows():
            if equals.any():
                name = f"The {method}" if method == COMPARED else f"The rule “{method}”"
                yield f"{name} {' and '.join(merits.columns[equals])} as well or better."

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """The measures over periods, beside those of time alone."""
        ours, theirs = (self.predictions[n].to_numpy() for n in ("probability", "time_alone"))
        table = self._measures(ours, "cumulative_probability", 200)
        table["time_alone"] = self._measures(theirs, "time_alone_cumulative", 0)["estimate"]
        table.loc["auc", "time_alone"] = np.maximum(table["time_alone"]["auc"], 0.5)
        folds = self.predictions["fold"].max() if "fold" in self.predictions else 0
        table.loc["auc_gain"] = [*auc_gain(self.periods, ours, theirs, self.weights, folds), np.nan]
        return table.take([0, -1, *range(1, len(table) - 1)])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The measures over patients for the model and each rule, in everybody and each group."""
        return self._table(0)

    @cached_property
    def shareable(self) -> pd.DataFrame:
        """The `table` for a report, from which no count of 1 to 4 patients can be worked out.

        An estimate lies between `least` and `most`, which differ where it would give one away.
        """
        worst, best = (self._table(lean) for lean in (-1, 1))
        return worst.drop(columns="estimate").assign(
            least=np.minimum(worst["estimate"], best["estimate"]),
            most=np.maximum(worst["estimate"], best["estimate"]),
            low=np.minimum(worst["low"], best["low"]),
            high=np.maximum(worst["high"], best["high"]),
        )

    def _table(self, lean: int) -> pd.DataFrame:
        members = {EVERYBODY: np.ones(len(self.periods), bool)}
        if (groups := self.groups) is not None:
            codes = groups.of_patients(self.periods.ids)
            members |= {groups.label(code): codes == code for code in np.unique(codes)}
        # One group's count could be had from the others' by subtraction.
        charts = Charts.of(self.periods, self.onset)
        methods, coarse = dict(self._methods()), groups is not None
        scores = {
            (group, method): charts.score(onsets, self.weights * within, lean, coarse)
            for group, within in members.items()
            for method, onsets in methods.items()
        }
        return pd.concat(scores, names=["group", "method"]).reset_index()

    def _measures(self, probability: Floats, cumulative: str, replicates: int) -> pd.DataFrame:
        settings: dict[str, Any] = {"weights": self.weights, "onset": self.onset}
        begun = self.predictions[cumulative]
        return evaluate(self.periods, probability, begun, n_bootstrap=replicates, **settings)

    def _onsets(self) -> Ints:
        begun = self.predictions["cumulative_probability"].to_numpy()
        if self.past_only:
            return first_rows(begun >= 0.5, self.periods.offsets)
        return Charts.of(self.periods, self.onset).predicted_onsets(begun)

    def _methods(self) -> Iterator[tuple[str, Ints]]:
        """Yield each method's name, and the row in which it finds each patient's onset."""
        periods, offsets = self.periods, self.periods.offsets
        yield MODEL, self._onsets()
        if periods.features:
            counts = np.expm1(np.nan_to_num(periods.values.toarray())).sum(axis=1)
            for least, name in enumerate(_RULES, 1):
                yield name, first_rows(running_sum(counts.round(), offsets) >= least, offsets)
        if self.compared is not None:
            if (match_ids(periods.ids, self.compared.ids) < 0).all():
                raise InputError("The onsets to compare are of no labelled patient. Check the ids.")
            blank = periods.with_labels(np.full(len(periods.labels), UNLABELLED))
            found = apply_labels(replace(blank, weights=None, rounds=None), self.compared)
            yield COMPARED, first_rows(found.labels == 1, offsets)


def _count_columns(periods: Periods, names: Sequence[str]) -> Ints:
    features = pd.Index(periods.features)
    return np.flatnonzero(features.isin(names) & features.isin(periods.rules.counts))


def beats_time_alone(accuracy: pd.DataFrame) -> bool:
    """Return whether the whole interval of the gain in AUC lies above 0."""
    return bool(accuracy["low"].get("auc_gain", np.nan) > 0)


def verdict(accuracy: pd.DataFrame) -> str:
    """Say whether the features add anything. `accuracy` is that of a `Validation`."""
    auc, gain = accuracy.loc["auc"], accuracy.loc["auc_gain"]
    if np.isnan(gain["estimate"]):
        return "The model cannot be judged: the labels need periods with the condition and without."
    figures = (
        f"AUC {auc['estimate']:.2f} against {auc['time_alone']:.2f} for the same model without "
        f"features, a gain of {gain['estimate']:.2f} ({gain['low']:.2f} to {gain['high']:.2f})."
    )
    if beats_time_alone(accuracy):
        return f"The model beats time alone: {figures}"
    return (
        f"The model does not beat time alone: {figures} Do not rely on its dates. "
        "Review more charts, or give features that tell of the condition."
    )
