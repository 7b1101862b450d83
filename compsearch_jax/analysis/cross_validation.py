"""`cross_validate`."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.arguments import Job, Plan, checked_judgments, make_plan
from compsearch_jax.embedding.embed import advice_to_converge, warn_of_copies
from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.embedding.limits import DEFAULT_DRAWS, MOST_FOLDS
from compsearch_jax.embedding.parallel import run_jobs
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.resuming import Following, open_journal
from compsearch_jax.embedding.scores import (
    NO_TALLY,
    Score,
    Tally,
    by_person,
    by_unit,
    independent_people,
    tally_rows,
    tally_with_unseen,
    with_unseen,
)
from compsearch_jax.embedding.selection import fit_jobs
from compsearch_jax.host.checkpoints import Folder
from compsearch_jax.judgments.labels import Items
from compsearch_jax.judgments.questions import asked_in_another_fold, question_keys
from compsearch_jax.judgments.roster import By
from compsearch_jax.judgments.splits import (
    assign_test_folds,
    check_folds,
    host_generator,
    join_copies,
    split_preferences,
    units,
    with_groups,
)
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.errors import BadArgument

if TYPE_CHECKING:
    from flax import nnx


class _Fold(NamedTuple):
    whole: Tally
    unseen: Tally
    converged: bool
    rows: Tally | None
    """The sums for each row, if they are needed."""


def cross_validate(
    key: PRNGKeyArray,
    judgments: JudgmentsLike,
    dim: int | Literal["auto"] | None = None,
    *,
    folds: int = 10,
    predictions: bool = False,
    model: Model | str | None = None,
    method: str = "mle",
    by: By | None = None,
    items: Items | None = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    features: ArrayLike | None = None,
    encoder: nnx.Module | None = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    on_chunk: Callable[[Progress], object] | None = None,
    resume: Progress | None = None,
    checkpoint: Folder | None = None,
) -> Score:
    """Score each of `folds` parts of `judgments` by a fit to the rest. Arguments are `embed`'s.

    Rows with the same label in `judgments.groups` stay together, and so do copies of a block of
    rows. Whatever is left to the data, the dimension included, is chosen anew for each fold,
    without its rows.

    Where people answered a question again, `unseen` has the figures for the rows whose question is
    in no other fold. If those are fewer than half, it has those of a second cross-validation,
    whose folds share no question.

    For preferences, the figures are those of known people's answers to new questions. `new_people`
    has those of a second cross-validation, whose folds share no person and no group. A group that
    holds whole people matters only there.

    Where `judgments.random` marks some rows, only those are scored.

    With `predictions`, the score's `probabilities` has each row's out-of-fold probability, or NaN
    for a row that is not scored.
    """
    judgments, roster = checked_judgments(key, judgments, items, features, by=by)
    plan = make_plan(
        judgments,
        dim,
        method=method,
        model=model,
        fit_noise=fit_noise,
        prior_std=prior_std,
        features=features,
        encoder=encoder,
        optimizer=optimizer,
        draws=draws,
        batch=batch,
        roster=roster,
    )
    if check_count("folds", folds, MOST_FOLDS) < 2:
        raise BadArgument("folds", "is 1, and a cross-validation needs at least 2 folds")
    joined, copies = join_copies(judgments)
    if judgments.people is not None:
        # Copies ask one question of one person, so they too stay together.
        joined, by_whom = (with_groups(judgments, keys) for keys in split_preferences(judgments))
    check_folds(judgments, joined, folds)
    warn_of_copies(copies, judgments)
    rng = host_generator(key, 1)
    following = Following("cross_validate", on_chunk, resume, checkpoint)
    with open_journal(following, key, rng, joined, plan, features, folds) as journal:
        score = _score_folds(rng, joined, plan, folds, journal, predictions, given=judgments)
        if judgments.people is not None and (people := units(by_whom._fair())[1]) > 1:
            new = _score_folds(host_generator(key, 6), by_whom, plan, min(folds, people), journal)
            score = dataclasses.replace(score, new_people=new)
        if score.repeated > score.rows / 2:
            by_question = with_groups(judgments, question_keys(judgments))
            if units(by_question._fair())[1] >= folds:
                unseen = _score_folds(host_generator(key, 2), by_question, plan, folds, journal)
                score = dataclasses.replace(score, unseen=unseen)
    return dataclasses.replace(score, copies=copies)


def _score_folds(
    rng: np.random.Generator,
    judgments: Judgments,
    plan: Plan,
    folds: int,
    journal: Journal,
    predictions: bool = False,
    given: Judgments | None = None,
) -> Score:
    """`given` are the same rows before they were grouped for the folds."""
    fold_of, rngs = assign_test_folds(rng, judgments, folds), rng.spawn(folds)
    scored = np.ones(len(judgments), bool) if judgments.random is None else judgments.random
    repeated = asked_in_another_fold(judgments, fold_of)
    people = judgments.people if plan.roster is None else plan.roster.ids
    keeps_rows = predictions or people is not None
    if judgments.people is not None and given is not None:
        plan = dataclasses.replace(plan, tunes=False)  # Trials change nothing for known people.

    def outcome(number: int, fitted: Embedding) -> _Fold:
        held = (fold_of == number) & scored
        rows = judgments[held]
        if rows.people is not None:
            rows = fitted._with_people(rows, None)
        sums = tally_rows(fitted._mixture, rows)
        tallies = tally_with_unseen(sums, rows, repeated[held])
        return _Fold(*tallies, bool(fitted.converged), sums if keeps_rows else None)

    def run(numbers: Sequence[int], journal: Journal) -> list[_Fold]:
        jobs = [Job(judgments[fold_of != i], plan.dim or 0, rngs[i]) for i in numbers]
        return list(map(outcome, numbers, fit_jobs(plan, jobs, journal)))

    size = plan.bytes_a_job(judgments, plan.dim or 16)
    like = _Fold(NO_TALLY, NO_TALLY, True, NO_TALLY if keeps_rows else None)
    outcomes = run_jobs(run, range(folds), like, size, plan.built_in, journal)
    tallies, unseen, converged, rows = zip(*outcomes, strict=True)
    if unsettled := folds - int(sum(converged)):
        cause = f"the fits of {unsettled} of {folds} folds have not converged"
        warnings.warn(f"{cause}; {advice_to_converge(plan, judgments)}", stacklevel=3)
    fold_of, repeated = fold_of[scored], repeated[scored]
    each = map(Tally.score, tallies, np.bincount(fold_of).tolist())
    score = Tally.join(tallies).score(len(fold_of), list(each))
    if keeps_rows:
        in_order = fold_of.argsort(kind="stable").argsort()
        sums = Tally(*(column[in_order] for column in Tally.join(rows)))
        probabilities = np.full(len(judgments), np.nan, sums.row_loss.dtype)
        probabilities[scored] = np.exp(-sums.row_loss)
        if predictions:
            score = dataclasses.replace(score, probabilities=probabilities)
        if judgments.people is not None and given is not None:  # A person is in every fold.
            whole = by_unit(sums, independent_people(given._fair())).score(score.rows, score.folds)
            score = dataclasses.replace(whole, probabilities=score.probabilities)
        if people is not None:
            score = dataclasses.replace(
                score, _by_person=by_person(sums, judgments._fair(), people)
            )
    return with_unseen(score, Tally.join(unseen), repeated) if repeated.any() else score
