"""The part of [−1, 1]^dim that is on the right side of some planes, on the host."""

import functools
import math

import numpy as np

from compsearch_jax.search.on_host import bisectors, minimise

# Ten times the solver's tolerance. A cut that leaves less than this on one side is none.
_THINNEST = 1e-6


class Polytope:
    """The x in the cube with plane · (x, 1) ≥ 0 for all `planes`, whose normals have length 1."""

    def __init__(self, planes: np.ndarray) -> None:
        dim = planes.shape[1] - 1
        walls = np.column_stack([np.vstack([np.eye(dim), -np.eye(dim)]), np.ones(2 * dim)])
        planes = np.vstack([planes, walls])
        self._normals, self._least = planes[:, :-1], -planes[:, -1]
        rows = np.column_stack([self._normals, -np.ones(len(planes))])
        ball = minimise(-np.eye(dim + 1)[-1], rows, self._least, -1, 1)
        ball = np.full(dim + 1, np.nan) if ball is None else ball
        self.centre, self._radius = ball[:-1], ball[-1]
        """Of the largest ball inside."""
        self._solved = 0

    def side_of_pair(self, near: list[float], far: list[float]) -> int:
        """`side` of their bisector. One that passes far off is settled without NumPy's overhead."""
        if self._solved > len(near):
            centre, reach = self._ball_around
            lead = math.dist(far, centre) ** 2 - math.dist(near, centre) ** 2
            if abs(lead) > 2 * reach * math.dist(near, far):
                return 1 if lead > 0 else -1
        return self.side(bisectors(np.array(near), np.array(far)))

    def side(self, plane: np.ndarray) -> int:
        """0 if `plane` cuts the polytope, or else the sign of plane · (x, 1) within it."""
        margin = plane[:-1] @ self.centre + plane[-1]
        sign = 1 if margin >= 0 else -1
        normal, offset = sign * plane[:-1], sign * plane[-1]
        if not normal.any() or not self._radius > _THINNEST:
            return sign
        if abs(margin) < self._radius - _THINNEST:
            return 0
        # A small polytope settles thousands of planes in a row, and its box settles most of them.
        if self._solved > len(normal) and (self._box * normal).min(0).sum() + offset > -_THINNEST:
            return sign
        self._solved += 1
        return 0 if normal @ self._lowest(normal) + offset < -_THINNEST else sign

    def _lowest(self, direction: np.ndarray) -> np.ndarray:
        point = minimise(direction, self._normals, self._least, -1, 1)
        return self.centre if point is None else point

    @functools.cached_property
    def _box(self) -> np.ndarray:
        axes = np.eye(len(self.centre))
        return np.array([[axis @ self._lowest(sign * axis) for axis in axes] for sign in (1, -1)])

    @functools.cached_property
    def _ball_around(self) -> tuple[list[float], float]:
        return self._box.mean(0).tolist(), math.dist(*self._box) / 2 + _THINNEST
