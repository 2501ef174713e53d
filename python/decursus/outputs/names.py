"""The names of the files that each kind of run may write."""

import os
from pathlib import Path

from decursus.errors import InputError

MODEL, REPORT = "model.decursus", "report.html"
CLUSTERING = (
    *("assignments.csv", "pathways.csv", "clarity.csv", "attrition.csv", "selection.csv"),
    *("contrasts.csv", "baseline.csv", "discrepancy.csv", "survival.csv", "survival_curves.csv"),
    *(MODEL, REPORT),
)
PHENOTYPING = (
    *("predictions.csv", "patients.csv", "curves.csv", "accuracy.csv", "features.csv"),
    *("predicted_events.csv", "weights.csv", "group_curves.csv", "draws.csv", MODEL, REPORT),
)
PREDICTION = (
    *("assignments.csv", "clarity.csv", "attrition.csv", "unknown_types.csv"),
    *("predictions.csv", "patients.csv", "curves.csv", "predicted_events.csv"),
)


def check_not_a_fit(out: str | os.PathLike[str]) -> None:
    """Keep predictions from replacing the files of a fit."""
    if (Path(out) / MODEL).exists():
        raise InputError(f"{out} holds the results of a fit. Give another folder for these.")
