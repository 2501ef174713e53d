"""Patient weights."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Floats
from decursus.data.ids import line_up
from decursus.errors import InputError


def checked_weights(sample_weight: ArrayLike | None, ids: "pd.Index[Any]") -> Floats:
    """Return one weight per patient, from an array in their order or a series keyed by id."""
    if sample_weight is None:
        return np.ones(len(ids))
    if isinstance(sample_weight, pd.Series):
        sample_weight = line_up(sample_weight.to_frame(), ids).iloc[:, 0]
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The weights must hold a number for each patient.") from None
    if weights.shape != (len(ids),):
        raise InputError(
            f"There are {weights.size} weights for {len(ids)} patients. Give one each."
        )
    if not (usable := (weights >= 0) & (weights < 1e50)).all():
        first = int(usable.argmin())
        raise InputError(
            f"The weight of patient {ids[first]} is missing, negative or above 1e50. "
            "Give each patient a finite weight of 0 or more."
        )
    if not weights.any():
        raise InputError("Every weight is 0. Give some patients a weight above 0.")
    return weights
