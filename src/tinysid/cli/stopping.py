"""Signals that end a stream, without cutting a weight update or a save in half."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Ctrl-C, a service manager, a closed terminal, and Ctrl-Break on Windows.
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class StopSignals(ExitStack):
    """Inside this block a stop signal only sets `received`. In an `interruptible` part it raises KeyboardInterrupt."""

    received = False
    _interruptible = False

    def __enter__(self) -> "StopSignals":
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self.callback(signal.signal, number, signal.signal(number, self._receive))
        return self

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For what may wait without end, such as reading a pipe."""
        self._interruptible = True
        try:
            yield
        finally:
            self._interruptible = False

    def _receive(self, *_: object) -> None:
        self.received = True
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt
