"""Posteriors as tables: by period, by patient and by episode."""

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus.data.periods import Periods
from decursus.phenotypes.chain import most_likely_path
from decursus.phenotypes.cohort import Cohort
from decursus.phenotypes.mixture import Mixture

OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")
_ONSET_QUANTILES = {"onset": 0.5, "onset_low": 0.05, "onset_high": 0.95}


def prediction_frame(periods: Periods, outputs: Floats) -> pd.DataFrame:
    """Return a row for each period. `outputs` is 3 x rows, and is not copied."""
    columns = {"id": periods.ids.repeat(periods.lengths), "period": periods.periods.copy()}
    return pd.DataFrame(columns | dict(zip(OUTPUTS, outputs, strict=True)), copy=False)


def patient_table(cohort: Cohort, posterior: Mixture) -> pd.DataFrame:
    """Return a row for each patient of a block."""
    starts, lasts = cohort.offsets[:-1], cohort.offsets[1:] - 1
    cumulative = posterior.cumulative_probability
    ever = cumulative[lasts]
    table = pd.DataFrame({"probability": ever})
    for name, quantile in _ONSET_QUANTILES.items():
        before = np.add.reduceat(
            cumulative < quantile * ever[cohort.owners], starts, dtype=np.int64
        )
        table[name] = pd.arrays.IntegerArray(cohort.periods[starts + before], ever < 0.5)
    table["expected_episodes"] = posterior.expected_episodes[lasts]
    table["expected_periods"] = np.add.reduceat(posterior.probability, starts)
    table["first_period"], table["last_period"] = cohort.periods[starts], cohort.periods[lasts]
    return table


def episode_spans(cohort: Cohort, posterior: Mixture) -> tuple[Ints, Ints, Ints]:
    """Return the episodes on the likeliest paths: how many each patient has, starts and ends."""
    on = most_likely_path(posterior.pairs, cohort.offsets) == 1
    first = cohort.gaps == 0
    begins = on & (first | ~np.roll(on, 1))
    ends = on & np.roll(first | ~on, -1)
    counts = np.bincount(cohort.owners[begins], minlength=len(cohort))
    return counts, cohort.periods[begins], cohort.periods[ends]
