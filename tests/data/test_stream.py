"""A stream gives the samples that its file gives, whether it comes all at once or line by line."""

import io
import re
import warnings
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinysid.data.options import ReadOptions
from tinysid.data.stream import Stream
from tinysid.errors import DataError

K = np.arange(60)
MODEL = {"sample_time": 2.0, "units": {"u": "bar"}}
RANGES = {"u": (0, 15), "y": (-8, 0)}


@pytest.fixture(params=["at once", "line by line"])
def stream(request):
    def run(content, inputs=("u",), outputs=("y",), model=MODEL, **options):
        raw = content.encode() if isinstance(content, str) else content
        chunks = iter([raw] if request.param == "at once" else re.findall(rb".*\n\0?|.+", raw))
        pipe = SimpleNamespace(read1=lambda _: next(chunks, b""))
        runs, answers, times = [], [], []
        with warnings.catch_warnings(action="ignore"):
            reader = Stream(pipe, inputs, outputs, ReadOptions(**options), ranges=RANGES, **model)
            for rows in reader:
                if rows.restart or not runs:
                    runs.append([])
                runs[-1] += np.hstack([rows.u, rows.y]).tolist()
                answers += reader.to_rows(rows, rows.u)[:, 0].tolist()
                times += rows.times
        return SimpleNamespace(runs=runs, answers=answers, times=times, reader=reader)

    return run


def log(times, header="time,u,y", line="{t},{u},{y}", values=None):
    values = np.arange(len(times)) if values is None else values
    rows = [
        line.format(t=t, u=k / 4, y=-k / 8, c=str(k / 4).replace(".", ",")) for t, k in zip(times, values, strict=True)
    ]
    return "\n".join([header, *rows, ""])


def dated(spelling, start=datetime(2024, 2, 13, 23, 59)):
    return [(start + timedelta(seconds=2 * int(k))).strftime(spelling) for k in K]


def sampled_at(counts):
    return log(2 * counts, values=counts)


SAME = {
    "plain": log(2 * K),
    "no time": log(K, "u,y", "{u},{y}"),
    "decimal comma": log(2 * K, "time;u;y", "{t};{c};{c}"),
    "tabs and a comma": log(2 * K, "time\tu\ty", "{t}\t{c}\t{c}"),
    "spaces": log(2 * K, "# t u y", " {t}  {u} {y}"),
    "titles": log(2 * K, "Rig 7, run 2\n\nGain,5\ntime,u,y"),
    "unit row": log(2000 * K, "time,u,y\nms,bar,K"),
    "units in names": log(2 * K, "t [s],U (Bar),y"),
    "units in cells": log(2 * K, line="{t},{u} bar,{y}"),
    "windows": log(2 * K, "time,u,y (°C)").replace("\n", "\r\n").encode("cp1252"),
    "utf-16": log(2 * K).encode("utf-16"),
    "comments": log(2 * K).replace("\n20,", "\n# paused\ntime,u,y\n20,"),
    "epoch": log(1_700_000_000_000 + 2000 * K, "timestamp,u,y"),
    "iso": log(dated("%Y-%m-%dT%H:%M:%SZ")),
    "date and time": log(dated("%d.%m.%Y,%H:%M:%S"), "Date,Time,u,y"),
    "time of day": log(dated("%H:%M:%S")),
    "jitter": log(2 * K + np.random.default_rng(0).uniform(-0.4, 0.4, 60)),
    "coarse": log((2 * K + 4) // 10 * 10),
    "dropout": sampled_at(np.r_[0:30, 33:60]),
    "gap": sampled_at(np.r_[0:30, 50:80]),
    "set back": sampled_at(np.r_[0:30, 0:30]),
    "repeat": sampled_at(np.r_[0:30, 29:60]),
    "no value": log(2 * K).replace(",-5.0\n", ",-9999\n").replace(",-6.0\n", ",inf\n").replace(",-7.0\n", ",\n"),
    "late dropout in milliseconds": log(2000 * np.r_[0:40, 42:60], "time_ms,u,y", values=np.r_[0:40, 42:60]),
    "late gap in dates": log(np.delete(dated("%Y-%m-%d %H:%M:%S"), np.s_[35:50])),
    "short, with a gap": sampled_at(np.r_[0:3, 30:33]),
    "no stamp": log(2 * K).replace("\n20,", "\n,"),
}


@pytest.mark.parametrize("case", SAME)
def test_a_stream_is_read_as_its_file_is(stream, load, case):
    got, file = stream(SAME[case]), load(SAME[case], model=MODEL).log
    for run, record in zip(got.runs, file.records, strict=True):
        assert_allclose(run, np.hstack([record.u, record.y]))
    assert_allclose(got.answers, file.to_rows([record.u for record in file.records])[:, 0])
    assert (got.reader.malformed, got.reader.time_name) == (0, file.time and file.time[0].removeprefix("# "))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log(10 * K), "10 s, but the model has 2 s"),
        (log(10 * K[:3]), "10 s, but the model has 2 s"),
        (log(0.4 * K[:6]), "0.4 s, but the model has 2 s"),
        (log(2 * K[4::-1]), "newest row first"),
        (log(0.4 * K), "0.4 s, but the model has 2 s"),
        (log(2.2 * np.arange(200)), "2.2 s, but the model has 2 s"),
        (log(2 * K[::-1]), "newest row first"),
        (log(2 * K, "time,u (kPa),y"), "in kPa, but the model has it in bar"),
        (log(2 * K, "time,u,y\ns,kPa,K"), "in kPa, but the model has it in bar"),
        (log(2 * K, line="{t},{u} kPa,{y}"), "in kPa, but the model has it in bar"),
        (log(2 * K, line="{t};{u};{y}"), "--separator"),
        (log(2 * K, "A title\ntime,v,y"), "no column 'u'.*'v'"),
        (log(2 * K, ""), "no header"),
        ("u\ty\n1,234\t5\n", "--decimal"),
        ("", "empty"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_stream_is_refused_as_a_file_is(stream, content, message):
    with pytest.raises(DataError, match=message):
        stream(content)


def test_a_signal_s_name_in_a_title_is_no_header():
    pipe = io.BytesIO(log(2 * K, "Step in u at rig 7\ntime,u,y").encode())
    [rows] = Stream(pipe, ["u"], ["y"], ReadOptions())
    assert_array_equal(rows.u[:, 0], K / 4)


def test_options_overrule_the_stream(stream):
    assert len(stream(log(10 * K, "time,u (kPa),y"), sample_time=2, units={"u": "bar"}).runs[0]) == 60
    assert len(stream(log(10 * K), time="none").runs[0]) == 60
    assert len(stream(log(K[::-1] ** 2), static=True).runs[0]) == 60
    assert [len(run) for run in stream(SAME["gap"], max_gap=100).runs] == [80]


def test_a_logger_s_number_for_no_value_is_kept_on_request(stream):
    assert stream(SAME["no value"], missing="none").runs[0][40] == [10, -9999]


def test_a_model_with_no_sample_time_takes_the_stream_s(stream):
    assert [len(run) for run in stream(SAME["gap"], model={}).runs] == [30, 30]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"])
def test_a_doubtful_date_does_not_stop_a_stream_at_midnight(stream, spelling):
    stamps = dated(spelling, datetime(2024, 2, 3, 23, 59))
    got = stream(log(stamps))
    assert ([len(run) for run in got.runs], got.times) == ([60], stamps)


def test_a_malformed_line_is_answered_and_takes_no_time(stream):
    got = stream(log(2 * K).replace("\n20,", "\nbooting\n20,"))
    assert (got.reader.malformed, len(got.answers)) == (1, 61)
    assert_array_equal(np.array(got.runs[0])[:, 0], K / 4)


def test_the_stamp_of_a_torn_line_is_not_trusted(stream):
    got = stream(log(2 * K).replace("\n60,7.5,-3.75", "\n7.5,-3.75"))
    assert (len(got.runs), got.reader.malformed) == (1, 1)
    assert_array_equal(np.array(got.runs[0])[:, 0], K / 4)


def test_labels_are_passed_on_as_text():
    pipe = io.BytesIO(b"y,u\n#1,0.5\n'=2,1\n?,2\nup,oops\n")
    [rows] = Stream(pipe, ["u"], ["y"], ReadOptions(classify=True, static=True))
    assert rows.y.tolist() == ["#1", "=2", "", ""]


def test_columns_go_by_number_without_a_header(stream):
    assert_array_equal(stream(log(2 * K, ""), ["2"], ["3"]).answers, K / 4)
