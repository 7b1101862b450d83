"""`embed` and `cross_validate`."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.embedding.limits import DEFAULT_DRAWS, MOST_FOLDS
from compsearch_jax.embedding.parallel import run_jobs
from compsearch_jax.embedding.plan import Job, Plan, make_plan
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import NO_TALLY, Score, Tally, tally_with_unseen, with_unseen
from compsearch_jax.embedding.selection import fit_jobs
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.questions import asked_in_another_fold, question_keys
from compsearch_jax.judgments.splits import (
    assign_folds,
    check_folds,
    host_generator,
    independent_units,
    join_copies,
    units,
    with_groups,
)
from compsearch_jax.judgments.table import Judgments, as_judgments
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.numerics.devices import check_agreed, count_processes
from compsearch_jax.numerics.resuming import check_same, describe


def embed(
    key: PRNGKeyArray,
    judgments: Any,
    dim: int | Literal["auto"] | None = None,
    *,
    model: Model | None = None,
    method: str = "mle",
    items: Any = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    features: Any = None,
    start: Embedding | None = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    on_chunk: Callable[[Progress], object] | None = None,
    resume: Progress | None = None,
) -> Embedding:
    """Place items so that `judgments` are likely.

    Args:
        judgments: `Judgments`, or a table of ids with rows of (anchor, near, far). If `start` was
            fitted to the kind `odd-one-out` or `most-central`, a table is of that kind.
        dim: 10 by default, or that of `start`. "auto" chooses it from the data.
        model: by default that of `start`, or else t-STE; for the posterior, the better of
            t-STE and Probit. Your own needs only `log_prob`.
        method: `mle` gives points; `variational` and `posterior` also give their spreads.
        items: how many items there are, with ids from 0, or a list of their ids. By default, those
            of `judgments`, or a row of `features` each.
        fit_noise: whether the model's parameter comes from the data. By default it does unless
            `model` is given.
        prior_std: fixes the prior at N(0, prior_std² I). By default it comes from the data.
        features: (items, features). The points are then a learnt function of these.
        start: an earlier embedding to go on from. Items are matched by id, and may be new. The fit
            keeps its noise and prior, unless the model changes or `fit_noise` is true.
        draws: how many the posterior keeps.
        batch: about how many answers a step uses. The default grows with the number of items.
        on_chunk: is called now and then with an object that has `stage` and `steps`.
        resume: such an object, from a call with the same arguments, to go on from.

    The judgments are shared among the processes under `jax.distributed`, each of which makes the
    same call, and among the devices of one process if there are 250,000 rows or more for each.

    A fit that has not converged gives a warning, and one that diverges raises `ValueError`.

    >>> import jax, compsearch_jax as cs
    >>> rows = [["tea", "coffee", "soup"], ["coffee", "tea", "soup"], ["soup", "tea", "coffee"]]
    >>> fit = cs.embed(jax.random.key(0), rows, dim=1)
    >>> fit.ids[fit.points[:, 0].argsort()][1]
    'tea'
    """
    judgments = _checked(key, judgments, items, features, start)
    plan = make_plan(
        judgments, dim, model, method, fit_noise, prior_std, start, features, draws, batch
    )
    if plan.inputs is None:
        _warn_of_islands(judgments)
    if start is not None and (lost := (locate(start.ids, judgments.ids) < 0).sum()):
        warnings.warn(
            f"{lost:,} items of the start are not in these judgments, and are dropped; "
            "a refit needs the old judgments as well as the new",
            stacklevel=2,
        )
    joined, copies = independent_units(judgments)
    _warn_of_copies(copies, judgments)
    job = Job(joined, plan.dim or 0, host_generator(key, 0))
    split = joined if copies else judgments
    journal = _open_journal(key, job.rng, split, plan, features, on_chunk, resume)
    (result,) = fit_jobs(plan, [job], journal)
    if not result.converged:
        warnings.warn(f"the fit has not converged; {_advice(plan)}", stacklevel=2)
    if result.validation is not None:
        _warn_of_chance(result.validation, 1 / 2 if judgments._form == "pick" else 1 / 3)
    return dataclasses.replace(result, _form=judgments._form)


def cross_validate(
    key: PRNGKeyArray,
    judgments: Any,
    dim: int | Literal["auto"] | None = None,
    *,
    folds: int = 10,
    model: Model | None = None,
    method: str = "mle",
    items: Any = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    features: Any = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    on_chunk: Callable[[Progress], object] | None = None,
    resume: Progress | None = None,
) -> Score:
    """Score each of `folds` parts of `judgments` by a fit to the rest. Arguments are `embed`'s.

    Rows with the same label in `judgments.groups` stay together, and so do copies of a block of
    rows. Whatever is left to the data, the dimension included, is chosen anew for each fold,
    without its rows.

    Where people answered a question again, `unseen` has the figures for the rows whose question is
    in no other fold. If those are fewer than half, it has those of a second cross-validation,
    whose folds share no question.
    """
    judgments = _checked(key, judgments, items, features)
    plan = make_plan(
        judgments, dim, model, method, fit_noise, prior_std, None, features, draws, batch
    )
    if check_count("folds", folds, MOST_FOLDS) < 2:
        raise ValueError("a cross-validation needs at least 2 folds")
    joined, copies = join_copies(judgments)
    check_folds(judgments, joined, folds)
    _warn_of_copies(copies, judgments)
    rng = host_generator(key, 1)
    journal = _open_journal(key, rng, joined, plan, features, on_chunk, resume, folds)
    score = _score_folds(rng, joined, plan, folds, journal)
    if score.repeated > score.rows / 2:
        by_question = with_groups(judgments, question_keys(judgments))
        if units(by_question)[1] >= folds:
            unseen = _score_folds(host_generator(key, 2), by_question, plan, folds, journal)
            score = dataclasses.replace(score, unseen=unseen)
    return dataclasses.replace(score, copies=copies)


def _score_folds(
    rng: np.random.Generator, judgments: Judgments, plan: Plan, folds: int, journal: Journal
) -> Score:
    fold_of, rngs = assign_folds(rng, judgments, folds), rng.spawn(folds)
    repeated = asked_in_another_fold(judgments, fold_of)

    def outcome(number: int, fit: Embedding) -> tuple[Tally, Tally, Any]:
        held = fold_of == number
        return *tally_with_unseen(fit._mixture, judgments[held], repeated[held]), fit.converged

    def run(numbers: Sequence[int], journal: Journal) -> list[tuple[Tally, Tally, Any]]:
        jobs = [Job(judgments[fold_of != i], plan.dim or 0, rngs[i]) for i in numbers]
        return list(map(outcome, numbers, fit_jobs(plan, jobs, journal)))

    size = plan.bytes_a_job(judgments, plan.dim or 16)
    like = NO_TALLY, NO_TALLY, True
    outcomes = run_jobs(run, range(folds), like, size, plan.built_in, journal)
    tallies, unseen, converged = zip(*outcomes, strict=True)
    if unsettled := folds - int(sum(converged)):
        warnings.warn(
            f"the fits of {unsettled} of {folds} folds have not converged; {_advice(plan)}",
            stacklevel=3,
        )
    each = map(Tally.score, tallies, np.bincount(fold_of).tolist())
    score = Tally.join(tallies).score(len(judgments), list(each))
    return with_unseen(score, Tally.join(unseen), repeated) if repeated.any() else score


def _checked(
    key: PRNGKeyArray, judgments: Any, items: Any, features: Any, start: Any = None
) -> Judgments:
    if is_traced(key, judgments, features):
        raise ValueError("a fit is steered from the host; under jit, vmap or grad, use elbo")
    if items is None and np.ndim(features) == 2 and not isinstance(judgments, Judgments):
        items = len(features)
    if isinstance(start, Embedding):
        return start._read(judgments, items)
    return as_judgments(judgments, items)


def _warn_of_copies(copies: int, judgments: Judgments) -> None:
    if copies:
        warnings.warn(
            f"{copies:,} of the {len(judgments):,} rows look like copies of other rows; every "
            "split keeps them with their originals, but the fit counts each, so remove them if "
            "they are a mistake",
            stacklevel=3,
        )


def _warn_of_islands(judgments: Judgments) -> None:
    if len(sizes := judgments._islands()) > 1:
        listed = ", ".join(map(str, sizes[:8])) + ", …" * (len(sizes) > 8)
        warnings.warn(
            f"the items fall into {len(sizes):,} groups that no judgment connects (of {listed} "
            "items); distances between the groups mean nothing",
            stacklevel=3,
        )


def _warn_of_chance(score: Score, chance: float) -> None:
    """A handful of held-out rows shows nothing either way."""
    if score.accuracy - chance <= score.stderr_accuracy < 0.05:
        warnings.warn(
            "held-out answers are predicted no better than by chance; there may be too few, or "
            "the kind or the order of the columns may be wrong",
            stacklevel=3,
        )


def _open_journal(
    key: PRNGKeyArray,
    rng: np.random.Generator,
    judgments: Judgments,
    plan: Plan,
    features: Any,
    on_chunk: Callable[[Progress], object] | None,
    resume: Progress | None,
    folds: int = 0,
) -> Journal:
    if on_chunk is None and resume is None and count_processes() == 1:
        return Journal.open()
    options = [getattr(plan, name) for name in ("dim", "method", "prior_std", "draws", "batch")]
    options += [plan.tunes, plan.picks_model, plan.dtype.name, plan.family.free.tolist(), folds]
    model = plan.family.model.join()
    numbers = [leaf for leaf in jax.tree.leaves(model) if np.asarray(leaf).dtype.kind in "biuf"]
    seed, rows = str(rng.bit_generator.state["state"]), judgments._fingerprint()
    ours = digest(
        [*map(str, options), seed, type(model).__name__],
        rows,
        plan.start and plan.start.points,
        features,
        *map(np.float64, numbers),
    )
    check_agreed("arguments", digest(ours, resume and getattr(resume, "steps", None)))
    if resume is not None and not isinstance(resume, Progress):
        raise ValueError(f"resume= must be what on_chunk was given, got {type(resume).__name__}")
    arguments = describe(folds=folds or None, key=key, dim=plan.dim or "auto", method=plan.method)
    arguments |= {"judgments": rows, "the type of float": plan.dtype.name}
    arguments |= describe(features=None if features is None else np.asarray(features))
    arguments |= describe(**{"start.points": plan.start and plan.start.points})
    arguments |= describe(
        model=model, fit_noise=plan.family.fits_parameter, prior_std=plan.prior_std
    )
    arguments |= describe(draws=plan.draws, batch=plan.batch)
    if resume is None:
        return Journal.open(Progress("", 0, {}, ours, arguments), on_chunk)
    theirs = resume._arguments | {"arguments": resume._fingerprint}
    check_same("resume=", arguments | {"arguments": ours}, theirs)
    return Journal.open(dataclasses.replace(resume, _arguments=arguments), on_chunk)


def _advice(plan: Plan) -> str:
    if plan.method == "posterior":
        return "the chain has not mixed, so ask for more draws"
    return "it was still improving after its last round; in Python, go on with start="
