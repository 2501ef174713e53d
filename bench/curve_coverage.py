"""Coverage and width of the curves' intervals: python bench/curve_coverage.py DESIGN [DATA_FOLDER].

Each simulation has a new cohort of 1,000 patients. The truth is the curve of 200,000 others. For
eicu_vent, cohorts are drawn with replacement from its stays, whose own curve is the truth.

About 100 patients are labelled: at random; in two rounds of `review` (reviewed); heavy users five
times as often (biased); or at random and at the last visit only (last-visit).
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from decursus import SAMGEP
from harness import check, finish
from label_designs import eicu, heavy_users, labelling, reviewed, simulated, true_curves

SIMULATIONS, PATIENTS, FIRST_SEED = 300, 1000, 20_000
CURVES = ("cumulative_incidence", "mean_episodes")
DESIGNS = {
    "relapsing": {"kind": "correct"},
    "reviewed": {"kind": "complex, log-t"},
    "biased": {"kind": "complex, log-t", "onset": True},
    "last-visit": {"kind": "correct", "onset": True, "n_features": 10, "mean_periods": 8},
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


def intervals(design, periods, seed, at):
    """Return ours as ends x curves x times, and the width from the labelled patients alone."""
    rng = np.random.default_rng(seed)
    chosen = (
        heavy_users(periods, 100, rng) if design == "biased" else rng.choice(PATIENTS, 100, False)
    )
    given = labelling(periods, chosen, design == "last-visit")
    if design == "reviewed":
        given = reviewed(periods, (40, 60), target="target", random_state=seed)
    table = SAMGEP(cv=0, n_jobs=1).fit(given).corrected_curves(given).set_index("period").loc[at]
    ends = [[table[f"{name}_{end}"] for name in CURVES] for end in ("low", "high")]
    return np.array(ends), 2 * 1.96 * true_curves(periods.take(chosen), at)[1]


def main(design):
    population, draw = cohorts(design)
    at = [round(share * population.lengths.mean()) for share in (1 / 6, 1 / 2, 1)]
    truth = true_curves(population, at)[0]
    seeds = range(FIRST_SEED, FIRST_SEED + SIMULATIONS)
    ends, alone = map(
        np.array, zip(*(intervals(design, draw(s), s, at) for s in seeds), strict=True)
    )
    low, high = ends[:, 0], ends[:, 1]
    given = ~np.isnan(low)
    coverage = ((low <= truth) & (truth <= high)).sum(axis=0) / given.sum(axis=0)
    widths = np.nansum(high - low, axis=0) / (alone * given).sum(axis=0)
    # With these the labelled patients' own curve is biased, or does not exist.
    comparable = design not in ("biased", "last-visit")
    for curve, name in enumerate(CURVES[: 1 if population.onset else 2]):
        for time, period in enumerate(at):
            title = f"{design}: {name} at period {period}, {given[:, curve, time].sum()} intervals"
            check(f"{title}: coverage", coverage[curve, time], least=0.92, most=0.98)
            rival = "100 random charts alone" if comparable else "their whole histories, unweighted"
            check(
                f"  width over that from {rival}",
                widths[curve, time],
                most=1 if comparable else None,
            )


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in DESIGNS:
        sys.exit(f"Name a design: {', '.join(DESIGNS)}.")
    main(sys.argv[1])
    finish()
