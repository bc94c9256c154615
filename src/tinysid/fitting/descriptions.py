"""A network's family and size, in words."""

from collections import Counter

import numpy as np

from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.wording import counted


def described(network: Network, family: str = "recurrent net") -> str:
    """Counts the terms of a net whose read-out alone is trained, and otherwise its states and nonlinear units."""
    bends = Counter(Kind(kind).name.lower() for kind in network.kinds if kind > Kind.INTEGRATOR)
    if family == "recurrent net" and not bends:
        family = "linear model"
    if np.isin(network.target[network.trainable], network.outputs).all():
        return f"{family} with {counted(len(network.trainable), 'term')}"
    states = int(np.sum(network.kinds[network.plan.slots[: network.plan.dynamic, 0]] == Kind.LINEAR))
    parts = [counted(states, "state")] if family in ("recurrent net", "linear model") else []
    parts += [counted(count, f"{kind} unit") for kind, count in bends.items()]
    return f"{family} with {' and '.join(parts) or 'linear units'}"


def redescribed(description: str, network: Network) -> str:
    """A description's family and trainer, with the size of what pruning has left."""
    rest, comma, trainer = description.partition(", by ")
    return described(network, rest.partition(" with ")[0]) + comma + trainer
