"""The straight-line C of one step and of the start, and the members of the state that they share."""

import math
from collections.abc import Iterator

import numpy as np

from tinysid.export.c_layout import CLayout
from tinysid.export.rounding import split
from tinysid.network.kinds import ALL_NUMBERS, Activation, Kind, is_unweighted
from tinysid.network.walk import Algebra, ComputedUnit, Incoming

# What things count for in the cost of a step, in operations.
WIDE_TERM, CLIP, INPUT, OUTPUT, PROBABILITY = 15, 2, 3, 2, 25


class FloatingPoint(Algebra[str]):
    """Values are C expressions, and each unit becomes a statement in `lines`."""

    def __init__(self, c: CLayout) -> None:
        super().__init__(c.network)
        self.c = c
        self.lines: list[str] = []
        self.read_by_wide = {link.source for unit in self.units if c.wide[unit.number] for link in unit.links}

    def read(self, unit: int, delay: int) -> str:
        return self.c.value(unit, delay)

    def weighted_sum(self, unit: ComputedUnit, values: list[str]) -> str:
        c = self.c
        if c.wide[unit.number]:
            return self._wide_sum(unit, values)
        terms = []
        for link, value in sorted(zip(unit.links, values, strict=True), key=lambda pair: self._readiness(pair[0])):
            if link.source == c.one:
                terms.append(c.weight(link.number))
            elif _is_multiplied(c, link):
                terms.append(f"{c.weight(link.number)} * {value}")
            else:
                terms.append(value)
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def product(self, values: list[str]) -> str:
        return " * ".join(values)

    def apply(self, unit: int, activation: Activation, net: str) -> str:
        c = self.c
        if unit in c.kept_nets or activation.c.count("{net}") > 1:
            self.lines.append(c.assignment(c.net(unit), net))
            net = c.net(unit)
        return activation.c.format(name=c.name, f=c.suffix, net=net)

    def clip(self, value: str, low: float, high: float) -> str:
        return f"{self.c.name}_clip({value}, {self.c.limits(low, high)})"

    def store(self, unit: int, value: str) -> None:
        c = self.c
        self.lines.append(c.assignment(c.value(unit), value))
        if c.wide[unit] and (unit in c.kept or unit in self.read_by_wide):
            total = f"sum_{c.stems[unit]}"
            low_unless_clipped = f"{c.value(unit)} == {total}.high ? {total}.low : 0"
            self.lines.append(c.assignment(c.value(unit, low=True), low_unless_clipped))

    def _readiness(self, link: Incoming) -> tuple[float, int]:
        """Terms that wait for the latest results go last, so that the processor can add up the rest meanwhile."""
        return (-math.inf if link.source <= self.c.one else -link.delay), link.source

    def _wide_sum(self, unit: ComputedUnit, values: list[str]) -> str:
        c = self.c
        total = f"sum_{c.stems[unit.number]}"
        self.lines.append(f"{c.name}_wide {total} = {{0, 0}};")
        for link, value in zip(unit.links, values, strict=True):
            weight, weight_low = map(c.number, split(link.weight, c.precision))
            if link.number in c.moving:
                weight_low += f" + s->change[{c.moving[link.number]}]"
            value_low = c.value(link.source, link.delay, low=True) if c.wide[link.source] else "0"
            self.lines.append(f"{c.name}_add(&{total}, {weight}, {weight_low}, {value}, {value_low});")
        return f"{c.name}_carry(&{total})"


def unit_lines(c: CLayout) -> list[str]:
    algebra = FloatingPoint(c)
    algebra.walk()
    return algebra.lines


def members(c: CLayout) -> tuple[dict[str, int], list[str]]:
    """The state's values and delay lines with their lengths, 0 for a scalar; and the heads of its rings."""
    reals = {}
    for unit in sorted(c.kept):
        for low in c.parts(unit):
            reals[c.member(unit, low=low)] = 0
            if c.depth[unit]:
                reals[c.delay_line(unit, low=low)] = c.depth[unit]
    reals |= {f"net_{c.stems[unit]}": 0 for unit in sorted(c.kept_nets)}
    return reals, [f"head_{c.stems[unit]}" for unit in sorted(c.kept) if c.is_ring(unit)]


def shift_lines(c: CLayout) -> Iterator[str]:
    """Age every delay line by a step. A ring moves its head and takes one value; a short line moves all of them."""
    for unit in np.flatnonzero(c.depth).tolist():
        moved = c.depth[unit]
        if c.is_ring(unit):
            head, moved = f"s->head_{c.stems[unit]}", 1
            yield f"{head} = ({head} ? {head} : {c.depth[unit]}) - 1;"
        for low in c.parts(unit):
            for delay in range(moved, 0, -1):
                yield f"{c.value(unit, delay, low=low)} = {c.value(unit, delay - 1, low=low)};"


def input_lines(c: CLayout) -> Iterator[str]:
    """A missing input keeps its last value; in a static model it takes the middle of its range."""
    for unit in c.inputs:
        signal, given = c.model.inputs[unit], f"u[{unit}]"
        if c.model.static:
            known = f"(isfinite({given}) ? {given} : {c.number(signal.middle)})"
            yield c.assignment(c.value(unit), c.clipped(unit, c.scaled(known, signal)))
        else:
            yield f"if (isfinite({given})) {c.value(unit)} = {c.clipped(unit, c.scaled(given, signal))};"


def guarded_input_lines(c: CLayout, limits: list[tuple[float, float]]) -> Iterator[str]:
    """While learning, a scaled input beyond its limits is a fault too, and nothing is learnt from its row."""
    yield "s->bad_input = 0;"
    for unit in c.inputs:
        given = f"given_{c.stems[unit]}"
        least, most = map(c.number, limits[unit])
        yield c.assignment(given, c.scaled(f"u[{unit}]", c.model.inputs[unit]))
        if c.model.static:
            yield _stand_in(c, unit)
        yield f"if ({given} >= {least} && {given} <= {most}) {c.keep(unit)} = {c.clipped(unit, given)};"
        yield "else s->bad_input = 1;"
    if not c.inputs:
        yield "(void)u;"


def stand_in_lines(c: CLayout) -> list[str]:
    """What a dynamic model reads if its very first input is missing."""
    return [] if c.model.static else [_stand_in(c, unit) for unit in c.inputs]


def _stand_in(c: CLayout, unit: int) -> str:
    signal = c.model.inputs[unit]
    middle = (signal.middle - signal.offset) / signal.scale
    return f"{c.keep(unit)} = {c.number(np.clip(middle, c.network.low[unit], c.network.high[unit]))};"


def output_lines(c: CLayout, *, carried: bool = False, limit: str | None = None) -> Iterator[str]:
    """While learning, an output has its `carried` offset, and is the training mean if it has passed `limit`."""
    for k, unit in enumerate(c.network.outputs.tolist()):
        value = c.value(unit)
        if carried:
            value = f"({value} + s->carried[{k}])"
        if limit:
            value = f"(fabs{c.suffix}({value}) < {limit} ? {value} : 0)"
        yield f"y[{k}] = {c.unscaled(value, c.outputs[k])};"
    if c.model.labels:
        yield f"{c.name}_softmax(y);"


def start_lines(c: CLayout, *, integrators_only: bool = False) -> Iterator[str]:
    """Set the stored state. Between steps, the slot of lag 1 is a unit's present value."""
    for (unit, lag), start in zip(c.network.plan.dynamic_slots, c.model.start.state, strict=True):
        if c.network.kinds[unit] == Kind.INTEGRATOR or not integrators_only:
            for low, part in zip(c.parts(unit), split(start, c.precision), strict=False):
                yield f"{c.value(unit, lag - 1, low=low)} = {c.number(part)};"


def fill_lines(c: CLayout) -> Iterator[str]:
    """Fill each input's delay line with its present value."""
    for unit in c.inputs:
        if c.depth[unit]:
            yield f"for (i = 0; i < {c.depth[unit]}; i++) s->{c.delay_line(unit)}[i] = {c.value(unit)};"


def operations(c: CLayout) -> int:
    """The additions, multiplications, divisions and comparisons in a step."""
    count = INPUT * len(c.inputs) + len(c.network.outputs) * (PROBABILITY if c.model.labels else OUTPUT)
    for unit in c.units:
        if c.wide[unit.number]:
            count += WIDE_TERM * len(unit.links)
        else:
            count += max(len(unit.links) - 1, 0)
            if not is_unweighted(unit.kind):
                count += sum(_is_multiplied(c, link) for link in unit.links)
        if activation := unit.kind.activation:
            count += activation.operations + (0 if activation.domain == ALL_NUMBERS else CLIP)
    evaluated = c.inputs + [unit.number for unit in c.units]
    return count + len(c.moving) + CLIP * int(c.network.clipped[evaluated].sum())


def _is_multiplied(c: CLayout, link: Incoming) -> bool:
    return link.source != c.one and (link.weight != 1 or link.number in c.moving)
