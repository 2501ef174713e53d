"""Usual names, a date beside a time of day, and wide tables."""

import datetime
import json

import pandas as pd
import pytest

from decursus import InputError, read_events


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (path := tmp_path / "e.csv").write_text(text.replace(" ", "\n"))
        events = read_events(path, **options)
        again = read_events(path, **json.loads(json.dumps(events.reading)))
        assert again.to_frame().equals(events.to_frame())
        return events

    return read_text


@pytest.mark.parametrize(
    "header",
    [
        *["patient_id,date,code", "case:concept:name,time:timestamp,concept:name"],
        *[
            "PatientID,EventDate,Activity",
            "USUBJID,time,event",
            "id,start_date,drug",
            "id,admit_dt,event",
        ],
    ],
)
def test_usual_names(read, header):
    assert read(f"Extract {header} a,2021-03-25,A a,2021-04-14,B")[0] == [("A", 0), ("B", 20)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,patient_id,time,event 1,a,0,A 2,a,1,B", "--id 'patient_id' or --id 'id'"),
        ("id,person_id,time,event 7,a,0,A 7,a,0,B 8,a,1,B", "--id 'person_id' or --id 'id'"),
        ("mrn,person_id,time,event 1,a,0,A", "--id 'mrn' or --id 'person_id'"),
        ("id,time,code,drug a,0,A,B", "--event 'code' or --event 'drug'"),
        ("id,date,start,code a,2021-03-25,2021-03-26,A", "--time 'date' or --time 'start'"),
        ("id,date,time,event a,2021-03-25,2330,A a,2021-03-26,0115,B", "--time 'date' --time"),
        ("id,adm_date,time,event a,2021-03-25,930,A a,2021-03-26,1015,B", "--time 'adm_date'"),
        ("id,NHS_Number,time,event 1,a,0,A 2,a,1,B", "--id 'NHS_Number'"),
        ("id,month,day,event a,3,25,A", "no column 'time'"),
        ("id,time,f1,f2 a,0,1,0", r"no column 'event'.*--event 'f\*'"),
        ("id,from,to,what a,2021-03-25,2021-03-26,A a,2021-04-25,2021-04-26,B", "no column 'time'"),
        ("id,dx1,dx2,dx3 a,A,B,C", "no column 'time'"),
        ("id,date,month1,month2,month3 a,2021-03-25,A,B,C", "no column 'event'"),
    ],
)
def test_what_has_several_readings_is_asked(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_no_question_where_the_other_column_changes_nothing(read):
    assert len(read("id,mrn,time,event 1,a,0,A 1,a,1,B 2,b,0,A")) == 2
    assert len(read("id,patient_id,time,event 1,a,0,A 2,a,1,B", id="id")) == 2
    days = read("id,date,time,event a,2021-03-25,5,A a,2021-04-14,25,B b,2020-01-01,0,A")
    assert days.times.tolist() == [5, 25, 0]
    assert read("id,index_date,time,event a,2021-03-25,5,A a,2021-03-25,25,B").times[1] == 25
    months = " ".join(f"a,{2000 + n}-01-05,{12 * n},A" for n in range(25))
    assert read(f"id,date,time,event {months}").times[1] == 12


def test_a_year_a_month_and_a_day(read):
    assert read("id,Day,Month,Year,event a,25,3,2021,A a,14,04,2021,B").times.tolist() == [0, 20]


@pytest.mark.parametrize(
    "clocks",
    [
        *[("23:30", "01:15"), ("11:30 PM", "1:15 AM"), ("2330", "0115"), (2330, 115)],
        *[(233000, 11500), ("233000", "011500")],
        ("1899-12-30 23:30:00", "1899-12-30 01:15:00"),
        (23.5 / 24, 1.25 / 24),
        (datetime.time(23, 30), datetime.time(1, 15)),
        pd.to_timedelta(["23:30:00", "01:15:00"]),
    ],
)
def test_a_date_and_a_time_of_day(clocks):
    frame = {
        "id": "a",
        "day": ["25/03/2021", "26/03/2021"],
        "at": list(clocks),
        "event": ["A", "B"],
    }
    assert read_events(frame, time=["day", "at"])[0] == [("A", 0), ("B", 1.75 / 24)]


@pytest.mark.parametrize("names", ["date,time", "event_date,event_time", "date,hour", "Datum,time"])
def test_a_clock_is_joined_to_its_date_unasked(read, names):
    events = read(f"id,{names},event a,2021-03-25,23:30,A a,2021-03-26,01:15,B")
    assert events[0] == [("A", 0), ("B", 1.75 / 24)]


def test_milestones(read):
    text = "id,dob,dx,surgery,site a,1950-01-02,01/03/2021,25/03/2021,x b,,01/05/2021,NA,y c,,,,y"
    expected = [[("dx", 0), ("surgery", 24)], [("dx", 0)], []]
    assert list(read(text)) == list(read(text, time=["dx", "surgery"])) == expected
    assert read("id,diagnosis,surgery a,2021-03-01,2021-03-25").types == ("diagnosis", "surgery")
    assert read("id,t_a,t_b a,3,1", time="t_*")[0] == [("t_b", 1), ("t_a", 3)]


def test_diagnosis_positions(read):
    text = "id,time,dx1,dx2,dx3 a,0,I50,E11,NA b,1,J44,I50,N18"
    assert read(text).lengths.tolist() == read(text, event="dx*").lengths.tolist() == [2, 3]
    assert read("id,admitted,dx1,dx2 a,2021-03-25,A,B").types == ("A", "B")
    assert read(text, event=["dx1", "dx2"]).lengths.tolist() == [2, 2]
    paired = read("id,op1,day1,op2,day2 a,A,3,B,1 b,A,2,,", time="day*", event="op*")
    assert list(paired) == [[("B", 1), ("A", 3)], [("A", 2)]]
    with pytest.raises(InputError, match=r"line 3, column 'time'.*missing"):
        read(text.replace("b,1", "b,"))


@pytest.mark.parametrize(
    "names",
    [
        *["Nov.99,Dec.99,Jan.00,Feb.00", "1999-11,1999-12,2000-01,2000-02", "m0,m1,m2,m3"],
        *["X1999.11,X1999.12,X2000.01,X2000.02", "199911,199912,200001,200002"],
        "2021-03-01,2021-03-02,2021-03-03,2021-03-04",
    ],
)
def test_a_state_for_each_month(read, names):
    events = read(f"id,sex,{names} a,F,work,work,,work b,M,school,work,work,work")
    spells = events.to_frame()[["id", "event", "time", "end"]].to_numpy().tolist()
    assert spells == [
        *[["a", "work", 0, 2], ["a", "work", 3, 4]],
        *[["b", "school", 0, 1], ["b", "work", 1, 4]],
    ]


def test_the_commands_say_what_they_took_and_left(command, tmp_path):
    (events := tmp_path / "e.csv").write_text("patient_id,date,code,ward\na,2021-03-25,A,3\n")
    (people := tmp_path / "p.csv").write_text("id,age,seen,left\na,3,2021-03-25,2022-01-01\n")
    tables = ["--index-dates", people, "--index-column", "seen", "--follow-up", people]
    said = command("describe", events, *tables, "--follow-up-column", "left").out
    assert "took the id from patient_id; the time from date; the event from code." in said
    assert "e.csv: columns not used: ward." in said
    assert "p.csv: columns not used: age." in said


def test_an_encoding_is_for_the_main_source_or_the_file_that_it_names(command, tmp_path):
    (events := tmp_path / "e.csv").write_text("id,time,event\na,0,opéra\n", "cp1252")
    (groups := tmp_path / "g.csv").write_text("code,group\nopéra,théâtre\n", "utf-8")
    arguments = ["describe", events, "--encoding", "cp1252", "--groups", groups]
    assert "théâtre" in command(*arguments).out
    groups.write_text(groups.read_text("utf-8"), "utf-16")
    assert f"--encoding {groups}=" in command(*arguments).err
    assert "théâtre" in command(*arguments, "--encoding", f"{groups}=utf-16").out


@pytest.mark.parametrize("clock", ["$5", "inf", "-1e308", "1 234", "1,234.5"])
def test_a_number_that_is_no_time_of_day(clock):
    with pytest.raises(InputError, match="time of day"):
        read_events({"id": ["a"], "d": "2021-03-04", "t": clock, "event": "A"}, time=["d", "t"])
