import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.partitions import layout


@pytest.fixture(autouse=True)
def one_file_a_partition(monkeypatch):
    monkeypatch.setattr(layout, "PACKED_BYTES", 1)


@pytest.fixture(scope="session")
def simulated():
    return dc.simulate_pathways(900, noise="low", random_state=3)


@pytest.fixture
def events(simulated):
    """Dated events, of patients who start on different days."""
    frame = simulated[0].to_frame().astype({"event": str})
    days = (frame["time"] + frame["id"] % 200).to_numpy().astype("timedelta64[D]")
    return frame.assign(time=(np.datetime64("2020-03-01") + days).astype("datetime64[ms]"))


@pytest.fixture
def split(tmp_path):
    """Write a frame as a Parquet file for each value of a key, with its rows shuffled."""

    def write(frame, keys, name="data", **options):
        (folder := tmp_path / name).mkdir(parents=True)
        for key, rows in frame.groupby(keys):
            shuffled = rows.sample(frac=1, random_state=0)
            shuffled.to_parquet(folder / f"{key}.parquet", index=False, **options)
        return folder

    return write


@pytest.fixture
def same_tables():
    """Check that two folders of results have the same tables, and return their names."""

    def check(first, second):
        names = sorted(path.name for path in first.iterdir())
        assert names == sorted(path.name for path in second.iterdir())
        for name in (name for name in names if name.endswith(".csv")):
            tables = (pd.read_csv(folder / name) for folder in (first, second))
            pd.testing.assert_frame_equal(*tables, rtol=1e-7, atol=1e-9, obj=name)
        return names

    return check


@pytest.fixture(scope="session")
def phenotyped():
    return dc.simulate_phenotypes(500, n_labelled=60, n_features=8, mean_periods=8).periods


@pytest.fixture
def table(phenotyped):
    """A ready table of periods, with labels."""
    return phenotyped.to_frame()


@pytest.fixture
def coded(table, tmp_path):
    """The same as dated events, and a file of labels by period."""
    long = table.drop(columns=["label", "utilization"]).melt(["id", "period"], var_name="event")
    first = pd.DataFrame({"id": table["id"].unique(), "period": 0, "event": "entry"})
    long = pd.concat([first, long[long["value"] > 0]], ignore_index=True)
    days = (30 * long["period"] + long["id"]).to_numpy().astype("timedelta64[D]")
    long["time"] = (np.datetime64("2020-01-01") + days).astype("datetime64[ms]")
    table[["id", "period", "label"]].dropna().to_csv(labels := tmp_path / "labels.csv", index=False)
    return long[["id", "time", "event"]], labels
