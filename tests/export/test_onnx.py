import json

import numpy as np
import pytest
from exportable import HOSTILE, MODELS, assert_close, log_for, random_model, run_onnx, session

from tinysid.export.writing import export_model

ALL = MODELS | {f"random {seed}": lambda seed=seed: random_model(seed) for seed in range(8)}


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize("name", ALL)
def test_onnxruntime_matches_on_a_batch_of_two_logs(tmp_path, capfd, name, precision):
    model = ALL[name]()
    files = export_model(model, tmp_path, "onnx", precision=precision).files
    logs = [log_for(model, 330 if name == "long delays" else 60, seed)[0] for seed in (0, 1)]
    outputs = run_onnx(files, logs, np.float32 if precision == "float" else np.float64)
    for index, log in enumerate(logs):
        assert_close(model, outputs[index], model.simulate(log), precision)
    assert capfd.readouterr().err == ""


def test_names_and_units_travel_with_the_graph(tmp_path):
    path = export_model(MODELS["hostile names"](), tmp_path, "onnx").files[0]
    facts = session(path).get_modelmeta().custom_metadata_map
    assert json.loads(facts["inputs"])[0]["name"] == HOSTILE
    assert json.loads(facts["outputs"])[0]["unit"] == "°C"
