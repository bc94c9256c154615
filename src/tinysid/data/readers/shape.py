"""What a row of data looks like in a given file, and where such rows begin."""

import re
from collections import Counter
from dataclasses import dataclass

from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import VALUES, CellKind, Row, as_text, kind_of
from tinysid.data.readers.table import sampled

_DATA_WEIGHT = 30  # a row that starts with a value counts for so many that start with a word


@dataclass
class Shape:
    usual: tuple[int, ...]  # the columns in which the commonest kind of row has numbers or stamps
    values: list[int]  # those, and the sparser columns of values
    words: list[int]  # the columns of text
    side: int  # how many columns on the left may hold settings
    markers: frozenset[str]

    @property
    def width(self) -> int:
        return max(self.values + self.words) + 1

    def kinds(self, row: Row) -> list[CellKind]:
        return [kind_of(row[place], self.markers) if place < len(row) else CellKind.EMPTY for place in self.values]

    def is_data(self, row: Row) -> bool:
        """Whole, clean data, which a lone date or count in a preamble is not."""
        if len(row) <= self.usual[-1] or self.is_comment(row):
            return False
        kinds = self.kinds(row)
        return CellKind.TEXT not in kinds and 2 * sum(kind in VALUES for kind in kinds) > len(self.usual)

    def is_damaged_data(self, row: Row) -> bool:
        """Data with holes or stray text, as opposed to a row that starts with a word, such as `Gain, 1, 2`."""
        if len(row) <= self.usual[-1] or self.is_comment(row) or self.starts_with_word(row):
            return False
        kinds = self.kinds(row)
        values = sum(kind in VALUES for kind in kinds)
        markers = sum(bool(as_text(row[place]).strip("-*")) for place in self.usual)  # dashes are units or a rule
        return values >= max(1, kinds.count(CellKind.TEXT)) or (CellKind.TEXT not in kinds and markers > 0)

    def starts_with_word(self, row: Row) -> bool:
        first = row[0] if row and 0 not in self.words else ""
        return kind_of(first, self.markers) is CellKind.TEXT and not re.match(r"(.* )?[-+<>~]?\.?\d", as_text(first))

    def is_comment(self, row: Row) -> bool:
        first = as_text(row[0]) if row and 0 not in self.words else ""
        return first.startswith(("#", "%", "//")) and (first == "#" or kind_of(first) is CellKind.TEXT)

    def is_header(self, row: Row) -> bool:
        """Different words over most of the values."""
        kinds = self.kinds(row)
        return 2 * kinds.count(CellKind.TEXT) > len(kinds) and len(set(row)) >= min(2, len(row))


def filled_width(row: Row) -> int:
    width = len(row)
    while width and not as_text(row[width - 1]):
        width -= 1
    return width


def find_shape(rows: list[Row], options: ReadOptions) -> Shape | None:
    """Take the pattern of values that accounts for most cells, and the columns that the rows around it fill."""
    filled = [row for row in rows if any(row) or 0 in row]
    probe = sampled(filled, max(8, min(50, 1000 // max(map(len, filled), default=1))))
    kinds = [[kind_of(cell, options.markers) for cell in row] for row in probe]
    patterns = [tuple(place for place, kind in enumerate(row) if kind in VALUES) for row in kinds]
    weights: Counter[tuple[int, ...]] = Counter()
    for row, places in zip(kinds, patterns, strict=True):
        if places:  # settings such as `Gain, 5` start with a word; rows of data seldom do, unless it is a label
            may_be_setting = options.classify or CellKind.TEXT in row[: places[0]]
            weights[places] += len(places) if may_be_setting else _DATA_WEIGHT * len(places)
    if not weights:
        return None
    usual = weights.most_common(1)[0][0]
    at = [place for place, pattern in enumerate(patterns) if pattern == usual]
    body = [kinds[row] for row in range(at[0], len(kinds) if options.classify else at[-1] + 1) if patterns[row]]
    columns = [Counter(row[place] for row in body if place < len(row)) for place in range(max(map(len, body)))]
    # Settings may stand left of the data: in sparse columns, or beyond an empty one.
    holes = [column[CellKind.EMPTY] / len(body) for column in columns[: usual[0]]]
    if holes and min(holes) > 0.5:
        side = usual[0]
    else:
        side = max((place for place, share in enumerate(holes) if share == 1), default=0)
    words = [
        place
        for place, column in enumerate(columns)
        if column[CellKind.TEXT] > (0 if options.classify else len(body) / 2) and (place,) != usual and place >= side
    ]
    usual = tuple(place for place in usual if place not in words) or usual
    values, taken = list(usual), {*words, *usual}
    for place, column in enumerate(columns):
        holds_numbers = column[CellKind.NUMBER] > column[CellKind.TEXT] and 2 * column.total() > len(body)
        if holds_numbers and place >= side and place not in taken:
            values.append(place)
    return Shape(usual, sorted(values), words, side, options.markers)


def find_start(rows: list[Row], shape: Shape, sure: int) -> int:
    """Find the first run of `sure` rows of data, or else the longest; then walk up from it as far as the header."""
    places = [place for place, row in enumerate(rows) if any(row) or 0 in row]
    start = longest = run = 0
    for index, place in enumerate(places):
        run = run + 1 if shape.is_data(rows[place]) else 0
        if run > longest:
            start, longest = index + 1 - run, run
        if run == sure:
            break
    for index in range(start - 1, -1, -1):
        row = rows[places[index]]
        if shape.is_header(row):
            # Neither a repeat of the header nor a short message among the data is the top.
            brief = len(row) < max(2, shape.width) and index > 0 and shape.is_data(rows[places[index - 1]])
            if not brief and row not in rows[: places[index]]:
                break
        elif shape.is_data(row) or (index == start - 1 and shape.is_damaged_data(row)):
            start = index
    return places[start]
