"""`save` and `load`, for both kinds of model."""

import os
import warnings
from pathlib import Path

from decursus.errors import InputError
from decursus.io import model_file, records
from decursus.io.results import write_results
from decursus.models.pathways import SavedPathways
from decursus.models.phenotypes import SavedPhenotype
from decursus.pathways.clustering import PathwayClustering
from decursus.phenotypes.samgep import SAMGEP

Model = PathwayClustering | SAMGEP
Saved = SavedPathways | SavedPhenotype


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no patient's id or sequence.

    An earlier model of that name is replaced, once the new one is whole. No other file is.
    """
    target = Path(path).expanduser()
    data = to_bytes(model)
    if target.suffix != ".decursus" and target.is_file() and target.stat().st_size:
        try:
            model_file.unpack(target)
        except InputError:
            raise InputError(f"{path} exists and is not a model. Give another name.") from None
    write_results(target.parent, {target.name: data})


def load(path: str | os.PathLike[str]) -> Model:
    """Return a saved model, ready to predict. It has its summaries, but no per-patient results."""
    content, arrays = model_file.unpack(path)
    with model_file.damage_explained(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return records.decode(content, Saved, arrays).estimator()


def to_bytes(model: Model) -> bytes:
    """Return the file's bytes."""
    if not isinstance(model, Model) or not hasattr(model, "model_"):
        raise InputError("Only a fitted PathwayClustering or SAMGEP can be saved. Call fit first.")
    saved = SavedPhenotype.of(model) if isinstance(model, SAMGEP) else SavedPathways.of(model)
    arrays = bytearray()
    content = records.encode(saved, Saved, arrays)
    return model_file.pack(content, bytes(arrays))
