import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import decursus as dc
from decursus.phenotypes.metrics import auc

PATIENTS, LENGTH = 300, 8


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), PATIENTS * LENGTH
    ids, period = np.divmod(np.arange(rows), LENGTH)
    truth = period >= rng.integers(-4, 3 * LENGTH, PATIENTS).repeat(LENGTH)
    rates = {"E11.1": (0.01, 0.2), "E11.9": (0.01, 0.2), "noise": (0.1, 0.1)}
    rates |= {f"drug{k}": (0.1, 0.3) for k in range(6)}
    rates |= {f"other{k}": (0.1, 0.1) for k in range(60)}
    codes = {name: rng.poisson(np.take(rate, truth * 1)) for name, rate in rates.items()}
    return pd.DataFrame({"id": ids, "period": period, "label": truth * 1} | codes)


def with_labels(table, count):
    return dc.read_periods(
        table.assign(label=table["label"].where(table["id"] < count)), onset=True
    )


def area(model, table):
    return auc(table["label"].to_numpy(), model.predict(with_labels(table, 0))["probability"])


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_an_anchor_alone_gives_an_unvalidated_model(method, table, tmp_path):
    periods = with_labels(table, 0)
    model = dc.SAMGEP(method, anchor=["E11*"]).fit(periods)
    assert area(model, table) > 0.88
    assert model.accuracy_ is None
    model.save(tmp_path / "m")
    loaded = dc.load(tmp_path / "m")
    assert loaded.anchor == ["E11*"]
    assert_frame_equal(loaded.predict(periods), model.predict(periods))
    for curves in model.curves, model.corrected_curves, loaded.curves:
        with pytest.raises(dc.InputError, match="anchor alone"):
            curves(periods)


def test_labels_decide_how_far_to_trust_the_anchor(table, tmp_path):
    gains = []
    for shift in range(0, 60, 15):
        moved = table.assign(id=(table["id"] - shift) % PATIENTS).sort_values(["id", "period"])
        periods = with_labels(moved, 15)
        plain, good = (dc.SAMGEP(anchor=each, cv=0).fit(periods) for each in (None, "E11*"))
        gains.append(area(good, moved) - area(plain, moved))
        assert good.model_.trust > 0.1
    assert np.mean(gains) > 0
    good = dc.SAMGEP(anchor="E11*", cv=0).fit(with_labels(table, 60))
    good.save(tmp_path / "m")
    assert_frame_equal(dc.load(tmp_path / "m").predict(periods), good.predict(periods))
    assert dc.SAMGEP(anchor="noise", cv=0).fit(with_labels(table, 60)).model_.trust < 0.1


def test_an_anchor_that_cannot_serve_is_refused(table):
    with pytest.raises(dc.InputError, match="not a feature"):
        dc.SAMGEP(anchor="I50*").fit(with_labels(table, 0))
    with pytest.raises(dc.InputError, match="--anchor"):
        dc.SAMGEP().fit(with_labels(table, 0))


def test_the_first_round_of_review_follows_the_anchor(table):
    periods = with_labels(table, 0)
    chances = dc.review(periods, 60, anchor="E11*").set_index("id")["sampling_probability"]
    found = dc.SAMGEP(anchor="E11*").fit(periods).predict(periods).set_index("id")["probability"]
    doubt = np.sqrt((found * (1 - found)).groupby("id").sum())
    assert np.corrcoef(chances, doubt[chances.index])[0, 1] > 0.999
