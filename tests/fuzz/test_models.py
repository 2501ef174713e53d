"""Model files: one that loads must also work, or refuse the data."""

import json
import struct
import warnings
import zipfile
from pathlib import Path

from hypothesis import strategies as st

import decursus as dc
from fuzz.harness import anywhere, fuzz, outcome, pick

MODELS = sorted((Path(__file__).parents[1] / "fixtures").glob("format_*/*.decursus"))
VALUES = pick(None, True, -1, 0, 1, 3, 2**31, 10**30, 0.5, 1e308, "inf", "nan", "", "x", [], {})
NUMBERS = st.one_of(
    pick(0, 1, -1, 2**31 - 1, 2**40, -(2**63)).map(lambda number: struct.pack("<q", number)),
    pick(-1, 0.5, 1e-320, 1e308, float("inf")).map(lambda number: struct.pack("<d", number)),
)


def places(node):
    """Yield each container of the document with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def use(path, data):
    model = dc.load(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Huge numbers may overflow.
        model.set_params(n_jobs=1).predict(dc.read_like(model, data))


@fuzz
def test_edited_models(draw, tmp_path):
    source = draw(pick(*MODELS))
    with zipfile.ZipFile(source) as archive:
        document, arrays = json.loads(archive.read("model.json")), archive.read("arrays.bin")
    every = list(places(document))
    node, key = every[draw(anywhere(len(every)))]
    edit = draw(pick("set", "set", "remove", "copy", "array"))
    if edit == "set":
        node[key] = draw(VALUES)
    elif edit == "remove":
        del node[key]
    elif edit == "copy":
        other, name = draw(pick(*every))
        node[key] = json.loads(json.dumps(other[name]))
    else:
        starts = [node[key] for node, key in every if key == "start" and "dtype" in node]
        at = draw(pick(*starts)) + 8 * draw(st.integers(0, 3))
        arrays = arrays[:at] + draw(NUMBERS) + arrays[at + 8 :]
    with zipfile.ZipFile(tmp_path / "model.decursus", "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("arrays.bin", arrays)
    outcome(use, tmp_path / "model.decursus", source.with_name(f"{source.stem}_data.csv"))
