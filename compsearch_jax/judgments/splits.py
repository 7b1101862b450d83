"""Split judgments so that what belongs together stays on one side."""

import copy
import warnings

import jax
import numpy as np
import scipy.sparse
from jaxtyping import PRNGKeyArray

from compsearch_jax.judgments.copied_rows import SHORTEST_BLOCK, find_copies
from compsearch_jax.judgments.limits import FEWEST_GROUPS, count_anchors
from compsearch_jax.judgments.questions import question_keys
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.errors import option

FEWEST_TO_VALIDATE = 50
_MOST_VALIDATION_ROWS = 50_000
_MOST_OF_THE_RANDOM = 0.5
_SHARED_BY_CHANCE = 0.02
"""Of its rows, a group may have so many in common with another that is no copy of it."""


def host_generator(key: PRNGKeyArray, purpose: int) -> np.random.Generator:
    """NumPy's generator for `key`. It shuffles far faster than a device, and compiles nothing."""
    if not hasattr(key, "dtype"):
        raise ValueError(f"key must be a JAX key, such as jax.random.key(0); got {key!r:.40}")
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)).tolist(), purpose])


def with_groups(judgments: Judgments, groups: np.ndarray | None) -> Judgments:
    regrouped = copy.copy(judgments)
    regrouped.groups = groups
    return regrouped


def join_copies(judgments: Judgments) -> tuple[Judgments, int]:
    """The same rows, with each copy in the group of its original, and how many are copies.

    Where that changes no unit, it returns `judgments` itself.
    """
    group_of = None if judgments.groups is None else units(judgments)[0]
    if (copies := find_copies(judgments, group_of)) is None:
        return judgments, 0
    if group_of is not None:
        joined = _join_groups(group_of, copies.originals)
        if joined.max() + 1 < len(joined):
            judgments = with_groups(judgments, joined[group_of])
    elif judgments.weights is None:
        judgments = with_groups(judgments, copies.originals)
    return judgments, copies.rows


def _join_groups(group_of: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """A new number for each group, which those share that hold copies of each other's rows."""
    sizes, theirs = np.bincount(group_of), group_of[originals]
    apart = theirs != group_of
    ends = group_of[apart], theirs[apart]
    shared = scipy.sparse.coo_array((np.ones(len(ends[0]), np.int32), ends), (len(sizes),) * 2)
    shared.sum_duplicates()
    smaller = np.minimum(sizes[shared.row], sizes[shared.col])
    enough = np.minimum(smaller / 2, np.maximum(SHORTEST_BLOCK, _SHARED_BY_CHANCE * smaller))
    shared.data = shared.data >= enough
    shared.eliminate_zeros()
    return scipy.sparse.csgraph.connected_components(shared, directed=False)[1]


def independent_units(judgments: Judgments) -> tuple[Judgments, int]:
    """As `join_copies`, for a caller that can do without groups if there is only one."""
    joined, copies = join_copies(judgments)
    if (
        judgments.groups is None
        or joined.groups is None
        or (joined.groups != joined.groups[0]).any()
    ):
        return joined, copies
    cause = "all rows are in one group"
    if joined is not judgments:
        cause = "the groups are copies of one another"
    warnings.warn(
        f"{cause}, so the standard errors are between rows, and do not show how groups differ",
        stacklevel=3,
    )
    return join_copies(with_groups(judgments, None))


def units(judgments: Judgments) -> tuple[np.ndarray | None, int]:
    """Number the sets of rows that no split may cut, and count them. None means single rows.

    Weighted rows about the same items are one unit. Were the two sides of a vote of 7 to 3 split,
    each would be predicted from its opposite alone.
    """
    if judgments.groups is not None:
        keys = judgments.groups
    elif judgments.weights is not None and judgments.people is not None:
        keys = question_keys(judgments)
    elif judgments.weights is not None:
        rows = judgments._positions.copy()
        rows[:, count_anchors(judgments._form) :].sort(1)
        keys = np.zeros(len(rows), np.uint64)
        for column in rows.T:  # A collision would only keep two questions together.
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    else:
        return None, len(judgments)
    distinct, unit = np.unique(keys, return_inverse=True)
    return unit, len(distinct)


def split_preferences(judgments: Judgments) -> tuple[np.ndarray, np.ndarray]:
    """Two keys for each row: one to hold out known people's answers, and one to hold out people.

    The first is that of the person's question, or of the group if groups divide people's rows. The
    second is the person's, which those share who share a group.
    """
    assert judgments._people is not None
    if judgments.groups is None:
        return question_keys(judgments), judgments._people
    group, people = np.unique(judgments.groups, return_inverse=True)[1], judgments._people
    size = int(people.max()) + 1
    links = np.ones(len(group), bool), (people, size + group)
    graph = scipy.sparse.coo_array(links, (size + group.max() + 1,) * 2).tocsr()
    together = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][people]
    divides = np.diff(graph.indptr).max() > 1
    return group.astype(np.uint64) if divides else question_keys(judgments), together


def unit_name(judgments: Judgments) -> str:
    if judgments.people is not None:
        is_by_question = np.array_equal(split_preferences(judgments)[0], question_keys(judgments))
        return "question" if is_by_question else "group"
    if judgments.groups is not None:
        return "group"
    return "row" if judgments.weights is None else "question"


def check_folds(given: Judgments, joined: Judgments, folds: int) -> None:
    """Refuse more `folds` than there are units in `joined`, which `join_copies` made of `given`."""
    if (count := units(joined._fair())[1]) >= folds:
        return
    marked = "" if given.random is None else " marked random"
    cause = f"{folds:,} folds need as many {unit_name(given)}s{marked}, and there "
    cause += "is 1" if count == 1 else f"are {count:,}"
    if joined is not given and given.people is None:
        cause += ", since copies count as one"
    if given.groups is not None and len(given) >= folds:
        cause += f"; reading them with {option('group', 'row')} splits by rows"
    raise ValueError(cause)


def assign_folds(rng: np.random.Generator, judgments: Judgments, folds: int) -> np.ndarray:
    """The fold of each row."""
    unit, count = units(judgments)
    fold = np.resize(np.arange(folds, dtype=np.int16), count)
    rng.shuffle(fold)
    return fold if unit is None else fold[unit]


def assign_test_folds(rng: np.random.Generator, judgments: Judgments, folds: int) -> np.ndarray:
    """As `assign_folds`, but a unit with no random row gets the number `folds`, which is none."""
    if judgments.random is None:
        return assign_folds(rng, judgments, folds)
    unit, count = units(judgments)
    unit = np.arange(count) if unit is None else unit
    fold = np.full(count, folds, np.int16)
    fold[unit[judgments.random]] = assign_folds(rng, judgments._fair(), folds)
    return fold[unit]


def only_random(judgments: Judgments) -> Judgments:
    """The rows to score, with a warning if that is not all."""
    fair = judgments._fair()
    if not len(fair):
        raise ValueError("no row is marked random, and a score on chosen questions is not fair")
    if len(fair) < len(judgments):
        warnings.warn(
            f"only the {len(fair):,} of {len(judgments):,} rows that are marked random are scored",
            stacklevel=3,
        )
    return fair


def validates_fairly(judgments: Judgments) -> bool:
    """Whether enough rows are random to tune on those alone."""
    return judgments.random is None or judgments.random.sum() >= FEWEST_TO_VALIDATE


def validation_rows(
    rng: np.random.Generator, judgments: Judgments, times: int = 1
) -> list[np.ndarray]:
    """Masks of up to `times` disjoint sets of rows to tune on. A tiny data set has none."""
    share = min(
        0.2 if len(judgments) < 5000 else 0.1, _MOST_VALIDATION_ROWS / max(len(judgments), 1)
    )
    if judgments.random is None or not validates_fairly(judgments):
        return _some_units(rng, judgments, share, times)
    # Chosen questions are near ties, which alone say little of the layout as a whole.
    share = min(share / judgments.random.mean(), _MOST_OF_THE_RANDOM)
    masks = []
    for among_random in _some_units(rng, judgments._fair(), share, times):
        masks.append(np.zeros(len(judgments), bool))
        masks[-1][judgments.random] = among_random
    return masks


def _some_units(
    rng: np.random.Generator, judgments: Judgments, share: float, times: int
) -> list[np.ndarray]:
    unit, count = units(judgments)
    # A person who was set aside whole would say nothing of how well their own habits are fitted.
    people = 0 if judgments._people is None else np.count_nonzero(np.bincount(judgments._people))
    if count < FEWEST_GROUPS or count <= people:
        unit, count = units(join_copies(with_groups(judgments, None))[0])
    if len(judgments) < FEWEST_TO_VALIDATE or count < FEWEST_GROUPS:
        return []
    size = max(1, int(share * count))
    masks = []
    for picked in rng.choice(count, (min(times, count // size), size), replace=False):
        mask = np.zeros(count, bool)
        mask[picked] = True
        masks.append(mask if unit is None else mask[unit])
    return masks
