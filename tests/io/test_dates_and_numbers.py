from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decursus import InputError
from decursus.io.dates import as_dates, as_times
from decursus.io.numbers import as_numbers
from decursus.io.options import Format
from decursus.io.tables import read_table


def column(values, **format):
    table = pa.table if isinstance(values, pa.Array) else pd.DataFrame
    frame = table({"row": range(len(values)), "x": values})
    return read_table(frame, {"row": "row", "x": "x"}, format=Format(**format))["x"]


MOMENTS = st.datetimes(datetime(1912, 1, 1), datetime(2036, 1, 1)).map(
    lambda moment: moment.replace(second=30, microsecond=0)
)


@given(st.lists(st.dates(date(1950, 1, 1), date(2034, 1, 1)), min_size=1, max_size=4), st.data())
def test_a_date_is_read_rightly_or_the_option_is_named(days, data):
    order = data.draw(st.sampled_from(["dmy", "mdy", "ymd"]))
    layout = data.draw(st.sampled_from("/-")).join(f"%{part}" for part in order)
    texts = [day.strftime(layout) for day in days]
    assert as_dates(column(texts, date_format=order)).astype("M8[D]").tolist() == days
    try:
        outcome = as_dates(column(texts)).astype("M8[D]").tolist()
    except InputError as error:
        outcome = str(error)
    assert outcome == days or "--date-format" in outcome


@given(MOMENTS, st.integers(-720, 840), st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %X %z"]))
def test_offsets(moment, minutes, layout):
    text = moment.replace(tzinfo=timezone(timedelta(minutes=minutes))).strftime(layout)
    assert as_dates(column([text])).tolist() == [moment - timedelta(minutes=minutes)]
    assert as_dates(column([text], ignore_offsets=True)).tolist() == [moment]


@pytest.mark.parametrize(
    "value",
    [
        *["04MAR2021", "4 March 2021", "March 4th, 2021", "04-Mar-21", "4 mars 2021"],
        *["4. März 2021", "4 de marzo de 2021", "2021-3-4", " 2021-03-04 ", "20210304", 20210304],
        *["2021年3月4日", "2021-03-03 24:00", "4 Mar 2021 12 AM", date(2021, 3, 4)],
        *["04-MAR-2021 12.00.00.000000 AM", "2021-03-04T00:00:00.0000000", "20210304000000"],
        "Mar  4 2021 12:00:00:000AM",
        pd.Timestamp("2021-03-04 01:00", tz="Europe/Paris"),
    ],
)
def test_spellings_of_one_day(value):
    assert as_times(column([value])).tolist() == [datetime(2021, 3, 4)]


def test_far_years_blanks_and_mixed_objects():
    dates = as_dates(column(["2500-01-02", "", "NA", "9999-12-31"]), blank=True)
    assert dates.tolist() == [datetime(2500, 1, 2), None, None, None]
    assert as_dates(column(["25/03/2021 10:00", None]), blank=True)[1:].tolist() == [None]
    mixed = as_dates(column([date(2021, 3, 4), datetime(2021, 3, 4, 6)]))
    assert mixed.tolist() == [datetime(2021, 3, 4), datetime(2021, 3, 4, 6)]


@pytest.mark.filterwarnings("error")
def test_numbers_that_may_be_dates():
    assert as_times(column([1.0, 1e308])).tolist() == [1, 1e308]
    assert as_times(column(["44259.5"], date_format="excel"))[0] == np.datetime64("2021-03-04T12")
    assert as_times(column(["44259.5"], date_format="number")).tolist() == [44259.5]
    assert as_times(column(["20210304"], date_format="number")).tolist() == [20210304]
    assert as_times(column(["0", "44259", "20210304"])).tolist() == [0, 44259, 20210304]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2020-02-28", "2020-02-30"], "row 1 .*column 'x': '2020-02-30' is not a date"),
        (["2020-02-30"], "'2020-02-30' is not a date that exists"),
        (["20200228", "20200230"], "'20200230' is not a date"),
        (["01/01/2021", "04/03/2021"], "row 1 .*day first or the month first.*--date-format"),
        (["25/03/2021", "26/03/2021", "03/27/2021"], "row 2 .*one way"),
        (["25/03/52", "25/03/48"], "row 1 .*century"),
        (["2030 Jul 18:11:08:19"], "no readable time of day"),
        (["2021-03-04 1:00" + " " * 20_000 + "x"], "no readable time of day"),
        (["2021-03-04 25:00"], "no readable time of day"),
        (["2021-03-04T10:00Z", "2021-03-04T11:00"], "row 1 .*no UTC offset"),
        (["2021-03-04", "0221-03-04"], "year of '0221-03-04'"),
        (["2021-03-04", "20210-03-04"], "'20210-03-04' is not a date"),
        (["2021-03-04", "12"], "'12' is not a date"),
        (["1", "2", "soon"], "'soon' is not a date or a number"),
        (["2021-03-04", ""], "row 1 .*missing"),
        (["1", "inf"], "not finite"),
        ([1, np.nan], "missing"),
        ([315532800, 317260800], "1980-01-21 with 'unix'"),
        ([637522272000000000], "2021-03-25 with 'dotnet'"),
        ([202152, 202201], "parts of a date"),
        (["032021", "042021"], "parts of a date"),
        ([1210325, 1210414], "parts of a date"),
        (["44259", "44300"], "Excel.*--date-format"),
    ],
)
def test_bad_times(values, message):
    with pytest.raises(InputError, match=message):
        as_times(column(values))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_come_back_exactly(number):
    assert as_numbers(column([repr(number), "NA"]), blank=True)[0] == number


def test_a_doubtful_mark_needs_the_option(tmp_path):
    with pytest.raises(InputError, match="--decimal"):
        as_numbers(column(["1,234", "5"]))
    assert as_numbers(column(["1,234"], decimal=",")).tolist() == [1.234]
    assert as_numbers(column(["1,234"], decimal=".")).tolist() == [1234]
    with pytest.raises(InputError, match="one way"):
        as_numbers(column(["1,5", "2.5"]))
    (tmp_path / "t.csv").write_text("id;x\n1;1.234\n")
    with pytest.raises(InputError, match="--decimal"):
        as_numbers(read_table(tmp_path / "t.csv", {"id": "id", "x": "x"})["x"])


@pytest.mark.parametrize(
    "values",
    [["$1,200.50", "-$3"], ["1.200,5 €", "-3"], ["\uff11200\uff0e\uff15", "\uff0d\uff13"]],
)
def test_currency_signs_and_full_width_digits(values):
    assert as_numbers(column(values)).tolist() == [1200.5, -3]


@pytest.mark.parametrize("values", [["$1", "€1"], ["1$2"], ["10²"], ["$"]])
def test_what_only_resembles_a_number(values):
    with pytest.raises(InputError, match="is not a number"):
        as_numbers(column(values))


@pytest.mark.parametrize(
    "convert", [list, lambda d: d.astype(str), lambda d: d, lambda d: d.strftime("%d %b %Y %X %z")]
)
def test_dates_in_a_zone_stay_on_their_days_across_a_clock_change(convert):
    days = pd.to_datetime(["2021-10-01", "2021-12-30"])
    assert as_dates(column(convert(days.tz_localize("Europe/Paris")))).tolist() == list(days)


@pytest.mark.parametrize("zone", ["America/New_York", "-04:00"])
def test_a_zone_with_blanks_and_the_ends_of_the_calendar(zone):
    moments = np.array(
        ["2021-07-01T04:00", "2021-07-09T04:00"] * 2 + ["NaT", "0001", "9999-12-31T04"], "M8[ms]"
    )
    days = as_dates(column(pa.array(moments, pa.timestamp("ms", zone))), blank=True)
    assert days.tolist() == [datetime(2021, 7, 1), datetime(2021, 7, 9)] * 2 + [None] * 3


def test_an_unknown_zone():
    with pytest.raises(InputError, match="time zone is unknown"):
        as_dates(column(pa.array([0], pa.timestamp("ms", "Mars/Olympus"))))


@pytest.mark.parametrize(
    ("epoch", "first", "day"),
    [
        *[("excel", 44280, 1), ("excel1904", 42818, 1), ("sas", 22364, 1), ("r", 18711, 1)],
        *[("sas", 22364, 86400), ("stata", 22364, 1), ("stata", 22364, 86400e3)],
        *[("spss", 160139, 86400), ("r", 18711, 86400), ("unix", 18711, 1)],
        *[("unix", 18711, 86400 * 1000**power) for power in range(4)],
    ],
)
def test_epochs(epoch, first, day):
    stored = [int(first * day), int((first + 20) * day)]
    for values in (stored, list(map(str, stored))):
        dates = as_times(column([*values, type(values[0])(0)], date_format=epoch), blank=True)
        assert dates.tolist() == [datetime(2021, 3, 25), datetime(2021, 4, 14), None]
        if day > 1:
            with pytest.raises(InputError, match=f"2021-04-14 with '{epoch}'"):
                as_times(column(values))


@pytest.mark.parametrize(
    "placeholder",
    [
        *["1900-01-01", "1899-12-30", "1899-12-31", "1753-01-01", "0001-01-01", "1800-01-01"],
        *["1840-12-31", "1858-11-17", "1582-10-14", "1904-01-01", "1960-01-01", "1970-01-01"],
        *["1902-02-02", "1111-11-11", "9999-12-31", "9999-09-09", "2099-12-31", "4712-12-31"],
        *["2999-01-01", "0000-00-00", "0000-00-00 00:00:00", "1900-01-00", "infinity"],
        "1900-01-01 08:30:00",
    ],
)
def test_a_placeholder_is_no_date(placeholder):
    values = ["2021-03-25", "2021-04-14", placeholder]
    with pytest.raises(InputError, match=r"row 2 .*is a placeholder"):
        as_times(column(values))
    assert np.isnat(as_times(column(values), blank=True)).tolist() == [False, False, True]


@pytest.mark.parametrize(
    "values",
    [["25/03/2021", "01/01/1900"], ["25MAR2021", "01JAN1960"], [20210325, 99999999], [20210325, 0]],
)
def test_placeholders_in_other_spellings(values):
    assert as_times(column(values), blank=True).tolist() == [datetime(2021, 3, 25), None]


@pytest.mark.parametrize(
    "values",
    [
        ["1899-05-03", "1900-01-01", "1900-07-04"],
        ["1899-01-01", "1900-01-01", "1901-01-01"],
        ["1960-01-01", "1964-01-01", "1970-01-01"],
        ["1970-01-01"],
        ["1931-01-01", "2021-03-04"],
    ],
)
def test_the_same_days_among_their_neighbours_are_dates(values):
    assert as_times(column(values)).tolist() == list(pd.to_datetime(values))


@pytest.mark.parametrize(
    ("value", "day"),
    [("2021Q2", (4, 1)), ("2021m3", (3, 1)), ("2021-W12", (3, 22)), (2021084, (3, 25))],
)
def test_parts_of_a_year(value, day):
    assert as_times(column([value])).tolist() == [datetime(2021, *day)]


BIRTHS = list(pd.date_range("1899-03-04", "2005-01-01", freq="47D").astype(str))


@pytest.mark.parametrize("day", ["1900-01-01", "1960-01-01", "1970-01-01"])
def test_a_heap_among_real_dates_is_a_placeholder(day):
    assert np.isnat(as_times(column([*BIRTHS, *[day] * 8]), blank=True)).sum() == 8
    assert not np.isnat(as_times(column([*BIRTHS, day]), blank=True)).any()


def test_a_stray_date_does_not_vouch_for_a_placeholder():
    dates = as_times(column(["1021-03-04", "1900-01-01", "2021-03-04"]), blank=True)
    assert np.isnat(dates).tolist() == [False, True, False]


def test_delays_that_are_stored_as_dates_keep_their_day_0():
    days = pd.to_datetime([0] * 50 + list(range(-900, 3000, 70)), unit="D")
    assert as_times(column(days)).tolist() == list(days)


@pytest.mark.parametrize("values", [["3.2021", "1.2022", "10.2020"], [2021.12, 2022.01, 2022.1]])
def test_a_month_and_a_year_with_a_dot_are_no_number(values):
    with pytest.raises(InputError, match="parts of a date"):
        as_times(column(values))
    assert as_times(column([*values, 2021.5, 3.5])).dtype == float


RECENT = list(pd.date_range("2005-01-03", "2021-01-01", freq="53D").astype(str))


@pytest.mark.parametrize(
    ("real", "placeholders"),
    [
        ([*RECENT, "1900-03-15"], ["1900-01-01"]),
        ([*RECENT, "2099-06-30"], ["2099-12-31"]),
        ([*RECENT, "1964-05-02", "1977-08-09"], ["1970-01-01", "1960-01-01"]),
        (RECENT, ["1920-01-01", "2040-12-31"]),
        (BIRTHS, ["1900-01-01"] * 2 + ["1970-01-01"] * 2),
    ],
)
def test_a_few_placeholders_among_real_dates(real, placeholders):
    blank = np.isnat(as_times(column(real + placeholders), blank=True))
    assert blank.tolist() == [False] * len(real) + [True] * len(placeholders)


@pytest.mark.parametrize("years", [(1925, 2020), (2100, 2200)])
@pytest.mark.parametrize("rounded", [0, 0.3])
def test_honest_dates_are_hardly_ever_placeholders(years, rounded):
    rng, (first, last) = np.random.default_rng(0), np.array(years, str).astype("M8[D]")
    lost = 0
    for size in [30, 300, 3000] * 20:
        days = last - (rng.beta(1, 2, size) * (last - first))
        days = np.where(rng.random(size) < rounded, days.astype("M8[Y]"), days)
        lost += np.isnat(as_times(column(pa.array(days)), blank=True)).any()
    assert lost <= 2


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        ([0, 5, 30], [-999]),
        ([-40, 5, 30], [-9999, -99]),
        (range(0, 365, 7), [9999]),
        (range(24), [99]),
        (range(-3000, 3000, 7), [-999] * 5),
    ],
)
def test_nines_are_no_time(real, codes):
    values = [*real, *codes]
    with pytest.raises(InputError, match=rf"row {len(real)} .*is a placeholder.*'number'"):
        as_times(column(values))
    assert np.isnan(as_times(column(values), blank=True)).sum() == len(codes)
    assert as_times(column(values, date_format="number")).tolist() == values


@pytest.mark.parametrize(
    "values",
    [[0, 5, 999, 999], [-999, -700, 0], [-1, 0, 4], [*range(2000)] * 6, [*range(99), *[99] * 9]],
)
def test_nines_among_their_like_are_times(values):
    assert as_times(column(values)).tolist() == values
