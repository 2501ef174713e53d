"""The baseline, the verdict and the table of a validation study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import decursus as dc
from decursus._arrays import first_rows
from decursus.phenotypes.charts import Charts, withheld_in
from decursus.phenotypes.metrics import auc_gain


@pytest.fixture(scope="module")
def fitted():
    small = {"n_features": 8, "mean_periods": 10, "onset": True}
    periods, truth, _ = dc.simulate_phenotypes(500, n_labelled=200, **small)
    return dc.SAMGEP(cv=3, anchor="target").fit(periods), periods, truth


def test_noise_gets_no_credit_for_the_end_of_the_record(ending_soon):
    periods = dc.read_periods(ending_soon(100, signal=0), onset=True)
    validation = dc.SAMGEP(cv=3).fit(periods).validate(periods)
    assert validation.accuracy.loc["auc", ["estimate", "time_alone"]].min() > 0.8
    assert abs(validation.accuracy.loc["auc_gain", "estimate"]) < 0.03
    assert validation.verdict.startswith("The model does not beat time alone")


def test_a_baseline_below_chance_does_not_flatter(fitted):
    periods = fitted[1].take(fitted[1].labelled)
    noise = np.random.default_rng(0).random(len(periods.labels))
    gain, low, _ = auc_gain(periods, noise, 1.0 - periods.labels, np.ones(len(periods)), 0)
    assert low < 0
    assert abs(gain) < 0.05


def test_measures_over_patients_by_hand():
    # Reviewed onset and found onset, in six periods; 9 is never.
    pairs = [(0, 0), (2, 2), (2, 3), (3, 0), (4, 2), (5, 5), (3, 9), (9, 1), *[(9, 9)] * 5]
    true, found = np.repeat(pairs, 6, axis=0).T
    id, period = np.divmod(np.arange(len(true)), 6)
    periods = dc.read_periods({"id": id, "period": period, "label": 1 * (period >= true), "x": id})
    charts, onsets = Charts.of(periods, True), first_rows(period >= found, periods.offsets)
    table = charts.agreement(onsets, np.ones(len(pairs))).measures()
    assert table["estimate"].tolist() == pytest.approx(
        [6 / 7, 5 / 6, 6 / 7, 5 / 6, 6 / 7, 6 / 5, 3 / 5, 1 / 5]
    )
    wilson = binomtest(6, 7).proportion_ci(method="wilson")
    assert table.loc["sensitivity", ["low", "high"]].tolist() == pytest.approx(wilson)
    weights = np.where(np.arange(len(pairs)) == 6, 6.0, 1)
    assert charts.agreement(onsets, weights).measures()["estimate"]["sensitivity"] == 0.5
    weights[1] = 0
    assert np.isnan(charts.agreement(onsets, weights).onset_error[0])


def test_what_may_be_shared_is_the_same_for_one_to_four_errors():
    id, period = np.divmod(np.arange(200), 4)
    table = {"id": id, "period": period, "label": 1 * ((id < 21) & (period > 1)), "x": id}
    periods, weights = dc.read_periods(table), np.ones(50)
    charts, shown = Charts.of(periods, True), []
    for missed, alarms in (2, 4), (3, 1), (4, 2):
        onsets = first_rows((id >= missed) & (id < 21 + alarms) & (period > 1), periods.offsets)
        found = charts.agreement(onsets, weights)
        worst, exact, best = (
            x.measures() for x in (found.bounded(False), found, found.bounded(True))
        )
        assert exact["estimate"].between(worst["estimate"], best["estimate"] + 1e-12).all()
        shown.append(pd.concat([worst, best]))
    assert shown[0]["estimate"]["sensitivity"].tolist() == pytest.approx([17 / 21, 20 / 21])
    for other in shown[1:]:
        pd.testing.assert_frame_equal(other, shown[0])


@pytest.mark.parametrize(
    ("missed", "shown"),
    [
        ((5, 6, 0), [True, True, True]),
        ((2, 6, 7), [False, False, True]),
        ((0, 6, 2), [False, False, False]),
        ((3, 3, 8), [False, False, True]),
    ],
)
def test_no_group_gives_a_small_count_away_by_subtraction(missed, shown):
    sizes = [20, 21, 22]
    group, rank = np.repeat(range(3), sizes), np.concatenate([np.arange(n) for n in sizes])
    periods = dc.read_periods({"id": range(63), "period": 0, "label": 1, "x": rank})
    onsets = first_rows(rank >= np.take(missed, group), periods.offsets)
    groups = [Charts.of(periods, True).agreement(onsets, 1.0 * (group == at)) for at in range(3)]
    found = [each.measures()["estimate"]["sensitivity"] for each in withheld_in(groups)]
    assert np.isfinite(found).tolist() == shown


def test_groups_leave_the_whole_cohorts_table_as_it_is(fitted):
    model, periods, _ = fitted
    plain = model.validate(periods).shareable
    grouped = model.validate(periods, by=pd.Series(periods.ids % 2.0, periods.ids, name="male"))
    pd.testing.assert_frame_equal(grouped.shareable[: len(plain)], plain)
    assert list(grouped.table["group"].unique()) == ["all", "male = 0", "male = 1"]


def test_the_verdict_names_a_method_that_does_as_well(fitted):
    model, periods, _ = fitted
    rows = periods.take(periods.labelled).to_frame()
    onsets = rows[rows["label"] == 1].groupby("id")["period"].min().rename("onset").reset_index()
    assert "compared" not in model.validate(periods, compare=onsets.head(1)).verdict
    assert model.validate(periods, compare=onsets).verdict.count(
        "The compared algorithm found the cases and dated the onsets as well or better."
    )


def test_a_chart_is_compared_only_as_far_as_it_was_reviewed():
    table = {"id": np.arange(20) // 4, "period": np.arange(20) % 4, "x": range(20)}
    periods = dc.read_periods(table).with_labels([-1, 0, -1, -1] * 5)
    scores = Charts.of(periods, True).agreement(periods.offsets[:-1] + 2, np.ones(5)).measures()
    assert scores["estimate"]["specificity"] == 1


def test_the_rules_and_another_algorithm_are_scored_on_the_same_charts(fitted):
    model, periods, _ = fitted
    rows = periods.take(periods.labelled).to_frame()
    onsets = rows[rows["label"] == 1].groupby("id")["period"].min().rename("onset").reset_index()
    side = pd.Series(np.where(periods.ids % 2, "odd", "even"), periods.ids, name="side")
    table = model.validate(periods, by=side, compare=onsets).table
    found = table.set_index(["group", "method", "metric"])["estimate"].sort_index()
    assert set(table["group"]) == {"all", "side = even", "side = odd"}
    assert found["all", "compared algorithm"][
        ["ppv", "npv", "onset_error"]
    ].tolist() == pytest.approx([1, 1, 0])
    patients = rows.groupby("id").agg({"label": "max", "target": "sum"}).query("id % 2 == 1")
    for least, rule in enumerate(("first anchor code", "two anchor codes"), 1):
        expected = patients["label"][patients["target"] >= least].mean()
        assert found["side = odd", rule, "ppv"] == pytest.approx(expected)
    with pytest.raises(dc.InputError, match="no labelled patient"):
        model.validate(periods, compare=onsets.assign(id=-onsets["id"])).table  # noqa: B018


def test_the_fits_own_charts_never_count_as_external(fitted, tmp_path):
    model, periods, truth = fitted
    assert not model.validate(periods).external
    wider = model.validate(periods.with_labels(truth))
    assert wider.external
    assert set(wider.periods.ids) == set(periods.ids[~periods.labelled])
    model.save(tmp_path / "model.decursus")
    with pytest.raises(dc.InputError, match="learned from"):
        dc.load(tmp_path / "model.decursus").validate(periods)


def test_external_predictions_do_not_see_the_labels_or_the_order(fitted):
    model, periods, truth = fitted
    others = periods.with_labels(truth).take(~periods.labelled)
    found = model.validate(others)
    blind = model.predict(others, use_labels=False)
    both = found.predictions.merge(blind, on=["id", "period"])
    np.testing.assert_allclose(both["probability_x"], both["probability_y"])
    backwards = model.validate(others.take(np.arange(len(others))[::-1]))
    pd.testing.assert_frame_equal(backwards.accuracy, found.accuracy)
    weighted = replace(others, weights=1.0 + 3 * (others.utilization > 1), rounds=None)
    assert model.validate(weighted).table["estimate"][3] != found.table["estimate"][3]
