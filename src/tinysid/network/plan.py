"""A network's topology as the tables that the kernels read. It is data, so a new net never recompiles."""

from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinysid.arrays import Bools, Floats, Ints
from tinysid.jit.packs import STRIP, WIDTH, aligned, whole
from tinysid.network.graph import reached
from tinysid.network.kinds import Kind, is_computed

BLOCK = 64  # samples evaluated together; a block of a small net stays in the first-level cache
FEW_LINKS = 4  # from outside a loop; so few cost nothing inside it, where the processor mostly waits
EARLY, LOOP, LATE = range(3)

Table = NDArray[Any]
Arguments = tuple[Table, Table, Table, Floats, Floats, Table, Table]


class Topology(NamedTuple):
    """A network without its names and weights."""

    kinds: Ints
    low: Floats
    high: Floats
    source: Ints
    target: Ints
    delay: Ints
    trainable: Ints
    outputs: Ints

    @property
    def input_count(self) -> int:
        return int((self.kinds == Kind.CONSTANT).argmax())


# The rows of the tables. A name that ends in `at` is a place in the buffer. Indices are unsigned, which spares Numba
# a test for negative ones at every use.
_INDEX, _FLOAT = np.dtype(np.uint64), np.dtype(np.float64)
_INDEX_PACK, _FLOAT_PACK = np.dtype((np.uint64, (WIDTH,))), np.dtype((np.float64, (WIDTH,)))
_UNIT = np.dtype(
    [
        ("index", _INDEX),  # in the network; the table is sorted by phase
        ("kind", _INDEX),
        ("phase", _INDEX),
        ("at", _INDEX),  # its present values
        ("sum_at", _INDEX),  # its net inputs
        ("first", _INDEX),  # its links are first:stop, and first:split are combined a block at a time
        ("split", _INDEX),
        ("stop", _INDEX),
        ("low", _FLOAT),
        ("high", _FLOAT),
    ]
)
_LINK = np.dtype([("at", _INDEX), ("row", _INDEX)])  # the value that it brings, and that value's row of derivatives
_GROUP = np.dtype(
    [
        ("kind", _INDEX),
        ("shared", _INDEX),  # whether, in each term, all lanes read the same value
        ("first", _INDEX),  # its terms are first:stop
        ("stop", _INDEX),
        ("start_at", _INDEX_PACK),  # what each lane's sum or product starts from
        ("at", _INDEX_PACK),
        ("sum_at", _INDEX_PACK),
        ("low", _FLOAT_PACK),
        ("high", _FLOAT_PACK),
    ]
)
_TERM = np.dtype([("at", _INDEX_PACK), ("link", _INDEX_PACK)])
_REACH = np.dtype([("first", _INDEX), ("stop", _INDEX)])
_SLOT = np.dtype([("target", _INDEX), ("lag", _INDEX)])
_PIECE = np.dtype([("at", _INDEX_PACK), ("stop", _INDEX)])


def _table(record: np.dtype[Any], **columns: Any) -> Table:
    table = np.empty(len(next(iter(columns.values()))), record)
    for name, column in columns.items():
        table[name] = column
    return table


def _phases(topology: Topology) -> Ints:
    """For each unit: EARLY if no feedback reaches it, LOOP if it also feeds back, and otherwise LATE."""
    source, target, count = topology.source, topology.target, len(topology.kinds)
    back = source >= target
    after_feedback = reached(target[back], source, target, count)
    before_feedback = reached(source[back], target, source, count)
    return np.where(after_feedback, np.where(before_feedback, LOOP, LATE), EARLY)


def _link_ranges(topology: Topology, in_loop: Bools) -> tuple[Ints, Ints, Ints]:
    """Each unit's `first`, `split` and `stop`. In a loop, the split follows the leading links from outside it."""
    edges = topology.target.searchsorted(np.arange(len(in_loop) + 1))
    first, stop = edges[:-1], edges[1:]
    from_loop = np.append(in_loop[topology.source].nonzero()[0], len(topology.source))
    first_from_loop = np.minimum(from_loop[from_loop.searchsorted(first)], stop)
    split = np.where(first_from_loop - first > FEW_LINKS, first_from_loop, first)
    return first, np.where(in_loop, split, stop), stop


def _levels(topology: Topology, links: Bools) -> list[int]:
    """For each unit, the longest chain of these links that leads to it."""
    level = [0] * len(topology.kinds)
    for source, target in zip(topology.source[links].tolist(), topology.target[links].tolist(), strict=True):
        if level[target] <= level[source]:
            level[target] = level[source] + 1
    return level


def _share_packs(units: list[int], level: list[int], kind: list[int], links: list[int]) -> tuple[Ints, Ints]:
    """The unit in each lane of each group, and each group's number of terms.

    Units of one level and kind share a group, and those with the most links go together, so that few terms are idle.
    """
    ranked = sorted(units, key=lambda unit: (level[unit], kind[unit], -links[unit]))
    members, lengths = [], []
    for (_, own_kind), run in groupby(ranked, lambda unit: (level[unit], kind[unit])):
        alike = list(run)
        for start in range(0, len(alike), WIDTH):
            lanes = alike[start : start + WIDTH]
            members.append(lanes + lanes[:1] * (WIDTH - len(lanes)))
            terms = max(links[lanes[0]], 1)
            lengths.append(terms if own_kind == Kind.PRODUCT else whole(terms, 2))  # sums go in pairs
    return np.array(members), np.array(lengths)


class Plan:
    """Where every value lives in a flat buffer, and in what order units are evaluated.

    Each unit has a row in the buffer: its past values, then `block` present ones, so that a delay is only an offset.
    A second row, at `sum_at`, is for its net inputs; the constant's stays zero.
    Units before and after the feedback loops (EARLY, LATE) are evaluated a block at a time, with a pack's lanes along
    time. Those in a LOOP go sample by sample, with a unit in each lane: see `_group`.

    `slots` lists the state as (unit, lag). The first `dynamic` slots belong to computed units; then come past inputs.
    """

    def __init__(self, topology: Topology, block: int = BLOCK) -> None:
        self.topology, self.block = topology, block
        source, delay = topology.source, topology.delay
        count, inputs = len(topology.kinds), topology.input_count

        # The state: each unit has a slot for each lag up to its depth, and the inputs' slots come last.
        self.depth = np.zeros(count, dtype=np.int64)
        np.maximum.at(self.depth, source, delay)
        index = np.arange(count)
        inputs_last = (index + inputs) % count
        depths = self.depth[inputs_last]
        slot_unit = inputs_last.repeat(depths)
        first_slot = (depths.cumsum() - depths)[index - inputs]
        slot_lag = np.arange(1, len(slot_unit) + 1) - first_slot[slot_unit]
        self.slots = np.column_stack([slot_unit, slot_lag])
        self.dynamic = int(first_slot[0]) if inputs else len(slot_unit)

        # The buffer: the rows of values, the rows of net inputs, and a pack of weights for each term of the loops.
        length = whole(block) + WIDTH  # the spare pack keeps rows from sharing cache sets
        self.at = (whole(self.depth) + length).cumsum() - length
        half = int(self.at[-1]) + length
        self.sum_at = self.at + half
        self.slot_at = (self.at[slot_unit] - slot_lag).astype(np.uint64)
        self.output_at = self.at[topology.outputs].astype(np.uint64)

        # A table of derivatives has a row for each unit, and then one for each dynamic slot.
        from_slot = (delay > 0) & (source > inputs)
        self.link_rows = np.where(from_slot, first_slot[source] + delay + (count - 1), source)
        self.links = _table(_LINK, at=self.at[source] - delay, row=self.link_rows)

        phase = _phases(topology)
        in_loop = phase == LOOP
        first, split, stop = _link_ranges(topology, in_loop)
        self.units = _table(
            _UNIT,
            index=index,
            kind=topology.kinds,
            phase=phase,
            at=self.at,
            sum_at=self.sum_at,
            first=first,
            split=split,
            stop=stop,
            low=topology.low,
            high=topology.high,
        ).take(phase.argsort(kind="stable"))
        self.groups, self.terms = self._group(in_loop, first, split, stop)
        self.buffer_size = 2 * half + WIDTH * len(self.terms)

    def _group(self, in_loop: Bools, first: Ints, split: Ints, stop: Ints) -> tuple[Table, Table]:
        """The loop's units in groups of one kind that do not read each other within a step, and the groups' terms.

        A term is one link for each lane. A unit that is short of links reads zeros, or ones if it is a product, and
        spare lanes repeat the first. So no lane sees another's NaN.
        """
        if not in_loop.any():
            return np.empty(0, _GROUP), np.empty(0, _TERM)
        topology = self.topology
        source, target, delay = topology.source, topology.target, topology.delay
        from_loop = in_loop[source]
        level = _levels(topology, from_loop & (delay == 0))
        kinds = np.where(topology.kinds == Kind.INTEGRATOR, Kind.LINEAR, topology.kinds)
        members, length = _share_packs(in_loop.nonzero()[0].tolist(), level, kinds.tolist(), (stop - split).tolist())
        kind = kinds[members[:, 0]]
        ends = length.cumsum()
        constant = topology.input_count
        neutral_at = np.where(kind == Kind.PRODUCT, self.at[constant], self.sum_at[constant])[:, None]

        # Each unit's links, with the values that are ready last at the end, fill the last of its group's terms.
        order = np.lexsort((np.array(level)[source], -delay * from_loop, from_loop, target))
        group = np.arange(len(length)).repeat(length)
        unit = members[group]
        position = stop[unit] + (np.arange(len(group)) - ends[group])[:, None]
        has_link = position >= split[unit]
        link = order[np.where(has_link, position, first[unit])]
        at = np.where(has_link, (self.at[source] - delay)[link], neutral_at[group])
        groups = _table(
            _GROUP,
            kind=kind,
            shared=np.logical_and.reduceat((at == at[:, :1]).all(axis=1), ends - length),
            first=ends - length,
            stop=ends,
            start_at=np.where((split > first)[members], self.sum_at[members], neutral_at),
            at=self.at[members],
            sum_at=self.sum_at[members],
            low=topology.low[members],
            high=topology.high[members],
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
        moved = np.arange(self.buffer_size)
        moved[self.slot_at[slots]] = self.buffer_size + self.block * np.arange(len(values))
        links, terms = self.links.copy(), self.terms.copy()
        links["at"] = moved[links["at"]]
        terms["at"] = moved[terms["at"]]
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
        self.samples = whole(plan.block) + WIDTH
        carried = (plan.depth > 0) & is_computed(plan.topology.kinds)
        carried[plan.topology.outputs] = True
        targets = carried.nonzero()[0]
        self.targets = targets.astype(np.uint64)
        self.output_targets = targets.searchsorted(plan.topology.outputs).astype(np.uint64)
        self.reach = _reach(plan, targets)
        width = whole(len(plan.topology.trainable) + plan.dynamic + 1, STRIP)
        self._plan_state_part(plan, targets, width)
        self._plan_weight_part(plan, targets, width)

    def _plan_state_part(self, plan: Plan, targets: Ints, width: int) -> None:
        """A(t) S(t − 1)"""
        units = len(plan.topology.kinds)
        slot_unit, lag = plan.slots[: plan.dynamic].T
        slot_target = targets.searchsorted(slot_unit)
        self.slots = _table(_SLOT, target=slot_target, lag=lag)
        depth = 1 << int(lag.max(initial=1)).bit_length()
        self.ring_shape = depth, len(targets), width
        reader, slot = self.reach[:, units:].nonzero()
        self.reads = (((units + slot) * len(targets) + reader) * self.samples).astype(np.uint64)
        past_rows = (np.arange(depth)[:, None] - lag) % depth * len(targets) + slot_target
        self.read_at = (past_rows.take(slot, axis=1) * width).astype(np.uint64)
        self.read_edges = reader.searchsorted(np.arange(len(targets) + 1)).astype(np.uint64)

    def _plan_weight_part(self, plan: Plan, targets: Ints, width: int) -> None:
        """B(t)"""
        topology = plan.topology
        column_unit = topology.target[topology.trainable]
        column = np.arange(len(column_unit))
        begins_piece = column % WIDTH == 0
        begins_piece[1:] |= column_unit[1:] != column_unit[:-1]
        unit = column_unit[begins_piece]
        pack = column[begins_piece] // WIDTH * WIDTH
        at = np.full((len(unit), WIDTH), plan.sum_at[topology.input_count])  # other units' lanes read zero
        at[begins_piece.cumsum() - 1, column % WIDTH] = plan.links["at"][topology.trainable]
        piece, reader = self.reach.T[unit].nonzero()
        self.pieces = _table(_PIECE, at=at, stop=piece.searchsorted(np.arange(len(unit)), "right"))
        gain_at = (unit[piece] * len(targets) + reader) * self.samples
        self.shares = np.array([gain_at, reader * width + pack[piece]], np.uint64)

    def arguments(self, *, one_time: bool = False) -> tuple[Table, Table, Floats]:
        """The last arguments of `linearize`: targets, reach and a fresh table of derivatives.

        A row's reach is here the stretch of it that lies between the first and last target that depend on it.
        """
        targets, rows = self.reach.shape
        samples = 1 if one_time else self.samples
        first = self.reach.argmax(axis=0)
        stop = np.where(self.reach.any(axis=0), targets - self.reach[::-1].argmax(axis=0), 0)
        reach = _table(_REACH, first=first * samples // WIDTH * WIDTH, stop=stop * samples)
        return self.targets, reach, aligned(rows, whole(targets) if one_time else targets, samples)


def _reach(plan: Plan, targets: Ints) -> Bools:
    """For each target and row of derivatives: whether the target depends on it, and it on a weight or the state."""
    topology = plan.topology
    units = len(topology.kinds)
    rows = units + plan.dynamic
    seeds = np.concatenate([targets, topology.target[topology.trainable], np.arange(units, rows)])
    varies = reached(seeds, plan.link_rows, topology.target, rows)
    copies = np.arange(len(targets))[:, None] * rows  # one search serves all: each target has a copy of the graph
    tails, heads = (copies + topology.target).ravel(), (copies + plan.link_rows).ravel()
    return reached(copies[:, 0] + targets, tails, heads, len(targets) * rows).reshape(-1, rows) & varies
