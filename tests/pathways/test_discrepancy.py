import numpy as np
import pandas as pd
import pytest

import decursus as dc

LISTS = [
    [("ABC"[(p * e + p // 6) % 3], (p * 7 + e * e * 3) % 11) for e in range(1 + p % 4)]
    for p in [*range(16), 0, 1]
]
GROUPS = pd.Series(np.repeat(["a", "b", "c"], [6, 5, 7]), name="group")


def small_test(**options):
    cohort, metric = dc.Events.from_sequences(LISTS), dc.DropDTW(time_scale=4)
    return dc.discrepancy_test(cohort, GROUPS, metric, **options).loc["group"]


def test_agrees_with_traminer():
    """From TraMineR 2.2.13's dissassoc on the same matrix, with 20,000 permutations."""
    plain = small_test(n_permutations=9999)
    assert (plain["pseudo_f"], plain["pseudo_r2"]) == pytest.approx((1.419108824608, 0.15910881373))
    assert plain["p_value"] == pytest.approx(0.07875, abs=0.01)
    weighted = small_test(sample_weight=[1, 2, 0.5] * 6)
    assert weighted["pseudo_f"] == pytest.approx(1.9184619152973)
    assert weighted["pseudo_r2"] == pytest.approx(0.2036916359115)


def test_no_result_depends_on_the_threads():
    assert small_test(n_jobs=1).equals(small_test(n_jobs=2))


@pytest.mark.parametrize("weights", ["equal", "random", "by group"])
def test_holds_its_level(weights):
    rng, p_values = np.random.default_rng(0), []
    for seed in range(300):
        cohort = dc.simulate_pathways(60, random_state=seed)[0]
        group = pd.Series(rng.permutation(60) < 15, cohort.ids)
        given = {"equal": None, "random": rng.lognormal(0, 0.7, 60), "by group": 1 + 7.0 * group}
        options = {"sample_weight": given[weights], "n_permutations": 39, "random_state": seed}
        p_values += dc.discrepancy_test(cohort, group, n_jobs=1, **options)["p_value"].tolist()
    assert 0.015 < np.mean(np.array(p_values) <= 0.05) < 0.09
    assert np.mean(p_values) == pytest.approx(0.51, abs=0.06)


def test_finds_a_real_difference_in_a_sample():
    cohort, truth = dc.simulate_pathways(2000)
    rng = np.random.default_rng(0)
    columns = {"age": rng.normal(60 + 15 * (truth == "delayed"), 5), "constant": "x"}
    columns["mostly 9"] = np.where(rng.random(2000) < 0.9, 9, 8 * rng.random(2000))
    frame = pd.DataFrame(columns, cohort.ids)
    table = dc.discrepancy_test(cohort, frame, max_pathways=300, n_permutations=99)
    assert table.loc["age", ["patients", "sampled", "p_value"]].tolist() == [300, True, 0.01]
    assert table["groups"].tolist() == [4, 1, 2]
    assert np.isnan(table.loc["constant", "p_value"])


def test_identical_pathways_count_once_towards_the_limit():
    cohort = dc.Events.from_sequences([[("A", 0)], [("B", 0)]] * 500)
    site = pd.Series(["x", "y"] * 495 + [None] * 10)
    row = dc.discrepancy_test(cohort, site, max_pathways=10, n_permutations=19).iloc[0]
    assert row[["patients", "sampled", "pseudo_r2", "p_value"]].tolist() == [990, False, 1, 0.05]
