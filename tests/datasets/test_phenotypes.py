import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from decursus.data.periods import Periods
from decursus.datasets import phenotypes
from decursus.datasets.phenotypes import simulate_phenotype_pieces, simulate_phenotypes
from decursus.errors import InputError
from decursus.phenotypes.metrics import auc


def steps(periods, truth):
    within = np.diff(periods.periods) == 1
    return truth[:-1][within], truth[1:][within]


@pytest.mark.parametrize("distribution", ["lognormal", "log-t", "sparse"])
def test_cohorts_are_learnable_but_not_trivial(distribution):
    periods, truth, embeddings = simulate_phenotypes(400, distribution=distribution)
    known = periods.labels >= 0
    assert periods.labelled.sum() == 100
    assert (periods.labels[known] == truth[known]).all()
    assert periods.lengths.mean() == pytest.approx(25, abs=2)
    assert tuple(embeddings.index) == periods.features
    counts = np.expm1(periods.values.data)
    np.testing.assert_allclose(counts, counts.round())
    model = LogisticRegression().fit(periods.values[known], truth[known], sample_weight=0.05)
    assert 0.65 < auc(truth[~known], model.decision_function(periods.values[~known])) < 0.92


@pytest.mark.parametrize("process", ["independent", "correct", "complex"])
def test_label_processes(process):
    before, now = steps(*simulate_phenotypes(process=process, n_features=2)[:2])
    memory = np.corrcoef(before, now)[0, 1]
    assert abs(memory) < 0.05 if process == "independent" else memory > 0.4
    before, now = steps(*simulate_phenotypes(process=process, n_features=2, onset=True)[:2])
    assert (now >= before).all()
    assert (now > before).any()


def test_pieces_are_the_whole_cohort_and_seeded(monkeypatch):
    monkeypatch.setattr(phenotypes, "_CELLS_PER_PIECE", 5000)
    pieces = [piece.periods for piece in simulate_phenotype_pieces(120, n_features=5)]
    whole = simulate_phenotypes(120, n_features=5).periods
    assert len(pieces) == 3
    assert whole.ids.tolist() == list(range(1, 121))
    assert Periods.concat(pieces).to_frame().equals(whole.to_frame())
    other = simulate_phenotypes(120, n_features=5, random_state=1).periods
    assert not other.to_frame().equals(whole.to_frame())


@pytest.mark.parametrize(
    "settings", [{"process": "x"}, {"distribution": "x"}, {"n_labelled": 11}, {"n_informative": 0}]
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        simulate_phenotypes(10, **settings)


@pytest.mark.parametrize("settings", [{"n_patients": 1e3}, {"random_state": -1}])
def test_numbers_that_are_not_whole(settings):
    with pytest.raises(InputError, match="whole"):
        simulate_phenotypes(**settings)
