"""Read a vector for each feature."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decursus.errors import InputError
from decursus.io.columns import Format, as_text
from decursus.io.numbers import as_numbers, is_number
from decursus.io.period_features import is_words
from decursus.io.tables import Source, read_table
from decursus.io.totals import named_total


def read_embeddings(source: Source, **format: Any) -> pd.DataFrame:
    """Return a frame indexed by feature name, from a table with a header and a row per feature.

    The names are in the column `feature` or else the first. Each column of numbers is a dimension.
    The other arguments are those of `read_events`.
    """
    if isinstance(source, pd.DataFrame) and _named_by_index(source):
        source = source.rename_axis("feature")
    table = read_table(source, {}, {"feature": "feature"}, rest=True, format=Format(**format))
    names, *dimensions = table.every
    dimensions = [column for column in dimensions if column.name and not is_words(column)]
    if not dimensions:
        raise InputError(f"{table.name} has no vectors. Give a name and its numbers on each row.")
    if _is_vector([column.name for column in dimensions]):
        raise InputError(f"{table.name} has no header. Add a first line such as feature,v1,v2.")
    codes, features = as_text(names)
    vectors = np.column_stack([as_numbers(column) for column in dimensions])
    # A word may be "total", but then its vector is not the sum of the others.
    keep = ~named_total(names)
    for row in np.flatnonzero(~keep):
        with np.errstate(all="ignore"):
            sums = np.delete(vectors, row, axis=0).sum(axis=0)
            keep[row] = np.abs(vectors[row] - sums).max() >= 0.02 * np.abs(sums).max()
    repeated = pd.Index(codes[keep]).duplicated()
    names.filter(keep).refuse(repeated, "{} has more than one vector. Keep one.")
    index = pd.Index(features, name="feature")[codes[keep]]
    return pd.DataFrame(vectors[keep], index, [column.name for column in dimensions])


def _named_by_index(frame: pd.DataFrame) -> bool:
    floats = all(map(pd.api.types.is_float_dtype, frame.dtypes))
    return floats and frame.index.nlevels == 1 and "feature" not in frame


def _is_vector(header: list[str]) -> bool:
    """Whether the names are numbers, and not just those of the dimensions."""
    return bool(is_number(pa.array(header)).all()) and not all(map(str.isdigit, header))
