"""Telling a unit from a name, whether two spellings are one unit, and the units of time."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from tinysid.errors import DataError

Units = Mapping[str, str | None]  # by signal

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

# Each unit's symbol, and its other spellings in lower case. Those of time are in SECONDS.
_SPELLINGS = {
    "degc": "c celsius centigrade oc gradc degcelsius",
    "degf": "f fahrenheit of degfahrenheit",
    "k": "kelvin degk",
    "%": "pct percent",
    "v": "volt vdc",
    "a": "amp ampere adc",
    "w": "watt",
    "wh": "watthour",
    "m": "meter metre",
    "l": "liter litre ltr",
    "g": "gram",
    "n": "newton",
    "j": "joule",
    "pa": "pascal",
    "hz": "hertz",
    "ω": "ohm",
    "rad": "radian",
    "bar": "bara",
    "psi": "psia",
    "count": "cnt",
    "rpm": "r/min rev/min 1/min u/min min-1",
    "l/min": "lpm",
    "km/h": "kph kmh",
    "mbar": "hpa",
    "%rh": "rh%",
}
_SYMBOLS = {other: symbol for symbol, others in _SPELLINGS.items() for other in [symbol, *others.split()]}
_SYMBOLS |= {name: next(first for first in SECONDS if SECONDS[first] == size) for name, size in SECONDS.items()}
_PREFIXES = {"micro": "u", "μ": "u", "milli": "m", "centi": "c", "kilo": "k", "mega": "M"}
_FACTOR_PARTS = re.compile(rf"(?is)({'|'.join(_PREFIXES)}|)(.*?)(\d*)$")
_MILLI_OR_MEGA = re.compile(r"[mM](?i:v|a|w|wh|ah|va|var|pa|hz|j|n|nm|ω|g|l|t)")


def check_units(expected: Units, given: Units, owner: str, source: str) -> None:
    """Refuse a signal that `source` has in another unit than `owner`. A unit that is not stated passes."""
    for name, unit in given.items():
        needed = expected.get(name)
        if unit and needed and not same_unit(unit, needed):
            name = split_unit(name)[0]
            declaration = f"{name}={needed}" if re.fullmatch(r"[\w/]+", name + needed) else f'"{name}={needed}"'
            raise DataError(
                f"{source} has {name!r} in {unit}, but {owner} has it in {needed}. Convert the values; or, if they "
                f"are in {needed} already, say so with --unit {declaration}, or in Python with "
                f"units={{{name!r}: {needed!r}}} in read or Record"
            )


def same_unit(first: str, second: str) -> bool:
    """Whether these are spellings of one unit, as degC and °C are. Case counts only in milli against mega."""
    return first == second or _standard_spelling(first) == _standard_spelling(second)


@lru_cache(1000)
def _standard_spelling(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit.replace("º", "°").replace("˚", "°"))
    text = re.sub(r"(?i)°|\bdeg(?:ree)?s?\.?", "deg", text).replace(" per ", "/")
    text = re.sub(r"[ .·⋅*]([A-Za-z]+)\^?[-−](\d)", r"/\1\2", text)  # m s-2 is m/s2
    text = re.sub(r"[\s_^*·⋅.()\[\]]|-(?=[A-Za-z])|(?<=[A-Za-z])1\b", "", text)
    return _SYMBOLS.get(text.lower()) or _in_symbols(text)


def _in_symbols(text: str) -> str:
    symbols = []
    for word in text.split("/"):
        prefix, rest, power = _FACTOR_PARTS.findall(word)[0]
        symbol = _SYMBOLS.get(rest.lower()) or (len(rest) > 3 and _SYMBOLS.get(rest.lower().removesuffix("s")))
        word = _PREFIXES.get(prefix.casefold(), "") + (symbol or re.sub(r"(?i)ohms?$", "ω", rest))
        symbols.append(word[0] + word[1:].lower() if _MILLI_OR_MEGA.fullmatch(word) else word.lower())
        symbols[-1] += power
    return "/".join(symbols)


def is_unit(text: str) -> bool:
    return len(text) < 40 and bool(_UNIT.fullmatch(text) or _BRACKETED.fullmatch(text))


def bare_unit(text: str) -> str | None:
    """A unit without its brackets; None for a blank or a dash."""
    found = _BRACKETED.fullmatch(text)
    unit = (found[1] if found else text).strip()
    return unit if unit.strip("-") else None


@lru_cache(20_000)  # a stream or a control loop asks for the same names at every row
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
