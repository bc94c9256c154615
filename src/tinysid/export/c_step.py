"""The straight-line C of one step, of the start, and of the state that they share."""

import math
from collections.abc import Iterator

import numpy as np

from tinysid.export.c_layout import Layout
from tinysid.export.rounding import split
from tinysid.export.walk import Link, Unit
from tinysid.network.kinds import Kind

WIDE_TERM = 15  # operations in one call of the C's `add`


def members(c: Layout) -> tuple[dict[str, int], list[str]]:
    """The state's values and delay lines with their lengths, 0 for a scalar; and the heads of its rings."""
    reals = {}
    for unit in sorted(c.kept):
        for mark in ("low_" * low for low in c.parts(unit)):
            reals[mark + c.member(unit)] = 0
            if c.depth[unit]:
                reals[f"{mark}past_{c.stems[unit]}"] = c.depth[unit]
    reals |= {f"net_{c.stems[unit]}": 0 for unit in sorted(c.kept_nets)}
    return reals, [f"head_{c.stems[unit]}" for unit in sorted(c.kept) if c.is_ring(unit)]


def shift_lines(c: Layout) -> Iterator[str]:
    for unit in np.flatnonzero(c.depth).tolist():
        if c.is_ring(unit):
            head = f"s->head_{c.stems[unit]}"
            yield f"{head} = ({head} ? {head} : {c.depth[unit]}) - 1;"
        for low in c.parts(unit):
            for delay in range(1 if c.is_ring(unit) else c.depth[unit], 0, -1):
                yield f"{c.value(unit, delay, low=low)} = {c.value(unit, delay - 1, low=low)};"


def input_lines(c: Layout) -> Iterator[str]:
    """A missing input keeps its last value; in a static model it takes the middle of its range."""
    for unit in c.inputs:
        signal = c.model.inputs[unit]
        if c.model.static:
            raw = f"(isfinite(u[{unit}]) ? u[{unit}] : {c.number(signal.middle)})"
            yield _assign(c, unit, c.clipped(unit, c.scaled(raw, signal)))
        else:
            yield f"if (isfinite(u[{unit}])) {_assign(c, unit, c.clipped(unit, c.scaled(f'u[{unit}]', signal)))}"


def guarded_input_lines(c: Layout, limits: list[tuple[float, float]]) -> Iterator[str]:
    """While learning, a scaled input beyond its limits is a fault too, and nothing is learnt from its row."""
    yield "s->bad_input = 0;"
    for unit in c.inputs:
        given, (least, most) = f"given_{c.stems[unit]}", map(c.number, limits[unit])
        yield f"const {c.name}_real {given} = {c.scaled(f'u[{unit}]', c.model.inputs[unit])};"
        yield from [_stand_in(c, unit)] * c.model.static
        yield f"if ({given} >= {least} && {given} <= {most}) {c.keep(unit)} = {c.clipped(unit, given)};"
        yield "else s->bad_input = 1;"
    yield from ["(void)u;"] * (not c.inputs)


def stand_in_lines(c: Layout) -> list[str]:
    """What a dynamic model reads if its very first input is missing."""
    return [_stand_in(c, unit) for unit in c.inputs if not c.model.static]


def _stand_in(c: Layout, unit: int) -> str:
    signal = c.model.inputs[unit]
    middle = (signal.middle - signal.offset) / signal.scale
    return f"{c.keep(unit)} = {c.number(np.clip(middle, c.network.low[unit], c.network.high[unit]))};"


def unit_lines(c: Layout) -> Iterator[str]:
    for unit in c.units:
        if c.wide[unit.index]:
            yield from _wide_unit(c, unit)
            continue
        values = [c.value(link.source, link.delay) for link in unit.links]
        if unit.spelling.combine == "median":
            yield median_terms(c, unit, values)
            net = f"{c.name}_median(of_{c.stems[unit.index]}, {len(values)})"
        else:
            net = " * ".join(values) if unit.spelling.combine == "product" else _sum(c, unit)
        if unit.index in c.kept_nets:
            yield f"{c.net(unit.index)} = {net};"
            net = c.net(unit.index)
        yield _assign(c, unit.index, c.clipped(unit.index, unit.spelling.c.format(name=c.name, f=c.suffix, net=net)))


def median_terms(c: Layout, unit: Unit, values: list[str]) -> str:
    return f"const {c.name}_real of_{c.stems[unit.index]}[] = {{{', '.join(values)}}};"


def output_lines(c: Layout, *, carried: bool = False, limit: str | None = None) -> Iterator[str]:
    """While learning, an output has its `carried` offset, and is the training mean if it has passed `limit`."""
    for k, unit in enumerate(c.network.outputs.tolist()):
        value = f"({c.value(unit)} + s->carried[{k}])" if carried else c.value(unit)
        value = f"(fabs{c.suffix}({value}) < {limit} ? {value} : 0)" if limit else value
        yield f"y[{k}] = {value if c.model.labels else c.unscaled(value, c.model.outputs[k])};"
    if c.model.labels:
        yield f"{c.name}_softmax(y);"


def start_lines(c: Layout, *, integrators_only: bool = False) -> Iterator[str]:
    """Set the stored state. Between steps, the slot of lag 1 is a unit's present value."""
    for (unit, lag), start in zip(c.network.plan.dynamic_slots, c.model.start.state, strict=True):
        if c.network.kinds[unit] == Kind.INTEGRATOR or not integrators_only:
            for low, part in zip(c.parts(unit), split(start, c.precision), strict=False):
                yield f"{c.value(unit, lag - 1, low=low)} = {c.number(part)};"


def fill_lines(c: Layout) -> Iterator[str]:
    for unit in c.inputs:
        if c.depth[unit]:
            yield f"for (i = 0; i < {c.depth[unit]}; i++) s->past_{c.stems[unit]}[i] = {c.value(unit)};"


def operations(c: Layout) -> int:
    """The additions, multiplications, divisions and comparisons in a step."""
    count = 3 * len(c.inputs) + len(c.network.outputs) * (25 if c.model.labels else 2)
    for unit in c.units:
        links = len(unit.links)
        count += unit.spelling.operations
        if c.wide[unit.index]:
            count += WIDE_TERM * links
        elif unit.spelling.combine == "sum":
            multiplied = [k for k in unit.links if k.source != c.one and (k.weight != 1 or k.number in c.moving)]
            count += max(links - 1, 0) + len(multiplied)
        else:
            count += links - 1 if unit.spelling.combine == "product" else 2 * links * (links + 1)
    evaluated = c.inputs + [unit.index for unit in c.units]
    return count + len(c.moving) + 2 * int((np.isfinite(c.network.low) | np.isfinite(c.network.high))[evaluated].sum())


def _assign(c: Layout, unit: int, text: str, *, low: bool = False) -> str:
    return f"{f'const {c.name}_real ' * (unit not in c.kept)}{c.value(unit, low=low)} = {text};"


def _sum(c: Layout, unit: Unit) -> str:
    def readiness(link: Link) -> tuple[float, int]:
        """Terms that wait for the latest results go last, so that the processor can add up the rest meanwhile."""
        return (-math.inf if link.source <= c.one else -link.delay), link.source

    def term(link: Link) -> str:
        if link.source == c.one:
            return c.weight(link.number)
        value = c.value(link.source, link.delay)
        return value if link.weight == 1 and link.number not in c.moving else f"{c.weight(link.number)} * {value}"

    return " + ".join(map(term, sorted(unit.links, key=readiness))).replace("+ -", "- ") or "0"


def _wide_unit(c: Layout, unit: Unit) -> Iterator[str]:
    total = f"sum_{c.stems[unit.index]}"
    yield f"{c.name}_wide {total} = {{0, 0}};"
    for link in unit.links:
        weight, rest = map(c.number, split(link.weight, c.precision))
        rest += f" + s->change[{c.moving[link.number]}]" if link.number in c.moving else ""
        low = c.value(link.source, link.delay, low=True) if c.wide[link.source] else "0"
        yield f"{c.name}_add(&{total}, {weight}, {rest}, {c.value(link.source, link.delay)}, {low});"
    yield _assign(c, unit.index, c.clipped(unit.index, f"{c.name}_carry(&{total})"))
    read_wide = (c.network.source == unit.index) & c.rounding.wide[c.network.target]
    if unit.index in c.kept or any(other.index in c.network.target[read_wide] for other in c.units):
        yield _assign(c, unit.index, f"{c.value(unit.index)} == {total}.high ? {total}.low : 0", low=True)
