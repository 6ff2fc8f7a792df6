"""The process behind ``countfit`` and ``python -m countfit``."""

import atexit
import gc
import os
import signal
import sys

from countfit._base import forking, stopping


def main() -> None:
    """Runs the command. Outside its work there is nothing to tidy, so a stop is at once."""
    stopping.handle(_leave)
    sys.unraisablehook = _unraisable
    # The core has the threads. Those of NumPy's linear algebra would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports leave little garbage, and looking for it would take a tenth of a short command.
    gc.set_threshold(200_000)
    forking.allowed = True
    succeeded: list[bool] = []
    atexit.register(_skip_teardown, succeeded)  # before any library's, and so run after them
    from countfit import cli

    gc.freeze()
    try:
        cli.main(prog_name="countfit")
    except SystemExit as end:
        succeeded.append(not end.code)
        raise


def _skip_teardown(succeeded: list[bool]) -> None:
    """Taking pandas and SciPy apart again would be a twentieth of a short command."""
    if any(succeeded):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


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
