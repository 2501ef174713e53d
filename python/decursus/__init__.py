"""Care pathways and phenotype dates from a table of dated events."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decursus.data.events import Events as Events
    from decursus.data.periods import Periods as Periods
    from decursus.errors import InputError as InputError

# Each name is imported on first use, so that `import decursus` and `--help` are instant.
_HOMES = {
    "DropDTW": "pathways.metric",
    "Events": "data.events",
    "InputError": "errors",
    "PathwayClustering": "pathways.clustering",
    "Periods": "data.periods",
    "SAMGEP": "phenotypes.samgep",
    "average": "pathways.averages",
    "read_events": "io.events",
    "read_periods": "io.periods",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'decursus' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"decursus.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
