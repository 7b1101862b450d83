"""Choices of the noise and the prior that no gradient finds: each is tried, and then judged."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from compsearch_jax.embedding.driver import RATE_DECAY, TOLERANCE, Driver, Outcome
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.objectives.loss import Objective, Parameters, Task
from compsearch_jax.embedding.objectives.participants import SPREAD_LIMITS
from compsearch_jax.embedding.parallel import choose, over_lanes
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments

LEAST_NORM, NO_NORM = 0.6, 0.05
_GRID_ANSWERS, _GRID_DOUBT, _GRID_SLACK = 2048, 0.1, 0.01
_PARAMETER_STRIDE, _SHARPNESS_STRIDE = np.log(2), np.log(1.5)
_MOST_STRIDES = 10
_MOST_MODE_WEIGHT = 0.75


def with_first_knobs(driver: Driver, start: Parameters, prior_std: float | None) -> Parameters:
    """Find the noise's order of magnitude on a grid, so that the model's units do not matter."""
    family, dtype = driver.objective.family, start.knobs.dtype
    knobs = family.knobs(prior_std or 1.0).astype(dtype)
    if not family.tunes_noise:
        return start._replace(knobs=np.tile(knobs, (len(start.knobs), 1)))
    powers = np.linspace(0, 6, 25) if family.scale_free else np.linspace(-30, 30, 121)
    grid = np.tile(knobs, (len(powers), 1))
    grid[:, 0 if family.fits_scale else 1] = powers * np.log(2)
    task = driver.task._replace(validation=None)
    fits = np.asarray(_grid_fits(driver.objective, grid, task, start))
    best = np.nanmax(fits, 1, keepdims=True, initial=-np.inf)
    # t-STE ignores the scale once that is large, so take the first that is about as good as any.
    return start._replace(knobs=grid[(fits >= best * (1 + _GRID_SLACK)).argmax(1)])


@jax.jit
def _grid_fits(objective: Objective, grid: Array, task: Task, start: Parameters) -> Array:
    def one_lane(task: Task, start: Parameters) -> Array:
        size = min(task.training.size, 3 * _GRID_ANSWERS // task.training.width)
        sample = task.training.replace(size=size, table=False)
        points, _ = objective.place(start.placement, task)

        def fit(knobs: Array) -> Array:
            return objective.doubtful_log_likelihood(points, knobs, sample, 0, _GRID_DOUBT)

        return jax.lax.map(fit, grid)

    return over_lanes(one_lane, task, start)


def search_knobs(driver: Driver, outcome: Outcome) -> Outcome:
    """Try knobs near those at which held-out answers get the right confidence.

    Where the scale and the parameter are both knobs, a whole line of pairs gives that, and some of
    them overfit. And the best fit may be a little more or less sure. A long data set is spared
    the cost.
    """
    family = driver.objective.family

    def search(driver: Driver) -> Outcome:
        best = outcome
        if driver.is_long or not family.tunes_noise:
            return best
        if family.fits_scale and family.fits_parameter:
            stride, only_scale = np.array([0, _PARAMETER_STRIDE]), np.array([True, False])
            best = _walk(driver, best, -stride, only_scale)
        return _walk(driver, best, _stride_of_one_knob(family), False)

    return driver.once(search, outcome)


def _stride_of_one_knob(family: Family) -> np.ndarray:
    """A stride that makes answers surer. Where both knobs are free, it turns only the scale."""
    if family.fits_scale and family.fits_parameter:
        return _SHARPNESS_STRIDE * np.array([0.5, 0])
    return _SHARPNESS_STRIDE * family.sharper


def search_spread(driver: Driver, outcome: Outcome) -> Outcome:
    """Let the people's weights differ more and more, for as long as the held-out rows gain by it.

    With free weights from the start, someone who guesses would get an axis to themselves, which
    learns their answers by heart. This way their lapse rate rises first.
    """
    walking = np.ones(len(outcome.loss), bool)
    for limit in SPREAD_LIMITS[1:]:
        points, _, crowd = outcome.parameters.placement
        crowd = crowd._replace(most_spread=np.full(len(walking), limit, points.dtype))
        start = outcome.parameters._replace(placement=(points, None, crowd))
        trial = driver.converge(start, FIRST_RATE, "")
        walking &= trial.loss < outcome.loss
        outcome = choose(walking, trial, outcome)
        walking &= np.exp(np.asarray(trial.parameters.placement[2].log_spread)) > 0.9 * limit
        if not walking.any():
            break
    return outcome


def search_sureness(driver: Driver, outcome: Outcome) -> Outcome:
    """Make the model surer or less sure, for as long as the held-out rows gain by it."""
    if not driver.objective.family.tunes_noise:
        return outcome
    stride = _SHARPNESS_STRIDE * driver.objective.family.sharper
    return driver.once(lambda driver: _walk(driver, outcome, stride, False), outcome)


def _walk(driver: Driver, outcome: Outcome, stride: np.ndarray, free: np.ndarray | bool) -> Outcome:
    """Repeat `stride` for as long as it gains, or else its opposite. The `free` knobs adapt."""
    rates = np.full(len(outcome.loss), FIRST_RATE * RATE_DECAY)
    moved = np.zeros(len(rates), bool)
    for change in stride, -stride:
        walking = ~moved
        for _ in range(_MOST_STRIDES):
            if not walking.any():
                break
            trial = driver.descend(_turned(outcome.parameters, change), rates, "tuning", free=free)
            loss = driver.loss(trial)
            walking &= loss < outcome.loss - TOLERANCE / 4
            moved |= walking
            outcome = choose(walking, Outcome(trial, outcome.converged, rates, loss), outcome)
    return outcome


def mean_norm(driver: Driver, parameters: Parameters) -> np.ndarray:
    """How far from the origin each lane's judged items lie, in units of the prior."""
    return np.asarray(_mean_norm(driver.objective, driver.task, parameters))


@jax.jit
def _mean_norm(objective: Objective, task: Task, parameters: Parameters) -> Array:
    points, _ = jax.vmap(objective.place)(parameters.placement, task)
    return jnp.linalg.norm(points, axis=-1).mean(-1, where=task.judged)


def escape_collapse(driver: Driver, first: Parameters, outcome: Outcome) -> Outcome:
    """If the prior has drawn the items together, fit from `first` again, at ever less noise.

    A few held-out rows may by chance ask for so much noise that all items fall on one point, where
    no gradient leads back. Short of that, their choice stands.

    Very few rows never hold out against the prior: past some noise they are met by points that lie
    ever closer together. They get the noise at which the points lie widest.
    """
    family, is_validated = driver.objective.family, driver.task.validation is not None
    if family.scale_free or not family.tunes_noise or (is_validated and driver.is_long):
        return outcome
    widest = mean_norm(driver, outcome.parameters)
    if is_validated:
        # Points are also small in the units of a very wide prior, where they predict well.
        stride = _stride_of_one_knob(family)
        is_noisier = (np.asarray(outcome.parameters.knobs) - first.knobs)[:, :2] @ stride < 0
        walking = (widest < NO_NORM) & is_noisier
    else:
        walking, stride = widest < LEAST_NORM, 2 * _SHARPNESS_STRIDE * family.sharper
    driver = driver.replace(task=driver.task._replace(validation=None))
    first = first._replace(knobs=outcome.parameters.knobs)
    for strides in range(1, _MOST_STRIDES):
        if not walking.any():
            break
        trial = driver.converge(_turned(first, strides * stride), FIRST_RATE, "tuning")
        norm = mean_norm(driver, trial.parameters)
        walking &= (norm > widest) | (widest < NO_NORM)
        outcome, widest = choose(walking, (trial, norm), (outcome, widest))
        walking &= widest < LEAST_NORM
    return outcome


def search_sharpness(driver: Driver, mode: Parameters) -> Parameters:
    """Fit q at ever less noise than that of the `mode`, until its predictions get worse.

    The ELBO itself is no guide. On sparse data it prefers so much noise that q falls back to the
    prior, and predicts nothing.
    """
    lanes, stride = len(mode.knobs), _SHARPNESS_STRIDE * driver.objective.family.sharper
    best, least, walking = mode, np.full(lanes, np.inf), np.ones(lanes, bool)
    for strides in range(_MOST_STRIDES):
        trial = driver.descend(_turned(mode, strides * stride), FIRST_RATE, "tuning")
        loss = driver.loss(trial)
        best, least = choose(walking & (loss < least - TOLERANCE / 4), (trial, loss), (best, least))
        walking &= loss < least + 3 * TOLERANCE  # A q that has collapsed is flat for a while.
        if not walking.any():
            break
    return best


def _turned(parameters: Parameters, change: np.ndarray) -> Parameters:
    """With `change` added to the first two knobs."""
    knobs = np.array(parameters.knobs)
    knobs[:, :2] += change.astype(knobs.dtype)
    return parameters._replace(knobs=knobs)


def stacking_weight(posterior: Embedding, held: Judgments) -> float:
    """The mode's share in the mixture that best predicts `held` (Yao et al. 2018).

    People's answers seldom come from a Gaussian cloud of items, and where the prior is that wrong,
    the mode predicts what the draws do not.
    """
    assert posterior.mode is not None
    shares = np.linspace(0, _MOST_MODE_WEIGHT, 16)[:, None]
    with np.errstate(divide="ignore"):
        by_mode = np.log(shares) + posterior.mode.log_prob(held)
    mixed = np.logaddexp(np.log1p(-shares) + posterior.log_prob(held), by_mode)
    return round(float(shares[np.average(mixed, 1, held.weights).argmax(), 0]), 2)
