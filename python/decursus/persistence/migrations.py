"""Bring the document of an earlier format up to today's, one version at a time.

A step sees each record as its tag and its fields in JSON, innermost first, and returns the new tag
and fields. It knows no class, so classes may change without touching the steps before.
"""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]
Step = Callable[[str, Fields], tuple[str, Fields]]


def migrated(content: Any, version: int) -> Any:
    """Return the content of a file of this format version in the current one."""
    for step in _STEPS[version - 1 :]:
        content = _each_record(content, step)
    return content


def _each_record(value: Any, step: Step) -> Any:
    if isinstance(value, list):
        return [_each_record(item, step) for item in value]
    if not isinstance(value, dict) or value.keys() != {"record", "fields"}:
        return value
    fields = {key: _each_record(item, step) for key, item in value["fields"].items()}
    return _record(*step(value["record"], fields))


def _record(tag: str, fields: Fields) -> dict[str, Any]:
    return {"record": tag, "fields": fields}


def _empty_array(dtype: str) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [0], "order": "C", "start": 0}


def _from_1(tag: str, fields: Fields) -> tuple[str, Fields]:
    """Format 1 kept counts as a view, aligned every type, and spared no event of a long record."""
    if tag != "LandmarkRule":
        return tag, fields
    aligned, counts = [], None
    for lens in fields["lenses"]:
        own = lens["fields"]
        if own["view"]["fields"]["sees"] == "repeats":
            codes = own["landmarks"]["fields"]["codes"]
            counts = _record("Counts", {"codes": codes, "slopes": own["slopes"]})
        else:
            aligned.append(lens)
    added = {"lenses": aligned, "counts": counts, "scattered": _empty_array("<i4"), "spared": 0}
    return "ScreenedRule", fields | added


_TAGS_OF_3 = {
    "SavedPathways": "clustering",
    "PathwayModel": "pathway model",
    "ScreenedRule": "landmark classifier",
    "NearestRule": "nearest centre",
    "Lens": "landmark projection",
    "Counts": "count projection",
    "Centres": "centres",
    "View": "view",
    "DropDTW": "drop-dtw",
    "Sequences": "sequences",
    "Treatment": "preprocessing",
    "SavedPhenotype": "phenotype",
    "PhenotypeModel": "phenotype model",
    "Features": "features",
    "PeriodRules": "period rules",
    "Covariates": "chain covariates",
    "GaussianChain": "gaussian chain",
    "Emissions": "emissions",
    "Transitions": "transitions",
    "TrainedChain": "crf",
}
_KEYS_OF_3 = {"treatment": "preprocessing", "lenses": "projections", "rule": "classifier"}
# By tag, the fields that are new in format 3, with the values under which a model acts as it did.
_NEW_IN_3: dict[str, Fields] = {
    "clustering": {"choice": "", "subgroups": None, "splits": None, "event_weights": None},
    "pathway model": {"placement": None, "families": []},
    "preprocessing": {"merges_namesakes": True},
    "phenotype": {"transport": None},
    "phenotype model": {
        "recalibration": None,
        "flexible": None,
        "anchored": None,
        "trust": 0.0,
        "silver": False,
    },
    "period rules": {
        "values": [],
        "predictors": [],
        "demographic": False,
        "observed_time": False,
        "death": [],
    },
    "sequences": {"durations": None, "ongoing": None},
    "features": {
        "placeholders": None,
        "recounts": False,
        "fences": None,
        "measured": _empty_array("|b1"),
    },
}


def _from_2(tag: str, fields: Fields) -> tuple[str, Fields]:
    """Format 2 named each record after its class."""
    tag = _TAGS_OF_3[tag]
    fields = {_KEYS_OF_3.get(key, key): value for key, value in fields.items()}
    if tag == "preprocessing" and not fields["time_unit"] and "period" not in fields["reading"]:
        # Its times were numbers, however much they look like dates to today's reader.
        fields["reading"] = {"date_format": "number"} | fields["reading"]
    return tag, fields | _NEW_IN_3.get(tag, {})


_STEPS: list[Step] = [_from_1, _from_2]
FORMAT_VERSION = len(_STEPS) + 1
