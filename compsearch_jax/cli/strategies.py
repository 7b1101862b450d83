"""The parser that `serve_inputs.py` names."""

from compsearch_jax.sweeps.strategies import parse_strategy

__all__ = ["parse_strategy"]
