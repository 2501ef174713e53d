"""Periods from partitions of a ready table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from decursus.data.clock import DAY
from decursus.data.labelling import apply_labels, check_known
from decursus.data.labels import Labels
from decursus.data.patterns import listed
from decursus.data.period_rules import PeriodRules
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.io.header import folded
from decursus.io.partition import Partition
from decursus.io.periods import read_periods
from decursus.partitions.event_periods import among, labelled_ids
from decursus.partitions.sample import Drawn, Quota, Reservoir
from decursus.partitions.survey import Settled, Survey

# A row weighs on the fit like this many values, however few it has.
_VALUES_PER_ROW = 50


@dataclass(frozen=True)
class TablePeriods:
    """Reads a partition's periods, less those of the patients whom the caller holds."""

    settled: Settled
    settings: dict[str, Any]
    held: "pd.Index[Any]"

    @classmethod
    def of(
        cls, survey: Survey, labels: Labels | None, needs_label: bool, settings: Mapping[str, Any]
    ) -> "TablePeriods":
        """Unless it `needs_label`, the table may lack the label column that was named."""
        given = survey.settled.reading | survey.settled.format | dict(settings)
        if not needs_label and folded(str(given.get("label"))) not in map(folded, survey.types):
            given["label"] = None
        return cls(survey.settled, given, labelled_ids(labels))

    def read(self, partition: Partition) -> Periods:
        """Return everyone's periods."""
        periods = read_periods(partition, **self.settings)
        self.settled.check_times(partition, periods.origins is not None)
        return replace(periods, ids=self.settled.ids(periods.ids))

    def like(self, rules: PeriodRules) -> "TablePeriods":
        """Return the reader that follows these rules, instead of each partition's own."""
        return replace(self, settings=self.settings | {"rules": rules})

    def __call__(self, partition: Partition) -> Periods | None:
        periods = self.read(partition)
        if (held := among(periods.ids, self.held)).any():
            periods = periods.take(~held)
        return periods if len(periods) else None


@dataclass(frozen=True)
class _Share:
    drawn: Drawn[Periods]
    kept: Periods
    patients: int
    filled: set[str]
    """The features that are not all blank."""
    has_steps: bool


def gather_table(
    survey: Survey, reader: TablePeriods, quota: Quota, labels: Labels | None, unknown_patients: str
) -> tuple[Periods, int]:
    """Return the periods to fit, and the number of unlabelled patients whom they leave out."""
    reservoir, kept, patients = Reservoir(replace(quota), Periods.concat), [], 0
    verdicts: dict[tuple[PeriodRules, bool], tuple[str, ...]] = {}
    filled: set[str] = set()
    tasks = [(partition, reservoir.quota) for partition in survey.partitions]
    for share in survey.run(partial(_share, reader), tasks, "Sampling"):
        verdicts[share.kept.rules, share.has_steps] = share.kept.notes
        filled |= share.filled
        patients += share.patients
        if agreed := len({rules for rules, _ in verdicts}) == 1:
            reservoir.add(share.drawn)
            kept += [share.kept] * bool(len(share.kept))
    notes = max(verdicts.values(), key=lambda each: len("".join(each)))
    if not agreed:
        rules = _settled(survey.name, list(verdicts), filled)
        periods, unseen = gather_table(survey, reader.like(rules), quota, None, unknown_patients)
    else:
        periods = reservoir.joined(kept)
        unseen = patients - len(periods)
    periods = replace(periods, notes=notes)
    if labels is not None:
        check_known(periods.ids, labels, unknown_patients)
        periods = apply_labels(periods, labels)
    return periods, unseen


def _share(reader: TablePeriods, task: tuple[Partition, Quota]) -> _Share:
    partition, quota = task
    periods = reader.read(partition)
    values, kept = periods.values, periods.labelled | among(periods.ids, reader.held)
    sizes = np.maximum(np.diff(values.indptr[periods.offsets]), _VALUES_PER_ROW * periods.lengths)
    blanks = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1])
    filled = {name for name, n in zip(periods.features, blanks, strict=True) if n < values.shape[0]}
    drawn = quota.draw(periods, sizes, ~kept)
    return _Share(drawn, periods.take(kept), len(periods), filled, periods.lengths.max() > 1)


def _settled(
    name: str, verdicts: Sequence[tuple[PeriodRules, bool]], filled: set[str]
) -> PeriodRules:
    """Return the rules that the whole table would have given, from those of its partitions."""
    every = [rules for rules, _ in verdicts]
    features = set.intersection(*(set(rules.features) for rules in every))
    counts = set.intersection(*(set(rules.counts) for rules in every))
    if mixed := sorted(filled - features):
        raise InputError(
            f"{name}: the column {listed(mixed)} holds numbers in some files and words in others. "
            "Correct it, or give it to --ignore (ignore= in Python)."
        )
    # Patients with one row each say nothing of a period's length.
    calendars = {(rules.unit, rules.length) for rules, steps in verdicts if steps}
    unit, length = min(calendars or {(every[0].unit, every[0].length)})
    step = math.gcd(*(round(each * DAY) for _, each in calendars))
    if any(each != unit for each, _ in calendars) or (calendars and step != round(length * DAY)):
        raise InputError(
            f"{name}: the dates are not spaced alike in all files. Give the first day of each "
            "period, or number the periods."
        )
    return replace(
        every[0],
        features=tuple(each for each in every[0].features if each in features),
        counts=tuple(each for each in every[0].features if each in counts),
        unit=unit,
        length=length,
    )
