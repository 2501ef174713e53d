"""Each plot, saved as a PNG, against the plainest Matplotlib plot of the same data."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from cases import table
from cases.inputs import FEW_PERIODS, LONG, LONG_PERIODS, SHORT, SMALL, TYPES, WIDE_PERIODS
from decursus import plot


def saved(draw):
    def work(d):
        figure = Figure((7.5, 3.6))
        draw(d, figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")

    return work


def plots(shapes):
    # Ours add a key, and count the patients behind each mark, so as to hide the rare ones.
    add = table(shapes, "Matplotlib", most=2)
    return lambda name, ours, plain, **more: add(f"plot.{name}", saved(ours), saved(plain), **more)


def counted(d):
    """The plainest pass over the cohort. Ours need one for bundles, names and the time axis."""
    return d.labelled.groupby(["cluster", "event"], observed=True)["id"].nunique()


def steps(d, ax):
    counted(d)
    rows = d.model.pathways_.loc[[1]].drop_duplicates("step")
    ax.scatter(rows["time"], rows["event"], 90 * rows["support"])
    ax.hlines(rows["event"], rows["time_q25"], rows["time_q75"])


def all_steps(d, ax):
    counted(d)
    rows = d.model.pathways_.reset_index().drop_duplicates(["cluster", "step"])
    for name in rows["event"].value_counts().index[:12]:
        own = rows[rows["event"] == name]
        ax.scatter(own["time"], own["cluster"], 90 * own["support"], label=name)
    ax.legend(loc="upper left")


def stacked(rows, ax, weights=None):
    names = rows["event"].value_counts().index[:12]
    parts = [rows[rows["event"] == name] for name in names]
    heights = weights and [part[weights] for part in parts]
    times = [part["time"] for part in parts]
    ax.hist(times, 48, weights=heights, stacked=True, histtype="stepfilled", label=list(names))
    ax.legend(loc="upper left")


def first_steps(d):
    rows = d.labelled.assign(step=d.labelled.groupby("id").cumcount()).query("step < 5")
    common = rows[rows["event"].isin(rows["event"].value_counts().index[:12])]
    return pd.crosstab(common["step"], common["event"].astype(str))


def members(d):
    return d.labelled[d.labelled["cluster"] == 1]


def patients(d, ax):
    counted(d)
    rows = members(d)
    rows = rows[rows["id"].isin(rows["id"].unique()[:50])]
    ax.scatter(rows["time"], rows["id"].rank(method="dense"), c=rows["event"].cat.codes, marker="|")


def aligned(d, ax):
    found = d.metric.align(*d.pair)
    a, b = (np.array([time for _, time in each]) for each in (found.a, found.b))
    ax.plot(a, 0 * a, "o", b, 0 * b + 1, "o")
    ends = np.array([(a[i], b[j], np.nan) for i, j in found.pairs])
    ax.plot(ends.ravel(), [0, 1, np.nan] * len(ends))


def survival(d, ax):
    for _, own in d.survival.curves.groupby("cluster"):
        ax.plot(own["time"], own["survival"])
        ax.fill_between(own["time"], own["low"], own["high"], alpha=0.1)


case = plots((SMALL, SHORT, LONG, TYPES))
# Its names take a search of every contrast between the clusters.
case("overview", lambda d, ax: plot.overview(d.model, d.cohort, ax=ax), all_steps, most=3)
case("average_timeline", lambda d, ax: plot.average_timeline(d.model, d.cohort, 1, ax=ax), steps)
case(
    "average_bars",
    lambda d, ax: plot.average_bars(d.model, d.cohort, 1, ax=ax),
    lambda d, ax: stacked(d.model.pathways_.loc[[1]], ax, "support"),
)
case(
    "events_over_time",
    lambda d, ax: plot.events_over_time(d.model, d.cohort, 1, ax=ax),
    lambda d, ax: stacked(members(d), ax),
)
case(
    "flow",
    lambda d, ax: plot.flow(d.model, d.cohort, ax=ax),
    lambda d, ax: first_steps(d).plot.barh(ax=ax, stacked=True),
)
case(
    "states",
    lambda d, ax: plot.states(d.model, replace(d.cohort, ends=d.cohort.times + 30), ax=ax),
    lambda d, ax: stacked(d.labelled, ax),
)
# Among 600 codes, its key and axis take the search for bundles that `plot.palette` times below.
for shapes, most in ((SMALL, SHORT, LONG), 2), ((TYPES,), 2.5):
    case(
        "timelines",
        lambda d, ax: plot.timelines(d.model, d.cohort, 1, ax=ax),
        patients,
        on=shapes,
        most=most,
    )
case(
    "alignment",
    lambda d, ax: plot.alignment(d.metric.align(*d.pair), ax=ax),
    aligned,
    on=(SMALL, LONG),
)
case = plots((SMALL, SHORT))
case("survival", lambda d, ax: plot.survival(d.survival, ax=ax), survival)
case(
    "tree",
    lambda d, ax: plot.tree(d.tree, ax=ax),
    lambda d, ax: hierarchy.dendrogram(d.tree.linkage_, 30, "lastp", ax=ax),
)
case(
    "choice_of_k",
    lambda d, ax: plot.choice_of_k(d.tree, ax=ax),
    lambda d, ax: d.tree.selection_.plot(x="k", y=["stability", "silhouette"], ax=ax),
    on=(SMALL,),
)
# Ours also counts which pairs of codes come together, in the cohort and in each cluster.
table((SMALL, TYPES), "pandas", most=6)(
    "plot.palette", lambda d: plot.palette(d.model, d.cohort), counted
)


def curve(name):
    def draw(d, ax):
        ax.plot(d.curves["period"], d.curves[name])
        ax.fill_between(d.curves["period"], d.curves[f"{name}_low"], d.curves[f"{name}_high"])

    return draw


def held_out(d):
    return d.model.held_out_["label"], d.model.held_out_["probability"]


def one_patient(d, ax):
    """`SAMGEP.explain` has a case of its own."""
    own, moves = d.periods.take([0]), d.model.explain(d.periods, d.periods.ids[0]).head(12)
    ax.plot(own.periods, d.model.predict(own)["probability"])
    ax.scatter(*own.values[:, pd.Index(own.features).get_indexer(moves.index)].nonzero())
    ax.set_yticks(range(len(moves)), moves.index)
    for at, (earlier, *_) in enumerate(moves.to_numpy()):
        ax.text(own.periods[-1], at, f"{earlier:.1f} earlier")


case = plots((FEW_PERIODS, LONG_PERIODS, WIDE_PERIODS))
case("incidence", lambda d, ax: plot.incidence(d.curves, ax=ax), curve("cumulative_incidence"))
case("episodes", lambda d, ax: plot.episodes(d.curves, ax=ax), curve("mean_episodes"))
case(
    "roc",
    lambda d, ax: plot.roc(d.model, ax=ax),
    lambda d, ax: ax.plot(*roc_curve(*held_out(d))[:2]),
)
case(
    "calibration",
    lambda d, ax: plot.calibration(d.model, d.periods, ax=ax),
    lambda d, ax: ax.plot(*calibration_curve(*held_out(d), n_bins=10, strategy="quantile"), "o-"),
)
case(
    "importance",
    lambda d, ax: plot.importance(d.model, d.periods, ax=ax),
    lambda d, ax: d.model.feature_importance_["importance"].head(15).plot.barh(ax=ax),
)
case(
    "patient", lambda d, ax: plot.patient(d.model, d.periods, d.periods.ids[0], ax=ax), one_patient
)
