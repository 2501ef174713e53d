import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.partitions import parts


@pytest.fixture
def both_ways(command, same_tables, tmp_path):
    """Run a command in memory and in partitions, and check that they say and write the same."""

    def run(*arguments):
        outs = [tmp_path / f"{arguments[0]}{mode}" for mode in ("--in-memory", "--partitioned")]
        done = [command(*arguments, "--out", out, out.name[len(arguments[0]) :]) for out in outs]
        assert [each.err for each in done] == ["", ""]
        lines = [[x for x in each.out.splitlines() if not x.startswith("Wrote")] for each in done]
        assert lines[0] == lines[1]
        for name in {"model.decursus", "report.html"} & set(same_tables(*outs)):
            assert (outs[0] / name).read_bytes() == (outs[1] / name).read_bytes(), name
        return outs[1], done[1].out

    return run


def test_a_table_gives_what_it_does_in_memory(both_ways, table, split, tmp_path):
    # Only one partition can tell that this is no count, and only one that this holds words.
    table.loc[table["id"] == 7, "code_1"] = 0.5
    table["remark"] = pd.Series("seen", table.index, "string").where(table["id"] % 3 == 0)
    table.loc[table["id"] == 4, "utilization"] = np.nan
    table["period"] = pd.Timestamp("2021-01-04") + pd.to_timedelta(7 * table["period"], "D")
    folder = split(table, table["id"] % 3)
    sites = pd.DataFrame({"id": range(1, 450), "site": list("ab") * 224 + ["c"]})
    sites.to_csv(covariates := tmp_path / "sites.csv", index=False)
    out, said = both_ways(
        "phenotype", folder, "--covariates", covariates, "--by", "site", "--draws", 2
    )
    assert "only text: remark" in said
    assert "code_1" not in dc.load(out / "model.decursus").rules_.counts
    both_ways("predict", out / "model.decursus", folder)


def test_a_table_with_separate_labels(both_ways, table, coded, split):
    folder = split(table.drop(columns="label"), table["period"] % 2)
    out, _ = both_ways("phenotype", folder, "--labels", coded[1], "--label", "label")
    both_ways("predict", out / "model.decursus", folder, "--labels", coded[1])


def test_onset_is_saved_and_reported(both_ways, split):
    simulated = dc.simulate_phenotypes(90, n_labelled=50, n_features=4, mean_periods=6, onset=True)
    table = simulated.periods.to_frame()
    out, _ = both_ways("phenotype", split(table, table["id"] % 2), "--onset")
    assert dc.load(out / "model.decursus").onset is True


def test_events_give_what_they_do_in_memory(both_ways, coded, split):
    events, labels = coded
    reviewed = pd.read_csv(labels)["id"]
    late = (events["id"] % 3 == 0) & (events["event"] == "entry") & ~events["id"].isin(reviewed)
    events = events[~late]
    folder = split(events, events["id"] % 3 + 3 * events["id"].isin(reviewed))
    options = "--labels", labels, "--period-length", 30, "--start", "entry", "--drop", "code_2"
    out, said = both_ways("phenotype", folder, *options)
    lacking = events["id"].nunique() - (events["event"] == "entry").sum()
    assert f"lack the start event: {lacking}." in said
    new = events[events["event"] == "target"].head(3).assign(event="new")
    new.to_parquet(folder / "new.parquet", index=False)
    assert "new to the model: 3" in both_ways("predict", out / "model.decursus", folder)[1]
    both_ways("predict", out / "model.decursus", folder, "--labels", labels)


def test_labelled_patients_without_events_are_refused_or_kept(both_ways, command, coded, split):
    events, labels = coded
    absent = pd.read_csv(labels)["id"][0]
    folder = split(events[events["id"] != absent], events["id"] % 2)
    arguments = "phenotype", folder, "--labels", labels, "--period-length", 30
    refused = command(*arguments, "--out", labels.parent / "out", "--partitioned")
    assert f"labels for patient {absent}, whom the data lacks" in refused.err
    labels.write_text(labels.read_text() + "A1,0,0\n")
    assert "\n501 patients" in both_ways(*arguments, "--unknown-patients", "keep")[1]


def test_a_sampled_run_predicts_and_counts_everybody(
    table, phenotyped, split, same_tables, tmp_path, monkeypatch
):
    for name, count in (("few", 2), ("many", 5)):
        folder = split(table, table["id"] % count, f"{name}_files")
        run = dc.phenotype_partitions(folder, out := tmp_path / name, sample_size=100, draws=2)
    assert "draws.csv" in same_tables(tmp_path / "few", out)
    assert (run.patients, len(run.sample)) == (500, 160)
    expected = run.model.predict(phenotyped)
    pd.testing.assert_frame_equal(pd.read_csv(out / "predictions.csv"), expected, atol=1e-9)
    assert len(pd.read_csv(out / "draws.csv")) == 1000
    curves, whole = pd.read_csv(out / "curves.csv"), dc.SAMGEP().fit(phenotyped)
    assert list(curves["patients"]) == list(whole.curves(phenotyped)["patients"])
    np.testing.assert_allclose(
        curves["prevalence"][:6], whole.corrected_curves(phenotyped)["prevalence"][:6], atol=0.02
    )
    page = " ".join((out / "report.html").read_text("utf-8").split())
    assert "Estimated for 500 patients" in page
    assert "random sample of 100 others" in page

    monkeypatch.setattr(parts, "MOST_CSV_ROWS", 1000)
    dc.predict_partitions(run.model, folder, new := tmp_path / "new")
    rows = pd.read_parquet(new / "predictions.parts").sort_values(["id", "period"])
    np.testing.assert_allclose(rows["probability"], expected["probability"], atol=1e-9)


def test_weights_of_rounds_stand_for_the_whole_cohort(table, coded, split, tmp_path):
    labels = pd.read_csv(coded[1])
    labels = labels.assign(
        round=1 + labels["id"] % 2, sampling_probability=0.5 ** (labels["id"] % 3)
    )
    folder = split(table.drop(columns="label"), table["id"] % 2)
    run = dc.phenotype_partitions(folder, tmp_path / "out", labels=labels, sample_size=50)
    whole = dc.SAMGEP(cv=0).fit(dc.read_periods(folder, labels=labels)).sampling_
    assert whole.source == "review"
    weights = pd.read_csv(tmp_path / "out" / "weights.csv", index_col="id")["weight"]
    np.testing.assert_allclose(weights, whole.weights[weights.index])
    assert run.model.sampling_.effective_size == pytest.approx(whole.effective_size)


def test_estimated_weights_stand_for_the_whole_cohort(split, tmp_path):
    table = dc.simulate_phenotypes(3000, n_labelled=3000, n_features=8).periods.to_frame()
    table["flag"] = (table["id"] <= 60).astype(int)
    table["label"] = table["label"].where((table["id"] <= 40) | (table["id"] % 75 == 0))
    folder = split(table, table["id"] % 2)
    dc.phenotype_partitions(folder, tmp_path / "out", sample_size=300)
    weights = pd.read_csv(tmp_path / "out" / "weights.csv", index_col="id")["weight"]
    # The flagged are 2% of the cohort, half of the labelled, and 11% of those who were gathered.
    assert 0.01 < weights[weights.index <= 60].sum() / weights.sum() < 0.05


def test_partitions_that_contradict_each_other_are_refused(table, split, tmp_path):
    folder = split(table.assign(site=1), table["id"] % 2)
    table.head(1).assign(id=0, site="north").to_parquet(folder / "odd.parquet")
    with pytest.raises(dc.InputError, match="site holds numbers in some files and words"):
        dc.phenotype_partitions(folder, tmp_path / "out")
    table.head(1).assign(id=0).to_parquet(folder / "odd.parquet")
    with pytest.raises(dc.InputError, match="differs from the files before it in the column 'si"):
        dc.phenotype_partitions(folder, tmp_path / "out")


def test_a_clustering_predicts_what_it_does_in_memory(both_ways, events, split, tmp_path):
    cohort = dc.read_events(events).around("surgery", 60, 60)
    dc.PathwayClustering(3).fit(cohort).save(model := tmp_path / "model.decursus")
    events.loc[events["id"] < 3, "event"] = "other"
    events.loc[(events["id"] % 100 == 0) & (events["event"] == "imaging"), "event"] = "new"
    out, said = both_ways("predict", model, split(events, events["id"].clip(2, 5)))
    assert "left out by the model's cohort rules: 2" in said
    assert list(pd.read_csv(out / "unknown_types.csv")["type"]) == ["new"]


def test_groups_outside_the_sample_keep_their_place(table, split, tmp_path):
    groups = pd.Series("large", table["id"].unique())
    groups[table["id"][table["label"].isna()].iloc[0]] = "few"
    dc.phenotype_partitions(split(table, table["id"] % 2), tmp_path / "o", by=groups, sample_size=5)
    sizes = pd.read_csv(tmp_path / "o" / "group_curves.csv").query("period == 0")
    assert sizes[["group", "patients"]].to_numpy().tolist() == [["few", 1], ["large", 499]]


@pytest.mark.parametrize("given", [{"model": dc.SAMGEP(r=3)}, {"by": [1]}, {"draws": -1}])
def test_bad_settings_are_refused_before_any_reading(given, tmp_path):
    with pytest.raises(dc.InputError, match=r"must be|as a Series"):
        dc.phenotype_partitions(tmp_path / "absent", tmp_path / "out", **given)
