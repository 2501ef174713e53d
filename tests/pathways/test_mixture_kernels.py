import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from decursus import _core
from decursus._core import mixture
from decursus.pathways.methods.gaussian import Whitened
from reference import mixture as reference

few = settings(max_examples=25)


@st.composite
def clouds(draw):
    """Whitened points around some centres, their weights, and labels of which a fifth are wrong."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, axes, clusters = (draw(st.integers(*span)) for span in ((40, 150), (2, 70), (2, 8)))
    labels = np.arange(count, dtype=np.int32) % clusters
    points = 2 * rng.normal(size=(clusters, axes))[labels] + rng.normal(size=(count, axes))
    labels[: count // 5] = rng.integers(clusters, size=count // 5)
    whitened = Whitened.of(points, rng.uniform(0.1, 1, count))
    compiled = mixture.Points(whitened.points, whitened.weights)
    return compiled, whitened.points.astype(float), whitened.weights.astype(float), labels


places = st.integers(-8, 8).map(lambda halves: halves / 2) | st.floats(-4, 4)


@pytest.mark.kernel
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), places), max_size=8), max_size=5),
    st.sets(st.tuples(st.integers(0, 3), st.integers(-5, 5))).map(sorted),
)
def test_the_table_of_times_follows_the_reference(records, cells):
    events = np.array([event for record in records for event in record]).reshape(-1, 2)
    keys = [code * mixture.KNOTS + mixture.KNOTS // 2 + knot for code, knot in cells]
    offsets, codes = np.cumsum([0, *map(len, records)]), events[:, 0].astype(np.int32)
    found = mixture.tabulate(offsets, codes, events[:, 1].copy(), np.array(keys, np.int64), 3)
    table = sparse.csr_array(found, shape := (len(records), len(cells)))
    assert_allclose(table.toarray(), np.reshape(reference.table(records, cells), shape), atol=1e-9)
    assert (table.data > 0).all()


@few
@given(clouds(), st.integers(1, 5))
def test_k_means_follows_the_reference(simd_level, cloud, steps):
    compiled, points, weights, labels = cloud
    draws = np.random.default_rng(steps).random((labels.max() + 1, 3))
    seeds, expected = compiled.seeds(draws), reference.seeds(points, weights, draws)
    assert_array_equal(seeds, expected)
    found, explained = compiled.k_means(seeds, steps)
    expected, total = reference.k_means(points, weights, seeds, steps)
    assert_array_equal(found, expected)
    assert explained == pytest.approx(total, rel=1e-4)


@few
@given(clouds(), st.integers(1, 3))
def test_em_follows_the_reference(simd_level, cloud, steps):
    compiled, points, weights, labels = cloud
    spreads = np.linspace(1, 0.5, points.shape[1], dtype=np.float32)
    ((slopes, intercepts, gain, silhouette, _),) = compiled.fits(
        spreads, [labels], labels.max() + 1, steps, 1
    )
    membership, expected = reference.em(points, weights, labels, steps)
    assert_allclose(softmax(points @ slopes + intercepts, axis=1), membership, atol=2e-3)
    assert gain == pytest.approx(expected, abs=1e-3)
    if len(set(likeliest := membership.argmax(axis=1))) == labels.max() + 1:
        expected = reference.silhouette(points * spreads, weights, likeliest)
        assert silhouette == pytest.approx(expected, abs=0.01)


@few
@given(clouds(), st.booleans())
def test_pieces_are_joined_as_by_trying_every_pair(simd_level, cloud, even):
    compiled, points, weights, labels = cloud
    found = compiled.merged(labels, labels.max() + 1, even)
    assert_array_equal(found, reference.merged(points, weights, labels, even))


@few
@given(clouds())
def test_starts_that_meet_give_one_fit_with_the_same_bits_at_every_level(simd_level, cloud):
    compiled, points, _, labels = cloud
    arguments = np.ones(points.shape[1], np.float32), [labels, labels], labels.max() + 1, 9, 3
    _core.set_simd_level(simd_level)
    (found,) = compiled.fits(*arguments)
    _core.set_simd_level("baseline")
    for each, expected in zip(found, compiled.fits(*arguments)[0], strict=True):
        assert_array_equal(each, expected)
