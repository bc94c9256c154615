"""A large text file with odd lines in it: pandas reads the plain rows, and only the rest are looked at one by one."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinysid.data.readers.block import Block
from tinysid.data.readers.bulk import NO_VALUE, is_cut_short, parse_rows, stamp_type
from tinysid.data.readers.cells import Cell, CellKind, as_text, kind_of, to_numbers
from tinysid.data.readers.table import LogTable, sampled


class Sieve:
    """`odd` are the lines that need a look, with their neighbours, and `odd_numbers` their places in the file."""

    def __init__(self, raw: bytes, head: Block, detected: dict[str, Any]) -> None:
        self.head, self.detected = head, detected
        starts = np.r_[0, np.flatnonzero(np.frombuffer(raw, np.uint8)[:-1] == ord("\n")) + 1, len(raw)]
        pattern, self.types = _plain_row(head, detected)
        odd = np.zeros(len(starts), dtype=bool)
        odd[np.searchsorted(starts, [found.end() for found in re.finditer(f"\n(?!{pattern}\n)".encode(), raw)])] = True
        odd = odd[:-1]
        odd[: head.lines[head.layout.start]] = True
        # What an odd line is can depend on the one above and the two below; the data's end is found from the last row.
        written = np.flatnonzero(odd & (np.diff(starts) > 1))
        odd[np.clip(written[:, None] + [-1, 1, 2], 0, len(odd) - 1)] = True
        odd[np.flatnonzero(~odd)[-1:]] = True
        self.odd_numbers: list[int] = (np.flatnonzero(odd) + 1).tolist()
        spans = zip(starts[:-1][odd].tolist(), starts[1:][odd].tolist(), strict=True)
        self.odd = [raw[first:stop].removesuffix(b"\n") for first, stop in spans]
        self.plain_numbers = np.flatnonzero(~odd) + 1
        edges = starts[np.flatnonzero(np.diff(~odd, prepend=False, append=False))]
        self.plain = b"".join(memoryview(raw)[first:stop] for first, stop in edges.reshape(-1, 2).tolist())

    def merge(self, block: Block, cells: Sequence[Sequence[Cell]], lines: Sequence[int]) -> LogTable | None:
        """The plain rows, with those that `block` found among the odd lines. None if pandas cannot read them."""
        parsed = parse_rows(io.BytesIO(self.plain), self.detected, self.types, NO_VALUE, skipinitialspace=True)
        if parsed is None or len(parsed[0]) != len(self.plain_numbers) or any(map(is_cut_short, parsed)):
            return None
        numbers = self.plain_numbers[self.plain_numbers < min(block.found["another table"], default=np.inf)]
        parsed += [np.full(len(numbers), "", dtype=object)] * (len(cells) - len(parsed))
        cells = [*cells, *[[""] * len(lines)] * (len(parsed) - len(cells))]
        at = np.searchsorted(numbers, lines)
        columns, strays = [], []
        for plain, odd in zip(parsed, cells, strict=True):
            values, texts = self._like(plain, odd)
            columns.append(
                np.insert(plain[: len(numbers)].astype(np.result_type(plain, values), copy=False), at, values)
            )
            strays.append({int(at[row]) + row: text for row, text in texts.items()})
        table = block.build(columns, np.insert(numbers, at, lines), self.detected)
        for column in table.columns:
            column.strays = strays[column.number - 1] if column.is_array else {}
        return table

    def _like(self, plain: np.ndarray, cells: Sequence[Cell]) -> tuple[np.ndarray, dict[int, str]]:
        """Cells in the type of their column, and the text of those that should be numbers and are not."""
        if plain.dtype == np.float64:
            # With a number among them, a few words are not taken for a column of switches.
            numbers = to_numbers([*cells, 0.0], self.detected["decimal"], self.head.options.markers)
            return numbers.values[:-1], numbers.strays
        if plain.dtype.kind == "S":
            return np.array([as_text(cell).encode()[:100] for cell in cells], dtype=bytes), {}
        return np.array(cells, dtype=object), {}


def _plain_row(head: Block, detected: dict[str, Any]) -> tuple[str, dict[int, Any]]:
    """A pattern for a line that is beyond doubt a row of data, and the type of each of its cells."""
    separator, spaced, lead = detected["separator"], head.layout.spaced, head.shape.usual[0]
    number = rf"[-+]?+\d++[{detected['decimal']}]?+\d*+(?:[eE][-+]?\d++|)"
    markers = "|".join(re.escape(marker) for marker in NO_VALUE if separator not in marker and (marker or not spaced))
    rows = [row for row in sampled(head.rows[head.layout.start :], 100) if len(row) == head.usual]
    cells = []
    types: dict[int, Any] = {}
    for place in range(head.usual):
        texts = [text for row in rows if (text := as_text(row[place]))] if place in head.shape.values else []
        stamps = [text for text in texts if kind_of(text) is CellKind.STAMP]
        if 2 * len(stamps) > len(texts):
            cell, types[place] = _spelling(stamps[0]), stamp_type(stamps, spare=12)
        elif 2 * sum(bool(re.fullmatch(f"{number}|{markers}", text)) for text in texts) > len(texts):
            labels = head.options.classify and 2 * len(set(texts)) <= len(texts)  # they must stay as spelled
            cell, types[place] = number if place == lead else f"{number}|{markers}", object if labels else np.float64
        else:
            word = r'[^ \t"\n]++' if spaced else rf'[^{re.escape(separator)}"\n]*+'
            cells.append("(?!)" if place == lead else rf'(?:{word}|"[^"\n]*+")')
            types[place] = object
            continue
        cells.append(f'"(?:{cell})"' if separator == detected["decimal"] else f'(?:{cell}|"(?:{cell})")')
    titles = "|".join(["[#%/]", *map(re.escape, head.keys)])
    start = rf'(?![ \t]*"?(?:{titles}))' if lead else ""
    if spaced:
        return start + r"[ \t]*+" + r"[ \t]++".join(cells) + r"[ \t]*+", types
    return start + " *+" + f"{re.escape(separator)} *+".join(cells), types


def _spelling(stamp: str) -> str:
    """A pattern for stamps like this one. A fraction of a second may come and go."""
    classes = {"0": r"\d++", "a": "[A-Za-z]++", "\0": r"(?:\.\d++|)"}
    outline = re.sub(r"(:0:0)(\.0)?", "\\1\0", re.sub(r"\d+", "0", re.sub("[A-Za-z]+", "a", stamp)), count=1)
    return "".join(classes.get(letter, re.escape(letter)) for letter in outline)
