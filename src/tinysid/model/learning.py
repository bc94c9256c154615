"""From a model to its adaptive filter: which weights move, how fast, and within what limits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.names import match_column
from tinysid.data.plants import random_steps
from tinysid.errors import OptionError
from tinysid.filtering.tables import SIGNAL, Filter, Learning, build_filter, only_training
from tinysid.model.adaptation import MOST_MOVING, Adaptation
from tinysid.model.signals import UNLIMITED
from tinysid.model.simulator import Simulator, settled_state
from tinysid.network.graph import reached
from tinysid.network.kinds import is_linear, is_nonlinear
from tinysid.network.network import Network
from tinysid.network.running import Sensitivities, free_run
from tinysid.pruning.names import named_links

MOST_DYNAMIC, MOST_STATIC = 128, 512  # weights that move by default; a step costs their square
LATE_ROWS = 16  # the delay at which `Adaptation.late` holds in full
GENTLE = 4e-3  # the rate at which, in theory, adapting to nothing adds under 2% to the error
QUIETEST = 1e-10  # variance; float32 cannot tell a smaller noise from its own rounding
MARGIN, ABSURD = 0.05, 10.0  # in widths of the training range: beyond it a value is outside, or is a fault
FAR = 1e3  # in deviations: the bound that a loop gets if it has none and its weights are to move
PROBE_ROWS = 1000


def readout(network: Network) -> Ints:
    """The trainable links into the outputs; for an ensemble, those into its members' outputs."""
    units = len(network.kinds)
    passes = ~np.isin(network.target, network.target[network.trainable]) & (network.delay == 0)
    ends = reached(network.outputs, network.target[passes], network.source[passes], units)
    return np.flatnonzero(ends[network.target] & ~network.frozen)


def _in_unbounded_loop(network: Network) -> Bools:
    """For each link, whether a change to it could make a value grow without limit."""
    units = len(network.kinds)
    free = ~network.bounded[network.target] & ~network.bounded[network.source]
    source, target = network.source[free], network.target[free]
    back = source >= target
    looped = reached(target[back], source, target, units) & reached(source[back], target, source, units)
    return looped[network.source] & looped[network.target]


def default_links(network: Network, most: int | None = None) -> Ints:
    """A static net's read-out; in a dynamic net, the links into its linear units, but for those of unbounded loops.

    Past the limit, half the places go first to the read-out's bias and inputs, and the rest are spread evenly.
    """
    dynamic = bool(network.delay.any())
    most = most or (MOST_DYNAMIC if dynamic else MOST_STATIC)
    final = np.isin(np.arange(network.link_count), readout(network))
    linear = ~network.frozen & is_linear(network.kinds[network.target]) & dynamic
    links = np.flatnonzero((final | linear) & ~_in_unbounded_loop(network))
    if len(links) <= most:
        return links
    plain = links[final[links] & ~is_nonlinear(network.kinds[network.source[links]])]
    first = plain[np.argsort(network.source[plain] != network.input_count, kind="stable")[: most // 2]]
    rest = np.setdiff1d(links, first)
    return np.union1d(first, rest[np.linspace(0, len(rest) - 1, most - len(first)).astype(np.int64)])


def chosen_links(network: Network, weights: str | Sequence[str]) -> Ints:
    """The links that a user names: 'all', 'readout', 'bias', or patterns such as 'u[k-1] -> y' and 'h* -> y'."""
    trainable, chosen = network.trainable, []
    groups = {"all": trainable, "readout": readout(network)}
    groups["bias"] = groups["readout"][network.source[groups["readout"]] == network.input_count]
    for wanted in [weights] if isinstance(weights, str) else map(str, weights):
        found = groups[wanted] if wanted in groups else trainable[named_links(network, wanted)[trainable]]
        if not len(found) and wanted not in groups:
            names = np.array(network.link_names(), dtype=object)[trainable].tolist()
            found = trainable[[match_column(wanted, names, "The model", "trainable link")]]
        chosen += found.tolist()
    if not 0 < len(set(chosen)) <= MOST_MOVING:
        raise OptionError(f"From 1 to {MOST_MOVING:,} weights can move, and {weights!r} names {len(set(chosen)):,}")
    return np.unique(chosen)


@np.errstate(all="ignore")
def leverage(network: Network, links: Ints, u: Floats, state: Floats, whitening: Floats | float = 0.0) -> Floats:
    """The mean square of the outputs' derivative by each of these weights, over a free run."""
    if not len(links):
        return np.empty(0)
    if not network.delay.any() and np.isin(links, readout(network)).all():
        shares = np.ones(len(network.kinds))  # of an ensemble's members in its mean
        passing = np.isin(network.source, network.target[links]) & network.frozen
        shares[network.source[passing]] = network.weight[passing]
        features = free_run(network, u, probes=network.source[links])
        squares = np.square(features * shares[network.target[links]]).sum(axis=0)
    else:
        gain = np.ones((len(u), len(network.outputs)))
        chunks = Sensitivities(only_training(network, links)).chunks(u, state.copy(), gain, gain * whitening)
        squares = np.sum([np.square(chunk[:, : len(links)]).sum(axis=0) for chunk in chunks], axis=0)
    squares = np.nan_to_num(squares / len(u), nan=1e12).clip(max=1e12)
    return squares + (0.01 * np.median(squares) or 1e-2)  # an idle weight must not run wild


def adaptation_of(model: Simulator, weights: str | Sequence[str] | None = None) -> Adaptation:
    """The stored adaptation; or one for other weights, or for a model that has none, from a run on made-up inputs."""
    stored, network = model.adaptation, model.network
    if stored and weights is None:
        return stored
    rng = np.random.default_rng(0)
    levels = [random_steps(PROBE_ROWS, rng, 1 if model.static else 20, one.low, one.high) for one in model.inputs]
    u = np.ascontiguousarray(model.input_scaling.apply(np.reshape(levels, (-1, PROBE_ROWS)).T))
    state = settled_state(model, u[0]).values
    links = default_links(network) if weights is None else chosen_links(network, weights)
    both = np.union1d(links, stored.links if stored else links).astype(np.int64)
    squares = leverage(network, both, u, state, float(network.has_integrator))
    total = GENTLE / min(max(len(links), 1), 64) * max(float(np.mean(model.noise.measurement)), QUIETEST)
    if stored and stored.links:
        total = float(squares[np.searchsorted(both, stored.links)] @ stored.drift)
    drift = total / (len(links) * squares[np.searchsorted(both, links)])
    others = stored.model_dump(include={"late", "disturbance"}) if stored else {}
    return Adaptation(links=links.tolist(), drift=drift.tolist(), **others)


def bounded_for(network: Network, links: Ints) -> Network:
    """The network, with far bounds on each unit that these links could make unstable."""
    risky = np.isin(np.arange(len(network.kinds)), network.target[links[_in_unbounded_loop(network)[links]]])
    if not risky.any():
        return network
    low, high = (
        np.where(risky & np.isinf(bound), np.sign(bound) * FAR, bound) for bound in (network.low, network.high)
    )
    return replace(network, low=low, high=high)


def adaptive_filter(model: Simulator, adaptation: Adaptation, delay: int = 0, step_size: float = 0.0) -> Filter:
    """The filter that `Live` runs and an export copies, before its start. It takes signals in their own units."""
    share = min(np.log1p(delay) / np.log1p(LATE_ROWS), 1.0)
    learning = Learning(
        links=np.array(adaptation.links, dtype=np.int64),
        drift=np.array(adaptation.drift) * adaptation.late**share,
        late=adaptation.late ** (1 - share),
        disturbance=np.array([] if step_size else adaptation.disturbance),
        step_size=step_size,
        classes=model.labels is not None,
    )
    slots, measurement = len(model.start.state), np.maximum(model.noise.measurement, QUIETEST)
    process, prior = np.array(model.noise.process), np.reshape(model.noise.prior, (slots, slots))
    network = bounded_for(model.network, learning.links)
    result = build_filter(network, process, measurement, prior, delay, learning, signal_table(model))
    inputs = result.signals[: len(model.inputs)]
    result.stand_in[:] = model.input_scaling.apply(np.array([one.middle for one in model.inputs]))
    unused = ~np.isin(np.arange(len(inputs)), network.source)
    inputs[unused] = (0, 1, -np.inf, np.inf, np.inf, -np.inf)  # always replaced, and never counted
    return result


def signal_table(model: Simulator) -> np.ndarray:
    """Each signal's scaling; and, scaled, its training range and the limits of what is believable."""
    rows = []
    for place, signal in enumerate(model.inputs if model.labels else model.inputs + model.outputs):
        low, high = (signal.low - signal.offset) / signal.scale, (signal.high - signal.offset) / signal.scale
        any_level = place >= len(model.inputs) and model.network.has_integrator
        reach = UNLIMITED if any_level or not model.summary.rows or high <= low else ABSURD * (high - low)
        margin = MARGIN * (high - low)
        rows.append((signal.offset, signal.scale, low - margin, high + margin, low - reach, high + reach))
    return np.array(rows + [(0, 1, 0, 1, -1, 2)] * len(model.labels or ()), SIGNAL)
