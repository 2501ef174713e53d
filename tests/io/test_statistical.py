"""Files of SAS, Stata, SPSS and R."""

import bz2
import datetime
import gzip
import lzma
import struct
import sys
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
import rdata

from decursus import InputError, read_covariates, read_embeddings, read_events

FIXTURES = Path(__file__).parents[1] / "fixtures" / "r"
DAYS = [datetime.date(2021, 3, 25), datetime.date(2021, 4, 14)]
EVENTS = pd.DataFrame({"id": 7, "time": DAYS, "event": ["surgery", "chemo"]})
EXPECTED = [[("surgery", 0), ("chemo", 20)]]
WRITERS = {"xpt": pyreadstat.write_xport, "dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("frame", [EVENTS, EVENTS.assign(time=pd.to_datetime(DAYS).as_unit("ns"))])
def test_dates(tmp_path, suffix, frame):
    WRITERS[suffix](frame, path := tmp_path / f"e.{suffix}")
    events = read_events(path)
    assert (list(events), list(events.ids)) == (EXPECTED, [7])
    assert events.origins.tolist() == [datetime.datetime(2021, 3, 25)]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(tmp_path, suffix):
    frame = EVENTS.assign(event=[1, 2])
    labels = {"event": {1: "surgery", 2: "chemo"}}
    WRITERS[suffix](frame, path := tmp_path / f"e.{suffix}", variable_value_labels=labels)
    assert list(read_events(path)) == EXPECTED
    people = pd.DataFrame(
        {"id": [1, 2, 3], "age": [60, 71, 999], "died": [0, 1, 0], "sex": [1, 2, 9]}
    )
    labels = {"age": {999: "refused"}, "died": {0: "alive", 1: "dead"}, "sex": {1: "m", 2: "f"}}
    WRITERS[suffix](people, path, variable_value_labels=labels)
    found = read_covariates(path).astype(object).fillna(-1).to_dict("list")
    assert found == {"age": [60, 71, -1], "died": [0, 1, 0], "sex": ["m", "f", "9"]}


def test_statas_single_precision_codes(tmp_path):
    EVENTS.assign(event=250.1).astype({"event": "float32", "time": str}).to_stata(
        tmp_path / "e.dta"
    )
    assert read_events(tmp_path / "e.dta").types == ("250.1",)


def test_statas_months(tmp_path):
    EVENTS.assign(time=pd.to_datetime(DAYS)).to_stata(
        path := tmp_path / "e.dta", convert_dates={"time": "tm"}
    )
    assert read_events(path).times.tolist() == [0, 31]


@pytest.mark.parametrize("name", ["events.rds", "study.RData"])
def test_r(name):
    assert list(read_events(FIXTURES / name)) == EXPECTED
    clocks = read_events(FIXTURES / name, time="at", event="labelled", duration="weeks")
    assert clocks[0] == [("surgery", 0, 7), ("chemo", 20, 34)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", ["e.rds", "e.rds.gz"])
def test_r_files_however_they_are_packed(tmp_path, pack, name):
    content = pack(gzip.decompress((FIXTURES / "events.rds").read_bytes()))
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert list(read_events(tmp_path / name)) == EXPECTED


def test_a_small_r_file_cannot_fill_the_memory(tmp_path):
    (path := tmp_path / "e.RData").write_bytes(gzip.compress(bytes(70 << 20)))
    with pytest.raises(InputError, match="expands to over"):
        read_events(path)
    one_row, many = b"\x80\0\0\0\xff\xff\xff\xff", b"\x80\0\0\0\xff\xf0\xff\xff"
    path.write_bytes(
        gzip.decompress((FIXTURES / "study.RData").read_bytes()).replace(one_row, many)
    )
    with pytest.raises(InputError, match="wrong number of rows"):
        read_events(path)


def test_an_r_sequence_is_read_unless_it_is_vast(tmp_path):
    rdata.write_rds(
        path := tmp_path / "e.rds",
        pd.DataFrame({"id": [1.0, 2.0, 3.0], "age": [60.0, 70.0, 80.0]}, pd.RangeIndex(5, 8)),
    )
    content, stored = gzip.decompress(path.read_bytes()), struct.pack(">3d", 3, 5, 1)
    assert stored in content
    assert read_covariates(path)["age"].tolist() == [60, 70, 80]
    path.write_bytes(content.replace(stored, struct.pack(">3d", 1e7, 5, 1)))
    with pytest.raises(InputError, match="expands to over"):
        read_covariates(path)


def test_an_r_matrix():
    assert read_embeddings(FIXTURES / "vectors.rds").loc["b"].tolist() == [0.5, 1]


@pytest.mark.parametrize("suffix", ["sas7bdat", "xpt", "dta", "sav", "rds", "RData"])
def test_damaged_files_and_missing_libraries(tmp_path, monkeypatch, suffix):
    (path := tmp_path / f"e.{suffix}").write_text("id,time,event\n")
    with pytest.raises(InputError, match="cannot be read"):
        read_events(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(InputError, match=r"decursus\[stats\]"):
        read_events(path)


@pytest.mark.parametrize(("suffix", "kind"), [("xpt", "DATE9"), ("dta", "%td"), ("sav", "DATE11")])
def test_a_date_beyond_the_calendar(tmp_path, suffix, kind):
    path = tmp_path / f"e.{suffix}"
    WRITERS[suffix](EVENTS.assign(time=1e15), path, variable_format={"time": kind})
    with pytest.raises(InputError, match="outside the years"):
        read_events(path)
