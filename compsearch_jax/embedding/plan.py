"""The checked arguments of a fit, which all its lanes share."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from compsearch_jax.embedding.limits import DEFAULT_DIM, METHODS, MOST_DIM
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.models.distance import TSTE
from compsearch_jax.numerics.checks import check_count, check_items, check_number
from compsearch_jax.numerics.memory import check_memory

if TYPE_CHECKING:
    from compsearch_jax.embedding.objectives.encoder import Inputs

_SMALLEST_BATCH, _MOST_BATCH = 2**14, 2**26
_FIRST_ALPHA = 16.0
_COLLAPSED = 1e-3
_FEWEST_DRAWS, _MOST_DRAWS = 8, 10**6


class Job(NamedTuple):
    """One fit."""

    judgments: Judgments
    dim: int
    rng: np.random.Generator


@dataclasses.dataclass(frozen=True)
class Plan:
    dim: int | None
    """None is left to the data."""
    method: str
    family: Family
    picks_model: bool
    """Whether Probit may take the place of the default model."""
    prior_std: float | None
    start: Embedding | None
    tunes: bool
    """Whether the noise and the prior are chosen anew, and not taken from `start`."""
    inputs: "Inputs | None"
    draws: int
    batch: int
    dtype: np.dtype
    room: int = 0
    """How many columns the answers fill, by repeating, so that a growing set compiles once."""

    @property
    def built_in(self) -> bool:
        """Whether the model is ours, which ignores rigid motions and is safe on many threads."""
        return is_built_in(self.family.model.join())

    def bytes_a_job(self, judgments: Judgments, dim: int) -> int:
        """A generous estimate of the memory that one fit takes."""
        rows, width = judgments._positions.shape
        decisions = rows if judgments._ranked is None else int(judgments._ranked.sum())
        batch = min(2 * self.batch, decisions)
        pairs = width if self.built_in and self.family.model.join()._has_kernel else width**2 // 2
        copies = 24 + 3 * self.draws * (self.method == "posterior")
        numbers = len(judgments.ids) * dim * copies + 4 * batch * pairs * (dim + 4)
        return 12 * decisions * (width + 1) + numbers * self.dtype.itemsize


def make_plan(
    judgments: Judgments,
    dim: Any,
    model: Model | None,
    method: str,
    fit_noise: bool | None,
    prior_std: float | None,
    start: Embedding | None,
    features: Any,
    draws: int,
    batch: int | None,
) -> Plan:
    """Check the arguments of `embed`, and settle its defaults."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    if start is not None and not isinstance(start, Embedding):
        raise ValueError(f"start must be an Embedding, got {type(start).__name__}")
    if dim is None:
        dim = DEFAULT_DIM if start is None else start.points.shape[1]
    if dim == "auto" and start is not None:
        raise ValueError("dim='auto' fits afresh, and takes no start")
    dim = None if dim == "auto" else check_count("dim", dim, MOST_DIM)
    if prior_std is not None:
        prior_std = float(check_number("prior_std", prior_std, zero=False))

    earlier = start and (start.mode or start)
    asked_to_fit, inherited = fit_noise, model is None
    if model is None:
        model = (earlier and earlier.model) or TSTE(_FIRST_ALPHA)
    if fit_noise is None:
        fit_noise = inherited and is_built_in(model)
    if fit_noise and isinstance(model, TSTE) and not inherited:  # The search for α is local.
        model = model.replace(alpha=_FIRST_ALPHA)
    family = Family.of(model, dim or DEFAULT_DIM, fit_noise, prior_std is None)
    keeps = (
        earlier is not None
        and not asked_to_fit
        and earlier.points.std() > _COLLAPSED * earlier.prior_std
        and (earlier.model is model or (is_built_in(model) and earlier.model == model))
        and (earlier.method == "variational") == (method == "variational")
    )

    dtype = jax.dtypes.canonicalize_dtype(float)
    # A batch of no fewer answers than there are items pays for updating all of them.
    items, width = len(judgments.ids), judgments._positions.shape[1]
    default_batch = max(3 * _SMALLEST_BATCH // width, items)
    plan = Plan(
        dim=dim,
        method=method,
        family=family,
        picks_model=method == "posterior" and inherited and fit_noise and start is None,
        prior_std=prior_std,
        start=start,
        tunes=not keeps,
        inputs=None if features is None else _inputs(features, items, dim, method, start, dtype),
        draws=check_count("draws", draws, _MOST_DRAWS),
        batch=default_batch if batch is None else check_count("batch", batch, _MOST_BATCH),
        dtype=dtype,
    )
    if plan.draws < _FEWEST_DRAWS:
        raise ValueError(f"draws must be at least {_FEWEST_DRAWS}, got {draws}")
    advice = "use fewer dimensions" + " or draws" * (method == "posterior")
    needed = plan.bytes_a_job(judgments, dim or DEFAULT_DIM)
    check_memory(needed, f"embedding {items:,} items", advice, jax.local_devices()[0])
    return plan


def _inputs(
    features: Any, items: int, dim: int | None, method: str, start: Any, dtype: np.dtype
) -> "Inputs":
    from compsearch_jax.embedding.objectives.encoder import Inputs

    if np.ndim(features) != 2 or len(features) != items:
        raise ValueError(
            f"features must have a row for each of {items:,} items, got {np.shape(features)}"
        )
    if method == "posterior":
        raise ValueError("an encoder is fitted by the methods mle and variational, not posterior")
    if start is not None and (start.encoder is None or start.points.shape[1] != dim):
        raise ValueError("with features, a start must have an encoder and the same dimension")
    return Inputs(check_items(features), dtype, start and start.encoder)
