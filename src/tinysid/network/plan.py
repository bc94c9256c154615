"""A network's structure as the tables that the kernels read. Topology is data, so a new net never recompiles."""

from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinysid.arrays import Bools, Floats, Ints
from tinysid.jit.packs import STRIP, WIDTH, aligned, whole
from tinysid.network.graph import reached
from tinysid.network.kinds import Kind

if TYPE_CHECKING:
    from tinysid.network.network import Network

BLOCK = 64  # samples evaluated together; a block of a small net stays in the first-level cache
FEW_LINKS = 4  # from outside a loop; so few cost nothing inside it, where the processor mostly waits
EARLY, LOOP, LATE = range(3)

Table = NDArray[Any]
Arguments = tuple[Table, Table, Table, Floats, Floats, Table, Table]


def _record(indices: str, floats: str = "", packed: str = "") -> np.dtype[Any]:
    """Indices are unsigned, which spares Numba a test for negative ones at every use. `packed` fields have lanes."""
    kinds = dict.fromkeys(indices.split(), "u8") | dict.fromkeys(floats.split(), "f8")
    return np.dtype([(name, kind, (WIDTH,) * (name in packed.split())) for name, kind in kinds.items()])


_UNIT = _record("index kind phase at sum_at first split stop", "low high")
_LINK = _record("at row")
_GROUP = _record("kind unit shared first stop start_at at sum_at", "low high", packed="start_at at sum_at low high")
_TERM = _record("at link", packed="at link")
_REACH = _record("first stop")
_SLOT = _record("target lag")
_PIECE = _record("at stop", packed="at")


def _table(record: np.dtype[Any], **columns: Any) -> Table:
    table = np.empty(len(next(iter(columns.values()))), record)
    for name, column in columns.items():
        table[name] = column
    return table


class Plan:
    """Where every value lives in a flat buffer, and in what order units are evaluated.

    Each unit has a row in the buffer: its past values, then `block` present ones, so that a delay is only an offset.
    A second row, at `sum_at`, is for its net inputs; the constant's stays zero.
    Units before and after the feedback loops (EARLY, LATE) are evaluated a block at a time, with a pack's lanes along
    time. Those in a LOOP go sample by sample, with a unit in each lane: see `_group`.

    `slots` lists the state as (unit, lag). The first `dynamic` slots belong to computed units; then come past inputs.
    """

    def __init__(self, network: "Network", block: int = BLOCK) -> None:
        source, target, delay = network.source, network.target, network.delay
        count, inputs = len(network.kinds), network.input_count
        self.network, self.block, index = network, block, np.arange(count)

        self.depth = np.zeros(count, dtype=np.int64)
        np.maximum.at(self.depth, source, delay)
        delayed = (index + inputs) % count
        depths = self.depth[delayed]
        slot_unit, first_slot = delayed.repeat(depths), (depths.cumsum() - depths)[index - inputs]
        self.slots = np.column_stack([slot_unit, np.arange(1, len(slot_unit) + 1) - first_slot[slot_unit]])
        self.dynamic = int(first_slot[0]) if inputs else len(slot_unit)

        length = whole(block) + WIDTH  # the spare pack keeps rows from sharing cache sets
        self.at = (whole(self.depth) + length).cumsum() - length
        half = int(self.at[-1]) + length
        self.sum_at = self.at + half
        # A link's `row` is its source's place in a table of derivatives: units first, then dynamic slots.
        self.link_rows = np.where((delay > 0) & (source > inputs), first_slot[source] + delay + (count - 1), source)
        self.links = _table(_LINK, at=self.at[source] - delay, row=self.link_rows)
        self.slot_at = (self.at[slot_unit] - self.slots[:, 1]).astype(np.uint64)
        self.output_at = self.at[network.outputs].astype(np.uint64)

        back = source >= target
        downstream = reached(target[back], source, target, count)
        upstream = reached(source[back], target, source, count)
        phase = downstream * (LATE - upstream)
        edges = target.searchsorted(np.arange(count + 1))
        first, stop = edges[:-1], edges[1:]
        # A loop unit's leading links from outside the loop, up to `split`, are combined a block at a time.
        looped = np.append((phase[source] == LOOP).nonzero()[0], len(source))
        outside = np.minimum(looped[looped.searchsorted(first)], stop) - first
        split = np.where(phase == LOOP, first + outside * ((outside > FEW_LINKS) & (network.kinds < Kind.MEDIAN)), stop)
        order = phase.argsort(kind="stable")
        self.units = _table(
            _UNIT,
            index=index,
            kind=network.kinds,
            phase=phase,
            at=self.at,
            sum_at=self.sum_at,
            first=first,
            split=split,
            stop=stop,
            low=network.low,
            high=network.high,
        ).take(order)
        self.groups, self.terms = self._group(phase == LOOP, order.argsort(), first, split, stop)
        self.buffer_size = 2 * half + WIDTH * len(self.terms)  # it ends with a pack of weights for each term

    def _group(self, in_loop: Bools, place: Ints, first: Ints, split: Ints, stop: Ints) -> tuple[Table, Table]:
        """The loop's units in groups of one kind that do not read each other within a step, and the groups' terms.

        A term is one link for each lane; in a `shared` group, all lanes read the same value. A unit that is short of
        links reads zeros, or ones if it is a product, and spare lanes repeat the first. So no lane sees another's NaN.
        """
        network, constant = self.network, self.network.input_count
        source, target, delay = network.source, network.target, network.delay
        if not in_loop.any():
            return np.empty(0, _GROUP), np.empty(0, _TERM)
        inside, level = in_loop[source], [0] * len(in_loop)
        within_step = inside & (delay == 0)
        for tail, head in zip(source[within_step].tolist(), target[within_step].tolist(), strict=True):
            if level[head] <= level[tail]:
                level[head] = level[tail] + 1
        kinds = np.where(network.kinds == Kind.INTEGRATOR, Kind.LINEAR, network.kinds)
        ranked = zip(level, kinds.tolist(), (split - stop).tolist(), range(len(level)), in_loop.tolist(), strict=True)
        lanes, lengths = [], []
        for (_, kind), alike in groupby(sorted(one for one in ranked if one[-1]), lambda one: one[:2]):
            units, width = list(alike), 1 if kind == Kind.MEDIAN else WIDTH
            for start in range(0, len(units), width):
                own = [one[3] for one in units[start : start + width]]
                lanes.append(own + own[:1] * (WIDTH - len(own)))
                lengths.append(whole(max(-units[start][2], 1), 2 if kind < Kind.PRODUCT else 1))  # sums go in pairs
        members, length = np.array(lanes), np.array(lengths)
        kind, ends = kinds[members[:, 0]], length.cumsum()
        neutral = np.where(kind == Kind.PRODUCT, self.at[constant], self.sum_at[constant])[:, None]

        # The values that are ready last are added last.
        order = np.lexsort((np.array(level)[source], -delay * inside, inside, target))
        group = np.arange(len(length)).repeat(length)
        unit = members[group]
        position = stop[unit] + (np.arange(len(group)) - ends[group])[:, None]
        real = position >= split[unit]
        link = order[np.where(real, position, first[unit])]
        at = np.where(real, (self.at[source] - delay)[link], neutral[group])
        groups = _table(
            _GROUP,
            kind=kind,
            unit=place[members[:, 0]],
            shared=np.logical_and.reduceat((at == at[:, :1]).all(axis=1), ends - length),
            first=ends - length,
            stop=ends,
            start_at=np.where((split > first)[members], self.sum_at[members], neutral),
            at=self.at[members],
            sum_at=self.sum_at[members],
            low=network.low[members],
            high=network.high[members],
        )
        return groups, _table(_TERM, at=at, link=link)

    @property
    def dynamic_slots(self) -> list[list[int]]:
        return self.slots[: self.dynamic].tolist()

    def arguments(self, weight: Floats) -> Arguments:
        """The leading arguments of a run: units, links, slot_at, weights, a fresh buffer, groups and terms."""
        return self.units, self.links, self.slot_at, weight, aligned(self.buffer_size), self.groups, self.terms

    def holding(self, slots: Bools, values: Floats, weight: Floats) -> Arguments:
        """`arguments` for a run in which some slots keep their values: links from them read rows of their own."""
        moved, links, terms = np.arange(self.buffer_size), self.links.copy(), self.terms.copy()
        moved[self.slot_at[slots]] = self.buffer_size + self.block * np.arange(len(values))
        links["at"], terms["at"] = moved[links["at"]], moved[terms["at"]]
        buffer = np.concatenate([np.zeros(len(moved)), values.repeat(self.block), np.zeros(WIDTH * (len(terms) + 1))])
        return self.units, links, self.slot_at, weight, buffer, self.groups, terms

    @cached_property
    def derivatives(self) -> "DerivativePlan":
        return DerivativePlan(self)


class DerivativePlan:
    """Which derivatives of one step are not zero by structure.

    `targets` are the units whose derivatives are carried: those with delayed links, and the outputs.
    `reach[r, row]` says whether target r depends on a unit or dynamic slot within one step.

    The rest is for S(t) = A(t) S(t − 1) + B(t), where S has a row for each target, and the last few S lie in a ring.
    `reads` says where `linearize` leaves each entry of A, and `read_at[time]` where the row that it multiplies is.
    B comes in `pieces`: the values that one unit's links bring, within one pack of columns. A piece has a column of
    `shares` for each target that its unit reaches: where the factor is, and where in S the product goes.
    """

    def __init__(self, plan: Plan) -> None:
        network = plan.network
        count, rows = len(network.kinds), len(network.kinds) + plan.dynamic
        self.samples = whole(plan.block) + WIDTH
        carried = (plan.depth > 0) & (network.kinds > Kind.CONSTANT)
        carried[network.outputs] = True
        targets, column_unit = carried.nonzero()[0], network.target[network.trainable]
        seeds = np.concatenate([targets, column_unit, np.arange(count, rows)])
        varies = reached(seeds, plan.link_rows, network.target, rows)
        starts = np.arange(len(targets))[:, None] * rows  # one search serves all: each target has a copy of the graph
        tails, heads = (starts + network.target).ravel(), (starts + plan.link_rows).ravel()
        self.reach = reached(starts[:, 0] + targets, tails, heads, len(targets) * rows).reshape(-1, rows) & varies
        self.targets = targets.astype(np.uint64)
        self.output_targets = targets.searchsorted(network.outputs).astype(np.uint64)

        slot_unit, lag = plan.slots[: plan.dynamic].T
        slot_target, width = targets.searchsorted(slot_unit), whole(len(column_unit) + plan.dynamic + 1, STRIP)
        self.slots = _table(_SLOT, target=slot_target, lag=lag)
        depth = 1 << int(lag.max(initial=1)).bit_length()
        self.ring_shape = depth, len(targets), width
        reader, slot = self.reach[:, count:].nonzero()
        self.reads = (((count + slot) * len(targets) + reader) * self.samples).astype(np.uint64)
        past = (np.arange(depth)[:, None] - lag) % depth * len(targets) + slot_target
        self.read_at = (past.take(slot, axis=1) * width).astype(np.uint64)
        self.read_edges = reader.searchsorted(np.arange(len(targets) + 1)).astype(np.uint64)

        column = np.arange(len(column_unit))
        begins = column % WIDTH == 0
        begins[1:] |= column_unit[1:] != column_unit[:-1]
        unit, pack = column_unit[begins], column[begins] // WIDTH * WIDTH
        at = np.full((len(unit), WIDTH), plan.sum_at[network.input_count])
        at[begins.cumsum() - 1, column % WIDTH] = plan.links["at"][network.trainable]
        piece, reader = self.reach.T[unit].nonzero()
        self.pieces = _table(_PIECE, at=at, stop=piece.searchsorted(np.arange(len(unit)), "right"))
        gain_at = (unit[piece] * len(targets) + reader) * self.samples
        self.shares = np.array([gain_at, reader * width + pack[piece]], np.uint64)

    def arguments(self, *, one_time: bool = False) -> tuple[Table, Table, Floats]:
        """The last arguments of `linearize`: targets, reach and a fresh table of derivatives.

        A row's reach is here the stretch of it that lies between the first and last target that depend on it.
        """
        (targets, rows), samples = self.reach.shape, 1 if one_time else self.samples
        first, stop = self.reach.argmax(axis=0), (targets - self.reach[::-1].argmax(axis=0)) * self.reach.any(axis=0)
        reach = _table(_REACH, first=first * samples // WIDTH * WIDTH, stop=stop * samples)
        return self.targets, reach, aligned(rows, whole(targets) if one_time else targets, samples)
