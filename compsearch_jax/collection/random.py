"""Questions drawn at random. This file needs no JAX, so a server can use it between replies."""

import numpy as np
from jaxtyping import Int

from compsearch_jax.judgments.limits import count_anchors


def random_questions(
    rng: np.random.Generator, items: int, count: int, width: int
) -> Int[np.ndarray, "count width"]:
    """Each has `width` distinct positions, and all such rows are equally likely."""
    questions = np.empty((count, width), np.int32)
    for column in range(width):
        drawn = rng.integers(items - column, size=count)
        for taken in np.sort(questions[:, :column], 1).T:
            drawn += drawn >= taken
        questions[:, column] = drawn
    return questions


def shuffled(rng: np.random.Generator, questions: np.ndarray, form: str) -> np.ndarray:
    """With the options in a random order, so that a place on the screen gives nothing away."""
    fixed = count_anchors(form)
    return np.hstack([questions[:, :fixed], rng.permuted(questions[:, fixed:], axis=1)])
