"""Scoring a million candidates beside NumPy, and a whole `propose` among many items."""

import argparse
import json
import time

import jax
import numpy as np
from memory import peaks
from planted import Planted
from scipy.special import expit

import compsearch_jax as cs
from compsearch_jax.collection.choosing import worth
from compsearch_jax.collection.contests import triplets_a_piece
from compsearch_jax.collection.uncertainty import knowledge_of
from compsearch_jax.numerics.pytree import Partition

DIM, CANDIDATES, ANSWERS_AN_ITEM = 10, 10**6, 30


def in_numpy(points: np.ndarray, doubt: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """The same score under STE, whose logit has the simplest gradient."""
    anchor, near, far = points[rows.T]
    logit = np.square(far - anchor).sum(1) - np.square(near - anchor).sum(1)
    slopes = 2 * np.stack([near - far, anchor - near, far - anchor], 1)
    variance, leverage = (
        ((blocks[rows] @ slopes[..., None])[..., 0] * slopes).sum((1, 2)) for blocks in doubt
    )
    damping = 1 / (1 + np.pi / 8 * variance)
    chance = expit(logit * np.sqrt(damping))
    return damping * chance * (1 - chance) * leverage


def scoring(items: int) -> dict:
    planted = Planted(0, items, DIM)
    judgments = cs.Judgments(planted.answers(ANSWERS_AN_ITEM * items), items=items)
    model = Partition.of(cs.Probit(planted.sigma))
    known, _ = next(knowledge_of(np.random.default_rng(0), model, planted.points, judgments))
    doubt, size = known.doubt(), triplets_a_piece(DIM)
    count = -(-CANDIDATES // size)
    pieces = planted.questions(count * size).astype(np.int32).reshape(count, size, 3)

    def seconds(some: np.ndarray) -> float:
        began = time.perf_counter()
        jax.block_until_ready([worth(known.guess, doubt, rows, "triplet") for rows in some])
        return time.perf_counter() - began

    compile_s, ours = seconds(pieces[:1]), np.median([seconds(pieces) for _ in range(3)])
    blocks, began = [np.asarray(doubt.covariance), np.asarray(doubt.leverage)], time.perf_counter()
    for rows in pieces:
        in_numpy(planted.points, blocks, rows)
    theirs = time.perf_counter() - began
    line = {"candidates": count * size, "compile_s": compile_s, "seconds": ours}
    return line | {"numpy_s": theirs, "ratio": theirs / ours}


def proposing(items: int, count: int) -> dict:
    planted = Planted(0, items, DIM)
    judgments = cs.Judgments(planted.many_answers(ANSWERS_AN_ITEM * items), items=items)
    fit = cs.Embedding(ids=judgments.ids, points=planted.points, model=cs.Probit(planted.sigma))
    line = {"answers": len(judgments), "count": count}
    for name in "with_compiling_s", "seconds":
        began = time.perf_counter()
        cs.propose(jax.random.key(0), fit, judgments, count)
        line[name] = time.perf_counter() - began
    return line | peaks()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000, help="over 102, so that blocks serve")
    parser.add_argument("--count", type=int, help="time a whole call for so many questions")
    asked = parser.parse_args()
    line = proposing(asked.items, asked.count) if asked.count else scoring(asked.items)
    line = {k: round(float(v), 2) if isinstance(v, float) else v for k, v in line.items()}
    print(json.dumps({"benchmark": "propose", "items": asked.items} | line), flush=True)
