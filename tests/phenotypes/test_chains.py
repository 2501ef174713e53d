from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from decursus._core import markov
from decursus.phenotypes.ar1_hmm import GaussianChain
from decursus.phenotypes.crf import CRF
from decursus.phenotypes.inference import MixturePosterior, infer, most_likely_path
from decursus.phenotypes.panel import ChainCovariates, Panel

LENGTH = 12
START, LEVELS, TRENDS = [-1, 0.5], np.array([-2, 1]), [0.4, -0.3, 0.3]
MEANS = np.array(
    [[[0, 1], [0.3, 0], [0.2, -0.2], [0, 0.1]], [[1.5, 0], [0.5, 0.2], [0, -0.2], [0.3, 0.1]]]
)
LOG_SCALES, CORRELATION, AUTOCORRELATION = np.array([[0, -0.5], [0.2, -0.1]]), 0.4, [0.6, 0.5]


def patients(count, labels=None, periods=None, seed=0):
    return Panel(
        sparse.csr_array((count * LENGTH, 1)),
        np.arange(count + 1) * LENGTH,
        np.tile(np.arange(LENGTH) if periods is None else periods, count),
        np.full(count * LENGTH, -1, np.int8) if labels is None else labels,
        np.random.default_rng(seed).random(count),
        np.ones(count),
    )


def from_the_model(count):
    rng, panel = np.random.default_rng(1), patients(count)
    design = ChainCovariates.fit(panel).design(panel)
    z = design.reshape(count, LENGTH, 4)
    states = np.zeros((count, LENGTH), np.int8)
    noise = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], states.shape)
    states[:, 0] = rng.random(count) < expit(z[:, 0, :2] @ START)
    decay = np.array(AUTOCORRELATION)
    for t in range(1, LENGTH):
        states[:, t] = rng.random(count) < expit(LEVELS[states[:, t - 1]] + z[:, t, 1:] @ TRENDS)
        noise[:, t] = decay * noise[:, t - 1] + np.sqrt(1 - decay**2) * noise[:, t]
    means = np.einsum("nj,njk->nk", design, MEANS[states.ravel()])
    points = means + noise.reshape(-1, 2) * np.exp(design[:, :2] @ LOG_SCALES)
    return replace(panel, labels=states.ravel()), design, points


def assert_recovered(chain, within):
    assert_allclose(chain.transitions.start, START, atol=2 * within)
    assert_allclose(chain.transitions.levels, LEVELS, atol=within)
    assert_allclose(chain.transitions.trends, TRENDS, atol=2 * within)
    assert_allclose(chain.emissions.means, MEANS, atol=within)
    assert_allclose(chain.emissions.log_scales, LOG_SCALES, atol=within / 3)
    assert_allclose(chain.emissions.correlation[0, 1], CORRELATION, atol=within / 3)
    assert_allclose(chain.emissions.autocorrelation, AUTOCORRELATION, atol=within / 3)


def test_parameters_are_recovered_from_the_model():
    assert_recovered(GaussianChain.fit(*from_the_model(10_000), False, 1), 0.06)


def test_parameters_are_recovered_from_half_of_the_labels():
    panel, design, points = from_the_model(6000)
    hidden = np.random.default_rng(2).random(len(points)) < 0.5
    panel = replace(panel, labels=np.where(hidden, np.int8(-1), panel.labels))
    assert_recovered(GaussianChain.fit(panel, design, points, False, 1), 0.1)


def test_the_em_step_learns_from_unlabelled_patients():
    panel, design, points = from_the_model(3000)
    rows = 25 * LENGTH
    before = GaussianChain.fit(panel.take(np.arange(25)), design[:rows], points[:rows], False, 1)
    everyone = replace(panel, labels=np.append(panel.labels[:rows], panel.no_labels[rows:]))
    after = before.after_em_step(everyone, design, points, 1)
    errors = [np.abs(chain.emissions.means - MEANS).mean() for chain in (before, after)]
    assert errors[1] < 0.7 * errors[0]


def test_a_gap_weakens_the_memory_of_state_and_residual():
    chain = GaussianChain.fit(*from_the_model(300), False, 1)
    panel = patients(1, periods=np.append(np.arange(LENGTH - 1), 200))
    design = np.tile([1.0, 0, 0, 0], (LENGTH, 1))
    staying = chain.transitions.blocks(panel, design)[:, 1, 1]
    assert staying[-1] < staying[-2]
    blocks = chain.emissions.blocks(panel, design, np.ones((LENGTH, 2)))
    assert_allclose(blocks[-1, 0], blocks[-1, 1])
    assert not np.allclose(blocks[-2, 0], blocks[-2, 1])


@pytest.mark.parametrize("kind", [GaussianChain, CRF])
def test_a_weight_of_two_counts_as_two_patients(kind):
    panel, design, points = from_the_model(60)
    twice = np.append(np.arange(60), np.arange(20))
    rows = np.append(np.arange(60 * LENGTH), np.arange(20 * LENGTH))
    settings = (False, 1) if kind is GaussianChain else (False,)
    weighted = kind.fit(panel.reweighted(np.bincount(twice) * 1.0), design, points, *settings)
    repeated = kind.fit(panel.take(twice), design[rows], points[rows], *settings)
    first, second = (
        MixturePosterior.infer(
            chain.members(panel, design, points), panel, panel.no_labels
        ).probability
        for chain in (weighted, repeated)
    )
    assert_allclose(first, second, atol=0.01)


def test_labels_condition_a_mixture_by_bayes_rule():
    rng, panel = np.random.default_rng(3), patients(1)
    members = [(share, rng.normal(size=(LENGTH, 2, 2))) for share in (0.3, 0.7)]
    free = MixturePosterior.infer(members, panel, panel.no_labels)
    labels = panel.no_labels.copy()
    labels[5] = 1
    given = MixturePosterior.infer(members, panel, labels)
    assert np.exp(given.log_likelihood[0]) == pytest.approx(free.probability[5])
    assert given.probability[4] == pytest.approx(free.pairs[5, 1, 1] / free.probability[5])
    assert given.probability[5] == 1


def test_the_likeliest_path_from_pairs_is_that_of_the_chain():
    panel = patients(30)
    blocks = np.random.default_rng(4).normal(size=(30 * LENGTH, 2, 2))
    pairs = infer(blocks, panel.offsets, panel.labels).pairs
    expected = markov.best_path(blocks, panel.offsets, panel.labels)
    assert (most_likely_path(pairs, panel.offsets) == expected).all()
