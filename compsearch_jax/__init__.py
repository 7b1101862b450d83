"""Comparison-based search in JAX.

The names in `__all__` are the public interface. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from compsearch_jax.beliefs.gaussian import Gaussian, ep_update
    from compsearch_jax.files.results import load
    from compsearch_jax.models.distance import CKL, TSTE, GammaCKL
    from compsearch_jax.models.hyperplane import STE, Logistic, Probit
    from compsearch_jax.search.gauss import GaussSearch
    from compsearch_jax.search.strategy import Query, Status
    from compsearch_jax.simulation.result import Result
    from compsearch_jax.simulation.simulate import simulate
    from compsearch_jax.simulation.single import Trace, rollout

__all__ = [
    "CKL",
    "STE",
    "TSTE",
    "GammaCKL",
    "GaussSearch",
    "Gaussian",
    "Logistic",
    "Probit",
    "Query",
    "Result",
    "Status",
    "Trace",
    "ep_update",
    "load",
    "rollout",
    "simulate",
]

# Names load on first use, so that importing the package costs nothing and starts no device.
_MODULES = {
    "beliefs.gaussian": ("Gaussian", "ep_update"),
    "files.results": ("load",),
    "models.distance": ("CKL", "TSTE", "GammaCKL"),
    "models.hyperplane": ("STE", "Logistic", "Probit"),
    "search.gauss": ("GaussSearch",),
    "search.strategy": ("Query", "Status"),
    "simulation.result": ("Result",),
    "simulation.simulate": ("simulate",),
    "simulation.single": ("Trace", "rollout"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            value = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            globals()[name] = value
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
