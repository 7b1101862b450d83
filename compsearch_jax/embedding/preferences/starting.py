"""Where a fit to preferences starts: at the main ways in which people's wins and losses differ.

From random points, an axis only adds noise until it has found its direction. The fit would shrink
it before then, and an axis that has shrunk never comes back.
"""

import jax
import numpy as np
import scipy.sparse
from scipy import special

from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.objectives.encoder import Inputs
from compsearch_jax.embedding.preferences.objective import Factor, Layout
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.alignment import with_dim

_SIZE, _JITTER = 0.8, 0.05
_SPARE_AXES, _ITERATIONS = 4, 4
_ENOUGH_ROWS, _ROWS_AN_ITEM, _ENOUGH_PEOPLE = 10**6, 200, 1000


def first_layout(plan: Plan, job: Job, without: np.ndarray) -> Layout:
    """From the rows that are not in the mask `without`."""
    judgments, rng = job.judgments, job.rng
    # Of very many people a part is enough to place the items. The others start in the middle.
    stride = max(len(judgments) // max(_ENOUGH_ROWS, _ROWS_AN_ITEM * len(judgments.ids)), 1)
    assert judgments.people is not None
    assert judgments._people is not None
    stride = min(stride, max(len(judgments.people) // _ENOUGH_PEOPLE, 1))
    table = _surprises(rng, judgments[~without & (judgments._people % stride == 0)])
    people, items = (with_dim(x, job.dim) for x in _leading_axes(rng, table, job.dim))
    people, items = (_SIZE * x + rng.normal(0, _JITTER, x.shape) for x in (people, items))
    encoder = None
    if isinstance(plan.inputs, Inputs):
        features, judged = plan.inputs.standardised.astype(float), judgments._judged()
        known = features[judged] * features.shape[1] ** -0.5
        ridge = known.T @ known + np.eye(known.shape[1])
        encoder = Factor.around(np.linalg.solve(ridge, known.T @ items[judged]))
        items[judged] -= known @ encoder.mean
    layout = jax.tree.map(lambda x: x.astype(plan.dtype), Layout.around(items, people, encoder))
    if plan.has_own_encoder and plan.inputs is not None:
        layout = layout._replace(encoder=plan.inputs.first_weights(rng, job.dim))
    return layout


def _surprises(rng: np.random.Generator, judgments: Judgments) -> scipy.sparse.coo_array:
    """(people, items): each person's wins less losses, beyond what popularity would give."""
    assert judgments.people is not None
    assert judgments._people is not None
    picks, rows = judgments._decisions()
    rows = np.arange(len(picks), dtype=np.int32) if rows is None else rows
    weights = (
        np.ones(len(judgments), np.float32) if judgments.weights is None else judgments.weights
    )
    won, lost, people, weights = picks[:, 0], picks[:, 1], judgments._people[rows], weights[rows]
    if picks.shape[1] > 2:
        lost = picks[np.arange(len(picks)), 1 + rng.integers((picks[:, 1:] >= 0).sum(1))]
    count = len(judgments.ids)
    wins, losses = (np.bincount(side, weights, count) + 1 for side in (won, lost))
    strength = np.log(wins / losses).astype(np.float32)
    surprise = special.expit(strength[lost] - strength[won]) * weights.astype(np.float32)
    places = np.tile(people, 2), np.append(won, lost)
    shape = len(judgments.people), count
    return scipy.sparse.coo_array((np.append(surprise, -surprise), places), shape)


def _leading_axes(
    rng: np.random.Generator, table: scipy.sparse.coo_array, dim: int
) -> tuple[np.ndarray, np.ndarray]:
    """Both sides of a truncated SVD by subspace iteration, scaled to a mean square of 1.

    The squares of single answers are left out, or else the items judged most would lead.
    """
    items = table.shape[1]
    squares = np.bincount(table.col, np.square(table.data), items).astype(np.float32)[:, None]
    basis = rng.normal(size=(items, min(dim + _SPARE_AXES, items))).astype(np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(table.T @ (table @ basis) - squares * basis)[0]
    left, _, right = np.linalg.svd(table @ basis, full_matrices=False)
    people = np.count_nonzero(np.bincount(table.row))
    return left[:, :dim] * people**0.5, (basis @ right.T)[:, :dim] * items**0.5
