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
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
# The bar's length, in whole steps.
_STEPS = 10**9
# The threads of a stopped analysis get this long to notice, which the core does in a tenth.
_SECONDS_TO_STOP = 0.5


class _StoppedError(Exception):
    """Ends a stage because another has failed, or was interrupted."""


@dataclass
class Stage:
    """A stretch of the bar, which one thread moves along."""

    bar: tqdm | None = None
    left: int = _STEPS
    outer: Stage | None = None
    stopped: bool = False
    """It ends the stages within this one too."""

    def part(self, share: float) -> Stage:
        """Hands over a share of what is left."""
        steps = int(self.left * share)
        self.left -= steps
        return Stage(self.bar, steps, self)

    @property
    def has_ended(self) -> bool:
        return self.stopped or (self.outer is not None and self.outer.has_ended)

    def advance(self, steps: int) -> None:
        if self.has_ended:
            raise _StoppedError
        if self.bar is not None and (steps := min(steps, self.left)):
            self.left -= steps
            with self.bar.get_lock():
                self.bar.update(steps)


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

                bar = tqdm(total=_STEPS, desc=label, leave=False, bar_format=_LAYOUT, miniters=1)
                own.bar = stack.enter_context(bar)
        stack.callback(_CURRENT.reset, _CURRENT.set(own))
        yield own
        own.advance(own.left)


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
