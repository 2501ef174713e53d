"""Drop-DTW cells per second against plain DTW in dtaidistance and tslearn.

    python bench/kernel.py

The time scale is wider than the sequences, so no cell is skipped. Only real cells count: lanes
that wait for a longer neighbour do not. It compiles peak.cpp to time the bare arithmetic.
"""

import platform
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from dtaidistance import dtw
from tslearn.metrics import cdist_dtw

import decursus as dc
from decursus import _core
from harness import check, finish, seconds

PATIENTS = {10: 1500, 100: 240, 1000: 48}
NEON = platform.machine() in ("aarch64", "arm64")
TARGETS = {"avx512": 8, "avx2": 4, "baseline": 2 if NEON else None}


def cohort(patients: int, length: int, types: int = 12) -> dc.Events:
    rng = np.random.default_rng()
    lengths = rng.integers(length // 2, length * 3 // 2 + 1, patients)
    return dc.Events.from_sequences(
        zip(rng.integers(0, types, n).tolist(), rng.uniform(0, 365, n).tolist(), strict=True)
        for n in lengths
    )


def cells(lengths: np.ndarray) -> int:
    return int(lengths.sum() ** 2 - (lengths**2).sum()) // 2


def cpu(work) -> float:
    return seconds(work, repeats=5, clock=time.process_time)


def peak() -> tuple[float, float]:
    """Return the least seconds that a cell could take, with its root and without."""
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-O2", "-march=native", f"-I{here.parent / 'csrc'}"]
        subprocess.run(["c++", *flags, here / "peak.cpp", "-o", f"{folder}/peak"], check=True)
        root, minimum = map(float, subprocess.check_output([f"{folder}/peak"]).split())
    # Five minima, a sum and a comparison, which share their units.
    return max(root, 7 * minimum), 7 * minimum


def against_peers(length: int, patients: int, least: tuple[float, float]) -> None:
    events = cohort(patients, length)
    series = np.split(events.times.copy(), events.offsets[1:-1])
    count = cells(events.lengths)
    peer = (
        cpu(
            lambda: dtw.distance_matrix_fast(
                series, compact=True, parallel=False, use_pruning=False
            )
        )
        / count
    )
    few = series[: patients // 4]
    slow = seconds(lambda: cdist_dtw(few), 2, time.process_time) / cells(events.lengths[: len(few)])
    check(f"length {length}: dtaidistance, ns a cell", peer * 1e9)
    check(f"length {length}: tslearn, ns a cell", slow * 1e9)
    mixing, apart = dc.DropDTW(1000), dc.DropDTW(1000, type_weight=2)
    dated = replace(events, times=np.floor(events.times))
    for level in _core.simd_levels():
        _core.set_simd_level(level)
        ours, by_day, rootless = (
            cpu(lambda m=metric, e=data: m.pdist(e, n_jobs=1)) / count
            for metric, data in ((mixing, events), (mixing, dated), (apart, events))
        )
        name = f"length {length}: {level}"
        check(f"{name}, times dtaidistance", peer / ours, least=TARGETS[level])
        check(f"{name}, whole days, times dtaidistance", peer / by_day, least=TARGETS[level])
        check(
            f"{name}, types kept apart, times dtaidistance", peer / rootless, least=TARGETS[level]
        )
    check(f"{name}, ns a cell", ours * 1e9)
    check(f"{name}, times tslearn", slow / ours)
    check(f"{name}, share of the peak", least[0] / ours)
    check(f"{name}, types kept apart, share of the peak", least[1] / rootless)


def savings() -> None:
    events = cohort(64, 1000)
    whole = cpu(lambda: dc.DropDTW(1000).pdist(events, n_jobs=1))
    for name, metric in {
        "a band of 50": dc.DropDTW(1000, band=50),
        "a largest gap of 16 days in 365": dc.DropDTW(1000, max_gap=16),
    }.items():
        check(f"speed-up from {name}", whole / cpu(lambda m=metric: m.pdist(events, 1)), least=3)

    mixtures = [[({"0": 0.5, "1": 0.5}, day) for day in range(0, 365, 4)]] * 8
    few, many = (
        cpu(lambda e=cohort(2000, 100, types): dc.DropDTW(1000).cdist(e, mixtures, n_jobs=1))  # noqa: B008
        for types in (4, 2000)
    )
    check("mixtures against data: time with 2,000 types over time with 4", many / few, most=1.3)

    events = cohort(700, 100)
    one, two = (seconds(lambda n=n: dc.DropDTW(1000).pdist(events, n), 5) for n in (1, 2))
    check("two threads, times one", one / two, least=1.8)


if __name__ == "__main__":
    least = peak()
    for length, patients in PATIENTS.items():
        against_peers(length, patients, least)
    savings()
    finish()
