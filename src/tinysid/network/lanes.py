"""Many sets of weights on one topology, run in lock-step so that link sums and tanh vectorise across them."""

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.compiling import inline, kernel, uint64
from tinysid.network.kernels import FOUR, ONE, PRODUCT, TANH, THREE, TWO, ZERO, activate, clip, tanh
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.plan import Table
from tinysid.network.running import run_segments


def run_lanes(
    network: Network, weights: Floats, u: Floats, segments: Ints, states: Floats, watch: Ints | None = None
) -> Floats:
    """`run_segments` for each row of `weights`, all from `states`, which are left as they are.

    Returns an array of (lanes, watched units, rows).
    """
    watch = network.outputs if watch is None else watch
    if Kind.MEDIAN in network.kinds:  # sorting does not vectorise
        runs = [run_segments(network.with_weights(row.copy()), u, segments, states.copy(), watch).T for row in weights]
        return np.array(runs)
    plan, lanes = network.plan, len(weights)
    # The ring holds each unit's values for the last few samples. Its size is a power of two, so that a mask wraps it.
    stride = 1 << (len(network.kinds) - 1).bit_length()
    ring = np.empty((stride << int(plan.depth.max()).bit_length(), lanes))
    offsets = ((network.source - stride * network.delay) % len(ring)).astype(np.uint64)
    units, by_link = plan.units[np.argsort(plan.units["index"])], np.ascontiguousarray(weights.T)
    out = np.empty((int(np.diff(segments).sum()), len(watch), lanes))
    for (first, stop), end, state in zip(segments, np.cumsum(np.diff(segments)), states, strict=True):
        ring[plan.slots[:, 0] - stride * plan.slots[:, 1]] = state[:, None]
        own = out[end - stop + first : end]
        _run(units, offsets, by_link, ring, np.uint64(stride), np.empty(lanes), u[first:stop], watch, own)
    return out.transpose(2, 1, 0)


@inline
def _combine(unit: Table, offsets: Table, weights: Floats, ring: Floats, now: np.uint64, net: Floats) -> None:
    """Four links to a pass, since loads and stores are the cost."""
    lanes, mask, k, stop = uint64(len(net)), uint64(len(ring) - 1), unit["first"], unit["stop"]
    for lane in range(lanes):
        net[lane] = 1.0 if unit["kind"] == PRODUCT else 0.0
    while unit["kind"] != PRODUCT and k + FOUR <= stop:
        a, b = ring[(now + offsets[k]) & mask], ring[(now + offsets[k + ONE]) & mask]
        c, d = ring[(now + offsets[k + TWO]) & mask], ring[(now + offsets[k + THREE]) & mask]
        by_a, by_b, by_c, by_d = weights[k], weights[k + ONE], weights[k + TWO], weights[k + THREE]
        for i in range(lanes):
            net[i] = net[i] + by_a[i] * a[i] + by_b[i] * b[i] + by_c[i] * c[i] + by_d[i] * d[i]
        k += FOUR
    for link in range(k, stop):
        value, weight = ring[(now + offsets[link]) & mask], weights[link]
        if unit["kind"] == PRODUCT:
            for lane in range(lanes):
                net[lane] *= value[lane]
        else:
            for lane in range(lanes):
                net[lane] += weight[lane] * value[lane]


@kernel
def _run(
    units: Table,
    offsets: Table,
    weights: Floats,
    ring: Floats,
    stride: np.uint64,
    net: Floats,
    u: Floats,
    watch: Ints,
    out: Floats,
) -> None:
    lanes, mask, constant, now = uint64(len(net)), uint64(len(ring) - 1), u.shape[1], ZERO
    for t in range(len(u)):
        for i in range(len(units)):
            unit, value = units[i], ring[now + uint64(i)]
            kind, low, high = unit["kind"], unit["low"], unit["high"]
            if i <= constant:
                shared = 1.0 if i == constant else clip(u[t, i], low, high)
                for lane in range(lanes):
                    value[lane] = shared
                continue
            _combine(unit, offsets, weights, ring, now, net)
            if kind == TANH:  # a kind that is known here lets the loop vectorise
                for lane in range(lanes):
                    value[lane] = clip(tanh(net[lane]), low, high)
            elif kind < TANH:
                for lane in range(lanes):
                    value[lane] = clip(net[lane], low, high)
            else:
                for lane in range(lanes):
                    value[lane] = clip(activate(kind, net[lane]), low, high)
        for k in range(len(watch)):
            value, written = ring[now + uint64(watch[k])], out[t, k]
            for lane in range(lanes):
                written[lane] = value[lane]
        now = (now + stride) & mask
