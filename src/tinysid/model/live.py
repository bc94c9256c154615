"""A model in service: it predicts, and then learns, sample by sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import DataError, OptionError
from tinysid.files import PathLike
from tinysid.filtering.loop import runner
from tinysid.filtering.tables import COUNTS
from tinysid.model import resuming
from tinysid.model.adaptation import MOST_DELAY, Adaptation
from tinysid.model.learning import adaptation_of, adaptive_filter, bounded_for
from tinysid.model.signals import matched, measurements
from tinysid.model.simulator import Simulator, State, checked_state
from tinysid.training.losses import softmax

DRIFTING = 3.0
STEP_SIZE = 0.1
M = TypeVar("M", bound=Simulator)
_SEQUENCES = frozenset([list, tuple])


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a live model had learnt at one moment."""

    owner: tuple[Any, ...]
    changes: Floats
    covariance: Floats


class Live(Generic[M]):
    """Made by `Model.online`. A model that `save` wrote carries on where it stopped, unless it is given a start.

    delay:     each measurement given to `step` is that of this many steps before.
    rule:      "kalman", or "delta" for the normalised delta rule with this `step_size`.
    weights:   the links that may move: "readout", "bias", "all", or names such as "u[k-1] -> y", where * is anything.
    rate:      scales the drift that the Kalman rule expects of the weights.
    warmup:    the measurements of this many first rows only set the state. `y_init` gives them in advance.
    state:     where a simulation has got to.
    """

    def __init__(
        self,
        model: M,
        delay: int = 0,
        *,
        rule: str | None = None,
        weights: str | Sequence[str] | None = None,
        rate: float | None = None,
        step_size: float | None = None,
        warmup: int = 0,
        y_init: Any = None,
        state: State | None = None,
    ) -> None:
        _check_options(delay, rule, rate, step_size, warmup)
        adaptation = adaptation_of(model, weights)
        saved, self._links, self.delay = adaptation.checkpoint, np.array(adaptation.links, dtype=np.int64), int(delay)
        usual = saved.step_size if saved else 0.0
        step_size = step_size or {None: usual, "kalman": 0.0, "delta": usual or STEP_SIZE}[rule]
        saved = saved if bool(step_size) == bool(usual) else None  # one rule cannot use the other's memory
        weight = model.network.weight.copy()
        weight[self._links] = saved.fitted if saved else weight[self._links]
        drift = [value * (rate or 1.0) for value in adaptation.drift]
        adaptation = adaptation.model_copy(update={"drift": drift, "checkpoint": None})
        network = bounded_for(model.network.with_weights(weight), self._links)
        self._model, self._width = replace(model, network=network, adaptation=adaptation), len(network.outputs)

        self._filter = adaptive_filter(self._model, adaptation, self.delay, float(step_size))
        # Only a second filter can tell what a dynamic model's fitted weights would have done: its state is another.
        witness = [] if model.static else [adaptive_filter(self._model, Adaptation(links=[], drift=[]), self.delay)]
        self._filters = [*witness, self._filter]
        self._runners = [runner(own) for own in self._filters]

        u, y, self._last = np.empty((1, len(model.inputs))), np.empty((1, self._width)), np.zeros((1, self._width + 2))
        calls = [None, *(partial(run, u, y, False, self._last) for run in self._runners)][-2:]
        self._one_row: Any = u[0].data, y[0].data, u.size == 1, y.size == 1, *calls, self._last[0, :-2].copy
        self._nothing = np.full(self._width, np.nan).data
        self._y_init: Floats = y[:0]
        self._simple = False
        if saved:
            resuming.restore(self._filters, saved)
        if warmup or y_init is not None or state is not None or (saved and saved.delay != delay):
            self.restart(warmup, y_init, state)

    def step(self, u: Any = (), y: Any = None) -> Floats:
        """The outputs for this input, or a classifier's probabilities. Then the model learns from `y`, if given."""
        if self._simple:  # every microsecond counts here; a memoryview is quick, and refuses a wrong shape or type
            inputs, measured, one_input, one_output, witness, learner, predicted = self._one_row
            try:
                if one_input and isinstance(u, float):
                    inputs[0] = u
                else:
                    inputs[:] = np.array(u, float) if type(u) in _SEQUENCES else u
                if one_output and (y is None or isinstance(y, float)):
                    measured[0] = math.nan if y is None else y
                else:
                    measured[:] = self._nothing if y is None else np.array(y, float) if type(y) in _SEQUENCES else y
            except (TypeError, ValueError, NotImplementedError):
                pass
            else:
                if witness:
                    witness()
                learner()
                return predicted()
        return self._run(_as_row(() if u is None else u), None if y is None else _as_row(y), aligned=False)[0, :-2]

    def run(self, u: Any, y: Any = None, *, signals: bool = False) -> Floats:
        """`step` for each row of a log. Row k of `y` belongs to row k of `u`, and is held back for `delay` rows.

        With `signals`, two more columns hold `drift` and `outside` at each row.
        """
        if u is None or isinstance(u, int | np.integer):  # a series with no input
            u = np.empty((u or (0 if y is None else len(y)), 0))
        out = self._run(u, y, aligned=True)
        np.sqrt(out[:, -2], out=out[:, -2])
        return out if signals else np.ascontiguousarray(out[:, :-2])

    def restart(self, warmup: int = 0, y_init: Any = None, state: State | None = None) -> None:
        """Start a new run of the plant, and keep what has been learnt."""
        state = None if state is None else checked_state(self._model, state)
        self._y_init, self._simple = self._y_init[:0] if y_init is None else measurements(self._model, y_init), False
        for own in self._filters:
            resuming.new_run(own, max(warmup, len(self._y_init)), state)

    @property
    def drift(self) -> float:
        """The recent error of the fitted weights, over the error expected of them: near 1 while the plant holds."""
        return math.sqrt(self._filters[0].gauges["drift"].max())

    @property
    def drifting(self) -> bool:
        return self.drift > DRIFTING

    @property
    def outside(self) -> bool:
        """Whether an input of the last row lay outside its training range."""
        return bool(self._last[0, -1])

    @property
    def counts(self) -> dict[str, int]:
        """Rows, measurements, and each kind of thing that the safeguards have met."""
        counts = {name: int(self._filter.status[name][0]) for name in COUNTS}
        return counts | {"missing": counts["missing"] // self._width} if self._model.labels else counts

    @property
    def weights(self) -> dict[str, float]:
        """The present value of each weight that may move."""
        names, values = self._model.network.link_names(), self._weights()
        return {names[link]: float(values[link]) for link in self._links}

    @property
    def frozen(self) -> bool:
        return bool(self._filter.status["frozen"][0])

    def freeze(self) -> None:
        """Stop learning. Measurements still correct the state."""
        self._filter.status["frozen"] = 1
        self.rollback(self.snapshot())

    def as_baseline(self) -> "Live":
        """Freeze it for a comparison: it can no longer be saved, and spares the filter that `drift` needs."""
        self.freeze()
        del self._filters[:-1], self._runners[:-1]
        return self

    def unfreeze(self) -> None:
        self._filter.status["frozen"] = 0

    def snapshot(self) -> Snapshot:
        own, heads = self._filter, len(self._filter.heads)
        owner = (own.columns["link"].tobytes(), own.columns["fitted"].tobytes(), len(own.joint))
        return Snapshot(owner, own.z[heads : heads + len(self._links)].copy(), own.joint[heads:, heads:].copy())

    def rollback(self, snapshot: Snapshot | None = None) -> None:
        """Go back to the weights of a snapshot, or else to the fitted ones. The plant's state stays in the present."""
        own, heads = self._filter, len(self._filter.heads)
        if snapshot and snapshot.owner != self.snapshot().owner:
            raise OptionError("This snapshot was taken of another model, or under other options")
        own.z[heads:], own.gauges["carried"], own.joint[heads:], own.joint[:, heads:] = 0, 0, 0, 0
        own.z[heads : heads + len(self._links)] = snapshot.changes if snapshot else 0
        own.joint[heads:, heads:] = snapshot.covariance if snapshot else own.prior[heads:, heads:]
        if not own.settings["readout"][0]:
            own.weights[:] = self._weights()

    def model(self) -> M:
        """An ordinary model with the present weights."""
        return replace(self._model, network=self._model.network.with_weights(self._weights()))

    def save(self, path: PathLike) -> None:
        """Write a model file that has the present weights, and whose `online` carries on exactly from here."""
        resuming.checkpointed(self.model(), self._filters).save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (resuming.checkpointed(self.model(), self._filters), self.delay), {"_y_init": self._y_init}

    def __repr__(self) -> str:
        return f"Live({len(self._links)} weights {'frozen' if self.frozen else 'moving'}, {self.counts['rows']} rows)"

    def _weights(self) -> Floats:
        weights, heads = self._model.network.weight.copy(), len(self._filter.heads)
        weights[self._links] += self._filter.z[heads : heads + len(self._links)]
        return weights

    def _run(self, u: Any, y: Any, aligned: bool) -> Floats:
        model, clock = self._model, int(self._filter.status["clock"][0])
        inputs = matched(u, model.inputs, "u")
        measured = np.full((len(inputs), self._width), np.nan) if y is None else measurements(model, y)
        if len(measured) != len(inputs):
            raise DataError(f"u has {len(inputs)} rows and y has {len(measured)}")
        outs = np.empty((len(self._filters), len(inputs), self._width + 2))
        if not len(inputs):
            return outs[0]
        if (first := clock - (0 if aligned else self.delay)) >= 0:
            given = self._y_init[first : first + len(measured)]
            np.copyto(measured[: len(given)], given, where=~np.isnan(given))
        for own, run, out in zip(self._filters, self._runners, outs, strict=True):
            if not clock:
                resuming.settle_at(own, inputs[0], self.model() if own is self._filter else model)
            run(inputs, measured, aligned, out)
        out[:, -2], self._last[0] = outs[0, :, -2], out[-1]
        self._simple = not model.labels and (
            not len(self._y_init) or first + len(out) >= len(self._y_init) + self.delay
        )
        if model.labels:
            out[:, :-2] = softmax(out[:, :-2])
        return out


def _as_row(values: Any) -> Any:
    """One sample as a table of one row; a dict or a series keeps its names."""
    if hasattr(values, "keys"):
        import pandas as pd

        return values if hasattr(values, "columns") else pd.DataFrame([dict(values)])
    return np.asarray(values, dtype=object).reshape(1, -1).tolist()


def _check_options(delay: int, rule: str | None, rate: float | None, step_size: float | None, warmup: int) -> None:
    if not isinstance(delay, int | np.integer) or not 0 <= delay <= MOST_DELAY:
        raise OptionError(f"The delay is a whole number of rows from 0 to {MOST_DELAY:,}, not {delay!r}")
    if not isinstance(warmup, int | np.integer) or not 0 <= warmup < 2**53:
        raise OptionError(f"The warm-up is a whole number of rows, 0 or more, not {warmup!r}")
    if rule not in (None, "kalman", "delta"):
        raise OptionError(f"The rule is 'kalman' or 'delta', not {rule!r}")
    if rate is not None and (rule == "delta" or step_size is not None or not 1e-9 <= rate <= 1e9):
        raise OptionError("The rate goes with the Kalman rule, and is a factor from 1e-9 to 1e9")
    if step_size is not None and (rule == "kalman" or not 0 < step_size < 2):
        raise OptionError("The step size goes with the delta rule, and lies between 0 and 2")
