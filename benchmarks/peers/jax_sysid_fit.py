"""jax-sysid: a linear state-space fit, then tanh layers on its state and output equations, by Adam and L-BFGS-B."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
from jax_sysid.models import LinearModel, Model

DEFAULTS = {"hidden": 8, "adam": 200, "lbfgs": 6000, "linear_adam": 0, "linear_lbfgs": 500, "ridge": 1e-8}


@jax.jit
def next_state(x, u, params):
    a, b, _, _, from_x, from_u, bias, to_x, offset = params[:9]
    return a @ x + b @ u + to_x @ jax.nn.tanh(from_x @ x + from_u @ u + bias) + offset


def output(direct):
    @jax.jit
    def function(x, u, params):
        (c, d), (from_x, bias, to_y, offset) = params[2:4], params[9:]
        return c @ x + direct * (d @ u) + to_y @ jax.nn.tanh(from_x @ x + bias) + offset

    return function


def main():
    given = SimpleNamespace(**DEFAULTS | json.loads(sys.argv[1]))
    train = np.loadtxt(Path(given.folder, "train.csv"), delimiter=",", skiprows=1)[: given.samples]
    mean, deviation = train.mean(axis=0), train.std(axis=0)
    u, y = np.hsplit((train - mean) / deviation, 2)
    states, hidden, began = given.states, given.hidden, time.perf_counter()

    linear = LinearModel(states, 1, 1, feedthrough=given.feedthrough, sigma=0.5)
    linear.loss(rho_x0=given.ridge, rho_th=given.ridge)
    linear.optimization(adam_epochs=given.linear_adam, lbfgs_epochs=given.linear_lbfgs, iprint=-1)
    linear.fit(y, u)
    a, b, c, d = linear.ssdata()
    size = np.asarray(linear.predict(linear.x0, u)[1]).std(axis=0) + 1e-9
    draw = np.random.default_rng(0).standard_normal
    weights = [a * size / size[:, None], b / size[:, None], c * size, np.reshape(d, (1, 1))]
    from_x, from_u, to_x, bias = draw((hidden, states)), draw((hidden, 1)), draw((states, hidden)), draw(hidden)
    weights += [0.3 * from_x, 0.3 * from_u, 0.3 * bias, 1e-3 * to_x, np.zeros(states)]
    from_x, to_y, bias = draw((hidden, states)), draw((1, hidden)), draw(hidden)
    weights += [0.3 * from_x, 0.3 * bias, 1e-3 * to_y, np.zeros(1)]
    model = Model(states, 1, 1, state_fcn=next_state, output_fcn=output(float(given.feedthrough)))
    model.init(x0=linear.x0 / size, params=weights)
    model.loss(rho_x0=given.ridge, rho_th=given.ridge)
    model.optimization(adam_eta=1e-3, adam_epochs=given.adam, lbfgs_epochs=given.lbfgs, iprint=-1)
    model.fit(y, u)
    seconds = time.perf_counter() - began

    test = np.loadtxt(Path(given.folder, given.test), delimiter=",", skiprows=1)
    u, y = np.hsplit((test - mean) / deviation, 2)
    start = model.learn_x0(u[:50], y[:50], verbosity=False, LBFGS_refinement=False)
    rmse = float(np.sqrt(np.mean(np.square(model.predict(start, u)[0] - y)[50:])) * deviation[1])
    count = sum(np.size(weight) for weight in weights) - (not given.feedthrough)
    print("\n" + json.dumps({"seconds": seconds, "rmse": rmse, "weights": int(count)}))


main()
