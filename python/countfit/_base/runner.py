"""Runs pieces of work here or on an executor, behind one progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from countfit import _core

from .stages import check_stop, stage, thread_pool

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

# Enough pieces to keep a few dozen workers busy, and few enough that each outweighs its transfer.
PIECES_ON_EXECUTOR = 64
# Pieces sent ahead of their results, which bounds the memory held for an executor.
PIECES_IN_FLIGHT = 256
# How many more calls a stage will make is not known, so each takes this share of its bar's rest.
_SHARE = 0.3
# More tasks than this would only wait for Python's lock.
_MOST_AT_ONCE = 3


@dataclass(frozen=True)
class Work:
    """What a call into the core may use: its threads (0: all), and whom to tell of progress."""

    threads: int = 1
    advance: Callable[[int], object] | None = None


@dataclass(frozen=True)
class Runner:
    """Where work runs. No result may depend on any of these fields."""

    threads: int | None = None
    executor: Executor | Client | None = None
    progress: bool | None = None

    @property
    def work(self) -> Work:
        """For a short call on this machine, with no progress bar."""
        check_stop()
        return Work(self.threads or 0, check_stop)

    @contextmanager
    def in_threads(self) -> Iterator[Runner]:
        """For many small tasks that spend as long in Python as in the core: several at a time."""
        threads = self.threads or _core.available_threads()
        if self.executor is not None or threads == 1:
            yield self
            return
        at_once = min(threads, _MOST_AT_ONCE)
        with thread_pool(at_once) as pool:
            yield Runner(threads // at_once, pool, self.progress)

    def split(self, count: int, most: int | None = None, least: int = 1) -> list[np.ndarray]:
        """The numbers below `count` in consecutive pieces of at most `most`.

        For an executor they are smaller, but not below `least`, which is worth a task.
        """
        pieces = 1 if self.executor is None else min(PIECES_ON_EXECUTOR, count // least)
        if most is not None:
            pieces = max(pieces, -(-count // max(most, 1)))
        return np.array_split(np.arange(count), max(1, min(pieces, count)))

    def map(
        self,
        task: Callable[..., T],
        pieces: Iterable[tuple[int, tuple[object, ...]]],
        *,
        total: int,
        label: str,
    ) -> list[T]:
        """`task(*arguments, work)` for each `(units, arguments)` of `pieces`, in their order.

        `task` and its arguments must pickle. The units of all pieces add up to `total`. A task may
        report some or all of its units through `work.advance`, as calls into the core do.
        """
        with stage(label, _SHARE * (self.progress is not False), self.progress) as own:
            length, done = own.left, 0

            def reach(units: int) -> None:
                own.advance(max(units * length // max(total, 1) - (length - own.left), 0))

            if self.executor is not None:
                return self._map_on(self.executor, task, pieces, reach)
            results = []
            work = Work(
                self.threads or 0, lambda units: own.advance(units * length // max(total, 1))
            )
            for units, arguments in pieces:
                results.append(task(*arguments, work))
                reach(done := done + units)
            return results

    def _map_on(
        self,
        given: Executor | Client,
        task: Callable[..., T],
        pieces: Iterable[tuple[int, tuple[object, ...]]],
        reach: Callable[[int], None],
    ) -> list[T]:
        executor = given.get_executor(pure=False) if hasattr(given, "get_executor") else given
        futures: list[Future[T]] = []
        pending: dict[Future[T], int] = {}
        done = 0

        def drain(leave: int) -> None:
            nonlocal done
            while len(pending) > leave:
                for future in wait(pending, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    future.result()
                    done += pending.pop(future)
                reach(done)

        try:
            for units, arguments in pieces:
                futures.append(executor.submit(task, *arguments, Work(self.threads or 1)))
                pending[futures[-1]] = units
                drain(PIECES_IN_FLIGHT)
            drain(0)
        finally:
            for future in pending:
                future.cancel()
        return [future.result() for future in futures]
