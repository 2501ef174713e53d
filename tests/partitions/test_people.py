"""People without events, observed time and death give the same results in partitions."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def study(tmp_path, split):
    """120 people, of whom 30 have no event, some have a gap and some die."""
    rng = np.random.default_rng(0)

    def dates(days):
        return np.datetime64("2020-01-01", "ms") + np.asarray(days).astype("m8[D]")

    ids, days = rng.integers(0, 90, 1500), rng.integers(0, 300, 1500)
    ill = (ids % 2 == 0) & (days > 100)
    events = pd.DataFrame({"id": ids, "time": dates(days)})
    events["event"] = np.where(ill, "code", rng.choice(["visit", "scan"], 1500))
    events.loc[(ids < 20) & (days > 270), "event"] = "Death"
    everyone = np.arange(120)
    stretches = {"id": [*everyone, *everyone], "start": dates([0] * 120 + [151, 190] * 60)}
    tables = {
        "observed": stretches | {"end": dates([150] * 120 + [330] * 120)},
        "index": {"id": everyone, "date": dates(everyone % 30 + 20)},
        "people": {"id": [*everyone, 999], "age": [*everyone % 50 + 10, 40]},
        "labels": {"id": everyone[:100:3], "onset": dates([100, None] * 17)},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    shared = "--observed", tmp_path / "observed.csv", "--covariates", tmp_path / "people.csv"
    return split(events, events["id"] % 3), shared


@pytest.mark.parametrize("job", ["cluster", "phenotype"])
def test_both_jobs_and_predict(job, study, command, tmp_path, same_tables):
    data, shared = study
    if job == "cluster":
        shared += ("--index-dates", tmp_path / "index.csv")
        own = "-k", 2, "--method", "kmeans", "--before", 20, "--after", 90, "--washout", 10
    else:
        own = "--labels", tmp_path / "labels.csv", "--period-length", 30
    own += ("--where", "age>=18", "--study-end", "2020-10-31")
    for way in ("--in-memory", "--partitioned"):
        fit = command(job, data, *shared, *own, way, "--out", tmp_path / f"fit{way}", "--jobs", 1)
        assert fit.status == 0, fit.err
        assert "Ids among the covariates that have no event, and are left out: 1." in fit.out
        model = tmp_path / "fit--in-memory" / "model.decursus"
        new = command("predict", model, data, *shared, way, "--out", tmp_path / f"new{way}")
        assert new.status == 0, new.err
    for run in ("fit", "new"):
        same_tables(tmp_path / f"{run}--in-memory", tmp_path / f"{run}--partitioned")
        name = "assignments.csv" if job == "cluster" else "patients.csv"
        ids = pd.read_csv(tmp_path / f"{run}--partitioned" / name)["id"]
        assert ids.tolist() == [id for id in range(120) if id % 50 >= 8]
    lacking = command("predict", model, data, "--out", tmp_path / "lacking")
    assert (lacking.status, "--observed" in lacking.err) == (2, True)


def test_a_column_of_deaths_in_a_ready_table(phenotyped, split, command, tmp_path, same_tables):
    frame = phenotyped.take(np.arange(200)).to_frame()
    frame["dead"] = (frame["id"] % 3 == 0).astype(int)
    data = split(frame, frame["id"] % 2)
    for way in ("--in-memory", "--partitioned"):
        out = tmp_path / way[2:]
        fit = command("phenotype", data, "--death", "dead", way, "--out", out, "--jobs", 1)
        assert fit.status == 0, fit.err
    same_tables(tmp_path / "in-memory", out)
    assert "dead" not in (out / "features.csv").read_text()
