"""Exact arithmetic between a patient's own times and the dates or numbers they came from."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from decursus._arrays import Floats

# Milliseconds survive the round trip through float64 days for tens of thousands of years.
DATE = np.dtype("datetime64[ms]")
DAY = 86_400_000
OPEN = np.datetime64("9999-12-31", "ms")
"""The end of what is still going on."""
_EPOCH = np.datetime64("1970", "ms")
Dates = NDArray[np.datetime64]


def moments(given: NDArray[Any]) -> Floats:
    """Return dates as milliseconds since 1970, and numbers as they are. A blank is NaN."""
    if given.dtype.kind != "M":
        return given.astype(np.float64)
    exact = given.astype(DATE, copy=False)
    since_1970 = exact.view(np.int64).astype(np.float64)
    since_1970[np.isnat(exact)] = np.nan
    return since_1970


def as_array(end: str | float) -> NDArray[Any]:
    """Return an ISO date or a number, as a rule holds it, in an array of one."""
    return np.array([end], DATE if isinstance(end, str) else np.float64)


def dates(moments: Floats) -> Dates:
    """Undo `moments` for dates. What is not finite is NaT."""
    return _EPOCH + np.where(np.isfinite(moments), moments, np.nan).astype("timedelta64[ms]")


def without_zone(column: "pd.Series[Any]") -> Dates:
    """Return a column's times in UTC or, if most are midnight in their zone, as local times."""
    if pd.api.types.is_datetime64_dtype(column):
        return column.to_numpy(DATE)
    if not isinstance(column.dtype, pd.DatetimeTZDtype):
        column = pd.to_datetime(column, utc=True, cache=False)
    local = column.dt.tz_localize(None).to_numpy(DATE)
    dated = 2 * np.count_nonzero(local == local.astype("datetime64[D]")) > column.count()
    return local if dated else column.dt.tz_convert(None).to_numpy(DATE)


def since(moments: NDArray[Any], origins: NDArray[Any]) -> Floats:
    """Return the delays, in days for dates. Equal delays give equal floats."""
    if moments.dtype.kind == "M":
        return (moments - origins) / np.timedelta64(DAY, "ms")
    return np.where(origins == 0, moments, _tidy(moments - origins, moments, origins))


def after(origins: NDArray[Any], delays: Floats) -> NDArray[Any]:
    """Return the dates or numbers that lie these delays after the origins."""
    if origins.dtype.kind == "M":
        finite = np.where(np.isfinite(delays), delays, np.nan)
        return origins + np.rint(finite * DAY).astype("timedelta64[ms]")
    return np.where(origins == 0, delays, _tidy(origins + delays, origins, delays))


def shifted(times: Floats, by: Floats, dated: bool) -> Floats:
    """Return `times - by`, as exactly as if it had been worked out from the source."""
    return (np.rint(times * DAY) - np.rint(by * DAY)) / DAY if dated else since(times, by)


def _tidy(result: Floats, first: Floats, second: Floats) -> Floats:
    """Round away the binary noise by which 10.3 - 10.1 differs from 0.2."""
    size = np.maximum(np.abs(first), np.abs(second))
    spare = 14 - np.ceil(np.log10(np.clip(np.nan_to_num(size), 1e-8, 1e14)))
    # One precision for all ordinary sizes, so that thirds round alike for every patient.
    scale = 10.0 ** np.where(size < 1e-3, spare, np.minimum(spare, 9))
    return np.where((size > 1e-8) & (size < 1e14), np.rint(result * scale) / scale, result)
