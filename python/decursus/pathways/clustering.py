"""The estimator for every clustering method."""

import warnings
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import NotFittedError

from decursus._arrays import Bools, Floats, Ints
from decursus._estimator import Estimator, settings_to_save
from decursus._parallel import Jobs, one_blas_thread
from decursus._privacy import SMALLEST_SHOWN
from decursus.data.events import Events
from decursus.data.ids import checked_weights
from decursus.errors import InputError
from decursus.pathways.assign import PathwayModel
from decursus.pathways.average import Averaging
from decursus.pathways.code_families import families_in_words, in_families
from decursus.pathways.distance import DropDTW
from decursus.pathways.evidence import Evidence, find_clusters, with_subgroups
from decursus.pathways.fitting import FittedClusters, Fitting
from decursus.pathways.methods.base import check_count, checked_settings
from decursus.pathways.methods.kmeans import AverageKMeans
from decursus.pathways.methods.matrix import Medoids, Tree, for_patients
from decursus.pathways.methods.method import Method
from decursus.pathways.methods.mixture import LandmarkMixture
from decursus.pathways.methods.screening import untimed_in_words
from decursus.pathways.methods.states import StateKMeans, are_states
from decursus.pathways.saved import WITHHELD, SavedPathways
from decursus.pathways.sequences import Cohort
from decursus.pathways.summary import disclosable_steps
from decursus.pathways.wording import view_in_words
from decursus.persistence import model_file

METHODS: dict[str, type[Method]] = {
    "auto": LandmarkMixture,
    "kmeans": AverageKMeans,
    "kmedoids": Medoids,
    **dict.fromkeys(("hierarchical", "ward", "average", "complete", "single"), Tree),
}
LINEAR_METHODS = ("auto", "kmeans")
UNSAVED = (
    f"These clusters rest on what fewer than {SMALLEST_SHOWN} patients have, "
    "so their model cannot be saved."
)

_TINY = 20


@dataclass(eq=False)
class _Fit:
    """A method's clusters. Their subgroups and averages cost as much again, so wait until asked."""

    fitting: Fitting
    method: Method
    evidence: Evidence
    by_rule: bool

    @cached_property
    def described(self) -> FittedClusters:
        with one_blas_thread():
            return self.fitting.placed(with_subgroups(self.evidence, self.method), self.by_rule)

    @property
    def labels(self) -> Ints:
        fitting, labels = self.fitting, self.evidence.labelling.labels
        if self.by_rule or fitting.learned is not fitting.group:
            return np.array(self.described.patients["cluster"])
        return fitting.numbers(labels, len(self.evidence.stability))[labels][fitting.which]

    @property
    def too_small(self) -> Bools:
        return self.fitting.too_small(self.evidence)

    def is_as_good_as(self, whole: Self) -> bool:
        """Return whether this fit, of what 5 patients share, loses nothing of one of everything."""
        same_tree = self.fitting.types == whole.fitting.types or not isinstance(self.method, Tree)
        return same_tree and np.array_equal(self.labels, whole.labels) and not self.too_small.any()


class PathwayClustering(ClusterMixin, Estimator):
    """Find the typical care pathways of a cohort.

    Parameters
    ----------
    n_clusters : int or "auto"
        The number of clusters. "auto" chooses one, up to `max_clusters`.
    method : str
        "auto" needs no tuning and is linear in patients. "kmeans" and "hierarchical" are the
        paper's. "kmedoids", "ward", "average", "complete" and "single" run on the drop-DTW matrix.
    metric : DropDTW, optional
        The distance. What it leaves open is taken from the data.
    max_clusters : int
        The most clusters that "auto" tries.
    averaging : {"auto", "paper"}
        How "kmeans" averages; see `average`.
    n_init : int
        The restarts of "kmeans" and "kmedoids".
    keep_medoids : bool
        Let "kmedoids" assign new patients by its medoids. These are real patients' sequences, and
        a saved model then holds them, and the averages of `private` clusters.
    random_state : int or None
        Seeds every random choice.
    n_jobs : int or dask.distributed.Client, optional
        Threads; every core by default. No result depends on it.

    Attributes
    ----------
    labels_ : ndarray of shape (patients,)
        Each patient's cluster. Clusters count from 1, largest first.
    sample_weight_ : ndarray of shape (patients,)
        Each patient's weight, which is 1 where none was given.
    assignments_ : DataFrame
        By `id`: the `cluster`, the `distance` to its average pathway, the `subgroup` (such as
        "2a"), the `probability` of the cluster, and whether the patient is `atypical` of it.
    clarity_ : Series
        By `id`, how clearly the patient belongs, from 1 down to 0 or less between two clusters.
    pathways_ : DataFrame
        By `cluster`, the events of its average pathway; see `Average`.
    clusters_ : DataFrame
        By `cluster`: its `patients`, weighted `share`, `pathway` in words and bootstrap
        `stability`. It is `private` if its average could disclose fewer than 5 patients.
    subgroups_ : DataFrame
        By `subgroup`: its `cluster`, `patients`, `share` and `stability`.
    splits_ : DataFrame
        For each split, whether it divides "separate groups", turns on "one event" or cuts a
        "continuum".
    event_weights_ : DataFrame or None
        By `event`, its `weight` in the default method and whether it is `timed`.
    code_families_ : tuple of str
        The patterns, such as "L01X*", of the codes that the default method took as one type, since
        they play one part. It joins none in a cohort that has `groups`, a `level` or `eras`.
    view_ : str
        What set the clusters apart: "timing", "order", "both", or else "repeats",
        "durations" or "states".
    summary_ : str
        The same in a sentence, with the time scales and the events whose times were ignored.
    selection_ : DataFrame or None
        With "auto", a row for each number of clusters tried.
    choice_ : str
        With "auto", why this level was chosen.

    References
    ----------
    .. [1] Guyet, Pinson and Gesny, "Clustering of timed sequences: application to the analysis of
       care pathways", Data & Knowledge Engineering 156, 102401 (2025).

    Examples
    --------
    >>> events, _ = dc.simulate_pathways(150, noise="low")
    >>> model = dc.PathwayClustering(5).fit(events)
    >>> model.clusters_.index.tolist()
    [1, 2, 3, 4, 5]
    """

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = "auto",
        *,
        method: str = "auto",
        metric: DropDTW | None = None,
        max_clusters: int = 10,
        averaging: Averaging = "auto",
        n_init: int = 5,
        keep_medoids: bool = False,
        random_state: int | None = 0,
        n_jobs: Jobs = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.max_clusters = max_clusters
        self.averaging = averaging
        self.n_init = n_init
        self.keep_medoids = keep_medoids
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, cohort: Cohort, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster a cohort.

        Parameters
        ----------
        cohort : Events or list of lists of (event, time)
            The patients.
        y : None
            Ignored, as in scikit-learn.
        sample_weight : array-like or Series, optional
            A weight for each patient, in the cohort's order or by id.

        Returns
        -------
        PathwayClustering
            This estimator, fitted.

        Examples
        --------
        >>> cohort = [[("scan", 0), ("surgery", 9)]] * 6 + [[("scan", 0), ("chemo", 30)]] * 5
        >>> dc.PathwayClustering(2).fit(cohort).clusters_["patients"].tolist()
        [6, 5]
        """
        return self._fit(cohort, sample_weight, by_rule=False)

    def cut(self, n_clusters: int) -> Self:
        """Cut a fitted tree into another number of clusters, without refitting.

        Parameters
        ----------
        n_clusters : int
            The number of clusters.

        Returns
        -------
        PathwayClustering
            A copy with those clusters.

        Examples
        --------
        >>> cohort = [[("scan", 0), ("surgery", 9)]] * 6 + [[("scan", 0), ("chemo", 30)]] * 5
        >>> dc.PathwayClustering(2, method="ward").fit(cohort).cut(1).n_clusters_
        1
        """
        tree = self._fitted_tree()
        if not isinstance(n_clusters, Integral):
            raise InputError(f"A tree is cut into a whole number of clusters, not {n_clusters!r}.")
        check_count(n_clusters, len(tree.group))
        other = copy(self).set_params(n_clusters=n_clusters, n_jobs=self.n_jobs)
        with one_blas_thread():
            return other._keep(
                replace(self._found, evidence=find_clusters(tree, n_clusters, n_clusters))
            )

    def predict(self, cohort: Cohort) -> Ints:
        """Return the clusters of new patients.

        Parameters
        ----------
        cohort : Events or list of lists of (event, time)
            The patients.

        Returns
        -------
        ndarray of shape (patients,)
            Each one's cluster, or 0 for a patient whom the cohort rules leave out.

        Examples
        --------
        >>> cohort = [[("scan", 0), ("surgery", 9)]] * 6 + [[("scan", 0), ("chemo", 30)]] * 5
        >>> dc.PathwayClustering(2).fit(cohort).predict([[("scan", 0), ("chemo", 28)]]).tolist()
        [2]
        """
        clusters = self.assign(cohort)["cluster"]
        if isinstance(cohort, Events) and len(clusters) < len(cohort):
            clusters = clusters.reindex(cohort.ids, fill_value=0)
        return clusters.to_numpy()

    def assign(self, cohort: Cohort) -> pd.DataFrame:
        """Assign new patients, and say how well each fits.

        Raw events first go through the rules of the cohort that the model was fitted to. Events of
        types that it does not know are left out and counted.

        Parameters
        ----------
        cohort : Events or list of lists of (event, time)
            The patients.

        Returns
        -------
        DataFrame
            By `id`: the columns of `assignments_`, `clarity` and `unknown_events`. A `private`
            cluster gives no distance.

        Examples
        --------
        >>> cohort = [[("scan", 0), ("surgery", 9)]] * 6 + [[("scan", 0), ("chemo", 30)]] * 5
        >>> dc.PathwayClustering(2).fit(cohort).assign(cohort[:1])["cluster"].tolist()
        [1]
        """
        model = self.model_
        if isinstance(cohort, Events):
            events = model.preprocessing.apply(cohort)
        else:
            events = in_families(_as_events(cohort), model.families)
        with one_blas_thread():
            table = model.assign(events, self.n_jobs)
        if (unknown := table["unknown_events"]).any():
            warnings.warn(
                f"Events left out, of types new to the model: {unknown.sum():,}, "
                f"in {np.count_nonzero(unknown):,} patient(s).",
                stacklevel=2,
            )
        return table

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `load` reads. It holds no patient's id or sequence.

        Parameters
        ----------
        path : str or path
            The file.

        Examples
        --------
        >>> cohort = [[("scan", 0), ("surgery", 9)]] * 6 + [[("scan", 0), ("chemo", 30)]] * 5
        >>> dc.PathwayClustering(2).fit(cohort).save("model.decursus")
        """
        model_file.write(path, model_file.pack(to_saved(self)))

    @property
    def linkage_(self) -> Floats:
        """The tree of all patients, in SciPy's format."""
        return for_patients(self._fitted_tree().tree, self._found.fitting.which)

    @cached_property
    def model_(self) -> PathwayModel:
        """What assigns new patients. A method with no rule of its own learns one on first use."""
        fitting = self._fit_or_error.fitting
        return fitting.model(self._found.described, fitting.settings.least > 1)

    @cached_property
    def assignments_(self) -> pd.DataFrame:
        """Each patient's cluster and subgroup, and how well they fit."""
        return self._fit_or_error.described.patients.drop(columns="clarity")

    @cached_property
    def clarity_(self) -> "pd.Series[float]":
        """How clearly each patient belongs."""
        return self._fit_or_error.described.patients["clarity"]

    @cached_property
    def pathways_(self) -> pd.DataFrame:
        """The events of each cluster's average pathway."""
        return self._fit_or_error.described.pathways

    @cached_property
    def clusters_(self) -> pd.DataFrame:
        """Each cluster's size, pathway and stability."""
        return self._fit_or_error.described.clusters

    @cached_property
    def subgroups_(self) -> pd.DataFrame | None:
        """Each subgroup's cluster, size and stability."""
        return self._fit_or_error.described.subgroups

    @cached_property
    def splits_(self) -> pd.DataFrame | None:
        """What kind of split divides each cluster or subgroup from its neighbour."""
        table = self._fit_or_error.described.splits(self._found.fitting.types)
        return table if can_be_saved(self) else table.assign(event="")

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn.

        Parameters
        ----------
        **params
            The settings by name. One of the metric's is named like `metric__time_scale`.

        Returns
        -------
        PathwayClustering
            This estimator.

        Examples
        --------
        >>> dc.PathwayClustering().set_params(metric__time_scale=3).metric.time_scale
        3
        """
        nested = {f"metric__{each.name}": each.name for each in fields(DropDTW)}
        if own := {name: params.pop(key) for key, name in nested.items() if key in params}:
            params["metric"] = replace(params.get("metric", self.metric) or DropDTW(), **own)
        if unknown := [key for key in params if key.startswith("metric__")]:
            raise InputError(f"The metric has no {unknown[0]}. It has {', '.join(nested)}.")
        super().set_params(**params)
        return self

    def _fit(self, cohort: Cohort, sample_weight: ArrayLike | None, by_rule: bool) -> Self:
        settings = checked_settings(self.get_params(deep=False), METHODS)
        events = _as_events(cohort)
        if not len(events.codes):
            lacks = "events" if len(events) else "patients"
            raise InputError(f"The cohort has no {lacks}. Loosen the steps that left them out.")
        weights = checked_weights(sample_weight, events.ids)

        def attempt(least: int) -> _Fit | None:
            own = replace(settings, least=least)
            fitting = Fitting(events, weights, own, self.method in LINEAR_METHODS)
            wanted = 1 if self.n_clusters == "auto" else own.fewest
            if least > 1 and not (fitting.types and len(fitting.group) >= wanted):
                return None
            check_count(self.n_clusters, len(fitting.group))
            by_states = self.method == "auto" and are_states(fitting.learned, own)
            method = (StateKMeans if by_states else METHODS[self.method])(fitting.learned, own)
            if least > 1 and method.distinct < wanted:
                return None
            evidence = find_clusters(method, self.n_clusters, self.max_clusters)
            return _Fit(fitting, method, evidence, by_rule)

        with one_blas_thread():
            found = None if settings.keep_medoids else attempt(SMALLEST_SHOWN)
            # In a tiny cohort, what a few patients have can be all that there is to find.
            if not found or np.count_nonzero(weights) < _TINY or found.too_small.all():
                whole = attempt(1)
                assert whole is not None
                found = found if found and found.is_as_good_as(whole) else whole
        self._keep(found)
        self.sample_weight_ = weights
        return self

    def _keep(self, fit: _Fit) -> Self:
        self.labels_, fitting, evidence = fit.labels, fit.fitting, fit.evidence
        for name, each in vars(PathwayClustering).items():
            if isinstance(each, cached_property):
                self.__dict__.pop(name, None)
        self._found, self.metric_, self.code_families_ = fit, fitting.group.metric, fitting.families
        self.n_clusters_ = len(evidence.stability)
        self.selection_, self.choice_ = evidence.selection, evidence.choice
        self.event_weights_ = evidence.weights.table(fitting.types) if evidence.weights else None
        self.view_, self.summary_ = view_and_summary(self, fitting.time_unit)
        return self

    @property
    def _fit_or_error(self) -> _Fit:
        if not hasattr(self, "_found"):
            raise NotFittedError("Call fit first. A loaded model holds nothing about its patients.")
        return self._found

    def _fitted_tree(self) -> Tree:
        if not (hasattr(self, "_found") and isinstance(tree := self._found.method, Tree)):
            raise NoTreeError("There is no tree. Fit one first, as with method='hierarchical'.")
        return tree


class NoTreeError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "linkage_")` works."""


def _as_events(cohort: Cohort) -> Events:
    if isinstance(cohort, pd.DataFrame | str | PathLike):
        raise InputError("Read a table or a file with read_events first.")
    return cohort if isinstance(cohort, Events) else Events.from_sequences(cohort)


def fit_sample(
    estimator: PathwayClustering, sample: Events, sample_weight: ArrayLike | None = None
) -> tuple[PathwayModel, "pd.Index[str]"]:
    """Fit a sample. Return the model that assigns its cohort, and the names of its subgroups.

    The sample is itself assigned by that model, so that one pathway never has two clusters.
    Call `recount` once the whole cohort is assigned.
    """
    fit = estimator._fit(sample, sample_weight, by_rule=True)._found
    return fit.fitting.model(fit.described, withhold=False), fit.described.names


def recount(estimator: PathwayClustering, sizes: Floats, firsts: Ints) -> tuple[Ints, pd.DataFrame]:
    """Renumber the clusters by the `subgroup_sizes` of the whole cohort.

    Those of one size go by `firsts`, the place of each one's first patient.
    Returns each one's new number, and `subgroups_` in the order of the sizes for `renumbered`.
    """
    fit, before = estimator._found, estimator._found.described
    fit.described = fitted = before.recounted(sizes, firsts)
    estimator._keep(fit)
    return fitted.numbers[np.argsort(before.numbers)], fitted.subgroups.loc[fitted.names]


def view_and_summary(fitted: PathwayClustering, unit: str | None) -> tuple[str, str]:
    """Return `view_`, and `summary_` with its time scales in this unit."""
    evidence, fitting = fitted._found.evidence, fitted._found.fitting
    view, words = view_in_words(evidence.labelling.views, unit)
    counts = np.bincount(fitting.learned.sequences.codes, minlength=len(fitting.types))
    words += untimed_in_words(evidence.weights, fitting.types, counts)
    words += families_in_words(fitting.families)
    return view, f"{words if can_be_saved(fitted) else UNSAVED} {evidence.choice}".strip()


def can_be_saved(fitted: PathwayClustering) -> bool:
    """Return whether a fit rests on nothing that under 5 patients have, but medoids to keep."""
    settings = fitted._found.fitting.settings
    return settings.least > 1 or settings.keep_medoids


def to_saved(fitted: PathwayClustering) -> SavedPathways:
    """Return what is safe to keep of a fitted clustering."""
    settings, model, steps = settings_to_save(fitted), fitted.model_, fitted.pathways_
    clusters, subgroups, splits = fitted.clusters_, fitted.subgroups_, fitted.splits_
    # A model that was loaded has no fit, and is saved as it is.
    if hasattr(fitted, "_found") and subgroups is not None and splits is not None:
        if not can_be_saved(fitted):
            raise InputError(f"{UNSAVED} Fit it on more patients.")
        small = fitted._found.too_small[np.argsort(model.numbers)]
        if (small & model.withheld).any():
            clusters, subgroups = _without_sizes(clusters, small), _without_sizes(subgroups, small)
            unnamed = splits[["group", "nearest"]].isin(subgroups.index[small]).any(axis=1)
            splits = splits[~unnamed].reset_index(drop=True)
        steps = disclosable_steps(steps)
    return SavedPathways(
        settings,
        fitted.metric,
        fitted.metric_,
        model,
        clusters.assign(pathway=clusters["pathway"].mask(model.withheld, WITHHELD)),
        steps[~steps.index.isin(clusters.index[model.withheld])],
        fitted.selection_,
        fitted.view_,
        fitted.summary_,
        fitted.choice_,
        subgroups,
        splits,
        fitted.event_weights_,
    )


def from_saved(saved: SavedPathways) -> PathwayClustering:
    """Return the fitted estimator of a model file."""
    loaded = PathwayClustering(**saved.settings).set_params(metric=saved.given_metric)
    loaded.model_, loaded.metric_ = saved.model, saved.metric
    loaded.n_clusters_, loaded.selection_ = len(saved.clusters), saved.selection
    loaded.clusters_, loaded.pathways_ = saved.clusters, saved.pathways
    loaded.view_, loaded.summary_, loaded.choice_ = saved.view, saved.summary, saved.choice
    loaded.subgroups_, loaded.splits_ = saved.subgroups, saved.splits
    loaded.event_weights_, loaded.code_families_ = saved.event_weights, saved.model.families
    return loaded


def _without_sizes(table: pd.DataFrame, small: Bools) -> pd.DataFrame:
    """Return a table of clusters as if the small ones were empty."""
    table = table.assign(
        **{name: table[name] * ~small for name in ("patients", "share", "stability")}
    )
    return table.assign(share=table["share"] / table["share"].sum())
