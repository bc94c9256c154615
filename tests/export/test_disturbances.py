"""Models with states that only a correction moves."""

import re
from dataclasses import replace

import fmpy
import numpy as np
import pytest
from exportable import MODELS, assert_close, log_for, run_onnx
from numpy.testing import assert_allclose

import tinysid
from tinysid.model.dynamics import disturbance_units
from tinysid.model.model import Model
from tinysid.model.parts import Noise, Start
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind

FEEDBACK = {"walk": [1.0], "slow": [0.999_997], "second order": [1.4999, -0.499_95]}


@pytest.fixture(params=FEEDBACK)
def model(request):
    builder = Builder(["u"], ["y"])
    x, d, y = builder.unit("x", Kind.TANH), builder.unit("d"), builder.unit("y", signal=True)
    builder.connect([(0, 1), (x, 1)], x, [0.4, 0.7])
    for lag, weight in enumerate(FEEDBACK[request.param], 1):
        builder.link(d, d, lag, weight, frozen=True)
    builder.link(x, y, 0, 1.5)
    builder.link(d, y, frozen=True)
    network = builder.build([y])
    size = network.plan.dynamic
    prior = np.diag([1.0] + [0.0] * (size - 1))
    noise = Noise(process=[0, 0, 0, 1e-4, 0], measurement=[1e-2], prior=prior.tolist())
    return replace(Model.of(network), noise=noise, start=Start(state=[0.0] * size, steps=30))


def test_they_are_told_from_the_plant(model):
    assert np.flatnonzero(disturbance_units(model.network)).tolist() == [3]
    assert not any(disturbance_units(make().network).any() for make in MODELS.values())


def test_casadi_keeps_an_undriven_state_that_does_not_start_at_zero(model):
    model = replace(model, start=Start(state=[1.0] * len(model.start.state), steps=0))
    u = log_for(model, 100)[0]
    outputs = tinysid.to_casadi(model).mapaccum(len(u))(model.initial_state(u[0]).values, u.T)[1]
    assert_close(model, np.array(outputs).T, model.simulate(u), "double")


def test_printed_equations_and_onnx_run_as_python_does(model, tmp_path):
    u = log_for(model, 120)[0]
    lines = "\n".join(model.equations(17))
    scope = {name: np.zeros(len(u)) for name in re.findall(r"(\w+)\[", lines)} | {"u": u[:, 0], "tanh": np.tanh}
    for k in range(len(u)):
        exec(lines, scope, {"k": k})
    assert "d[k] = " in lines
    assert_allclose(scope["y"][-10:], model.simulate(u)[-10:, 0], atol=1e-9)
    assert_close(
        model, run_onnx(tinysid.export_model(model, tmp_path, "onnx").files, [u])[0], model.simulate(u), "double"
    )


@pytest.mark.parametrize("precision", ["float", "double"])
def test_c_estimates_a_disturbance_and_carries_it_on(model, compiled, precision):
    u, y = log_for(model, 200_000)
    program, y = compiled(model, precision, "-O2"), y[:300] + 2
    expected = model.simulate(u, y)
    assert (expected - model.simulate(u))[400] > 1.5
    assert_close(model, program.run(u, y), expected, precision)


def test_adaptive_c_learns_as_python_does(model, compiled):
    u, y = log_for(model)
    assert_allclose(compiled(model, "double", adaptive=True).run(u, y + 0.5), model.online().run(u, y + 0.5), atol=1e-6)


def test_an_fmu_estimates_a_disturbance(model, tmp_path, needs):
    needs("cc")
    u, y = log_for(model, 40)
    path = str(tinysid.export_model(model, tmp_path, "fmu").files[0])
    table = np.rec.fromarrays([np.arange(40.0), u[:, 0], y[:, 0] + 2], names="time,u,y_measured")
    got = fmpy.simulate_fmu(path, input=table, stop_time=39, output_interval=1, start_values={"use_measured": True})
    assert_close(model, got["y"][:, None], model.predict(u, y + 2), "double")


def test_casadi_gives_the_plant_alone(model):
    u, y = log_for(model, 100)
    state = model.simulate(u, y + 2, return_state=True)[1]
    of_disturbance = model.network.plan.slots[:, 0] == 3
    assert state.values[of_disturbance].all()
    states, outputs = tinysid.to_casadi(model).mapaccum(len(u))(state.values, u.T)
    undisturbed = replace(state, values=np.where(of_disturbance, 0, state.values))
    assert_close(model, np.array(outputs).T, model.simulate(u, state=undisturbed), "double")
    assert not np.array(states)[of_disturbance].any()
