import io
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tinysid
from tinysid.data.plants import bilinear

RECORD = bilinear(400, seed=3)
U, Y = RECORD.u[:, 0], 1.2 * RECORD.y[:, 0]
LINES = [f"{u!r},{y!r}\n" for u, y in zip(U.tolist(), Y.tolist(), strict=True)]


@pytest.fixture
def adapt(narx, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    narx.save("model.json")
    for name, lines in {"whole": LINES, "first": LINES[:150], "second": LINES[150:]}.items():
        (tmp_path / f"{name}.csv").write_text("u,y\n" + "".join(lines))

    def run(*arguments, feed=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(feed))))
        return cli("adapt", *arguments)

    return run


def column(source, kind=float):
    return pd.read_csv(source, dtype=str)["y"].to_numpy().astype(kind)


@pytest.mark.parametrize("delay", [0, 4])
def test_a_file_a_stream_and_two_halves_agree_with_python(adapt, narx, delay):
    expected = narx.online(delay, warmup=5).run(U, Y)[:, 0]
    options = ("--delay", delay, "--warmup", 5)
    result = adapt("model.json", "whole.csv", "-o", "out.csv", *options)
    np.testing.assert_allclose(column("out.csv"), expected, atol=1e-9)
    adapted, frozen = map(float, re.search(r"RMSE (\S+) adapted, (\S+) frozen", result.out).groups())
    assert adapted == pytest.approx(np.sqrt(np.mean((expected - Y)[5:] ** 2)), rel=1e-3)
    assert adapted < frozen / 3

    streamed = adapt("model.json", "-", *options, feed=("u,y\n" + "".join(LINES)).encode())
    np.testing.assert_array_equal(column(io.StringIO(streamed.out)), expected)
    assert streamed.err == result.out

    adapt("model.json", "first.csv", "-o", "a.csv", "--save", "half.json", *options)
    adapt("half.json", "second.csv", "-o", "b.csv")
    np.testing.assert_array_equal(np.append(column("a.csv"), column("b.csv")), column("out.csv"))


def test_a_malformed_row_is_counted_and_still_answered(adapt):
    junk = [b"1,2,3\n", b"one,2\n", b"0.5\n", b"\xff\x00,\xfe\n", b'"0.5,1\n', b"7" * 3_000_000 + b"\n"]
    rows = [line.encode() for line in LINES]
    result = adapt("model.json", "-", feed=b"".join([b"u,y\n", *rows[:200], *junk, b"0.5,\n", *rows[200:]]))
    predicted = column(io.StringIO(result.out))
    assert len(predicted) == 407
    assert np.abs(predicted[-100:] - Y[-100:]).max() < 1e-3
    assert "6 malformed rows" in result.err


def test_a_stream_in_another_dialect_keeps_its_time(adapt, narx):
    feed = b"\xef\xbb\xbfY;Time;u\r\n0,1;10:00;0,5\r\n-999;10:01;0,25"
    result = adapt("model.json", "-", "--decimal", ",", "--missing", "-999", "--signals", feed=feed)
    table = pd.read_csv(io.StringIO(result.out))
    assert list(table) == ["Time", "y", "drift", "outside"]
    assert list(table["Time"]) == ["10:00", "10:01"]
    np.testing.assert_allclose(table["y"], narx.online(warmup=50).run([0.5, 0.25], [0.1, np.nan])[:, 0])


def test_a_classifier_writes_labels(adapt, tmp_path):
    labels = np.where(U > 0, "up", "down")
    tinysid.fit(tinysid.Record(U, labels), classify=True, family="linear", jobs=1).save("classes.json")
    text = "u,y\n" + "".join(f"{u},{label}\n" for u, label in zip(U, labels, strict=True))
    (tmp_path / "labels.csv").write_text(text)
    for source in ("labels.csv", "-"):
        result = adapt("classes.json", source, feed=text.encode())
        assert np.mean(column(io.StringIO(result.out), str) == labels) > 0.97
        assert "accuracy" in result.err


@pytest.mark.parametrize(
    ("arguments", "feed", "message"),
    [
        (["-"], b"", "empty"),
        (["-"], b"v,y\n1,2\n", "no column 'u'"),
        (["-", "--resample", 2], b"u,y\n", "--resample"),
        (["whole.csv", "-o", "whole.csv"], b"", "would be lost"),
        (["whole.csv", "-o", "same", "--save", "same"], b"", "--save"),
    ],
)
def test_mistakes_get_one_message(adapt, arguments, feed, message):
    result = adapt("model.json", *arguments, feed=feed)
    assert result.status == 2
    assert message in result.err


def test_the_default_warm_up_is_that_of_score_and_does_not_restart_a_saved_run(adapt, narx):
    expected = narx.online(warmup=50).run(U, Y)[:, 0]
    for source in ("whole.csv", "-"):
        result = adapt("model.json", source, feed=Path("whole.csv").read_bytes())
        np.testing.assert_allclose(column(io.StringIO(result.out)), expected, atol=1e-9)
    adapt("model.json", "first.csv", "--warmup", 50, "--save", "model.json")
    np.testing.assert_allclose(column(io.StringIO(adapt("model.json", "second.csv").out)), expected[150:], atol=1e-9)


def test_a_stream_is_split_at_gaps_as_a_file_is_and_a_wrong_one_is_not_learnt_from(adapt):
    times = np.arange(400) + 1000 * (np.arange(400) >= 200)

    def timed(step):
        rows = [f"{step * time},{line}" for time, line in zip(times, LINES, strict=True)]
        return "".join(["time,u,y\n", *rows]).encode()

    Path("timed.csv").write_bytes(timed(1))
    with pytest.warns(tinysid.TinysidWarning, match="gap"):
        records = tinysid.read("timed.csv", ["u"], ["y"])
    tinysid.fit(records, family="fln", degree=2, lags=2, prune="none", jobs=1).save("timed.json")
    whole, streamed = (adapt("timed.json", source, feed=timed(1)).out for source in ("timed.csv", "-"))
    np.testing.assert_allclose(column(io.StringIO(streamed)), column(io.StringIO(whole)), atol=1e-9)
    assert adapt("timed.json", "-", "--save", "saved.json", feed=timed(5)).status == 2
    assert not Path("saved.json").exists()


posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
STREAM = [sys.executable, "-m", "tinysid", "adapt", "model.json", "-", "--warmup", "0", "--save", "saved.json"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}


def limit_file_size():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_each_row_is_answered_before_the_next_and_a_stop_saves(adapt, narx, name):
    live, number = narx.online(), getattr(signal, name)
    with subprocess.Popen(STREAM, **PIPES, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.stdin.write("u,y\n")
        assert process.stdout.readline() == "y\n"
        for line, u, y in zip(LINES[:30], U, Y, strict=False):
            process.stdin.write(line)
            assert float(process.stdout.readline()) == pytest.approx(live.step(u, y)[0], abs=1e-12)
        process.send_signal(number)
        assert process.wait(60) == 0
    assert tinysid.load("saved.json").online().weights == pytest.approx(live.weights)


@posix
@pytest.mark.parametrize("during", ["run", "save"])
def test_a_signal_cuts_neither_learning_nor_saving_short(adapt, narx, monkeypatch, during):
    live = narx.online()
    live.run(U, Y)
    real = getattr(type(live), during)

    def signalled(*arguments, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        return real(*arguments, **options)

    monkeypatch.setattr(type(live), during, signalled)
    result = adapt("model.json", *STREAM[5:], "-o", "out.csv", feed=Path("whole.csv").read_bytes())
    assert (result.status, len(column("out.csv"))) == (0, len(U))
    assert tinysid.load("saved.json").online().weights == pytest.approx(live.weights)


@posix
def test_a_write_error_is_reported_and_the_learning_is_saved(adapt, narx):
    feed = "u,y\n" + "".join(LINES * 100)
    done = subprocess.run(
        [*STREAM, "-o", "out.csv"], input=feed, text=True, capture_output=True, preexec_fn=limit_file_size
    )
    assert done.returncode == 2 and "error: out.csv cannot be written" in done.stderr
    assert tinysid.load("saved.json").online().counts["rows"] >= len(column("out.csv"))


@posix
@pytest.mark.parametrize("through", ["-o", ">>"])
def test_standard_input_is_never_the_result(adapt, through):
    before = Path("whole.csv").read_bytes()
    with Path("whole.csv").open() as log, Path("whole.csv").open("a") as appended:
        command, out = ([*STREAM, "-o", "whole.csv"], None) if through == "-o" else (STREAM, appended)
        done = subprocess.run(command, stdin=log, stdout=out, stderr=subprocess.PIPE, preexec_fn=limit_file_size)
    assert done.returncode == 2 and b"is also read by this command" in done.stderr
    assert Path("whole.csv").read_bytes() == before
