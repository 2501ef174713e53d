import os
import subprocess
import sys

import pytest

from decursus.cli import main

EVENTS = """Patient;Day;Code
1;01/03/2021;C50.1
1;01/03/2021;C50.1
1;11/03/2021;surgery
1;25/03/2021;chemo
2;05/03/2021;surgery
3;05/03/2021;C61
"""
COLUMNS = ["--id", "patient", "--time", "day", "--event", "code"]


@pytest.fixture
def events(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    return tmp_path / "events.csv"


def lines(result):
    assert result.status == 0, result.err
    return [" ".join(line.split()) for line in result.out.splitlines()]


def test_describe(command, events):
    assert {
        "Patients 3",
        "Events 6",
        "Event types 4",
        "Time span 2021-03-01 to 2021-03-25",
        "Ties 2 events (33%) share a patient and a time",
        "Duplicates 1 (same patient, time and type as another event)",
        "Day dates, day first",
        "surgery 2 2",
    } <= set(lines(command("describe", events, *COLUMNS)))


def test_types_that_differ_only_in_case_are_pointed_out(command, events):
    assert "in case" not in command("describe", events, *COLUMNS).out
    events.write_text(f"{EVENTS}3;06/03/2021;SURGERY\n")
    assert "kept apart: 'SURGERY', 'surgery'." in command("describe", events, *COLUMNS).out


def test_cohort_options(command, events, tmp_path):
    (tmp_path / "ends.csv").write_text("patient,end\n1,2022-01-01\n2,2021-03-06\n")
    (tmp_path / "groups.csv").write_text("code,group\nC*,cancer\n")
    result = command(
        *["describe", events, *COLUMNS, "--index", "surgery", "--before", 30, "--after", 30],
        *["--groups", tmp_path / "groups.csv", "--group", "chemo=drug", "--collapse-repeats"],
        *["--follow-up", tmp_path / "ends.csv", "--complete-only"],
    )
    assert {
        "cancer 1 1",
        "drug 1 1",
        "Has the index event surgery 2 5 1 1 0",
        "Follow-up ends inside the window 2 5 0 0 1",
        "Followed to the end of the window 1 4 1 1 0",
    } <= set(lines(result))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time", "when"], "has no column 'when'"),
        ([*COLUMNS, "--date-format", "iso"], "is one of 'dmy'"),
        ([*COLUMNS, "--group", "chemo"], "EVENT=GROUP"),
        ([*COLUMNS, "--index", "x", "--index-dates", "y"], "not both"),
    ],
)
def test_bad_input(command, events, arguments, message):
    result = command("describe", events, *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_terminal_that_lacks_a_letter_shows_its_escape(tmp_path):
    (tmp_path / "events.csv").write_text("id,time,event\n1,0,caf\u00e9 \u2265 2\n", "utf-8")
    arguments = [sys.executable, "-m", "decursus", "describe", tmp_path / "events.csv"]
    shown = subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "caf\u00e9 \\u2265 2" in shown.decode("cp1252")


def test_a_pattern_of_codes_is_none_of_files(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text("id,time,event\na,0,E11\nb,0,I10\n")
    monkeypatch.setattr(sys, "argv", ["decursus", "describe", "events.csv", "--index", "E*"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert (stop.value.code, capsys.readouterr().err) == (0, "")


@pytest.mark.parametrize(("flags", "deaths"), [(("1", "0"), True), (("2021-03-01", ""), False)])
def test_a_table_of_follow_up_says_who_died(command, tmp_path, flags, deaths):
    events, people = tmp_path / "events.csv", tmp_path / "people.csv"
    events.write_text("id,time,event\na,2021-01-01,x\nb,2021-01-01,x\n")
    people.write_text("id,end,died\na,2021-03-01,{}\nb,2021-04-01,{}\n".format(*flags))
    done = command("describe", events, "--follow-up", people, "--follow-up-column", "end")
    assert done.status == 0
    assert ("end the follow-up of 1 patients" in done.out) == deaths


def test_a_slip_among_the_deaths_is_refused(command, tmp_path):
    (events := tmp_path / "events.csv").write_text("id,time,event\na,1,x\nb,1,x\n")
    (people := tmp_path / "people.csv").write_text("id,end,died\na,5,1\nb,7,ca. 1\n")
    done = command("describe", events, "--follow-up", people, "--follow-up-column", "end")
    assert "line 3, column 'died'" in done.err
