"""The one exception for bad input."""


class InputError(ValueError):
    """The input cannot be used. The message names the culprit and the way out."""

    __module__ = "countfit"  # as tracebacks name it
