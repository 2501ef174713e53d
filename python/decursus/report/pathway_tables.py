"""The tables of a pathway report, as text that discloses no small count."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from decursus.pathways.contrast_words import share_in_words
from decursus.pathways.wording import duration_in_words
from decursus.report.digest import Digest
from decursus.report.disclosure import SMALLEST_SHOWN, WITHHELD, Tally, as_stated, percent, split

if TYPE_CHECKING:
    from decursus.pathways.survival import Survival


def step_table(digest: Digest, cluster: int) -> pd.DataFrame:
    """Return the steps of one average."""
    size, unit = len(digest.counted[cluster]), digest.cohort.time_unit
    steps: Any = digest.steps[digest.steps["cluster"] == cluster]
    rows = [
        (
            step.event,
            share_in_words(as_stated(round(step.counted_support * size), size), size, step.support),
            duration_in_words(step.time, unit),
            " to ".join(duration_in_words(t, unit) for t in (step.time_q25, step.time_q75)),
        )
        for step in steps.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Step", "Patients who match it", "Time", "Middle half"])


def quality_table(digest: Digest) -> pd.DataFrame:
    """Return how clear and how tight each cluster is."""
    model, rows = digest.model, []
    measures = model.clarity_.to_numpy(), model.assignments_["distance"].to_numpy()
    for cluster, size in digest.sizes.items():
        members = model.labels_ == cluster
        spreads = [np.quantile(values[members], [0.5, 0.25, 0.75]) for values in measures]
        rows.append((cluster, f"{size:,}", *(_spread(*each) for each in spreads)))
    return pd.DataFrame(rows, columns=["Cluster", "Patients", "Clarity", "Distance to the average"])


def baseline_text(digest: Digest, baseline: pd.DataFrame) -> pd.DataFrame:
    """Return `baseline_table` with a column for each cluster."""
    # Standardised differences compare with all other patients, so they would tell of hidden ones.
    whole = len(digest.sizes) == len(digest.model.clusters_)
    rows = []
    shown = baseline[baseline["cluster"].isin(list(digest.sizes))]
    for name, own in shown.groupby("covariate", sort=False):
        numeric = bool(own["share"].isna().all())
        counts = own.pivot(index="level", columns="cluster", values="patients")
        counts = counts.reindex(own["level"].unique())
        firsts = own.drop_duplicates("cluster").set_index("cluster")
        missing, lacking = firsts["missing"], firsts["missing_share"].to_numpy()
        columns = [split([*counts[cluster], missing[cluster]]) for cluster in digest.sizes]
        *levels, unknown = zip(*columns, strict=True)
        for level, tallies in zip(counts.index, levels, strict=True):
            cells: Any = own[own["level"] == level]
            if numeric:
                title, texts = f"{name}, median (quartiles)", map(_median, cells.itertuples())
                told = bool((cells["of"] >= SMALLEST_SHOWN).all())
            else:
                title, texts = (
                    f"{name}: {level}",
                    map(_part, tallies, cells["share"] * (1 - lacking)),
                )
                told = all(tally and tally.exact for tally in (*tallies, *unknown))
            differences = [_difference(smd) if whole and told else "" for smd in cells["smd"]]
            rows.append([title, *(f"{a}{b}" for a, b in zip(texts, differences, strict=True))])
        if missing.any():
            rows.append([f"{name}: missing", *map(_part, unknown, lacking)])
    header = [f"Cluster {cluster}\n(n = {size:,})" for cluster, size in digest.sizes.items()]
    return pd.DataFrame(rows, columns=["Covariate", *header])


def discrepancy_text(discrepancy: pd.DataFrame) -> pd.DataFrame:
    """Return `discrepancy_test` without its counts and F, which tell how many lack a value."""
    return pd.DataFrame(
        {
            "Covariate": discrepancy.index,
            "Groups": discrepancy["groups"].to_numpy(),
            "Discrepancy explained": [number(r2, ".1%") for r2 in discrepancy["pseudo_r2"]],
            "p": [p_value(p) for p in discrepancy["p_value"]],
        }
    )


def survival_text(digest: Digest, survival: "Survival") -> pd.DataFrame:
    """Return each cluster's outcomes, median survival and hazard ratio."""
    summary: Any = survival.summary
    reference = summary["events"][summary["events"] > 0].head(1)
    # The width of a ratio's interval tells how many events both of its clusters had.
    comparable = (reference >= SMALLEST_SHOWN).all()
    rows = []
    for row in summary.loc[list(digest.sizes)].itertuples():
        parts = split(outcome_counts(row))
        median = ratio = p = ""
        if row.events >= SMALLEST_SHOWN:
            reached = np.isfinite(row.median)
            median = duration_in_words(row.median, survival.time_unit) if reached else "not reached"
            if row.Index in reference.index:
                ratio = "reference"
            elif comparable and np.isfinite(row.hazard_ratio):
                ratio = _spread(row.hazard_ratio, row.hazard_ratio_low, row.hazard_ratio_high)
                p = p_value(row.p_value)
        rows.append((row.Index, *(part or WITHHELD for part in parts), median, ratio, p))
    columns = (
        *("Cluster", "Not followed past the landmark", "Had the outcome", "Censored"),
        *("Median survival", "Hazard ratio (95% interval)", "p"),
    )
    return pd.DataFrame(rows, columns=list(columns))


def outcome_counts(row: Any) -> list[int]:
    """Return a cluster's patients who were not followed, had the outcome, or were censored."""
    return [row.patients - row.at_risk, row.events, row.at_risk - row.events]


def number(value: float, style: str) -> str:
    """Return a number, or nothing where there is none."""
    return "" if np.isnan(value) else format(value, style)


def p_value(p: float) -> str:
    """Return a p-value as journals print it."""
    return "<0.001" if p < 0.001 else number(p, ".3f")


def _spread(middle: float, low: float, high: float, style: str = ".2f") -> str:
    return f"{middle:{style}} ({low:{style}} to {high:{style}})"


def _median(row: Any) -> str:
    if row.of < SMALLEST_SHOWN:
        return WITHHELD
    largest = max(abs(row.q25), abs(row.q75))
    style = (
        ",.0f" if largest >= 10_000 else ".0f" if largest >= 100 else ".3g"
    )  # A year has no comma.
    return _spread(row.median, row.q25, row.q75, style)


def _part(tally: Tally | None, share: float) -> str:
    if tally is None:
        return WITHHELD
    return f"{tally} ({percent(share)})" if tally.exact and tally.low else str(tally)


def _difference(smd: float) -> str:
    return f"\nSMD {smd:+.2f}" if np.isfinite(smd) else ""
