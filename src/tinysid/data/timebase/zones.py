"""Local time, in which an hour is skipped each spring and comes twice each autumn."""

import numpy as np

from tinysid.arrays import Floats

HOUR = 3600.0
# Hours ahead of UTC. Only a change of name within a log matters, so it does no harm that China too has a CST.
OFFSETS = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST HDT",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "CST MDT",
        -5: "EST CDT",
        -4: "AST EDT",
        -3.5: "NST",
        -3: "ADT",
        -2.5: "NDT",
        0: "Z UTC GMT WET WEZ",
        1: "CET MEZ MET BST IST WEST WESZ",
        2: "CEST MESZ MEST EET OEZ",
        3: "EEST OESZ",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
# One zone for each of the common calendars of summer time.
_CALENDARS = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Santiago", "Africa/Cairo", "Asia/Jerusalem"),
)


def from_local(seconds: Floats, origin: float, zone: str) -> Floats:
    """Elapsed seconds, from those on the clocks of `zone`. `origin` is their zero, in seconds from 1970."""
    import pandas as pd

    # Clocks change on a quarter of an hour, so one look-up serves all the rows within each.
    quarters, which = np.unique(np.floor((seconds + origin) / 900), return_inverse=True)
    local = pd.to_datetime(quarters * 900, unit="s")

    def offsets(in_summer: bool) -> Floats:
        moments = local.tz_localize(zone, ambiguous=np.full(len(local), in_summer), nonexistent="NaT")
        return ((local - moments.tz_convert(None)) / pd.Timedelta(seconds=1)).to_numpy()[which]

    # Of the two offsets that a repeated time may have, the larger comes first.
    summer, winter = offsets(True), offsets(False)
    first, second = np.maximum(summer, winter), np.minimum(summer, winter)
    steps = np.diff(seconds)
    oldest_first = slice(None, None, 1 if np.sum(steps > 0) >= np.sum(steps < 0) else -1)
    rows = np.arange(len(seconds))[oldest_first]
    rows = rows[(first > second)[oldest_first]]
    for night in np.split(rows, np.flatnonzero(np.diff(seconds[rows]) > 2 * HOUR) + 1):
        steps = np.diff(seconds[night])
        if len(steps) and steps.min() <= 0:
            repeated = night[steps.argmin() + 1 :]
        else:  # seen once: it is the second pass if the log begins with it
            repeated = night if len(night) and seconds[night[0]] == np.nanmin(seconds) else night[:0]
        first[repeated] = second[repeated]
    return seconds - first


def likely_zone(seconds: Floats, origin: float) -> str | None:
    """A zone whose changes of the clock explain each place where the stamps are just an hour off, and make no other."""
    steps = np.diff(seconds)
    if len(steps) < 3 or not np.fmax.reduce(steps) - np.fmin.reduce(steps) > HOUR / 2:
        return None
    usual = np.nanmedian(steps)
    slack = np.clip(abs(usual) / 2, 1.5, HOUR / 4)

    def an_hour_off(times: Floats) -> set[int]:
        return set(np.flatnonzero(np.abs(np.abs(np.diff(times) - usual) - HOUR) < slack).tolist())

    if abs(usual) > HOUR + slack or not (off := an_hour_off(seconds)):
        return None
    for zone in _CALENDARS:
        elapsed = from_local(seconds, origin, zone)
        if an_hour_off(elapsed) < off and np.array_equal(np.isnan(elapsed), np.isnan(seconds)):
            return zone
    return None
