"""Turns signals into a request that the work honours at its next safe point."""

import contextlib
import signal
from collections.abc import Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class Stopped(Exception):
    """The work stopped on request, and the same command continues it."""


class StopRequest:
    def __init__(self) -> None:
        self.signal: signal.Signals | None = None

    def listen(self) -> "StopRequest":
        for number in SIGNALS:
            signal.signal(number, lambda received, frame: setattr(self, "signal", signal.Signals(received)))
        return self

    def raise_if_made(self) -> None:
        if self.signal:
            raise Stopped(f"Stopped by {self.signal.name}. Run the same command again to continue.")


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """The signals wait until the block ends. Programs started in it inherit that, and so run to their end."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
