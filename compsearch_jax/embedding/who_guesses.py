"""Who answers at random, judged by answers that a fit has not seen.

A fit by participant cannot say so by itself: it has seen the answers, and where most people guess
it takes that for the noise of the task. So a plain model is cross-validated over all rows. Those
whom it predicts then count for more, and it is fitted again, until the verdicts stand.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from compsearch_jax.embedding.arguments import Job, Plan, make_plan
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.parallel import run_jobs
from compsearch_jax.embedding.people import CLEAR_ODDS
from compsearch_jax.embedding.recipes import run_recipe
from compsearch_jax.embedding.scores import NO_TALLY, Tally, tally_rows
from compsearch_jax.judgments.questions import ODD, question_keys, scramble
from compsearch_jax.judgments.roster import with_people
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.hyperplane import STE

_FOLDS, _MOST_ROUNDS, _MOST_DIM, _PRIOR_STD = 5, 4, 5, 0.5
_MOST_ROWS_IN_FOLDS = 200_000
# A careful person is right at least so much of the way from chance to always, or else so much of
# the way from chance to what the people who are clearly careful reach.
_LEAST_SKILL, _SHARE_OF_OTHERS = 0.3, 0.6
_FEWEST_AN_ITEM = 30
"""With so many answers, a fit would find even a careful minority."""
_LEAST_WEIGHT, _SETTLED = 0.03, 0.05
# In standard errors above chance.
_CLEAR, _BEYOND_DOUBT = 3.0, 4.0
# A smaller lead on one's own spares a person the flag. Less is asked where nobody else is clearly
# careful, since the pooled fit then says little.
_SOME, _SOME_IF_ALONE = 2.1, 1.7
_OWN_DIM, _OWN_PRIOR_STD = 3, 0.7


def judge_people(rng: np.random.Generator, judgments: Judgments, plan: Plan) -> np.ndarray:
    """For each person, the log of how much likelier their answers are by guessing than by care."""
    assert judgments._people is not None
    people, chance = judgments._people, 1 / 2 if judgments._form == "pick" else 1 / 3
    folds = _FOLDS if len(judgments) <= _MOST_ROWS_IN_FOLDS else 2
    # A person's repeats of a question stay together. Other people's may help to predict it.
    salt = rng.integers(2**64, dtype=np.uint64)
    fold_of = scramble(question_keys(judgments) + people.astype(np.uint64) * ODD + salt) % folds
    rows, plain = np.bincount(people), with_people(judgments, None)
    if len(np.unique(fold_of)) < folds:
        return np.zeros(len(rows))
    dim = min(plan.dim or _MOST_DIM, _MOST_DIM)
    trust, ceiling = np.ones(len(rows)), None
    for _ in range(_MOST_ROUNDS):
        sums = _held_out(rng, _weighted(plain, trust[people]), dim, _PRIOR_STD, fold_of, folds)
        accuracy = np.bincount(people, sums.right) / np.bincount(people, sums.contests)
        odds = _log_odds(rows, accuracy, chance, _least_skill(rows, accuracy, chance))
        if ceiling is None:
            own = _lead_on_their_own(rng, judgments, odds > -CLEAR_ODDS, chance, fold_of, folds)
            some = _SOME if _predicts_some(rows, accuracy, chance) else _SOME_IF_ALONE
            ceiling = np.select([own > _CLEAR, own > some], [-2 * CLEAR_ODDS, 0], np.inf)
        odds = np.minimum(odds, ceiling)
        before, trust = trust, np.maximum(special.expit(-odds), _LEAST_WEIGHT)
        if np.average(np.abs(trust - before), weights=rows) < _SETTLED or trust.max() < 0.5:
            break
    answers = len(judgments) if judgments.weights is None else judgments.weights.sum()
    is_enough = answers >= _FEWEST_AN_ITEM * judgments._judged().sum()
    if not is_enough and not _predicts_some(rows, accuracy, chance):
        odds = np.minimum(odds, 0)  # The fit may be at fault, and not the people.
    return odds


def _weighted(judgments: Judgments, factors: np.ndarray) -> Judgments:
    weighted = copy.copy(judgments)
    weighted.weights = factors * (1 if judgments.weights is None else judgments.weights)
    return weighted


def _held_out(
    rng: np.random.Generator,
    judgments: Judgments,
    dim: int,
    prior_std: float,
    fold_of: np.ndarray,
    folds: int,
) -> Tally:
    """The sums for each row, by the fit that did not see it."""
    plan = make_plan(judgments, dim, method="mle", model=STE(), prior_std=prior_std)
    rngs = rng.spawn(folds)

    def run(numbers: Sequence[int], journal: Journal) -> list[Tally]:
        jobs = [Job(judgments[fold_of != i], dim, rngs[i]) for i in numbers]
        fits = zip(numbers, run_recipe(plan, jobs, journal), strict=True)
        return [tally_rows(fit._mixture, judgments[fold_of == i]) for i, fit in fits]

    size = plan.bytes_a_job(judgments, dim)
    sums = Tally.join(run_jobs(run, range(folds), NO_TALLY, size, True, Journal.open()))
    in_order = fold_of.argsort(kind="stable").argsort()
    return Tally(*(column[in_order] for column in sums))


def _lead(rows: np.ndarray, accuracy: np.ndarray, chance: float) -> np.ndarray:
    return (accuracy - chance) * np.sqrt(rows / (chance * (1 - chance)))


def _predicts_some(rows: np.ndarray, accuracy: np.ndarray, chance: float) -> bool:
    return bool((_lead(rows, accuracy, chance) > _BEYOND_DOUBT).sum() >= 2)


def _least_skill(rows: np.ndarray, accuracy: np.ndarray, chance: float) -> float:
    if not (clear := _lead(rows, accuracy, chance) > _CLEAR).any():
        return _LEAST_SKILL
    skill = (np.average(accuracy[clear], weights=rows[clear]) - chance) / (1 - chance)
    return min(_LEAST_SKILL, _SHARE_OF_OTHERS * float(skill))


def _log_odds(rows: np.ndarray, accuracy: np.ndarray, chance: float, least: float) -> np.ndarray:
    """Of guessing, against an accuracy that is uniform above that of the `least` skill."""
    right, lowest = rows * accuracy, chance + least * (1 - chance)
    wrong, grid = rows - right, lowest + (1 - lowest) * (np.arange(64) + 0.5) / 64
    careful = np.full(len(rows), -np.inf)
    for share in grid:
        careful = np.logaddexp(careful, right * math.log(share) + wrong * math.log1p(-share))
    return right * math.log(chance) + wrong * math.log1p(-chance) - careful + math.log(len(grid))


def _lead_on_their_own(
    rng: np.random.Generator,
    judgments: Judgments,
    doubtful: np.ndarray,
    chance: float,
    fold_of: np.ndarray,
    folds: int,
) -> np.ndarray:
    """How far above chance each `doubtful` person is predicted from their own answers alone.

    Someone may follow a rule of their own, or be the only one who takes care. All are fitted at
    once, each on their own copy of the items.
    """
    assert judgments._people is not None
    theirs = doubtful[judgments._people]
    if len(np.unique(fold_of[theirs])) < folds:
        return np.zeros(len(doubtful))
    own, people = with_people(judgments[theirs], None), judgments._people[theirs]
    copies = own._positions + people[:, None].astype(np.int64) * len(own.ids)
    own.ids = np.unique(copies[own._positions >= 0])
    own._positions = np.where(own._positions < 0, -1, own.ids.searchsorted(copies)).astype(np.int32)
    sums = _held_out(rng, own, _OWN_DIM, _OWN_PRIOR_STD, fold_of[theirs], folds)
    # A surer prediction counts for more. Under guessing, each has the mean 0.
    sureness = np.abs(np.exp(-sums.loss / sums.contests) - chance)
    leads = sureness * (sums.right / sums.contests - chance)
    if own._form != "pick":
        leads = np.exp(-sums.loss) - chance
    total, squares = (np.bincount(people, x, len(doubtful)) for x in (leads, leads * leads))
    # Two answers that agree by luck each help to predict the other, which doubles the variance.
    return total / np.sqrt(np.maximum(2 * squares, np.finfo(float).tiny))
