"""Remarks for the user that carry their counts, so that they add up over partitions."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from decursus._wording import listed


class Note(str):
    """A sentence that keeps the facts it was made from.

    `template` says which note this is. It may hold `{count}`, `{names}` (listed) and `{kinds}`
    (how many names there are). Over partitions, counts are added and names are pooled.
    """

    template: str
    number: int
    names: tuple[str, ...]

    def __new__(cls, template: str, number: int = 0, names: Iterable[str] = ()) -> Self:
        names = tuple(dict.fromkeys(names))
        note = super().__new__(cls, _worded(template, f"{number:,}", names))
        note.template, note.number, note.names = template, int(number), names
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.template, self.number, self.names

    def worded(self, show: Callable[[int], object]) -> str:
        """Return the sentence with its count as `show` gives it, such as "<5" in a report."""
        return _worded(self.template, str(show(self.number)), self.names)


def _worded(template: str, count: str, names: tuple[str, ...]) -> str:
    return template.format(count=count, names=listed(names), kinds=f"{len(names):,}")


def counted(template: str, number: Any, names: Iterable[str] = ()) -> tuple[Note, ...]:
    """Return the note, or nothing where its count is 0."""
    return (Note(template, int(number), names),) if number else ()


def added_notes(notes: Iterable[str]) -> tuple[str, ...]:
    """Return the notes of different patients as one note for each template, in order of coming.

    Plain text has no count, and is kept once.
    """
    total: dict[str, Any] = {}
    for note in notes:
        key = note.template if isinstance(note, Note) else note
        if isinstance(note, Note) and key in total:
            note = Note(key, total[key].number + note.number, (*total[key].names, *note.names))
        total[key] = note
    return tuple(total.values())
