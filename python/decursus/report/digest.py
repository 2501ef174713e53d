"""What may be shown of a clustering. Every pathway plot and table draws on this alone."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints, owners
from decursus._privacy import SMALLEST_SHOWN, rounded_share
from decursus._stats import grouped_medians
from decursus._wording import and_list, duration_in_words
from decursus.data.eras import ENDINGS, era_rule, how_lines_end
from decursus.data.events import Events
from decursus.errors import InputError
from decursus.pathways.clustering import PathwayClustering
from decursus.pathways.code_families import in_families
from decursus.pathways.compare.contrasts import contrasts_in_words, disclosable_contrasts
from decursus.pathways.event_counts import bundled, event_shares, find_bundles
from decursus.pathways.sequences import Sequences
from decursus.pathways.summary import disclosable_steps
from decursus.pathways.wording import pathway_in_words
from decursus.report.names import group_names
from decursus.report.style import COLOURS, VARIOUS, Palette, TimeAxis

# Plots draw on about this many events, so a cohort of any size takes the same time and memory.
EVENTS_DRAWN = 600_000
_FEWEST_DRAWN, _BUNDLED_ON = 300, 10_000
_UNITS = ("seconds", "minutes", "hours", "days", "weeks", "months", "years")
# The share of patients with an event that makes it everyone's, and the share that names them.
_UNIVERSAL, _MOST = 0.95, 0.8


class Digest:
    """A fitted model and its cohort, without the clusters, steps and types of 1 to 4 patients.

    Codes that come together are one bundle here. `names` and `unit` are `pathway_report`'s.
    """

    def __init__(
        self,
        model: PathwayClustering,
        cohort: Events,
        names: Mapping[int, str] | None = None,
        unit: str | None = None,
    ) -> None:
        if not hasattr(model, "assignments_"):
            raise InputError("Fit the model first: plots and reports need its patients' clusters.")
        if not isinstance(cohort, Events):
            cohort = Events.from_sequences(cohort)
        if not model.assignments_.index.equals(cohort.ids):
            raise InputError("This is not the cohort that the model was fitted to. Give that one.")
        cohort = in_families(cohort, model.code_families_)
        self.model, self.cohort, self.unit = model, cohort, checked_unit(cohort, unit)
        self.given_names = checked_names(names)
        for cluster in self.given_names:
            self.having(cluster)
        labels = model.labels_ * (model.sample_weight_ > 0)
        shown = model.clusters_[
            np.bincount(labels, minlength=model.n_clusters_ + 1)[1:] >= SMALLEST_SHOWN
        ]
        # Shares of the whole cohort would give away the size of the hidden clusters.
        self.clusters = shown.assign(share=shown["share"] / shown["share"].sum())
        self.sizes: dict[int, int] = dict(zip(shown.index, shown["patients"], strict=True))
        # The patients drawn: all of the shown clusters or, of a large cohort, an even sample.
        drawn, lengths = np.zeros(len(cohort)), cohort.lengths
        for cluster in self.sizes:
            every = np.flatnonzero(labels == cluster)
            affordable = EVENTS_DRAWN / len(self.sizes) / max(lengths[every].mean(), 1)
            some = spaced(every, max(int(affordable), _FEWEST_DRAWN))
            drawn[some] = len(every) / len(some)
        self.sampled, self.drawn = bool((drawn > 1).any()), np.flatnonzero(drawn)
        self.labels: Ints = labels[self.drawn]
        self.weights: Floats = (model.sample_weight_ * drawn)[self.drawn]

    def having(self, cluster: int) -> "Digest":
        """Return the digest, or refuse a number that is not a cluster's."""
        if cluster not in self.model.clusters_.index:
            count = len(self.model.clusters_)
            raise InputError(f"There is no cluster {cluster!r}. Give one from 1 to {count}.")
        return self

    @cached_property
    def bundles(self) -> dict[str, str]:
        """The bundle of each code that is in one."""
        some = spaced(np.arange(len(self.drawn)), _BUNDLED_ON)
        return find_bundles(self.cohort.take(self.drawn[some]), self.labels[some])

    @cached_property
    def events(self) -> Events:
        """The events of the patients drawn, in bundles."""
        return bundled(self.cohort.take(self.drawn), self.bundles)

    @cached_property
    def durations(self) -> Floats:
        """How long each of the `events` lasts: 0 for a point."""
        return Sequences.of(self.events).lasting

    @property
    def has_states(self) -> bool:
        """Whether spells are common enough to show the time spent in each."""
        return bool(np.count_nonzero(self.durations) > len(self.durations) / 4)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """`event_shares` of the patients drawn. Only these types may be named."""
        if not self.sizes:
            return pd.DataFrame(columns=["event", "cluster", "patients", "of", "share"])
        return event_shares(self.events, self.labels, sample_weight=self.weights)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """What sets each cluster apart from all the others."""
        return disclosable_contrasts(self.events, self.labels, self.weights, self.unit)

    def contrasts_among(self, labels: Any, groups: list[Any]) -> pd.DataFrame:
        """Return the contrasts between some groups, given each drawn patient's."""
        if labels is self.labels and len(groups) == len(self.sizes):
            return self.contrasts
        own = np.isin(labels, groups)
        return disclosable_contrasts(
            self.events.take(own), labels[own], self.weights[own], self.unit
        )

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """The phrases that name each cluster."""
        if len(self.sizes) == 1:
            fixed = dict.fromkeys(
                self.sizes,
                "the whole cohort" if len(self.model.clusters_) == 1 else "most patients",
            )
        else:
            fixed = self._bare_clusters()
        among = partial(self.contrasts_among, self.labels)
        # What most of a cluster have and others lack, for a name that would only say what it lacks.
        most = self.shares[self.shares["share"] >= _MOST]
        most = most[most.groupby("event")["share"].transform("size") < len(self.sizes)]
        has = dict(most.drop_duplicates("cluster", keep="last")[["cluster", "event"]].to_numpy())
        names = group_names(list(self.sizes), among, fixed | self.given_names, has)
        if not self.cohort.history.has("eras"):
            return names
        # Beside "with A+B", "with A" would seem to include it.
        drugs = {drug for line in self.events.types if "+" in line for drug in line.split("+")}
        alone = {f"with {drug}": f"with {drug} alone" for drug in drugs}
        return {group: [alone.get(each, each) for each in own] for group, own in names.items()}

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The rows of `subgroups_` of the clusters that are split, with a `name` and `words`.

        Both tell a subgroup from the others of its cluster.
        """
        table: Any = self.model.subgroups_
        labels = self.model.assignments_["subgroup"].iloc[self.drawn].to_numpy(dtype=str)
        drawn = pd.Series(labels).value_counts().reindex(table.index, fill_value=0)
        # With one hidden, the others would give away its size.
        enough = drawn.groupby(table["cluster"]).transform("min") >= SMALLEST_SHOWN
        shown = table[enough & table["cluster"].duplicated(keep=False)]
        among = cache(lambda groups: self.contrasts_among(labels, list(groups)))
        names: dict[str, list[str]] = {}
        words: dict[Any, str] = {}
        for _, own in shown.groupby("cluster"):
            names |= group_names(list(own.index), lambda groups: among(tuple(groups)), {}, {})
            words |= contrasts_in_words(_rounded(among(tuple(own.index)))).to_dict()
        return shown.assign(
            share=shown["share"] / self.model.clusters_["share"][list(self.sizes)].sum(),
            name=[", ".join(names[each]) for each in shown.index],
            words=[words[each] for each in shown.index],
        )

    def _bare_clusters(self) -> dict[int, str]:
        """Name the cluster, if there is just one, whose patients have only what everyone has."""
        least = self.shares.groupby("event", sort=False)["share"].min()
        universal = list(least.index[least >= _UNIVERSAL])
        others = owners(self.events.offsets)[
            ~np.isin(self.events.types, universal)[self.events.codes]
        ]
        bare = pd.Series(np.bincount(others, minlength=len(self.labels)) == 0).groupby(self.labels)
        found = [int(cluster) for cluster in self.sizes if bare.mean()[cluster] >= _MOST]
        name = f"only {and_list(universal)}" if universal else "no events"
        return {found[0]: name} if len(found) == 1 and len(universal) < 3 else {}

    def title(self, cluster: Any) -> str:
        """Return a cluster's number and name."""
        return f"{cluster}: {', '.join(self.names[cluster])}"

    @cached_property
    def mixtures(self) -> pd.DataFrame:
        """The rows of `pathways_` that may be shown, with `cluster` a column.

        A bundle has the steps of its code that has most. `leading` marks a step's commonest type.
        """
        table = disclosable_steps(self.model.pathways_).reset_index()
        table = table[table["cluster"].isin(list(self.sizes))]
        table = table.assign(
            leading=~table.duplicated(["cluster", "step"]),
            duration=table.get("duration", 0.0),
            code=table["event"],
            event=table["event"].map(lambda name: self.bundles.get(name, name)),
        )
        steps = table[table["leading"]]
        support = steps.groupby(["cluster", "code"])["support"].transform("sum")
        best = support.groupby([steps["cluster"], steps["event"]]).transform("idxmax")
        kept = steps[steps["code"].to_numpy() == steps["code"][best].to_numpy()]
        return table.merge(kept[["cluster", "step"]])

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row for each step that is shown, under the type that most of its patients have."""
        table = self.mixtures
        alike = table.groupby(["cluster", "step", "event"])[["probability", "patients"]].transform(
            "sum"
        )
        everyone = table.groupby(["cluster", "step"])["patients"].transform("sum")
        typical = alike["probability"] >= 0.5
        table = table.assign(
            event=table["event"].where(typical, VARIOUS),
            support=table["support"] * alike["probability"].where(typical, 1),
            patients=alike["patients"].where(typical, everyone),
        )[table["leading"]]
        return table.assign(ending=self._endings(table) if era_rule(self.events) else "")

    def _endings(self, steps: pd.DataFrame) -> list[str]:
        """Return how each step's line of treatment ends, where most of its patients agree."""
        events, patient = self.events, owners(self.events.offsets)
        endings, found = how_lines_end(events), []
        for cluster, name, time in steps[["cluster", "event", "time"]].to_numpy():
            own = np.equal(events.types, name)[events.codes] & (self.labels == cluster)[patient]
            rows = np.flatnonzero(own & (endings >= 0))
            rows = rows[np.argsort(np.abs(events.times[rows] - time), kind="stable")]
            rows = rows[np.unique(patient[rows], return_index=True)[1]]
            held = np.bincount(endings[rows], self.weights[patient[rows]], 1)
            enough = np.count_nonzero(endings[rows] == held.argmax()) >= SMALLEST_SHOWN
            found.append(ENDINGS[held.argmax()] * bool(enough and held.max() > held.sum() / 2))
        return found

    @cached_property
    def _reach(self) -> tuple[Floats, Floats]:
        """When each record that has any event begins and ends."""
        times, firsts = self.events.times, self.events.offsets[:-1][self.events.lengths > 0]
        return times[firsts], np.maximum.reduceat(times + self.durations, firsts)

    @cached_property
    def records(self) -> pd.DataFrame:
        """By cluster, the median `start`, `length` and `events` of the records that have any."""
        lengths, (starts, ends) = self.events.lengths, self._reach
        some, labels = lengths > 0, self.labels[lengths > 0]
        columns = {"start": starts, "length": ends - starts, "events": lengths[some]}
        count = self.model.n_clusters_ + 1
        medians = {
            name: grouped_medians(labels, count, values.astype(float), self.weights[some])
            for name, values in columns.items()
        }
        enough = np.bincount(labels, minlength=count) >= SMALLEST_SHOWN
        return pd.DataFrame(medians)[enough].reindex(list(self.sizes))

    @property
    def caution(self) -> str:
        """Words for clusters of whole records that last years in some, and far less in others."""
        short, long = self.records["length"].min(), self.records["length"].max()
        if self.unit != "days" or self.cohort.window[1] < np.inf or not long > max(3 * short, 365):
            return ""
        return (
            f"The median record lasts {duration_in_words(short, 'days')} in one cluster and "
            f"{duration_in_words(long, 'days')} in another, so the clusters may only tell how long "
            "patients were seen. To compare like with like, give an index event and a window "
            "(--index and --after)."
        )

    @cached_property
    def pathways(self) -> dict[int, str]:
        """Each cluster's steps in words, with their times where clusters share their events."""
        steps = {cluster: self.steps[self.steps["cluster"] == cluster] for cluster in self.sizes}
        words = {cluster: pathway_in_words(own, self.unit) for cluster, own in steps.items()}
        alike = pd.Series(words, dtype=object).duplicated(keep=False)
        # Or patients who begin in different states would seem to begin with nothing.
        late = self.steps.groupby("cluster")["time"].min().reindex(list(self.sizes))
        late = (late - self.records["start"] > self.records["length"] / 100) & self.has_states
        return {
            c: f"{VARIOUS} > " * bool(late[c])
            + pathway_in_words(own, self.unit, alike[c] or late[c])
            for c, own in steps.items()
        }

    @cached_property
    def palette(self) -> Palette:
        """Colours for all types or, among many, for those that most mark the averages."""
        types = self.events.types
        if len(types) > len(COLOURS):
            patients = self.shares.groupby("event", sort=False)["patients"].sum()
            # A type that stands in a short average says more than one among fifty.
            support = self.steps.groupby(["cluster", "event"])["support"].sum()
            marks = (support / support.groupby("cluster").transform("sum")).groupby("event").sum()
            ranks = pd.DataFrame({"marks": marks.reindex(patients.index), "patients": patients})
            chosen = ranks.sort_values(["marks", "patients"], ascending=False).index[: len(COLOURS)]
            types = tuple(name for name in types if name in chosen)
        return Palette(types, self.bundles)

    @cached_property
    def axis(self) -> TimeAxis:
        """One time axis for all the clusters."""
        starts, steps, (first, last) = self.events.times, self.steps, self._reach
        times = np.append(starts, (starts + self.durations)[self.durations > 0])
        # The axis ends where the fifth patient from either end does.
        first, last = np.sort(first)[:SMALLEST_SHOWN], np.sort(last)[-SMALLEST_SHOWN:]
        times = times[(times >= first.max(initial=-np.inf)) & (times <= last.min(initial=np.inf))]
        marks = [steps["time_q25"], steps["time_q75"], steps["time"] + steps["duration"]]
        origin = _origin(self.cohort)
        return TimeAxis.covering(times, np.ravel(marks), self.unit, origin, linear=self.has_states)


def checked_unit(cohort: Events, unit: str | None) -> str | None:
    """Return the unit of the cohort's times, which the user may give if they are plain numbers."""
    if unit is None:
        return cohort.time_unit
    if (plural := f"{unit.lower().removesuffix('s')}s") not in _UNITS:
        raise InputError(f"The unit must be one of {', '.join(_UNITS)}, not {unit!r}.")
    if cohort.time_unit not in (None, plural):
        raise InputError(
            f"--unit is for times that are plain numbers. These are in {cohort.time_unit}."
        )
    return plural


def checked_names(names: Mapping[int, str] | None) -> dict[int, str]:
    """Return the user's names by cluster, which must all differ."""
    found = {cluster: " ".join(str(name).split()) for cluster, name in dict(names or {}).items()}
    if len(set(found.values()) - {""}) < len(found):
        raise InputError("Two clusters have one name, or a name is blank. Give each its own.")
    return found


def is_weighted(model: PathwayClustering) -> bool:
    """Return whether the model's patients have unequal weights."""
    return bool(np.ptp(model.sample_weight_))


def spaced(values: Ints, most: int) -> Ints:
    """Return at most this many of the values, evenly spaced."""
    return values if len(values) <= most else values[np.arange(most) * len(values) // most]


def distinct_patients(cells: Ints, patients: Ints, n_cells: int) -> Ints:
    """Return how many different patients each cell has."""
    return np.bincount(pd.unique(patients * n_cells + cells) % n_cells, minlength=n_cells)


def _rounded(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Round subgroups' shares, which taken from their cluster's could leave a small count."""
    shares = contrasts["unit"] == "share"
    rounded = {
        f"{side}value": contrasts[f"{side}value"].mask(
            shares,
            rounded_share(
                contrasts[f"{side}value"].astype(float), contrasts[f"{side}patients"].astype(float)
            ),
        )
        for side in ("", "rest_")
    }
    return contrasts.assign(**rounded, rest_low=np.nan)


def _origin(cohort: Events) -> str:
    aligned = [rule["index"] for rule in cohort.rules if rule["step"] == "align"]
    if aligned:
        return f"the first {' or '.join(aligned[-1])}" if aligned[-1] else "the index date"
    return "the first event" if cohort.dated else ""
