from decursus._core import dtw as dtw
from decursus._core import eras as eras
from decursus._core import histories as histories
from decursus._core import markov as markov
from decursus._core import mixture as mixture
from decursus._core import runs as runs

def simd_levels() -> list[str]: ...
def simd_level() -> str: ...
def set_simd_level(name: str, /) -> None: ...
