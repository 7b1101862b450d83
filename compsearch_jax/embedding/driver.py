"""The host's loop: run a kernel in compiled chunks, for many fits at once, and note the progress.

A fit is a lane of each array. The state stays on the device, where each chunk takes over the
buffers of the last. All that the host reads between chunks is whether the state is finite.

The journal serves only checkpoints: `note` records a state, `recall` gives it back to a call that
resumes, and `once` runs a function unless its result is recorded.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float

from compsearch_jax.embedding.journal import Journal, Stacked
from compsearch_jax.embedding.kernels import Kernel
from compsearch_jax.embedding.kernels.adam import AdamState, Schedule, adam
from compsearch_jax.embedding.kernels.langevin import HOTTEST, Adaptation, Chain, langevin
from compsearch_jax.embedding.objectives.knobs import Knobs
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters, Task
from compsearch_jax.embedding.parallel import choose, over_lanes
from compsearch_jax.embedding.sharding import copy_to

RATE_DECAY = 0.6
TOLERANCE = 1e-3
_FEWEST_STEPS, _PASSES = 200, 3
_MOST_ROUNDS = 12
_STEPS_A_DRAW = 12
_IDS_A_CHUNK = 3 * 10**7

Settings = TypeVar("Settings", Schedule, Adaptation)
State = TypeVar("State", AdamState, Chain)
Algorithm = Callable[[Objective, Settings], Kernel[State]]


class Outcome(NamedTuple):
    parameters: Parameters
    converged: np.ndarray
    rate: np.ndarray
    """The rate of the last round that was kept."""
    loss: np.ndarray


@dataclasses.dataclass(frozen=True)
class Driver:
    objective: Objective
    task: Task
    journal: Journal
    optimizer: optax.GradientTransformation | None = None
    fewest_steps: int | None = None
    """In a round, if not the usual number."""

    def replace(self, **changes: object) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    @property
    def is_long(self) -> bool:
        """Whether the data's size sets the length of a round."""
        return _PASSES * self.task.training.count > _FEWEST_STEPS

    @property
    def is_very_long(self) -> bool:
        """Whether one pass over the data would make a round."""
        return self.task.training.count > min(self.fewest_steps or _FEWEST_STEPS, _FEWEST_STEPS)

    def once(self, compute: Callable[[Self], Outcome], like: Outcome) -> Outcome:
        """Run a stage of several rounds. A call that resumes after it skips it whole."""
        return self.journal.part().once(lambda part: compute(self.replace(journal=part)), like)

    def descend(
        self,
        parameters: Parameters,
        rate: float | np.ndarray,
        stage: str = "",
        *,
        free: np.ndarray | bool = False,
        origin: Knobs | None = None,
        passes: int = _PASSES,
    ) -> Parameters:
        """One round of Adam. The knobs that are `free` turn, within a range of `origin`."""
        batches, knobs = self.task.training, np.asarray(parameters.knobs)
        wanted = max(self.fewest_steps or _FEWEST_STEPS, passes * batches.count)
        # A loop of known length does not wait for the host, and equal chunks compile once.
        chunks = math.ceil(wanted * batches.size * batches.width / _IDS_A_CHUNK)
        chunk = math.ceil(wanted / chunks)
        steps = chunk * math.ceil(wanted / chunk)
        schedule = Schedule(
            rate=self._each(rate, knobs.dtype),
            steps=self._each(steps, np.int32),
            free=np.broadcast_to(free, knobs.shape),
            origin=knobs if origin is None else np.asarray(origin),
            optimizer=self.optimizer,
        )

        def run(journal: Journal) -> Parameters:
            journal = journal.part()
            done, state = journal.recall(_begin(adam, self.objective, schedule, parameters))
            state = copy_to(batches.mesh, state)
            for first in range(done, steps, chunk):
                count = min(chunk, steps - first)
                state = self._chunk(adam, schedule, state, first, count)
                journal.note(first + count, state, steps=count)
            return state.parameters

        return self.journal.part(stage=stage).once(run, like=parameters)

    def converge(self, parameters: Parameters, rate: float, stage: str) -> Outcome:
        """Run rounds until one gains under a thousandth of a nat an answer, and keep the best."""
        rounds, origin = self.replace(journal=self.journal.part()), parameters.knobs
        no_loss_yet = self._each(np.inf, origin.dtype)
        first = Outcome(parameters, self._each(False), rate=self._each(rate), loss=no_loss_yet)
        done, best = rounds.journal.recall(first)
        for number in range(done, _MOST_ROUNDS):
            if best.converged.all():
                break
            # Later rounds only polish. One pass of enough steps does that, at a rate to match.
            passes = 1 if number and self.is_very_long else _PASSES
            rates = self._each(rate * RATE_DECAY**number * (passes / _PASSES))
            trial = rounds.descend(
                best.parameters,
                rates,
                stage,
                free=self.objective.family.free,
                origin=origin,
                passes=passes,
            )
            loss = self.loss(trial)
            # A first round may lose to its start for being too hot, so it decides nothing.
            better = ~best.converged & ((loss < best.loss) | (number == 0))
            best = best._replace(converged=best.converged | (loss > best.loss - TOLERANCE))
            best = choose(better, Outcome(trial, best.converged, rates, loss), best)
            rounds.journal.note(number + 1, best)
        return best

    def loss(self, parameters: Parameters) -> np.ndarray:
        """By which to compare rounds."""
        return np.asarray(_mean_loss(self.objective, self.task, parameters))

    def start_chain(self, mode: Parameters, axes: bool) -> Chain:
        return _begin(langevin, self.objective, self._adaptation(mode.knobs, axes=axes), mode)

    def warm_up(self, chain: Chain, draws: int, knobs: np.ndarray | bool, axes: bool) -> Chain:
        """Run for as long as `draws` would take, and adapt, ever more gently."""
        journal = self.journal.part(stage="warming up")
        done, chain = journal.recall(chain)
        chain = copy_to(self.task.training.mesh, chain)
        for number in range(done, draws):
            strength = min(1.0, 2 * (1 - number / draws))
            chain = self._next_draw(chain, self._adaptation(chain.knobs, strength, knobs, axes))
            journal.note(number + 1, chain, _STEPS_A_DRAW)
        return chain

    def draw(self, chain: Chain, count: int) -> tuple[Chain, np.ndarray, np.ndarray]:
        """The chain, its draws as (lanes, count, items, dim), and which lanes stayed cool."""
        journal, mesh = self.journal.part(stage="drawing"), self.task.training.mesh
        done, (chain, earlier, heat) = journal.recall((chain, Stacked([]), self._each(0.0)))
        chain, draws = copy_to(mesh, chain), Stacked.of(earlier)
        for number in range(done, count):
            chain = self._next_draw(chain, self._adaptation(chain.knobs))
            draws = Stacked([*draws.parts, copy_to(mesh, chain.points)])
            heat = heat + np.asarray(chain.heat) / count
            journal.note(number + 1, (chain, draws, heat), _STEPS_A_DRAW)
        every = np.asarray(draws)
        return chain, every, heat < HOTTEST + 5 / np.sqrt(every[0].size)

    def _next_draw(self, chain: Chain, adaptation: Adaptation) -> Chain:
        first = int(np.asarray(chain.steps)[0])
        return self._chunk(langevin, adaptation, chain, first, _STEPS_A_DRAW)

    def _adaptation(
        self, like: Knobs, strength: float = 0, knobs: np.ndarray | bool = False, axes: bool = False
    ) -> Adaptation:
        free = np.broadcast_to(knobs, like.shape)
        return Adaptation(self._each(strength, like.dtype), free, self._each(axes))

    def _each(self, value: object, dtype: np.typing.DTypeLike | None = None) -> np.ndarray:
        """`value` for each lane."""
        return np.full(len(self.task.seed), value, dtype)

    def _chunk(
        self,
        algorithm: Algorithm[Settings, State],
        settings: Settings,
        state: State,
        first: int,
        count: int,
    ) -> State:
        state, finite = _advance(
            algorithm, count, self.objective, settings, self.task, state, first
        )
        if not finite:
            raise ValueError(
                "the fit diverged: the likelihood or its gradient is not finite. Check the model's "
                "parameters, that a model of your own has a finite gradient everywhere, and the "
                "rate of an optimizer of your own"
            )
        return state


@functools.partial(jax.jit, static_argnames="algorithm")
def _begin(
    algorithm: Algorithm[Settings, State],
    objective: Objective,
    settings: Settings,
    parameters: Parameters,
) -> State:
    def one_lane(settings: Settings, parameters: Parameters) -> State:
        return algorithm(objective, settings).init(jax.random.key(0), parameters)

    return over_lanes(one_lane, settings, parameters)


@functools.partial(jax.jit, static_argnames=("algorithm", "count"), donate_argnames="state")
def _advance(
    algorithm: Algorithm[Settings, State],
    count: int,
    objective: Objective,
    settings: Settings,
    task: Task,
    state: State,
    first: int,
) -> tuple[State, Bool[Array, ""]]:
    def one_lane(settings: Settings, task: Task, state: State) -> State:
        kernel = algorithm(objective, settings)

        def step(state: State, number: Array) -> tuple[State, None]:
            key = jax.random.fold_in(jax.random.key(task.seed), number)
            return kernel.step(key, state, Minibatch(task, number))[0], None

        return lax.scan(step, state, first + jnp.arange(count))[0]

    state = over_lanes(one_lane, settings, task, state)
    watched = state if isinstance(state, Chain) else state.parameters
    return state, jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(watched)]).all()


@jax.jit
def _mean_loss(objective: Objective, task: Task, parameters: Parameters) -> Float[Array, "lanes"]:
    return over_lanes(objective.mean_loss, parameters, task)
