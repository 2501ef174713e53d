"""A model at other sites: what it keeps for them, external validation and recalibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from decursus._arrays import Floats
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.ids import id_hashes
from decursus.data.labels import as_onset
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.curves import prevalent_share
from decursus.phenotypes.default import DefaultMethod
from decursus.phenotypes.drift import SUMMARIES, sample_features
from decursus.phenotypes.fitting import Fitting, split_fold
from decursus.phenotypes.in_progress import (
    Chains,
    PastOnly,
    ends_are_informative,
    truncated_records,
)
from decursus.phenotypes.inference import Members, MixturePosterior, recalibrated
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.training import check_enough, shuffled, too_few
from decursus.phenotypes.validation import Validation, blind_outputs, fit_time_alone, labelled_frame
from decursus.phenotypes.weighting import Sampling

# Prior standard deviations: of the log of a factor on all log weights, and of what is added to
# being ill, to falling ill, and to being ill at the start.
_SPREADS = np.array([0.2, 0.3, 1.0, 1.0])
SEEN = (
    "The labels are those that the model learned from, so they cannot test it. For an external "
    "validation, give labels of other patients."
)
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Transport:
    """What a model needs to be applied, validated and recalibrated at another site.

    The defaults stand for a model of format 1 or 2, which kept none of it.
    """

    saved_as = "transport"

    prevalent: float = 0.0
    """The share of the cases in a first period that predate the record."""
    time_alone: CRF | None = None
    """The baseline: the model's field, fitted without features."""
    unfinished: Chains | None = None
    """The chains for records in progress. None where the end of a record tells nothing."""
    past: PastOnly | None = None
    """The regressions that predict each period from the past alone."""
    features: pd.DataFrame | None = None
    """The training cohort, as `summarise_features` gives it."""
    charts: tuple[int, ...] = ()
    """The `fingerprint` of each set of labels that the model learned from."""
    cohort_was_new: bool = False
    """Whether the fit's own periods were `new`, so that such periods are taken as finished too."""
    too_few: bool = False
    """Whether it learned from 1 to 4 cases or non-cases. Such a model is never saved."""

    @classmethod
    def fit(cls, model: PhenotypeModel, scores: Floats, fitting: Fitting, periods: Periods) -> Self:
        """`scores` are the labelled patients' cross-fitted scores, and `periods` the fit's."""
        method, labelled = fitting.method, fitting.training.labelled
        unfinished = None
        if isinstance(method, DefaultMethod) and ends_are_informative(labelled):
            cut, own = truncated_records(labelled, scores)
            unfinished = Chains(*method.fit_chains(cut, model.covariates.design(cut), own))
        charts = fitting.training.positions
        return cls(
            (model.silver or prevalent_share(periods, charts, labelled.weights))
            * float(model.onset),
            fit_time_alone(model, labelled),
            unfinished,
            PastOnly.fit(labelled, scores, _known_states(model, labelled, scores)),
            sample_features(periods, model.features, fitting.seed),
            (fingerprint(periods),),
            too_few=not model.silver and too_few(periods.take(charts)),
        )

    def in_progress(self, model: PhenotypeModel) -> tuple[PhenotypeModel, Self]:
        """Return the model and its transport for records that may go on."""
        if self.unfinished is None:
            return model, self
        return self.unfinished.within(model), replace(self, time_alone=None, unfinished=None)

    def check(self, model: PhenotypeModel, panel: Panel) -> None:
        """Raise ValueError if the parts, as read from a file, do not fit the model."""
        found = [blind_outputs(self.in_progress(model)[0], self.time_alone, panel)]
        found += [self.past.predict(panel, model.scores(panel))] if self.past else []
        if not (np.isfinite(np.vstack(found)).all() and 0 <= self.prevalent <= 1):
            raise ValueError("it cannot predict")
        if (table := self.features) is not None and not (
            tuple(table.index.tolist()) == model.features.names
            and table.dtypes.to_dict() == dict.fromkeys(SUMMARIES, np.float64)
        ):
            raise ValueError("its summaries are of other features")

    def past_only(self) -> PastOnly:
        """Return the regressions that read the past alone."""
        if self.past is None:
            raise InputError("The model is too old to predict from the past alone. Fit it again.")
        return self.past


def _known_states(model: PhenotypeModel, labelled: Panel, scores: Floats) -> Floats:
    """Return the state and whether it has begun, shape (2, rows). The model fills open periods."""
    posterior = MixturePosterior.infer(model.members(labelled, scores), labelled, labelled.labels)
    return np.stack([posterior.probability, posterior.cumulative_probability])


def fingerprint(periods: Periods) -> int:
    """Return a checksum of the labelled patients' ids and labels, too short to tell of any."""
    labelled = periods.labelled
    cases = np.add.reduceat(periods.labels == 1, periods.offsets[:-1], dtype=np.uint64)[labelled]
    return int((id_hashes(periods.ids[labelled], 0) * (2 * cases + 1)).sum()) % 999_983 + 1


def _fit_recalibration(members: Members, labelled: Panel) -> Floats:
    """Return the change to these chains that best predicts the labels, shrunk towards none."""

    def loss(standard: Floats) -> float:
        changed = recalibrated(members, labelled, standard * _SPREADS)
        fit = MixturePosterior.infer(changed, labelled, labelled.labels).log_likelihood
        return float(standard @ standard / 2 - labelled.weights @ fit)

    bounds, options = [(-8, 8)] * len(_SPREADS), {"ftol": 1e-6, "eps": 1e-5}
    return minimize(loss, np.zeros(len(_SPREADS)), bounds=bounds, options=options).x * _SPREADS


class UntestableError(InputError):
    """The labels cannot test a model: they are too few, or are those that it learned from."""


@dataclass(frozen=True, eq=False)
class Site:
    """A model, and labelled patients whom it has not seen."""

    model: PhenotypeModel
    transport: Transport
    labelled: Periods
    """In random order."""
    sampling: Sampling
    anchors: tuple[str, ...]
    panel: Panel

    @classmethod
    def of(
        cls,
        model: PhenotypeModel,
        transport: Transport,
        periods: Periods,
        sampling: Sampling,
        anchors: tuple[str, ...],
    ) -> Self:
        """Take the labelled patients of a cohort, with their weights."""
        if fingerprint(periods) in transport.charts:
            raise UntestableError(SEEN)
        order = shuffled(periods, 0)
        order = order[(periods.labelled & (sampling.weights.to_numpy() > 0))[order]]
        if len(order) < SMALLEST_SHOWN:
            raise UntestableError(f"A validation needs {SMALLEST_SHOWN} or more labelled patients.")
        labelled = as_onset(periods.take(order)) if model.onset else periods.take(order)
        weights = sampling.weights.to_numpy()[order]
        panel = model.features.panel(model.features.conform(labelled))
        return cls(
            model,
            transport,
            labelled,
            sampling,
            anchors,
            panel.reweighted(weights / weights.mean()),
        )

    def validation(self, past_only: bool) -> Validation:
        """Return the accuracy of the model as it is."""
        outputs = _outputs(self.model, self.transport, self.panel, past_only)
        return self._scored(outputs, past_only)

    def recalibrated(self, past_only: bool) -> tuple[PhenotypeModel, Transport, Validation]:
        """Return the model adapted to these patients, and its cross-validated accuracy."""
        panel, everybody = self.panel, np.arange(len(self.panel))
        check_enough(self.labelled)
        folds, outputs = panel.folds(_FOLDS), np.empty((5, len(panel.periods)))
        for fold in range(_FOLDS):
            rest, held = split_fold(panel, folds == fold)
            outputs[:, (folds == fold)[panel.owners]] = _outputs(*self._fit(rest), held, past_only)
        model, transport = self._fit(panel)
        prevalent = prevalent_share(self.labelled, everybody, panel.weights) * model.onset
        charts = (*transport.charts, fingerprint(self.labelled))
        validation = replace(self._scored(outputs, past_only), recalibrated=True)
        few = transport.too_few or too_few(self.labelled)
        return (
            model,
            replace(transport, prevalent=prevalent, charts=charts, too_few=few),
            validation,
        )

    def _fit(self, panel: Panel) -> tuple[PhenotypeModel, Transport]:
        model, transport = replace(self.model, recalibration=None), self.transport
        scores = model.scores(panel)
        model = replace(
            model, recalibration=_fit_recalibration(model.members(panel, scores), panel)
        )
        states = _known_states(model, panel, scores)
        return model, replace(
            transport,
            time_alone=transport.time_alone and fit_time_alone(model, panel),
            past=transport.past and transport.past.recalibrated(panel, scores, states),
        )

    def _scored(self, outputs: Floats, past_only: bool) -> Validation:
        frame, weights = labelled_frame(self.labelled, outputs), self.panel.weights
        reads_ends = self.transport.unfinished is not None and not past_only
        found = Validation(
            self.labelled, frame, weights, self.sampling.source, self.model.onset, self.anchors
        )
        return replace(found, external=True, past_only=past_only, reads_ends=reads_ends)


def _outputs(model: PhenotypeModel, transport: Transport, panel: Panel, past_only: bool) -> Floats:
    outputs = blind_outputs(model, None if past_only else transport.time_alone, panel)
    if past_only:
        outputs[:2], outputs[2] = transport.past_only().predict(panel, model.scores(panel)), np.nan
    return outputs
