"""The filter's loop over rows: predict, then correct and learn, behind the safeguards.

z = [state; outputs; Δw; d], where Δw is each moving weight less its fitted value, and d is a passing disturbance of
each output, if the model has them. In scaled units, and with the constants below, a row of the Kalman rule is:

1. An input that is missing or beyond belief takes its stand-in; such a row corrects the state, but does not learn.
2. Step the network. The prediction is its output plus `carried`, what is thought to remain of d.
3. If learning: Z[w, w] += pace · drift on the diagonal; d, its row, its column and `fading` shrink by
   DISTURBANCE_DECAY, and its variance grows; the diagonal of Z is multiplied by ROUNDING; and when FADE_ROWS divides
   the clock, Z by FADE.
4. Z = J Z Jᵀ + process noise, as in kalman.py; d is added to the outputs in z.
5. For each measured output, with error e and S = Z[i, i] + measurement:
       doubt = max(e² / (S · GATE · recent), 1)
       recent = max(recent + RECENT (e² / (S · doubt) − recent), 1)        usual += USUAL (recent − usual)
       astray = min(e² / doubt², 1) (1 − 1 / recent), the largest over the outputs; 0 for a classifier
   and the Kalman update takes S · doubt for S. If recent was already over CALM · usual, the state's covariance
   then gains its prior times min(e², 1) (1 − 1 / doubt), the largest over the outputs.
6. pace = (the largest recent / (CALM · usual))⁴ within 1 and `most_boost`, times `late` if nothing was measured.
7. If learning from a measurement: Δw is multiplied by LEAK − RETREAT · astray; carried = d · fading, and fading = 1.
8. All starts again from the fitted weights if the state or an output has passed LOST, or if for LATCHED measurements
   in a row the step has left a state at its bound and astray has been over ½.
9. Gross errors can leave a dynamic net's weights in a poor local minimum. So all starts again, too, if a `recent` is
   over UNSETTLED and astray over SLIGHT, between SETTLING and twice as many measurements after astray or the prior's
   factor in 5 was last over ½. The next SETTLING do not count, so that learning a real change afresh is left alone.

Every safeguard that ordinary data meets is continuous, so that an export in another precision follows the same path.
"""

import math
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.kalman import dot, fill_jacobian, measure, polish, propagate
from tinysid.filtering.tables import DISTURBANCE_DECAY, Filter
from tinysid.jit.compiling import folded, inline, kernel, uint64
from tinysid.jit.handle import Handle, HandleType
from tinysid.jit.linking import address, call
from tinysid.jit.spans import span
from tinysid.network.functions import clip
from tinysid.network.kernels import ONE, ZERO, advance, linearize
from tinysid.network.plan import BLOCK

GATE = 25.0  # an error whose square is this many times the recent level is an outlier
RECENT, USUAL, DRIFT = 1 / 16, 1 / 1024, 1 / 64  # the weights of a new value in three running means
CALM = 2.0  # learning speeds up once the recent level is this many times the usual one
FADE_ROWS, FADE = 64, 1 - 1 / 128  # the covariance shrinks this often, which bounds it whatever the input
ROUNDING = 1 + 2.0**-19  # growth of the diagonal that outweighs a step's rounding, even in float32
LEAK = 1 - 2.0**-17  # at each measurement, so that weights which no signal pins down cannot wander off
RETREAT = 1 / 32  # a further leak while errors are as large as the signal: such weights are not worth keeping
LATCHED = 8  # measurements; a state at its bound has no slope, so no measurement can pull it back
SETTLING, UNSETTLED = 256, 10.0  # measurements that a recovery may take, and the level that says it has failed
SLIGHT = 1e-3  # a smaller squared error is not worth a restart
LOST = 1e12  # an output of this many deviations starts the filter again
SUREST = 0.01  # the least p (1 − p) of a class
DELTA_FLOOR = 1e-3


@inline
def _receive(f: Filter, u: Floats, y: Floats, t: np.uint64, place: np.uint64, y_place: np.uint64) -> bool:
    """Scale row t into the rings, without what is missing or absurd. Says whether an input is outside its range."""
    status, inputs, bad, outside = f.status[0], uint64(u.shape[1]), False, False
    for i in span(inputs):
        signal = f.signals[i]
        value = (u[t, i] - signal["offset"]) / signal["scale"]
        outside |= (value < signal["low"]) | (value > signal["high"])
        if not signal["least"] <= value <= signal["most"]:
            value, bad = f.stand_in[i], bad | (signal["least"] < signal["most"])
        f.past_u[place, i] = value
        if len(f.state):
            f.stand_in[i] = value
    f.past_bad[place] = bad
    status["bad_inputs"] += bad
    status["outside"] += outside
    for k in span(uint64(y.shape[1]) if y_place < uint64(len(f.past_y)) else ZERO):
        signal = f.signals[inputs + k]
        value = (y[t, k] - signal["offset"]) / signal["scale"]
        if signal["least"] < value < signal["most"]:
            f.past_y[y_place, k] = value
        elif math.isfinite(y[t, k]):
            status["outliers"] += 1
        else:
            status["missing"] += 1
    return outside


@inline
def _age(f: Filter, side: np.uint64) -> None:
    """A row of time passes for the weights and the disturbances."""
    status, first = f.status[0], uint64(len(f.heads))
    disturbances = first + uint64(f.settings[0]["moving"])
    for j in span(first, min(disturbances, side)):
        f.joint[j, j] += status["pace"] * f.columns[j - first]["drift"]
    for j in span(disturbances, side):
        for k in span(side):
            f.joint[j, k] *= DISTURBANCE_DECAY
            f.joint[k, j] *= DISTURBANCE_DECAY
        f.joint[j, j] += f.columns[j - first]["drift"]
        f.z[j] *= DISTURBANCE_DECAY
        f.gauges[j - disturbances]["fading"] *= DISTURBANCE_DECAY
    fade = uint64(status["clock"]) % uint64(FADE_ROWS) == ZERO
    for j in span(side):
        f.joint[j, j] *= ROUNDING
        for k in range(side if fade else ZERO):
            f.joint[j, k] *= FADE


@inline
def _take_in(f: Filter, k: np.uint64, error: float, noise: float, side: np.uint64, learning: bool) -> None:
    """One measured output. An outlier is given a variance so large that the further out it is, the less it moves."""
    status, settings, gauge = f.status[0], f.settings[0], f.gauges[k]
    first, size = uint64(len(f.heads)), uint64(len(f.z))
    i = first - uint64(len(f.gauges)) + k
    variance = max(f.joint[i, i], 0.0) + noise
    surprise, doubt = error * error / variance, 1.0
    status["surprise"] += surprise
    if settings["guarded"]:
        doubt = max(surprise / (GATE * gauge["recent"]), 1.0)
        status["outliers"] += doubt > 1.0
        if gauge["recent"] > CALM * gauge["usual"]:  # a second outlier: blame a jump of the state before the weights
            status["jump"] = max(status["jump"], min(error * error, 1.0) * (1.0 - 1.0 / doubt))
        gauge["recent"] = max(gauge["recent"] + RECENT * (surprise / doubt - gauge["recent"]), 1.0)
        gauge["usual"] += USUAL * (gauge["recent"] - gauge["usual"])
        if not settings["classes"]:
            status["astray"] = max(status["astray"], min((error / doubt) ** 2, 1.0) * (1.0 - 1.0 / gauge["recent"]))
        unadapted = error / doubt + dot(f.jacobian[i], f.z, first, size)
        gauge["drift"] += DRIFT * (unadapted * unadapted / (variance if len(f.state) else noise) - gauge["drift"])
    if learning and settings["step_size"]:
        pull = error / doubt * (4.0 / noise if settings["classes"] else 1.0)
        step = settings["step_size"] * pull / (DELTA_FLOOR + dot(f.jacobian[i], f.jacobian[i], first, size))
        for j in span(first, size):
            f.z[j] += step * f.jacobian[i, j]
    measure(f.joint, f.z, f.gain, i, error, variance * doubt, side)
    if not settings["guarded"]:
        polish(f.joint, f.gain, f.product[0], i, noise, variance, side)


@folded
def _correct(f: Filter, place: np.uint64, side: np.uint64, learning: bool, at_bound: bool) -> None:
    """Take in the measurements that wait at this place of the ring."""
    status, settings, first, outputs = f.status[0], f.settings[0], uint64(len(f.heads)), uint64(len(f.gauges))
    slots, moving, measured, boost, top, total = first - outputs, uint64(settings["moving"]), 0, 1.0, -np.inf, 0.0
    status["astray"] = status["jump"] = 0.0
    if settings["classes"]:
        for k in span(outputs):
            top = max(top, f.z[slots + k])
        for k in span(outputs):
            f.product[k, 0] = f.z[slots + k]
            total += math.exp(f.z[slots + k] - top)
    for k in span(outputs):
        value, f.past_y[place, k] = f.past_y[place, k], np.nan
        if not math.isnan(value):
            noise = f.measurement[k]
            if settings["classes"]:  # the logit and variance that give the log loss its slope and curvature
                chance = math.exp(f.product[k, 0] - top) / total
                noise = 1.0 / max(chance * (1.0 - chance), SUREST)
                value = f.product[k, 0] + (value - chance) * noise
            _take_in(f, k, value - f.z[slots + k], noise, side, learning)
            measured += 1
        boost = max(boost, f.gauges[k]["recent"] / (CALM * f.gauges[k]["usual"]))
    boost = min((boost * boost) * (boost * boost), settings["most_boost"])
    status["measurements"] += measured > 0
    if measured:
        status["latched"] = status["latched"] + 1 if at_bound and status["astray"] > 0.5 else 0.0
    status["pace"] = boost if measured else boost * settings["late"]
    for slot in span(slots):
        f.state[slot] = clip(f.z[slot], f.heads[slot]["low"], f.heads[slot]["high"])
        for j in span(slots if status["jump"] else ZERO):
            f.joint[slot, j] += status["jump"] * f.prior[slot, j]
    if learning and measured:
        for p in range(moving):
            f.z[first + p] *= LEAK - RETREAT * status["astray"]
        for p in span(ZERO if settings["readout"] else moving):
            f.weights[f.columns[p]["link"]] = f.columns[p]["fitted"] + f.z[first + p]
        for k in span(uint64(len(f.columns)) - moving):  # as much as would last if the next gap were like the last
            gauge = f.gauges[k]
            gauge["carried"], gauge["fading"] = f.z[first + moving + k] * gauge["fading"] * settings["carry"], 1.0
        if slots and moving and _unsettled(f):
            status["latched"] = LATCHED


@inline
def _unsettled(f: Filter) -> bool:
    """Whether a recovery from gross errors has failed. `shaken` counts to 0: down after those, up after a failure."""
    status, failed = f.status[0], False
    if status["shaken"] < 0:
        status["shaken"] += 1
    elif max(status["astray"], status["jump"]) > 0.5:
        status["shaken"] = 2 * SETTLING
    elif status["shaken"]:
        for k in span(len(f.gauges)):
            failed |= (status["shaken"] <= SETTLING) & (f.gauges[k]["recent"] > UNSETTLED)
        failed &= status["astray"] > SLIGHT
        status["shaken"] = -SETTLING if failed else status["shaken"] - 1
    return failed


@inline
def _restart(f: Filter) -> None:
    """Go back to the first state and, unless the weights are frozen, to the fitted weights."""
    status = f.status[0]
    status["restarts"], status["latched"] = status["restarts"] + 1, 0.0
    for slot in span(len(f.state)):
        f.state[slot] = f.start[slot]
    for j in span(len(f.heads) if status["frozen"] else len(f.z)):
        f.z[j] = 0.0
        for k in span(len(f.joint) if j < len(f.joint) else 0):
            f.joint[j, k] = f.prior[j, k]
    for p in span(0 if status["frozen"] else f.settings[0]["moving"]):
        f.weights[f.columns[p]["link"]] = f.columns[p]["fitted"]
    for k in span(len(f.gauges)):
        gauge = f.gauges[k]
        gauge["recent"], gauge["usual"], gauge["drift"], gauge["carried"] = 1.0, 1.0, 1.0, 0.0


@inline
def _advance(f: Filter, buffer: Floats, state: Floats, place: np.uint64, count: np.uint64) -> None:
    tables = f.units, f.links, f.slot_at, f.weights, buffer, f.groups, f.terms
    call(f.settings[0]["advance"], tables, (state, f.past_u, place, count))


@inline
def _linearize(f: Filter) -> None:
    call(f.settings[0]["linearize"], (f.units, f.links, f.weights, f.buffer), (f.targets, f.reach, f.local, ONE))


@inline
def _read_outputs(f: Filter, buffer: Floats, t: np.uint64, jacobian: bool) -> None:
    """The outputs at time t of a buffer, into z. A read-out is run at its fitted weights, so its changes are added."""
    settings, first = f.settings[0], uint64(len(f.heads))
    slots = first - uint64(len(f.gauges))
    if jacobian or settings["readout"]:
        fill_jacobian(f.heads, f.columns, f.local, buffer, slots, t, f.jacobian)
    for k in span(first - slots):
        f.z[slots + k] = buffer[f.output_at[k] + t]
        if settings["readout"]:
            f.z[slots + k] += dot(f.jacobian[k], f.z, first, first + uint64(settings["moving"]))


@inline
def _report(f: Filter, row: Floats) -> None:
    """The outputs in z, in their own units."""
    outputs, inputs, first = uint64(len(f.gauges)), uint64(len(f.stand_in)), uint64(len(f.heads))
    for k in span(outputs):
        signal, value = f.signals[inputs + k], f.z[first - outputs + k] + f.gauges[k]["carried"]
        value = 0.0 if f.settings[0]["guarded"] and not abs(value) < LOST else value
        row[k] = value * signal["scale"] + signal["offset"]


@folded
def _filter_row(f: Filter, place: np.uint64) -> None:
    """Finish the step of the row at this place of the ring, whose outputs are in z, and correct it."""
    status, settings, first, outputs = f.status[0], f.settings[0], uint64(len(f.heads)), uint64(len(f.gauges))
    slots, disturbances, sound, at_bound = first - outputs, first + uint64(settings["moving"]), True, False
    learning = settings["guarded"] and status["frozen"] + status["warmup"] + f.past_bad[place] == 0
    side = uint64(len(f.joint)) if learning else first
    if learning:
        _age(f, side)
    propagate(f.heads, f.noisy, f.local, f.jacobian, f.product, f.joint, side)
    for i in span(first):
        if i < slots:
            head, f.z[i] = f.heads[i], f.state[i]
            if not head["low"] < f.z[i] < head["high"]:
                at_bound = True
                # A clipped output has no slope, and so no gain; but its measurement says what it should have been.
                if head["output"] >= 0 and not settings["guarded"] and not math.isnan(f.past_y[place, head["output"]]):
                    f.z[i] = f.past_y[place, head["output"]]
        elif disturbances < side:
            f.z[i] += f.z[disturbances + i - slots]
        sound &= abs(f.z[i]) < LOST
    _correct(f, place, side, learning, at_bound)
    status["warmup"] = max(status["warmup"] - 1, 0.0)
    if settings["guarded"] and (status["latched"] >= LATCHED or not sound):
        _restart(f)


@kernel
def filter_rows(f: Filter, u: Floats, y: Floats, aligned: bool, out: Floats) -> None:
    """A row of `out` gets the predicted outputs, the square of the drift signal, and whether an input was outside.

    A row of `y` belongs to the same row of `u` if `aligned`, and else to the row `delay` before it. The filter keeps
    `delay` rows behind, and each prediction is a free run from there to the newest row.
    """
    status, outputs, readout = f.status[0], uint64(len(f.gauges)), f.settings[0]["readout"]
    ring, delay, done = uint64(len(f.past_u)), uint64(f.settings[0]["delay"]), ZERO
    while done < uint64(len(u)):
        clock = uint64(status["clock"])
        behind, front = min(clock, delay), clock % ring
        back = (clock - behind) % ring
        count = min(uint64(len(u)) - done, ring - max(front, back), uint64(BLOCK)) if clock >= delay else ONE
        for t in span(count):
            y_place = front + t if aligned else back + t if clock >= delay else ring
            out[done + t, outputs + ONE] = _receive(f, u, y, done + t, front + t, y_place)
        # A read-out's features do not depend on what is learnt, so they come a block at a time, which vectorises.
        rows = count if readout else ONE
        for t in span(count):
            time = last = t if readout else ZERO
            fresh = time == ZERO
            if delay and fresh:
                for slot in span(len(f.state)):
                    f.ahead[slot] = f.state[slot]
                place, left = (back + t, behind + ONE) if len(f.state) else (front + t, rows)
                while left:
                    part = min(left, ring - place, uint64(BLOCK))
                    _advance(f, f.buffer_ahead, f.ahead, place, part)
                    place, left, last = (place + part) % ring, left - part, part - rows
            if fresh and (readout or clock >= delay):
                _advance(f, f.buffer, f.state, back + t, rows)
                if not readout or f.local[f.targets[0], 0, 0] == 0.0:  # a read-out's derivatives never change
                    _linearize(f)
            for stage in range(2 if delay and clock >= delay else 1):  # the newest row, and then the filter's
                leading = delay > ZERO and stage == 0
                _read_outputs(f, f.buffer_ahead if leading else f.buffer, last if leading else time, not leading)
                if stage == 0:
                    _report(f, out[done + t])
            if clock >= delay:
                _filter_row(f, back + t)
            out[done + t, outputs] = 0.0
            for k in span(outputs):
                out[done + t, outputs] = max(out[done + t, outputs], f.gauges[k]["drift"])
            status["clock"] += 1
        status["rows"] += count
        done += count


_compiled: list[Callable[..., None]] = []


def runner(f: Filter) -> partial[None]:
    """`filter_rows` for this filter, without Numba's check of each argument's type, which costs more than a step.

    Every filter has the same types. The other arrays must be C-order float64, with two dimensions.
    """
    if not _compiled:
        rows = numba.typeof(np.empty((1, 1)))
        _compiled.append(filter_rows.compile((HandleType(f), rows, rows, numba.boolean, rows)))
    tables = f.units, f.links, f.slot_at, f.weights, f.buffer, f.groups, f.terms
    f.settings["advance"] = address(advance, *tables, f.state, f.past_u, ONE, ONE)
    f.settings["linearize"] = address(
        linearize, f.units, f.links, f.weights, f.buffer, f.targets, f.reach, f.local, ONE
    )
    return partial(_compiled[0], Handle(f))
