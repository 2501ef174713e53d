"""Comparing a run's clusters by the user's covariates and outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from decursus._wording import listed
from decursus.data.events import Events
from decursus.data.follow_up import last_observed
from decursus.data.ids import match_ids
from decursus.errors import InputError
from decursus.pathways.clustering import PathwayClustering
from decursus.pathways.compare.baseline import baseline_table
from decursus.pathways.compare.discrepancy import discrepancy_test
from decursus.pathways.compare.inputs import keyed, lined_up
from decursus.pathways.compare.membership import membership_odds
from decursus.pathways.compare.outcomes import checked_landmark, checked_outcomes
from decursus.pathways.compare.regression import NotEstimableError
from decursus.pathways.compare.survival import Survival, survival_by_cluster

FILES = (
    *("baseline.csv", "membership.csv", "discrepancy.csv", "survival.csv", "survival_curves.csv"),
    *("survival_times.csv", "competing.csv", "competing_curves.csv"),
)
_CENSORED = "end of observation"


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The user's tables by id. `survival` is when follow-up ended, and how."""

    covariates: pd.DataFrame | None
    survival: "tuple[pd.Series[Any], pd.Series[Any]] | None"
    settings: Mapping[str, Any]
    """Keyword arguments of `survival_by_cluster`."""

    def __bool__(self) -> bool:
        return self.covariates is not None or self.survival is not None or bool(self.event)

    @property
    def event(self) -> str | None:
        """The type of event that is the outcome, where no table gives it."""
        outcome = self.settings["outcome"]
        return str(outcome) if self.survival is None and outcome is not None else None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that were given, keyed by id."""
        outcomes = None if self.survival is None else self.survival[0]
        given = {"covariates": self.covariates, "outcomes": outcomes}
        return {name: keyed(table) for name, table in given.items() if table is not None}

    def completed(self, cohort: Events) -> "Comparisons":
        """Add what the source itself has: age and sex as covariates, and an event as outcome."""
        own, settings, survival = cohort.covariates, dict(self.settings), self.survival
        if isinstance(names := settings["adjust"], str | Sequence):
            known = dict(own.items())
            if self.covariates is not None:
                known |= lined_up(self.covariates, cohort.ids).items()
            names = [names] if isinstance(names, str) else names
            if lacking := [name for name in names if name not in known]:
                raise InputError(
                    f"There is no column {lacking[0]!r} to adjust for, only "
                    f"{listed(known) or 'none'}. Give it in a table with --covariates."
                )
            settings["adjust"] = pd.DataFrame({name: known[name] for name in names})
        if self.event:
            survival = _survival(cohort, self.event)
            settings["censored"] = [_CENSORED if (survival[1] == _CENSORED).any() else 0]
        covariates = own if self.covariates is None and len(own.columns) else self.covariates
        return Comparisons(covariates, survival, settings)

    def check(self, cohort: Events) -> list[str]:
        """Show a fault before the clustering starts, and return notes on the tables."""
        notes = []
        if self.survival is not None:
            checked_landmark(cohort, self.settings["landmark"])
            meanings = self.settings["outcome"], self.settings["censored"]
            _, _, (outcome, *competing), censoring = checked_outcomes(
                cohort, *self.survival, *meanings
            )
            read = {"outcome": [outcome], "censoring": censoring, "competing": competing}
            told = (f"{kind} is {' or '.join(values)}" for kind, values in read.items() if values)
            notes.append(f"In the survival table, the {'; '.join(told)}.")
        for name, table in self.tables.items():
            lined_up(table, cohort.ids)
            if lacking := len(cohort) - (match_ids(table.index, cohort.ids) >= 0).sum():
                notes.append(f"Patients with no row among the {name}: {lacking:,}.")
        return notes

    def make(
        self,
        model: PathwayClustering,
        sample: Events,
        weights: "pd.Series[float] | None",
        everyone: Events,
        assigned: pd.DataFrame | None,
    ) -> tuple[dict[str, Any], list[str]]:
        """Return keyword arguments of the report, and notes. `assigned` is of `everyone`."""
        found: dict[str, Any] = {}
        notes: list[str] = []
        if assigned is None:
            return found, notes
        labels, reference = assigned["cluster"].to_numpy(), self.settings["reference"]
        if self.survival is not None:
            found["survival"] = survival_by_cluster(
                everyone, labels, *self.survival, **self.settings, sample_weight=weights
            )
        if self.covariates is not None:
            known = everyone, labels, self.covariates
            found["baseline"] = baseline_table(*known, sample_weight=weights)
            try:
                found["membership"] = membership_odds(
                    *known, reference=reference, sample_weight=weights
                )
                used = listed(found["membership"]["covariate"].unique(), 12)
                notes.append(
                    f"The odds of membership come from one regression on {used}. Each must be "
                    "known by time 0; choose them with --covariate."
                )
            except NotEstimableError as error:
                notes += [f"There is no membership.csv. {error}"] * (model.n_clusters_ > 1)
            found["discrepancy"] = discrepancy_test(
                sample,
                self.covariates,
                model.metric_,
                sample_weight=weights,
                random_state=model.random_state,
                n_jobs=model.n_jobs,
            )
            found["discrepancy"]["sampled"] |= len(sample) < len(everyone)
        return found, notes


def _survival(cohort: Events, event: str) -> "tuple[pd.Series[Any], pd.Series[Any]]":
    """Return when and how each patient's follow-up ended. Death competes with the event."""
    assert cohort.outcomes is not None
    if np.isnan(cohort.outcomes).all():
        raise InputError(
            f"No patient has the event {event!r} after time 0. Name a type of the source with "
            "--outcome, or give a table with --survival. In OMOP, --tables and --concept must "
            "take the outcome too."
        )
    had = cohort.outcomes <= np.nan_to_num(last_observed(cohort), nan=np.inf)
    ends = np.where(had, cohort.outcomes, np.nan if cohort.follow_up is None else cohort.follow_up)
    if np.isnan(ends).any():
        raise InputError(
            f"The follow-up of patient {cohort.ids[int(np.isnan(ends).argmax())]} has no end. An "
            "event as the outcome needs everybody's: give --study-end, --observed or --follow-up."
        )
    how = np.where(had, event, np.where(cohort.died, "Death", _CENSORED))
    when = (
        cohort.to_dates(np.arange(len(cohort)), ends)
        if cohort.dated or not cohort.time_unit
        else ends
    )
    return pd.Series(when, cohort.ids, name="time"), pd.Series(how, cohort.ids, name="event")


def comparison_files(found: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Return the files of what `Comparisons.make` found, by name."""
    files = {f"{name}.csv": table for name, table in found.items() if name != "survival"}
    if (survival := found.get("survival")) is None:
        return files
    files["survival.csv"] = _summary(survival)
    files["survival_curves.csv"], files["survival_times.csv"] = survival.curves, survival.at_times
    if others := survival.competing:
        files["competing.csv"] = _by_outcome({x: _summary(x).reset_index() for x in others})
        files["competing_curves.csv"] = _by_outcome({each: each.curves for each in others})
    return files


def _summary(survival: Survival) -> pd.DataFrame:
    return survival.summary.assign(log_rank_p_value=survival.p_value)


def _by_outcome(tables: dict[Survival, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(
        {key.outcome: table for key, table in tables.items()}, names=["outcome"]
    ).droplevel(1)
