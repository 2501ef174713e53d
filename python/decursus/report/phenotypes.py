"""The report of a phenotype model."""

import pandas as pd

from decursus.data.periods import Periods
from decursus.phenotypes.samgep import SAMGEP


def phenotype_report(model: SAMGEP, periods: Periods, *, curves: pd.DataFrame | None = None) -> str:
    """Return a self-contained HTML page about a model and the periods it was fitted to."""
    table = "" if model.accuracy_ is None else model.accuracy_.to_html()
    return f"<!doctype html><title>Phenotype</title>{table}"
