"""The default search finds structure by itself, and what it returns cannot diverge."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import tinysid
from tinysid import Record, TinysidWarning
from tinysid.data.plants import random_steps, stiffening_spring
from tinysid.errors import DivergenceError
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.selection.stability import Fault, faults, is_bounded
from tinysid.training.objective import Objective
from tinysid.training.result import Trained


def fit(records, **options):
    return tinysid.fit(records, **{"effort": "quick", "jobs": 1} | options)


def late(values, rows):
    return np.r_[np.zeros(rows), values][: len(values)]


def dead_time(rng):
    u = random_steps(1500, rng, 15)
    return Record(u, lfilter([0.05, 0.05], [1, -1.6, 0.7], late(np.tanh(1.5 * u), 137)))


def product_of_inputs(rng):
    u = np.c_[random_steps(800, rng, 6), random_steps(800, rng, 9)]
    return Record(u, lfilter([0, 0.3], [1, -0.7], u[:, 0] * u[:, 1]))


def few_of_many_inputs(rng):
    u = rng.normal(size=(800, 12))
    return Record(u, lfilter([0, 0.5], [1, -0.8], u[:, 1] + np.tanh(u[:, 4]) - 0.5 * u[:, 9]))


def offsets_and_scales(rng):
    u = np.c_[random_steps(900, rng, 20), random_steps(900, rng, 20)]
    first, second = (
        lfilter([0.1], [1, -0.9], late(u[:, 0], 12)),
        lfilter([0.2], [1, -0.8], u[:, 1] + 0.3 * u[:, 1] ** 2),
    )
    return Record(1000 + 10 * u, np.c_[1e5 * first, 0.01 + 1e-3 * second])


def integrator(rng):
    u = random_steps(1200, rng, 20)
    return Record(u, lfilter([0, 0.2], [1, -0.8], np.tanh(2 * u)).cumsum())


@pytest.mark.parametrize("plant", [dead_time, product_of_inputs, few_of_many_inputs, offsets_and_scales, integrator])
def test_noise_free_plants(plant):
    rng = np.random.default_rng(0)
    model = fit(plant(rng))
    assert max(model.score(plant(rng), warmup=200).nrmse.values()) < 0.02
    assert (Kind.INTEGRATOR in model.network.kinds) == (plant is integrator)
    assert is_bounded(model.network)


def servo(kick, rows=3000):
    """A mass with friction, which a position loop takes along one path again and again."""
    speeds = np.interp(
        np.arange(rows) % 700, [0, 30, 150, 180, 320, 380, 500, 530, 670, 700], [0, 4, 4, 9, 9, -4, -4, -9, -9, 0]
    )
    wanted, u, y, speed = np.cumsum(speeds - speeds[:700].mean()) * 1e-4, np.zeros(rows), np.zeros(rows + 1), 0.0
    for k in range(rows):
        u[k] = 40 * (20 * (wanted[k] - y[k]) - speed) + kick * (k % 90 < 12) * (-1) ** (k // 90)
        speed += 0.01 * (35 * u[k] - 20 * np.tanh(speed / 0.005) - 200 * speed) / 95
        y[k + 1] = y[k] + 0.01 * speed
    return Record(u, y[:-1])


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
def test_a_servo_is_right_off_its_path_from_any_start():
    model, kicked = fit(servo(0), effort="normal"), servo(2)
    assert Kind.INTEGRATOR in model.network.kinds
    for first in range(0, 700, 35):
        assert model.score(kicked[first : first + 1500], warmup=20).nrmse["y"] < 0.15


def test_a_hard_limit_is_kept_and_a_resting_place_is_not_taken_for_one():
    rng = np.random.default_rng(0)
    u = random_steps(800, rng, 30)
    model = fit(Record(u, (lfilter([0, 0.1], [1, -0.9], u) + 0.02 * rng.normal(size=800)).clip(None, 0.5)))
    assert model.simulate(np.linspace(0, 1.5, 300)).max() == pytest.approx(0.5)
    free = Record(u, lfilter([0, 0.1], [1, -0.9], u) + 0.02 * rng.normal(size=800))
    assert tinysid.refit(model, free).score(free).nrmse["y"] < 0.1
    u = np.round(2 * u)
    model = fit(Record(u, lfilter([0, 0, 0.3], [1, -0.7], u).round(2)))
    assert model.simulate(np.full(100, 3.0))[-1, 0] == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_extreme_inputs_give_bounded_outputs(seed):
    model, rng = fit(stiffening_spring(400, seed, noise=0.05), seed=seed), np.random.default_rng(seed)
    assert is_bounded(model.network)
    for size in (3, 1e3, 1e9):
        for u in (np.ones(20_000), rng.normal(size=20_000), np.sign(np.sin(np.arange(20_000) * rng.uniform(0.05, 3)))):
            assert np.abs(model.simulate(size * u)).max() < 100 * size


def test_boundedness_is_judged_by_structure():
    def loop(weight, kind=Kind.LINEAR, bound=np.inf):
        builder = Builder(["u"])
        x = builder.unit("x", kind, -bound, bound)
        builder.connect([(0, 0), (x, 1), (x, 2)], x, [1, 1, 1] if kind == Kind.PRODUCT else [1, weight, -0.2])
        return builder.build([x])

    assert is_bounded(loop(1.1)) and not is_bounded(loop(1.3))
    assert is_bounded(loop(5, Kind.TANH)) and is_bounded(loop(5, bound=2)) and not is_bounded(loop(1, Kind.PRODUCT))


def test_a_net_on_an_edge_is_fragile():
    def verdict(own):
        builder = Builder(["u"])
        x = builder.unit("y", Kind.TANH)
        builder.connect([(0, 0), (x, 1)], x, [1e-3, own])
        return faults(Trained.of(builder.build([x]), objective), objective)

    u = np.append(np.zeros(200), np.tile([1.0, -1.0], 200) + np.repeat([1.0, -1.0], 200))
    objective = Objective(prepare(Record(u, u), Options()).samples)
    assert Fault.FRAGILE not in verdict(0.9)
    objective.samples.u[:] += 1e-3
    assert Fault.FRAGILE in verdict(1.5)


def controlled(pole, gain, rows=1500, disturbance=0.3):
    rng = np.random.default_rng(0)
    wanted, u, y = rng.normal(size=rows), np.zeros(rows), np.zeros(rows)
    for k in range(1, rows):
        y[k] = pole * y[k - 1] + 0.5 * u[k - 1] + disturbance * rng.normal()
        u[k] = 0.3 * wanted[k] - gain * y[k]
    return Record(u, y)


def gain_of(model):
    low, high = (model.simulate(np.full(2000, level))[-1, 0] for level in (-0.1, 0.1))
    return (high - low) / 0.2


def test_a_closed_loop_is_allowed_for_or_else_warned_of():
    closed, opened = controlled(0.8, 0.8), controlled(0.8, 0)
    model = fit(closed)
    assert gain_of(model) == pytest.approx(2.5, rel=0.15)
    assert any("controller" in reason for reason in model.summary.reasons) and not model.summary.warnings
    with pytest.warns(TinysidWarning, match="closed-loop"):
        fit(closed, family="werbos", hidden=1)
    assert not any("closed-loop" in text for text in fit(opened, family="werbos", hidden=1).summary.warnings)


@pytest.mark.parametrize("options", [{}, {"horizon": 10}])
def test_an_unstable_plant_is_found(options):
    record = controlled(1.1, 0.8, rows=400, disturbance=0.003)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fit(record, **options)
    assert options or "unstable" in str(caught[0].message)
    assert model.summary.horizon and model.score(record, horizon=5).nrmse["y"] < 0.1


def test_the_model_says_what_was_chosen_and_why():
    summary = fit(stiffening_spring(500)).summary
    assert summary.description and summary.reasons and summary.stop
    assert summary.held_error < summary.linear_error / 2 < summary.baseline_error


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
def test_a_model_cut_down_to_a_limit_owns_up_to_its_error():
    record = stiffening_spring(300, noise=0.03)
    model = fit(record, max_links=7)
    assert model.summary.held_error > 0.7 * model.score(record, warmup=20).nrmse["position"] > 0.05


def test_the_given_structure_is_kept():
    network = fit(stiffening_spring(400), family="recurrent", states=2, hidden=3, prune="none").network
    assert (network.plan.dynamic, np.count_nonzero(network.kinds == Kind.TANH)) == (2, 3)


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
def test_a_time_limit_returns_the_best_so_far():
    record = stiffening_spring(500)
    model = fit(record, time_limit=1e-6, effort="thorough")
    assert model.summary.stop == "reached the time limit"
    assert model.score(record).nrmse["position"] < 1


def test_classic_backpropagation_learns_and_says_how_it_stopped():
    record, classic = stiffening_spring(300), {"family": "werbos", "trainer": "backprop", "prune": "none"}
    summary = fit(record, epochs=150, **classic).summary
    assert (summary.stop, len(summary.history)) == ("reached the epoch limit", 151)
    assert summary.history[-1] < summary.history[0] / 3
    reached = fit(record, tolerance=summary.history[100], **classic).summary
    assert (reached.stop, len(reached.history)) == ("reached the tolerance", 101)
    with pytest.raises(DivergenceError, match=r"diverged at epoch \d+.*--step-size"):
        fit(record, step_size=50, **classic)
