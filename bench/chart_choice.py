"""What choosing charts is worth: python bench/chart_choice.py [DATA_FOLDER].

Each strategy draws 30 charts from a target code, and 40 more with the help of those. The AUC is
that of patients whom no strategy could draw. The strategies are paired by cohort.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from decursus import SAMGEP, InputError
from decursus.phenotypes.metrics import auc
from decursus.phenotypes.review import STRATEGIES
from harness import check, finish
from label_designs import KINDS, eicu, reviewed, simulated

DRAWS, FIRST_SEED = 50, 41_000
UNWEIGHTED = "informative, unweighted,"


def one_draw(periods, target, seed):
    order = np.random.default_rng(seed).permutation(len(periods))
    pool, test = periods.take(order[:1000]), periods.take(order[1000:])
    areas = {}
    settings = {"target": target, "random_state": seed}
    labelled = {name: reviewed(pool, (30, 40), strategy=name, **settings) for name in STRATEGIES}
    labelled["100 random"] = reviewed(pool, (100,), strategy="random", **settings)
    labelled[UNWEIGHTED] = labelled["informative"]
    for name, given in labelled.items():
        weighting = "none" if name == UNWEIGHTED else "auto"
        try:
            model = SAMGEP(cv=0, weighting=weighting, n_jobs=1).fit(given)
        except InputError:  # Too few cases to fit is no better than chance.
            areas[name] = 0.5
        else:
            areas[name] = auc(test.labels, model.predict(test, use_labels=False)["probability"])
    return areas


def compare(name, cohort, target):
    seeds = range(FIRST_SEED, FIRST_SEED + DRAWS)
    table = pd.DataFrame([one_draw(cohort(seed), target, seed) for seed in seeds])
    check(f"{name}: AUC of 100 random charts", table["100 random"].mean())
    check("  of 70 random", table["random"].mean())
    for strategy in ("informative", "balanced", UNWEIGHTED):
        gain = table[strategy] - table["random"]
        check(f"  gain of 70 {strategy} over 70 random (SE {gain.sem():.4f})", gain.mean())
    gain = table[STRATEGIES[0]] - table["random"]
    check("  the default's gain, in standard errors", gain.mean() / gain.sem(), least=-2)
    best = table[list(STRATEGIES)].mean().max()
    check("  the best 70 less 100 random", best - table["100 random"].mean(), least=0)


if __name__ == "__main__":
    for kind, onset in zip(KINDS, (False, True, False), strict=True):
        title = kind + ", onset" * onset
        compare(title, lambda seed, k=kind, o=onset: simulated(1600, seed, k, onset=o), "target")
    if len(sys.argv) > 1:
        stays = eicu(Path(sys.argv[1]))
        compare(
            "eicu_vent", lambda _: stays, "tx:pulmonary|ventilation and oxygenation|mechanical*"
        )
    finish()
