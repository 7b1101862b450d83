"""A session's stored form, which names items by their ids. `docs/files.md` specifies it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from compsearch_jax.host.archives import check_version
from compsearch_jax.judgments.labels import as_labels, locate
from compsearch_jax.live.migrations import upgrade_session
from compsearch_jax.numerics.checks import check_count

_FORMAT, _VERSION = "compsearch-session", 2


class Answer(NamedTuple):
    rows: tuple[int, ...]
    """The options, as rows of the items."""
    position: int
    found: bool

    @classmethod
    def checked(cls, rows: tuple[int, ...], position: Any, found: bool) -> Self:
        least = 0 if found else -1
        return cls(rows, check_count("position", position, len(rows) - 1, least=least), found)


class Saved(NamedTuple):
    seed: int
    answers: list[Answer]
    allowed: Bool[np.ndarray, "items"] | None
    question: Sequence[int] | None
    """The rows of the open question, if the rest would give another."""


def to_json(saved: Saved, ids: np.ndarray) -> str:
    stored = {
        "format": _FORMAT,
        "version": _VERSION,
        "seed": saved.seed,
        "labelled": not np.array_equal(ids, np.arange(len(ids))),
        "answers": write_answers(saved.answers, ids),
    }
    if saved.allowed is not None:
        stored["allowed"] = ids[saved.allowed].tolist()
    if saved.question is not None:
        stored["question"] = ids[list(saved.question)].tolist()
    return json.dumps(stored)


def from_json(text: str | bytes, ids: np.ndarray, *, ids_given: bool) -> Saved:
    stored = json.loads(text)
    if not isinstance(stored, dict) or stored.get("format") != _FORMAT:
        raise ValueError("this is no saved session")
    stored = upgrade_session(stored)
    check_version(stored.get("version"), _VERSION)
    for key in sorted({"seed", "answers"} - stored.keys()):
        raise ValueError(f"the saved session has no {key}")
    if stored.get("labelled") and not ids_given:
        raise ValueError("the saved session names its items by their labels; pass ids=")
    mask, question = np.ones(len(ids), bool), None
    if "allowed" in stored:
        mask = np.isin(np.arange(len(ids)), _listed_rows(stored, "allowed", ids))
    if "question" in stored:
        question = _listed_rows(stored, "question", ids)
        if len(set(question)) < len(question) or not mask[question].all():
            raise ValueError("the saved question must show distinct items that are allowed")
    allowed = mask if "allowed" in stored else None
    return Saved(
        check_seed(stored["seed"]), read_answers(stored["answers"], ids), allowed, question
    )


def check_seed(seed: Any) -> int:
    return check_count("seed", seed, 2**32 - 1, least=0)


def write_answers(answers: Iterable[Answer], ids: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"options": ids[list(rows)].tolist(), "position": position, "found": found}
        for rows, position, found in answers
    ]


def read_answers(answers: Iterable[Mapping[str, Any]], ids: np.ndarray) -> list[Answer]:
    try:
        given = [(list(one["options"]), one["position"], one["found"]) for one in answers]
    except (KeyError, TypeError, IndexError):
        raise ValueError("each of answers needs options, position and found") from None
    if any(found for *_, found in given[:-1]):
        raise ValueError("there are answers after the one that finished the search")
    if any(not options or len({*map(str, options)}) < len(options) for options, *_ in given):
        raise ValueError("the options of an answer must be distinct ids, and at least one")
    rows = iter(rows_of([label for options, *_ in given for label in options], ids))
    return [
        Answer.checked(tuple(next(rows) for _ in options), position, bool(found))
        for options, position, found in given
    ]


def rows_of(labels: list[Any], ids: np.ndarray) -> list[int]:
    rows = locate(as_labels(labels, "ids"), ids).tolist() if labels else []
    if -1 in rows:
        raise ValueError(f"no item has the id {labels[rows.index(-1)]!r}")
    return rows


def _listed_rows(stored: Mapping[str, Any], key: str, ids: np.ndarray) -> list[int]:
    if not isinstance(stored[key], list) or not stored[key]:
        raise ValueError(f"{key} in the saved session must list at least one id")
    return rows_of(stored[key], ids)
