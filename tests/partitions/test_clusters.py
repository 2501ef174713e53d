import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import decursus as dc
from decursus.io.results import MANIFEST, claimed
from decursus.partitions import parts
from decursus.pathways.clustering import fit_sample, recount
from decursus.workflows import cluster

STEPS = {"index": "surgery", "before": 60, "after": 60}


def sampled(folder, out, cohort=STEPS, model=None, **options):
    model = model or dc.PathwayClustering(5)
    return dc.cluster_partitions(folder, out, model, cohort=cohort, sample_size=300, **options)


def test_a_cohort_that_fits_the_sample_gives_the_files_of_a_run_in_memory(
    command, events, split, tmp_path
):
    events.loc[events["id"] == 5, "event"] = "rare"
    folder, ends = split(events, events["id"] % 3), tmp_path / "ends.csv"
    last = events.groupby("id")["time"].max()
    (last - pd.Timedelta(days=20))[last.index % 3 == 1].to_csv(ends)
    options = "-k 4 --index surgery --after 60 --min-patients 3 --group bio*=test --follow-up"
    said = [
        command("cluster", folder, "--out", tmp_path / mode[2:], mode, *options.split(), ends).out
        for mode in ("--in-memory", "--partitioned")
    ]
    assert "Observed for only a part of the window" in said[0]
    assert said[0].splitlines()[:-1] == said[1].splitlines()[:-1]
    for path in (tmp_path / "in-memory").rglob("*.*"):
        other = tmp_path / "partitioned" / path.relative_to(tmp_path / "in-memory")
        assert path.read_bytes() == other.read_bytes(), path.name


def test_a_sampled_run_speaks_of_the_whole_cohort(events, simulated, split, tmp_path):
    events.loc[(events["id"] % 150 == 0) & (events["event"] == "imaging"), "event"] = "scarce"
    events.loc[(events["id"] == 7) & (events["event"] == "imaging"), "event"] = "rare"
    steps, out = STEPS | {"min_patients": 5}, tmp_path / "out"
    run = sampled(split(events, events["id"] % 7), out, steps)
    whole = dc.read_events(events).around(**steps)
    assert (run.patients, len(run.sample)) == (900, 300)
    assert set(run.sample.types) == set(whole.types) >= {"scarce"}
    pd.testing.assert_frame_equal(pd.read_csv(out / "attrition.csv"), whole.attrition)

    table = pd.read_csv(out / "assignments.csv", index_col="id")
    sizes = table["cluster"].value_counts().sort_index()
    assert list(sizes) == list(run.totals["patients"]) == sorted(sizes, reverse=True)
    assert adjusted_rand_score(simulated[1], table["cluster"]) > 0.85
    counted = pd.read_csv(out / "sequences.csv", index_col=["cluster", "sequence"])["patients"]
    exact = dc.sequence_counts(whole.with_types(run.sample.types), table["cluster"])
    assert list(counted.groupby("cluster").sum()) == list(sizes)
    counted = counted.drop("(other sequences)", level=1)
    assert counted.equals(exact.set_index(["cluster", "sequence"])["patients"][counted.index])
    again = dc.load(out / "model.decursus").assign(dc.read_events(events))
    assert list(again["subgroup"]) == list(table["subgroup"].astype(str))
    assert run.model.subgroups_["patients"].to_dict() == again["subgroup"].value_counts().to_dict()
    assert list(again["cluster"]) == list(table["cluster"])
    np.testing.assert_allclose(again["distance"], table["distance"])
    page = (out / "report.html").read_text("utf-8")
    assert "900 patients, in 5 clusters" in page
    assert "random sample of 300 patients" in page
    assert "Subset" not in page


def test_clusters_are_numbered_by_their_size_in_the_whole_cohort(simulated):
    model = dc.PathwayClustering(3)
    _, names = fit_sample(model, cohort := simulated[0].take(range(200)))
    labels, words, steps = model.labels_, list(model.clusters_["pathway"]), model.pathways_
    distances = model.assignments_["distance"].copy()
    own = model.subgroups_["cluster"][names].to_numpy() - 1
    sizes = np.array([[120, 360, 240], [1, 1, 2]])[:, own] / np.bincount(own)[own]
    assert list(recount(model, sizes, np.arange(3))[0]) == [3, 1, 2]
    assert model.assignments_["subgroup"].equals(model.assign(cohort)["subgroup"])
    assert list(model.clusters_["pathway"]) == [words[1], words[2], words[0]]
    assert list(model.clusters_["share"]) == pytest.approx([0.25, 0.5, 0.25])
    assert list(model.pathways_.loc[3, "time"]) == list(steps.loc[1, "time"])
    assert list(model.predict(cohort)) == list(model.labels_) == [[3, 1, 2][c - 1] for c in labels]
    np.testing.assert_allclose(model.assign(cohort)["distance"], distances)


def test_clusters_of_one_size_are_numbered_as_in_memory(split, tmp_path):
    rows = pd.DataFrame({"id": range(200), "time": 0, "event": [*"ABCD"] * 50})
    model, out = dc.PathwayClustering(4), tmp_path / "out"
    dc.cluster_partitions(split(rows, rows["id"] % 3), out, model, sample_size=60)
    whole = model.fit(dc.read_events(rows)).labels_
    assert list(pd.read_csv(out / "assignments.csv").sort_values("id")["cluster"]) == list(whole)


@pytest.mark.parametrize("method", ["auto", "kmeans", "ward"])
def test_results_do_not_depend_on_the_files(method, events, split, same_tables, tmp_path):
    keys = {"by_patient": events["id"] // 200, "by_month": events["time"].dt.month}
    for name, key in keys.items():
        model = dc.PathwayClustering(3, method=method, n_init=1)
        sampled(split(events, key, name), tmp_path / f"out_{name}", model=model)
    assert "contrasts.csv" in same_tables(tmp_path / "out_by_patient", tmp_path / "out_by_month")


def test_weights_covariates_and_survival_count_everybody(events, split, tmp_path):
    ids = pd.RangeIndex(1, 901, name="id")
    weights = pd.Series(np.where(ids % 3 == 0, 0.0, ids % 5 + 1), ids)
    ages = pd.DataFrame({"age": 40.0 + ids % 37}, ids)
    outcomes = pd.Series(50.0 + ids % 300, ids, name="time"), pd.Series(ids % 2, ids, name="died")
    options = {"sample_weight": weights, "covariates": ages, "survival": outcomes}
    run = sampled(split(events, events["id"] % 3), out := tmp_path / "out", **options)
    labels = pd.read_csv(out / "assignments.csv", index_col="id")["cluster"]
    np.testing.assert_allclose(run.totals["share"], weights.groupby(labels).sum() / weights.sum())
    means = (ages["age"] * weights).groupby(labels).sum() / weights.groupby(labels).sum()
    np.testing.assert_allclose(pd.read_csv(out / "baseline.csv")["mean"], means)
    at_risk = ((outcomes[0] > 60) & (weights > 0)).groupby(labels).sum()
    assert list(pd.read_csv(out / "survival.csv")["at_risk"]) == list(at_risk)
    assert pd.read_csv(out / "discrepancy.csv")["sampled"].all()


def test_long_results_stay_in_parts_and_replace_an_earlier_csv(
    command, events, split, tmp_path, monkeypatch
):
    folder = split(events, events["id"] % 3)
    sampled(folder, out := folder / "results")
    plain = pd.read_csv(out / "assignments.csv", dtype={"subgroup": str})
    monkeypatch.setattr(parts, "MOST_CSV_ROWS", 899)
    assert "assignments.parts" in sampled(folder, out).files
    assert not (out / "assignments.csv").exists()
    assert len(list((out / "assignments.parts").iterdir())) == 3
    rows = pd.read_parquet(out / "assignments.parts").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(rows, plain)

    (out / "clarity.parts" / "notes.txt").write_text("mine")
    assert "notes.txt is not known to be from" in command("cluster", folder, "--out", out).err
    (out / "clarity.parts" / "notes.txt").unlink()
    assert command("cluster", folder, "--out", out, "-k", 2).out.startswith("900 patients")
    assert not list(out.glob("*.parts"))


def test_an_interrupted_run_leaves_the_earlier_results_alone(events, split, tmp_path, monkeypatch):
    folder, out, renumber = split(events, events["id"] % 3), tmp_path / "out", cluster._renumber
    with claimed(out, "cluster", ["assignments.csv"]) as earlier:
        earlier.write({"assignments.csv": "earlier"})

    def interrupt(*arguments):
        renumber(*arguments)
        visible = [path.name for path in out.iterdir() if not path.name.startswith("incomplete-")]
        assert sorted(visible) == ["assignments.csv", MANIFEST]
        raise KeyboardInterrupt

    monkeypatch.setattr(cluster, "_renumber", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sampled(folder, out)
    assert [path.read_text() for path in out.iterdir() if path.name != MANIFEST] == ["earlier"]


@pytest.mark.parametrize("change", ["rewritten", "cut short", "removed"])
def test_input_that_changes_during_the_run_is_refused(change, events, split, tmp_path, monkeypatch):
    file = split(events, events["id"] % 3) / "1.parquet"

    def fit_and_change(*arguments):
        if change == "rewritten":
            pd.read_parquet(file)[:-1].to_parquet(file)
        else:
            file.unlink() if change == "removed" else file.write_bytes(b"PAR1")
        return fit_sample(*arguments)

    monkeypatch.setattr(cluster, "fit_sample", fit_and_change)
    with pytest.raises(dc.InputError, match=r"1\.parquet changed during the run"):
        sampled(file.parent, tmp_path / "out", model=dc.PathwayClustering(2))
    assert not (tmp_path / "out").exists()


def test_a_partition_may_lack_the_index_event_or_any_event(events, split, tmp_path):
    events = events[(events["id"] > 100) | (events["event"] != "surgery")]
    static = pd.DataFrame({"id": [5000, 5001], "event": "GENDER//F"})
    frame = pd.concat([events, static]).rename(columns={"id": "subject_id", "event": "code"})
    folder = split(frame, (frame["subject_id"].to_numpy() - 1) // 100, "meds/data/train").parents[1]
    (folder / "metadata").mkdir()
    run = sampled(folder, tmp_path / "out")
    assert run.patients == 800
    expected = dc.read_events(folder).around(**STEPS).attrition
    pd.testing.assert_frame_equal(run.census.attrition, expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"index": "surgry"}, "Did you mean 'surgery'"),
        ({"follow_up": {"x": pd.Timestamp("2020")}}, "No id among the ends of follow-up"),
        ({"index": {"x": pd.Timestamp("2020")}}, "No id among the index dates"),
        ({"min_patients": 901}, "the commonest has 900"),
        ({"before": 10}, "Nothing comes before"),
    ],
)
def test_bad_steps_get_the_usual_messages(steps, message, events, split, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        sampled(split(events, events["id"] % 2), tmp_path / "out", steps)
    assert not (tmp_path / "out").exists()
