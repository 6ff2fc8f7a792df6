"""The exceptions for bad input."""


class InputError(ValueError):
    """The input cannot be used. The message names the culprit and the way out."""

    __module__ = "countfit"  # as tracebacks name it


class TooSmallError(InputError):
    """The samples or their reads are too few."""
