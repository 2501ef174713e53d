"""Start-up and single calls, each against a baseline in the same run.

python bench/startup.py
"""

import subprocess
import sys

import numpy as np
from dtaidistance import dtw

import decursus as dc
from harness import check, finish, seconds


def launch(*arguments: str) -> float:
    return seconds(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True), 5
    )


def single_calls(length: int, calls: int) -> None:
    rng = np.random.default_rng()
    x, y = np.sort(rng.uniform(0, 365, (2, length)))
    a, b = (
        list(zip(rng.choice(list("ABCDEF"), length).tolist(), t.tolist(), strict=True))
        for t in (x, y)
    )
    metric = dc.DropDTW(1000)
    ours = seconds(lambda: [metric.distance(a, b) for _ in range(calls)])
    peer = seconds(lambda: [dtw.distance_fast(x, y, use_pruning=False) for _ in range(calls)])
    check(f"one distance, length {length:,}: microseconds", ours / calls * 1e6)
    check(f"one distance, length {length:,}: over dtaidistance's time", ours / peer)


if __name__ == "__main__":
    pandas = launch("-c", "import pandas")
    check(
        "import decursus, over importing pandas", launch("-c", "import decursus") / pandas, most=1
    )
    check(
        "decursus --help, over importing pandas",
        launch("-m", "decursus", "--help") / pandas,
        most=1,
    )
    for length, calls in ((10, 2000), (100, 500), (5000, 2)):
        single_calls(length, calls)
    finish()
