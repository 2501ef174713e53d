"""How the labelled patients were chosen, as far as their labels record it."""

from dataclasses import replace

import numpy as np

from decursus._arrays import Ints
from decursus.data.labels import Labels
from decursus.data.periods import Periods

# With this many cases in a row and no 0, the blanks probably mean "no".
_TOO_MANY_CASES = 3


def with_sampling(periods: Periods, labels: Labels, patients: Ints) -> Periods:
    """Return the periods with each reviewed patient's weight and round.

    `patients` is the position in the periods of each row of the labels. A patient who was
    reviewed twice belongs to the earlier round.
    """
    if np.isnan(labels.weights).all():
        return periods
    reviewed = labels.reviewed
    first = np.full(len(periods), np.inf)
    stated = reviewed & ~np.isnan(labels.weights)
    np.minimum.at(first, patients[stated], labels.rounds[stated])
    stated &= labels.rounds == first[patients]
    weights = np.full(len(periods), np.nan)
    weights[patients[stated]] = labels.weights[stated]
    labels.refuse(
        stated & (weights[patients] != labels.weights),
        "there is more than one weight or probability for {}. Give one for each patient.",
    )
    rounds = np.where(np.isfinite(first), first, 0).astype(np.int64)
    notes = periods.notes
    skipped = (labels.rounds > 0) & ~np.isin(patients, patients[reviewed])
    if skipped.any():
        notes += (f"Charts drawn but not reviewed: {len(np.unique(patients[skipped])):,}.",)
        drawn = reviewed & (labels.rounds > 0)
        if len(np.unique(patients[drawn])) >= _TOO_MANY_CASES and (labels.states[drawn] != 0).all():
            labels.refuse(
                skipped,
                "only cases are filled in, and the label of {} is blank. Put 0 for those who "
                "never had the condition, and remove the rows of charts that were not reviewed.",
            )
    return replace(periods, weights=weights, rounds=rounds, notes=notes)
