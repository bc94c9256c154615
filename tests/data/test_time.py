from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinysid.data.reading import read
from tinysid.errors import DataError, OptionError

K = np.arange(200)


def log(times, u=None, name="time"):
    """A log whose u and y count its rows, unless u is given."""
    u = np.arange(len(times)) if u is None else u
    return f"{name};u;y\n" + "".join(f"{time};{value};{value}\n" for time, value in zip(times, u, strict=True))


def stamps(spelling, step=1.0, start=datetime(2024, 1, 31, 23, 59)):
    return [(start + timedelta(seconds=step * k)).strftime(spelling) for k in range(200)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%dT%H:%M:%S+02:00", "%Y-%m-%d %H:%M:%S UTC"),
        *(
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%Y %I:%M:%S %p",
            "%d.%m.%Y %H:%M:%S,%f",
            "%m/%d/%y %H:%M:%S",
            "%Y/%m/%d %H:%M:%S:000",
        ),
        *("%d-%b-%Y %H:%M:%S", "%d-%b-%y %H:%M:%S", "%b %d, %Y %H:%M:%S", "%a %b %d %H:%M:%S %Y", "%d %B %Y %H:%M:%S"),
        *("%Y%m%d_%H%M%S", "%Y%m%d%H%M%S", "%Y%m%d %H:%M:%S", "%H:%M:%S", "%I:%M:%S %p", "%M:%S.0"),
    ],
)
def test_stamps_across_midnight(load, spelling):
    got = load(log(stamps(spelling, 2)))
    assert (got.step, got.u.tolist(), got.said) == (2, K.tolist(), "")


@pytest.mark.parametrize(
    ("name", "times", "step"),
    [
        ("time", K * 0.1, 0.1),
        ("t", K / 51200, 1 / 51200),
        ("Time (ms)", K * 20, 0.02),
        ("time_ms", K * 20, 0.02),
        ("TimeUS", K * 2500, 0.0025),
        ("t/min", K * 0.5, 30),
        ("millis", K * 100, 0.1),
        ("Zeit [h]", K, 3600),
        ("timestamp", 1_700_000_000 + K * 3600, 3600),
        ("timestamp", 1_700_000_000 + K * 0.01, 0.01),
        ("ts", 1_700_000_000_000 + K * 50, 0.05),
        ("%time", 1_700_000_000_000_000_000 + K * 10_000_000, 0.01),
        ("timestamp", 1_200_000_307 + K * 4000, 0.004),
        ("Date", 45300 + K, 86400),
        ("time", np.round(45300 + K / 1440, 8), 60),
        ("time", 45300 + K * 0.25, 0.25),
        ("day", stamps("%Y-%m-%d", 86400), 86400),
        ("date", stamps("%Y%m%d", 86400), 86400),
        ("T (°C)", 20 + K * 0.1, None),
        ("cycle time (s)", 5 + np.sin(K), None),
        ("sample", K, None),
    ],
)
def test_units_of_time(load, name, times, step):
    got = load(log(times, name=name))
    assert (got.step, got.lengths) == (step, [200])


def test_a_date_in_several_columns(load):
    assert load(log(stamps("%Y;%m;%d;%H", 3600), name="Year;Month;Day;Hour")).step == 3600
    assert load(log(stamps("%d.%m.%Y;%H:%M", 60), name="a;b"), time="a+b").step == 60


def test_seconds_that_may_be_a_spreadsheet_s_days_are_pointed_out(load):
    assert "--time-unit" in load(log(45300 + K)).said


def test_a_change_of_zone_offset_is_no_gap(load):
    assert load(log(["2024-03-31T01:00+01:00", "2024-03-31T01:30+01:00", "2024-03-31T03:00+02:00"])).step == 1800


def test_ambiguous_dates_are_not_guessed(load):
    text = log(["01/02/2024", "01/03/2024", "01/04/2024"])
    with pytest.raises(DataError, match="--day-first or --month-first"):
        load(text)
    assert load(text, day_first=False).step == 86400
    assert load(text, day_first=True).step == pytest.approx(30 * 86400, rel=0.04)
    assert load(text, static=True).step is None
    assert load(text, sample_time=5).step == 5
    got = load(log(["01/02/2024 10:00", "01/02/2024 10:01"]))
    assert (got.step, "day or the month" in got.said) == (60, True)
    with pytest.raises(DataError, match="no date with the month first"):
        load(log(["12/01/2024", "13/01/2024"]), day_first=False)
    with pytest.raises(DataError, match="year first"):
        load(log(["24-01-30", "24-01-31", "24-02-01"]))


def test_overrides(load):
    assert load(log(K * 5), time_unit="ms").step == 0.005
    assert load(log(K * 5, name="clk"), time="clk").step == 5
    assert load(log(K * 5), time="none").step is None
    assert load(log(K**2), sample_time=2).lengths == [200]
    assert load(log(stamps("%Hh%Mm%Ss")), time_format="%Hh%Mm%Ss").step == 1
    assert "--time-format" in load(log(stamps("%Hh%Mm%Ss"))).said
    assert load(log(np.r_[0:50, 70:120]), max_gap=30).lengths == [120]
    assert load(log(np.r_[0:50, 51:120]), max_gap=1.5).lengths == [50, 69]


def test_a_signal_is_never_taken_as_time(load):
    got = load(log(K), inputs=["time"])
    assert (got.step, got.log.time) == (None, None)
    with pytest.raises(OptionError, match="both as time"):
        load(log(K), inputs=["time"], time="time")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["stamps", "steps", "rounded", "coarse"])
def test_jitter_keeps_the_rows(load, kind, seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, 200)
    times, step = {
        "stamps": (K + 0.2 * noise, 1),
        "steps": (np.cumsum(1 + 0.1 * noise), 1),
        "rounded": (np.floor(K * 1.4 + seed / 5), 1.4),
        "coarse": (np.floor((K + seed) * 0.1), 0.1),
    }[kind]
    got = load(log(times))
    assert (got.u.tolist(), got.step) == (K.tolist(), pytest.approx(step, rel=0.015))


def rows_come_back(got):
    return got.log.to_rows([record.u for record in got.log.records])[:, 0]


@pytest.mark.parametrize(
    ("times", "lengths", "message"),
    [
        (np.r_[0:50, 70:120], [50, 50], "1 gap in time, of up to 21 s"),
        (np.r_[0:50, 0:30, 0:40], [50, 30, 40], "2 jumps back"),
        (np.r_[0:50, 40:90], [50, 50], "1 jump back"),
        (np.r_[0:50, 52:90], [90], "1 short dropout"),
        (np.r_[0:50, 49:90], [90], "1 repeated stamp"),
        (np.repeat(K, 2), [200], "200 repeated stamps"),
        (np.r_[0:50, 51, 50, 52:90], [90], "sorted"),
        (np.r_[0:20, 21:50, 20, 50:90], [90], "sorted"),
        (np.r_[50:90, 0:50], [90], "sorted"),
        (np.random.default_rng(0).permutation(200), [200], "sorted"),
        (K[::-1], [200], "reversed"),
    ],
)
def test_irregular_stamps(load, times, lengths, message):
    got = load(log(times, u=times))
    assert (got.step, got.lengths, message in got.said) == (1, lengths, True), got.said
    assert all((np.diff(record.u[:, 0]) == 1).all() for record in got.log.records)
    assert_array_equal(rows_come_back(got), times)
    assert_array_equal(got.log.time[1], times)


@pytest.mark.parametrize("stamp", ["", "#N/A", "0", "999999", "49", "51"])
def test_one_bad_stamp_costs_no_row(load, stamp):
    got = load(log([*range(50), stamp, *range(51, 200)]))
    assert (got.u.tolist(), got.step, "line 52" in got.said) == (K.tolist(), 1, True)


@pytest.mark.parametrize("stamp", [99.5, ""])
def test_an_extra_row_between_two_samples_costs_neither(load, stamp):
    got = load(log([*K[:100], stamp, *K[100:]], [*K[:100], -1, *K[100:]]))
    assert (got.u.tolist(), got.step) == (K.tolist(), 1)


def test_a_dropout_invents_no_output(load):
    got = load(log([0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13], u=[0, 1, 2, *range(4, 14)]))
    assert (got.u[3], np.isnan(got.y).nonzero()[0].tolist()) == (3, [3])


def test_stamps_in_bursts_do_not_shred_the_log(load):
    got = load(log(K // 5 * 0.05 + K % 5 * 1e-4))
    assert (len(got.lengths), got.step) == (1, pytest.approx(0.01, rel=0.03))


def test_a_row_for_each_tag_gives_a_column_for_each(load):
    got = load("Tag,Time,Value,Quality\n" + "".join(f"u,{k},{k},Good\ny,{k},{-k},Good\n" for k in K))
    assert (got.step, got.u.tolist(), got.y.tolist()) == (1, K.tolist(), (-K).tolist())


def test_channels_on_rows_of_their_own_are_merged(load):
    got = load("time,u,y\n" + "".join(f"{k},{k},\n{k},,{-k}\n" for k in K))
    assert (got.step, got.u.tolist(), got.y.tolist()) == (1, K.tolist(), (-K).tolist())


@pytest.mark.parametrize("kind", ["random", "two rates", "slower"])
def test_uneven_logs_are_resampled(load, kind):
    random = np.random.default_rng(1).uniform(0.5, 1.5, 600)
    steps = {"random": random, "two rates": np.repeat([1, 0.5], 300), "slower": np.repeat([1, 1.2], 300)}[kind]
    times = np.r_[0, np.cumsum(steps)]
    got = load(log(times, np.sin(times / 20)))
    assert_allclose(got.u, np.sin(np.arange(len(got.u)) * got.step / 20), atol=2e-3)
    assert_allclose(rows_come_back(got)[:-3], np.sin(times / 20)[:-3], atol=3e-3)
    assert "uneven" in got.said


@pytest.mark.parametrize("target", [10, 7.5])
def test_resample_filters_before_it_decimates(load, target):
    times = np.arange(3000.0)
    got = load(log(times, 100 + np.sin(times / 50) + np.sin(2 * np.pi * times * 0.09)), resample=target)
    assert got.step == target
    assert_allclose(got.y[10:-10], 100 + np.sin(np.arange(len(got.y)) * target / 50)[10:-10], atol=5e-3)
    assert len(rows_come_back(got)) == 3000


def test_resampling_keeps_a_long_hole_missing(load):
    got = load(log(K, np.where(((K > 100) & (K < 140)) | (K == 20), np.nan, K)), resample=4)
    assert np.isnan(got.y).nonzero()[0].tolist() == list(range(26, 35))


def test_a_model_s_sample_time(load):
    model = {"sample_time": 2.0}
    with pytest.raises(DataError, match="--resample 2 "):
        load(log(K), model=model)
    with pytest.raises(DataError, match="the model has 2 s"):
        load(log(K), model=model, resample=4)
    assert load(log(K), model=model, resample=2).lengths == [100]
    for text in (log(K * 2.01), log(K, name="sample")):
        got = load(text, model=model)
        assert (got.step, got.u.tolist()) == (2, K.tolist())


def test_outputs_may_be_absent(load):
    assert np.isnan(load("u\n1\n2\n", model={"outputs_optional": True}).y).all()
    assert np.isnan(load("u,y\n1,\n2,\n", model={"outputs_optional": True}).y).all()


def test_several_logs_share_one_sample_time(tmp_path):
    for name, step in (("a", 1), ("b", 1.001), ("c", 2)):
        (tmp_path / name).write_text(log(K * step))
    assert [record.sample_time for record in read([tmp_path / "a", tmp_path / "b"], ["u"], ["y"])] == [1, 1]
    with pytest.raises(DataError, match="--resample 1"):
        read([tmp_path / "a", tmp_path / "c"], ["u"], ["y"])
    with pytest.raises(DataError, match="Did you mean 'resample'"):
        read(tmp_path / "a", ["u"], ["y"], resampel=2)
