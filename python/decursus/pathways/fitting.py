"""From a cohort to the pathways that a method learns from, and from its clusters to everyone."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from decursus._arrays import Bools, Floats, Ints
from decursus._parallel import one_blas_thread
from decursus._privacy import SMALLEST_SHOWN
from decursus._stats import grouped_quantiles
from decursus.data.events import Events
from decursus.data.preprocessing import Preprocessing
from decursus.data.timelines import patients_per_type
from decursus.pathways.assign import (
    Centres,
    Classifier,
    LandmarkClassifier,
    NearestCentre,
    PathwayModel,
    Placement,
    known_sequences,
    scores_in_blocks,
    silhouettes,
    subgroup_names,
)
from decursus.pathways.code_families import find_families, in_families
from decursus.pathways.distance import DropDTW
from decursus.pathways.evidence import Evidence
from decursus.pathways.matching import Group
from decursus.pathways.methods.base import Settings
from decursus.pathways.methods.embedding import embed
from decursus.pathways.methods.screening import TypeWeights
from decursus.pathways.stability import sharpness, subsample
from decursus.pathways.summary import summarise_clusters
from decursus.pathways.views import scaled

# The two linear methods learn from this many distinct pathways, or events, and assign the rest.
_LEARNED_FROM = 10_000
_EVENTS_LEARNED_FROM = 600_000
_SCALED_ON = 3000
_ROUNDS = 6
_FAITHFUL = 0.99
# The score of a cluster that takes nobody.
_NEVER = -1e9
# A patient is atypical if under this share of the cluster's lower quartile of likeness to its
# average, and among its few least alike.
_UNLIKE, _FEW = 0.75, 0.05


@dataclass(frozen=True, eq=False)
class FittedClusters:
    """Clusters that are numbered from 1, largest first, and described."""

    evidence: Evidence
    numbers: Ints
    """The cluster of each label."""
    placement: Placement
    patients: pd.DataFrame
    """By id: the columns of `assignments_`, and `clarity`."""
    sizes: Floats
    """Each subgroup's patients and weight, shape (2, subgroups)."""
    centres: Centres
    pathways: pd.DataFrame
    clusters: pd.DataFrame

    @property
    def names(self) -> "pd.Index[str]":
        """The subgroups' names."""
        return subgroup_names(self.evidence.parents, self.numbers)

    @property
    def subgroups(self) -> pd.DataFrame:
        """The table `subgroups_`."""
        columns = {
            "cluster": self.numbers[self.evidence.parents],
            "patients": self.sizes[0].round().astype(np.int64),
            "share": self.sizes[1] / self.sizes[1].sum(),
            "stability": self.evidence.subgroup_stability,
        }
        return pd.DataFrame(columns, self.names).sort_values("cluster", kind="stable")

    def splits(self, types: tuple[str, ...]) -> pd.DataFrame:
        """Return the table `splits_`."""
        levels = (
            ("cluster", self.evidence.splits, self.numbers),
            ("subgroup", self.evidence.subgroup_splits, self.names),
        )
        rows = [
            (level, str(names[s.second]), str(names[s.first]), str(s.kind), types[s.code], s.dip)
            for level, splits, names in levels
            for s in sorted(splits, key=lambda split: names[split.second])
        ]
        table = pd.DataFrame(rows, columns=["level", "group", "nearest", "kind", "event", "dip"])
        return table.astype({"dip": float})

    def recounted(self, sizes: Floats, firsts: Ints) -> "FittedClusters":
        """Number the clusters by other `sizes`, and those of one size by their `firsts`."""
        own = self.numbers[self.evidence.parents] - 1
        patients, weights = (np.bincount(own, each) for each in sizes)
        ranked = np.lexsort((firsts, -patients))
        numbers, index = np.argsort(ranked) + 1, self.clusters.index
        counted = self.clusters.assign(patients=patients.astype(int), share=weights / weights.sum())
        renamed = self.pathways.rename(index=dict(zip(index, numbers, strict=True)))
        other = replace(
            self,
            numbers=numbers[self.numbers - 1],
            sizes=sizes,
            centres=replace(self.centres, sequences=self.centres.sequences.take(ranked)),
            pathways=renamed.sort_index(kind="stable"),
            clusters=counted.iloc[ranked].set_axis(index),
        )
        return replace(
            other, patients=renumbered(self.patients, self.names, other.subgroups.loc[other.names])
        )


def renumbered(patients: pd.DataFrame, old: "pd.Index[str]", new: pd.DataFrame) -> pd.DataFrame:
    """Give patients of the subgroups `old` the names and clusters of the same rows of `new`."""
    rows = old.get_indexer(pd.Index(patients["subgroup"]))
    return patients.assign(cluster=new["cluster"].to_numpy()[rows], subgroup=new.index[rows])


class Fitting:
    """A cohort's distinct pathways, as `group`, and the part of them that is `learned` from.

    They hold only the `types` that `settings.least` patients have, so that a model can name them.
    """

    def __init__(self, events: Events, weights: Floats, settings: Settings, sampled: bool) -> None:
        untuned = settings.method == "auto" and settings.least > 1
        self.families = find_families(events, weights) if untuned else ()
        events = in_families(events, self.families)
        self.ids, self.time_unit, self.settings = events.ids, events.time_unit, settings
        self.weights, self.has_events = weights, events.lengths > 0
        common = patients_per_type(events.take(weights > 0)) >= settings.least
        self.types = tuple(
            name
            for name, kept in zip(events.types, common | (settings.least == 1), strict=True)
            if kept
        )
        self.preprocessing = _naming_only(Preprocessing.of(events), self.types, events.types)
        group, self.which = Group.pooled(known_sequences(events, self.types), weights, DropDTW(1.0))
        sample, _ = subsample(group, _SCALED_ON, 0)
        self.group = self.learned = replace(
            group, metric=scaled(settings.metric, sample, settings.least)
        )
        if sampled:
            affordable = int(_EVENTS_LEARNED_FROM / max(group.sequences.lengths.mean(), 1))
            size = min(_LEARNED_FROM, max(affordable, 2000))
            self.learned, _ = subsample(self.group, size, settings.seed)

    def numbers(self, labels: Ints, count: int) -> Ints:
        """Return each label's cluster: by falling size, and then by first patient."""
        first = np.full(count, len(self.which))
        np.minimum.at(first, labels[self.which], np.arange(len(self.which)))
        sizes = np.bincount(labels, self.group.patients, count)
        return np.argsort(np.lexsort((first, -sizes))) + 1

    def placed(self, evidence: Evidence, by_rule: bool = False) -> FittedClusters:
        """Place every patient: by the classifier if only a sample was learned, or if `by_rule`."""
        group, which, n_jobs = self.group, self.which, self.settings.n_jobs
        labelling, count = evidence.labelling, len(evidence.stability)
        labels, scores, clarity = labelling.labels, labelling.scores, labelling.silhouettes
        by_rule |= self.learned is not group
        if by_rule and labelling.rule is None:
            rule, scores = self._surrogate(labels, np.ones(count, dtype=bool))
            labelling = replace(labelling, rule=rule, scores=scores)
            evidence = replace(evidence, labelling=labelling)
        factor = sharpness(scores[:, :count], evidence.votes)
        if by_rule and labelling.rule:
            scores = scores_in_blocks(labelling.rule, group.sequences, n_jobs)
            labels = scores[:, :count].argmax(axis=1)
            by_centres = isinstance(labelling.rule, NearestCentre)
            clarity = silhouettes(-scores, labels) if by_centres else None
        ranked = np.argsort(numbers := self.numbers(labels, count))
        clusters, own = numbers[labels], labelling.centres and labelling.centres.take(ranked)
        centres, pathways, overview = summarise_clusters(
            group, clusters, count, labelling.shown_in, own, self.types, self.settings
        )
        distances, likeness = centres.compared(group.sequences, clusters, n_jobs)
        quartile, few = grouped_quantiles(labels, count, likeness, group.weights, (0.25, _FEW))
        # In a small cluster that percentile is the least alike patient's own.
        few[np.bincount(labels, group.patients, count) * _FEW < 2] = 1
        limits = np.nan_to_num(np.floor(100 * np.minimum(_UNLIKE * quartile, few)) / 100)
        placement = Placement(evidence.parents, factor, limits)
        columns = {"cluster": clusters, "distance": distances}
        columns |= placement.columns(scores, labels, likeness, numbers)
        columns |= {} if clarity is None else {"clarity": clarity}
        patients = pd.DataFrame({name: each[which] for name, each in columns.items()}, self.ids)
        patients.loc[(group.sequences.lengths == 0)[which] & self.has_events, "clarity"] = 0.0
        sizes = subgroup_sizes(patients, subgroup_names(evidence.parents, numbers), self.weights)
        overview["stability"] = evidence.stability[ranked]
        return FittedClusters(
            evidence, numbers, placement, patients, sizes, centres, pathways, overview
        )

    def model(self, fitted: FittedClusters, withhold: bool) -> PathwayModel:
        """Return what assigns new patients.

        To `withhold` is to leave out the averages of private clusters, and to assign nobody to a
        cluster of under 5 patients, since that would take what they have.
        """
        labelling, placement = fitted.evidence.labelling, fitted.placement
        rule, withheld = labelling.rule, fitted.clusters["private"].to_numpy() & withhold
        closed = self.too_small(fitted.evidence) & withhold
        if rule is None or (isinstance(rule, NearestCentre) and withheld.any()) or closed.any():
            rule, scores = self._surrogate(labelling.labels, ~closed)
            votes = fitted.evidence.votes * ~closed * ~closed[labelling.labels, None]
            placement = replace(placement, sharpness=sharpness(scores, votes))
        limits = placement.least_likeness * ~withheld[fitted.numbers - 1]
        centres = fitted.centres.without(withheld)
        placement = replace(placement, least_likeness=limits)
        return PathwayModel(
            self.types,
            self.preprocessing,
            rule,
            fitted.numbers,
            centres,
            withheld,
            placement,
            self.families,
        )

    def too_small(self, evidence: Evidence) -> Bools:
        """Return, by label, which clusters were learned from under 5 patients."""
        return np.bincount(evidence.labelling.labels, self.learned.weighed) < SMALLEST_SHOWN

    def _surrogate(self, labels: Ints, wanted: Bools) -> tuple[Classifier, Floats]:
        """Learn a classifier that holds nobody's sequence, and gives the `wanted` labels.

        Also returns its scores. A tree's borders are ragged, so rounds add landmarks until it is
        faithful.
        """
        members, intercepts = np.flatnonzero(wanted[labels]), np.where(wanted, 0.0, _NEVER)
        if wanted.sum() == 1:
            return LandmarkClassifier((), intercepts), np.tile(intercepts, (len(labels), 1))
        group, every = self.learned, TypeWeights.equal(len(self.types))
        space = None
        with one_blas_thread():
            for done in range(_ROUNDS):
                more = embed(
                    group, every, replace(self.settings, seed=self.settings.seed + 10 * done), 128
                )
                if space:
                    added = [
                        each for each in more.embeddings if each.projection.view.sees != "timing"
                    ]
                    more = replace(more, embeddings=space.embeddings + added)
                space, points = more, more.points[members]
                # Heavy weights weaken the penalty, whose own argument differs between versions.
                weights = np.full(len(points), 10_000.0 if done else 100.0)
                # Its advice on iterations is for us: the agreement is what counts.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    model = LogisticRegression(max_iter=1000).fit(points, labels[members], weights)
                if model.score(points, labels[members], group.patients[members]) >= _FAITHFUL:
                    break
        # With two classes, scikit-learn scores only the second.
        learned, slopes = (
            model.classes_[-len(model.coef_) :],
            np.zeros((points.shape[1], len(wanted))),
        )
        slopes[:, learned], intercepts[learned] = model.coef_.T, model.intercept_
        return more.classifier(slopes, intercepts), more.points @ slopes + intercepts


def subgroup_sizes(
    patients: pd.DataFrame, names: "pd.Index[str]", weights: Floats | None
) -> Floats:
    """Return the patients and the weight of each named subgroup, shape (2, subgroups)."""
    rows = names.get_indexer(pd.Index(patients["subgroup"]))
    return np.array([np.bincount(rows, each, len(names)) for each in (None, weights)], np.float64)


def _naming_only(
    preprocessing: Preprocessing, types: tuple[str, ...], seen: tuple[str, ...]
) -> Preprocessing:
    """Take the types that the model leaves out from the list that `min_patients` has made."""
    rules = list(preprocessing.rules)
    for at, rule in enumerate(rules):
        if rule["step"] == "drop_rare":
            # A later step may need a type that the cohort no longer has.
            renamed = {later["step"] for later in rules[at:]} & {
                "align",
                "group",
                "roll_up",
                "truncate",
            }
            gone = set(seen if renamed else rule["kept"]) - set(types)
            rules[at] = {**rule, "kept": [name for name in rule["kept"] if name not in gone]}
    return replace(preprocessing, rules=tuple(rules))
