"""Ends, values, units and blanks."""

import json

import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus import InputError, read_events
from decursus.partitions import layout
from decursus.partitions.readers import gather_events
from decursus.partitions.sample import Quota
from decursus.partitions.scan import EVENT_KEYS, open_source


def table(text):
    header, *rows = (line.split(",") for line in text.split(";"))
    return pd.DataFrame(rows, columns=header)


def column(events, name):
    return events.to_frame()[name].fillna(-1).tolist()


SPELLS = table(
    "id,time,event,end;a,2021-03-01,drug,2021-03-11;a,2021-03-05,visit,;a,2021-03-21,drug,"
)


@pytest.mark.parametrize(
    "blank", ["", "NA", "NULL", "9999-12-31", "2099-12-31", "Ongoing", "1900-01-01"]
)
def test_a_blank_end_goes_on_in_a_type_that_has_ends(blank):
    events = read_events(SPELLS.assign(end=["2021-03-11", "", blank]))
    assert column(events, "end") == [10, -1, np.inf]


def test_ends_by_another_name_as_durations_or_not_at_all():
    expected = [10, -1, np.inf]
    assert column(read_events(SPELLS.rename(columns={"end": "to"}), end="to"), "end") == expected
    assert column(read_events(SPELLS.assign(n=[10, None, 2]), duration="n"), "end") == [10, -1, 22]
    numbers = SPELLS.assign(time=[0, 4, 20], end=[10, None, None])
    assert column(read_events(numbers), "end") == expected
    assert (
        column(read_events(SPELLS.set_axis(["id", "START", "CODE", "STOP"], axis=1)), "end")
        == expected
    )
    assert read_events(SPELLS, end="").ends is None


def test_a_blank_duration_is_the_patients_usual_one():
    fills = table("id,time,event,n;a,0,A,90;a,90,A,;a,180,A,10;a,190,A,90;a,0,B,7;b,0,A,")
    ends = read_events(fills, duration="n").to_frame().query("event == 'A'")["end"]
    assert ends.tolist() == [90, 180, 190, 280, 0]
    dated = table("id,time,event,n;a,2021-03-01,A,90;b,2021-03-01,A,")
    assert read_events(dated, duration="n").ends.tolist() == [90, 30]


def test_an_end_takes_its_order_and_its_clock_from_the_start():
    events = read_events(
        table("id,time,event,end;a,25/03/2021 12:00,A,04/05/2021;b,01/02/2021 09:00,A,01/02/2021")
    )
    assert events.ends.tolist() == [39.5, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"line 3, column 'end': '2021-03-04' puts the end before the start"),
        ({"duration": "n"}, "line 3, column 'n': '-1' puts the end before"),
        ({"end": "n"}, "line 2, column 'n': '5' is not a date"),
        ({"end": "end", "duration": "n"}, "not both"),
        ({"end": "stop"}, "no column 'stop'"),
    ],
)
def test_bad_ends(tmp_path, options, message):
    SPELLS.assign(end=["", "2021-03-04", ""], n=[5, -1, 3]).to_csv(tmp_path / "e.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_events(tmp_path / "e.csv", **options)
    if "before" in message:
        kept = read_events(tmp_path / "e.csv", **options, skip_invalid=True)
        assert kept.attrition["events"].tolist() == [3, 2]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("<0.1", 0.1), ("> 1000", 1000), ("≤5", 5), (">=60", 60), ("<0,5", 0.5), ("-2", -2)],
        *[("7.2 H", 7.2), ("3.1 (L)", 3.1), ("4.5*", 4.5), ("5.4 mmol/L", 5.4), ("12%", 12)],
        *[("1e3", 1000), ("haemolysed", -1), ("120/80", -1), ("", -1), ("NULL", -1), ("1-5", -1)],
    ],
)
def test_results(written, value):
    events = read_events({"id": "a", "time": [0, 1], "event": "x", "value": [written, "2"]})
    assert (column(events, "value"), events.types) == ([value, 2], ("x",))


LABS = table(
    "id,time,event,value,unit;a,0,glucose,90,mg/dL;a,1,glucose,5,mmol/L;a,2,glucose,99,MG/DL;"
    "a,3,hdl,40,mg/dL;a,4,hdl,45,;a,5,visit,,ward 3"
)


def test_mixed_units_are_kept_apart():
    names = ["glucose [mg/dl]", "glucose [mmol/l]", "glucose [mg/dl]", "hdl", "hdl", "visit"]
    assert [name for name, _ in read_events(LABS)[0]] == names
    inline = LABS.assign(value=LABS["value"] + " " + LABS["unit"]).drop(columns="unit")
    assert [name for name, _ in read_events(inline)[0]] == names
    assert set(read_events(LABS, value="").types) == {"glucose", "hdl", "visit"}


def test_what_five_patients_show_of_a_type_holds_for_new_data():
    common = pd.concat([LABS.assign(id=id, end=[*"     9"]) for id in "abcde"])
    rare = LABS[:1].assign(event="rare", end="3")
    reading = json.loads(json.dumps(read_events(pd.concat([common, rare])).reading))
    assert reading["kinds"] == {"spells": ["visit"], "units": {"glucose": "", "hdl": "mg/dl"}}
    new = read_events(LABS.iloc[[0, 3, 5]].assign(unit=["mg/dL", "mmol/L", ""], end=""), **reading)
    assert new.to_frame()["event"].tolist() == ["glucose [mg/dl]", "hdl [mmol/l]", "visit"]
    assert column(new, "end") == [-1, -1, np.inf]


def test_a_model_reads_only_the_columns_that_its_fit_had():
    points = pd.concat([SPELLS.assign(id=id) for id in "abcdef"]).drop(columns="end")
    model = dc.PathwayClustering(1).fit(read_events(points))
    for source in (points.assign(end="soon", value="1,234"), read_events(SPELLS.assign(value=1))):
        new = dc.read_like(model, source)
        assert (new.ends, new.values) == (None, None)
    model.fit(read_events(points.assign(n=5), duration="n"))
    assert dc.read_like(model, points.assign(n=2)).ends[0] == 2
    assert dc.read_like(model, SPELLS, end="end").ends[0] == 10


@pytest.mark.parametrize("null", ["", "NULL", "\\N", "(null)", "[NULL]", "#N/A", "NaN", ".", "?"])
@pytest.mark.parametrize("key", ["id", "time", "event"])
def test_blanks_are_refused_or_left_out_and_counted(key, null):
    frame = table("id,time,event;NA,2021-03-01,NA;b,2021-03-05,B")
    frame.loc[1, key] = null
    with pytest.raises(InputError, match=f"row 1 .*column '{key}'.*--skip-invalid"):
        read_events(frame)
    events = read_events(frame, skip_invalid=True)
    assert (list(events.ids), events.types) == (["NA"], ("NA",))
    assert events.attrition["events_removed"].tolist() == [0, 1]


def test_partitions_are_read_as_the_whole_is(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "PACKED_BYTES", 1)
    (folder := tmp_path / "data").mkdir()
    for id, (unit, end) in enumerate([("mg/dL", "9")] * 5 + [("mmol/L", "")]):
        rows = table(f"date,code,value,unit,end;1,glucose,<5,{unit},;2,drug,,,{end};NULL,x,,,")
        rows.assign(patient_id=id).to_parquet(folder / f"{id}.parquet")
    scan = open_source(folder, EVENT_KEYS, {"skip_invalid": True}, True, tmp_path, 1)
    found = gather_events(scan, lambda events: events, Quota(0, 100, 1000)).sample
    whole = read_events(folder, skip_invalid=True)
    assert len(scan.partitions) == 6
    assert found.to_frame().equals(whole.to_frame())
    assert (found.reading, found.history.counts) == (whole.reading, whole.history.counts)
    assert column(whole, "end")[-1] == np.inf


def test_meds_values_and_units_in_memory_and_in_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "PACKED_BYTES", 1)
    (folder := tmp_path / "data").mkdir()
    for id, unit in enumerate(["mg/dL", "mmol/L"]):
        row = {"subject_id": [id], "time": pd.Timestamp("2021-03-25"), "code": "glucose"}
        pd.DataFrame(row | {"numeric_value": 5.0, "unit": unit}).to_parquet(
            folder / f"{id}.parquet"
        )
    scan = open_source(folder, EVENT_KEYS, {}, True, tmp_path, 1)
    for events in read_events(folder), gather_events(scan, lambda e: e, Quota(0, 9, 9)).sample:
        assert (events.types, column(events, "value")) == (
            ("glucose [mg/dl]", "glucose [mmol/l]"),
            [5, 5],
        )


def test_nines_as_an_end_mean_unknown_or_not_yet():
    rows = {"id": "a", "time": range(5), "event": "A", "end": [1, 2, -999, 9999, 9999]}
    assert read_events(rows).ends.tolist() == [1, 2, np.inf, np.inf, np.inf]
