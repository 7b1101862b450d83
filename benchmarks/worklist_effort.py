"""What the work list of an accelerator measures for each probe, counted on any device.

The probes are those of GaussSearch in lanes that are refilled as their searches end, once the
lanes hold searches of all ages. If every list fits one block, a step makes the launches that
`gpu_check.py` counts.
"""

import argparse
import json

import jax
import jax.numpy as jnp
import numpy as np
from searches import PROBIT, uniform

import compsearch_jax as cs
from compsearch_jax.numerics.nearest.leaves import LEAF
from compsearch_jax.numerics.nearest.worklist import block_size, count_effort
from compsearch_jax.search.gauss import mirrored_samples
from compsearch_jax.simulation import step
from compsearch_jax.simulation.setup import Setup, prepare
from compsearch_jax.simulation.targets import draw_item

WARM_UP_STEPS, COUNTED_STEPS = 200, 20


def start(setup: Setup, key: jax.Array) -> step.Search:
    return step.start(setup, key, draw_item(key, len(setup.items), None))


def advance(setup: Setup, search: step.Search) -> step.Search:
    search, _, status = step.advance(setup, search)
    fresh = start(setup, jax.random.fold_in(search.key, 3))
    return jax.tree.map(lambda old, new: jnp.where(status == 0, old, new), search, fresh)


@jax.jit
def effort(setup: Setup, lanes: step.Search) -> jax.Array:
    def probes(search: step.Search) -> jax.Array:
        key = step.step_keys(search.key, search.questions + 1)[0]
        return mirrored_samples(key, search.state.belief, 1)

    index = setup.search._catalogue.index
    return count_effort(index.leaves, jax.vmap(probes)(lanes) * index.zoom, lanes.state.seen)


def count(items: int, width: int) -> dict:
    search = cs.GaussSearch(uniform(items), PROBIT)
    setup, _ = prepare(search, None, oracle=None, items=None, stop=None, budget=1000)
    lanes = jax.jit(jax.vmap(start, (None, 0)))(setup, jax.random.split(jax.random.key(0), width))
    advance_all, counts = jax.jit(jax.vmap(advance, (None, 0)), donate_argnums=1), []
    for number in range(WARM_UP_STEPS + COUNTED_STEPS):
        if number >= WARM_UP_STEPS:
            counts.append(np.asarray(effort(setup, lanes)))
        lanes = advance_all(setup, lanes)
    pairs, blocks = np.moveaxis(counts, 2, 0) / 2  # For each of the two picks.
    padded = blocks[:, -1].mean() * block_size(width, 0)
    return {  # A probe also measures the leaf that it descends to.
        "benchmark": "worklist",
        "items": items,
        "lanes": width,
        "items_a_probe": round(LEAF * (1 + pairs[:, -1].mean() / width)),
        "with_padding": round(LEAF * (1 + padded / width)),
        "pairs_a_probe": (pairs.mean(0) / width).round(1).tolist(),
        "most_blocks_a_list": blocks.max(0).tolist(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--lanes", type=int, default=4096)
    asked = parser.parse_args()
    for items in asked.items:
        print(json.dumps(count(items, asked.lanes)), flush=True)
