"""The connection behind ``--scheduler``."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING

from countfit._base.errors import InputError

from .console import Failure, log

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 5


@contextmanager
def executor_at(address: str | None) -> Iterator[Client | None]:
    if address is None:
        yield None
        return
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler needs an address, such as tcp://host:8786.")
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    # Dask logs a traceback of its own for each failure that is reported here.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # a bad address, protocol or certificate, or no answer
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        if not client.nthreads():
            log.info("The scheduler at %s has no workers yet. Waiting for them.", address)
        yield client
    except (CancelledError, KilledWorker, OSError, ImportError) as error:
        raise Failure(
            f"The Dask cluster at {address} failed: {str(error) or 'the work was cancelled'}. "
            "See its logs; its workers need this version of countfit."
        ) from None
    finally:
        client.close()
