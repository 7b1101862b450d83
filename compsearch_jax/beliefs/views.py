"""A belief over the target and, jointly, over how the person sees the items."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.beliefs.principal import Principal
from compsearch_jax.numerics.safe import matmul

_OFFSET_AXES = 32
_LOGIT = 1.7
_LAPSE = 0.004
_SUREST = 30.0

# noise, departure, tilt, prior weight
_GRID = np.array(
    [
        (0.03, 0.0, 0.0, 1.0),
        (0.12, 0.0, 0.0, 2.0),
        (0.3, 0.0, 0.0, 2.0),
        (0.7, 0.0, 0.0, 1.0),
        (0.2, 0.1, 0.0, 1.0),
        (0.2, 0.3, 0.0, 1.0),
        (0.2, 0.5, 0.1, 1.0),
        (0.2, 0.7, 0.1, 1.0),
    ]
)


class Views(NamedTuple):
    """A few hypotheses about the person."""

    prior: Float[Array, "views"]
    noise: Float[Array, "views"]
    weights: Float[Array, "views axes"]
    """How much each axis counts in a squared distance."""
    drift: Float[Array, "views leading"]
    """The variance of the target's offset."""
    blur: Float[Array, "views 3"]
    knobs: Array


class Offsets(NamedTuple):
    """Under each view, a target at x is now thought to be seen at `shift` + `gain` x."""

    shift: Float[Array, "views leading"]
    gain: Float[Array, "views leading leading"]


def make_views(variances, grid=_GRID, white=1.0, drifts=1.0, flat=1.0, knobs=(1.0, 3.0, 1.0)):
    noise, departure, tilt, prior = jnp.asarray(grid, variances.dtype).T
    weights = jnp.where(
        tilt[:, None] > 0, (variances + 1e-9) / (variances + tilt[:, None] + 1e-9), 1
    )
    kept = weights * variances
    fourth = jnp.maximum(jnp.square(kept).sum(1), 1e-9)
    odds = departure / (1 - departure)
    drift = (
        drifts
        * odds[:, None]
        * (variances / jnp.maximum(weights, 1e-9) * weights)[:, :_OFFSET_AXES]
    )
    lead = jnp.square(kept[:, _OFFSET_AXES:]).sum(1)
    slope = white * odds * fourth / jnp.maximum(variances.sum(), 1e-9)
    floor = white * flat * 3 * odds**2 * fourth + 2 * odds * lead
    blur = jnp.stack([floor, slope, 0 * slope], 1)
    return Views(
        prior / prior.sum(), noise**2 / (1 - departure), weights, drift, blur, jnp.asarray(knobs)
    )


def start(views: Views) -> Offsets:
    count, leading = views.drift.shape
    gain = jnp.broadcast_to(jnp.eye(leading, dtype=views.drift.dtype), (count, leading, leading))
    return Offsets(jnp.zeros_like(views.drift), gain)


def covariance(views: Views, offsets: Offsets) -> Float[Array, "views leading leading"]:
    return offsets.gain * views.drift[:, None, :]


def variance(blur, fixed, squares):
    return fixed + squares * (blur[..., 1] + blur[..., 2] * squares)


def observe(items: Principal, views: Views, offsets: Offsets, shares, mass, ids, offered, draw):
    """ids[0] was chosen."""
    leading = views.drift.shape[1]
    options = items.columns[:, ids].T
    gaps = options[0] - options[1:]
    middles = (options[0] + options[1:]) / 2
    normals = views.weights[:, None] * gaps  # views, rivals, axes
    lead = normals[..., :leading]
    spread = matmul(matmul(lead, covariance(views, offsets)), lead.mT)
    slopes = jnp.concatenate([matmul(lead, offsets.gain), normals[..., leading:]], -1)
    base = (lead * offsets.shift[:, None]).sum(-1) - (normals * middles).sum(-1)
    fixed = views.noise[:, None] * (normals * gaps).sum(-1) + views.blur[:, :1]
    fixed += jnp.maximum(jnp.diagonal(spread, axis1=1, axis2=2), 0)
    rows = jnp.concatenate([slopes, (options[0] + options[1:])[None]]).reshape(-1, options.shape[1])
    lengths = items.squares[ids[0]] + items.squares[ids[1:]]

    def scores(columns, squares):
        products = matmul(rows, columns).reshape(-1, len(gaps), columns.shape[1])
        both = jnp.maximum(2 * squares - 2 * products[-1] + lengths[:, None], 0)
        steep = _LOGIT * lax.rsqrt(
            variance(views.blur[:, None, None], fixed[..., None], both) + 1e-30
        )
        odds = jnp.exp(jnp.clip(-(products[:-1] + base[..., None]) * steep, -_SUREST, _SUREST))
        return jnp.where(offered[1:, None], odds, 0), steep

    odds, _ = scores(items.columns, items.squares)
    total = sum(odds[:, rival] for rival in range(len(gaps)))
    likelihood = (1 - _LAPSE) / (1 + total) + _LAPSE / offered.sum()
    joint = shares * likelihood
    evidence = sum(joint)
    shares = jnp.maximum(joint / evidence, 1e-12)

    drawn = draw(mass * evidence)
    places = items.columns[:, drawn]
    odds, steep = scores(places, items.squares[drawn])
    weights = shares[:, drawn] / shares[:, drawn].sum(1, keepdims=True)
    pulls = odds / (1 + odds.sum(1, keepdims=True)) * steep
    weighted = pulls * weights[:, None]
    curvature = (weighted * steep).sum(-1)[..., None] * jnp.eye(len(gaps)) - matmul(
        weighted, pulls.mT
    )
    curvature *= views.knobs[0]
    centre = matmul(weights, places[:leading].T)
    moved = matmul(covariance(views, offsets), lead.mT)  # views, leading, rivals
    curvature = jnp.linalg.solve(
        jnp.eye(len(gaps)) + views.knobs[2] * matmul(curvature, spread), curvature
    )
    change = matmul(moved, matmul(curvature, slopes[..., :leading]))
    shift = (
        offsets.shift
        + (moved * weighted.sum(-1)[:, None]).sum(-1)
        + (change * centre[:, None]).sum(-1)
    )
    return jnp.log(evidence), shares, Offsets(shift, offsets.gain - change)
