import numpy as np
import pytest
import scipy.optimize
import scipy.signal
from networks import finite_differences, random_network
from numpy.testing import assert_allclose

from tinysid import Record
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.network.running import free_run
from tinysid.progress import Progress, reporting_to
from tinysid.training.backprop import Backpropagation
from tinysid.training.decay import Decay
from tinysid.training.disturbance import Disturbance
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import started, subspace_start
from tinysid.training.objective import Objective
from tinysid.training.result import Stop, Trained
from tinysid.training.state_space import StateSpace


def samples_of(*records, **options):
    return prepare(list(records), Options(**options)).samples


def ragged(seed, **settings):
    """Two records of unequal length, with missing and held-back outputs."""
    u, y = np.random.default_rng(seed).normal(size=(2, 70, 2))
    y[[3, 4, 50], [0, 1, 1]] = np.nan
    return Objective(samples_of(Record(u[:45], y[:45]), Record(u[45:], y[45:])), np.arange(70) % 20 > 15, **settings)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("disturbance", [None, Disturbance(np.array([[2, 1, -0.5, 0.3], [0.3, 0, 0, 0]]), np.ones(2))])
def test_normal_equations_equal_those_of_a_numerical_jacobian(seed, disturbance):
    network, objective = random_network(seed), ragged(seed, disturbance=disturbance, importance=np.array([1, 0.5]))
    starts, count = np.random.default_rng(0).normal(0, 0.2, (2, network.plan.dynamic)), len(network.trainable)

    def evaluate(point):
        return objective.evaluate(network.with_trainable(point[:count]), point[count:].reshape(starts.shape))

    point = np.r_[network.weight[network.trainable], starts.ravel()]
    normal = objective.normal(network, starts, evaluate(point))
    assert_allclose(
        -2 * np.r_[normal.w, normal.x.ravel()], finite_differences(lambda p: evaluate(p).cost, point), atol=1e-5
    )
    jacobian = finite_differences(lambda p: evaluate(p).residual, point)
    hessian = jacobian.T @ jacobian / evaluate(point).variance + np.diag(np.arange(len(point)) >= count)
    own, rest = slice(count), slice(count, None)
    reduced = hessian[own, own] - hessian[own, rest] @ np.linalg.solve(hessian[rest, rest], hessian[rest, own])
    assert_allclose(normal.reduced()[0], reduced, atol=1e-5)


@pytest.mark.parametrize("classify", [False, True])
def test_backpropagation_follows_the_gradient(classify):
    u = np.random.default_rng(0).normal(size=(40, 2))
    objective = Objective(samples_of(Record(u, u[:, 0] > 0), classify=True)) if classify else ragged(0)
    network = random_network(1)
    function, weights = Backpropagation(Trained.of(network, objective), objective), network.weight[network.trainable]
    assert_allclose(function(weights)[1], finite_differences(lambda w: function(w)[0], weights), atol=1e-7)


@pytest.fixture
def second_order():
    rng = np.random.default_rng(0)
    u = rng.normal(size=400)
    y = scipy.signal.lfilter([0.1, 0.5], [1, -1.5, 0.7], u) + 0.05 * rng.normal(size=400)
    objective = Objective(samples_of(Record(u[50:], y[50:])))
    return subspace_start(objective, 2, ((0, 0),), np.zeros(1), 8), objective


def test_a_subspace_start_finds_the_poles(second_order):
    assert_allclose(second_order[0].poles, np.sqrt(0.7), atol=0.01)


def test_least_squares_reaches_the_minimum_that_scipy_finds(second_order):
    system, objective = second_order
    network = system.network(objective.samples)
    trained, penalty = (
        least_squares(started(network, objective), objective, 200, tolerance=1e-9),
        Decay(network, 1.0, objective.memory),
    )

    def cost(point):
        return objective.evaluate(network.with_trainable(point[2:]), point[None, :2]).cost + penalty.cost(point[2:])

    assert trained.stop == Stop.CONVERGED
    assert trained.cost <= scipy.optimize.minimize(cost, np.r_[0, 0, network.weight]).fun + 0.01
    whitened = system.taken_from(trained, objective).network(objective.samples)
    assert started(whitened, objective).error == pytest.approx(trained.error, rel=0.01)


def test_a_result_says_why_it_stopped(second_order):
    system, objective = second_order
    start = Trained.of(system.network(objective.samples), objective)
    assert least_squares(start, objective, 1).stop == Stop.STEP_LIMIT
    exploding = Trained.of(start.network.with_weights(start.network.weight * 50), objective)
    assert least_squares(exploding, objective, 5).stop == Stop.DIVERGED
    with reporting_to(Progress()) as shown:
        shown.interrupted = True
        assert least_squares(start, objective, 5).stop == Stop.INTERRUPTED


def test_the_modal_form_is_the_same_model_with_fewer_links():
    rng = np.random.default_rng(0)
    samples = samples_of(Record(*rng.normal(size=(2, 100, 2))))
    system = StateSpace(rng.normal(0, 0.25, (11, 12)), 9, ((0, 0), (1, 2)), np.zeros(2))
    dense, modal = system.network(samples), system.in_modal_form().network(samples)
    assert_allclose(free_run(modal, samples.u), free_run(dense, samples.u), atol=1e-9)
    assert modal.link_count <= dense.link_count - 9 * 7
