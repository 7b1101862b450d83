"""Judgments as pytrees for compiled code: `Answers` for the library's, and `Batch` for a user's."""

from typing import NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from compsearch_jax.judgments.labels import Labels
from compsearch_jax.judgments.limits import PREFERENCE, count_anchors
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.pytree import Pytree, static


class Answers(Pytree):
    """Single decisions, one a column, so that sums over the options run along whole rows.

    Under the form `pick`, a column holds an anchor, the option picked and its rivals, padded with
    −1. A triplet is one pick, and a ranking or a choice of several is a few. The other forms are
    `odd-one-out` and `most-central`, whose columns are rows of those kinds, and `preference`,
    which is a pick with no anchor.
    """

    ids: Int[Array | np.ndarray, "width answers"]
    form: str = static(default="pick")
    people: Int[Array | np.ndarray, "answers"] | None = None
    """Who gave each, for preferences and in a fit by participant."""

    @property
    def count(self) -> int:
        return self.ids.shape[1]

    @property
    def are_triplets(self) -> bool:
        return self.form == "pick" and len(self.ids) == 3

    @property
    def offered(self) -> Bool[Array | np.ndarray, "outcomes answers"]:
        """Which outcomes each question had. The first is the one observed."""
        if self.form in ("pick", PREFERENCE):
            return self.ids[count_anchors(self.form) :] >= 0
        return jnp.ones(self.ids.shape, bool)

    def window(self, start: Array | int, size: int) -> "Answers":
        return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size, axis=-1), self)


def form_of(kind: str | None) -> str:
    """The form of `Answers` that holds judgments of `kind`."""
    return kind if kind in ("odd-one-out", "most-central", PREFERENCE) else "pick"


class Batch(Pytree):
    """What `Judgments.batch` returns: judgments of any kind as a pytree, for your own loop.

    `log_likelihood`, `elbo` and `Embedding.log_prob` take it under `jit`, `vmap` and `grad`. Each
    leaf has the rows on its first axis, and `batch[rows]` is a minibatch, also under `jit`.
    """

    positions: Int[Array | np.ndarray, "rows width"]
    """As `Judgments.positions`."""
    weights: Float[Array | np.ndarray, "rows"]
    """How much each row counts."""
    _ranked: Int[Array | np.ndarray, "rows"] | None
    kind: str = static()
    _most_ranked: int = static()
    _ids: Labels = static()

    def __len__(self) -> int:
        return self.positions.shape[0]

    def __getitem__(self, rows: ArrayLike | slice) -> Self:
        if not isinstance(rows, slice):
            if not is_traced(rows):
                np.broadcast_to(0, len(self))[np.asarray(rows)]  # JAX would clamp a bad index.
            rows = jnp.atleast_1d(jnp.asarray(rows))
        return jax.tree.map(lambda leaf: leaf[rows], self)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        """Whatever wants a table would otherwise take a batch for endlessly nested rows."""
        raise TypeError(
            "a batch is only for log_likelihood, elbo and Embedding.log_prob; pass the Judgments"
        )

    def _made(self) -> Bool[Array, "picks rows"]:
        """Each row has room for as many decisions as any has. These are the ones that it made."""
        if self._ranked is None:
            return jnp.ones((1, len(self)), bool)
        return jnp.arange(self._most_ranked, dtype=self._ranked.dtype)[:, None] < self._ranked[None]

    def _decisions(self) -> Answers:
        """Those that a row did not make repeat its first, so that they have a finite gradient."""
        columns = jnp.asarray(self.positions).T
        if self._ranked is None:
            return Answers(columns, form_of(self.kind))
        made = self._made()
        slots = np.arange(len(columns), dtype=self._ranked.dtype)
        place = jnp.where(made, slots[1 : 1 + self._most_ranked, None], 1)
        first_rival = 1 + (place if self.kind == "ranking" else self._ranked[None])
        is_rival = slots[2:, None, None] >= first_rival[None]
        rivals = jnp.where(is_rival, columns[2:, None], -1)
        ids = [columns[:1, None], jnp.take_along_axis(columns, place, 0)[None], rivals]
        ids = [jnp.broadcast_to(part, (len(part), *made.shape)) for part in ids]
        return Answers(jnp.concatenate(ids).reshape(len(columns), -1))

    def _sum_by_row(self, terms: Float[Array, "decisions"]) -> Float[Array, "rows"]:
        made = self._made()
        return terms.reshape(made.shape).sum(0, where=made)
