"""Dates that are stored as numbers: counts since an epoch, and digits such as 20210304."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decursus._arrays import Floats
from decursus.data.clock import DATE, DAY, Dates
from decursus.io.columns import Column
from decursus.io.date_text import ORDERS, read_day
from decursus.io.options import EPOCHS, option

_LONGEST = 3_000 * 365 * DAY
_EXCEL_LAST = 2_958_465  # 9999-12-31
_TEN_YEARS = 10 * 365 * 86_400
# A year and a week, a month and a year, IBM's date with a 1 for the century, and then a month and
# a year with a dot between them, which have lost any last 0.
_PACKED = (
    r"(19|20)\d\d([0-4]\d|5[0-3])",
    r"([1-9]|1[0-2])(19|20)\d\d",
    r"1[0-4]\d(0[1-9]|1[0-2])([0-2]\d|3[01])",
    r"([1-9]|1[0-2])\.(19[5-9]|20[0-4])\d?",
    r"(19|20)\d\d\.(0[1-9]|1[0-2]?)",
)
_RECENT = np.datetime64("1990"), np.datetime64("2051")


def typical(numbers: Floats) -> float:
    """Return the median of the distinct numbers, which a common placeholder does not move."""
    present = numbers[:: len(numbers) // 1000 + 1]
    if np.isnan(present).mean() > 0.5:
        present = numbers
    distinct = np.unique(present[~np.isnan(present)])
    return float(distinct[len(distinct) // 2]) if len(distinct) else np.nan


def _unit(epoch: str, number: float) -> float:
    """Return the longest of an epoch's units under which a number is a date at all."""
    units = EPOCHS[epoch][1]
    return next((unit for unit in units if abs(number) < _LONGEST / unit), units[-1])


def since_epoch(numbers: Floats, epoch: str) -> Dates:
    """Return the dates. Their size tells whether they count days, seconds or less."""
    unit = _unit(epoch, typical(numbers))
    counts = np.clip(numbers, -10 * _LONGEST / unit, 10 * _LONGEST / unit) * unit
    counts = np.rint(counts / 1000) * 1000 if unit == DAY else np.rint(counts)
    return np.datetime64(EPOCHS[epoch][0], "ms") + counts.astype("timedelta64[ms]")


def is_recent(number: float, epoch: str) -> bool:
    """Whether a number is a date from 1990 to 2050 under an epoch."""
    return bool(_RECENT[0] <= since_epoch(np.array([number]), epoch)[0] < _RECENT[1])


def could_mislead(column: Column, numbers: Floats) -> bool:
    """Whether numbers look like a spreadsheet's dates, or like seconds or less since an epoch.

    Other counts of days are as likely to be ages, and give the right delays as they are.
    """
    number = typical(numbers)
    if column.is_text and is_recent(number, "excel"):
        days = since_epoch(numbers[(numbers > 1) & (numbers != _EXCEL_LAST)], "excel")
        return bool(np.mean((days >= _RECENT[0]) & (days < _RECENT[1])) > 0.9)
    if number > _TEN_YEARS and numbers[numbers > 0].min() > number / 3:  # Far from any time 0.
        return True
    return any(is_recent(number, each) and _unit(each, number) < DAY for each in EPOCHS)


def ask_for_epoch(column: Column, numbers: Floats) -> None:
    """Raise the error that shows what a number would be under each epoch."""
    row = int(np.nanargmin(np.abs(numbers - typical(numbers))))
    days = {epoch: since_epoch(numbers[[row]], epoch)[0].astype("M8[D]") for epoch in EPOCHS}
    likely = (np.datetime64("1905"), np.datetime64("2250"))
    shown = [f"{day} with {epoch!r}" for epoch, day in days.items() if likely[0] < day < likely[1]]
    raise column.error(
        row,
        "{}, like the rest, could be a number or a serial date, as Excel, SAS and others store "
        f"them: {', '.join(shown) or 'none known here fits'}. Give its kind, or 'number', to "
        f"{option('date_format')}.",
    )


def refuse_packed(column: Column, numbers: Floats) -> None:
    """Refuse numbers that all look like parts of a date side by side, in a form not read."""
    if not re.fullmatch("|".join(_PACKED), f"{typical(numbers):.15g}"):
        return
    spelt = [
        f"{each:.15g}" for each in np.unique(numbers[numbers > 0][:: len(numbers) // 1000 + 1])
    ]
    if any(all(re.fullmatch(pattern, text) for text in spelt) for pattern in _PACKED):
        column.refuse(
            numbers > 0,
            "{}, like the rest, looks like parts of a date side by side. Write them like "
            f"2021-03-04, 2021-03 or 2021-W09, or give 'number' to {option('date_format')}.",
        )


def as_date_digits(column: Column, numbers: Floats) -> Column | None:
    """Return numbers such as 20210304, 20210304153000 and 210304 as the text of dates."""
    number = typical(numbers)
    if not 10_101 <= number < 1e14 or (numbers % 1 > 0).any():
        return None
    width = (len(str(int(number))) + 1) // 2 * 2  # A leading zero may have been lost.
    sample = np.unique(numbers[~np.isnan(numbers)][:: len(numbers) // 1000 + 1])
    spelt = [f"{int(each):0{width}}"[:8] for each in sample if 0 < each < 10**width - 1]
    if width == 6:
        if not _in_six_digits(column, numbers, spelt):
            return None
    elif width == 10 or np.mean([_is_day(text) for text in spelt] or 0) < 0.5:
        return None
    whole = pa.array(numbers, mask=np.isnan(numbers)).cast("int64", safe=False)
    text = pc.utf8_lpad(whole.cast("string"), width, "0")
    pattern = (r"^(..)(..)(..)$", r"\1-\2-\3") if width == 6 else (r"^(.{8})(..)(..)", r"\1 \2:\3")
    return replace(column, values=pa.chunked_array([pc.replace_substring_regex(text, *pattern)]))


def _is_day(digits: str) -> bool:
    return any(-62_000 < day < 120_000 for day in read_day(digits).values())  # 1800 to 2298


def _in_six_digits(column: Column, numbers: Floats, spelt: list[str]) -> bool:
    """Whether numbers such as 210304 are dates. They are short enough that it must be asked."""
    readings = [read_day(f"{text[:2]}-{text[2:4]}-{text[4:]}") for text in spelt]
    orders = [order for order in ORDERS if spelt and all(order in each for each in readings)]
    if column.origin.format.date_format in orders:
        return True
    if orders and typical(numbers) >= 100_000:
        column.refuse(
            numbers > 0,
            "{}, like the rest, could be a number or a date in six digits. Give "
            f"{', '.join(map(repr, orders))} or 'number' to {option('date_format')}.",
        )
    return False


def within_year(column: Column, numbers: Floats) -> Dates | None:
    """Read 202103 as a month and 2021063 as a day of its year. Their differences are no delays."""
    for base, unit, most, words in ((100, "M", 12, "months"), (1000, "D", 366, "days of the year")):
        if 1900 * base < typical(numbers) < 2300 * base:
            years, parts = np.divmod(numbers, base)
            odd = (years < 1900) | (years >= 2300) | (parts < 1) | (parts > most) | (parts % 1 > 0)
            if not odd.any():
                column.note(words)
                starts = np.datetime64("0000") + years.astype("m8[Y]")
                return (starts + (parts - 1).astype(f"m8[{unit}]")).astype(DATE)
    return None
