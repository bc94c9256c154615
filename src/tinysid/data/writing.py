"""CSV as tinysid writes it: UTF-8, commas, a decimal point, and every digit."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from tinysid.errors import DataError
from tinysid.files import PathLike, replacing

BLOCK_ROWS = 10_000
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@]")
_HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]")
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|^[\s#]|\s$')
_STAMPS = re.compile(r"(?:\d[\w:./+ -]*\w\0)*")


def format_text(value: Any) -> str:
    """One cell of text that stays text, or nothing for None."""
    text = "" if value is None or value != value else str(value)
    if _FORMULA.match(text.lstrip()) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unguard(text: str) -> str:
    """Text without the apostrophe that `format_text` puts before a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:].lstrip()) else text


def write_csv(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write named columns of numbers or text, all of one length."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(format_header(columns))
        file.writelines(format_rows(columns.values()))


def format_header(names: Iterable[str]) -> str:
    """Quotes tell a channel named 1 from a value."""
    return ",".join(f'"{name}"' if name.isdecimal() else format_text(name) for name in names) + "\n"


def format_rows(columns: Iterable[Any]) -> Iterator[str]:
    """Whole lines, many at a time."""
    arrays = [np.asarray(column) for column in columns]
    if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
        raise DataError("A table needs one or more columns of the same length")
    for start in range(0, len(arrays[0]), BLOCK_ROWS):
        cells = [_format_column(array[start : start + BLOCK_ROWS]) for array in arrays]
        lines, empty = list(map(",".join, zip(*cells, strict=True))), "," * (len(arrays) - 1)
        if empty in lines:  # readers pass over blank lines, so a row with no value starts with a quoted empty cell
            lines = ['""' + line if line == empty else line for line in lines]
        yield "\n".join(lines) + "\n"


def _format_column(array: np.ndarray) -> list[str]:
    from pydantic_core import to_json

    values = array.tolist()
    if array.dtype.kind in "iuf":  # the same shortest digits as `repr`, in a quarter of the time
        return to_json(values).decode()[1:-1].replace("NaN", "").split(",")
    with suppress(TypeError):
        if _STAMPS.fullmatch("\0".join(values) + "\0"):
            return values
    return list(map(lru_cache(None, typed=True)(format_text), values))
