from datetime import datetime
from functools import partial

import pandas as pd
import pytest

from decursus import InputError, baseline_table, read_events, survival_by_cluster
from decursus.data.ids import line_up, match_ids
from decursus.io.labels import read_labels
from decursus.io.side_tables import (
    read_covariates,
    read_dates,
    read_groups,
    read_observed,
    read_survival,
    read_weights,
)


def test_covariates_are_typed_and_line_up(tmp_path):
    (path := tmp_path / "c.csv").write_text(
        "ID;age;sex;smoker;born;zip;stage;site\n"
        "02;63,5;F;Yes;25/03/1950;01234;1;10\n"
        "01;NA;F;no;04/03/1961;75001;3a;20\n"
        "01;NA;F;no;04/03/1961;75001;3a;20\n"
    )
    frame = read_covariates(path, categorical=["site"])
    assert frame.loc["02"].to_dict() == {
        "age": 63.5,
        "sex": "F",
        "smoker": True,
        "born": datetime(1950, 3, 25),
        "zip": "01234",
        "stage": "1",
        "site": "10",
    }
    assert frame["smoker"].dtype == "boolean"
    assert list(read_covariates(path, columns=["AGE"])) == ["age"]
    lined = line_up(frame, pd.Index([2, 3, 1]))
    assert lined["zip"].astype(object).fillna("").tolist() == ["01234", "", "75001"]
    with pytest.raises(InputError, match="No id of the table"):
        line_up(frame, pd.Index(["x"]))


def test_covariates_keep_a_frames_own_types():
    given = pd.DataFrame(
        {
            "id": [1, 2],
            "income": [44000, 45000],
            "ward": pd.Categorical([7, 3]),
            "dead": [True, False],
        }
    )
    frame = read_covariates(given.assign(band=pd.cut(given["id"], [0, 1, 2])))
    assert frame.dtypes.astype(str).tolist() == ["float64", "category", "boolean", "category"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"id": [1, 1], "age": [60, 61]}, "patient '1' already has a row"),
        ({"id": [1, 2, 3], "age": ["60", "71", "old"]}, "'old' is not a number"),
        ({"id": [1]}, "no column beside the id"),
        ({"id": [1, 2], "codes": [["a"], "b"]}, "one value in each cell"),
    ],
)
def test_bad_covariates(frame, message):
    with pytest.raises(InputError, match=message):
        read_covariates(frame)


def test_matching_ids():
    texts = pd.Index(["007", "7", "08", "NA", "9007199254740993"])
    assert match_ids(texts, [7, 8, 9, 9007199254740993, 7]).tolist() == [1, 2, -1, 4, 1]
    assert match_ids(pd.Index([7, 8]), texts).tolist() == [-1, 0, 1, -1, -1]
    assert match_ids(texts, ["8", "7", "NA"]).tolist() == [2, 1, 3]
    assert match_ids(texts, ["8", "007"]).tolist() == [-1, 0]
    assert match_ids(pd.Index(["1", "10"]), ["0010", "0001", "0002"]).tolist() == [1, 0, -1]
    assert match_ids(pd.Index(["1", "2"]), ["2.0"]).tolist() == [1]
    with pytest.raises(InputError, match="could be '07' or '007'"):
        match_ids(pd.Index(["07", "007"]), [7])


def test_dates():
    frame = {"person_id": [2, 1, 2], "note": "x", "when": ["25/03/2021", "", "25/03/2021"]}
    assert read_dates(frame).dropna().to_dict() == {2: datetime(2021, 3, 25)}
    with pytest.raises(InputError, match="--index-column"):
        read_dates(frame | {"born": "1950-01-01"})
    assert read_dates(frame | {"day": [5, 6, 5]}, time="day").tolist() == [6, 5]
    with pytest.raises(InputError, match=r"row 2 .*differs from an earlier row"):
        read_dates({"id": [2, 1, 2], "day": [5, 6, 7]})


def test_groups():
    assert read_groups({"Code": ["C50*", "x"], "Group": ["breast", ""]}) == {"C50*": "breast"}
    with pytest.raises(InputError, match="already in another group"):
        read_groups({"code": ["a", "a"], "group": ["x", "y"]})


@pytest.mark.parametrize("total", ["Total", "GRAND TOTAL:", "Gesamtergebnis", "Sum"])
def test_a_row_of_totals_is_no_patient(total):
    ids = ["SUM", "b", total]
    for read in (read_covariates, read_dates, read_weights):
        assert list(read({"id": ids, "weight": [1, 2, 3]}).index) == ["SUM", "b"]
    assert list(read_labels({"id": ids, "label": [1, 1, 2]}).ids) == ["SUM", "b"]
    assert list(read_groups({"code": ids, "group": ["x", "y", "2"]})) == ["SUM", "b"]
    assert list(read_groups({"code": ids, "group": ["x", "y", "lab"]})) == ids


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["$1200.50", "$8", ""], [1200.5, 8]),
        (["\uff16\uff13", "\uff17\uff11", "NA"], [63, 71]),
        (["70,5 kg", "81 kg", "NA"], [70.5, 81]),
        ([f"{n}%" for n in range(10)], list(range(10))),
        (["10 mg", "20 mg"], ["10 mg", "20 mg"]),
    ],
)
def test_measurements_are_not_taken_for_categories(written, values):
    frame = read_covariates({"id": range(len(written)), "x": written})
    assert frame["x"].dropna().tolist() == values


def test_a_probability_too_small_to_invert():
    with pytest.raises(InputError, match="not above 0"):
        read_labels({"id": [1], "label": [1], "sampling_probability": [1e-320]})


@pytest.mark.parametrize(
    ("epoch", "stored"),
    [("excel", 44645), ("sas", 22729 * 86400), ("unix", 19076 * 86400), ("spss", 160504 * 86400)],
)
def test_serial_dates_are_asked_about_and_read_in_every_table(epoch, stored):
    def readings(**format):
        frame = {"id": ["a"], "event": ["1"], "label": ["1"]}
        for name, read in {
            "time": lambda frame: read_survival(frame, **format)[0],
            "index": lambda frame: read_dates(frame, time="index", **format),
            "visit_date": lambda frame: read_covariates(frame, **format)["visit_date"],
            "onset": lambda frame: pd.Series(read_labels(frame, **format).times["onset"]),
        }.items():
            yield partial(read, frame | {name: [str(stored)]})

    for read in readings():
        with pytest.raises(InputError, match=f"2022-03-25 with '{epoch}'.*--date-format"):
            read()
    for read in readings(date_format=epoch):
        assert read().tolist() == [datetime(2022, 3, 25)]


def test_sas_days_are_not_taken_for_days_survived():
    cohort = read_events({"id": [1, 2], "time": "2021-03-25", "event": "A"}).around("A", after=9)
    frame = {"id": [1, 2], "time": [22729, 22784], "event": 1}
    with pytest.raises(InputError, match=r"serial dates.*--date-format"):
        survival_by_cluster(cohort, [1, 2], *read_survival(frame))
    found = survival_by_cluster(cohort, [1, 2], *read_survival(frame, date_format="sas"))
    assert found.summary["events"].tolist() == [1, 1]


def test_an_epoch_leaves_other_numbers_alone():
    frame = {"id": ["a"], "time": ["335"], "event": ["1"], "age": ["63"], "dob": ["20000"]}
    assert read_survival(frame, date_format="excel")[0].tolist() == [335]
    row = read_covariates(frame | {"seen": ["44645"]}, date_format="excel").loc["a"]
    assert row[["age", "dob", "seen"]].tolist() == [
        63,
        datetime(1954, 10, 3),
        datetime(2022, 3, 25),
    ]


@pytest.mark.parametrize("born", [["13/1/25", "27/12/48"], ["13/1/25", "27/12/30"]])
def test_births_in_two_digits(born):
    frame = {"id": [1, 2], "birth": born}
    with pytest.raises(InputError, match=r"century.*--last-year"):
        read_covariates(frame, date_format="dmy")
    dates = read_covariates(frame, date_format="dmy", last_year=2020)["birth"]
    assert dates[1] == datetime(1925, 1, 13)


@pytest.mark.parametrize(
    ("written", "levels"),
    [
        ("Y Yes no N 1", [True, True, False, False, True]),
        ("t f", [True, False]),
        ("Y Yes YES Yes Unknown", ["Yes", "Yes", "Yes", "Yes", "Unknown"]),
        ("M male F Female Female", ["male", "male", "Female", "Female", "Female"]),
        ("AA Aa aa None", ["AA", "Aa", "aa", "None"]),
    ],
)
def test_spellings_of_one_level(written, levels):
    assert read_covariates({"id": range(len(levels)), "x": written.split()})["x"].tolist() == levels


@pytest.mark.parametrize("code", [999, 9999, -99])
def test_a_placeholder_among_measurements_enters_no_mean(code, command, tmp_path):
    ids = pd.Index(range(40), name="id")
    people = pd.DataFrame({"age": [*range(64, 100), *[code] * 4]}, ids)
    assert read_covariates(people)["age"].dropna().tolist() == list(range(64, 100))
    assert read_covariates(people, categorical=["age"])["age"].notna().all()
    rows = pd.DataFrame({"time": 0, "event": "a"}, ids)
    table = baseline_table(read_events(rows), [1] * 40, people)
    assert table[["mean", "missing"]].to_numpy().tolist() == [[81.5, 4]]
    rows.to_csv(events := tmp_path / "events.csv")
    people.to_csv(path := tmp_path / "people.csv")
    done = command("describe", events, "--covariates", path, "--where", "age!=70")
    assert f"age has 4 value(s) of {code}, taken as blank" in done.out


@pytest.mark.parametrize("end", ["2020-06", 202006, "06/2020", "Jun 2020", "2020Q2", "2020-06-30"])
def test_observation_covers_the_month_in_which_it_ends(end):
    observed = read_observed({"id": ["a", "b"], "start": "2020-01", "end": [end, None]})
    assert observed["end"].tolist() == [pd.Timestamp("2020-06-30"), pd.NaT]


@pytest.mark.parametrize(
    ("scale", "codes"),
    [([0, 1], [9]), ([0, 1], [99]), ([1, 2], [7, 9]), ([1, 2], [-1]), ([0, 1, 2, 3], [9, 9, 9])],
)
def test_a_code_beside_a_short_scale_is_blank(scale, codes):
    values = read_covariates({"id": range(3 * len(scale + codes)), "x": (scale + codes) * 3})["x"]
    assert sorted(values.dropna()) == sorted(scale * 3)


@pytest.mark.parametrize(
    "values",
    [[0, 0, 1, 1, 2, 3, 9], [0, -1] * 4, [-1, 1] * 4, [-2, -1, 0, 1] * 2, [0, 1, 9, 12] * 2],
)
def test_counts_and_scores_keep_their_nines_and_minus_ones(values):
    assert read_covariates({"id": range(len(values)), "x": values})["x"].tolist() == values


def test_minus_one_among_0_and_1_is_asked_about():
    table = {"id": range(6), "x": [0, 1, 0, -1, 1, 0]}
    with pytest.raises(InputError, match=r"row 3 .*could mean unknown"):
        read_covariates(table)
    assert list(read_covariates(table, categorical=["x"])["x"].cat.categories) == ["-1", "0", "1"]


@pytest.mark.parametrize("other", ["2021-06", "2021-06-30", "2021Q2", ""])
@pytest.mark.parametrize("month", ["2021-06", "Jun 2021", "2021Q2", "202106"])
def test_follow_up_that_ends_in_a_month_covers_it(month, other):
    other = other and (month if month.isdigit() else other)
    days = ["2021-06-01", "2021-06-30", "2021-07-01"]
    events = read_events({"id": "a", "time": days, "event": ["x", "y", "z"]})
    ends = read_dates({"id": ["a", "b"], "left": [month, other]})
    assert events.until(ends)[0] == [("x", 0), ("y", 29)]
    assert events.around(ends)[0][0] == ("x", 61 * ("Q" in month))
    survival = read_survival({"id": ["a", "b"], "time": [month, other], "event": 0})
    assert survival[0]["a"] == datetime(2021, 6, 30)


@pytest.mark.parametrize(("kind", "end"), [("excel", 44621), ("ymd", 220301)])
def test_an_end_in_five_or_six_digits_is_no_month(kind, end):
    periods = read_observed({"id": ["a"], "start": [end], "end": [end]}, date_format=kind)
    assert periods["end"]["a"] == datetime(2022, 3, 1)


def test_months_that_a_file_stores_as_such_are_covered(tmp_path):
    events = read_events({"id": "a", "time": ["2021-06-30", "2021-07-01"], "event": ["x", "y"]})
    frame = pd.DataFrame({"id": ["a", "b"], "left": pd.to_datetime(["2021-06-01", None])})
    frame.to_stata(tmp_path / "t.dta", convert_dates={"left": "tm"}, write_index=False)
    frame["left"] = frame["left"].dt.to_period("Q")
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.dta", tmp_path / "t.parquet"):
        assert events.until(read_dates(source))[0] == [("x", 0)]
