"""How long work reports its progress, and learns that it should wind down."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Progress:
    """Subclass `stage` and `advance` to show progress. Loops ask `stopped()`, and return their best so far."""

    def __init__(self) -> None:
        self.interrupted = False
        self.deadline = float("inf")

    def stage(self, name: str, total: int) -> None:
        """A stage of `total` pieces begins."""

    def advance(self) -> None:
        """One piece is done. May be called from any thread."""

    def stopped(self) -> bool:
        return self.interrupted or time.monotonic() > self.deadline


class TaskProgress(Progress):
    """Progress inside a task: it shows nothing, and stops when the one who handed out the task says so."""

    def __init__(self, told_to_stop: Callable[[], bool], deadline: float = float("inf")) -> None:
        super().__init__()
        self.deadline = deadline
        self.told_to_stop = told_to_stop

    def stopped(self) -> bool:
        self.interrupted = self.interrupted or self.told_to_stop()
        return super().stopped()


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def current_progress() -> Progress:
    return _current.get() or Progress()


@contextmanager
def reporting_to(active: Progress) -> Iterator[Progress]:
    """Make `active` the receiver of progress for all work inside the block."""
    token = _current.set(active)
    try:
        yield active
    finally:
        _current.reset(token)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Have the work inside the block wind down after this long."""
    with reporting_to(current_progress()) as active:
        outer = active.deadline
        active.deadline = outer if seconds is None else min(outer, time.monotonic() + seconds)
        try:
            yield
        finally:
            active.deadline = outer


@contextmanager
def winding_down_on_interrupt(active: Progress) -> Iterator[None]:
    """The first Ctrl-C asks for the best result so far; a second one stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        active.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
