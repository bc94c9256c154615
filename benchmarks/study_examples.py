"""The small net of the original study of BORN against the genetic algorithm, and plants to try pruners on."""

from collections.abc import Sequence

import numpy as np

from tinysid.data.plants import random_steps
from tinysid.data.record import Record
from tinysid.network.families import werbos
from tinysid.network.network import Network


def matrix_net(
    inputs: Sequence[str], outputs: Sequence[str], hidden: int, rng: np.random.Generator, taps: int = 1
) -> Network:
    """The net of an N×N matrix: a unit reads earlier units at once, and itself and later ones a step late."""
    full = werbos(inputs, outputs, hidden, rng, max(taps - 1, 1))
    computed = full.source > full.input_count
    return full.keeping(np.where(computed, full.delay == (full.source >= full.target), full.delay < taps))


def cubic_plant(rows: int = 500, amplitude: float = 1.0, frequency: float = 1.0, phase: float = 0.0) -> Record:
    """y(k+1) = y(k) / (1 + y(k)²) + u(k)³, with u = sin(2πk/25) + sin(2πk/10); `phase` shifts the second sine."""
    angles = 2 * np.pi * frequency * np.arange(rows)
    u, y = amplitude * (np.sin(angles / 25) + np.sin(angles / 10 + phase)), np.zeros(rows + 1)
    for k in range(rows):
        y[k + 1] = y[k] / (1 + y[k] ** 2) + u[k] ** 3
    return Record(u, y[1:])


def decoyed_plant(rows: int = 1000, seed: int = 0, decoys: int = 4) -> Record:
    """A sparse plant of u1 and u2, read with noise. The other inputs do nothing, though the first is like u1."""
    rng = np.random.default_rng(seed)
    u, y = np.column_stack([random_steps(rows, rng, 5) for _ in range(2 + decoys)]), np.zeros(rows)
    u[:, 2] += u[:, 0]
    for k in range(1, rows):
        y[k] = 0.6 * y[k - 1] + 0.8 * np.tanh(2 * u[k - 1, 0] - 0.5 * y[k - 1]) + 0.4 * u[k, 1]
    return Record(u, y + 0.05 * rng.standard_normal(rows))
