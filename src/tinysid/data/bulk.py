"""The quick way through a large text file in which every line is a whole row of data."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np

from tinysid.data.block import Block
from tinysid.data.cells import MARKERS, Kind, as_text, kind_of, to_number
from tinysid.data.table import Table


def read_bulk(block: Block, detected: dict[str, Any]) -> Table | None:
    """`block` holds the file's first rows. None if any line needs a closer look, so that none goes uncounted."""
    start, shape = block.layout.start, block.shape
    first = block.rows[start]
    if block.lines[start] != start + 1 or len(first) < max(shape.width, len(block.layout.names) - 1):
        return None
    types: dict[int, Any] = dict.fromkeys(range(len(first)), object)
    for place in shape.values:
        # Stamps are kept as bytes: making a million Python strings takes longer than all the rest.
        types[place] = f"S{len(as_text(first[place])) + 12}" if kind_of(first[place]) is Kind.STAMP else np.float64
    columns = _parse(block, detected, types, None)
    blank = 0
    if columns is None:
        columns = _parse(block, detected, types, ["", "nan", "NAN", "null", *MARKERS, *map(str, block.options.missing)])
        if columns is None or (counted := _count_final_blanks(block, detected["separator"], columns)) is None:
            return None
        blank = counted
    rows = len(columns[0]) - blank
    columns = [column[:rows] for column in columns]
    for place in shape.values:
        if columns[place].dtype.kind == "S":
            letters = np.ascontiguousarray(columns[place]).view(np.uint8).reshape(rows, -1)
            if letters[:, -1].any() or (letters[:, 0] - ord("0")).max() > 9:  # cut short, or no stamp
                return None
        elif to_number(as_text(first[place]), detected["decimal"]) not in (None, columns[place][0]):
            return None  # pandas counted the lines above otherwise
    block.found["blank"].extend(range(start + 1 + rows, start + 1 + rows + blank))
    return block.build(columns, range(start + 1, start + 1 + rows), detected)


def _parse(
    block: Block, detected: dict[str, Any], types: dict[int, Any], markers: list[str] | None
) -> list[Any] | None:
    """Without markers pandas is quicker, and refuses a blank line or a short row by itself."""
    import pandas as pd

    separator = detected["separator"]
    numeric = [place for place, kind in types.items() if kind is np.float64]
    try:
        frame = pd.read_csv(
            Path(block.source).absolute(),  # given a path, pandas reads on all cores
            sep=r"\s+" if separator == " " else separator,
            decimal=detected["decimal"],
            encoding=detected["encoding"],
            compression=None,
            header=None,
            skiprows=block.layout.start,
            dtype=np.float64 if len(numeric) == len(types) else types,
            na_filter=markers is not None,
            na_values=markers and dict.fromkeys(numeric, markers),
            keep_default_na=False,
            skip_blank_lines=False,
        )
    except ValueError:
        return None
    return [frame[place].to_numpy() for place in frame] if frame.shape[1] == len(types) else None


def _count_final_blanks(block: Block, separator: str, columns: list[Any]) -> int | None:
    """The blank lines at the end of the file; None if it has others, or short rows, which pandas has filled up."""
    with Path(block.source).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        ending = content[-1000:]
        blank = max(0, ending.count(b"\n", len(ending.rstrip(b"\r\n"))) - 1)
        rows = len(columns[0]) - blank
        lead, last = (_absent(columns[place][:rows]) for place in (block.shape.usual[0], block.shape.values[-1]))
        if lead.any() or (last.any() and separator == " "):
            return None
        if last.any():
            for _ in range(block.layout.start):
                content.readline()
            if content.read().count(separator.encode()) != rows * (len(columns) - 1):
                return None
    return blank


def _absent(column: np.ndarray) -> np.ndarray:
    return np.isnan(column) if column.dtype == np.float64 else column == b""
