"""What a model file keeps of a clustering."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from decursus.data.events import Events
from decursus.models.settings import plain_settings
from decursus.pathways.clustering import PathwayClustering
from decursus.pathways.metric import DropDTW
from decursus.pathways.model import PathwayModel
from decursus.pathways.rules import Counts, NearestRule, Rule, ScreenedRule

WITHHELD = "withheld, as it could identify a patient"


@dataclass(frozen=True, eq=False)
class SavedPathways:
    """The rule that assigns patients, and the summaries of the clusters that are not private."""

    settings: dict[str, Any]
    given_metric: DropDTW | None
    metric: DropDTW
    model: PathwayModel
    clusters: pd.DataFrame
    pathways: pd.DataFrame
    selection: pd.DataFrame | None
    view: str
    summary: str

    @classmethod
    def of(cls, fitted: PathwayClustering) -> Self:
        """Return what is safe to keep."""
        clusters, withheld = fitted.clusters_, fitted.model_.withheld
        return cls(
            plain_settings(fitted),
            fitted.metric,
            fitted.metric_,
            fitted.model_,
            clusters.assign(pathway=clusters["pathway"].mask(withheld, WITHHELD)),
            fitted.pathways_[~fitted.pathways_.index.isin(clusters.index[withheld])],
            fitted.selection_,
            fitted.view_,
            fitted.summary_,
        )

    def estimator(self) -> PathwayClustering:
        """Return the fitted estimator, if the parts fit together."""
        model = replace(self.model, rule=_from_format_1(self.model.rule))
        self._check(model)
        loaded = PathwayClustering(**self.settings).set_params(metric=self.given_metric)
        loaded.model_, loaded.metric_ = model, self.metric
        loaded.n_clusters_, loaded.selection_ = len(self.clusters), self.selection
        loaded.clusters_, loaded.pathways_ = self.clusters, self.pathways
        loaded.view_, loaded.summary_ = self.view, self.summary
        return loaded

    def _check(self, model: PathwayModel) -> None:
        rule, count = model.rule, len(self.clusters)
        every, shapes = [model.centres.sequences], [model.withheld.shape, model.numbers.shape]
        shapes.append((len(model.centres.sequences),))
        if isinstance(rule, NearestRule):
            every.append(rule.centres)
            shapes.append((len(rule.centres),))
        else:
            assert isinstance(rule, ScreenedRule)
            every += [lens.landmarks for lens in rule.lenses]
            shapes += [rule.intercepts.shape, *(lens.slopes.shape[1:] for lens in rule.lenses)]
            codes = list(rule.scattered)
            if rule.counts:
                shapes.append(rule.counts.slopes.shape[1:])
                codes += list(rule.counts.codes)
            if not set(codes) <= set(range(len(model.types))):
                raise ValueError("its parts differ in their event types")
        if set(shapes) != {(count,)} or sorted(model.numbers) != list(range(1, count + 1)):
            raise ValueError("its parts differ in their clusters")
        if {len(set(model.types)), *(each.n_types for each in every)} != {len(model.types)}:
            raise ValueError("its parts differ in their event types")
        for each in every:
            _ = each.compiled  # The kernels check the offsets, codes and times.
        # With an infinite drop cost, only a patient near a centre can be assigned at all.
        if np.isfinite(self.metric.drop_cost):
            patient = Events.from_sequences([[(name, 0) for name in model.types[:3]]])
            if not np.isfinite(model.assign(patient, 1)["clarity"]).all():
                raise ValueError("it cannot assign a patient")


def _from_format_1(rule: Rule) -> Rule:
    """Format 1 kept counts as a lens, aligned every type, and spared no event of a long record."""
    if isinstance(rule, ScreenedRule | NearestRule):
        return rule
    aligned, counts = [], None
    for lens in rule.lenses:
        if lens.view.sees == "repeats":
            counts = Counts(lens.landmarks.codes, lens.slopes)
        else:
            aligned.append(lens)
    return ScreenedRule(tuple(aligned), rule.intercepts, counts, spared=0)
