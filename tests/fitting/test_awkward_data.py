"""Data that trips up other tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinysid
from tinysid import Record, TinysidWarning
from tinysid.data.plants import bilinear
from tinysid.errors import DataError, OptionError

P, FRESH = bilinear(), bilinear(300, seed=1)


def fit(records, **options):
    return tinysid.fit(records, effort="quick", jobs=1, **options)


def error(model, record=FRESH):
    return max(model.score(record, warmup=5).nrmse.values())


@pytest.fixture(scope="module")
def reference():
    return fit(P)


def test_no_options(reference):
    assert error(reference) < 1e-6
    assert reference.summary.warnings == ()
    assert reference.summary.held_error < 1e-3 < reference.summary.linear_error < reference.summary.baseline_error


def test_no_delay_reaches_across_runs():
    assert error(fit([P[400:457], P[20:121], P[250:350]])) < 1e-6


def test_any_container_gives_the_same_model_and_is_left_alone():
    u, y = np.c_[np.round(P.u * 1000), np.arange(500) % 7], np.round(P.y * 1000)
    locked = u.copy()
    locked.flags.writeable = False
    forms = [
        u,
        np.asfortranarray(u),
        np.repeat(u, 2, axis=0)[::2],
        locked,
        u.astype(int),
        pd.DataFrame(u, columns=["u1", "u2"]),
    ]
    documents = [fit(Record(form, y), family="linear", states=2).document() for form in forms]
    assert all(document == documents[0] for document in documents)
    assert_array_equal(u[:, :1], np.round(P.u * 1000))


@pytest.mark.parametrize(
    ("extra", "message"), [(np.full((500, 1), 3.3), "'b' is constant"), (2 * P.u, "'b' repeats 'a'")]
)
def test_a_useless_input_is_named(extra, message):
    with pytest.warns(TinysidWarning, match=message):
        model = fit(Record(np.c_[P.u, extra], P.y, inputs=["a", "b"]))
    assert error(model, Record(np.c_[FRESH.u, FRESH.u], FRESH.y)) < 1e-6


@pytest.mark.parametrize("unit", [1e6, 1e-7])
def test_units_do_not_matter(reference, unit):
    model = fit(Record(P.u * unit, P.y * unit))
    assert model.network.link_names() == reference.network.link_names()
    assert error(model, Record(FRESH.u * unit, FRESH.y * unit)) < 1e-6


def test_missing_values_are_left_out_and_counted():
    u, y = P.u.copy(), P.y.copy()
    y[[7, 90, 170, 333, 401]], u[200:220] = np.nan, np.nan
    with pytest.warns(TinysidWarning) as caught:
        model = fit(Record(u, y))
    text = " ".join(str(warning.message) for warning in caught)
    assert "5 missing output" in text and "20 rows" in text and "2 runs" in text
    assert error(model) < 1e-6


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_too_little_data(rows):
    with pytest.raises(DataError, match=f"too little data: {rows} usable rows.*at least 20"):
        fit(P[:rows])


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
@pytest.mark.parametrize("family", ["auto", "linear", "recurrent", "werbos"])
@pytest.mark.parametrize("records", [P[:20], [P[k : k + 4] for k in range(0, 60, 6)], Record(P.u[:60], np.ones(60))])
def test_the_least_data_gives_a_finite_model(records, family):
    assert np.isfinite(fit(records, family=family).simulate(FRESH.u)).all()


def test_a_single_sine_is_poor_excitation():
    u = np.sin(np.arange(400) * 0.21)
    with pytest.warns(TinysidWarning, match="Poor excitation.*'u'"):
        fit(Record(u, np.convolve(u, [0, 0.5, 0.3])[:400]))


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_is_no_better_than_the_baseline(seed):
    u, steps = np.random.default_rng(seed).normal(size=(2, 500))
    with pytest.warns(TinysidWarning, match="no better than the trivial baseline"):
        fit(Record(u, steps.cumsum()))


@pytest.mark.parametrize("family", ["auto", "recurrent"])
def test_a_series_with_no_input_is_forecast(family):
    y = np.sin(np.arange(400) * 0.3) + 2
    assert_allclose(fit(Record(None, y[:300]), family=family).simulate(100, y[300:330])[30:, 0], y[330:], atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"famly": "fln"}, "did you mean 'family'"),
        ({"family": "deep"}, "--family must be one of"),
        ({"states": -1}, "--states must be"),
        ({"step_size": float("nan")}, "--step-size must be"),
        ({"family": "recurrent", "trainer": "delta"}, "--trainer delta goes with --family fln"),
        ({"family": "linear", "hidden": 3}, "no hidden units"),
        ({"family": "recurrent", "static": True}, "for logs in time"),
        ({"family": "recurrent", "hidden": 5000}, "lower --hidden"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(OptionError, match=message):
        fit(P, **options)
