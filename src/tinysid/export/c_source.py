"""A model as one C header and one C source, and what that code costs."""

from dataclasses import dataclass
from typing import Any

from tinysid.export import c_step
from tinysid.export.c_filter import MOST_SLOTS, Filter
from tinysid.export.c_layout import Layout
from tinysid.export.rendering import render
from tinysid.export.self_test import SelfTest
from tinysid.model.model import Model


@dataclass(frozen=True)
class Cost:
    """Arithmetic operations and comparisons in a step, and bytes. `stack_bytes` is the work area of a correction."""

    operations: int
    constant_bytes: int
    state_bytes: int
    stack_bytes: int

    def __str__(self) -> str:
        text = f"{self.operations:,} operations a step, {self.constant_bytes:,} bytes of constants, "
        text += f"{self.state_bytes:,} bytes of state"
        return text + f", {self.stack_bytes:,} bytes of stack for a measurement" * bool(self.stack_bytes)


class Source:
    def __init__(
        self, model: Model, name: str, precision: str, *, adaptive: bool = False, correct: bool = True
    ) -> None:
        self.c = c = Layout(model, name, precision, [])
        self.correct = correct
        self.learner = None
        self.filter = Filter(c) if correct and model.network.plan.dynamic and not model.labels else None
        self.lines = {
            "shifts": list(c_step.shift_lines(c)),
            "inputs": list(c_step.input_lines(c)),
            "units": list(c_step.unit_lines(c)),
            "results": list(c_step.output_lines(c)),
            "start": [*c_step.fill_lines(c), *c_step.start_lines(c)],
            "hold": list(c_step.start_lines(c, integrators_only=True)),
        }
        self.members = c_step.members(c)
        if self.filter:
            self.members += [(f"{name}_real", "factors", len(self.filter.prior)), ("int_least32_t", "fresh", 0)]
        self.members = sorted(self.members, key=lambda member: member[0] == "int_least32_t")
        self.members = self.members or [(f"{name}_real", "unused", 0)]

    @property
    def cost(self) -> Cost:
        size = 4 if self.c.precision == "float" else 8
        state = sum((4 if kind == "int_least32_t" else size) * (length or 1) for kind, _, length in self.members)
        stack = self.filter.stack_values if self.filter else 0
        return Cost(c_step.operations(self.c), size * len(self.c.constants), -(-state // size) * size, size * stack)

    def context(self) -> dict[str, Any]:
        """What the templates read."""
        c, name = self.c, self.c.name
        parts = [*self.lines.values(), *([self.filter.derive, self.filter.updates] if self.filter else [])]
        code = "".join(line for part in parts for line in part)
        return self.lines | {
            **{key: getattr(self, key) for key in ("c", "correct", "filter", "learner", "members")},
            "model": c.model,
            "name": name,
            "NAME": name.upper(),
            "real": f"{name}_real",
            "f": c.suffix,
            "outputs": len(c.network.outputs),
            "uses": lambda *helpers: any(f"{name}_{helper}(" in code for helper in helpers),
        }

    def files(self) -> dict[str, str]:
        context = self.context() | {"test": SelfTest(self.c, corrects=bool(self.filter))}
        return {f"{self.c.name}.{ending}": render(f"model.{ending}", **context) for ending in "hc"}


def cost(model: Model, precision: str = "double") -> Cost:
    """What the model costs in C, with its correction if that can be exported."""
    return Source(model, "plant", precision, correct=model.network.plan.dynamic <= MOST_SLOTS).cost
