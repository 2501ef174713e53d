import gzip
import itertools
import json
import time
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from decursus import InputError, read_events
from decursus.io import events as reader


@pytest.fixture
def read(tmp_path):
    def read_lines(*lines, **options):
        (tmp_path / "e.csv").write_text("\n".join(["id,event,time", *lines]))
        return read_events(tmp_path / "e.csv", **options)

    return read_lines


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_offsets_in_any_machine_time_zone(read, monkeypatch, zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        events = read("p,A,2021-03-01T23:30-05:00", "p,B,2021-03-02T02:00Z")
    time.tzset()
    assert events[0] == [("B", 0), ("A", 2.5 / 24)]
    assert events.origins.tolist() == [datetime(2021, 3, 2, 2)]


def test_row_order_and_ties(read):
    for lines in itertools.permutations(["p,B,9", "q,A,0", "p,A,1"]):
        events = read(*lines)
        assert list(events.ids) == ["p", "q"]
        assert list(events) == [[("A", 1), ("B", 9)], [("A", 0)]]
    tied = read("p,A,0", "p,B,0", "q,B,0", "q,A,0")
    assert tied[0] == tied[1]


def test_ids_and_codes_stay_as_typed(read):
    events = read("NA,250.1,0", "9007199254740993,250.10,0", "7,NA,0", "007,NA,0", "7,NA,0")
    assert list(events.ids) == ["007", "7", "9007199254740993", "NA"]
    assert set(events.types) == {"250.1", "250.10", "NA"}
    assert events.lengths.tolist() == [1, 2, 1, 1]
    assert list(read("7,A,0", "007,A,0", "00,A,0", "0,A,0").ids) == ["0", "00", "007", "7"]
    with pytest.raises(InputError, match="line 3, column 'id': the id is blank"):
        read("p,A,0", ",A,1")


def test_text_and_integer_ids_have_one_order(read):
    ids = [10, -3, 2**63 - 1, 2, -20]
    frame = read_events(pd.DataFrame({"id": ids, "time": 0, "event": 123456789012345.0}))
    assert frame.ids.tolist() == sorted(ids)
    assert frame.types == ("123456789012345",)
    assert list(read(*(f"{id},A,0" for id in ids)).ids) == [str(id) for id in sorted(ids)]
    with pytest.raises(InputError, match="lost digits"):
        read_events(pd.DataFrame({"id": [2.0**60], "time": 0, "event": "A"}))


def test_the_reading_is_recorded():
    frame = pd.DataFrame({"Patient": [1, 1], "Day": ["04/03/2021", "05/03/2021"], "event": "A"})
    events = read_events(frame, "patient", "day", date_format="dmy")
    assert events.history.columns["Day"] == "dates, day first"
    again = read_events(frame, **json.loads(json.dumps(events.reading)))
    assert list(again) == list(events) == [[("A", 0), ("A", 1)]]


def test_limit_on_events_per_patient(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_EVENTS_PER_PATIENT", 2)
    with pytest.raises(InputError, match="patient q has 3 events"):
        read("p,A,0", *["q,A,0"] * 3)


def test_meds(tmp_path):
    day = pd.Timestamp("2150-01-01")
    rows = [
        (1, None, "SEX//F"),
        (1, day - pd.Timedelta(days=9000), "MEDS_BIRTH"),
        (1, day, "LAB//1"),
        (1, day + pd.Timedelta(days=2), "MEDS_DEATH"),
        (2, day, "MEDS_BIRTH//home"),
        (3, None, "SEX//M"),
    ]
    frame = pd.DataFrame(rows, columns=["subject_id", "time", "code"])
    for name, part in {
        "data/train": frame[:4],
        "data/x": frame[4:],
        "metadata": frame[["code"]],
    }.items():
        (tmp_path / name).mkdir(parents=True)
        part.to_parquet(tmp_path / name / "0.parquet")
    for source in (tmp_path / "data/train/0.parquet", tmp_path / "data", tmp_path):
        events = read_events(source)
        assert list(events) == [[("LAB//1", 0), ("MEDS_DEATH", 2)]]
    assert events.attrition["patients"].tolist() == [3, 2, 1]
    assert events.attrition["events_removed"].tolist() == [0, 2, 2]


XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="DEFAULT"/></global>
<trace>
<event><string key="concept:name" value="A &amp; B"><string key="concept:name" value="no"/></string>
<string key="lifecycle:transition" value="start"/>
<date key="time:timestamp" value="2021-03-28T00:00:00.000+01:00"/></event>
<event><date key="time:timestamp" value="2021-03-28T13:00:00.000+02:00"/>
<string key="lifecycle:transition" value="complete"/><string key="concept:name" value="C"/></event>
<string key="concept:name" value="NA"/>
</trace>
<trace><string key="concept:name" value="empty"/></trace>
</log>"""


def test_xes(tmp_path):
    (path := tmp_path / "log.XES.gz").write_bytes(gzip.compress(XES.encode()))
    events = read_events(path)
    assert (list(events.ids), events[0]) == (["NA"], [("A & B", 0), ("C", 0.5)])
    assert events.attrition["patients_removed"].tolist() == [0, 1]
    assert np.array_equal(read_events(path, ignore_offsets=True).times, [0, 13 / 24])
    named = read_events(path, event="concept:name+lifecycle:transition")
    assert named.types == ("A & B+start", "C+complete")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (XES.replace("<log ", '<!DOCTYPE log [<!ENTITY a "b">]><log '), "DOCTYPE"),
        (XES[:-20], "not valid XML"),
        (XES.replace('key="concept:name" value="C"', ""), "line 8, column 'concept:name'"),
        ("<log><event/></log>", "in no trace"),
        ("<log><trace><trace/></trace></log>", "not directly in the log"),
        ("<log/>", "has no events"),
        ("<log>" + "<list>" * 200, "nested"),
        ('<log a="' + "x" * 14_000_000, "over the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_xes(tmp_path, content, message):
    (tmp_path / "log.xes").write_text(content)
    with pytest.raises(InputError, match=message):
        read_events(tmp_path / "log.xes")


def test_dates_in_six_digits_are_not_taken_for_numbers():
    table = pd.DataFrame({"id": "p", "time": [202112, 202201], "event": "A"})
    assert read_events(table).times.tolist() == [0, 31]
    assert read_events(table, date_format="number").times.tolist() == [202112, 202201]
    with pytest.raises(InputError, match=r"six digits.*'ymd'.*--date-format"):
        read_events(table.assign(time=[210325, 210414]))
    assert read_events(table.assign(time=[210325, 210414]), date_format="ymd").times[1] == 20
    assert read_events(table.assign(time=[250321, 40421]), date_format="dmy").times[1] == 10


def test_a_stray_cell_far_away_is_refused_and_a_formatted_one_is_not(tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "time", "event"), ("p", 1, "A")]:
        book.active.append(row)
    book.active["XFD900000"].number_format = "0.00"
    book.save(tmp_path / "events.xlsx")
    assert list(read_events(tmp_path / "events.xlsx")) == [[("A", 1)]]
    book.active["XFD900000"] = "x"
    book.save(tmp_path / "events.xlsx")
    with pytest.raises(InputError, match="XFD900000"):
        read_events(tmp_path / "events.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "events.xlsx") as source,
        zipfile.ZipFile(tmp_path / "unstated.xlsx", "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"A1:XFD900000", b"A1"))
    with pytest.raises(InputError, match="XFD900000"):
        read_events(tmp_path / "unstated.xlsx")


def test_xes_attributes_that_are_called_id_and_event(tmp_path):
    own = XES.replace("lifecycle:transition", "event").replace(
        "<trace>", '<trace><string key="id" value="7"/>', 1
    )
    (path := tmp_path / "log.xes").write_text(own)
    named = read_events(path, id="id", event="event")
    assert (list(named.ids), named.types) == (["7"], ("start", "complete"))
    assert list(read_events(path).ids) == ["NA"]
    path.write_text(XES)
    assert read_events(path, "id", "time", "event").types == ("A & B", "C")


def test_pandas_periods_in_parquet(tmp_path):
    frame = pd.DataFrame(
        {"id": 1, "time": pd.period_range("2021-02", periods=2, freq="M"), "event": "A"}
    )
    frame.to_parquet(tmp_path / "e.parquet")
    assert (
        read_events(tmp_path / "e.parquet").times.tolist()
        == read_events(frame).times.tolist()
        == [0, 28]
    )


@pytest.mark.parametrize("dates", [["2021-03-25", "2021-04-14"], ["25/03/2021", "14/04/2021"]])
def test_repetitive_categories_read_as_their_text(tmp_path, dates):
    rows = {"id": ["007", "7", " 7"] * 20, "time": dates * 30, "event": [*"ab", "b ", "c"] * 15}
    plain = pd.DataFrame(rows | {"value": ["1.5", "2", None, "", "NA"] * 12}).reindex(range(61))
    coded = plain.astype("category").apply(lambda column: column.cat.add_categories("unused"))
    coded.to_parquet(path := tmp_path / "events.parquet", row_group_size=25)
    for source in (coded, path):
        pd.testing.assert_frame_equal(read_events(source).to_frame(), read_events(plain).to_frame())
