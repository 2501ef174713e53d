"""The pass in which workers predict their partitions' periods, write them, and return sums."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from decursus.data.periods import Periods
from decursus.io.partition import Partition
from decursus.io.results import Result
from decursus.outputs.phenotypes import prediction_results
from decursus.partitions.output import Parts, as_results
from decursus.partitions.survey import Survey
from decursus.phenotypes.samgep import SAMGEP

Reader = Callable[[Partition], Periods | None]
_TABLES = ("predictions", "patients", "predicted_events")


@dataclass(frozen=True)
class _Job:
    model: SAMGEP
    tables: list[Parts]
    summarise: Callable[[Periods], Any]
    extras: Mapping[str, Callable[[Periods], pd.DataFrame]]

    def do(self, number: int, periods: Periods) -> tuple[dict[str, int], Any]:
        results = prediction_results(self.model, periods)
        results |= {f"{name}.csv": make(periods) for name, make in self.extras.items()}
        for table in self.tables:
            rows = results[f"{table.folder.stem}.csv"]
            table.write(number, [rows] if isinstance(rows, pd.DataFrame) else rows)
        sizes = len(periods), int(periods.labelled.sum()), len(periods.periods)
        counts = dict(zip(("patients", "labelled", "periods"), sizes, strict=True))
        return counts, self.summarise(periods)


def predict_all(
    model: SAMGEP,
    survey: Survey,
    reader: Reader,
    held: Periods | None,
    scratch: Path,
    summarise: Callable[[Periods], Any],
    extras: Mapping[str, Callable[[Periods], pd.DataFrame]] | None = None,
) -> tuple[dict[str, Result | None], pd.DataFrame, list[Any]]:
    """Return the tables by patient, the totals, and each partition's summary.

    `held` are the patients whom `reader` leaves out. `extras` make further tables, by name.
    """
    shipped, extras = copy(model), extras or {}
    for name in ("held_out_", "sampling_", "_record"):  # Of no use to the workers.
        setattr(shipped, name, None)
    tables = [Parts.create(scratch, name) for name in (*_TABLES, *extras)]
    job = _Job(shipped, tables, summarise, extras)
    done = survey.run(partial(_predict, reader, job), survey.numbered, "Predicting")
    shares = [share for share in done if share]
    if held is not None and len(held):
        shares.append(job.do(len(survey.partitions), held))
    totals = pd.DataFrame([counts for counts, _ in shares]).sum().to_frame().T
    return as_results(tables, totals["periods"].item()), totals, [sums for _, sums in shares]


def _predict(
    reader: Reader, job: _Job, task: tuple[int, Partition]
) -> tuple[dict[str, int], Any] | None:
    periods = reader(task[1])
    return None if periods is None else job.do(task[0], periods)
