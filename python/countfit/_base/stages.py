"""One progress bar for an analysis of several stages, some of which run side by side."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
# The bar's length, in whole steps.
_STEPS = 10**9
# The threads of a stopped analysis get this long to notice, which the core does in a tenth.
_SECONDS_TO_STOP = 0.5
_ONE_MOVE = threading.Lock()


class _StoppedError(Exception):
    """Ends a stage because another has failed, or was interrupted."""


@dataclass
class Stage:
    """A stretch of the bar, which one thread moves along."""

    move: Callable[[int], object] | None = None
    """Moves the bar by some steps."""
    left: int = _STEPS
    outer: Stage | None = None
    stopped: bool = False
    """It ends the stages within this one too."""

    def part(self, share: float) -> Stage:
        """Hands over a share of what is left."""
        steps = int(self.left * share)
        self.left -= steps
        return Stage(self.move, steps, self)

    @property
    def has_ended(self) -> bool:
        return self.stopped or (self.outer is not None and self.outer.has_ended)

    def advance(self, steps: int) -> None:
        if self.has_ended:
            raise _StoppedError
        if self.move is not None and (steps := min(steps, self.left)):
            self.left -= steps
            with _ONE_MOVE:
                self.move(steps)


_CURRENT: ContextVar[Stage | None] = ContextVar("stage", default=None)


def check_stop(_: int = 0) -> None:
    """Ends this thread's stage if the analysis has been stopped."""
    if current := _CURRENT.get():
        current.advance(0)


@contextmanager
def stage(label: str | None, share: float, shown: bool | None = False) -> Iterator[Stage]:
    """Takes a `share` of what is left of the stage that it is in, or else is a whole analysis.

    That has a bar with the `label` if it is `shown`: by default, in a terminal or a notebook.
    """
    with ExitStack() as stack:
        if outer := _CURRENT.get():
            own = outer.part(share)
        else:
            own = Stage()
            if ("ipykernel" in sys.modules or os.isatty(2)) if shown is None else shown:
                from tqdm import tqdm

                class Bar(tqdm):
                    monitor_interval = 0  # its thread would never end, and so rule out a fork

                bar = Bar(total=_STEPS, desc=label, leave=False, bar_format=_LAYOUT, miniters=1)
                own.move = stack.enter_context(bar).update
        stack.callback(_CURRENT.reset, _CURRENT.set(own))
        yield own
        own.advance(own.left)


def report_to(send: Callable[[int], object]) -> None:
    """Makes what follows in this process a whole analysis, whose steps another is `following`."""
    _CURRENT.set(Stage(send))


@contextmanager
def following() -> Iterator[Callable[[int], None]]:
    """Moves through what is left of this stage, by the steps of a whole analysis elsewhere."""
    with stage(None, 1) as own:
        length = own.left
        yield lambda steps: own.advance(steps * length // _STEPS)


@contextmanager
def thread_pool(size: int) -> Iterator[Executor]:
    """Its tasks end as soon as it is left."""
    own = Stage(outer=_CURRENT.get())
    with ThreadPoolExecutor(size, initializer=_CURRENT.set, initargs=(own,)) as pool:
        try:
            yield pool
        finally:
            own.stopped = True


def run_all(tasks: Sequence[tuple[float, Callable[[], object]]], *, side_by_side: bool) -> None:
    """Runs tasks, each with its weight on the bar. The first stays in this thread.

    Side by side, one's work in the core fills the time that another spends in Python.
    """
    with stage(None, 1) as whole:
        weights, errors = [weight for weight, _ in tasks], list[BaseException]()
        parts = [whole.part(weight / sum(weights[i:])) for i, weight in enumerate(weights)]

        def run(index: int) -> None:
            try:
                _CURRENT.set(parts[index])
                tasks[index][1]()
                parts[index].advance(parts[index].left)
            except _StoppedError:
                pass
            except BaseException as error:
                errors.append(error)
                whole.stopped = True

        others = range(1, len(tasks) if side_by_side else 0)
        threads = [
            threading.Thread(target=copy_context().run, args=(run, i), daemon=True) for i in others
        ]
        try:
            for thread in threads:
                thread.start()
            for index in range(1 if side_by_side else len(tasks)):
                if not errors:
                    copy_context().run(run, index)
            for thread in threads:
                while thread.is_alive() and not errors:
                    thread.join(0.1)  # Windows interrupts no longer wait
        except BaseException as error:
            errors.append(error)
            whole.stopped = True
        if errors:
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(_SECONDS_TO_STOP / len(threads))
            raise errors[0]
