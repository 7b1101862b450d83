"""What a reader should conclude from a fit, in plain sentences."""

from typing import NamedTuple

from compsearch_jax.analysis.ceiling import find_ceiling
from compsearch_jax.analysis.reliability import Reliability
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.intervals import NORMAL_FACTOR, Estimate

_PAIR = "which of two items is more like a third"
_TASKS = {
    "triplet": _PAIR,
    "answer": _PAIR,
    "choice": "which of several items are most like a given one",
    "ranking": "in what order several items resemble a given one",
    "pick": "which items are more like a given one",
    "odd-one-out": "which of three items is the odd one out",
    "most-central": "which of three items is the most like the other two",
    PREFERENCE: "which items a person prefers",
}
_CLOSE = 0.01
"""An accuracy that is short of the ceiling by no more than this has reached it."""


class Conclusion(NamedTuple):
    task: str
    rows: str
    """Which were used, and which left out."""
    chance: float
    ceiling: Estimate | None
    verdict: str
    is_poor: bool


def conclude(
    fit: Embedding,
    score: Score | None,
    reliability: Reliability | None,
    judgments: Judgments | None,
) -> Conclusion:
    kind = fit.settings.get("kind", fit._form) if judgments is None else judgments.kind
    chance = 1 / 3 if fit._form in ("odd-one-out", "most-central") else 1 / 2
    ceiling = None if reliability is None else reliability.ceiling
    if reliability is None and judgments is not None:
        ceiling = find_ceiling(judgments).estimate
    # A single unit has no standard error, and shows nothing.
    is_poor = (
        score is not None and not score.accuracy - NORMAL_FACTOR * score.stderr_accuracy > chance
    )
    if score is None:
        verdict = "No answers were held out, so nothing here shows how well the fit predicts."
    elif is_poor:
        verdict = (
            "The fit does not predict held-out answers clearly better than chance, so do not read "
            "anything into the map. There may be too few judgments, or they may be read wrongly."
        )
    else:
        verdict = "The fit predicts held-out answers better than chance. "
        verdict += _beside_ceiling(fit, score, ceiling, reliability or judgments)
    return Conclusion(_task(fit, kind), _rows(fit, judgments), chance, ceiling, verdict, is_poor)


def _task(fit: Embedding, kind: str) -> str:
    items = f"{len(fit.ids):,} items"
    if kind == PREFERENCE:
        meaning = (
            f"The fit places the {items} and the people, each near the items that they prefer."
        )
    else:
        meaning = (
            f"The fit places the {items} so that those which were judged alike lie near each other."
        )
    if fit.model is None:  # A table of points does not say where it came from.
        return f"These are the points of {items}. Those which lie near each other are alike."
    return f"Each judgment says {_TASKS[kind]}. {meaning}"


def _rows(fit: Embedding, judgments: Judgments | None) -> str:
    if judgments is None:
        used = fit.settings.get("judgments") or (fit._seen and fit._seen.rows)
        left_out = fit.settings.get("left_out")
        others = f", and {left_out:,} more rows were left out" if left_out else ""
        return f"It rests on {used:,} judgments{others}." if used else ""
    sentence = f"It rests on {len(judgments):,} judgments."
    checks, causes = judgments._set_aside()
    if checks:
        sentence += f" {_rows_were(checks)} attention checks, which are no judgments."
    if not causes:
        return f"{sentence} No {'other ' if checks else ''}row was left out."
    if len(causes) == 1:
        ((cause, count),) = causes.items()
        return f"{sentence} {_rows_were(count)} left out, in which {cause}."
    listed = "; ".join(f"{count:,} in which {cause}" for cause, count in causes.items())
    return f"{sentence} {_rows_were(sum(causes.values()))} left out: {listed}."


def _rows_were(count: int) -> str:
    return "1 more row was" if count == 1 else f"{count:,} more rows were"


def _beside_ceiling(fit: Embedding, score: Score, ceiling: Estimate | None, looked: object) -> str:
    if ceiling is None and looked is None:
        return "The ceiling, which is the best that any fit could do, was not measured."
    if ceiling is None:
        return "Too few questions were repeated to say how much better any fit could be."
    reach = NORMAL_FACTOR * score.stderr_accuracy
    if score.accuracy + reach < ceiling.low:
        return "It falls short of the ceiling, so more judgments or more dimensions may help."
    if score.accuracy < ceiling.value - _CLOSE:
        return "It may fall short of the ceiling, but that is too uncertain to say."
    if score.accuracy - reach > ceiling.high:
        if fit.people is not None and fit.crowd is None:
            return "It passes the ceiling of one map for everybody, as a fit by participant may."
        return "It passes the ceiling, so the repeated questions are probably harder than the rest."
    return "It reaches the ceiling, so more judgments would gain little."
