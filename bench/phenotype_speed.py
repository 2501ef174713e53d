"""Speed and memory of phenotyping: python bench/phenotype_speed.py [DATA_FOLDER]."""

import sys
import time
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy import sparse
from threadpoolctl import threadpool_limits

from decursus import SAMGEP
from decursus.datasets.phenotypes import simulate_phenotypes
from decursus.phenotypes.ar1_hmm import GaussianChain
from decursus.phenotypes.inference import infer
from decursus.phenotypes.panel import ChainCovariates, Panel, cut_by_rows
from harness import check, finish, in_fresh_process, seconds
from phenotype_accuracy import samgep_simdata, vignette_split

R_CPU_SECONDS = 659  # The R package's cross-validated fit on the vignette's split.
METHODS = ("auto", "paper")


def against_hmmlearn(patients=20_000, length=25, dimensions=10):
    rng = np.random.default_rng(0)
    states = (rng.random(patients * length) < 0.2).astype(np.int8)
    points = rng.normal(size=(len(states), dimensions)) + 0.5 * states[:, None]
    utilization = rng.random(patients)

    def panel(count, first=0):
        return Panel(
            sparse.csr_array((count * length, 0)),
            np.arange(count + 1) * length,
            np.tile(np.arange(length), count),
            states[first * length : (first + count) * length],
            utilization[first : first + count],
            np.ones(count),
        )

    some = panel(200)
    covariates = ChainCovariates.fit(some)
    chain = GaussianChain.fit(some, covariates.design(some), points[: 200 * length], False, 1)

    def posteriors():
        for block in cut_by_rows(np.full(patients, length), 10_000):
            part = panel(block.stop - block.start, block.start)
            rows = points[block.start * length : block.stop * length]
            infer(chain.blocks(part, covariates.design(part), rows), part.offsets, part.no_labels)

    ours = seconds(posteriors, 5, time.process_time)
    check("Posteriors, 20,000 x 25 x 10, with AR terms: CPU seconds", ours)
    for kind, covariances in (
        ("full", [np.eye(dimensions)] * 2),
        ("diag", np.ones((2, dimensions))),
    ):
        peer = GaussianHMM(2, kind, implementation="scaling")
        peer.startprob_, peer.transmat_ = [0.8, 0.2], [[0.8, 0.2]] * 2
        peer.means_, peer.covars_ = np.outer([0, 0.5], np.ones(dimensions)), covariances
        theirs = seconds(
            lambda peer=peer: peer.predict_proba(points, [length] * patients), 2, time.process_time
        )
        check(f"  times as fast as hmmlearn, {kind} covariance", theirs / ours, least=10)


def against_r(folder):
    periods, embeddings, n_train = samgep_simdata(folder)
    training, _ = vignette_split(periods, n_train)
    for method in METHODS:
        model = SAMGEP(method, embeddings=embeddings)
        ours = seconds(lambda model=model: model.fit(training), 2, time.process_time)
        check(f"Cross-validated fit on samgep_simdata, {method}: CPU seconds", ours)
        check("  times as fast as the R package", R_CPU_SECONDS / ours, least=200)


def fit_and_predict(method, patients, settings):
    periods = simulate_phenotypes(patients, **settings).periods
    start = time.process_time()
    SAMGEP(method).fit(periods).predict(periods)
    return time.process_time() - start


def scaling():
    for method in METHODS:
        small, _ = in_fresh_process(fit_and_predict, method, 6_000, {})
        large, peak = in_fresh_process(fit_and_predict, method, 60_000, {})
        check(f"Fit and predict, 60,000 x 25 x 150, {method}: CPU seconds", large)
        check("  times the cost of 6,000 patients", large / small, most=10)
        check("  peak GB, with the data", peak, most=2)
    codes = {"distribution": "sparse", "n_features": 1000}
    cost, peak = in_fresh_process(fit_and_predict, "auto", 1_000_000, codes)
    check("Fit and predict, 1,000,000 x 25 x 1,000 sparse codes: CPU seconds", cost)
    check("  peak GB, with the data", peak, most=4)


if __name__ == "__main__":
    with threadpool_limits(1):
        against_hmmlearn()
    if len(sys.argv) > 1:
        against_r(Path(sys.argv[1]))
    scaling()
    finish()
