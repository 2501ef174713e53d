"""Distances, clustering and the description of clusters. The DTW peers see only the times."""

from dataclasses import replace

import numpy as np
import pandas as pd
from dtaidistance import dtw
from kmedoids import fasterpam
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.linear_model import LogisticRegression
from tslearn.barycenters import dtw_barycenter_averaging
from tslearn.clustering import TimeSeriesKMeans
from tslearn.utils import to_time_series_dataset

import decursus as dc
from cases import scripts, table
from cases.inputs import EVENTS, LONG, SHORT, SMALL, TIES, TYPES, K
from decursus.pathways.sequences import Sequences


def series(events):
    return np.split(events.times.copy(), events.offsets[1:-1])


def matrix(events, **options):
    return dtw.distance_matrix_fast(
        series(events), compact=True, parallel=False, use_pruning=False, **options
    )


def to_first(events, count):
    return matrix(events, block=((0, count), (0, len(events))))


def times_of(pair):
    return [np.array([time for _, time in sequence]) for sequence in pair]


def bootstrapped(cluster, restarts=1):
    """Return a peer that, like each of our methods, also clusters five resamples."""

    def work(d):
        distances, rng = squareform(matrix(d.few)), d.rng("resamples")
        drawn = rng.integers(len(distances), size=(5, min(len(distances), 600)))
        tables = [distances, *(distances[np.ix_(some, some)] for some in map(np.unique, drawn))]
        return [cluster(each, seed) for each in tables for seed in range(restarts)]

    return work


def ward_of(distances, _):
    tree = hierarchy.linkage(squareform(distances, checks=False), "ward")
    return hierarchy.fcluster(tree, K, "maxclust")


def medoids_of(distances, seed):
    return fasterpam(distances, min(K, len(distances)), random_state=seed, n_cpu=1)


ward = bootstrapped(ward_of)


def fit(cohort, n_clusters=K, **settings):
    return lambda d: dc.PathwayClustering(n_clusters, n_jobs=1, **settings).fit(getattr(d, cohort))


case = table(EVENTS, "dtaidistance", most=1)
case(
    "DropDTW.distance",
    lambda d: d.metric.distance(*d.pair),
    lambda d: dtw.distance_fast(*times_of(d.pair), use_pruning=False),
    most=1.5,  # The events' names must be coded too.
)
case(
    "DropDTW.align",
    lambda d: d.metric.align(*d.pair),
    lambda d: dtw.warping_path_fast(*times_of(d.pair)),
    # Ours also codes the types, and gives back the drops and both sequences, sorted. On a short
    # pair that is most of the time.
    most=3.5,
)
case("DropDTW.pdist", lambda d: d.metric.pdist(d.few), lambda d: matrix(d.few), most=0.25)
case(
    "DropDTW.cdist",
    lambda d: d.metric.cdist(d.cohort, d.cohort.take(range(K))),
    lambda d: to_first(d.cohort, K),
    most=0.5,
)
# The baseline meets K sequences and makes no table. Ours meets dozens of landmarks in each view,
# and its table of probabilities and flags takes a fixed 2 ms, which shows in a small cohort.
for shapes, most in ((SMALL,), 7), ((SHORT, LONG, TYPES, TIES), 2):
    table(shapes, "dtaidistance", most)(
        "PathwayClustering.predict",
        lambda d: d.model.predict(d.cohort),
        lambda d: to_first(d.cohort, K),
        also=("PathwayClustering.assign",),
    )

# These also average and describe each cluster, which on small data outweighs the matrix.
case = table((SHORT, LONG, TYPES, TIES), "dtaidistance and SciPy's Ward", most=1)
case("PathwayClustering.fit (ward)", fit("few", method="ward"), ward)
case(
    "PathwayClustering.fit (kmedoids)",
    fit("few", method="kmedoids"),
    bootstrapped(medoids_of, restarts=5),
    against="dtaidistance and FasterPAM",
)
case(
    "PathwayClustering.cut",
    lambda d: d.tree.cut(K),
    ward,
    on=(SMALL, TIES),
    also=("PathwayClustering.set_params",),
)
case("PathwayClustering.fit (hierarchical)", fit("few", method="hierarchical"), ward, most=2)

# Ours also finds a medoid, adds and removes steps, and tabulates them. Where all events fall on
# four days, the peer has next to nothing to average, as it sees no types.
for shapes, most in ((SMALL, SHORT, LONG, TYPES), 0.5), ((TIES,), 1):
    table(shapes, "tslearn", most)(
        "average",
        lambda d: dc.average(d.fewer, d.metric),
        lambda d: dtw_barycenter_averaging(series(d.fewer), max_iter=30),
    )
# Ours also fits five resamples, so 6 would be a tie. On 60 patients, its time is NumPy's overhead.
for shapes, most in ((SMALL,), 2), ((SHORT, LONG, TYPES, TIES), 1):
    table(shapes, "tslearn", most)(
        "PathwayClustering.fit (kmeans)",
        fit("fewer", method="kmeans", n_init=1),
        lambda d: TimeSeriesKMeans(K, max_iter=3, metric="dtw", max_iter_barycenter=3).fit(
            to_time_series_dataset(series(d.fewer))
        ),
    )

# The default tries several views and time scales, where the baseline is given its bins.
case = table(EVENTS, "KMeans on binned counts", most=5)
case(
    "PathwayClustering.fit",
    fit("cohort"),
    lambda d: scripts.kmeans(d.frame, [K]),
    on=(SMALL, SHORT, TYPES, TIES),
)
# Counting takes time in line with a record's length, and any alignment with its square.
case(
    "PathwayClustering.fit",
    fit("cohort"),
    lambda d: hierarchy.linkage(matrix(d.cohort), "ward"),
    on=(LONG,),
    against="dtaidistance and SciPy's Ward",
    most=0.25,
)
case(
    "PathwayClustering.fit (choosing k)",
    fit("cohort", "auto"),
    lambda d: scripts.kmeans(d.frame, range(2, 11)),
    on=(SMALL, TYPES),
    most=1.5,
)


# The scale rests on 200 pairs or more. Among the few long records, that is 6 delays for each event.
for shapes, most in ((SMALL, SHORT, TYPES, TIES), 2), ((LONG,), 12):
    table(shapes, "pandas", most)(
        "DropDTW.scaled_to",
        lambda d: dc.DropDTW().scaled_to(d.cohort),
        lambda d: d.frame.groupby("event", observed=True)["time"].quantile([0.25, 0.75]),
    )

case = table(EVENTS, "pandas", most=2)
case(
    "DropDTW.from_paper_rule (and the like)",
    lambda d: dc.DropDTW.from_paper_rule(7, 16).completed(Sequences).unmixed().compiled(),
    lambda d: [replace(d.metric) for _ in range(4)],
    on=(SMALL,),
    against="four copies",
    also=("DropDTW.completed", "DropDTW.unmixed", "DropDTW.compiled"),
)


def contrasts(d):
    """Presence, repeats and first times, but not order."""
    by_patient = d.labelled.groupby(["cluster", "event", "id"], observed=True)["time"]
    own = by_patient.agg(["min", "size"])
    own["rank"] = own.groupby("event", observed=True)["min"].rank()
    return own.groupby(["cluster", "event"], observed=True).agg(["size", "mean", "median"])


def baseline(d):
    groups = d.people.groupby(d.model.labels_)
    ages = groups["age"].agg(["count", "mean", "std"]), groups["age"].quantile([0.25, 0.5, 0.75])
    return ages, groups["sex"].value_counts(), groups["site"].value_counts()


def permuted(d, permutations=199):
    distances, rng = squareform(matrix(d.few)), np.random.default_rng(0)
    for name in ("sex", "site"):
        groups = pd.get_dummies(d.people[name][: len(d.few)]).to_numpy(float)
        shuffled = np.hstack([rng.permutation(groups) for _ in range(permutations)])
        (shuffled * (distances @ shuffled)).sum(axis=0)


def lifelines(d):
    data = d.outcomes.assign(cluster=d.model.labels_)
    for _, own in data.groupby("cluster"):
        KaplanMeierFitter().fit(own["time"], own["event"])
    CoxPHFitter().fit(pd.get_dummies(data, columns=["cluster"], drop_first=True), "time", "event")
    return multivariate_logrank_test(data["time"], data["cluster"], data["event"])


def survival(d, **options):
    return dc.survival_by_cluster(
        d.cohort, d.model.labels_, d.outcomes["time"], d.outcomes["event"], **options
    )


case(
    "distinguishing_events",
    lambda d: dc.distinguishing_events(d.cohort, d.model.labels_),
    contrasts,
)
case(
    "contrasts_in_words",
    lambda d: dc.contrasts_in_words(d.contrasts),
    lambda d: [f"{row.contrast} ({row.value:.0%})" for row in d.contrasts.itertuples()],
    on=(SMALL, TYPES),
    most=2,
)
case(
    "baseline_table",
    lambda d: dc.baseline_table(d.cohort, d.model.labels_, d.people),
    baseline,
    on=(SMALL, SHORT),
)
case(
    "discrepancy_test",
    lambda d: dc.discrepancy_test(d.few, d.people[["sex", "site"]], d.metric, n_permutations=199),
    permuted,
    against="dtaidistance and NumPy",
    most=1,
)
case(
    "event_shares",
    lambda d: dc.event_shares(d.cohort, d.model.labels_),
    lambda d: d.labelled.groupby(["event", "cluster"], observed=True)["id"].nunique(),
    against="pandas",
    most=1,
)
case(
    "sequence_counts",
    lambda d: dc.sequence_counts(d.cohort, d.model.labels_),
    lambda d: (
        d.labelled.astype({"event": str}).groupby("id")["event"].agg(" > ".join).value_counts()
    ),
    against="pandas",
    most=1,
)
case(
    "membership_odds",
    lambda d: dc.membership_odds(d.cohort, d.model.labels_, d.people[["age", "sex", "site"]]),
    lambda d: LogisticRegression(solver="newton-cholesky").fit(
        pd.get_dummies(d.people[["age", "sex", "site"]], drop_first=True), d.model.labels_
    ),
    on=(SMALL, SHORT),
    against="scikit-learn",
    most=2,
)
case("survival_by_cluster", survival, lifelines, on=(SMALL, SHORT), against="lifelines", most=1)
case(
    "survival_by_cluster (weighted)",
    lambda d: survival(d, sample_weight=d.weights),
    lifelines,
    on=(SMALL, SHORT),
    against="lifelines, unweighted",
    most=1,
)
