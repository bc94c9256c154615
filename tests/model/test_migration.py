"""What a file of format version 1 gains on its way to the present version."""

import copy
import json
from pathlib import Path

import pytest

from tinysid import Model, load
from tinysid.errors import ModelFileError
from tinysid.model.file import VERSION

VERSION_1 = Path(__file__).parent / "released" / "version-1"


@pytest.mark.parametrize(
    ("name", "family", "trainer"),
    [
        ("backprop", "werbos", "backprop"),
        ("classifier", "fln", "auto"),
        ("delta", "fln", "delta"),
        ("integrator", "linear", "auto"),
        ("narx", "narx", "auto"),
        ("pruned", "recurrent", "auto"),
    ],
)
def test_the_family_and_the_trainer_become_data(name, family, trainer):
    summary = load(VERSION_1 / f"{name}.json").summary
    assert (summary.family, summary.trainer, summary.horizon) == (family, trainer, None)


@pytest.mark.parametrize("name", ["classifier", "default"])
def test_the_linear_model_inside_is_migrated_too(name):
    document = json.loads((VERSION_1 / f"{name}.json").read_text())
    original = copy.deepcopy(document)
    saved = Model.from_document(document).document()
    linear = saved["evidence"]["linear"]
    assert (saved["version"], linear["version"], linear["summary"]["family"]) == (VERSION, VERSION, "linear")
    assert Model.from_document(linear).document()["links"] == original["evidence"]["linear"]["links"]
    assert document == original


@pytest.mark.parametrize("field", ["summary", "evidence", "adaptation", "links", "units", "inputs", "output_units"])
@pytest.mark.parametrize("value", [3, "text", [[]], {"description": 3, "linear": 3, "checkpoint": {"memory": 3}}])
def test_a_damaged_old_file_is_refused(field, value):
    document = json.loads((VERSION_1 / "checkpoints" / "narx-kalman.json").read_text())
    with pytest.raises(ModelFileError, match="damaged"):
        Model.from_document(document | {field: value})
