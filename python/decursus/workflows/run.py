"""What the pipelines share: the folder in which a run works, and what it hands back."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import pandas as pd

from decursus._parallel import one_blas_thread
from decursus.data.events import Events
from decursus.data.periods import Periods
from decursus.data.summary import CohortCounts
from decursus.io.results import ResultFolder, claimed
from decursus.phenotypes.validation import Validation

Model = TypeVar("Model")

MODEL, REPORT = "model.decursus", "report.html"


@dataclass(frozen=True, eq=False)
class Run(Generic[Model]):
    """The model of a run, and its sums over the whole cohort.

    Attributes
    ----------
    model : PathwayClustering or SAMGEP
        The model that was fitted or applied.
    files : tuple of str
        The names of the results in the folder. Those by patient are only there.
    patients : int
        The size of the cohort.
    sample : Events or Periods or None
        The patients whom the model was fitted to, for plots. None for a prediction.
    totals : DataFrame
        By `cluster`, its `patients` and `share`; or the `patients`, `labelled` and `periods`.
    census : CohortCounts or None
        For events: the `attrition`, and the events and patients of each of the `types`.
    notes : tuple of str
        What was left out or assumed.
    validation : Validation or None
        A phenotype model's accuracy against the labels, if there were any.
    description : tuple of str
        The lines in which the command describes the clusters.
    """

    model: Model
    files: tuple[str, ...]
    patients: int
    sample: Events | Periods | None
    totals: pd.DataFrame
    census: CohortCounts | None
    notes: tuple[str, ...] = ()
    validation: Validation | None = None
    description: tuple[str, ...] = ()


@contextmanager
def working_in(
    out: str | os.PathLike[str], command: str, names: Sequence[str], inputs: Iterable[object]
) -> Iterator[ResultFolder]:
    """Claim the folder for a command's results, and hold BLAS back while they are made."""
    with claimed(out, command, names, inputs) as folder, one_blas_thread():
        yield folder
