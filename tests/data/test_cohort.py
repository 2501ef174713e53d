import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decursus import Events, InputError, read_events
from decursus.data import ordering
from decursus.data.cohort_rules import apply_rules


def dated(**patients):
    """Events from text such as "A0 B9", in days since 1 January 2021."""
    rows = [
        (id, pd.Timestamp("2021-01-01") + pd.Timedelta(days=float(word[1:])), word[0])
        for id, words in patients.items()
        for word in words.split()
    ]
    return read_events(pd.DataFrame(rows, columns=["id", "time", "event"]))


def spelt(events):
    return [" ".join(f"{name}{time:g}" for name, time in each) for each in events]


def test_ninety_days_around_surgery_with_the_first_chemotherapy():
    events = dated(p="C0 V10 S100 C120 C140 S150 V190 V191", q="V0", r="S5")
    cohort = events.around("S", before=90, after=90, first_only=["C"])
    assert spelt(cohort) == ["V-90 S0 C20 S50 V90", "S0"]
    assert (list(cohort.ids), cohort.window) == (["p", "r"], (-90, 90))
    attrition = cohort.attrition
    assert attrition["patients"].tolist() == [3, 2, 2, 2]
    assert attrition["events_removed"].tolist() == [0, 1, 2, 1]
    assert cohort.take([1]).attrition.iloc[-1].tolist() == ["Subset", 1, 1, 1, 5, 0]


def test_index_dates_and_a_patient_with_nothing_in_the_window():
    events = dated(p="A0 B12", q="A300", r="A0")
    cohort = events.around({"p": date(2021, 1, 11), "q": date(2021, 1, 1), "x": None}, 5, 5)
    assert (spelt(cohort), cohort.types) == (["B2", ""], ("B",))
    assert "2021" not in json.dumps(cohort.rules)
    with pytest.raises(InputError, match="--index-dates"):
        apply_rules(events, cohort.rules)
    again = apply_rules(events, cohort.rules, index_dates={"r": date(2021, 1, 2)})
    assert spelt(again) == ["A-1"]


def test_follow_up_is_counted_and_can_be_required():
    events = dated(p="S0.5 A4.5 A5.5", q="S0.5 A9", r="S0")
    ends = {"p": date(2021, 1, 5), "q": date(2021, 1, 11)}
    cohort = events.around("S", after=10, follow_up=ends)
    assert spelt(cohort) == ["S0 A4", "S0 A8.5", "S0"]
    assert cohort.incomplete.tolist() == [True, False, False]
    assert cohort.attrition["patients_flagged"].sum() == 1
    np.testing.assert_array_equal(cohort.follow_up, [3.5, 9.5, np.nan])
    assert list(cohort.around(complete_only=True).ids) == ["q", "r"]


def test_keep_drop_and_group():
    names = ["C50", "C50.1", "C50.9", "C61", "I10"]
    events = Events.from_sequences([[(name, time) for time, name in enumerate(names)]])
    with pytest.warns(UserWarning, match="given to keep: 'absent'.$"):
        assert events.keep(["C50*", "absent", "Z99"]).types == ("C50", "C50.1", "C50.9")
    assert events.drop("C50").types == tuple(names[1:])
    grouped = events.group({"C*": "cancer", "C50*": "breast", "C50.9": "unsure"})
    assert [name for name, _ in grouped[0]] == ["breast", "breast", "unsure", "cancer", "I10"]
    assert events.around(groups={"x": ["C61", "I10"]}, grouped_only=True)[0] == [("x", 3), ("x", 4)]


def test_dates_count_from_the_first_event_that_remains():
    assert spelt(dated(p="B0 A100 A101", q="B0").drop("B")) == ["A0 A1", ""]
    assert spelt(dated(p="B0 A100").around("B", drop="B")) == ["A100"]


def test_tie_order_is_that_of_the_cohort():
    events = dated(p="A0 B0 B1 A500")
    assert events.types == ("B", "A")
    assert spelt(events.around(after=10)) == ["A0 B0 B1"]


def test_collapse_repeats():
    events = dated(p="A0 A0 A1 B2 A3 A9", q="A0")
    assert spelt(events.collapse_repeats()) == ["A0 B2 A3", "A0"]
    assert spelt(events.collapse_repeats(0)) == ["A0 A1 B2 A3 A9", "A0"]
    assert spelt(events.collapse_repeats(2)) == ["A0 B2 A9", "A0"]


def test_rare_types_are_resolved_to_a_list():
    events = dated(p="A0 B1 B2", q="A0")
    assert events.drop_rare(2).types == events.drop_rare(0.6).types == ("A",)
    assert spelt(apply_rules(dated(x="A0 B1 Z2"), events.drop_rare(2).rules)) == ["A0"]


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("SABC"), st.integers(0, 12)), max_size=9), max_size=6
    ),
    st.integers(0, 6),
)
def test_rules_match_a_plain_loop_and_replay_on_any_part(monkeypatch, sequences, reach):
    monkeypatch.setattr(ordering, "_BLOCK", 4)
    sequences = [*sequences, [("S", 0), ("A", 0), ("C", 0)]]
    events = Events.from_sequences(sequences)
    cohort = events.around("S", reach, reach, first_only="C", drop="A", collapse_within=0)
    expected = []
    for each in sequences:
        if (zero := min((t for name, t in each if name == "S"), default=None)) is not None:
            near = {(name, t - zero) for name, t in each if abs(t - zero) <= reach and name != "A"}
            later = sorted(event for event in near if event[0] == "C")[1:]
            expected.append(sorted(near - set(later)))
    assert [sorted(each) for each in cohort] == expected
    assert cohort.attrition["events_removed"].sum() == len(events.codes) - len(cohort.codes)
    rules = json.loads(json.dumps(cohort.rules))
    parts = [apply_rules(events.take([at]), rules) for at in range(len(events))]
    assert [each for part in parts for each in part.with_types(cohort.types)] == list(cohort)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"index": "s"}, "Did you mean 'S'"),
        ({"keep": ["A", "s"]}, "Did you mean 'S'"),
        ({"drop": "nothing"}, "The types include 'A', 'S'"),
        ({"keep": []}, "is empty"),
        ({"index": "S", "before": -5}, "0 or more"),
        ({"index": "S", "after": float("nan")}, "finite"),
        ({"index": "S", "before": 1, "after": -2}, "is empty"),
        ({"before": 5}, "--index"),
        ({"index": {"x": date(2021, 1, 1)}}, "No id among the index dates"),
        ({"index": {"p": 3}}, "numbers"),
        ({"index": {"p": None}}, "No patient is left"),
        ({"after": 5, "complete_only": True}, "--follow-up"),
        ({"min_patients": 2}, "No event type is that common"),
        ({"groups": {"x": ["A"], "y": ["A"]}}, "in both"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        dated(p="A0 S1").around(**options)


@pytest.mark.parametrize("rule", [{"step": "fly"}, {"step": "keep"}, "keep"])
def test_unknown_rules(rule):
    with pytest.raises(InputError, match="not a cohort rule"):
        apply_rules(dated(p="A0"), [rule])


@pytest.mark.parametrize(
    "rule",
    [
        {"step": "group", "groups": "a"},
        {"step": "align", "index": [1]},
        {"step": "keep", "types": "AB"},
        {"step": "window", "before": "9", "after": None},
        {"step": "window", "before": None, "after": 10**30},
    ],
)
def test_a_rule_with_a_setting_of_the_wrong_type(rule):
    with pytest.raises(InputError, match="not a cohort rule"):
        apply_rules(Events.from_sequences([[("A", 0)]]), [rule])
