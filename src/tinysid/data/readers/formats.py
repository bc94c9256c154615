"""Opening a log of any kind, which is told by its first bytes and not by its name."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tinysid.data.names import fold
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import CellKind
from tinysid.data.readers.dataframe import as_frame, read_frame, read_parquet
from tinysid.data.readers.matlab import read_matlab
from tinysid.data.readers.table import Column, LogTable
from tinysid.data.readers.text import read_large_text, read_text
from tinysid.data.readers.workbook import read_workbook
from tinysid.errors import DataError
from tinysid.files import PathLike

MAX_FILE_BYTES = 2_000_000_000
LARGE_BYTES = 1_000_000  # from here on, pandas' parser repays the time that importing it takes
_TAG_NAME = re.compile(r"(tag|variable|signal|channel|sensor|parameter|point|var) ?(name|id)?")
_VALUE_NAME = re.compile(r"(var ?)?value|val|wert")

# By a pattern for the file's first bytes. A reader takes the bytes, the path, the options and the names wanted.
_READERS: dict[bytes, Callable[[bytes, str, ReadOptions, Sequence[str]], LogTable]] = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": read_workbook,
    rb"(?s)MATLAB(.{0,6}MAT-file|.{0,193}\x00)": read_matlab,
    rb"(?s)PAR1.{0,995}\x00": read_parquet,
}
_NOT_READ = {
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a": "is compressed; unpack it first",
    rb"\x93NUMPY": "holds a NumPy array, which is not read. In Python, load it into a tinysid.Record",
    rb"\x89HDF": "is an HDF5 file, which is not read. Save it as CSV or Parquet",
}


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
    for signature, what in _NOT_READ.items():
        if re.match(signature, raw):
            raise DataError(f"{source} {what}")
    for signature, reader in _READERS.items():
        if re.match(signature, raw):
            return reader(raw, source, options, wanted)
    return read_text(raw, source, options, large=len(raw) >= LARGE_BYTES)


def _widen(table: LogTable) -> LogTable:
    """A historian's export of `time, tag, value` rows, with one column for each tag."""
    tags = [column for column in table.columns if _TAG_NAME.fullmatch(fold(column.name))]
    values = [column for column in table.columns if _VALUE_NAME.fullmatch(fold(column.name))]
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
