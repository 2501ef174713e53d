"""Progress bars on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from decursus._parallel import progress


@contextmanager
def progress_bar(label: str, steps: int) -> Iterator[Callable[[], None]]:
    """Show one bar, for the outermost piece of work, and clear it afterwards."""
    from rich.console import Console
    from rich.progress import Progress

    progress.set(None)
    try:
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=steps)
            yield lambda: bar.advance(task)
    finally:
        progress.set(progress_bar)
