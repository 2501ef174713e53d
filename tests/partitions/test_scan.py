import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.data.ids import id_hashes
from decursus.partitions import layout, scan
from decursus.partitions.readers import gather_cohort
from decursus.partitions.sample import Quota
from decursus.workflows import cluster


@pytest.fixture
def scanned(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    return lambda source, **reading: scan.open_source(
        source, scan.EVENT_KEYS, reading, True, scratch, 1
    )


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(layout, "LARGEST_BYTES", 2000 * layout.ROW_BYTES)


def everything(found):
    return gather_cohort(found, {}, Quota(0, 10**6, np.inf)).sample.to_frame()


@pytest.mark.parametrize("ids", [int, str, float, "category"])
@pytest.mark.parametrize("in_order", [True, False])
def test_a_large_file_is_sliced_by_id(ids, in_order, events, scanned, small_slices, tmp_path):
    events = events.astype({"id": ids})
    events = events.sort_values("id") if in_order else events.sample(frac=1, random_state=0)
    events.to_parquet(path := tmp_path / "events.parquet", row_group_size=500, index=False)
    found = scanned(path)
    sizes = [len(dc.read_events(partition).codes) for partition in found.partitions]
    assert len(sizes) == 6
    assert max(sizes) < 2600
    if in_order and ids in (int, str):
        assert max(len(partition.shards[0].groups) for partition in found.partitions) <= 6
    pd.testing.assert_frame_equal(everything(found), dc.read_events(path).to_frame())


@pytest.mark.parametrize(("column", "message"), [("id", "id is blank"), ("time", "date is miss")])
def test_an_error_in_a_slice_names_the_row_of_the_file(
    column, message, events, scanned, small_slices, tmp_path
):
    events = events.astype({"id": "Int64"})
    events.loc[7776, column] = None
    events.to_parquet(path := tmp_path / "events.parquet", row_group_size=500)
    with pytest.raises(dc.InputError, match=f"row 7777, column '{column}': the {message}"):
        everything(scanned(path))


def test_patients_who_span_files_are_regrouped(events, split, scanned, small_slices, monkeypatch):
    monkeypatch.setattr(scan, "_HASHES_AT_ONCE", 100)
    keys = events["id"] // 100
    keys.iloc[-1] = 0
    found = scanned(folder := split(events, keys))
    pd.testing.assert_frame_equal(everything(found), dc.read_events(folder).to_frame())

    monkeypatch.setattr(layout, "_MOST_READINGS", 0)
    with pytest.raises(dc.InputError, match=r"Patient 900 has rows in both .*0.parquet and .*9.pa"):
        scanned(folder)


def test_a_shared_hash_is_no_shared_patient(events, split, scanned, monkeypatch):
    monkeypatch.setattr(scan, "id_hashes", lambda ids: id_hashes(ids.where(ids != 2, 1)))
    found = scanned(split(events, events["id"] % 2))
    assert [len(partition.shards) for partition in found.partitions] == [1, 1]


def test_ids_that_are_numbers_in_one_file_and_text_in_another(events, split, scanned):
    folder = split(events, events["id"] % 2)
    extra = events.head(3).assign(id=["1", "A7", "007"])
    extra[1:].to_parquet(folder / "text.parquet")
    assert len(set(everything(scanned(folder))["id"])) == 902
    extra.to_parquet(folder / "text.parquet")
    pd.testing.assert_frame_equal(everything(scanned(folder)), dc.read_events(folder).to_frame())


def test_the_order_of_dates_is_settled_for_all_partitions(split, scanned):
    frame = pd.DataFrame({"id": [1, 1, 2], "time": ["01/02/2021", "01/03/2021", "25/02/2021"]})
    folder = split(frame.assign(event="a"), "id")
    assert list(everything(scanned(folder))["time"]) == [0, 28, 0]
    pd.DataFrame({"id": [3], "time": "02/26/2021", "event": "a"}).to_parquet(folder / "3.parquet")
    with pytest.raises(dc.InputError, match="Write all its dates one way"):
        scanned(folder)


def test_dates_in_one_file_and_numbers_in_another_are_refused(events, split, scanned):
    folder = split(events, events["id"] % 2)
    pd.DataFrame({"id": [0], "time": 3.5, "event": "a"}).to_parquet(folder / "odd.parquet")
    with pytest.raises(dc.InputError, match=r"odd\.parquet"):
        everything(scanned(folder))


def test_folder_names_give_columns_and_empty_files_are_passed_over(events, scanned, tmp_path):
    events.to_parquet(folder := tmp_path / "data", partition_cols=["event"], index=False)
    events.head(0).to_parquet(folder / "empty.parquet")
    pd.testing.assert_frame_equal(everything(scanned(folder)), dc.read_events(events).to_frame())


@pytest.mark.parametrize("quota", [(50, np.inf, 1), (900, 400, 1), (900, 10, 20)])
def test_the_sample_is_the_least_hashes_within_the_quota(quota, events, split, scanned):
    sample = gather_cohort(scanned(split(events, events["id"] % 9)), {}, Quota(4, *quota)).sample
    sizes = events.groupby("id").size()
    sizes = sizes.iloc[np.argsort(id_hashes(sizes.index, 4))]
    count = max(min(quota[0], (sizes.cumsum() - sizes < quota[1]).sum()), quota[2])
    assert list(sample.ids) == sorted(sizes.index[:count])


def test_only_parquet_can_be_partitioned(command, events, tmp_path):
    events.to_csv(table := tmp_path / "events.csv")
    done = command("cluster", table, "--out", tmp_path / "out", "--partitioned")
    assert done.status == 2
    assert "Give a Parquet file" in done.err


def test_a_folder_too_large_for_memory_is_partitioned_unasked(
    command, events, split, tmp_path, monkeypatch
):
    monkeypatch.setattr(cluster, "_SAMPLED", 100)
    arguments = "cluster", split(events, events["id"] % 2), "--out", tmp_path / "out", "-k", 2
    assert "random sample" not in command(*arguments).out
    monkeypatch.setattr(layout, "free_memory", lambda: 1e6)
    assert "random sample of 100 patients" in command(*arguments).out


def test_a_placeholder_among_numeric_times_is_refused_in_partitions_too(events, split, scanned):
    events = events.assign(time=np.arange(len(events)) % 50)
    events.iloc[3, events.columns.get_loc("time")] = -999
    with pytest.raises(dc.InputError, match=r"'-999' is a placeholder"):
        everything(scanned(split(events, events["id"] % 2)))
