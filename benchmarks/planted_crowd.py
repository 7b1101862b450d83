"""Simulated preferences of a known crowd, in plain NumPy."""

import numpy as np
from scipy import special

_BLOCK = 250_000


class PlantedCrowd:
    """Items and people are normal in `dim` dimensions, and answers follow STE.

    The scale is such that about a sixth of the answers go against the person's own ranking.
    With `features`, the items are a linear map of so many.
    """

    def __init__(self, seed: int, items: int, people: int, dim: int, features: int = 0) -> None:
        self.rng, scale = np.random.default_rng(seed), 1.1 / dim**0.25
        self.features = self.rng.normal(size=(items, features or dim))
        metric = np.linalg.qr(self.rng.normal(size=(features or dim, dim)))[0]
        self.points = scale * self.features @ metric
        self.people = scale * (self.rng.normal(size=(people, dim)) + self.rng.normal(0, 0.3, dim))

    def margins(self, rows: np.ndarray) -> np.ndarray:
        first, second = self.points[rows[:, 1]], self.points[rows[:, 2]]
        return ((first - second) * (2 * self.people[rows[:, 0]] - first - second)).sum(1)

    def answers(self, each: int, among: range | None = None) -> np.ndarray:
        """So many rows of (person, winner, loser) for `each` person, about random pairs."""
        among = among or range(len(self.points))
        rows = np.empty((each * len(self.people), 3), np.int32)
        rows[:, 0] = np.repeat(np.arange(len(self.people), dtype=np.int32), each)
        for block in np.array_split(rows, -(-len(rows) // _BLOCK)):
            first = self.rng.integers(len(among), size=len(block))
            second = (first + self.rng.integers(1, len(among), len(block))) % len(among)
            block[:, 1:] = among.start + np.column_stack([first, second])
            swapped = self.rng.random(len(block)) > special.expit(self.margins(block))
            block[swapped, 1:] = block[swapped, :0:-1]
        return rows

    def accuracy(self, rows: np.ndarray) -> float:
        """That of the true points."""
        return float((self.margins(rows) > 0).mean())

    def best_accuracy(self, training: np.ndarray, test: np.ndarray, draws: int = 20_000) -> float:
        """That of the posterior for each person under the true items and crowd, which no fit beats.

        It weighs draws from the crowd, so it suits only a few dimensions.
        """
        pool = self.rng.multivariate_normal(self.people.mean(0), np.cov(self.people.T), draws)
        utilities = 2 * self.points @ pool.T - np.square(self.points).sum(1, keepdims=True)
        right = 0
        for person in range(len(self.people)):
            (_, won, lost), (_, first, second) = (x[x[:, 0] == person].T for x in (training, test))
            log_weights = special.log_expit(utilities[won] - utilities[lost]).sum(0)
            expected = utilities @ special.softmax(log_weights)
            right += (expected[first] > expected[second]).sum()
        return right / len(test)
