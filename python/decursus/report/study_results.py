"""Covariates and outcomes by cluster, as tables and curves that disclose no small count."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from decursus._privacy import (
    SMALLEST_SHOWN,
    WITHHELD,
    Tally,
    coarse_points,
    is_small,
    percent,
    split,
)
from decursus._wording import duration_in_words, number, p_value, with_range
from decursus.pathways.compare.survival import Survival
from decursus.report.digest import Digest, spaced
from decursus.report.style import INK, SMALL, cluster_colour, key, label, line_style, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_YEAR = 365.25
_MOST_POINTS = 300
LINE = 0.17
"""The inches that a row of numbers at risk takes."""


def baseline_text(digest: Digest, baseline: pd.DataFrame) -> pd.DataFrame:
    """Return `baseline_table` with a column for all patients and one for each cluster."""
    # Standardised differences compare with all other patients, so they would tell of hidden ones.
    whole = len(digest.sizes) == len(digest.model.clusters_)
    rows, sizes = [], list(digest.sizes.values())
    shown = baseline[baseline["cluster"].isin(list(digest.sizes))]
    for name, own in shown.groupby("covariate", sort=False):
        numeric = bool(own["share"].isna().all())
        counts = own.pivot(index="level", columns="cluster", values="patients")
        counts = counts.reindex(own["level"].unique())
        firsts = own.drop_duplicates("cluster").set_index("cluster")
        missing, lacking = firsts["missing"], firsts["missing_share"].to_numpy()
        columns = [split([*counts[cluster], missing[cluster]]) for cluster in digest.sizes]
        *levels, unknown = zip(*columns, strict=True)
        weights = digest.clusters["share"].to_numpy(), bool(own["weighted"].any()), sizes
        for level, tallies in zip(counts.index, levels, strict=True):
            cells: Any = own[own["level"] == level]
            if numeric:
                title = f"{name}, median (quartiles)"
                overall = _median(
                    *cells.iloc[0][[f"overall_{x}" for x in ("of", "median", "q25", "q75")]]
                )
                texts = map(_median, cells["of"], cells["median"], cells["q25"], cells["q75"])
                told = bool((cells["of"] >= SMALLEST_SHOWN).all())
            else:
                title, shares = f"{name}: {level}", cells["share"].fillna(0) * (1 - lacking)
                overall, texts = _total(tallies, shares, *weights), map(_part, tallies, shares)
                told = all(tally and tally.exact for tally in (*tallies, *unknown))
            differences = [_difference(smd) if whole and told else "" for smd in cells["smd"]]
            rows.append([title, overall, *map(str.__add__, texts, differences)])
        if missing.any():
            overall = _total(unknown, lacking, *weights)
            rows.append([f"{name}: missing", overall, *map(_part, unknown, lacking)])
    header = [f"Cluster {cluster}\n(n = {size:,})" for cluster, size in digest.sizes.items()]
    return pd.DataFrame(rows, columns=["Covariate", f"Overall\n(n = {sum(sizes):,})", *header])


def _total(
    tallies: Sequence[Tally | None], shares: Any, parts: Any, weighted: bool, sizes: list[int]
) -> str:
    """Return the sum of a row's cells, which tells no more than they do."""
    if None in tallies:
        return WITHHELD
    total = sum(filter(None, tallies), Tally())
    if total.exact:
        return _part(total, np.average(shares, weights=parts if weighted else sizes))
    low, high = (percent(count / sum(sizes)) for count in (total.low, total.high))
    return f"{total} ({low})" if low == high and not weighted else str(total)


def _median(patients: int, median: float, q25: float, q75: float) -> str:
    if patients < SMALLEST_SHOWN:
        return WITHHELD
    largest = max(abs(q25), abs(q75))
    # A year has no comma.
    style = ",.0f" if largest >= 10_000 else ".0f" if largest >= 100 else ".3g"
    return with_range(median, q25, q75, style).replace(" (", "\n(")


def _part(tally: Tally | None, share: float) -> str:
    if tally is None:
        return WITHHELD
    return f"{tally} ({percent(share)})" if tally.exact and tally.low else str(tally)


def _difference(smd: float) -> str:
    return f"\nSMD {smd:+z.2f}" if np.isfinite(smd) else ""


def membership_text(digest: Digest, membership: pd.DataFrame) -> pd.DataFrame:
    """Return the odds ratios with a column for each cluster but the reference."""
    reference = membership_reference(membership)
    compared = [cluster for cluster in digest.sizes if cluster != reference]
    rows = []
    for name, own in membership.groupby("covariate", sort=False):
        cells, first = own.set_index(["level", "cluster"]), own["level"].iloc[0]
        patients: Any = cells["patients"]
        for level in own["level"].unique()[bool(first) :]:
            row = [f"{name}: {level}, against {first}" if level else f"{name}, for each 1 more"]
            for cluster in compared:
                fewest = min(patients[x, c] for x in (level, first) for c in (cluster, reference))
                found: Any = cells.loc[level, cluster]
                ratios = found["odds_ratio"], found["odds_ratio_low"], found["odds_ratio_high"]
                text = _ratio(*ratios).replace(" (", "\n(" if len(compared) > 3 else " (")
                row.append(text if fewest >= SMALLEST_SHOWN else WITHHELD)
            rows.append(row)
    header = [f"Odds of the cluster, against cluster {reference}"]
    return pd.DataFrame(rows, columns=header + [f"Cluster {cluster}" for cluster in compared])


def membership_reference(membership: pd.DataFrame) -> Any:
    """Return the cluster that the odds ratios compare with."""
    return membership.groupby("cluster")["reference"].all().idxmax()


def discrepancy_text(discrepancy: pd.DataFrame) -> pd.DataFrame:
    """Return `discrepancy_test` without its counts and F, which tell how many lack a value."""
    discrepancy = discrepancy[discrepancy["groups"] > 1]
    return pd.DataFrame(
        {
            "Covariate": discrepancy.index,
            "Groups": discrepancy["groups"].to_numpy(),
            "Discrepancy explained": [number(r2, ".1%") for r2 in discrepancy["pseudo_r2"]],
            "p": [p_value(p) for p in discrepancy["p_value"]],
        }
    )


def _outcome_counts(survival: Survival, cluster: Any) -> list[int]:
    """Return a cluster's patients who were not followed, had each outcome, or were censored."""
    row: Any = survival.summary.loc[cluster]
    events = [each.summary["events"][cluster] for each in (survival, *survival.competing)]
    return [row["patients"] - row["at_risk"], *events, row["at_risk"] - sum(events)]


def outcome_counts_text(digest: Digest, survival: Survival) -> pd.DataFrame:
    """Return how each cluster's follow-up ended."""
    rows = [
        [digest.title(cluster), *(part or WITHHELD for part in split(counts))]
        for cluster in digest.sizes
        for counts in [_outcome_counts(survival, cluster)]
    ]
    outcomes = [f"Outcome: {each.title}" for each in (survival, *survival.competing)]
    return pd.DataFrame(
        rows, columns=["Cluster", "Not followed past the landmark", *outcomes, "Censored"]
    )


def hazard_text(digest: Digest, survival: Survival) -> pd.DataFrame:
    """Return each cluster's median time to the outcome, and its hazard ratios."""
    summary: Any = survival.summary
    shown = summary.loc[list(digest.sizes)]
    medians: Any = [
        duration_in_words(time, survival.time_unit) if np.isfinite(time) else "not reached"
        for time in shown["median"]
    ]
    medians = np.where(is_small(shown["events"]) | (shown["at_risk"] < SMALLEST_SHOWN), "", medians)
    columns: list[tuple[str, Any]] = [
        ("Cluster", list(map(digest.title, digest.sizes))),
        ("Median time", list(medians)),
    ]
    for prefix in ("", "adjusted_")[: 1 + bool(survival.adjusted_for)]:
        events = summary[f"{prefix}events"]
        # The width of a ratio's interval tells how many events both of its clusters had.
        enough = events[shown.index].clip(upper=events.get(survival.reference, 0)) >= SMALLEST_SHOWN
        ratios = shown[[f"{prefix}hazard_ratio{end}" for end in ("", "_low", "_high")]].to_numpy()
        texts = np.where(enough, [_ratio(*each) for each in ratios], WITHHELD)
        title = f"{'Adjusted' if prefix else 'Unadjusted'} hazard ratio (95% interval)"
        columns.append((title, np.where(shown.index == survival.reference, "reference", texts)))
        columns.append(("p", shown[f"{prefix}p_value"].where(enough).map(p_value).to_numpy()))
    titles, values = zip(*columns, strict=True)
    return pd.DataFrame(list(zip(*values, strict=True)), columns=list(titles))


def fixed_times_text(digest: Digest, survival: Survival, whole: Survival) -> pd.DataFrame:
    """Return survival, or the incidence where outcomes compete, at the fixed times.

    `whole` is the analysis that holds every outcome, and `survival` is it or one that competes.
    """
    later = survival.at_times[survival.at_times["time"] > 0]
    rows = []
    for cluster, own in later[later["cluster"].isin(list(digest.sizes))].groupby("cluster"):
        shares = 100 * _coarsened(own[_estimates(whole)].to_numpy(), whole, cluster)
        followed = own["at_risk"].to_numpy() >= SMALLEST_SHOWN
        told = list(_far_enough(own["events"]))
        # A figure that is not told lies between those on either side.
        known = pd.Series(shares[:, 0]).where(np.array(told) & followed)
        start = 0 if whole.competing else 100
        before, after = known.ffill().fillna(start), known.bfill().fillna(100 - start)
        cells = [
            with_range(share, low, high, ".0f") if ok else _between(*ends)
            for (share, low, high), ok, *ends in zip(shares, told, before, after, strict=True)
        ]
        cells = list(np.where(followed, cells, ""))
        rows.append([digest.title(cluster), *cells])
    what = "Had the outcome" if whole.competing else "Free of the outcome"
    times = [_time_in_words(time, survival.time_unit) for time in later["time"].unique()]
    return pd.DataFrame(rows, columns=[f"{what}, % (95% interval)", *times])


def _estimates(survival: Survival) -> list[str]:
    """Return the columns of the curve to show: survival or, where outcomes compete, incidence."""
    if "competing_events" in survival.summary:
        return [f"cumulative_incidence{end}" for end in ("", "_low", "_high")]
    return ["survival", "low", "high"]


def _numbers_at_risk(survival: Survival, cluster: Any) -> list[str]:
    """Return those at the fixed times. All are rounded down if two differ by 1 to 4."""
    at_risk = survival.at_times["at_risk"][survival.at_times["cluster"] == cluster].to_numpy()
    if not is_small([*_outcome_counts(survival, cluster), *-np.diff(at_risk)]).any():
        return [str(Tally.of(count)) for count in at_risk]
    # The first would otherwise tell how many were not followed.
    return [f"{n - n % SMALLEST_SHOWN:,}+" if n >= SMALLEST_SHOWN else "<5" for n in at_risk]


def _coarsened(shares: Any, survival: Survival, cluster: Any) -> Any:
    """Round a cluster's shares if it has a hidden count, as exact ones tell their denominator."""
    if not is_small(_outcome_counts(survival, cluster)).any():
        return shares
    steps = np.ceil(survival.summary["patients"][cluster] / SMALLEST_SHOWN)
    return np.round(shares * steps) / steps


def _time_in_words(time: float, unit: str | None) -> str:
    """Return a fixed time, in years where it is a whole number of half years."""
    if unit == "days" and time and (2 * time / _YEAR).is_integer():
        return duration_in_words(time / _YEAR, "years")
    return duration_in_words(time, unit)


def _far_enough(events: Any) -> Iterator[bool]:
    """Yield whether each count so far is not 1 to 4 from the last that was told."""
    last = 0
    for count in events:
        told = not is_small(count - last)
        last = count if told else last
        yield told


def _between(one: float, other: float) -> str:
    if other in (0, 100):
        return f"{'over' if other else 'under'} {one:.0f}"
    return f"between {min(one, other):.0f} and {max(one, other):.0f}"


def _ratio(ratio: float, low: float, high: float) -> str:
    if not np.isfinite(high):
        return "not estimable"
    # A ratio for one year or one unit more is often very near 1.
    return with_range(ratio, low, high, ".3f" if high - low < 0.1 else ".2f")


def outcome_curves(
    ax: "Axes", found: Survival, whole: Survival, titles: dict[Any, str] | None = None
) -> "Axes":
    """Draw curves through points that lie 5 or more events apart. `whole` holds every outcome."""
    rising = "competing_events" in found.summary
    marks: list[Any] = []
    names = []
    for cluster, curve in found.curves.groupby("cluster"):
        events = curve["events"]
        remaining = curve["at_risk"] - events - curve["competing_events"]
        followed = (remaining >= SMALLEST_SHOWN).to_numpy()
        points = coarse_points(events[followed].cumsum())
        if followed.any() and not events.any():
            points = np.array([followed.sum() - 1])
        if not len(points):
            continue
        shown = curve.iloc[np.union1d(spaced(points, _MOST_POINTS), [0, points[-1]])]
        share, low, high = 100 * _coarsened(shown[_estimates(found)].to_numpy().T, whole, cluster)
        place = list(found.summary.index).index(cluster)
        colour = cluster_colour(1 + place)
        marks += ax.plot(shown["time"], share, c=colour, ls=line_style(place))
        ax.fill_between(shown["time"], low, high, color=colour, alpha=0.12, lw=0)
        names.append((titles or {}).get(cluster, f"Cluster {cluster}"))
    if not marks:
        return say(ax, "Too few patients and events to draw")
    unit = (found.time_unit or "time").capitalize()
    ax.set(xlabel=label(f"{unit} from the landmark at {found.landmark:g}", 60), xlim=(0, None))
    if rising:
        ax.set(ylabel=f"Incidence of {label(found.title, 24)} (%)", ylim=(0, None))
    else:
        ax.set(ylabel="Free of the outcome (%)", ylim=(0, 102))
    # Cutting a name short could lose the "with" or "without" that tells two clusters apart.
    lines, columns = 3 if len(names) <= 10 else 1, 1 + len(names) // 16
    key(ax, marks, names, lines, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
    return ax


def add_numbers_at_risk(ax: "Axes", whole: Survival, clusters: list[int]) -> None:
    """Put the ticks at the fixed times, and under them a row of numbers for each cluster."""
    times = whole.at_times["time"].unique()
    words = [_time_in_words(time, whole.time_unit) if time else "0" for time in times]
    ax.set_xticks(times, list(map(label, words)), size=SMALL)
    landmark = _time_in_words(whole.landmark, whole.time_unit)
    ax.set_xlabel(label(f"Time from the landmark at {landmark}", 60), size=SMALL)

    def write(text: str, x: float, row: int, **look: Any) -> None:
        offset = look.pop("dx", 0), -72 * (0.6 + LINE * row)
        place = ax.get_xaxis_transform()
        ax.annotate(text, (x, 0), offset, place, "offset points", size=SMALL, **look)

    write("At risk", 0, 0, dx=-24, ha="right", color=INK, weight="bold")
    for row, cluster in enumerate(clusters, 1):
        write(f"Cluster {cluster}", 0, row, dx=-24, ha="right", color=cluster_colour(cluster))
        for time, count in zip(times, _numbers_at_risk(whole, cluster), strict=False):
            write(count, time, row, ha="center", color=INK)
