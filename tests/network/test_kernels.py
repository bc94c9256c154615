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
