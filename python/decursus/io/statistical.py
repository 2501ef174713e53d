"""The files of SAS, Stata and SPSS, read by pyreadstat, and those of R, read by rdata."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from decursus.errors import InputError
from decursus.io.files import R_FILES, check_expansion, open_bytes, suffix_of
from decursus.io.header import Wanted, folded
from decursus.io.options import Format, option
from decursus.io.parts import Part, cell_text, frame_part

_READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}
# Stata's calendars that count from 1960 in longer steps than days, with the months in a step.
_STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}
_R_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def statistical_part(path: Path, wanted: Wanted, format: Format) -> Part:
    """Return a file as a part, with its own dates and value labels."""
    with open_bytes(path) as stream:
        content = BytesIO(stream.read())
    with _explained(path):
        if suffix_of(path) in R_FILES:
            part = frame_part(_r_frame(path, content, wanted, format), str(path))
        else:
            part = _readstat_part(path, content, format)
    return replace(part, place=lambda row: f"{path}, row {row + 1}")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"Reading {path} needs a library: pip install 'decursus[stats]'. Or save it as CSV."
        ) from None
    except (InputError, MemoryError):
        raise
    except OverflowError:
        raise InputError(f"{path} has a date outside the years 1 to 9999. Correct it.") from None
    except Exception as error:  # The libraries raise all kinds for a damaged file.
        raise InputError(
            f"{path} cannot be read: {str(error)[:200].rstrip('.')}. Export it again or, if its "
            f"text is at fault, give the encoding with {option('encoding')}."
        ) from None


def _readstat_part(path: Path, content: BytesIO, format: Format) -> Part:
    import pyreadstat

    def read(**settings: Any) -> Any:
        content.seek(0)
        reader = getattr(pyreadstat, _READERS[suffix_of(path)])
        return reader(content, encoding=format.encoding, **settings)

    about = read(metadataonly=True)[1]
    names = [name or "" for name in about.column_names]
    labels = about.variable_value_labels
    # SAS keeps value labels in a catalogue beside the data.
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if suffix_of(path) == ".sas7bdat" and catalogue.exists() and not labels:
            sets = pyreadstat.read_sas7bcat(catalogue)[1].value_labels
            labels = {name: sets.get(each, {}) for name, each in about.variable_to_label.items()}

    @_explained(path)
    def typed(chosen: list[str]) -> pd.DataFrame:
        frame = read(usecols=chosen)[0]
        for name in chosen:
            stored = about.original_variable_types.get(name) or ""
            if step := _STATA_MONTHS.get(stored[:3]):
                months = (frame[name].to_numpy(float).clip(-1e6, 1e6) * step).astype("m8[M]")
                firsts = pd.Series((np.datetime64("1960-01") + months).astype("M8[s]"))
                frame[name] = firsts.dt.to_period("Q" if step == 3 else "M")
            elif about.readstat_variable_types[name] == "float" and frame[name].dtype.kind == "f":
                frame[name] = frame[name].astype(np.float32)  # So that the code 250.1 stays that.
            frame[name] = _labelled(frame[name], labels.get(name, {}))
        return frame[chosen]

    def batches(columns: list[int]) -> Iterator[list[Any]]:
        frame = typed([names[at] for at in columns])
        return frame_part(frame, str(path)).batches([*range(len(columns))])

    return Part(str(path), names, batches, str)


def _labelled(values: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Return the value labels in place of the values, where the column is one of categories.

    Numbers stay where 0 and 1 say yes and no, and where labels only explain a few of them. Of
    those few, the ones outside the others' range, such as 999 for "refused", are missing.
    """
    present = set(values.dropna().unique())
    if present.isdisjoint(labels) or present | set(labels) <= {0, 1}:
        return values
    bare = present - set(labels)
    if len(bare) > len(labels) and pd.api.types.is_numeric_dtype(values):
        return values.where(values.between(min(min(bare), 0), 2 * max(bare)))
    return values.map({each: labels.get(each) or cell_text(each) for each in present})


def _r_frame(path: Path, content: BytesIO, wanted: Wanted, format: Format) -> pd.DataFrame:
    """Return the data frame of an .rds file, or the one in a workspace that has the columns."""
    import rdata

    def frame_of(columns: Any, about: Mapping[str, Any]) -> Any:
        # R counts the rows apart, and pandas would repeat a lone row as often as that count says.
        rows = about["row.names"]
        values = columns.values() if isinstance(columns, Mapping) else columns
        if np.ma.is_masked(rows) and any(len(each) != abs(rows[-1]) for each in values):
            raise ValueError("a data frame has the wrong number of rows")
        return rdata.conversion.DEFAULT_CLASS_MAP["data.frame"](columns, about)

    def sequence_of(name: bytes, state: Any) -> Any:
        check_expansion(path, path.stat().st_size, 8 * state.value[0])  # R keeps 1:n as its length.
        return rdata.parser.DEFAULT_ALTREP_MAP[name](state)

    compact = {name: partial(sequence_of, name) for name in (b"compact_intseq", b"compact_realseq")}
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": frame_of,
        "Date": lambda days, _: pd.to_datetime(_finite(days), unit="D").array,
        "POSIXct": _r_moments,
        "difftime": lambda x, about: (
            pd.to_timedelta(_finite(x) * _R_UNITS[about["units"][0]], "s").array
        ),
        "integer64": _r_integers,
        "haven_labelled": _r_labelled,
    }
    read = rdata.read_rds if suffix_of(path) == ".rds" else rdata.read_rda
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of each subclass, such as a tibble, that it passes over.
        stored = read(
            content,
            altrep_constructor_dict={**rdata.parser.DEFAULT_ALTREP_MAP, **compact},
            constructor_dict=classes,
            default_encoding=format.encoding or "utf-8",
        )
    every = stored if isinstance(stored, dict) else {"": stored}
    matrices = {k: each.to_pandas() for k, each in every.items() if hasattr(each, "to_pandas")}
    every = every | matrices
    frames = {str(name): each for name, each in every.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise InputError(f"{path} holds no data frame. Save one with saveRDS.")
    chosen = [name for name in frames if folded(name) == folded(format.sheet or "")]
    fitting = chosen or [name for name in frames if not wanted.lacks(list(map(str, frames[name])))]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the data frames {', '.join(map(repr, fitting))} all hold the columns asked "
            f"for. Choose one with {option('sheet')}."
        )
    frame = frames[(fitting or list(frames))[0]]
    return frame if frame.index.dtype.kind == "i" else frame.rename_axis("row.names")


def _finite(numbers: Any) -> Any:
    floats: Any = np.ma.filled(np.ma.asarray(numbers, dtype=float), np.nan)
    return np.where(np.isfinite(floats), floats, np.nan)


def _r_moments(seconds: Any, about: Mapping[str, Any]) -> Any:
    moments = pd.DatetimeIndex(np.rint(_finite(seconds) * 1000).astype("M8[ms]"), tz="UTC")
    return moments.tz_convert(str(about.get("tzone", [""])[0]) or "UTC").array


def _r_integers(doubles: Any, _: Mapping[str, Any]) -> Any:
    integers = np.asarray(doubles, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _r_labelled(values: Any, about: Mapping[str, Any]) -> Any:
    """Return a column that haven read from another package, with its value labels."""
    named: Any = about.get("labels")
    if not hasattr(named, "coords"):
        return NotImplemented
    labels = dict(
        zip(named.values.tolist(), named.coords[named.dims[0]].values.tolist(), strict=True)
    )
    return _labelled(pd.Series(values), labels).array
