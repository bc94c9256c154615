"""Finding the header, the units and the first row of data in the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import VALUES, CellKind, Row, as_text, kind_of
from tinysid.data.readers.dates import stamp_parts
from tinysid.data.readers.shape import Shape, filled_width, find_shape, find_start
from tinysid.data.units import bare_unit, is_unit
from tinysid.data.writing import unguard
from tinysid.errors import DataError
from tinysid.wording import counted

HEAD_ROWS = 5000  # the data must start within these, unless the user says where
# A row that names every column of values scores 1 as a header. These move its score.
_HINT = 0.3  # it is as wide as the data, or it names a time
_SAYS_NAMES = 0.8  # its first cell says that it holds names, as `TraceName` does
_UNLIKE_NAMES = 0.5  # it looks like a row of units, or like a setting
_PER_ROW_ABOVE = 0.1  # for each row between it and the data
_TIME_WORD = re.compile(r"(?i)time|date|zeit|^t$|^x[-_ ](axis|value)")
_COMMENT_SIGN = re.compile(r"^(#+ ?|% |// ?)(?=\w)(?!of )")
_NAMES_WORD = re.compile(r"(?i)(trace|channel|signal|column|tag)?[ _]?names?")


@dataclass
class LogLayout:
    shape: Shape
    start: int  # the first row of data
    spaced: bool  # runs of spaces separate the cells, so an empty cell cannot be seen
    header: int | None = None
    names: list[str] = field(default_factory=list)
    units: list[str | None] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def head_rows(options: ReadOptions) -> int:
    """How many lines to search for the data."""
    return HEAD_ROWS + (options.data_row or options.header_row or 0)


def too_far_down(source: str) -> DataError:
    return DataError(
        f"{source} has no rows of data in its first {HEAD_ROWS:,} lines. "
        "If they start further down, give the line of their names with --header-row"
    )


def find_layout(rows: list[Row], lines: Sequence[int], options: ReadOptions, source: str, spaced: bool) -> LogLayout:
    """`rows` are the file's first, and `lines` their numbers."""
    first_line = options.data_row or (options.header_row or 0) + 1
    floor = sum(line < first_line for line in lines) if first_line > 1 else 0
    shape = find_shape(rows[floor:][: 30 if floor else None], options)
    if shape is None and not floor and lines and lines[-1] >= HEAD_ROWS:
        raise too_far_down(source)
    if shape is None:
        advice = f" from line {first_line} on" if floor else ". If it does hold data, give its --separator"
        raise DataError(f"{source} has no rows of numbers{advice}")
    start = floor + (0 if options.data_row else find_start(rows[floor:], shape, sure=3 if floor else 50))
    layout = LogLayout(shape, start, spaced)
    if options.header_row is None and not options.data_row and _counts_columns(rows[layout.start :]):
        layout.start += 1
    above = [_heading_cells(row, shape, spaced) for row in rows[: layout.start]]
    if options.header_row is None:
        layout.header = _find_header(above, shape)
    elif options.header_row:
        layout.header = sum(line <= options.header_row for line in lines) - 1
    if layout.header is not None:
        layout.names = _align(above[layout.header], rows[layout.start :], shape)
        if options.header_row is None and len(layout.names) <= shape.values[-1]:
            line = lines[layout.header]
            raise DataError(
                f"{source}: line {line} names {counted(len(layout.names), 'column')}, but the data has "
                f"{shape.values[-1] + 1}. Check --separator, or add --header-row {line} to take the names from the "
                "left, or --header-row 0 to number the columns"
            )
    layout.units = _find_units(above, layout.header, shape)
    if not options.data_row:
        _check_passed_over(layout, rows, lines, floor)
    return layout


def _counts_columns(rows: list[Row]) -> bool:
    """Whether the first row is `0,1,2`, as pandas writes for columns with no names, above rows of fractions."""
    cells = [text for cell in rows[0] if (text := as_text(cell))]
    counts = len(cells) > 2 and cells in ([str(place + first) for place in range(len(cells))] for first in (0, 1))
    return counts and len(rows) > 2 and all(re.search("[.,]", as_text(cell)) for cell in rows[1][-len(cells) :])


def _heading_cells(row: Row, shape: Shape, spaced: bool) -> list[str]:
    """The row's texts, without the sign that makes it a comment."""
    cells = [unguard(as_text(cell)) for cell in row[: filled_width(row)]]
    if cells and spaced and len(cells) > shape.width and not cells[0].strip("#%/;"):
        del cells[0]
    elif cells:
        cells[0] = _COMMENT_SIGN.sub("", cells[0])
    return cells


def _over_values(row: list[str], shape: Shape) -> list[str]:
    return [row[place] for place in shape.values if place < len(row) and row[place]]


def _is_unit_row(row: list[str], shape: Shape) -> bool:
    cells = _over_values(row, shape)
    return bool(cells) and 2 * sum(map(is_unit, cells)) >= len(cells)


def _unit_count(row: list[str]) -> int:
    return sum(map(is_unit, row))


def _find_header(above: list[list[str]], shape: Shape) -> int | None:
    """The row that best names the values: near them and as wide, with many different words, and not of units."""
    if len(above) > 1 and above[0][:1] == ["TOA5"]:  # Campbell's first line can be as wide as the table by chance
        return 1
    best, best_score = None, 0.0
    for place in range(max(0, len(above) - 100), len(above)):
        row, last = above[place], place == len(above) - 1
        named = {cell for cell in _over_values(row, shape) if cell.strip("-=_*+: ")}
        words = {cell for cell in named if kind_of(cell) not in VALUES}
        fits = shape.values[-1] < len(row) <= shape.width + 1
        if 2 * len(named) < len(shape.values) or not (words or (last and fits)):
            continue
        # A title or a setting is shorter or longer than the data, and stands apart or has a number in it.
        if not fits and (len(row) < 2 or words != named or not (last or above[place + 1])):
            continue
        if len(row) <= shape.values[-1] and 2 * len(named) == len(shape.values):
            continue
        score = (len(named) + len(words)) / (2 * len(shape.values))
        score -= _PER_ROW_ABOVE * min(len(above) - 1 - place, 6)
        if fits:
            score += _HINT
        if any(map(_TIME_WORD.search, words)) and (words == named or len(row) > 2):
            score += _HINT
        if fits and len(row) > 2 and _NAMES_WORD.fullmatch(row[0]):
            score += _SAYS_NAMES
        just_below_best = best is not None and best >= place - 2 and "t" not in row
        if just_below_best and (_is_unit_row(row, shape) or _unit_count(row) > 1 + _unit_count(above[best or 0])):
            score -= _UNLIKE_NAMES
        if row[0].endswith((":", "=")):
            score -= _UNLIKE_NAMES
        if best is None or score >= best_score:
            best, best_score = place, score
    return best


def _align(names: list[str], data: list[Row], shape: Shape) -> list[str]:
    """Line up a header that is padded with extra tabs, or that is one name short because it has one name for a date
    and a time, or none for the row numbers."""
    first = [as_text(cell) for cell in data[0]]
    if len(names) > len(first) == len(packed := [name for name in names if name]) and names[0]:
        return packed
    if len(names) != shape.width - 1 or not names:
        return names
    for place in range(len(first) - 1):
        if (stamp_parts(first[place]), stamp_parts(first[place + 1])) == ((True, False), (False, True)):
            return [*names[:place], "", *names[place:]]
    numbered = [as_text(row[0]) for row in data[:3] if row] == ["1", "2", "3"]
    return ["", *names] if numbered and not re.search(r"(?i)time|^[tkni]$|index|sample|^no\b", names[0]) else names


def _find_units(above: list[list[str]], header: int | None, shape: Shape) -> list[str | None]:
    """A row of units below the names, or one anywhere above that says so, as in `Y_Unit_Label, V, V`."""
    for row in above[header + 1 :] if header is not None else []:
        if (_is_unit_row(row, shape) or above[0][:1] == ["TOA5"]) and any(map(bare_unit, row)):
            return [bare_unit(cell) if kind_of(cell) not in VALUES else None for cell in row]
    for place, row in reversed(list(enumerate(above))):
        if place != header and len(row) > max(1, shape.values[-1]) and re.search(r"(?i)(\b|_)units?(\b|_)", row[0]):
            return [None, *map(bare_unit, row[1:])]
    return []


def _check_passed_over(layout: LogLayout, rows: list[Row], lines: Sequence[int], floor: int) -> None:
    """Say so if rows that may be data were taken as part of the header."""
    shape, top = layout.shape, layout.start if layout.header is None else layout.header
    under = [
        lines[place]
        for place in range(top + 1, layout.start)
        if CellKind.NUMBER in shape.kinds(rows[place]) and not _is_unit_row([*map(as_text, rows[place])], shape)
    ]
    over = [lines[at] for at in range(floor, top) if shape.is_data(rows[at]) and not shape.starts_with_word(rows[at])]
    if under:
        layout.warnings.append(
            f"line {under[0]} was taken as part of the header; if it is data, add --data-row {under[0]}"
        )
    if len(over) > 2:
        layout.warnings.append(
            f"lines {over[0]} to {over[-1]} hold another table, which was left out; --header-row chooses one"
        )
