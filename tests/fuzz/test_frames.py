"""Frames of every kind and dtype, and plain lists."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import strategies as st

import decursus as dc
from fuzz.harness import fuzz, outcome, pick

READERS = [
    (dc.read_events, ["id", "time", "event"]),
    (dc.read_periods, ["id", "period", "x", "label", "utilization"]),
    (dc.read_labels, ["id", "onset", "label", "weight"]),
    (dc.read_covariates, ["id", "x"]),
    (dc.read_dates, ["id", "x"]),
    (dc.read_groups, ["code", "group"]),
    (dc.read_embeddings, ["feature", "x"]),
]
OBJECTS = pick(
    *[None, pd.NA, pd.NaT, np.nan, np.inf, 0, 1, -1.5, 2**63, 10**400, True, 1j, Decimal("1.5")],
    *["", "a", "1", "2021-03-04", "\ud800", b"a", b"\xff", [1], (1, 2), {"a": 1}, np.ones(2)],
    *[date(2021, 3, 4), datetime(2021, 3, 4, 5, tzinfo=UTC), datetime.max, time(3), UUID(int=1)],
    *[timedelta(1), np.datetime64("2021-03"), np.float32(2), pd.Period("2021Q1"), object],
)
NUMERIC = [
    *["int8", "uint64", "float16", "float32", "longdouble", "complex128", "bool", ">i4", "object"],
    *["Int64", "UInt8", "Float32", "str", "string", "string[pyarrow]", "category", "Sparse[int]"],
    *["int64[pyarrow]", "datetime64[s]", "datetime64[ns, Asia/Tokyo]", "timedelta64[s]", "S"],
]
ARROW = [
    *[pa.int8(), pa.uint64(), pa.float16(), pa.float32(), pa.bool_(), pa.decimal128(24, 2)],
    *[pa.decimal256(50, 2), pa.string(), pa.large_string(), pa.string_view(), pa.binary()],
    *[pa.binary_view(), pa.date32(), pa.date64(), pa.time32("s"), pa.duration("ns"), pa.json_()],
    *[pa.timestamp("s"), pa.timestamp("ns", "+01:00"), pa.timestamp("ms", "Nowhere")],
]


def series(draw, length):
    if draw(pick(True, False, False)):
        values = np.empty(length, object)
        for at in range(length):
            values[at] = values[0] if at and draw(st.booleans()) else draw(OBJECTS)
        return pd.Series(values, dtype=object)
    numbers = pd.Series(np.arange(length) // draw(pick(1, 4)))
    if draw(pick(True, False, False, False)):
        return draw(pick(pd.cut(numbers, [-1, 0, 9]), numbers.astype("category")))
    values = numbers.astype(draw(pick(*NUMERIC)))
    return values.astype(object) if draw(pick(True, False, False, False)) else values


def arrow(draw, length):
    cells = st.lists(pick(0, 1, 2, None, 2**31 - 1, 2**62), min_size=length, max_size=length)
    numbers, kind = pa.array(draw(cells), pa.int64()), draw(pick(*ARROW))
    for step in (pa.int64(), pa.int32(), pa.float32(), pa.string()):
        try:
            values = numbers.cast(step, safe=False).cast(kind, safe=False)
            values.validate(full=True)
            break
        except pa.ArrowException:
            values = pa.nulls(length)
    layout = draw(pick("plain", "plain", "dictionary", "chunks", "runs", "lists"))
    if layout == "dictionary":
        indices = pa.array(range(length), draw(pick(pa.int8(), pa.uint32(), pa.int64())))
        return pa.DictionaryArray.from_arrays(indices, values)
    if layout == "runs":
        return pa.RunEndEncodedArray.from_arrays(pa.array(range(1, length + 1), "int32"), values)
    if layout == "lists":
        return pa.ListArray.from_arrays(list(range(length + 1)), values)
    return pa.chunked_array([values[:0], values[:1], values[1:]]) if layout == "chunks" else values


def plain(names, length):
    return {name: np.arange(length) % (2 if name == "label" else 9) for name in names}


@fuzz
def test_pandas_frames(draw):
    (read, names), length = draw(pick(*READERS)), draw(pick(3, 3, 1, 0, 6))
    frame = pd.DataFrame(plain(names, length))
    for name in draw(st.lists(pick(*names), max_size=2)):
        frame[name] = series(draw, length)
    shape = draw(pick("plain", "plain", "plain", "named", "levels", "index", "dict", "series"))
    if shape == "named":
        frame.insert(0, draw(pick(0, None, np.nan, ("a", 1), *names)), 1, True)
    elif shape == "levels":
        frame.columns = pd.MultiIndex.from_product([names, [draw(pick("", "a"))]])
    elif shape == "index":
        levels = draw(st.lists(pick(None, 0, 1, *names), min_size=2, max_size=2))
        frame.index = pd.MultiIndex.from_arrays([range(length)] * 2, names=levels)
        frame = frame.rename(columns={levels[0]: "other"})
    elif shape == "dict":
        frame = {**frame, draw(pick(*names)): draw(OBJECTS)}
    elif shape == "series":
        frame = draw(pick(frame[names[0]], frame.to_numpy(), [], [frame], None, b"x", "\0", 5))
    outcome(read, frame)


@fuzz
def test_arrow_tables(draw):
    (read, names), length = draw(pick(*READERS)), draw(pick(3, 3, 1, 0, 6))
    odd = {name: arrow(draw, length) for name in draw(st.lists(pick(*names), max_size=2))}
    table = pa.table(plain(names, length) | odd)
    outcome(read, table.to_reader() if draw(st.booleans()) else table)


@fuzz
def test_every_kind_of_frame_gives_the_same_events(draw):
    rows = st.tuples(st.integers(0, 3), st.integers(0, 900), pick("A", "B", "007"))
    frame = pd.DataFrame(draw(st.lists(rows, min_size=1)), columns=["id", "time", "event"])
    frame["time"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(frame["time"], "h")
    expected = dc.read_events(frame)
    frame["time"] = frame["time"].dt.as_unit(draw(pick("s", "ms", "us", "ns")))
    if zone := draw(pick(None, "Europe/Paris", "America/St_Johns")):
        frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(zone)
    for name in frame:
        frame[name] = frame[name].astype(draw(pick(frame[name].dtype, "category", object)))
    convert = pick(
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.set_index(["event", "time"]),
        lambda frame: frame.iloc[::-1].set_axis([0] * len(frame)),
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
    )
    events = dc.read_events(draw(convert)(frame))
    assert (list(events.ids), list(events)) == (list(expected.ids), list(expected))
    assert (events.origins == expected.origins).all()


@fuzz
def test_plain_lists(draw):
    pairs = st.tuples(st.one_of(pick("A", "B"), OBJECTS), st.one_of(st.floats(), OBJECTS))
    lists = st.one_of(OBJECTS, st.lists(st.one_of(pairs, OBJECTS), max_size=3))
    sequences = draw(st.one_of(OBJECTS, st.lists(lists, max_size=3)))
    if events := outcome(dc.Events.from_sequences, sequences):
        assert events.lengths.tolist() == list(map(len, sequences))
        assert np.isfinite(events.times).all()
