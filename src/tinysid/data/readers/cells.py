"""What one cell holds, and a column of cells as numbers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.readers.dates import is_stamp
from tinysid.data.units import is_unit
from tinysid.errors import DataError

Cell = str | float  # a workbook's numbers arrive as numbers; a large file's stamps, as bytes
Row = Sequence[Cell]

MARKERS = (
    *("NaN", "NA", "N/A", "n.a.", "<NA>", "NULL", "None", "NaT", "nil", "missing"),
    *("?", "-", "--", "---", ".", "–", "—"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#NV", "1.#QNAN", "-1.#IND", "1.#INF"),
    *("Bad", "Bad Input", "No Data", "I/O Timeout", "Comm Fail", "Error", "Err", "Overload", "OL", "ovf"),
    *("Inf", "+Inf", "-Inf", "Infinity", "-Infinity", "-NaN", "-nan(ind)"),
)
_MARKERS = frozenset(marker.casefold() for marker in MARKERS)
SWITCHES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "wahr": 1.0, "falsch": 0.0}

_SPACES = " '’\u00a0\u202f\u2009"
_TYPOGRAPHY = str.maketrans("−–－＋．，dD", "---+.,ee")


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_COMMON = re.compile(r"-?\d+(?:\.\d+)?")  # a quick test for most cells
_POINTED = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))")  # that point cannot mark thousands
_PLAIN = {".": str.maketrans("", "", "," + _SPACES), ",": str.maketrans(",", ".", "." + _SPACES)}
_NEGATIVE = re.compile(r"^(?:\(([\d.,]*[.,]\d+)\)|([\d.,]+)-)$")  # as spreadsheets can show them: (2.5) and 2.5-
_WITH_UNIT = re.compile(r"([+\-−]?[\d.,]+(?:[eE][+-]?\d+)?)\s?([^\d\s.,+\-].*)")


class CellKind(Enum):
    EMPTY = "empty"
    MISSING = "missing"
    NUMBER = "number"
    STAMP = "date or time"
    TEXT = "text"


VALUES = (CellKind.NUMBER, CellKind.STAMP)


def as_cell(value: Any) -> Cell:
    """A value from a workbook, a data frame or a list."""
    if isinstance(value, str):
        return value
    if isinstance(value, complex | np.complexfloating):
        raise DataError("A signal holds complex numbers; give the real and imaginary parts as two signals")
    if isinstance(value, float | int | np.number | np.bool_ | Decimal):
        return float(value)
    return "" if value is None or str(value) == "<NA>" else str(value)


def as_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")


def kind_of(cell: Cell, markers: frozenset[str] = frozenset()) -> CellKind:
    if isinstance(cell, float) or (isinstance(cell, str) and _COMMON.fullmatch(cell)):
        return CellKind.NUMBER
    text = as_text(cell)
    if not text:
        return CellKind.EMPTY
    if _decimal_marks(text):
        return CellKind.NUMBER
    if _is_marker(text, markers):
        return CellKind.MISSING
    return CellKind.STAMP if is_stamp(text) else CellKind.TEXT


def _is_marker(text: str, markers: frozenset[str]) -> bool:
    return text.casefold() in _MARKERS or text.casefold() in markers or not text.strip("#*")


def _split_suffix(text: str) -> tuple[str, str | None]:
    found = _WITH_UNIT.fullmatch(text)
    return (found[1], found[2]) if found and is_unit(found[2]) else (text, None)


def _digits(text: str) -> str:
    plain = text.translate(_TYPOGRAPHY)
    return _NEGATIVE.sub(r"-\1\2", plain) if plain.endswith((")", "-")) else plain


def _decimal_marks(text: str) -> str:
    """The decimal marks with which this text is a number."""
    if _POINTED.fullmatch(text):
        return "."
    digits = _digits(_split_suffix(text.strip())[0])
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(digits))


def vote_decimal(cells: Iterable[Cell]) -> str | None:
    """The mark that most cells need; None if all can be read either way, as 12 and 1,234 can."""
    votes = Counter(_decimal_marks(cell) for cell in cells if isinstance(cell, str))
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def to_number(text: str, decimal: str) -> float | None:
    digits = _digits(text.strip())
    return float(digits.translate(_PLAIN[decimal])) if _NUMBER[decimal].fullmatch(digits) else None


class Numbers(NamedTuple):
    values: Floats  # NaN where there is no number
    strays: dict[int, str]  # by row, the text that is neither a number nor a known marker
    unit: str | None = None  # the one written in the cells, as in `21.5 °C`
    switch: bool = False  # read from words such as ON and OFF


def to_numbers(cells: Sequence[Cell], decimal: str, markers: frozenset[str]) -> Numbers:
    with suppress(ValueError, TypeError):
        if decimal == "." and "_" not in "".join(cells):  # type: ignore[arg-type]  # float() reads 1_2 as 12
            return Numbers(np.array(cells, dtype=np.float64), {})
    texts = {cell for cell in cells if isinstance(cell, str)}
    known = {text: to_number(text, decimal) for text in texts}
    words = {text: text.strip() for text in texts if known[text] is None and not _is_marker(text.strip(), markers)}
    parts = {text: _split_suffix(word) for text, word in words.items()}
    units = {unit for _, unit in parts.values() if unit}
    switch = bool(words) and all(word.casefold() in SWITCHES for word in words.values())
    switch = switch and set(known.values()) <= {None, 0, 1} and all(isinstance(cell, str) for cell in cells)
    if switch:
        known |= {text: SWITCHES[word.casefold()] for text, word in words.items()}
    elif len(units) == 1:  # with two, such as mV and V, the bare numbers would be wrong
        known |= {text: to_number(digits, decimal) for text, (digits, _) in parts.items()}
    values = np.array([known.get(cell, cell) for cell in cells], dtype=np.float64)  # type: ignore[arg-type]
    missing = np.flatnonzero(np.isnan(values)).tolist()
    strays = {row: words[cell] for row in missing if isinstance(cell := cells[row], str) and words.get(cell)}
    return Numbers(values, strays, units.pop() if len(units) == 1 else None, switch)
