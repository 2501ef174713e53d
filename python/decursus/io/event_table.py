"""From a table of id, time and event to Events, whichever format the table came from."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from decursus.data.events import Events
from decursus.data.history import Count, History
from decursus.io.columns import as_ids, as_text
from decursus.io.dates import as_times
from decursus.io.tables import Table


def events_of(table: Table, earlier: Sequence[Count] = (), step: str = "Read") -> Events:
    """Type the three columns, emptying the table as it goes to keep the peak of memory low."""
    times = as_times(table.columns.pop("time"))
    patients, ids = as_ids(table.columns.pop("id"))
    codes, types = as_text(table.columns.pop("event"))
    pa.default_memory_pool().release_unused()
    events = Events.from_rows(ids, patients, codes, times, types)
    counts = (*earlier, Count(step, len(ids), len(codes)))
    return replace(events, history=History(columns=table.origin.notes, counts=counts))
