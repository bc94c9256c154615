"""Many sets of weights on one topology, run in lock-step: each has a lane of a pack.

This is a second copy of the step, kept because it pays. A feedback loop waits for its last step, and other lanes fill
that wait: 16 sets of weights run 3 to 4 times as fast as one by one (x86-64).
"""

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.jit.compiling import kernel, uint64
from tinysid.jit.packs import aligned, clip, loader, store
from tinysid.jit.spans import span
from tinysid.network.functions import PRODUCT, activate
from tinysid.network.kernels import ONE
from tinysid.network.network import Network
from tinysid.network.plan import Table

LANES = np.uint64(8)  # run together: few enough that their weights stay in the first-level cache
_load = loader(int(LANES))


def run_lanes(
    network: Network, weights: Floats, u: Floats, segments: Ints, states: Floats, probes: Ints | None = None
) -> Floats:
    """`run_segments` for each row of `weights`, all from `states`, which are left as they are.

    Returns an array of (lanes, rows, probed units).
    """
    probes = network.outputs if probes is None else probes
    plan = network.plan
    # The ring has a pack for each of the last few values of each unit; `rows` says where, at each time.
    depth = 1 << int(plan.depth.max()).bit_length()
    kept = 1 << np.ceil(np.log2(plan.depth + 1)).astype(np.int64)

    def rows(units: Ints, delays: Ints | int) -> Table:
        return ((kept.cumsum() - kept)[units] + (np.arange(depth)[:, None] - delays) % kept[units]).astype(np.uint64)

    lanes = int(LANES)
    units = plan.units[np.argsort(plan.units["index"])]
    reads = rows(network.source, network.delay) * LANES
    writes = rows(np.arange(len(units)), 0) * LANES
    slots = rows(*plan.slots.T)[0]
    ring, by_link = aligned(kept.sum(), lanes), aligned(network.link_count, lanes)
    ends = np.diff(segments).cumsum()
    padded = (ends[-1] | 15) + 9  # an odd number of cache lines, so that lanes do not share cache sets
    out = np.empty((len(weights), padded, len(probes)))
    for lane in range(0, len(weights), lanes):
        own = slice(lane, lane + lanes)
        by_link[:, : len(weights[own])] = weights[own].T
        for (first, stop), end, state in zip(segments, ends, states, strict=True):
            ring[slots] = state[:, None]
            run_together(units, reads, writes, by_link, ring, u[first:stop], probes, out[own], end - stop + first)
    return out[:, : ends[-1]]


@kernel
def run_together(
    units: Table,
    reads: Table,
    writes: Table,
    weights: Floats,
    ring: Floats,
    u: Floats,
    probes: Ints,
    out: Floats,
    written: int,
) -> None:
    constant = uint64(u.shape[1])
    for t in span(len(u)):
        read, write = reads[t & uint64(len(reads) - 1)], writes[t & uint64(len(reads) - 1)]
        for i in span(constant + ONE):
            shared = 1.0 if i == constant else clip(u[t, i], units[i]["low"], units[i]["high"])
            for lane in range(LANES):
                ring.flat[write[i] + lane] = shared
        for i in span(constant + ONE, len(units)):
            unit = units[i]
            net = 1.0 if unit["kind"] == PRODUCT else 0.0
            if unit["kind"] == PRODUCT:
                for k in span(unit["first"], unit["stop"]):
                    net *= _load(ring, read[k])
            else:
                last, rest = unit["stop"] - ONE, 0.0
                for k in span(unit["first"] + ONE, unit["stop"], 2):  # in two halves, so that the sum ends sooner
                    net += _load(weights, k * LANES - LANES) * _load(ring, read[k - ONE])
                    rest += _load(weights, k * LANES) * _load(ring, read[k])
                if (unit["stop"] - unit["first"]) & ONE:
                    net += _load(weights, last * LANES) * _load(ring, read[last])
                net += rest
            store(ring, write[i], activate(unit["kind"], net, unit["low"], unit["high"]))
        for k in span(len(probes)):
            at = write[uint64(probes[k])]
            for lane in span(len(out)):
                out[lane, uint64(written) + t, k] = ring.flat[at + lane]
