"""Find the float32 matrix products that a GPU would compute in TF32, which keeps three digits."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core, source_info_util

MARK = "tf32_is_safe"
"""A product within `jax.named_scope(MARK)` is let through."""

_PRODUCTS = "dot_general", "conv_general_dilated"
_EXACT = (lax.Precision.HIGHEST, lax.Precision.HIGHEST), lax.DotAlgorithmPreset.F32_F32_F32


def rough_products(jaxpr: Any) -> Iterator[str]:
    """The place in the source of each that is not marked, in `jaxpr` and all that it calls."""
    for equation in jaxpr.eqns:
        if MARK in str(equation.source_info.name_stack):
            continue
        if equation.primitive.name in _PRODUCTS and _is_rough(equation):
            yield source_info_util.summarize(equation.source_info)
        for part in jax.tree.leaves(equation.params):
            if isinstance(part, core.Jaxpr | core.ClosedJaxpr):
                yield from rough_products(part)


def _is_rough(product: Any) -> bool:
    is_single = any(operand.aval.dtype == np.float32 for operand in product.invars)
    return is_single and product.params["precision"] not in _EXACT
