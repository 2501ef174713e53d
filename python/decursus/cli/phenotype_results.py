"""Fit a phenotype model, write its results and print a summary."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decursus.cli.options import MODEL, REPORT
from decursus.cli.terminal import say, wrote

if TYPE_CHECKING:
    import pandas as pd

    from decursus.data.periods import Periods
    from decursus.data.treatment import Treatment
    from decursus.phenotypes.samgep import SAMGEP

RESULTS = (
    *("predictions.csv", "patients.csv", "curves.csv", "accuracy.csv", "features.csv"),
    *("predicted_events.csv", "weights.csv", "group_curves.csv", "draws.csv", MODEL, REPORT),
)
_CORRECTED = (
    "The curves are corrected by the cross-validated errors on the labelled patients. Their 95% "
    "intervals end where fewer than 10 of those are followed."
)
_ROWS_PER_PIECE = 1_000_000
_SHOWN = {"auc": "AUC", "f1": "F1 at 95% specificity", "brier": "Brier score"}


def fit_and_write(
    periods: "Periods",
    out: Path,
    inputs: Iterable[object] = (),
    treatment: "Treatment | None" = None,
    by: "pd.Series[Any] | None" = None,
    draws: int = 0,
    **settings: Any,
) -> "SAMGEP":
    """Fit `SAMGEP(**settings)`, as an onset phenotype if the periods are of one."""
    from decursus.io.results import write_results
    from decursus.models.files import to_bytes
    from decursus.phenotypes.samgep import SAMGEP
    from decursus.report.phenotypes import phenotype_report

    model = SAMGEP(**{"onset": periods.onset, **settings}).fit(periods)
    results = prediction_results(model, periods, model.corrected_curves(periods))
    results["group_curves.csv"] = None if by is None else model.corrected_curves(periods, by)
    results["draws.csv"] = model.draws(periods, draws) if draws else None
    weights = model.sampling_.weights[periods.labelled]
    results["weights.csv"] = None if model.sampling_.source == "equal" else weights.to_frame()
    results["features.csv"] = model.feature_importance_
    results["accuracy.csv"] = model.accuracy_
    results[MODEL] = to_bytes(model, treatment)
    results[REPORT] = phenotype_report(
        model,
        replace(periods, notes=(*periods.notes, *model.sampling_.treatment(), _CORRECTED)),
        curves=results["curves.csv" if by is None else "group_curves.csv"],
    )
    write_results(out, results, inputs, model.n_jobs)
    say(*_summary(model, periods), wrote(results, out))
    return model


def prediction_results(
    model: "SAMGEP", periods: "Periods", curves: "pd.DataFrame | None" = None
) -> dict[str, Any]:
    """Return the files that need no labels, with the source's own dates or times beside them."""
    from decursus.phenotypes.bridge import dated_events

    patients = model.patients(periods)
    if periods.origins is not None:
        patients["origin"] = periods.origins
        patients["onset_time"] = periods.start_times(patients["id"], patients["onset"])
    return {
        "predictions.csv": _predictions(model, periods),
        "patients.csv": patients,
        "curves.csv": model.curves(periods) if curves is None else curves,
        "predicted_events.csv": dated_events(
            periods, patients, None if model.onset_ else model.episodes(periods)
        ),
    }


def _predictions(model: "SAMGEP", periods: "Periods") -> Iterator["pd.DataFrame"]:
    from decursus.phenotypes.cohort import cut_by_rows

    for patients in cut_by_rows(periods.lengths, _ROWS_PER_PIECE):
        piece = periods.take(range(patients.start, patients.stop))
        frame = model.predict(piece)
        if piece.rules.source == "table" and piece.origins is not None:
            frame["time"] = piece.start_times(frame["id"], frame["period"])
        yield frame


def sizes(model: "SAMGEP", periods: "Periods") -> str:
    """Return the first line of a summary."""
    return (
        f"{len(periods):,} patients ({periods.labelled.sum():,} labelled), "
        f"{len(periods.periods):,} periods, {len(periods.features):,} features; "
        f"{'an onset' if model.onset else 'a relapsing'} phenotype"
    )


def _summary(model: "SAMGEP", periods: "Periods") -> Iterator[str]:
    yield sizes(model, periods)
    yield from periods.notes
    yield from model.sampling_.summary()
    if model.accuracy_ is not None:
        yield "Cross-validated on the labelled patients, with 95% intervals:"
        for metric, name in _SHOWN.items():
            row = model.accuracy_.loc[metric]
            yield (
                f"  {name:<23}{row['estimate']:.3f} ({row['low']:.3f} to {row['high']:.3f}); "
                f"time alone {row['time_alone']:.3f}"
            )
    yield f"Strongest features: {', '.join(model.feature_importance_.index[:5])}"
