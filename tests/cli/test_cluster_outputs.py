from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.workflows.cluster import RESULTS
from fixtures.write_models import dated_events

CLUSTER = "cluster events.csv --out out -k 3 --id patient --time date --event code --index surgery"
SURVIVAL = "--survival patients.csv --survival-time last_seen --survival-event died"


@pytest.fixture
def patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events, rng = dated_events(120, 0), np.random.default_rng(0)
    events.to_csv("events.csv", index=False)
    surgery = events[events["code"] == "surgery"].set_index("patient")["date"]
    table = pd.DataFrame({"last_seen": surgery + pd.to_timedelta(rng.integers(900, size=120), "D")})
    table["died"], table["age"] = rng.choice(["yes", "no"], 120), rng.integers(40, 90, 120)
    table["site"], table["name"] = rng.integers(1, 4, 120), [f"Mx Doe{n}" for n in range(120)]
    table.to_csv("patients.csv")
    return table


def written():
    return {path.name for path in Path("out").glob("*.*")} - {"decursus-manifest.json"}


def test_comparisons_are_written_and_do_not_outlive_their_run(command, patients):
    options = f"--after 60 --covariates patients.csv --categorical site {SURVIVAL}"
    done = command(*f"{CLUSTER} {options}".split())
    assert (done.status, done.err) == (0, "")
    assert written() == set(RESULTS) - {
        "selection.csv",
        "competing.csv",
        "competing_curves.csv",
        "lines.csv",
        "bundles.csv",
        "figures/*.svg",
    }
    clusters = pd.read_csv("out/assignments.csv", index_col="id")["cluster"]
    baseline = pd.read_csv("out/baseline.csv").set_index("covariate")
    assert np.allclose(baseline.loc["age", "mean"], patients["age"].groupby(clusters).mean())
    assert set(baseline.loc["site", "level"]) == {"1", "2", "3"}
    assert set(pd.read_csv("out/discrepancy.csv")["covariate"]) == {"age", "site", "name"}
    assert pd.read_csv("out/survival.csv")["patients"].tolist() == clusters.value_counts().tolist()
    assert not any(b"Mx Doe" in Path("out", name).read_bytes() for name in written())

    assert command(*f"{CLUSTER} --method kmedoids --keep-medoids --timelines".split()).status == 0
    assert not written() & {"baseline.csv", "discrepancy.csv", "survival.csv"}
    assert dc.load("out/model.decursus").keep_medoids


def test_weights_reach_every_comparison(command, patients):
    weights = (patients["age"] / 10) ** 2
    weights.rename("weight").to_csv("weights.csv")
    options = f"--after 60 --covariates patients.csv --weights weights.csv {SURVIVAL}"
    assert command(*f"{CLUSTER} {options}".split()).status == 0
    clusters = pd.read_csv("out/assignments.csv", index_col="id")["cluster"]
    means = (patients["age"] * weights).groupby(clusters).sum() / weights.groupby(clusters).sum()
    assert np.allclose(pd.read_csv("out/baseline.csv").query("covariate == 'age'")["mean"], means)
    shares = pd.read_csv("out/contrasts.csv").query("unit == 'share'")
    assert not np.allclose(shares["value"], shares["patients"] / shares["of"])
    assert "weighted, with robust variances" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SURVIVAL, "Give it one with --after"),
        (f"{SURVIVAL} --after 60 --landmark 30", "must be 60 or later"),
        (f"{SURVIVAL} --after 60 --survival-event age", "holds 48 different values"),
        ("--landmark 0", "--landmark needs its table: --survival"),
        ("--categorical site", "needs its table: --covariates"),
    ],
)
def test_bad_comparisons_are_refused_before_anything_is_written(
    command, patients, options, message
):
    done = command(*f"{CLUSTER} {options}".split())
    assert (done.status, message in done.err) == (2, True), done.err
    assert not Path("out").exists()


def test_the_demo_leaves_reports_and_models_that_take_dates_or_days(command, patients):
    done = command("demo", "--out", "out")
    assert (done.status, "Cluster 1" in done.out, done.out.count("report.html")) == (0, True, 2)
    assert isinstance(dc.load("out/phenotype/model.decursus"), dc.SAMGEP)
    assert all(
        "<title>" in Path(f, "report.html").read_text("utf-8") for f in ("out", "out/phenotype")
    )
    model, days = dc.load("out/model.decursus"), dc.simulate_pathways(120)[0].to_frame()
    dated = dc.read_like(model, "events.csv", id="patient", time="date", event="code")
    assert (model.predict(dated) == model.predict(dc.read_like(model, days))).all()


@pytest.mark.parametrize("line", [CLUSTER, "demo --out out"])
def test_the_users_own_tables_are_not_replaced(command, patients, line):
    Path("out").mkdir()
    Path("out/survival.csv").write_text("mine")
    done = command(*line.split())
    assert (done.status, "survival.csv is not known" in done.err) == (2, True)
    assert (written(), Path("out/survival.csv").read_text()) == ({"survival.csv"}, "mine")


def test_one_table_of_people_gives_only_baseline_columns_as_covariates(command, tmp_path):
    events, people = tmp_path / "events.csv", tmp_path / "people.csv"
    pd.DataFrame({"id": range(40), "time": 0, "event": list("AB") * 20}).to_csv(events, index=False)
    columns = {"age": range(40), "left": range(5, 45), "Died": [0, 0, 1, 1] * 10, "Weight": 2}
    pd.DataFrame({"id": range(40), **columns}).to_csv(people, index=False)
    shared = [x for name in ("covariates", "follow-up", "weights") for x in (f"--{name}", people)]
    for named, expected in (([], {"age"}), (["--covariate", "left"], {"left"})):
        options = "-k", 2, "--follow-up-column", "left", "--out", tmp_path / "out"
        assert command("cluster", events, *options, *shared, *named).status == 0
        assert set(pd.read_csv(tmp_path / "out/baseline.csv")["covariate"]) == expected
