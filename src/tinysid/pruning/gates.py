"""KrishnaKumar's gates: each weight is multiplied by one, which training may close.

w = W · g(C),   g(C) = 1 / (1 + exp(−αC))
∂E/∂W = G · g,   ∂E/∂C = G · W · α · g (1 − g),   where G = ∂E/∂w
"""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.training.decay import Decay
from tinysid.training.objective import Normal

ALPHA = 10.0


class Gates:
    """The parameters are W for each trainable link, and then C for each of those that are `gated`."""

    def __init__(self, gated: Bools) -> None:
        self.count, self.gated = len(gated), np.flatnonzero(gated)

    def openings(self, parameters: Floats) -> Floats:
        """g for each trainable link; 1 where there is no gate."""
        openings = np.ones(self.count)
        openings[self.gated] = 0.5 + 0.5 * np.tanh(0.5 * ALPHA * parameters[self.count :])
        return openings

    def weights(self, parameters: Floats) -> Floats:
        return parameters[: self.count] * self.openings(parameters)

    def slopes(self, parameters: Floats) -> Floats:
        """For each parameter, the derivative by it of the weight that it is part of."""
        g = self.openings(parameters)
        return np.append(g, (parameters[: self.count] * ALPHA * g * (1 - g))[self.gated])

    @property
    def owners(self) -> Ints:
        """For each parameter, the weight that it is part of."""
        return np.append(np.arange(self.count), self.gated)

    def gradient(self, parameters: Floats, by_weight: Floats) -> Floats:
        return self.slopes(parameters) * by_weight[self.owners]


class PricedGates(Gates):
    """Gates with the penalty λ (Σ g + Σ (W / 4s)²), without which they do not separate, on top of the usual decay.

    A weight of size s is in balance at g = ½.
    """

    def __init__(self, gated: Bools, price: float, sizes: Floats, decay: Decay) -> None:
        super().__init__(gated)
        self.price, self.decay = price, decay
        self.precision = gated * price / (4 * sizes) ** 2

    def cost(self, parameters: Floats) -> float:
        own = self.price * self.openings(parameters)[self.gated].sum() + self.precision @ parameters[: self.count] ** 2
        return float(own) + self.decay.cost(self.weights(parameters))

    def pull_back(self, parameters: Floats, normal: Normal) -> Normal:
        """Each λg counts as the square of a residual √(λg)."""
        normal = self.decay.pull_back(self.weights(parameters), normal)
        owners, slopes, g = self.owners, self.slopes(parameters), self.openings(parameters)[self.gated]
        pull = np.append(self.precision * parameters[: self.count], self.price * ALPHA * g * (1 - g) / 2)
        curvature = np.append(self.precision, self.price * g * (ALPHA * (1 - g) / 2) ** 2)
        return replace(
            normal,
            ww=normal.ww[np.ix_(owners, owners)] * np.outer(slopes, slopes) + np.diag(curvature),
            w=self.gradient(parameters, normal.w) - pull,
            xw=normal.xw[..., owners] * slopes,
        )
