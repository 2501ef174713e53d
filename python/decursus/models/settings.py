"""An estimator's settings, as a model file keeps them."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


def plain_settings(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the settings that are words or numbers, with None for any other.

    The threads belong to the machine, and would make one fit's files differ.
    """
    return {
        name: value if isinstance(value, str | Real | np.bool_) else None
        for name, value in estimator.get_params(deep=False).items()
        if name != "n_jobs"
    }
