"""Reading a CSV file into Events, against pandas' read_csv, to_datetime and sort.

python bench/reading.py [--events 10000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import check, finish, in_fresh_process

# For each file: whether its rows are shuffled, the unit of its dates, and their format.
CASES = {
    "days, by patient": (False, "D", "%Y-%m-%d"),
    "seconds, shuffled": (True, "s", "%Y-%m-%d %H:%M:%S"),
    "day-first days, shuffled": (True, "D", "%d/%m/%Y"),
}


def write(path, count, shuffled, unit, date_format):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng = np.random.default_rng(0)
    patients = rng.integers(count // 13, size=count)
    seconds = patients * 7919 % 3000 * 86400 + rng.integers(365 * 86400, size=count)
    if not shuffled:
        patients, seconds = np.divmod(np.sort(patients << 32 | seconds), 1 << 32)
    if unit == "D":
        days = np.datetime64("2012-01-01", "s") + np.arange(3400) * 86400
        dates = pc.strftime(pa.array(days), date_format).take(seconds // 86400)
    else:
        dates = pa.array(np.datetime64("2012-01-01", "s") + seconds)
    codes = pa.array([f"C{number:03}.{number % 10}" for number in range(200)])
    table = pa.table(
        {"id": patients, "time": dates, "event": codes.take(rng.zipf(1.5, count) % 200)}
    )
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def timed(work):
    start, cpu = time.perf_counter(), time.process_time()
    work()
    return np.array([time.perf_counter() - start, time.process_time() - cpu])


def ours(path):
    from decursus import read_events

    return timed(lambda: read_events(path))


def with_pandas(path, date_format):
    import pandas as pd

    def work():
        frame = pd.read_csv(path)
        frame["time"] = pd.to_datetime(frame["time"], format=date_format)
        return frame.sort_values(["id", "time"])

    return timed(work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    count = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for name, (shuffled, unit, date_format) in CASES.items():
            in_fresh_process(write, path, count, shuffled, unit, date_format)
            our_time, our_peak = in_fresh_process(ours, path)
            their_time, their_peak = in_fresh_process(with_pandas, path, date_format)
            wall, cpu = our_time / their_time
            check(f"{count:,} events, {name}: seconds", our_time[0])
            check("  time / pandas", wall, most=1)
            check("  CPU time / pandas", cpu)
            check("  peak memory, GB", our_peak)
            check("  peak memory / pandas", our_peak / their_peak, most=1)
    finish()


if __name__ == "__main__":
    main()
