"""The default clustering on cohorts whose design is itself drawn, so that none can be tuned to.

    python bench/random_designs.py [SEED]

Each has 1 to 6 pathways, which are a few edits away from a common one, under its own noise.
"""

import sys
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score

import decursus as dc
from harness import check, finish

COHORTS = 60


def edited(rng, steps, types, span):
    steps = list(steps)
    for _ in range(rng.integers(2, 5)):
        at, code, day = rng.integers(len(steps)), rng.integers(types), rng.uniform(0, span)
        match rng.choice(["add", "replace", "move", "course"]):
            case "add":
                steps.append((code, day))
            case "replace":
                steps[at] = code, steps[at][1]
            case "move":
                steps[at] = steps[at][0], day
            case "course":
                steps += [(code, 0.6 * day + n * span / 12) for n in range(rng.integers(2, 5))]
    return steps


def cohort(rng, clusters):
    types, span = rng.choice([6, 12, 30]), rng.choice([30, 180, 700])
    common = [(rng.integers(types), rng.uniform(0, span)) for _ in range(rng.integers(4, 14))]
    pathways = [edited(rng, common, types, span) for _ in range(clusters)]
    jitter, missing, strays = rng.uniform([0.01 * span, 0.02, 0], [0.05 * span, 0.2, 4])
    chances = rng.dirichlet([0.7] * types)

    def patient(steps):
        kept = [(code, rng.normal(day, jitter)) for code, day in steps if rng.random() > missing]
        for _ in range(rng.poisson(strays)):
            kept.append((rng.choice(types, p=chances), rng.uniform(0, span)))
        return [(code, round(day)) for code, day in kept]

    truth = rng.choice(clusters, rng.choice([300, 600]), p=rng.dirichlet([6] * clusters))
    return dc.Events.from_sequences(patient(pathways[own]) for own in truth), truth


if __name__ == "__main__":
    print("Seed", seed := int(sys.argv[1]) if len(sys.argv) > 1 else int(time.time()))
    rng, given, chosen, right, left_whole = np.random.default_rng(seed), [], [], [], []
    for clusters in np.resize(range(1, 7), COHORTS).tolist():
        events, truth = cohort(rng, clusters)
        model = dc.PathwayClustering().fit(events)
        (right if clusters > 1 else left_whole).append(model.n_clusters_ == clusters)
        if clusters > 1:
            chosen.append(adjusted_rand_score(truth, model.labels_))
            labels = dc.PathwayClustering(clusters).fit(events).labels_
            given.append(adjusted_rand_score(truth, labels))
    check("adjusted Rand index with k given", np.mean(given), least=0.9)
    check("adjusted Rand index with k=auto", np.mean(chosen), least=0.85)
    check("k=auto finds the true k", np.mean(right))
    check("k=auto leaves a single pathway whole", np.mean(left_whole))
    finish()
