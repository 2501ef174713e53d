"""A model on other patients: records in progress, drift, recalibration and explanation."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import decursus as dc


@pytest.fixture(scope="module")
def model(ending_soon):
    return dc.SAMGEP(cv=0).fit(dc.read_periods(ending_soon(300), onset=True))


def read(model, table):
    return dc.read_periods(table, rules=model.rules_)


@pytest.fixture(scope="module", params=["auto", "paper"])
def relapsing(request):
    periods = dc.simulate_phenotypes(60, n_features=6, mean_periods=8).periods
    return dc.SAMGEP(request.param, cv=0, allow_drift=True).fit(periods), periods.to_frame()


@settings(max_examples=10)
@given(st.integers(0, 9), st.integers(0, 99))
def test_no_later_period_changes_a_prediction_from_the_past(relapsing, now, seed):
    (model, table), rng = relapsing, np.random.default_rng(seed)
    later, changed = table["period"] > now, table.copy()
    columns = [*model.rules_.features, "utilization"]
    changed.loc[later, columns] = rng.poisson(3, (later.sum(), len(columns)))
    changed.loc[later, "label"] = 1
    changed = changed[~later | (rng.random(len(table)) < 0.6)]
    first, second = (
        model.predict(read(model, each), past_only=True).query(
            "period <= @now", local_dict={"now": now}
        )
        for each in (table, changed)
    )
    np.testing.assert_array_equal(first, second)
    assert first["probability"].std() > 0


def test_the_end_of_an_extract_is_no_sign_of_illness(model, ending_soon):
    table = ending_soon(2000, seed=1)
    cut = np.random.default_rng(0).integers(20, size=2000)[table["id"]]
    going_on = table.groupby("id")["period"].transform("max") >= cut
    periods = read(model, table[going_on & (table["period"] <= cut)])
    last = periods.offsets[1:] - 1

    def excess(model, **how):
        found = model.predict(periods, use_labels=False, **how)["probability"]
        return found[last].mean() - periods.labels[last].mean()

    assert abs(excess(model)) < 0.03
    assert abs(excess(model, past_only=True)) < 0.03
    assert excess(model.set_params(complete_records=True)) > 0.1
    model.set_params(complete_records=False)


@pytest.mark.parametrize("new", [False, True])
def test_neither_saving_nor_the_other_patients_change_a_prediction(
    model, ending_soon, tmp_path, new
):
    model.save(tmp_path / "model")
    table = ending_soon(300).drop(columns="label")
    whole = model.predict(dc.read_periods(table, rules=model.rules_ if new else None))
    some = dc.read_periods(table[table["id"] < 40], rules=model.rules_ if new else None)
    for each in model, dc.load(tmp_path / "model"):
        assert_frame_equal(each.predict(some), whole[whole["id"] < 40])
    told = dc.load(tmp_path / "model").set_params(complete_records=new).predict(some)
    assert (told["probability"].mean() > model.predict(some)["probability"].mean()) == new


def test_a_fit_to_periods_that_were_read_by_rules_takes_them_as_finished(model, ending_soon):
    periods = dc.read_periods(ending_soon(300), onset=True, rules=model.rules_)
    again = dc.SAMGEP(cv=0).fit(periods).predict(periods, use_labels=False)
    assert again["probability"].mean() == pytest.approx(periods.labels.mean(), rel=0.15)


def test_wild_values_are_drawn_in_and_keep_their_order(model):
    table = {"id": "x", "period": range(4), "glucose": 110.5, "pulse": [80.5, 805, 8050, 80500]}
    features = model.model_.features
    pulse = features.panel(read(model, pd.DataFrame(table))).recorded.toarray()[:, 1]
    low, high = features.fences.low[1], features.fences.high[1]
    assert pulse[0] == 80.5
    assert high < pulse[1] < pulse[2] < pulse[3] < high + 4 * (high - low)


def test_a_measurement_that_the_table_lacks_is_missing(model, ending_soon):
    table = ending_soon(4, seed=2)
    with pytest.warns(UserWarning, match="lacks 1 of"):
        found = model.predict(dc.read_periods(table.drop(columns="pulse")))
    blank = dc.read_periods(table.assign(pulse=np.nan), rules=model.rules_)
    assert_frame_equal(found, model.predict(replace(blank, new=False)))


def test_a_table_that_lacks_what_the_model_relies_on_is_refused(model, ending_soon):
    periods = dc.read_periods(ending_soon(10, seed=2).rename(columns={"glucose": "sugar"}))
    with pytest.raises(dc.InputError, match="no column 'glucose', which the model relies on"):
        model.predict(periods)
    with pytest.warns(UserWarning, match="lacks 1 of"):
        copy(model).set_params(allow_drift=True).predict(periods)


def test_a_model_of_under_five_cases_is_not_saved(model, ending_soon, command, tmp_path):
    table = ending_soon(60)
    case = table.groupby("id")["label"].transform("max") == 1
    table = table[~case | table["id"].isin(table["id"][case].unique()[:4])]
    periods = dc.read_periods(table, onset=True)
    for few in dc.SAMGEP(cv=0).fit(periods), model.recalibrate(periods):
        with pytest.raises(dc.InputError, match="fewer than 5 labelled"):
            few.save(tmp_path / "model.decursus")
    table.to_csv(tmp_path / "few.csv", index=False)
    said = command("phenotype", tmp_path / "few.csv", "--onset", "--out", tmp_path / "out").out
    assert "cannot be saved" in said
    assert not (tmp_path / "out/model.decursus").exists()
    assert "prevalent" in pd.read_csv(tmp_path / "out/patients.csv")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert not any(part in page for part in ("relies on", "Sensitivity", "ROC curve"))


def test_another_unit_is_refused_in_the_patients_of_the_fit_too(model, ending_soon):
    table = ending_soon(300)
    with pytest.raises(dc.InputError, match="'glucose'"):
        model.predict(read(model, table.assign(glucose=table["glucose"] / 18)))


@pytest.mark.parametrize("factor", [1 / 18, 10])
def test_another_unit_is_refused_by_name(model, ending_soon, factor):
    table = ending_soon(12, seed=2)
    assert set(model.drift(read(model, table))["finding"]) == {"none"}
    periods = read(model, table.assign(glucose=table["glucose"] * factor))
    assert model.drift(periods)["finding"].to_dict() == {"glucose": "units", "pulse": "none"}
    with pytest.raises(dc.InputError, match=r"'glucose'.*--allow-drift"):
        model.patients(periods)


def test_sicker_patients_are_a_shift_and_a_lost_feature_is_a_coding(model, ending_soon):
    table = ending_soon(200, seed=2)
    found = model.drift(read(model, table.assign(pulse=table["pulse"] + 8, glucose=np.nan)))
    assert found["finding"].to_dict() == {"glucose": "coding", "pulse": "shifted"}


def test_a_feature_of_a_few_new_patients_has_not_vanished(model, ending_soon):
    table = ending_soon(25, seed=2)
    found = model.drift(read(model, table.assign(glucose=table["glucose"].where(table["id"] < 4))))
    assert found.loc["glucose", "finding"] == "none"
    assert found.loc["glucose"].filter(like="_now").isna().all()


def test_no_summary_rests_on_a_few_patients(ending_soon):
    table = ending_soon(63).assign(rare=lambda rows: (rows["id"] < 4) * 7.5)
    kept = dc.SAMGEP(cv=0).fit(dc.read_periods(table, onset=True)).transport_.features
    assert (kept[["cohort", "patients"]] % 5 == 0).all(axis=None)
    assert kept.reindex(["rare"])[["level", "spread"]].isna().all(axis=None)


def test_recalibration_mends_the_prevalence_of_another_site(model, ending_soon, tmp_path):
    table = ending_soon(900, seed=3).assign(pulse=lambda rows: rows["pulse"] + 9)
    site, others = read(model, table[table["id"] < 100]), read(model, table[table["id"] >= 100])
    model.recalibrate(site).save(tmp_path / "local.decursus")
    local = dc.load(tmp_path / "local.decursus")
    for past_only in False, True:
        before, after = (
            each.validate(others, past_only=past_only).accuracy["estimate"]
            for each in (model, local)
        )
        assert before["prevalence_ratio"] > 1.5
        assert 0.7 < after["prevalence_ratio"] < 1.3
        assert after["brier"] < before["brier"]
    with pytest.raises(dc.InputError, match="learned from"):
        local.validate(site)


def test_explain_finds_the_value_that_dated_the_onset(model):
    table = pd.DataFrame({"id": "x", "period": range(8), "glucose": 110.5, "pulse": 80.5})
    table.loc[4:, "glucose"] = 220.5, 160.5, 160.5, 160.5
    found = model.explain(read(model, table), "x")
    assert found.index[0] == "glucose"
    assert found.iloc[0][["period", "value"]].tolist() == [4, 220.5]
    assert found.iloc[0]["periods_earlier"] > 0.5 > abs(found.iloc[1]["periods_earlier"])
    with pytest.raises(dc.InputError, match="no patient y"):
        model.explain(read(model, table), "y")


@pytest.fixture(scope="module")
def from_events(ending_soon):
    table = ending_soon(150, signal=2)
    events = table.rename(columns={"period": "time", "glucose": "value"}).assign(event="glucose")
    events = events[["id", "time", "event", "value"]]
    periods = dc.make_periods(
        dc.read_events(events), 1, table[["id", "period", "label"]], onset=True
    )
    return dc.SAMGEP(cv=0).fit(periods), events, periods


def test_a_test_and_its_results_are_explained_as_one(from_events):
    model = from_events[0]
    values = [105, 110, 100, 240, 200, 210]
    events = dc.read_events(
        {"id": ["x"] * 6, "time": range(6), "event": ["glucose"] * 6, "value": values}
    )
    found = model.explain(dc.make_periods(events, rules=model.rules_), "x")
    assert found[["period", "value"]].reset_index().to_numpy().tolist() == [["glucose", 3, 240]]
    assert found["probability_added"].item() > 0.5


def test_later_results_of_tests_never_reach_the_past(from_events):
    model, events, periods = from_events
    early = dc.make_periods(dc.read_events(events[events["time"] < 4]), rules=model.rules_)
    whole, found = (model.predict(each, past_only=True) for each in (periods, early))
    np.testing.assert_array_equal(whole[whole["period"] < 4], found)


@pytest.fixture
def run(model, ending_soon, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("a.decursus")
    table = ending_soon(150, seed=4)
    table.assign(label=table["label"].where(table["id"] >= 70)).to_parquet("b.parquet")
    table.assign(glucose=table["glucose"] / 18).drop(columns="label").to_parquet("mmol.parquet")
    return lambda line: command("predict", "a.decursus", *line.split())


def test_the_command_validates_and_recalibrates(run, model):
    said = run("b.parquet --out b").out
    assert said.startswith("The model beats time alone")
    assert "--complete-records" in said
    expected = model.validate(read(model, "b.parquet")).accuracy
    assert_frame_equal(
        pd.read_csv("b/accuracy.csv", index_col=0), expected, rtol=1e-4, check_index_type=False
    )
    assert "validated, unchanged" in Path("b/report.html").read_text("utf-8")
    assert "Cross-validated" in run("b.parquet --out local --recalibrate --as-of").out
    assert not Path("local/patients.csv").exists()
    past = dc.load("local/model.decursus").predict(read(model, "b.parquet"), past_only=True)
    np.testing.assert_allclose(pd.read_csv("local/predictions.csv"), past, atol=1e-5)


def test_a_few_known_labels_are_used_and_validate_nothing(run):
    table = pd.read_parquet("b.parquet")
    table.assign(label=table["label"].where(table["id"] > 146)).to_parquet("few.parquet")
    assert "5 or more labelled" in run("few.parquet --out new").out
    assert Path("new/predictions.csv").exists()
    assert not Path("new/report.html").exists()


def test_onsets_to_compare_need_no_label_column(run):
    pd.read_parquet("b.parquet").rename(columns={"label": "ill"}).to_parquet("c.parquet")
    Path("old.csv").write_text("id,onset\n70,2\n")
    assert "Compared algorithm" in run("c.parquet --label ill --compare old.csv --out new").out


def test_the_command_stops_at_other_units_unless_told(run):
    assert "'glucose'" in run("mmol.parquet --out new").err
    assert not Path("new").exists()
    assert "'glucose'" in run("mmol.parquet --out new --allow-drift").out
    assert pd.read_csv("new/drift.csv", index_col=0)["finding"]["glucose"] == "units"
    assert not Path("new/accuracy.csv").exists()
    assert "5 or more labelled" in run("mmol.parquet --out new --recalibrate").err


@pytest.mark.parametrize("recalibrate", [False, True])
def test_partitions_give_the_same_validation(run, model, recalibrate):
    Path("parts").mkdir()
    table = pd.read_parquet("b.parquet")
    for number, rows in table.groupby(table["id"] // 50):
        rows.to_parquet(f"parts/{number}.parquet", index=False)
    for out, partitioned in ("whole", False), ("split", True):
        dc.predict_partitions(model, "parts", out, recalibrate=recalibrate, partitioned=partitioned)
    for name in "accuracy.csv", "validation.csv", "drift.csv", "curves.csv":
        assert_frame_equal(pd.read_csv(f"whole/{name}"), pd.read_csv(f"split/{name}"), atol=1e-6)
