import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import decursus as dc
from decursus import _core
from decursus.pathways import fitting
from decursus.pathways.clustering import METHODS
from decursus.pathways.sequences import listed
from reference.timelines import parse

COHORT, TRUTH = dc.simulate_pathways(300, noise="low")


def fit(cohort=COHORT, n_clusters=5, sample_weight=None, **settings):
    return dc.PathwayClustering(n_clusters, **settings).fit(cohort, sample_weight=sample_weight)


def in_different_orders(patients=200, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=patients)
    return [
        zip(
            ["ABCDEF", "ABFEDC", "DEFABC"][each],
            rng.uniform(0, 900) + rng.exponential(9, 6).cumsum(),
            strict=True,
        )
        for each in truth
    ], truth


@pytest.mark.parametrize("method", ["auto", "kmeans", "ward", "kmedoids"])
def test_planted_pathways_are_found_and_new_patients_assigned(method):
    model = fit(method=method)
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9
    assert (model.predict(COHORT) == model.labels_).mean() >= 0.98
    others, truth = dc.simulate_pathways(200, noise="low", random_state=1)
    assert adjusted_rand_score(truth, model.predict(others)) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_results_are_keyed_by_id_and_count_from_the_largest_cluster(method):
    model = fit(method=method)
    assert model.assignments_.index.equals(COHORT.ids)
    assert list(model.assignments_) == [
        "cluster",
        "distance",
        "subgroup",
        "probability",
        "atypical",
    ]
    sizes = np.bincount(model.labels_)[1:].tolist()
    assert sizes == sorted(sizes, reverse=True) == model.clusters_["patients"].tolist()
    assert len(sizes) == 5
    assert model.clarity_.between(-1, 1).all()


@pytest.mark.parametrize("method", METHODS)
def test_too_few_distinct_pathways(method):
    cohort = [parse("A0")] * 4 + [parse("B0")]
    model = fit(cohort, 2, method=method)
    assert model.labels_.tolist() == model.predict(cohort).tolist() == [1, 1, 1, 1, 2]
    assert fit(cohort, 1, method=method).labels_.tolist() == [1] * 5
    with pytest.raises(dc.InputError, match="only 2 distinct pathways"):
        fit(cohort, 3, method=method)


@pytest.mark.parametrize("method", METHODS)
def test_patients_without_events_stay_together(method):
    assert fit([[], parse("A0 B1"), [], []], 2, method=method).labels_.tolist() == [1, 2, 1, 1]
    with pytest.raises(dc.InputError, match="no events"):
        fit([[], []], "auto", method=method)


@pytest.mark.parametrize("method", METHODS)
def test_infinite_distances_are_refused_with_advice(method):
    metric = dc.DropDTW(1, math.inf, max_gap=7)
    with pytest.raises(dc.InputError, match="finite drop cost"):
        fit([parse("A0"), parse("A100"), parse("A1")], 2, method=method, metric=metric)


@pytest.mark.parametrize("method", ["auto", "kmeans", "hierarchical", "kmedoids"])
def test_the_same_bits_for_any_level_threads_row_order_and_global_seed(simd_level, method):
    shuffled = dc.read_events(COHORT.to_frame().sample(frac=1, random_state=1))
    np.random.seed(1)  # noqa: NPY002
    one = fit(shuffled, method=method, n_jobs=3)
    _core.set_simd_level("baseline")
    other = fit(method=method, n_jobs=1)
    assert one.assignments_.equals(other.assignments_)
    assert one.clarity_.tolist() == other.clarity_.tolist()
    assert one.pathways_.equals(other.pathways_)


def test_names_and_the_unit_of_time_change_nothing():
    cohort, _ = dc.simulate_pathways(400, noise="high")
    table = cohort.to_frame()
    changed = table.assign(event=table["event"].astype(str).str[::-1], time=table["time"] / 7)
    assert fit(dc.read_events(changed)).labels_.tolist() == fit(cohort).labels_.tolist()


def test_each_average_is_its_template():
    model = fit()
    standard = model.labels_[TRUTH == "standard"][0]
    steps = model.pathways_.loc[standard].drop_duplicates("step")
    assert steps["time"].tolist() == pytest.approx(
        [-42, -35, -28, -21, -12, -12, 0, 0, 2, 30, 30], abs=1
    )
    assert steps["event"].tolist()[:4] == ["consultation", "imaging", "biopsy", "tumour board"]
    assert (steps["time_q25"] <= steps["time_q75"]).all()


def test_order_is_seen_whenever_patients_start():
    cohort, truth = in_different_orders()
    model = fit(cohort, 3)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.view_ == "order"
    assert "the order of their events, at a time scale of" in model.summary_


def test_the_number_of_repeats_is_seen():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    sessions = rng.poisson(np.where(truth, 40, 12))
    model = fit([[("A", day) for day in rng.uniform(0, 99, count)] for count in sessions], 2)
    assert adjusted_rand_score(truth, model.labels_) > 0.9
    assert "often they recur" in model.summary_


def test_given_parameters_hold_in_every_view():
    metric = dc.DropDTW(time_scale=9, drop_cost=2, max_gap=20, band=5, type_weight=0.5)
    model = fit(metric=metric)
    assert {lens.view.metric for lens in model.model_.classifier.projections} == {metric}
    assert "time scale of 9 days" in model.summary_
    centre = listed(model.model_.centres.sequences.take([model.labels_[0] - 1]), model.model_.types)
    assert model.assignments_["distance"].iloc[0] == pytest.approx(
        metric.distance(COHORT[0], centre)
    )


def test_a_few_very_long_records_claim_no_cluster():
    rng = np.random.default_rng(0)
    long = [[("dialysis", day) for day in rng.uniform(-90, 900, 300)] for _ in range(4)]
    model = fit([*COHORT, *long])
    assert adjusted_rand_score(TRUTH, model.labels_[:300]) > 0.95


@pytest.mark.parametrize("method", ["auto", "kmeans", "ward", "kmedoids"])
def test_weights_decide_which_pathways_get_a_cluster(method):
    cohort = [parse(text) for text in ("A0 B9 C20", "A0 B9 D20", "A0 E30 F40")]
    metric = dc.DropDTW(3)
    assert fit(cohort, 2, method=method, metric=metric).labels_.tolist() == [1, 1, 2]
    weighted = fit(
        cohort, 2, pd.Series([0.01, 50, 50], index=[2, 1, 0]), method=method, metric=metric
    )
    assert weighted.labels_[0] != weighted.labels_[1]


def test_a_bad_weight_names_its_patient():
    with pytest.raises(dc.InputError, match="patient 2 "):
        fit(sample_weight=[1, -1, *[1] * 298])


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_a_large_cohort_is_learned_from_a_sample(method, monkeypatch):
    monkeypatch.setattr(fitting, "_LEARNED_FROM", 200)
    model = fit(method=method)
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9
    assert model.predict(COHORT).tolist() == model.labels_.tolist()


def test_the_papers_averages_mix_types():
    model = fit(method="kmeans", averaging="paper")
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.5
    assert model.pathways_["probability"].between(0.2, 0.8).any()


@pytest.mark.parametrize("method", ["ward", "hierarchical", "kmedoids"])
def test_a_matrix_that_cannot_fit_is_refused_before_it_is_made(method, monkeypatch):
    monkeypatch.setattr("decursus.pathways.distance.free_memory", lambda: 16e9)
    cohort = dc.read_events(
        pd.DataFrame({"id": range(200_000), "time": range(200_000), "event": "A"})
    )
    with pytest.raises(dc.InputError, match=r"needs \d+\.\d GB.*method 'auto'"):
        fit(cohort, method=method)


def test_a_second_fit_leaves_nothing_of_the_first():
    model = fit()
    assert len(model.clusters_) == model.assignments_["cluster"].max() == 5
    copied = pickle.loads(pickle.dumps(model.set_params(n_clusters=3).fit(COHORT.take(range(99)))))
    for each in (model, copied):
        assert len(each.clusters_) == each.subgroups_["cluster"].max() == 3
        assert each.assignments_["cluster"].tolist() == each.labels_.tolist()


def test_the_number_of_clusters_is_chosen():
    model = fit(n_clusters="auto", max_clusters=6)
    table = model.selection_.set_index("k")
    assert model.n_clusters_ == table["chosen"].idxmax() == 5
    assert table.loc[5, "stability"] > 0.9
    assert table.loc[5, "sizes"] == " ".join(map(str, model.clusters_["patients"]))
    assert model.labels_.tolist() == fit().labels_.tolist()


@pytest.mark.parametrize("method", ["auto", "ward"])
def test_random_events_show_no_real_clusters(method):
    rng = np.random.default_rng(0)
    cohort = [
        zip(rng.choice(list("ABCDEF"), 12), rng.uniform(0, 99, 12), strict=True) for _ in range(300)
    ]
    model = fit(cohort, "auto", method=method, max_clusters=4)
    assert model.n_clusters_ == 1
    assert "no real clusters" in model.summary_


@pytest.mark.parametrize("events", ["AB", "ABCD"])
def test_a_continuum_of_delays_is_called_one(events):
    kinds = []
    for seed in range(6):
        delays = np.random.default_rng(seed).lognormal(3, 0.5, (300, len(events) - 1))
        cohort = [zip(events, [0, *each.cumsum()], strict=True) for each in delays]
        kinds += [*fit(cohort, "auto", max_clusters=5).splits_["kind"]]
    # The dip is a statistical test, so chance passes it now and then.
    assert kinds.count("continuum") >= max(len(kinds) - 1, 5)


def test_rows_repeated_by_a_join_change_no_cluster():
    table = COHORT.to_frame()
    repeated = dc.read_events(pd.concat([table, *[table[table["id"] % 3 == 0]] * 3]))
    assert adjusted_rand_score(fit(repeated).labels_, fit().labels_) > 0.98


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_other_ids_change_no_cluster(method):
    cohort, _ = dc.simulate_pathways(150, noise="high")
    backwards = fit(cohort.take(np.arange(150)[::-1]), method=method).labels_[::-1]
    assert adjusted_rand_score(backwards, fit(cohort, method=method).labels_) == 1


def test_records_too_long_to_align_are_thinned_or_refused():
    cohort = [
        [(event, day) for day in range(length)] for event in "AB" for length in (20_900, 21_000)
    ]
    assert fit(cohort, 2).labels_.tolist() == [1, 1, 2, 2]
    with pytest.raises(dc.InputError, match="too long to align"):
        dc.DropDTW(1e5).align(cohort[1], cohort[1])


def test_an_average_of_many_is_not_private_for_equalling_a_short_pathway():
    cohort = [[("A", 0), (event, day)] for event in "BC" for day in range(10, 41)]
    assert not fit(cohort, 2).clusters_["private"].any()


@pytest.mark.parametrize("method", ["auto", "ward", "average", "hierarchical"])
def test_a_stray_patient_hides_no_clusters_and_is_flagged(method):
    cohort = [
        parse(f"{a}0 {b}{20 + n % 5} E{40 + n % 7}")
        for a, b in ("AB", "CD", "FG")
        for n in range(30)
    ]
    model = fit(
        [*cohort, [(e, 900 + 9 * n) for n, e in enumerate("ABCDEFG" * 4)]], "auto", method=method
    )
    assert adjusted_rand_score(np.arange(90) // 30, model.labels_[:90]) == 1
    assert model.n_clusters_ == 3
    assert model.assignments_["atypical"].tolist() == [False] * 90 + [True]


def test_a_refused_fit_leaves_the_estimator_as_it_was():
    model = fit(COHORT[:60], 3)
    before = dict(vars(model))
    with pytest.raises(dc.InputError, match="only 2 distinct"):
        model.fit([parse("A0"), parse("B0")])
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_the_metrics_parameters_can_be_set_by_name():
    model = dc.PathwayClustering().set_params(metric__time_scale=3, n_clusters=2)
    assert model.set_params(metric__band=4).metric == dc.DropDTW(3, band=4)
    with pytest.raises(dc.InputError, match="no metric__scale"):
        model.set_params(metric__scale=1)


def test_misplaced_patients_are_the_unclear_ones():
    cohort, truth = dc.simulate_pathways(600, noise="high")
    model = fit(cohort)
    right = truth == truth.groupby(model.labels_).transform(lambda each: each.mode()[0])
    assert roc_auc_score(right, model.clarity_) > 0.8


def test_the_estimator_clones_and_pickles():
    model = fit(metric=dc.DropDTW(drop_cost=1.5))
    assert clone(model).get_params() == model.get_params()
    assert pickle.loads(pickle.dumps(model)).predict(COHORT).tolist() == model.labels_.tolist()


@pytest.mark.parametrize(
    "settings",
    [{"n_clusters": 0}, {"n_clusters": 2.5}, {"method": "pam"}, {"n_init": 0}, {"n_jobs": 0}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(dc.InputError):
        fit(**settings)
