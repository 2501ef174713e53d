"""No arguments may crash the compiled module."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decursus._core import dtw

numbers = st.one_of(st.integers(0, 5).map(float), st.floats())
indices = st.lists(st.integers(-1, 9), max_size=12).map(lambda values: np.array(values, np.int64))


@st.composite
def sequence_arguments(draw):
    """Valid arguments, of which one may then be spoilt."""
    lengths = draw(st.lists(st.integers(0, 4), min_size=1, max_size=10))
    events = sum(lengths)
    times = sorted(draw(st.lists(st.floats(-1e100, 1e100), min_size=events, max_size=events)))
    codes = draw(st.lists(st.integers(0, 2), min_size=events, max_size=events))
    arrays = [np.cumsum([0, *lengths]), np.array(times), np.array(codes, np.int32), None, None]
    if draw(st.booleans()):
        arrays[3:] = np.arange(events + 1), np.ones(events)
    spoilt = draw(st.integers(0, 15))
    if spoilt < 5 and arrays[spoilt] is not None and len(arrays[spoilt]):
        if draw(st.booleans()):
            arrays[spoilt] = arrays[spoilt][1:]
        else:
            bad = draw(numbers if arrays[spoilt].dtype.kind == "f" else st.integers(-2, 99))
            arrays[spoilt][draw(st.integers(0, len(arrays[spoilt]) - 1))] = bad
    return len(lengths), arrays


@settings(max_examples=400)
@given(
    sequence_arguments(),
    st.tuples(*[numbers] * 4),
    st.none() | st.integers(-1, 2**63 - 1),
    indices,
    numbers,
)
def test_any_arguments_give_a_value_error_or_a_distance(arguments, values, band, chosen, weight):
    count, arrays = arguments
    with suppress(ValueError):
        metric, sequences = dtw.Metric(*values, band), dtw.Sequences(3, *arrays)
        every, distances = np.arange(count), np.zeros(count * (count - 1) // 2)
        dtw.fill_condensed(metric, sequences, every, every, distances)
        assert (distances >= 0).all()
        groups, members = np.arange(count + 1) * count, np.tile(every, count)
        weights = np.resize([1, weight], count**2).astype(float)
        means = dtw.mean_sequences(metric, sequences, sequences, groups, members, weights, 3, 0)
        dtw.Sequences(3, *means)
        distances[::2] = values[0] - values[2]
        tree = dtw.Hierarchy(metric, sequences, weights[:count], distances, 2).merge(count - 1)
        assert count == 1 or tree[-1, 3] == count
        dtw.fill_rectangle(metric, sequences, chosen, sequences, chosen, np.zeros((count, count)))


def test_a_wrong_output_is_refused():
    metric, none = dtw.Metric(1, 1, 1, 1, None), np.zeros(0, np.int64)
    pair = dtw.Sequences(1, np.zeros(3, np.int64), np.zeros(0), np.zeros(0, np.int32), None, None)
    for out in (np.zeros(2), np.zeros(1, np.float32), np.broadcast_to(0.0, 1)):
        with pytest.raises((ValueError, TypeError)):
            dtw.fill_condensed(metric, pair, none, none, out)
