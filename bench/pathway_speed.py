"""The clusterings' speed and memory, beside peers in the same run.

    python bench/pathway_speed.py SHARED [--sequenzo PYTHON] [--traminer RSCRIPT] [--earlier PYTHON]

It needs RapidFuzz. Each option names the interpreter of an environment that has Sequenzo, TraMineR
(r-traminer on conda-forge) or decursus 0.2.0. Times are CPU seconds on one thread. The peers are
given weekly states, whose making is not timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import decursus as dc
from edit_distance import as_words, levenshtein_and_ward, periodic_states
from families import planted, shared_module
from harness import check, finish, in_fresh_process, seconds

HERE, PATIENTS, K = Path(__file__).parent, 3311, 5
# Run by this version and by the earlier one.
FIT_AND_PREDICT = """
import sys, time, warnings, decursus as dc
from harness import seconds
warnings.simplefilter("ignore")
fitted, new = map(dc.read_events, sys.argv[1:])
model = dc.PathwayClustering(n_jobs=1)
works = lambda: model.fit(fitted), lambda: model.predict(new)
print(*(seconds(work, 3, time.process_time) for work in works))
"""


def cpu(work) -> float:
    return seconds(work, 5, time.process_time)


def printed(*command, last=1) -> list[float]:
    words = subprocess.check_output(command, text=True, cwd=HERE).split()
    return [float(word) for word in words[-last:]]


def against_peers(given, folder: Path) -> None:
    events, truth = planted(given.shared, "medium", PATIENTS, given.seed)
    states = periodic_states(events, 7)
    states.add_prefix("week").rename_axis("id").to_csv(wide := folder / "states.csv")
    words = as_words(states.to_numpy().tolist())

    def fit(k, method="auto"):
        return dc.PathwayClustering(k, method=method, n_jobs=1).fit(events)

    works = {
        "RapidFuzz and Ward": lambda: levenshtein_and_ward(words, K),
        "k given": lambda: fit(K).labels_,
        "k given, with subgroups and averages": lambda: fit(K).assignments_["cluster"],
        "the default": lambda: fit("auto").assignments_["cluster"],
        **{
            m: lambda m=m: fit(K, m).labels_ for m in ("kmeans", "hierarchical", "ward", "kmedoids")
        },
    }
    times = {name: cpu(work) for name, work in works.items()}
    for name, work in works.items():
        check(f"{PATIENTS:,} patients: {name}, seconds", times[name])
        check(f"{PATIENTS:,} patients: {name}, agreement", adjusted_rand_score(truth, work()))
    check(
        "k given, over RapidFuzz and Ward", times["k given"] / times["RapidFuzz and Ward"], most=0.5
    )
    pdist = cpu(lambda: dc.DropDTW().pdist(events, n_jobs=1))
    # Merging aligns as many pairs again. Their costs cannot be kept by day, which makes it about 3
    # times the matrix, and resamples and splits add 1.
    check("hierarchical over pdist", times["hierarchical"] / pdist, most=5.5)
    peers = {
        "Sequenzo": given.sequenzo and ((given.sequenzo, "sequenzo_ward.py", wide), 2),
        "TraMineR": given.traminer and ((given.traminer, "traminer.R", wide), 1),
    }
    for name, command in peers.items():
        if command:
            peer = min(printed(*command[0], last=command[1]))
            check(f"{name}, its fastest optimal matching and Ward, seconds", peer)
            check(f"the default, over {name} at one k", times["the default"] / peer, most=0.5)


def against_earlier(given, folder: Path) -> None:
    def write(name, rows):
        pd.DataFrame(rows).iloc[:, :3].set_axis(["id", "time", "event"], axis=1).to_csv(
            folder / name, index=False
        )
        return folder / name

    claims, surgery = (shared_module(given.shared, name).cohort for name in ("claims", "planted"))
    cohorts = {
        "claims": [claims(2000, 0.75, 1, given.seed + n) for n in (0, 1)],
        "medium": [surgery("medium", size, given.seed + size) for size in (PATIENTS, 30_000)],
    }
    for name, both in cohorts.items():
        files = [write(f"{at}.csv", rows) for at, rows in enumerate(both)]
        ours, theirs = (
            printed(python, *flags, "-c", FIT_AND_PREDICT, *files, last=2)
            for python, *flags in ([sys.executable], [given.earlier, "-E"])
        )
        for job, own, other in zip(("fit", "predict"), ours, theirs, strict=True):
            check(f"{name}: {job}, over 0.2.0's {other:.2f} s", own / other, most=1 / 3)


def cluster_file(path: Path) -> float:
    start = time.process_time()
    dc.PathwayClustering(4).fit(dc.read_events(path))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path)
    for peer in ("sequenzo", "traminer", "earlier"):
        parser.add_argument(f"--{peer}")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    given = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        against_peers(given, Path(folder))
        if given.earlier:
            against_earlier(given, Path(folder))
    taken, peak = in_fresh_process(cluster_file, given.shared / "data/bpi2011/events.csv.gz")
    check("bpi2011: seconds, with imports", taken)
    check("bpi2011: peak memory, GB", peak, most=2)


if __name__ == "__main__":
    main()
    finish()
