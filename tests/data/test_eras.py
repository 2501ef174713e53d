import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decursus as dc
from decursus.data import eras
from reference import eras as reference
from reference.timelines import parse


def cohort_of(*patients):
    return dc.Events.from_sequences(map(parse, patients))


def story(cohort):
    return " ".join(f"{line.event} ({line.ending})" for line in cohort.lines().itertuples())


@pytest.mark.parametrize(
    ("spells", "expected"),
    [
        ("A0:100 A120:200 B150:400", "A (add-on) A+B (step-down) B (stop)"),
        ("A0:200 B190:400", "A (switch) B (stop)"),
        ("A0:400 B100:400", "A (add-on) A+B (stop)"),
        ("A0:100 A300:400", "A (break) A (stop)"),
        ("A0:100 A130:200", "A (stop)"),
        ("A0:100 B130:200 C231:inf", "A (switch) B (break) C (ongoing)"),
        ("B0:200 A170:400", "B (add-on) A+B (step-down) A (stop)"),
        ("A0:400 B100:110", "A (stop)"),
        ("A0:402 B3:400", "A+B (stop)"),
        ("A0:400 B0:200 C210:400", "A+B (switch) A+C (stop)"),
        ("A0:14 B0:14", "A+B (stop)"),
        ("A0:400 B0:200 C190:400", "A+B (switch) A+C (stop)"),
        ("A0:0 B0:0 A21:21 B21:21 X5", "A+B (stop)"),
    ],
)
def test_worked_examples(spells, expected):
    assert story(cohort_of(spells).eras(30)) == expected


prescriptions = st.lists(
    st.tuples(st.sampled_from("CAB"), st.integers(-5, 40), st.integers(0, 15)), max_size=9
).map(lambda rows: [(drug, start, start + days) for drug, start, days in rows])


@settings(max_examples=200)
@given(st.lists(prescriptions, min_size=1, max_size=4), st.integers(0, 5), st.integers(0, 8))
def test_lines_equal_those_found_day_by_day(patients, gap, min_overlap):
    cohort = dc.Events.from_sequences(patients).eras(gap, min_overlap)
    assert list(cohort) == [reference.lines(spells, gap, min_overlap) for spells in patients]


def test_point_events_stay_between_the_lines():
    cohort = cohort_of("X0 A0:50 X20 A60:90 B200:210 X300", "X1", "").eras(30)
    assert sorted(cohort[0]) == parse("A0:90 B200:210 X0 X20 X300")
    assert [cohort[1], cohort[2]] == [parse("X1"), []]
    assert cohort.lines().to_numpy().tolist() == [
        [0, 1, "A", 0, 90, "break"],
        [0, 2, "B", 200, 210, "stop"],
    ]


def test_a_combined_pill_counts_as_its_drugs():
    spells = [("A", 0, 100), ("B+A", 90, 200), ("A", 200, 300), ("B", 200, 300), ("Na+", 400, 450)]
    lines = dc.Events.from_sequences([spells]).eras(30)[0]
    assert lines == [("A", 0, 90), ("A+B", 90, 300), ("Na+", 400, 450)]


def test_a_combination_of_omop_concepts_is_its_drugs():
    spells = [("Drug: A+B", 0, 100), ("Drug: A", 100, 200), ("Drug: B", 100, 200)]
    assert dc.Events.from_sequences([spells]).eras(30)[0] == [("Drug: A+Drug: B", 0, 200)]


def test_a_drug_that_nobody_has_stopped_is_asked_about():
    events = cohort_of("X0 A0:inf B100 Y150", "X0 A0:50 B100")
    with pytest.raises(dc.InputError, match=r"has an end: B, Y\..*--treatments"):
        events.around("X", eras=30)
    for treatments, first in [("", "A"), ("B", "A A+B"), ("*", "A A+B A+B+Y")]:
        cohort = events.around("X", after=365, eras=30, treatments=treatments)
        assert cohort[:1].lines()["event"].tolist() == first.split()
        assert list(dc.apply_rules(events, cohort.rules)) == list(cohort)


def test_lines_count_from_the_index():
    assert story(cohort_of("A-300:-200 X0 B0:100").around("X", eras=30)) == "B (stop)"


@pytest.mark.parametrize("scale", [[], ["--partitioned"]])
def test_a_code_that_never_ends_lasts_like_its_group(command, tmp_path, scale):
    rows = [(id, 0, "old", 100.0) if id < 6 else (id, 0, "new", None) for id in range(12)]
    pd.DataFrame(rows, columns=["id", "time", "event", "end"]).to_parquet(tmp_path / "e.parquet")
    options = ["--group", "old=A", "--group", "new=A", "--eras", 30, "--after", 365, "-k", 1]
    command("cluster", tmp_path / "e.parquet", *options, *scale, "--out", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "lines.csv")["end"].tolist() == [100] * 6 + [365] * 6


def test_eras_are_made_before_the_window_cuts_them():
    cohort = cohort_of("A-50:-5 X0 A10:200 B95:200").around("X", 0, 100, eras=30)
    assert story(cohort) == "A (add-on) A+B (ongoing)"
    assert cohort.lines()["start"].tolist() == [0, 95]


def test_a_stop_needs_the_gap_to_have_been_observed():
    cohort = cohort_of("A0:100", "A0:100", "A0:100").around(follow_up={0: 120, 1: 200}, eras=30)
    assert cohort.lines()["ending"].tolist() == ["ongoing", "stop", "stop"]


def test_death_is_no_stop():
    cohort = cohort_of("A0:100 D90", "A0:100 D300").around(death="D", eras=30)
    assert cohort.lines()["ending"].tolist() == ["death", "stop"]


def test_clock_times_make_no_line_unless_the_settings_are_in_hours():
    starts = pd.to_datetime(["2020-01-01 09:00", "2020-01-01 15:00"])
    table = pd.DataFrame({"id": 1, "time": starts, "event": ["A", "B"]})
    events = dc.read_events(table.assign(end=pd.Timestamp("2020-03-01 08:00")))
    assert events.eras(30)[0] == [("A+B", 0, 60)]
    assert story(events.eras(1 / 24, 1 / 24)) == "A (add-on) A+B (stop)"


def test_rules_replay_on_new_patients():
    rules = cohort_of("A0:10").eras(5, 2).rules
    assert dc.apply_rules(cohort_of("B0:9 C7:9 B14:20"), rules)[0] == [
        ("B", 0, 7),
        ("B+C", 7, 9),
        ("B", 9, 20),
    ]


@pytest.mark.parametrize(
    ("spells", "settings", "message"),
    [
        ("A0", {"eras": 30}, "--end"),
        ("A0:9", {"eras": -1}, "0 or more"),
        ("A0:9", {"min_overlap": 5}, "--eras"),
        ("A0:9", {"eras": 30, "min_patients": 5}, "false breaks"),
    ],
)
def test_bad_settings_are_explained(spells, settings, message):
    with pytest.raises(dc.InputError, match=message):
        cohort_of(spells).around(**settings)


def test_too_many_combinations_are_refused(monkeypatch):
    monkeypatch.setattr(eras, "_MOST_COMBINATIONS", 2)
    with pytest.raises(dc.InputError, match="--keep"):
        cohort_of("A0:100 B50:200").eras(30)


def test_the_command_writes_lines_and_its_model_replays_them(command, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (patient, day + rng.integers(5), drug, 30)
        for patient in range(120)
        for drug, first, last in [("A", 0, 360 if patient % 2 else 150), ("B", 150, 360)]
        for day in range(first, last, 30)
    ]
    source = tmp_path / "fills.parquet"
    pd.DataFrame(rows, columns=["id", "time", "event", "supply"]).to_parquet(source)
    options = ("--duration", "supply", "--eras", "30", "-k", "2")
    whole, parts, new = (tmp_path / name for name in ("whole", "parts", "new"))
    assert command("cluster", source, *options, "--out", whole).status == 0
    assert command("cluster", source, *options, "--out", parts, "--partitioned").status == 0
    assert command("predict", whole / "model.decursus", source, "--out", new).status == 0
    lines = pd.read_csv(whole / "lines.csv")
    assert lines.groupby("id")["event"].agg(" > ".join).nunique() >= 2
    assert lines.loc[lines["line"] == 1, "ending"].tolist() == ["switch", "add-on"] * 60
    clusters = pd.read_csv(whole / "assignments.csv")["cluster"]
    assert clusters.groupby(clusters.index % 2).nunique().tolist() == [1, 1]
    assert pd.read_csv(new / "assignments.csv")["cluster"].equals(clusters)
    for folder in (parts, new):
        assert pd.read_csv(folder / "lines.csv").equals(lines)


def test_the_command_tells_of_blanks_that_change_the_lines(command, tmp_path):
    rows = "".join(
        f"{id},0,diagnosis,\n{id},0,A,{id or ''}\n{id},5,B,\n{id},90,Death,\n" for id in range(12)
    )
    (source := tmp_path / "fills.csv").write_text(f"id,time,event,supply\n{rows}")
    options = ["--duration", "supply", "--eras", 30, "--index", "diagnosis", "-k", 1]
    said = command("cluster", source, *options, "--out", tmp_path / "out").out
    assert "in no line of treatment: B. " in said
    assert "a blank duration is taken as the patient's median" in said


def test_a_line_from_the_start_of_the_window_starts_at_a_plain_zero():
    lines = cohort_of("A0:100").around("A", before=0.0, eras=30).lines()
    assert str(lines["start"][0]) == "0.0"


@pytest.mark.parametrize("partitioned", [False, True])
def test_lines_do_not_reach_past_the_end_of_the_extract(partitioned, tmp_path):
    # Everybody collects 30 days' supply from their start until the extract is taken, on day 600.
    fills = [(id, day) for id in range(12) for day in range(50 * id, 601, 25)]
    table = pd.DataFrame(fills, columns=["id", "time"]).assign(event="A", supply=30)
    table["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["time"], "D")
    (tmp_path / "in").mkdir()
    for number, rows in table.groupby(table["id"] // 6):
        rows.to_parquet(tmp_path / f"in/{number}.parquet")
    run = dc.cluster_partitions(
        tmp_path / "in",
        tmp_path / "out",
        dc.PathwayClustering(1),
        cohort={"index": "A", "after": 365, "eras": 30},
        partitioned=partitioned,
        duration="supply",
    )
    lines = pd.read_csv(tmp_path / "out/lines.csv")
    assert set(lines["ending"]) == {"ongoing"}
    assert lines["end"].tolist() == [min(365, 601 - 50 * id) for id in range(12)]
    assert run.census.attrition["step"].str.contains("up to 2021-08-23").any()
