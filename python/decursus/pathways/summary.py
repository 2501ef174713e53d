"""Cluster summaries: each cluster's average, and its typical pathway as a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, sums_by
from decursus._parallel import run_blocks
from decursus._privacy import SMALLEST_SHOWN, blurred
from decursus._stats import grouped_medians, grouped_quantiles
from decursus.pathways.assign import Centres
from decursus.pathways.average import STEPS, mean_steps
from decursus.pathways.barycentre import medoid, search_barycentre
from decursus.pathways.matching import Group, Matching
from decursus.pathways.methods.base import Settings
from decursus.pathways.methods.embedding import is_someones_own
from decursus.pathways.sequences import Sequences, thinned
from decursus.pathways.views import View
from decursus.pathways.wording import pathway_in_words

# Patients whom an average is searched among, and whom its table describes.
_AVERAGED = 400
_DESCRIBED = 20_000
# A step with this much support is one that a reader notices.
_PROMINENT = 0.25
_Columns = dict[str, NDArray[Any]]
"""A table as plain arrays: for a few rows, pandas would cost more than the averaging."""


def summarise_clusters(
    group: Group,
    clusters: Ints,
    count: int,
    view: View,
    own_centres: Sequences | None,
    types: tuple[str, ...],
    settings: Settings,
) -> tuple[Centres, pd.DataFrame, pd.DataFrame]:
    """Return the clusters' averages, and the tables `pathways_` and `clusters_`.

    `clusters` has each member's cluster, from 1 to `count`. `own_centres` are the method's own
    averages, if it has any.
    """

    def average(cluster: int) -> tuple[Sequences, _Columns, bool]:
        rng = np.random.default_rng([settings.seed, cluster])
        members = group.take(np.flatnonzero(clusters == cluster)).sample(_DESCRIBED, rng)
        events = thinned(members.sequences)
        members = replace(members, sequences=view.warped(events), metric=view.metric)
        if own_centres is not None:
            centre = own_centres.take([cluster - 1])
        else:
            # Matches across types would let one step stand in for a missing neighbour.
            sample = members.sample(_AVERAGED, rng)
            if settings.method == "auto":
                sample = replace(sample, metric=sample.metric.unmixed())
            centre = search_barycentre(sample.match(medoid(sample, rng)), STEPS)[0].centre
            if is_someones_own(centre, members)[0]:
                centre = mean_steps(sample, centre, 1).likeliest()
        matching = members.match(centre)
        steps = _step_table(matching, events, types)
        # A private average is withheld whole. Any other is saved, so it keeps no thin step.
        private = members.weighed.sum() < SMALLEST_SHOWN or _is_private(matching)
        return centre if private else supported_centre(matching), steps, private

    numbers = pd.RangeIndex(1, count + 1, name="cluster")
    centres, steps, private = zip(
        *run_blocks(average, list(numbers), settings.n_jobs, "Averaging"), strict=True
    )
    patients = np.bincount(clusters, group.patients, count + 1)[1:].astype(np.int64)
    pathways = pd.DataFrame(
        {name: np.concatenate([each[name] for each in steps]) for name in steps[0]},
        numbers.repeat([len(each["step"]) for each in steps]),
    )
    told = [each if hidden else _told(each) for each, hidden in zip(steps, private, strict=True)]
    overview = {
        "patients": patients,
        "share": np.bincount(clusters, group.weights, count + 1)[1:] / group.weights.sum(),
        "pathway": list(map(pathway_in_words, told)),
        "private": np.array(private),
    }
    return Centres(view, Sequences.joined(centres)), pathways, pd.DataFrame(overview, index=numbers)


def _is_private(matching: Matching) -> bool:
    """Return whether an average could disclose patients.

    It could if under 5 match some step, and either the average equals a sequence that under 5
    share, or their weights make that step prominent.
    """
    members = matching.group
    patients = matching.support(members.weighed.astype(np.float64))
    if not (thin := patients < SMALLEST_SHOWN).any():
        # Even means of many can equal a short sequence by chance, which tells nothing.
        return False
    shares = matching.support(members.weights) / members.weights.sum()
    lifted = shares > np.maximum(1.01 * patients / members.weighed.sum(), _PROMINENT)
    return bool((thin & lifted).any() or is_someones_own(matching.centre, members)[0])


def _step_table(matching: Matching, events: Sequences, types: tuple[str, ...]) -> _Columns:
    """Return one cluster's rows of `pathways_`, in order of time.

    `events` are the matched sequences in the cohort's own times. A patient has at most one event
    in each step.
    """
    group, n_types = matching.group, events.n_types
    step, row = _matched_events(matching)
    leading = _leading_types(step, events.codes[row], group.weights[group.owners[row]], n_types)
    step, row = _with_unmatched_events(matching, step, row, leading)
    weights = group.weights[group.owners]
    (early,) = grouped_quantiles(step, len(leading), events.times[row], weights[row], (0.25,))
    first = _first_events_left_out(events, group.weights, leading, early)
    added, place = np.unique(events.codes[first], return_inverse=True)
    step, row = np.append(step, len(leading) + place), np.append(row, first)
    count, weights = len(leading) + len(added), weights[row]
    by_step = _quartiles("time", step, count, events.times[row], weights)
    if events.durations is not None:
        by_step |= _quartiles("duration", step, count, events.durations[row], weights)
    kinds, kind = np.unique(step * n_types + events.codes[row], return_inverse=True)
    of_step, held, totals = kinds // max(n_types, 1), sums_by(kind, weights), sums_by(step, weights)
    table = {
        "step": of_step,
        "event": np.array(types, dtype=object)[kinds - of_step * n_types],
        "probability": held / totals[of_step],
        "support": np.minimum(totals / group.weights.sum(), 1.0)[of_step],
        **{name: values[of_step] for name, values in by_step.items()},
        "patients": sums_by(kind, group.weighed[group.owners[row]]).astype(np.int64),
        "of": np.full(len(kinds), group.weighed.sum()),
        "aligned": of_step < len(leading),
    }
    order = np.lexsort((-held, of_step, by_step["time"][of_step]))
    numbers = np.cumsum(np.diff(of_step[order], prepend=-1) != 0)
    return {name: column[order] for name, column in table.items()} | {"step": numbers}


def _matched_events(matching: Matching) -> tuple[Ints, Ints]:
    """Return a step and a row for each member that matches it: the first of the step's type."""
    other = (
        matching.group.sequences.codes[matching.row]
        != matching.centre.likeliest().codes[matching.step]
    )
    order = np.lexsort((other, matching.member_step))
    chosen = order[np.diff(matching.member_step[order], prepend=-1) != 0]
    return matching.step[chosen], matching.row[chosen]


def _leading_types(step: Ints, codes: Any, weights: Floats, n_types: int) -> Ints:
    """Return the heaviest type of each step, or -1 for one that nobody matches."""
    kinds, kind = np.unique(step * n_types + codes, return_inverse=True)
    steps, codes = np.divmod(kinds[np.argsort(-sums_by(kind, weights), kind="stable")], n_types)
    present, heaviest = np.unique(steps, return_index=True)
    leading = np.full(step.max(initial=-1) + 1, -1)
    leading[present] = codes[heaviest]
    return leading


def _with_unmatched_events(
    matching: Matching, step: Ints, row: Ints, leading: Ints
) -> tuple[Ints, Ints]:
    """Give a type's only step to all who have the type, however far off their event lies.

    Otherwise the step's time would be the median of those who were near it already.
    """
    sequences, member = matching.group.sequences, matching.group.owners
    codes, steps, counts = np.unique(leading, return_index=True, return_counts=True)
    only_step = np.full(sequences.n_types + 1, -1)
    only_step[codes[counts == 1]] = steps[counts == 1]
    spare = np.flatnonzero(only_step[sequences.codes] >= 0)
    at = only_step[sequences.codes[spare]]
    order = np.argsort(np.abs(sequences.times[spare] - matching.centre.times[at]), kind="stable")
    # In order of preference: a match of the step's type, the nearest of that type, any match.
    own = sequences.codes[row] == leading[step]
    step = np.concatenate([step[own], at[order], step[~own]])
    row = np.concatenate([row[own], spare[order], row[~own]])
    kept = ~pd.Index(member[row] * len(leading) + step).duplicated()
    return step[kept], row[kept]


def _first_events_left_out(
    events: Sequences, weights: Floats, leading: Ints, early: Floats
) -> Ints:
    """Return the rows of everyone's first event of each type that the steps lack or show too late.

    That is a type which over half of the patients have before the lower quartile of its first step.
    """
    member = owners(events.offsets)
    first = np.flatnonzero(~pd.Index(member * events.n_types + events.codes).duplicated())
    shown_from = np.full(events.n_types + 1, np.inf)
    np.fmin.at(shown_from, leading, early)
    codes = events.codes[first]
    sooner = weights[member[first]] * (events.times[first] < shown_from[codes])
    return first[(sums_by(codes, sooner) > weights.sum() * (0.5 + 1e-9))[codes]]


def _quartiles(
    name: str, step: Ints, count: int, values: Floats, weights: Floats
) -> dict[str, Floats]:
    q25, q75 = grouped_quantiles(step, count, values, weights, (0.25, 0.75))
    median = grouped_medians(step, count, values, weights)
    return {name: median, f"{name}_q25": q25, f"{name}_q75": q75}


def _disclosable(steps: Ints, patients: Ints) -> Bools:
    """Return the rows of 5 or more patients, in the steps whose leading type has as many."""
    enough = patients >= SMALLEST_SHOWN
    return enough & np.isin(steps, steps[enough & (np.diff(steps, prepend=-1) != 0)])


def _told(table: _Columns) -> _Columns:
    kept = _disclosable(table["step"], table["patients"])
    return {name: column[kept] for name, column in table.items()}


def disclosable_steps(pathways: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `pathways_` that 5 or more patients stand behind.

    A step that all but 1 to 4 patients have gets the same figures, however many those are.
    """
    steps = pathways.groupby(["cluster", "step"], sort=False).ngroup().to_numpy().astype(np.int64)
    kept = _disclosable(steps, pathways["patients"].to_numpy())
    table, steps = pathways[kept], steps[kept]
    shares, of = (table["support"] * table["probability"]).to_numpy(), table["of"].to_numpy()
    patients = table["patients"].to_numpy()
    support, counted = sums_by(steps, shares)[steps], sums_by(steps, patients)[steps] / of
    stated = np.round(patients / counted * blurred(counted, of)).astype(np.int64)
    return table.assign(
        probability=shares / support,
        support=blurred(support, of, counted),
        patients=stated.clip(min=SMALLEST_SHOWN),
    )


def supported_centre(matching: Matching) -> Sequences:
    """Return the centre without the events, and the types in a mixture, that under 5 match."""
    centre, group = matching.centre, matching.group
    entries, shares = centre.mixtures
    kinds = matching.step * centre.n_types + group.sequences.codes[matching.row]
    once = ~pd.Index(matching.member_step * centre.n_types + kinds % centre.n_types).duplicated()
    size, step = matching.n_steps * centre.n_types, owners(entries)
    patients = sums_by(kinds[once], group.weighed[matching.member][once], size)
    kept = patients[step * centre.n_types + centre.codes] >= SMALLEST_SHOWN
    if kept.all():
        return centre
    if centre.entries is None:
        return centre.only(kept)
    steps, widths = np.unique(step[kept], return_counts=True)
    return replace(
        centre.rows(steps, np.array([0, len(steps)])),
        codes=centre.codes[kept],
        entries=offsets_of(widths),
        shares=shares[kept] / sums_by(step, shares * kept)[step[kept]],
    )
