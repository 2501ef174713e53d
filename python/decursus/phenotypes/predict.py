"""A cohort's posterior as tables: by period, patient and episode, as dated events, and as draws."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Bools, Floats, Ints, owners
from decursus._parallel import Jobs, run_blocks
from decursus.data.events import Events
from decursus.data.ids import id_hashes, match_ids
from decursus.data.labels import as_onset, name_patients
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.phenotypes.curves import FollowUp, added_up, row_terms, sums_by_period
from decursus.phenotypes.in_progress import PastOnly
from decursus.phenotypes.inference import MixturePosterior, most_likely_path, next_state
from decursus.phenotypes.metrics import count_episodes
from decursus.phenotypes.model import ROWS_PER_BLOCK, PhenotypeModel
from decursus.phenotypes.panel import Panel, cut_by_rows

OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")
_ONSET_QUANTILES = {"onset": 0.5, "onset_low": 0.05, "onset_high": 0.95}


class Predictions:
    """Runs the model over a cohort once, and keeps what the `wanted` tables need.

    Each of `wanted` names a method: "rows", "patients", "episodes" or "sums". `prevalent` is the
    share of first-period cases that predate the record. With `past`, each period is predicted from
    the past alone, and only "rows" can be had.
    """

    def __init__(
        self,
        model: PhenotypeModel,
        periods: Periods,
        wanted: Collection[str],
        use_labels: bool = True,
        n_jobs: Jobs = 1,
        prevalent: float = 0.0,
        past: PastOnly | None = None,
    ) -> None:
        self._reviewed = reviewed = use_labels and model.onset and not past
        if reviewed:
            as_onset(periods)

        def summarise(panel: Panel, patients: slice) -> dict[str, Any]:
            if past:
                return {"rows": list(past.predict(panel, model.scores(panel)))}
            posterior = model.posterior(panel, use_labels)
            tables = {n: make(panel, posterior) for n, make in _SUMMARIES.items() if n in wanted}
            follow_up = FollowUp.of(periods, patients, prevalent, reviewed)
            if "patients" in wanted and model.onset and prevalent:
                at_entry = posterior.probability[panel.offsets[:-1]]
                tables["patients"]["prevalent"] = at_entry * follow_up.prevalent
            if "sums" in wanted:
                tables["sums"] = sums_by_period(
                    panel.periods, row_terms(panel, posterior, follow_up)
                )
            return tables

        self.periods, done = periods, 0
        self._blocks: list[dict[str, Any]] = []
        # Filled in place, since joining the blocks would hold the largest table twice.
        self._outputs = np.empty((2 if past else 3, len(periods.periods) * ("rows" in wanted)))
        for block in model.map_blocks(summarise, periods, n_jobs):
            if columns := block.pop("rows", None):
                self._outputs[:, done : done + len(columns[0])] = columns
                done += len(columns[0])
            self._blocks.append(block)

    def rows(self, patients: slice = slice(None)) -> pd.DataFrame:
        """Return a row for each period of these consecutive patients."""
        return prediction_frame(self.periods, self._outputs, patients)

    def patients(self) -> pd.DataFrame:
        """Return a row for each patient."""
        columns = self._joined("patients")
        before, onsets = self.periods.prevalent, self.periods.onsets
        for name in _ONSET_QUANTILES:
            if self._reviewed and before is not None and onsets is not None:
                # Only a chart can date an onset that precedes the record.
                dated = (before == 1) & np.isfinite(onsets)
                columns[name][dated] = onsets[dated]
            columns[name] = pd.arrays.IntegerArray(columns[name], columns["probability"] < 0.5)
        return pd.DataFrame({"id": self.periods.ids, **columns})

    def episodes(self) -> pd.DataFrame:
        """Return a row for each episode on a most likely path."""
        columns = self._joined("episodes")
        return pd.DataFrame({"id": self.periods.ids.repeat(columns.pop("counts")), **columns})

    def sums(self) -> pd.DataFrame:
        """Return the sums by period from which curves are made."""
        return added_up(block["sums"] for block in self._blocks)

    def _joined(self, table: str) -> dict[str, Any]:
        blocks = [block[table] for block in self._blocks]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def prediction_frame(
    periods: Periods, outputs: Floats, patients: slice = slice(None)
) -> pd.DataFrame:
    """Return a row for each period. `outputs` holds `OUTPUTS` for all rows, and is not copied."""
    start, stop, _ = patients.indices(len(periods))
    offsets = periods.offsets[start : stop + 1]
    rows = slice(offsets[0], offsets[-1])
    ids = periods.ids[patients].repeat(np.diff(offsets))
    columns = {"id": ids, "period": periods.periods[rows].copy()}
    return pd.DataFrame(columns | dict(zip(OUTPUTS, outputs[:, rows], strict=False)), copy=False)


def _by_patient(panel: Panel, posterior: MixturePosterior) -> dict[str, Floats | Ints]:
    """Return the columns of `SAMGEP.patients`."""
    starts, lasts = panel.offsets[:-1], panel.offsets[1:] - 1
    cumulative = posterior.cumulative_probability
    ever = cumulative[lasts]
    columns: dict[str, Floats | Ints] = {"probability": ever}
    for name, quantile in _ONSET_QUANTILES.items():
        early = cumulative < (quantile * ever)[panel.owners]
        columns[name] = panel.periods[starts + np.add.reduceat(early, starts, dtype=np.int64)]
    return columns | {
        "expected_episodes": posterior.expected_episodes[lasts],
        "expected_periods": np.add.reduceat(posterior.probability, starts),
        "first_period": panel.periods[starts],
        "last_period": panel.periods[lasts],
    }


def _by_episode(panel: Panel, posterior: MixturePosterior) -> dict[str, Ints]:
    """Return each episode's `start` and `end`, and the `counts` of episodes by patient."""
    on = most_likely_path(posterior.pairs, panel.offsets) == 1
    first = panel.gaps == 0
    begins = on & (first | ~np.roll(on, 1))
    ends = on & np.roll(first | ~on, -1)
    counts = np.bincount(panel.owners[begins], minlength=len(panel))
    return {"counts": counts, "start": panel.periods[begins], "end": panel.periods[ends]}


_SUMMARIES: dict[str, Callable[[Panel, MixturePosterior], Any]] = {
    "rows": lambda _, posterior: [getattr(posterior, name) for name in OUTPUTS],
    "patients": _by_patient,
    "episodes": _by_episode,
}


def undated(patients: pd.DataFrame) -> Bools:
    """Return the cases in `SAMGEP.patients` who probably predate their record, at no known time."""
    if "prevalent" not in patients:
        return np.zeros(len(patients), dtype=bool)
    at_entry = (patients["onset"] == patients["first_period"]).to_numpy(bool, na_value=False)
    return at_entry & (patients["prevalent"] > patients["probability"] / 2).to_numpy()


def dated_events(
    periods: Periods,
    patients: pd.DataFrame,
    episodes: pd.DataFrame | None,
    names: tuple[str, str] = ("onset", "relapse"),
) -> pd.DataFrame:
    """Return `id`, `time` and `event`, from the tables `SAMGEP.patients` and `.episodes`."""
    onsets = patients["onset"].to_numpy(np.float64, na_value=np.nan)
    cases = np.flatnonzero(~np.isnan(onsets))
    whose = starts = cases[:0]
    if episodes is not None:
        whose = periods.ids.get_indexer(pd.Index(episodes["id"]))
        starts = episodes["start"].to_numpy()
    again = (np.diff(whose, prepend=-1) == 0) & (starts > onsets[whose])
    positions, numbers = np.append(cases, whose[again]), np.append(onsets[cases], starts[again])
    order = np.lexsort((numbers, positions))
    ids = periods.ids[positions[order]]
    firsts = np.where(undated(patients)[cases], f"{names[0]} before the record", names[0])
    events = np.append(firsts, np.repeat(names[1], again.sum()))[order]
    return pd.DataFrame(
        {"id": ids, "time": periods.start_times(ids, numbers[order]), "event": events}
    )


def with_events(events: Events, added: pd.DataFrame) -> Events:
    """Return the events with those of a table from `dated_events` among them."""
    if not isinstance(events, Events):
        raise InputError("add_events takes Events first. Get them with read_events.")
    codes, types = added["event"].factorize()
    if taken := sorted(set(types) & set(events.types)):
        raise InputError(
            f"The events already have a type {taken[0]!r}. "
            "Give other names with onset= and relapse=."
        )
    positions = match_ids(events.ids, added["id"])
    if (absent := positions < 0).any():
        raise InputError(
            f"The events lack {name_patients(pd.Index(added['id'][absent].unique()))}. "
            "Give the events from which the periods were made."
        )
    blanks = np.full(len(added), np.nan)
    ends, values = (
        None if column is None else np.append(column, blanks)
        for column in (events.ends, events.values)
    )
    merged = Events.from_rows(
        events.ids,
        np.append(owners(events.offsets), positions),
        np.append(events.codes, len(events.types) + codes).astype(np.int32),
        np.append(events.times, events.to_times(positions, added["time"].to_numpy())),
        (*events.types, *types),
        ends=ends,
        values=values,
    )
    rows = ("offsets", "codes", "times", "types", "ends", "values")
    return replace(events, **{name: getattr(merged, name) for name in rows})


def draw_states(
    periods: Periods, models: Sequence[PhenotypeModel], seed: int, n_jobs: Jobs
) -> Bools:
    """Return draws x rows of states: one history from each model, true to the known labels."""
    keys = id_hashes(periods.ids, seed // 2)  # Not the fit's own seed, which decides the folds.

    def work(patients: slice) -> Bools:
        panel = models[0].features.panel(periods, patients)
        states = np.empty((len(models), len(panel.periods)), dtype=bool)
        for draw, model in enumerate(models):
            if not draw or model is not models[draw - 1]:
                posterior = model.posterior(panel, use_labels=True)
                steps = np.hstack(
                    [next_state(chain.pairs)[:, :, 1].T for chain in posterior.chains]
                )
            own = pd.util.hash_array(keys[patients] + np.uint64(draw))
            states[draw] = _draw_history(panel, posterior.shares, steps, own)
        return states

    blocks = cut_by_rows(periods.lengths, ROWS_PER_BLOCK)
    return np.hstack(list(run_blocks(work, blocks, n_jobs, "Drawing")))


def _draw_history(panel: Panel, shares: Floats, steps: Floats, keys: NDArray[np.uint64]) -> Bools:
    """Return a random state for each row. A patient's key is the seed of their history.

    `steps` is the chance of state 1 after each state, for the rows of one chain after another.
    """
    chains = (_uniform(keys) >= shares.cumsum(axis=0)[:-1]).sum(axis=0)
    rows = np.arange(len(panel.periods))
    chance = _uniform(keys[panel.owners] + panel.time.astype(np.uint64))
    after_well, after_ill = chance < steps.take(rows + len(rows) * chains[panel.owners], axis=1)
    # A step sets the state whatever it was, or keeps it, or flips it: no loop is needed.
    sets = (after_well == after_ill) | (panel.gaps == 0)
    latest = np.maximum.accumulate(rows * sets)
    flips = np.cumsum(after_well & ~sets)
    return after_well[latest] ^ ((flips - flips[latest]) % 2 == 1)


def _uniform(keys: NDArray[np.uint64]) -> Floats:
    """Return a number in [0, 1) for each key."""
    return (pd.util.hash_array(keys) >> np.uint64(11)) * 2.0**-53


def draws_by_period(periods: Periods, states: Bools) -> pd.DataFrame:
    """Return `id`, `period` and a column of 0 and 1 for each draw."""
    columns = {f"draw_{draw}": each.view(np.int8) for draw, each in enumerate(states, 1)}
    keys = {"id": periods.ids.repeat(periods.lengths), "period": periods.periods}
    return pd.DataFrame(keys | columns)


def draws_by_patient(periods: Periods, states: Bools) -> pd.DataFrame:
    """Return a row for each draw and patient, as a survival model takes it."""
    starts, lasts = periods.offsets[:-1], periods.offsets[1:] - 1
    tables = []
    for draw, each in enumerate(states, 1):
        episodes = count_episodes(each, periods.offsets)
        first = starts + np.add.reduceat(episodes == 0, starts, dtype=np.int64)
        columns = {
            "draw": draw,
            "id": periods.ids,
            "event": (first <= lasts).astype(np.int8),
            "period": periods.periods[np.minimum(first, lasts)],
            "episodes": episodes[lasts].astype(np.int64),
            "first_period": periods.periods[starts],
            "last_period": periods.periods[lasts],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
