"""Input past each stated limit is refused quickly, under a cap on memory.

python bench/limits.py
"""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import check, finish

CAP = 2_000_000_000
HEADER = b"id,time,event\n"


def write_cases(folder: Path) -> dict[str, list]:
    (folder / "patient.csv").write_bytes(HEADER + b"p,1,A\n" * 1_200_000)
    (folder / "line.csv").write_bytes(HEADER + b"p,1," + b"A" * 300_000_000)
    # Gzip members may follow one another: 4 GB in a few megabytes.
    (folder / "huge.csv.gz").write_bytes(
        gzip.compress(HEADER) + gzip.compress(b"p,1,A\n" * 10**7) * 70
    )
    (folder / "year.csv").write_bytes(HEADER + b"p,2021-03-04,A\np,2921-03-04,A\nq,2021-03-04,A\n")
    (folder / "labels.csv").write_bytes(b"id,period,label\np,0,1\nq,0,0\n")
    periods = ["--labels", "labels.csv", "--period-length", "1", "--out", "out"]
    return {
        "events of one patient": ["describe", "patient.csv"],
        "length of a line": ["describe", "line.csv"],
        "expansion of a compressed file": ["describe", "huge.csv.gz"],
        "periods, from a mistyped year": ["phenotype", "year.csv", *periods],
    }


def run(folder: Path, arguments: list) -> tuple[subprocess.CompletedProcess, float]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "decursus", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    return done, time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        cases = write_cases(folder := Path(name))
        _, tiny = run(folder, ["describe", "year.csv"])
        for case, arguments in cases.items():
            done, taken = run(folder, arguments)
            print(done.stderr.strip())
            check(f"{case}: exit status", done.returncode, least=2, most=2)
            check(f"{case}: time over describing three rows", taken / tiny, most=5)
    finish()
