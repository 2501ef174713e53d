"""How periods were made from raw data, so that new data can be treated alike."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from decursus.errors import InputError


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

    def to_dict(self) -> dict[str, Any]:
        """Return the rules as plain values, fit for JSON."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Return the rules that `to_dict` gave."""
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()
        }
        try:
            return cls(**fields)
        except TypeError:
            raise InputError("The saved period settings are damaged or too new.") from None
