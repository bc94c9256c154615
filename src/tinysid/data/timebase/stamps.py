"""Dates and times of day, written as text, as seconds."""

import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.options import ReadOptions
from tinysid.data.readers.dates import MONTHS, STAMP, match_stamp
from tinysid.errors import DataError

DAY = 86400.0
_BLOCK = 2**15  # stamps that fit in the processor's cache


def to_seconds(stamps: np.ndarray, options: ReadOptions, where: str, warn: Callable[[str], None]) -> Floats:
    """Seconds from some origin; NaN where a text is not a stamp."""
    hours, counts, within = _by_hour(stamps, options.time_format)
    seconds, period = _convert(hours, options, where, warn)
    seconds = np.repeat(seconds, counts)
    seconds += within
    return _unwrap(seconds, period) if period else seconds


def _by_hour(stamps: np.ndarray, spelling: str | None) -> tuple[np.ndarray, Ints | int, Floats | int]:
    """Take the minutes and seconds out of a large file's stamps, so that only one stamp an hour needs to be read.

    Returns those stamps, the number of rows that each stands for, and each row's seconds past its hour.
    """
    if stamps.dtype.kind != "S" or (spelling and "%H:%M:%S" not in spelling):
        return stamps, 1, 0
    places: dict[int, int] = {}  # where the minutes may start, and the most decimals seen with them
    for text in (stamp.decode("latin-1") for stamp in stamps[:: len(stamps) // 100 | 1]):
        if (found := STAMP.fullmatch(text)) and found["third"] and found.end("third") - found.start("second") == 5:
            at = found.start("second")
            places[at] = max(places.get(at, 0), len(found["fraction"] or ""))
    hours, firsts, within = [], [], np.zeros(len(stamps))
    for first in range(0, len(stamps), _BLOCK):
        block = stamps[first : first + _BLOCK].copy()
        letters = block.view(np.uint8).reshape(len(block), -1)
        for at, decimals in places.items():
            within[first : first + _BLOCK] += _take_minutes(letters[:, at - 1 : at + 6 + decimals], decimals)
        new = np.arange(len(block)) == 0
        new[1 + np.flatnonzero(letters[1:] != letters[:-1]) // block.itemsize] = True
        hours.append(block[new])
        firsts.append(first + np.flatnonzero(new))
    starts: Ints = np.concatenate(firsts)
    return np.concatenate(hours), np.diff(starts, append=len(stamps)), within


def _take_minutes(letters: np.ndarray, decimals: int) -> np.ndarray:
    """The seconds in each row that starts `:MM:SS` or `:MM:SS.fff`, whose digits are then set to zero."""
    digits = letters.T[: 7 + decimals if decimals else 6].copy()
    fits = (digits[0] == ord(":")) & (digits[3] == ord(":"))
    digits -= ord("0")
    fits &= (digits[1] < 6) & (digits[2] < 10) & (digits[4] < 6) & (digits[5] < 10)
    digits *= fits
    seconds = (digits[1] * 10 + digits[2]).astype(np.uint16) * 60 + (digits[4] * 10 + digits[5])
    if decimals:
        fits &= (letters[:, 6] == ord(".")) | (letters[:, 6] == ord(","))
        digits[7:] *= np.logical_and.accumulate(digits[7:] < 10) & fits
        seconds = seconds + 10.0 ** -np.arange(1, decimals + 1) @ digits[7:]
    for place in (1, 2, 4, 5, *range(7, len(digits))):
        letters[:, place] -= digits[place]
    return seconds


def _convert(stamps: np.ndarray, options: ReadOptions, where: str, warn: Callable[[str], None]) -> tuple[Floats, float]:
    """The seconds, and the period after which they may start again: 0 if they have dates."""
    if not options.time_format and (seconds := _by_iso(stamps)) is not None:
        return seconds, 0
    texts = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in stamps.tolist()]
    if options.time_format:
        return _by_format(texts, options.time_format), DAY
    found = [match_stamp(text.strip()) for text in texts]
    dates = list(dict.fromkeys(match["date"] for match in found if match and match["date"]))
    if dates:
        days = _read_dates(dates, options.day_first, where, warn)
        origin = next(iter(days.values()), 0)
        return np.array([(days.get(m["date"], np.nan) - origin) * DAY + _clock(m) if m else np.nan for m in found]), 0
    # `12:30.5` is minutes and seconds; a bare `12:30` is hours and minutes unless the user says otherwise.
    short = [match for match in found if match and not match["third"] and not match["half"]]
    in_minutes = any(match["fraction"] for match in short) or options.time_unit == "s"
    if short and not in_minutes and options.time_unit is None:
        warn(f"stamps such as {short[0][0]} were read as hours:minutes; for minutes:seconds, add --time-unit s")
    seconds = np.array([_clock(match, in_minutes) if match else np.nan for match in found])
    return seconds, 3600.0 if in_minutes and short else DAY


def _by_iso(texts: np.ndarray) -> Floats | None:
    """The quick way, for plain ISO stamps."""
    first = str(texts[:1].astype(str)[0])
    if re.match(r"\d{4}-\d\d-\d\d", first):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):  # of zones; it applies them
            moments = texts.astype("datetime64[ns]" if re.search(r"\.\d{7}", first) else "datetime64[us]")
            return (moments - moments[0]) / np.timedelta64(1, "s")
    return None


def _by_format(texts: Sequence[str], spelling: str) -> Floats:
    seconds = np.full(len(texts), np.nan)
    origin = None
    for row, text in enumerate(texts):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text.strip(), spelling)
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            origin = origin or moment
            seconds[row] = (moment - origin).total_seconds()
    return seconds


def _clock(match: re.Match[str], in_minutes: bool = False) -> float:
    if not match["first"]:
        return 0.0
    first, second = int(match["first"]), int(match["second"])
    fraction = float("0." + match["fraction"]) if match["fraction"] else 0.0
    if in_minutes and not match["third"]:
        return 60 * first + second + fraction
    if match["half"]:
        first = first % 12 + 12 * (match["half"] in "pP")
    offset = 3600 * int(match["hours"] or 0) + 60 * int(match["minutes"] or 0)
    offset *= -1 if match["sign"] == "-" else 1
    return int(match["days"] or 0) * DAY + 3600 * first + 60 * second + int(match["third"] or 0) + fraction - offset


def _unwrap(seconds: Floats, period: float) -> Floats:
    """Carry a clock with no date over midnight."""
    known = ~np.isnan(seconds)
    steps = np.diff(seconds[known], prepend=seconds[known][:1])
    if known.any() and np.ptp(seconds[known]) < period:
        direction = 1 if np.median(steps) >= 0 else -1
        seconds[known] += period * direction * np.cumsum(direction * steps < -period / 2)
    return seconds


def _read_dates(dates: list[str], day_first: bool | None, where: str, warn: Callable[[str], None]) -> dict[str, int]:
    """Each date's day number, in the one order of day and month that fits them all."""
    by_day, by_month = _day_numbers(dates, "dmy"), _day_numbers(dates, "mdy")
    if day_first is not None:
        chosen, other = (by_day, by_month) if day_first else (by_month, by_day)
        if len(other) > len(chosen):
            wrong = next(date for date in other if date not in chosen)
            raise DataError(f"{where}: {wrong} is no date with the {'day' if day_first else 'month'} first")
        return chosen
    chosen, by_year = max(by_day, by_month, key=len), _day_numbers(dates, "ymd")
    if len(by_year) > len(chosen):
        return by_year
    if len(by_year) == len(chosen) > 1 and np.ptp(list(by_year.values())) < min(
        np.ptp(list(days.values())) for days in (by_day, by_month) if len(days) == len(chosen)
    ):
        raise DataError(f"{where}: {dates[0]} may have its year first or last; give --time-format, such as %y-%m-%d")
    if len(by_day) == len(by_month) and by_day != by_month:
        doubtful = next(date for date in dates if by_day.get(date) != by_month.get(date))
        doubt = f"{doubtful} may have the day or the month first"
        if len(dates) > 1:
            raise DataError(f"{where}: {doubt}. Add --day-first or --month-first")
        warn(f"{doubt}; the log lies within that one day, so its steps are the same either way")
    return chosen


def _day_numbers(dates: list[str], order: str) -> dict[str, int]:
    days = {}
    for date in dates:
        numbers = [date[:4], date[4:6], date[6:]] if date.isdigit() else re.findall(r"\d+", date)
        fields = dict(zip("ymd" if len(numbers[0]) == 4 else order, map(int, [*numbers, "1"]), strict=False))
        if name := re.search("|".join(MONTHS), date, re.IGNORECASE):
            day, year = map(int, numbers[::-1] if len(numbers[0]) == 4 else numbers)
            fields = {"y": year, "m": MONTHS.index(name[0][:3].lower()) + 1, "d": day}
        year = fields["y"] if fields["y"] > 99 else (fields["y"] + 31) % 100 + 1969
        with suppress(ValueError):
            days[date] = datetime(year, fields["m"], fields["d"]).toordinal()
    return days
