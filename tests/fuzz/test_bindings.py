"""No arguments may crash the compiled module."""

import math
from collections import UserDict
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import sparse

import decursus as dc
from decursus._core import dtw, eras, histories, markov, mixture, runs
from fuzz.harness import anywhere, fuzz, outcome, pick

numbers = st.one_of(st.integers(0, 5).map(float), st.floats())
settings = st.one_of(pick(0.5, 1.0, 3.0, 40.0), pick(1e-100, 1e3, 1e100), numbers)


def spoilt(draw, arrays):
    """Return valid arguments, or the same with one of them spoilt."""
    arrays, at = list(arrays), draw(anywhere(2 * len(arrays)))
    if at >= len(arrays) or arrays[at] is None or not arrays[at].size:
        return arrays
    array = arrays[at].copy()
    bad = draw(numbers if array.dtype.kind == "f" else st.integers(-2, 99))
    array.flat[draw(anywhere(array.size))] = bad
    other = [array[1:], array[..., :-1], array[None], array[::-1], array.astype(str), None]
    arrays[at] = draw(pick(array, array, array, *other))
    return arrays


@fuzz
def test_sequences_give_an_error_or_distances(draw, simd_level):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    count = draw(pick(1, 2, 3, 9, 20))
    lengths = rng.integers(0, rng.choice([3, 12, 90], count))
    events = lengths.sum()
    spread = rng.integers(-9, 9, events) * draw(pick(1, 0.3, 1e4, 1e-300, 1e99))
    times = spread[np.lexsort((spread, np.repeat(np.arange(count), lengths)))].astype(float)
    arrays = [np.cumsum([0, *lengths]), times, rng.integers(0, 3, events, np.int32), None, None]
    if draw(pick(False, False, True)):
        widths = rng.integers(1, 4, events)
        codes = np.array([code for width in widths for code in range(width)], np.int32)
        arrays[2:] = codes, np.cumsum([0, *widths]), np.repeat(1 / widths, widths)
    arrays.append(draw(pick(None, np.abs(spread).astype(float))))
    values = [draw(settings) for _ in range(4)]
    band = draw(pick(None, None, 2) | st.integers(-1, 2**63 - 1))
    chosen = np.array(draw(st.lists(st.integers(-1, 9), max_size=12)), np.int64)
    weights = np.resize([1.0, draw(settings)], count**2)

    with suppress(ValueError, TypeError):
        metric, sequences = dtw.Metric(*values, band), dtw.Sequences(3, *spoilt(draw, arrays))
        every, distances = np.arange(count), np.zeros(math.comb(count, 2))
        dtw.fill_condensed(metric, sequences, every, every, distances)
        assert (distances >= 0).all()
        with suppress(ValueError):
            assert (dtw.delays(sequences, chosen, band or 3)[0] > 0).all()
        groups, members = np.arange(count + 1) * count, np.tile(every, count)
        means = dtw.mean_sequences(metric, sequences, sequences, groups, members, weights, 2, 0)
        dtw.Sequences(3, *means)
        distances[::2] = values[0] - values[2]
        tree = dtw.Hierarchy(metric, sequences, weights[:count], distances, 2).merge(count - 1)
        assert count == 1 or tree[-1, 3] == count
        dtw.fill_rectangle(metric, sequences, chosen, sequences, chosen, np.zeros((count, count)))
        dtw.align(metric, sequences, sequences, chosen)


@fuzz
def test_eras_give_an_error_or_lines_that_never_overlap(draw, simd_level):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    starts = np.sort(rng.integers(0, 50, 20)) * draw(pick(1.0, 0.1, 1e99))
    ends = starts + rng.choice([0, 3, 30, np.inf], 20)
    arrays = [np.array([0, 0, 20]), starts, ends, rng.integers(0, 3, 20, np.int32)]
    with suppress(ValueError, TypeError):
        found = eras.lines(*spoilt(draw, arrays), 3, *(draw(settings) for _ in range(3)), 9)
        cuts, starts, ends, codes, combinations = found
        assert (starts <= ends).all()
        assert (ends[:-1] <= starts[1:])[cuts[1] :].all()
        assert (codes < len(combinations)).all()


@fuzz
def test_chains_give_an_error_or_a_result_for_each_row(draw, simd_level):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    patients, dimensions, terms = (draw(st.integers(least, 10)) for least in (0, 1, 0))
    offsets = np.cumsum([0, *rng.integers(1, 20, patients)])
    rows, strength = offsets[-1], draw(settings)

    def values(*shape):
        with np.errstate(all="ignore"):
            return strength * rng.normal(size=shape)

    chain = [values(rows, 2, 2), offsets, rng.integers(-1, 2, rows, np.int8)]
    process = [
        *(values(rows, dimensions), offsets, values(rows, terms), values(2, terms, dimensions)),
        *(values(patients, dimensions), values(dimensions, dimensions)),
        *(rng.uniform(-1, 1, (3, dimensions)), rng.integers(0, 3, rows)),
    ]
    with suppress(ValueError, TypeError):
        assert len(markov.posterior(*spoilt(draw, chain))[1]) == rows
    with suppress(ValueError, TypeError):
        assert np.isin(markov.best_path(*spoilt(draw, chain)), (0, 1)).all()
    with suppress(ValueError, TypeError):
        mixture = [*chain, values(patients), values(3), values(3)]
        assert markov.label_likelihood(*spoilt(draw, mixture))[1].shape == (rows, 2, 2)
    with suppress(ValueError, TypeError):
        assert markov.running("sum", *spoilt(draw, [values(2, rows), offsets])).shape[1] == rows
    with suppress(ValueError, TypeError):
        assert markov.block_likelihoods(*spoilt(draw, process)).shape == (rows, 2, 2)


@fuzz
def test_mixtures_give_an_error_or_a_label_for_each_point(draw, simd_level):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    count, axes, clusters = (draw(st.integers(0, most)) for most in (40, 20, 7))
    with np.errstate(all="ignore"):
        rows = (draw(settings) * rng.normal(size=(count, axes))).astype(np.float32)
        weights = rng.dirichlet(np.ones(max(count, 1))).astype(np.float32)
        labels = rng.integers(max(clusters, 1), size=count, dtype=np.int32)
        arrays = [rows, weights, rng.random((clusters, 3)), labels, np.ones(axes, np.float32)]
        rows, weights, draws, labels, spreads = spoilt(draw, arrays)
    with suppress(ValueError, TypeError):
        points = mixture.Points(rows, weights)
        assert points.k_means(points.seeds(draws), 3)[0].max() < len(draws)
        assert points.merged(labels, clusters, draw(st.booleans()))[0].max() == 0
        assert len(points.fits(spreads, [labels] * 3, clusters, 3, 2)) <= 2


@fuzz
def test_tables_give_an_error_or_positive_amounts(draw, simd_level):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    offsets = np.cumsum([0, *rng.integers(0, 9, 4)])
    codes, places = rng.integers(0, 3, offsets[-1], np.int32), rng.uniform(-1, 1, offsets[-1])
    cells = np.arange(4).repeat(5) * mixture.KNOTS + mixture.KNOTS // 2 + np.tile(range(-2, 3), 4)
    with suppress(ValueError, TypeError):
        arrays = spoilt(draw, [offsets, codes, places * draw(settings), cells])
        assert (mixture.tabulate(*arrays, 3)[0] > 0).all()


class Name(str):
    pass


atoms = numbers | pick("A", "B", "", "7", Name("A"), b"A", None, 10**400, 1j, Decimal(2), ())
shares = st.dictionaries(atoms, atoms, max_size=2) | pick({"A": 1}, UserDict({1: 0.5, "B": 0.5}))
items = st.tuples(atoms | shares, st.integers(0, 9) | atoms) | st.lists(atoms, max_size=3) | atoms
pairs = st.lists(st.tuples(pick("A", 3, Name("B"), {"A": 0.5, "C": 0.5}), st.integers(0, 9)))


@fuzz
def test_any_lists_give_an_input_error_or_a_distance(draw):
    a, b = draw(pairs), draw(st.lists(items, max_size=3) | atoms | pairs)
    metric = dc.DropDTW(draw(pick(None, 3)))
    found = outcome(metric.distance, a, b)
    if found is not None:
        assert found == pytest.approx(metric.align(iter(b), iter(a)).cost)


def test_a_list_that_changes_while_it_is_read():
    class Emptying:
        def __float__(self):
            sequence[1].clear()
            sequence.clear()
            return 1.0

    sequence = [["A", 0], ["B", Emptying()], ["C", 2]]
    assert dc.DropDTW(1).distance(sequence, []) == 3


def test_a_wrong_output_is_refused():
    metric, none = dtw.Metric(1, 1, 1, 1, None), np.zeros(0, np.int64)
    pair = dtw.Sequences(1, np.zeros(3, np.int64), np.zeros(0), np.zeros(0, np.int32), *[None] * 3)
    for out in (np.zeros(2), np.zeros(1, np.float32), np.broadcast_to(0.0, 1)):
        with pytest.raises((ValueError, TypeError)):
            dtw.fill_condensed(metric, pair, none, none, out)


@fuzz
def test_runs_give_an_error_or_their_rows(draw):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    offsets = np.cumsum([0, *rng.integers(0, 3, draw(pick(0, 1, 9, 40)))])
    kinds = draw(st.lists(pick(bool, np.int32, float, object), max_size=3))
    columns = [rng.integers(0, 2, offsets[-1]).astype(kind) for kind in kinds]
    chosen = rng.integers(0, len(offsets), draw(pick(0, 1, 4)))
    offsets, chosen, *columns = spoilt(draw, [offsets, chosen, *columns])

    def rows(offsets, columns, run):
        return tuple(column[offsets[run] : offsets[run + 1]].tobytes() for column in columns)

    with suppress(ValueError, TypeError):
        cuts, taken = runs.take(offsets, columns, chosen)
        found = [rows(cuts, taken, run) for run in range(len(chosen))]
        assert found == [rows(offsets, columns, run) for run in chosen]
    with suppress(ValueError, TypeError):
        firsts, which = runs.distinct(offsets, columns)
        every = [rows(offsets, columns, run) for run in range(len(offsets) - 1)]
        assert firsts.tolist() == [every.index(each) for each in dict.fromkeys(every)]
        assert [every[first] for first in firsts[which]] == every


@fuzz
def test_histories_give_an_error_or_a_row_for_each_period(draw):
    rng = np.random.default_rng(draw(anywhere(2**32)))
    offsets = np.cumsum([0, *rng.integers(0, 9, draw(pick(0, 1, 5)))])
    rows, count = offsets[-1], draw(pick(0, 1, 4))
    table = sparse.csr_array(rng.choice([0, 0, 1, np.nan, draw(numbers)], (rows, 3)))
    given = [table.indptr, table.indices, table.data, offsets, np.arange(rows) + 1.0]
    given += [rng.random(3) < 0.5, rng.integers(0, 3, count)]
    kinds = [draw(pick("now", "mean", "fall", "recency", "now", "other")) for _ in range(count)]
    grid = [np.full(count, draw(settings)), np.full(count, draw(settings))]
    with suppress(ValueError, TypeError):
        views = histories.Views(*spoilt(draw, given), kinds)
        levels = histories.levels(*spoilt(draw, [views.values(), *grid]))
        assert (levels < histories.LEVELS).all()
        terms = [levels, rng.integers(0, max(count, 1), (2, 3)), *np.ones((2, 2, rows))]
        assert histories.level_sums(*spoilt(draw, terms)).shape[2:] == (histories.LEVELS, 2)
        assert len(views.score(*spoilt(draw, [*grid, np.ones((count, 128))]))) == rows


@fuzz
def test_any_distances_give_an_error_or_a_tree(draw):
    rng, count = np.random.default_rng(draw(anywhere(2**32))), draw(pick(0, 1, 2, 5, 30))
    distances = rng.choice([0.1, 0.2, 0.3, draw(numbers)], math.comb(count, 2))
    weights = rng.choice([1.0, 3.0, draw(settings)], count)
    with suppress(ValueError, TypeError):
        distances, weights = spoilt(draw, [distances, weights])
        merges = dtw.linkage(distances, weights, draw(st.booleans()))
        assert len({gone for gone, *_ in merges}) == max(len(weights) - 1, 0)
