import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import decursus as dc
from decursus.phenotypes.metrics import auc

FIT = "phenotype", "events.parquet", "--period-length", 1, "--onset"
PEOPLE = "--covariates", "people.csv"


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Write events in which a laboratory value rises at the onset, and a code follows it."""
    monkeypatch.chdir(tmp_path)
    rng, (ids, time) = np.random.default_rng(0), np.divmod(np.arange(1200), 6)
    onsets = rng.integers(0, 14, 200)
    ill = time >= onsets[ids]
    rows = pd.DataFrame({"id": ids, "time": time, "event": "visit"})
    tests = rows.assign(event="sugar", value=rng.normal(5 + 3 * ill).round(1))
    codes = rows.assign(event="E11")[rng.random(1200) < 0.01 + 0.4 * ill]
    events = pd.concat([rows, tests[rng.random(1200) < 0.7], codes])
    events.sort_values("id").to_parquet("events.parquet", index=False)
    people = {
        "id": range(200),
        "age": rng.integers(30, 80, 200),
        "sex": rng.choice(["F", "M"], 200),
    }
    pd.DataFrame(people).to_csv("people.csv", index=False)
    charts = pd.DataFrame({"id": range(200), "onset": np.where(onsets < 6, onsets, np.nan)})
    charts.head(50).to_csv("charts.csv", index=False)
    return ill


def predictions(folder):
    files = sorted(folder.glob("predictions*"))
    table = pd.read_csv(files[0]) if files[0].suffix == ".csv" else pd.read_parquet(files[0])
    return table.sort_values(["id", "period"], ignore_index=True)


def test_values_and_predictors_reach_the_model_its_report_and_new_data(truth, command, tmp_path):
    asked = *FIT, "--labels", "charts.csv", *PEOPLE, "--predictor", "age", "--predictor", "sex"
    assert command(*asked, "--drop", "E11", "--out", "fit").status == 0
    found = predictions(tmp_path / "fit")[300:]
    assert auc(truth[300:], found["probability"]) > 0.97
    features = pd.read_csv("fit/features.csv")["feature"].tolist()
    assert features[0].startswith("sugar (")
    assert {"age", "sex=F"} < set(features)
    assert "patients: age, sex." in (tmp_path / "fit/report.html").read_text("utf-8")

    again = "predict", "fit/model.decursus", "events.parquet"
    assert "--covariates" in command(*again, "--out", "none").err
    for name, more in ("whole", ()), ("parts", ("--partitioned",)):
        assert command(*again, *PEOPLE, *more, "--out", name).status == 0
        assert_frame_equal(predictions(tmp_path / name)[300:], found, check_dtype=False, atol=1e-6)
    assert command(*asked, "--drop", "E11", "--partitioned", "--out", "fit2").status == 0
    assert_frame_equal(predictions(tmp_path / "fit2")[300:], found, check_dtype=False, atol=1e-6)

    model = dc.load("fit/model.decursus")
    with pytest.raises(dc.InputError, match="with_predictors"):
        model.predict(dc.read_like(model, "events.parquet"))
    periods = dc.read_like(model, "events.parquet", predictors=dc.read_covariates("people.csv"))
    assert np.allclose(model.predict(periods)["probability"][300:], found["probability"], atol=1e-6)


def test_an_anchor_alone_gives_predictions_and_no_curve_or_accuracy(truth, command, tmp_path):
    fit = command(*FIT, "--anchor", "E1*", "--out", "fit")
    new = command("predict", "fit/model.decursus", "events.parquet", "--out", "new")
    for done, folder in (fit, tmp_path / "fit"), (new, tmp_path / "new"):
        assert "unvalidated" in done.out, done.err
        assert auc(truth, predictions(folder)["probability"]) > 0.95
        assert not {"curves.csv", "accuracy.csv"} & {file.name for file in folder.iterdir()}
    assert "unvalidated" in (tmp_path / "fit/report.html").read_text("utf-8")
    assert "--labels" in command(*FIT, "--anchor", "E11", "--draws", 2, "--out", "no").err
    assert command("review", *FIT[1:], "--anchor", "E11", "--out", "charts").status == 0
