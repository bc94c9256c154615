"""Carrying a task to another process and its result back, so that they behave as they would in a thread.

Plain pickling would change three things. It makes strided arrays contiguous, which changes how sums round. It copies
the shared data into every task and result. And a result would hold copies where it held the shared objects themselves.
"""

import hashlib
import io
import pickle
import uuid
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tinysid.errors import TinysidWarning
from tinysid.remote import one_blas_thread
from tinysid.watch import TaskWatch, watching

SMALLEST_PIECE = 4096  # bytes; a smaller array costs less to send again than to keep track of
_stopped: set[str] = set()


class Parcel:
    """A function and its shared data. Large arrays are `pieces` apart from the `body`, named by their content."""

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any) -> None:
        self.name = uuid.uuid4().hex
        self.pieces: dict[str, bytes] = {}
        found: dict[int, Any] = {}
        labels: dict[int, tuple[int, str]] = {}

        def label(item: Any) -> tuple[int, str] | None:
            if type(item) is np.ndarray and item.nbytes >= SMALLEST_PIECE and id(item) not in labels:
                piece = _pack(item, lambda _: None)
                digest = hashlib.sha256(piece).hexdigest()[:32]
                self.pieces[digest], labels[id(item)] = piece, (len(labels), digest)
            if id(item) in labels or (hasattr(item, "__dict__") and not callable(item)):
                found[id(item)] = item
            return labels.get(id(item))

        file = io.BytesIO()
        pickler = _Pickler(file, label)
        pickler.dump((function, shared))
        self.objects = _Objects(list(found.values()))
        pickler.dump(self.objects.items)  # as references into the first dump, so both ends number them alike
        self.body = file.getvalue()


def run(name: str, body: bytes, task: bytes, pieces: dict[str, bytes]) -> bytes:
    """On a worker: the packed result of a parcel's function for one packed task."""
    _settle_in()
    unpickler = _Unpickler(body, cache(lambda label: pickle.loads(pieces[label[1]])))
    (function, shared), objects = unpickler.load(), _Objects(unpickler.load())
    with watching(TaskWatch(lambda: name in _stopped)):
        return objects.pack(function(shared, objects.unpack(task)))


def stop(name: str) -> None:
    """On a worker: have this parcel's tasks wind down."""
    _stopped.add(name)


@cache
def _settle_in() -> None:
    one_blas_thread()
    warnings.simplefilter("ignore", TinysidWarning)  # nobody reads a worker's output; models carry their warnings


class _Objects:
    """The shared objects, which tasks and results refer to by number."""

    def __init__(self, items: list[Any]) -> None:
        self.items, self.numbers = items, {id(item): number for number, item in enumerate(items)}

    def pack(self, value: Any) -> bytes:
        return _pack(value, lambda item: self.numbers.get(id(item)))

    def unpack(self, packed: bytes) -> Any:
        return _Unpickler(packed, self.items.__getitem__).load()


def _pack(value: Any, label: Callable[[Any], Any]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, label).dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, label: Callable[[Any], Any]) -> None:
        self.label = label
        super().__init__(file, protocol=5)  # the first protocol that keeps an array read-only, or writable

    def persistent_id(self, item: Any) -> Any:
        return self.label(item)

    def reducer_override(self, item: Any) -> Any:
        if type(item) is np.ndarray and not item.flags.forc and not item.dtype.hasobject:
            return _strided, (item.copy(), item.strides, item.flags.writeable)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, packed: bytes, find: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(packed))
        self.find = find

    def persistent_load(self, label: Any) -> Any:
        return self.find(label)


def _strided(values: np.ndarray, strides: tuple[int, ...], writeable: bool) -> np.ndarray:
    reach = (np.array(values.shape) - 1) * strides
    memory = np.empty(np.abs(reach).sum() + values.itemsize, dtype=np.uint8)
    array: np.ndarray = np.ndarray(values.shape, values.dtype, memory, -reach[reach < 0].sum(), strides)
    array[...] = values
    array.flags.writeable = writeable
    return array
