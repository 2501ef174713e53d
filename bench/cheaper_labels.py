"""Last-visit labels, biased samples and the cost of intervals.

python bench/cheaper_labels.py [DATA_FOLDER], where the folder holds eicu_vent.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from decursus import SAMGEP
from decursus.phenotypes.weighting import Sampling
from harness import check, finish, seconds
from label_designs import KINDS, eicu, ever, heavy_users, labelling, simulated, true_curves

FIRST_SEED = 30_000


def last_visit(name, cohort, draws=10):
    """The errors are of each unlabelled patient's cumulative probability, over their periods."""
    errors = np.zeros((2, 2))
    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        periods = cohort(seed)
        chosen = np.random.default_rng(seed).choice(len(periods), 200, replace=False)
        hidden = labelling(periods, chosen).labels < 0
        for last_only in (0, 1):
            given = labelling(periods, chosen, last_only)
            found = SAMGEP(onset=True, cv=0, n_jobs=1).fit(given).predict(given)
            error = (found["cumulative_probability"] - periods.labels)[hidden]
            errors[last_only] += error.abs().mean(), (error**2).mean()
    for measure, (whole, last) in zip(("absolute", "squared"), errors.T / draws, strict=True):
        title = f"{name}: last visit over whole, {measure} error ({last:.3f}/{whole:.3f})"
        check(title, last / whole, most=1.3)


def biased(name, cohort, at, draws=120):
    """The bias is against the cohort's own true curve, as a mean over draws."""
    errors, noticed = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        periods = cohort(seed)
        chosen = heavy_users(periods, 200, np.random.default_rng(seed))
        given, truth = labelling(periods, chosen), true_curves(periods, [at])[0, 0, 0]
        model = SAMGEP(cv=2, n_jobs=1).fit(given)
        unweighted = SAMGEP(cv=0, weighting="none", n_jobs=1).fit(given)
        curves = {
            "the model, unweighted": unweighted.curves(given),
            "the model, weighted": model.curves(given),
            "corrected curves": model.corrected_curves(given),
        }
        found = {k: c.set_index("period")["cumulative_incidence"][at] for k, c in curves.items()}
        found["the labelled alone"] = true_curves(periods.take(chosen), [at])[0, 0, 0]
        errors.append(pd.Series(found) - truth)
        noticed.append(model.sampling_.source == "estimated")
    table = pd.DataFrame(errors)
    check(f"{name}: share of biased samples that the check notices", np.mean(noticed))
    for column, error in table.items():
        check(f"  bias at period {at} of {column} (SE {error.sem():.4f})", error.mean())
    left = table.mean().abs()
    removed = 1 - left["corrected curves"] / left["the labelled alone"]
    check("  share of the labelled patients' bias removed", removed, least=0.75)


def false_alarms(name, periods, draws=200):
    alarms = 0
    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        given = labelling(periods, np.random.default_rng(seed).choice(len(periods), 100, False))
        alarms += Sampling.of(given, None, "auto", seed).source != "equal"
    check(f"{name}: share of random samples said to differ", alarms / draws, most=0.02)


def cost(patients, last_only):
    periods = simulated(patients, FIRST_SEED, "independent, sparse", onset=True, mean_periods=25)
    given, model = labelling(periods, np.arange(100), last_only), SAMGEP(n_jobs=1)
    timing = {"repeats": 1, "clock": time.process_time}
    bare = seconds(lambda: SAMGEP(cv=0, n_jobs=1).fit(given), **timing)
    fit = seconds(lambda: model.fit(given), **timing)
    curves = seconds(lambda: model.corrected_curves(given), **timing)
    kind = "last-visit" if last_only else "whole"
    check(f"{patients:,} patients, {kind} labels: intervals over a fit", curves / fit, most=20)
    check(f"  over a fit without cross-validation ({bare:.2f} s)", curves / bare, most=20)


if __name__ == "__main__":
    for kind in KINDS:
        last_visit(kind, lambda seed, k=kind: simulated(700, seed, k, onset=True, mean_periods=25))
    for kind in ("correct", "complex, log-t"):
        biased(kind, lambda seed, k=kind: simulated(1500, seed, k, onset=True), 12)
    false_alarms("correct", simulated(1000, FIRST_SEED, "correct"))
    if len(sys.argv) > 1:
        stays = eicu(Path(sys.argv[1]))
        begun = stays.with_labels(ever(stays))
        last_visit("eicu_vent, ever", lambda _: begun)
        biased("eicu_vent", lambda _: stays, 5, draws=30)
        false_alarms("eicu_vent", stays)
    for patients in (1000, 50_000):
        for last_only in (False, True):
            cost(patients, last_only)
    finish()
