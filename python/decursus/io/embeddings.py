"""Read a vector for each feature."""

import re
from typing import Any

import numpy as np
import pandas as pd

from decursus.errors import InputError
from decursus.io.columns import Format, as_text
from decursus.io.numbers import as_numbers
from decursus.io.period_features import is_words
from decursus.io.tables import Source, read_table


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
    if all(_is_fraction(column.name) for column in dimensions[:3]):
        raise InputError(f"{table.name} has no header. Add a first line such as feature,v1,v2.")
    codes, features = as_text(names)
    names.refuse(pd.Index(codes).duplicated(), "{} has more than one vector. Keep one.")
    return pd.DataFrame(
        np.column_stack([as_numbers(column) for column in dimensions]),
        pd.Index(features, name="feature")[codes],
        [column.name for column in dimensions],
    )


def _named_by_index(frame: pd.DataFrame) -> bool:
    return all(map(pd.api.types.is_float_dtype, frame.dtypes)) and "feature" not in frame


def _is_fraction(name: str) -> bool:
    return re.fullmatch(r"-?\d*[.,]\d+([eE]-?\d+)?", name) is not None
