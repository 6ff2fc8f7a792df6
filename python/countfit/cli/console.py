"""What a command says, and how it ends."""

from __future__ import annotations

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from countfit._base.errors import InputError

log = logging.getLogger("countfit")
QUIET = "countfit.quiet"


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


class Program(click.Group):
    """Ends every failure that is not a bug with one message: status 2 if the input is to blame."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _console():
                return super().invoke(ctx)
        except InputError as error:
            raise Failure(str(error), 2) from None
        except KeyboardInterrupt as stop:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + (signal.SIGTERM if signal.SIGTERM in stop.args else signal.SIGINT))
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


@contextmanager
def _console() -> Iterator[None]:
    """Sends the log to stderr, and lets a job scheduler's SIGTERM tidy up as Ctrl-C does."""

    def stop(number: int, _: Any) -> None:
        raise KeyboardInterrupt(number)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shared = click.get_current_context().meta
    handler, level = logging.StreamHandler(), log.level
    handler.addFilter(lambda _: not shared.get(QUIET))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    is_main = threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGTERM, stop) if is_main else None
    try:
        yield
    finally:
        if earlier is not None:
            signal.signal(signal.SIGTERM, earlier)
        log.removeHandler(handler)
        log.setLevel(level)
