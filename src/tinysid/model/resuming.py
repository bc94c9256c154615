"""Starting a live model's filters, saving them in mid-stream, and carrying on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import ModelFileError
from tinysid.filtering.tables import COUNTS, Filter
from tinysid.model.adaptation import Checkpoint
from tinysid.model.simulator import Simulator, State, settled_state


def new_run(own: Filter, warmup: int, state: State | None) -> None:
    """Forget the plant's state and the rows that wait for a measurement, but not the weights."""
    heads = len(own.heads)
    own.status["clock"], own.status["warmup"] = 0, warmup
    own.past_y[:], own.gauges["carried"], own.z[heads + own.settings["moving"][0] :] = np.nan, 0, 0
    own.joint[:heads], own.joint[:, :heads], own.start[:] = own.prior[:heads], own.prior[:, :heads], np.nan
    if state is not None and len(own.state):
        own.start[:], own.stand_in[:] = state.values, state.last_input
        own.joint[: len(state.covariance), : len(state.covariance)] = state.covariance


def settle_at(own: Filter, first_input: Floats, model: Simulator) -> None:
    """The start rule of `simulate`, unless a state was given."""
    if np.isnan(own.start).any():
        signals = own.signals[: len(first_input)]
        scaled = (first_input - signals["offset"]) / signals["scale"]
        scaled = np.where((signals["least"] <= scaled) & (scaled <= signals["most"]), scaled, own.stand_in)
        own.start[:] = np.nan_to_num(settled_state(model, scaled).values)
    own.state[:] = own.start


def checkpointed(model: Simulator, filters: Sequence[Filter]) -> Simulator:
    """The model, with the memory of its filters. The last of them is the one that learns."""
    assert model.adaptation is not None
    settings = filters[-1].settings[0]
    checkpoint = Checkpoint(
        delay=settings["delay"],
        step_size=settings["step_size"],
        fitted=filters[-1].columns["fitted"][: settings["moving"]].tolist(),
        memory=[[value if math.isfinite(value) else None for value in own.memory.tolist()] for own in filters],
    )
    return replace(model, adaptation=model.adaptation.model_copy(update={"checkpoint": checkpoint}))


def restore(filters: Sequence[Filter], saved: Checkpoint) -> None:
    """Under another delay the rings, which end the memory, have another length and are left out."""
    more_rows, ring = saved.delay - filters[0].settings["delay"][0], len(filters[0].past_u)
    row = filters[0].past_u.shape[1] + filters[0].past_y.shape[1] + 1
    if [len(memory) for memory in saved.memory] != [len(own.memory) + more_rows * row for own in filters]:
        raise ModelFileError("The model is damaged: the size of adaptation.checkpoint does not fit the network")
    for own, memory in zip(filters, saved.memory, strict=True):
        shared = len(own.memory) - (ring * row if more_rows else 0)
        own.memory[:shared] = np.array(memory[:shared], dtype=np.float64)
        if not (np.isfinite(own.z).all() and all(0 <= own.status[name][0] < 2**53 for name in (*COUNTS, "clock"))):
            raise ModelFileError("The model is damaged: adaptation.checkpoint holds impossible values")
