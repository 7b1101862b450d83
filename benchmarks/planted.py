"""Simulated answers about a known layout, in plain NumPy."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import optimize, special

_BLOCK = 250_000


class Planted:
    """Items uniform in the unit cube, and a Probit oracle that flips a share of its answers."""

    def __init__(self, seed: int, items: int, dim: int, flip_rate: float = 0.1) -> None:
        self.rng = np.random.default_rng(seed)
        self.points = self.rng.random((items, dim), np.float32)
        margins = np.abs(self.margins(self.questions(200_000)))
        self.sigma = flip_rate and optimize.brentq(
            lambda sigma: special.ndtr(-margins / sigma).mean() - flip_rate, 1e-6, 10
        )

    def questions(self, count: int, popularity: np.ndarray | None = None) -> np.ndarray:
        """Random triplets of three different items."""
        rows = self.rng.choice(len(self.points), (count, 3), p=popularity)
        while (repeats := (rows == np.roll(rows, 1, 1)).any(1)).any():
            rows[repeats] = self.rng.choice(len(self.points), (repeats.sum(), 3), p=popularity)
        return rows

    def margins(self, rows: np.ndarray) -> np.ndarray:
        anchor, near, far = self.points[rows.T]
        return ((near - far) * (anchor - (near + far) / 2)).sum(1) / np.linalg.norm(
            near - far, axis=1
        )

    def answers(self, count: int, popularity: np.ndarray | None = None) -> np.ndarray:
        rows = self.questions(count, popularity)
        swapped = self.margins(rows) + self.sigma * self.rng.normal(size=count) < 0
        rows[swapped] = rows[swapped][:, [0, 2, 1]]
        return rows

    def many_answers(self, count: int) -> np.ndarray:
        """As `answers`, in 32 bits, and drawn on all cores."""
        rows = np.empty((count, 3), np.int32)
        blocks = np.array_split(rows, -(-count // _BLOCK))

        def fill(block: np.ndarray, rng: np.random.Generator) -> None:
            twin = copy.copy(self)
            twin.rng = rng
            block[:] = twin.answers(len(block))

        with ThreadPoolExecutor() as threads:
            list(threads.map(fill, blocks, self.rng.spawn(len(blocks))))
        return rows

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return special.ndtr(self.margins(rows) / self.sigma)


def accuracy(points: np.ndarray, rows: np.ndarray) -> float:
    """The share of `rows` whose near option is the nearer."""
    anchor, near, far = points[rows.T]
    return float((np.square(near - anchor).sum(1) < np.square(far - anchor).sum(1)).mean())
