"""The setting that `serve_inputs.py` names."""

from compsearch_jax.sweeps.settings import ITEMS

__all__ = ["ITEMS"]
