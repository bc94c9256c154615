"""Prediction bands, and the standard errors of a read-out, against what simulated plants show."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import tinysid
from tinysid.data.writing import write_csv
from tinysid.errors import ModelFileError, OptionError
from tinysid.fitting.finalize.intervals import calibrate


def band(model, errors, level=0.9):
    intervals = calibrate(model, SimpleNamespace(labels=None, static=False), errors[:, None])
    return replace(model, intervals=intervals).half_widths(level)[0] / model.outputs[0].scale


@pytest.mark.parametrize("level", [0.3, 0.5, 0.85, 0.9, 0.99, 0.999])
def test_many_normal_errors_give_the_normal_band(spring, level):
    errors = np.random.default_rng(0).normal(size=40_000)
    errors[::4] = np.nan
    assert band(spring[0], errors, level) == pytest.approx(norm.ppf((1 + level) / 2), rel=0.05)


def test_the_band_follows_the_shape_of_the_errors(spring):
    assert band(spring[0], np.random.default_rng(0).uniform(-1, 1, 20_000), 0.99) == pytest.approx(0.99, rel=0.04)


def test_few_correlated_errors_still_cover(spring):
    rng = np.random.default_rng(0)
    errors = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=(200, 300)))[:, 200:]
    plain = np.mean(2 * norm.cdf(np.quantile(np.abs(errors), 0.9, axis=1)) - 1)
    assert plain < 0.88 < 0.9 < np.mean([2 * norm.cdf(band(spring[0], one)) - 1 for one in errors]) < 0.99


def test_the_band_covers_a_new_record_and_survives_the_file(quick_fit, tmp_path):
    def record(seed):
        rng = np.random.default_rng(seed)
        u = rng.uniform(-1, 1, 3000)
        return tinysid.Record(u, 1000 + 50 * lfilter([0, 1], [1, -0.8], u) + 5 * rng.normal(size=3000))

    quick_fit(record(0), family="fln", lags=["1"], degree=1).save(tmp_path / "model.json")
    test = record(1)
    low, high = tinysid.load(tmp_path / "model.json").interval(test.u, test.y[:20], 0.9)
    assert 0.88 < np.mean((low <= test.y) & (test.y <= high)) < 0.95


def test_simulate_adds_the_edges_only_when_asked(spring, cli, tmp_path):
    model, _, test = spring
    model.save(saved := tmp_path / "model.json")
    write_csv(log := tmp_path / "log.csv", {"drive": test.u[:, 0], "position": test.y[:, 0]})
    assert cli("simulate", saved, log, "-o", tmp_path / "plain.csv").status == 0
    assert list(pd.read_csv(tmp_path / "plain.csv")) == ["position"]
    assert cli("simulate", saved, log, "--warmup", 20, "--interval", 0.8, "-o", tmp_path / "band.csv").status == 0
    table = pd.read_csv(tmp_path / "band.csv")
    assert list(table) == ["position", "position_low", "position_high"]
    np.testing.assert_allclose(table.iloc[:, 1:], np.hstack(model.interval(test.u, test.y[:20], 0.8)), atol=1e-12)
    refused = cli("simulate", saved, log, "--interval", 90, "-o", tmp_path / "none.csv")
    assert refused.status == 2 and "between 0 and 1" in refused.err and not (tmp_path / "none.csv").exists()


def test_a_model_without_a_band_says_so(spring):
    with pytest.raises(OptionError, match="no calibrated interval"):
        replace(spring[0], intervals=None).interval(spring[2].u)


@pytest.mark.parametrize(
    "part, field, value",
    [("intervals", "half_widths", [[1.0]]), ("evidence", "standard_errors", [1.0]), ("evidence", "means", [1, 2])],
)
def test_a_damaged_part_is_refused(spring, part, field, value):
    document = spring[0].document()
    document[part][field] = value
    with pytest.raises(ModelFileError, match=field):
        tinysid.Model.from_document(document)


def test_standard_errors_of_a_table_match_the_textbook(quick_fit):
    rng = np.random.default_rng(0)
    u = rng.normal(size=(4000, 2)) @ [[1, 0.8], [0, 0.6]]
    y = u @ [2.0, -1.0] + 0.5 * rng.normal(size=4000)
    model = quick_fit(tinysid.Record(u, y), static=True, family="linear")
    scaled = np.column_stack([model.input_scaling.apply(u), np.ones(4000)])
    expected = 0.5 / model.outputs[0].scale * np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled)))
    sources = model.network.source[model.network.trainable]
    np.testing.assert_allclose(model.evidence.standard_errors, expected[sources], rtol=0.12)


def test_standard_errors_match_the_scatter_of_repeated_fits_under_coloured_noise(quick_fit):
    u = lfilter([1], [1, -0.9], np.random.default_rng(99).normal(size=1500))
    estimates, errors = [], []
    for seed in range(20):
        noise = lfilter([0.1], [1, -0.9], np.random.default_rng(seed).normal(size=1500))
        record = tinysid.Record(u, lfilter([0, 1], [1, -0.5], u) + noise)
        model = quick_fit(record, family="fln", lags=["u=1..1", "y=1"], degree=1)
        link = model.network.link_names().index("y[k-1] -> y")
        estimates.append(model.network.weight[link])
        errors.append(model.evidence.standard_errors[link])
    assert 0.6 < np.mean(errors) / np.std(estimates, ddof=1) < 1.5
