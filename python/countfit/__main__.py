"""The process behind ``countfit`` and ``python -m countfit``."""

import os
import signal
import sys

from countfit._base import stopping


def main() -> None:
    """Runs the command. Outside its work there is nothing to tidy, so a stop is at once."""
    stopping.handle(_leave)
    sys.unraisablehook = _unraisable
    from countfit import cli

    cli.main(prog_name="countfit")


def _leave(number: int, _: object = None) -> None:
    os.write(2, f"{stopping.MESSAGE}\n".encode())
    os._exit(stopping.status(number))


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python would print an interrupt that falls in a finaliser, and carry on."""
    if isinstance(event.exc_value, KeyboardInterrupt):
        _leave(signal.SIGINT)
    sys.__unraisablehook__(event)


if __name__ == "__main__":
    main()
