"""A fit's checked settings, and all that fits the model again: cross-validation and bootstrap."""

import zlib
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats, take_runs
from decursus._parallel import Jobs, is_cluster, run_tasks
from decursus.data.code_matching import Patterns
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.anchor import anchor_columns, silver_panel
from decursus.phenotypes.default import DefaultMethod
from decursus.phenotypes.embeddings import learn_embeddings, match_embeddings
from decursus.phenotypes.model import PhenotypeModel
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.paper import PaperMethod
from decursus.phenotypes.predict import OUTPUTS
from decursus.phenotypes.training import Background, Training
from decursus.phenotypes.validation import blind_outputs, fit_time_alone, labelled_frame
from decursus.phenotypes.weighting import WEIGHTINGS

_FOLDS = 5
# Small fits are mostly Python, and threads would only queue for its lock.
_ROWS_FOR_THREADS = 10_000


@dataclass(frozen=True, eq=False)
class PhenotypeSettings:
    """The checked parameters of `SAMGEP`, which describes each."""

    method: str
    onset: bool
    embeddings: pd.DataFrame | None
    anchor: Patterns | None
    dimensions: int
    penalty: float | None
    r: float | None
    alpha: float | None
    weighting: str
    cv: int

    def __post_init__(self) -> None:
        def within(value: object, top: float) -> bool:
            return value is None or (isinstance(value, Real) and 0 <= float(value) <= top)

        def whole(value: object, least: int) -> bool:
            return isinstance(value, Integral) and int(value) >= least

        rules = {
            "method": (self.method in ("auto", "paper"), "'auto' or 'paper'"),
            "onset": (self.onset in (True, False), "True or False"),
            "dimensions": (whole(self.dimensions, 1), "a whole number, 1 or more"),
            "penalty": (within(self.penalty, 1e300), "0 or more"),
            "r": (within(self.r, 1), "from 0 to 1"),
            "alpha": (within(self.alpha, 1), "from 0 to 1"),
            "weighting": (self.weighting in WEIGHTINGS, "'auto', 'estimated' or 'none'"),
            "cv": (self.cv == 0 or whole(self.cv, 2), "2 folds or more, or 0 for none"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {rule}, not {getattr(self, name)!r}.")
        if self.penalty is not None and self.method != "paper":
            raise InputError("penalty belongs to method='paper'. Choose that, or leave it out.")

    def prepare(self, background: Background) -> DefaultMethod | PaperMethod:
        """Do the work that needs no labels. The result fits any labelled patients, quickly."""
        names = background.features.names
        vectors = None if self.embeddings is None else match_embeddings(self.embeddings, names)
        anchor = None if self.anchor is None else anchor_columns(background, self.anchor)
        if self.method == "auto":
            return DefaultMethod.prepare(background, vectors, anchor, self.r, self.alpha)
        if vectors is None:
            vectors = learn_embeddings(background, self.dimensions)
        # The paper fixes one feature's weight.
        first = None if anchor is None else int(anchor[background.deviations[anchor].argmax()])
        return PaperMethod(background, vectors, first, self.penalty, self.r, self.alpha)

    def without_labels(self, training: Training) -> tuple[DefaultMethod | PaperMethod, Training]:
        """Return the method, and the training data with the anchor's silver labels as its own."""
        assert self.anchor is not None
        background = training.background
        silver = silver_panel(background, anchor_columns(background, self.anchor))
        if silver is None:
            raise InputError(
                "The anchor does not set 5 patients apart from the rest, so it cannot stand in for "
                "labels. Name a code that cases have again and again, or label some patients."
            )
        method = (replace(self, anchor=None) if self.method == "auto" else self).prepare(background)
        if isinstance(method, DefaultMethod):
            method = replace(method, silver=True)
        return method, replace(training, labelled=silver)


@dataclass(frozen=True, eq=False)
class Fitting:
    """A fit's method and labelled patients, from which the model can be fitted again."""

    method: DefaultMethod | PaperMethod
    training: Training
    seed: int
    folds: list[PhenotypeModel]
    """The model fitted without each fold, if there was cross-validation."""

    def for_curves(self, n_jobs: Jobs) -> Self:
        """Return the fitting whose `folds` the corrected curves rest on.

        No label can correct the dating of periods that labels leave open. The paper's model dates
        them late and is sure of it, so the default method takes its place there.
        """
        method, folds, labelled = self.method, self.folds, self.training.labelled
        if isinstance(method, PaperMethod) and not labelled.known.all():
            anchor = None if method.anchor is None else np.array([method.anchor])
            method, folds = DefaultMethod.prepare(method.background, None, anchor, None, None), []
        folds = folds or fit_folds(method, labelled, _FOLDS, n_jobs)
        # Choosing the blend is half of a refit's work, and moves the curves very little.
        method = replace(method, alpha=float(np.mean([model.alpha for model in folds])))
        return replace(self, method=method, folds=folds)

    def bootstrap(self, count: int, n_jobs: Jobs) -> tuple[Floats, list[PhenotypeModel]]:
        """Return refits x patients of random multipliers of the weights, and the refitted models.

        The multipliers are exponential, so that no refit loses every case.
        """
        method, labelled = self.method, self.training.labelled
        multipliers = np.random.default_rng(self.seed).exponential(size=(count, len(labelled)))

        def refit(times: Floats) -> PhenotypeModel:
            weights = labelled.weights * times
            return method.fit(labelled.reweighted(weights / weights.mean()))

        jobs = _workers_for(labelled, n_jobs)
        return multipliers, list(run_tasks(refit, list(multipliers), jobs, "Refitting"))


@dataclass(frozen=True, eq=False)
class FitRecord:
    """What an estimator keeps of its fit, in place of the patients' data."""

    settings: PhenotypeSettings
    seed: int
    checksum: int
    folds: list[PhenotypeModel]

    @classmethod
    def of(cls, settings: PhenotypeSettings, fitting: Fitting) -> Self:
        return cls(settings, fitting.seed, _checksum(fitting.training), fitting.folds)

    def resume(self, periods: Periods, weights: Floats) -> Fitting | None:
        """Gather the fit's data again, if these are its periods."""
        settings, flatten = self.settings, self.settings.method == "auto"
        training = Training.gather(periods, weights, settings.onset, flatten, self.seed)
        if _checksum(training) != self.checksum:
            return None
        return Fitting(settings.prepare(training.background), training, self.seed, self.folds)


def _checksum(training: Training) -> int:
    labelled = training.labelled
    parts = labelled.labels, labelled.periods, labelled.values.data
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def _workers_for(labelled: Panel, n_jobs: Jobs) -> Jobs:
    """Return `n_jobs`, or 1 where refits to these patients are too small to gain by threads."""
    return n_jobs if is_cluster(n_jobs) or len(labelled.periods) > _ROWS_FOR_THREADS else 1


def fit_folds(
    method: DefaultMethod | PaperMethod, labelled: Panel, count: int, n_jobs: Jobs
) -> list[PhenotypeModel]:
    """Return the model that is fitted without each fold."""
    folds = labelled.folds(count)

    def fit(fold: int) -> PhenotypeModel:
        return method.fit(split_fold(labelled, folds == fold)[0])

    jobs = _workers_for(labelled, n_jobs)
    return list(run_tasks(fit, range(folds.max() + 1), jobs, "Cross-validating"))


def split_fold(labelled: Panel, held: Bools) -> tuple[Panel, Panel]:
    """Return the patients outside a fold, with weights of mean 1, and those in it."""
    rest = labelled.take(np.flatnonzero(~held))
    return rest.reweighted(rest.weights / rest.weights.mean()), labelled.take(np.flatnonzero(held))


def held_out_predictions(
    models: list[PhenotypeModel], training: Training, periods: Periods
) -> pd.DataFrame:
    """Return the labelled patients' predictions, from models that never saw their labels."""
    labelled = training.labelled
    folds = labelled.folds(len(models))
    outputs = np.empty((len(OUTPUTS) + 2, len(labelled.periods)))
    for fold, model in enumerate(models):
        rest, held = split_fold(labelled, folds == fold)
        rows = (folds == fold)[labelled.owners]
        outputs[:, rows] = blind_outputs(model, fit_time_alone(model, rest), held)
    order = np.argsort(training.positions)
    rows, _ = take_runs(labelled.offsets, order)
    frame = labelled_frame(periods.take(training.positions[order]), outputs[:, rows])
    frame.insert(6, "fold", folds[labelled.owners][rows] + 1)
    return frame
