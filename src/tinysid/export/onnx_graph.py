"""One step of a model as an ONNX graph with explicit state, and its start as another."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinysid.errors import import_extra
from tinysid.export.rounding import split
from tinysid.export.spellings import Spelling
from tinysid.export.walk import Algebra, state_order
from tinysid.model.model import Model
from tinysid.network.kinds import Kind

OPSET, IR_VERSION = 17, 8
TYPES: dict[str, np.dtype[Any]] = {"float": np.dtype(np.float32), "double": np.dtype(np.float64)}


class _Graph(Algebra):
    """Tensors are known by name. Every value of the network has the shape (batch, 1)."""

    def __init__(self, model: Model, outer: str, inner: str, prefix: str = "t") -> None:
        self.onnx, self.model, self.outer, self.inner = import_extra("onnx", "onnx"), model, outer, inner
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names = (f"{prefix}{index}" for index in itertools.count())
        self.slots = len(model.network.plan.slots)
        batch = self.node("Shape", "u", end=1)
        self.column = self.node("Concat", batch, self.constant([1], np.int64), axis=0)

    def node(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output or next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values: Any, kind: Any = None) -> str:
        array = np.array(values, dtype=kind or TYPES[self.inner])
        self.constants.append(self.onnx.numpy_helper.from_array(array, next(self.names)))
        return self.constants[-1].name

    def columns(self, tensor: str, places: Sequence[int], output: str | None = None) -> str:
        return self.node("Gather", tensor, self.constant(places, np.int64), axis=1, output=output)

    def repeated(self, row: Any) -> str:
        return self.node("Expand", self.constant(np.reshape(row, (1, -1))), self.column)

    def total(self, values: Sequence[str], weights: Sequence[float], constant: float) -> str:
        if not values:
            return self.repeated(constant)
        total = self.node("MatMul", self.node("Concat", *values, axis=1), self.constant(np.reshape(weights, (-1, 1))))
        return self.node("Add", total, self.constant(constant)) if constant else total

    def multiply(self, left: str, right: str) -> str:
        return self.node("Mul", left, right)

    def least(self, left: str, right: str) -> str:
        return self.node("Min", left, right)

    def most(self, left: str, right: str) -> str:
        return self.node("Max", left, right)

    def apply(self, spelling: Spelling, net: str) -> str:
        return self.node(spelling.onnx, net) if spelling.onnx else net

    def scaled_inputs(self) -> str:
        scaling, u = self.model.input_scaling, self.node("Cast", "u", to=self.element(self.inner))
        for part in self.offsets(scaling.offset):
            u = self.node("Sub", u, part)
        return self.node("Div", u, self.constant(scaling.scale))

    def offsets(self, offset: Any) -> list[str]:
        """In float an offset comes in two parts, since rounding it would bias the signal."""
        parts = np.reshape([split(value, self.inner) for value in offset], (-1, 2)).T
        return [self.constant(part) for part in parts if part.any()]

    def advance(self, state: str) -> tuple[str, str]:
        """The scaled outputs, and the next state."""
        u, network = self.scaled_inputs(), self.model.network
        outputs, entering = self.step(network, lambda k: self.columns(u, [k]), lambda k: self.columns(state, [k]))
        if entering:
            state = self.columns(self.node("Concat", *entering, state, axis=1), state_order(network))
        return self.node("Concat", *outputs, axis=1), state

    def element(self, precision: str) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(TYPES[precision])

    def port(self, name: str) -> Any:
        network = self.model.network
        widths = {"u": network.input_count, "y": len(network.outputs)}
        element = self.element(self.outer if name in widths else self.inner)
        return self.onnx.helper.make_tensor_value_info(name, element, ["batch", widths.get(name, self.slots)])

    def graph(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        """Without the nodes and constants that no output needs, which a runtime would warn of."""
        needed, nodes = {port.name for port in outputs}, []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self.constants if constant.name in needed]
        return self.onnx.helper.make_graph(nodes[::-1], name, inputs, outputs, constants)

    def file(self, name: str, inputs: list[str], outputs: list[str]) -> bytes:
        helper, model = self.onnx.helper, self.model
        graph = self.graph(name, [*map(self.port, inputs)], [*map(self.port, outputs)])
        versions = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
        result = helper.make_model(graph, producer_name="tinysid", **versions)
        facts: dict[str, Any] = {"sample_time": model.sample_time, "labels": model.labels}
        for role, signals in ("inputs", model.inputs), ("outputs", model.outputs):
            facts[role] = [signal.model_dump(include={"name", "unit", "low", "high"}) for signal in signals]
        helper.set_model_props(result, {key: json.dumps(value) for key, value in facts.items()})
        return result.SerializeToString()


def onnx_files(model: Model, name: str, precision: str, inner: str) -> dict[str, bytes]:
    """`precision` is that of u and y; `inner` is that of the state and the arithmetic."""
    graph = _Graph(model, precision, inner)
    y, following = graph.advance("state")
    if model.labels:
        y = graph.node("Softmax", y, axis=1)
    else:
        y = graph.node("Mul", y, graph.constant(model.output_scaling.scale))
        for part in reversed(graph.offsets(model.output_scaling.offset)):
            y = graph.node("Add", y, part)
    graph.node("Cast", y, to=graph.element(precision), output="y")
    if not graph.slots:
        return {f"{name}.onnx": graph.file(name, ["u"], ["y"])}
    graph.node("Identity", following, output="next_state")
    step = graph.file(name, ["u", "state"], ["y", "next_state"])
    return {f"{name}.onnx": step, f"{name}_init.onnx": _start(model, f"{name}_init", precision, inner)}


def _start(model: Model, name: str, precision: str, inner: str) -> bytes:
    """The start rule, as a graph from the first input to the state."""
    network, graph, body = model.network, _Graph(model, precision, inner), _Graph(model, precision, inner, "b")
    units, dynamic = network.plan.slots[:, 0], network.plan.dynamic
    parts = [graph.repeated(model.start.state)] * bool(dynamic)
    if len(delayed := units[dynamic:].tolist()):
        past = graph.most(graph.columns(graph.scaled_inputs(), delayed), graph.constant(network.low[delayed]))
        parts.append(graph.least(past, graph.constant(network.high[delayed])))

    held = body.constant(network.kinds[units] == Kind.INTEGRATOR, bool)
    body.node("Where", held, "before", body.advance("before")[1], output="after")
    body.node("Identity", "going", output="still_going")
    scalar, types = body.onnx.helper.make_tensor_value_info, body.onnx.TensorProto
    inputs = [scalar("count", types.INT64, []), scalar("going", types.BOOL, []), body.port("before")]
    settle = body.graph("settle", inputs, [scalar("still_going", types.BOOL, []), body.port("after")])
    limits = graph.constant(model.start.steps, np.int64), graph.constant(True, bool)
    graph.node("Loop", *limits, graph.node("Concat", *parts, axis=1), body=settle, output="state")
    return graph.file(name, ["u"], ["state"])
