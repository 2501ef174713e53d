import pickle
import subprocess
import sys
from copy import copy
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from decursus import SAMGEP, InputError, read_periods
from decursus.datasets.phenotypes import simulate_phenotypes
from decursus.phenotypes import default as auto
from decursus.phenotypes import fitting, training
from decursus.phenotypes import model as model_module
from decursus.phenotypes.metrics import auc

METHODS = ["auto", "paper"]
OUTPUTS = ["probability", "cumulative_probability", "expected_episodes"]
both = pytest.mark.parametrize("method", METHODS)


def simulate(patients=250, **settings):
    usual = {"n_labelled": 60, "mean_periods": 12, "n_features": 25, "n_informative": 8}
    return simulate_phenotypes(patients, **usual | settings)


@pytest.fixture(scope="module")
def cohort():
    return simulate()


@pytest.fixture(scope="module", params=METHODS)
def fitted(request, cohort):
    return SAMGEP(request.param).fit(cohort.periods)


def assert_coherent(frame):
    assert np.isfinite(frame[OUTPUTS]).all(axis=None)
    assert frame["probability"].between(0, frame["cumulative_probability"]).all()
    assert frame["cumulative_probability"].between(0, frame["expected_episodes"] + 1e-9).all()
    assert frame["cumulative_probability"].max() <= 1
    assert frame.groupby("id")[OUTPUTS[1:]].diff().min().fillna(0).min() >= 0


def test_unlabelled_patients_are_predicted_well(fitted, cohort):
    frame, hidden = fitted.predict(cohort.periods), cohort.periods.labels < 0
    assert list(frame) == ["id", "period", *OUTPUTS]
    assert_coherent(frame)
    achieved = auc(cohort.truth[hidden], frame["probability"][hidden])
    assert achieved > 0.72
    low, high, by_time = fitted.accuracy_.loc["auc", ["low", "high", "time_alone"]]
    assert by_time < low < achieved < high
    assert "target" in fitted.feature_importance_.index[:3]


@pytest.mark.parametrize("counts", [True, False])
def test_little_is_lost_where_logistic_regression_is_the_truth(counts):
    rng = np.random.default_rng(0)
    first = rng.lognormal(2, 2, 4000) * (rng.random(4000) < 0.6)
    values = rng.poisson(np.c_[first, first * rng.lognormal(0, 0.7, 4000), np.ones((4000, 10))])
    logs = np.log1p(values)
    truth = 4 * (logs[:, 0] - logs[:, 1]) - 1 > rng.logistic(size=4000)
    table = pd.DataFrame(values if counts else 10 * logs + 0.5).add_prefix("code")
    table = table.assign(id=np.arange(4000) // 10, period=np.arange(4000) % 10)
    periods = read_periods(table.assign(label=np.where(table["id"] < 100, truth, np.nan)))
    ours = SAMGEP(cv=0).fit(periods).predict(periods)["probability"]
    plain = LogisticRegression().fit(logs[:1000], truth[:1000]).decision_function(logs)
    assert auc(truth[1000:], ours[1000:]) > auc(truth[1000:], plain[1000:]) - 0.01


def test_labels_clamp_unless_ignored(fitted, cohort):
    periods = cohort.periods
    known = periods.labels >= 0
    assert (fitted.predict(periods)["probability"][known] == periods.labels[known]).all()
    blank = periods.with_labels(np.full(len(known), -1))
    assert_frame_equal(fitted.predict(periods, use_labels=False), fitted.predict(blank))


def test_the_blend_lies_between_its_parts(fitted, cohort):
    blended, supervised, semisupervised = (
        fitted.predict(cohort.periods, use_labels=False, prediction=kind)[OUTPUTS]
        for kind in ("blended", "supervised", "semisupervised")
    )
    assert not np.allclose(supervised, semisupervised)
    assert_allclose(blended, supervised + fitted.alpha_ * (semisupervised - supervised), atol=1e-12)


def test_a_folds_labels_never_change_its_predictions(fitted, cohort):
    periods, before = cohort.periods, fitted.held_out_
    inside = before["fold"] == 2
    rows = periods.ids.isin(before["id"][inside]).repeat(periods.lengths)
    flipped = periods.with_labels(np.where(rows, 1 - periods.labels, periods.labels))
    after = clone(fitted).fit(flipped).held_out_
    columns = [*OUTPUTS, "time_alone"]
    assert_frame_equal(after[inside][columns], before[inside][columns], check_exact=True)
    assert (after[~inside]["probability"] != before[~inside]["probability"]).all()


def test_order_and_threads_change_nothing(fitted, cohort, monkeypatch):
    periods = cohort.periods
    expected = fitted.predict(periods)
    monkeypatch.setattr(model_module, "ROWS_PER_BLOCK", 170)
    monkeypatch.setattr(fitting, "_ROWS_FOR_THREADS", 0)
    shuffled = periods.take(np.random.default_rng(0).permutation(len(periods)))
    other = clone(fitted).set_params(n_jobs=3).fit(shuffled)
    assert_frame_equal(other.predict(periods), expected, check_exact=True)
    assert_frame_equal(other.accuracy_, fitted.accuracy_, check_exact=True)


def test_a_patient_alone_gets_the_same_prediction(fitted, cohort):
    everyone = fitted.predict(cohort.periods)
    for patient in range(0, 250, 31):
        alone = fitted.predict(cohort.periods.take([patient]))
        among = everyone[everyone["id"] == alone["id"][0]].reset_index(drop=True)
        assert_frame_equal(alone, among, check_exact=True)


def test_two_processes_give_the_same_bytes():
    script = """
import hashlib, sys, numpy, threadpoolctl, decursus
from decursus.datasets.phenotypes import simulate_phenotypes
numpy.random.seed(int(sys.argv[1]))
threadpoolctl.threadpool_limits(int(sys.argv[1]))
periods = simulate_phenotypes(120, n_labelled=30).periods
for method in "auto", "paper":
    frame = decursus.SAMGEP(method, cv=0).fit(periods).predict(periods)
    print(hashlib.sha256(frame.to_numpy().tobytes()).hexdigest())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script, n]) for n in "12")
    assert first == second != b""


def test_features_are_matched_by_name(fitted, cohort):
    table = cohort.periods.to_frame()
    expected = fitted.predict(cohort.periods)

    def predict(frame, allow_drift=True):
        model = copy(fitted).set_params(allow_drift=allow_drift)
        return model.predict(read_periods(frame, utilization="utilization"))

    with pytest.raises(InputError, match="'target' is recorded in 0%"):
        predict(table.assign(target=0), allow_drift=False)
    assert_allclose(predict(table.iloc[:, ::-1].assign(other=3))[OUTPUTS], expected[OUTPUTS])
    with pytest.warns(UserWarning, match="lacks 1 of the model's 24 features .'target'"):
        lacking = predict(table.drop(columns="target"))
    assert_allclose(lacking[OUTPUTS], predict(table.assign(target=0))[OUTPUTS])
    with pytest.raises(InputError, match="none of the model's features"):
        predict(table.iloc[:, :4].assign(other=3))


def test_a_measurement_is_not_taken_for_a_count_in_new_data(cohort):
    table = cohort.periods.to_frame().astype({"target": float})
    table.loc[0, "target"] = 0.5
    model = SAMGEP(cv=0).fit(periods := read_periods(table))
    others = table["id"] != table["id"][0]
    assert_allclose(
        model.predict(read_periods(table[others]))[OUTPUTS], model.predict(periods)[others][OUTPUTS]
    )


def test_periods_of_another_length_are_refused(cohort):
    def lasting(days):
        rules = replace(cohort.periods.rules, source="events", length=days, unit="days")
        return replace(cohort.periods, rules=rules)

    with pytest.raises(InputError, match="last 30 days, and these 7 days"):
        SAMGEP(cv=0).fit(lasting(30)).predict(lasting(7))


def test_the_model_is_plain_and_small(fitted):
    def leaves(value):
        if is_dataclass(value):
            return [leaf for field in fields(value) for leaf in leaves(getattr(value, field.name))]
        return [value]

    for leaf in leaves(fitted.model_):
        assert leaf is None or np.asarray(leaf).dtype.kind in "bifU"
        assert max(np.shape(leaf), default=0) <= 2 * 25


@both
def test_an_onset_is_learned_from_the_last_visit_alone(method):
    periods, truth, _ = simulate(500, n_labelled=200, onset=True)
    last = np.isin(np.arange(len(truth)), periods.offsets[1:] - 1)
    hidden, errors = periods.labels < 0, []
    for given in (periods, periods.with_labels(np.where(last, periods.labels, -1))):
        frame = SAMGEP(method, onset=True, cv=0).fit(given).predict(given)
        assert_coherent(frame)
        assert_allclose(frame["probability"], frame["expected_episodes"], atol=1e-9)
        errors.append(np.mean((frame["cumulative_probability"] - truth)[hidden] ** 2))
    assert errors[1] < 1.3 * errors[0] < truth.var()


@both
def test_weights_reach_the_fit_and_its_validation(method, cohort):
    periods = cohort.periods
    ill = np.add.reduceat(cohort.truth, periods.offsets[:-1], dtype=int) > 3
    weights = np.where(ill & periods.labelled, 6.0, 1)
    plain = SAMGEP(method, r=0, alpha=0, cv=2).fit(periods)
    by_id = pd.Series(weights, periods.ids).iloc[::-1]
    weighted = clone(plain).fit(periods, by_id)
    means = [m.predict(periods, use_labels=False)["probability"].mean() for m in (plain, weighted)]
    assert means[1] > means[0] + 0.01
    assert (weighted.held_out_["probability"] - plain.held_out_["probability"]).abs().mean() > 0.01
    labels, row_weights = periods.labels[periods.labels >= 0], weights.repeat(periods.lengths)
    expected = auc(labels, weighted.held_out_["probability"], row_weights[periods.labels >= 0])
    assert weighted.accuracy_.loc["auc", "estimate"] == pytest.approx(expected)


def test_a_code_too_rare_for_a_random_sample_is_learned(monkeypatch):
    table = simulate(5000, n_labelled=20, n_features=3, n_informative=1).periods.to_frame()
    monkeypatch.setattr(training, "_SAMPLE_ROWS", 5000)
    periods = read_periods(table.assign(rare=table["label"].fillna(0)))
    assert SAMGEP(cv=0).fit(periods).feature_importance_.loc["rare", "weight"] > 0


def test_a_weight_of_zero_leaves_a_patient_out(cohort):
    periods, kept = cohort.periods, np.arange(250) % 3 > 0
    weighted = SAMGEP(cv=0).fit(periods, kept * 5.0).predict(periods)
    dropped = SAMGEP(cv=0).fit(periods.take(kept)).predict(periods)
    assert_frame_equal(weighted, dropped)


@both
def test_embeddings_and_an_anchor_are_used(method, cohort):
    plain = SAMGEP(method, cv=0).fit(cohort.periods).feature_importance_
    for setting in ({"embeddings": cohort.embeddings}, {"anchor": "code_03"}):
        importance = SAMGEP(method, cv=0, **setting).fit(cohort.periods).feature_importance_
        assert not importance.equals(plain)
    assert method == "auto" or importance.loc["code_03", "weight"] == 1


@both
@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: t.assign(constant=2, nothing=0, twin=t["target"]),
        lambda t: t.iloc[:, :5],
        lambda t: t.iloc[:, :4].assign(constant=2),
        lambda t: t.assign(target=t["target"].where(t.index % 3 > 0), blank=np.nan),
        lambda t: t.assign(period=t["period"] ** 2 - 2019),
        lambda t: t[t["period"] == 0],
        lambda t: t.assign(perfect=t["label"].fillna(0), utilization=1),
        lambda t: t.assign(huge=1e12 + t.index * 0.5, tiny=t["target"] * 1e-12),
        lambda t: t.assign(label=t["label"].where(t["period"] % 3 == 0)),
        lambda t: t[t["id"].isin(t["id"][t["label"] == 1].unique()[:5])],
    ],
    ids=[
        "singular",
        "one feature",
        "no signal",
        "missing",
        "gaps",
        "one period",
        "separable",
        "scales",
        "partial",
        "five patients",
    ],
)
def test_awkward_data_gives_coherent_results(method, spoil, cohort):
    periods = read_periods(spoil(cohort.periods.to_frame()), utilization="utilization")
    model = SAMGEP(method, cv=2).fit(periods)
    assert_coherent(model.predict(periods))
    assert_coherent(model.predict(periods, use_labels=False))
    assert_coherent(model.held_out_)


@both
@pytest.mark.parametrize("onset", [False, True])
def test_a_long_record_with_an_extreme_count(method, onset):
    table = simulate(100, onset=onset).periods.to_frame()
    long = table.sample(10_000, replace=True, random_state=0)
    long = long.assign(id=1000, period=np.arange(10_000), label=pd.NA, utilization=2.0)
    long.iloc[5000, 4] = 1_000_000
    long = long.astype({"label": table["label"].dtype})
    periods = read_periods(pd.concat([table, long]), utilization="utilization")
    assert_coherent(SAMGEP(method, onset=onset, cv=0).fit(periods).predict(periods))


def test_blanks_between_labels_stay_unknown(fitted, cohort):
    patient = cohort.periods.take([np.argmax(cohort.periods.lengths == 4)])
    probability = fitted.predict(patient.with_labels([0, -1, -1, 1]))["probability"]
    assert list(probability[[0, 3]]) == [0, 1]
    assert probability[[1, 2]].between(0, 1, "neither").all()


def test_an_onset_that_ends_names_the_patient():
    periods = simulate(onset=True).periods
    patient = np.argmax(periods.lengths == 4)
    labels = periods.labels.copy()
    labels[periods.offsets[patient] :][:4] = 1, -1, 0, -1
    periods = replace(periods, onset=False)
    model = SAMGEP(onset=True, cv=0).fit(periods)
    for call in (model.predict, model.fit):
        with pytest.raises(InputError, match=f"patient {periods.ids[patient]},"):
            call(periods.with_labels(labels))


@pytest.mark.parametrize(
    ("relabel", "message"),
    [
        (lambda labels, owner: np.full_like(labels, -1), "No period is labelled"),
        (lambda labels, owner: labels * 0, "No case is labelled"),
        (lambda labels, owner: labels * 0 + 1, "Only cases"),
        (lambda labels, owner: np.where(owner < 4, owner % 2, -1), "Too few patients.*: 4"),
        (lambda labels, owner: (owner == 0) * 1, "only one patient has a period labelled 1"),
    ],
)
def test_too_few_labels(cohort, relabel, message):
    periods = cohort.periods
    labels = relabel(cohort.truth, np.arange(250).repeat(periods.lengths))
    with pytest.raises(InputError, match=message):
        SAMGEP().fit(periods.with_labels(labels))


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "best"},
        {"r": 2},
        {"alpha": "x"},
        {"cv": 1},
        {"penalty": 1},
        {"anchor": "none"},
        {"dimensions": 0},
        {"random_state": -1},
        {"onset": "no"},
    ],
)
def test_bad_settings_are_named(cohort, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SAMGEP(**setting).fit(cohort.periods)


def test_misuse_is_explained(fitted, cohort):
    periods = cohort.periods
    with pytest.raises(NotFittedError):
        SAMGEP().predict(periods)
    with pytest.raises(InputError, match="read_periods"):
        SAMGEP().fit(periods.to_frame())
    with pytest.raises(InputError, match="prediction must be"):
        fitted.predict(periods, prediction="best")
    with pytest.raises(InputError, match="3 weights for 250 patients"):
        SAMGEP().fit(periods, [1, 2, 3])
    with pytest.raises(InputError, match="weight of patient 2 "):
        SAMGEP().fit(periods, np.where(periods.ids == 2, -1, 1))


@pytest.mark.parametrize("labelled", [False, True])
def test_one_wild_value_does_not_drown_a_measurement(labelled, cohort):
    table, hidden = cohort.periods.to_frame(), cohort.periods.labels < 0
    table["sodium"] = np.random.default_rng(0).normal(140 + 8.0 * cohort.truth, 3)
    table.loc[np.flatnonzero(hidden != labelled)[0], "sodium"] = 8421
    periods = read_periods(table)
    with pytest.warns(UserWarning, match="values of 'sodium' lie far outside"):
        model = SAMGEP(cv=0).fit(periods)
    assert auc(cohort.truth[hidden], model.predict(periods)["probability"][hidden]) > 0.95
    with pytest.raises(InputError, match=r"'sodium' has the value 1e\+300"):
        model.predict(read_periods(table.assign(sodium=table["sodium"].replace(8421, 1e300))))


def test_the_far_tail_of_a_measurement_keeps_its_signal():
    rng, (id, period) = np.random.default_rng(0), np.divmod(np.arange(5000), 5)
    ill = rng.random(len(id)) < 0.02
    troponin = rng.lognormal(np.where(ill, 7, 2), 0.7)
    table = {"id": id, "period": period, "label": np.where(id < 300, ill, np.nan), "x": troponin}
    periods = read_periods(table)
    with pytest.warns(UserWarning, match="far outside"):
        found = SAMGEP(cv=0).fit(periods).predict(periods, use_labels=False)["probability"]
    assert ((found > 0.5) != ill).sum() <= 3


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_a_generator_seeds_the_fit(kind, cohort):
    first, again, other = (
        clone(SAMGEP(cv=2, random_state=kind(seed))).fit(cohort.periods) for seed in (1, 1, 2)
    )
    assert first.held_out_.equals(again.held_out_)
    assert not first.held_out_.equals(other.held_out_)


def test_an_estimator_with_a_client_can_be_cloned_and_pickled(client, fitted, cohort):
    model = copy(fitted).set_params(n_jobs=client)
    assert clone(model).n_jobs is client
    restored = pickle.loads(pickle.dumps(model))
    assert model.n_jobs is client
    assert_frame_equal(restored.predict(cohort.periods), fitted.predict(cohort.periods))


def test_refits_keep_the_settings_of_the_fit(cohort):
    model = SAMGEP(cv=0).fit(cohort.periods)
    expected = model.draws(cohort.periods, 2)
    assert_frame_equal(model.set_params(method="paper", r=0).draws(cohort.periods, 2), expected)


def test_the_papers_method_learns_from_negative_features(cohort):
    table, hidden = cohort.periods.to_frame(), cohort.periods.labels < 0
    names = list(cohort.periods.features)
    scores = []
    for sign in (1, -1):
        periods = read_periods(table.assign(**{n: sign * np.log1p(table[n]) for n in names}))
        scores.append(SAMGEP("paper", cv=0).fit(periods).predict(periods)["probability"][hidden])
    assert_allclose(*scores, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_one_labelled_record_that_fills_the_sample_for_the_blend(cohort, monkeypatch):
    monkeypatch.setattr(auto, "_BLEND_ROWS", 1)
    assert_coherent(SAMGEP(cv=0).fit(cohort.periods).predict(cohort.periods))
