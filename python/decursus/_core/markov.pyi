import numpy as np
from numpy.typing import NDArray

from decursus._arrays import Floats, Ints

def block_likelihoods(
    points: Floats,
    offsets: Ints,
    design: Floats,
    means: Floats,
    log_scales: Floats,
    whitener: Floats,
    decays: Floats,
    steps: Ints,
    /,
) -> Floats: ...
def posterior(
    blocks: Floats, offsets: Ints, labels: NDArray[np.int8], /
) -> tuple[Floats, Floats, Floats, Floats, Floats]: ...
def label_likelihood(
    odds: Floats,
    offsets: Ints,
    labels: NDArray[np.int8],
    weights: Floats,
    shares: Floats,
    tilts: Floats,
    /,
) -> tuple[Floats, Floats]: ...
def best_path(blocks: Floats, offsets: Ints, labels: NDArray[np.int8], /) -> NDArray[np.int8]: ...
def running(summary: str, values: Floats, offsets: Ints, /) -> Floats: ...
