"""Section 6 of the paper, as docs/methods-pathways.md tells it."""

import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score
from sklearn.metrics.cluster import contingency_matrix

import decursus as dc
from reference.timelines import parse

SEEDS = range(5)
DAYS = [0, 4, 5, 8, 11, 15, 18, 21]
NINE = [
    [(event, day + shift) for event, day in zip(types[:length], DAYS, strict=False)]
    for types in ("ABCDEFAB", "DEFABCDE")
    for length in (5, 8)
    for shift in (0, 5)
] + [parse("F0 C10 A20")]
ABERRANT = ["D0 E3 F5 D7 D10 E12 F15", "E2 A4 D8 C12", "D0 E3 F5 D7 D10 E12 F15 D1500"]
MISSING = ["D0 E3 F5 D7", "E2 A4 E7 D8 D10 E12", "D0 E2 E3 F5 D7 F9 A13"]


def cluster(templates, noise, n_clusters, metric, seed):
    rng = np.random.default_rng(seed)
    cohort = [
        [(event, day + rng.uniform(-noise, noise)) for event, day in template]
        for template in templates
        for _ in range(15)
    ]
    return (
        dc.PathwayClustering(n_clusters, method="hierarchical", metric=metric).fit(cohort).labels_
    )


def matched_kappa(truth, labels):
    _, order = linear_sum_assignment(contingency_matrix(labels, truth), maximize=True)
    return cohen_kappa_score(truth, order[labels - 1])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("time_scale", "least", "most"), [(3, 1, 1), (20, 0.4, 0.8)])
def test_too_wide_a_time_scale_hides_timing(time_scale, least, most, seed):
    labels = cluster(NINE, 1, 9, dc.DropDTW(time_scale, math.inf), seed)
    assert least <= matched_kappa(np.arange(9).repeat(15), labels) <= most


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("templates", "drop_cost", "expected"),
    [
        (ABERRANT, math.inf, [1, 1, 2]),
        (ABERRANT, 4, [1, 2, 1]),
        (MISSING, math.inf, [2, 1, 1]),
        (MISSING, 4, [1, 2, 1]),
    ],
)
def test_drops_forgive_aberrant_and_missing_events(templates, drop_cost, expected, seed):
    metric = dc.DropDTW(time_scale=1, drop_cost=drop_cost, type_weight=1 / 9)
    labels = cluster(map(parse, templates), 0.1, 2, metric, seed)
    assert labels.tolist() == np.repeat(expected, 15).tolist()
