"""A network's structure as the tables that the kernels read. Topology is data, so a new net never recompiles."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinysid.arrays import Floats
from tinysid.network.graph import spread
from tinysid.network.kinds import Kind

if TYPE_CHECKING:
    from tinysid.network.network import Network

BLOCK = 64  # samples evaluated together; a block of a small net stays in the first-level cache
EARLY, LOOP, LATE = range(3)

Table = NDArray[Any]


def _table(**columns: Any) -> Table:
    """Indices are unsigned, which spares Numba a test for negative ones at every use."""
    columns = {name: np.asarray(column) for name, column in columns.items()}
    floats = ("low", "high")
    table = np.empty(max(map(np.size, columns.values())), [(n, "f8" if n in floats else "u8") for n in columns])
    for name, column in columns.items():
        table[name] = column
    return table


class Plan:
    """Where every value lives in a flat buffer, and in what order units are evaluated.

    Each unit has a row in the buffer: its past values, then `block` present ones, so that a delay is only an offset.
    Units before and after the feedback loops (EARLY, LATE) are evaluated a block at a time, which vectorises;
    those in a LOOP go sample by sample.

    `slots` lists the state as (unit, lag). The first `dynamic` slots belong to computed units; then come past inputs.
    """

    def __init__(self, network: "Network", block: int = BLOCK) -> None:
        source, target, delay = network.source, network.target, network.delay
        count, inputs = len(network.kinds), network.input_count
        self.network, self.block = network, block

        self.depth = np.zeros(count, dtype=np.int64)
        np.maximum.at(self.depth, source, delay)
        delayed = np.concatenate([np.arange(inputs, count), np.arange(inputs)])
        slot_unit = np.repeat(delayed, self.depth[delayed])
        first_slot = np.empty(count, dtype=np.int64)
        first_slot[delayed] = np.cumsum(self.depth[delayed]) - self.depth[delayed]
        self.slots = np.column_stack([slot_unit, np.arange(len(slot_unit)) - first_slot[slot_unit] + 1])
        self.dynamic = int(self.depth[inputs:].sum())

        # The odd row length keeps rows from sharing cache sets.
        self.at = np.cumsum(self.depth + block + 1) - block - 1
        half = int(self.at[-1]) + block + 1
        self.buffer_size = 2 * half

        back = source >= target
        downstream = spread(target[back], source, target, count)
        upstream = spread(source[back], target, source, count)
        phase = np.where(downstream, np.where(upstream, LOOP, LATE), EARLY)
        edges = np.searchsorted(target, np.arange(count + 1))
        # A loop unit's leading links from outside the loop are summed a block at a time.
        looped = np.append(np.flatnonzero(phase[source] == LOOP), len(source))
        split = np.where(phase == LOOP, np.minimum(looped[np.searchsorted(looped, edges[:-1])], edges[1:]), edges[1:])
        units = _table(
            index=np.arange(count),
            kind=network.kinds,
            phase=phase,
            at=self.at,
            sum_at=self.at + half,
            first=edges[:-1],
            split=split,
            stop=edges[1:],
            low=network.low,
            high=network.high,
        )
        self.units = units[np.argsort(phase, kind="stable")]
        # A link's `row` is its source's place in a table of derivatives: units first, then dynamic slots.
        self.link_rows = np.where((delay > 0) & (source > inputs), count + first_slot[source] + delay - 1, source)
        self.links = _table(at=self.at[source] - delay, row=self.link_rows)
        self.slot_at = (self.at[slot_unit] - self.slots[:, 1]).astype(np.uint64)
        self.output_at = self.at[network.outputs].astype(np.uint64)

    @property
    def dynamic_slots(self) -> list[list[int]]:
        return self.slots[: self.dynamic].tolist()

    def arguments(self, weight: Floats) -> tuple[Table, Table, Table, Floats, Floats]:
        """The leading arguments of every kernel: units, links, slot_at, weights and a fresh buffer."""
        return self.units, self.links, self.slot_at, weight, np.empty(self.buffer_size)

    @cached_property
    def derivatives(self) -> "DerivativePlan":
        return DerivativePlan(self)


class DerivativePlan:
    """Which derivatives of one step are not zero by structure.

    `targets` are the units whose derivatives are carried: those with delayed links, and the outputs.
    `reach[r, row]` says whether target r depends on a unit or dynamic slot within one step.
    """

    def __init__(self, plan: Plan) -> None:
        network = plan.network
        count, rows = len(network.kinds), len(network.kinds) + plan.dynamic
        self.block = plan.block
        carried = np.flatnonzero((plan.depth > 0) & (network.kinds > Kind.CONSTANT))
        targets = np.union1d(carried, network.outputs)
        column_target = network.target[network.trainable]
        seeds = np.concatenate([targets, column_target, np.arange(count, rows)])
        varies = spread(seeds, plan.link_rows, network.target, rows)
        self.reach = np.array(
            [spread(np.array([unit]), network.target, plan.link_rows, rows) & varies for unit in targets]
        )
        self.targets = targets.astype(np.uint64)
        self.output_targets = np.searchsorted(targets, network.outputs).astype(np.uint64)

        slot_unit, lag = plan.slots[: plan.dynamic].T
        self.slots = _table(target=np.searchsorted(targets, slot_unit), lag=lag)
        reader, slot = np.nonzero(self.reach[:, count:])
        self.reads = _table(row=count + slot, target=self.slots["target"][slot], lag=lag[slot])
        self.read_edges = np.searchsorted(reader, np.arange(len(targets) + 1)).astype(np.uint64)

        edges = np.searchsorted(column_target, np.arange(count + 1))
        reader, unit = np.nonzero(self.reach[:, :count] & (np.diff(edges) > 0))
        self.spans = _table(target=reader, unit=unit, first=edges[unit], stop=edges[unit + 1])
        self.column_at = plan.links["at"][network.trainable]

    def arguments(self, samples: int | None = None) -> tuple[Table, Table, Floats]:
        """The arguments of `linearize` that follow the plan's: targets, reach and a fresh table of derivatives."""
        return self.targets, self.reach, np.zeros((*self.reach.shape, samples or self.block + 1))
