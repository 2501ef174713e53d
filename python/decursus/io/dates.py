"""A column of dates, or of times that may be dates or numbers. A column has one reading."""

import re
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, Floats, Ints
from decursus.data.clock import DATE, DAY, OPEN, Dates
from decursus.io import epochs, ledger
from decursus.io.columns import Column, is_missing, mask, matching, trimmed
from decursus.io.date_text import LAST_YEAR, ORDERS, read_clock, read_day
from decursus.io.header import names_birth, names_date
from decursus.io.numbers import NotNumbers, as_numbers, is_number, parse_numbers, require_finite
from decursus.io.options import EPOCHS, NO_DATES, Format, option
from decursus.io.placeholders import UNKNOWN, are_ordinary, marked_dates, marked_numbers

_PANDAS_YEARS = np.array(["1678", "2262"], DATE)
_NAT = np.iinfo(np.int64).min
_QUARTER_HOUR = DAY // 96
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_DATE_SHAPE = r"^(\d{1,5}[-/.]\d\d?[-/.]\d{1,5}|\d{8}[T ]\d\d)"
_MONTH = r"^(\d{4}[-/mM]\d\d?|\d\d?[-/]\d{4}|\pL{3,}\W*\d{4})$"
_QUARTER = r"^(\d{4}\W?[Qq]\d|[Qq]\d\W?\d{4})$"
_CLOCK_NUMBER = r"^(\d{1,6}([.,]\d*)?|[.,]\d+)([eE]-\d+)?$"
_DB2 = r"^(\d{4}-\d\d-\d\d)-(\d\d)\.(\d\d)"
# Placeholders that no calendar has: MySQL's zeros, Excel's day 0, PostgreSQL's infinities, nines.
_NO_DAY = re.compile(r"[0./-]+|1900-01-00|0?0[/.-]0?1[/.-]1900|0?1/0?0/1900|-infinity")
_NOT_YET = re.compile(r"(?i)[9./-]{6,}|infinity|ongoing|continuing|current|present")
_DAY_AND_CLOCK = (
    r"(?s)^(?P<day>.*?)"
    r"(?:[T\s:,_]+(?P<clock>\d\d?(?:[:h]\d\d|\s*[AaPp]\.?[Mm]|\.\d\d\.\d\d\b).*|\d{6}(?:\D.*)?))?$"
)


def as_times(column: Column, *, blank: bool = False) -> Floats | Dates:
    """Return float64 for a column of numbers, and datetime64[ms] for one of dates.

    Offsets are converted to UTC. A blank or a placeholder, such as 1900-01-01, is an error, or NaN
    or NaT if allowed.
    """
    read: NDArray[Any] = _read(column)
    if read.dtype != DATE:
        require_finite(column, read, blank)
    elif are_ordinary(read):
        return read
    elif not blank:
        column.require(np.isnat(read), "the date is missing")
    times = _marked(column, read)
    dated = times.dtype == DATE
    placeholders = (times == UNKNOWN) | (times == OPEN) if dated else np.isinf(times)
    if not placeholders.any():
        return times
    if dated:
        problem, examples = "is a placeholder, not a date", "1900-01-01 or 9999-12-31"
    else:
        meant = f"if it is meant, give 'number' to {option('date_format')}"
        problem, examples = f"is a placeholder, not a time; {meant}", "-999 or 9999"
    if not blank:
        column.require(placeholders, f"{{}} {problem}")
    found = f"{placeholders.sum():,} placeholder(s), such as {examples}, taken as blank"
    ledger.remark(column.origin.name, f"{column.name} has {found}.")
    return np.where(placeholders, np.array(np.nan).astype(times.dtype), times)


def as_marked_times(column: Column) -> Floats | Dates:
    """Return the times with blanks allowed, and with the marks of `io.placeholders`."""
    return _marked(column, _read(column))


def _marked(column: Column, times: NDArray[Any]) -> NDArray[Any]:
    if times.dtype != DATE:
        return times if column.origin.format.date_format == "number" else marked_numbers(times)
    dates = marked_dates(times)
    if ((dates < np.datetime64("1000")) | (dates >= np.datetime64("3000"))).any():
        strange = (dates > UNKNOWN) & (dates < np.datetime64("1000")) | (dates < UNKNOWN)
        strange |= (dates >= np.datetime64("3000")) & (dates != OPEN)
        column.refuse(strange, "the year of {} is not from 1000 to 2999. Correct it.")
    return dates


def _read(column: Column) -> Floats | Dates:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _stored(column)
    if column.is_text and looks_dated(column):
        dates = _iso(column)
        return _written(column) if dates is None else dates
    try:
        numbers = parse_numbers(column)
    except NotNumbers as failure:
        problem = (
            "{} is not a date or a number like the rest. Correct it; dates go like 2021-03-04."
        )
        raise column.error(failure.row, problem) from None
    if column.origin.format.date_format in ("number", NO_DATES):
        return numbers
    finite = np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers
    dates = _numbered(column, finite)
    return numbers if dates is None else dates


def _numbered(column: Column, numbers: Floats) -> Dates | None:
    """Return the dates that numbers stand for, or None if they are numbers. Ask if in doubt."""
    epoch = column.origin.format.date_format or ""
    if epoch in EPOCHS and not 1e7 <= epochs.typical(numbers) < 1e8:  # But for 20210304.
        column.note(f"serial dates ({epoch})")
        return epochs.since_epoch(numbers, epoch)
    if epoch not in ORDERS and (dates := epochs.within_year(column, numbers)) is not None:
        return dates
    if digits := epochs.as_date_digits(column, numbers):
        return _written(digits)
    if epochs.could_mislead(column, numbers):
        epochs.ask_for_epoch(column, numbers)
    if (dates := epochs.within_year(column, numbers)) is None:
        epochs.refuse_packed(column, numbers)
    return dates


def as_times_or_numbers(column: Column, *, timely: bool, blank: bool = True) -> Floats | Dates:
    """Read a column whose numbers need not be times at all, such as incomes or days survived.

    Its numbers are read as `as_times` reads them where their size or the column's name speaks for
    dates. `timely` says that the column holds times or durations, whatever its name.
    """
    if looks_dated(column):
        return as_times(column, blank=blank)
    numbers, epoch = as_numbers(column, blank=blank), column.origin.format.date_format
    number = epochs.typical(numbers)
    named = names_date(column.name) and abs(number) > 2300  # Not years, months or flags.
    if epoch in EPOCHS:
        dated = named or epochs.is_recent(number, epoch)
    else:
        dated = named or timely or (number > 1e6 and bool(epochs.as_date_digits(column, numbers)))
    times: NDArray[Any] = as_times(column, blank=blank) if dated else numbers
    if named and times.dtype != DATE and epoch not in ("number", NO_DATES) and not timely:
        epochs.ask_for_epoch(column, numbers)
    return times


def as_times_of_day(column: Column) -> NDArray[np.timedelta64]:
    """Return the time since midnight in a column beside one of dates. A blank is midnight."""
    column.note("times of day")
    if pa.types.is_duration(column.type):
        return np.asarray(column.values.cast(column.type).fill_null(0)).astype("m8[ms]")
    rows, values = column.distinct()
    texts = _present(values.cast("string"))
    # Some databases keep a time of day on a dummy date.
    spelt = pc.replace_substring_regex(texts, r"^[\d/.-]{8,10}[ T]", "").fill_null("").to_pylist()
    if (matching(texts, _CLOCK_NUMBER) | mask(texts.is_null())).all():
        spelt = _clock_digits(column, spelt)
    return _clocks(column, spelt, rows)[0][rows].astype("m8[ms]")


def _clock_digits(column: Column, texts: list[str]) -> list[str]:
    """Spell as 23:30:00 the numbers 2330, 233000, 84600 (seconds) or 0.979 (of a day)."""
    numbers = np.array([float(text.replace(",", ".") or 0) for text in texts])
    most, padded = numbers.max(), max(map(len, texts))
    width = 4 if most <= 2400 and padded <= 4 else 6
    digits = (numbers % 100 < 60).all() and (width == 4 or (numbers % 10_000 < 6000).all())
    zeros = any(len(text) > 2 and text.startswith("0") and "." not in text for text in texts)
    if most < 1 or (most <= 86_400 and not digits and width == 6):
        seconds = np.rint(numbers * (86_400 if most < 1 else 1)).astype(np.int64)
        return [f"{each // 3600}:{each // 60 % 60:02}:{each % 60:02}" for each in seconds]
    if (numbers % 1).any() or (not zeros and (most <= 24 or 2400 < most <= 86_400)):
        raise column.error(0, "the unit of {} is in doubt. Write the times of day like 15:30.")
    return [f"{int(each):0{width}}" for each in numbers]


def looks_dated(column: Column) -> bool:
    """Whether a column holds dates, or text that is mostly written as dates, valid or not."""
    if not column.is_text:
        return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    for step in (len(column) // 200 + 1, 1):  # A sample may be all blank.
        picks = [chunk[::step].cast(column.type) for chunk in column.values.chunks]
        text = trimmed(pa.concat_arrays(picks).unique())
        if len(text := text.filter(~is_missing(text))[:200]):
            dated = matching(text, _DATE_SHAPE)
            if dated.mean() < 0.5 and (others := ~dated & matching(text, r"\pN")).any():
                others &= ~is_number(text)
                days = _split(text)[0].filter(others).to_pylist()
                dated[others] = [bool(read_day(day)) for day in days]
            return bool(dated.mean() >= 0.5)
    return False


def settled_format(column: Column, dated: bool) -> Format:
    """Return the format that reads any other values as this column's have just been read."""
    format, origin = column.origin.format, column.origin
    order = origin.orders.get(column.name, format.date_format)
    decimal = format.decimal or origin.marks.get(column.name)
    kind = order if dated or order == "number" else NO_DATES
    return replace(format, date_format=kind, decimal=decimal)


def as_dates(column: Column, *, blank: bool = False) -> Dates:
    """Return datetime64[ms], as `as_times` does, and refuse numbers."""
    times: NDArray[Any] = as_times(column, blank=blank)
    if times.dtype != DATE:
        advice = f"For serial dates, give their kind, such as 'excel', to {option('date_format')}."
        column.refuse(~np.isnan(times), f"{{}} is a number, not a date. {advice}")
        return np.full(len(times), "NaT", dtype=DATE)
    return times


def as_last_days(column: Column) -> Floats | Dates:
    """Read the ends of stretches, as `as_times` does, but a month or quarter as its last day."""
    return last_days(column, as_times(column, blank=True))


def last_days(column: Column, times: NDArray[Any]) -> NDArray[Any]:
    """Return a column's times, with the last day of each that is written as a month or quarter."""
    if not (months := months_covered(column, times)).any():
        return times
    after = times.astype("M8[M]") + months.astype("m8[M]")
    return np.where(months, after - np.timedelta64(1, "D"), times)


def months_covered(column: Column, times: NDArray[Any]) -> Ints:
    """Return 1 for each of a column's times that is written as a month, 3 for a quarter, else 0."""
    months = np.zeros(len(times), np.int64)
    if times.dtype == DATE and not pa.types.is_temporal(column.type):
        firsts = times == times.astype("M8[M]")
        rows, values = column.filter(firsts).distinct()
        text = _present(values.cast("string"))
        years, month = np.divmod(times[firsts].astype("M8[M]").astype(np.int64) + 1970 * 12, 12)
        packed = mask(pc.equal(text.take(rows), pa.array(100 * years + month + 1).cast("string")))
        months[firsts] = packed + (matching(text, _MONTH) + 3 * matching(text, _QUARTER))[rows]
    return months


def _mostly(at_midnight: Bools) -> bool:
    """Whether zoned times are really dates, whose offsets would only move them off their days."""
    return bool(2 * np.count_nonzero(at_midnight) > len(at_midnight))


def _stored(column: Column) -> Dates:
    dates = column.values.cast(column.type).to_numpy().astype(DATE, copy=False)
    if zoned := getattr(column.type, "tz", None):
        local = dates + _offsets(column, dates)
        stamps = local[~np.isnat(local)].view(np.int64)
        if column.origin.format.ignore_offsets or _mostly(stamps % DAY == 0):
            dates, zoned = local, None
    column.note("dates, converted to UTC" if zoned else "dates")
    return dates


def _offsets(column: Column, utc: Dates) -> NDArray[np.timedelta64]:
    """Return how far the column's zone is ahead. On Windows, Arrow knows no zones."""
    within = np.clip(utc, *_PANDAS_YEARS)
    try:
        zone = pa.timestamp("ms", column.type.tz).to_pandas_dtype().tz
    except (LookupError, ValueError, OSError):
        raise column.error(0, "its time zone is unknown. Store the times in UTC.") from None
    return pd.DatetimeIndex(within, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy() - within


def _present(text: pa.Array) -> pa.Array:
    text = trimmed(text)
    return pc.if_else(is_missing(text), None, text)


def _iso(column: Column) -> Dates | None:
    """Read a column that is ISO 8601 throughout, which Arrow does many times faster."""

    def parse(kind: pa.DataType, text: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(text.type):
            return parse(kind, text.dictionary).take(text.indices)
        _present(text[:8]).cast(kind)  # A cast is slow to fail, so it is tried on a few first.
        lengths = pc.min_max(pc.binary_length(text))
        clean = lengths["min"] == lengths["max"] and trimmed(text[:1]).equals(text[:1])
        return (text if clean and (lengths["min"].as_py() or 0) >= 10 else _present(text)).cast(
            kind
        )

    zones = [None] if column.origin.format.ignore_offsets else [None, "UTC"]
    for unit, zone in product(("us", "ns"), zones):
        dates, start = np.empty(len(column), DATE), 0
        try:
            for chunk in column.values.chunks:
                parsed = parse(pa.timestamp(unit, zone), chunk)
                dates[start : start + len(chunk)] = parsed.to_numpy(zero_copy_only=False)
                start += len(chunk)
        except pa.ArrowInvalid:
            continue
        if zone:
            stamps = dates[~np.isnat(dates)].view(np.int64)
            if (stamps % DAY).any() and _mostly(stamps % _QUARTER_HOUR == 0):
                return None  # They may be local midnights, which only the text shows.
        column.note("ISO dates, converted to UTC" if zone else "ISO dates")
        return dates
    return None


def _split(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the day and the time of day in each text."""
    if pc.all(pc.match_substring_regex(text, r"^[^ :]+ \d\d?:")).as_py():
        halves = pc.split_pattern(text, " ", max_splits=1)  # Ten times as fast as the pattern.
        return pc.list_element(halves, 0), pc.list_element(halves, 1)
    text = pc.replace_substring_regex(text, _DB2, r"\1 \2:\3")
    day, clock = pc.extract_regex(text, _DAY_AND_CLOCK).flatten()
    return day, clock


def _written(column: Column) -> Dates:
    """Parse each distinct day and each distinct time of day once."""
    halves = []
    for chunk in column.values.chunks:
        encoded = pa.types.is_dictionary(chunk.type)
        both = [
            half.dictionary_encode()
            for half in _split(_present(chunk.dictionary if encoded else chunk))
        ]
        halves.append([half.take(chunk.indices) if encoded else half for half in both])
    days, clocks = (replace(column, values=pa.chunked_array(h)) for h in zip(*halves, strict=True))
    rows, texts = days.distinct(())
    stamps = _days(column, texts.to_pylist(), rows)[rows]
    missing = stamps == _NAT
    stamps *= DAY
    rows, texts = clocks.distinct()
    times, offsets = _clocks(column, texts.fill_null("").to_pylist(), rows)
    zoned = ~np.isnan(offsets) & (not column.origin.format.ignore_offsets)
    if zoned.any() and not _mostly((times == 0)[rows][~missing]):
        times -= np.nan_to_num(offsets).astype(np.int64)
        column.refuse(
            ~zoned[rows] & ~missing,
            "{} has no UTC offset, but other times do. Add it, or take all the clock times as "
            f"written with {option('ignore_offsets')}.",
        )
        column.note(f"{column.origin.notes[column.name]}, converted to UTC")
    if times.any():
        stamps += times[rows]
    stamps[missing] = _NAT
    return stamps.view(DATE)


def _day_or_none(text: str | None, last_year: int) -> dict[str, int]:
    """Return what `read_day` does, with a day for blanks and for placeholders too."""
    if text is None:
        return dict.fromkeys(ORDERS, _NAT)
    for pattern, mark in ((_NO_DAY, UNKNOWN), (_NOT_YET, OPEN)):
        if pattern.fullmatch(text) and not read_day(text):
            return dict.fromkeys(ORDERS, int(mark.astype(np.int64)) // DAY)
    return read_day(text, last_year)


def _days(column: Column, texts: list[str | None], rows: Codes) -> Ints:
    """Return the day that each text means, under the one order that fits them all."""
    last_year = int(column.origin.format.last_year or LAST_YEAR)
    readings = [_day_or_none(text, last_year) for text in texts]
    column.refuse(
        np.array([not reading for reading in readings])[rows],
        "{} is not a date that exists. Correct it, or write it like 2021-03-04.",
    )
    wanted = column.origin.format.date_format
    # Nobody puts a two-digit year first between dots.
    usual = ORDERS[:2] if all(text.count(".") == 2 for text in texts if text) else ORDERS
    orders = [wanted] if wanted in ORDERS else list(usual)
    unfit = {order: np.array([order not in reading for reading in readings]) for order in orders}
    days = {order: np.array([each.get(order, _NAT) for each in readings]) for order in orders}
    shown = set(column.origin.orders.values())
    if len(shown) == 1 and shown <= set(orders) and not unfit[min(shown)].any():
        orders = list(shown)  # Another column of the table has settled it.
    best = min(orders, key=lambda order: int(unfit[order].sum()))
    column.refuse(
        unfit[best][rows],
        f"{{}} is not a date with the {_WORDS[best]}, which is how this column is read. Write "
        f"all its dates one way, or give the order with {option('date_format')}.",
    )
    for order in orders:
        if order != best and not unfit[order].any():
            column.refuse(
                (days[order] != days[best])[rows],
                f"{{}} could have the {_WORDS[best]} or the {_WORDS[order]}. "
                f"Give {best!r} or {order!r} to {option('date_format')}.",
            )
    _check_century(column, texts, rows, days[best])
    fixed = all(len(reading) == 3 and len(set(reading.values())) == 1 for reading in readings)
    if not fixed:
        column.origin.orders[column.name] = best
    column.note("dates" if fixed else f"dates, {_WORDS[best]}")
    return days[best]


def _check_century(column: Column, texts: list[str | None], rows: Codes, days: Ints) -> None:
    """Refuse a 48 that would be read as 2048, and any year 20xx in two digits among births."""
    years = days.view("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
    short = np.array([bool(t) and str(y) not in str(t) for t, y in zip(texts, years, strict=True)])
    first = 2000 if names_birth(column.name) else 2035
    if not column.origin.format.last_year:
        column.refuse(
            (short & (years >= first) & (years <= LAST_YEAR))[rows],
            "the century of {} is in doubt. Write the years in four digits, or give the latest "
            f"that they can be to {option('last_year')}.",
        )


def _clocks(column: Column, texts: list[str], rows: Codes) -> tuple[Ints, Floats]:
    """Return each text's milliseconds since midnight, and those ahead of UTC or NaN."""
    readings = [read_clock(text) for text in texts]
    column.refuse(
        np.array([reading is None for reading in readings])[rows],
        "{} has no readable time of day. Write it like 15:30, 15:30:00+01:00 or 3:30 PM.",
    )
    times, offsets = np.array(readings, dtype=np.float64).T
    return times.astype(np.int64), offsets
