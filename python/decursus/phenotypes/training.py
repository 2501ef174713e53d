"""What a fit learns from: the labelled patients, and a bounded random sample of everyone."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats, Ints, first_rows
from decursus._privacy import is_small
from decursus.data.ids import checked_weights, id_hashes
from decursus.data.labels import as_onset
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.phenotypes.features import Features
from decursus.phenotypes.panel import ChainCovariates, Panel, States

FEWEST_PATIENTS = 5
Seed = int | np.random.Generator | np.random.RandomState | None
_SAMPLE_ROWS = 100_000
_SAMPLE_VALUES = 5_000_000


def check_periods(periods: object) -> None:
    """Refuse anything but periods of at least one patient."""
    if not isinstance(periods, Periods):
        raise InputError(
            f"SAMGEP takes Periods, not a {type(periods).__name__}. Make them with read_periods."
        )
    if not len(periods):
        raise InputError("The data has no patients. Give at least one.")


def labels_or_weights(
    periods: Periods, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> tuple[Periods, ArrayLike | None]:
    """Return the periods and weights of a fit, whose second argument may be labels or weights."""
    if y is None:
        return periods, sample_weight
    if sample_weight is None and _are_weights(y, periods):
        return periods, y
    return periods.with_labels(_as_numbers(y).fillna(UNLABELLED)), sample_weight


def _as_numbers(y: Any) -> "pd.Series[float]":
    try:
        return pd.Series(y).astype("Float64").astype(float)
    except (TypeError, ValueError):
        raise InputError("y takes one number for each period: 0, 1, or NaN for unknown.") from None


def _are_weights(y: ArrayLike, periods: Periods) -> bool:
    """Whether `fit`'s second argument is a weight for each patient. Doubt is an error."""
    given, known = _as_numbers(y), periods.labels != UNLABELLED
    if len(given) == len(known):
        # Where patients have one period each, weights equal to the labels would leave only cases.
        agrees = given.fillna(UNLABELLED).isin((0, 1, UNLABELLED)) & (
            ~known | (given == periods.labels)
        )
        if len(known) > len(periods) or agrees.all():
            return False
    if given.dropna().isin((0, 1)).all() and (given == 0).any():
        raise InputError(
            f"fit's second argument has {len(given):,} values of 0 and 1. If they are weights, "
            f"give them as sample_weight=. Labels go by period, of which there are {len(known):,}: "
            "give them to periods.with_labels."
        )
    return True


def _implied_labels(panel: Panel) -> States:
    """Return an onset phenotype's labels, with each 0 carried back and each 1 carried forward."""
    rows, starts = np.arange(len(panel.labels)), panel.offsets[:-1]
    last_off = np.maximum.reduceat(np.where(panel.labels == 0, rows, -1), starts)
    first_on = first_rows(panel.labels == 1, panel.offsets)
    labels = np.full(len(rows), UNLABELLED, np.int8)
    labels[rows <= last_off[panel.owners]] = 0
    labels[rows >= first_on[panel.owners]] = 1
    return labels


def patients_by_label(periods: Periods) -> list[int]:
    """Return how many patients have a period that is labelled 0, and how many one labelled 1."""
    starts = periods.offsets[:-1]
    return [int(np.logical_or.reduceat(periods.labels == s, starts).sum()) for s in (0, 1)]


def too_few(periods: Periods) -> bool:
    """Return whether only 1 to 4 patients are labelled 0, or 1. A fit would describe those few."""
    return bool(is_small(patients_by_label(periods)).any())


def check_enough(labelled: Periods) -> None:
    """Refuse labels that leave nothing to learn from, or nothing to validate on."""
    if not len(labelled):
        raise InputError(
            "No period is labelled. Label some patients with 0 and 1 (50 often do), or name the "
            "condition's own code with --anchor (anchor= in Python)."
        )
    with_state = patients_by_label(labelled)
    if not with_state[1]:
        raise InputError("No case is labelled: every label is 0. Label patients who have it too.")
    if not with_state[0]:
        raise InputError("Only cases are labelled: every label is 1. Label periods with 0 too.")
    if len(labelled) < FEWEST_PATIENTS:
        raise InputError(
            f"Too few patients are labelled: {len(labelled)}. "
            f"Label at least {FEWEST_PATIENTS}; 50 to 100 give a good fit."
        )
    for state, count in enumerate(with_state):
        if count < 2:
            raise InputError(
                f"Too few labels: only one patient has a period labelled {state}, so no fit can be "
                f"validated. Label more patients who have a {state}."
            )


@dataclass(frozen=True, eq=False)
class Background:
    """What a fit learns from the whole cohort without reading any label, so all folds share it."""

    onset: bool
    features: Features
    covariates: ChainCovariates
    sample: Panel
    """Random patients, labelled or not, without their labels."""
    unlabelled: Panel
    """Those of the sample who had none, weighted to stand for all unlabelled patients."""
    means: Floats
    deviations: Floats
    """Each column's standard deviation, and exactly 0 for a constant."""


@dataclass(frozen=True, eq=False)
class Training:
    """The labelled patients of a fit, and what it knows of the rest."""

    background: Background
    labelled: Panel
    """In random order, with weights of mean 1, and with the labels that an onset implies."""
    positions: Ints
    """Where each of them stands in the periods."""
    patients: int
    """The cohort's size, of which the periods may be a sample."""
    wild: tuple[str, ...]
    """The features that have values very far outside their usual range."""

    @classmethod
    def gather(
        cls,
        periods: Periods,
        sample_weight: ArrayLike | None,
        onset: bool,
        flatten: bool,
        seed: int,
        unseen: int = 0,
        needs_labels: bool = True,
    ) -> Self:
        """Draw the sample and check the labels. `unseen` patients are not among the periods."""
        if not periods.features:
            raise InputError("The data has no features. Give at least one column of codes.")
        if onset:
            as_onset(periods)
        weights = checked_weights(sample_weight, periods.ids)
        order = shuffled(periods, seed)
        order = order[weights[order] > 0]
        has_label = periods.labelled
        positions = order[has_label[order]]

        sampled = bounded_sample(periods, order, positions)
        reviewed = periods.take(positions)
        if needs_labels:
            check_enough(reviewed)
        features = Features.choose(drawn := periods.take(sampled))
        drawn, reviewed = features.cleaned(drawn), features.cleaned(reviewed)
        features = features.fitted(drawn, flatten)

        labelled = features.filled(reviewed)
        if onset:
            labelled = replace(labelled, labels=_implied_labels(labelled))
        labelled = labelled.reweighted(
            weights[positions] / (weights[positions].mean() if needs_labels else 1)
        )

        sample = features.filled(drawn)
        sample = replace(sample, labels=sample.no_labels, weights=weights[sampled])
        unlabelled = sample.take(np.flatnonzero(~has_label[sampled]))
        if len(unlabelled):
            scale = (len(order) - len(positions)) / unlabelled.weights.sum()
            unlabelled = unlabelled.reweighted(unlabelled.weights * scale)
        background = Background(
            onset,
            features,
            ChainCovariates.fit(sample),
            sample,
            unlabelled,
            *_moments(sample),
        )
        return cls(
            background, labelled, positions, len(order) + unseen, features.wild_in(drawn, reviewed)
        )


def shuffled(periods: Periods, seed: int) -> Ints:
    """Order patients by a hash of the id, so that neither row order nor labels can matter."""
    return np.argsort(id_hashes(periods.ids, seed), kind="stable")


def seed_of(random_state: Seed) -> int:
    """Return the one number from which all of a fit's random choices follow."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = int.from_bytes(random_state.bytes(8))
    if not (random_state is None or (isinstance(random_state, Integral) and random_state >= 0)):
        raise InputError(
            "random_state must be a whole number, 0 or more, or a NumPy generator, "
            f"not {random_state!r}."
        )
    return int(np.random.default_rng(random_state).integers(2**63))


def bounded_sample(periods: Periods, order: Ints, labelled: Ints) -> Ints:
    """Return a bounded number of patients from the front of the order, some labelled ones first.

    Those make sure that the codes of a rare condition occur in the sample.
    """
    lengths = periods.lengths

    def front(patients: Ints, rows: float) -> Ints:
        return patients[np.cumsum(lengths[patients]) - lengths[patients] < rows]

    values_per_row = max(periods.values.nnz / len(periods.periods), 1)
    rows = min(_SAMPLE_ROWS, _SAMPLE_VALUES / values_per_row)
    return pd.unique(np.append(front(labelled, rows / 20), front(order, rows)))


def _moments(sample: Panel) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation."""
    values = sample.values
    rows, count = values.shape
    means = np.bincount(values.indices, values.data, count) / rows
    zeros = rows - np.bincount(values.indices, minlength=count)
    squares = np.bincount(values.indices, (values.data - means[values.indices]) ** 2, count)
    deviations = np.sqrt((squares + zeros * means**2) / rows)
    return means, np.where(deviations > 1e-9 * np.abs(means), deviations, 0)
