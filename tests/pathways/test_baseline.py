import numpy as np
import pandas as pd
import pytest
from scipy import stats

import decursus as dc

COHORT = dc.simulate_pathways(200)[0]
LABELS = np.repeat([1, 2], 100)


def test_numbers_agree_with_scipy_whatever_the_row_order():
    age = pd.Series(np.random.default_rng(0).normal(60 + 5 * LABELS, 5 * LABELS), COHORT.ids)
    row = dc.baseline_table(COHORT, LABELS, age[::-1].to_frame("age")).iloc[0]
    own, rest = age[LABELS == 1], age[LABELS == 2]
    # For two groups of n, Welch's t is the standardised difference times the root of n / 2.
    assert row["smd"] * np.sqrt(50) == pytest.approx(stats.ttest_ind(own, rest, equal_var=False)[0])
    expected = stats.tmean(own), stats.tstd(own), stats.iqr(own), np.median(own)
    assert (row["mean"], row["sd"], row["q75"] - row["q25"], row["median"]) == pytest.approx(
        expected
    )


def test_levels_count_only_known_values():
    smoker = pd.array([True] * 40 + [False] * 40 + [None] * 20 + [True] * 20 + [False] * 80)
    frame = pd.DataFrame({"id": COHORT.ids, "smoker": smoker}).drop(90)
    row = dc.baseline_table(COHORT, LABELS, frame).set_index(["level", "cluster"]).loc["yes", 1]
    assert row[["patients", "of", "missing", "share"]].tolist() == [40, 80, 20, 0.5]
    assert row["smd"] == pytest.approx(0.3 / np.sqrt((0.25 + 0.16) / 2))


def test_weights_count_as_copies_in_all_but_the_counts():
    rng = np.random.default_rng(0)
    columns = {"age": rng.normal(60, 9, 200), "sex": rng.choice(["F", "M", None], 200)}
    frame, weights = pd.DataFrame(columns, COHORT.ids), rng.integers(4, size=200)
    age, _, women = dc.baseline_table(COHORT, LABELS, frame, sample_weight=weights).iloc[:3].iloc
    own, copies = frame[:100], frame[:100].loc[COHORT.ids[:100].repeat(weights[:100])]
    assert age["mean"] == pytest.approx(copies["age"].mean())
    assert age["sd"] ** 2 == pytest.approx(np.cov(own["age"], aweights=weights[:100]))
    assert age["q25"] == np.quantile(copies["age"], 0.25, method="inverted_cdf")
    assert women["share"] == pytest.approx((copies["sex"].dropna() == "F").mean())
    assert women["missing_share"] == pytest.approx(copies["sex"].isna().mean())
    assert women["patients"] == ((own["sex"] == "F") & (weights[:100] > 0)).sum()
    equal = dc.baseline_table(COHORT, LABELS, frame, sample_weight=np.full(200, 0.3))
    assert equal.equals(dc.baseline_table(COHORT, LABELS, frame))


def test_awkward_columns():
    columns = {"name": [f"Doe {n}" for n in range(200)], "same": 7, "blank": np.nan}
    columns["seen"] = pd.Timestamp("2021-05-01")
    table = dc.baseline_table(COHORT, LABELS, pd.DataFrame(columns, COHORT.ids))
    first = table.drop_duplicates("covariate").set_index("covariate")
    assert table.loc[table["covariate"] == "name", "level"].tolist() == ["(rarer levels)"] * 2
    assert (first["smd"]["same"], first["missing"]["blank"], first["mean"]["seen"]) == (
        0,
        100,
        2021,
    )


def test_long_codes_keep_their_names():
    codes = pd.Series(pd.Categorical([1234567.0, 1234568.0] * 100), COHORT.ids)
    assert set(dc.baseline_table(COHORT, LABELS, codes)["level"]) == {"1234567", "1234568"}


def test_row_numbers_are_not_taken_for_ids():
    with pytest.raises(dc.InputError, match="keyed by row number"):
        dc.baseline_table(COHORT, LABELS, pd.DataFrame({"age": np.arange(200)}))
