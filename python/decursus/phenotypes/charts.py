"""Accuracy over patients: how a method's cases and onsets agree with the reviewed charts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from decursus._arrays import Bools, Floats, Ints, first_rows, owners
from decursus._privacy import SMALLEST_SHOWN, is_small
from decursus.data.periods import UNLABELLED, Periods

_UPPER = 0.975
_BLANK = (np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Charts:
    """What the labels say of each patient. Rows are those of the periods."""

    periods: Periods
    horizon: Ints
    """The last row that the review speaks of."""
    onset: Ints
    """The first row with the condition. It lies past the horizon for a patient who has none."""
    complete: Bools
    """Whether the labels settle if the patient had the condition by the horizon."""
    incident: Bools
    """Whether it began in a known period after the first."""

    @classmethod
    def of(cls, periods: Periods, lasting: bool) -> Self:
        """Read the labels of these patients, who all have some."""
        offsets, labels = periods.offsets, periods.labels
        rows, known = np.arange(len(labels)), labels != UNLABELLED
        horizon = np.maximum.reduceat(rows * known, offsets[:-1])
        onset = first_rows(labels == 1, offsets)
        case = onset <= horizon
        complete = lasting | (first_rows(~known, offsets) > horizon)
        incident = complete & case & (onset > offsets[:-1]) & (labels[onset - 1] == 0)
        horizon = np.where(lasting & case, offsets[1:] - 1, horizon)
        return cls(periods, horizon, onset, complete, incident)

    def predicted_onsets(self, cumulative: Floats) -> Ints:
        """Return the rows of the onsets that `SAMGEP.patients` would give, up to the horizon."""
        ever = cumulative[self.horizon][owners(self.periods.offsets)]
        return first_rows((ever >= 0.5) & (cumulative >= ever / 2), self.periods.offsets)

    def agreement(self, onsets: Ints, weights: Floats) -> "Agreement":
        """Compare with a method that found its onsets in these rows. Weight 0 leaves one out."""
        weights = weights * self.complete
        case, found = self.onset <= self.horizon, onsets <= self.horizon
        dated = weights * (self.incident & found)
        numbers = self.periods.periods
        errors = abs(numbers.take(onsets, mode="clip") - numbers.take(self.onset, mode="clip"))
        return Agreement(
            _right_and_wrong(found, weights * case),
            _right_and_wrong(~found, weights * ~case),
            _right_and_wrong(errors <= 1, dated),
            _right_and_wrong(onsets > self.periods.offsets[:-1], dated),
            _mean_error(errors, dated),
        )


def _right_and_wrong(right: Bools, weights: Floats) -> Floats:
    return np.array([right, ~right]) @ np.column_stack([weights > 0, weights, weights**2])


@dataclass(frozen=True, eq=False)
class Agreement:
    """The patients whom a method got right and wrong, in four respects.

    Each array has the shape (2, 3): for the right and the wrong, their count, weight and squared
    weight. It is NaN where it is withheld.
    """

    cases: Floats
    """Found and missed."""
    non_cases: Floats
    """Cleared and wrongly flagged."""
    close: Floats
    """Of the incident cases that were found, those dated within one period, and the rest."""
    later: Floats
    """Of the same, those dated after their first period, and the rest."""
    onset_error: tuple[float, ...]

    def measures(self) -> pd.DataFrame:
        """Return `estimate`, `low` and `high` by `metric`, or NaN for under 5 patients."""
        (hits, misses), (cleared, alarms) = self.cases, self.non_cases
        rows = {
            "sensitivity": _share(hits, misses),
            "specificity": _share(cleared, alarms),
            "ppv": _share(hits, alarms),
            "npv": _share(cleared, misses),
            "patient_f1": tuple(2 * each / (1 + each) for each in _share(hits, misses + alarms)),
            "onset_error": self.onset_error,
            "onset_within_one": _share(*self.close),
            "onset_at_start": _share(*self.later[::-1]),
        }
        table = pd.DataFrame(rows.values(), list(rows), ["estimate", "low", "high"])
        return table.rename_axis("metric")

    def bounded(self, best: bool) -> "Agreement":
        """Return the best or the worst agreement that looks alike once small counts are hidden."""
        if is_small([self.cases[:, 0].sum(), self.non_cases[:, 0].sum()]).any():
            withheld = np.full((2, 3), np.nan)
            return Agreement(withheld, withheld, withheld, withheld, _BLANK)
        cases, non_cases = (
            _at_bound(sums, best, keep_total=True) if _has_small(sums) else sums
            for sums in (self.cases, self.non_cases)
        )
        # The number who were dated could give away that of the cases who were found.
        close, later = (
            _at_bound(sums, best, keep_total=False) if _has_small(sums, self.cases) else sums
            for sums in (self.close, self.later)
        )
        return Agreement(cases, non_cases, close, later, self.onset_error)


def withheld_in(groups: Sequence[Agreement]) -> list[Agreement]:
    """Return each group's agreement without the counts of 1 to 4.

    The whole cohort's counts are shown too, so the smallest other groups are withheld with them
    until subtraction can tell no small count.
    """
    if not (shown := list(groups)):
        return shown
    hidden: dict[str, Any] = {}
    for name in "cases", "non_cases", "close", "later":
        counts = np.array([getattr(group, name)[:, 0] for group in groups])
        hide = hidden[name] = np.array(is_small(counts).any(axis=1))
        if name in ("close", "later"):
            hide |= hidden["cases"]
        for at in np.argsort(counts.sum(axis=1), kind="stable"):
            alone = np.count_nonzero(counts[hide].sum(axis=1)) == 1
            hide[at] |= alone or is_small(counts[hide].sum(axis=0)).any()
        for at in np.flatnonzero(hide):
            blank: dict[str, Any] = {name: np.full((2, 3), np.nan)}
            shown[at] = replace(shown[at], **blank)
    return shown


def _has_small(*sums: Floats) -> bool:
    return bool(is_small([each[:, 0] for each in sums]).any())


def _at_bound(sums: Floats, best: bool, keep_total: bool) -> Floats:
    """Move the counts to the ends of their bands, which are 1 to 4, 5 to 9 and so on."""
    counts = sums[:, 0]
    if counts.sum() < SMALLEST_SHOWN:
        return sums
    stated = counts // SMALLEST_SHOWN * SMALLEST_SHOWN
    stated = np.maximum(stated + (SMALLEST_SHOWN - 1) * np.array([best, not best]), 1)
    if keep_total:
        fewer = int(counts[1] < max(counts[0], SMALLEST_SHOWN))
        stated[fewer] = min(stated[fewer], counts.sum() - 1) * (counts[fewer] > 0)
        stated[1 - fewer] = counts.sum() - stated[fewer]
    return sums * (stated / counts.clip(1))[:, None]


def _share(some: Floats, others: Floats) -> tuple[float, ...]:
    """Return the weighted share of `some`, and Wilson's interval with Kish's effective size."""
    count, weight, squares = some + others
    if not np.round(count) >= SMALLEST_SHOWN:
        return _BLANK
    share, pull = some[1] / weight, ndtri(_UPPER) ** 2 * squares / weight**2
    margin = np.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4)
    ends = (share + pull / 2 + np.array([-margin, margin])) / (1 + pull)
    return tuple(np.clip([share, *ends], 0, 1))


def _mean_error(errors: Ints, weights: Floats) -> tuple[float, ...]:
    """Return a weighted mean of errors and its interval, on the log scale as they are skewed."""
    if np.count_nonzero(weights) < SMALLEST_SHOWN:
        return _BLANK
    mean, size = np.average(errors, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    if not mean:
        # The rule of three, on a rounded number that gives no count away.
        return 0, 0, 3 / max(round(size) // SMALLEST_SHOWN * SMALLEST_SHOWN, 1)
    freedom = max(size - 1, 1)
    spread = np.sqrt(np.average((errors - mean) ** 2, weights=weights) / freedom)
    factor = np.exp(stdtrit(freedom, _UPPER) * spread / mean)
    return mean, mean / factor, mean * factor
