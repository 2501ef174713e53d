"""The names of the files that each kind of run may write."""

MODEL, REPORT = "model.decursus", "report.html"
CLUSTERING = (
    *("assignments.csv", "pathways.csv", "clarity.csv", "attrition.csv", "selection.csv"),
    *("contrasts.csv", "baseline.csv", "discrepancy.csv", "survival.csv", "survival_curves.csv"),
    *(MODEL, REPORT),
)
PREDICTION = (
    *("assignments.csv", "clarity.csv", "attrition.csv", "unknown_types.csv"),
    *("predictions.csv", "patients.csv", "curves.csv", "predicted_events.csv"),
)
