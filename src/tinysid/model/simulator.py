"""A model's data and its runs, in the log's own units. `Model` adds scoring, equations and learning to this."""

import reprlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, overload
from weakref import WeakKeyDictionary

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.gaps import held
from tinysid.errors import DataError, DivergenceError, OptionError, warn
from tinysid.files import PathLike
from tinysid.filtering.correction import Tracker
from tinysid.model import file
from tinysid.model.adaptation import Adaptation
from tinysid.model.evidence import Evidence
from tinysid.model.intervals import Intervals
from tinysid.model.parts import Noise, Signal, Start, Summary
from tinysid.model.signals import matched, scaling_of
from tinysid.network.network import Network
from tinysid.network.running import free_run, settle
from tinysid.training.losses import softmax
from tinysid.training.samples import Scaling

DIVERGED = 1e100  # in training deviations; past this a square overflows soon

# Each model's last tracker, by horizon. It is taken out while it runs, so that threads never share one.
_idle_trackers: "WeakKeyDictionary[Simulator, dict[int, Tracker]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class State:
    """Where a simulation has got to, in scaled units: every delayed value, and the covariance of the dynamic ones.

    `last_step` holds the state before the last step and that step's input, until a measurement has corrected it.
    """

    values: Floats
    covariance: Floats
    last_input: Floats
    last_step: "State | None" = None


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """Never changes, and keeps no state between calls. A classifier has `labels`, and one logit output for each."""

    network: Network
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    start: Start
    noise: Noise
    sample_time: float | None = None
    labels: tuple[str, ...] | None = None
    adaptation: Adaptation | None = None
    intervals: Intervals | None = None
    summary: Summary = field(default_factory=Summary)
    evidence: Evidence = field(default_factory=Evidence)

    @classmethod
    def of(cls, network: Network) -> Self:
        """A model of a hand-built network, with no scaling, that starts from zero."""
        size, outputs = network.plan.dynamic, len(network.outputs)
        process = np.isin(np.arange(len(network.kinds)), network.plan.slots[:size, 0]) * 1e-2
        return cls(
            network,
            tuple(Signal(name=name, low=-1, high=1) for name in network.names[: network.input_count]),
            tuple(Signal(name=network.names[unit], low=-1, high=1) for unit in network.outputs),
            Start(state=[0.0] * size, steps=0),
            Noise(process=process.tolist(), measurement=[1e-2] * outputs, prior=np.eye(size).tolist()),
        )

    @property
    def links(self) -> int:
        return self.network.link_count

    @property
    def static(self) -> bool:
        """Whether the outputs depend on the present inputs alone."""
        return not self.network.delay.any()

    @property
    def input_names(self) -> list[str]:
        return [signal.name for signal in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [signal.name for signal in self.outputs]

    @cached_property
    def input_scaling(self) -> Scaling:
        return scaling_of(self.inputs)

    @cached_property
    def output_scaling(self) -> Scaling:
        return scaling_of(self.outputs)

    def initial_state(self, first_input: Any = ()) -> State:
        """The state that a simulation with no measurements starts from: settled at the first input."""
        return self._settled(self._scaled_inputs(np.reshape(first_input, (1, -1)), None)[0])

    @overload
    def simulate(
        self, u: Any, y_init: Any = None, *, state: State | None = None, return_state: Literal[False] = False
    ) -> Floats: ...

    @overload
    def simulate(
        self, u: Any, y_init: Any = None, *, state: State | None = None, return_state: Literal[True]
    ) -> tuple[Floats, State]: ...

    def simulate(
        self, u: Any, y_init: Any = None, *, state: State | None = None, return_state: bool = False
    ) -> Floats | tuple[Floats, State]:
        """Free run, of shape (len(u), outputs); for a classifier, the probability of each label.

        `y_init` holds measured outputs for the first rows of `u`. Each corrects the state after its row is predicted.
        For a model with no inputs, `u` may be the number of rows. `state` carries on from an earlier call.
        """
        inputs = self._scaled_inputs(u, state)
        measured = self._scaled_outputs(y_init, len(inputs), "y_init")
        outputs = np.empty((len(inputs), len(self.network.outputs)))
        state = state or self._settled(inputs[0] if len(inputs) else np.zeros(len(self.inputs)))
        if warm := len(measured):
            outputs[:warm], state = self._track(state, inputs[:warm], measured)
        if warm < len(inputs):
            values = state.values.copy()
            outputs[warm:-1] = free_run(self.network, inputs[warm:-1], values)
            before = State(values.copy(), state.covariance, inputs[-1])
            outputs[-1:] = free_run(self.network, inputs[-1:], values)
            state = replace(before, values=values, last_step=before)
        result = self._unscaled(outputs)
        return (result, state) if return_state else result

    def predict(self, u: Any, y: Any, horizon: int = 1) -> Floats:
        """Row t is predicted from the inputs up to t and the measured outputs up to t − horizon."""
        if not isinstance(horizon, int | np.integer) or horizon < 1:
            raise OptionError(f"The horizon is a whole number of steps, 1 or more, not {horizon}")
        inputs = self._scaled_inputs(len(y) if u is None else u, None)
        measured = self._scaled_outputs(y, len(inputs), "y")
        if len(measured) and len(measured) != len(inputs):
            raise DataError(f"u has {len(inputs)} rows and y has {len(measured)}")
        if not len(measured):
            return self.simulate(u)
        state = self._settled(inputs[0])
        outputs = self._track(state, inputs, measured, int(horizon))[0]
        outputs[: horizon - 1] = free_run(self.network, inputs[: horizon - 1], state.values)
        return self._unscaled(outputs)

    def interval(self, u: Any, y_init: Any = None, level: float = 0.9) -> tuple[Floats, Floats]:
        """The lower and upper edges of a band about `simulate`, meant to hold this share of the measurements."""
        widths, outputs = self.half_widths(level), self.simulate(u, y_init)
        return outputs - widths, outputs + widths

    def half_widths(self, level: float) -> Floats:
        """How far each output's band reaches either side of the free run, in the log's units."""
        if not 0 < level < 1:
            raise OptionError(f"An interval's level lies between 0 and 1, such as 0.9 for a 90% band; not {level:g}")
        if self.labels:
            raise OptionError("A classifier has no interval; it gives the probability of each label")
        if self.intervals is None:
            raise OptionError("This model holds no calibrated interval; fit it to a log to get one")
        return self.intervals.at(level) * self.output_scaling.scale

    def correct(self, state: State, y: Any) -> State:
        """The state once it has taken in the outputs measured at its last step. NaN is a missing value."""
        if state.last_step is None:
            raise OptionError("A correction follows a step: call simulate(..., return_state=True) first")
        measured = self._scaled_outputs(np.reshape(y, (1, -1)), 1, "y")
        return self._track(state.last_step, state.last_input[None], measured)[1] if len(measured) else state

    def classify(self, u: Any) -> Any:
        """The likeliest label for each row."""
        if self.labels is None:
            raise OptionError("This model is not a classifier; fit one with classify=True")
        return np.array(self.labels, dtype=object)[self.simulate(u).argmax(axis=1)]

    def document(self) -> dict[str, Any]:
        """The content of the model file."""
        return file.to_document(self.network, {name: getattr(self, name) for name in file.PARTS})

    @classmethod
    def from_document(cls, document: Any, origin: str = "The document") -> Self:
        network, parts = file.from_document(document, origin)
        return cls(network, **parts)

    def save(self, path: PathLike) -> None:
        file.write_json(path, self.document())

    def __repr__(self) -> str:
        signals = f"{reprlib.repr(self.input_names)} -> {reprlib.repr(self.output_names)}"
        return f"Model({signals}, {self.links} links, {self.summary.description!r})"

    def _settled(self, first_input: Floats) -> State:
        return settled_state(self, first_input)

    def _track(self, state: State, inputs: Floats, measured: Floats, horizon: int = 1) -> tuple[Floats, State]:
        values, covariance = state.values.copy(), state.covariance.copy()
        horizon, idle = min(horizon, len(inputs) + 1), _idle_trackers.setdefault(self, {})
        tracker = idle.pop(horizon, None)
        tracker = tracker or Tracker(
            self.network, np.array(self.noise.process), np.array(self.noise.measurement), horizon
        )
        outputs, _ = tracker.run(values, covariance, inputs, measured)
        _idle_trackers[self] = {horizon: tracker}
        return outputs, State(values, covariance, inputs[-1])

    def _scaled_inputs(self, u: Any, state: State | None) -> Floats:
        if state is not None:
            checked_state(self, state)
        if not self.inputs and (isinstance(u, int | np.integer) or u is None):
            if u is None or u < 0:
                raise DataError("This model has no inputs; pass the number of rows to simulate as u")
            return np.empty((u, 0))
        inputs = self.input_scaling.apply(matched(u, self.inputs, "u"))
        missing = np.isnan(inputs)
        if not missing.any():
            return inputs
        used = np.isin(np.arange(len(self.inputs)), self.network.source)
        if state is None and (empty := np.flatnonzero(missing.all(axis=0) & used)).size and not self.static:
            raise DataError(f"The input {self.inputs[empty[0]].name!r} has no values")
        if rows := int(missing[:, used].any(axis=1).sum()):
            stand_in = "the middle of its training range" if self.static else "its last known value"
            warn(f"{rows} rows have a missing input, which was taken as {stand_in}")
        middle = self.input_scaling.apply(np.array([signal.middle for signal in self.inputs]))
        if self.static:
            return np.where(missing, middle, inputs)
        first_known = np.nan_to_num(inputs[missing.argmin(axis=0), np.arange(len(self.inputs))])
        return held(inputs, state.last_input if state else first_known)

    def _scaled_outputs(self, y: Any, rows: int, role: str) -> Floats:
        if y is None or self.labels or not len(y):
            return np.empty((0, len(self.outputs)))
        measured = self.output_scaling.apply(matched(y, self.outputs, role))
        if len(measured) > rows:
            raise DataError(f"{role} has {len(measured)} rows, more than the {rows} of u")
        return measured

    def _unscaled(self, outputs: Floats) -> Floats:
        if outputs.size and not np.abs(outputs).max() < DIVERGED:
            row = int(np.argmin((np.abs(outputs) < DIVERGED).all(axis=1)))
            raise DivergenceError(
                f"The model diverged at row {row}, counting from 0. Is the input within its training range?"
            )
        return softmax(outputs) if self.labels else self.output_scaling.undo(outputs)


def settled_state(model: Simulator, scaled_input: Floats) -> State:
    """The start with no measurements: the stored state, run on at one input."""
    values = settle(model.network, np.array(model.start.state), scaled_input, model.start.steps)
    size = len(model.start.state)
    return State(values, np.array(model.noise.prior).reshape(size, size), scaled_input)


def checked_state(model: Simulator, state: Any) -> State:
    """A caller's state, as a copy that the kernels can take: they check neither sizes nor types."""
    if not isinstance(state, State):
        raise OptionError(f"A state comes from initial_state, simulate or correct; this is a {type(state).__name__}")
    plan = model.network.plan
    shapes = {"values": (len(plan.slots),), "covariance": (plan.dynamic,) * 2, "last_input": (len(model.inputs),)}
    arrays = {}
    for name, shape in shapes.items():
        try:
            arrays[name] = np.array(getattr(state, name), dtype=np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise OptionError(f"state.{name} must be an array of numbers: {error}") from error
        if arrays[name].shape != shape:
            raise OptionError(
                f"This state belongs to another model: state.{name} has shape {arrays[name].shape}, not {shape}"
            )
        if not np.isfinite(arrays[name]).all():
            raise OptionError(f"state.{name} holds a value that is not finite")
    return State(**arrays, last_step=state.last_step)
