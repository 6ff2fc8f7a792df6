"""Does the negative binomial fit your count table, and does it matter?

``__init__.pyi`` lists the public names. Each is imported at its first use, so that the command line
starts, and can be interrupted, before NumPy and pandas have loaded.
"""

import lazy_loader

from . import _output
from ._base.result import Result

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
Result._output = _output
