"""Ready-made topologies."""

from collections.abc import Sequence

import numpy as np

from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.network.network import Network


def werbos(
    inputs: Sequence[str], outputs: Sequence[str], hidden: int, rng: np.random.Generator, delays: int = 1
) -> Network:
    """Werbos's fully connected net: each unit reads every earlier unit, and every unit through each delay."""
    builder = Builder(inputs, outputs)
    units = [builder.unit(f"h{index + 1}", Kind.TANH) for index in range(hidden)]
    units += [builder.unit(name, signal=True) for name in outputs]
    for target in units:
        values = [(source, 0) for source in range(target)]
        values += [(source, delay) for source in builder.inputs + units for delay in range(1, delays + 1)]
        builder.connect(values, target, rng.normal(0, 0.5 / np.sqrt(len(values)), len(values)))
    return builder.build(units[hidden:])


def ensemble(members: Sequence[Network], outputs: Sequence[str]) -> Network:
    """Networks side by side, with the mean of their outputs."""
    builder = Builder(members[0].names[: members[0].input_count], outputs)
    places = [builder.include(member, f"m{index + 1}_") for index, member in enumerate(members)]
    units = [builder.unit(name, signal=True) for name in outputs]
    for member, place in zip(members, places, strict=True):
        for source, target in zip(member.outputs, units, strict=True):
            builder.link(place[source], target, weight=1 / len(members), frozen=True)
    return builder.build(units)
