"""Work that only Python can do, such as drawing, on a second core."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

allowed = False
"""Only the command sets it. A library must not fork its host."""


def both(here: Callable[[], A], there: Callable[[], B]) -> tuple[A, B]:
    """What two calls return, the second in a child process where that is safe."""
    if not (allowed and sys.platform == "linux" and threading.active_count() == 1):
        return here(), there()
    import multiprocessing

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
        receiver.close()
        try:
            sender.send(there())
        except Exception:
            sys.exit(1)  # the parent makes the call itself, and so meets the error

    child = context.Process(target=run, daemon=True)
    child.start()
    sender.close()
    try:
        first = here()
        try:
            return first, receiver.recv()
        except EOFError:
            return first, there()
    finally:
        child.kill()
        child.join()
