import pandas as pd
import pytest

import decursus as dc

DAY = pd.Timestamp("2020-03-04")


@pytest.fixture
def meds(tmp_path):
    rows = [(1, None, "SMOKER", None), (1, None, "HEIGHT//cm", 170), (2, None, "RACE//b", None)]
    rows.append((2, None, "RACE//a", None))
    for id in range(1, 13):
        rows += [(id, None, f"SEX//{'FM'[id % 2]}", None), (id, DAY, f"LAB//{id % 3}", 1.5)]
        rows += [(id, DAY - pd.DateOffset(years=30 + id), "MEDS_BIRTH", None)]
    frame = pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value"])
    codes = {
        "code": ["LAB//0", "LAB//1", "LAB//2", "LAB//9"],
        "description": ["Sodium", "Urea", None, "Urea"],
        "parent_codes": [["LOINC/1", "LOINC/2"], ["LOINC/1"], [], None],
    }
    for name, table in {"data/0": frame, "metadata/codes": pd.DataFrame(codes)}.items():
        (tmp_path / "meds" / name).parent.mkdir(parents=True)
        table.to_parquet(tmp_path / f"meds/{name}.parquet")
    return tmp_path / "meds"


def test_static_rows_and_births_are_covariates(meds):
    events = dc.read_events(meds)
    assert events.covariates[:2].astype(object).map(lambda x: "" if pd.isna(x) else x).to_dict(
        "list"
    ) == {
        "age": [31, 32],
        "HEIGHT//cm": [170, ""],
        "RACE": ["", "a+b"],
        "SEX": ["M", "F"],
        "SMOKER": [True, False],
    }
    assert list(events.around(where=["SEX=F", "age>=40"]).ids) == [10, 12]
    with pytest.raises(dc.InputError, match="holds the levels"):
        events.around(where="SEX!=male")


def test_types_can_take_their_descriptions_or_parents(meds, command, tmp_path):
    described = dc.read_events(meds, code_names="description")
    assert set(described.types) == {"LAB: Sodium", "LAB: Urea (LAB//1)", "LAB//2"}
    rolled = dc.read_events(meds / "data", code_names="parent")
    assert (set(rolled.types), rolled.values) == ({"LAB: LOINC/1", "LAB//2"}, None)
    assert "Sodium" in command("describe", meds).out
    steps = {"cohort": {"index": "LAB: Sodium"}, "code_names": "description"}
    run = dc.cluster_partitions(meds, tmp_path / "out", dc.PathwayClustering(1), **steps)
    assert len(dc.read_like(run.model, meds)) == run.patients == 4
    # A model reads the values of new data only if its own were read.
    for cohort in (described, dc.read_events(meds, value="")):
        again = dc.read_like(dc.PathwayClustering(1).fit(cohort), meds)
        assert (again.values is None) == (cohort.values is None)
    (meds / "metadata/codes.parquet").unlink()
    with pytest.raises(dc.InputError, match="gives no code a parent"):
        dc.read_events(meds, code_names="parent")
