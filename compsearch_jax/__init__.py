"""Comparison-based search in JAX.

The names in `__all__` are the public interface. Every submodule but `estimator` is private.
"""

import importlib

import lazy_loader

from compsearch_jax.judgments import frames as _frames

__version__ = "0.1.0"

# The names are listed in `__init__.pyi`. Each loads on first use, so that importing the package
# costs nothing and starts no device.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The core imports no reader, yet takes data frames. The one that it is handed loads on first use.
_frames.load_reader = lambda: importlib.import_module("compsearch_jax.files.judgments.reader")
