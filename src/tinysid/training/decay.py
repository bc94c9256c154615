"""The prior that least squares trains under: small weights, and a linear core that stays stable."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.compiling import inline, kernel
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.training.objective import Normal

LINEAR_SHARE = 0.1
LONGEST_MEMORY = 10_000


class Decay:
    """Σ precision · w² + strength · (m / memory)², where m = Σ_k ‖Aᵏ‖² is about the steps that the core A remembers.

    In a dynamic net, links between linear units cost less, so decay pulls towards the linear model. The second term
    is infinite for an unstable core; it is left out if the core is unstable already, or with no `memory`.
    If `anchored`, weights are pulled towards the network's own, and not towards zero.
    """

    def __init__(
        self, network: Network, strength: float, memory: float | None = LONGEST_MEMORY, *, anchored: bool = False
    ) -> None:
        bends, links = network.kinds > Kind.INTEGRATOR, network.trainable
        self.centre = network.weight[links] * anchored
        source, target = network.source[links], network.target[links]
        inner = network.kinds == Kind.LINEAR
        inner[network.outputs] = False
        if network.delay.any():
            pace = _pace(network, bends, inner)[target]
            self.precision = strength * np.where(bends[source] | bends[target], pace**-2, LINEAR_SHARE)
        else:  # ridge, as a table's direct solution has it
            intercept = (source == network.input_count) & np.isin(target, network.outputs)
            self.precision = np.where(intercept, min(strength, 0.1), strength)

        self.core = np.flatnonzero(inner[source] & inner[target] & (network.delay[links] == 1) & bool(memory))
        states, self.cells = np.unique([target[self.core], source[self.core]], return_inverse=True)
        self.scratch, self.memory = np.empty((5, len(states), len(states))), (memory or 1.0) / max(strength, 1) ** 0.5
        self.slope = np.empty(len(self.core))
        if len(self.core) and not np.isfinite(self._remembered(network.weight[links])):
            self.core = self.core[:0]

    def weights(self, parameters: Floats) -> Floats:
        return parameters

    def cost(self, parameters: Floats) -> float:
        return float(self.precision @ np.square(parameters - self.centre)) + self._remembered(parameters) ** 2

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        hessian, gradient = normal.ww.copy(), normal.w - self.precision * (parameters - self.centre)
        hessian.flat[:: len(hessian) + 1] += self.precision
        if 0 < (remembered := self._remembered(parameters)) < np.inf:
            slope = self.slope / self.memory
            gradient[self.core] -= remembered * slope
            hessian[self.core[:, None], self.core] += 3 * slope[:, None] * slope  # 3, since m grows as 1 / (1 − pole)
        return replace(normal, ww=hessian, w=gradient)

    def _remembered(self, parameters: Floats) -> float:
        if not len(self.core):
            return 0.0
        return _memory(parameters[self.core], self.cells.reshape(2, -1), self.scratch, self.slope) / self.memory


def _pace(network: Network, bends: Bools, inner: Bools) -> Floats:
    """Roughly how far each state moves in a step. A slow state adds up what it is fed, so small weights count."""
    own = (network.source == network.target) & (network.delay == 1)
    linear = ~bends[network.source] & (network.source != network.input_count)
    pace = np.sqrt(np.bincount(network.target, linear * (network.weight - own) ** 2, len(bends)))
    return np.where((np.bincount(network.target[own], minlength=len(bends)) > 0) & inner, pace.clip(0.01, 1), 1.0)


@inline
def _multiply(left: Floats, right: Floats, out: Floats, keep: float, flip_left: int, flip_right: int) -> None:
    """out = keep · out + left · right, with either factor transposed."""
    for i in range(len(out)):
        for j in range(len(out)):
            total = out[i, j] if keep else 0.0
            for k in range(len(out)):
                total += (left[k, i] if flip_left else left[i, k]) * (right[j, k] if flip_right else right[k, j])
            out[i, j] = total


@kernel
def _memory(values: Floats, cells: Floats, scratch: Floats, slope: Floats) -> float:
    """m = trace G, with G = I + A G Aᵀ summed by doubling; `slope` becomes ∂m/∂A = 2 L A G, with L = I + Aᵀ L A."""
    power, gramian, dual, work, spare = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    size, yes, no = len(power), np.int64(1), np.int64(0)
    for i in range(size):
        for j in range(size):
            power[i, j], gramian[i, j], dual[i, j] = 0.0, i == j, i == j
    for link in range(len(values)):
        power[cells[0, link], cells[1, link]] = values[link]
    for _ in range(26):
        _multiply(power, gramian, work, 0.0, no, no)
        _multiply(work, power, gramian, 1.0, no, yes)
        _multiply(power, dual, work, 0.0, yes, no)
        _multiply(work, power, dual, 1.0, no, no)
        _multiply(power, power, spare, 0.0, no, no)
        power, spare, left = spare, power, 0.0
        for value in power.flat:
            left += value * value
        if not 1e-16 < left < 1e30:
            break
    if not left <= 1e-16:
        return np.inf
    total = 0.0
    for i in range(size):
        total += gramian[i, i]
        for j in range(size):
            power[i, j] = 0.0
    for link in range(len(values)):
        power[cells[0, link], cells[1, link]] = values[link]
    _multiply(dual, power, work, 0.0, no, no)
    _multiply(work, gramian, spare, 0.0, no, no)
    for link in range(len(values)):
        slope[link] = 2 * spare[cells[0, link], cells[1, link]]
    return total
