"""Delimited text: its encoding, separator and decimal mark, and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinysid.data.block import Block
from tinysid.data.cells import MARKERS, VALUES, Kind, Row, kind_of, vote_decimal
from tinysid.data.layout import HEAD_ROWS, Layout, find_layout
from tinysid.data.options import ReadOptions
from tinysid.data.table import Table, check_width, spread
from tinysid.errors import DataError, OptionError

MAX_LINE_BYTES = 1_000_000
LARGE_BYTES = 1_000_000  # from here on, pandas' parser repays the time that importing it takes
SEPARATORS = "\t;|, "  # the likelier first, where two fit: commas and spaces also stand inside cells
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
_WORD = re.compile(r'"([^"]*)"|([^ \t]+)')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def read_text(raw: bytes, source: str, options: ReadOptions) -> Table:
    raw, encoding = _to_utf8(raw, source, options.encoding)
    whole = len(raw) < LARGE_BYTES
    head = _head(raw, source)
    texts = [line.decode().rstrip("\r\n") for line in head]
    separator = _find_separator(texts, options)
    check_width(
        source, max(line.count(separator) for line in texts) + 1 if separator != " " else len(texts[-1].split())
    )
    rows, lines = _split(texts, separator, source, complete=False)
    if separator == " ":
        _join_spaced_names(rows, texts)
    layout = find_layout(rows, lines, options, source, separator == " ")
    decimal = options.decimal or _find_decimal(rows[layout.start :], layout, separator, source)
    detected = {"format": "text", "encoding": encoding, "separator": separator, "decimal": decimal}
    if not whole and not options.classify:
        block = Block(source, options, layout, rows, lines)
        first = lines[layout.start]
        if columns := _read_regular(raw, sum(map(len, head[: first - 1])), block, separator, decimal):
            return block.build(columns, range(first, first + len(columns[0])), detected)
    every = raw.splitlines()
    _check_lines(every, source)
    texts = [line.decode() for line in every]
    body, lines = _split(texts, separator, source)
    rows = rows[: layout.start] + body[layout.start :]
    # A quoted empty cell marks a row whose values are all missing, even at the end of the file.
    keep = next((row + 1 for row in reversed(range(len(rows))) if texts[lines[row] - 1].strip(f"{separator} ")), 0)
    keep *= not any(rows[keep - 1]) and texts[lines[keep - 1] - 1].count('"') == 2
    block = Block(source, options, layout, rows, lines)
    return block.read(detected, spaced=separator == " ", cut=not raw.endswith((b"\n", b"\r")), keep=keep)


def _to_utf8(raw: bytes, source: str, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None and raw.isascii() and b"\0" not in raw[:4]:
        encoding = "ascii"
    elif encoding is None:
        from charset_normalizer import from_bytes

        # A log has too few letters to tell one code page from another, so only the Western one is on offer.
        best = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False).best()
        encoding = best.encoding.replace("_", "-") if best else "utf-8"
    try:
        raw = raw if encoding == "ascii" and raw.isascii() else raw.decode(encoding).lstrip("\ufeff").encode()
    except LookupError:
        raise OptionError(f"--encoding {encoding} is not known; try utf-8, cp1252, cp1251, gbk or shift_jis") from None
    except UnicodeError:
        raise DataError(f"{source} is not {encoding} text; give its --encoding") from None
    raw = raw.rstrip(b"\0\x1a")  # a power cut leaves zeros at the end, and DOS a Ctrl-Z
    if len(_CONTROL.findall(raw[:4096])) > len(raw[:4096]) / 50:
        raise DataError(f"{source} is a binary file of an unknown kind. Save it as CSV, a workbook, MATLAB or Parquet")
    if not raw or raw.isspace():
        raise DataError(f"{source} is empty")
    return raw, encoding


def _head(raw: bytes, source: str) -> list[bytes]:
    """The first whole lines, with their ends."""
    for size in (2**18, 3 * MAX_LINE_BYTES):
        head = raw[:size].splitlines(keepends=True)
        if len(head) > 1000:
            break
    _check_lines(head, source)
    return (head if len(raw) <= size else head[:-1])[:HEAD_ROWS]


def _check_lines(lines: list[bytes], source: str) -> None:
    if max(map(len, lines)) > MAX_LINE_BYTES:
        number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE_BYTES)
        raise DataError(f"{source}: line {number} is longer than the limit of {MAX_LINE_BYTES:,} bytes; is it a log?")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [quoted or word for quoted, word in _WORD.findall(line)] if '"' in line else re.findall(r"[^ \t]+", line)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_separator(lines: list[str], options: ReadOptions) -> str:
    """The separator that turns most of the digits into values."""
    if options.separator is not None:
        separator = _NAMED.get(options.separator.lower(), options.separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise OptionError(f"--separator must be one character, 'tab' or 'space', not {options.separator!r}")
        return separator
    if stated := re.fullmatch(r'"?sep=([^"])"?', lines[0]):
        return stated[1]
    filled = [line[:2000] for line in lines[options.header_row or 0 :] if re.search(r"\d", line)]
    probe = spread(filled[len(filled) // 3 :], 15)
    scores = {}
    for separator in SEPARATORS:
        rows = [_cells(line, separator) for line in probe]
        if separator != options.decimal and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            scores[separator] = sum(
                len(re.findall(r"\d", cell)) for row in rows for cell in row if kind_of(cell) in VALUES
            )
    best = next((separator for separator, score in scores.items() if score > 0.8 * max(scores.values())), None)
    if best in (",", None) and all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in probe):
        named = [line for line in lines[:100] if re.search(r"[^\W\deE]", line)]
        if options.decimal == "," or (named and "," not in named[-1]):  # one column, with a decimal comma
            return ";"
    return best or ","


def _split(texts: list[str], separator: str, source: str, complete: bool = True) -> tuple[list[Row], Sequence[int]]:
    """The rows, and the line on which each starts."""
    rows: list[Any] = []
    if separator == " ":
        return [_cells(line, " ") for line in texts], range(1, len(texts) + 1)  # type: ignore[misc]
    # Blank lines give no cells, whereas a quoted empty cell gives one.
    reader = csv.reader(
        (line + "\n" if line.strip(" ") else "\n" for line in texts), delimiter=separator, skipinitialspace=True
    )
    lines = [1]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
            if lines[-1] - lines[-2] > 1 and (
                lines[-1] - lines[-2] > 20 or (complete and lines[-1] > len(texts) and '"' not in texts[-1])
            ):
                raise csv.Error
    except csv.Error as error:
        line = lines[-1 if error.args else -2]
        raise DataError(f"{source}: line {line} has a quote that is never closed, or a cell that is too long") from None
    return rows, lines[:-1]


def _join_spaced_names(rows: list[Row], texts: list[str]) -> None:
    """Where spaces separate the cells, mend a header whose names have spaces in them, as `Time (s)  Flow rate` has."""
    width = Counter(map(len, filter(None, rows))).most_common(1)[0][0]
    for place, row in enumerate(rows[:200]):
        if len(row) > width and not any(kind_of(cell) in VALUES for cell in row[:1]):
            text = texts[place].strip().lstrip("#% ")
            for pattern in (r"\s{2,}|\t", r"(?<=[)\]])\s+", r"\s+(?![\s(\[])"):
                if len(names := re.split(pattern, text)) == width:
                    rows[place] = list(names)
                    break


def _find_decimal(rows: list[Row], layout: Layout, separator: str, source: str) -> str:
    for sample in (spread(rows, max(1, 200 // len(layout.shape.values))), rows):
        cells = [str(row[place]) for row in sample for place in layout.shape.values if place < len(row)]
        if mark := vote_decimal(cells):
            return mark
    doubtful = next((cell for cell in cells if "," in cell and kind_of(cell) is Kind.NUMBER), None)
    if doubtful and (separator != ";" or any("." in cell and kind_of(cell) is Kind.NUMBER for cell in cells)):
        raise DataError(
            f"{source}: the comma in {doubtful} may mark decimals or thousands. Add --decimal , or --decimal ."
        )
    return "," if doubtful else "."  # semicolons are what a decimal comma brings with it


def _read_regular(raw: bytes, offset: int, block: Block, separator: str, decimal: str) -> list[Any] | None:
    """The columns of a large file in which every line is a whole row of data; None if any line needs a closer look."""
    import pandas as pd

    shape, first = block.shape, block.rows[block.layout.start]
    width = len(first)
    if width < max(shape.width, len(block.layout.names) - 1):
        return None
    numeric = [place for place in shape.values if kind_of(first[place]) is not Kind.STAMP]
    markers = sorted({"", "nan", "NAN", "null", *MARKERS, *map(str, block.options.missing)} - {"Inf", "-Inf"})
    stream = io.BytesIO(raw)
    stream.seek(offset)
    try:
        frame = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            header=None,
            dtype={place: np.float64 if place in numeric else object for place in range(width)},
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, markers),
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError:
        return None
    columns = [frame[place].to_numpy() for place in frame]
    rows = len(frame)
    lead, last = (columns[place] for place in (shape.values[0], shape.values[-1]))
    absent = np.isnan(lead) if lead.dtype == np.float64 else lead == ""
    blank = raw[-100:].count(b"\n", len(raw[-100:].rstrip())) - 1
    rows -= max(0, blank)
    if len(columns) != width or absent[:rows].any():
        return None
    # pandas fills up short rows, so count the cells if the last column has holes.
    if (np.isnan(last) if last.dtype == np.float64 else last == "")[:rows].any() and (
        separator == " " or raw.count(separator.encode(), offset) != rows * (width - 1)
    ):
        return None
    if lead.dtype == object and not all(text[0].isdigit() for text in lead[:rows]):
        return None
    first_line = block.lines[block.layout.start]
    block.found["blank"].extend(range(first_line + rows, first_line + len(frame)))
    return [column[:rows] for column in columns]
