"""How periods were made from raw data, so that new data can be treated alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PeriodRules:
    """Holds nothing about any one patient."""

    features: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    """The features that are held as log(1 + count)."""
    utilization: str | None = None
    """The column or event that counts encounters. None: the features recorded in a period."""
    source: str = "table"
    """"table" or "events"."""
    length: float = 1
    unit: str | None = None
    """"days" or "months" where there were dates, None where there were the user's own numbers."""
    start: tuple[str, ...] = ()
    """The events whose first occurrence starts a patient's periods."""
    from_zero: bool = False
    """Whether periods run from time 0 even for a patient whose first event comes later."""
