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
from dataclasses import is_dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from tinysid.errors import TinysidWarning
from tinysid.parallel.environment import one_blas_thread
from tinysid.progress import TaskProgress, reporting_to

SMALLEST_PIECE = 4096  # bytes; a smaller array costs less to send again than to keep track of
_stopped: set[str] = set()
Pieces = dict[str, bytes]  # large arrays, each packed alone and named by its content


class Parcel:
    """A function and its shared data, as a `body` and the `pieces` that were cut out of it."""

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any) -> None:
        self.name, cutter = uuid.uuid4().hex, _Cutter()
        found: dict[int, Any] = {}

        def label(item: Any) -> tuple[int, str] | None:
            if (piece := cutter.label(item)) or (hasattr(item, "__dict__") and not callable(item)):
                found[id(item)] = item
            return piece

        file = io.BytesIO()
        pickler = _Pickler(file, label)
        pickler.dump((function, shared))
        self.objects = list(found.values())
        pickler.dump(self.objects)  # as references into the first dump, so that both ends number them alike
        self.body, self.pieces, self.numbers = file.getvalue(), cutter.pieces, _numbers(self.objects)

    def pack(self, task: Any) -> tuple[bytes, Pieces]:
        cutter = _Cutter()
        return _pack(
            task, lambda item: self.numbers.get(id(item)) if id(item) in self.numbers else cutter.label(item)
        ), cutter.pieces

    def unpack(self, result: bytes) -> Any:
        return _Unpickler(result, self.objects.__getitem__).load()


def run(name: str, body: bytes, task: bytes, pieces: Pieces) -> bytes:
    """On a worker: the packed result of a parcel's function for one packed task."""

    def opened(packed: bytes, objects: list[Any]) -> _Unpickler:
        find = cache(lambda label: objects[label] if isinstance(label, int) else pickle.loads(pieces[label[1]]))
        return _Unpickler(packed, find)

    _settle_in()
    unpickler = opened(body, [])
    (function, shared), objects = unpickler.load(), unpickler.load()
    with reporting_to(TaskProgress(lambda: name in _stopped)):
        result = function(shared, opened(task, objects).load())
    numbers = _numbers(objects)
    return _pack(result, lambda item: numbers.get(id(item)))


def stop(name: str) -> None:
    """On a worker: have this parcel's tasks wind down."""
    _stopped.add(name)


@cache
def _settle_in() -> None:
    one_blas_thread()
    warnings.simplefilter("ignore", TinysidWarning)  # nobody reads a worker's output; models carry their warnings


class _Cutter:
    """Cuts large arrays out of a pickle. Equal arrays share a piece, yet stay apart once unpacked."""

    def __init__(self) -> None:
        self.pieces: Pieces = {}
        self.seen: dict[int, tuple[tuple[int, str], Any]] = {}  # holds each array, so that its id is not reused

    def label(self, item: Any) -> tuple[int, str] | None:
        if type(item) is not np.ndarray or item.nbytes < SMALLEST_PIECE:
            return None
        if id(item) not in self.seen:
            piece = _pack(item, lambda _: None)
            digest = hashlib.sha256(piece).hexdigest()[:32]
            self.pieces[digest], self.seen[id(item)] = piece, ((len(self.seen), digest), item)
        return self.seen[id(item)][0]


def _numbers(objects: list[Any]) -> dict[int, int]:
    """Tasks and results refer to the shared objects by number."""
    return {id(item): number for number, item in enumerate(objects)}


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
        if is_dataclass(item) and hasattr(item, "__dict__") and not isinstance(item, type):
            # What it has cached is large, and another thread may be adding to it.
            kind, state = type(item), vars(item).copy()
            kept = {name: own for name, own in state.items() if not isinstance(getattr(kind, name, 0), cached_property)}
            return object.__new__, (kind,), kept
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
