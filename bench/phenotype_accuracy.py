"""Accuracy of SAMGEP's defaults: python bench/phenotype_accuracy.py [DATA_FOLDER].

The folder holds samgep_simdata and eicu_vent. Without it, only simulated cohorts are scored.
Every figure is for patients whose labels the fit never saw, as a mean over random draws.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from decursus import SAMGEP, read_periods
from decursus.data.periods import UNLABELLED
from decursus.datasets.phenotypes import simulate_phenotypes
from decursus.phenotypes.metrics import auc
from harness import check, finish

DRAWS = 30
OBVIOUS = re.compile("^resp:|ventilat|intub|trache|respiratory failure")
KINDS = {
    "correct": {},
    "independent, 100 informative": {"process": "independent", "n_informative": 100},
    "complex, log-t, 5 informative": {
        "process": "complex",
        "distribution": "log-t",
        "n_informative": 5,
    },
    "onset": {"onset": True},
    "onset, complex, sparse": {"onset": True, "process": "complex", "distribution": "sparse"},
    "1,000 sparse codes": {"distribution": "sparse", "n_features": 1000},
    "3 periods, 5 features": {"mean_periods": 3, "n_features": 5},
}


def samgep_simdata(folder):
    """Return all patients, numbered in file order, the embeddings and the size of `train`."""
    folder = folder / "samgep_simdata"
    train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    train["ID"] = pd.factorize(train["ID"])[0]
    test["ID"] = pd.factorize(test["ID"])[0] + train["ID"].nunique()
    table = pd.concat([train, test], ignore_index=True).drop(columns="logHID")
    periods = read_periods(table, id="ID", period="T", label="Y", utilization="H")
    return periods, pd.read_csv(folder / "embeddings.csv", index_col=0), train["ID"].nunique()


def vignette_split(periods, n_train):
    """Return every patient with only the first 50 labelled, and the test patients."""
    return keeping_labels(periods, np.arange(50)), periods.take(np.arange(n_train, len(periods)))


def keeping_labels(periods, patients):
    kept = np.isin(np.arange(len(periods)), patients).repeat(periods.lengths)
    return periods.with_labels(np.where(kept, periods.labels, UNLABELLED))


def one_draw(periods, n_labelled, seed, onset=False):
    chosen = np.random.default_rng(seed).permutation(len(periods))[:n_labelled]
    given = keeping_labels(periods, chosen)
    hidden = given.labels == UNLABELLED
    truth = periods.labels[hidden]
    # The folds behind `accuracy_` do not change the model.
    ours, alone = (
        SAMGEP(onset=onset, cv=0).fit(seen).predict(given)["probability"].to_numpy()[hidden]
        for seen in (given, given.take(chosen))
    )
    plain = LogisticRegression(max_iter=1000).fit(given.values[~hidden], given.labels[~hidden])
    return {
        "auc": auc(truth, ours),
        "alone": auc(truth, alone),
        "plain": auc(truth, plain.decision_function(given.values[hidden])),
        "predicted": ours.mean(),
        "true": truth.mean(),
    }


def report(name, draws, least=None):
    table = pd.DataFrame(draws)
    mean = table.mean()
    check(f"{name}: AUC", mean["auc"], least=least)
    check("  its standard error", table["auc"].sem())
    check("  gain over logistic regression", mean["auc"] - mean["plain"], least=-0.01)
    check("  gain from the unlabelled patients", mean["auc"] - mean["alone"])
    check("  predicted over true prevalence", mean["predicted"] / mean["true"], least=0.9, most=1.1)
    check("    its standard error", (table["predicted"] - table["true"]).sem() / mean["true"])


def vignette(periods, embeddings, n_train):
    training, test = vignette_split(periods, n_train)
    training = training.take(np.arange(n_train))

    def scored(**settings):
        model = SAMGEP(cv=0, **settings).fit(training)
        probability = model.predict(test, use_labels=False)["probability"]
        return auc(test.labels, probability), np.mean((probability - test.labels) ** 2)

    area, brier = np.mean([scored(random_state=seed) for seed in range(10)], axis=0)
    check("The vignette's split: AUC", area, least=0.78)
    check("  Brier score", brier, most=0.075)
    paper = {"method": "paper", "embeddings": embeddings}
    area, _ = scored(**paper, penalty=0.05, r=0.25, alpha=0.5)
    check("  AUC of the paper's method, with the vignette's settings", area, least=0.688)
    check("  AUC of the paper's method, cross-validated", scored(**paper)[0])


def public(folder):
    simdata, embeddings, n_train = samgep_simdata(folder)
    vignette(simdata, embeddings, n_train)
    table = pd.read_parquet(folder / "eicu_vent" / "periods.parquet")
    hard = table[[name for name in table if not OBVIOUS.search(name)]]
    for name, periods, n_labelled, least in (
        ("samgep_simdata", simdata, 50, 0.82),
        ("samgep_simdata", simdata, 100, 0.84),
        ("eicu_vent", read_periods(table, period="t"), 100, 0.92),
        ("eicu_vent, hard variant", read_periods(hard, period="t"), 100, 0.81),
    ):
        draws = [one_draw(periods, n_labelled, 1000 + seed) for seed in range(DRAWS)]
        report(f"{name}, {n_labelled} labelled", draws, least)


def simulated():
    for name, settings in KINDS.items():
        draws = []
        # 100 short records hold few cases, so one draw's prevalence is off by a quarter.
        for seed in range(1000, 1000 + (10 * DRAWS if "mean_periods" in settings else DRAWS)):
            periods, truth, _ = simulate_phenotypes(600, random_state=seed, **settings)
            draws.append(one_draw(periods.with_labels(truth), 100, seed, "onset" in settings))
        report(f"Simulated ({name}), 100 labelled", draws)


def logistic_truth(seed, patients, length, draw):
    """Return independent periods whose log odds are linear in 40 features."""
    rng, rows = np.random.default_rng(seed), np.arange(patients * length)
    table = pd.DataFrame(draw(rng, (len(rows), 40))).add_prefix("code")
    periods = read_periods(table.assign(id=rows // length, period=rows % length, label=0))
    values = periods.values.toarray()
    precision = np.linalg.inv(np.cov(values.T) + 0.5 * np.eye(40))
    odds = (values - values.mean(axis=0)) @ precision @ rng.normal(size=40)
    return periods.with_labels(3 * odds / odds.std() > rng.logistic(size=len(rows)))


def best_case_for_logistic_regression():
    def counts(rng, shape):
        return rng.poisson(rng.uniform(0.05, 1.2, shape[1]), shape)

    def measurements(rng, shape):
        return rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1]))

    for name, settings in {
        "counts": (400, 15, counts),
        "counts, one period each": (2000, 1, counts),
        "correlated measurements": (400, 15, measurements),
    }.items():
        draws = [one_draw(logistic_truth(seed, *settings), 100, seed + 1) for seed in range(10)]
        report(f"Logistic truth ({name}), 100 labelled", draws)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        public(Path(sys.argv[1]))
    simulated()
    best_case_for_logistic_regression()
    finish()
