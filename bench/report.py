"""The CPU time, size and memory of report.html.

python bench/report.py
"""

import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np

from decursus import PathwayClustering, simulate_pathways
from harness import check, finish, in_fresh_process

PAPER_PATIENTS = 3311
RUNS = 5


def fitted(patients, types=None):
    """Return a model and its cohort. `types` scatters a third of the events over that many."""
    cohort, _ = simulate_pathways(patients, random_state=1)
    if types:
        rng, known = np.random.default_rng(1), len(cohort.types)
        rare = known + (rng.zipf(1.2, len(cohort.codes)) - 1) % (types - known)
        codes = np.where(rng.random(len(rare)) < 1 / 3, rare, cohort.codes).astype(np.int32)
        names = (*cohort.types, *(f"procedure {code}" for code in range(known, types)))
        cohort = replace(cohort, codes=codes, types=names).ranked()
    return PathwayClustering(5).fit(cohort), cohort


def first_report(model, cohort):
    """Return a first report's seconds, with imports, the axes in each figure, and its bytes."""
    assert "matplotlib" not in sys.modules
    start = time.process_time()
    from decursus.report.pathways import pathway_report

    page = pathway_report(model, cohort)
    seconds = time.process_time() - start
    return seconds, [svg.count('id="axes_') for svg in page.figures.values()], len(page.encode())


def empty_figures(panels):
    """Return the seconds to import Matplotlib and Jinja, and save figures of so many empty axes."""
    assert "matplotlib" not in sys.modules
    start = time.process_time()
    import io

    import jinja2  # noqa: F401
    from matplotlib.figure import Figure

    for count in panels:
        figure = Figure()
        figure.subplots(1, count)
        figure.savefig(io.BytesIO(), format="svg")
    return time.process_time() - start


def at_scale(patients, types):
    """Return the seconds, bytes and extra megabytes of a first report."""
    from decursus.report.pathways import pathway_report

    model, cohort = fitted(patients, types)
    seconds, _, size = first_report(model, cohort)
    tracemalloc.start()
    pathway_report(model, cohort)
    return seconds, size, tracemalloc.get_traced_memory()[1] / 1e6


def main():
    model, cohort = fitted(PAPER_PATIENTS)
    reports, empties = [], []
    for _ in range(RUNS):
        (seconds, figures, size), _ = in_fresh_process(first_report, model, cohort)
        reports.append(seconds)
        empties.append(in_fresh_process(empty_figures, figures)[0])
    name, usual = f"{PAPER_PATIENTS:,} patients", min(reports)
    check(f"{name}: report, s", usual)
    check(f"the imports, and {len(figures)} figures of {sum(figures)} empty axes, s", min(empties))
    check(f"{name}: report over empty figures", usual / min(empties), most=2)
    check(f"{name}: report, MB", size / 1e6, most=3)
    for patients, types in ((100_000, 600), (1_000_000, None)):
        (seconds, size, memory), _ = in_fresh_process(at_scale, patients, types)
        name = f"{patients:,} patients{f', {types} types' * bool(types)}"
        check(f"{name}: time over that for {PAPER_PATIENTS:,}", seconds / usual, most=3)
        check(f"{name}: report, MB", size / 1e6, most=3)
        check(f"{name}: most memory allocated, MB", memory, most=200)
    finish()


if __name__ == "__main__":
    main()
