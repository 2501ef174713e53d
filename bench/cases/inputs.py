"""Random inputs of awkward shapes. Each form of one is made when a case first asks for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

import decursus as dc

K = 4
WINDOW = 400


@dataclass(frozen=True)
class EventShape:
    name: str
    patients: int
    length: int
    types: int
    few: int
    """The patients in a distance matrix, whose pairs grow in step with the cohort."""
    days: int = 365

    def draw(self, seed, scale, folder):
        patients, few = max(int(self.patients * scale), 10), max(int(self.few * scale**0.5), 5)
        return EventData(replace(self, patients=patients, few=min(few, patients)), seed, folder)


@dataclass(frozen=True)
class PeriodShape:
    name: str
    patients: int
    length: int
    features: int
    distribution: str = "lognormal"

    def draw(self, seed, scale, folder):
        return PeriodData(replace(self, patients=max(int(self.patients * scale), 20)), seed, folder)


EVENTS = SMALL, SHORT, LONG, TYPES, TIES = (
    EventShape("small", 300, 12, 10, few=300),
    EventShape("short", 60_000, 5, 10, few=1500),
    EventShape("long", 24, 1500, 20, few=8),
    EventShape("types", 5_000, 30, 600, few=400),
    EventShape("ties", 5_000, 40, 25, few=400, days=4),
)
PERIODS = FEW_PERIODS, SHORT_PERIODS, LONG_PERIODS, WIDE_PERIODS = (
    PeriodShape("small", 300, 15, 30),
    PeriodShape("short", 20_000, 4, 30),
    PeriodShape("long", 40, 2000, 20),
    PeriodShape("wide", 1_500, 15, 1000, "sparse"),
)


class Data:
    def __init__(self, shape, seed, folder):
        self.shape, self.seed, self.folder = shape, seed, folder
        self.out, self._written = folder / "out", set()

    def rng(self, purpose):
        """Return draws that do not depend on which cases were chosen."""
        return np.random.default_rng([self.seed, *f"{self.shape.name} {purpose}".encode()])

    def file(self, name):
        """Return a path such as "raw.csv", which holds the attribute of that name."""
        path = self.folder / name
        if name not in self._written:
            value = getattr(self, path.stem)
            if path.suffix == ".decursus":
                value.save(path)
            elif path.suffix == ".dta":
                value.to_stata(path, write_index=False, version=118)
            else:
                kind = path.suffix[1:].replace("xlsx", "excel")
                getattr(value, f"to_{kind}")(path, index=value.index.name is not None)
            self._written.add(name)
        return path


class EventData(Data):
    @cached_property
    def raw(self):
        """Dated rows in random order. After "index", patients follow one of K plans, with noise."""
        rng, (_, patients, length, types, _, days) = self.rng("events"), vars(self.shape).values()
        frequencies = 1 / np.arange(1, types + 1) / (1 / np.arange(1, types + 1)).sum()
        plan = rng.integers(K, size=patients)
        codes = rng.choice(types, (K, length), p=frequencies)[plan]
        due = rng.uniform(0, days, (K, length))[plan] + rng.normal(0, days / 50, codes.shape)
        stray, kept = rng.random(codes.shape) < 0.25, rng.random(codes.shape) < 0.85
        codes[stray] = rng.choice(types, stray.sum(), p=frequencies)
        due[stray] = rng.uniform(0, days, stray.sum())
        codes[:, 0], due[:, 0], kept[:, 0] = types, 0, True
        day = (due.clip(0).round() + rng.integers(2000, size=(patients, 1))).astype("m8[D]")
        names = np.array([*(f"code {code}" for code in range(types)), "index"], dtype=object)
        rows = {
            "id": np.nonzero(kept)[0] + 1,
            "time": (np.datetime64("2015-01-01") + day[kept]).astype("M8[ns]"),
            "event": names[codes[kept]],
        }
        return pd.DataFrame(rows).sample(frac=1, random_state=rng, ignore_index=True)

    @cached_property
    def events(self):
        return dc.read_events(self.raw)

    @cached_property
    def raw_spells(self):
        days = self.rng("spells").integers(1, 90, len(self.raw)).astype("m8[D]")
        return self.raw.assign(end=self.raw["time"] + days)

    @cached_property
    def spells(self):
        return dc.read_events(self.raw_spells)

    @cached_property
    def raw_values(self):
        return self.raw.assign(value=self.rng("values").normal(100, 15, len(self.raw)).round(1))

    @cached_property
    def values(self):
        return dc.read_events(self.raw_values)

    @cached_property
    def states(self):
        """A column for each of twelve months."""
        changes = self.rng("states").random((len(self.events), 12)) < 0.2
        names = np.array(["home", "ward", "intensive care"])[changes.cumsum(axis=1) % 3]
        return pd.DataFrame(names, self.events.ids, [f"m{month}" for month in range(1, 13)])

    @cached_property
    def milestones(self):
        """A column of first dates for each type."""
        firsts = self.raw.groupby(["id", "event"])["time"].min().unstack()
        return firsts.add_suffix("_date")

    @cached_property
    def meds(self):
        names = {"id": "subject_id", "event": "code", "value": "numeric_value"}
        return self.raw_values.rename(columns=names)

    @cached_property
    def cohort(self):
        return self.events.around("index", after=WINDOW)

    @cached_property
    def frame(self):
        """The events as pandas holds them best: sorted, with numbers and categories."""
        return self.events.to_frame()

    @cached_property
    def some_types(self):
        return list(self.events.types[1::3])

    @cached_property
    def groups(self):
        pairs = [(name, f"group {at % 5}") for at, name in enumerate(self.events.types)]
        return pd.DataFrame(pairs, columns=["code", "group"])

    @cached_property
    def ends(self):
        days = self.rng("ends").integers(2 * WINDOW, size=len(self.events)).astype("m8[D]")
        return pd.Series(self.events.origins + days, self.events.ids, name="time")

    @cached_property
    def observed(self):
        return pd.DataFrame({"start": self.events.origins, "end": self.ends})

    @cached_property
    def hierarchy(self):
        return self.groups.rename(columns={"group": "parent"})

    @cached_property
    def onsets(self):
        """A table of labels: half of the reviewed patients have an onset."""
        reviewed = self.events.origins[:100] + np.timedelta64(self.shape.days // 2, "D")
        onsets = pd.Series(reviewed, self.events.ids[:100], name="onset")
        return onsets.where(np.arange(len(onsets)) % 2 == 0).reset_index()

    @cached_property
    def people(self):
        rng, n = self.rng("people"), len(self.events)
        columns = {
            "age": rng.normal(65, 10, n).round(1),
            "sex": rng.choice(["F", "M"], n),
            "site": rng.choice([f"site {number}" for number in range(12)], n),
        }
        return pd.DataFrame(columns, self.events.ids)

    @cached_property
    def outcomes(self):
        rng, n = self.rng("outcomes"), len(self.events)
        days = WINDOW + rng.exponential(900, n).round() + 1
        return pd.DataFrame({"time": days, "event": rng.random(n) < 0.6}, self.events.ids)

    @cached_property
    def weights(self):
        return self.rng("weights").lognormal(0, 0.5, len(self.events))

    @cached_property
    def few(self):
        return self.cohort.take(range(self.shape.few))

    @cached_property
    def fewer(self):
        """As many patients as tslearn can afford."""
        return self.cohort.take(range(max(self.shape.few // 5, K + 1)))

    @cached_property
    def pair(self):
        return list(self.cohort[0]), list(self.cohort[1])

    @cached_property
    def metric(self):
        return dc.DropDTW().scaled_to(self.cohort)

    @cached_property
    def model(self):
        return dc.PathwayClustering(K, n_jobs=1).fit(self.cohort)

    @cached_property
    def tree(self):
        return dc.PathwayClustering(method="ward", max_clusters=K, n_jobs=1).fit(self.few)

    @cached_property
    def labelled(self):
        """`frame` with each event's cluster."""
        return self.frame.assign(cluster=self.model.labels_.repeat(self.events.lengths))

    @cached_property
    def contrasts(self):
        return dc.distinguishing_events(self.cohort, self.model.labels_)

    @cached_property
    def survival(self):
        time, event = self.outcomes["time"], self.outcomes["event"]
        return dc.survival_by_cluster(self.cohort, self.model.labels_, time, event)


class PeriodData(Data):
    def simulate(self):
        _, patients, length, features, distribution = vars(self.shape).values()
        settings = {"mean_periods": length, "n_features": features, "distribution": distribution}
        labelled = min(100, patients // 2)
        return dc.simulate_phenotypes(
            patients, n_labelled=labelled, random_state=self.seed, **settings
        )

    @cached_property
    def simulated(self):
        return self.simulate()

    @cached_property
    def periods(self):
        return self.simulated.periods

    @cached_property
    def frame(self):
        return self.periods.to_frame()

    @cached_property
    def embeddings(self):
        return self.simulated.embeddings

    @cached_property
    def model(self):
        return dc.SAMGEP(n_jobs=1).fit(self.periods)

    @cached_property
    def unfinished(self):
        return dc.SAMGEP(complete_records=False, n_jobs=1).fit(self.periods)

    @cached_property
    def measured_frame(self):
        """Twenty tests, each done in half of the periods. In a case, three go high or low."""
        rng, rows = self.rng("measurements"), self.frame[["id", "period", "label"]]
        values = rng.normal(100, 10, (len(rows), 20))
        values[:, :3] += self.simulated.truth[:, None] * rng.choice([-25, 25], (len(rows), 3))
        values[rng.random(values.shape) < 0.5] = np.nan
        return rows.join(pd.DataFrame(values.round(1)).add_prefix("test "))

    @cached_property
    def measured(self):
        return dc.read_periods(self.measured_frame)

    @cached_property
    def measured_model(self):
        return dc.SAMGEP(cv=0, n_jobs=1).fit(self.measured)

    @cached_property
    def predictions(self):
        return self.model.predict(self.periods)

    @cached_property
    def curves(self):
        return self.model.corrected_curves(self.periods)

    @cached_property
    def events(self):
        """An event for each code of each period."""
        cells, rows = self.periods.values.tocoo(), self.frame
        names = pd.Categorical.from_codes(cells.col, list(self.periods.features))
        columns = {"id": rows["id"].array[cells.row], "time": rows["period"].array[cells.row]}
        return dc.read_events(pd.DataFrame(columns | {"event": names}))
