"""Where a run starts from measurements: the same in every command, and not after every short pause."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tinysid
from tinysid.data.writing import write_csv
from tinysid.errors import OptionError
from tinysid.model.intervals import Intervals
from tinysid.model.parts import Noise, Signal, Summary
from tinysid.model.warmup import warmup_rows
from tinysid.network.builder import Builder

pytestmark = pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
STEP = 0.1


def lag(pole, gain):
    """y[k] = pole y[k-1] + gain u[k-1], as if fitted to inputs from -1 to 1."""
    builder = Builder(["u"], ["y"])
    y = builder.unit("y", signal=True)
    builder.connect([(0, 1), (y, 1)], y, [gain, pole])
    return replace(
        tinysid.Model.of(builder.build([y])),
        inputs=(Signal(name="u", low=-1, high=1),),
        noise=Noise(process=[0, 0, 1], measurement=[1e-12], prior=[[1]]),
        intervals=Intervals(half_widths=((0.01, 0.02, 0.03, 0.04, 0.05),)),
        summary=Summary(rows=1000),
        sample_time=STEP,
    )


def plant(pole, gain, rows, level=0.0):
    u = 0.5 + 0.4 * np.sin(np.arange(rows) / 90)
    return {"time": STEP * np.arange(rows), "u": u, "y": lfilter([0, gain], [1, -pole], u, zi=[level])[0]}


@pytest.fixture
def saved(tmp_path):
    def save(model, log, kept=slice(None)):
        model.save(tmp_path / "model.json")
        write_csv(tmp_path / "log.csv", {name: column[kept] for name, column in log.items()})
        return tmp_path / "model.json", tmp_path / "log.csv"

    return save


def test_every_form_of_simulate_starts_as_score_does(saved, cli):
    model, log = lag(1, 0.01), plant(1, 0.01, 400, level=20)
    paths = saved(model, log)
    done = cli("simulate", *paths, "--interval", 0.9, "-o", "-")
    table = pd.read_csv(io.StringIO(done.out))
    assert "400 rows to standard output, after a warm-up of 50 rows" in done.err
    assert_allclose(table["y"][1:], log["y"][1:], atol=1e-6)
    records = tinysid.read(paths[1], ["u"], ["y"])
    assert_allclose(model.simulate(records)[:, 0], table["y"])
    assert_allclose(model.interval(records[0])[0][:, 0], table["y_low"])
    assert model.score(records).rmse["y"] < 1e-6

    cold = pd.read_csv(io.StringIO(cli("simulate", *paths, "--warmup", 0, "-o", "-").out))
    assert_allclose(cold["y"], model.simulate(log["u"])[:, 0])
    assert_allclose(cold["y"], model.simulate(records, warmup=0)[:, 0])
    del log["y"]
    assert_allclose(pd.read_csv(io.StringIO(cli("simulate", *saved(model, log), "-o", "-").out))["y"], cold["y"])


def test_the_two_ways_to_give_a_warm_up_do_not_mix():
    model, record = lag(0.5, 1), tinysid.Record(np.zeros(9), np.zeros(9))
    with pytest.raises(OptionError, match="its own outputs"):
        model.simulate(record, record.y[:2])
    with pytest.raises(OptionError, match="y_init"):
        model.simulate(record.u, warmup=2)


def test_the_warm_up_suits_the_run():
    model = lag(0.5, 1)
    assert [warmup_rows(model, np.zeros((rows, 1))) for rows in (2, 40, 200, 9999)] == [1, 10, 50, 50]
    y = np.zeros((1000, 2))
    y[:70, 0], y[:200, 1] = np.nan, np.nan
    assert (warmup_rows(model, y[:, :1]), warmup_rows(model, y)) == (120, 201)
    y[:900, 1] = np.nan
    assert (warmup_rows(model, y), warmup_rows(model, y[:70]), warmup_rows(model, y, 7)) == (120, 0, 7)


def test_short_runs_are_scored_beside_a_long_one():
    model, zeros = lag(0.0, 1), np.zeros(400)
    records = [tinysid.Record(zeros, zeros), *[tinysid.Record(zeros[:40], zeros[:40] + 20)] * 8]
    score = model.score(records)
    assert (score.rows, score.starts) == (350 + 8 * 30, 9)
    assert score.rmse["y"] == pytest.approx(20 * np.sqrt(240 / 590))
    with pytest.warns(tinysid.TinysidWarning, match="8 of the 9 runs"):
        model.score(records, warmup=50)


@pytest.mark.parametrize("pole", [0.9995, 1])
def test_short_pauses_do_not_hide_a_drift(saved, cli, pole):
    model, log = lag(pole, 0.011), plant(pole, 0.01, 3000)
    whole = tinysid.Record(log["u"], log["y"])
    kept = np.arange(3000) % 300 < 280
    paths = saved(model, log, kept)
    records = tinysid.read(paths[1], ["u"], ["y"])
    score = model.score(records)
    assert (len(records), score.starts, score.pauses) == (10, 1, 9)
    assert score.rmse["y"] == pytest.approx(model.score(whole).rmse["y"], rel=0.02)
    assert json.loads(cli("score", *paths, "--json").out)["rmse"] == score.rmse
    assert "from 1 start" in cli("score", *paths).out
    assert tinysid.validate(model, records).verdict.error == pytest.approx(score.nrmse["y"])

    table = pd.read_csv(io.StringIO(cli("simulate", *paths, "-o", "-").out))
    assert_allclose(table["y"], model.simulate(whole)[kept, 0], atol=2e-3)
    frame = pd.DataFrame(log).set_index(pd.to_datetime(log["time"], unit="s")).drop(columns="time")[kept]
    assert_allclose(model.simulate(frame[["u"]], frame[["y"]][:50])[:, 0], table["y"])
    assert_allclose(model.simulate(tinysid.Record(frame[["u"]], frame[["y"]]))[:, 0], table["y"])
    assert model.score(records[::2]).starts == model.score(records[::-2]).starts == 5


@pytest.mark.parametrize("pole, pause", [(0.9, 20), (1, 600)])
def test_a_long_pause_starts_anew(saved, pole, pause):
    model, log = lag(pole, 0.01), plant(pole, 0.01, 2000)
    log["y"][1000:] += 5 * pole ** np.arange(1000)  # what the inputs did while nothing was logged
    log["time"][1000:] += STEP * pause
    score = model.score(tinysid.read(saved(model, log)[1], ["u"], ["y"]))
    assert (score.starts, score.pauses) == (2, 0) and score.rmse["y"] < 1e-6 and "from 2 starts" in str(score)


def test_rows_outside_the_input_range_are_counted(saved, cli, tmp_path):
    model, log = lag(0.5, 1), plant(0.5, 1, 300)
    assert "outside" not in cli("simulate", *saved(model, log), "-o", tmp_path / "out.csv").err
    log["u"][100:130] = 3
    paths = saved(model, log)
    assert "in 30 of 300 rows" in cli("simulate", *paths, "-o", tmp_path / "out.csv").err
    assert "training range in 30 of these rows" in cli("score", *paths).out
    with pytest.warns(tinysid.TinysidWarning, match="in 30 of 300 rows"):
        model.simulate(log["u"])


def test_simulate_and_report_replace_only_their_own_kind_of_file(saved, cli, tmp_path):
    paths = saved(lag(0.5, 1), plant(0.5, 1, 100))
    for source in paths:
        (other := tmp_path / f"other{source.suffix}").write_bytes(source.read_bytes())
        for command in ("simulate", "report"):
            assert cli(command, *paths, "-o", other).status == 2 and other.read_bytes() == source.read_bytes()
    for command in ("simulate", "report"):
        assert [cli(command, *paths, "-o", tmp_path / command).status for _ in range(2)] == [0, 0]
