"""No step is started that would overrun the time limit. The estimate of a step is patched, so nothing is timed."""

import numpy as np
import pytest

import tinysid
from tinysid.data.plants import stiffening_spring
from tinysid.errors import OptionError
from tinysid.training.objective import Objective

HOUR = {"time_limit": 3600, "effort": "quick", "jobs": 1}


@pytest.fixture(autouse=True)
def _slow_steps(monkeypatch):
    monkeypatch.setattr("tinysid.training.deadline.step_work", lambda *_: 1e5)
    monkeypatch.setattr(Objective, "normal", lambda *_: pytest.fail("a Hessian was computed"))


def test_the_largest_links_meet_both_limits():
    u = np.random.default_rng(0).normal(size=(200, 8))
    record = tinysid.Record(u, np.column_stack([u[:, 0] + 2 * u[:, 3], u[:, 5]]) + 0.001 * u.sum(axis=1)[:, None])
    with pytest.warns(tinysid.TinysidWarning, match="no time to prune"):
        model = tinysid.fit(record, static=True, family="linear", max_links=3, **HOUR)
    assert model.network.link_names() == ["u1[k] -> y1", "u4[k] -> y1", "u6[k] -> y2"]
    assert model.summary.stop == "reached the time limit"
    with pytest.raises(OptionError, match="within --time-limit"):
        tinysid.fit(record, static=True, family="linear", max_links=1, **HOUR)


def test_a_net_whose_one_step_is_too_long_is_refused():
    with pytest.raises(OptionError, match="more than --time-limit"):
        tinysid.fit(stiffening_spring(200), family="werbos", **HOUR)


def test_a_log_too_wide_for_one_step_gets_a_narx_model(monkeypatch):
    monkeypatch.setattr("tinysid.fitting.families.state_space.family.step_work", lambda *_: 1e5)
    model = tinysid.fit(stiffening_spring(400), **HOUR)
    assert model.summary.family == "narx"
    assert model.summary.training_error < 0.5
