"""Counting a cohort's events: their shares, their exact sequences, and codes that come together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from decursus._arrays import Bools, Floats, Ints, offsets_of, owners, sums_by
from decursus._core import runs
from decursus._privacy import SMALLEST_SHOWN
from decursus._stats import ratio
from decursus.data.eras import ENDINGS, era_rule, how_lines_end
from decursus.data.events import Events
from decursus.data.ordering import follows
from decursus.data.timelines import having, keep_rows, take_rows
from decursus.pathways.compare.inputs import ClusterLabels, coded_labels, relative_weights

BREAK, NOTHING = "(break)", "(none)"
# Of the patients with either of two codes, the share who first have both at one time.
_TOGETHER = 0.7
# Of all the times with either, the share with both: the tests of a panel are also repeated alone.
_ALSO_LATER = 0.3
# The share of a cluster's patients who can keep two codes apart, by having them apart.
_DISSENT = 0.3
_MOST_TYPES = 400


def event_shares(
    cohort: Events, labels: ClusterLabels, *, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """Count who has each type of event, cluster by cluster.

    Parameters
    ----------
    cohort : Events
        The patients.
    labels : array-like or Series
        Each patient's cluster, in the cohort's order or by id.
    sample_weight : array-like or Series, optional
        Sampling weights, in the cohort's order or by id. Patients of weight 0 are left out.

    Returns
    -------
    DataFrame
        For each `event`, commonest first, and each `cluster`: the `patients` who have it, `of` how
        many, and their weighted `share`. Events of under 5 patients in all are left out.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("A", 0)]] * 6 + [[]] * 4)
    >>> dc.event_shares(cohort, [1] * 5 + [2] * 5)["share"].tolist()
    [1.0, 0.2]
    """
    clusters, names = coded_labels(labels, cohort.ids)
    weights, count = relative_weights(sample_weight, cohort.ids), len(names)
    has, cells = having(cohort).T, (clusters, np.arange(len(cohort) + 1))
    patients, held = (
        (has @ csr_array((each, *cells), (len(cohort), count))).toarray()
        for each in (np.sign(weights), weights)
    )
    order = np.argsort(-patients.sum(axis=1), kind="stable")
    order = order[patients[order].sum(axis=1) >= SMALLEST_SHOWN]
    return pd.DataFrame(
        {
            "event": np.array(cohort.types, dtype=object)[order].repeat(count),
            "cluster": np.tile(names, len(order)),
            "patients": patients[order].ravel().astype(np.int64),
            "of": np.tile(np.bincount(clusters[weights > 0], minlength=count), len(order)),
            "share": ratio(held[order], sums_by(clusters, weights)).ravel().clip(max=1),
        }
    )


def sequence_counts(cohort: Events, labels: ClusterLabels) -> pd.DataFrame:
    """Count the patients who have each exact sequence, cluster by cluster.

    After `eras`, a sequence is the lines of treatment, with "(break)" for a pause between two.
    Otherwise it is the events, with each run of one type as one step.

    Parameters
    ----------
    cohort : Events
        The patients.
    labels : array-like or Series
        Each patient's cluster, in the cohort's order or by id.

    Returns
    -------
    DataFrame
        The `cluster`, the `sequence` with its steps joined by " > ", and its `patients`, commonest
        first. No step at all is "(none)". Small counts are not hidden.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("A", 0), ("A", 5), ("B", 9)], [("A", 0), ("B", 3)]])
    >>> dc.sequence_counts(cohort, [1, 1])
       cluster sequence  patients
    0        1    A > B         2
    """
    clusters, names = coded_labels(labels, cohort.ids)
    steps = exact_steps(cohort)
    firsts, which = runs.distinct(steps.offsets, [steps.codes])
    cells, patients = np.unique(which * len(names) + clusters, return_counts=True)
    offsets, [codes] = runs.take(steps.offsets, [steps.codes], firsts[cells // len(names)])
    words = pa.array(steps.types, pa.large_string()).take(codes)
    joiner = pa.scalar(" > ", pa.large_string())
    texts = pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), joiner)
    if (empty := np.diff(offsets) == 0).any():
        texts = pc.if_else(empty, NOTHING, texts)
    columns = {"cluster": cells % len(names), "sequence": texts, "patients": patients}
    table = commonest_first(pa.table(columns))
    return table.assign(cluster=names[table["cluster"]])


def commonest_first(counts: pa.Table) -> pd.DataFrame:
    """Return sequence counts by cluster, then by size, then in alphabetical order."""
    order = [("cluster", "ascending"), ("patients", "descending"), ("sequence", "ascending")]
    table: pd.DataFrame = counts.sort_by(order).to_pandas()
    return table


def exact_steps(cohort: Events) -> Events:
    """Return an event for each step of each patient's sequence, at the time when it begins."""
    if era_rule(cohort) is None or cohort.ends is None:
        repeats = (cohort.codes[1:] == cohort.codes[:-1]) & follows(cohort.offsets)
        return keep_rows(cohort, np.append(True, ~repeats)[: len(cohort.codes)])
    endings = how_lines_end(cohort)
    rows = (endings >= 0).astype(np.int64) + (endings == ENDINGS.index("break"))
    cuts = offsets_of(rows)
    steps = take_rows(cohort, source := owners(cuts), cuts[cohort.offsets])
    pause = np.diff(source, prepend=-1) == 0
    return replace(
        steps,
        codes=np.where(pause, np.int32(len(cohort.types)), steps.codes),
        times=np.where(pause, cohort.ends[source], steps.times),
        types=(*cohort.types, BREAK),
    )


def last_endings(cohort: Events) -> tuple[Ints, np.ndarray] | None:
    """Return how each patient's last line ends, in `ENDINGS` or -1, and when. None without eras."""
    if era_rule(cohort) is None or cohort.ends is None:
        return None
    endings = how_lines_end(cohort)
    rows = np.flatnonzero(endings >= 0)
    last = np.full(len(cohort), -1)
    np.maximum.at(last, owners(cohort.offsets)[rows], rows)
    return np.append(endings, -1)[last], np.append(cohort.ends, np.nan)[last]


def find_bundles(cohort: Events, clusters: Ints) -> dict[str, str]:
    """Return the bundle of each code that is in one, a bundle's commonest code first.

    Codes must also come together within each cluster, so that no bundle hides what sets one
    apart. Spells are never bundled, as they may end apart.
    """
    patient, n_types = owners(cohort.offsets), len(cohort.types)
    new = (np.diff(patient, prepend=-1) != 0) | (np.diff(cohort.times, prepend=0) != 0)
    moment = np.cumsum(new) - 1
    first = ~pd.Index(patient * n_types + cohort.codes).duplicated()
    if cohort.ends is not None:
        first &= ~np.isin(cohort.codes, cohort.codes[~np.isnan(cohort.ends)])
    patients = np.bincount(cohort.codes[first], minlength=n_types)
    types = np.argsort(-patients, kind="stable")[:_MOST_TYPES]
    types = types[patients[types] >= SMALLEST_SHOWN]
    if len(types) < 2 or new.all():
        return {}

    def together(rows: Bools) -> Floats:
        """Count the times with both of two types, shape (types, types)."""
        cells = np.ones(rows.sum()), (moment[rows], cohort.codes[rows])
        present = csr_array(cells, (moment[-1] + 1, n_types))[:, types].sign()
        return np.asarray((present.T @ present).toarray())

    alike = _jaccard(together(first))
    if (squareform(alike, checks=False) < _TOGETHER).all():
        return {}
    apart = 1 - alike * (_jaccard(together(np.ones_like(first))) >= _ALSO_LATER)
    for cluster in np.unique(clusters):
        both = together(first & (clusters == cluster)[patient])
        alone = np.maximum.outer(np.diag(both), np.diag(both)) - both
        # So far that no average over a bundle's other codes can make up for it.
        apart[alone > _DISSENT * np.count_nonzero(clusters == cluster)] = _MOST_TYPES**2
    tree = linkage(squareform(apart, checks=False), "average")
    codes = pd.Series(np.array(cohort.types, dtype=object)[types])
    bundles: dict[str, str] = {}
    for _, (first, *others) in codes.groupby(fcluster(tree, 1 - _TOGETHER, "distance"), sort=False):
        if others:
            rest = others[0] if len(others) == 1 else f"{len(others)} more"
            bundles |= dict.fromkeys((first, *others), f"{first} & {rest}")
    return bundles


def bundled(cohort: Events, bundles: Mapping[str, str]) -> Events:
    """Return the cohort with one event for a bundle, wherever it has any of its codes."""
    if not bundles:
        return cohort
    recode, types = pd.Index([bundles.get(name, name) for name in cohort.types]).factorize()
    codes = recode.astype(np.int32)[cohort.codes]
    rows = np.flatnonzero(np.isin(cohort.types, list(bundles))[cohort.codes])
    keys = {
        "patient": owners(cohort.offsets)[rows],
        "time": cohort.times[rows],
        "code": codes[rows],
    }
    kept = np.ones(len(codes), dtype=bool)
    kept[rows] = ~pd.DataFrame(keys).duplicated()
    return keep_rows(replace(cohort, codes=codes, types=tuple(types)), kept).ranked()


def _jaccard(both: Floats) -> Floats:
    return ratio(both, np.add.outer(np.diag(both), np.diag(both)) - both)
