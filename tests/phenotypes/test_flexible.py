import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import decursus as dc
from decursus._core import histories
from decursus.phenotypes.default import _separated
from decursus.phenotypes.flexible import OF_MEASUREMENTS, fit_steps, views_of
from decursus.phenotypes.metrics import auc
from decursus.phenotypes.panel import Panel

PATIENTS, LENGTH = 200, 8
ROWS = PATIENTS * LENGTH


def fitted(truth, onset=False, labelled=60, **columns):
    """Return the model, its periods, and its probabilities for the unlabelled rows."""
    ids, period = np.divmod(np.arange(ROWS), LENGTH)
    table = {"id": ids, "period": period, "label": np.where(ids < labelled, truth, np.nan)}
    periods = dc.read_periods(pd.DataFrame(table | columns), onset=onset)
    model = dc.SAMGEP(cv=0).fit(periods)
    return model, periods, model.predict(periods)["probability"].to_numpy()[ids >= labelled]


@pytest.fixture(scope="module")
def u_shape():
    rng = np.random.default_rng(0)
    temperature, other = rng.normal(37, 0.8, ROWS), rng.normal(size=ROWS)
    truth = abs(temperature - 37) > 1
    other[rng.random(ROWS) < 0.5] = np.nan
    return truth, *fitted(truth, temperature=temperature, other=other)


def test_a_u_shape_is_found_and_credited(u_shape):
    truth, model, _, found = u_shape
    assert auc(truth[-len(found) :], found) > 0.98
    sizes = model.feature_importance_["importance"].abs()
    assert sizes["temperature"] > 5 * sizes["other"]


def test_the_score_survives_saving_and_sees_no_later_row_or_other_patient(u_shape, tmp_path):
    _, model, periods, _ = u_shape
    model.save(tmp_path / "m")
    assert_frame_equal(dc.load(tmp_path / "m").predict(periods), model.predict(periods))
    table, own = periods.to_frame().drop(columns="utilization"), model.model_
    part = (table["period"] < 5) & (table["id"] % 3 == 1)
    whole, cut = (own.scores(own.features.panel(dc.read_periods(t))) for t in (table, table[part]))
    np.testing.assert_array_equal(whole[part], cut)


def test_no_step_sets_under_five_labelled_patients_apart(u_shape):
    _, model, periods, _ = u_shape
    features, score = model.model_.features, model.model_.flexible
    panel = features.panel(periods.take(periods.labelled))
    values = views_of(panel, score.features, score.kinds, features.results).values()
    levels = histories.levels(values, score.centers, score.scales)
    for curve, own in zip(score.curves, levels.T, strict=True):
        steps = np.flatnonzero(np.diff(curve))
        assert len(set(panel.owners[own <= steps[0]])) >= 5
        assert len(set(panel.owners[own > steps[-1]])) >= 5
    parts = score.curves[np.arange(len(score.kinds)), levels]
    np.testing.assert_allclose(score(panel, features), parts.sum(axis=1), atol=1e-12)


def test_patients_past_the_flexible_fits_limit_are_scored_by_it(u_shape, monkeypatch):
    truth, _, periods, _ = u_shape
    monkeypatch.setattr("decursus.phenotypes.default._FLEXIBLE_ROWS", 200)
    found = dc.SAMGEP(cv=0).fit(periods).predict(periods, use_labels=False)["probability"]
    assert np.mean((found - truth) ** 2) < 0.05


def test_a_marker_among_many_codes_dates_the_onset_exactly():
    rng = np.random.default_rng(1)
    since = np.arange(ROWS) % LENGTH - rng.integers(0, 2 * LENGTH, PATIENTS).repeat(LENGTH)
    codes = {f"code{k}": rng.poisson(0.05, ROWS) for k in range(100)}
    _, _, found = fitted(since >= 0, True, marker=(since == 0) * 1, **codes)
    assert np.mean((found > 0.5) == (since >= 0)[-len(found) :]) > 0.995


def test_a_rise_from_the_patients_own_baseline_is_seen():
    rng = np.random.default_rng(2)
    truth = np.arange(ROWS) % LENGTH >= rng.integers(1, 2 * LENGTH, PATIENTS).repeat(LENGTH)
    value = rng.normal(5, 2, PATIENTS).repeat(LENGTH) + 0.5 * truth + rng.normal(0, 0.05, ROWS)
    _, _, found = fitted(truth, True, creatinine=value)
    assert auc(truth[-len(found) :], found) > 0.98


def test_a_fit_to_a_few_cases_is_not_inverted():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        truth = (np.arange(PATIENTS) % 10 == 0).repeat(LENGTH)
        level = rng.normal(size=(3, PATIENTS)).repeat(LENGTH, axis=1) + rng.normal(
            0, 0.2, (3, ROWS)
        )
        columns = dict(zip("abc", level + truth * [[1], [0], [0]], strict=True))
        model, periods, found = fitted(truth, True, 20, **columns)
        score = model.model_.scores(model.model_.features.panel(periods))[-len(found) :, 0]
        assert np.corrcoef(score, found)[0, 1] > 0


def test_the_chains_never_see_the_cases_score_below_the_others(u_shape):
    _, model, periods, _ = u_shape
    panel = model.model_.features.panel(periods.take(periods.labelled))
    shares = np.stack([panel.labels == 0, panel.labels == 1]) * 1.0
    moved = _separated(panel, shares, -3.0 * panel.labels)
    assert 0 < np.diff(shares @ moved / shares.sum(axis=1))[0] < 0.2
    np.testing.assert_array_equal(_separated(panel, shares, 1.0 * panel.labels), panel.labels)


def test_summaries_of_a_history():
    recorded = sparse.csr_array(np.array([[0, 3, 0, 1, 5, 0, 2.0]]).T)
    panel = Panel(recorded, np.array([0, 5, 7]), np.arange(7), None, None, np.ones(2), recorded)
    found = views_of(panel, np.zeros(9, int), OF_MEASUREMENTS, np.array([True])).values()
    n = np.nan
    expected = {
        "now": [n, 3, n, 1, 5, n, 2],
        "carried": [n, 3, 3, 1, 5, n, 2],
        "measured": [0, 1, 0, 1, 1, 0, 1],
        "mean": [n, 3, 3, 2, 3, n, 2],
        "lowest": [n, 3, 3, 1, 1, n, 2],
        "highest": [n, 3, 3, 3, 5, n, 2],
        "change": [n, 0, 0, -2, 2, n, 0],
        "rise": [n, 0, 0, 0, 4, n, 0],
        "fall": [n, 0, 0, 2, 0, n, 0],
    }
    np.testing.assert_equal(dict(zip(OF_MEASUREMENTS, found.T, strict=True)), expected)
    of_a_code = views_of(panel, np.zeros(2, int), ["mean", "recency"], np.array([False])).values()
    expected = [[0, 3 / 2, 1, 1, 9 / 5, 0, 1], [0, 1, 1 / 2, 1, 1, 0, 1]]
    np.testing.assert_allclose(of_a_code.T, expected)


def test_levels_follow_the_inverse_hyperbolic_sine():
    standard = np.append(np.random.default_rng(0).normal(0, 3, 20_000), [0, 1e300, -np.inf])
    expected = np.floor(64 + 24 * np.arcsinh(standard)).clip(0, 127)
    values = np.append(5 + 2 * standard, [np.nan, 5 - 1e-15])[:, None]
    levels = histories.levels(values, np.array([5.0]), np.array([2.0]))
    np.testing.assert_array_equal(levels[:, 0], [*expected, 64, 64])


def test_a_fold_uses_only_its_own_rows_and_columns():
    levels = np.random.default_rng(3).integers(0, 128, (400, 2)).astype(np.uint8)
    trials = np.column_stack([np.ones(400), np.ones(400), levels[:, 0] < 90])
    allowed = np.array([[True, False, True], [True] * 3])
    odds, steps = fit_steps(levels, allowed, trials * (levels[:, :1] >= 90), trials)
    assert np.diff(steps[0, 0]).argmax() == 89
    assert not steps[1, 0].any()
    assert np.ptp(odds[:, 2]) < 0.01
