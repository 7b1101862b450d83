"""The participants as a page lists them, with the doubtful first."""

import math
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score

_MOST_PEOPLE, _MOST_NAMED = 500, 8
_LEANING, _ENOUGH_TO_LEAN = math.log(3), 10
"""The log odds of guessing, and the answers, from which an undecided person is doubtful."""


class Participants(NamedTuple):
    rows: list[dict[str, Any]]
    """The columns of `to_frame`, with `doubts` in words, `checks_failed` and any `weights`."""
    doubtful: int
    named: list[dict[str, Any]]
    """The first few of those."""
    too_few: int
    """How many others have too few answers to tell."""


def list_participants(fit: Embedding, score: Score | None) -> Participants | None:
    if (people := fit.people) is None:
        return None
    frame = people.to_frame(score if score and score._by_person else None)
    odds = np.zeros(len(people)) if people._guessing is None else people._guessing
    failed, sloppiness = np.zeros(len(people), int), odds / frame["answers"].to_numpy()
    if isinstance(people, People):
        failed = (frame["checks"] - frame["checks_passed"]).to_numpy()
        frame["weights"] = people.weights.tolist()
        # The least lapse that the answers allow. After a few, its mean is only the prior's.
        sloppiness = np.asarray(people._traits.mean - 2 * people._traits.std)[:-1, -1]
    leans = people.undecided & (odds > _LEANING) & (frame["answers"].to_numpy() >= _ENOUGH_TO_LEAN)
    is_doubtful = people.flagged | (failed > 0) | leans
    too_few = people.undecided & ~is_doubtful
    order = np.lexsort((-sloppiness, too_few, ~leans, -failed, ~people.flagged))[:_MOST_PEOPLE]
    rows = frame.assign(checks_failed=failed, leans=leans, too_few=too_few).iloc[order]
    listed = [row | {"doubts": _doubts(row)} for row in rows.to_dict("records")]
    doubtful = int(is_doubtful.sum())
    return Participants(listed, doubtful, listed[: min(doubtful, _MOST_NAMED)], int(too_few.sum()))


def _doubts(row: dict[str, Any]) -> str:
    doubts = ["looks random"] if row["flagged"] else ["may be guessing"] if row["leans"] else []
    if row["checks_failed"]:
        checks = "check" if row["checks"] == 1 else "checks"
        doubts.append(f"failed {row['checks_failed']} of {row['checks']} {checks}")
    return ", ".join(doubts)
