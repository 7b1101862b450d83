"""What `simulate` and `stream` share: a compiled run, shared out among the processes of a job."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.host.identity import Arguments, ResumeMismatch, check_same, describe
from compsearch_jax.host.migrations import unrecorded_rules
from compsearch_jax.host.processes import check_agreed, count_processes, gather, process_index
from compsearch_jax.models.oracles import moves_its_target
from compsearch_jax.numerics.bundle import Bundle, digest, nested, parts
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.simulation.curves import Tally, choose_marks
from compsearch_jax.simulation.engine import Condense, Engine
from compsearch_jax.simulation.lanes import Outcomes
from compsearch_jax.simulation.limits import MOST_LANES
from compsearch_jax.simulation.setup import Setup, check_key
from compsearch_jax.simulation.statistics import MOVING, only_run
from compsearch_jax.simulation.step import count_repeats
from compsearch_jax.simulation.targets import Targets, prior_bounds
from compsearch_jax.simulation.tickets import Ranges
from compsearch_jax.simulation.totals import ErrorSums

_SECONDS_BETWEEN_NEWS = 2.0
_RULE = ("stop", "epsilon", "budget")


def check_call(call: str, key: Any, resume: Any, *arrays: Any) -> tuple[PRNGKeyArray, Any]:
    """The typed key, and the one run to resume."""
    if is_traced(key, *arrays):
        raise ValueError(f"{call} loops on the host; under jit, vmap or grad, use rollout")
    return check_key(key), only_run(resume)


class Books(Protocol):
    """Where the outcomes go. Only the calling thread touches them, but for `condense`."""

    def ended(self) -> Ranges: ...

    def condense(self, outcomes: Outcomes) -> Any:
        """What `enter` needs of a chunk's outcomes. It stays on their device."""

    def enter(self, ended: Ranges, condensed: Any) -> None:
        """Take in the searches that a chunk has ended."""

    def news(self) -> Bundle:
        """What has been entered since the last call."""

    def take(self, news: Bundle) -> None:
        """Take in another process's news."""

    def so_far(self) -> Any: ...


class Run:
    """Compiles on construction. `targets` is None for random items, drawn by `prior`.

    `source` names where other targets come from, for a later resume to compare.
    """

    def __init__(
        self,
        key: PRNGKeyArray,
        setup: Setup,
        targets: Targets | None,
        *,
        searches: int,
        prior: Any,
        lanes: int | None,
        record: Any,
        source: Arguments,
    ) -> None:
        self._began, setup = time.perf_counter(), _with_prior(setup, prior, targets is None)
        lanes = None if lanes is None else check_count("lanes", lanes, MOST_LANES)
        self.searches, self.repeats = searches, count_repeats(setup)
        self.rule: Bundle = {"stop": setup.stop, "epsilon": setup.epsilon, "budget": setup.budget}
        self.rule["_key"] = tuple(jax.random.key_data(key).tolist())
        self.rule["_arguments"] = _arguments(setup) | source
        traces, marks = _what_to_record(record, setup, self.repeats)
        self.key, self.setup = key, setup.replace(marks=marks)
        self.engine = Engine(
            self.setup,
            key,
            targets,
            searches=searches,
            questions=-(-setup.budget // self.repeats),
            lanes=lanes,
            record=traces,
        )
        self._marks = marks

    def no_curves(self, sums: ErrorSums | None) -> Tally | None:
        """An empty tally, if the chunks give such `sums` of curves."""
        return sums and Tally.empty(self.as_queries(self._marks), sums.sums.shape[2])

    def rehearse(self, condense: Condense) -> Any:
        """Finish compiling, and return what `condense` makes of no searches."""
        nothing = self.engine.rehearse(condense)
        self._compile_s = time.perf_counter() - self._began
        return nothing

    def check_resume(self, earlier: Any, size: int, ours: Bundle, theirs: Bundle) -> None:
        """`ours` and `theirs` hold what else must be the same."""
        rules = self.rule, {name: getattr(earlier, name) for name in self.rule}
        mine, other = (
            {"key": rule["_key"], **{name: rule[name] for name in _RULE}, **rule["_arguments"]}
            for rule in rules
        )
        check_same(mine | ours, unrecorded_rules(mine, other) | other | theirs)
        if size > self.searches:
            raise ResumeMismatch(f"holds {size:,} searches, more than this run")

    def finish(self, books: Books, resume: Any, on_chunk: Callable[[Any], object] | None) -> Any:
        """Run this process's share of what `books` lack. Every process ends with all of it."""
        todo, processes = Ranges.below(self.searches) ^ books.ended(), count_processes()
        if processes > 1:
            shapes = str([np.shape(leaf) for leaf in jax.tree.leaves(self.setup)])
            # Hosts may round what they derive differently, such as a calibrated model.
            rule = str([self.rule[name] for name in ("_key", *_RULE)])
            check_agreed("arguments", digest(rule, todo.edges, shapes))
        before = resume.done / resume.searches_per_s if resume and resume.done else 0.0
        began = last_news = time.perf_counter()

        def so_far() -> Any:
            result, seconds = books.so_far(), time.perf_counter() - began
            rate = result.done / (seconds + before)
            if math.isnan(before):  # The earlier searches were not timed.
                rate = (result.done - resume.done) / seconds
            return dataclasses.replace(result, compile_s=self._compile_s, searches_per_s=rate)

        def tell_the_others(finished: bool) -> bool:
            nonlocal last_news
            everyones = gather(nested("news", books.news()) | {"finished": finished})
            for index, theirs in enumerate(everyones):
                if index != process_index():
                    books.take(parts(theirs)["news"])
            last_news = time.perf_counter()
            return all(theirs["finished"] for theirs in everyones)

        def enter(ended: Ranges, condensed: Any) -> None:
            books.enter(ended, condensed)
            if processes > 1 and time.perf_counter() - last_news > _SECONDS_BETWEEN_NEWS:
                tell_the_others(False)
            if on_chunk is not None:
                on_chunk(so_far())

        self.engine.run(todo.share(process_index(), processes), books.condense, enter)
        finished = processes == 1
        while not finished:
            finished = tell_the_others(True)
            if on_chunk is not None:
                on_chunk(so_far())
        return so_far()

    def as_queries(self, questions: np.ndarray) -> np.ndarray:
        return np.minimum(questions.astype(np.int64) * self.repeats, self.rule["budget"])


def _arguments(setup: Setup) -> Arguments:
    """What the searches depend on, besides the key, the stopping rule and the targets."""
    found = describe(search=setup.search, oracle=setup.oracle)
    if moves_its_target(setup.oracle):
        found[MOVING] = True
    found["items"] = digest(setup.items, setup.origin)
    if not setup.shares_frame:
        found |= describe(**{"search.items": getattr(setup.search, "items", None)})
    return found | {"prior weights": None if setup.prior is None else digest(setup.prior)}


def _with_prior(setup: Setup, prior: Any, draws_items: bool) -> Setup:
    if prior is not None and not draws_items:
        raise BadArgument("prior", "draws the targets among the items; this run has its targets")
    if prior is None and draws_items:
        prior = getattr(setup.search, "prior", None)
    if prior is None or isinstance(prior, Gaussian):
        return setup
    assert setup.items is not None
    return setup.replace(prior=prior_bounds(prior, len(setup.items)))


def _what_to_record(record: Any, setup: Setup, repeats: int) -> tuple[str, Any]:
    """What to keep of each step, and after how many questions to take the errors, if at all."""
    if isinstance(record, bool | np.bool_):
        marks = choose_marks("curves", setup.budget, repeats)
        if not record:
            return "", None
        return "traces", marks if setup.measures_error else None
    if isinstance(record, str) and record == "answers":
        return record, None
    marks = choose_marks(record, setup.budget, repeats)
    if not setup.measures_error:
        raise ValueError(
            "record must be True, False or 'answers' here; curves need stop='budget' or 'volume', "
            "and an oracle that sees the strategy's own items"
        )
    return "", marks
