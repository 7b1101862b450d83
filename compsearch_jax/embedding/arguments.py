"""The checked arguments of a fit, which all its lanes share."""

import dataclasses
from typing import TYPE_CHECKING, Literal, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.limits import (
    DEFAULT_DIM,
    DEFAULT_DRAWS,
    METHODS,
    MOST_DIM,
    SPARSE_DIM,
)
from compsearch_jax.embedding.objectives.encoder import Inputs
from compsearch_jax.embedding.objectives.knobs import USUAL_ALPHA, Family
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.features import check_in_order
from compsearch_jax.judgments.frames import is_frame
from compsearch_jax.judgments.labels import Items
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.minibatches import prefers_products
from compsearch_jax.judgments.roster import By, Roster, enrol, read_beside
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.models.distance import TSTE
from compsearch_jax.models.hyperplane import STE, DotProduct
from compsearch_jax.models.spec import parse_model
from compsearch_jax.numerics.checks import check_count, check_number, is_traced
from compsearch_jax.numerics.device_tuning import Tuning, device_tuning
from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.numerics.items import check_items
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.numerics.pytree import Partition

if TYPE_CHECKING:
    from flax import nnx

    from compsearch_jax.embedding.objectives.nnx_encoder import OwnInputs

_MOST_BATCH = 2**26
_SPARSE_BATCH_AN_ITEM, _MOST_SPARSE_BATCH = 160, 300_000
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
    """Whether the noise and the prior are chosen anew, and not taken from `start`. For preferences,
    whether people are held out."""
    inputs: "Inputs | OwnInputs | None"
    has_own_encoder: bool
    optimizer: optax.GradientTransformation | None
    draws: int
    batch: int
    asked_batch: int | None
    dtype: np.dtype
    roster: Roster | None = None
    """In a fit by participant."""
    repeats: bool = False
    """Whether a sparse fit is made again from other starts, to see which dimensions repeat."""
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
        copies = 24 + 3 * self.draws if self.method == "posterior" else 24
        items, gathered = len(judgments.ids), 4 * batch * pairs * (dim + 4)
        if self.method == "sparse" and prefers_products(items, batch // 2 * width):
            gathered = gathered // 8 + 4 * items**2  # Only the held rows are gathered.
        numbers = items * dim * copies + gathered
        people = judgments.people if self.roster is None else self.roster.ids
        if people is not None:
            numbers += len(people) * (dim + 1) * 48 + 4 * batch * width * dim
        return 12 * decisions * (width + 1) + numbers * self.dtype.itemsize


def checked_judgments(
    key: PRNGKeyArray,
    judgments: JudgmentsLike,
    items: Items | None,
    features: ArrayLike | None,
    start: object = None,
    by: By | None = None,
) -> tuple[Judgments, Roster | None]:
    if is_traced(key, judgments, features, by):
        raise ValueError(
            "a fit is steered from the host; under jit, vmap or grad, use log_likelihood or elbo"
        )
    if items is None and features is not None and not isinstance(judgments, Judgments):
        items = np.shape(features)[0] if np.ndim(features) >= 2 else None
    if isinstance(start, Embedding) and start.crowd is not None:
        raise BadArgument("start", "cannot be a fit to preferences; fit all rows afresh")
    if isinstance(start, Embedding):
        judgments = start._read(judgments, items, by)
    else:
        judgments = read_beside(judgments, items, by)
    if is_frame(features):
        check_in_order(features, judgments)
    if judgments.kind == PREFERENCE and by is not None and not isinstance(by, str):
        raise BadArgument("by", "is not for preferences, whose rows begin with their person")
    return (judgments, None) if by is None or judgments.kind == PREFERENCE else enrol(judgments, by)


def from_spec(model: Model | str | None) -> tuple[Model | None, bool]:
    """The model, and whether it was a bare name, whose parameter is left to the data."""
    if not isinstance(model, str):
        return model, False
    spec = parse_model(model)
    return spec.model, spec.bare


def make_plan(
    judgments: Judgments,
    dim: int | Literal["auto"] | None,
    *,
    method: str,
    model: Model | str | None = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    start: Embedding | None = None,
    features: ArrayLike | None = None,
    encoder: "nnx.Module | None" = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    roster: Roster | None = None,
) -> Plan:
    """Check the arguments of `embed`, and settle its defaults."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    if roster is not None and (method != "mle" or features is not None or encoder is not None):
        raise ValueError("a fit by participant takes the method mle, and no features or encoder")
    others = {"model": model, "fit_noise": fit_noise, "prior_std": prior_std, "start": start}
    if judgments.people is not None:
        _refuse_for_preferences(method, dim, others | {"optimizer": optimizer})
        method, model = "mle", STE()
        if dim is None and len(judgments.people) == 1 and features is None and encoder is None:
            dim = 1
    if method == "sparse":
        _refuse_for_sparse(
            others | {"features": features, "encoder": encoder, "optimizer": optimizer}
        )
        dim = min(SPARSE_DIM, len(judgments.ids)) if dim in (None, "auto") else dim
    if start is not None and not isinstance(start, Embedding):
        raise ValueError(f"start must be an Embedding, got {type(start).__name__}")
    if isinstance(optimizer, optax.MultiSteps):
        optimizer = optimizer.gradient_transformation()
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer must be one such as optax.adam(0.1), got {optimizer!r}")
    if prior_std is not None:
        prior_std = float(check_number("prior_std", prior_std, zero=False))
    items, dtype = len(judgments.ids), jax.dtypes.canonicalize_dtype(float)
    inputs: Inputs | OwnInputs | None = None
    if encoder is None and features is not None and start is not None and start._has_own_encoder:
        encoder = start.encoder
    if encoder is not None:
        prior_std = prior_std or 1.0  # The encoder's output is in the model's units as it stands.
        inputs = own = _own_inputs(encoder, features, items, method, prior_std, dtype)
        if dim not in (None, own.dim):
            raise ValueError(f"dim is {dim!r}, but the encoder gives {own.dim} dimensions")
        dim = own.dim
    if dim is None:
        dim = DEFAULT_DIM if start is None else start.points.shape[1]
    if dim == "auto" and start is not None:
        raise ValueError("dim='auto' fits afresh, and takes no start")
    width = None if dim == "auto" else check_count("dim", dim, MOST_DIM)
    if encoder is None and features is not None:
        inputs = _inputs(features, items, width, method, start, dtype)

    family, tunes = _family(model, fit_noise, width, prior_std, start, method)
    tunes = tunes or roster is not None or (start is not None and start.people is not None)
    if family.own_parameters and len(judgments) < FEWEST_TO_VALIDATE:
        raise ValueError(f"fitting a model of your own takes at least {FEWEST_TO_VALIDATE} rows")
    has_default_model = model is None and start is None
    batch = None if batch is None else check_count("batch", batch, _MOST_BATCH)
    plan = Plan(
        dim=width,
        method=method,
        family=family,
        picks_model=method == "posterior" and has_default_model and family.fits_parameter,
        prior_std=prior_std,
        start=start,
        tunes=tunes,
        inputs=inputs,
        has_own_encoder=encoder is not None,
        optimizer=optimizer,
        draws=check_count("draws", draws, _MOST_DRAWS),
        batch=batch or default_batch(judgments, method, device_tuning()),
        asked_batch=batch,
        dtype=dtype,
        roster=roster,
    )
    if plan.draws < _FEWEST_DRAWS:
        raise ValueError(f"draws must be at least {_FEWEST_DRAWS}, got {draws}")
    advice = "use fewer dimensions or draws" if method == "posterior" else "use fewer dimensions"
    needed = plan.bytes_a_job(judgments, width or DEFAULT_DIM)
    check_memory(needed, f"embedding {items:,} items", advice, jax.local_devices()[0])
    return plan


def _refuse_for_sparse(arguments: dict[str, object]) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"the method sparse has its own model, penalty and starts, so it takes no {name}"
            )


def _refuse_for_preferences(method: str, dim: object, arguments: dict[str, object]) -> None:
    if method not in ("mle", "variational"):
        raise BadArgument("method", f"{method} is not for preferences, whose fit is variational")
    if dim == "auto":
        raise BadArgument(
            "dim", "must be a number for preferences; axes that they do not need shrink away"
        )
    for name, value in arguments.items():
        if value is not None:
            raise BadArgument(name, "is not for preferences, which have their own model and prior")


def default_batch(judgments: Judgments, method: str, device: Tuning) -> int:
    """A batch of no fewer answers than there are items or people pays for updating them all."""
    usual = 3 * device.smallest_batch // judgments._positions.shape[1]
    if method == "sparse":  # The noise of small batches would keep spare dimensions alive.
        return max(usual, min(_SPARSE_BATCH_AN_ITEM * len(judgments.ids), _MOST_SPARSE_BATCH))
    if judgments._people is None:
        return max(usual, len(judgments.ids))
    if judgments.people is not None:  # With fewer, a person's steps are mostly noise.
        return max(usual // 4, len(judgments.ids), 2 * len(judgments.people))
    # The axes have to turn to suit the people, which takes many steps, though not large ones.
    return max(usual // 8, len(judgments.ids), int(judgments._people.max()))


def _family(
    given: Model | str | None,
    fit_noise: bool | None,
    dim: int | None,
    prior_std: float | None,
    start: Embedding | None,
    method: str,
) -> tuple[Family, bool]:
    """The model with its knobs, and whether those are chosen anew and not taken from `start`."""
    if method == "sparse":
        return Family(Partition.of(DotProduct()), False, False, False), True
    earlier = None if start is None or start.method == "sparse" else start.mode or start
    model, is_bare = from_spec(given)
    if is_bare and fit_noise is None:
        fit_noise = True
    if fit_noise and isinstance(model, TSTE):  # The search for α is local.
        model = model.replace(alpha=USUAL_ALPHA)
    if model is None and earlier is not None:
        model = earlier.model
    if model is None:
        model = TSTE(USUAL_ALPHA)
    keeps = (
        earlier is not None
        and not fit_noise
        and earlier.points.std() > _COLLAPSED * earlier.prior_std
        and (earlier.model is model or (is_built_in(model) and earlier.model == model))
        and (earlier.method == "variational") == (method == "variational")
    )
    if fit_noise is None:
        fit_noise = given is None and is_built_in(model)
    return Family.of(model, dim or DEFAULT_DIM, fit_noise, prior_std is None), not keeps


def _inputs(
    features: ArrayLike,
    items: int,
    dim: int | None,
    method: str,
    start: Embedding | None,
    dtype: np.dtype,
) -> Inputs:
    if np.ndim(features) != 2 or np.shape(features)[0] != items:
        raise ValueError(
            f"features must have a row for each of {items:,} items, got {np.shape(features)}; "
            f"if some rows are of items that nobody judged, list all rows' ids in {option('items')}"
        )
    if method == "posterior":
        raise ValueError("an encoder is fitted by the methods mle and variational, not posterior")
    if start is not None and (start._encoder is None or start.points.shape[1] != dim):
        raise ValueError("with features, a start must have an encoder and the same dimension")
    return Inputs(check_items(features), dtype, start._encoder if start else None)


def _own_inputs(
    encoder: "nnx.Module",
    features: ArrayLike | None,
    items: int,
    method: str,
    prior_std: float,
    dtype: np.dtype,
) -> "OwnInputs":
    try:
        from compsearch_jax.embedding.objectives.nnx_encoder import OwnInputs
    except ImportError as error:
        raise ImportError(
            f"{option('encoder')} needs flax's nnx, which cannot be imported beside JAX "
            f"{jax.__version__}: {error}. Install the newest flax, and if that does not help, an "
            f"earlier JAX. The built-in encoder of {option('features')} needs no flax"
        ) from error

    features = np.arange(items) if features is None else np.asarray(features)
    if features.shape[:1] != (items,):
        raise ValueError(
            f"features must have a row for each of {items:,} items, got {features.shape}"
        )
    if method != "mle":
        raise ValueError(f"an encoder of your own gives no spreads, so it cannot go with {method}")
    return OwnInputs(encoder, features, prior_std, dtype)
