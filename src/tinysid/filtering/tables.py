"""Everything that the filter's kernel reads and writes, gathered once so that a step passes almost nothing."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.network.graph import reached
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.plan import BLOCK, Plan, Table

FIRST_ROWS = 100  # the weights start as uncertain as this many rows of drift would make them
DISTURBANCE_DECAY = 0.75
MOST_BOOST, MOST_DRIFT = 1e8, 1e-3  # of a burst of learning: as a factor, and as a typical weight's gain in variance

COUNTS = ("rows", "measurements", "missing", "outliers", "bad_inputs", "outside", "restarts")
_RUNNING = ("clock", "warmup", "frozen", "pace", "astray", "jump", "latched", "shaken", "surprise")
STATUS = np.dtype([(name, "f8") for name in (*COUNTS, *_RUNNING)])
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
    groups: Table
    terms: Table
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

    @property
    def memory(self) -> Floats:
        """The block that the fields from `status` on are views of."""
        return self.z.base  # type: ignore[return-value]


def _records(**columns: Any) -> Table:
    arrays = {name: np.atleast_1d(column) for name, column in columns.items()}
    table = np.empty(len(next(iter(arrays.values()))), [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        table[name] = array
    return table


def only_training(network: Network, links: Ints) -> Network:
    """The network with every other link frozen."""
    return _frozen_but(network.plan, tuple(links.tolist())).with_weights(network.weight)


@lru_cache(8)
def _frozen_but(plan: Plan, links: tuple[int, ...]) -> Network:
    """Kept, since its plan costs more than a short run, and choosing a rate takes a dozen of those."""
    network = replace(plan.network, frozen=~np.isin(np.arange(plan.network.link_count), links))
    return network.plan.network


def is_readout(network: Network, links: Ints) -> bool:
    """Whether the network is static, and its outputs are linear in these weights."""
    after = reached(network.target[links], network.source, network.target, len(network.kinds))
    plain = (network.kinds == Kind.LINEAR) & np.isinf(network.low) & np.isinf(network.high)
    return not network.delay.any() and bool(plain[after].all() and not after[network.source[links]].any())


def _heads(network: Network) -> Table:
    """`output` is the output whose last value a slot holds, or −1."""
    plan, tables = network.plan, network.plan.derivatives
    unit, lag = plan.slots[: plan.dynamic].T
    carried, units = np.where(lag == 1, tables.slots["target"].astype(np.int64), -1), np.append(unit, network.outputs)
    targets = np.append(carried, tables.output_targets.astype(np.int64))
    held = {own: k for k, own in enumerate(network.outputs.tolist())}
    output = [held.get(own, -1) if age == 1 else -1 for own, age in plan.dynamic_slots] + [-1] * len(network.outputs)
    return _records(target=targets, output=output, low=network.low[units], high=network.high[units])


def _columns(network: Network, learning: Learning) -> Table:
    """To the filter, a disturbance is one more weight on a link from the constant to its output."""
    plan, links, disturbed = network.plan, learning.links, network.outputs[: len(learning.disturbance)]
    constant = np.full(len(disturbed), plan.at[network.input_count])
    return _records(
        link=np.append(links, 0 * disturbed).astype(np.uint64),
        unit=np.append(network.target[links], disturbed).astype(np.uint64),
        at=np.append(plan.links["at"][links], constant).astype(np.uint64),
        drift=np.append(learning.drift, learning.disturbance),
        fitted=np.append(network.weight[links], np.zeros(len(disturbed))),
    )


def _settings(network: Network, learning: Learning, delay: int, guarded: bool) -> Table:
    typical = np.median(learning.drift) if len(learning.drift) else 1.0
    return _records(
        advance=0,  # the addresses of two kernels
        linearize=0,
        delay=int(delay),
        moving=len(learning.links),
        late=float(learning.late),
        step_size=float(learning.step_size),
        carry=DISTURBANCE_DECAY**delay,
        most_boost=np.clip(MOST_DRIFT / (typical + 1e-300), 1.0, MOST_BOOST),
        guarded=guarded,
        classes=learning.classes,
        readout=is_readout(network, learning.links),
    )


def _views(**shapes: tuple[int, ...]) -> dict[str, Any]:
    """Arrays of zeros that lie end to end in one block."""
    edges = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(np.zeros(edges[-1]), edges[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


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
    plan, heads, columns = network.plan, _heads(network), _columns(network, learning)
    inputs, outputs, slots, ring = network.input_count, len(network.outputs), len(plan.slots), delay + BLOCK
    size, noisy = len(heads) + len(columns), np.flatnonzero(process)
    side = len(heads) if learning.step_size else size
    unscaled = np.array([(0, 1, -np.inf, np.inf, -np.inf, np.inf)] * (inputs + outputs), SIGNAL)
    lasting = _views(
        status=(STATUS.itemsize // 8,),
        gauges=(outputs * GAUGE.itemsize // 8,),
        weights=(network.link_count,),
        start=(slots,),
        state=(slots,),
        z=(size,),
        joint=(side, side),
        stand_in=(inputs,),
        past_u=(ring, inputs),
        past_y=(ring, outputs),
        past_bad=(ring,),
    )
    lasting |= {"status": lasting["status"].view(STATUS), "gauges": lasting["gauges"].view(GAUGE)}
    result = Filter(
        **dict(zip(("targets", "reach", "local"), plan.derivatives.arguments(one_time=True), strict=True)),
        **_views(buffer=(plan.buffer_size,), buffer_ahead=(plan.buffer_size,), ahead=(slots,), gain=(size,)),
        **_views(jacobian=(len(heads), size), product=(len(heads), size), prior=(side, side)),
        **lasting,
        units=plan.units,
        links=plan.links,
        slot_at=plan.slot_at,
        groups=plan.groups,
        terms=plan.terms,
        output_at=plan.output_at,
        heads=heads,
        columns=columns,
        noisy=_records(unit=noisy.astype(np.uint64), variance=process[noisy].astype(np.float64)),
        measurement=np.array(measurement, dtype=np.float64),
        signals=unscaled if signals is None else signals,
        settings=_settings(network, learning, delay, guarded),
    )
    variances = np.concatenate([np.zeros(len(heads)), FIRST_ROWS * learning.drift, learning.disturbance])
    np.fill_diagonal(result.prior, variances[:side])
    result.prior[: plan.dynamic, : plan.dynamic] = prior
    result.joint[:], result.weights[:] = result.prior, network.weight
    result.status["pace"], result.gauges[:], result.start[:], result.past_y[:] = 1, (1, 1, 1, 0, 1), np.nan, np.nan
    return result
