"""How new patients' features differ from those of the cohort that a model was fitted to.

A feature's level is the mean logarithm of its recorded values, on which a change of units is a
plain shift and a few wild values count for little. Every figure is a mean over patients.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from decursus._arrays import Floats, owners
from decursus._privacy import SMALLEST_SHOWN, is_small
from decursus._wording import listed
from decursus.data.periods import Periods
from decursus.data.values import STORED_ZERO, type_columns
from decursus.errors import InputError
from decursus.phenotypes.features import Features
from decursus.phenotypes.panel import cut_by_rows
from decursus.phenotypes.training import bounded_sample, shuffled

SUMMARIES = ("cohort", "patients", "recorded", "level", "spread")
# A difference must pass this many standard errors, which chance does once in 100,000 features.
_SURE = 4.5
# In standard deviations between patients: what is worth a remark, and what no case mix explains.
_NOTABLE, _IMPOSSIBLE = 0.5, 3.0
# The least standard deviation of a level. Small counts are lumpy, so theirs is larger.
_LEAST_SPREAD, _LEAST_SPREAD_OF_COUNTS, _SMALL_COUNT = 0.08, 0.4, 5
# A feature has vanished if this many patients should have it, and under this share of them do.
_EXPECTED, _REMAINING = 20, 0.02
_LEAST_IMPORTANCE = 0.1
_ROWS_PER_BLOCK = 50_000
_CAUSES = {"units": "another unit", "coding": "another coding"}


class DriftError(InputError):
    """New data differs from the training cohort as only a change of units or coding explains."""


def feature_sums(periods: Periods, features: Features) -> pd.DataFrame:
    """Return, for each of a model's features, the cohort's size and the `_sums` over patients.

    Those of partitions add up.
    """
    blocks = (np.arange(b.start, b.stop) for b in cut_by_rows(periods.lengths, _ROWS_PER_BLOCK))
    sums = sum(_sums(features.cleaned(periods.take(block))) for block in blocks)
    names = pd.Index(features.names, name="feature")
    # A code that no event has was not recorded, but a column that a table lacks is unknown.
    absent = features.absent_from(periods) if periods.rules.source == "table" else []
    cohort = len(periods) * ~names.isin(absent)
    return pd.DataFrame(np.vstack([cohort, sums]).T, names)


def _sums(periods: Periods) -> Floats:
    """Return the sums of 1, share of periods, level and its square: shape (4, features)."""
    values = periods.values
    values.data[np.isnan(values.data) | (values.data == STORED_ZERO)] = 0
    values.eliminate_zeros()
    logged = pd.Index(periods.features).isin(periods.rules.counts).take(values.indices)
    levels = np.log(abs(np.expm1(values.data, out=values.data, where=logged)))
    # One product gives both the number of values and the sum of their logarithms.
    cells = np.ones(len(levels), np.complex128)
    cells.imag = levels
    parts = cells, values.indices, values.indptr[periods.offsets]
    by_patient = sparse.csr_array(parts, (len(periods), values.shape[1]))
    totals = sparse.eye_array(len(periods), format="csr") @ by_patient
    times, level = totals.data.real, totals.data.imag / totals.data.real
    share = times / periods.lengths[owners(totals.indptr)]
    terms = None, share, level, level**2
    return np.array([np.bincount(totals.indices, term, values.shape[1]) for term in terms])


def summarise_features(parts: Iterable[pd.DataFrame | None]) -> pd.DataFrame:
    """Return the means from `feature_sums`. They are blank where 1 to 4 patients have a feature."""
    tables = [part for part in parts if part is not None]
    cohort, patients, shares, levels, squares = np.sum([t.to_numpy() for t in tables], axis=0).T
    shown = np.where(patients >= SMALLEST_SHOWN, patients, np.nan)
    recorded = np.where(is_small(patients), np.nan, shares) / np.where(cohort, cohort, np.nan)
    columns = (
        # Rounded, so that no count tells of the 1 to 4 patients who may lack a feature.
        cohort // SMALLEST_SHOWN * SMALLEST_SHOWN,
        patients // SMALLEST_SHOWN * SMALLEST_SHOWN,
        [float(f"{share:.2g}") for share in recorded.tolist()],
        levels / shown,
        np.sqrt((squares / shown - (levels / shown) ** 2).clip(0)),
    )
    return pd.DataFrame(np.column_stack(columns), tables[0].index, list(SUMMARIES))


def sample_features(periods: Periods, features: Features, seed: int) -> pd.DataFrame:
    """Return `summarise_features` of a bounded random sample of the patients."""
    order = shuffled(periods, seed)
    sample = periods.take(bounded_sample(periods, order, order[:0]))
    return summarise_features([feature_sums(sample, features)])


@np.errstate(divide="ignore", invalid="ignore")
def drift_table(
    at_fit: pd.DataFrame, now: pd.DataFrame, importance: "pd.Series[float]", counts: Sequence[str]
) -> pd.DataFrame:
    """Compare two results of `summarise_features`, and return the table of `SAMGEP.drift`."""
    names = at_fit.index
    old, new = (dict(zip(SUMMARIES, each.to_numpy().T, strict=True)) for each in (at_fit, now))
    small_counts = names.isin(counts) & (old["level"] < np.log(_SMALL_COUNT))
    spread = old["spread"].clip(np.where(small_counts, _LEAST_SPREAD_OF_COUNTS, _LEAST_SPREAD))
    change = new["level"] - old["level"]
    noise = np.maximum(spread, new["spread"]) * np.sqrt(1 / old["patients"] + 1 / new["patients"])
    shifted = abs(change) > np.maximum(_NOTABLE * spread, _SURE * noise)
    units = abs(change) > _IMPOSSIBLE * spread + noise

    # Cohen's h. No share of a patient's periods varies more than a yes or no would.
    angle = abs(np.arcsin(np.sqrt(new["recorded"])) - np.arcsin(np.sqrt(old["recorded"]))) * 2
    chance = _SURE * np.sqrt(1 / old["cohort"] + 1 / new["cohort"])
    shifted |= angle > np.maximum(_NOTABLE, chance)
    expected = old["patients"] / old["cohort"] * new["cohort"]
    at_most = new["patients"] + (SMALLEST_SHOWN - 1) * (new["recorded"] != 0)
    vanished = (expected >= _EXPECTED) & (at_most <= _REMAINING * expected)
    absent = (new["cohort"] == 0) & new["cohort"].any()
    if vanished.any() or absent.any():
        weight = abs(importance.reindex(names, fill_value=0).to_numpy())
        types, least = type_columns(list(names))[0], _LEAST_IMPORTANCE * weight.sum()
        vanished &= np.bincount(types, weight)[types] >= least
        absent &= weight[absent].sum() >= least
    # A yes or no that is now written as 1 and 2.
    renumbered = (
        (old["spread"] < 1e-6) & (new["recorded"] == 1) & (angle > chance) & (change > 0.05)
    )
    findings = {"absent": absent, "units": units & shifted, "coding": vanished | renumbered}
    findings["shifted"] = shifted
    columns = {
        "recorded_at_fit": old["recorded"],
        "recorded_now": new["recorded"],
        "typical_at_fit": np.exp(old["level"]),
        "typical_now": np.exp(new["level"]),
        "shift": change / spread,
        "finding": np.select(list(findings.values()), list(findings), "none"),
    }
    return pd.DataFrame(columns, names)


def check_drift(drift: pd.DataFrame) -> None:
    """Refuse new data in which a feature has another unit or coding, or that lacks key ones."""
    if len(absent := drift.index[drift["finding"] == "absent"]):
        raise DriftError(
            f"The data has no column {listed(absent, quoted=True)}, which the model relies on. "
            "Name the columns as they were for the fit or, to go on without them, give "
            "--allow-drift (allow_drift=True)."
        )
    if not (refused := drift["finding"].isin(list(_CAUSES))).any():
        return
    found = drift[refused]
    row = found.iloc[0]
    change = (
        f"is typically {row['typical_now']:.3g} here, and was {row['typical_at_fit']:.3g}"
        if row["finding"] == "units"
        else f"is recorded in {np.nan_to_num(row['recorded_now']):.0%} of periods here, and was in "
        f"{row['recorded_at_fit']:.0%}"
    )
    others = f" Check {listed(found.index[1:], quoted=True)} too." if len(found) > 1 else ""
    raise DriftError(
        f"The feature {found.index[0]!r} {change} at the fit, which points to "
        f"{_CAUSES[row['finding']]}.{others} Convert the data or, if the difference is real, give "
        "--allow-drift (allow_drift=True)."
    )
