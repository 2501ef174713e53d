import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import decursus as dc
from decursus.pathways.sequences import LONGEST, SPARED, Sequences, thinned

TRUTH = np.arange(450) % 3


def stays_among_visits(seed=0, visits=5.0):
    rng = np.random.default_rng(seed)
    return [
        [
            ("surgery", 0),
            ("icu", [0, 0, 4][each] + rng.poisson(0.3)),
            ("home", [5, 15, 15][each] + rng.poisson(2)),
            *(("visit", day) for day in rng.integers(-700, 700, rng.poisson(visits))),
        ]
        for each in TRUTH
    ]


def with_counts(counts, seed=0):
    rng = np.random.default_rng(seed)
    return [
        [
            *((event, rng.normal(day, 3)) for event, day in zip("ABC", (0, 40, 80), strict=True)),
            *(("drug", day) for day in rng.uniform(0, 80, int(count))),
        ]
        for count in counts
    ]


@pytest.mark.parametrize("visits", [0.2, 5])
def test_visits_at_random_hide_no_stay(visits, tmp_path):
    model = dc.PathwayClustering(3).fit(stays_among_visits(0, visits))
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.95
    assert model.summary_.endswith("no particular time: visit.")
    model.save(tmp_path / "model")
    new = dc.load(tmp_path / "model").assign(stays_among_visits(1, 20))
    assert adjusted_rand_score(TRUTH, new["cluster"]) > 0.95
    assert not new["unknown_events"].any()


def test_a_given_metric_holds_for_every_event():
    model = dc.PathwayClustering(3, metric=dc.DropDTW(5)).fit(stays_among_visits())
    assert "ignored" not in model.summary_


def test_one_treatment_at_any_time_is_counted():
    cohort = with_counts(TRUTH == 0)
    model = dc.PathwayClustering(2).fit(cohort)
    assert adjusted_rand_score(TRUTH == 0, model.labels_) == 1
    assert model.predict(cohort).tolist() == model.labels_.tolist()


def test_counted_events_are_still_shown_in_the_averages():
    counts = np.random.default_rng(0).poisson(np.where(TRUTH, 3, 40))
    assert "drug" in dc.PathwayClustering(2).fit(with_counts(counts)).clusters_["pathway"][2]


def test_a_delay_with_a_gap_is_not_random():
    rng = np.random.default_rng(0)
    delays = rng.uniform(0, 40, len(TRUTH)) + 70 * (TRUTH == 0)
    paces = rng.lognormal(0, 0.1, len(TRUTH))
    cohort = [
        [("A", 10 * pace), ("B", 20 * pace), ("C", delay)]
        for pace, delay in zip(paces, delays, strict=True)
    ]
    assert "ignored" not in dc.PathwayClustering(2).fit(cohort).summary_


def test_random_events_serve_where_nothing_else_can_make_the_clusters():
    cohort = [
        [each for each in one if each[0] in ("surgery", "visit")] for one in stays_among_visits()
    ]
    model = dc.PathwayClustering(3).fit(cohort)
    assert model.clusters_["patients"].min() > 10
    assert "ignored" not in model.summary_
    assert dc.PathwayClustering(max_clusters=3).fit(cohort).n_clusters_ == 1


def test_thinning_keeps_the_events_that_stand_alone():
    times = np.concatenate([np.arange(9000.0), [20_000, 100.5, 200.5]])
    codes = np.concatenate([np.zeros(9001), [1, 2]])
    order = np.argsort(times)
    record = Sequences.single(3, times[order], codes[order])
    kept = thinned(record)
    assert {20_000, 100.5, 200.5} <= set(kept.times)
    assert LONGEST <= len(kept.times) <= LONGEST + SPARED + 3
    assert len(thinned(record, spared=0).times) == LONGEST


def test_one_event_decides_between_very_long_records():
    cohort = [
        [*(("dialysis", day) for day in range(6100)), *[("transplant", 50.5)] * grafted]
        for grafted in [0, 1] * 5
    ]
    model = dc.PathwayClustering(2).fit(cohort)
    assert model.labels_.tolist() == model.predict(cohort).tolist() == [1, 2] * 5
    assert ["transplant" in each for each in model.clusters_["pathway"]] == [False, True]


def test_a_code_on_one_day_in_four_is_still_random():
    rng = np.random.default_rng(0)
    cohort = [
        [*stay, *(("lab", day) for day in rng.integers(0, 100, rng.poisson(30)))]
        for stay in stays_among_visits(visits=0)
    ]
    assert dc.PathwayClustering(3).fit(cohort).summary_.endswith("no particular time: lab.")


def test_rare_codes_that_come_at_any_time_are_counted_but_not_timed():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 6
    codes = [[*rng.integers(100, 250, 10), *(15 * own + rng.integers(0, 15, 6))] for own in truth]
    cohort = [zip(map(str, each), rng.uniform(0, 365, 16), strict=True) for each in codes]
    model = dc.PathwayClustering(6).fit(cohort)
    assert not model.event_weights_["timed"].any()
    assert adjusted_rand_score(truth, model.labels_) > 0.95
