"""The compiled loops: what each kind of unit computes, and its derivatives.

Arguments are the tables of `plan.py`. Indices are unchecked, and all are unsigned: Numba turns a sum of a signed and
an unsigned integer into a float.
"""

import math

import numpy as np

from tinysid.arrays import Floats
from tinysid.compiling import inline, kernel, uint64
from tinysid.network.kinds import Kind
from tinysid.network.plan import BLOCK, EARLY, LATE, LOOP, Table

INPUT, CONSTANT, _, INTEGRATOR, TANH, LOGISTIC, SINE, ABS, PRODUCT, MEDIAN = (np.uint64(kind) for kind in Kind)
ZERO, ONE, TWO, THREE, FOUR = np.arange(5, dtype=np.uint64)


@inline
def clip(x: float, low: float, high: float) -> float:
    """NaN passes through, so that a divergence is never hidden."""
    x = low if x < low else x
    return high if x > high else x


@inline
def tanh(x: float) -> float:
    """Within 1e-12 of the true function, and free of calls and branches, so that it vectorises.

    Lambert's continued fraction for a quarter of x, then the double-angle rule twice.
    """
    z = 0.25 * clip(x, -18.0, 18.0)
    square = z * z
    top = z * (135135.0 + square * (17325.0 + square * (378.0 + square)))
    bottom = 135135.0 + square * (62370.0 + square * (3150.0 + square * 28.0))
    top, bottom = 2.0 * top * bottom, top * top + bottom * bottom
    return 2.0 * top * bottom / (top * top + bottom * bottom)


@inline
def activate(kind: np.uint64, net: float) -> float:
    if kind == TANH:
        return tanh(net)
    if kind < TANH or kind >= PRODUCT:
        return net
    if kind == ABS:
        return abs(net)
    return 0.5 + 0.5 * tanh(0.5 * net) if kind == LOGISTIC else math.sin(net)


@inline
def slope(kind: np.uint64, net: float, value: float, low: float, high: float) -> float:
    """The derivative of a unit's value by its net input."""
    if kind == TANH:
        result = 1.0 - value * value
    elif kind < TANH or kind >= PRODUCT:
        result = 1.0
    elif kind == ABS:
        result = math.copysign(1.0, net)
    else:
        result = value * (1.0 - value) if kind == LOGISTIC else math.cos(net)
    return result if (low < value) & (value < high) else 0.0


@inline
def partial(unit: Table, links: Table, weights: Floats, buffer: Floats, link: np.uint64, t: np.uint64) -> float:
    """The derivative of a unit's net input by the value that one of its links brings."""
    if unit["kind"] < PRODUCT:
        return weights[link]
    if unit["kind"] == PRODUCT:
        others = 1.0
        for k in range(unit["first"], unit["stop"]):
            others *= 1.0 if k == link else buffer[links[k]["at"] + t]
        return others
    value, rank, count = buffer[links[link]["at"] + t], ZERO, unit["stop"] - unit["first"]
    for k in range(unit["first"], unit["stop"]):
        other = buffer[links[k]["at"] + t]
        rank += uint64(other < value or (other == value and k < link))
    return 0.5 * (rank == count // TWO) + 0.5 * (rank == (count - ONE) // TWO)


@inline
def _finish_sample(
    unit: Table, links: Table, weights: Floats, buffer: Floats, first: np.uint64, net: float, t: np.uint64
) -> None:
    """Combine a unit's links from `first` on with `net`, and store its value at one time."""
    if unit["kind"] < PRODUCT:
        for k in range(first, unit["stop"]):
            net += weights[k] * buffer[links[k]["at"] + t]
    elif unit["kind"] == PRODUCT:
        for k in range(first, unit["stop"]):
            net *= buffer[links[k]["at"] + t]
    else:
        for k in range(unit["first"], unit["stop"]):
            net += partial(unit, links, weights, buffer, k, t) * buffer[links[k]["at"] + t]
    buffer[unit["sum_at"] + t] = net
    buffer[unit["at"] + t] = clip(activate(unit["kind"], net), unit["low"], unit["high"])


@inline
def _combine_block(unit: Table, links: Table, weights: Floats, buffer: Floats, count: np.uint64) -> None:
    """Combine a unit's links from outside the loops, over a block."""
    at, kind = unit["sum_at"], unit["kind"]
    for t in range(count):
        buffer[at + t] = 1.0 if kind == PRODUCT else 0.0
    for k in range(unit["first"], unit["split"]):
        source, weight = links[k]["at"], weights[k]
        if kind < PRODUCT:
            for t in range(count):
                buffer[at + t] += weight * buffer[source + t]
        elif kind == PRODUCT:
            for t in range(count):
                buffer[at + t] *= buffer[source + t]


@inline
def _activate_block(unit: Table, links: Table, weights: Floats, buffer: Floats, count: np.uint64) -> None:
    at, sum_at, kind, low, high = unit["at"], unit["sum_at"], unit["kind"], unit["low"], unit["high"]
    if kind == TANH:  # a kind that is known here lets the loop vectorise
        for t in range(count):
            buffer[at + t] = clip(tanh(buffer[sum_at + t]), low, high)
    elif kind < TANH or kind == PRODUCT:
        for t in range(count):
            buffer[at + t] = clip(buffer[sum_at + t], low, high)
    else:
        for t in range(count):
            _finish_sample(unit, links, weights, buffer, unit["stop"], buffer[sum_at + t], t)


@kernel
def advance(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    state: Floats,
    u: Floats,
    row: np.uint64,
    count: np.uint64,
) -> None:
    """Move `state` over `count` rows of `u`, at most a block. The buffer is left holding every value on the way."""
    for slot in range(uint64(len(slot_at))):
        buffer[slot_at[slot]] = state[slot]
    constant, size = uint64(u.shape[1]), uint64(len(units))
    for i in range(constant + ONE):
        at, low, high = units[i]["at"], units[i]["low"], units[i]["high"]
        for t in range(count):
            buffer[at + t] = 1.0 if i == constant else clip(u[row + t, i], low, high)

    if count == ONE:
        for i in range(constant + ONE, size):
            unit = units[i]
            _finish_sample(unit, links, weights, buffer, unit["first"], 1.0 if unit["kind"] == PRODUCT else 0.0, ZERO)
    else:
        loop = constant + ONE
        for i in range(constant + ONE, size):
            _combine_block(units[i], links, weights, buffer, count)
            if units[i]["phase"] != LOOP:
                _activate_block(units[i], links, weights, buffer, count)
                loop += uint64(units[i]["phase"] == EARLY)
            elif i + ONE == size or units[i + ONE]["phase"] == LATE:
                for t in range(count):
                    for j in range(loop, i + ONE):
                        unit = units[j]
                        _finish_sample(unit, links, weights, buffer, unit["split"], buffer[unit["sum_at"] + t], t)

    for slot in range(uint64(len(slot_at))):
        state[slot] = buffer[slot_at[slot] + count]


@kernel
def run_segments(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    states: Floats,
    u: Floats,
    segments: Table,
    watch_at: Table,
    out: Floats,
) -> None:
    """Run rows (first, stop) of `u` from each state in turn, and write the watched values to `out`, end to end."""
    written = ZERO
    for segment in range(len(segments)):
        for row in range(segments[segment, 0], segments[segment, 1], BLOCK):
            count = uint64(min(BLOCK, segments[segment, 1] - row))
            advance(units, links, slot_at, weights, buffer, states[segment], u, uint64(row), count)
            for k in range(uint64(len(watch_at))):
                for t in range(count):
                    out[written + t, k] = buffer[watch_at[k] + t]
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
            for k in range(unit["first"], unit["stop"]):
                feedback[links[k]["at"] + t] += by_net * partial(unit, links, weights, buffer, k, t)


@kernel
def weight_gradient(units: Table, links: Table, buffer: Floats, feedback: Floats, count: int, out: Floats) -> None:
    """∂E/∂Wˡ_ij = Σ_t Fn_i(t) x_j(t − l), added to `out`, after `sweep_back`."""
    for unit in units:
        for t in range(uint64(count)):
            by_net = feedback[unit["sum_at"] + t]
            for k in range(unit["first"], unit["stop"]):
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

    `local[r, row, t]` becomes the derivative of target r by the net input of a unit, or by a dynamic slot.
    Rows outside `reach` are left alone.
    """
    for r in range(uint64(len(targets))):
        for row in range(uint64(reach.shape[1])):
            if reach[r, row]:
                for t in range(count):
                    local[r, row, t] = 1.0 if row == targets[r] else 0.0
        for i in range(len(units) - 1, -1, -1):
            unit = units[i]
            own, kind, at, low, high = unit["index"], unit["kind"], unit["at"], unit["low"], unit["high"]
            if not reach[r, own]:
                continue
            if kind <= TANH:  # the same loop twice: knowing the kind here lets the first vectorise
                for t in range(count):
                    local[r, own, t] *= slope(min(kind, TANH), 0.0, buffer[at + t], low, high)
            else:
                for t in range(count):
                    local[r, own, t] *= slope(kind, buffer[unit["sum_at"] + t], buffer[at + t], low, high)
            for k in range(unit["first"], unit["stop"]):
                row, weight = links[k]["row"], weights[k]
                if reach[r, row] and kind < PRODUCT:
                    for t in range(count):
                        local[r, row, t] += weight * local[r, own, t]
                elif reach[r, row]:
                    for t in range(count):
                        local[r, row, t] += partial(unit, links, weights, buffer, k, t) * local[r, own, t]


@inline
def _carry_forward(
    reads: Table, edges: Table, local: Floats, ring: Floats, now: np.uint64, r: np.uint64, t: np.uint64
) -> None:
    """S_r(t) = Σ A_rs(t) S_s, four slots to a pass, since loads and stores are the cost."""
    depth, width, stop = uint64(ring.shape[0]), uint64(ring.shape[2]), edges[r + ONE]
    mask, out = depth - ONE, ring[now, r]
    for p in range(width):
        out[p] = 0.0
    for k in range(edges[r], stop, FOUR):
        last = stop - ONE
        a, b, c, d = reads[k], reads[min(k + ONE, last)], reads[min(k + TWO, last)], reads[min(k + THREE, last)]
        from_a, gain_a = ring[(now - a["lag"]) & mask, a["target"]], local[r, a["row"], t]
        from_b, gain_b = ring[(now - b["lag"]) & mask, b["target"]], local[r, b["row"], t] * (k + ONE < stop)
        from_c, gain_c = ring[(now - c["lag"]) & mask, c["target"]], local[r, c["row"], t] * (k + TWO < stop)
        from_d, gain_d = ring[(now - d["lag"]) & mask, d["target"]], local[r, d["row"], t] * (k + THREE < stop)
        for p in range(width):
            out[p] = out[p] + gain_a * from_a[p] + gain_b * from_b[p] + gain_c * from_c[p] + gain_d * from_d[p]


@kernel
def sensitivities(
    units: Table,
    links: Table,
    slot_at: Table,
    weights: Floats,
    buffer: Floats,
    targets: Table,
    reach: Table,
    local: Floats,
    reads: Table,
    read_edges: Table,
    spans: Table,
    column_at: Table,
    output_targets: Table,
    ring: Floats,
    sources: Floats,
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
    mask, width, written = uint64(ring.shape[0] - 1), uint64(ring.shape[2]), 0
    for first in range(0, len(u), BLOCK):
        row, count = uint64(first), uint64(min(BLOCK, len(u) - first))
        advance(units, links, slot_at, weights, buffer, state, u, row, count)
        linearize(units, links, weights, buffer, targets, reach, local, count)
        for t in range(count):
            now = (uint64(clock) + row + t) & mask
            for p in range(uint64(len(column_at))):
                sources[p] = buffer[column_at[p] + t]
            for r in range(uint64(len(targets))):
                _carry_forward(reads, read_edges, local, ring, now, r, t)
            for span in spans:
                out, by_net = ring[now, span["target"]], local[span["target"], span["unit"], t]
                for p in range(span["first"], span["stop"]):
                    out[p] += by_net * sources[p]
            for k in range(uint64(len(output_targets))):
                present, past = gain[row + t, k], carry[row + t, k]
                if present != 0.0:
                    new, old = ring[now, output_targets[k]], ring[(now - ONE) & mask, output_targets[k]]
                    out = jacobian[written]
                    for p in range(width):
                        out[p] = present * new[p] - past * old[p]
                    written += 1
        # The start's influence dies away, and subnormal numbers are very slow.
        for slot in range(uint64(ring.shape[0])):
            for r in range(uint64(len(targets))):
                for p in range(uint64(len(column_at)), width):
                    ring[slot, r, p] = 0.0 if abs(ring[slot, r, p]) < 1e-60 else ring[slot, r, p]
    return written
