"""Spells on real data, the speed of eras, and the memory of the hierarchy.

    python bench/spells.py SHARED [PART...] [--sequenzo PYTHON]

PYTHON belongs to an environment that has Sequenzo. Times are CPU seconds on one thread.
"""

import argparse
import ctypes
import os
import runpy
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import decursus as dc
from harness import check, finish, in_fresh_process, peak_memory, seconds

HERE = Path(__file__).parent
SEEDS = range(3)
DRUGS = ("lisinopril", "Hydrochlorothiazide", "amLODIPine", "losartan")


def cpu(work, repeats=5):
    return seconds(work, repeats, time.process_time)


def labels_of(events, k, seed):
    return dc.PathwayClustering(k, random_state=seed, n_jobs=1).fit(events).labels_


def mvad(given):
    folder = given.shared / "data" / "mvad"
    people = pd.read_csv(folder / "people.csv.gz")
    jobless = (pd.read_csv(folder / "wide.csv.gz") == "joblessness").sum(axis=1) >= 35
    for name in ("spells", "wide"):
        events = dc.read_events(folder / f"{name}.csv.gz")
        found = [labels_of(events, 5, seed) for seed in SEEDS]
        agreement = min(adjusted_rand_score(people["pam5"], each) for each in found)
        check(f"mvad, {name}: agreement with pam5, worst seed", agreement, least=0.7)
        together = min(np.bincount(each[jobless]).max() for each in found)
        check(f"mvad, {name}: of {jobless.sum()} long jobless, in one cluster", together, least=34)
    ours = cpu(lambda: linkage(dc.DropDTW().pdist(events, n_jobs=1), "ward"))
    check("mvad: distances and Ward, seconds", ours)
    check("mvad: the default, seconds", cpu(lambda: labels_of(events, 5, 0)))
    if given.sequenzo:
        command = [given.sequenzo, HERE / "sequenzo_ward.py", folder / "wide.csv.gz"]
        printed = subprocess.check_output(command, text=True).split()[-2:]
        for method, theirs in zip(("OM", "OMspell"), map(float, printed), strict=True):
            check(
                f"mvad: over Sequenzo's {method} and Ward ({theirs:.3f} s)", ours / theirs, most=0.5
            )


def labelled(given):
    scores = {}
    for file in sorted((given.shared / "data" / "labelled_sequences").glob("*.csv.gz")):
        events, name = dc.read_events(file), file.name.split(".")[0]
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        truth = dc.line_up(table.groupby("id")["label"].first(), events.ids)
        scores[name] = [
            np.mean([adjusted_rand_score(truth, labels_of(events, k, seed)) for seed in SEEDS])
            for k in (len(set(truth)), "auto")
        ]
        least = {"skating": 0.7, "context": 0.97, "blocks": 0.98, "pioneer": 0.48}.get(name)
        check(f"{name}: k given", scores[name][0], least=least)
        check(f"{name}: auto", scores[name][1])
    with_k, auto = np.mean(list(scores.values()), axis=0)
    check("labelled_sequences: mean, k given", with_k, least=0.55)
    check("labelled_sequences: mean, auto", auto, least=0.5)


def synthea(given):
    """Count the sequences of lines in five years from diagnosis, and again day by day."""
    folder, days = given.shared / "data" / "synthea_hypertension", 1825
    day_by_day = runpy.run_path(str(HERE.parent / "tests" / "reference" / "eras.py"))["lines"]
    rows = pd.read_csv(folder / "medications.csv.gz")
    rows["drug"] = rows["DESCRIPTION"].str.split().str[0]
    rows = rows[rows["drug"].isin(DRUGS)].fillna({"STOP": "2030-01-01"})
    expected = Counter()
    for patient, index in pd.read_csv(folder / "diagnosed.csv").itertuples(index=False):
        own = rows[rows["PATIENT"] == patient]
        starts, ends = (
            (pd.to_datetime(own[name].str[:10]) - pd.Timestamp(index)).dt.days
            for name in ("START", "STOP")
        )
        lines = day_by_day(list(zip(own["drug"], starts, ends, strict=True)), 30, 30)
        expected[tuple(name for name, start, end in lines if start <= days and end > 0)] += 1
    events = dc.read_events(
        folder / "medications.csv.gz",
        "PATIENT",
        "START",
        "DESCRIPTION",
        end="STOP",
        skip_invalid=True,
    )
    groups = {f"{drug}*": drug for drug in DRUGS}
    index = dc.read_dates(folder / "diagnosed.csv")
    cohort = events.around(index, 0, days, groups=groups, grouped_only=True, eras=30)
    found = Counter(tuple(line[0] for line in lines) for lines in cohort)
    check("synthea_hypertension: distinct sequences of lines", len(found))
    check("synthea_hypertension: patients counted otherwise", (expected - found).total(), most=0)


def prescriptions(patients, fills=40):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 45, (patients, fills)).cumsum(axis=1).ravel()
    drugs = (rng.random((patients, fills)) < 0.1).cumsum(axis=1) + rng.integers(
        0, 2, (patients, fills)
    )
    return pd.DataFrame(
        {
            "id": np.arange(patients).repeat(fills),
            "time": np.datetime64("2015-01-01") + days.astype("timedelta64[D]"),
            "event": pd.Categorical.from_codes(drugs.ravel() % 12, list("ABCDEFGHIJKL")),
            "duration": rng.choice([30, 30, 90], patients * fills),
        }
    )


def era_memory(patients):
    """Return the bytes for each prescription by which eras raise a process's peak memory."""
    events = dc.read_events(prescriptions(patients), duration="duration")
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
    before = peak_memory()
    events.eras(30)
    return (peak_memory() - before) * 1e9 / len(events.codes)


def eras(_):
    few, many = (in_fresh_process(era_memory, patients)[0] for patients in (25_000, 250_000))
    check("10 million prescriptions: eras' memory, bytes a row", many)
    check("10 million prescriptions: that over the same for 1 million", many / few, most=1.2)
    with tempfile.TemporaryDirectory() as folder:
        prescriptions(250_000).to_parquet(file := Path(folder) / "fills.parquet")
        reading = cpu(lambda: dc.read_events(file, duration="duration"), 2)
        events = dc.read_events(file, duration="duration")
    check("10 million prescriptions: reading Parquet, seconds", reading)
    check(
        "10 million prescriptions: eras over reading",
        cpu(lambda: events.eras(30), 2) / reading,
        most=3,
    )


def fit_hierarchy(shared):
    rows = runpy.run_path(str(shared / "cohorts" / "claims.py"))["cohort"](1500, 0.75, 1, 0)
    events = dc.read_events(pd.DataFrame(rows, columns=["id", "time", "event", "pathway"]))
    dc.PathwayClustering(4, method="hierarchical", n_jobs=1).fit(events)


def hierarchy(given):
    _, peak = in_fresh_process(fit_hierarchy, given.shared)
    check("hierarchical on 1,500 claims-like patients: the process's peak, GB", peak, most=1)


def main():
    parts = {each.__name__: each for each in (mvad, labelled, synthea, eras, hierarchy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--sequenzo", metavar="PYTHON")
    given = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with threadpool_limits(1):
        for name in given.parts or parts:
            parts[name](given)
    finish()


if __name__ == "__main__":
    main()
