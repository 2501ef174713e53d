from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from decursus import SAMGEP, InputError, Periods, read_labels, read_periods, simulate_phenotypes
from decursus.phenotypes.weighting import Sampling, _over_rounds

EVERYONE = simulate_phenotypes(1500, n_labelled=1500, n_features=8, mean_periods=6).periods
CHANCE = np.random.default_rng(0).random(len(EVERYONE))
HEAVY = EVERYONE.utilization > np.median(EVERYONE.utilization)
CODED = np.add.reduceat(EVERYONE.values[:, [0]].toarray()[:, 0], EVERYONE.offsets[:-1]) > 0
TABLE = pd.DataFrame({"id": list("abcdef"), "period": 0, "code": 1})


def labelling(chosen):
    return EVERYONE.with_labels(np.where(chosen.repeat(EVERYONE.lengths), EVERYONE.labels, -1))


def sampling(periods, weighting="auto"):
    return Sampling.of(periods, None, weighting, 0)


def test_a_random_sample_keeps_equal_weights():
    found = sampling(labelling(CHANCE < 0.1))
    assert (found.source, len(found.differences), list(found.summary())) == ("equal", 0, [])
    assert (found.weights == 1).all()
    assert sampling(labelling(CHANCE < 0.1), "estimated").weights.nunique() > 50


@pytest.mark.parametrize(("favoured", "trait"), [(HEAVY, "use of care"), (CODED, "any 'target'")])
def test_a_biased_sample_is_noticed_and_weighted(favoured, trait):
    chosen = np.where(favoured, 0.25, 0.05) > CHANCE
    periods = labelling(chosen)
    found = sampling(periods)
    assert trait in repr(found)
    weighted = np.average(favoured[chosen], weights=found.weights[chosen])
    assert abs(weighted - favoured.mean()) < 0.2 * (favoured[chosen].mean() - favoured.mean())
    backwards = sampling(periods.take(np.arange(len(periods))[::-1]))
    assert backwards.weights.sort_index().equals(found.weights)
    assert "may be biased" in repr(sampling(periods, "none"))
    default, plain = SAMGEP(cv=0).fit(periods), SAMGEP(cv=0, weighting="none")
    expected = default.predict(periods)
    assert plain.fit(periods, default.sampling_.weights).predict(periods).equals(expected)
    assert not plain.fit(periods).predict(periods).equals(expected)


def test_patients_whom_no_labelled_one_resembles():
    assert "no weight can stand for" in repr(sampling(labelling(CODED & (CHANCE < 0.2))))


def test_extreme_weights_name_the_patients():
    periods = labelling(np.arange(len(EVERYONE)) < 100)
    with pytest.warns(UserWarning, match="Extreme weights: 17% .* patient 7,"):
        SAMGEP(cv=0).fit(periods, np.where(periods.ids == 7, 20, 1))
    with pytest.raises(InputError, match="patients 9, 7, so the 100 labelled are worth only 2"):
        SAMGEP().fit(periods, np.where(periods.ids.isin([7, 9]), 1000, 1))


def test_weights_of_adaptive_rounds_are_unbiased():
    values, means = np.array([1.0, 4, 9, 16, 30]), []
    for first in map(list, combinations(range(5), 2)):
        for second in set(range(5)) - set(first):
            weights = _over_rounds(np.array([2.5, 2.5, 3]), np.array([1, 1, 2]), 5)
            means.append(weights @ values[[*first, second]] / 5)
    assert np.mean(means) == pytest.approx(values.mean())


def test_weights_come_with_the_labels():
    labels = pd.DataFrame({"id": list("cab"), "label": [1, 0, None], "Weight": [3, 1, None]})
    periods = read_periods(TABLE, labels=labels)
    assert_allclose(sampling(periods).weights[["a", "c"]], [1.5, 4.5])
    assert (sampling(periods, "none").weights == 1).all()
    pieces = periods.take([2]), replace(periods.take([0]), weights=None, rounds=None)
    assert_allclose(Periods.concat(pieces).weights, [3, np.nan])


def test_sheets_join_earlier_labels():
    earlier = pd.DataFrame({"id": ["a", "b"], "onset": [0, None]})
    sheet = pd.DataFrame({"id": list("cde"), "label": [0, 1, None], "onset": None})
    sheet = sheet.assign(round=1, sampling_probability=[0.25, 0.75, 0.5])
    periods = read_periods(TABLE, labels=[earlier, sheet])
    assert list(periods.labels) == [1, 0, 0, 1, -1, -1]
    assert_allclose(sampling(periods).weights[:4], [2, 2, 1.5, 0.5])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"weight": [1, 1, None]}, "no weight for patient b"),
        ({"weight": [1, 1, 0]}, "weight of patient b is not above 0"),
        ({"weight": [1, 2, 1]}, "more than one weight or probability for patient a"),
        ({"sampling_probability": [0.5, 0.5, 20]}, "at most 1"),
        ({"sampling_probability": 0.5, "round": 0.5}, "not a round"),
        ({"sampling_probability": 0.5, "weight": 2}, "both weights and probabilities"),
    ],
)
def test_bad_weights(columns, message):
    with pytest.raises(InputError, match=message):
        read_periods(TABLE, labels=pd.DataFrame({"id": list("aab"), "label": 1, **columns}))


def test_sheets_that_do_not_go_together():
    onset = pd.DataFrame({"id": ["a"], "onset": [0]})
    for other, message in (
        (onset.assign(onset="2021-01-01"), "both dates and numbers"),
        (onset.rename(columns={"onset": "start"}).assign(end=1), "both onsets and episodes"),
        (onset.assign(onset=None), "patient a contradict"),
    ):
        with pytest.raises(InputError, match=message):
            read_periods(TABLE, labels=read_labels([onset, other]))
