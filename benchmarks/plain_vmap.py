"""GaussSearch as one would first write it in JAX: `eigh`, a full scan, and `vmap` over searches."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.stats import norm


def _search(key: Array, items: Array, sigma: float, budget: int) -> Array:
    target = jax.random.randint(jax.random.fold_in(key, 0), (), 0, len(items))

    def goes_on(state: tuple[Array, ...]) -> Array:
        queries, _, _, seen = state
        return ~seen[target] & (queries < budget)

    def ask(state: tuple[Array, ...]) -> tuple[Array, ...]:
        queries, mean, cov, seen = state
        noise = jax.random.normal(jax.random.fold_in(key, queries + 1), (len(mean) + 1,))
        variances, axes = jnp.linalg.eigh(cov)
        offset = axes @ (jnp.sqrt(jnp.maximum(variances, 0)) * noise[1:])
        pair = []
        for probe in (offset, offset - 2 * (offset @ axes[:, -1]) * axes[:, -1]):
            item = jnp.where(seen, jnp.inf, jnp.square(items - (mean + probe)).sum(1)).argmin()
            seen = seen.at[item].set(True)
            pair.append(items[item])

        w, midpoint = (pair[0] - pair[1]) / jnp.linalg.norm(pair[0] - pair[1]), sum(pair) / 2
        w *= jnp.sign(w @ (items[target] - midpoint) + sigma * noise[0])
        s = jnp.sqrt(w @ cov @ w + sigma**2)
        z, gain = w @ (mean - midpoint) / s, cov @ w / s
        r = jnp.exp(norm.logpdf(z) - norm.logcdf(z))
        return queries + 1, mean + r * gain, cov - r * (z + r) * jnp.outer(gain, gain), seen

    start = jnp.int32(0), items.mean(0), jnp.cov(items.T), jnp.zeros(len(items), bool)
    return lax.while_loop(goes_on, ask, start)[0]


plain_searches = jax.jit(jax.vmap(_search, (0, None, None, None)))
"""The number of queries in the search that each key starts."""
