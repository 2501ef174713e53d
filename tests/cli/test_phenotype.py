import numpy as np
import pandas as pd
import pytest

from decursus.datasets.phenotypes import simulate_phenotypes
from decursus.io.periods import read_periods
from decursus.phenotypes.metrics import auc
from decursus.phenotypes.samgep import SAMGEP
from decursus.workflows import phenotype

OPTIONAL = {"weights.csv", "group_curves.csv", "draws.csv", "attrition.csv", "figures/*.svg"}
SMALL = {"n_labelled": 40, "n_features": 12, "mean_periods": 10}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_table_gives_the_librarys_predictions(command, tmp_path, monkeypatch):
    monkeypatch.setattr(phenotype, "_ROWS_PER_PIECE", 300)
    periods, _, embeddings = simulate_phenotypes(100, **SMALL)
    names = {"id": "ID", "period": "T", "label": "Y", "utilization": "H"}
    periods.to_frame().rename(columns=names).assign(junk=1).to_csv("periods.csv", index=False)
    embeddings.to_csv("vectors.csv")
    options = "--id ID --period T --label Y --utilization H --ignore junk --method paper --seed 3"
    done = command(*f"phenotype periods.csv --out out --embeddings vectors.csv {options}".split())
    assert (done.status, done.err) == (0, "")
    assert "100 patients (40 labelled)" in done.out
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(
        set(phenotype.RESULTS) - OPTIONAL | {"decursus-manifest.json", "figures"}
    )
    assert (tmp_path / "out/figures/curves.svg").read_text().count("Cumulative incidence")
    same = read_periods("periods.csv", "ID", "T", "Y", utilization="H", ignore="junk")
    model = SAMGEP("paper", embeddings=embeddings, random_state=3).fit(same)
    found = pd.read_csv("out/predictions.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(found, model.predict(same), check_dtype=False, atol=1e-4)
    assert f"{model.accuracy_.loc['auc', 'estimate']:.2f}" in done.out
    assert "auc" in pd.read_csv("out/accuracy.csv", index_col="metric").index
    assert set(pd.read_csv("out/features.csv")["feature"]) == set(periods.features)


def test_dated_events_with_onset_dates(command):
    periods, truth, _ = simulate_phenotypes(120, onset=True, **SMALL)
    rows = periods.to_frame()
    rows["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * rows["period"], "D")
    counts = rows.assign(visit=1).melt(["id", "time"], [*periods.features, "visit"], "event")
    counts.loc[counts.index.repeat(counts["value"])].to_csv("events.csv", index=False)
    onsets = rows[rows["label"] == 1].groupby("id")["time"].min()
    onsets.reindex(periods.ids[periods.labelled]).rename("onset").to_csv("labels.csv")
    done = command(
        *[
            "phenotype",
            "events.csv",
            "--labels",
            "labels.csv",
            "--period-length",
            "30",
            "--out",
            "o",
        ]
    )
    assert (done.status, done.err) == (0, "")
    assert "an onset phenotype" in done.out
    predictions = pd.read_csv("o/predictions.csv")
    np.testing.assert_array_equal(predictions[["id", "period"]], rows[["id", "period"]])
    unlabelled = periods.labels < 0
    assert auc(truth[unlabelled], predictions["probability"][unlabelled]) > 0.7
    patients = pd.read_csv("o/patients.csv", index_col="id", parse_dates=["onset_time"])
    assert patients["onset_time"][onsets.index].tolist() == onsets.tolist()


def test_dated_table_gets_its_dates_back(tmp_path):
    rows = simulate_phenotypes(60, **SMALL).periods.to_frame()
    rows["period"] = (np.datetime64("2020-11") + rows["period"].to_numpy("m8[M]")).astype(str)
    phenotype.phenotype_partitions(rows, tmp_path, SAMGEP(cv=0), partitioned=False)
    assert pd.read_csv("predictions.csv")["time"].equals(rows["period"] + "-01")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("events.csv --out o --labels labels.csv", "give --labels and --period-length"),
        ("events.csv --out o --period-length 30", "need a table of labels"),
        ("events.csv --out o --period-length 1 --labels labels.csv --ignore a", "give --drop"),
        ("events.csv --out o --period-length 1 --labels labels.csv", "patient q, whom the data"),
        ("patients.csv --out o --before 0", "--before is for events"),
        ("patients.csv --out o --label y", "no column 'y'"),
        ("patients.csv --out o", "No case is labelled"),
        ("patients.csv --out o --method x", "'auto' or 'paper'"),
        ("patients.csv --out .", "would replace the input"),
        ("absent.csv --out o", "does not exist"),
    ],
)
def test_bad_input_gives_one_message_and_no_files(command, tmp_path, arguments, message):
    (tmp_path / "events.csv").write_text("id,time,event\np,0,a\n")
    (tmp_path / "labels.csv").write_text("id,onset\np,\nq,3\n")
    (tmp_path / "patients.csv").write_text("id,period,label,a\np,0,0,1\np,1,0,2\n")
    done = command("phenotype", *arguments.split())
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert len(list(tmp_path.iterdir())) == 3
