"""Opening a log of any kind, which is told by its first bytes and not by its name."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tinysid.data.block import Block
from tinysid.data.cells import VALUES, Cell, Kind, kind_of
from tinysid.data.layout import HEAD_ROWS, find_layout
from tinysid.data.names import fold, listing, match_column
from tinysid.data.options import ReadOptions
from tinysid.data.table import MAX_COLUMNS, Column, Table, check_width, spread
from tinysid.data.text import read_text
from tinysid.errors import DataError, TinysidError, import_extra
from tinysid.files import PathLike

MAX_FILE_BYTES = 2_000_000_000
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")


def open_table(path: PathLike, options: ReadOptions) -> Table:
    source, size = str(path), Path(path).stat().st_size
    raw = b""
    if size <= MAX_FILE_BYTES:
        with Path(path).open("rb") as file:
            raw = file.read(size or MAX_FILE_BYTES + 1)  # a pipe has no size
    if max(size, len(raw)) > MAX_FILE_BYTES:
        raise DataError(f"{source} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB; split it into several logs")
    return _widen(_read_any(raw, source, options))


def _read_any(raw: bytes, source: str, options: ReadOptions) -> Table:
    if raw.startswith(_PACKED):
        raise DataError(f"{source} is compressed; unpack it first")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(raw, source, options)
    if raw.startswith(b"MATLAB") and (b"MAT-file" in raw[:20] or b"\0" in raw[:200]):
        return _read_matlab(source, options)
    if raw.startswith(b"PAR1") and b"\0" in raw[:1000]:
        return _read_parquet(raw, source, options)
    return read_text(raw, source, options)


def _widen(table: Table) -> Table:
    """A historian's export of `time, tag, value` rows, with one column for each tag."""
    tags, values = (
        [column for column in table.columns if re.fullmatch(names, fold(column.name))]
        for names in (
            r"(tag|variable|signal|channel|sensor|parameter|point|var) ?(name|id)?",
            r"(var ?)?value|val|wert",
        )
    )
    if len(tags) != 1 or len(values) != 1 or table.options.static or table.kind(tags[0]) is not Kind.TEXT:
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


@contextmanager
def _opening(source: str, kind: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file, and they are many."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except TinysidError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:100]
        raise DataError(f"{source} cannot be read as {kind} ({reason}). It may be truncated; save it again") from error


def _read_workbook(raw: bytes, source: str, options: ReadOptions) -> Table:
    from python_calamine import CalamineWorkbook

    with _opening(source, "a workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names
        if options.sheet is not None:
            names = [_choose(options.sheet, names, source, "sheet")]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    sizes = {name: len(rows) * _values_a_row(rows) for name, rows in sheets.items()}
    name = max(sizes, key=lambda name: sizes[name] * (1 + (name == names[0])))  # the first, unless far smaller
    check_width(source, max(map(len, sheets[name]), default=0))
    rows = [[_workbook_cell(cell) for cell in row] for row in sheets[name]]
    lines = range(1, len(rows) + 1)
    layout = find_layout(rows[:HEAD_ROWS], lines[:HEAD_ROWS], options, source, spaced=False)
    table = Block(source, options, layout, rows, lines).read({"format": "workbook", "sheet": name})
    if others := [other for other in names if other != name and sizes[other] > sizes[name] / 20]:
        table.warnings.append(f"the sheet {name!r} was read; --sheet chooses another: {listing(others)}")
    return table


def _choose(wanted: str, names: list[str], source: str, noun: str) -> str:
    if wanted not in names and wanted.isdecimal() and 0 < int(wanted) <= len(names):
        return names[int(wanted) - 1]
    return names[match_column(wanted, names, source, noun)]


def _values_a_row(rows: list[list[Any]]) -> float:
    probe = spread(rows, 20)
    return sum(kind_of(_workbook_cell(cell)) in VALUES for row in probe for cell in row) / max(1, len(probe))


def _workbook_cell(cell: Any) -> Cell:
    if isinstance(cell, float | str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    return float(cell) if isinstance(cell, int) else str(cell)


def _read_matlab(source: str, options: ReadOptions) -> Table:
    from pymatreader import read_mat

    with _opening(source, "a MATLAB file"):
        variables = dict(_flatten(read_mat(source)))
    settings = {
        name: repr(float(value.item())) for name, value in variables.items() if _is_real(value) and value.size == 1
    }
    arrays = {name: value for name, value in variables.items() if value.size > 1 and value.ndim <= 2}
    arrays = {
        name: value
        for name, value in arrays.items()
        if _is_real(value) or (value.dtype.kind == "U" and value.ndim == 1)
    }
    chosen = arrays
    if options.sheet is not None:
        groups = list(dict.fromkeys([*(name.split(".")[0] for name in arrays), *arrays]))
        group = _choose(options.sheet, groups, source, "variable")
        chosen = {name: value for name, value in arrays.items() if name == group or name.startswith(group + ".")}
    sizes: Counter[int] = Counter()
    for value in filter(_is_real, chosen.values()):
        sizes[max(value.shape)] += value.size
    if not sizes:
        raise DataError(f"{source} holds no vectors of real numbers. Save a table or an object as a struct of arrays")
    length = sizes.most_common(1)[0][0]
    used = {name: value for name, value in (chosen if len(chosen) > 1 else arrays).items() if length in value.shape}
    # A field goes by its own name where that is unique: `u`, not `run.u`.
    uses = Counter(name.split(".")[-1] for name in used)
    columns: list[Column] = []
    for path, value in used.items():
        name = path.split(".")[-1] if uses[path.split(".")[-1]] == 1 else path
        matrix = (value if len(value) == length else value.T).reshape(length, -1)
        check_width(source, len(columns) + matrix.shape[1])
        for place, cells in enumerate(matrix.T, 1):
            heading = name if matrix.shape[1] == 1 else f"{name}({place})"
            columns.append(
                Column(len(columns) + 1, heading, cells.astype(np.float64) if _is_real(cells) else cells.tolist())
            )
    settings = {name.split(".")[-1]: value for name, value in settings.items()}
    table = Table(source, options, columns, range(1, length + 1), {"format": "MATLAB"}, settings)
    others = [name for name, value in variables.items() if name not in used and value.size > 1]
    if others and options.sheet is None:
        table.warnings.append(
            f"left out, as not {length} real numbers long: {listing(others)}; --sheet chooses a variable"
        )
    return table


def _is_real(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf"


def _flatten(value: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Every array in nested structs and cells, with its path."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith(("__", "#")):
                yield from _flatten(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple) and any(isinstance(item, dict | list | np.ndarray) for item in value):
        for place, inner in enumerate(value[:MAX_COLUMNS], 1):
            yield from _flatten(inner, f"{path}{{{place}}}")
    else:
        yield path, np.squeeze(np.asarray(value))


def _read_parquet(raw: bytes, source: str, options: ReadOptions) -> Table:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with _opening(source, "a Parquet file"):
        stored = parquet.ParquetFile(io.BytesIO(raw))
        check_width(source, len(stored.schema_arrow))
        frame = stored.read().to_pandas(ignore_metadata=True)
    columns = []
    for place, (name, series) in enumerate(frame.items(), 1):
        if series.dtype.kind == "m":
            name, series = f"{name} (s)", series.dt.total_seconds()
        if series.dtype.kind in "iuf":
            cells = series.to_numpy(np.float64, na_value=np.nan)
        else:
            cells = series.astype("string").fillna("").to_numpy(object)
        columns.append(Column(place, "" if name.startswith("__index_level") else name, cells))
    return Table(source, options, columns, range(1, len(frame) + 1), {"format": "Parquet"})
