"""What a command says, and how it ends."""

from __future__ import annotations

import glob
import io
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from countfit._base import stopping
from countfit._base.errors import InputError

log = logging.getLogger("countfit")
QUIET = "countfit.quiet"


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


class Program(click.Group):
    """Ends every failure that is not a bug with one message: status 2 if the input is to blame."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        # On Windows click would take a formula's ~ for the home folder, and its * for a pattern.
        return super().main(*arguments, **{**settings, "windows_expand_args": False})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _interruptible(ctx), _console():
                return super().invoke(ctx)
        except InputError as error:
            raise Failure(str(error), 2) from None
        except MemoryError:
            raise Failure("Out of memory. Try fewer features or samples.") from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise Failure(str(error)) from None


def is_quiet() -> bool:
    return bool(click.get_current_context().meta.get(QUIET))


def say(text: str) -> None:
    """The summary, which is all that goes to stdout."""
    if not is_quiet():
        click.echo(text)


def matching_files(_: click.Context, __: click.Parameter, names: Iterable[str]) -> tuple[str, ...]:
    """Expands patterns such as ``*.tsv``, which Windows' shells leave to the program."""
    found: list[str] = []
    for name in map(os.path.expanduser, names):
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        found += matches or [name]
    return tuple(found)


@contextmanager
def _interruptible(ctx: click.Context) -> Iterator[None]:
    """Lets a stopped command tidy up, and ends it with one line."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    restore = stopping.handle(stop)
    try:
        yield
    except BaseException as error:
        # A library that is interrupted, above all while it loads, may raise an error of its own.
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        click.echo(stopping.MESSAGE, err=True)
        ctx.exit(stopping.status(received[0] if received else signal.SIGINT))
    finally:
        restore()


@contextmanager
def _console() -> Iterator[None]:
    """Sends the log to stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shared = click.get_current_context().meta
    handler, level = logging.StreamHandler(), log.level
    handler.addFilter(lambda _: not shared.get(QUIET))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
