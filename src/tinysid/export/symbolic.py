"""One step of a model as a CasADi function, for optimal control."""

import operator
from collections.abc import Sequence
from typing import Any

from tinysid.errors import import_extra
from tinysid.export.spellings import Spelling
from tinysid.export.walk import Algebra, state_order
from tinysid.model.model import Model


class _Symbols(Algebra):
    def __init__(self) -> None:
        self.casadi = import_extra("casadi", "control")

    def total(self, values: Sequence[Any], weights: Sequence[float], constant: float) -> Any:
        return sum(map(operator.mul, weights, values), self.casadi.SX(float(constant)))

    def multiply(self, left: Any, right: Any) -> Any:
        return left * right

    def least(self, left: Any, right: Any) -> Any:
        return self.casadi.fmin(left, right)

    def most(self, left: Any, right: Any) -> Any:
        return self.casadi.fmax(left, right)

    def apply(self, spelling: Spelling, net: Any) -> Any:
        return spelling.casadi(net)


def to_casadi(model: Model) -> Any:
    """The function `(state, u) -> (next_state, y)`, with u and y in the log's units.

    `state` is the `values` of a state from `Model.initial_state`, `simulate` or `correct`.
    """
    symbols, network = _Symbols(), model.network
    casadi = symbols.casadi
    state, u = casadi.SX.sym("state", len(network.plan.slots)), casadi.SX.sym("u", network.input_count)
    scaled = [(u[k] - signal.offset) / signal.scale for k, signal in enumerate(model.inputs)]
    outputs, entering = symbols.step(network, scaled.__getitem__, state.__getitem__)
    y = casadi.vertcat(*outputs)
    if model.labels:
        odds = casadi.exp(y - casadi.mmax(y))
        y = odds / casadi.sum1(odds)
    else:
        y = y * casadi.DM(model.output_scaling.scale) + casadi.DM(model.output_scaling.offset)
    pool = entering + state.nonzeros()
    following = casadi.vertcat(casadi.SX(0, 1), *(pool[place] for place in state_order(network)))
    return casadi.Function("step", [state, u], [following, y], ["state", "u"], ["next_state", "y"])
