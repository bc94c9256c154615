"""MATLAB files: vectors and matrices of one length are the columns, and scalars are settings."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tinysid.data.names import fold, listing, match_column
from tinysid.data.options import ReadOptions
from tinysid.data.readers.table import MAX_COLUMNS, Column, LogTable, check_width, opening
from tinysid.errors import DataError


def read_matlab(source: str, options: ReadOptions, wanted: Sequence[str]) -> LogTable:
    from pymatreader import read_mat

    with opening(source, "a MATLAB file"):
        variables = dict(_flatten(read_mat(source)))
    if options.sheet is not None:
        groups = list(dict.fromkeys([*(path.split(".")[0] for path in variables), *variables]))
        group = groups[match_column(options.sheet, groups, source, "variable")]
        variables = {path: value for path, value in variables.items() if group in (path, path.split(".")[0])}
    # A field goes by its own name where that is unique: `u`, not `run.u`.
    uses = Counter(path.split(".")[-1] for path in variables)
    named = {(name if uses[name := path.split(".")[-1]] == 1 else path): value for path, value in variables.items()}
    usable = {name: value for name, value in named.items() if _is_real(value) and value.size > 1 and value.ndim <= 2}
    stems = {fold(re.sub(r"\(\d+\)$", "", name)) for name in wanted}
    asked = [value for name, value in usable.items() if fold(name) in stems]
    sizes: Counter[int] = Counter()
    for value in asked or usable.values():
        sizes[max(value.shape)] += value.size
    if not sizes:
        raise DataError(f"{source} holds no vectors of real numbers. Save a table or an object as a struct of arrays")
    length = sizes.most_common(1)[0][0]
    if asked and any(length not in value.shape for value in asked):
        raise DataError(f"{source}: the variables {listing(wanted)} differ in length ({', '.join(map(str, sizes))})")
    columns: list[Column] = []
    others = []
    for name, value in named.items():
        if (name in usable and length in value.shape) or (value.dtype.kind == "U" and value.shape == (length,)):
            matrix = (value if len(value) == length else value.T).reshape(length, -1)
            check_width(source, len(columns) + matrix.shape[1])
            for place, cells in enumerate(matrix.T, 1):
                heading = name if matrix.shape[1] == 1 else f"{name}({place})"
                columns.append(Column(len(columns) + 1, heading, cells.astype(float if name in usable else object)))
        elif value.size > 1:
            others.append(name)
    settings = {name: repr(float(value)) for name, value in named.items() if _is_real(value) and value.size == 1}
    table = LogTable(source, options, columns, range(1, length + 1), {"format": "MATLAB"}, settings)
    if others and not asked:
        table.warnings.append(f"not shown, as they are not {length} real numbers long: {listing(others)}")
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
