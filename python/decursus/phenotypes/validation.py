"""A model's accuracy against charts that it did not see, beside simple rules and time alone.

Time alone is the baseline: the same chains without features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Floats, Ints, first_rows, offsets_of, take_runs
from decursus.data.ids import id_hashes, match_ids
from decursus.data.labels import Labels, apply_labels
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.phenotypes.charts import Agreement, Charts, withheld_in
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.inference import MixturePosterior
from decursus.phenotypes.metrics import auc_gain, evaluate, running_sum
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.predict import OUTPUTS, prediction_frame
from decursus.phenotypes.weighting import Sampling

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
    """Predict with the labels hidden.

    The result has the shape (5, rows): the model's three `OUTPUTS`, and then the probability and
    the cumulative probability by time alone.
    """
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
        """Take the predicted patients, ordered by a hash of the id so that row order is moot."""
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
        return self._table(lambda whole, groups: [whole, *groups])

    @cached_property
    def shareable(self) -> pd.DataFrame:
        """The `table` for a report, from which no count of 1 to 4 patients can be worked out.

        Everybody's estimate lies between `least` and `most`, which differ where it would give such
        a count away. A group's is then blank.
        """
        worst = self._table(lambda whole, groups: [whole.bounded(False), *withheld_in(groups)])
        best = self._table(lambda whole, groups: [whole.bounded(True), *withheld_in(groups)])
        return worst.drop(columns="estimate").assign(
            least=np.minimum(worst["estimate"], best["estimate"]),
            most=np.maximum(worst["estimate"], best["estimate"]),
            low=np.minimum(worst["low"], best["low"]),
            high=np.maximum(worst["high"], best["high"]),
        )

    def _table(
        self, shown: Callable[[Agreement, list[Agreement]], list[Agreement]]
    ) -> pd.DataFrame:
        """Return the measures of what `shown` makes of everybody's agreement and the groups'."""
        members = {EVERYBODY: np.ones(len(self.periods), bool)}
        if (groups := self.groups) is not None:
            codes = groups.of_patients(self.periods.ids)
            members |= {groups.label(code): codes == code for code in np.unique(codes)}
        charts, found = Charts.of(self.periods, self.onset), {}
        for method, onsets in self._methods():
            whole, *parts = (charts.agreement(onsets, self.weights * m) for m in members.values())
            found[method] = shown(whole, parts)
        tables = {
            (group, method): agreements[at].measures()
            for at, group in enumerate(members)
            for method, agreements in found.items()
        }
        return pd.concat(tables, names=["group", "method"]).reset_index()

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
