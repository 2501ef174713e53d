"""What a command tells its user of the tables that it read, such as the columns left unused."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from decursus._wording import listed


@dataclass
class Ledger:
    """By the name of each source. A file may be read for several purposes."""

    unused: dict[str, list[str]] = field(default_factory=dict)
    remarks: dict[tuple[str, str], None] = field(default_factory=dict)

    def lines(self, sources: Iterable[str]) -> Iterator[str]:
        """Yield what there is to say of these sources."""
        for source in dict.fromkeys(sources):
            yield from (f"{source}: {text}" for name, text in self.remarks if name == source)
            if names := self.unused.get(source):
                yield f"{source}: columns not used: {listed(names, 12)}."


_current: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def kept() -> Iterator[Ledger]:
    """Record the reading that is done meanwhile."""
    token = _current.set(ledger := Ledger())
    try:
        yield ledger
    finally:
        _current.reset(token)


def passed_over(source: str, names: Sequence[str]) -> None:
    """Record the columns that one reading of a source did not use."""
    if ledger := _current.get():
        spare = set(names) - {""}
        ledger.unused[source] = [name for name in ledger.unused.get(source, names) if name in spare]


def remark(source: str, text: str) -> None:
    """Record a choice that was made for the user."""
    if ledger := _current.get():
        ledger.remarks[source, text] = None
