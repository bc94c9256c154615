import numpy as np
import pytest
from scipy.signal import lfilter

import tinysid
from tinysid import Record
from tinysid.errors import DataError
from tinysid.fitting.refit import refit
from tinysid.selection.stability import is_bounded


def machine(seed, gain, pole, rows=400, noise=0.0, step=1.0):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, rows)
    y = lfilter([0, 0, gain], [1, -pole], u) + noise * rng.normal(size=rows)
    return Record(100 + u, 5 + y, step)


@pytest.fixture(scope="module")
def common():
    return tinysid.fit(machine(0, 1.0, 0.5), family="fln", degree=1, lags=2, jobs=1)


@pytest.mark.parametrize("options", [{}, {"horizon": 20}])
def test_another_machine_is_learnt_exactly_with_the_same_links_and_scaling(common, options):
    before = common.document()
    own, unseen = refit(common, machine(1, 0.6, 0.7), **options), machine(2, 0.6, 0.7)
    assert own.score(unseen).rmse["y"] < 1e-4 < 0.1 < common.score(unseen).rmse["y"]
    assert own.network.link_names() == common.network.link_names() and common.document() == before
    for ours, theirs in zip(own.inputs + own.outputs, common.inputs + common.outputs, strict=True):
        assert (ours.offset, ours.scale) == (theirs.offset, theirs.scale)


def test_a_short_noisy_log_of_the_same_machine_does_little_harm():
    model = tinysid.fit(machine(0, 1, 0.8, 600, 0.02), family="recurrent", states=2, hidden=3, prune="none", jobs=1)
    own = refit(model, machine(1, 1, 0.8, 60, 0.2))
    assert own.score(machine(2, 1, 0.8)).rmse["y"] < 0.15 and is_bounded(own.network)


def test_signals_are_matched_by_name():
    u = np.random.default_rng(0).normal(size=(50, 2))
    model = tinysid.fit(Record(u, u @ [1, 2], inputs=["a", "b"]), static=True, family="linear", jobs=1)
    own = refit(model, Record(u, u @ [5, -3], inputs=["b", "a"]))
    assert own.simulate(np.eye(2))[:, 0] == pytest.approx([-3, 5], abs=1e-4)
    with pytest.raises(DataError, match="no column 'b'"):
        refit(model, Record(u, u[:, 0], inputs=["a", "c"]))


def test_a_classifier_keeps_its_labels_when_a_log_lacks_one():
    u, names = np.random.default_rng(0).uniform(0, 3, 200), np.array(["low", "middle", "high"])
    model = tinysid.fit(Record(u, names[u.astype(int)]), classify=True, family="linear", jobs=1)
    own = refit(model, Record(u[u < 2], names[(u[u < 2] > 1.4).astype(int)]))
    assert own.labels == model.labels and list(own.classify([1.2, 1.7])) == ["low", "middle"]
    with pytest.raises(DataError, match="'odd'"):
        refit(model, Record(u, np.where(u > 1, "odd", "low")))


def test_another_sample_time_is_refused(common):
    with pytest.raises(DataError, match="sample time of 2 s"):
        refit(common, machine(1, 1, 0.5, step=2.0))
