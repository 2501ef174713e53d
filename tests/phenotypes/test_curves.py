"""Curves under death, prevalent cases, gaps, late entry and an unknown end of observation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import decursus as dc

MONTHS = 24


def study(patients, onset, visit, death=0.0, prevalent=0.0, labels=300, seed=0):
    """Return monthly events and reviewed onsets. A code has a chance of 60% after onset."""
    rng = np.random.default_rng(seed)
    begins = np.where(rng.random(patients) < prevalent, -5, rng.geometric(onset, patients) - 1)
    dies = rng.geometric(death, patients) - 1 if death else np.full(patients, MONTHS)
    id, month = np.divmod(np.arange(patients * MONTHS), MONTHS)
    chances = {
        "visit": np.where(month == 0, 1, visit),
        "code": 0.6 * (month >= begins[id]),
        "Death": month == dies[id],
    }
    table = pd.DataFrame({"id": id, "time": month})[month <= dies[id]]
    events = pd.concat(
        table[(rng.random(len(id)) < chance)[table.index]].assign(event=name)
        for name, chance in chances.items()
    )
    seen = np.where((begins <= dies) & (begins < MONTHS), begins, np.nan)
    return events, pd.DataFrame({"id": range(labels), "onset": seen[:labels]})


def last_row(events, labels, **steps):
    periods = dc.make_periods(dc.read_events(events).around(**steps), 1, labels)
    return dc.SAMGEP(cv=2).fit(periods).corrected_curves(periods).iloc[-1]


def covers(row, name, truth, within):
    return row[f"{name}_low"] < truth < row[f"{name}_high"] and abs(row[name] - truth) < within


def test_sparse_visits_need_the_end_of_observation():
    events, labels = study(2000, 0.01, 0.12)
    with pytest.raises(dc.InputError, match="--study-end"):
        last_row(events, labels)
    row = last_row(events, labels, study_end=MONTHS - 1)
    assert covers(row, "cumulative_incidence", 1 - 0.99**MONTHS, 0.025)
    assert covers(row, "prevalence", 1 - 0.99**MONTHS, 0.025)


def test_long_periods_do_not_lower_the_incidence_where_patients_leave_within_them():
    rng, ids = np.random.default_rng(0), np.arange(20_000)
    begins, ends = rng.exponential(1000, len(ids)), rng.uniform(200, 2000, len(ids))
    labels = pd.DataFrame({"id": ids, "onset": np.where(begins < ends, begins, np.nan)})
    codes = labels.dropna().rename(columns={"onset": "time"}).assign(event="code")
    events = dc.read_events(pd.concat([labels[["id"]].assign(time=0, event="visit"), codes]))
    periods = dc.make_periods(events.around(follow_up=pd.Series(ends)), 365, labels)
    curves = dc.SAMGEP(cv=0).fit(periods.take(ids[:100])).curves(periods)
    truth = 1 - np.exp(-0.365 * np.arange(1, 5))
    assert_allclose(curves["cumulative_incidence"][:4], truth, atol=0.012)


def test_without_it_the_commands_write_predictions_and_no_curves(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in zip(("e.csv", "l.csv"), study(150, 0.03, 0.12, labels=50), strict=True):
        table.to_csv(name, index=False)
    for line in (
        "phenotype e.csv --labels l.csv --period-length 1 --out fit",
        "predict fit/model.decursus e.csv --out new",
    ):
        assert "--study-end" in command(*line.split()).out
        assert Path(line.split()[-1], "predictions.csv").exists()
        assert not Path(line.split()[-1], "curves.csv").exists()
    assert "--study-end" in Path("fit/report.html").read_text("utf-8")


def test_death_competes_and_dense_records_tell_their_own_end():
    row = last_row(*study(2000, 0.03, 1, death=0.05))
    going_on = 0.97 * 0.95
    truth = 0.03 * (1 - going_on**MONTHS) / (1 - going_on)
    assert covers(row, "cumulative_incidence", truth, 0.025)


def test_sparse_records_that_all_reach_one_end_have_curves():
    events, labels = study(600, 0.02, 0.12)
    closing = pd.DataFrame({"id": range(600), "time": MONTHS - 1, "event": "visit"})
    assert covers(
        last_row(pd.concat([events, closing]), labels), "prevalence", 1 - 0.98**MONTHS, 0.05
    )


def test_prevalent_cases_are_told_apart_and_the_model_remembers_their_share(tmp_path):
    events, labels = study(1000, 0.1, 1, prevalent=0.2)
    periods = dc.make_periods(dc.read_events(events), 1, labels)
    model = dc.SAMGEP(cv=2).fit(periods)
    row = model.corrected_curves(periods).iloc[3]
    assert covers(row, "prevalent_at_entry", 0.2, 0.04)
    assert covers(row, "cumulative_incidence", 1 - 0.9**4, 0.04)
    patients = model.patients(periods).set_index(periods.ids.astype(int))
    reviewed = labels.set_index("id")["onset"].dropna()
    assert_allclose(patients["onset"][reviewed.index].astype(float), reviewed)
    assert_allclose(patients["prevalent"][reviewed.index], reviewed < 0)
    assert model.patients(periods, use_labels=False)["onset"].min() == 0
    events = model.events(periods).astype({"id": int}).set_index("id")
    assert set(events["event"][reviewed.index]) == {"onset"}
    unreviewed = events[events.index >= len(labels)]
    before = unreviewed["event"] == "onset before the record"
    assert (unreviewed["time"][before] == 0).all()
    assert before[unreviewed["time"] == 0].mean() > 0.5
    first = model.corrected_curves(periods, np.arange(1000) % 20).query("period == 0")
    assert (first["prevalent_at_entry"] <= first["prevalence"] + 1e-12).all()
    model.save(tmp_path / "model.decursus")
    row = dc.load(tmp_path / "model.decursus").curves(periods, use_labels=False).iloc[3]
    assert_allclose(row[["prevalent_at_entry", "cumulative_incidence"]], [0.2, 0.344], atol=0.05)


@pytest.fixture(scope="module")
def histories():
    """Known onsets with late entry, censoring and death, and a model to take them as they are."""
    rng, patients = np.random.default_rng(1), 1500
    entry, onset = rng.integers(4, size=patients), rng.geometric(0.1, patients) - 2
    end, died = entry + rng.geometric(0.15, patients) - 1, rng.random(patients) < 0.5
    id, period = np.divmod(np.arange(patients * 12), 12)
    table = pd.DataFrame({"id": id, "period": period, "label": 1 * (period >= onset[id])})
    table = table.assign(x=rng.normal(table["label"]))[(period >= entry[id]) & (period <= end[id])]
    died &= end < 12
    periods = replace(dc.read_periods(table, onset=True), died=died)
    return dc.SAMGEP(cv=2).fit(periods), periods, entry, onset, np.minimum(end, 11), died


def aalen_johansen(entry, onset, end, died):
    free, incidence = 1.0, [0.0]
    for t in range(12):
        at_risk = (entry <= max(t - 1, 0)) & (end >= t) & (onset >= max(t, 1))
        left = (entry <= t) & (end >= t) & (onset > t)
        hazard = np.mean(onset[at_risk] == t)
        incidence.append(incidence[-1] + free * hazard)
        free *= (1 - hazard) * (1 - np.mean((died & (end == t))[left]))
    return incidence[1:]


def test_with_every_label_it_is_aalen_johansen_with_delayed_entry(histories):
    model, periods, *facts = histories
    found = model.corrected_curves(periods)
    assert_allclose(found["cumulative_incidence"], aalen_johansen(*facts), atol=1e-9)
    assert_allclose(
        model.curves(periods)["cumulative_incidence"], found["cumulative_incidence"], atol=1e-9
    )
    assert found["prevalent_at_entry"].iloc[-1] == pytest.approx(np.mean(facts[1] <= facts[0]))
    assert np.ptp(found["prevalent_at_entry_high"].iloc[3:]) < 1e-9  # Everybody has entered.
    draws = np.random.default_rng(0).integers(len(periods), size=(300, len(periods)))
    spread = np.std([aalen_johansen(*(each[at] for each in facts)) for at in draws], axis=0)
    widths = found["cumulative_incidence_high"] - found["cumulative_incidence_low"]
    assert_allclose(widths[2:9], 2 * 1.96 * spread[2:9], rtol=0.12)


def test_a_gap_neither_delays_nor_loses_onsets(histories):
    table = histories[1].to_frame()
    ends = table.groupby("id")["period"].transform("max")
    gapped = table[~(table["period"].between(4, 6) & (table["id"] % 2 == 0) & (ends > 6))]
    whole, found = (
        histories[0].curves(dc.read_periods(t.drop(columns="utilization"))) for t in (table, gapped)
    )
    assert_allclose(found["cumulative_incidence"], whole["cumulative_incidence"], atol=0.012)


def test_a_few_early_records_do_not_start_the_curve(histories):
    table = histories[1].to_frame().drop(columns="utilization")
    stray = pd.DataFrame({"id": -1, "period": [-9, -8], "label": [0, 1], "x": 0.5})
    whole, found = (
        histories[0].curves(dc.read_periods(t)) for t in (table, pd.concat([stray, table]))
    )
    assert_allclose(found["cumulative_incidence"][2:], whole["cumulative_incidence"], atol=1e-9)
