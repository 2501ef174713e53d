"""Nothing in a saved clustering or its report rests on 1 to 4 patients."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.pathways.assign import KNOTS, LandmarkProjection, TableProjection
from decursus.pathways.clustering import METHODS
from decursus.report.pathways import pathway_report

SETTINGS = [*({"method": name} for name in METHODS), {"method": "kmeans", "averaging": "paper"}]
# Ordinary times end by 100, so anything this late is a trace of the planted ones.
LATE = 700


def unwarped(view, times):
    return times if view.knee is None else np.sinh(times) * view.knee


def planted(seed):
    """Return a cohort where 1 to 4 patients have codes and late times of their own, and those."""
    rng = np.random.default_rng(seed)
    routes, patients = ["ABCD", "ADCB", "AEEF"], rng.choice([30, 70])
    jitter = rng.choice([0, 3])
    rows = [
        (patient, event, 20 * step + round(jitter * rng.random() * step, 2))
        for patient in range(patients)
        for step, event in enumerate(routes[patient % 3])
    ]
    times = (LATE + 100 + rng.uniform(0, 99, 12)).round(5)
    for patient in rng.choice(patients, 1 + seed % 4, replace=False):
        rows += [(patient, f"SECRET{at}", 30 + at) for at in range(6)]
        rows += [(patient, "BC"[at % 2], time) for at, time in enumerate(times)]
    events = dc.read_events(pd.DataFrame(rows, columns=["id", "event", "time"]))
    return events.around(min_patients=1), times


def times_in(model):
    """Yield, in the cohort's unit, the times and scales that a loaded model holds."""
    inner = model.model_
    views = [inner.centres.view]
    yield from unwarped(inner.centres.view, inner.centres.sequences.times)
    yield from getattr(getattr(inner.classifier, "centres", None), "times", ())
    for each in getattr(inner.classifier, "projections", ()):
        views.append(view := each.view)
        if isinstance(each, LandmarkProjection):
            yield from unwarped(view, each.landmarks.times * view.metric.scale)
        if isinstance(each, TableProjection):
            # An event reaches knots up to one and a half scales later.
            yield from unwarped(view, (each.cells % KNOTS - KNOTS // 2 - 1.5) * view.metric.scale)
    yield from (model.metric_.scale, *(view.knee or 0 for view in views))
    yield from model.pathways_.filter(like="time").to_numpy().ravel()


@pytest.mark.filterwarnings("ignore:Events left out")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: "-".join(each.values()))
def test_planted_codes_and_times_leave_no_trace(settings, seed, tmp_path):
    cohort, times = planted(seed)
    model = dc.PathwayClustering(3 + seed % 2, n_init=1, n_jobs=1, **settings).fit(cohort)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        data = b"".join(map(archive.read, archive.namelist()))
    page = str(pathway_report(model, cohort)) if seed == 3 else ""
    assert b"SECRET" not in data
    assert "SECRET" not in page
    for time in times:
        assert time.tobytes() not in data
        assert str(time) not in page + data.decode("latin-1")

    loaded = dc.load(tmp_path / "model")
    assert np.nanmax(list(times_in(loaded))) < LATE
    for table in (loaded.clusters_, loaded.subgroups_):
        assert not table["patients"].between(1, 4).any()
    large = (model.clusters_["patients"] >= 5)[model.labels_].to_numpy()
    assert (loaded.predict(cohort) == model.labels_)[large].all()


def test_a_fit_that_needs_what_few_patients_have_predicts_but_is_not_saved(tmp_path):
    cohort = [[("A", 0), (event, 5)] for event in "BBBBCCC"]
    model = dc.PathwayClustering(2).fit(cohort)
    assert model.labels_.tolist() == model.predict(cohort).tolist() == [1] * 4 + [2] * 3
    with pytest.raises(dc.InputError, match="fewer than 5 patients"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_one_patients_delay_does_not_set_the_time_scale():
    def scale(day):
        cohort = [[("A", 0), (event, 10)] for event in "BC" * 15] + [[("A", 0), ("B", day)]]
        return dc.PathwayClustering(2).fit(cohort).metric_.scale

    assert scale(17.3) == scale(55.1)
