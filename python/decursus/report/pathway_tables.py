"""The tables of a pathway report, and the evidence for its clusters, with no small count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Bools, Floats
from decursus._privacy import SMALLEST_SHOWN, as_stated, blurred, percent, rounded_share
from decursus._wording import and_list, duration_in_words, number, with_range
from decursus.data.eras import era_rule
from decursus.pathways.compare.contrasts import share_in_words, values_in_words
from decursus.pathways.event_counts import sequence_counts
from decursus.pathways.separation import Kind
from decursus.report.digest import Digest, is_weighted

_CONTRASTS, _EVENTS, _CODES = 6, 30, 40
# Hennig's (2007) readings of the mean Jaccard index.
_STABLE, _DOUBTFUL = 0.75, 0.6
_SURE = 0.8
_SEQUENCES = "Commonest sequences, rounded to 5 patients"


def contrast_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one cluster's contrasts as text."""
    listed: Iterable[Any] = rows.head(_CONTRASTS).itertuples()
    what = {
        "presence": "Has {}",
        "repeats": "{}, among those with any",
        "order": "{}, among those with both",
        "timing": "Median time of {}",
        "duration": "Median {}, among those with any",
    }
    cells = [(what[row.kind].format(row.contrast), *values_in_words(row)) for row in listed]
    return pd.DataFrame(cells, columns=["What sets it apart", "This cluster", "Other clusters"])


def step_table(digest: Digest, cluster: int) -> pd.DataFrame:
    """Return the steps of one cluster's pathway."""
    steps: Any = digest.steps[digest.steps["cluster"] == cluster]

    def median(name: str) -> list[str]:
        columns = (steps[name + end] for end in ("", "_q25", "_q75"))
        return [
            "{} ({} to {})".format(*(duration_in_words(time, digest.unit) for time in times))
            for times in zip(*columns, strict=True)
        ]

    patients = map(as_stated, steps["patients"], steps["of"])
    table = {
        "Step": steps["event"] + np.where(steps["aligned"], "", ", the first (its place varies)"),
        "Patients": list(map(share_in_words, patients, steps["of"], steps["support"])),
        "Median time (quartiles)": median("time"),
    }
    if steps["duration"].any():
        table["Median length (quartiles)"] = np.where(steps["duration"], median("duration"), "")
    if steps["ending"].any():
        table["Usual ending"] = steps["ending"]
    return pd.DataFrame(table)


def share_rows(digest: Digest) -> list[tuple[str, list[tuple[str, float]]]]:
    """Return the events that are commonest or differ most, with each cluster's share and shade."""
    by_event = digest.shares.groupby("event", sort=False)
    chosen = (2 * by_event["share"].max() - by_event["share"].min()).astype(float)
    chosen = chosen[by_event["patients"].max() >= SMALLEST_SHOWN].nlargest(_EVENTS)
    rows = []
    for name in filter(chosen.__contains__, digest.events.types):
        patients, of, share = by_event.get_group(name)[["patients", "of", "share"]].to_numpy().T
        of = of.astype(np.int64)
        words = map(share_in_words, map(as_stated, patients.astype(np.int64), of), of, share)
        shades = np.where(patients < SMALLEST_SHOWN, 0, blurred(share, of, patients / of))
        rows.append((name, list(zip(words, shades.round(1), strict=True))))
    return rows


def record_rows(digest: Digest) -> dict[str, list[str]]:
    """Return the size of each cluster's records, by which a reader can tell if that is all."""
    records = digest.records
    lengths = (duration_in_words(x, digest.unit) if x >= 0 else "" for x in records["length"])
    rows = {
        "Median number of events": [number(count, ",.10g") for count in records["events"]],
        "Median time from the first to the last": list(lengths),
    }
    # Patients who die or leave early have had less time for any event.
    if (partly := digest.events.incomplete).any():
        own = (digest.labels == cluster for cluster in digest.sizes)
        words = [_share_of(partly[each], digest.weights[each]) for each in own]
        rows["Observed for only a part of the window"] = words
    return rows


def _share_of(marked: Bools, weights: Floats) -> str:
    patients = as_stated(int(marked.sum()), len(marked))
    return share_in_words(patients, len(marked), float(np.average(marked, weights=weights)))


def sequence_tables(digest: Digest) -> dict[Any, pd.DataFrame]:
    """Return each cluster's commonest sequences of lines of treatment, if there are lines."""
    if not (era_rule(digest.events) and digest.sizes) or is_weighted(digest.model):
        return {}
    counts = sequence_counts(digest.events, digest.labels)
    shares = counts["patients"] / counts.groupby("cluster")["patients"].transform("sum")
    counts["Patients"] = list(map(percent, rounded_share(shares, counts["patients"]).clip(max=1)))
    counts = counts[counts["patients"] >= SMALLEST_SHOWN].rename(columns={"sequence": _SEQUENCES})
    return {
        c: own[[_SEQUENCES, "Patients"]].head(_CONTRASTS) for c, own in counts.groupby("cluster")
    }


def bundle_table(digest: Digest) -> pd.DataFrame:
    """Return the codes of each bundle."""
    codes = pd.Series(list(digest.bundles), list(digest.bundles.values()), dtype=object)
    listed = codes.groupby(level=0, sort=False).agg(
        lambda own: "; ".join(own[:_CODES]) + "; ..." * (len(own) > _CODES)
    )
    return pd.DataFrame({"Bundle": listed.index, "Its codes": listed.to_numpy()})


def _stability_in_words(jaccard: float) -> str:
    """Return a mean Jaccard index with its usual reading."""
    jaccard = round(jaccard, 2)
    word = "stable" if jaccard >= _STABLE else "uncertain" if jaccard >= _DOUBTFUL else "unstable"
    return f"{jaccard:.2f} ({word})"


def _split_in_words(digest: Digest, group: Any) -> str:
    """Return what divides a cluster or subgroup from its nearest. The largest has no words."""
    shown, name = {*map(str, digest.sizes), *digest.subgroups.index}, str(group)
    splits: Any = digest.model.splits_
    splits = list(zip(*(splits[key] for key in ("group", "nearest", "kind", "event")), strict=True))
    rows = [(other, *how) for own, other, *how in splits if own == name and other in shown]
    if not rows and name != "1" and not name.endswith("a"):
        # Its neighbours are all smaller, so their rows tell of it.
        rows = [(other, *how) for other, own, *how in splits if own == name and other in shown]
    kinds = {
        Kind.SEPARATE: "a separate group from {0}",
        Kind.ONE_EVENT: "differs from {0} by one event, {1}",
        Kind.CONTINUUM: "on a continuum with {0}",
    }
    alike = defaultdict(list)
    for other, kind, event in sorted(rows, key=lambda row: (len(row[0]), row[0])):
        alike[kind, digest.bundles.get(event, event) * (kind == Kind.ONE_EVENT)].append(other)
    return "; ".join(
        kinds[kind].format(and_list(them), event) for (kind, event), them in alike.items()
    )


def group_rows(digest: Digest) -> Iterator[dict[str, Any]]:
    """Yield each cluster and then its subgroups, as text."""
    for cluster, size in digest.sizes.items():
        subgroups: Any = digest.subgroups[digest.subgroups["cluster"] == cluster]
        own: Any = digest.clusters.loc[cluster]
        whole = ", ".join(digest.names[cluster]), size, own["share"], own["stability"]
        parts = subgroups[["name", "patients", "share", "stability"]].itertuples()
        for group, name, patients, share, stability in ((cluster, *whole), *parts):
            alone = group == cluster and len(digest.model.clusters_) == 1
            yield {
                "group": group,
                "cluster": cluster,
                "name": name,
                "patients": f"{patients:,}",
                "share": percent(share),
                "stability": "" if alone else _stability_in_words(stability),
                "split": _split_in_words(digest, group),
            }


def fit_table(digest: Digest) -> pd.DataFrame:
    """Return how surely each cluster's patients belong to it, and how many fit no cluster."""
    rows = []
    for cluster in digest.sizes:
        inside = digest.labels == cluster
        own = digest.model.assignments_.iloc[digest.drawn[inside]]
        marks = own["probability"] < _SURE, own["atypical"]
        shares = [_share_of(each.to_numpy(), digest.weights[inside]) for each in marks]
        middle = with_range(*own["probability"].quantile([0.5, 0.25, 0.75]))
        rows.append((digest.title(cluster), middle, *shares))
    columns = ["Cluster", "Probability of belonging", f"Under {_SURE}", "Fit no cluster"]
    return pd.DataFrame(rows, columns=columns)
