"""The generator and the Box-Jenkins mark, against answers found in other ways."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

from benchmarks.plants import linear, nonlinear, signals
from benchmarks.plants.box_jenkins import reference_error
from benchmarks.plants.case import Case, Log
from benchmarks.plants.catalogue import CATALOGUE
from benchmarks.plants.dynamics import Channel, LinearPlant, NonlinearPlant
from benchmarks.plants.experiment import Experiment
from benchmarks.plants.faults import FAULTS

MAKERS = {entry.experiment.make_plant.__name__: entry.experiment.make_plant for entry in CATALOGUE.values()}
PLANTS = {name: make(np.random.default_rng(0)) for name, make in MAKERS.items()}


def test_a_linear_plant_has_its_textbook_step_response():
    plant = LinearPlant(channels=[[Channel.sampled([2], linear.lags(50), dead_time=5)]], time=50)
    expected = 2 * (1 - np.exp(-np.maximum(np.arange(200) - 5, 0) / 50))
    assert_allclose(plant.response(np.ones((200, 1)))[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if isinstance(plant, NonlinearPlant)])
def test_a_nonlinear_plant_follows_its_differential_equation(name):
    plant = replace(PLANTS[name], backlash=0.0)

    def solved(start, u, rows):
        return solve_ivp(
            lambda _, x: plant.slope(*x, *[u] * plant.inputs), (0, rows[-1]), start, t_eval=rows, rtol=1e-8, atol=1e-10
        ).y.T

    rest = solved(plant.near_rest, 0, [40 * plant.time])[-1]
    expected = np.array([plant.output(*x) for x in solved(rest, 0.9, np.arange(80))])
    found = plant.response(np.full((80 + plant.dead_time, plant.inputs), 0.9))[plant.dead_time :]
    assert_allclose(found, expected, atol=0.002 * np.ptp(expected))


def test_every_case_is_finite():
    for name, entry in CATALOGUE.items():
        case = replace(entry.experiment, rows=min(entry.experiment.rows, 400)).case(1)
        assert all(np.isfinite(log.u).all() and np.isfinite(log.y).all() for log in case.training + case.tests), name


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if plant.controllers and not plant.unstable])
def test_every_loop_settles_at_its_setpoint(name):
    experiment = Experiment(MAKERS[name], signals.bump, 3000, closed_loop=True, noise_size=0)
    log = experiment.case(2).training[0]
    assert np.all(np.abs(log.y - log.setpoint)[-100:] < 0.01 * np.ptp(log.setpoint, axis=0))


def test_a_case_depends_on_its_seed_alone():
    experiment = CATALOGUE["tanks/loop-wander"].experiment
    first, other, again = (experiment.case(seed).training[0].y for seed in (0, 1, 0))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_noise_has_its_stated_size_and_the_test_has_none():
    noisy, clean = (Experiment(nonlinear.tanks, noise_size=size).case(0) for size in (0.02, 0))

    def in_test_units(case):
        return (case.training[0].y - case.tests[0].y.mean()) / case.tests[0].y.std()

    assert np.std(in_test_units(noisy) - in_test_units(clean)) == pytest.approx(
        0.02 * in_test_units(clean).std(), rel=0.1
    )
    assert_allclose(np.diff(noisy.tests[0].y, axis=0), np.diff(clean.tests[0].y, axis=0), atol=1e-9)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_spoils_just_the_values_that_it_marks(fault):
    sound = Experiment(linear.spring, signals.multisine)
    before, after = (experiment.case(0).training[0] for experiment in (sound, replace(sound, fault=fault)))
    assert after.wrong.any()
    assert_array_equal(np.hstack([before.u != after.u, before.y != after.y]), after.wrong)


def test_the_measure_forgives_an_offset_only_after_a_load():
    u = np.random.default_rng(0).normal(size=(500, 1))
    case = Case([], [Log(u, 2 * u)])
    assert case.error(lambda u, _: 2 * u + 1) == pytest.approx(1 / np.std(2 * u))
    assert replace(case, level_unknown=True).error(lambda u, _: 2.2 * u + 1) == pytest.approx(0.1)


def test_an_unstable_plant_is_scored_under_its_controller():
    experiment = CATALOGUE["levitator/loop"].experiment
    case, channel = experiment.case(0), experiment.plant(0).channels[0][0]
    test = case.tests[0]
    unit_response = lfilter(np.append(0, channel.b), channel.f, test.u - test.u[0], axis=0)
    gain = (test.y - test.y[0])[30] / unit_response[30]

    def model(factor):
        return lambda u, y: y[0] + factor * gain * lfilter(np.append(0, channel.b), channel.f, u - u[0], axis=0)

    assert case.error(model(1)) < 1e-6
    assert 0.02 < case.error(model(1.1)) < 0.3


@pytest.mark.parametrize(
    "name", ["pipeline/steps", "ladder/three-records", "level/steps", "column/steps", "levitator/loop"]
)
def test_box_jenkins_is_exact_without_noise(name):
    assert reference_error(replace(CATALOGUE[name].experiment, noise_size=0), 0) < 1e-5


def test_box_jenkins_is_consistent_under_feedback():
    experiment = CATALOGUE["oven/loop-small"].experiment
    short, long = ([reference_error(replace(experiment, rows=rows), seed) for seed in range(3)] for rows in (500, 8000))
    assert np.mean(long) < min(np.mean(short) / 2, 0.12)
