"""One column of a table, as it was stored, and its reading as ids, text or yes/no flags."""

import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from decursus._arrays import Bools, Codes, offsets_of
from decursus.data.code_matching import one_spelling
from decursus.data.ids import id_order
from decursus.errors import InputError
from decursus.io.options import Format

# What databases and programs write for nothing. NA is not among them: it is sodium, or an id.
NULLS = frozenset(
    (
        *("NULL", "null", "Null", "(null)", "(NULL)", "[NULL]", "[null]", "<null>", "<NULL>"),
        *("{null}", "\\N", "#N/A", "#NULL!", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "."),
    )
)
NO_TYPE = NULLS | {"-", "?"}
NO_ID = NO_TYPE | {"None"}
MISSING = tuple(sorted({"", "na", *map(str.lower, NO_ID), *(f".{c}" for c in ascii_lowercase)}))
"""Among numbers, dates and flags, in lower case. SAS and Stata tell kinds apart as .a to .z."""
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"
_MANY = 10_000
_POWERS = 10 ** np.arange(19)
_FLAGS = {
    **dict.fromkeys(MISSING, -1),
    **dict.fromkeys(("no", "n", "false", "f"), 0),
    **dict.fromkeys(("yes", "y", "true", "t"), 1),
}
# Only this one spelling of "Sum", because ids that are made of letters run through SUM.
_TOTAL = (
    r"^\s*(Sum|(?i:(grand |sub-?)?total[se]?|total g[eé]n[eé]ral|totaal|summe|somme"
    r"|gesamt(ergebnis|summe)?)):?\s*$"
)


@dataclass(eq=False)
class Origin:
    """What the columns and batches of one source share."""

    name: str
    format: Format
    separator: str | None = None
    marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark that each column has shown so far."""
    orders: dict[str, str] = field(default_factory=dict)
    """The order of day, month and year that each column of dates has shown."""
    notes: dict[str, str] = field(default_factory=dict)
    """How each column was read, in words."""
    unused: list[str] = field(default_factory=list)
    """The columns that are there and were not asked for."""
    remedy: str = "Fill it in or remove the row."
    """What to do about a blank."""


@dataclass(frozen=True, eq=False)
class Column:
    """Values as stored: text from a text file or workbook, any Arrow type from elsewhere."""

    name: str
    values: pa.ChunkedArray
    origin: Origin
    place: Callable[[int], str]
    """Says where a row is, as in "events.csv, line 12"."""
    categorical: bool = False
    """Whether the source stored it as categories."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def type(self) -> pa.DataType:
        """The type of the values, whether or not they are dictionary-encoded."""
        stored = self.values.type
        return stored.value_type if pa.types.is_dictionary(stored) else stored

    @property
    def is_text(self) -> bool:
        """Whether the values are strings."""
        return is_text(self.type)

    def error(self, row: int, problem: str) -> InputError:
        """Return an error that names the file, line and column. `{}` stands for the value."""
        cell = self.values[int(row) : int(row) + 1].cast(self.type)
        try:
            value = cell.to_numpy()[0] if pa.types.is_temporal(self.type) else cell[0].as_py()
        except (ValueError, OverflowError, LookupError):
            value = self.type
        shown = repr("" if value is None else str(value).strip()[:60])
        where = f"{self.place(int(row))}, column {self.name!r}"
        return InputError(f"{where}: {problem.replace('{}', shown)}")

    def refuse(self, bad: Bools, problem: str) -> None:
        """Raise `error` for the first bad row, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), problem)

    def require(self, blank: Bools, what: str) -> None:
        """Refuse the first row that has no id, date or whatever else `what` says."""
        self.refuse(blank, f"{what}. {self.origin.remedy}")

    def note(self, reading: str) -> None:
        """Record how the column was read."""
        self.origin.notes[self.name] = reading

    def filter(self, keep: Bools) -> Self:
        """Return the rows where `keep` holds. Errors still name their own lines."""
        place = self.place
        return replace(
            self,
            values=self.values.filter(keep),
            place=lambda row: place(int(np.flatnonzero(keep)[row])),
        )

    def blanks(self, nulls: Collection[str] = NULLS) -> Bools:
        """Return which rows are blank or hold one of `nulls`."""
        codes, values = self.distinct(nulls)
        return mask(values.is_null())[codes]

    def distinct(self, nulls: Collection[str] = NULLS) -> tuple[Codes, pa.Array]:
        """Return each row's code and the distinct values, trimmed. Blanks and `nulls` are null."""
        if not len(self):
            return np.empty(0, np.int32), pa.array([], self.type)
        if pa.types.is_nested(self.type):
            raise self.error(0, "{} is not a single value. Give one value in each cell.")
        codes, values = _encode(self.values)
        cleaned = values
        if self.is_text:
            cleaned = trimmed(values)
            cleaned = pc.if_else(pc.is_in(cleaned, pa.array(nulls, self.type)), None, cleaned)
        elif pa.types.is_floating(self.type):
            cleaned = pc.if_else(pc.is_nan(values), None, values)
        used = np.zeros(len(values) + 1, dtype=bool)
        used[codes] = True
        if not used[-1] and used[:-1].all() and cleaned.equals(values):
            return codes, values
        cleaned = pa.concat_arrays([cleaned, pa.nulls(1, cleaned.type)])
        merged = cleaned.filter(used).dictionary_encode(null_encoding="encode")
        recode = np.zeros(len(used), dtype=np.int32)
        recode[used] = merged.indices.to_numpy()
        return recode[codes], merged.dictionary


def _encode(values: pa.ChunkedArray) -> tuple[Codes, pa.Array]:
    """Return each row's position in a dictionary, with nulls one past its end."""
    if len(values) >= _MANY and (numbered := _encode_digits(values)):
        return numbered
    if len(values) >= _MANY and pa.types.is_signed_integer(values.type) and not values.null_count:
        codes, distinct = _encode_integers([each.to_numpy() for each in values.chunks if len(each)])
        return codes, pa.array(distinct).cast(values.type)
    encoded = pa.types.is_dictionary(values.type)
    chunks = (values.unify_dictionaries() if encoded else values.dictionary_encode()).chunks
    dictionary = chunks[0].dictionary
    indices = [
        (chunk.indices.fill_null(len(dictionary)) if chunk.null_count else chunk.indices).to_numpy()
        for chunk in chunks
    ]
    return np.concatenate(indices), dictionary


def _all_digits(values: pa.ChunkedArray) -> bool:
    return is_text(values.type) and pc.all(pc.ascii_is_decimal(values), skip_nulls=False).as_py()


def _encode_digits(values: pa.ChunkedArray) -> tuple[Codes, pa.Array] | None:
    """Encode text that is all digits, as most ids are, through integers, which hash faster."""
    if not _all_digits(values):
        return None
    keys, start = np.empty(len(values), np.int64), 0
    for chunk in values.chunks:
        if (lengths := pc.binary_length(chunk).to_numpy()).max(initial=0) > 18:
            return None
        # A 1 in front keeps 007 apart from 7.
        keys[start : start + len(chunk)] = chunk.cast("int64").to_numpy() + _POWERS[lengths]
        start += len(chunk)
    codes, distinct = _encode_integers([keys])
    return codes, pc.utf8_slice_codeunits(pa.array(distinct).cast(values.type), 1)


def _encode_integers(chunks: list[NDArray[Any]]) -> tuple[Codes, NDArray[Any]]:
    """Encode through a table where the numbers lie close together, and otherwise by hashing."""
    least, most = min(int(keys.min()) for keys in chunks), max(int(keys.max()) for keys in chunks)
    cuts = offsets_of([len(keys) for keys in chunks])
    if most - least >= 2 * cuts[-1]:
        hashed, distinct = pd.factorize(np.concatenate(chunks) if len(chunks) > 1 else chunks[0])
        return hashed.astype(np.int32), distinct
    present = np.zeros(most - least + 1, dtype=bool)
    for keys in chunks:
        present[np.subtract(keys, least, dtype=np.int64)] = True
    numbers, codes = np.cumsum(present, dtype=np.int32) - 1, np.empty(cuts[-1], np.int32)
    for keys, own in zip(chunks, np.split(codes, cuts[1:-1]), strict=True):
        own[:] = numbers[np.subtract(keys, least, dtype=np.int64)]
    return codes, np.flatnonzero(present) + least


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type holds strings."""
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def trimmed(text: Any) -> Any:
    """Return text without the spaces around it, and null where nothing is left."""
    clean = pc.utf8_trim(text, _PADDING)
    if not clean.equals(text) or pc.any(pc.starts_with(text, "=")).as_py():
        # The parser misses a quote after a stray space, or in the ="007" that is meant for Excel.
        clean = pc.utf8_trim(
            pc.replace_substring_regex(text, r'^(?: +|=)"(.*)"\s*$', r"\1"), _PADDING
        )
    blank = pc.equal(pc.binary_length(clean), 0)
    return pc.if_else(blank, None, clean) if pc.any(blank).as_py() else clean


def mask(flags: Any) -> Bools:
    """Return Arrow booleans as a NumPy mask, with null as False."""
    return np.asarray(flags.fill_null(False))


def matching(text: Any, pattern: str) -> Bools:
    """Return which strings the regular expression is found in."""
    return mask(pc.match_substring_regex(text, pattern))


def is_missing(text: pa.Array) -> Bools:
    """Return which of these trimmed strings stand for a missing value."""
    return mask(pc.is_in(pc.ascii_lower(text.fill_null("")), pa.array(MISSING, text.type)))


def as_ids(column: Column) -> "tuple[Codes, pd.Index[Any]]":
    """Return each row's patient, and the distinct ids in canonical order. A blank is an error.

    Text stays as typed, and integers stay integers.
    """
    codes, values = column.distinct(NO_ID)
    if values.null_count:
        column.require(mask(values.is_null())[codes], "the id is blank")
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy()
        inexact = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        column.refuse(inexact[codes], "the id {} has lost digits as a float. Store ids as text.")
        values = values.cast("int64" if (numbers % 1 == 0).all() else "string")
    elif column.is_text:
        if pc.any(pc.starts_with(values, "'")).as_py():
            # Results and review sheets have an apostrophe before an id that looks like a formula.
            codes, values = _merged(
                codes, pc.replace_substring_regex(values, r"^'([=+\-@])", r"\1")
            )
        codes, values = _in_full(column, codes, values, "id")
        if pc.any(pc.ends_with(values, ".0")).as_py() and matching(values, r"^\d+(\.0)?$").all():
            codes, values = _merged(codes, pc.replace_substring(values, ".0", ""))  # From floats.
    elif not pa.types.is_integer(values.type):
        whole, values = pa.types.is_decimal(values.type), _spelt(column, values)
        if whole and matching(values, r"^-?\d{1,18}$").all():
            values = values.cast("int64")
    order = id_order(values)
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order))
    column.note("integers" if pa.types.is_integer(values.type) else "text, as typed")
    return rank[codes], pd.Index(values.take(order).to_pandas(deduplicate_objects=False), name="id")


def _in_full(column: Column, codes: Codes, text: pa.Array, what: str) -> tuple[Codes, pa.Array]:
    """Spell out R's 1e+05, which is exact, and refuse a spreadsheet's 1.23457E+15, which is not."""
    if not pc.any(pc.match_substring(text, "+")).as_py():
        return codes, text
    exact = matching(text, r"^[1-9](\.\d{1,9})?e\+(0[5-9]|1[0-4])$")
    rounded = matching(text, r"^-?\d[.,]\d+[eE]\+[1-9]\d$") & ~exact
    problem = f"a spreadsheet has rounded the {what} to {{}}. Export the {what}s again, as text."
    column.refuse(rounded[codes], problem)
    spelt = pa.array([f"{float(each):.15g}" for each in text.filter(exact).to_pylist()], text.type)
    return _merged(codes, pc.replace_with_mask(text, pa.array(exact), spelt))


def _merged(codes: Codes, respelt: pa.Array) -> tuple[Codes, pa.Array]:
    """Return each row's code and the distinct values, after some values have become equal."""
    merged = respelt.dictionary_encode()
    return merged.indices.to_numpy()[codes], merged.dictionary


def as_types(column: Column) -> tuple[Codes, list[str]]:
    """Return each row's code and the distinct types of event. A blank is an error."""
    codes, names = as_text(column, nulls=NO_TYPE)
    codes, text = _in_full(column, codes, pa.array(names, pa.string()), "code")
    return codes, text.to_pylist()


def as_text(
    column: Column, *, blank: bool = False, nulls: Collection[str] = NULLS
) -> tuple[Codes, list[str]]:
    """Return each row's code and the distinct names. A blank is an error, or "" if allowed."""
    codes, values = column.distinct(nulls)
    if values.null_count and not blank:
        column.require(mask(values.is_null())[codes], "it is blank")
    if (separator := column.origin.separator) not in (None, " ") and column.is_text:
        rows = matching(values, rf"\n.*[{separator}].*[{separator}]")
        column.refuse(rows[codes], "{} runs over several rows. Close or remove its quote.")
    column.note("text, as typed")
    names = _spelt(column, values).fill_null("").to_pylist()
    if all(map(str.isascii, names)):
        return codes, names
    codes, values = _merged(codes, pa.array(map(one_spelling, names), pa.string()))
    return codes, values.to_pylist()


def _spelt(column: Column, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        # Arrow would spell a long whole number, such as a SNOMED code, with an exponent.
        numbers = values.to_numpy(zero_copy_only=False)
        spelt = [np.format_float_positional(number, trim="-") for number in numbers]
        return pa.array(spelt, pa.string(), mask=np.isnan(numbers))
    if pa.types.is_decimal(values.type):
        text = [None if each is None else f"{each:f}" for each in values.to_pylist()]
        return pc.replace_substring_regex(pa.array(text, pa.string()), r"\.0*$|(\.\d*?)0+$", r"\1")
    try:
        return values.cast("string")
    except pa.ArrowException:
        raise column.error(0, f"values of type {values.type} are not text. Convert them.") from None


def as_flags(column: Column) -> NDArray[np.int8]:
    """Return 1 for 1, yes or true; 0 for 0, no or false; and -1 for a blank or NA."""
    codes, names = as_text(column, blank=True)
    flags = np.array(list(map(_flag, names)), dtype=np.int8)[codes]
    column.refuse(flags == 2, "{} is not 0/1, yes/no or true/false. Leave it blank if unknown.")
    column.note("yes/no")
    return flags


def _flag(name: str) -> int:
    plain = unicodedata.normalize("NFKC", name).lower()
    with suppress(ValueError, KeyError):
        return {0.0: 0, 1.0: 1}[float(plain.replace(",", "."))]
    return _FLAGS.get(plain, 2)


def named_total(names: Column) -> Bools:
    """Return which rows are called Total, or the like."""
    if not names.is_text or _all_digits(names.values):
        return np.zeros(len(names), dtype=bool)
    codes, values = names.distinct()
    return matching(values, _TOTAL)[codes]
