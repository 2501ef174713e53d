"""Groups of patients, such as by sex, for curves and accuracy in each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus._arrays import Ints
from decursus._wording import level_name
from decursus.data.ids import line_up, match_ids
from decursus.errors import InputError

_MOST_GROUPS = 50
_MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Groups:
    """Each patient's group, numbered alike in every partition of a cohort."""

    ids: "pd.Index[Any]"
    codes: Ints
    """The position in `names` of each id's group, and then that of a patient who is not listed."""
    names: list[Any]
    variable: str
    """What the groups are of, such as "sex"."""

    @classmethod
    def of(cls, by: ArrayLike, ids: "pd.Index[Any]") -> Self:
        """Take a Series by id, or a group for each of `ids`. Blanks make a group of their own."""
        if not isinstance(by, pd.Series):
            if np.shape(by) != (len(ids),):
                raise InputError(
                    "Give one group for each patient: in the ids' order, or as a Series by id."
                )
            by = pd.Series(by).set_axis(ids)
        if (count := by_id(by, ids).nunique()) > _MOST_GROUPS:
            raise InputError(
                f"There are {count:,} groups, and the limit is {_MOST_GROUPS}. "
                "Put the values in a few bands."
            )
        codes, names = by.mask(by.isin([_MISSING])).factorize(sort=True)
        return cls(
            by.index,
            np.append(codes, -1) % (len(names) + 1),
            [*names, _MISSING],
            "group" if by.name is None else str(by.name),
        )

    def label(self, code: int) -> str:
        """Return the variable and one of its values, such as "sex = f"."""
        return f"{self.variable} = {level_name(self.names[code])}"

    def of_patients(self, ids: "pd.Index[Any]") -> Ints:
        """Return the position in `names` of each patient's group."""
        return self.codes[match_ids(self.ids, ids)]


def by_id(values: "pd.Series[Any]", ids: "pd.Index[Any]") -> "pd.Series[Any]":
    """Return the Series in the order of `ids`. Refuse one that is indexed by row number."""
    index = values.index
    numbered = index.name is None and index.equals(pd.RangeIndex(len(ids)))
    if numbered and (match_ids(index, ids) < 0).any():
        raise InputError(
            "The Series is indexed by row number. Index it by id or, if it is in the order of the "
            "ids, give its .to_numpy()."
        )
    return line_up(values.to_frame(), ids).iloc[:, 0]
