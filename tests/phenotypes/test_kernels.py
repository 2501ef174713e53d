from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from decursus import _core
from decursus._arrays import offsets_of
from decursus._core import markov
from reference import markov as reference

seeds = st.integers(0, 2**32)
few = settings(max_examples=25)


def lengths_up_to(longest):
    return st.lists(st.integers(1, longest), min_size=1, max_size=11)


def chains(seed, lengths, strength=3, onset=False):
    rng, offsets = np.random.default_rng(seed), offsets_of(lengths)
    blocks = strength * rng.normal(size=(offsets[-1], 2, 2))
    labels = rng.integers(2, size=offsets[-1], dtype=np.int8)
    if onset:
        blocks[:, 1, 0] = -np.inf
        for start, stop in pairwise(offsets):
            labels[start:stop].sort()
    labels[rng.random(len(labels)) < 0.8] = -1
    return blocks, offsets, labels


def process(seed, lengths, dimensions):
    rng, offsets = np.random.default_rng(seed), offsets_of(lengths)
    rows = offsets[-1]
    correlation = np.corrcoef(rng.normal(size=(dimensions, dimensions + 5))).reshape(dimensions, -1)
    decays = np.vstack([np.zeros(dimensions), rng.uniform(-0.95, 0.95, (3, dimensions))])
    steps = rng.integers(1, 4, rows)
    steps[offsets[:-1]] = 0
    arguments = [
        rng.normal(size=(rows, dimensions)),
        offsets,
        rng.normal(size=(rows, 4)),
        rng.normal(size=(2, 4, dimensions)),
        rng.normal(0, 0.5, (len(lengths), dimensions)),
        np.linalg.inv(np.linalg.cholesky(correlation)),
        decays,
        steps,
    ]
    return arguments, correlation


def assert_agrees(oracle, blocks, offsets, labels):
    *by_row, by_patient = markov.posterior(blocks, offsets, labels)
    for patient, (start, stop) in enumerate(pairwise(offsets)):
        *expected, total = oracle(blocks[start:stop].tolist(), labels[start:stop])
        for ours, theirs in zip(by_row, expected, strict=True):
            assert_allclose(ours[start:stop], theirs, atol=1e-9)
        assert_allclose(by_patient[patient], total, atol=1e-11)


@few
@given(seeds, lengths_up_to(6), st.sampled_from([0, 1, 30, 2000]), st.booleans())
def test_posterior_equals_the_sum_over_all_paths(simd_level, seed, lengths, strength, onset):
    assert_agrees(reference.enumerated, *chains(seed, lengths, strength, onset))


@few
@given(seeds, lengths_up_to(80), st.sampled_from([1, 100]), st.booleans())
def test_posterior_equals_the_textbook_recurrences(seed, lengths, strength, onset):
    assert_agrees(reference.forward_backward, *chains(seed, lengths, strength, onset))


def mixture(blocks, offsets, labels, count=3):
    weights, shares = np.linspace(0.5, 2, len(offsets) - 1), np.arange(1.0, count + 1)
    return [np.exp(blocks), offsets, labels, weights, shares / shares.sum(), shares - 2]


@few
@given(seeds, lengths_up_to(150), st.sampled_from([0, 1, 8]), st.booleans(), st.integers(1, 4))
def test_the_labels_likelihood_and_its_slope(seed, lengths, strength, onset, count):
    blocks, offsets, labels = chains(seed, lengths[:3], strength, onset)
    *_, weights, shares, tilts = arguments = mixture(blocks, offsets, labels, count)
    logs, slopes = markov.label_likelihood(*arguments)
    for patient, rows in enumerate(map(slice, offsets, offsets[1:])):
        log, slope = reference.label_likelihood(blocks[rows], labels[rows], shares, tilts)
        assert_allclose(logs[patient], log, atol=1e-9)
        assert_allclose(slopes[rows], weights[patient] * slope, atol=1e-8)


@pytest.mark.parametrize("onset", [False, True])
def test_the_labels_likelihood_stays_finite_under_the_strongest_weights(onset):
    blocks, offsets, labels = chains(0, [3000, 5], 200, onset)
    arguments = mixture(np.where(blocks > -np.inf, blocks.clip(-100, 100), blocks), offsets, labels)
    assert all(np.isfinite(each).all() for each in markov.label_likelihood(*arguments))


@few
@given(seeds, lengths_up_to(9), st.sampled_from(["sum", "max"]))
def test_running_summaries_leave_blanks_aside(seed, lengths, summary):
    rng, offsets = np.random.default_rng(seed), offsets_of(lengths)
    values = np.where(rng.random((2, offsets[-1])) < 0.4, np.nan, rng.normal(size=offsets[-1]))
    for column, found in zip(values, markov.running(summary, values, offsets), strict=True):
        for rows in map(slice, offsets, offsets[1:]):
            assert_allclose(found[rows], reference.running(summary, column[rows]))


def test_a_state_comes_back_from_far_below_the_smallest_double():
    blocks = np.zeros((2000, 2, 2))
    blocks[:1000, :, 1], blocks[1000:, :, 1], blocks[:, 1, 0] = 5, -6, -np.inf
    _, probability, *_ = markov.posterior(blocks, np.array([0, 2000]), np.full(2000, -1, np.int8))
    assert probability[:1990].max() < 1e-20


@few
@given(seeds, lengths_up_to(30), st.booleans())
def test_no_path_is_likelier_than_the_best(seed, lengths, onset):
    blocks, offsets, labels = chains(seed, lengths, onset=onset)
    path = markov.best_path(blocks, offsets, labels)
    for rows in map(slice, offsets, offsets[1:]):
        weight = reference.path_weight(blocks[rows], labels[rows], path[rows])
        assert weight == pytest.approx(reference.best_weight(blocks[rows], labels[rows]))
        if len(path[rows]) < 7:
            every = np.ndindex((2,) * len(path[rows]))
            assert weight == max(
                reference.path_weight(blocks[rows], labels[rows], p) for p in every
            )


@few
@given(seeds, lengths_up_to(12), st.integers(1, 5))
def test_blocks_equal_the_reference_and_the_dense_density(simd_level, seed, lengths, dimensions):
    arguments, correlation = process(seed, lengths, dimensions)
    points, offsets, design, means, log_scales, _, decays, steps = arguments
    blocks = markov.block_likelihoods(*arguments)
    for rows, scales in zip(map(slice, offsets, offsets[1:]), np.exp(log_scales), strict=True):
        centers, shape = design[rows] @ means, (scales, correlation, decays[steps[rows]])
        assert_allclose(blocks[rows], reference.block_likelihoods(points[rows], centers, *shape))
        path = np.random.default_rng(seed).integers(2, size=len(points[rows]))
        dense = multivariate_normal(
            centers[path, np.arange(len(path))].ravel(), reference.dense_covariance(*shape)
        )
        ours = reference.path_weight(blocks[rows], np.full(len(path), -1), path)
        assert ours == pytest.approx(dense.logpdf(points[rows].ravel()))


def test_every_instruction_set_gives_the_same_bits(simd_level):
    lengths = np.random.default_rng(0).integers(1, 40, 50)
    arguments, _ = process(1, lengths, 7)

    def results():
        chain = chains(2, lengths)
        fits = markov.label_likelihood(*mixture(*chain))
        return markov.block_likelihoods(*arguments), *markov.posterior(*chain), *fits

    ours = results()
    _core.set_simd_level("baseline")
    for each, baseline in zip(ours, results(), strict=True):
        assert each.tobytes() == baseline.tobytes()


def test_nan_stays_with_its_patient():
    arguments, _ = process(0, [3] * 20, 2)
    offsets, labels = arguments[1], np.full(60, -1, np.int8)
    clean = markov.posterior(markov.block_likelihoods(*arguments), offsets, labels)[1]
    arguments[0][2] = np.nan
    spoilt = markov.posterior(markov.block_likelihoods(*arguments), offsets, labels)[1]
    assert_array_equal(spoilt[3:], clean[3:])


def test_impossible_labels_have_no_likelihood():
    blocks, offsets, _ = chains(0, [2], onset=True)
    assert markov.posterior(blocks, offsets, np.array([1, 0], np.int8))[-1] == -np.inf


def test_no_patients():
    empty = np.empty((0, 2, 2)), np.array([0]), np.empty(0, np.int8)
    assert [len(each) for each in markov.posterior(*empty)] == [0] * 5
    assert len(markov.best_path(*empty)) == 0


@pytest.mark.parametrize(
    "kernel",
    [markov.posterior, markov.best_path, markov.block_likelihoods, markov.label_likelihood],
)
def test_misshapen_arguments_are_refused(kernel):
    good = process(0, [3, 2], 2)[0] if kernel is markov.block_likelihoods else chains(0, [3, 2])
    good = mixture(*good) if kernel is markov.label_likelihood else good
    spoilt = [(1, np.array(bad)) for bad in ([0, 6], [1, 5], [0, 5, 5], [0, 9, 5], [0, -1, 5])]
    for at, array in enumerate(good):
        spoilt += [(at, array[..., :-1]), (at, array[None]), (at, array.ravel()[0])]
    if kernel is markov.block_likelihoods:
        spoilt += [(7, good[7] + 4), (7, good[7] - 1), (6, good[6] + 2)]
    for at, array in spoilt:
        with pytest.raises(ValueError, match="must"):
            kernel(*good[:at], array, *good[at + 1 :])
