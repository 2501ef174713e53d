"""The rows of totals that spreadsheets add to a table."""

import numpy as np
import pyarrow.compute as pc

from decursus._arrays import Bools
from decursus.io.columns import Column, mask

# Only this one spelling of "Sum", because ids that are made of letters run through SUM.
_TOTAL = (
    r"^\s*(Sum|(?i:(grand |sub-?)?total[se]?|total g[eé]n[eé]ral|totaal|summe|somme"
    r"|gesamt(ergebnis|summe)?)):?\s*$"
)


def named_total(names: Column) -> Bools:
    """Return which rows are called Total, or the like."""
    if not names.is_text:
        return np.zeros(len(names), dtype=bool)
    codes, values = names.distinct()
    return mask(pc.match_substring_regex(values, _TOTAL))[codes]
