"""Reading, cohort steps and model files, against the lines of pandas that a user would write."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd

import decursus as dc
from cases import table
from cases.inputs import EVENTS, SHORT, SMALL, TYPES, WINDOW


def tidy(raw):
    rows = raw.assign(time=pd.to_datetime(raw["time"]), event=raw["event"].astype("category"))
    rows = rows.sort_values(["id", "time", "event"])
    return rows.assign(time=(rows["time"] - rows.groupby("id")["time"].transform("min")).dt.days)


def around(rows):
    start = rows[rows["event"] == "index"].groupby("id")["time"].min()
    rows = rows.assign(time=rows["time"] - rows["id"].map(start))
    return rows[rows["time"] <= WINDOW]


def until(d):
    last = (d.ends - d.events.origins).dt.days
    return d.frame[d.frame["time"] <= d.frame["id"].map(last)]


def drop_rare(rows):
    patients = rows.groupby("event", observed=True)["id"].nunique()
    return rows[rows["event"].isin(patients.index[patients >= 5])]


def collapse(rows):
    return rows[(rows["event"] != rows["event"].shift()) | (rows["id"].diff() != 0)]


def resorted(rows):
    order = rows.groupby("event", observed=True)["time"].mean().sort_values().index
    rows = rows.assign(event=rows["event"].cat.set_categories(list(order)))
    return rows.sort_values(["id", "time", "event"])


def counted(rows):
    return rows.groupby(["id", rows["time"] // 30, "event"], observed=True).size()


def labelled_counts(d):
    rows = counted(d.frame).reset_index()
    onsets = d.onsets.set_index("id")["onset"] - pd.Series(d.events.origins, d.events.ids)
    return rows.assign(label=rows["time"] >= rows["id"].map(onsets.dt.days // 30))


def from_lists(lists):
    rows = [(at, event, time) for at, events in enumerate(lists) for event, time in events]
    return pd.DataFrame(rows, columns=["id", "event", "time"]).sort_values(["id", "time"])


def from_rows(d):
    e = d.events
    patients = np.arange(len(e)).repeat(e.lengths)
    return dc.Events.from_rows(e.ids, patients[::-1], e.codes[::-1], e.times[::-1], e.types)


def drawn_rows(d):
    rng, size = d.rng("rows"), 13 * len(d.events)
    ids, codes = rng.integers(len(d.events), size=size), rng.integers(10, size=size)
    rows = pd.DataFrame({"id": ids, "time": rng.normal(size=size).round(2), "event": codes})
    return rows.sort_values(["id", "time"])


def joined_refills(rows):
    """The first step of eras, and the easy one."""
    by_drug = rows.groupby(["id", "event"], observed=True)
    era = (rows["time"] - by_drug["end"].shift() > 30).groupby(by_drug.ngroup()).cumsum()
    return rows.groupby(["id", "event", era], observed=True)["time"].agg(["min", "max"])


def halves(events):
    return np.array_split(np.arange(len(events)), 2)


case = table(EVENTS, "pandas", most=2)
case(
    "read_events (CSV)",
    lambda d: dc.read_events(d.file("raw.csv")),
    lambda d: tidy(pd.read_csv(d.file("raw.csv"))),
)
case(
    "read_events (Parquet)",
    lambda d: dc.read_events(d.file("raw.parquet")),
    lambda d: tidy(pd.read_parquet(d.file("raw.parquet"))),
)
case("read_events (frame)", lambda d: dc.read_events(d.raw), lambda d: tidy(d.raw))
case("Events.from_rows", from_rows, lambda d: resorted(d.frame[::-1]))
case(
    "Events.eras",
    lambda d: d.spells.eras(30).lines(),
    lambda d: joined_refills(d.spells.to_frame()),
    on=(SMALL, SHORT),
    also=("Events.lines",),
)
case("Events.drop_rare", lambda d: d.events.drop_rare(5), lambda d: drop_rare(d.frame))
case("Events.ranked", lambda d: d.events.ranked(), lambda d: resorted(d.frame))
case(
    "Events.with_types",
    lambda d: d.events.with_types(d.events.types[::-1]),
    lambda d: resorted(d.frame),
)
case(
    "Events.group",
    lambda d: d.events.group(dict(d.groups.to_numpy())),
    lambda d: resorted(
        d.frame.assign(event=d.frame["event"].map(dict(d.groups.to_numpy())).astype("category"))
    ),
)
case(
    "Events.take",
    lambda d: d.events.take(halves(d.events)[1]),
    lambda d: d.frame[d.frame["id"].isin(halves(d.events)[1])],
)
case(
    "Events.concat",
    lambda d: dc.Events.concat([d.events.take(half) for half in halves(d.events)]),
    lambda d: resorted(pd.concat([d.frame[d.frame["id"].isin(h)] for h in halves(d.events)])),
)
case("make_periods", lambda d: dc.make_periods(d.events, 30, d.onsets), labelled_counts)
case(
    "read_like",
    lambda d: dc.read_like(d.model, d.file("raw.csv")),
    lambda d: around(tidy(pd.read_csv(d.file("raw.csv")))),
    on=(SMALL, TYPES),
)
case(
    "Events.from_sequences",
    lambda d: dc.Events.from_sequences([d.pair[0]] * len(d.events)),
    lambda d: from_lists([d.pair[0]] * len(d.events)),
)

# A step also works out the order of ties again, which takes each type's mean time.
step = table(EVENTS, "pandas, with mean times", most=2)


def with_means(rows):
    return rows.groupby("event", observed=True)["time"].mean()


step(
    "Events.around",
    lambda d: d.events.around("index", after=WINDOW),
    lambda d: with_means(around(d.frame)),
)
step(
    "apply_rules",
    lambda d: dc.apply_rules(d.events, d.cohort.rules),
    lambda d: with_means(around(d.frame)),
)
step(
    "Events.until",
    lambda d: d.events.until(d.ends),
    lambda d: with_means(until(d)),
    most=3,  # The baseline only filters, and keeps no account of each patient's observed time.
)
step(
    "Events.keep",
    lambda d: d.events.keep(d.some_types),
    lambda d: with_means(d.frame[d.frame["event"].isin(d.some_types)]),
)
step(
    "Events.drop",
    lambda d: d.events.drop(d.some_types),
    lambda d: with_means(d.frame[~d.frame["event"].isin(d.some_types)]),
)
step(
    "Events.first_only",
    lambda d: d.events.first_only(d.some_types),
    lambda d: with_means(
        d.frame[~(d.frame["event"].isin(d.some_types) & d.frame.duplicated(["id", "event"]))]
    ),
)
step(
    "Events.collapse_repeats",
    lambda d: d.events.collapse_repeats(),
    lambda d: with_means(collapse(d.frame)),
)

case = table((SMALL, SHORT), "pandas", most=2)
case("simulate_pathways", lambda d: dc.simulate_pathways(len(d.events)), drawn_rows)
case(
    "Events.to_frame",
    lambda d: d.events.to_frame(),
    lambda d: pd.DataFrame({name: column.array for name, column in d.frame.items()}),
    most=4,  # The baseline only copies the finished columns.
)
case(
    "Events.to_times",
    lambda d: d.events.to_times(np.arange(len(d.events)), d.ends),
    lambda d: (d.ends - d.events.origins) / pd.Timedelta(days=1),
)
case(
    "Events.to_dates",
    lambda d: d.events.to_dates(np.arange(len(d.events)), d.weights),
    lambda d: d.events.origins + pd.to_timedelta(d.weights, "D"),
)
case(
    "line_up",
    lambda d: dc.line_up(d.people[::-1], d.events.ids),
    lambda d: d.people[::-1].reindex(d.events.ids),
)


def side_table(name, file, on, most, **options):
    """pandas guesses each column's type. Ours finds the header, then checks every spelling."""
    table(on, "pandas.read_csv", most)(
        name,
        lambda d: getattr(dc, name)(d.file(file)),
        lambda d: pd.read_csv(d.file(file), **options),
    )


# A tiny table costs a fixed millisecond for its header and one for each column's patterns, where
# pandas takes a third of one in all.
BY_ID = {"dtype": {"id": str}, "index_col": "id"}
for on, most, most_of_mixed in (((SMALL,), 12, 20), ((SHORT,), 4, 4)):
    side_table("read_covariates", "people.csv", on, most_of_mixed, **BY_ID)
    side_table("read_dates", "ends.csv", on, most, **BY_ID, parse_dates=["time"])
    side_table("read_observed", "observed.csv", on, most, **BY_ID, parse_dates=["start", "end"])
side_table("read_labels", "onsets.csv", (SMALL,), 12, parse_dates=["onset"])
side_table("read_hierarchy", "hierarchy.csv", (SMALL, TYPES), 6, dtype=str)
side_table("read_groups", "groups.csv", (SMALL, TYPES), 6, dtype=str)


def pickled(d):
    """What a model file holds, written and read with no checks and no compression."""
    held = replace(d.model.model_), d.model.pathways_, d.model.clusters_
    (d.folder / "model.pickle").write_bytes(pickle.dumps(held))
    return pickle.loads((d.folder / "model.pickle").read_bytes())


# The file is JSON, compressed, synced and checked field by field.
table((SMALL, TYPES), "pickle", most=20)(
    "save (then load)",
    lambda d: dc.save(d.model, d.file("model.decursus")) or dc.load(d.file("model.decursus")),
    pickled,
    also=("load", "PathwayClustering.save"),
)
