"""Files that a release saved open whole. Beside each are the outputs that its release gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinysid import load

RELEASED = Path(__file__).parent / "released"


def saved(pattern):
    return pytest.mark.parametrize("path", sorted(RELEASED.glob(pattern)), ids=lambda path: path.stem)


@saved("*/*.json")
def test_a_model_runs_as_it_did(path):
    model, given = load(path), np.load(path.with_suffix(".npz"))
    u, y = given["u"], given["y"]
    assert_allclose(model.simulate(u, None if model.labels else y[:10]), given["free"], atol=1e-8)
    assert_allclose(model.online().run(u, y), given["adapting"], atol=1e-6)
    if "predicted" in given:
        assert_allclose(model.predict(u, y, 3), given["predicted"], atol=1e-8)


@saved("*/*.json")
def test_a_model_keeps_what_it_held(path, tmp_path):
    load(path).save(tmp_path / "again.json")
    before, after = json.loads(path.read_text()), json.loads((tmp_path / "again.json").read_text())
    for field in before.keys() - {"version", "evidence", "summary"}:
        assert after[field] == before[field]
    assert before["summary"].items() <= after["summary"].items()
    assert (after["evidence"]["linear"] is None) == (before["evidence"]["linear"] is None)
    assert after["evidence"]["marks"] == before["evidence"]["marks"]


@saved("*/checkpoints/*.json")
def test_a_checkpoint_carries_on_as_it_would_have(path):
    given = np.load(path.with_suffix(".npz"))
    live = load(path).online(int(given["delay"]))
    assert live.counts["rows"] == 40
    assert_allclose(live.run(given["u"], given["y"]), given["adapting"], atol=1e-6)
