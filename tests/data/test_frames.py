"""Arrays, lists and data frames get the rules that a file gets."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from tinysid import Record, TinysidWarning, fit, read
from tinysid.data.frames import select, select_row
from tinysid.data.reading import frame_log
from tinysid.data.record import as_records
from tinysid.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")

COLUMNS = {"q": [1.0, 2.0, None], "note": ["a", "b", "c"], "p [bar]": [4, 5, 6]}
LIBRARIES = [pd.DataFrame, lambda own: pd.DataFrame(own).convert_dtypes(), pl.DataFrame, pl.LazyFrame, pa.table, dict]
K = np.arange(200)
SECONDS = {
    "even": K * 2,
    "gap": np.r_[0:50, 70:120] * 2,
    "dropout": np.r_[0:50, 52:120] * 2,
    "newest first": K[::-1] * 2,
    "shuffled": np.random.default_rng(0).permutation(K) * 2,
    "set back": np.r_[0:50, 20:90] * 2,
    "uneven": np.cumsum(np.random.default_rng(0).integers(5, 15, 200)),
}


def timed(seconds, zone=None):
    index = pd.Timestamp("2024-05-01", tz=zone) + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"u": np.sin(seconds / 50), "y": np.cos(seconds / 50)}, index)


@pytest.mark.parametrize("make", LIBRARIES)
def test_columns_go_by_name_in_any_library(make):
    frame = make(COLUMNS)
    assert_array_equal(select(frame, ["P", "q"], "u", {"P": "Bar"}), [[4, 1], [5, 2], [6, np.nan]])
    with pytest.raises(DataError, match=r"in bar, but the model has it in kPa"):
        select(frame, ["p"], "u", {"p": "kPa"})
    with pytest.raises(DataError, match=r"in bar, but the signal 'p \(kPa\)'"):
        select(frame, ["p (kPa)"], "u")
    with pytest.raises(DataError, match="no column 'r'"):
        select(frame, ["r"], "u")
    with pytest.raises(DataError, match="must hold numbers"):
        select(frame, ["note"], "u")


@pytest.mark.parametrize("make", [pd.Series, pl.Series, lambda own: pa.chunked_array([own]), pa.array, np.array, list])
def test_a_series_is_one_signal(make):
    record = Record(make([1.0, np.inf, 3.0]), make(["a", "b", "a"]))
    assert_array_equal(record.u, [[1], [np.nan], [3]])
    assert (record.inputs, record.labels, record.y[:, 0].tolist()) == (("u",), ("a", "b"), [0, 1, 0])
    assert_array_equal(select(make([1.0, 2.0]), ["flow"], "u"), [[1], [2]])


@pytest.mark.parametrize("make", [*LIBRARIES, lambda own: pd.DataFrame(own, dtype="Float64")])
def test_a_frame_of_floats_is_copied_with_its_nulls(make):
    frame = make({"a": [1.5, None], "b": [np.inf, 2.5]})
    Record(frame, [1, 2]).u[:] = 0
    assert_array_equal(Record(frame, [1, 2]).u, [[1.5, np.nan], [np.nan, 2.5]])


def test_arrays_go_by_position_and_are_copied():
    array = np.ma.array([[1.0, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert_array_equal(select(array, ["a", "b"], "u"), [[1, np.nan], [3, 4]])
    assert not np.shares_memory(select(array.data, ["a", "b"], "u"), array.data)
    assert_array_equal(select(pd.DataFrame(array.data), ["a", "b"], "u"), array.data)
    for bad in ([[1, 2], [3]], np.ones((2, 2, 2)), [1j, 2], np.arange(2).astype("M8[s]"), pd.Series([1j]), 3, "ab"):
        with pytest.raises(DataError):
            Record(bad, [1, 2])


def test_one_row_goes_by_name():
    frame = pd.DataFrame(COLUMNS)
    rows = [frame.iloc[1], frame.iloc[[1]], frame.iloc[1].to_dict(), pl.DataFrame(COLUMNS)[1], pa.table(COLUMNS)[1:2]]
    for row in [*rows, [5, 2], np.array([[5, 2]]), pd.Series([5, 2]), pl.Series("x", [5, 2])]:
        assert select_row(row, ["p", "q"], "u").tolist() == [5, 2]
    for row in rows:
        with pytest.raises(DataError, match="kPa"):
            select_row(row, ["p", "q"], "u", {"p": "kPa"})
    assert select_row({"q": [2.0], "p": [5.0]}, ["p", "q"], "u").tolist() == [5, 2]
    assert select_row(3, ["p"], "u").tolist() == [3]
    assert np.isnan(select_row({"p": "Bad"}, ["p"], "u")).all()
    for bad in (frame, [1, 2, 3], {"p": 1}, [[1, 2], [3]], {"p": [1, 2], "q": [3, 4]}):
        with pytest.raises(DataError):
            select_row(bad, ["p", "q"], "u")


@pytest.mark.parametrize("word", ["Bad", "sensor off"])
@pytest.mark.parametrize("make", [pd.Series, list, lambda cells: pl.Series([str(cell) for cell in cells])])
def test_a_word_among_numbers_is_missing(make, word):
    with pytest.warns(TinysidWarning, match=f"'{word}' on row 7"):
        record = Record(K, make([word if k == 7 else k / 4 for k in range(200)]))
    assert record.labels is None
    assert_array_equal(record.y[:, 0], np.where(K == 7, np.nan, K / 4))


@pytest.mark.parametrize("labels", [["1", "2", "other"], ["Bad", "None"], ["OFF", "ON"], ["10:00", "11:00"]])
def test_labels_stay_labels(labels):
    assert Record(K[: 2 * len(labels)], pd.Series(labels * 2)).labels == tuple(labels)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("case", SECONDS)
def test_a_frame_gives_the_runs_that_its_file_gives(tmp_path, case, zone):
    frame = timed(SECONDS[case], zone)
    frame.to_csv(tmp_path / "log.csv", index_label="time")
    expected = read(tmp_path / "log.csv", ["u"], ["y"])
    columns = frame.reset_index(names="when")
    elapsed = frame.set_axis(pd.to_timedelta(SECONDS[case], unit="s"))
    for runs in (
        read(frame, ["u"], ["y"]),
        read(pl.from_pandas(columns), ["u"], ["y"]),
        read(pa.table(columns), ["u"], ["y"]),
        as_records(Record(frame[["u"]], frame["y"])),
        as_records(Record(elapsed["u"], elapsed["y"])),
        as_records(Record(pl.from_pandas(columns[["when", "u"]]), frame["y"].to_numpy())),
        as_records(as_records(Record(frame[["u"]], frame["y"]))),
    ):
        assert [run.sample_time for run in runs] == [run.sample_time for run in expected]
        for run, wanted in zip(runs, expected, strict=True):
            assert_allclose(np.hstack([run.u, run.y]), np.hstack([wanted.u, wanted.y]), atol=1e-12)


@pytest.mark.parametrize(
    ("index", "step"),
    [
        (pd.period_range("2024", periods=200, freq="h"), 3600),
        (pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024", periods=100)]), 86400),
        (pd.date_range("2024", periods=200, freq="min").strftime("%d %b %Y %H:%M"), 60),
        (pd.Index(5 * K, name="Time (ms)"), 0.005),
        (pd.Index(3 * K), None),
        (pd.Index([f"part {k}" for k in K]), None),
    ],
)
def test_the_sample_time_of_an_index(index, step):
    frame = pd.DataFrame({"u": K, "y": K}, index)
    assert Record(frame[["u"]], frame["y"]).sample_time == step


def test_true_and_false_are_numbers():
    for cells in ([True, False, None], pd.array([True, False, None]), pl.Series([True, False, None])):
        assert_array_equal(Record([1, 2, 3], cells).y[:, 0], [1, 0, np.nan])


def test_a_table_keeps_its_rows_whatever_its_index():
    frame = timed(SECONDS["uneven"])
    [record] = as_records(Record(frame[["u"]], frame["y"]), static=True)
    assert_array_equal(record.y[:, 0], frame["y"])


def test_another_step_is_refused():
    frame = timed(K * 5)
    with pytest.raises(DataError, match="5 s, but the model has 2 s"):
        as_records(Record(frame["u"], frame["y"]), sample_time=2)
    with pytest.raises(DataError, match="5 s, but its sample_time has 2 s"):
        as_records(Record(frame["u"], frame["y"], 2))
    with pytest.raises(DataError, match="5 s, but the model has 2 s"):
        frame_log(frame, frame[["u"]].to_numpy(), None, None, 2, ["u"])
    with pytest.raises(DataError, match="different stamps"):
        Record(frame["u"], frame["y"][::-1])


def test_results_go_back_to_a_frame_s_rows():
    frame = timed(SECONDS["gap"][::-1])
    first = frame["y"].sort_index()[:5]
    log = frame_log(frame, frame[["u"]].to_numpy(), first, first.to_numpy()[:, None], 2, ["u", "y"])
    assert_array_equal(log.to_rows([run.u for run in log.records]), frame[["u"]])
    assert_array_equal(log.records[0].y[:6, 0], [*first, np.nan])
    assert frame_log(timed(K * 2), np.ones((200, 1)), None, None, 2, ["u"]) is None


def test_runs_know_the_pause_between_them():
    a, b, c, d = read(timed(np.r_[0:50, 70:120, 150:200, 100:150]), ["u"], ["y"])
    assert (b.pause_after(a), c.pause_after(b), c.pause_after(a), c[5:].pause_after(b[:40])) == (20, 30, 100, 45)
    assert pickle.loads(pickle.dumps(b)).pause_after(a) == 20
    other = read(timed(np.r_[0:50, 70:120]), ["u"], ["y"])[1]
    assert (a.pause_after(b), d.pause_after(c), other.pause_after(a)) == (None, None, None)


def test_a_record_s_columns_are_selected_as_a_file_s():
    frame = pd.DataFrame(COLUMNS)
    record = Record(frame[["q", "p [bar]"]], [7, 8, 9])
    assert record.select(["p", "Q"], ["T"], {"p": "bar"})[0][0].tolist() == [4, 1]
    with pytest.raises(DataError, match="kPa"):
        record.select(["p", "q"], ["T"], {"p": "kPa"})
    declared = Record(frame[["q", "p [bar]"]], [7, 8, 9], units={"p": "kPa"})
    assert declared.select(["p (kPa)"], ["T"], {"p (kPa)": "kPa"})[0][0].tolist() == [4]


def test_a_frame_is_fitted_and_scored_as_its_file_is(tmp_path):
    random = np.random.default_rng(0)
    u = np.repeat(random.normal(size=60), 10)
    frame = timed(2 * np.arange(600)).assign(u=u, y=lfilter([0, 0.2], [1, -0.8], u) + 0.01 * random.normal(size=600))
    frame = pd.concat([frame[:203], frame[357:]])[::-1]
    frame.to_csv(tmp_path / "log.csv", index_label="time")
    records, record = read(tmp_path / "log.csv", ["u"], ["y"]), Record(frame[["u"]], frame["y"])
    of_file, of_frame = (fit(data, family="linear", jobs=1) for data in (records, record))
    assert of_frame.sample_time == 2
    assert_allclose(of_frame.simulate(u), of_file.simulate(u))
    assert of_file.score(record) == of_file.score(records)
    assert of_file.score(record).nrmse["y"] < 0.03


def test_arrays_need_no_frame_library():
    script = "import sys, tinysid; tinysid.Record([1, 2], [3, 4]); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"pandas", "narwhals"}.intersection(result.stdout.split())


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_two_columns_of_one_name_are_refused_only_where_they_are_used(library):
    names, values = ["spare", "u", "spare", "y"], np.arange(12.0).reshape(3, 4)
    frame = pd.DataFrame(values, columns=names) if library == "pandas" else pa.table(list(values.T), names=names)
    assert_array_equal(select(frame, ["y", "u"], "u"), values[:, [3, 1]])
    assert_array_equal(read(frame, ["u"], ["y"])[0].y, values[:, [3]])
    with pytest.raises(DataError, match="could be"):
        select(frame, ["spare"], "u")
    with pytest.raises(DataError, match="given twice"):
        Record(frame, values[:, 0], outputs=["z"])


def test_ambiguous_dates_stop_only_a_dynamic_model():
    days = [f"0{month}/0{day}/2024" for month in (1, 2, 3) for day in range(1, 10)]
    frame = pd.DataFrame({"u": np.sin(K[:27]), "y": 2 * np.sin(K[:27])}, index=days)
    record = Record(frame[["u"]], frame["y"])
    assert as_records(record, static=True) == [record]
    assert as_records(Record(frame[["u"]], frame["y"], sample_time=5))[0].sample_time == 5
    for dynamic in (record, record[:20]):
        with pytest.raises(DataError, match="day or the month first"):
            as_records(dynamic)
