"""A column of dates, or of times that may be dates or numbers. A column has one reading."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from decursus._arrays import Codes, Floats, Ints
from decursus.data.clock import DATE, DAY, Dates
from decursus.io.columns import Column, is_missing, mask, option
from decursus.io.date_text import ORDERS, read_clock, read_day
from decursus.io.numbers import NotNumbers, parse_numbers, require_finite

_NAT = np.iinfo(np.int64).min
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_DAY_AND_CLOCK = (
    r"(?s)^(?P<day>.*?)"
    r"(?:[T\s:,_]+(?P<clock>\d\d?(?:[:h]\d\d|\s*[AaPp]\.?[Mm]|\.\d\d\.\d\d\b).*|\d{6}(?:\D.*)?))?$"
)


def as_times(column: Column, *, blank: bool = False) -> Floats | Dates:
    """Return float64 for a column of numbers, and datetime64[ms] for one of dates.

    Offsets are converted to UTC. A blank is an error, or NaN or NaT if allowed.
    """
    wanted = column.origin.format.date_format
    if pa.types.is_duration(column.type):
        column.note("durations, in days")
        spans = column.values.cast(column.type).to_numpy()
        return require_finite(column, spans / np.timedelta64(1, "D"), blank)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _checked(column, _stored(column), blank)
    if column.is_text and (dates := _iso(column)) is not None:
        return _checked(column, dates, blank)
    try:
        numbers = require_finite(column, parse_numbers(column), blank)
    except NotNumbers as failure:
        if not column.is_text or wanted == "number":
            raise column.error(
                failure.args[0], "{} is not a date or a number. Correct it."
            ) from None
        return _checked(column, _written(column, failure.args[0]), blank)
    if wanted == "excel":
        column.refuse((numbers < 61) | (numbers > 2958465), "{} is not an Excel date. Correct it.")
        column.note("Excel serial dates")
        seconds = np.rint(numbers * 86400).astype("timedelta64[s]")
        return _checked(column, (np.datetime64("1899-12-30") + seconds).astype(DATE), blank)
    if wanted != "number" and (dates := _compact(column, numbers)) is not None:
        return _checked(column, dates, blank)
    return numbers


def as_dates(column: Column, *, blank: bool = False) -> Dates:
    """Return datetime64[ms], as `as_times` does, and refuse numbers."""
    times: NDArray[Any] = as_times(column, blank=blank)
    if times.dtype != DATE:
        advice = f"For Excel's serial dates, give 'excel' to {option('date_format')}."
        column.refuse(~np.isnan(times), f"{{}} is a number, not a date. {advice}")
        return np.full(len(times), "NaT", dtype=DATE)
    return times


def _checked(column: Column, dates: Dates, blank: bool) -> Dates:
    if not blank:
        column.refuse(np.isnat(dates), "the date is missing. Fill it in or remove the row.")
    # Where a date may be blank, 9999-12-31 is a usual way to say "not yet".
    last = np.datetime64("10000" if blank else "3000")
    strange = (dates < np.datetime64("1000")) | (dates >= last)
    column.refuse(strange, "the year of {} is not from 1000 to 2999. Correct it or remove the row.")
    return dates


def _stored(column: Column) -> Dates:
    values = column.values.cast(column.type)
    zoned = getattr(column.type, "tz", None)
    if zoned and column.origin.format.ignore_offsets:
        values, zoned = pc.local_timestamp(values), None
    column.note("dates, converted to UTC" if zoned else "dates")
    return values.to_numpy().astype(DATE, copy=False)


def _iso(column: Column) -> Dates | None:
    """Read a column that is ISO 8601 throughout, which Arrow does many times faster."""
    for zone in (None,) if column.origin.format.ignore_offsets else (None, "UTC"):
        kind, dates, start = pa.timestamp("us", zone), np.empty(len(column), DATE), 0
        try:
            column.values[:1].cast(column.type).cast(kind)  # A cast that fails is slow.
            for chunk in column.values.chunks:
                if pa.types.is_dictionary(chunk.type):
                    parsed = chunk.dictionary.cast(kind).take(chunk.indices)
                else:
                    parsed = chunk.cast(kind)
                dates[start : start + len(chunk)] = parsed.to_numpy(zero_copy_only=False)
                start += len(chunk)
        except pa.ArrowInvalid:
            continue
        if np.isnat(dates).all():
            return None
        column.note("ISO dates, converted to UTC" if zone else "ISO dates")
        return dates
    return None


def _compact(column: Column, numbers: Floats) -> Dates | None:
    """Read numbers such as 20210304 and 20210304153000 as the dates that they are."""
    present = ~np.isnan(numbers)
    sample = numbers[present][:: len(numbers) // 100 + 1]
    if not len(sample) or sample.min() < 1e6 or (sample % 1).any():
        return None
    width = max(len(str(int(sample.max()))), 8)
    if width not in (8, 12, 14):
        return None
    spelt = [f"{int(number):0{width}}"[:8] for number in sample]
    likely = [
        any(-62_000 < day < 120_000 for day in read_day(text).values())  # 1800 to 2298
        for text in spelt
    ]
    if np.mean(likely) <= 0.5:
        return None
    whole = pa.array(np.where(present, numbers, 0), mask=~present).cast("int64", safe=False)
    text = pc.utf8_lpad(whole.cast("string"), width, "0")
    text = pc.replace_substring_regex(text, r"^(\d{8})(\d\d)(\d\d)", r"\1 \2:\3")
    return _written(Column(column.name, pa.chunked_array([text]), column.origin, column.place), 0)


def _written(column: Column, not_a_number: int) -> Dates:
    rows, values = column.distinct()
    missing = is_missing(values)
    parts = pc.extract_regex(pc.if_else(missing, "1970-01-01", values), _DAY_AND_CLOCK)
    days, clocks = (parts.field(name).dictionary_encode() for name in ("day", "clock"))
    day_of = _days(column, days.dictionary.to_pylist(), days.indices.to_numpy()[rows], not_a_number)
    clock_of = clocks.indices.to_numpy()
    times, zoned = _clocks(column, clocks.dictionary.to_pylist(), clock_of[rows])
    if zoned.any():
        column.refuse(
            (~zoned[clock_of] & ~missing)[rows],
            "{} has no UTC offset, but other times do. Add it, or take all the clock times as "
            f"written with {option('ignore_offsets')}.",
        )
        column.note(f"{column.origin.notes[column.name]}, converted to UTC")
    stamps = day_of[days.indices.to_numpy()] * DAY + times[clock_of]
    return np.where(missing, _NAT, stamps).view(DATE)[rows]


def _days(column: Column, texts: list[str], rows: Codes, not_a_number: int) -> Ints:
    """Return the day that each text means, under the one order that fits them all."""
    if not any(map(read_day, texts[:: len(texts) // 100 + 1])):
        raise column.error(not_a_number, "{} is not a date or a number. Correct it.")
    readings = [read_day(text) for text in texts]
    unreadable = np.array([not reading for reading in readings])[rows]
    if unreadable.any():
        row = not_a_number if unreadable.mean() > 0.5 and unreadable[not_a_number] else None
        problem = "{} is not a date that exists. Correct it, or write it like 2021-03-04."
        raise column.error(int(unreadable.argmax()) if row is None else row, problem)

    wanted = column.origin.format.date_format
    # Nobody puts a two-digit year first between dots.
    usual = ORDERS[:2] if all(text.count(".") == 2 for text in texts) else ORDERS
    days = {
        order: np.array([reading.get(order, _NAT) for reading in readings])
        for order in ([wanted] if wanted in ORDERS else usual)
    }
    best = min(days, key=lambda order: (days[order] == _NAT).sum())
    column.refuse(
        (days[best] == _NAT)[rows],
        f"{{}} is not a date with the {_WORDS[best]}, which is how this column is read. Write "
        f"all its dates one way, or give the order with {option('date_format')}.",
    )
    for order, other in days.items():
        if (other != _NAT).all():
            column.refuse(
                (other != days[best])[rows],
                f"{{}} could have the {_WORDS[best]} or the {_WORDS[order]}. "
                f"Give {best!r} or {order!r} to {option('date_format')}.",
            )
    fixed = all(len(reading) == 3 and len(set(reading.values())) == 1 for reading in readings)
    column.note("dates" if fixed else f"dates, {_WORDS[best]}")
    return days[best]


def _clocks(column: Column, texts: list[str], rows: Codes) -> tuple[Ints, NDArray[np.bool_]]:
    """Return each text's milliseconds since midnight UTC, and whether it has an offset."""
    readings = [read_clock(text) for text in texts]
    column.refuse(
        mask(pa.array([reading is None for reading in readings]))[rows],
        "{} has no readable time of day. Write it like 15:30, 15:30:00+01:00 or 3:30 PM.",
    )
    ignore = column.origin.format.ignore_offsets
    pairs = [(time, None if ignore else offset) for time, offset in filter(None, readings)]
    times = np.array([time - (offset or 0) for time, offset in pairs])
    return times, np.array([offset is not None for _, offset in pairs])
