"""A model's step, written out in its signals' names and the log's own units."""

from typing import TYPE_CHECKING

import numpy as np

from tinysid.network.kinds import Kind

if TYPE_CHECKING:
    from tinysid.model.model import Model

FUNCTIONS = {Kind.TANH: "tanh", Kind.LOGISTIC: "logistic", Kind.SINE: "sin", Kind.ABS: "abs", Kind.MEDIAN: "median"}

Value = tuple[int, int]  # a unit and its delay


def equations(model: "Model", digits: int) -> list[str]:
    network, writer = model.network, Writer(model, digits)
    lines = [line for unit in range(len(network.kinds)) if (line := writer.line(unit))]
    if model.labels:
        lines.append(f"probabilities[k] = softmax({', '.join(writer.value(unit, 0) for unit in network.outputs)})")
    return lines


class Writer:
    """Each unit's printed value is offset + scale · its value in the network.

    Scaling is thus folded into the weights, and a polynomial reads as it would in the log's units.
    """

    def __init__(self, model: "Model", digits: int) -> None:
        self.network, self.digits = (network := model.network), digits
        self.offset, self.scale = np.zeros(len(network.kinds)), np.ones(len(network.kinds))
        inputs = np.arange(network.input_count)
        self.offset[inputs], self.scale[inputs] = model.input_scaling.offset, model.input_scaling.scale
        if not model.labels:
            self.offset[network.outputs] = model.output_scaling.offset
            self.scale[network.outputs] = model.output_scaling.scale
        self.bounded = np.isfinite(network.low) | np.isfinite(network.high)
        self.edges = np.searchsorted(network.target, np.arange(len(network.kinds) + 1))

        # A product of values that are not shifted takes their scales, and is written out wherever it is read.
        self.factors: dict[int, list[Value]] = {}
        for unit in np.setdiff1d(np.flatnonzero(network.kinds == Kind.PRODUCT), network.outputs).tolist():
            reads = self.reads(unit)
            settled = all(source < unit or source in network.outputs for source, _ in reads)
            if settled and not self.bounded[unit] and not any(self.offset[source] for source, _ in reads):
                self.scale[unit] = np.prod([self.scale[source] for source, _ in reads])
                self.factors[unit] = reads

    def reads(self, unit: int) -> list[Value]:
        links = slice(self.edges[unit], self.edges[unit + 1])
        return list(zip(self.network.source[links].tolist(), self.network.delay[links].tolist(), strict=True))

    def line(self, unit: int) -> str | None:
        network, kind = self.network, Kind(self.network.kinds[unit])
        if unit in self.factors or (kind <= Kind.CONSTANT and not (self.bounded[unit] and unit in network.source)):
            return None
        if kind <= Kind.CONSTANT:
            text = self.value(unit, 0)
        elif kind <= Kind.INTEGRATOR:
            text = self.weighted_sum(unit, self.scale[unit], self.offset[unit])
        else:
            joint = "*" if kind == Kind.PRODUCT else ", "
            scaled = joint.join(self.scaled(*value) for value in self.reads(unit))
            inner = scaled if kind >= Kind.PRODUCT else self.weighted_sum(unit, 1.0, 0.0)
            text = self.total([(self.scale[unit], f"{FUNCTIONS.get(kind, '')}({inner})")], self.offset[unit])
        if self.bounded[unit]:
            low, high = np.array([network.low[unit], network.high[unit]]) * self.scale[unit] + self.offset[unit]
            text = f"clip({text}, {self.number(low)}, {self.number(high)})"
        return f"{self.value(unit, 0)} = {text}"

    def value(self, unit: int, delay: int) -> str:
        if unit in self.factors:
            return "*".join(self.value(factor, lag + delay) for factor, lag in self.factors[unit])
        return self.network.value_name(unit, delay)

    def scaled(self, unit: int, delay: int) -> str:
        """A value as the network holds it."""
        text = self.total([(1 / self.scale[unit], self.value(unit, delay))], -self.offset[unit] / self.scale[unit])
        return text if text == self.value(unit, delay) else f"({text})"

    def weighted_sum(self, unit: int, scale: float, offset: float) -> str:
        links, one = slice(self.edges[unit], self.edges[unit + 1]), self.network.input_count
        sources = self.network.source[links]
        weights = self.network.weight[links] * (scale / self.scale[sources])
        terms = [(w, self.value(*value)) for w, value in zip(weights, self.reads(unit), strict=True) if value[0] != one]
        return self.total(terms, offset + float(weights @ ((sources == one) - self.offset[sources])))

    def total(self, terms: list[tuple[float, str]], constant: float) -> str:
        text = ""
        for weight, name in terms + [(constant, "")] * bool(constant or not terms):
            size = name if name and abs(weight) == 1 else self.number(abs(weight)) + "*" * bool(name) + name
            text += (" - " if weight < 0 else " + ") + size if text else "-" * bool(weight < 0) + size
        return text

    def number(self, value: float) -> str:
        return f"{value:.{self.digits}g}"
