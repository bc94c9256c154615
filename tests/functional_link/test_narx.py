import re

import numpy as np
import pytest

import tinysid
from tinysid.data.plants import bilinear, stiffening_spring
from tinysid.errors import DataError, OptionError

PLANT = {"y[k-1]": 0.2, "u[k-1]*y[k-1]": 0.1, "u[k-2]": 0.9}


def fit(records, **options):
    return tinysid.fit(records, **{"family": "fln", "jobs": 1, "effort": "quick"} | options)


def terms(model, output=-1):
    """An output's printed terms and their coefficients."""
    body = re.search(r"clip\((.*), \S+, \S+\)", model.equations(digits=12)[output])[1]
    pairs = (part.partition("*") for part in body.replace(" - ", " + -").split(" + "))
    return {term or "1": float(weight) for weight, _, term in pairs}


@pytest.mark.parametrize("seed", range(3))
def test_the_bilinear_plant_comes_out_exactly(seed):
    assert terms(fit(bilinear(seed=seed), effort="normal")) == pytest.approx(PLANT)


def test_several_records_with_gaps():
    records = [bilinear(rows, seed)[7:] for seed, rows in enumerate([108, 107, 64])]
    records[0].y[[20, 21, 50]] = np.nan
    with pytest.warns(tinysid.TinysidWarning, match="missing"):
        assert terms(fit(records)) == pytest.approx(PLANT)


@pytest.mark.parametrize("unit", [1e6, 1e-7])
def test_units_change_no_structure(unit):
    plant = bilinear()
    found = terms(fit(tinysid.Record(plant.u * unit, plant.y * unit)))
    assert found == pytest.approx(PLANT | {"u[k-1]*y[k-1]": 0.1 / unit})


def test_a_large_offset_keeps_small_weights():
    plant = bilinear()
    model = fit(record := tinysid.Record(1000 + 10 * plant.u, 0.01 + 0.001 * plant.y))
    assert model.score(record, 10).nrmse["y"] < 1e-6
    assert np.abs(model.network.weight).max() < 2


def test_dead_time_and_lag_zero():
    u, y = np.random.default_rng(0).uniform(-1, 1, (600, 2)), np.zeros(600)
    for k in range(40, 600):
        y[k] = 0.5 * y[k - 1] + 0.7 * u[k - 37, 0] + 0.3 * u[k, 1] ** 2
    wanted = pytest.approx({"y[k-1]": 0.5, "u1[k-37]": 0.7, "u2[k]*u2[k]": 0.3})
    record = tinysid.Record(u, y)[40:]
    assert terms(fit(record)) == wanted
    assert terms(fit(record, lags=["1", "u1=36..38"])) == wanted
    assert terms(fit(record, lags={"u1": [37], "u2": 0, "y": 1})) == wanted


def test_coupled_outputs():
    u, y = np.random.default_rng(0).uniform(-1, 1, 300), np.zeros((300, 2))
    for k in range(1, 300):
        y[k] = 0.4 * y[k - 1, 1] + 0.8 * u[k - 1], 0.5 * y[k - 1, 0] - 0.3 * y[k - 1, 0] * y[k - 1, 1]
    model = fit(record := tinysid.Record(u, y))
    assert max(model.score(record, 5).nrmse.values()) < 1e-6
    assert terms(model) == pytest.approx({"y1[k-1]": 0.5, "y1[k-1]*y2[k-1]": -0.3})


def test_a_series_with_no_input():
    y = 2 + np.sin(0.3 * np.arange(300))
    np.testing.assert_allclose(fit(tinysid.Record(None, y[:200])).simulate(100, y[200:220])[20:, 0], y[220:], atol=1e-4)


def test_terms_are_forced_and_forbidden():
    plant = bilinear()
    plant.y += np.random.default_rng(0).normal(0, 0.01, plant.y.shape)
    found = terms(fit(plant, force=["u[k-3]^2", "1"], forbid="y[k-1] * u[k-1]"))
    assert {"u[k-3]*u[k-3]", "1", "u[k-2]"} <= found.keys()
    assert "u[k-1]*y[k-1]" not in found


@pytest.mark.parametrize("options", [{}, {"enhance": "chebyshev"}, {"enhance": "random"}, {"horizon": 40}], ids=str)
def test_a_noisy_plant_runs_free_and_stays_bounded(options):
    model, test = fit(stiffening_spring(), **options), stiffening_spring(seed=1)
    assert model.score(test, 20).nrmse["position"] < 0.12
    for gain in (5, 1e300):
        assert np.abs(model.simulate(gain * test.u)).max() < 10


def test_a_stable_linear_model_takes_any_amplitude():
    plant = bilinear()
    model = fit(plant, degree=1)
    rest = model.simulate(0 * plant.u)
    np.testing.assert_allclose(model.simulate(50 * plant.u) - rest, 50 * (model.simulate(plant.u) - rest), atol=1e-4)


def test_the_delta_rule_trains_a_narx_model():
    model = fit(bilinear(), trainer="delta", lags=2, step_rule="bold", tolerance=1e-7, epochs=20_000)
    assert model.score(bilinear(seed=1), 5).nrmse["y"] < 0.005


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lags": 60, "degree": 5}, OptionError, r"244,222,650 candidate terms.*GB.*Lower --degree or --lags"),
        ({"lags": "speed=3"}, OptionError, "not one of the signals: u, y"),
        ({"lags": "u=5..2"}, OptionError, "FIRST..LAST"),
        ({"lags": 600, "degree": 1}, DataError, "too short"),
        ({"force": "y[k]"}, OptionError, "past outputs"),
        ({"force": "u[k-1]", "forbid": "u[k-1]"}, OptionError, "both"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        fit(bilinear(), **options)
