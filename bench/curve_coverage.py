"""Coverage and width of the curves' intervals: python bench/curve_coverage.py DESIGN [DATA_FOLDER].

Each simulation has a new cohort of 1,000 patients. The truth is the curve of 200,000 others. For
eicu_vent, cohorts are drawn with replacement from its stays, whose own curve is the truth.

About 100 patients are labelled: at random; in two rounds of `review` (reviewed); heavy users five
times as often (biased); or at random and at the last visit only (last-visit). `groups` splits the
curves by use of care, `late-entry` starts each record in one of its first 6 periods, and `paper`
and `paper-last-visit` fit that method.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from decursus import SAMGEP
from harness import check, finish
from label_designs import (
    eicu,
    entering_late,
    heavy_users,
    labelling,
    reviewed,
    simulated,
    true_curves,
)

SIMULATIONS, PATIENTS, FIRST_SEED = 300, 1000, 20_000
CURVES = ("cumulative_incidence", "mean_episodes")
LASTING = {"kind": "correct", "onset": True, "n_features": 10, "mean_periods": 8}
DESIGNS = {
    "relapsing": {"kind": "correct"},
    "reviewed": {"kind": "complex, log-t"},
    "biased": {"kind": "complex, log-t", "onset": True},
    "last-visit": LASTING,
    "groups": {"kind": "complex, log-t", "n_features": 10},
    "late-entry": LASTING | {"mean_periods": 12},
    "paper": {"kind": "correct", "n_features": 10},
    "paper-last-visit": LASTING,
    "eicu": None,
}


def cohorts(design):
    """Return the population, and a call that draws a cohort from it."""
    if settings := DESIGNS[design]:
        # The states do not depend on the features, so one of those is enough for the truth.
        population = simulated(200_000, 1, **settings | {"n_features": 1})
        return population, lambda seed: simulated(PATIENTS, seed, **settings)
    population = eicu(Path(sys.argv[2]))

    def draw(seed):
        stays = np.random.default_rng([seed, 1]).integers(len(population), size=PATIENTS)
        return replace(population.take(stays), ids=pd.RangeIndex(PATIENTS))

    return population, draw


def groups_of(design, periods):
    return (periods.utilization > 1) * (design == "groups") * 1


def curves_by_group(design, periods, at):
    """Return the curves and their standard errors, each as groups x curves x times."""
    groups = groups_of(design, periods)
    return np.stack([true_curves(periods.take(groups == g), at) for g in np.unique(groups)], 1)


def intervals(design, periods, seed, at):
    """Return our ends as 2 x groups x curves x times, and the width from the labelled alone."""
    rng = np.random.default_rng(seed)
    chosen = (
        heavy_users(periods, 100, rng) if design == "biased" else rng.choice(PATIENTS, 100, False)
    )
    given = labelling(periods, chosen, design.endswith("last-visit"))
    if design == "reviewed":
        given = reviewed(periods, (40, 60), target="target", random_state=seed)
    if design == "late-entry":
        given = entering_late(given, rng.integers(6, size=PATIENTS))
    model = SAMGEP("paper" if design.startswith("paper") else "auto", cv=0, n_jobs=1).fit(given)
    found = model.corrected_curves(given, groups_of(design, given))
    tables = [table.set_index("period").loc[at] for _, table in found.groupby("group")]
    ends = [[[t[f"{name}_{end}"] for name in CURVES] for t in tables] for end in ("low", "high")]
    return np.array(ends), 2 * 1.96 * curves_by_group(design, periods.take(chosen), at)[1]


def main(design):
    population, draw = cohorts(design)
    at = [round(share * population.lengths.mean()) for share in (1 / 6, 1 / 2, 1)]
    truth = curves_by_group(design, population, at)[0]
    seeds = range(FIRST_SEED, FIRST_SEED + SIMULATIONS)
    ends, alone = map(
        np.array, zip(*(intervals(design, draw(s), s, at) for s in seeds), strict=True)
    )
    low, high = ends[:, 0], ends[:, 1]
    given = ~np.isnan(low)
    coverage = ((low <= truth) & (truth <= high)).sum(axis=0) / given.sum(axis=0)
    widths = np.nansum(high - low, axis=0) / (alone * given).sum(axis=0)
    # The promise of narrower intervals is the default's, for whole histories of a whole cohort.
    promised = design in ("relapsing", "reviewed", "eicu")
    for cell in np.ndindex(len(truth), 1 if population.onset else 2, len(at)):
        group, curve, time = cell
        name = f"{design}{f' {group}' * (len(truth) > 1)}: {CURVES[curve]} at period {at[time]}"
        title = f"{name}, {given.sum(axis=0)[cell]} intervals: coverage"
        check(title, coverage[cell], least=0.92, most=0.98)
        rival = "100 whole histories alone, unweighted"
        check(f"  width over that from {rival}", widths[cell], most=1 if promised else None)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in DESIGNS:
        sys.exit(f"Name a design: {', '.join(DESIGNS)}.")
    main(sys.argv[1])
    finish()
