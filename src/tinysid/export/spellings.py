"""How each kind of unit is written in every export. A new kind is one new row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tinysid.network.kinds import Kind


@dataclass(frozen=True)
class Spelling:
    """A unit combines its links into `net`, and applies a function to that. The defaults apply none.

    In C, `{name}` is the export's name, `{f}` the suffix of libm's functions, and `slope` is d value / d net.
    """

    combine: Literal["sum", "product", "median"] = "sum"
    c: str = "{net}"
    slope: str | None = None
    onnx: str | None = None
    casadi: Callable[[Any], Any] = lambda net: net
    operations: int = 0


SPELLINGS = {
    Kind.LINEAR: Spelling(),
    Kind.INTEGRATOR: Spelling(),
    Kind.TANH: Spelling("sum", "{name}_tanh({net})", "1 - {value} * {value}", "Tanh", lambda net: net.tanh(), 22),
    Kind.LOGISTIC: Spelling(
        "sum",
        "{name}_logistic({net})",
        "{value} * (1 - {value})",
        "Sigmoid",
        lambda net: ((net / 2).tanh() + 1) / 2,
        25,
    ),
    Kind.SINE: Spelling("sum", "sin{f}({net})", "cos{f}({net})", "Sin", lambda net: net.sin(), 22),
    Kind.ABS: Spelling("sum", "fabs{f}({net})", "{net} < 0 ? -1 : 1", "Abs", lambda net: net.fabs(), 1),
    Kind.PRODUCT: Spelling("product"),
    Kind.MEDIAN: Spelling("median"),
}
