"""What a study adds to dated events: spells, hierarchies, observed time, outcomes and values."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pyreadstat
import rdata
from lifelines import CoxPHFitter

import decursus as dc
from cases import table
from cases.events import around, resorted, tidy, with_means
from cases.inputs import SHORT, SMALL, TYPES, WINDOW, K
from decursus.datasets.omop import simulate_cdm

COMMONEST, WASHOUT = "code 0", 30


@cache
def database(d):
    with closing(sqlite3.connect(path := d.folder / "raw.db")) as connection:
        d.raw.to_sql("events", connection, index=False)
    return f"sqlite:///{path}"


@cache
def written(d, suffix):
    path = d.folder / f"raw.{suffix}"
    if suffix == "rds":
        rdata.write_rds(path, d.frame.astype({"id": np.int32}))
    else:
        {"sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}[suffix](d.raw, path)
    return path


@cache
def cdm(d):
    (folder := d.folder / "cdm").mkdir()
    for name, rows in simulate_cdm(len(d.events) // 4, d.seed).items():
        rows.to_parquet(folder / f"{name}.parquet")
    return folder


def omop(d):
    """The default tables with their concepts' names, and everybody's observed time."""
    starts = {"visit_occurrence": "visit", "condition_occurrence": "condition"}
    parts = []
    for name, kind in (starts | {"drug_exposure": "drug"}).items():
        start = f"{name.removesuffix('_occurrence')}_start_date"
        columns = {"person_id": "id", start: "time", f"{kind}_concept_id": "event"}
        rows = pd.read_parquet(cdm(d) / f"{name}.parquet", columns=list(columns))
        parts.append(rows.rename(columns=columns))
    rows = pd.concat(parts, ignore_index=True)
    names = pd.read_parquet(cdm(d) / "concept.parquet").set_index("concept_id")["concept_name"]
    people = [pd.read_parquet(cdm(d) / f"{x}.parquet") for x in ("person", "observation_period")]
    return tidy(rows.assign(event=rows["event"].map(names))), people


def with_ends(rows):
    return tidy(rows.assign(length=(pd.to_datetime(rows["end"]) - pd.to_datetime(rows["time"]))))


def spells_of_states(wide):
    rows = wide.set_index("id").stack().reset_index(name="event")
    return rows[(rows["event"] != rows["event"].shift()) | (rows["id"].diff() != 0)]


case = table((SMALL, SHORT), "pandas", most=2)
case(
    "read_events (spells)",
    lambda d: dc.read_events(d.file("raw_spells.csv")),
    lambda d: with_ends(pd.read_csv(d.file("raw_spells.csv"))),
)
case(
    "read_events (values)",
    lambda d: dc.read_events(d.file("raw_values.csv")),
    lambda d: tidy(pd.read_csv(d.file("raw_values.csv"))),
)
case(
    "read_events (SQLite)",
    lambda d: dc.read_events(database(d), table="events"),
    lambda d: tidy(pd.read_sql("SELECT * FROM events", database(d))),
)
case(
    "read_events (MEDS)",
    lambda d: dc.read_events(d.file("meds.parquet")),
    lambda d: tidy(pd.read_parquet(d.file("meds.parquet")).set_axis(d.raw_values.columns, axis=1)),
)
case(
    "read_events (Stata)",
    lambda d: dc.read_events(d.file("raw.dta")),
    lambda d: tidy(pyreadstat.read_dta(d.file("raw.dta"))[0]),
    against="pyreadstat and pandas",
)
case(
    "read_events (SPSS)",
    lambda d: dc.read_events(written(d, "sav")),
    lambda d: tidy(pyreadstat.read_sav(written(d, "sav"))[0]),
    against="pyreadstat and pandas",
)
case(
    "read_events (SAS)",
    lambda d: dc.read_events(written(d, "xpt")),
    lambda d: tidy(pyreadstat.read_xport(written(d, "xpt"))[0]),
    against="pyreadstat and pandas",
)
case(
    "read_events (R)",
    lambda d: dc.read_events(written(d, "rds")),
    lambda d: rdata.read_rds(written(d, "rds")).sort_values(["id", "time"]),
    on=(SMALL,),
    against="rdata and pandas",
)
case(
    "read_events (Excel)",
    lambda d: dc.read_events(d.file("raw.xlsx")),
    lambda d: tidy(pd.read_excel(d.file("raw.xlsx"), engine="calamine")),
    on=(SMALL,),
)
# The baselines are told the layout. To find it, a header is searched for each table or month.
for shape, most in ((SMALL, 4), (SHORT, 2)):
    case = table((shape,), "pandas", most)
    case("read_events (OMOP)", lambda d: dc.read_events(cdm(d)), omop)
    case(
        "read_events (states)",
        lambda d: dc.read_events(d.file("states.csv"), event="m*"),
        lambda d: spells_of_states(pd.read_csv(d.file("states.csv"))),
    )
    case(
        "read_events (milestones)",
        lambda d: dc.read_events(d.file("milestones.csv"), time="*_date"),
        lambda d: tidy(
            pd.read_csv(d.file("milestones.csv")).melt("id", None, "event", "time").dropna()
        ),
    )


def clipped(rows):
    start = rows["id"].map(rows[rows["event"] == "index"].groupby("id")["time"].min())
    rows = rows.assign(time=rows["time"] - start, end=(rows["end"] - start).clip(upper=WINDOW))
    return rows[rows["time"] <= WINDOW]


def new_users(d):
    limits = d.observed.sub(d.events.origins, axis=0) / pd.Timedelta(days=1)
    rows = d.frame.join(limits, on="id")
    rows = rows[rows["time"].between(rows["start"], rows["end"])]
    index = rows[rows["event"] == COMMONEST]
    free = index["time"] - index.groupby("id")["time"].shift().fillna(index["start"])
    start = index[free >= WASHOUT].groupby("id")["time"].min()
    rows = rows.assign(time=rows["time"] - rows["id"].map(start))
    return rows[rows["time"] <= WINDOW]


def rolled_up(d):
    parents = d.hierarchy.set_index("code")["parent"]
    return resorted(d.frame.assign(event=d.frame["event"].map(parents).astype("category")))


step = table((SMALL, SHORT, TYPES), "pandas, with mean times", most=2)
step(
    "Events.around (spells)",
    lambda d: d.spells.around("index", after=WINDOW),
    lambda d: with_means(clipped(d.spells.to_frame())),
)
step(
    "Events.around (observed time)",
    lambda d: d.events.around(COMMONEST, after=WINDOW, observed=d.observed, washout=WASHOUT),
    lambda d: with_means(new_users(d)),
)
step(
    "Events.around (where)",
    lambda d: d.events.around("index", after=WINDOW, where="age>=60", covariates=d.people),
    lambda d: with_means(around(d.frame[d.frame["id"].isin(d.people.query("age >= 60").index)])),
)
step(
    "Events.around (hierarchy)",
    lambda d: d.events.around(hierarchy=d.hierarchy, level=1),
    rolled_up,
)


def covered(rows):
    first, last = rows["time"] // 30, (rows["end"] - 1) // 30
    rows = rows.assign(time=first).loc[rows.index.repeat(last - first + 1)]
    period = rows["time"] + rows.groupby(level=0).cumcount()
    return rows.groupby(["id", period, "event"], observed=True).size()


def summarised(rows):
    cells = rows.groupby(["id", rows["time"] // 30, "event"], observed=True)["value"]
    return cells.agg(["size", "last", "min", "max"])


case = table((SMALL, SHORT, TYPES), "pandas", most=2)
case(
    "make_periods (spells)",
    lambda d: dc.make_periods(d.spells, 30),
    lambda d: covered(d.spells.to_frame()),
)
case(
    "make_periods (values)",
    lambda d: dc.make_periods(d.values, 30),
    lambda d: summarised(d.values.to_frame()),
    most=3,  # The baseline leaves a long table: no empty periods, and no matrix of features.
)


def causes(d):
    return d.outcomes["event"] * (1 + np.arange(len(d.outcomes)) % 2)


def cox_by_cause(d):
    data = d.people[["age", "sex"]].assign(cluster=d.model.labels_, time=d.outcomes["time"])
    data = pd.get_dummies(data, columns=["sex", "cluster"], drop_first=True)
    return [CoxPHFitter().fit(data.assign(had=causes(d) == c), "time", "had") for c in (1, 2)]


table((SMALL, SHORT), "lifelines' Cox models alone", most=1)(
    "survival_by_cluster (competing and adjusted)",
    lambda d: dc.survival_by_cluster(
        d.cohort, d.model.labels_, d.outcomes["time"], causes(d), adjust=d.people[["age", "sex"]]
    ),
    cox_by_cause,
)


def fit(cohort, **more):
    return dc.PathwayClustering(K, n_jobs=1).fit(cohort, **more)


@cache
def lines(d):
    return d.spells.eras(30)


case = table((SMALL, TYPES), "the same on plain events", most=2)
case("PathwayClustering.fit (spells)", lambda d: fit(d.spells), lambda d: fit(d.events))
case(
    "PathwayClustering.fit (lines)",
    lambda d: fit(lines(d)),
    lambda d: fit(d.events),
    on=(SMALL, SHORT),
)
case(
    "PathwayClustering.fit (weighted)",
    lambda d: fit(d.events, sample_weight=d.weights),
    lambda d: fit(d.events),
    most=1.5,
)
