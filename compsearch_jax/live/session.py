"""One search, answered by a person."""

from __future__ import annotations

import collections
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.judgments.labels import as_ids
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.result import as_judgments
from compsearch_jax.live import session_json
from compsearch_jax.live import session_steps as steps
from compsearch_jax.live.session_json import Answer
from compsearch_jax.live.session_steps import Filter, takes_filters
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.catalogue import ItemSearch
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.preference import PreferenceSearch
from compsearch_jax.search.strategy import Status, Strategy
from compsearch_jax.simulation.setup import check_strategy

# A state may be as large as the items, so `undo` keeps a few, and beyond them replays the answers.
_STATES_KEPT = 4
_ENDINGS: dict[int, str] = {
    Status.OUT_OF_ITEMS: "every item has been shown",
    Status.HISTORY_FULL: "the strategy has no room for more answers",
}


class Session:
    """A search that a person answers, one question at a time.

    It asks what `rollout(jax.random.key(seed), search, ...)` would ask after the same answers.
    Sessions may share a search, and then share its compiled code.

    Args:
        search: Any strategy that shows items, and asks each question once.
        seed: Fixes the questions; from 0 to 2³² − 1.
        ids: A label for each item, such as an embedding's `ids`. By default its row.
        answers: The `answers` of an earlier session, to go on from them.
        allowed: A filter: True or False for each item. See `restrict`.

    >>> import compsearch_jax as cs
    >>> search = cs.GammaCKLSearch(np.arange(101.0)[:, None], cs.GammaCKL(3), radius=1)
    >>> session = cs.Session(search, seed=0)
    >>> while 70 not in (options := session.ask()):
    ...     session.tell(np.abs(np.subtract(options, 70)).argmin())
    >>> session.finish(options.index(70))
    >>> session.target, session.best(5)
    (70, [(70, 1.0)])
    """

    _answers: list[Answer]
    _states: collections.deque[Any]
    """No item is barred in them. The filter is applied on the way out, so it can be widened."""
    _pending: tuple[int, list[int], Any] | None
    """What `steps.ask` gives for the open question."""
    _filter: Filter | None
    _weighed: tuple[int, Float[Array, "items"]] | None
    """For a `GaussSearch`, the exact posterior after so many answers, once `best` has asked."""

    def __init__(
        self,
        search: Strategy,
        seed: int = 0,
        *,
        ids: Any = None,
        answers: Iterable[Mapping[str, Any]] = (),
        allowed: ArrayLike | None = None,
    ) -> None:
        check_strategy(search)
        items = getattr(search, "items", None)
        if items is None:
            raise ValueError(f"a session shows items, and {type(search).__name__} has no `items`")
        if _is_weighed(search):
            search = search._without_tally()
        self._search, self._parts = search, Partition.of(search)
        self._ids = np.arange(len(items)) if ids is None else as_ids(ids)
        if len(self._ids) != len(items):
            raise ValueError(f"there are {len(self._ids):,} ids for {len(items):,} items")
        self._seed = session_json.check_seed(seed)
        self._filter, self._was_filtered = None, False
        self._replay(session_json.read_answers(answers, self._ids))
        self.restrict(allowed)
        if takes_filters(search):  # Compile now what a filter in mid-search would wait for.
            steps.restrict(self._parts, self._states[-1], jax.device_put(np.ones(len(items), bool)))

    @property
    def seed(self) -> int:
        """The seed that fixes the questions."""
        return self._seed

    @property
    def answers(self) -> list[dict[str, Any]]:
        """Each answer's `options`, the `position` chosen or −1, and `found` for `finish`."""
        return session_json.write_answers(self._answers, self._ids)

    @property
    def allowed(self) -> np.ndarray | None:
        """The filter, which is read-only, or None if there is none."""
        return None if self._filter is None else self._filter.mask

    @property
    def target(self) -> Any:
        """The id that `finish` named, or None."""
        last = self._answers[-1] if self._answers else None
        return self._ids.item(last.rows[last.position]) if last and last.found else None

    def ask(self) -> list[Any]:
        """The ids of the options. They stay the same until an answer, or a filter that bars one.

        There are fewer than usual when the items run short, and none once all have been shown.
        """
        return self._ids[list(self._options())].tolist()

    def tell(self, position: int | None) -> None:
        """Say which option is the closest, by its position from 0; −1 or None is "can't tell"."""
        self._take(self._checked(-1 if position is None else position, found=False))

    def finish(self, position: int) -> None:
        """Say that the option at `position` is the target."""
        self._take(self._checked(position, found=True))

    def restrict(self, allowed: ArrayLike | None) -> None:
        """From now on, show and rank only the items for which `allowed`, (items,), is True.

        The filter replaces the last one, so it may also widen the search, and None lifts it. All
        answers keep their meaning, including those about items that are now excluded. The open
        question stays, unless it shows an excluded item or was short of options. Nothing compiles.
        """
        if allowed is None and self._filter is None:
            return
        self._filter, self._was_filtered = self._checked_filter(allowed), True
        search, pending, weighed = self._search, self._pending, self._weighed
        if _is_weighed(search):
            fitted = search if self._filter is None else search._fitted_to(self._filter.mask)
            self._parts = Partition.of(fitted)
            self._replay(self._answers)
        self._pending, self._weighed = None, weighed
        if pending is not None:
            status, rows, _ = pending
            if status == Status.RUNNING and min(rows) >= 0 and self._allows(rows):
                self._pending = pending

    def undo(self) -> None:
        """Take back the last `tell` or `finish`, but not a filter.

        Its question is asked again, unless the filter now excludes one of the options.
        """
        if not self._answers:
            raise ValueError("there is no answer to undo")
        last = self._answers.pop()
        if len(self._states) > 1:
            self._states.pop()
        else:
            self._replay(self._answers)
        if self._weighed is not None and self._weighed[0] > len(self._answers):
            self._weighed = None
        self._pending = None
        if self._allows(last.rows):
            self._show(last.rows)

    def best(self, k: int = 5) -> list[tuple[Any, float]]:
        """Up to `k` items as (id, probability of being the target), the likeliest first.

        The probabilities are among the allowed items. For a `GaussSearch` they come from weighing
        each answer exactly, and not from its Gaussian. For a `PreferenceSearch` they are the
        chances that the person would pick each item from all, were their utilities as expected.
        """
        k = check_count("k", k, 2**31)
        if self.target is not None:
            return [(self.target, 1.0)]
        if not hasattr(self._search, "log_scores"):
            name = type(self._search).__name__
            raise ValueError(f"best needs the method log_scores; {name} has none, so use estimate")
        scores = self._log_scores()
        if np.isnan(scores).any():
            raise ValueError("the belief has broken down; undo the last answer")
        least = np.partition(scores, -k)[-k] if k < len(scores) else -np.inf
        rows = np.flatnonzero((scores >= least) & (scores > -np.inf))
        if not len(rows):
            return []
        rows = rows[np.argsort(-scores[rows], kind="stable")[:k]]
        weights = np.exp(scores - scores[rows[0]])
        probabilities = weights[rows] / weights.sum()
        return list(zip(self._ids[rows].tolist(), probabilities.tolist(), strict=True))

    def prob(self, first: Any, second: Any) -> float:
        """In a `PreferenceSearch`, the probability that the person prefers `first` to `second`."""
        if not isinstance(self._search, PreferenceSearch):
            raise ValueError(f"prob needs a PreferenceSearch, got {type(self._search).__name__}")
        if np.ndim(first) or np.ndim(second):
            raise ValueError("prob takes two ids; for many pairs, see PreferenceSearch.prob")
        pair = session_json.rows_of([first, second], self._ids)
        return float(self._search.prob(self._states[-1], *pair))

    def estimate(self) -> np.ndarray:
        """The strategy's estimate of the target's features, (dim,)."""
        return np.asarray(steps.estimate(self._parts, self._filtered()))

    def judgments(self, target: Any = None) -> Judgments:
        """The answers so far, as `embed` takes them, with the target as their anchor.

        Until `finish`, name the `target` by its id. "Can't tell" compares nothing, and neither
        does a question that shows the target. A `PreferenceSearch` gives preferences, and `target`
        is the person's label.
        """
        if isinstance(self._search, PreferenceSearch):
            return self._preferences(target)
        target = self.target if target is None else target
        if target is None:
            raise ValueError("judgments need their anchor: finish the search, or pass target=")
        (anchor,) = session_json.rows_of([target], self._ids)
        picks = [
            (anchor, *rows[position:], *rows[:position])
            for rows, position, _ in self._answers
            if position >= 0 and len(rows) > 1 and anchor not in rows
        ]
        width = max(map(len, picks), default=3)
        table = np.array([pick + (-1,) * (width - len(pick)) for pick in picks], np.int32)
        return as_judgments(table.reshape(-1, width), None, self._ids)

    def to_json(self) -> str:
        """The seed, the answers and the filter, as text for `from_json`."""
        question = self._options() if self._is_carried_over() else None
        saved = session_json.Saved(self._seed, self._answers, self.allowed, question)
        return session_json.to_json(saved, self._ids)

    @classmethod
    def from_json(cls, search: Strategy, text: str | bytes, *, ids: Any = None) -> Session:
        """Go on from what `to_json` gave."""
        session = cls(search, ids=ids)
        saved = session_json.from_json(text, session._ids, ids_given=ids is not None)
        session._seed = saved.seed
        session._replay(saved.answers)
        session.restrict(saved.allowed)
        if saved.question is not None:
            session._show(saved.question)
            session._was_filtered = True
        return session

    def __repr__(self) -> str:
        found = "" if self.target is None else f", found {self.target!r}"
        return f"Session(seed={self.seed}, {len(self._answers)} answers{found})"

    def _preferences(self, person: Any) -> Judgments:
        told = [answer for answer in self._answers if answer.position >= 0 and not answer.found]
        pairs = [self._ids[[rows[at], rows[1 - at]]].tolist() for rows, at, _ in told]
        rows = pairs if person is None else [[person, *pair] for pair in pairs]
        return Judgments(rows, kind=PREFERENCE, items=self._ids)

    def _another(self, seed: int, answers: Iterable[Mapping[str, Any]] = ()) -> Session:
        """One on the same search and ids, without the time that checking them takes."""
        session = copy.copy(self)
        session._seed = seed
        session._replay(session_json.read_answers(answers, self._ids))
        return session

    def _most_bytes(self) -> int:
        """The memory that its states come to take."""
        return _STATES_KEPT * sum(leaf.nbytes for leaf in jax.tree.leaves(self._states[-1]))

    def _checked_filter(self, allowed: ArrayLike | None) -> Filter | None:
        if allowed is None:
            return None
        if not takes_filters(self._search):
            raise ValueError(
                f"{type(self._search).__name__} takes no filter, as only the built-in strategies "
                "among items do; build it on the allowed items alone"
            )
        return Filter.of(allowed, len(self._ids))

    def _allows(self, rows: Sequence[int]) -> bool:
        return self._filter is None or bool(self._filter.mask[list(rows)].all())

    def _filtered(self) -> Any:
        """The last state, under the filter."""
        if self._filter is None:
            return self._states[-1]
        return steps.restrict(self._parts, self._states[-1], self._filter.on_device)

    def _is_carried_over(self) -> bool:
        """Whether the open question dates from another filter, and differs from a new one."""
        if not self._was_filtered or self._pending is None or self.target is not None:
            return False
        return self._pending[1] != self._ask_anew()[1]

    def _log_scores(self) -> np.ndarray:
        search = self._search
        if not _is_weighed(search):
            return np.asarray(steps.log_scores(self._parts, self._filtered()), float)
        done, log_mass = self._weighed or (0, steps.first_log_mass(self._parts))
        for rows, position, _ in self._answers[done:]:
            log_mass = steps.weigh(self._parts, log_mass, _padded(rows, search.options), position)
        self._weighed = len(self._answers), log_mass
        scores = np.asarray(log_mass, float)
        return scores if self._filter is None else np.where(self._filter.mask, scores, -np.inf)

    def _options(self) -> tuple[int, ...]:
        if self.target is not None:
            raise ValueError(f"the search has finished at {self.target!r}; undo() would reopen it")
        status, rows, _ = self._asked()
        if status == Status.OUT_OF_ITEMS:
            return ()
        if status != Status.RUNNING:
            cause = _ENDINGS.get(status, "the belief has broken down")
            raise ValueError(f"the search cannot go on: {cause}")
        if not 0 <= rows[0] <= max(rows) < len(self._ids):
            raise ValueError(f"a session shows items, and the strategy asks for the rows {rows}")
        return tuple(row for row in rows if row >= 0)

    def _asked(self) -> tuple[int, list[int], Any]:
        if self._pending is None:
            self._pending = self._ask_anew()
        return self._pending

    def _ask_anew(self) -> tuple[int, list[int], Any]:
        return steps.ask(self._parts, self._seed, len(self._answers) + 1, self._filtered())

    def _show(self, rows: Sequence[int]) -> None:
        """Make `rows` the options of the open question, as they once were.

        Another machine or release may round differently, and ask something else. The strategies
        among items can be told of any options, so their old answers keep their meaning.
        """
        search, self._pending = self._search, None
        if isinstance(search, ItemSearch) and len(rows) <= search.options:
            self._pending = Status.RUNNING, _padded(rows, search.options), None
        elif (asked := self._options()) != tuple(rows):
            raise ValueError(
                f"answer {len(self._answers) + 1} is to the options {self._ids[list(rows)]}, and "
                f"this search asks for {self._ids[list(asked)]}; use the same search and seed"
            )

    def _checked(self, position: Any, found: bool) -> Answer:
        if not (rows := self._options()):
            raise ValueError(f"there is no question: {_ENDINGS[Status.OUT_OF_ITEMS]}")
        return Answer.checked(rows, position, found)

    def _take(self, answer: Answer) -> None:
        state, number = self._states[-1], len(self._answers) + 1
        if not answer.found:
            _, rows, query = self._asked()
            state = steps.tell(self._parts, self._seed, number, state, rows, query, answer.position)
        self._states.append(state)
        self._answers.append(answer)
        self._pending = None

    def _replay(self, answers: list[Answer]) -> None:
        self._answers, self._pending, self._weighed = [], None, None
        self._states = collections.deque([steps.start(self._parts, self._seed)], _STATES_KEPT)
        for answer in answers:
            self._show(answer.rows)
            self._take(answer)


def _is_weighed(search: Strategy) -> TypeGuard[GaussSearch]:
    """Whether it is a `GaussSearch`, and no subclass with scores of its own."""
    return getattr(type(search), "log_scores", None) is GaussSearch.log_scores


def _padded(rows: Sequence[int], options: int) -> list[int]:
    return [*rows] + [-1] * (options - len(rows))
