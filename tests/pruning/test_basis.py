"""Changing the state basis, on a plant whose sparse form is known."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import tinysid
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.fitting.prune import prune_candidate
from tinysid.network.kinds import Kind
from tinysid.network.running import free_run
from tinysid.pruning.basis import free_states, rebased
from tinysid.pruning.names import named_links
from tinysid.pruning.problem import Problem
from tinysid.selection.folds import validation_rows
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.state_space import Hidden, StateSpace

POLES = [0.9, 0.6, -0.8, -0.4, 0.2]


def scrambled(rng, kinds=()):
    """Five modes side by side, which need 15 links, mixed so that they use 42; and a log of that net."""
    mixing = block_diag(np.linalg.qr(rng.normal(size=(5, 5)))[0] + 0.3 * np.eye(5), 1)
    matrix = np.block([[np.diag(POLES), np.full((5, 1), 0.5)], [np.array([1, -1, 1, -1, 1, 0])]])
    matrix = np.c_[mixing @ matrix @ np.linalg.inv(mixing), np.zeros(6)]
    samples = prepare(tinysid.Record(*rng.normal(size=(2, 800))), Options()).samples
    network = StateSpace(matrix, 5, ((0, 0),), np.zeros(1)).network(samples, Hidden(kinds), rng)
    network = network.with_weights(np.where(network.kinds[network.source] > Kind.LINEAR, 0.01, network.weight))
    starts = rng.normal(size=(1, 5))
    samples.y[:] = free_run(network, samples.u, starts[0].copy()) + 1e-4 * rng.normal(size=(800, 1))
    objective = Objective(samples, validation_rows(samples))
    return Trained.of(network, objective, starts), objective


def test_the_outputs_do_not_change(rng):
    trained, objective = scrambled(rng, (Kind.TANH, Kind.PRODUCT))
    problem = Problem(trained, objective)
    turned = rebased(problem, problem.whole).trained
    assert np.abs(turned.network.weight - trained.network.weight).max() > 0.1
    before, after = (objective.run(one.network, one.starts) for one in (trained, turned))
    np.testing.assert_allclose(after, before, atol=1e-9)


def test_pruning_finds_a_form_as_small_as_the_modal_one(rng):
    trained, objective = scrambled(rng)
    pruned = prune_candidate(Candidate(trained, objective, "linear model with 9 states"), Options())
    assert pruned.trained.network.link_count <= 16
    assert pruned.trained.validation_error == pytest.approx(1e-4, rel=0.2)
    assert pruned.description.startswith("linear model with 5 states")


def test_a_protected_state_keeps_its_meaning(rng):
    trained, objective = scrambled(rng)
    assert free_states(Problem(trained, objective)) == 5
    assert free_states(Problem(trained, objective, named_links(trained.network, "x1 -> y"))) == 0
