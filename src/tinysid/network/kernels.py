"""The compiled loops: free runs, and their derivatives backward and forward.

Arguments are the tables of `plan.py`. Indices are unchecked, and all are unsigned: Numba turns a sum of a signed and
an unsigned integer into a float. A block is worked in whole packs, so the lanes past its end hold nothing of use.
"""

import numpy as np

from tinysid.arrays import Floats
from tinysid.jit import packs
from tinysid.jit.compiling import folded, kernel, uint64
from tinysid.jit.packs import clip, fill, first_lane, gather, if_less, load, load_strip, scatter, store
from tinysid.jit.spans import span
from tinysid.network.functions import PRODUCT, activate, needs_net, other_factors, slope
from tinysid.network.plan import BLOCK, LOOP, Table

ZERO, ONE, TWO, THREE, FOUR = np.arange(5, dtype=np.uint64)
WIDTH, STRIP = np.uint64(packs.WIDTH), np.uint64(packs.STRIP)
LANES = np.arange(float(WIDTH))
NEGLIGIBLE = 1e-60  # a sensitivity below this is set to zero, before it decays into the very slow subnormal numbers


@folded
def _run_block(unit: Table, links: Table, weights: Floats, buffer: Floats, count: np.uint64) -> None:
    """Combine a unit's links from outside the loops over a block, and finish the unit unless it is in one."""
    kind, first, split = unit["kind"], unit["first"], unit["split"]
    at, sum_at = unit["at"], unit["sum_at"]
    low, high = fill(unit["low"]), fill(unit["high"])
    outside_loops = unit["phase"] != LOOP

    # Sums go a strip at a time, as far as whole strips reach; the rest goes a pack at a time.
    in_strips = ZERO if kind == PRODUCT else count // STRIP * STRIP
    for t in span(0, in_strips, STRIP):
        strip = 0.0
        for k in span(first, split):
            strip += weights[k] * load_strip(buffer, links[k]["at"] + t)
        store(buffer, sum_at + t, strip)
    for t in span(0, count, WIDTH):
        if t < in_strips:
            net = load(buffer, sum_at + t)
        elif kind == PRODUCT:
            net = fill(1.0)
            for k in span(first, split):
                net *= load(buffer, links[k]["at"] + t)
        else:
            net = fill(0.0)
            for k in span(first, split):
                net += weights[k] * load(buffer, links[k]["at"] + t)
        if needs_net(kind):  # these may call the C library for each lane, so the spare lanes get a quick zero
            net = if_less(load(LANES, ZERO), float(count - t), net, 0.0)
        store(buffer, sum_at + t, net)
        if outside_loops:
            store(buffer, at + t, activate(kind, net, low, high))


@folded
def _run_loop(weights: Floats, buffer: Floats, groups: Table, terms: Table, count: np.uint64) -> None:
    """The feedback loops, sample by sample. Each step waits for the last, so sums go in two halves, to end sooner."""
    weights_at = uint64(len(buffer)) - WIDTH * uint64(len(terms))
    for k in span(len(terms)):
        store(buffer, weights_at + WIDTH * k, gather(weights, ZERO, terms[k]["link"]))
    for t in span(count):
        for g in span(len(groups)):
            group = groups[g]
            kind, first, stop = group["kind"], group["first"], group["stop"]
            net = gather(buffer, t, group["start_at"])
            if kind != PRODUCT:
                other_half = fill(0.0)
                for k in span(first, stop, 2):
                    if group["shared"]:
                        even = fill(buffer[terms[k]["at"][0] + t])
                        odd = fill(buffer[terms[k + ONE]["at"][0] + t])
                    else:
                        even = gather(buffer, t, terms[k]["at"])
                        odd = gather(buffer, t, terms[k + ONE]["at"])
                    net += load(buffer, weights_at + WIDTH * k) * even
                    other_half += load(buffer, weights_at + WIDTH * k + WIDTH) * odd
                net += other_half
            else:
                for k in span(first, stop):
                    net *= gather(buffer, t, terms[k]["at"])
            if needs_net(kind):
                scatter(buffer, t, group["sum_at"], net)
            scatter(buffer, t, group["at"], activate(kind, net, load(group["low"], ZERO), load(group["high"], ZERO)))


@kernel
def advance(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    groups: Table,
    terms: Table,
    state: Floats,
    u: Floats,
    row: np.uint64,
    count: np.uint64,
) -> None:
    """Move `state` over `count` rows of `u`, at most a block. The buffer is left holding every value on the way."""
    for slot in span(len(slot_at)):
        buffer[slot_at[slot]] = state[slot]
    constant, size = uint64(u.shape[1]), uint64(len(units))
    for i in span(constant):
        at, low, high = units[i]["at"], fill(units[i]["low"]), fill(units[i]["high"])
        for t in span(count):  # as whole packs, since a pack that is read just after a float is written must wait
            store(buffer, at + t, clip(fill(u[row + t, i]), low, high))
    for t in span(0, count, WIDTH):
        store(buffer, units[constant]["at"] + t, 1.0)
    for i in span(constant + ONE, size):
        unit = units[i]
        if unit["phase"] != LOOP or unit["first"] < unit["split"]:
            _run_block(unit, links, weights, buffer, count)
        if unit["phase"] == LOOP and (i + ONE == size or units[i + ONE]["phase"] != LOOP):  # the loops' last unit
            _run_loop(weights, buffer, groups, terms, count)
    for slot in span(len(slot_at)):
        state[slot] = buffer[slot_at[slot] + count]


@kernel
def run_segments(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    groups: Table,
    terms: Table,
    states: Floats,
    u: Floats,
    segments: Table,
    probes_at: Table,
    out: Floats,
) -> None:
    """Run rows (first, stop) of `u` from each state in turn, and write the probed values to `out`, end to end."""
    written = ZERO
    for segment in range(len(segments)):
        for row in range(segments[segment, 0], segments[segment, 1], BLOCK):
            count = uint64(min(BLOCK, segments[segment, 1] - row))
            advance(units, links, slot_at, weights, buffer, groups, terms, states[segment], u, uint64(row), count)
            for k in span(len(probes_at)):
                for t in span(count):
                    out[written + t, k] = buffer[probes_at[k] + t]
            written += count


@kernel
def sweep_back(units: Table, links: Table, weights: Floats, buffer: Floats, feedback: Floats, count: int) -> None:
    """Werbos's ordered derivatives, over a run that `advance` has left in the buffer.

    `feedback` is laid out as the buffer. It comes in holding the direct derivatives e_i(t), and leaves holding
    Fx_i(t) where the buffer holds values, and Fn_i(t) where it holds net inputs:
        Fn_i = s_i′ Fx_i        Fx_j(t − l) += Wˡ_ij Fn_i(t),        with t and i descending
    """
    for time in range(count - 1, -1, -1):
        t = uint64(time)
        for i in range(len(units) - 1, -1, -1):
            unit = units[i]
            at, sum_at = unit["at"] + t, unit["sum_at"] + t
            by_net = feedback[at] * slope(unit["kind"], buffer[sum_at], buffer[at], unit["low"], unit["high"])
            feedback[sum_at] = by_net
            for k in span(unit["first"], unit["stop"]):
                gain = weights[k] if unit["kind"] != PRODUCT else first_lane(other_factors(unit, links, buffer, k, t))
                feedback[links[k]["at"] + t] += by_net * gain


@kernel
def weight_gradient(units: Table, links: Table, buffer: Floats, feedback: Floats, count: int, out: Floats) -> None:
    """∂E/∂Wˡ_ij = Σ_t Fn_i(t) x_j(t − l), added to `out`, after `sweep_back`."""
    for unit in units:
        for t in span(count):
            by_net = feedback[unit["sum_at"] + t]
            for k in span(unit["first"], unit["stop"]):
                out[k] += by_net * buffer[links[k]["at"] + t]


@kernel
def linearize(
    units: Table,
    links: Table,
    weights: Floats,
    buffer: Floats,
    targets: Table,
    reach: Table,
    local: Floats,
    count: np.uint64,
) -> None:
    """The derivatives within each step of the block that `advance` has left in the buffer.

    `local[row, r, t]` becomes the derivative of target r by the net input of a unit, or by a dynamic slot. Only the
    `reach` of each row is worked. Lanes lie along time, or along the targets if `local` has room for one time only.
    """
    samples = uint64(local.shape[2])
    size = uint64(local.shape[1] * local.shape[2])  # of one row
    step = max(samples, WIDTH)
    one_time = samples == ONE
    for row in span(len(reach)):
        for part in span(reach[row]["first"], reach[row]["stop"], step):
            for t in span(0, count, WIDTH):
                store(local, row * size + part + t, 0.0)
    for r in span(len(targets)):
        for t in span(count):
            local[targets[r], r, t] = 1.0
    for i in span(len(units)):  # the chain rule, from the last unit back
        unit = units[uint64(len(units)) - ONE - i]
        index, kind, at, sum_at = unit["index"], unit["kind"], unit["at"], unit["sum_at"]
        for part in span(reach[index]["first"], reach[index]["stop"], step):
            own = index * size + part
            for t in span(0, count, WIDTH):
                gain = slope(kind, load(buffer, sum_at + t), load(buffer, at + t), unit["low"], unit["high"])
                store(local, own + t, load(local, own + t) * (first_lane(gain) if one_time else gain))
            for k in span(unit["first"], unit["stop"]):
                row = links[k]["row"]
                if reach[row]["stop"]:
                    to, gain = row * size + part, fill(weights[k])
                    for t in span(0, count, WIDTH):
                        if kind == PRODUCT:
                            gain = other_factors(unit, links, buffer, k, t)
                            gain = first_lane(gain) if one_time else gain
                        store(local, to + t, load(local, to + t) + gain * load(local, own + t))


@kernel
def sensitivities(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    groups: Table,
    terms: Table,
    targets: Table,
    reach: Table,
    local: Floats,
    reads: Table,
    read_edges: Table,
    pieces: Table,
    shares: Table,
    read_at: Table,
    output_targets: Table,
    ring: Floats,
    state: Floats,
    clock: int,
    u: Floats,
    gain: Floats,
    carry: Floats,
    jacobian: Floats,
) -> int:
    """Run `u`, carrying S(t) = A(t) S(t − 1) + B(t) in `ring`, whose depth is a power of two.

    Wherever gain[t, k] is not zero, the next row of `jacobian` becomes gain · S_k(t) − carry · S_k(t − 1) for output k.
    Returns the number of rows written.
    """
    mask = uint64(ring.shape[0] - 1)
    width, columns = uint64(ring.shape[2]), uint64(jacobian.shape[1])
    size = uint64(len(targets)) * width  # of one S
    written = 0
    for first in range(0, len(u), BLOCK):
        row, count = uint64(first), uint64(min(BLOCK, len(u) - first))
        advance(units, links, slot_at, weights, buffer, groups, terms, state, u, row, count)
        linearize(units, links, weights, buffer, targets, reach, local, count)
        for t in span(count):
            now = (uint64(clock) + row + t) & mask
            new, old = now * size, ((now - ONE) & mask) * size  # where S(t) and S(t − 1) begin
            past_at = read_at[now]
            for r in span(len(targets)):  # A(t) S(t − 1), a strip of columns at a time
                begin, end = read_edges[r], read_edges[r + ONE]
                for p in span(0, width, STRIP):
                    total = 0.0
                    for k in span(begin, end):
                        total += local.flat[t + reads[k]] * load_strip(ring, p + past_at[k])
                    store(ring, new + r * width + p, total)
            done = ZERO
            for i in span(len(pieces)):  # B(t)
                values, stop = gather(buffer, t, pieces[i]["at"]), pieces[i]["stop"]
                for k in span(done, stop):
                    to = new + shares[1, k]
                    store(ring, to, load(ring, to) + local.flat[t + shares[0, k]] * values)
                done = stop
            for k in span(len(output_targets)):  # the rows of the Jacobian
                present, past = gain[row + t, k], carry[row + t, k]
                at = output_targets[k] * width
                if present != 0.0:
                    for p in span(0, columns, WIDTH):
                        change = present * load(ring, new + at + p) - past * load(ring, old + at + p)
                        store(jacobian, uint64(written) * columns + p, change)
                    written += 1
        for p in span(0, ring.size, WIDTH):
            store(ring, p, load(ring, p) * if_less(abs(load(ring, p)), NEGLIGIBLE, 0.0, 1.0))
    return written
