"""The default fit on a few simulated plants. A bound is about twice the error at the time when it was set."""

import pytest

import tinysid
from benchmarks.plants.catalogue import CATALOGUE

BOUNDS = {
    "pipeline/steps": 0.004,
    "drive/multisine": 0.004,
    "spring/short": 0.008,
    "level/steps": 0.011,
    "exchanger/quantised": 0.008,
    "tanks/steps": 0.017,
    "duffing/multisine": 0.01,
    "valve/steps": 0.006,
    "oven/wander": 0.14,
    "oven/drift": 0.002,
    "spring/drift": 0.0015,
    "exchanger/load-steps": 0.04,
    "exchanger/loop-wander": 0.045,
    "valve/loop-wander": 0.09,
    "levitator/loop": 0.003,
    "oven/dropouts": 0.003,
    "exchanger/frozen": 0.004,
    "valve/input-spikes": 0.006,
}


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
@pytest.mark.parametrize("name", BOUNDS)
def test_the_response_to_a_fresh_input_is_near_the_truth(name):
    case = CATALOGUE[name].experiment.case(0)
    model = tinysid.fit([tinysid.Record(log.u, log.y) for log in case.training], jobs=1)
    assert case.error(model.simulate) < BOUNDS[name]
