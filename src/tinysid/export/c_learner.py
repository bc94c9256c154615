"""The tables and lines of the C's online rule, which follows filtering/loop.py."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tinysid.errors import OptionError
from tinysid.export.c_filter import Filter, sensor_variances
from tinysid.export.c_layout import Layout
from tinysid.export.c_step import fill_lines
from tinysid.filtering import loop
from tinysid.model.learning import adaptation_of, adaptive_filter, bounded_for
from tinysid.model.model import Model

MOST_ESTIMATES = 600  # their covariance takes over a megabyte
LEVELS = ("GATE", "CALM", "UNSETTLED", "SLIGHT", "LOST", "SUREST")
RATES = ("RECENT", "USUAL", "FADE", "ROUNDING", "LEAK", "RETREAT", "DISTURBANCE_DECAY")


def adapting(model: Model) -> Model:
    """The model as the device starts it: at its present weights, with its rule and the bounds that learning needs."""
    adaptation = adaptation_of(model).model_copy(update={"checkpoint": None})
    if (size := len(adaptation.links) + len(model.start.state) + 2 * len(model.network.outputs)) > MOST_ESTIMATES:
        raise OptionError(
            f"--adaptive is limited to {MOST_ESTIMATES} states and moving weights, and this model has {size:,}. "
            "Fit a smaller one with --max-links."
        )
    network = bounded_for(model.network, np.array(adaptation.links, dtype=np.int64))
    return replace(model, network=network, adaptation=adaptation)


class Learner:
    """The estimates are the outputs, the dynamic state, the weights' changes and the outputs' offsets."""

    fade_rows, latched, settling = loop.FADE_ROWS, loop.LATCHED, loop.SETTLING
    counters = ("fresh", "bad_input", "clock", "latched", "shaken")  # the state's integer members

    def __init__(self, c: Layout, correction: Filter) -> None:
        model, network, place = c.model, c.network, correction.place
        assert model.adaptation is not None
        tables = adaptive_filter(model, model.adaptation)
        self.moving, self.offsets = len(c.moving), len(model.adaptation.disturbance)
        self.heads = len(correction.seeds)
        self.size = self.heads + self.moving + self.offsets
        self.rule = {name: c.number(getattr(loop, name)) for name in LEVELS + RATES}
        self.divergence_limit = self.rule["LOST"]
        self.late, self.most_boost = (c.number(tables.settings[name][0]) for name in ("late", "most_boost"))
        self.drift = c.table(tables.columns["drift"])
        self.prior = c.table(np.diag(tables.prior)[self.heads :])
        self.state_prior = c.table(tables.prior[np.tril_indices(correction.slots)]) if correction.slots else []
        pairs = zip(sensor_variances(c), tables.measurement, strict=False)  # a classifier's are not used
        self.noise = c.table(value for plain, guarded in pairs for value in (plain, max(plain, guarded)))
        limits = list(zip(tables.signals["least"].tolist(), tables.signals["most"].tolist(), strict=True))
        self.input_limits = limits[: network.input_count]
        self.believable = c.table(np.ravel(limits[network.input_count :]))

        self.targets = [place.get(unit, 0) for unit in tables.columns["unit"].tolist()] or [0]
        self.signals, self.readings = list(_signal_lines(c, place)), list(_reading_lines(c))
        state = [(unit, lag - 1) for unit, lag in network.plan.slots.tolist() if unit > c.one or lag == 1]
        values = [c.value(unit, delay, low=low) for unit, delay in state for low in c.parts(unit)]
        self.save = [f"s->first[{k}] = {value};" for k, value in enumerate(values)]
        self.start = [*self.save, "s->pace = 1;"]
        self.start += [f"s->fading[{k}] = 1;" for k in range(self.offsets)]
        self.restore = [f"{value} = s->first[{k}];" for k, value in enumerate(values)] + list(fill_lines(c))

    def members(self, outputs: int) -> dict[str, int]:
        """The state's real members, and their lengths."""
        sizes = {"change": max(self.size - self.heads, 1), "covariance": self.size * (self.size + 1) // 2}
        gauges = ["recent", "usual"] + ["carried", "fading"] * bool(self.offsets)
        return (
            sizes
            | dict.fromkeys(gauges, outputs)
            | {"pace": 0, "astray": 0, "jump": 0}
            | ({"first": len(self.save)} if self.save else {})
        )

    def stack_values(self, correction: Filter) -> int:
        return self.heads * (2 * self.size + len(correction.noisy) + 3) + correction.entries + self.size


def _signal_lines(c: Layout, place: dict[int, int]) -> Iterator[str]:
    """From the derivative by a link's target to that by its weight."""
    network = c.network
    for link, column in c.moving.items():
        if network.target[link] not in place:  # it reaches no output
            yield f"by_weight[{column}] = 0;"
        elif network.source[link] != c.one:
            yield f"by_weight[{column}] *= {c.keep(int(network.source[link]), int(network.delay[link]))};"


def _reading_lines(c: Layout) -> Iterator[str]:
    """The scaled outputs and measurements, and whether the step has left the state sound and off its bounds."""
    for k, unit in enumerate(c.network.outputs.tolist()):
        yield f"estimate[{k}] = {c.keep(unit)};"
        yield f"measured[{k}] = {f'y[{k}]' if c.model.labels else c.scaled(f'y[{k}]', c.model.outputs[k])};"
    for unit, lag in c.network.plan.dynamic_slots:
        yield f"sound &= fabs{c.suffix}({c.value(unit, lag - 1)}) < {c.number(loop.LOST)};"
        if bounds := c.bounds(unit):
            yield f"at_bound |= !{c.name}_within({c.value(unit, lag - 1)}, {bounds});"
