"""Each patient's features and labels per period, as flat arrays plus offsets."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, join_optional, offsets_of, owners, take_runs
from decursus.data.ids import match_ids
from decursus.data.period_rules import PeriodRules, start_of
from decursus.data.preprocessing import Preprocessing
from decursus.data.sparse_rows import RowStack, log_counts, unlog_counts
from decursus.data.values import STORED_ZERO, as_features
from decursus.errors import InputError

UNLABELLED = -1
# The optional columns of `Periods` by patient, each with its value where nothing is known.
_BY_PATIENT = {
    "origins": None,
    "weights": None,
    "rounds": 0,
    "end_known": True,
    "died": False,
    "last_missed": 0,
    "silence": None,
    "prevalent": -1,
    "onsets": None,
}


@dataclass(frozen=True, eq=False, repr=False)
class Periods:
    """One row per patient and period. Get them from `make_periods` or `read_periods`.

    Parameters
    ----------
    ids : pandas.Index
        The patients.
    offsets : array of int, shape (patients + 1,)
        Patient `p` owns rows `offsets[p]:offsets[p + 1]`, of which there is at least one.
    periods : array of int, shape (rows,)
        Each row's period number: rising within a patient, possibly with gaps, from any start.
    values : scipy.sparse.csr_array, shape (rows, features)
        Counts are held as log(1 + count). A stored NaN is a missing value.
    features : tuple of str
    labels : array of int8, shape (rows,)
        0, 1, or -1 for unlabelled.
    utilization : array of float, shape (patients,)
        log(1 + mean encounters per period).
    rules : PeriodRules
        How the periods were made, for making new patients' alike.
    origins : array, shape (patients,), optional
        The date or time at which each patient's period 0 starts, where the source had any.
    onset : bool
        Whether the labels are those of a condition that never ends.
    notes : tuple of str
        What was left out or assumed in making the periods, in words and without ids.
    weights : array of float, shape (patients,), optional
        The sampling weight, or 1 / probability, that each patient's labels came with, or NaN.
    rounds : array of int, shape (patients,), optional
        The round of review in which each patient was drawn, or 0.
    preprocessing : Preprocessing, optional
        How the source was read, and the cohort steps of its events. A saved model keeps it.
    attrition : pandas.DataFrame, optional
        That of the events from which these periods, all of them, were made.
    end_known : array of bool, shape (patients,), optional
        Whether the last period is the end of observation or of life, and not merely of events.
    died : array of bool, shape (patients,), optional
        Whether the patient died in their last period.
    silence : array of float, shape (patients,), optional
        The share of the patient's periods that have no event of any type.
    prevalent : array of int8, shape (patients,), optional
        1 if a reviewed onset precedes the first period, 0 if it does not, and -1 if unknown.
    onsets : array of float, shape (patients,), optional
        The period of a reviewed onset, which may precede the first, or NaN.
    last_missed : array of float, shape (patients,), optional
        The share of the last period that lies after a living patient's observation ended.
    new : bool
        Whether they were made by given `rules`, for a model to predict. Their records may then
        still be in progress.

    Examples
    --------
    >>> dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
    Periods(2 patients, 3 periods, 1 features, 0 patients labelled)
    """

    ids: "pd.Index[Any]"
    offsets: Ints
    periods: Ints
    values: sparse.csr_array
    features: tuple[str, ...]
    labels: NDArray[np.int8]
    utilization: Floats
    rules: PeriodRules = field(default_factory=PeriodRules)
    origins: NDArray[Any] | None = None
    onset: bool = False
    notes: tuple[str, ...] = ()
    weights: Floats | None = None
    rounds: Ints | None = None
    preprocessing: Preprocessing | None = None
    attrition: pd.DataFrame | None = None
    end_known: Bools | None = None
    died: Bools | None = None
    silence: Floats | None = None
    prevalent: NDArray[np.int8] | None = None
    onsets: Floats | None = None
    last_missed: Floats | None = None
    new: bool = False

    @classmethod
    def concat(cls, pieces: Iterable[Self]) -> Self:
        """Join the periods of different patients.

        Parameters
        ----------
        pieces : iterable of Periods
            They were made by the same rules.

        Returns
        -------
        Periods

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> dc.Periods.concat([periods.take([1]), periods.take([0])]).lengths
        array([1, 2])
        """
        every, values = [], RowStack()
        for piece in pieces:
            values.add(piece.values)
            every.append(replace(piece, values=None))
        first = every[0]
        if any((each.features, each.rules) != (first.features, first.rules) for each in every):
            raise InputError("These periods were made by different rules. Read them by the same.")
        columns = {
            name: join_optional([(getattr(piece, name), len(piece)) for piece in every], blank)
            for name, blank in _BY_PATIENT.items()
        }
        return replace(
            first,
            attrition=None,
            ids=first.ids.append([piece.ids for piece in every[1:]]),
            offsets=offsets_of(np.concatenate([piece.lengths for piece in every])),
            values=values.finish(),
            periods=np.concatenate([piece.periods for piece in every]),
            labels=np.concatenate([piece.labels for piece in every]),
            utilization=np.concatenate([piece.utilization for piece in every]),
            **columns,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"Periods({len(self):,} patients, {len(self.periods):,} periods, "
            f"{len(self.features):,} features, {self.labelled.sum():,} patients labelled)"
        )

    @property
    def lengths(self) -> Ints:
        """The number of periods of each patient."""
        return np.diff(self.offsets)

    @property
    def labelled(self) -> Bools:
        """Whether each patient has any label."""
        return np.logical_or.reduceat(self.labels != UNLABELLED, self.offsets[:-1])

    @property
    def sampling(self) -> tuple[Floats, Ints]:
        """`weights` and `rounds`, with NaN and 0 where nothing was recorded."""
        return (
            np.full(len(self), np.nan) if self.weights is None else self.weights,
            np.zeros(len(self), np.int64) if self.rounds is None else self.rounds,
        )

    def with_labels(self, labels: ArrayLike) -> Self:
        """Replace the labels.

        Parameters
        ----------
        labels : array, shape (rows,)
            0, 1, or -1 for unlabelled.

        Returns
        -------
        Periods

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> periods.with_labels([0, 1, -1]).labelled
        array([ True, False])
        """
        given = np.asarray(labels)
        if given.shape != self.periods.shape or not np.isin(given, (0, 1, UNLABELLED)).all():
            raise InputError(f"Give {len(self.periods):,} labels, each 0, 1 or {UNLABELLED}.")
        kept = np.logical_or.reduceat(given != UNLABELLED, self.offsets[:-1])
        # What a review said of the onset goes when its labels do.
        reviewed: dict[str, Any] = {
            name: np.where(kept, column, blank).astype(column.dtype)
            for name, blank in (("prevalent", -1), ("onsets", np.nan))
            if (column := getattr(self, name)) is not None
        }
        return replace(self, labels=given.astype(np.int8), **reviewed)

    def with_predictors(self, table: pd.DataFrame) -> Self:
        """Return the periods with features that are constant for a patient, such as age and sex.

        Parameters
        ----------
        table : pandas.DataFrame
            A row for each patient, indexed by id, as from `read_covariates`. Each category
            becomes a feature. Periods that were made by a model's rules get its predictors.

        Returns
        -------
        Periods
            The predictors are missing for patients whom the table lacks.

        Examples
        --------
        >>> periods = dc.read_periods({"id": [1, 2], "period": 0, "x": 3})
        >>> periods.with_predictors(pd.DataFrame({"sex": ["F", "M"]}, [1, 2])).features
        ('x', 'sex=F', 'sex=M')
        """
        added = as_features(table, self.rules.predictors)
        names = tuple(added.columns)
        if taken := sorted(set(names) & set(self.features)):
            raise InputError(f"{taken[0]!r} is a feature already. Leave it out of the predictors.")
        rows = match_ids(added.index, self.ids)
        if len(added) and (rows < 0).all():
            raise InputError("The covariates have none of the patients. Check their ids.")
        by_patient = np.vstack([added, np.full(len(names), np.nan)])[rows]
        columns = sparse.csr_array(by_patient)[owners(self.offsets)]
        return replace(
            self,
            values=sparse.hstack([self.values, columns], format="csr"),
            features=(*self.features, *names),
            rules=replace(self.rules, predictors=names),
        )

    def with_counts(self, counts: Iterable[str]) -> Self:
        """Choose which features are held as log(1 + count).

        Parameters
        ----------
        counts : iterable of str
            These features are, and no others.

        Returns
        -------
        Periods

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> periods.with_counts([]).values.data
        array([3., 3., 3.])
        """
        counts = set(counts)
        if counts.symmetric_difference(self.rules.counts).isdisjoint(self.features):
            return self
        names = pd.Index(self.features)
        were, wanted = names.isin(self.rules.counts), names.isin(counts)
        values = self.values.copy()
        unlog_counts(values, were & ~wanted)
        log_counts(values, wanted & ~were, self.features)
        return replace(self, values=values, rules=replace(self.rules, counts=tuple(names[wanted])))

    def take(self, positions: ArrayLike) -> Self:
        """Select patients.

        Parameters
        ----------
        positions : array of int or of bool

        Returns
        -------
        Periods

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> periods.take([1]).ids.tolist()
        [2]
        """
        chosen = np.asarray(positions)
        if chosen.dtype.kind != "i" or (chosen < 0).any():
            chosen = np.arange(len(self))[chosen]
        rows, offsets = take_runs(self.offsets, chosen)
        columns: dict[str, Any] = {name: getattr(self, name) for name in _BY_PATIENT}
        return replace(
            self,
            attrition=None,
            ids=self.ids[chosen],
            offsets=offsets,
            periods=self.periods[rows],
            values=self.values[rows],
            labels=self.labels[rows],
            utilization=self.utilization[chosen],
            **{name: each[chosen] for name, each in columns.items() if each is not None},
        )

    def start_times(self, ids: Any, periods: ArrayLike) -> NDArray[Any]:
        """Find when periods start.

        Parameters
        ----------
        ids, periods : arrays of one length
            A patient and a period number each. NaN gives a blank.

        Returns
        -------
        array
            The source's dates or times. A table of numbered periods has only those numbers.

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> periods.start_times([1], [1])
        array([1.])
        """
        patients = self.ids.get_indexer(pd.Index(ids))
        if (patients < 0).any():
            raise InputError(f"There is no patient {pd.Index(ids)[patients < 0][0]}.")
        numbers = pd.Series(np.asarray(periods)).to_numpy(np.float64, na_value=np.nan)
        if self.origins is None:
            return numbers
        return start_of(numbers, self.origins[patients], self.rules)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each patient and period.

        Returns
        -------
        pandas.DataFrame
            The columns `id`, `period`, `label` and `utilization`, and the features as given.

        Examples
        --------
        >>> periods = dc.read_periods(pd.DataFrame({"id": [1, 1, 2], "period": [0, 1, 0], "x": 3}))
        >>> periods.to_frame()["x"].tolist()
        [3.0, 3.0, 3.0]
        """
        keys = {
            "id": self.ids.repeat(self.lengths),
            "period": self.periods,
            "label": pd.arrays.IntegerArray(self.labels.copy(), self.labels == UNLABELLED),
            "utilization": np.expm1(self.utilization).repeat(self.lengths),
        }
        features = pd.DataFrame(self.with_counts(()).values.toarray(), columns=list(self.features))
        results = list(self.rules.values)
        features[results] = features[results].replace({0: np.nan, STORED_ZERO: 0})
        return pd.concat([pd.DataFrame(keys), features], axis=1)
