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
    from decursus.outputs.phenotypes import Study
    from decursus.phenotypes.samgep import SAMGEP

    model = SAMGEP(**settings)
    study = Study.fit(model, periods, by, draws, 0)
    results, sums = study.per_patient(periods, model.n_jobs)
    results |= study.results(periods, [sums], len(periods))
    write_results(out, results, inputs, model.n_jobs)
    say(sizes(model, periods), *periods.notes, *summary(model), wrote(results, out))
    return model


def sizes(model: "SAMGEP", periods: "Periods") -> str:
    """Return the first line of a summary."""
    return counted(model, len(periods), periods.labelled.sum(), len(periods.periods))


def counted(model: "SAMGEP", patients: int, labelled: int, periods: int) -> str:
    """Return that line from the counts."""
    return (
        f"{patients:,} patients ({labelled:,} labelled), {periods:,} periods, "
        f"{len(model.model_.features.names):,} features; "
        f"{'an onset' if model.onset_ else 'a relapsing'} phenotype"
    )


def summary(model: "SAMGEP") -> Iterator[str]:
    """Yield the lines that tell of the fit."""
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
