"""Opening a log of any kind, which is told by its first bytes and not by its name."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tinysid.data.names import fold, listing, match_column
from tinysid.data.options import ReadOptions
from tinysid.data.readers.block import Block
from tinysid.data.readers.cells import VALUES, Cell, CellKind, Row, as_cell, kind_of
from tinysid.data.readers.dataframe import as_frame, read_frame
from tinysid.data.readers.layout import HEAD_ROWS, find_layout
from tinysid.data.readers.matlab import read_matlab
from tinysid.data.readers.table import Column, LogTable, check_width, opening, sampled
from tinysid.data.readers.text import read_large_text, read_text
from tinysid.errors import DataError, import_extra
from tinysid.files import PathLike

MAX_FILE_BYTES = 2_000_000_000
LARGE_BYTES = 1_000_000  # from here on, pandas' parser repays the time that importing it takes
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")


def open_table(log: Any, options: ReadOptions, wanted: Sequence[str] = ()) -> LogTable:
    """`log` is a path or a data frame. `wanted` names columns, which settles the choice in a file of several tables."""
    if isinstance(log, str | os.PathLike):
        table = _read_file(log, options, wanted)
    elif (frame := as_frame(log)) is not None:
        table = read_frame(frame, "The data frame", options)
    else:
        raise DataError(f"A log is a file's path or a data frame, not a {type(log).__name__}; for arrays, use Record")
    table = _widen(table)
    table.declare_units()
    return table


def _read_file(path: PathLike, options: ReadOptions, wanted: Sequence[str]) -> LogTable:
    source, size = str(path), Path(path).stat().st_size
    too_large = f"{source} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB; split it into several logs"
    if size > MAX_FILE_BYTES:
        raise DataError(too_large)
    with Path(path).open("rb") as file:
        if size >= LARGE_BYTES:
            if table := read_large_text(file.read(2**16), source, options):
                return table
            file.seek(0)
        raw = file.read(size or MAX_FILE_BYTES + 1)  # a pipe has no size
    if len(raw) > MAX_FILE_BYTES:
        raise DataError(too_large)
    return _read_any(raw, source, options, wanted)


def _read_any(raw: bytes, source: str, options: ReadOptions, wanted: Sequence[str]) -> LogTable:
    if raw.startswith(_PACKED):
        raise DataError(f"{source} is compressed; unpack it first")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(raw, source, options)
    if raw.startswith(b"MATLAB") and (b"MAT-file" in raw[:20] or b"\0" in raw[:200]):
        return read_matlab(source, options, wanted)
    if raw.startswith(b"PAR1") and b"\0" in raw[:1000]:
        return _read_parquet(raw, source, options)
    return read_text(raw, source, options, large=len(raw) >= LARGE_BYTES)


def _widen(table: LogTable) -> LogTable:
    """A historian's export of `time, tag, value` rows, with one column for each tag."""
    tags, values = (
        [column for column in table.columns if re.fullmatch(names, fold(column.name))]
        for names in (
            r"(tag|variable|signal|channel|sensor|parameter|point|var) ?(name|id)?",
            r"(var ?)?value|val|wert",
        )
    )
    if len(tags) != 1 or len(values) != 1 or table.options.static or table.kind(tags[0]) is not CellKind.TEXT:
        return table
    names, which = np.unique(np.array(table.texts(tags[0]), dtype=str), return_inverse=True)
    if not 1 < len(names) <= len(table) / 2:
        return table
    if len(names) * len(table) > MAX_FILE_BYTES / 8:
        raise DataError(f"{table.source} has too many rows for its {len(names):,} tags; export fewer tags")
    numbers, last = table.numbers(values[0]), table.columns[-1].number
    wide = [
        Column(last + 1 + at, str(name), np.where(which == at, numbers, np.nan))
        for at, name in enumerate(names)
        if name
    ]
    table.detected["tags_in"] = tags[0].name
    return replace(table, columns=[column for column in table.columns if column not in tags + values] + wide)


def _read_workbook(raw: bytes, source: str, options: ReadOptions) -> LogTable:
    from python_calamine import CalamineWorkbook

    with opening(source, "a workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names
        if options.sheet is not None:
            names = [_choose_sheet(options.sheet, names, source)]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    sizes = {name: len(rows) * _values_a_row(rows) for name, rows in sheets.items()}
    name = max(sizes, key=lambda name: sizes[name] * (1 + (name == names[0])))  # the first, unless far smaller
    check_width(source, max(map(len, sheets[name]), default=0))
    rows: list[Row] = [[_workbook_cell(cell) for cell in row] for row in sheets[name]]
    lines = range(1, len(rows) + 1)
    layout = find_layout(rows[:HEAD_ROWS], lines[:HEAD_ROWS], options, source, spaced=False)
    block = Block(source, options, layout, rows, lines)
    table = block.build(*block.sort(), {"format": "workbook", "sheet": name})
    if others := [other for other in names if other != name and sizes[other] > sizes[name] / 20]:
        table.warnings.append(f"the sheet {name!r} was read; --sheet chooses another: {listing(others)}")
    return table


def _choose_sheet(wanted: str, names: list[str], source: str) -> str:
    if wanted not in names and wanted.isdecimal() and 0 < int(wanted) <= len(names):
        return names[int(wanted) - 1]
    return names[match_column(wanted, names, source, "sheet")]


def _values_a_row(rows: list[list[Any]]) -> float:
    probe = sampled(rows, 20)
    return sum(kind_of(_workbook_cell(cell)) in VALUES for row in probe for cell in row) / max(1, len(probe))


def _workbook_cell(cell: Any) -> Cell:
    if isinstance(cell, float | str):
        return cell
    return str(cell).upper() if isinstance(cell, bool) else as_cell(cell)  # TRUE, as the sheet shows it


def _read_parquet(raw: bytes, source: str, options: ReadOptions) -> LogTable:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with opening(source, "a Parquet file"):
        stored = parquet.ParquetFile(io.BytesIO(raw))
        check_width(source, len(stored.schema_arrow))
        frame = as_frame(stored.read())
    table = read_frame(frame, source, options)
    for column in table.columns:
        if column.heading.startswith("__index_level"):  # pandas stores an index with no name so
            column.heading = ""
    return replace(table, lines=range(1, len(table) + 1), detected={"format": "Parquet"})
