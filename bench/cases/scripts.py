"""What a user would write in the place of a command: python scripts.py JOB,... OUT SOURCE...

Each job imports only what it uses, since start-up is part of a command's time.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def read(source):
    return pd.read_csv(source) if str(source).endswith(".csv") else pd.read_parquet(source)


def read_events(source):
    rows = read(source).astype({"time": "M8[ns]", "event": "category"})
    return rows.assign(time=(rows["time"] - rows.groupby("id")["time"].transform("min")).dt.days)


def binned(rows):
    from scipy import sparse

    bins = (rows["time"] * 12 // (rows["time"].max() + 1)).astype(np.int32)
    cells = (
        pd.factorize(rows["id"])[0].astype(np.int32),
        bins + 12 * rows["event"].cat.codes.astype(np.int32),
    )
    return sparse.csr_array((np.ones(len(rows)), cells))


def kmeans(rows, counts):
    """K-means with ten restarts, on each type's events in twelve bins of time."""
    from sklearn.cluster import KMeans

    table = binned(rows)
    return [KMeans(k, n_init=10, random_state=0).fit(table) for k in counts][-1]


def fit_hmm(values, labels, lengths):
    """A cross-validated logistic regression, and two EM steps of a chain on ten components."""
    from hmmlearn.hmm import GaussianHMM
    from sklearn.decomposition import TruncatedSVD
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    projection, known = TruncatedSVD(10, random_state=0), labels >= 0
    points = projection.fit_transform(values)
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1]})
    search.fit(values[known], labels[known])
    hmm = GaussianHMM(2, n_iter=2, init_params="stc", implementation="scaling", random_state=0)
    hmm.means_ = np.array([points[labels == state].mean(axis=0) for state in (0, 1)])
    return projection, hmm.fit(points, lengths)


def figures(out, samples):
    from matplotlib.figure import Figure

    for number, sample in enumerate(samples):
        figure = Figure()
        figure.add_subplot().hist(sample, 48, histtype="stepfilled")
        figure.savefig(out / f"{number}.svg")


def describe(source, out):
    rows = read_events(source)
    print(
        rows.describe(), rows["event"].value_counts(), rows["id"].nunique(), rows.duplicated().sum()
    )


def cluster(source, out, k=4):
    rows = read_events(source)
    model = kmeans(rows, [k])
    clusters = pd.Series(model.labels_, rows["id"].unique())
    clusters.to_csv(out / "assignments.csv")
    figures(out, [rows["time"], *(t for _, t in rows["time"].groupby(rows["id"].map(clusters)))])
    (out / "model.pickle").write_bytes(pickle.dumps(model))


def predict(source, out):
    rows, model = read_events(source), pickle.loads((out / "model.pickle").read_bytes())
    pd.Series(model.predict(binned(rows)), rows["id"].unique()).to_csv(out / "assignments.csv")


def predictions(source):
    from scipy import sparse

    rows = read(source)
    values = sparse.csr_array(rows.iloc[:, 4:].to_numpy(float)).log1p()
    lengths = rows.groupby("id").size().to_numpy()
    projection, hmm = fit_hmm(values, rows["label"].fillna(-1).to_numpy(int), lengths)
    found = hmm.predict_proba(projection.transform(values), lengths)
    return rows[["id", "period"]].assign(probability=found[:, 1])


def phenotype(source, out):
    found = predictions(source)
    found.to_csv(out / "predictions.csv")
    figures(out, [found["probability"]] * 4)


def review(source, out):
    predictions(source).groupby("id")["probability"].max().sample(10).to_csv(out / "review.csv")


if __name__ == "__main__":
    jobs, sources = sys.argv[1].split(","), sys.argv[3:]
    for job, source in zip(jobs, sources, strict=True):
        globals()[job](source, Path(sys.argv[2]))
