"""National cohorts: time and memory of whole commands, in memory, in partitions and on Dask.

    python bench/scale.py million [RSCRIPT]          1,000,000 pathways from Parquet to a report
    python bench/scale.py earlier PYTHON             the same command, against release 0.2.0
    python bench/scale.py growth                     cluster and predict, from 10,000 to 1,000,000
    python bench/scale.py capped                     a folder of several times the memory cap
    python bench/scale.py phenotype                  1,000,000 x 25 periods x 1,000 codes
    python bench/scale.py earlier_phenotype PYTHON   the same command, against release 0.2.0
    python bench/scale.py dask                       the same results on Dask, with a worker killed
    python bench/scale.py speedup                    two workers against one, on a quiet machine

RSCRIPT is an Rscript that has TraMineR (r-traminer on conda-forge), and PYTHON is the Python of
an environment that has decursus 0.2.0. Times include starting Python's libraries, and are CPU
seconds but for `speedup`. Linux only.
"""

import contextlib
import io
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import check, finish, in_fresh_process

MILLION = 1_000_000
PER_FILE = 62_500
SEED = int(time.time())
CLUSTER = ["-k", "5", "--index", "surgery", "--before", "90", "--after", "90"]
DAYS = 30


def write_pathways(folder: Path, patients: int):
    """Write dated events as Parquet files, and return each patient's planted pathway."""
    import numpy as np
    import pandas as pd

    import decursus as dc

    folder.mkdir()
    planted = []
    for first in range(0, patients, PER_FILE):
        events, truth = dc.simulate_pathways(
            min(PER_FILE, patients - first), random_state=SEED + first
        )
        frame = events.to_frame()
        frame["id"] += first
        days = (frame["time"] + frame["id"] % 3000).to_numpy().astype("timedelta64[D]")
        frame["time"] = (np.datetime64("2015-01-01") + days).astype("datetime64[ms]")
        frame.to_parquet(folder / f"{first:010}.parquet", index=False)
        planted.append(truth)
    return pd.concat(planted).to_numpy()


def write_codes(folder: Path, patients: int) -> list:
    """Write 25 periods of 1,000 sparse codes as events. Return the command that phenotypes them."""
    import numpy as np
    import pandas as pd

    from decursus.datasets.phenotypes import simulate_phenotype_pieces

    folder.mkdir()
    settings = {"distribution": "sparse", "n_features": 1000, "random_state": SEED}
    labels = []
    for at, (periods, *_) in enumerate(simulate_phenotype_pieces(patients, **settings)):
        ids, cells = periods.ids.to_numpy().repeat(periods.lengths), periods.values.tocoo()
        counts = np.rint(np.expm1(cells.data)).astype(np.int64)
        rows, codes = cells.row.repeat(counts), cells.col.repeat(counts)
        event = pd.Categorical.from_codes(codes, periods.features)
        frame = pd.DataFrame(
            {"id": ids[rows], "time": DAYS * periods.periods[rows], "event": event}
        )
        frame.to_parquet(folder / f"{at:05}.parquet", index=False)
        known = periods.labels >= 0
        columns = {"id": ids, "period": periods.periods, "label": periods.labels}
        labels.append(pd.DataFrame({name: column[known] for name, column in columns.items()}))
    pd.concat(labels).to_csv(table := folder.with_suffix(".csv"), index=False)
    options = ["--period-length", DAYS, "--unknown-patients", "keep"]
    return ["phenotype", folder, "--labels", table, *options]


def _command(arguments: list, cap: float | None) -> float:
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap * 1e9),) * 2)
    start = time.process_time()
    from decursus.cli import main

    with contextlib.redirect_stdout(io.StringIO()):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"The command ended with status {stop.code}.") from None
    return time.process_time() - start


def command(*arguments, cap: float | None = None) -> tuple[float, float]:
    """Return the CPU seconds and peak GB of `decursus ARGUMENTS`."""
    return in_fresh_process(_command, list(arguments), cap)


def result(out: Path, name: str):
    import pandas as pd

    if (table := out / f"{name}.csv").exists():
        return pd.read_csv(table)
    return pd.read_parquet(out / f"{name}.parts")


def rand_index(out: Path, planted) -> float:
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(planted, result(out, "assignments").sort_values("id")["cluster"])


def million(work: Path, rscript: str | None = None) -> None:
    from sklearn.metrics import adjusted_rand_score

    import decursus as dc
    from pathway_speed import traminer_seconds

    peer = None
    if rscript:
        peer = traminer_seconds(dc.simulate_pathways(10_000, random_state=SEED)[0], rscript)
        check("TraMineR, 10,000 patients: seconds", peer)
    # One cohort of 1,000 varies by more than the margin, so take the mean of several.
    cohorts = [dc.simulate_pathways(1000, random_state=SEED + at) for at in range(20)]
    scores = [adjusted_rand_score(t, dc.PathwayClustering(5).fit(e).labels_) for e, t in cohorts]
    check("1,000 patients: adjusted Rand index, mean of 20", small := sum(scores) / len(scores))
    planted = write_pathways(work / "large", MILLION)
    for mode in ("--in-memory", "--partitioned"):
        taken, peak = command("cluster", work / "large", "--out", work / "out", mode, *CLUSTER)
        check(f"1,000,000 patients, {mode}: seconds", taken, most=peer)
        check("  peak GB", peak, most=2)
        check("  adjusted Rand index", rand_index(work / "out", planted), least=small - 0.01)


def _cost_of(line: list, environment: dict) -> tuple[float, float]:
    """Return a command's CPU seconds and peak GB."""
    with subprocess.Popen(list(map(str, line)), env=environment, stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise RuntimeError(f"{line} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def _against(python: str, name: str, line: list, out: Path, rounds: int, most=None) -> None:
    """Both run on one thread and take turns, and the least time of each counts."""
    ours = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    ours.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is not compiled anew.
    theirs = {key: value for key, value in ours.items() if key != "PYTHONPATH"}
    line = ["-m", "decursus", *line, "--jobs", 1, "--out"]
    costs = [
        (
            _cost_of([sys.executable, *line, out / "ours"], ours),
            _cost_of([python, *line, out / "theirs"], theirs),
        )
        for _ in range(rounds)
    ]
    (now, peak), (then, earlier_peak) = map(min, zip(*costs, strict=True))
    check(f"{name}: seconds", now)
    check(f"  times the {then:.3g} seconds of the earlier release", now / then, most=most)
    check(f"  peak GB, where the earlier release has {earlier_peak:.3g}", peak)


def earlier(work: Path, python: str) -> None:
    # On 1,000 patients, importing the libraries is most of either's time.
    for patients, rounds, most in ((1000, 5, 1), (MILLION, 3, 0.5)):
        # Not in this process, whose peak memory each command would inherit.
        in_fresh_process(write_pathways, events := work / f"events{patients}", patients)
        line, name = ["cluster", events, *CLUSTER], f"cluster, {patients:,} patients"
        _against(python, name, line, work / f"out{patients}", rounds, most)


def earlier_phenotype(work: Path, python: str, patients: int | str = MILLION) -> None:
    line, _ = in_fresh_process(write_codes, work / "codes", int(patients))
    _against(python, f"phenotype, {int(patients):,} patients", line, work / "out", 1, most=1)


def growth(work: Path) -> None:
    before: dict[str, float] = {}

    def measure(name: str, patients: int, *arguments) -> None:
        taken, peak = command(*arguments, "--out", work / name)
        check(f"{name}, {patients:,} patients: seconds", taken)
        if name in before:
            check("  times the cost of a tenth as many", taken / before[name], most=12)
        check("  peak GB", peak)
        before[name] = taken

    for patients in (10_000, 100_000, MILLION):
        write_pathways(folder := work / f"events{patients}", patients)
        for mode in ("--in-memory", "--partitioned"):
            measure(f"cluster {mode}", patients, "cluster", folder, mode, *CLUSTER)
        model = work / "cluster --partitioned" / "model.decursus"
        measure("predict --partitioned", patients, "predict", model, folder, "--partitioned")


def capped(work: Path, size: int | str = 4 * MILLION, cap: float = 1.2) -> None:
    """The cap is on all the memory that the process may allocate. No option mentions it."""
    write_pathways(work / "small", (patients := int(size)) // 8)
    small = ["cluster", work / "small", "--out", work / "out", "--jobs", 2, *CLUSTER]
    _, whole = command(*small, "--in-memory")
    _, flat = command(*small, "--partitioned")
    write_pathways(work / "large", patients)
    taken, peak = command("cluster", work / "large", *small[2:], cap=cap)
    check(f"{patients // 8:,} patients in memory: peak GB", whole)
    check(f"{patients:,} patients under a cap of {cap} GB: seconds", taken)
    check("  patients assigned", len(result(work / "out", "assignments")), least=patients)
    check("  peak GB", peak, most=cap)
    check("  times the peak of an eighth as many, partitioned", peak / flat, most=1.3)


def phenotype(work: Path, largest: int | str = MILLION) -> None:
    before = None
    for patients in (int(largest) // 100, int(largest) // 10, int(largest)):
        arguments = write_codes(work / f"codes{patients}", patients)
        taken, peak = command(*arguments, "--out", work / "out", "--partitioned")
        check(f"{patients:,} patients x 25 periods x 1,000 codes: seconds", taken)
        if before:
            check("  times the cost of a tenth as many", taken / before, most=12)
        check("  peak GB", peak, most=4)
        before = taken


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator:
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(exec, "import decursus.workflows.cluster")
        yield client


def wait_for_a_part(out: Path, running) -> None:
    while not any(out.glob("incomplete-*/*/*.parts/*.parquet")):
        if not running():
            raise RuntimeError("The run ended before it could be disturbed.")
        time.sleep(0.02)


def dask(work: Path) -> None:
    write_pathways(work / "events", 250_000)
    jobs = {
        "assignments": ["cluster", work / "events", *CLUSTER],
        "predictions": write_codes(work / "codes", 60_000),
    }
    with local_cluster(2) as client, ThreadPoolExecutor(1) as background:
        for name, arguments in jobs.items():
            alone, spread = work / f"{name}-alone", work / f"{name}-spread"
            command(*arguments, "--out", alone, "--partitioned", "--jobs", 1)
            victim = min(client.run(os.getpid).values())
            on_dask = *arguments, "--out", spread, "--scheduler", client.scheduler.address
            run = background.submit(command, *on_dask)
            wait_for_a_part(spread, lambda run=run: not run.done())
            os.kill(victim, signal.SIGKILL)
            run.result()
            files = [path.relative_to(alone) for path in alone.rglob("*.*") if path.is_file()]
            differing = [f for f in files if (alone / f).read_bytes() != (spread / f).read_bytes()]
            check(f"{name}: files of one process", len(files), least=6)
            check("  that differ on Dask, with a worker killed", len(differing), most=0)
            client.wait_for_workers(2)
    arguments = [*jobs["assignments"], "--out", (out := work / "killed"), "--partitioned"]
    with subprocess.Popen([sys.executable, "-m", "decursus", *arguments]) as run:
        wait_for_a_part(out, lambda: run.poll() is None)
        run.kill()
    left = [path for path in out.iterdir() if not path.name.startswith("incomplete-")]
    check("Results left by a run that was killed", len(left), most=0)


def speedup(work: Path, patients: int | str = 4 * MILLION) -> None:
    write_pathways(work / "events", int(patients))
    taken = []
    for workers in (1, 2):
        with local_cluster(workers) as client:
            start = time.perf_counter()
            address = client.scheduler.address
            command(
                "cluster", work / "events", "--out", work / "out", "--scheduler", address, *CLUSTER
            )
            taken.append(time.perf_counter() - start)
        check(f"{int(patients):,} patients, {workers} worker(s): wall seconds", taken[-1])
    check("  times as fast with two", taken[0] / taken[1], least=1.6)


if __name__ == "__main__":
    every = million, earlier, earlier_phenotype, growth, capped, phenotype, dask, speedup
    parts = {part.__name__: part for part in every}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch), *sys.argv[2:])
    finish()
