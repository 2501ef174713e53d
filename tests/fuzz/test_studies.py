"""Tables that are read must also serve the steps that follow, or be refused by them."""

import io

import pandas as pd
from hypothesis import strategies as st

import decursus as dc
from decursus.cli.cluster import _names
from fuzz.harness import CELLS, edited, edited_cells, fuzz, outcome, pick

SPELLS = """id,time,event,end,days,value,unit
a,2021-03-04,A,2021-06-04,90,5.4,mmol/L
a,2021-04-14,B,,30,<0.1,
b,2021-01-31,A,2021-02-28,,126 H,mg/dL
b,2021-07-01,C501,2021-07-01,0,,
"""
OBSERVED = "id,start,end,died\na,2020-01-01,2021-12,0\nb,2021-01-01,2021-07-01,1\nc,,2022-01-01,0\n"
HIERARCHY = "code,parent\nA,AB\nB,AB\nAB,drug\nC501,C50\ndrug,\n"
STATES = "id,Nov.99,Dec.99,Jan.00,Feb.00\na,A,A,B,*\nb,,A,A,A\n"


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def in_days(frame):
    """Return the table with numbers in the place of its dates."""
    return frame.replace(r"^20(\d\d)-(\d\d).*", r"\1\2", regex=True)


def use(draw, events, **steps):
    choices = {"index": "A", "after": 200, "eras": 30, "resolution": "day", "complete_only": True}
    steps |= {key: choices[key] for key in sorted(draw(st.sets(pick(*choices))))}
    if cohort := outcome(events.around, **steps):
        cohort.to_frame()
        outcome(dc.make_periods, cohort, 30)


@fuzz
def test_ends_durations_and_values(draw):
    frame = edited_cells(draw, draw(pick(table(SPELLS), in_days(table(SPELLS)))), CELLS)
    options = draw(pick({}, {"duration": "days"})) | {"skip_invalid": draw(st.booleans())}
    if events := outcome(dc.read_events, frame, **options):
        use(draw, events)


@fuzz
def test_written_results(draw):
    frame, pieces = (
        table(SPELLS),
        pick(*"<>=~.,' -+e%/*()HL1", "\u2212", "\xa0", "µ", "\uff19", "²", ""),
    )
    frame["value"] = [edited(draw, value, pieces, 2) for value in frame["value"]]
    if events := outcome(dc.read_events, frame):
        use(draw, events)


@fuzz
def test_wide_states(draw):
    frame = edited_cells(draw, table(STATES), CELLS)
    steps = pick("m1", "m01", "m2", "m999999", "X1999.11", "2021-03-04", "2021-03-05", "Jan.00")
    frame.columns = ["id", *(draw(pick(name) | steps | CELLS) for name in frame.columns[1:])]
    if events := outcome(dc.read_events, frame, **draw(pick({}, {"event": list(frame)[1:]}))):
        use(draw, events)


@fuzz
def test_observed_periods_and_follow_up(draw):
    spelt = draw(pick(pd.DataFrame, in_days))
    events, frame = dc.read_events(spelt(table(SPELLS))), spelt(table(OBSERVED))
    frame = edited_cells(draw, frame, CELLS)
    tables = {
        "observed": outcome(dc.read_observed, frame),
        "follow_up": outcome(dc.read_dates, frame, time="end"),
    }
    key = draw(pick(*tables))
    use(draw, events, **{key: tables[key]})


@fuzz
def test_hierarchies(draw):
    frame = edited_cells(draw, table(HIERARCHY), CELLS | pick("B", "AB", "drug", "C50.1"))
    level = draw(pick(None, 0, 1, 2, 3, 10**9))
    use(
        draw,
        dc.read_events(table(SPELLS)),
        hierarchy=outcome(dc.read_hierarchy, frame),
        level=level,
    )


@fuzz
def test_names_of_clusters(draw, tmp_path):
    pieces = CELLS | pick(*"=,\n\0", "9" * 5000, ".csv")
    text = edited(draw, "cluster,name\n1,Sent home\n2,Admitted\n", pieces)
    (path := tmp_path / "names.csv").write_text(text, "utf-8")
    lists = draw(st.lists(pick("1=Sent home,2=Admitted", "A,B,C"), max_size=2))
    outcome(_names, [edited(draw, each, pieces) for each in lists] or [str(path)])
