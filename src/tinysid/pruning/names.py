"""Finding links by the names that users give them."""

import re

import numpy as np

from tinysid.arrays import Bools
from tinysid.network.network import Network


def named_links(network: Network, pattern: str) -> Bools:
    """The links that match `SOURCE -> TARGET`, or all those from `SOURCE`.

    A source with no [k-1] means every delay, and `*` stands for any text.
    """
    source, _, target = "".join(pattern.split()).partition("->")

    def matches(text: str, names: list[str]) -> Bools:
        wanted = re.compile(re.escape(text or "*").replace(r"\*", ".*"))
        return np.array([bool(wanted.fullmatch("".join(name.split()))) for name in names], dtype=bool)

    values = [network.value_name(unit, delay) for unit, delay in zip(network.source, network.delay, strict=True)]
    units = list(network.names)
    return (matches(source, values) | matches(source, units)[network.source]) & matches(target, units)[network.target]
