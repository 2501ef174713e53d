"""Periods and SAMGEP, against pandas, scikit-learn and hmmlearn."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import decursus as dc
from cases import scripts, table
from cases.inputs import FEW_PERIODS, LONG_PERIODS, PERIODS, SHORT_PERIODS, WIDE_PERIODS


def peer_fit(d):
    return scripts.fit_hmm(d.periods.values, d.periods.labels, d.periods.lengths)


peer = cache(peer_fit)


def posteriors(d):
    projection, hmm = peer(d)
    found = hmm.predict_proba(projection.transform(d.periods.values), d.periods.lengths)
    return d.frame[["id", "period"]].assign(probability=found[:, 1])


def viterbi(d):
    projection, hmm = peer(d)
    return hmm.predict(projection.transform(d.periods.values), d.periods.lengths)


def by_period(d):
    return posteriors(d).groupby("period")["probability"].mean()


def ages(d):
    return pd.DataFrame({"age": np.arange(len(d.periods)) % 90}, d.periods.ids)


def halves(periods):
    return np.array_split(np.arange(len(periods)), 2)


def as_sparse(frame):
    frame = frame.sort_values(["id", "period"])
    return sparse.csr_array(frame.iloc[:, 4:].to_numpy()).log1p()


def unlogged(d):
    values = d.periods.values.copy()
    counts = pd.Index(d.periods.features).isin(d.periods.rules.counts)
    values.data = np.where(counts[values.indices], np.expm1(values.data).round(), values.data)
    return values


def drawn_counts(d):
    rng, values = d.rng("counts"), d.periods.values
    if d.shape.distribution == "sparse":
        shares = rng.dirichlet(np.ones(values.shape[1]))  # Some codes are far commoner than others.
        rows = np.arange(values.shape[0]).repeat(rng.poisson(4, values.shape[0]))
        cells = rows, rng.choice(len(shares), len(rows), p=shares)
        return sparse.csr_array((np.ones(len(rows)), cells), values.shape).log1p()
    return sparse.csr_array(np.floor(rng.lognormal(-1, 1, values.shape))).log1p()


case = table(PERIODS, "pandas and SciPy", most=2)
case(
    "read_periods (CSV)",
    lambda d: dc.read_periods(d.file("frame.csv")),
    lambda d: as_sparse(pd.read_csv(d.file("frame.csv"))),
    on=(FEW_PERIODS, SHORT_PERIODS),
    most=3,  # The spelling of each column's numbers is checked, which shows in a small file.
)
case(
    "read_periods (Parquet)",
    lambda d: dc.read_periods(d.file("frame.parquet")),
    lambda d: as_sparse(pd.read_parquet(d.file("frame.parquet"))),
)
case(
    "read_embeddings",
    lambda d: dc.read_embeddings(d.file("embeddings.csv")),
    lambda d: pd.read_csv(d.file("embeddings.csv"), index_col=0),
    on=(FEW_PERIODS, WIDE_PERIODS),
    most=8,  # The table is tiny, so finding its header and its form are most of the work.
)
# The baseline draws the counts alone: no states, no correlation in time.
case("simulate_phenotypes", lambda d: d.simulate(), drawn_counts, most=4)
case(
    "Periods.to_frame",
    lambda d: d.periods.to_frame(),
    lambda d: d.frame.iloc[:, :4].join(pd.DataFrame(d.periods.values.expm1().toarray())),
)
case(
    "Periods.take",
    lambda d: d.periods.take(halves(d.periods)[1]),
    lambda d: d.periods.values[d.frame["id"].isin(halves(d.periods)[1]).to_numpy()],
)
case(
    "Periods.concat",
    lambda d: dc.Periods.concat(map(d.periods.take, halves(d.periods))),
    lambda d: sparse.vstack(
        [d.periods.values[d.frame["id"].isin(half).to_numpy()] for half in halves(d.periods)]
    ),
)
case(
    "Periods.with_predictors",
    lambda d: d.periods.with_predictors(ages(d)),
    lambda d: d.frame.join(ages(d), on="id").copy(),
)
case("Periods.with_counts", lambda d: d.periods.with_counts(()), unlogged)
case = table((FEW_PERIODS, SHORT_PERIODS), "pandas", most=2)
case(
    "Periods.with_labels",
    lambda d: d.periods.with_labels(d.simulated.truth),
    lambda d: pd.Series(d.simulated.truth).isin([-1, 0, 1]).all(),
)
case(
    "Periods.start_times",
    lambda d: d.periods.start_times(d.frame["id"], d.frame["period"]),
    lambda d: d.frame["id"].map(pd.Series(0.0, d.periods.ids)) + d.frame["period"],
)

# A fit is made six times over, to cross-validate it, and the baseline's once. So 6 is a tie.
case = table((FEW_PERIODS, WIDE_PERIODS), "scikit-learn and hmmlearn", most=6)
for name, method in ("SAMGEP.fit", "auto"), ("SAMGEP.fit (paper)", "paper"):

    def fit(d, method=method):
        return dc.SAMGEP(method, n_jobs=1).fit(d.periods)

    case(name, fit, peer_fit, on=(SHORT_PERIODS,), most=3)
    case(name, fit, peer_fit, on=(FEW_PERIODS,))
    # Half of the long records are labelled. Each fit trains a dozen chains on them to choose its
    # settings, and the baseline one. On wide data, the paper also weighs 500 codes 26 times.
    case(name, fit, peer_fit, on=(LONG_PERIODS,), most=12)
    case(name, fit, peer_fit, on=(WIDE_PERIODS,), most=8 if method == "paper" else 6)


def fit_with(**settings):
    return lambda d: dc.SAMGEP(n_jobs=1, **settings).fit(d.periods)


# An anchor adds a second score and its chain. Estimated weights add a regression on everybody.
option = table((FEW_PERIODS, SHORT_PERIODS), "the same without", most=1.5)
option("SAMGEP.fit (anchor)", lambda d: fit_with(anchor=d.periods.features[0])(d), fit_with())
option("SAMGEP.fit (weighted)", fit_with(weighting="estimated"), fit_with(weighting="none"))


def fit_and_predict(d):
    return peer_fit(d), posteriors(d)


def review(d):
    return dc.review(d.periods, 10, n_jobs=1)


case("review", review, fit_and_predict, on=(FEW_PERIODS, SHORT_PERIODS, WIDE_PERIODS), most=1)
case("review", review, fit_and_predict, on=(LONG_PERIODS,), most=2.5)  # One such fit.
case("SAMGEP.draws (3, refitted)", lambda d: d.model.draws(d.periods, 3), fit_and_predict, most=3)


def case(name, ours, baseline, most=1, on=(FEW_PERIODS, SHORT_PERIODS, WIDE_PERIODS)):
    """A prediction mixes four chains. On long records they are all of the work, so 4 is a tie."""
    add = table(on, "hmmlearn", most)
    add(name, ours, baseline)
    if SHORT_PERIODS in on:
        add(name, ours, baseline, on=(LONG_PERIODS,), most=4 * most)


def with_path(d):
    """The likeliest path of a mixture needs its posteriors."""
    return posteriors(d), viterbi(d)


case("SAMGEP.predict", lambda d: d.model.predict(d.periods), posteriors)
case("SAMGEP.episodes", lambda d: d.model.episodes(d.periods), with_path)
# The baseline gives prevalence alone. Ours adds incidence and episodes, among those at risk.
case("SAMGEP.curves", lambda d: d.model.curves(d.periods), by_period, most=1.25)
case(
    "SAMGEP.patients",
    lambda d: d.model.patients(d.periods),
    lambda d: posteriors(d).groupby("id")["probability"].agg(["max", "idxmax", "sum"]),
)
case("SAMGEP.events", lambda d: d.model.events(d.periods), with_path)
case(
    "SAMGEP.add_events",
    lambda d: d.model.add_events(d.events, d.periods),
    lambda d: (with_path(d), d.events.to_frame().sort_values(["id", "time"])),
    on=(FEW_PERIODS, WIDE_PERIODS),
)
case(
    "SAMGEP.draws (20)",
    lambda d: d.model.draws(d.periods, 20, refit=False),
    lambda d: d.rng("draws").random((20, len(d.frame))) < posteriors(d)["probability"].to_numpy(),
    most=2,  # Each draw depends on the period before.
)
# The intervals take the labelled patients' errors through five folds.
case("SAMGEP.corrected_curves", lambda d: d.model.corrected_curves(d.periods), by_period, most=5)
case("SAMGEP.predict (past only)", lambda d: d.model.predict(d.periods, past_only=True), posteriors)
case(
    "SAMGEP.predict (in progress)",
    lambda d: d.unfinished.predict(d.periods),
    posteriors,
)


def with_other_labels(d):
    """Return the cohort under new ids, as another site's."""
    return replace(d.periods, ids=d.periods.ids.astype(str) + "b")


def scored(d):
    rows = posteriors(d)[known := d.periods.labels >= 0]
    return [roc_auc_score(d.periods.labels[known], rows["probability"]) for _ in range(20)]


case = table((FEW_PERIODS, WIDE_PERIODS), "hmmlearn, and 20 of scikit-learn's AUCs", most=3)
case("SAMGEP.validate", lambda d: d.model.validate(with_other_labels(d)).accuracy, scored)
case("SAMGEP.recalibrate", lambda d: d.model.recalibrate(with_other_labels(d)), scored, most=8)
case("SAMGEP.explain", lambda d: d.model.explain(d.periods, d.periods.ids[0]), scored)
# It also takes logarithms, tests each feature and sets placeholders aside.
table(PERIODS, "pandas", most=5)(
    "SAMGEP.drift",
    lambda d: d.model.drift(d.periods),
    lambda d: d.frame.drop(columns="label").groupby("id").mean().agg(["mean", "std"]),
)


def with_history(d):
    """Each value, carried forward, and its mean, lowest and highest so far."""
    values = d.measured_frame[list(d.measured.features)]
    own = values.groupby(ids := d.measured_frame["id"])
    means = own.cumsum() / values.notna().groupby(ids).cumsum()
    return np.hstack([values, own.ffill(), means, own.cummin(), own.cummax()])


def boost(d):
    known = d.measured.labels >= 0
    return HistGradientBoostingClassifier().fit(with_history(d)[known], d.measured.labels[known])


boosted = cache(boost)
case = table((FEW_PERIODS, SHORT_PERIODS), "pandas and boosted trees", most=1)
case(
    "SAMGEP.fit (measurements)",
    lambda d: dc.SAMGEP(n_jobs=1).fit(d.measured),
    boost,
    most=6,  # Six fits against one, as above.
)
case(
    "SAMGEP.predict (measurements)",
    lambda d: d.measured_model.predict(d.measured),
    lambda d: boosted(d).predict_proba(with_history(d)),
)


def pickled(d):
    held = peer(d), d.model.feature_importance_, d.model.accuracy_
    (d.folder / "model.pickle").write_bytes(pickle.dumps(held))
    return pickle.loads((d.folder / "model.pickle").read_bytes())


# Loading checks every field, and predicts for an invented patient. Pickle checks nothing.
table((FEW_PERIODS, WIDE_PERIODS), "pickle", most=30)(
    "SAMGEP.save (then load)",
    lambda d: d.model.save(d.file("model.decursus")) or dc.load(d.file("model.decursus")),
    pickled,
)
