import json

import numpy as np
import onnx
import onnxruntime
import pytest
from exportable import HOSTILE, MODELS, assert_close, log_for, random_model

from tinysid.export.writing import export_model

ALL = MODELS | {f"random {seed}": lambda seed=seed: random_model(seed) for seed in range(8)}


def session(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize("name", ALL)
def test_onnxruntime_matches_on_a_batch_of_two_logs(tmp_path, capfd, name, precision):
    model = ALL[name]()
    step, *start = map(session, export_model(model, tmp_path, "onnx", precision=precision).files)
    logs = [log_for(model, 330 if name == "long delays" else 60, seed)[0] for seed in (0, 1)]
    u = np.stack(logs, axis=1).astype(np.float32 if precision == "float" else np.float64)
    state, outputs = [init.run(["state"], {"u": u[0]})[0] for init in start], []
    for row in u:
        y, *state = step.run(None, dict(zip(["u", "state"], [row, *state], strict=False)))
        outputs.append(y)
    for index, log in enumerate(logs):
        assert_close(model, np.array(outputs)[:, index], model.simulate(log), precision)
    assert capfd.readouterr().err == ""


def test_names_and_units_travel_with_the_graph(tmp_path):
    path = export_model(MODELS["hostile names"](), tmp_path, "onnx").files[0]
    facts = session(path).get_modelmeta().custom_metadata_map
    assert json.loads(facts["inputs"])[0]["name"] == HOSTILE
    assert json.loads(facts["outputs"])[0]["unit"] == "°C"
