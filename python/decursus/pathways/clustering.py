"""The estimator for every clustering method."""

import warnings
from copy import copy
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs, count_threads, one_blas_thread
from decursus.data.events import Events
from decursus.data.treatment import Treatment
from decursus.data.weights import checked_weights
from decursus.errors import InputError
from decursus.pathways import linkage
from decursus.pathways.automatic import Automatic
from decursus.pathways.averages import Averaging
from decursus.pathways.conversion import Cohort
from decursus.pathways.imitation import imitate
from decursus.pathways.kmeans import AverageKMeans
from decursus.pathways.matching import Group
from decursus.pathways.metric import DropDTW
from decursus.pathways.model import PathwayModel
from decursus.pathways.pairwise import Medoids, Tree
from decursus.pathways.partition import Method, Partition, Settings
from decursus.pathways.portrait import portray
from decursus.pathways.rules import LandmarkRule, NearestRule, assign_in_blocks
from decursus.pathways.selection import choose_partition
from decursus.pathways.sequences import Sequences
from decursus.pathways.wording import view_in_words

METHODS: dict[str, type[Method]] = {
    "auto": Automatic,
    "kmeans": AverageKMeans,
    "kmedoids": Medoids,
    **dict.fromkeys(("hierarchical", "ward", "average", "complete", "single"), Tree),
}
LINEAR_METHODS = ("auto", "kmeans")
MOST_CLUSTERS = 200
# The two linear methods learn from this many distinct pathways, or events, and assign the rest.
_LEARNED_FROM = 10_000
_EVENTS_LEARNED_FROM = 600_000


class PathwayClustering(ClusterMixin, BaseEstimator):
    """Find the typical care pathways of a cohort.

    Parameters
    ----------
    n_clusters : A number, or "auto" to choose one from 2 to `max_clusters`. "auto" gives a single
        cluster where the data show no real ones.
    method : "auto" needs no tuning and is linear in patients. "kmeans" and "hierarchical" are the
        paper's. "kmedoids", "ward", "average", "complete" and "single" run on the drop-DTW matrix.
    metric : A `DropDTW`. What it leaves open is taken from the data.
    averaging : How "kmeans" averages; see `average`.
    n_init : The restarts of "kmeans" and "kmedoids".
    keep_medoids : Let "kmedoids" assign new patients by its medoids. These are real patients'
        sequences, and a saved model then holds them, and the averages of `private` clusters.
    n_jobs : Threads; every core by default. No result depends on it.

    Attributes
    ----------
    labels_ : Each patient's cluster. Clusters count from 1, largest first.
    sample_weight_ : Each patient's weight, which is 1 where none was given.
    assignments_ : By `id`, the `cluster` and the `distance` to its average pathway.
    clarity_ : By `id`, how clearly the patient belongs, from 1 down to 0 or less on a border.
    pathways_ : By `cluster`, the events of its average pathway; see `Average`.
    clusters_ : By `cluster`, its `patients`, weighted `share` and `pathway` in words, and whether
        that is `private`: of fewer than 5 patients, or one patient's own sequence, with a step
        that fewer than 5 match.
    view_ : What set the clusters apart: "timing", "order", "both", or "repeats" alone.
    summary_ : The same in a sentence, with the time scales.
    selection_ : With "auto", a row for each number of clusters tried. Otherwise None.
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
        """Cluster `Events` or a list of sequences. Weights follow their order, or their ids."""
        return self._fit(cohort, sample_weight, by_rule=False)

    def fit_sample(self, sample: Events, sample_weight: ArrayLike | None = None) -> PathwayModel:
        """Fit a sample, and return what assigns its whole cohort. Then call `recount`.

        The sample is itself assigned by that rule, so that one pathway never has two clusters.
        """
        self._fit(sample, sample_weight, by_rule=True)
        assert self._partition.rule is not None
        model, shown = self.model_, np.zeros(self.n_clusters_, dtype=bool)
        return replace(model, rule=self._partition.rule, centres=self._centres, withheld=shown)

    def _fit(self, cohort: Cohort, sample_weight: ArrayLike | None, by_rule: bool) -> Self:
        self._settings = self._checked_settings()
        events = _as_events(cohort)
        if not len(events.codes):
            lacks = "events" if len(events) else "patients"
            raise InputError(f"The cohort has no {lacks}. Loosen the steps that left them out.")
        self.sample_weight_ = weights = checked_weights(sample_weight, events.ids)
        self._ids, self._types, self._time_unit = events.ids, events.types, events.time_unit
        self._treatment = Treatment.of(events)
        self._group, self._which = Group.pooled(
            Sequences.of(events), weights, self._settings.metric
        )
        self._check_count(self.n_clusters)
        self.metric_ = self._group.metric
        self._learned = self._sample_to_learn_from()
        self.selection_ = None
        with one_blas_thread():
            method = METHODS[self.method](self._learned, self._settings)
            self._tree = method if isinstance(method, Tree) else None
            if self.n_clusters == "auto":
                partition, self.selection_ = choose_partition(
                    method, self._learned, self._settings, self.max_clusters
                )
            else:
                partition = method.partition(self.n_clusters)
            return self._keep(partition, by_rule)

    def cut(self, n_clusters: int) -> Self:
        """Return a copy with the tree cut into another number of clusters, without refitting."""
        tree = self._fitted_tree()
        if not isinstance(n_clusters, Integral):
            raise InputError(f"A tree is cut into a whole number of clusters, not {n_clusters!r}.")
        self._check_count(n_clusters)
        other = copy(self).set_params(n_clusters=n_clusters)
        other.selection_ = None
        return other._keep(tree.partition(n_clusters))

    def predict(self, cohort: Cohort) -> Ints:
        """Return each new patient's cluster, or 0 for one whom the cohort rules leave out."""
        clusters = self.assign(cohort)["cluster"]
        if isinstance(cohort, Events) and len(clusters) < len(cohort):
            clusters = clusters.reindex(cohort.ids, fill_value=0)
        return clusters.to_numpy()

    def assign(self, cohort: Cohort) -> pd.DataFrame:
        """Return, by `id`, each new patient's `cluster`, `distance`, `clarity`, `unknown_events`.

        Raw events first go through the rules of the cohort that the model was fitted to. Events of
        types that it never saw are left out and counted. A `private` cluster gives no distance.
        """
        model = self.model_
        events = model.treatment.apply(cohort) if isinstance(cohort, Events) else _as_events(cohort)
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
        """Write the model to a file that `load` reads. It holds no patient's id or sequence."""
        from decursus.models.files import save

        save(self, path)

    @property
    def linkage_(self) -> Floats:
        """The tree of all patients, in SciPy's format."""
        return linkage.for_patients(self._fitted_tree().tree, self._which)

    @cached_property
    def model_(self) -> PathwayModel:
        """What assigns new patients. A method with no rule of its own learns one on first use."""
        if not hasattr(self, "_partition"):
            raise NotFittedError("Call fit before assigning patients.")
        rule = self._partition.rule
        withheld = self.clusters_["private"].to_numpy() & (not self._settings.keep_medoids)
        if rule is None or (isinstance(rule, NearestRule) and withheld.any()):
            rule = self._imitation(self._partition)
        centres = self._centres.without(withheld)
        return PathwayModel(self._types, self._treatment, rule, self._numbers, centres, withheld)

    def _imitation(self, partition: Partition) -> LandmarkRule:
        with one_blas_thread():
            return imitate(self._learned, partition.labels, self._settings)

    def _keep(self, partition: Partition, by_rule: bool = False) -> Self:
        group, which, labels, clarity = (
            self._group,
            self._which,
            partition.labels,
            partition.clarity,
        )
        count = int(labels.max()) + 1
        if by_rule or self._learned is not group:
            partition = replace(partition, rule=partition.rule or self._imitation(partition))
            assert partition.rule is not None
            labels, clarity = assign_in_blocks(partition.rule, group.sequences, self.n_jobs)
        # Clusters of one size are numbered by their first patient.
        first = np.full(count, len(which))
        np.minimum.at(first, labels[which], np.arange(len(which)))
        ranked = np.lexsort((first, -np.bincount(labels, group.patients, count)))
        self._partition, self._numbers = partition, np.argsort(ranked) + 1
        self.__dict__.pop("model_", None)
        clusters = self._numbers[labels]
        own = partition.centres and partition.centres.take(ranked)
        self._centres, self.pathways_, self.clusters_ = portray(
            group, clusters, count, partition.shown_in, own, self._types, self._settings
        )
        distances = self._centres.distances(group.sequences, clusters, self.n_jobs)
        self.n_clusters_, self.labels_ = count, clusters[which]
        columns = {"cluster": self.labels_, "distance": distances[which]}
        self.assignments_ = pd.DataFrame(columns, index=self._ids)
        self.clarity_ = pd.Series(clarity[which], index=self._ids, name="clarity")
        self.view_, self.summary_ = view_in_words(partition.views, self._time_unit)
        if self.selection_ is not None and count == 1:
            self.summary_ += " The data show no real clusters, so all patients are in one."
        return self

    def recount(self, patients: Ints, weights: Floats) -> Ints:
        """Take the clusters' sizes in the whole cohort, and return the number that each now has."""
        ranked = np.argsort(-patients, kind="stable")
        numbers, index = np.argsort(ranked) + 1, self.clusters_.index
        counted = self.clusters_.assign(patients=patients, share=weights / weights.sum())
        self.clusters_ = counted.iloc[ranked].set_axis(index)
        renamed = self.pathways_.rename(index=dict(zip(index, numbers, strict=True)))
        self.pathways_ = renamed.sort_index(kind="stable")
        self._centres = replace(self._centres, sequences=self._centres.sequences.take(ranked))
        self._numbers, self.labels_ = numbers[self._numbers - 1], numbers[self.labels_ - 1]
        self.assignments_["cluster"] = self.labels_
        self.__dict__.pop("model_", None)
        return numbers

    def _sample_to_learn_from(self) -> Group:
        if self.method not in LINEAR_METHODS:
            return self._group
        affordable = int(_EVENTS_LEARNED_FROM / max(self._group.sequences.lengths.mean(), 1))
        size = min(_LEARNED_FROM, max(affordable, 2000))
        return self._group.sample(size, np.random.default_rng(self._settings.seed))

    def _fitted_tree(self) -> Tree:
        if (tree := getattr(self, "_tree", None)) is None:
            raise NoTreeError("There is no tree. Fit one first, as with method='hierarchical'.")
        return tree

    def _check_count(self, n_clusters: object) -> None:
        if n_clusters == "auto":
            return
        if not isinstance(n_clusters, Integral) or not 1 <= int(n_clusters) <= MOST_CLUSTERS:
            raise InputError(
                f"The number of clusters must be 'auto' or from 1 to {MOST_CLUSTERS}, "
                f"not {n_clusters!r}."
            )
        if int(n_clusters) > (distinct := len(self._group)):
            raise InputError(
                f"Cannot make {n_clusters} clusters: only {distinct} distinct "
                f"{'pathway exists' if distinct == 1 else 'pathways exist'}. "
                f"Ask for {distinct} or fewer."
            )

    def _checked_settings(self) -> Settings:
        for name, allowed in (("method", METHODS), ("averaging", ("auto", "paper"))):
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"The {name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}."
                )
        for name, least in (("n_init", 1), ("max_clusters", 2)):
            if not isinstance(getattr(self, name), Integral) or getattr(self, name) < least:
                raise InputError(f"{name} must be a whole number, {least} or more.")
        if not isinstance(self.metric, DropDTW | None):
            raise InputError(f"The metric must be a DropDTW or None, not {self.metric!r}.")
        count_threads(self.n_jobs)
        seed = int(np.random.default_rng(self.random_state).integers(2**31 - 100))
        metric = self.metric or DropDTW()
        return Settings(
            self.method, metric, self.averaging, self.n_init, self.keep_medoids, seed, self.n_jobs
        )


class NoTreeError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "linkage_")` works."""


def _as_events(cohort: Cohort) -> Events:
    if isinstance(cohort, pd.DataFrame | str | PathLike):
        raise InputError("Read a table or a file with read_events first.")
    return cohort if isinstance(cohort, Events) else Events.from_sequences(cohort)
