"""Fit a phenotype model, write its results and print a summary."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decursus.cli.terminal import say, wrote

if TYPE_CHECKING:
    import pandas as pd

    from decursus.data.periods import Periods
    from decursus.phenotypes.samgep import SAMGEP

_SHOWN = {"auc": "AUC", "f1": "F1 at 95% specificity", "brier": "Brier score"}


def fit_and_write(
    periods: "Periods",
    out: Path,
    inputs: Iterable[object] = (),
    by: "pd.Series[Any] | None" = None,
    draws: int = 0,
    **settings: Any,
) -> "SAMGEP":
    """Fit `SAMGEP(**settings)`."""
    from decursus.io.results import write_results
    from decursus.outputs.phenotypes import fit_results, prediction_results
    from decursus.phenotypes.samgep import SAMGEP

    model = SAMGEP(**settings).fit(periods)
    by_group = None if by is None else model.corrected_curves(periods, by)
    results = prediction_results(model, periods)
    results["draws.csv"] = model.draws(periods, draws) if draws else None
    results |= fit_results(model, periods, model.corrected_curves(periods), by_group)
    write_results(out, results, inputs, model.n_jobs)
    say(*summary(model, periods), wrote(results, out))
    return model


def sizes(model: "SAMGEP", periods: "Periods") -> str:
    """Return the first line of a summary."""
    return (
        f"{len(periods):,} patients ({periods.labelled.sum():,} labelled), "
        f"{len(periods.periods):,} periods, {len(periods.features):,} features; "
        f"{'an onset' if model.onset_ else 'a relapsing'} phenotype"
    )


def summary(model: "SAMGEP", periods: "Periods") -> Iterator[str]:
    """Yield the lines that a fit prints."""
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
