"""The printed accuracy can be trusted: python bench/validation_checks.py CHECK [DATA_FOLDER].

noise       With features of pure noise, the interval of the gain over time alone holds 0.
intervals   The intervals of the measures over patients cover, with random and biased review.
progress    Stays cut at random times: predictions from the past alone, and by default.
drift       Random halves of each shared table raise no alarm, and other units do.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from decursus import SAMGEP, read_periods
from decursus._arrays import owners
from decursus.phenotypes.charts import Charts
from decursus.phenotypes.weighting import Sampling
from harness import check, finish
from label_designs import eicu, heavy_users, keeping_rows, labelling, simulated

DRAWS, REVIEWS, LABELS, FIRST_SEED = 100, 1000, 100, 30_000
RELAPSING = ("fev_acute", "icu_abnormal_temp", "icu_anaemia")


def table(name):
    if name == "eicu_vent":
        return eicu(Path(sys.argv[2]))
    file = Path(sys.argv[2]) / "phenotype_tables" / f"{name}.parquet"
    return read_periods(file, onset=name not in RELAPSING)


def ending_soon(seed):
    """Return a simulated cohort whose records end one to three periods after onset."""
    periods = simulated(LABELS, seed, "correct", onset=True, n_features=1)
    patient = owners(periods.offsets)
    ill_for = pd.Series(periods.labels).groupby(patient).cumsum().to_numpy()
    return keeping_rows(
        periods, ill_for <= np.random.default_rng(seed).integers(1, 4, LABELS)[patient]
    )


def with_noise(periods, rng):
    names = tuple(f"noise_{at}" for at in range(5))
    values = sparse.csr_array(rng.normal(size=(len(periods.periods), len(names))))
    rules = replace(periods.rules, features=names, counts=(), utilization=None)
    use = np.full(len(periods), np.log1p(len(names)))
    return replace(periods, values=values, features=names, rules=rules, utilization=use)


def noise():
    cohorts = {"records that end soon after onset": lambda seed, _: ending_soon(seed)}
    if len(sys.argv) > 2:
        sepsis = table("sepsis_enriched")
        cohorts["sepsis_enriched"] = lambda _, rng: sepsis.take(
            rng.choice(len(sepsis), LABELS, False)
        )
    for name, draw in cohorts.items():
        found = []
        for seed in range(FIRST_SEED, FIRST_SEED + DRAWS):
            rng = np.random.default_rng(seed)
            accuracy = SAMGEP(n_jobs=1).fit(with_noise(draw(seed, rng), rng)).accuracy_
            found.append([*accuracy.loc["auc_gain"][:3], accuracy["time_alone"]["auc"]])
        gain, low, high, alone = np.array(found).T
        check(f"{name}: the gain's interval holds 0", np.mean((low <= 0) & (high >= 0)), least=0.95)
        check("  the model is said to beat time alone", np.mean(low > 0), most=0.05)
        check("  mean gain", gain.mean())
        check("  mean AUC of time alone", alone.mean())


def intervals():
    """One model is scored on many samples of charts. The truth is its score on 40,000 patients."""
    everybody = simulated(40_300, FIRST_SEED, "complex, log-t", onset=True, n_features=10)
    model = SAMGEP(cv=0, n_jobs=1).fit(everybody.take(np.arange(300)))
    everybody = everybody.take(np.arange(300, len(everybody)))
    found = model.predict(everybody, use_labels=False)["cumulative_probability"].to_numpy()
    charts = Charts.of(everybody, True)
    onsets = charts.predicted_onsets(found)
    truth = charts.agreement(onsets, np.ones(len(everybody))).measures()["estimate"]
    for design in "random", "biased":
        covered = []
        for seed in range(FIRST_SEED, FIRST_SEED + REVIEWS):
            rng = np.random.default_rng(seed)
            cohort = rng.choice(len(everybody), 1500, False)
            periods = everybody.take(cohort)
            chosen = heavy_users(periods, 150, rng) if design == "biased" else np.arange(150)
            weights = np.zeros(len(everybody))
            sampling = Sampling.of(labelling(periods, chosen), None, "auto", seed)
            weights[cohort[chosen]] = sampling.weights.to_numpy()[chosen]
            scores = charts.agreement(onsets, weights).measures().dropna()
            covered.append(truth[scores.index].between(scores["low"], scores["high"]).astype(float))
        for metric, share in pd.DataFrame(covered).mean().items():
            check(f"{design} review: coverage of {metric}", share, least=0.92, most=0.98)


def progress():
    for name in "sepsis_enriched", "eicu_vent", "icu_aki":
        periods, found = table(name), []
        for seed in range(10):
            rng = np.random.default_rng(FIRST_SEED + seed)
            fitted, others = np.array_split(rng.permutation(len(periods)), 2)
            model = SAMGEP(cv=0, n_jobs=1).fit(labelling(periods.take(fitted), np.arange(200)))
            stays = periods.take(others)
            # An extract finds a stay at any of its periods alike, so long stays more often.
            stops = rng.integers(len(stays.periods), size=3000)
            whose = owners(stays.offsets)[stops]
            cut = replace(stays.take(whose), ids=pd.RangeIndex(len(stops)))
            cut = keeping_rows(cut, cut.periods <= stays.periods[stops].repeat(cut.lengths))
            last = cut.offsets[1:] - 1
            past, default, complete = (
                model.set_params(complete_records=whole)
                .predict(cut, use_labels=False, past_only=only)["probability"]
                .to_numpy()[last]
                for only, whole in ((True, False), (False, False), (False, True))
            )
            truth = cut.labels[last]
            tenths = pd.Series(past - truth).groupby(
                pd.qcut(past, 10, duplicates="drop"), observed=True
            )
            means = [each.mean() - truth.mean() for each in (past, default, complete)]
            found.append([truth.mean(), tenths.mean().abs().mean(), *means])
        truth, by_tenth, past, default, complete = np.mean(found, axis=0)
        check(f"{name}: true prevalence in the last period", truth)
        check("  past only: predicted less true", past, least=-0.02, most=0.02)
        check("  past only: calibration error over tenths", by_tenth)
        check("  default: predicted less true", default, least=-0.02, most=0.02)
        check("  taken as complete records: predicted less true", complete)


def drift():
    names = [file.stem for file in sorted(Path(sys.argv[2]).glob("phenotype_tables/*.parquet"))]
    for name in *names, "eicu_vent":
        periods, alarms = table(name), 0
        for seed in range(5):
            first, second = np.array_split(np.random.default_rng(seed).permutation(len(periods)), 2)
            model = SAMGEP(cv=0, n_jobs=1).fit(labelling(periods.take(first), np.arange(200)))
            new = periods.take(second)
            for size in len(new), 50, 10:
                alarms += (model.drift(new.take(np.arange(size)))["finding"] != "none").sum()
        check(f"{name}: features flagged between halves", alarms, most=0)
        if name != "eicu_vent":
            plain = new.with_counts(())
            found = model.drift(replace(plain, values=plain.values / 18).with_counts(()))
            found = found.dropna(subset="shift")
            check("  share refused once divided by 18", (found["finding"] == "units").mean())


if __name__ == "__main__":
    checks = {each.__name__: each for each in (noise, intervals, progress, drift)}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(f"Name a check: {', '.join(checks)}.")
    checks[sys.argv[1]]()
    finish()
