"""`embed` and `cross_validate`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.embedding.journal import Journal, Progress
from compsearch_jax.embedding.judgments import Judgments, as_judgments
from compsearch_jax.embedding.labels import locate
from compsearch_jax.embedding.lanes import run_jobs
from compsearch_jax.embedding.limits import DEFAULT_DRAWS, MOST_FOLDS
from compsearch_jax.embedding.plan import Job, Plan, make_plan
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import NO_TALLY, Score, Tally, tally
from compsearch_jax.embedding.selection import fit_jobs
from compsearch_jax.embedding.splits import assign_folds, host_generator
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.numerics.devices import check_agreed, count_processes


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
        judgments: `Judgments`, or a table of ids with rows of (anchor, near, far).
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
    judgments = _checked(key, judgments, items, features)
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
    job = Job(judgments, plan.dim or 0, host_generator(key, 0))
    journal = _open_journal(job.rng, judgments, plan, features, on_chunk, resume)
    (result,) = fit_jobs(plan, [job], journal)
    if not result.converged:
        warnings.warn(f"the fit has not converged; {_advice(plan)}", stacklevel=2)
    if result.validation is not None:
        _warn_of_chance(result.validation, 1 / 2 if judgments._form == "pick" else 1 / 3)
    return result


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

    Rows with the same label in `judgments.groups` stay together. Whatever is left to the data, the
    dimension included, is chosen anew for each fold, without its rows.
    """
    judgments = _checked(key, judgments, items, features)
    plan = make_plan(
        judgments, dim, model, method, fit_noise, prior_std, None, features, draws, batch
    )
    if check_count("folds", folds, MOST_FOLDS) < 2:
        raise ValueError("a cross-validation needs at least 2 folds")
    rng = host_generator(key, 1)
    journal = _open_journal(rng, judgments, plan, features, on_chunk, resume, folds)
    fold_of, rngs = assign_folds(rng, judgments, folds), rng.spawn(folds)

    def run(numbers: Sequence[int], journal: Journal) -> list[tuple[Tally, Any]]:
        jobs = [Job(judgments[fold_of != i], plan.dim or 0, rngs[i]) for i in numbers]
        fits = fit_jobs(plan, jobs, journal)
        return [
            (tally(result._mixture, judgments[fold_of == number]), result.converged)
            for number, result in zip(numbers, fits, strict=True)
        ]

    size = plan.bytes_a_job(judgments, plan.dim or 16)
    outcomes = run_jobs(run, range(folds), (NO_TALLY, True), size, plan.built_in, journal)
    if unsettled := sum(not converged for _, converged in outcomes):
        warnings.warn(
            f"the fits of {unsettled} of {folds} folds have not converged; {_advice(plan)}",
            stacklevel=2,
        )
    tallies = [found for found, _ in outcomes]
    each = map(Tally.score, tallies, np.bincount(fold_of).tolist())
    return Tally.join(tallies).score(len(judgments), list(each))


def _checked(key: PRNGKeyArray, judgments: Any, items: Any, features: Any) -> Judgments:
    if is_traced(key, judgments, features):
        raise ValueError("a fit is steered from the host; under jit, vmap or grad, use elbo")
    if items is None and np.ndim(features) == 2 and not isinstance(judgments, Judgments):
        items = len(features)
    return as_judgments(judgments, items)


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
    ours = digest(
        [*map(str, options), str(rng.bit_generator.state["state"]), type(model).__name__],
        judgments._fingerprint(),
        plan.start and plan.start.points,
        features,
        *map(np.float64, numbers),
    )
    check_agreed("arguments", digest(ours, resume and getattr(resume, "steps", None)))
    if resume is not None and not isinstance(resume, Progress):
        raise ValueError(f"resume= must be what on_chunk was given, got {type(resume).__name__}")
    if resume is not None and resume._fingerprint != ours:
        raise ValueError("resume= comes from a call with other arguments")
    return Journal.open(resume or Progress("", 0, {}, ours), on_chunk)


def _advice(plan: Plan) -> str:
    if plan.method == "posterior":
        return "the chain has not mixed, so ask for more draws"
    return "it was still improving after its last round; in Python, go on with start="
