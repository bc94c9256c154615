"""A model's step, written out in its signals' names and the log's own units."""

from typing import TYPE_CHECKING

import numpy as np

from tinysid.arrays import Floats
from tinysid.network.kinds import Kind

if TYPE_CHECKING:
    from tinysid.model.model import Model

FUNCTIONS = {Kind.TANH: "tanh", Kind.LOGISTIC: "logistic", Kind.SINE: "sin", Kind.ABS: "abs", Kind.MEDIAN: "median"}


def equations(model: "Model", digits: int) -> list[str]:
    """Scaling is folded into the weights, so that a polynomial reads as it would in the log's units."""
    network = model.network
    offset, scale = _unit_scaling(model)
    signals = {*range(network.input_count), *network.outputs.tolist()}
    # A product of values that are not shifted is written out wherever it is read.
    written_out: dict[int, list[tuple[int, int]]] = {}

    def number(value: float) -> str:
        return f"{value:.{digits}g}"

    def factors(unit: int, delay: int) -> list[tuple[int, int]]:
        return [(factor, lag + delay) for factor, lag in written_out.get(unit, [(unit, 0)])]

    def value(unit: int, delay: int) -> str:
        return "*".join(network.value_name(*factor) for factor in factors(unit, delay))

    def total(terms: list[tuple[float, str]], constant: float) -> str:
        parts = [name if weight == 1 else f"{number(weight)}*{name}" for weight, name in terms]
        return " + ".join(parts + [number(constant)] * bool(constant or not parts)).replace("+ -", "- ")

    def scaled(unit: int, delay: int) -> str:
        text = total([(1 / scale[unit], value(unit, delay))], -offset[unit] / scale[unit])
        return text if text == value(unit, delay) else f"({text})"

    lines = []
    for unit, kind in enumerate(map(Kind, network.kinds)):
        links = np.flatnonzero(network.target == unit)
        values = list(zip(network.source[links].tolist(), network.delay[links].tolist(), strict=True))
        bounded = np.isfinite([network.low[unit], network.high[unit]]).any()
        if kind <= Kind.CONSTANT:
            text = value(unit, 0)
        elif (
            kind == Kind.PRODUCT
            and unit not in signals
            and all((s < unit or s in signals) and not offset[s] for s, _ in values)
        ):
            scale[unit] = np.prod(scale[network.source[links]])
            text = "*".join(value(*pair) for pair in values)
            if not bounded and not np.any((network.source == unit) & (network.delay > 0)):
                written_out[unit] = [factor for pair in values for factor in factors(*pair)]
                continue
        elif kind >= Kind.PRODUCT:
            text = ("*" if kind == Kind.PRODUCT else ", ").join(scaled(*pair) for pair in values)
            text = total([(scale[unit], f"{FUNCTIONS.get(kind, '')}({text})")], offset[unit])
        else:
            outer = kind not in FUNCTIONS
            weights = network.weight[links] / scale[network.source[links]] * (scale[unit] if outer else 1)
            terms = [
                (w, value(*pair)) for w, pair in zip(weights, values, strict=True) if pair[0] != network.input_count
            ]
            constant = weights @ ((network.source[links] == network.input_count) - offset[network.source[links]])
            text = total(terms, constant + outer * offset[unit])
            if not outer:
                text = total([(scale[unit], f"{FUNCTIONS[kind]}({text})")], offset[unit])
        if bounded:
            low, high = np.array([network.low[unit], network.high[unit]]) * scale[unit] + offset[unit]
            text = f"clip({text}, {number(low)}, {number(high)})"
        if kind > Kind.CONSTANT or (bounded and unit in network.source):
            lines.append(f"{network.value_name(unit, 0)} = {text}")
    if model.labels:
        logits = ", ".join(network.value_name(unit, 0) for unit in network.outputs)
        lines.append(f"probabilities[k] = softmax({logits})")
    return lines


def _unit_scaling(model: "Model") -> tuple[Floats, Floats]:
    """Each unit's printed value is offset + scale · its value in the network."""
    network = model.network
    offset, scale = np.zeros(len(network.kinds)), np.ones(len(network.kinds))
    offset[: network.input_count], scale[: network.input_count] = model.input_scaling.offset, model.input_scaling.scale
    if not model.labels:
        offset[network.outputs], scale[network.outputs] = model.output_scaling.offset, model.output_scaling.scale
    return offset, scale
