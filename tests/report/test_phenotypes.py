from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.metrics import roc_curve

from decursus import SAMGEP
from decursus.data.history import History, StepCount
from decursus.data.notes import Note
from decursus.report import phenotype_plots as plots
from decursus.report.phenotypes import phenotype_report


def test_the_page_opens_with_the_verdict_and_ends_with_methods_for_a_paper(phenotyped, read):
    model, periods = phenotyped
    page = phenotype_report(model, periods)
    words = read(page)
    assert words.written.startswith("When patients had the condition The model beats time alone")
    assert f"1 is perfect) {model.accuracy_.loc['auc', 'estimate']:.2f}" in words.written
    assert f"Sensitivity {model.validate(periods).shareable['least'][0]:.0%}" in words.written
    assert model.feature_importance_.index[0] in words.drawn
    methods = words.written.partition(" Methods ")[2]
    assert "2-fold cross-validation" in methods
    assert "random seed 0" in methods
    assert not any(code in methods for code in (" = ", "None", "_"))
    assert phenotype_report(model, periods, curves=model.curves(periods)) == page


def test_legends_and_tables_name_the_variable(phenotyped, read):
    model, periods = phenotyped
    sex = pd.Series(["f", "<m>"] * 100, periods.ids, name="sex")
    curves, validation = model.corrected_curves(periods, sex), model.validate(periods, by=sex)
    words = read(phenotype_report(model, periods, curves=curves, validation=validation))
    assert "sex = <m>" in words.drawn
    assert "sex = <m>" in words.written


def test_small_counts_ids_and_rare_features_are_hidden(phenotyped, read):
    periods = phenotyped[1]
    ids = pd.Index([f"MRN{at}" for at in range(len(periods))], name="id")
    # A code that marks the episodes of three patients is a strong feature.
    patient = np.repeat(np.arange(len(periods)), periods.lengths)
    rare = (periods.labels == 1) & np.isin(patient, np.unique(patient[periods.labels == 1])[:3])
    values = sparse.hstack([periods.values[:, :3], sparse.csr_array(rare[:, None] * 1.0)], "csr")
    features = (*periods.features[:3], "secret")
    rules = replace(periods.rules, features=features, counts=features)
    notes = (Note("Labels dated outside: {count}.", 3), Note("Onsets after the end: {count}.", 13))
    periods = replace(periods, ids=ids, values=values, features=features, rules=rules, notes=notes)
    model = SAMGEP(cv=0).fit(periods)
    assert "secret" not in model.feature_importance_.index
    attrition = History(counts=(StepCount("Read", 203, 9000),)).attrition()
    words = read(phenotype_report(model, replace(periods, attrition=attrition))).all
    for hidden in ("MRN", "secret", "203"):
        assert hidden not in words
    for shown in (
        "outside: <5.",
        "end: 13.",
        "Read 201 to 204",
        "accuracy is unknown",
        features[0],
    ):
        assert shown in words


def test_the_plots_use_the_weights_of_the_metrics(phenotyped):
    periods = phenotyped[1]
    ill = np.add.reduceat(periods.labels == 1, periods.offsets[:-1], dtype=int) > 2
    model = SAMGEP(cv=2).fit(periods, np.where(ill, 4.0, 1))
    rows = model.held_out_
    weights = model.sampling_.weights[rows["id"]].to_numpy()
    false, true, _ = roc_curve(
        rows["label"].astype(int),
        rows["probability"],
        sample_weight=weights,
        drop_intermediate=False,
    )
    drawn = plots.roc(Figure().subplots(), model.validate(periods)).lines[0].get_xydata() / 100
    assert all(np.hypot(false - x, true - y).min() < 1e-9 for x, y in drawn)


def test_a_rare_condition_has_several_calibration_points_on_log_axes(phenotyped, ax):
    validation, rng = phenotyped[0].validate(phenotyped[1]), np.random.default_rng(0)
    chance = rng.beta(0.1, 4, len(validation.predictions))
    labels = (rng.random(len(chance)) < chance) * 1
    rows = validation.predictions.assign(probability=chance, label=labels)
    rare = replace(validation, periods=validation.periods.with_labels(labels), predictions=rows)
    predicted, observed = plots.calibration(ax, rare).lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert len(predicted) >= 6
    assert np.median(abs(np.log(observed / predicted))) < 0.5
