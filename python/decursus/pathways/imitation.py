"""A rule for new patients, for the methods whose own rule would need real sequences."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from decursus._arrays import Ints
from decursus.pathways.embedding import Embedding, embed, linear_rule, side_by_side
from decursus.pathways.matching import Group
from decursus.pathways.roles import roles_in
from decursus.pathways.rules import ScreenedRule
from decursus.pathways.settings import Settings

_ROUNDS = 4
_FAITHFUL = 0.99


def imitate(group: Group, labels: Ints, settings: Settings) -> ScreenedRule:
    """Learn a rule that gives these labels as nearly as it can and holds nobody's sequence.

    A tree's borders are ragged in a large cohort, so rounds add landmarks until it is faithful.
    """
    if not labels.any():
        return ScreenedRule((), np.zeros(1))
    embeddings: list[Embedding] = []
    # These methods align every event.
    roles = roles_in(group, settings).aligning_all()
    for done in range(_ROUNDS):
        embeddings += embed(group, roles, replace(settings, seed=settings.seed + 10 * done), None)
        points = side_by_side(embeddings)
        # Heavy weights weaken the penalty, whose own argument differs between versions.
        weights = np.full(len(points), 10_000.0 if done else 100.0)
        # Its advice, on many classes or on iterations, is for us: the agreement is what counts.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = LogisticRegression(max_iter=1000).fit(points, labels, weights)
        if model.score(points, labels, group.patients) >= _FAITHFUL:
            break
    slopes, intercepts = model.coef_.T, model.intercept_
    if len(intercepts) == 1:
        slopes, intercepts = np.pad(slopes, ((0, 0), (1, 0))), np.pad(intercepts, (1, 0))
    return linear_rule(embeddings, roles.scattered, slopes, intercepts)
