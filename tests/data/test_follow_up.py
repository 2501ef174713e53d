"""People, observed time, precision and death, in cohorts and in periods."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decursus as dc
from decursus.data import ordering


def events(*rows, columns=("id", "time", "event")):
    return dc.read_events(pd.DataFrame([row.split(",") for row in rows], columns=list(columns)))


def observed(*rows):
    frame = pd.DataFrame([row.split(",") for row in rows], columns=["id", "start", "end"])
    return frame.assign(**{key: pd.to_datetime(frame[key]) for key in ("start", "end")})


def removed(cohort):
    return dict(cohort.attrition[["step", "patients_removed"]].query("patients_removed > 0").values)


def test_people_of_the_index_table_stay_without_events():
    dates = pd.Series(pd.to_datetime(["2021-01-01", "2021-02-01", None]), ["a", "b", "c"])
    cohort = events("a,2021-01-11,x", "d,2021-01-11,x").around(dates, after=30)
    assert (list(cohort.ids), list(cohort)) == (["a", "b"], [[("x", 10)], []])
    assert cohort.to_dates([1], [0]) == np.datetime64("2021-02-01")
    assert cohort.attrition["patients"].iloc[0] == 4
    assert removed(cohort) == {"Has an index date": 2}


def test_a_table_brings_back_nobody_who_was_left_out():
    raw, index = events("1,0,x", "2,0,y"), {1: 0, 2: 0, 3: 0}
    assert list(raw.around(index).ids) == list("123")
    assert list(raw.drop("y").around(index).ids) == list("123")
    assert list(raw[:1].around(index).ids) == list(raw.around("x").around(index).ids) == ["1"]


def test_the_index_lies_in_observed_time_and_completeness_needs_the_look_back():
    raw = events("1,2010-06-01,dx", "1,2021-03-01,dx", "2,2021-03-01,dx", "3,2020-01-05,dx")
    table = observed(*(f"{id},2020-01-01,2022-12-31" for id in "123"))
    cohort = raw.around("dx", 90, 90, observed=table)
    assert cohort.origins[0] == np.datetime64("2021-03-01")
    assert cohort.incomplete.tolist() == [False, False, True]
    assert list(raw.around("dx", 90, 90, observed=table, complete_only=True).ids) == list("12")


def test_follow_up_ends_at_a_gap_and_a_later_death_is_not_its_end():
    raw = events("a,2020-02-01,dx", "a,2020-07-01,x", "a,2021-03-01,Death", "b,2020-02-01,dx")
    table = observed(
        "a,2020-01-01,2020-02-10", "a,2020-02-11,2020-03-01", "a,2021-01-01,2021-12-31"
    )
    cohort = raw.around("dx", observed=table)
    assert list(cohort) == [[("dx", 0), ("Death", 394)]]
    assert (cohort.follow_up.tolist(), cohort.died.tolist()) == ([29], [False])
    assert removed(cohort) == {"Has the index in observed time": 1}


def test_a_washout_gives_new_users():
    raw = events(
        *("new,2020-06-01,drug", "new,2020-07-01,drug"),
        *("old,2020-01-10,drug", "old,2020-03-10,drug", "old,2020-05-10,drug"),
        *("again,2020-01-10,drug", "again,2020-09-01,drug"),
    )
    table = observed(*(f"{id},2020-01-01,2020-12-31" for id in ("new", "old", "again")))
    cohort = raw.around("drug", washout=90, observed=table)
    assert dict(zip(cohort.ids, cohort.origins.astype("M8[D]").astype(str), strict=True)) == {
        "again": "2020-09-01",
        "new": "2020-06-01",
    }
    # Without a table, the first event of any type stands for the start of observation.
    assert list(events("a,0,visit", "a,100,drug", "b,100,drug").around("drug", washout=90).ids) == [
        "a"
    ]


def test_the_end_of_the_study_is_everybodys():
    raw = events("a,2020-01-01,x", "a,2020-03-01 18:00,x", "a,2020-03-02,x", "b,2021-01-01,x")
    cohort = raw.around(study_end="2020-03-01")
    assert (cohort.lengths.tolist(), cohort.follow_up.tolist()) == ([2], [60])
    assert list(dc.apply_rules(raw, json.loads(json.dumps(cohort.rules)))) == list(cohort)


def test_where():
    raw = events(*(f"{id},0,x" for id in "abcd"))
    people = pd.DataFrame({"age": [17, 18, np.nan], "sex": ["F", "M", "F"]}, list("abc"))

    def who(*conditions):
        return "".join(raw.around(where=conditions, covariates=people).ids)

    assert [who("age>=18"), who("sex = F"), who("sex=F,M", "age<30"), who("age!=17")] == [
        *("b", "ac", "ab", "b")
    ]
    assert removed(raw.around(where="age>=18", covariates=people)) == {"Has age>=18": 3}
    for bad, message in [("age", "no condition"), ("sex=f", "'F', 'M'"), ("bmi>1", "no column")]:
        with pytest.raises(dc.InputError, match=message):
            who(bad)


def test_a_day_ties_with_its_events_and_death_is_last():
    day = "p,2021-03-04"
    raw = events(f"{day},Death", f"{day},drug", f"{day} 14:30,surgery")
    cohort = raw.around("surgery", before=0)
    assert ([time for _, time in cohort[0]], cohort[0][-1][0]) == ([0, 0, 0], "Death")
    later = events(f"{day},Death", f"{day} 14:30,surgery", f"{day} 20:30,scan")
    assert later.around("surgery", before=0)[0] == [("surgery", 0), ("scan", 0.25), ("Death", 0.25)]


def test_a_day_at_the_edge_of_the_window_is_inside():
    raw = events("p,2021-03-01,x", "p,2021-03-04 14:30,surgery", "p,2021-03-08,y")
    assert raw.around("surgery", 3, 3)[0] == [("x", -3), ("surgery", 0)]
    raw = events("p,2021-03-04,surgery", "p,2021-03-07 18:00,x", "p,2021-03-08,y")
    assert raw.around("surgery", 3, 3)[0] == [("surgery", 0), ("x", 3.75)]


def test_midnight_among_hourly_readings_is_a_time():
    raw = events(
        *(f"p,2021-03-0{at}:00,pulse" for at in ("3 18", "4 00", "4 06")), "p,2021-03-04 12:00,cut"
    )
    assert [time for _, time in raw.around("cut")[0]] == [-0.75, -0.5, -0.25, 0]


def test_resolution_of_a_day():
    raw = events("p,2021-03-04 09:00,x", "p,2021-03-04 14:30,cut", "p,2021-03-05 01:00,y")
    at = {"p": pd.Timestamp("2021-03-04 14:30")}
    for index in ("cut", at):
        assert [t for _, t in raw.around(index, before=0, resolution="day")[0]] == [0, 0, 1]


def test_periods_cover_observed_time_only():
    raw = events("a,2010-03-01,x", "a,2015-01-01,x", "a,2020-03-01,x", "b,2015-01-01,x")
    table = observed(
        *("a,2010-01-01,2010-06-30", "a,2020-01-01,2020-06-30"),
        *("b,2010-01-01,2015-01-20", "c,2010-01-01,2010-01-30"),
    )
    periods = dc.make_periods(raw.around(observed=table), 30)
    assert periods.lengths.tolist() == [14, 62, 1]
    assert periods.periods[:14].tolist() == [*range(7), *range(121, 128)]
    assert periods.periods[periods.values.toarray()[:, 0] > 0].tolist() == [1, 123, 60]
    assert periods.end_known.all()
    assert periods.silence == pytest.approx([12 / 14, 61 / 62, 1])


def test_death_ends_the_periods_and_is_no_feature():
    raw = events("a,2020-01-01,x", "a,2020-02-29,Death", "a,2020-06-01,x", "b,2020-01-01,x")
    periods = dc.make_periods(raw.around(observed=observed("a,2020-01-01,2024-12-31")), 30)
    assert (periods.lengths.tolist(), periods.features) == ([2], ("x",))
    plain = dc.make_periods(raw, 30)
    assert plain.died.tolist() == plain.end_known.tolist() == [True, False]
    assert dc.make_periods(raw, rules=plain.rules).lengths.tolist() == [2, 1]
    assert len(raw.keep("x").codes) == 3
    assert dc.make_periods(raw.drop("Death"), 30).died.tolist() == [True, False]
    assert dc.make_periods(raw.around(death=[]), 30).lengths.tolist() == [6, 1]


def test_an_onset_before_the_record_is_prevalent():
    raw = events(*(f"{id},2020-0{month}-01,x" for id in "abcd" for month in (1, 5)))
    labels = {"id": list("abc"), "onset": ["2019-11-15", "2020-01-01", None]}
    periods = dc.make_periods(raw, 30, labels)
    assert periods.prevalent.tolist() == [1, 0, 0, -1]
    np.testing.assert_array_equal(periods.take([0, 1, 2]).onsets, [-2, 0, np.nan])


def spells(*rows):
    times, ends = np.array(rows, float).T
    codes = np.arange(len(rows), dtype=np.int32)
    return dc.Events.from_rows(
        pd.Index([0]), 0 * codes, codes, times, "ABCD"[: len(rows)], ends=ends
    )


def test_windows_and_follow_up_clip_spells():
    raw = spells((0, 10), (5, 40), (30, np.nan), (35, np.inf))
    frame = raw.around("C", 20, 60, follow_up={0: 50}).to_frame().set_index("event")
    assert frame[["time", "end"]].fillna(-1).T.to_dict("list") == {
        "B": [-20, 10],
        "C": [0, -1],
        "D": [5, 20],
    }


def test_a_spell_counts_in_every_period_that_it_covers():
    periods = dc.make_periods(spells((0, 60), (45, np.inf), (70, 95)), 30)
    assert (periods.values.toarray().T > 0).tolist() == [[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 1, 1]]


def test_rules_from_before_observed_time_replay_as_they_did():
    raw = events(
        "p,2021-03-04,drug", "p,2021-03-04 12:00,cut", "p,2021-03-05,Death", "p,2021-03-09,x"
    )
    rules = [{"step": "align", "index": ["cut"]}, {"step": "window", "before": 0, "after": 9}]
    assert dc.apply_rules(raw, rules)[0] == [("cut", 0), ("Death", 0.5), ("x", 4.5)]
    assert (
        list(dc.apply_rules(raw, [{"step": "align", "index": None}], index_dates={"q": None})) == []
    )


DAYS = st.integers(0, 40)


@given(
    st.lists(st.tuples(st.integers(0, 3), DAYS, st.sampled_from(["x", "x", "x", "Death"]))),
    st.lists(st.tuples(st.integers(0, 5), DAYS, st.integers(0, 9))),
    st.sampled_from([1, 3, 7]),
)
def test_periods_match_a_walk_through_the_days(monkeypatch, rows, stretches, length):
    monkeypatch.setattr(ordering, "_BLOCK", 4)
    rows, stretches = [*rows, (9, 0, "x")], [*stretches, (9, 0, 0)]
    day = pd.Timestamp("2020-01-01")
    frame = pd.DataFrame([(p, day + pd.Timedelta(days=t), e) for p, t, e in rows])
    table = [(p, *(day + pd.Timedelta(days=t) for t in (a, a + n))) for p, a, n in stretches]
    cohort = dc.read_events(frame.set_axis(["id", "time", "event"], axis=1)).around(
        observed=pd.DataFrame(table, columns=["id", "start", "end"])
    )
    expected, dead = {}, []
    for who in sorted({p for p, _, _ in stretches}):
        death = min((t for p, t, e in rows if (p, e) == (who, "Death")), default=99)
        days = {t for p, a, n in stretches for t in range(a, a + n + 1) if p == who and t <= death}
        dead += [death in days] * bool(days)
        for t in sorted(days):
            key = who, (t - min(days)) // length
            expected[key] = expected.get(key, 0) + rows.count((who, t, "x"))
    periods = dc.make_periods(cohort, length)
    assert periods.to_frame().set_index(["id", "period"])["x"].to_dict() == expected
    assert (len(periods.periods), periods.died.tolist()) == (len(expected), dead)


def test_deaths_in_the_observation_table():
    people = {
        "id": list("abc"),
        "start": [""] * 3,
        "end": ["2020-03-01"] * 3,
        "died": ["yes", "no", None],
    }
    cohort = events("a,2020-01-01,x", "b,2020-01-01,x").around(observed=dc.read_observed(people))
    assert cohort.died.tolist() == [True, False, False]
    assert dc.make_periods(cohort, 30).lengths.tolist() == [3, 3, 1]
    assert not cohort.around(study_end="2020-02-01").died.any()


def test_a_later_table_keeps_earlier_deaths_and_ends():
    raw = events("a,2020-01-01,x", "a,2020-01-11,Death", "b,2020-01-01,x")
    table = observed("a,2020-01-01,2020-12-31", "b,2020-01-01,2020-12-31")
    cohort = raw.drop("Death").around(study_end="2020-01-21").around(observed=table)
    assert (cohort.follow_up.tolist(), cohort.died.tolist()) == ([10, 20], [True, False])


def test_deaths_in_a_ready_table():
    table = {"id": list("aabbcc"), "period": [0, 1] * 3, "x": 1, "dead": [0, 1, 0, 0, 1, 1]}
    periods = dc.read_periods(pd.DataFrame(table), death="dead")
    assert (periods.features, periods.died.tolist()) == (("x",), [True, False, True])
    assert dc.read_periods(pd.DataFrame(table), rules=periods.rules).died.sum() == 2
    with pytest.raises(dc.InputError, match="after the patient's death"):
        dc.read_periods(pd.DataFrame(table | {"dead": [1, 0] * 3}), death="dead")


@pytest.mark.parametrize("zoned_index", [True, False])
def test_a_clock_change_loses_neither_the_index_nor_the_last_day(zoned_index):
    days = pd.to_datetime(["2021-10-01", "2021-12-30"])
    rows = pd.DataFrame({"id": "a", "time": days.tz_localize("Europe/Paris"), "event": ["s", "x"]})
    index = "s" if zoned_index else {"a": days[0]}
    assert dc.read_events(rows).around(index, before=0, after=90)[0] == [("s", 0), ("x", 90)]


@pytest.mark.parametrize(
    ("name", "groups"), [("Died", None), ("DECEASED", None), ("R99", {"R96-R99": "Death"})]
)
def test_death_by_another_name(name, groups):
    events = dc.Events.from_sequences([[("s", 0), (name, 59)], [("s", 0)]])
    for before in (events, events.around("s")):
        cohort = before.around("s", groups=groups)
        assert (cohort.died.tolist(), cohort.follow_up[0]) == ([True, False], 59)


def test_rules_take_their_tables_as_around_does():
    raw = events("7,2021-01-11,x", "8,2021-01-11,x")
    table = observed("7,2021-01-01,2021-12-31")
    cohort = raw.around("x", observed=table)
    assert list(dc.apply_rules(raw, cohort.rules, observed=table).ids) == list(cohort.ids) == ["7"]
    with pytest.raises(dc.InputError, match="no table 'observation'"):
        dc.apply_rules(raw, cohort.rules, observation=table)
