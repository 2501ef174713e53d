"""How well the default clustering does, untuned, on invented and on real cohorts.

    python bench/pathway_accuracy.py SHARED [--seeds N] [--first SEED] [PART...]

SHARED holds cohorts/ and data/. The parts are families, drawn, claims, labelled and studies.
It needs RapidFuzz.
"""

import argparse
import warnings
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import decursus as dc
from edit_distance import by_states_and_by_order
from families import CLUSTERED, UNCLUSTERED, drawn_design, invented, planted, shared_module
from harness import check, finish

PATIENTS = 1000
PLANTED = ("easy", "medium", "hard", "order")
TARGETS = {"easy": 0.99, "medium": 0.95, "hard": 0.75, "order": 0.97, "decisive": 0.95}
LABELLED = (
    "auslan2",
    "billing",
    "blocks",
    "bpi2011_dx",
    "context",
    "hepatitis",
    "pioneer",
    "skating",
)


def fit(events, k="auto", seed=0):
    return dc.PathwayClustering(k, random_state=seed, n_jobs=1).fit(events)


def both_fits(events, truth, seed=0):
    """Return the fits with k given and chosen, and their adjusted Rand indices.

    A third index is the peer's, which is told k and gets the better of its two inputs.
    """
    fits = fit(events, k := len(set(truth)), seed), fit(events, seed=seed)
    peer = max(adjusted_rand_score(truth, each) for each in by_states_and_by_order(events, k))
    return fits, [*(adjusted_rand_score(truth, each.labels_) for each in fits), peer]


def calibration_error(model, truth) -> float:
    """Return the mean gap between probability and accuracy, over tenths of the probability."""
    table = pd.crosstab(model.labels_, truth)
    rows, columns = linear_sum_assignment(table, maximize=True)
    right = pd.Series(table.columns[columns], table.index[rows])[model.labels_] == truth
    chances = model.assignments_["probability"].to_numpy()
    gaps = np.bincount((chances * 10).astype(int).clip(max=9), chances - right.to_numpy())
    return np.abs(gaps).sum() / len(chances)


def has_the_templates_events(model, truth, templates) -> bool:
    for cluster in model.clusters_.index:
        names, counts = np.unique(truth[model.labels_ == cluster], return_counts=True)
        expected = sorted(
            event for _, events in templates[names[counts.argmax()]] for event in events
        )
        if sorted(model.pathways_.loc[[cluster]].drop_duplicates("step")["event"]) != expected:
            return False
    return True


def is_invariant(events, model) -> bool:
    table = events.to_frame()
    renamed = table.assign(event=table["event"].astype(str).str[::-1], time=table["time"] * 24)
    other = fit(dc.read_events(renamed), model.n_clusters_)
    return bool((other.labels_ == model.assignments_["cluster"][other.assignments_.index]).all())


def families(shared, seeds):
    makers = {name: partial(planted, shared, name) for name in PLANTED}
    means = []
    for name, make in (makers | {name: partial(invented, name) for name in CLUSTERED}).items():
        cohorts = [make(PATIENTS, seed) for seed in seeds]
        fits, scores = zip(*(both_fits(*cohort) for cohort in cohorts), strict=True)
        means.append(np.mean(scores, axis=0))
        check(f"{name}: k given", means[-1][0], least=TARGETS.get(name))
        check(f"{name}: auto", means[-1][1], least=0.95 if name == "decisive" else None)
        given = [(pair[0], truth) for pair, (_, truth) in zip(fits, cohorts, strict=True)]
        if name in PLANTED:
            same = is_invariant(cohorts[0][0], fits[0][0])
            check(f"{name}: same clusters when renamed and in hours", same, least=1)
        if name == "hard":
            check("hard: edit distance and Ward", means[-1][2])
        if name == "easy":
            templates = shared_module(shared, "planted").SURGERY
            exact = np.mean([has_the_templates_events(*each, templates) for each in given])
            check("easy: every average has exactly its template's events", exact, least=1)
        if name in ("medium", "hard"):
            error = np.mean([calibration_error(*each) for each in given])
            check(f"{name}: calibration error", error, most=0.05)
    check("families: k given", np.mean(means, axis=0)[0], least=0.94)
    check("families: auto", np.mean(means, axis=0)[1], least=0.9)
    check("families: edit distance and Ward", np.mean(means, axis=0)[2])
    kinds = [
        set(fit(invented(name, PATIENTS, seed)[0]).splits_["kind"])
        for name in UNCLUSTERED
        for seed in seeds
    ]
    honest = np.mean(["separate groups" not in each for each in kinds])
    check("no clusters: no split is called separate groups", honest, least=0.95)


def drawn(_, seeds):
    rng = np.random.default_rng(seeds[0])
    scores = [both_fits(*drawn_design(rng, k))[1] for _ in seeds for k in range(2, 7)]
    check("drawn designs: k given", np.mean(scores, axis=0)[0], least=0.9)
    check("drawn designs: auto", np.mean(scores, axis=0)[1], least=0.85)
    check("drawn designs: edit distance and Ward", np.mean(scores, axis=0)[2])


def claims(shared, seeds):
    for treated, codes, least in ((0.15, 1, 0.95), (0.75, 8, 0.9)):
        scores = []
        for seed in seeds[:3]:
            rows = shared_module(shared, "claims").cohort(2000, treated, codes, seed)
            table = pd.DataFrame(rows, columns=["id", "time", "event", "label"])
            events, truth = with_labels(table)
            scores.append(adjusted_rand_score(truth, fit(events).labels_))
        check(f"claims, {treated:.0%} treated, {codes} code(s): auto", np.mean(scores), least=least)


def with_labels(table):
    events = dc.read_events(table[["id", "time", "event"]])
    return events, table.groupby("id")["label"].first()[events.ids].to_numpy()


def labelled_set(shared, name):
    path = shared / "data/labelled_sequences" / f"{name}.csv.gz"
    return with_labels(pd.read_csv(path, dtype={"event": str}, keep_default_na=False))


def labelled(shared, seeds):
    sets = {name: labelled_set(shared, name) for name in LABELLED}
    scores = {
        name: np.mean([both_fits(*each, seed)[1] for seed in seeds], axis=0)
        for name, each in sets.items()
    }
    for name, (given, chosen, _) in scores.items():
        check(f"{name}: k given", given)
        check(f"{name}: auto", chosen)
    given, chosen, peer = np.mean([*scores.values()], axis=0)
    check("labelled sets, by start times: k given", given, least=0.47)
    check("labelled sets, by start times: auto", chosen, least=0.47)
    check("labelled sets, by start times: edit distance and Ward", peer)


def shares(events, model, name):
    """Return, by subgroup, the share who have an event."""
    table = events.to_frame()
    having = pd.Series(events.ids.isin(table["id"][table["event"] == name]), events.ids)
    return having.groupby(model.assignments_["subgroup"]).mean()


def studies(shared, _):
    def read(name):
        return dc.read_events(shared / "data" / name)

    cohorts = {
        "nafld": read("nafld/events.csv.gz").around("nafld", before=1825, after=365),
        "ebmt4": read("ebmt4/events.csv.gz").around("Transplant", after=100, drop=["Death"]),
        "sepsis": read("sepsis_cases/events.csv.gz"),
        "mvad": read("mvad/spells.csv.gz"),
        "billing": labelled_set(shared, "billing")[0],
    }
    for name, events in cohorts.items():
        kept = [np.random.default_rng(seed).random(len(events)) < 0.99 for seed in range(5)]
        fits = [fit(events.take(rows), seed=seed) for seed, rows in enumerate(kept)]
        agreements = [
            adjusted_rand_score(
                *a.assignments_["cluster"].align(b.assignments_["cluster"], "inner")
            )
            for a, b in combinations(fits, 2)
        ]
        check(f"{name}: agreement of 5 seeds", np.mean(agreements), least=0.9)
        check(f"{name}: fewest clusters", min(each.n_clusters_ for each in fits), least=2)
    for name, wanted in (
        ("ebmt4", ["Platelet recovery", "Adverse event"]),
        ("sepsis", ["Admission NC", "Admission IC"]),
    ):
        model = fit(cohorts[name])
        for event in wanted:
            contrast = np.ptp(shares(cohorts[name], model, event))
            check(f"{name}: widest gap between subgroups in {event}", contrast, least=0.9)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (families, drawn, claims, labelled, studies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        parts[part](given.shared, range(given.first, given.first + given.seeds))
    finish()
