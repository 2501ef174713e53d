"""What labels imply, and whether they are enough to learn from."""

import numpy as np

from decursus.data.periods import UNLABELLED
from decursus.errors import InputError
from decursus.phenotypes.cohort import Cohort, States

FEWEST_PATIENTS = 5


def implied_labels(cohort: Cohort) -> States:
    """Return an onset phenotype's labels, with each 0 carried back and each 1 carried forward."""
    rows, starts = np.arange(len(cohort.labels)), cohort.offsets[:-1]
    last_off = np.maximum.reduceat(np.where(cohort.labels == 0, rows, -1), starts)
    first_on = np.minimum.reduceat(np.where(cohort.labels == 1, rows, len(rows)), starts)
    labels = np.full(len(rows), UNLABELLED, np.int8)
    labels[rows <= last_off[cohort.owners]] = 0
    labels[rows >= first_on[cohort.owners]] = 1
    return labels


def check_enough(labelled: Cohort) -> None:
    """Refuse labels that leave nothing to learn from, or nothing to validate on."""
    if not len(labelled):
        raise InputError("No period is labelled. Label some patients with 0 and 1; 50 often do.")
    with_state = [len(np.unique(labelled.owners[labelled.labels == state])) for state in (0, 1)]
    if not with_state[1]:
        raise InputError("No case is labelled: every label is 0. Label patients who have it too.")
    if not with_state[0]:
        raise InputError("Only cases are labelled: every label is 1. Label periods with 0 too.")
    if len(labelled) < FEWEST_PATIENTS:
        raise InputError(
            f"Too few patients are labelled: {len(labelled)}. "
            f"Label at least {FEWEST_PATIENTS}; 50 to 100 give a good fit."
        )
    for state, patients in enumerate(with_state):
        if patients < 2:
            raise InputError(
                f"Too few labels: only one patient has a period labelled {state}, so no fit can be "
                f"validated. Label more patients who have a {state}."
            )
