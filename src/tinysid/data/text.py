"""Delimited text: its encoding, separator and decimal mark, and its rows."""

import codecs
import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np

from tinysid.data.block import Block
from tinysid.data.bulk import read_bulk
from tinysid.data.cells import VALUES, Kind, Row, kind_of, vote_decimal
from tinysid.data.layout import HEAD_ROWS, Layout, find_layout
from tinysid.data.options import ReadOptions
from tinysid.data.table import Table, check_width, spread
from tinysid.errors import DataError, OptionError

MAX_LINE_BYTES = 1_000_000
_SAMPLE = 2**14
SEPARATORS = "\t;|, "  # the likelier first, where two fit: commas and spaces also stand inside cells
# A log has too few letters to tell encodings apart by themselves, so the usual ones get a head start.
_ENCODINGS = {"utf_8": 1.0, "cp1252": 0.08} | dict.fromkeys(["utf_16", "utf_16_le", "utf_16_be", "utf_32"], 0.0)
_ENCODINGS |= dict.fromkeys(["cp1251", "cp932", "gb18030", "latin_1"], 0.0)
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
_WORD = re.compile(r'"([^"]*)"|([^ \t]+)')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def read_large_text(start: bytes, source: str, options: ReadOptions) -> Table | None:
    """A file of regular rows, given its first bytes; None if it needs `read_text`."""
    with suppress(DataError):
        if b"\0" not in start and start.count(b"\r", 0, -1) == start.count(b"\r\n") and not options.classify:
            raw, encoding = _to_utf8(start[: start.rfind(b"\n") + 1], source, options.encoding)
            block, detected = _read_head(raw, encoding, source, options, most=500)
            return read_bulk(block, detected) if len(block.rows) > block.layout.start + 10 else None
    return None


def _read_head(raw: bytes, encoding: str, source: str, options: ReadOptions, most: int) -> tuple[Block, dict[str, Any]]:
    texts = [line.decode() for line in _head(raw, source, most)]
    separator = _find_separator(texts, options)
    check_width(source, len(texts[-1].split(separator.strip(" ") or None)))
    rows, lines = _split(texts, separator, source, complete=False)
    if separator == " ":
        _join_spaced_names(rows, texts)
    # Numbers in quotes above numbers without are names.
    named = options.header_row is None and re.match(r'"\d+"', texts[0]) and re.match(r'[^"]|""', "".join(texts[1:2]))
    layout = find_layout(rows, lines, replace(options, header_row=1) if named else options, source, separator == " ")
    while layout.start and not options.data_row and _is_missing_row(texts[lines[layout.start - 1] - 1], separator):
        layout.start -= 1
    decimal = options.decimal or _find_decimal(rows[layout.start :], layout, separator, source)
    detected = {"format": "text", "encoding": encoding, "separator": separator, "decimal": decimal}
    return Block(source, options, layout, rows, lines), detected


def read_text(raw: bytes, source: str, options: ReadOptions) -> Table:
    raw, encoding = _to_utf8(raw, source, options.encoding)
    head, detected = _read_head(raw, encoding, source, options, HEAD_ROWS)
    layout, separator = head.layout, detected["separator"]
    every = raw.splitlines()
    _check_lines(every, source)
    texts = [line.decode() for line in every]
    body, lines = _split(texts, separator, source)
    rows = head.rows[: layout.start] + body[layout.start :]
    last = next(row for row in reversed(range(len(rows))) if texts[lines[row] - 1].strip(f"{separator} "))
    keep = last + 1 if _is_missing_row(texts[lines[last] - 1], separator) else 0
    block = Block(source, options, layout, rows, lines)
    return block.read(detected, cut=not raw.endswith((b"\n", b"\r")), keep=keep)


def _is_missing_row(line: str, separator: str) -> bool:
    """A quoted empty cell marks a row whose values are all missing, even above or below the others."""
    return line.rstrip(separator) == '""'


def _find_encoding(raw: bytes) -> str:
    from charset_normalizer import from_bytes

    sample = raw[:_SAMPLE] if np.frombuffer(raw, np.uint8)[_SAMPLE:].max(initial=0) < 128 else raw
    matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=10, preemptive_behaviour=False)
    doubts = {name: m.chaos - _ENCODINGS.get(name, 0) for m in matches for name in m.could_be_from_charset}
    return min(doubts, key=doubts.__getitem__, default="latin_1").replace("_", "-")


def _to_utf8(raw: bytes, source: str, given: str | None) -> tuple[bytes, str]:
    try:
        encoding = given or _find_encoding(raw)
        raw = raw if encoding == "utf-8" and not given else raw.decode(encoding).encode()
    except LookupError:
        raise OptionError(f"--encoding {encoding} is not known; try utf-8, cp1250, cp1252, gbk or shift_jis") from None
    except UnicodeError:
        raise DataError(f"{source} is truncated, or not {encoding} text; give its --encoding") from None
    raw = raw.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")  # a power cut leaves zeros at the end, and DOS a Ctrl-Z
    if len(_CONTROL.findall(raw[:4096])) > len(raw[:4096]) / 50:
        raise DataError(f"{source} is a binary file of an unknown kind. Save it as CSV, a workbook, MATLAB or Parquet")
    if not raw or raw.isspace():
        raise DataError(f"{source} is empty")
    return raw, encoding


def _head(raw: bytes, source: str, most: int) -> list[bytes]:
    """The first whole lines."""
    for size in (100 * most, 3 * MAX_LINE_BYTES):
        head = raw[:size].splitlines()
        if len(head) > most / 2:
            break
    _check_lines(head, source)
    return (head if len(raw) <= size else head[:-1])[:most]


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
        return [tuple(_cells(line, " ")) for line in texts], range(1, len(texts) + 1)
    # Blank lines give no cells, whereas a quoted empty cell gives one.
    reader = csv.reader(
        (line + "\n" if line.strip(" ") else "\n" for line in texts), delimiter=separator, skipinitialspace=True
    )
    lines = [1]
    try:
        for row in reader:
            rows.append(tuple(row))  # the garbage collector soon stops visiting a tuple of strings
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
    width = mode([len(row) for row in rows if row] or [0])
    for place, row in enumerate(rows[:200]):
        if len(row) > width and not any(kind_of(cell) in VALUES for cell in row[:1]):
            text = texts[place].strip().lstrip("#% ")
            for pattern in (r"\s{2,}|\t", r"(?<=[)\]])\s+", r"\s+(?![\s(\[])"):
                if len(names := re.split(pattern, text)) == width:
                    rows[place] = tuple(names)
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
