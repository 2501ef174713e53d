import numpy as np
import pandas as pd
import pytest
from scipy import stats

import decursus as dc

lifelines = pytest.importorskip("lifelines")

START = pd.Timestamp("2021-01-10 10:00")


def cohort_of(patients, after=30):
    ids = [f"p{n}" for n in range(patients)]
    table = pd.DataFrame({"id": ids, "time": START, "event": "surgery"})
    return dc.read_events(table).around("surgery", after=after)


def test_agrees_with_scipy_and_lifelines_on_those_who_reach_the_landmark():
    cohort, rng = cohort_of(300), np.random.default_rng(0)
    labels = rng.integers(1, 3, 300)
    days = pd.Series(np.round(rng.exponential(100 * labels)), cohort.ids)
    died = pd.Series(rng.random(300) < 0.7, cohort.ids)
    found = dc.survival_by_cluster(cohort, labels, (START + pd.to_timedelta(days, "D"))[::-1], died)
    data = pd.DataFrame({"time": days - 30, "died": died, "second": labels - 1}).query("time > 0")
    samples = [
        stats.CensoredData.right_censored(own["time"], ~own["died"])
        for _, own in data.groupby("second")
    ]
    assert found.p_value == pytest.approx(stats.logrank(*samples).pvalue)
    curve = found.curves.query("cluster == 2")
    assert np.allclose(curve["survival"], stats.ecdf(samples[1]).sf.evaluate(curve["time"]))
    ratio = lifelines.CoxPHFitter().fit(data, "time", "died").hazard_ratios_["second"]
    assert found.summary["hazard_ratio"].tolist() == pytest.approx([1, ratio])
    assert found.summary["ended_before"].sum() == (days <= 30).sum()
    assert dc.survival_by_cluster(cohort, labels, days, died).summary.equals(found.summary)


def test_a_treatment_that_only_survivors_get_shows_no_benefit():
    cohort, rng = cohort_of(2000), np.random.default_rng(0)
    days = pd.Series(rng.exponential(50, 2000), cohort.ids)
    treated = (days > 25) & (rng.random(2000) < 0.5)
    assert stats.logrank(days[treated], days[~treated]).pvalue < 1e-10
    found = dc.survival_by_cluster(cohort, treated, days, days > 0)
    assert (
        found.summary["hazard_ratio_low"].iloc[1] < 1 < found.summary["hazard_ratio_high"].iloc[1]
    )


def survive(ends, died=(1, 1, 0), after=30, **options):
    cohort = cohort_of(3, after)
    series = pd.Series(pd.to_datetime(ends), cohort.ids), pd.Series(died, cohort.ids)
    return dc.survival_by_cluster(cohort, [1, 1, 2], *series, **options)


def test_death_before_the_index_is_refused_but_not_on_its_day():
    with pytest.raises(dc.InputError, match="patient p1 ends before their time 0"):
        survive(["2022-01-01", "2021-01-04", "2022-01-01"])
    summary = survive(["2022-01-01", "2021-01-10", "2022-01-01"]).summary
    assert summary[["ended_before", "events"]].to_numpy().tolist() == [[1, 1], [0, 0]]
    assert summary["hazard_ratio"].isna().all()


@pytest.mark.parametrize(
    ("ends", "options", "message"),
    [
        (["2022-01-01"] * 3, {"after": None}, "has none"),
        (["2022-01-01"] * 3, {"landmark": 29}, "30 or later"),
        (["2022-01-01"] * 3, {"died": (1, 2, 0)}, "Patient p1 has the outcome '2'"),
        (["2021-01-20"] * 3, {}, "No patient is followed beyond"),
        (["2022-01-01", "2022-01-01", None], {}, "p2 is censored but has no time"),
    ],
)
def test_refusals(ends, options, message):
    with pytest.raises(dc.InputError, match=message):
        survive(ends, **options)
