"""Everything that the filter's kernel reads and writes, gathered once so that a step passes almost nothing."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.network.graph import spread
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.plan import BLOCK, Table

FIRST_ROWS = 100  # the weights start as uncertain as this many rows of drift would make them
DISTURBANCE_DECAY = 0.75
MOST_BOOST, MOST_DRIFT = (
    1e8,
    1e-3,
)  # limits on a burst of learning: as a factor, and as a typical weight's gain in variance

COUNTS = ("rows", "measurements", "missing", "outliers", "bad_inputs", "outside", "restarts")
STATUS = np.dtype(
    [(name, "f8") for name in (*COUNTS, "clock", "warmup", "frozen", "pace", "astray", "latched", "surprise")]
)
GAUGE = np.dtype([(name, "f8") for name in ("recent", "usual", "drift", "carried", "fading")])
SIGNAL = np.dtype([(name, "f8") for name in ("offset", "scale", "low", "high", "least", "most")])


@dataclass(frozen=True, eq=False)
class Learning:
    """The links that move, and the variance that each gains in a row; `late` scales it after an unmeasured row.

    `disturbance` is the variance that a passing offset of each output gains in a row; empty for none.
    A `step_size` selects the normalised delta rule.
    """

    links: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    drift: Floats = field(default_factory=lambda: np.empty(0))
    late: float = 1.0
    disturbance: Floats = field(default_factory=lambda: np.empty(0))
    step_size: float = 0.0
    classes: bool = False


class Filter(NamedTuple):
    """The filter estimates `z` = [dynamic state; outputs; changes of the weights; disturbances].

    `joint` is its covariance. All that lasts from one row to the next is a view of `memory`.
    """

    units: Table
    links: Table
    slot_at: Table
    buffer: Floats
    buffer_ahead: Floats
    targets: Table
    reach: Table
    local: Floats
    output_at: Table
    heads: Table  # the state and outputs in z: the target whose derivatives each has, or −1 for a slot that shifts
    columns: Table  # the rest of z
    noisy: Table
    measurement: Floats
    signals: Table  # inputs, then outputs
    settings: Table
    jacobian: Floats
    product: Floats
    gain: Floats
    ahead: Floats
    prior: Floats
    memory: Floats
    status: Table
    gauges: Table
    weights: Floats
    start: Floats  # the state to restart from; NaN until the first input is known
    state: Floats
    z: Floats
    joint: Floats
    stand_in: Floats  # for a missing input
    past_u: Floats  # rings of the rows that wait for their measurement
    past_y: Floats
    past_bad: Floats


def _records(**columns: object) -> Table:
    arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))  # type: ignore[arg-type]
    return np.array(np.rec.fromarrays(arrays, names=list(columns))).view(
        [(name, array.dtype) for name, array in zip(columns, arrays, strict=True)]
    )


def only_training(network: Network, links: Ints) -> Network:
    return replace(network, frozen=~np.isin(np.arange(network.link_count), links))


def is_readout(network: Network, links: Ints) -> bool:
    """Whether the network is static, and its outputs are linear in these weights."""
    after = spread(network.target[links], network.source, network.target, len(network.kinds))
    plain = (network.kinds == Kind.LINEAR) & np.isinf(network.low) & np.isinf(network.high)
    return not network.delay.any() and bool(plain[after].all() and not after[network.source[links]].any())


def build_filter(
    network: Network,
    process: Floats,
    measurement: Floats,
    prior: Floats,
    delay: int = 0,
    learning: Learning | None = None,
    signals: Table | None = None,
) -> Filter:
    """Without `learning` the filter corrects the state alone, and has no safeguards. It starts from a zero state."""
    guarded, learning = learning is not None, learning or Learning()
    if guarded:  # derivatives that lead to no moving weight are not worth taking
        network = only_training(network, learning.links)
    plan, tables = network.plan, network.plan.derivatives
    inputs, outputs, moving = network.input_count, len(network.outputs), len(learning.links)
    unit, lag = plan.slots[: plan.dynamic].T
    carried = np.where(lag == 1, tables.slots["target"].astype(np.int64), -1)
    head_units = np.append(unit, network.outputs)
    heads = _records(
        target=np.append(carried, tables.output_targets.astype(np.int64)),
        low=network.low[head_units],
        high=network.high[head_units],
    )
    disturbed = network.outputs[: len(learning.disturbance)]
    columns = _records(
        link=np.append(learning.links, 0 * disturbed).astype(np.uint64),
        unit=np.append(network.target[learning.links], disturbed).astype(np.uint64),
        at=np.append(plan.links["at"][learning.links], np.full(len(disturbed), plan.at[inputs])).astype(np.uint64),
        drift=np.append(learning.drift, learning.disturbance),
        fitted=np.append(network.weight[learning.links], np.zeros(len(disturbed))),
    )
    settings = _records(
        delay=int(delay),
        moving=moving,
        late=float(learning.late),
        step_size=float(learning.step_size),
        carry=DISTURBANCE_DECAY**delay,
        most_boost=np.clip(MOST_DRIFT / (np.median(learning.drift) + 1e-300) if moving else 1.0, 1.0, MOST_BOOST),
        guarded=guarded,
        classes=learning.classes,
        readout=is_readout(network, learning.links),
    )
    if signals is None:
        signals = np.array([(0, 1, -np.inf, np.inf, -np.inf, np.inf)] * (inputs + outputs), SIGNAL)

    size, ring = len(heads) + len(columns), delay + BLOCK
    side = len(heads) if learning.step_size else size
    shapes = [(len(STATUS),), (outputs * len(GAUGE),), (network.link_count,), *[(len(plan.slots),)] * 2, (size,)]
    shapes += [(side, side), (inputs,), (ring, inputs), (ring, outputs), (ring,)]
    edges = np.cumsum([np.prod(shape) for shape in shapes])
    memory = np.zeros(edges[-1])
    status, gauges, *lasting = (a.reshape(shape) for a, shape in zip(np.split(memory, edges[:-1]), shapes, strict=True))
    noisy = np.flatnonzero(process)
    result = Filter(
        *(plan.units, plan.links, plan.slot_at, *np.zeros((2, plan.buffer_size)), *tables.arguments(1), plan.output_at),
        *(heads, columns, _records(unit=noisy.astype(np.uint64), variance=process[noisy])),
        *(np.array(measurement, dtype=np.float64), signals, settings),
        *(np.zeros((len(heads), size)), np.zeros((len(heads), size)), np.zeros(size)),
        *(np.zeros(len(plan.slots)), np.zeros((side, side))),
        *(memory, status.view(STATUS), gauges.view(GAUGE), *lasting),
    )
    result.prior[np.diag_indices(side)] = np.append(np.zeros(len(heads)), columns["drift"])[:side]
    result.prior[len(heads) : len(heads) + moving] *= FIRST_ROWS
    result.prior[: plan.dynamic, : plan.dynamic] = prior
    result.joint[:], result.weights[:], result.past_y[:], result.status["pace"] = (
        result.prior,
        network.weight,
        np.nan,
        1,
    )
    result.gauges[:], result.start[:] = (1, 1, 1, 0, 1), np.nan
    return result
