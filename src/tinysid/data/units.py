"""Telling a unit from a name, and the units of time."""

import re

SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-12: "ps",
        1e-9: "ns nsec nanos nanosecond nanoseconds",
        1e-6: "us µs μs usec µsec μsec micros microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecond milliseconds",
        1.0: "s sec secs second seconds sek",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for spelling in spellings.split()
}

_SYMBOL = r"[pnuµμmcdhkMG]?(?:s|m|g|V|A|W|Wh|Ah|VA|N|Nm|Pa|Hz|J|K|[Ll]|Ω|[Oo]hms?|bar[ag]?|rad|mol|S|T|F)"
_WORD = (
    r"(?i:%\s?\w*|(?:°|º|deg(?:ree)?s?)[ _]?[CFK]?|℃|C|celsius|kelvin|(?:milli)?(?:volts?|amps?|amperes?)|watts?|vdc"
    r"|vac|rpm|psi[ag]?|ppm|ppb|pct|percent|db[am]?|mmhg|torr|atm|ft|value|lbf?|gpm|lpm|cfm|sccm|mph|lux|counts?|units?"
    rf"|met(?:er|re)s?|a\.u\.|p\.?u\.?|none|ts|rn|[hdmsy]+(?:[:/.-][hdmsyf]+)+|{'|'.join(SECONDS)})"
)
_FACTOR = rf"(?:{_SYMBOL}|{_WORD})(?:\^?-?[123]|[²³])?"
_UNIT = re.compile(rf"-+|(?:1/)?{_FACTOR}(?:[/*·. -]{_FACTOR}){{0,3}}")
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# `q[0]` and `x(2)` are elements of a vector, not a name and a unit.
_IN_BRACKETS = re.compile(r"(?s)(.*\S)(\s*)[(\[（](?![\d, ]+[)\]])([^()\[\]]*)[)\]）]")
_AFTER_WORD = re.compile(r"(.*\S)(?: / | in )(.+)")


def is_unit(text: str) -> bool:
    return len(text) < 40 and bool(_UNIT.fullmatch(text) or _BRACKETED.fullmatch(text))


def bare_unit(text: str) -> str | None:
    """A unit without its brackets; None for a blank or a dash."""
    found = _BRACKETED.fullmatch(text)
    unit = (found[1] if found else text).strip()
    return unit if unit.strip("-") else None


def split_unit(heading: str) -> tuple[str, str | None]:
    """`Flow (l/s)` or `Flow / l/s` as ("Flow", "l/s"). `sin(x)` stays whole."""
    heading = heading.strip()
    if len(heading) > 200:
        return heading, None
    if (found := _IN_BRACKETS.fullmatch(heading)) and (found[2] or is_unit(found[3]) or "[" in heading):
        return found[1], bare_unit(found[3])
    if (found := _AFTER_WORD.fullmatch(heading)) and is_unit(found[2]):
        return found[1], bare_unit(found[2])
    return heading, None
