"""CSV as tinysid writes it: UTF-8, commas, a decimal point, and every digit."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tinysid.errors import DataError
from tinysid.files import PathLike, replacing

BLOCK_ROWS = 50_000
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@]")
_HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]")
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|^[\s#]|\s$')


def format_cell(value: Any) -> str:
    """One cell: a number in full, nothing for a missing value, and text that stays text."""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else repr(float(value))
    text = "" if value is None else str(value)
    if _FORMULA.match(text.lstrip()) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def format_row(values: Iterable[Any]) -> str:
    """One line, without its end."""
    return _join(tuple(map(format_cell, values)))


def _join(cells: tuple[str, ...]) -> str:
    """A row with no value starts with a quoted empty cell, since readers pass over blank lines."""
    return ",".join(cells) if any(cells) else '""' + ",".join(cells)


def unguard(text: str) -> str:
    """Text without the apostrophe that `format_cell` puts before a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:].lstrip()) else text


def write_csv(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write named columns of numbers or text, all of one length."""
    arrays = [np.asarray(column) for column in columns.values()]
    if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
        raise DataError("A table needs one or more columns of the same length")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        # Quotes tell a channel named 1 from a value.
        file.write(",".join(f'"{name}"' if name.isdecimal() else format_cell(name) for name in columns) + "\n")
        for start in range(0, len(arrays[0]), BLOCK_ROWS):
            cells = [_format_column(array[start : start + BLOCK_ROWS]) for array in arrays]
            file.write("\n".join(map(_join, zip(*cells, strict=True))) + "\n")


def _format_column(array: np.ndarray) -> Iterable[str]:
    plain = array.dtype.kind in "iu" or (array.dtype.kind == "f" and not np.isnan(array).any())
    return map(repr if plain else format_cell, array.tolist())
