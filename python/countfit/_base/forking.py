"""Work that only Python can do, such as drawing, on a second core."""

from __future__ import annotations

import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from . import stages

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

A = TypeVar("A")
B = TypeVar("B")

allowed = False
"""Only the command sets it. A library must not fork its host."""


def both(here: Callable[[], A], there: Callable[[], B]) -> tuple[A, B]:
    """What two calls return, the second in a child process where that is safe."""
    with started(there) as result:
        return here(), result()


@contextmanager
def started(call: Callable[[], A], *, wanted: bool = True) -> Iterator[Callable[[], A]]:
    """A function that returns what `call` does, which a child has begun if that is safe."""
    if not (wanted and allowed and sys.platform == "linux" and threading.active_count() == 1):
        yield call
        return
    import multiprocessing

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def result() -> A:
        try:
            with stages.following() as advance:
                while isinstance(message := _next_message(receiver), int):
                    advance(message)
        except EOFError:  # the child was killed, or could not send its value
            return call()
        value: A = message[0]
        if message[1] is not None:
            raise message[1]
        return value

    child = context.Process(target=_run, args=(call, receiver, sender), daemon=True)
    child.start()
    sender.close()
    try:
        yield result
    finally:
        child.kill()
        child.join()


def _next_message(receiver: Connection) -> int | tuple[Any, Exception | None]:
    """The steps that the child has made, or at last its value and its error."""
    return receiver.recv() if receiver.poll(0.1) else 0


def _run(call: Callable[[], object], receiver: Connection, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    receiver.close()
    stages.report_to(sender.send)
    message: tuple[object, Exception | None]
    with suppress(Exception):
        try:
            message = call(), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            message = None, error
        sender.send(message)
