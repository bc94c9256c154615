from dataclasses import replace

import numpy as np
import pytest
from networks import finite_differences, plain_run, random_network
from numpy.testing import assert_allclose, assert_array_equal

from tinysid.network import running
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.network.network import carry_states
from tinysid.network.running import Sensitivities, Tape, free_run, settle


@pytest.fixture(params=range(40))
def case(request):
    rng, network = np.random.default_rng(request.param), random_network(request.param)
    return network, rng.normal(size=(150, 2)), rng.normal(0, 0.3, len(network.plan.slots))


def test_free_run_equals_a_plain_recursion(case):
    network, u, state = case
    assert_allclose(free_run(network, u, state.copy()), plain_run(network, u, state), atol=1e-10)


def test_pieces_equal_the_whole(case):
    network, u, state = case
    whole = free_run(network, u, state.copy())
    for cuts in ([75], range(1, len(u))):
        carried = state.copy()
        assert_array_equal(np.vstack([free_run(network, piece, carried) for piece in np.split(u, cuts)]), whole)


def test_ordered_derivatives_equal_finite_differences(case):
    network, u, state = case
    u, rng = u[:20], np.random.default_rng(0)
    by_output, by_final = rng.normal(size=(20, 2)), rng.normal(size=len(state))

    def cost(network=network, state=state, u=u):
        final = state.copy()
        return np.sum(by_output * free_run(network, u, final)) + by_final @ final

    tape = Tape(network, len(u))
    tape.forward(network.weight, u, state.copy())
    by_weight, by_state, by_input = tape.backward(by_output, by_final)
    expected = finite_differences(lambda w: cost(network.with_trainable(w)), network.weight[network.trainable])
    assert_allclose(by_weight[network.trainable], expected, atol=1e-6)
    assert_allclose(by_state, finite_differences(lambda x: cost(state=x), state), atol=1e-6)
    assert_allclose(by_input.ravel(), finite_differences(lambda v: cost(u=v), u), atol=1e-6)


def test_sensitivities_equal_finite_differences(case, monkeypatch):
    monkeypatch.setattr(running, "JACOBIAN_CELLS", 1)
    network, u, state = case
    u, count, dynamic = np.vstack([u, -u]), len(network.trainable), network.plan.dynamic

    def outputs(point):
        return free_run(network.with_trainable(point[:count]), u, np.r_[point[count:], state[dynamic:]]).ravel()

    chunks = Sensitivities(network).chunks(u, state.copy(), np.ones((len(u), 2)), np.zeros((len(u), 2)))
    jacobian = np.vstack([chunk[:, : count + dynamic].copy() for chunk in chunks])
    expected = finite_differences(outputs, np.r_[network.weight[network.trainable], state[:dynamic]], 1e-7)
    assert_allclose(jacobian, expected, atol=1e-6)


def test_removing_links_equals_zeroing_them(case):
    network, u, _ = case
    keep = network.frozen | (np.random.default_rng(1).random(network.link_count) < 0.5)
    smaller = network.keeping(keep).check()
    assert_allclose(free_run(smaller, u), free_run(network.with_weights(network.weight * keep), u), atol=1e-12)
    assert smaller.live_links(np.ones(smaller.link_count, dtype=bool)).all()
    assert carry_states(network, smaller, np.ones((3, network.plan.dynamic))).shape == (3, smaller.plan.dynamic)


def test_tanh_matches_the_library():
    builder = Builder(["u"])
    builder.link(0, builder.unit("y", Kind.TANH))
    u = np.r_[np.linspace(-30, 30, 20001), 1e-9, 1e300, -np.inf, np.nan][:, None]
    assert_allclose(free_run(builder.build([2]), u), np.tanh(u), rtol=1e-12)


def test_the_start_rule_settles_all_but_integrators():
    builder = Builder(["u"])
    lag, total = builder.unit("lag"), builder.unit("total", Kind.INTEGRATOR)
    builder.connect([(0, 2), (lag, 1)], lag, [1.0, 0.5])
    builder.link(lag, total)
    assert_allclose(settle(builder.build([total]), np.array([0.0, 7.0]), np.array([3.0]), 60), [6, 7, 3, 3])


@pytest.mark.parametrize("seed", range(12))
def test_wide_loops_equal_a_plain_recursion(seed):
    """Several packs of one kind, dense or thinned, with many links from outside the loop."""
    rng = np.random.default_rng(seed)
    builder = Builder(["u"])
    kinds = [*rng.choice([Kind.TANH, Kind.TANH, Kind.ABS, Kind.SINE], 9), *[Kind.LINEAR] * (1 + seed % 6)]
    units = [builder.unit("n", Kind(kind), -2, 2) for kind in kinds]
    for unit in units:
        values = [*((0, lag) for lag in range(seed % 8)), *((state, 1) for state in units[9:]), (builder.one, 0)]
        values += [(bend, 0) for bend in units[:9] if unit in units[9:]]
        values = [value for value in values if seed % 2 or rng.random() < 0.6]
        builder.connect(values, unit, rng.normal(0, 0.15, len(values)))
    network, u = builder.build(units[-1:]), rng.normal(size=(83, 1))
    whole, state = free_run(network, u), np.zeros(len(network.plan.slots))
    assert_allclose(whole, plain_run(network, u), atol=1e-10)
    assert_array_equal(np.vstack([free_run(network, row[None], state) for row in u]), whole)


@pytest.mark.parametrize("kind", [Kind.LINEAR, Kind.TANH, Kind.PRODUCT])
def test_nan_stays_in_its_own_lane(kind):
    builder = Builder(["a", "b"])
    short, long = builder.unit("short", kind, -1, 1), builder.unit("long", kind, -1, 1)
    builder.connect([(0, 0), (short, 1)], short, [1, 1])
    builder.connect([(0, 0), (1, 0), (long, 1), (long, 2)], long, [1] * 4)
    network, u = builder.build([short, long]), np.full((9, 2), 0.1)
    sound, u[4, 1] = free_run(network, u), np.nan
    sound[4:, 1] = np.nan
    assert_array_equal(free_run(network, u), sound)


def test_settling_equals_steps_with_the_integrators_put_back(case):
    network, u, _ = case
    summing = (network.kinds == Kind.LINEAR) & (np.arange(len(network.kinds)) % 2 == 1)
    network = replace(network, kinds=np.where(summing, Kind.INTEGRATOR, network.kinds))
    dynamic, held = np.linspace(-0.3, 0.4, network.plan.dynamic), summing[network.plan.slots[:, 0]]
    first = settle(network, dynamic, u[0], 0)
    state = first.copy()
    for _ in range(70):
        free_run(network, u[:1], state)
        state[held] = first[held]
    assert_array_equal(settle(network, dynamic, u[0], 70), state)


def test_only_equal_structures_share_a_plan():
    network = random_network(3)
    assert replace(network, weight=2 * network.weight).plan is network.plan
    assert replace(network, frozen=~network.frozen).plan is not network.plan
    assert replace(network, high=np.minimum(network.high, 0.5)).plan is not network.plan
