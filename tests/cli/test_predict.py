from pathlib import Path

import pandas as pd
import pytest

import decursus as dc
from fixtures.write_models import dated_events

COLUMNS = "--id patient --time date --event code"


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dated_events(120, 0).to_csv("events.csv", index=False)

    def run(line, status=0):
        done = command(*line.split())
        assert done.status == status, done.err
        return done.err or done.out

    return run


def same(name):
    return Path("fit", name).read_bytes() == Path("new", name).read_bytes()


def test_a_clustering_needs_only_the_raw_events(run):
    run(f"cluster events.csv --out fit -k 3 {COLUMNS} --index surgery --after 60 --drop biopsy")
    run("predict fit/model.decursus events.csv --out new")
    assert same("assignments.csv")
    assert same("attrition.csv")
    assert not Path("new/unknown_types.csv").exists()

    table = pd.read_csv("events.csv").rename(columns={"patient": "who"})
    table = table[(table["who"] != 1) | (table["code"] != "surgery")]
    extra = table[table["code"] == "surgery"].head(7).assign(code="=robot")
    pd.concat([table, extra]).to_csv("next.csv", sep=";", index=False)
    said = run("predict fit/model.decursus next.csv --out new --id who")
    assert "left out by the model's cohort rules: 1." in said
    assert "new to the model: 7, in 7 patient" in said
    assert Path("new/unknown_types.csv").read_text() == "type,events,patients\n'=robot,7,7\n"
    Path("kept.decursus").write_bytes(Path("fit/model.decursus").read_bytes())
    assert "`decursus cluster`" in run("predict kept.decursus events.csv --out fit", 2)
    assert "another folder" in run("predict fit/model.decursus events.csv --out fit", 2)
    assert "damaged" in run("predict events.csv events.csv --out other", 2)
    assert not Path("other").exists()


def test_index_dates_are_asked_for_again(run):
    events = pd.read_csv("events.csv")
    events[events["code"] == "surgery"][["patient", "date"]].to_csv("index.csv", index=False)
    run(f"cluster events.csv --out fit -k 2 {COLUMNS} --index-dates index.csv --after 40")
    assert "--index-dates" in run("predict fit/model.decursus events.csv --out new", 2)
    run("predict fit/model.decursus events.csv --out new --index-dates index.csv")
    assert same("assignments.csv")


def test_a_table_of_periods_with_or_without_its_labels(run):
    periods = dc.simulate_phenotypes(80, n_labelled=40, n_features=8, mean_periods=8).periods
    table = periods.to_frame().rename(columns={"id": "ID", "period": "T", "label": "Y"})
    table.to_csv("periods.csv", index=False)
    run("phenotype periods.csv --out fit --id ID --period T --label Y")
    assert "(40 labelled)" in run("predict fit/model.decursus periods.csv --out new")
    assert all(map(same, ("predictions.csv", "patients.csv", "predicted_events.csv")))
    table.drop(columns="Y").to_csv("next.csv", index=False)
    assert "(0 labelled)" in run("predict fit/model.decursus next.csv --out new")
    assert "no column 'Y'" in run("predict fit/model.decursus next.csv --out new --label Y", 2)


def test_a_phenotype_from_events_keeps_its_cohort_and_period_rules(run):
    events = pd.read_csv("events.csv")
    onsets = events[events["code"] == "chemotherapy"].groupby("patient")["date"].min()
    onsets.reindex(range(1, 81)).rename("onset").to_csv("labels.csv")
    steps = "--group c*=seen --drop biopsy --period-length 20"
    run(f"phenotype events.csv --out fit {COLUMNS} {steps} --labels labels.csv")
    run("predict fit/model.decursus events.csv --out new --labels labels.csv")
    assert same("predictions.csv")
    assert same("patients.csv")


def test_newer_events_are_not_cut_at_the_end_of_the_old_study(run):
    dates = pd.read_csv("events.csv")["date"].sort_values().tolist()
    end = dates[len(dates) * 3 // 4]
    run(f"cluster events.csv --out fit -k 2 {COLUMNS} --study-end {end}")
    assert "--study-end" in run("predict fit/model.decursus events.csv --out new", 2)
    run(f"predict fit/model.decursus events.csv --out new --study-end {end}")
    assert same("assignments.csv")
    pd.read_csv("events.csv").query("date <= @end").to_csv("old.csv", index=False)
    run("predict fit/model.decursus old.csv --out new")
