"""Logs in local time, across the changes to and from summer time."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from tinysid import TinysidWarning, read
from tinysid.data.readers import formats
from tinysid.errors import DataError, OptionError

K = np.arange(300)
CHANGES = [
    ("Europe/Berlin", datetime(2024, 3, 31, 1)),
    ("Europe/Berlin", datetime(2024, 10, 27, 1)),
    ("Europe/Dublin", datetime(2023, 10, 29, 1)),
    ("America/Chicago", datetime(2024, 3, 10, 8)),
    ("America/Los_Angeles", datetime(2024, 11, 3, 9)),
    ("Australia/Sydney", datetime(2024, 4, 6, 16)),
]


def log(zone, change, minutes, spelling="%Y-%m-%d %H:%M:%S", rows=K):
    moments = [change.replace(tzinfo=UTC) + timedelta(minutes=minutes * int(k - 150)) for k in rows]
    stamps = [moment.astimezone(ZoneInfo(zone)).strftime(spelling) for moment in moments]
    return "time,u,y\n" + "".join(f"{stamp},{k},{k}\n" for stamp, k in zip(stamps, rows, strict=True))


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("minutes", [1, 15, 30, 60])
def test_local_time_gives_even_rows(load, monkeypatch, zone, change, minutes):
    local, named = log(zone, change, minutes), log(zone, change, minutes, "%d %b %Y %H:%M:%S %Z")
    results = [load(named), load(local, time_zone=zone), load(named, time_zone=zone)]
    assert [got.said for got in results] == [""] * 3
    results += [load(local), load(log(zone, change, minutes, rows=K[::-1]), time_zone=zone)]
    assert "--time-zone" in results[3].said
    monkeypatch.setattr(formats, "LARGE_BYTES", 0)
    for got in [*results, load(named), load(local)]:
        assert (got.step, got.lengths, got.y.tolist()) == (60 * minutes, [300], K.tolist())


@pytest.mark.parametrize("minutes", [15, 20, 30, 60])
def test_no_sample_is_merged_away_in_a_zone_that_is_not_known(load, minutes):
    got = load(log("America/Sao_Paulo", datetime(2017, 2, 19, 2), minutes))
    assert (got.step, got.y.tolist(), got.lengths) == (60 * minutes, K.tolist(), [150, 150])


def test_an_hour_that_is_missing_on_another_night_stays_missing(load):
    got = load(log("UTC", datetime(2024, 5, 5, 2), 60, rows=np.delete(K, 150)))
    assert np.isnan(got.y).nonzero()[0].tolist() == [150]
    assert load(log(*CHANGES[0], 15), time_zone="UTC").lengths == [304]


def test_a_frame_in_local_time():
    index = pd.date_range("2024-10-26", periods=300, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"u": K, "y": K}, index)
    assert read(frame, "u", "y")[0].y[:, 0].tolist() == K.tolist()
    with pytest.warns(TinysidWarning, match="local time"):
        assert read(frame.tz_localize(None), "u", "y")[0].y[:, 0].tolist() == K.tolist()


def test_zones_that_are_not_known(load):
    text = log(*CHANGES[1], 15, "%Y-%m-%d %H:%M %Z").replace("CEST", "SELC").replace("CET", "SEC")
    with pytest.raises(DataError, match=r"SEC and SELC.*--time-zone"):
        load(text)
    assert load(text, time_zone="Europe/Prague").lengths == [300]
    with pytest.raises(OptionError, match="Europe/Berlin"):
        load(text, time_zone="Prague")
