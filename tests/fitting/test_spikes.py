import numpy as np
import pytest
from scipy.signal import lfilter

import tinysid
from tinysid import Record, TinysidWarning
from tinysid.data.plants import random_steps, stiffening_spring
from tinysid.fitting.prepare.spikes import spikes

ONE_RUN = np.zeros(1, dtype=np.int64)


def test_glitches_give_the_model_that_missing_values_give():
    clean = stiffening_spring(500)
    rows, glitchy, gappy = [60, 200, 201, 202, 431], clean.y.copy(), clean.y.copy()
    glitchy[rows, 0], gappy[rows] = [-9999, 50, 80, 50, 1e9], np.nan
    options = {"states": 2, "hidden": 2, "effort": "quick", "jobs": 1}
    with pytest.warns(TinysidWarning, match=r"5 values of 'y', such as 1e\+09, are spikes"):
        model = tinysid.fit(Record(clean.u, glitchy), **options)
    with pytest.warns(TinysidWarning, match="5 missing"):
        expected = tinysid.fit(Record(clean.u, gappy), **options)
    assert np.array_equal(model.simulate(clean.u), expected.simulate(clean.u))


@pytest.mark.parametrize("seed", range(20))
def test_a_plants_own_sharp_answers_are_no_spikes(seed):
    rng = np.random.default_rng(seed)
    pulses, steps, noise = np.zeros(1000), random_steps(1000, rng, 120), rng.normal(size=1000)
    pulses[rng.choice(900, 4)] = 1
    late = np.append(np.zeros(rng.integers(60)), 1)
    for u, y in [
        (pulses, lfilter(late, [1, -0.1], pulses) + 0.01 * noise),
        (steps, lfilter([1, -1], [1, -0.1], steps) + 0.002 * noise),
        (noise, noise * np.abs(noise)),
        (steps, lfilter([0.1], [1, -0.9], steps) + 0.05 * noise),
    ]:
        assert not spikes(u[:, None], y, ONE_RUN).any()


@pytest.mark.parametrize("inputs", [1, 10])
def test_a_glitch_is_found_wherever_it_is(inputs):
    rng, missed = np.random.default_rng(0), 0
    for row in [0, 1, 498, 499, *rng.integers(500, size=100)]:
        u = np.column_stack([random_steps(500, rng, 20) for _ in range(inputs)])
        y = lfilter([0.1], [1, -0.9], u[:, 0]) + 0.02 * rng.normal(size=500)
        y[row] = 999
        missed += np.flatnonzero(spikes(u, y, ONE_RUN)).tolist() != [row]
    assert not missed


def test_a_short_record_at_another_level_is_no_spike():
    y = np.sin(np.arange(300) / 20)
    y[100:108] += 5
    assert spikes(np.zeros((300, 1)), y, ONE_RUN).sum() == 8
    assert not spikes(np.zeros((300, 1)), y, np.array([0, 100, 108])).any()
