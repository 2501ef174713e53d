"""Finding the columns asked for among a table's names, and the header among its first rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from decursus._wording import listed
from decursus.data.code_matching import one_spelling
from decursus.errors import InputError, MissingColumn

HEADER_ROWS = 200
"""How far down a file the header may be."""
PATIENT_NAMES = (
    *("patient_id", "person_id", "subject_id", "patient", "subject", "patid", "pat_id", "pid"),
    *("usubjid", "participant_id", "member_id", "bene_id", "enrolid", "eid", "mrn", "lopnr"),
)
"""What a column of patients is usually called."""


@lru_cache(4096)
def folded(name: str) -> str:
    """Return a name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]+", "", one_spelling(name)).casefold()


def id_names(id: str) -> list[str]:
    """Return the names that a column of patients may have, best first."""
    return [id, *PATIENT_NAMES] if id == "id" else [id]


def names_birth(name: str) -> bool:
    """Whether a column is named for a birth."""
    return bool(re.search(r"birth|brth|born|(^|[\W_])dob|naiss|geb(urt|oorte)", name.lower()))


def names_date(name: str) -> bool:
    """Whether a column is named as a date, as are index_date, RFSTDT and dob."""
    pattern = r"date(time)?([\W_]|$)|dt$|^dt_|datum|fecha|(^|[\W_])(dob|dod|born|birthday)$"
    return bool(re.search(pattern, name.lower()))


@dataclass(frozen=True)
class Wanted:
    """The columns asked for: for each key, the names that it may have, best first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]]
    rest: bool
    literal_tabs: bool = False

    def lacks(self, names: Sequence[str]) -> list[str]:
        """Return the required keys that none of these names fits."""
        have = set(map(folded, set(names)))
        return [key for key, each in self.required.items() if have.isdisjoint(map(folded, each))]

    def find_header(self, rows: Sequence[Sequence[str]]) -> int | None:
        """Return the first row that holds the required columns or, if none are, the widest."""
        if self.required:
            return next((at for at, row in enumerate(rows) if not self.lacks(row)), None)
        # The first name may be blank, as over the row names that R and pandas write.
        widths = [sum(bool(cell.strip()) for cell in row[1:]) for row in rows]
        return widths.index(max(widths)) if any(widths) else None

    def not_found(self, source: str, rows: Sequence[Sequence[str]]) -> InputError:
        """Return the error for a table where none of these rows is the header."""
        rows = [row for row in rows if any(cell.strip() for cell in row)]
        if not rows:
            return InputError(f"{source} is empty. Give a table with a header and rows.")
        if not self.required:
            return InputError(f"{source} has only one column. Give a table with two or more.")
        best = min(rows, key=lambda row: (len(self.lacks(row)), -len(row)))
        keys = self.lacks(best)
        lacking = [self.required[key][0] for key in keys]
        has = listed([repr(cell.strip()[:40]) for cell in best], 12)
        return MissingColumn(
            f"{source} has no column {' or '.join(map(repr, lacking))}. Its columns are {has}. "
            f"Rename them, or say which holds the {' and the '.join(keys)}.",
            *lacking,
            header=best,
        )

    def choose(self, source: str, names: Sequence[str]) -> tuple[dict[str, int], list[int]]:
        """Return the position of each key's column, and the positions of the rest if wanted."""
        if self.lacks(names):
            raise self.not_found(source, [names])
        plain, loose = [one_spelling(name.strip()) for name in names], list(map(folded, names))
        chosen: dict[str, int] = {}
        for key, aliases in {**self.required, **self.optional}.items():
            for alias in aliases:
                found = _positions(plain, alias.strip()) or _positions(loose, folded(alias))
                if len(found) > 1:
                    raise _repeated(source, alias)
                if found and found[0] not in chosen.values():
                    chosen[key] = found[0]
                    break
            if key in self.required and key not in chosen:
                raise InputError(
                    f"{source}: the column {aliases[0]!r} is named for two purposes. "
                    f"Name another for the {key}."
                )
        if not self.rest:
            return chosen, []
        rest = [
            at
            for at, name in enumerate(plain)
            if at not in chosen.values() and (name or (at == 0 and not self.required))
        ]
        for name, count in Counter(plain[at] for at in rest).items():
            if count > 1:
                raise _repeated(source, name)
        return chosen, rest


def _positions(values: Sequence[Any], value: Any) -> list[int]:
    return [at for at, each in enumerate(values) if each == value]


def _repeated(source: str, name: str) -> InputError:
    return InputError(f"{source} has more than one column {name!r}. Rename or remove the others.")
