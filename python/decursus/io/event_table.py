"""From a table of id, time and event to Events, whichever format the table came from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from decursus.data.events import Events
from decursus.data.history import Count, History
from decursus.io.columns import Column, as_ids, as_text
from decursus.io.dates import as_times
from decursus.io.tables import Table

Typed = TypeVar("Typed")


def events_of(table: Table, earlier: Sequence[Count] = (), step: str = "Read") -> Events:
    """Type the three columns, emptying the table as it goes to keep the peak of memory low."""

    def typed(key: str, read: Callable[[Column], Typed]) -> Typed:
        result = read(table.columns.pop(key))
        pa.default_memory_pool().release_unused()
        return result

    pa.default_memory_pool().release_unused()
    codes, types = typed("event", as_text)
    patients, ids = typed("id", as_ids)
    times = typed("time", as_times)
    events = Events.from_rows(ids, patients, codes, times, types)
    counts = (*earlier, Count(step, len(ids), len(codes)))
    return replace(events, history=History(columns=table.origin.notes, counts=counts))
