"""Whether the density of patients dips between two clusters."""

import numpy as np

from decursus._arrays import Bools, Floats, Ints

_STEPS = np.linspace(0, 1, 21)
_BANDWIDTH = 0.1
# Densities between two clusters, over the lower peak. A shallow valley must be beyond chance.
_DEEP, _SHALLOW = 0.45, 0.65
_STANDARD_ERRORS = 3.0


def has_valley(
    values: Floats, in_second: Bools, weights: Floats, patients: Ints, shallow: bool, sure: bool
) -> bool:
    """Whether the density dips between two clusters. Each member has a row of values.

    They must not be fitted to the labels, since a fitted score can make a step of any cut. With
    `sure`, even a deep valley must be beyond chance.
    """
    if in_second.all() or not in_second.any():
        return False
    start, end = (
        np.average(values[side].mean(axis=1), weights=weights[side])
        for side in (~in_second, in_second)
    )
    if np.isclose(start, end, atol=0, rtol=1e-12):
        return False
    along = (values - start) / (end - start)
    kernels = np.exp(-0.5 * ((_STEPS[:, None, None] - along) / _BANDWIDTH) ** 2).mean(axis=2)
    density = kernels @ weights
    low = 3 + int(density[3:-3].argmin())
    peaks = [density[: low + 1].argmax(), low + density[low:].argmax()]
    peak = peaks[density[peaks].argmin()]
    error = np.sqrt((kernels[peak] - kernels[low]) ** 2 @ (weights**2 / patients))
    if density[peak] - density[low] > _STANDARD_ERRORS * error:
        return bool(density[low] <= (_SHALLOW if shallow else _DEEP) * density[peak])
    return not sure and bool(density[low] <= _DEEP * density[peak])
