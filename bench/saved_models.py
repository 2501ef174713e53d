"""Whether saved models, loaded in a new process, give the training patients their own clusters.

    python bench/saved_models.py [DATA_FOLDER]

With the folder, public cohorts join the simulated ones.
"""

import sys
import tempfile
from pathlib import Path

import decursus as dc
from harness import check, finish, in_fresh_process, seconds

METHODS = ("auto", "kmeans", "hierarchical", "ward", "average", "kmedoids")


def cohorts(data):
    for noise in ("medium", "high"):
        cohort, _ = dc.simulate_pathways(3311, noise=noise, random_state=11)
        yield f"simulated, {noise} noise", cohort
    yield (
        "simulated, 12,000 patients",
        dc.simulate_pathways(12_000, noise="high", random_state=12)[0],
    )
    for name in ("sepsis_cases", "mimic_demo", "bpi2011") if data else ():
        yield name, dc.read_events(data / name / "events.csv.gz")


def load_and_apply(jobs):
    models = [(dc.load(path), data) for path, data in jobs]
    return [m.predict(data) if isinstance(m, dc.SAMGEP) else m.assign(data) for m, data in models]


def clusterings(name, cohort, folder):
    # On long records and large cohorts the other methods take minutes to fit.
    methods = ("auto", "ward") if len(cohort.codes) > 100_000 else METHODS
    models = {method: dc.PathwayClustering(5, method=method).fit(cohort) for method in methods}
    for method, model in models.items():
        model.save(folder / method)
    assigned, _ = in_fresh_process(load_and_apply, [(folder / each, cohort) for each in methods])
    for (method, model), found in zip(models.items(), assigned, strict=True):
        # A saved model assigns nobody to a cluster of under 5.
        kept = model.clusters_["patients"][model.labels_].to_numpy() >= 5
        own = (found["cluster"] == model.labels_)[kept].mean()
        check(f"{name}, {method}: share given their own cluster", own, least=0.98)
    same = [f.equals(m.assign(cohort)) for m, f in zip(models.values(), assigned, strict=True)]
    check(f"{name}: share of models that assign exactly as fitted", sum(same) / len(same), least=1)
    check(f"{name}, auto: file size in MB", (folder / "auto").stat().st_size / 1e6)
    check(f"{name}, auto: seconds to load", seconds(lambda: dc.load(folder / "auto")))


def phenotypes(folder):
    periods = dc.simulate_phenotypes(random_state=11).periods
    for method in ("auto", "paper"):
        model = dc.SAMGEP(method, cv=0).fit(periods)
        dc.save(model, folder / "phenotype")
        [found], _ = in_fresh_process(load_and_apply, [(folder / "phenotype", periods)])
        same = found.equals(model.predict(periods))
        check(f"phenotype, {method}: predicts exactly as fitted", same, least=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, cohort in cohorts(Path(sys.argv[1]) if len(sys.argv) > 1 else None):
            clusterings(name, cohort, Path(scratch))
        phenotypes(Path(scratch))
    finish()
