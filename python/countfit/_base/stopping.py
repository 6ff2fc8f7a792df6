"""Requests to stop: Ctrl-C, and the SIGTERM of a job scheduler."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MESSAGE = "Interrupted."

Handler = Callable[[int, object], object]


def status(number: int) -> int:
    """The exit status that shells expect after this signal."""
    return 128 + number


def handle(handler: Handler) -> Callable[[], None]:
    """Sends both signals to `handler`, unless they are ignored. Returns what undoes that."""
    earlier = {
        number: signal.signal(number, handler)
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }

    def restore() -> None:
        for number, own in earlier.items():
            signal.signal(number, own)

    return restore


@contextmanager
def postponed() -> Iterator[None]:
    """A request to stop takes effect only after this block."""
    received: list[int] = []
    restore = handle(lambda number, _: received.append(number))
    try:
        yield
    finally:
        restore()
        if received:
            signal.raise_signal(received[0])
