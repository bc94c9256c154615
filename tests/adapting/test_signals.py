"""What a live model accepts: signals by name from any data frame, and nothing of a wrong shape."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exportable import MODELS, log_for, random_model
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from tinysid import TinysidError
from tinysid.errors import DataError, OptionError
from tinysid.filtering.correction import Tracker
from tinysid.model.live import Snapshot
from tinysid.model.simulator import State
from tinysid.model.warmup import warmup_rows

MODEL = random_model(2)
U, Y = log_for(MODEL, 600)
COLUMNS = {"y2": Y[:, 1], "u2": U[:, 1], "other": np.ones(len(U)), "y1": Y[:, 0], "u1": U[:, 0]}
pytestmark = pytest.mark.filterwarnings("ignore::tinysid.errors.TinysidWarning")


def timed(step=MODEL.sample_time):
    return pd.DataFrame(COLUMNS, pd.date_range("2024-01-01", periods=len(U), freq=pd.Timedelta(seconds=step)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_frame_is_matched_by_name(frame):
    log, first = frame(COLUMNS), frame({name: column[:9] for name, column in COLUMNS.items()})
    assert_array_equal(MODEL.online().run(log, log), MODEL.online().run(U, Y))
    assert_array_equal(MODEL.online(y_init=first).run(log), MODEL.online(y_init=Y[:9]).run(U))


@pytest.mark.parametrize(
    "form", [dict, pd.Series, lambda row: pd.DataFrame([row]), pl.DataFrame, lambda row: pa.Table.from_pylist([row])]
)
def test_a_row_is_matched_by_name(form):
    live, rows = MODEL.online(), [form({name: float(column[k]) for name, column in COLUMNS.items()}) for k in range(5)]
    assert_array_equal([live.step(row, row) for row in rows], MODEL.online().run(U[:5], Y[:5]))


def test_a_label_is_matched_by_name():
    model = MODELS["classifier"]()
    u, labels = log_for(model, 20)[0], ["rock", "3"] * 10
    log = pd.DataFrame({"a": labels} | dict(zip(model.input_names, u.T, strict=True))).iloc[:, ::-1]
    expected, live = model.online().run(u, labels), model.online()
    assert_array_equal(model.online().run(log, log), expected)
    assert_array_equal([live.step(row, dict(row)) for _, row in log.iterrows()], expected)


def test_another_unit_is_refused():
    live = MODEL.online()
    with pytest.raises(DataError, match="mV"):
        live.run(pd.DataFrame({"u1 [mV]": U[:, 0], "u2": U[:, 1]}))
    with pytest.raises(DataError, match="mV"):
        live.step({"u1 [mV]": 1.0, "u2": 1.0})


def test_a_masked_measurement_is_missing():
    live = MODEL.online()
    for u, y in zip(U[:3], Y, strict=False):
        live.step(u, np.ma.masked_array(y, True))
    assert live.counts["measurements"] == 0


def test_the_time_of_a_frame_is_checked_as_that_of_a_file():
    log, expected = timed(), MODEL.online().run(U, Y)
    assert_array_equal(MODEL.online().run(log, log), expected)
    assert_array_equal(MODEL.online().run(log[::-1], log[::-1]), expected[::-1])
    live = MODEL.online()
    with pytest.raises(DataError, match=r"0\.25"):
        live.run(timed(5), timed(5))
    assert live.counts["rows"] == 0


def test_a_gap_in_a_frame_starts_a_new_run():
    log, live = timed().iloc[np.r_[:200, 400:600]], MODEL.online()
    before = live.run(U[:200], Y[:200])
    live.restart(warmup_rows(MODEL, Y[400:]))
    assert_array_equal(MODEL.online().run(log, log), np.vstack([before, live.run(U[400:], Y[400:])]))


SHAPES = array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
ARRAYS = arrays(st.sampled_from([np.float64, np.float32, np.int8, np.dtype(">f8")]), SHAPES)
VALUES = ARRAYS | ARRAYS.map(np.transpose) | ARRAYS.map(np.ndarray.tolist) | st.sampled_from([None, "x", {}, -1, 0.5])
STATES = st.builds(State, VALUES, VALUES, VALUES) | st.just(MODELS["long delays"]().initial_state([0.0])) | VALUES
CALLS = st.one_of(
    st.tuples(st.sampled_from(["step", "run"]), VALUES, VALUES),
    st.tuples(st.just("restart"), st.integers(-1, 3), VALUES, st.none()),
    st.tuples(st.just("restart"), st.just(0), st.none(), STATES),
    st.tuples(st.just("rollback"), st.builds(Snapshot, st.just(MODEL.online().snapshot().owner), ARRAYS, ARRAYS)),
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from([MODEL, MODELS["no input"](), MODELS["classifier"]()]), st.integers(0, 2), st.lists(CALLS))
def test_any_call_is_refused_and_changes_nothing_or_gives_a_finite_result(model, delay, calls):
    live, unharmed, u = model.online(delay), model.online(delay), log_for(model, 5)[0]
    for name, *arguments in calls:
        try:
            result = getattr(live, name)(*arguments)
        except TinysidError:
            continue
        getattr(unharmed, name)(*arguments)
        if result is not None:
            assert result.shape[-1] == len(model.network.outputs)
            assert np.isfinite(result).all()
    assert_array_equal(live.run(u), unharmed.run(u))


@pytest.mark.parametrize("noise", [{"process": [1.0] * 5000}, {"measurement": [1.0]}, {"prior": [[1.0]]}])
def test_a_model_whose_parts_do_not_fit_is_refused(noise):
    with pytest.raises(OptionError, match="does not fit"):
        replace(MODEL, noise=MODEL.noise.model_copy(update=noise)).online()


@pytest.mark.parametrize(("u", "y"), [(U[:, :1], Y), (U, Y[:5]), (U, np.tile(Y, 2)), (U[:, 0], Y)])
def test_the_kernel_is_never_given_a_wrong_shape(u, y):
    plan = MODEL.network.plan
    tracker = Tracker(MODEL.network, np.array(MODEL.noise.process), np.array(MODEL.noise.measurement))
    with pytest.raises(ValueError, match="The filter has 2 inputs"):
        tracker.run(np.zeros(len(plan.slots)), np.eye(plan.dynamic), u, y)
