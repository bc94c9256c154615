"""A model in service: it predicts, and then learns, sample by sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.record import Record
from tinysid.errors import DataError, ModelFileError, OptionError
from tinysid.files import PathLike
from tinysid.filtering.loop import entry
from tinysid.filtering.tables import COUNTS
from tinysid.model.adaptation import MOST_DELAY, Checkpoint
from tinysid.model.learning import UNLIMITED, adaptation_of, adaptive_filter, bounded_for
from tinysid.model.model import Model, State
from tinysid.model.signals import matched
from tinysid.training.objective import softmax

DRIFTING = 3.0
STEP_SIZE = 0.1


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a live model had learnt at one moment."""

    owner: tuple[Any, ...]
    changes: Floats
    covariance: Floats


class Live:
    """Made by `Model.online`. A model that `save` wrote carries on where it stopped.

    delay:     each measurement given to `step` is that of this many steps before.
    rule:      "kalman", or "delta" for the normalised delta rule with this `step_size`.
    weights:   the links that may move: "readout", "bias", "all", or names such as "u[k-1] -> y", where * is anything.
    rate:      scales the drift that the Kalman rule expects of the weights.
    warmup:    this many first measurements only set the state. `y_init` gives them in advance, as for `simulate`.
    state:     where a simulation has got to.
    """

    def __init__(
        self,
        model: Model,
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
        saved, links = adaptation.checkpoint, np.array(adaptation.links, dtype=np.int64)
        if rule or step_size or not saved:
            step_size = step_size or STEP_SIZE * (rule == "delta")
        else:
            step_size = saved.step_size
        if saved and step_size != saved.step_size:
            saved = None
        if saved:
            fitted = model.network.weight.copy()
            fitted[links] = saved.fitted
            model = replace(model, network=model.network.with_weights(fitted))
        drift = [value * (1.0 if rate is None else rate) for value in adaptation.drift]
        adaptation = adaptation.model_copy(update={"drift": drift, "checkpoint": None})
        self._model = replace(model, network=bounded_for(model.network, links), adaptation=adaptation)
        self._filter = adaptive_filter(self._model, adaptation, int(delay), float(step_size))
        self._call, self._links, self.delay = entry(self._filter), links, int(delay)
        self._u, self._y = np.empty((1, len(model.inputs))), np.empty((1, len(model.network.outputs)))
        self._out = np.zeros((1, self._y.shape[1] + 2))
        self._rows = self._u[0], self._y[0], self._out[0, :-2]
        self._y_init, self._simple = np.empty((0, self._y.shape[1])), False
        if saved:
            self._resume(saved)
        if warmup or y_init is not None or state is not None:
            self.restart(warmup, y_init, state)

    def step(self, u: Any = (), y: Any = None) -> Floats:
        """The outputs for this input, or a classifier's probabilities. Then the model learns from `y`, if given."""
        inputs, measured, predicted = self._rows
        kind = type(u)
        # Every microsecond counts here, so anything but plain numbers of the right count takes the long way.
        if self._simple and (
            len(u) if kind is np.ndarray and u.ndim or kind is list or kind is tuple else isinstance(u, float) or -1
        ) == len(inputs):
            try:
                inputs[...] = u
                if y is None or (isinstance(y, float) and len(measured) == 1):
                    measured.fill(math.nan if y is None else y)
                elif type(y) is np.ndarray and len(y) == len(measured):
                    measured[...] = y
                else:
                    measured[...] = self._measured(_as_row(y))[0]
            except (TypeError, ValueError):
                pass
            else:
                self._call(self._filter, self._u, self._y, False, self._out)
                return predicted.copy()
        return self._run(_as_row(() if u is None else u), None if y is None else _as_row(y), aligned=False)[0, :-2]

    def run(self, u: Any, y: Any = None, *, signals: bool = False) -> Floats:
        """`step` for each row of a log. Row k of `y` belongs to row k of `u`, and is held back for `delay` rows.

        With `signals`, two more columns hold `drift` and `outside` at each row.
        """
        out = self._run(np.empty((len(y) if u is None else u, 0)) if u is None or isinstance(u, int) else u, y, True)
        if not signals:
            return np.ascontiguousarray(out[:, :-2])
        np.sqrt(out[:, -2], out=out[:, -2])
        return out

    def restart(self, warmup: int = 0, y_init: Any = None, state: State | None = None) -> None:
        """Start a new run of the plant, and keep what has been learnt."""
        own, heads = self._filter, len(self._filter.heads)
        self._y_init = self._y_init[:0] if y_init is None or self._model.static else self._measured(y_init)
        own.status["clock"], own.status["warmup"] = 0, max(warmup, len(self._y_init))
        own.past_y[:], own.gauges["carried"], own.z[heads + len(self._links) :] = np.nan, 0, 0
        own.joint[:heads], own.joint[:, :heads] = own.prior[:heads], own.prior[:, :heads]
        own.start[:], self._simple = np.nan, False
        if state is not None:
            self._model._scaled_inputs(self._u[:0], state)
            own.start[:], own.joint[: len(state.covariance), : len(state.covariance)] = state.values, state.covariance
            if not self._model.static:
                own.stand_in[:] = state.last_input

    @property
    def drift(self) -> float:
        """The recent error that the fitted weights would make, over the error expected of them; near 1 if all is well."""
        return math.sqrt(self._filter.gauges["drift"].max())

    @property
    def drifting(self) -> bool:
        return self.drift > DRIFTING

    @property
    def outside(self) -> bool:
        """Whether an input of the last row lay outside its training range."""
        return bool(self._out[0, -1])

    @property
    def counts(self) -> dict[str, int]:
        """Rows, measurements, and each kind of thing that the safeguards have met."""
        counts = {name: int(self._filter.status[name][0]) for name in COUNTS}
        return counts | {"missing": counts["missing"] // len(self._model.labels or "y")}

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

    def unfreeze(self) -> None:
        self._filter.status["frozen"] = 0

    def snapshot(self) -> Snapshot:
        own, heads = self._filter, len(self._filter.heads)
        owner = (own.columns["link"].tobytes(), own.columns["fitted"].tobytes(), len(own.joint))
        return Snapshot(owner, own.z[heads : heads + len(self._links)].copy(), own.joint[heads:, heads:].copy())

    def rollback(self, snapshot: Snapshot | None = None) -> None:
        """Go back to the weights of a snapshot, or else to the fitted ones. The plant's state stays in the present."""
        own, heads, moving = self._filter, len(self._filter.heads), len(self._links)
        if snapshot and snapshot.owner != self.snapshot().owner:
            raise OptionError("This snapshot was taken of another model, or under other options")
        own.z[heads:], own.gauges["carried"], own.joint[heads:], own.joint[:, heads:] = 0, 0, 0, 0
        own.apart[:] = 0
        own.z[heads : heads + moving] = snapshot.changes if snapshot else 0
        own.joint[heads:, heads:] = snapshot.covariance if snapshot else own.prior[heads:, heads:]
        if not own.settings["readout"][0]:
            own.weights[:] = self._weights()

    def model(self) -> Model:
        """An ordinary model with the present weights."""
        return replace(self._model, network=self._model.network.with_weights(self._weights()))

    def save(self, path: PathLike) -> None:
        """Write a model file that has the present weights, and whose `online` carries on exactly from here."""
        self._checkpointed().save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (self._checkpointed(), self.delay)

    def __repr__(self) -> str:
        return (
            f"Live({len(self._links)} weights {'frozen' if self.frozen else 'moving'}, {self.counts['rows']} rows seen)"
        )

    def _weights(self) -> Floats:
        weights, heads = self._model.network.weight.copy(), len(self._filter.heads)
        weights[self._links] += self._filter.z[heads : heads + len(self._links)]
        return weights

    def _run(self, u: Any, y: Any, aligned: bool) -> Floats:
        own, model = self._filter, self._model
        inputs = np.require(matched(u, model.inputs, "u"), np.float64, "CAW")
        measured = np.full((len(inputs), self._y.shape[1]), np.nan) if y is None else self._measured(y)
        if len(measured) != len(inputs):
            raise DataError(f"u has {len(inputs)} rows and y has {len(measured)}")
        out, clock = np.empty((len(inputs), measured.shape[1] + 2)), int(own.status["clock"][0])
        if not len(out):
            return out
        if not clock:
            self._start(inputs[0])
        if clock < len(self._y_init) + self.delay and (first := clock - (0 if aligned else self.delay)) >= 0:
            given, measured = self._y_init[first : first + len(measured)], measured.copy()
            measured[: len(given)] = np.where(np.isnan(given), measured[: len(given)], given)
        self._call(own, inputs, measured, aligned, out)
        self._out[0] = out[-1]
        self._simple = not model.labels and clock + len(out) >= len(self._y_init) + self.delay * bool(len(self._y_init))
        if model.labels:
            out[:, :-2] = softmax(out[:, :-2])
        return out

    def _start(self, first_input: Floats) -> None:
        own = self._filter
        if np.isnan(own.start).any():
            signals = own.signals[: len(first_input)]
            scaled = (first_input - signals["offset"]) / signals["scale"]
            scaled = np.where((signals["least"] <= scaled) & (scaled <= signals["most"]), scaled, own.stand_in)
            own.start[:] = np.nan_to_num(self.model()._settled(scaled).values)
        own.state[:] = own.start

    def _measured(self, y: Any) -> Floats:
        """Rows of outputs, or one-hot rows for labels. A label that the model does not know is a bad measurement."""
        labels = self._model.labels
        if labels is None:
            return np.require(matched(y, self._model.outputs, "y"), np.float64, "CAW")
        codes, names = Record(np.empty((len(y), 0)), y).classes()
        rows = [[float(name == label) if name in labels else UNLIMITED for label in labels] for name in names]
        return np.array([*rows, [np.nan] * len(labels)])[np.nan_to_num(codes, nan=-1).astype(np.int64)]

    def _checkpointed(self) -> Model:
        model, own = self.model(), self._filter
        assert model.adaptation is not None
        checkpoint = Checkpoint(
            delay=self.delay,
            step_size=own.settings["step_size"][0],
            fitted=self._model.network.weight[self._links].tolist(),
            memory=[value if math.isfinite(value) else None for value in own.memory.tolist()],
        )
        return replace(model, adaptation=model.adaptation.model_copy(update={"checkpoint": checkpoint}))

    def _resume(self, saved: Checkpoint) -> None:
        """Under another delay, rows that wait for a measurement mean nothing, so a new run starts."""
        own, memory = self._filter, np.array(saved.memory, dtype=np.float64)
        row = own.past_u.shape[1] + own.past_y.shape[1] + 1
        if len(memory) != len(own.memory) + (saved.delay - self.delay) * row:
            raise ModelFileError("The model is damaged: the size of adaptation.checkpoint does not fit the network")
        shared = len(own.memory) - (0 if saved.delay == self.delay else len(own.past_u) * row)
        own.memory[:shared] = memory[:shared]
        if not (np.isfinite(own.z).all() and all(0 <= count < 2**53 for count in own.status[0].item()[:-1])):
            raise ModelFileError("The model is damaged: adaptation.checkpoint holds impossible values")
        if saved.delay != self.delay:
            self.restart()


def _as_row(values: Any) -> Any:
    """One sample as a table of one row; a dict or a series keeps its names."""
    if hasattr(values, "keys"):
        import pandas as pd

        return values if hasattr(values, "columns") else pd.DataFrame([dict(values)])
    return np.reshape(values, (1, -1))


def _check_options(delay: int, rule: str | None, rate: float | None, step_size: float | None, warmup: int) -> None:
    if not isinstance(delay, int | np.integer) or not 0 <= delay <= MOST_DELAY:
        raise OptionError(f"The delay is a whole number of rows from 0 to {MOST_DELAY:,}, not {delay!r}")
    if not isinstance(warmup, int | np.integer) or warmup < 0:
        raise OptionError(f"The warm-up is a whole number of rows, 0 or more, not {warmup!r}")
    if rule not in (None, "kalman", "delta"):
        raise OptionError(f"The rule is 'kalman' or 'delta', not {rule!r}")
    if rate is not None and (rule == "delta" or step_size is not None or not 1e-9 <= rate <= 1e9):
        raise OptionError("The rate goes with the Kalman rule, and is a factor from 1e-9 to 1e9")
    if step_size is not None and (rule == "kalman" or not 0 < step_size < 2):
        raise OptionError("The step size goes with the delta rule, and lies between 0 and 2")
