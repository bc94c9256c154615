"""A live model as its users meet it."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import tinysid
from tinysid.data.plants import bilinear, stiffening_spring
from tinysid.errors import DataError, OptionError
from tinysid.model.model import Model
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.selection.stability import is_bounded

SPRING = stiffening_spring(3000, seed=7)


def rms(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def first_order(kind=Kind.LINEAR):
    builder = Builder(["u"], ["y"])
    y = builder.unit("y", kind, signal=True)
    builder.connect([(0, 1), (builder.one, 0)], y, [0.3, 0.0])
    if kind == Kind.LINEAR:
        builder.link(y, y, 1, 0.7)
    return Model.of(builder.build([y]))


def test_a_steady_plant_costs_little_and_a_gain_change_is_followed(recurrent):
    u, y, live = SPRING.u, SPRING.y.copy(), recurrent.online()
    before = rms((live.run(u[:2000], y[:2000]) - y[:2000])[50:])
    assert before < 1.1 * rms((recurrent.predict(u, y) - y)[50:2000])
    assert not live.drifting
    y[2000:] *= 1.3
    assert rms((live.run(u[2000:], y[2000:]) - y[2000:])[400:]) < 2 * before
    assert live.drifting
    assert rms(live.model().simulate(u)[2000:] - y[2000:]) < 0.3 * rms(recurrent.simulate(u)[2000:] - y[2000:])


@pytest.mark.parametrize("level", [(0.0, 0.0), (0.5, -1.0)])
def test_a_long_flat_spell_leaves_it_able_to_learn(narx, level):
    live, record = narx.online(), bilinear(seed=1)
    assert np.isfinite(live.run(np.full(100_000, level[0]), np.full(100_000, level[1]))).all()
    assert rms((live.run(record.u, 1.2 * record.y) - 1.2 * record.y)[200:]) < 1e-3


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1000.0, 1e300])
def test_a_bad_value_is_counted_and_leaves_no_mark(recurrent, value, column):
    signals, live = np.c_[SPRING.u, SPRING.y][:1000], recurrent.online()
    clean = (twin := recurrent.online()).run(*signals.T)
    signals[500, column] = value
    got = np.array([live.step(u, y) for u, y in signals])
    count = ("outliers" if np.isfinite(value) else "missing") if column else "bad_inputs"
    assert live.counts[count] == twin.counts[count] + 1
    assert rms((got - clean)[550:]) < 0.003


def test_a_believable_spike_is_damped(recurrent):
    y, live, twin = SPRING.y.copy(), recurrent.online(), recurrent.online()
    y[500] += 5 * y.std()
    assert np.abs(live.run(SPRING.u, y) - twin.run(SPRING.u, SPRING.y)).max() < 0.01
    assert live.counts["outliers"] == twin.counts["outliers"] + 1


@pytest.mark.parametrize("family", ["recurrent", "fln"])
def test_it_recovers_from_a_broken_sensor(recurrent, family):
    model = recurrent if family == "recurrent" else tinysid.fit(stiffening_spring(1000), family="fln", jobs=1)
    live, usual = model.online(), rms((model.predict(SPRING.u, SPRING.y) - SPRING.y)[1500:])
    for junk in (np.random.default_rng(0).normal(size=3000), np.full(3000, 6.0)):
        live.run(SPRING.u, junk)
        assert is_bounded(live.model().network)
        assert rms((live.run(SPRING.u, SPRING.y) - SPRING.y)[1500:]) < 2 * usual


def test_predictions_alone_change_no_weight(recurrent):
    live = recurrent.online()
    np.testing.assert_allclose(live.run(SPRING.u[:100]), recurrent.simulate(SPRING.u[:100]), atol=1e-12)
    live.run(SPRING.u, 1.1 * SPRING.y)
    weights = live.weights
    assert weights != recurrent.online().weights
    for value in SPRING.u[:100]:
        live.step(value)
    assert live.weights == weights


@pytest.mark.parametrize("options", [{}, {"delay": 7}, {"rule": "delta"}, {"weights": "readout", "rate": 10}])
def test_saving_and_copying_resume_exactly(recurrent, tmp_path, options):
    u, y, live = SPRING.u[:600], 1.2 * SPRING.y[:600], recurrent.online(**options)
    expected = recurrent.online(**options).run(u, y, signals=True)[301:]
    live.run(u[:301], y[:301])
    live.save(tmp_path / "live.json")
    loaded = tinysid.load(tmp_path / "live.json")
    np.testing.assert_array_equal(loaded.simulate(u), live.model().simulate(u))
    for twin in (loaded.online(live.delay), copy.deepcopy(live), pickle.loads(pickle.dumps(live))):
        np.testing.assert_array_equal(twin.run(u[301:], y[301:], signals=True), expected)
    assert loaded.online(3).weights == live.weights


def test_freeze_snapshot_and_rollback(recurrent, narx):
    live = recurrent.online()
    fitted = live.weights
    live.run(SPRING.u, 1.2 * SPRING.y)
    snapshot, learnt = live.snapshot(), live.weights
    live.freeze()
    live.run(SPRING.u, SPRING.y)
    assert live.weights == learnt
    live.unfreeze()
    live.run(SPRING.u, SPRING.y)
    assert live.weights != learnt
    live.rollback(snapshot)
    assert live.weights == learnt
    live.rollback()
    assert live.weights == fitted
    with pytest.raises(OptionError, match="another model"):
        narx.online().rollback(snapshot)


def test_only_the_chosen_weights_move(recurrent):
    live, names = recurrent.online(weights=["h* -> position", "bias"]), np.array(recurrent.network.link_names())
    live.run(SPRING.u, 1.2 * SPRING.y)
    moved = names[live.model().network.weight != recurrent.network.weight]
    assert set(moved) == {name for name in names if name[0] in "h1" and name.endswith("position")}
    with pytest.raises(tinysid.TinysidError, match="Did you mean"):
        recurrent.online(weights="1 -> positoin")


def test_a_name_with_no_delay_means_every_delay(narx):
    assert list(narx.online(weights="u -> y").weights) == ["u[k-2] -> y"]


def test_it_takes_the_starts_that_simulate_takes(recurrent):
    u, y = SPRING.u[100:300], SPRING.y[100:300]
    live, expected = recurrent.online(y_init=y[:20]), recurrent.simulate(u, y[:20])
    np.testing.assert_allclose([live.step(row) for row in u], expected, atol=1e-9)
    state = recurrent.simulate(u[:50], y[:20], return_state=True)[1]
    np.testing.assert_allclose(recurrent.online(state=state).run(u[50:]), expected[50:], atol=1e-9)


def test_a_loop_with_no_bound_is_left_alone_or_gets_one():
    model, u = first_order(), np.random.default_rng(0).normal(size=300)
    assert "y[k-1] -> y" not in model.online().weights
    live = model.online(weights="all")
    live.run(u, 0.1 * 1.02 ** np.arange(300))
    assert live.weights["y[k-1] -> y"] > 0.9
    assert np.isfinite(live.model().network.high[-1])


def test_an_integrator_learns_its_gain():
    model, u = first_order(Kind.INTEGRATOR), np.random.default_rng(0).normal(size=3000)
    live = model.online()
    live.run(u, 2 * model.simulate(u))
    assert live.weights["u[k-1] -> y"] == pytest.approx(0.6, abs=0.03)


def test_a_series_with_no_input():
    model = tinysid.fit(tinysid.Record(None, np.sin(0.3 * np.arange(300))), family="fln", lags=["2"], jobs=1)
    y, live = np.sin(0.4 * np.arange(1000)), model.online()
    predicted = np.array([live.step(None, value)[0] for value in y])
    np.testing.assert_allclose(predicted, model.online().run(None, y)[:, 0], atol=1e-12)
    assert rms((predicted - y)[500:]) < 0.1 * rms((model.predict(None, y)[:, 0] - y)[500:])


def test_a_table_follows_sparse_measurements_and_flags_new_inputs():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (20_000, 2))
    y = u @ [1.0, -2.0] + rng.normal(0, 0.05, len(u))
    model = tinysid.fit(tinysid.Record(u[:500], y[:500], inputs=["a", "b"]), static=True, family="linear", jobs=1)
    y += np.linspace(0, 1, len(u))
    live = model.online()
    predicted = live.run(u, np.where(np.arange(len(u)) % 100, np.nan, y))[:, 0]
    assert rms((predicted - y)[10_000:]) < 0.15
    first = live.step([0.1, 0.2])
    for same in ({"b": 0.2, "a": 0.1}, pd.Series({"b": 0.2, "a": 0.1}), np.array([0.2, 0.1])[::-1], [[0.1, 0.2]]):
        assert live.step(same) == first
    assert not live.outside
    live.step([0, 2])
    assert live.outside
    for wrong in (0.1, [0.1], [1, 2, 3], ["a", "b"], None):
        with pytest.raises(DataError):
            live.step(wrong)


def test_a_classifier_follows_a_moving_border():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(3500, 2))
    y = np.where(u[:, 0] + rng.normal(0, 0.2, len(u)) > 1.0 * (np.arange(len(u)) > 500), "high", "low")
    model = tinysid.fit(tinysid.Record(u[:500], y[:500]), classify=True, family="linear", jobs=1)
    live = model.online()
    chances = live.run(u[500:], y[500:])
    assert np.mean((np.array(model.labels)[chances.argmax(axis=1)] == y[500:])[1000:]) > 0.93
    assert np.mean(model.classify(u[500:]) == y[500:]) < 0.75
    assert live.step(u[0], "unheard of").sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{"delay": -1}, {"delay": 0.5}, {"rule": "x"}, {"rate": 0}, {"step_size": 2}])
def test_bad_options_are_refused(narx, options):
    with pytest.raises(OptionError):
        narx.online(**options)


def test_a_label_that_is_a_number_has_any_spelling():
    record = tinysid.Record(np.linspace(-1, 1, 40), np.arange(40) > 20)
    record.labels = ("0.0", "1.0")
    live = tinysid.fit(record, classify=True, family="linear", jobs=1).online()
    live.run(np.zeros(7), [1, 1.0, "1", "0.0", None, np.nan, 2])
    assert live.counts["measurements"] == 4


def test_a_jump_of_the_state_is_not_blamed_on_the_weights(narx):
    live, record = narx.online(), bilinear(seed=1)
    for _ in range(3):  # the plant is back at rest after each pass, which no input explains
        live.run(record.u, record.y)
    assert rms(live.model().simulate(record.u, record.y[:5])[5:] - record.y[5:]) < 1e-4
