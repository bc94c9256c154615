import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from networks import plain_run, random_network
from numpy.testing import assert_allclose, assert_array_equal

from tinysid import Model, Record, TinysidWarning
from tinysid.errors import DataError, DivergenceError, OptionError
from tinysid.model.parts import Noise, Signal
from tinysid.network.builder import Builder


def scaled(model, rng, centred=True):
    def signals(names):
        return tuple(Signal(name=n, offset=rng.normal(0, 5) * centred, scale=rng.uniform(0.1, 4)) for n in names)

    return replace(model, inputs=signals(model.input_names), outputs=signals(model.output_names))


def arx(*poles, measurement=1e-14):
    """y[k] = Σ pole_i y[k-i] + u[k-1], disturbed in its equation and measured exactly."""
    builder = Builder(["u"])
    y = builder.unit("y")
    builder.connect([(0, 1), *((y, lag + 1) for lag in range(len(poles)))], y, [1.0, *poles])
    noise = Noise(process=[0, 0, 1], measurement=[measurement], prior=np.eye(len(poles)).tolist())
    return replace(Model.of(builder.build([y])), noise=noise)


@pytest.fixture(params=range(8))
def case(request):
    rng = np.random.default_rng(request.param)
    return scaled(Model.of(random_network(request.param)), rng), rng.normal(size=(90, 2)), rng.normal(size=(90, 2))


def test_simulation_is_the_network_in_the_logs_units(case):
    model, u, _ = case
    expected = plain_run(model.network, model.input_scaling.apply(u), model.initial_state(u[0]).values)
    assert_allclose(model.simulate(u), model.output_scaling.undo(expected), atol=1e-9)


def test_whole_halves_and_single_rows_agree(case):
    model, u, y = case
    whole = model.simulate(u, y[:10])
    first, state = model.simulate(u[:45], y[:10], return_state=True)
    assert_array_equal(np.vstack([first, model.simulate(u[45:], state=state)]), whole)
    assert_array_equal(model.simulate(u[45:], state=state), whole[45:])  # the state was not used up
    state = model.initial_state(u[0])
    for k in range(len(u)):
        row, state = model.simulate(u[k : k + 1], state=state, return_state=True)
        state = model.correct(state, y[k]) if k < 10 else state
        assert_allclose(row[0], whole[k], atol=1e-12)


@pytest.mark.parametrize("horizon", [1, 2, 50, 70])
def test_a_horizon_is_a_free_run_after_the_last_measurement(case, horizon):
    model, u, y = case
    expected = [model.simulate(u[: k + 1], y[: max(k + 1 - horizon, 0)])[-1] for k in range(len(u))]
    assert_allclose(model.predict(u, y, horizon), expected, atol=1e-9)


@pytest.mark.parametrize("horizon", [1, 2, 50])
def test_exact_measurements_overwrite_past_outputs(horizon):
    u, y = np.random.default_rng(0).normal(size=(2, 120))
    predicted = arx(1.2, -0.5).predict(u, y, horizon)[:, 0]
    for k in range(horizon + 2, len(u)):
        run = y.copy()
        for t in range(k - horizon + 1, k + 1):
            run[t] = 1.2 * run[t - 1] - 0.5 * run[t - 2] + u[t - 1]
        assert predicted[k] == pytest.approx(run[k], abs=1e-9)


def test_an_output_that_is_stuck_at_its_bound_takes_its_measurement():
    model = arx(1.5)
    model = replace(model, network=replace(model.network, high=np.array([np.inf, np.inf, 4.0])))
    u, y = np.array([9.0, 0, 0, 0, 0]), np.array([0, np.nan, 0.2, 0.3, 0.45])
    assert_allclose(model.predict(u, y)[1:, 0], [4, 4, 0.3, 0.45], atol=1e-9)


def test_correction_is_the_textbook_kalman_filter():
    u, y = np.random.default_rng(0).normal(size=(2, 60))
    y[20:25] = np.nan
    a, x, p, expected = np.array([[1.2, -0.5], [1, 0]]), np.zeros(2), np.eye(2), []
    for k in range(60):
        x, p = a @ x + [u[max(k - 1, 0)], 0], a @ p @ a.T + np.diag([1, 0])
        expected.append(x[0])
        if not np.isnan(y[k]):
            gain = p[0] / (p[0, 0] + 0.5)
            x, p = x + gain * (y[k] - x[0]), p - np.outer(gain, p[0])
    assert_allclose(arx(1.2, -0.5, measurement=0.5).predict(u, y)[:, 0], expected, atol=1e-12)


def test_a_score_names_its_horizon_and_skips_the_warm_up_of_each_record():
    model, (u, y) = arx(0.5), np.random.default_rng(0).normal(size=(2, 200))
    records = [Record(u[:120], y[:120]), Record(u[120:], y[120:])]
    errors = np.concatenate([(model.simulate(r.u, r.y[:10]) - r.y)[10:] for r in records])
    score = model.score(records, warmup=10)
    assert (score.rows, score.rmse["y"]) == (180, pytest.approx(np.sqrt(np.mean(errors**2))))
    assert "Free-run" in str(score) and "2-step" in str(model.score(records, horizon=2))
    with pytest.raises(DataError, match="warm-up of 500"):
        model.score(records, warmup=500)
    with pytest.raises(OptionError, match="horizon"):
        model.score(records, horizon=0)


def test_divergence_is_an_error_with_the_row():
    with pytest.raises(DivergenceError, match="row 100"):
        arx(10.0).simulate(np.ones(500))


def test_columns_are_matched_by_name(case):
    model, u, y = case
    frame = pd.DataFrame({"extra": "text", "y2": y[:, 1], "u2": u[:, 1], "y1": y[:, 0], "u1": u[:, 0]})
    assert_array_equal(model.simulate(frame, frame[:5]), model.simulate(u, y[:5]))
    assert model.score(Record(frame[["u2", "u1"]], frame[["y2", "y1"]])) == model.score(Record(u, y))
    with pytest.raises(DataError, match="no column 'u2'"):
        model.simulate(frame.drop(columns="u2"))
    with pytest.raises(DataError, match=r"shape \(2, 90\)"):
        model.simulate(u.T)


def test_a_missing_input_is_held_and_counted():
    with pytest.warns(TinysidWarning, match="2 rows"):
        assert_array_equal(arx(0.5).simulate([1, np.nan, np.inf, 3, 4]), arx(0.5).simulate([1, 1, 1, 3, 4]))


@pytest.mark.parametrize("seed", range(30))
def test_printed_equations_equal_the_step(seed):
    rng = np.random.default_rng(seed)
    model, u = scaled(Model.of(random_network(seed)), rng, centred=seed % 2), rng.normal(size=(80, 2))
    scope = {"tanh": math.tanh, "sin": math.sin, "logistic": lambda x: 1 / (1 + math.exp(-x)), "clip": np.clip}
    scope |= {"exp": math.exp, "log": math.log, "sqrt": math.sqrt}
    lines = model.equations(17)
    scope |= {name: np.zeros(len(u)) for name in re.findall(r"(\w+)\[", " ".join(lines))}
    scope |= {"u1": u[:, 0].copy(), "u2": u[:, 1].copy()}
    for k in range(len(u)):
        exec("\n".join(lines), scope, {"k": k})
    assert_allclose(np.c_[scope["y1"], scope["y2"]][-10:], model.simulate(u)[-10:], atol=1e-7)
