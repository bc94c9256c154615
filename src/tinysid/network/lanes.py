"""Many sets of weights on one topology, run in lock-step so that link sums and tanh vectorise across them."""

import math

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.compiling import inline, kernel, uint64
from tinysid.network.kernels import PRODUCT, TANH, activate, clip, tanh
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.packs import WIDTH, load, multiply_add, store, zeros
from tinysid.network.plan import Table
from tinysid.network.running import run_segments


def run_lanes(
    network: Network, weights: Floats, u: Floats, segments: Ints, states: Floats, watch: Ints | None = None
) -> Floats:
    """`run_segments` for each row of `weights`, all from `states`, which are left as they are.

    Returns an array of (lanes, rows, watched units).
    """
    watch = network.outputs if watch is None else watch
    if Kind.MEDIAN in network.kinds:  # sorting does not vectorise
        runs = [run_segments(network.with_weights(row.copy()), u, segments, states.copy(), watch) for row in weights]
        return np.array(runs)
    plan, lanes = network.plan, -(-len(weights) // WIDTH) * WIDTH
    # The ring has a row of lanes for each of the last few values of each unit; `rows` says where, at each time.
    depth = 1 << int(plan.depth.max()).bit_length()
    kept = 1 << np.ceil(np.log2(plan.depth + 1)).astype(np.int64)

    def rows(units: Ints, delays: Ints | int) -> Ints:
        return (np.cumsum(kept) - kept)[units] + (np.arange(depth)[:, None] - delays) % kept[units]

    ring, units = _aligned((kept.sum(), lanes)), plan.units[np.argsort(plan.units["index"])]
    reads, writes = rows(network.source, network.delay).astype(np.uint64), rows(np.arange(len(units)), 0)
    by_link = _aligned((network.link_count, lanes))
    by_link[:, : len(weights)] = weights.T
    count = int(np.diff(segments).sum())
    out = np.empty((len(weights), (count | 15) + 9, len(watch)))  # the odd length keeps lanes from sharing cache sets
    for (first, stop), end, state in zip(segments, np.cumsum(np.diff(segments)), states, strict=True):
        ring[rows(*plan.slots.T)[0]] = state[:, None]
        _run(units, reads, writes, by_link, ring, _aligned((lanes,)), u[first:stop], watch, out, end - stop + first)
    return out[:, :count]


def _aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no pack straddles two."""
    spare = np.zeros(math.prod(shape) + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@inline
def _combine(unit: Table, reads: Table, weights: Floats, ring: Floats, net: Floats) -> None:
    lanes, width = uint64(len(net)), uint64(WIDTH)
    if unit["kind"] == PRODUCT:
        for lane in range(lanes):
            net[lane] = 1.0
        for k in range(unit["first"], unit["stop"]):
            for lane in range(lanes):
                net[lane] *= ring[reads[k], lane]
        return
    for pack in range(lanes // width):
        total, lane = zeros(), pack * width  # type: ignore[call-arg, var-annotated]
        for k in range(unit["first"], unit["stop"]):
            total = multiply_add(load(weights, k * lanes + lane), load(ring, reads[k] * lanes + lane), total)
        store(net, lane, total)


@kernel
def _run(
    units: Table,
    reads: Table,
    writes: Ints,
    weights: Floats,
    ring: Floats,
    net: Floats,
    u: Floats,
    watch: Ints,
    out: Floats,
    written: int,
) -> None:
    lanes, constant = uint64(len(net)), u.shape[1]
    for t in range(len(u)):
        now = uint64(t & (len(reads) - 1))
        for i in range(len(units)):
            unit, value = units[i], ring[uint64(writes[now, i])]
            kind, low, high = unit["kind"], unit["low"], unit["high"]
            if i <= constant:
                shared = 1.0 if i == constant else clip(u[t, i], low, high)
                for lane in range(lanes):
                    value[lane] = shared
                continue
            _combine(unit, reads[now], weights, ring, net)
            if kind == TANH:  # a kind that is known here lets the loop vectorise
                for lane in range(lanes):
                    value[lane] = clip(tanh(net[lane]), low, high)
            elif kind < TANH:
                for lane in range(lanes):
                    value[lane] = clip(net[lane], low, high)
            else:
                for lane in range(lanes):
                    value[lane] = clip(activate(kind, net[lane]), low, high)
        for k in range(uint64(len(watch))):
            value = ring[uint64(writes[now, watch[k]])]
            for lane in range(uint64(len(out))):
                out[lane, uint64(written + t), k] = value[lane]
