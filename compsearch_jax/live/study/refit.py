"""The work of the refit process in a study: fit all answers, and choose the next questions."""

import collections
import copy
import json
import sqlite3

import numpy as np

from compsearch_jax.collection.limits import FIRST_ANSWERS_AN_ITEM
from compsearch_jax.collection.propose import in_enough_dimensions, next_questions
from compsearch_jax.embedding.refit import refit_afresh
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.limits import AS_CHECK, RANDOM
from compsearch_jax.judgments.roster import log_odds_of_guessing
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.live.study import record
from compsearch_jax.numerics.memory import make_room_for_code

_SHARE = 8
_FEWEST_CHOSEN, _MOST_CHOSEN = 1000, 100_000
_STORED = np.dtype("<i4")


def is_due(items: int, answers: int, learnt: int) -> bool:
    """After the first random answers, and then after an eighth more, or sooner in a large study."""
    more = min(max(learnt // _SHARE, 1), _MOST_CHOSEN // 2)
    return answers >= FIRST_ANSWERS_AN_ITEM * items and answers - learnt >= more


def refit(db: sqlite3.Connection, task: str, seed: int) -> tuple[bytes, int]:
    """The next questions, for `from_bytes`, and the number of answers that they follow from."""
    study = db.execute("SELECT items, dim FROM studies WHERE task = ?", (task,)).fetchone()
    answers = list(record.answers(db, task))
    numbers = np.array(json.loads(study["items"]))
    careless = _who_failed(answers, task)
    judged = [x for x in answers if x.sampling != AS_CHECK and x.participant not in careless]
    rows = np.array([[*answer.items, answer.chosen] for answer in judged], int).reshape(-1, 4)
    kept = (locate(rows, numbers) >= 0).all(1)
    if not kept.any():
        return b"", len(answers)
    judgments = Judgments(
        rows[kept],
        kind="answer" if task == "triplet" else task,
        items=numbers,
        random=np.array([answer.sampling == RANDOM for answer in judged])[kept],
    )
    rng = np.random.default_rng([seed, 5, len(answers)])
    make_room_for_code()

    def fit(dim: int) -> Embedding:
        return refit_afresh([copy.deepcopy(rng)], [judgments], dim)[0]

    fitted = in_enough_dimensions(fit, study["dim"])
    # Enough to last until the next refit is due, and through it.
    count = min(max(len(answers) // 2, _FEWEST_CHOSEN), _MOST_CHOSEN)
    questions, _ = next_questions(rng, fitted, judgments, count, 2, random_share=0)
    return numbers[questions].astype(_STORED).tobytes(), len(answers)


def _who_failed(answers: list[record.Answer], task: str) -> set[int]:
    """The participants whose attention checks so far are likelier by guessing than by care."""
    odds: dict[int, float] = collections.defaultdict(float)
    chance = 1 / 2 if task == "triplet" else 1 / 3
    for answer in answers:
        if answer.sampling == AS_CHECK:
            odds[answer.participant] += float(log_odds_of_guessing(answer.passes(task), chance))
    return {person for person, value in odds.items() if value > 0}


def from_bytes(content: bytes) -> list[list[int]]:
    return np.frombuffer(content, _STORED).reshape(-1, 3).tolist()
