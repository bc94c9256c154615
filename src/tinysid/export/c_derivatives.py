"""The straight-line C that takes ordered derivatives back through the last step."""

from collections.abc import Iterator

import numpy as np

from tinysid.export.c_layout import Layout
from tinysid.export.c_step import median_terms
from tinysid.export.walk import Link, Unit
from tinysid.network.graph import reached


class Derivatives:
    """The array `d` has an entry for each dynamic slot, and then one for each unit that is, or follows, a `source`.

    Seeded with a 1 for some unit's value, it ends with that value's derivatives by the slots and the net inputs.
    """

    def __init__(self, c: Layout, sources: list[int]) -> None:
        network, plan = c.network, c.network.plan
        self.c, count = c, len(network.kinds)
        slots = list(range(count, count + plan.dynamic))
        seeds = np.array([*slots, *sources, *network.outputs, *plan.slots[: plan.dynamic, 0]], dtype=np.int64)
        varies = reached(seeds, plan.link_rows, network.target, count + plan.dynamic)
        self.units = [unit for unit in c.units if varies[unit.index]]
        self.place = {row: place for place, row in enumerate(slots + [unit.index for unit in self.units])}

    def seeds(self) -> list[int]:
        """The entry to seed for each output, and then for each slot of the new state."""
        slots = enumerate(self.c.network.plan.dynamic_slots)
        outputs = [self.place[unit] for unit in self.c.network.outputs.tolist()]
        return outputs + [self.place[unit] if lag == 1 else slot - 1 for slot, (unit, lag) in slots]

    def lines(self) -> Iterator[str]:
        c, rows = self.c, self.c.network.plan.link_rows.tolist()
        for unit in reversed(self.units):
            own = f"d[{self.place[unit.index]}]"
            if slope := unit.spelling.slope:
                if "{net}" in slope:
                    c.kept_nets.add(unit.index)
                value = c.keep(unit.index) if "{value}" in slope else ""
                yield f"{own} *= {slope.format(f=c.suffix, net=c.net(unit.index), value=value)};"
            if bounds := c.bounds(unit.index):
                yield f"if (!{c.name}_within({c.keep(unit.index)}, {bounds})) {own} = 0;"
            links = [link for link in unit.links if rows[link.number] in self.place]
            if links and unit.spelling.combine == "median":
                yield median_terms(c, unit, [c.keep(link.source, link.delay) for link in unit.links])
            for link in links:
                yield f"d[{self.place[rows[link.number]]}] += {' * '.join([*self._factors(unit, link), own])};"

    def _factors(self, unit: Unit, link: Link) -> list[str]:
        c = self.c
        if unit.spelling.combine == "sum":
            return [c.weight(link.number)]
        if unit.spelling.combine == "product":
            return [c.keep(other.source, other.delay) for other in unit.links if other != link]
        return [f"{c.name}_share(of_{c.stems[unit.index]}, {len(unit.links)}, {unit.links.index(link)})"]
