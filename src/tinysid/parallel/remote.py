"""Running a task in another process, so that it gives the same numbers as in a thread."""

import io
import pickle
import time
import warnings
from dataclasses import is_dataclass
from functools import cache, cached_property
from typing import Any

import cloudpickle
import numpy as np

from tinysid.errors import TinysidWarning
from tinysid.parallel.environment import one_blas_thread
from tinysid.progress import TaskProgress, reporting_to

Packed = list[bytes]  # a pickle, and then the memory of each large array in it
LARGE_ARRAY_BYTES = 4096  # a smaller array costs less to send again than to keep track of

_stopped_batches: set[str] = set()
_limit_blas_once = cache(one_blas_thread)


def run(batch: str, shared: Packed, task: Packed) -> Packed:
    """On a worker: run one task. `shared` holds the function and the data that its whole batch shares."""
    function, data = unpack(shared)
    argument, seconds_left = unpack(task)
    warnings.simplefilter("ignore", TinysidWarning)  # nobody reads a worker's output; models carry their warnings
    _limit_blas_once()
    with reporting_to(TaskProgress(lambda: batch in _stopped_batches, time.monotonic() + seconds_left)):
        return pack(function(data, argument))


def stop(batch: str) -> None:
    """On a worker: have the tasks of this batch return their best so far."""
    _stopped_batches.add(batch)


def pack(value: Any) -> Packed:
    arrays: Packed = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        small = buffer.raw().nbytes < LARGE_ARRAY_BYTES
        if not small:
            arrays.append(buffer.raw().tobytes())
        return small

    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=stays_in_pickle).dump(value)
    return [file.getvalue(), *arrays]


def unpack(packed: Packed) -> Any:
    return pickle.loads(packed[0], buffers=map(bytearray, packed[1:]))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        # Plain pickling makes a strided array contiguous, which changes how its sums round.
        if type(item) is np.ndarray and not item.flags.forc and not item.dtype.hasobject:
            return _strided, (item.copy(), item.strides, item.flags.writeable)
        # Cached properties are left behind: they are large, and another thread may be adding to them.
        if is_dataclass(item) and hasattr(item, "__dict__") and not isinstance(item, type):
            kind, state = type(item), vars(item).copy()
            kept = {name: own for name, own in state.items() if not isinstance(getattr(kind, name, 0), cached_property)}
            return object.__new__, (kind,), kept
        return super().reducer_override(item)


def _strided(values: np.ndarray, strides: tuple[int, ...], writeable: bool) -> np.ndarray:
    reach = (np.array(values.shape) - 1) * strides
    memory = np.empty(np.abs(reach).sum() + values.itemsize, dtype=np.uint8)
    array: np.ndarray = np.ndarray(values.shape, values.dtype, memory, -reach[reach < 0].sum(), strides)
    array[...] = values
    array.flags.writeable = writeable
    return array
