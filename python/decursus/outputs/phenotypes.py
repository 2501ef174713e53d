"""The files of a phenotyping run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from decursus.data.periods import Periods
from decursus.models.files import to_bytes
from decursus.outputs.names import MODEL, REPORT
from decursus.phenotypes.bridge import dated_events
from decursus.phenotypes.cohort import cut_by_rows
from decursus.phenotypes.samgep import SAMGEP
from decursus.report.phenotypes import phenotype_report

_CORRECTED = (
    "The curves are corrected by the cross-validated errors on the labelled patients. Their 95% "
    "intervals end where fewer than 10 of those are followed."
)
_ROWS_PER_PIECE = 1_000_000


def prediction_results(model: SAMGEP, periods: Periods) -> dict[str, Any]:
    """Return the files about each patient, with the source's own dates or times beside them."""
    patients = model.patients(periods)
    if periods.origins is not None:
        patients["origin"] = periods.origins
        patients["onset_time"] = periods.start_times(patients["id"], patients["onset"])
    episodes = None if model.onset_ else model.episodes(periods)
    return {
        "predictions.csv": _predictions(model, periods),
        "patients.csv": patients,
        "predicted_events.csv": dated_events(periods, patients, episodes),
    }


def fit_results(
    model: SAMGEP,
    periods: Periods,
    curves: pd.DataFrame,
    by_group: pd.DataFrame | None,
    patients: int | None = None,
) -> dict[str, Any]:
    """Return the files about the whole cohort, of which `periods` may be a sample of `patients`."""
    weights = model.sampling_.weights[periods.labelled]
    noted = replace(periods, notes=(*periods.notes, *model.sampling_.treatment(), _CORRECTED))
    shown = curves if by_group is None else by_group
    return {
        "curves.csv": curves,
        "group_curves.csv": by_group,
        "weights.csv": None if model.sampling_.source == "equal" else weights.to_frame(),
        "features.csv": model.feature_importance_,
        "accuracy.csv": model.accuracy_,
        MODEL: to_bytes(model),
        REPORT: phenotype_report(model, noted, curves=shown, patients=patients),
    }


def _predictions(model: SAMGEP, periods: Periods) -> Iterator[pd.DataFrame]:
    for patients in cut_by_rows(periods.lengths, _ROWS_PER_PIECE):
        piece = periods.take(range(patients.start, patients.stop))
        frame = model.predict(piece)
        if piece.rules.source == "table" and piece.origins is not None:
            frame["time"] = piece.start_times(frame["id"], frame["period"])
        yield frame
