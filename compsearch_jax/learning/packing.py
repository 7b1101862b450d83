"""An embedding with any history of Learn2Search, as arrays and plain values by name."""

import dataclasses
from typing import Any

import numpy as np

from compsearch_jax.embedding import packing
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.host.checkpoints import Codec
from compsearch_jax.learning.result import HISTORY_FIELDS, Learned, as_judgments, with_history
from compsearch_jax.numerics.bundle import Bundle, nested


def pack(embedding: Embedding, arrays: Bundle, prefix: str) -> dict[str, Any]:
    """Add the arrays of `embedding` to `arrays`, and return the rest."""
    if isinstance(embedding, Learned):
        history = {name: getattr(embedding, name) for name in HISTORY_FIELDS}
        answers = embedding.judgments
        history |= {"answers": answers._positions, "answer_searches": answers.groups}
        history["start_queries"] = embedding.start_queries
        arrays |= nested(f"{prefix}learning", history)
    return packing.pack(embedding, arrays, prefix)


def unpack(fields: dict[str, Any], archive: Any, prefix: str, ids: np.ndarray) -> Embedding:
    embedding = packing.unpack(fields, archive, prefix, ids)
    if f"{prefix}learning/answers" not in archive:
        return embedding
    history = {name: archive[f"{prefix}learning/{name}"] for name in HISTORY_FIELDS}
    history["start_queries"] = archive.get(f"{prefix}learning/start_queries")
    rows, searches = (
        archive[f"{prefix}learning/{name}"] for name in ("answers", "answer_searches")
    )
    return with_history(embedding, judgments=as_judgments(rows, searches, ids), **history)


def _pack_run(so_far: Learned) -> Bundle:
    assert so_far._fit is not None
    state: Bundle = {}
    for name, embedding in ("learned", so_far), ("fit", so_far._fit):
        state[name] = pack(embedding, state, f"{name}/")
    return state


def _unpack_run(state: Bundle) -> Learned:
    ids = np.arange(len(state["fit/points"]))
    learned, fit = (unpack(state[name], state, f"{name}/", ids) for name in ("learned", "fit"))
    assert isinstance(learned, Learned)
    return dataclasses.replace(learned, _fit=fit)


LEARNING_CODEC = Codec(_pack_run, _unpack_run)
