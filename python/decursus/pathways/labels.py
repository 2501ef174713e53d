"""Cluster labels, as the functions that describe clusters take them."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Ints
from decursus.data.ids import line_up
from decursus.errors import InputError

Labels: TypeAlias = "ArrayLike | pd.Series[Any]"
"""A cluster for each patient: an array in the cohort's order, or a series keyed by id."""


def coded_labels(labels: Labels, ids: "pd.Index[Any]") -> "tuple[Ints, pd.Index[Any]]":
    """Return each patient's position among the sorted clusters, and those clusters."""
    if isinstance(labels, pd.Series) and not labels.index.equals(ids):
        labels = line_up(labels.to_frame(), ids).iloc[:, 0]
    values = np.asarray(labels)
    if values.shape != (len(ids),) or not len(ids):
        raise InputError(
            f"There are {values.size:,} cluster labels for {len(ids):,} patients. Give one each."
        )
    codes, clusters = pd.factorize(values, sort=True)
    if (codes < 0).any():
        raise InputError(f"Patient {ids[int(codes.argmin())]} has no cluster. Give each one.")
    return codes.astype(np.int64), pd.Index(clusters, name="cluster")
