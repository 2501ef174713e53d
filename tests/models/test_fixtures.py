import json
from pathlib import Path

import pandas as pd
import pytest

import decursus as dc
from fixtures.write_models import FOLDER, saved_schema

MODELS = sorted(FOLDER.parent.glob("format_*/*.decursus"))


def test_the_saved_schema_is_that_of_this_format_version():
    assert saved_schema() == json.loads((FOLDER / "schema.json").read_text()), (
        "What a model file holds has changed. Raise FORMAT_VERSION, make load convert the older "
        "content, and run tests/fixtures/write_models.py."
    )
    assert len([path for path in MODELS if path.parent == FOLDER]) == 4


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_earlier_model_still_predicts_the_same(path: Path):
    model = dc.load(path)
    new = dc.read_like(model, path.with_name(f"{path.stem}_data.csv"))
    found = model.predict(new) if isinstance(model, dc.SAMGEP) else model.assign(new).reset_index()
    expected = pd.read_csv(path.with_name(f"{path.stem}_expected.csv"), dtype={"id": str})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-7, atol=1e-9)
