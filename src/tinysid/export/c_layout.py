"""What the exported C calls each value, and where it keeps it."""

import json
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from tinysid.export.rounding import rounding, split
from tinysid.export.walk import computed_units
from tinysid.model.model import Model
from tinysid.model.parts import Signal

LONGEST_SHIFT = 8  # a longer delay line is a ring, so that a step costs the same at any delay
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def quoted(text: str) -> str:
    """A user's text for a C comment: in ASCII, and unable to open or close a comment, or to form a trigraph."""
    return re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text))


def string_literal(text: str) -> str:
    plain = set(range(32, 127)) - set(b'"\\?/')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


class Layout:
    """A unit's present value is `in_`, `out_` or `n_` and its name; `past_` holds its delayed ones, latest first.

    A value is a local of the step unless it is in `kept`, so code that needs it later must be written before the step.
    """

    def __init__(self, model: Model, name: str, precision: str, moving: list[int]) -> None:
        self.model, self.network, self.name, self.precision = model, model.network, name, precision
        self.rounding = rounding(model, precision)
        self.units, self.depth = computed_units(model.network), model.network.plan.depth.tolist()
        self.one, self.wide = model.network.input_count, self.rounding.wide.tolist()
        self.moving = {link: place for place, link in enumerate(moving)}
        read = {link.source for unit in self.units for link in unit.links}
        self.inputs = [unit for unit in range(self.one) if unit in read or self.depth[unit]]
        self.kept = {unit for unit, depth in enumerate(self.depth) if depth} | set([] if model.static else self.inputs)
        self.kept_nets: set[int] = set()
        self.constants: set[str] = set()
        self.table_entries = 0
        self.suffix = "f" if precision == "float" else ""
        self.stems = _identifiers(model.network.names)

    def number(self, value: float) -> str:
        """A literal that counts among the model's constants."""
        self.constants.add(text := self.literal(value))
        return text

    def table(self, values: Iterable[float]) -> list[str]:
        """The literals of an array, where repeats take room too. C has no empty arrays."""
        entries = [self.literal(value) for value in values]
        self.table_entries += len(entries)
        return entries or ["0"]

    def literal(self, value: float) -> str:
        """The shortest text that gives the nearest number in this precision."""
        if self.precision == "double":
            return repr(float(value))
        return f"{np.float32(min(max(value, -LARGEST_FLOAT), LARGEST_FLOAT))!s}f"

    def plus(self, value: float) -> str:
        return f" {'-' if value < 0 else '+'} {self.number(abs(value))}" if value else ""

    def member(self, unit: int) -> str:
        return f"{'in' if unit < self.one else 'out' if unit in self.network.outputs else 'n'}_{self.stems[unit]}"

    def is_ring(self, unit: int) -> bool:
        return self.depth[unit] > LONGEST_SHIFT

    def value(self, unit: int, delay: int = 0, *, low: bool = False) -> str:
        """Where a unit's value is; with `low`, a wide unit's low digits."""
        if unit == self.one:
            return "1"
        stem, mark = self.stems[unit], "low_" * low
        if not delay:
            return f"{'s->' * (unit in self.kept)}{mark}{self.member(unit)}"
        ring = f"{self.name}_wrap(s->head_{stem} + {delay - 1}, {self.depth[unit]})"
        return f"s->{mark}past_{stem}[{ring if self.is_ring(unit) else delay - 1}]"

    def keep(self, unit: int, delay: int = 0) -> str:
        """`value`, for code that runs after the step."""
        if unit != self.one:
            self.kept.add(unit)
        return self.value(unit, delay)

    def net(self, unit: int) -> str:
        return f"s->net_{self.stems[unit]}"

    def parts(self, unit: int) -> list[bool]:
        return [False, True] if self.wide[unit] else [False]

    def weight(self, link: int) -> str:
        """An adapted weight is its fitted value and a change, so that small updates are not rounded away."""
        fitted = self.number(self.network.weight[link])
        return f"({fitted} + s->change[{self.moving[link]}])" if link in self.moving else fitted

    def bounds(self, unit: int) -> str | None:
        pair = self.network.low[unit], self.network.high[unit]
        if np.isinf(pair).all():
            return None
        return ", ".join(
            self.number(b) if np.isfinite(b) else f"({self.name}_real){'-' * int(b < 0)}INFINITY" for b in pair
        )

    def clipped(self, unit: int, text: str) -> str:
        return f"{self.name}_clip({text}, {bounds})" if (bounds := self.bounds(unit)) else text

    def scaled(self, raw: str, signal: Signal) -> str:
        offset, rest = self._offset(signal)
        text = f"({raw}{self.plus(-offset)})" if offset else raw
        return (
            text
            + (f" * {self.number(1 / signal.scale)}" if signal.scale != 1 else "")
            + self.plus(-rest / signal.scale)
        )

    def unscaled(self, value: str, signal: Signal) -> str:
        offset, rest = self._offset(signal)
        text = value + (f" * {self.number(signal.scale)}" if signal.scale != 1 else "")
        return (f"({text}{self.plus(rest)})" if rest else text) + self.plus(offset)

    def _offset(self, signal: Signal) -> tuple[float, float]:
        """A large offset comes in two parts, since rounding it would bias the signal."""
        offset, rest = split(signal.offset, self.precision)
        return offset, rest if abs(rest) > 1e-7 * signal.scale else 0.0


def _identifiers(names: tuple[str, ...]) -> list[str]:
    taken: dict[str, None] = {}
    for index, name in enumerate(names):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", letters))[:32].rstrip("_") or "signal"
        while stem in taken:
            stem += f"_{index}"
        taken[stem] = None
    return list(taken)
