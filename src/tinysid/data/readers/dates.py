"""Telling a date or a time of day from other text."""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DATE = (
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}[-/]\d\d|\d{8}(?=[T _-]\d\d:)"
    rf"|\d\d?[-/ .]*{_MONTH}[-/ ,]*(?:\d{{4}}|\d\d)|{_MONTH}[-/ ]\d\d?,?[-/ ]\d{{4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
)
STAMP = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})?(?(date)(?:[T ,_:-]+|$))"
    r"(?:(?:(?P<days>\d+)(?: days?,? |\.(?=\d\d:\d\d:)))?(?P<first>\d+):(?P<second>[0-5]?\d)(?::(?P<third>[0-6]?\d))?"
    r"(?:[.,:](?P<fraction>\d+))?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>Z|[A-Z]{3,4})?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?",
    re.IGNORECASE,
)
_RESPELLINGS = (
    (re.compile(r"^(?:\w{3} )?([A-Za-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d\S*) (\d{4})$"), r"\2 \1 \4 \3"),  # C's ctime
    (re.compile(r"^(\d{4})-?(\d\d)-?(\d\d)[T _-](\d\d)[-._]?(\d\d)[-._]?(\d\d)(\.\d+)?Z?$"), r"\1-\2-\3 \4:\5:\6\7"),
)


def match_stamp(text: str) -> re.Match[str] | None:
    if not 3 < len(text) < 60:
        return None
    if not (found := STAMP.fullmatch(text)):
        for pattern, spelling in _RESPELLINGS:
            text = pattern.sub(spelling, text)
        found = STAMP.fullmatch(text)
    return found if found and (found["date"] or found["first"]) else None


def is_stamp(text: str) -> bool:
    return match_stamp(text) is not None


def stamp_parts(text: str) -> tuple[bool, bool]:
    """Whether the text has a date, and whether it has a time of day."""
    found = match_stamp(text)
    return (bool(found["date"]), bool(found["first"])) if found else (False, False)
