"""Finite Markov decision processes: solve a model, learn from a simulator, judge from a log.

The public names are listed in ``__init__.pyi`` and imported on first use, so that ``tabrl --help``
stays instant.
"""

import lazy_loader

from tabrl._core import forks  # noqa: F401, since it must be watching before any fork

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
