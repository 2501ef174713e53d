import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from decursus import InputError, read_periods, review, simulate_phenotypes
from decursus.phenotypes.review import FORMS, STRATEGIES, inclusion_probabilities

BLANK = simulate_phenotypes(20, n_labelled=0, n_features=3, mean_periods=6).periods


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_recorded_probabilities_are_the_true_ones(strategy):
    sheets = [
        review(BLANK, 8, target="target", strategy=strategy, random_state=s) for s in range(300)
    ]
    assert all(sheet["id"].nunique() == 8 for sheet in sheets)
    drawn = pd.concat(sheets).groupby("id")["sampling_probability"]
    assert_allclose(drawn.size() / 300, drawn.first(), atol=0.09)
    assert drawn.first().sum() == pytest.approx(8)
    assert (drawn.first().nunique() > 1) == (strategy == "informative")


def test_a_sheet_with_only_its_cases_filled_in_is_refused():
    sheet = review(BLANK, 10, form="onset").assign(onset=[0] * 4 + [None] * 6)
    with pytest.raises(InputError, match="only cases are filled in"):
        read_periods(BLANK.to_frame(), labels=sheet)
    sheet.loc[4, "label"] = 0
    assert "Charts drawn but not reviewed: 5." in read_periods(BLANK.to_frame(), labels=sheet).notes


def test_probabilities_stop_at_one():
    assert_allclose(inclusion_probabilities(np.array([1.0, 100, 1, 2]), 2), [0.25, 1, 0.25, 0.5])
    assert sorted(review(BLANK, 20, strategy="informative")["id"]) == list(BLANK.ids)


def test_the_labelled_are_not_drawn_and_order_changes_nothing():
    periods = simulate_phenotypes(120, n_labelled=40, n_features=5, mean_periods=6).periods
    sheet = review(periods, 30, strategy="informative")
    assert not sheet["id"].isin(periods.ids[periods.labelled]).any()
    assert sheet.equals(review(periods.take(np.arange(120)[::-1]), 30, strategy="informative"))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_back(form, tmp_path):
    table = BLANK.to_frame()
    table["period"] = (np.datetime64("2020-11") + table["period"].to_numpy("m8[M]")).astype(str)
    sheet = review(read_periods(table), 5, form=form, strategy="balanced")
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    assert not read_periods(table, labels=tmp_path / "sheet.csv").labelled.any()
    well, ill = sheet["id"].unique()[:2]
    sheet["label"] = sheet["id"].map({well: "no", ill: "yes"})
    for column in FORMS[form][1:]:
        sheet[column] = sheet["review_from"].where(sheet["id"] == ill)
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    periods = read_periods(table, labels=tmp_path / "sheet.csv")
    labels = periods.to_frame().groupby("id")["label"].max().dropna()
    assert labels.to_dict() == {well: 0, ill: 1}
    assert_allclose(periods.weights[periods.labelled], 4)
    assert set(review(periods, 3)["round"]) == {2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 21}, "20 patients are unlabelled"),
        ({"n": 2, "target": "absent"}, "absent"),
        ({"strategy": "best"}, "strategy must be"),
        ({"form": "free"}, "form must be"),
    ],
)
def test_misuse(settings, message):
    with pytest.raises(InputError, match=message):
        review(BLANK, **settings)
