"""`embed`."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.embedding.arguments import Job, Plan, checked_judgments, make_plan
from compsearch_jax.embedding.journal import Progress
from compsearch_jax.embedding.limits import DEFAULT_DRAWS, SPARSE_DIM
from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.preferences.unknowns import warn_of_unknowns
from compsearch_jax.embedding.recipes import run_recipe
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.resuming import Following, open_journal
from compsearch_jax.embedding.scores import Score
from compsearch_jax.embedding.selection import choose_dim_and_model
from compsearch_jax.embedding.who_guesses import judge_people
from compsearch_jax.host.checkpoints import Folder
from compsearch_jax.judgments.labels import Items, locate
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.roster import By
from compsearch_jax.judgments.splits import (
    host_generator,
    independent_units,
    validates_fairly,
)
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.judgments.training_rows import SeenRows
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.errors import has_flag, option

if TYPE_CHECKING:
    from flax import nnx

_LEAST_KEPT = 0.5


def embed(
    key: PRNGKeyArray,
    judgments: JudgmentsLike,
    dim: int | Literal["auto"] | None = None,
    *,
    model: Model | str | None = None,
    method: str = "mle",
    by: By | None = None,
    items: Items | None = None,
    fit_noise: bool | None = None,
    prior_std: float | None = None,
    features: ArrayLike | None = None,
    encoder: nnx.Module | None = None,
    optimizer: optax.GradientTransformation | optax.MultiSteps | None = None,
    start: Embedding | None = None,
    draws: int = DEFAULT_DRAWS,
    batch: int | None = None,
    on_chunk: Callable[[Progress], object] | None = None,
    resume: Progress | None = None,
    checkpoint: Folder | None = None,
) -> Embedding:
    """Place items so that `judgments` are likely.

    Args:
        judgments: `Judgments`, or a table of ids with rows of (anchor, near, far). If `start` was
            fitted to the kind `odd-one-out` or `most-central`, a table is of that kind.
        dim: 10 by default, or that of `start`. "auto" chooses it from the data. The method `sparse`
            starts with so many, 90 by default, and keeps those that it needs.
        model: an object with `log_prob`, or a SPEC such as "probit:0.5". By default that of
            `start`, or else t-STE; for the posterior, the better of t-STE and Probit.
        method: `mle` gives the points that maximise the likelihood under an L2 penalty.
            `variational` and `posterior` also give their spreads. `sparse` gives dimensions that
            are not negative, and compares items by their dot product.
        by: who gave each answer: the name of a column of the table or file, or a label for each
            row. Each person then gets weights on the axes and a lapse rate, in `people`.
        items: how many items there are, with ids from 0, or a list of their ids. By default, those
            of `judgments`, or a row of `features` each.
        fit_noise: whether the model's parameters come from the data. By default they do unless
            `model` gives them. Those of your own model are the floats among its pytree's leaves.
        prior_std: fixes the prior at N(0, prior_std² I). By default it comes from the data.
        features: (items, features). The points are then a learnt function of these.
        encoder: your own `nnx` module for that function. It gets `features` as they are, of any
            shape, or else the items' positions. The result has a fitted copy, in evaluation mode.
        optimizer: an optax transformation that takes Adam's place, on the mean loss of an answer.
            Its steps are still annealed within each round.
        start: an earlier embedding to go on from. Items are matched by id, and may be new. The fit
            keeps its noise and prior, unless the model changes or `fit_noise` is true. It needs the
            old rows as well as the new; to place new items alone, see `Embedding.extend`.
        draws: how many the posterior keeps.
        batch: about how many answers a step uses. The default grows with the number of items.
        on_chunk: is called now and then with an object that has `stage` and `steps`.
        resume: such an object, from a call with the same arguments, to go on from.
        checkpoint: a folder in which the fit is saved as it goes. The same call goes on from there.

    The judgments are shared among the processes under `jax.distributed`, each of which makes the
    same call, and among the devices of one process if there are 250,000 rows or more for each.

    Judgments of the kind `preference` give `Preferences`, which also places the people. They take
    `dim`, `items`, `features` and `encoder`, and have their own model, method and prior.

    A fit that has not converged gives a warning, and one that diverges raises `ValueError`.

    >>> import jax, compsearch_jax as cs
    >>> rows = [["tea", "coffee", "soup"], ["coffee", "tea", "soup"], ["soup", "tea", "coffee"]]
    >>> fit = cs.embed(jax.random.key(0), rows, dim=1)
    >>> fit.ids[fit.points[:, 0].argsort()][1]
    'tea'
    """
    judgments, roster = checked_judgments(key, judgments, items, features, start, by)
    plan = make_plan(
        judgments,
        dim,
        method=method,
        model=model,
        fit_noise=fit_noise,
        prior_std=prior_std,
        start=start,
        features=features,
        encoder=encoder,
        optimizer=optimizer,
        draws=draws,
        batch=batch,
        roster=roster,
    )
    if plan.inputs is None and judgments.kind != PREFERENCE:
        _warn_of_islands(judgments)
    if start is not None:
        _check_start_keeps_its_rows(start, judgments)
    if start is not None and (lost := (locate(start.ids, judgments.ids) < 0).sum()):
        warnings.warn(
            f"{lost:,} items of the start are not in these judgments, and are dropped; "
            "a refit needs the old judgments as well as the new",
            stacklevel=2,
        )
    if not validates_fairly(judgments):
        warnings.warn(
            f"only {len(judgments._fair())} rows are marked random, so the fit is tuned on chosen "
            "rows too, and gives no held-out figure",
            stacklevel=2,
        )
    joined, copies = independent_units(judgments)
    warn_of_copies(copies, judgments)
    rows = joined if judgments.people is None else judgments  # Those keep copies together anyway.
    job = Job(rows, plan.dim or 0, host_generator(key, 0))  # 0 until "auto" has chosen.
    identity = joined if copies else judgments  # By which a checkpoint knows the data.
    following = Following("embed", on_chunk, resume, checkpoint)
    with open_journal(following, key, job.rng, identity, plan, features) as journal:
        settled, job = choose_dim_and_model(plan, job, journal)  # If they are left to the data.
        settled = dataclasses.replace(settled, repeats=method == "sparse")
        (result,) = run_recipe(settled, [job], journal)
    if not result.converged:
        warnings.warn(
            f"the fit has not converged; {advice_to_converge(plan, judgments)}", stacklevel=2
        )
    if result.validation is not None:
        is_pair = judgments._form in ("pick", PREFERENCE)
        _warn_of_chance(result.validation, 1 / 2 if is_pair else 1 / 3)
    if method == "sparse" and dim in (None, "auto") and result.points.shape[1] == SPARSE_DIM:
        warnings.warn(
            f"all {SPARSE_DIM} dimensions are in use; a larger dim may fit better", stacklevel=2
        )
    if isinstance(result, Preferences):
        warn_of_unknowns(result, judgments)
    elif result.people is not None:
        people = result.people._judged(judge_people(host_generator(key, 5), judgments, plan))
        result = dataclasses.replace(result, people=people)
        _warn_of_flagged(people)
    return dataclasses.replace(result, _form=judgments._form, _seen=SeenRows.of(judgments))


def _check_start_keeps_its_rows(start: Embedding, judgments: Judgments) -> None:
    """A refit forgets all but its own rows, so those must say about as much of the old items."""
    is_new = np.append(locate(judgments.ids, start.ids) < 0, False)
    if is_new[:-1].all():
        return
    among_old = judgments[~is_new[judgments._positions].any(1)]
    if start._seen is not None:
        known = start._seen.rows
        has_them = start._seen.share_in(among_old._among(start.ids)) >= _LEAST_KEPT
        is_enough = has_them or len(among_old) >= known
    else:  # A file of an earlier release, or a table of points, has less to go by.
        tuned_on = 0 if start.validation is None else start.validation.rows
        known = start.settings.get("judgments") or max(5 * tuned_on, 2 * len(start.ids))
        is_enough = len(among_old) >= _LEAST_KEPT * known
    if not is_enough:
        extend = option("extend") if has_flag("extend") else "fit.extend"
        raise ValueError(
            f"only {len(among_old):,} of these rows are about the items of the start alone, and "
            "most of those that it was fitted to are missing, so a refit would forget what it "
            f"knew; pass the old judgments too, or place new items with {extend}"
        )


def warn_of_copies(copies: int, judgments: Judgments) -> None:
    if copies:
        warnings.warn(
            f"{copies:,} of the {len(judgments):,} rows look like copies of other rows; every "
            "split keeps them with their originals, but the fit counts each, so remove them if "
            "they are a mistake",
            stacklevel=3,
        )


def _warn_of_islands(judgments: Judgments) -> None:
    if len(sizes := judgments._islands()) > 1:
        listed = ", ".join(map(str, sizes[:8])) + (", …" if len(sizes) > 8 else "")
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


def _warn_of_flagged(people: People) -> None:
    if len(flagged := people.ids[people.flagged]):
        listed = ", ".join(map(repr, flagged[:20].tolist())) + (", …" if len(flagged) > 20 else "")
        warnings.warn(
            f"the answers of {len(flagged):,} of the {len(people):,} participants look random: "
            f"{listed}. They stay in the fit, where a high lapse rate makes them count for little",
            stacklevel=3,
        )


def advice_to_converge(plan: Plan, judgments: Judgments) -> str:
    if plan.method == "posterior":
        return "the chain has not mixed, so ask for more draws"
    if plan.optimizer is not None:
        return "try another learning rate for your optimizer"
    if plan.method == "sparse" or judgments.kind == PREFERENCE:
        return "it was still improving after its last round; try another seed"
    return f"it was still improving after its last round; go on with {option('start')}"
