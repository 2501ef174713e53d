"""A cohort's posterior as tables: by period, by patient and by episode, all from one pass."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs
from decursus.data.periods import Periods
from decursus.phenotypes.chain import most_likely_path
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.curves import added_up, curve_sums
from decursus.phenotypes.mixture import Mixture
from decursus.phenotypes.model import PhenotypeModel

OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")
_ONSET_QUANTILES = {"onset": 0.5, "onset_low": 0.05, "onset_high": 0.95}


class Predictions:
    """The `wanted` tables, each named after the method that returns it."""

    def __init__(
        self,
        model: PhenotypeModel,
        periods: Periods,
        wanted: Collection[str],
        use_labels: bool = True,
        n_jobs: Jobs = 1,
    ) -> None:
        def summarise(cohort: Cohort, posterior: Mixture) -> dict[str, Any]:
            return {name: _SUMMARIES[name](cohort, posterior) for name in wanted}

        self.periods, done = periods, 0
        self._blocks: list[dict[str, Any]] = []
        # Filled in place, since joining the blocks would hold the largest table twice.
        self._outputs = np.empty((len(OUTPUTS), len(periods.periods) * ("rows" in wanted)))
        for block in model.map_blocks(summarise, periods, use_labels, n_jobs):
            if columns := block.pop("rows", None):
                self._outputs[:, done : done + len(columns[0])] = columns
                done += len(columns[0])
            self._blocks.append(block)

    def rows(self, patients: slice = slice(None)) -> pd.DataFrame:
        """Return a row for each period of these consecutive patients."""
        return prediction_frame(self.periods, self._outputs, patients)

    def patients(self) -> pd.DataFrame:
        """Return a row for each patient."""
        columns = self._joined("patients")
        for name in _ONSET_QUANTILES:
            columns[name] = pd.arrays.IntegerArray(columns[name], columns["probability"] < 0.5)
        return pd.DataFrame({"id": self.periods.ids, **columns})

    def episodes(self) -> pd.DataFrame:
        """Return a row for each episode on a most likely path."""
        columns = self._joined("episodes")
        return pd.DataFrame({"id": self.periods.ids.repeat(columns.pop("counts")), **columns})

    def sums(self) -> pd.DataFrame:
        """Return the sums by period from which curves are made."""
        return added_up(block["sums"] for block in self._blocks)

    def _joined(self, table: str) -> dict[str, Any]:
        blocks = [block[table] for block in self._blocks]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def prediction_frame(
    periods: Periods, outputs: Floats, patients: slice = slice(None)
) -> pd.DataFrame:
    """Return a row for each period. `outputs` is 3 x all rows, and is not copied."""
    start, stop, _ = patients.indices(len(periods))
    offsets = periods.offsets[start : stop + 1]
    rows = slice(offsets[0], offsets[-1])
    ids = periods.ids[patients].repeat(np.diff(offsets))
    columns = {"id": ids, "period": periods.periods[rows].copy()}
    return pd.DataFrame(columns | dict(zip(OUTPUTS, outputs[:, rows], strict=True)), copy=False)


def _by_patient(cohort: Cohort, posterior: Mixture) -> dict[str, Floats | Ints]:
    starts, lasts = cohort.offsets[:-1], cohort.offsets[1:] - 1
    cumulative = posterior.cumulative_probability
    ever = cumulative[lasts]
    columns: dict[str, Floats | Ints] = {"probability": ever}
    for name, quantile in _ONSET_QUANTILES.items():
        early = cumulative < (quantile * ever)[cohort.owners]
        columns[name] = cohort.periods[starts + np.add.reduceat(early, starts, dtype=np.int64)]
    return columns | {
        "expected_episodes": posterior.expected_episodes[lasts],
        "expected_periods": np.add.reduceat(posterior.probability, starts),
        "first_period": cohort.periods[starts],
        "last_period": cohort.periods[lasts],
    }


def _by_episode(cohort: Cohort, posterior: Mixture) -> dict[str, Ints]:
    on = most_likely_path(posterior.pairs, cohort.offsets) == 1
    first = cohort.gaps == 0
    begins = on & (first | ~np.roll(on, 1))
    ends = on & np.roll(first | ~on, -1)
    counts = np.bincount(cohort.owners[begins], minlength=len(cohort))
    return {"counts": counts, "start": cohort.periods[begins], "end": cohort.periods[ends]}


_SUMMARIES: dict[str, Callable[[Cohort, Mixture], Any]] = {
    "rows": lambda _, posterior: [getattr(posterior, name) for name in OUTPUTS],
    "patients": _by_patient,
    "episodes": _by_episode,
    "sums": curve_sums,
}
