"""Refuse or note a reading of preferences that the table speaks against.

Reversed or pooled preferences fit as well as any, so no later figure would show the slip.
"""

import re
from collections.abc import Iterator

import numpy as np

from compsearch_jax.files.cells import fold, is_number
from compsearch_jax.files.header_row import counts_up
from compsearch_jax.files.judgments.column_roles import Roles
from compsearch_jax.files.judgments.entries import Sample
from compsearch_jax.files.judgments.preference_names import is_about_the_trial, meanings
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import option

_FEWEST_TO_JUDGE = 20


def check_preferences(sample: Sample, roles: Roles, request: Request) -> list[str]:
    """A doubt is only a note where the user has named the columns."""
    scattered = sample.scattered
    doubts = [*_about_people(scattered, roles, request)]
    if roles.by_order:
        if roles.person is not None and len(sample) > 5 and counts_up(sample.cells(roles.person)):
            doubts += (
                [] if _is_named(sample, roles, request) else ["the first column counts the rows"]
            )
        doubts += _about_options(scattered, roles)
    elif roles.answer is None and not request.columns:
        doubts += _about_answers(scattered, roles)
    if doubts and not request.columns:
        raise Misfit(doubts[0])
    return [*doubts, *_notes(sample, roles, request)]


def _name(sample: Sample, column: int) -> str:
    return sample.columns.names[column] if sample.columns.names else ""


def _is_named(sample: Sample, roles: Roles, request: Request) -> bool:
    assert roles.person is not None
    return bool(request.by) or "person" in meanings(_name(sample, roles.person))


def _about_people(sample: Sample, roles: Roles, request: Request) -> Iterator[str]:
    describe = sample.columns.describe
    if roles.person is not None:
        if not _is_named(sample, roles, request) and _holds_items(sample, roles.person, roles.ids):
            yield (
                f"{describe(roles.person)} is taken as the people, and seems to hold items; the "
                "columns of one person's rankings are called rank1, rank2, …"
            )
        return
    used = *roles.ids, roles.answer, roles.weight
    for column in range(0 if roles.files_are_people else sample.columns.count):
        if column not in used and _may_be_people(sample, column, roles):
            yield (
                "all rows are taken as one person's, "
                f"though {describe(column)} may name people. If "
                f"it does, say so with {option('by', sample.columns.spell(column))}"
                + ("" if request.columns else f", and if not, pass {option('columns')}")
            )


def _holds_items(sample: Sample, column: int, options: list[int]) -> bool:
    """People's numbers would now and then equal an item of their row. One more item never does."""
    own, theirs = sample.entries(column)[:, 0], np.hstack([*map(sample.entries, options)])
    shares = np.bincount(theirs.ravel(), minlength=own.max() + 1)[own] * (own > 0) / len(own)
    return shares.sum() > max(7, 10 * sample.share_among(column, options) * len(own))


def _may_be_people(sample: Sample, column: int, roles: Roles) -> bool:
    """Its labels recur, and are neither measurements nor what the options say."""
    name, cells = _name(sample, column), [cell for cell in sample.cells(column) if fold(cell)]
    is_label = bool(re.match(r"(?i)session|group", name))
    if not is_label and ((name and is_about_the_trial(name)) or meanings(name) - {"side"}):
        return False
    if any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells):
        return False
    if sample.share_among(column, roles.ids) > 0.9 and len(sample) >= _FEWEST_TO_JUDGE:
        return False
    # In a sample from a large crowd, hardly anybody occurs twice.
    codes, _ = sample.whole.distinct(column)
    counts = np.bincount(codes + 1)
    return len(set(cells)) > 1 and (counts.max() > 1 or not all(map(is_number, cells)))


def _about_options(sample: Sample, roles: Roles) -> Iterator[str]:
    """Those that nothing but their order has named."""
    describe = sample.columns.describe
    if roles.answer is None:
        for column in roles.ids:
            if meanings(_name(sample, column)) & {"side", "options"}:
                yield f"{describe(column)} is what was shown, and no column says what was preferred"
    if len(sample) < _FEWEST_TO_JUDGE and not sample.columns.names:
        return
    places = {str(place + 1) for place in range(len(roles.ids))}
    cells = {fold(cell) for column in roles.ids for cell in sample.cells(column)} - {""}
    if sample.columns.names and roles.answer is None and cells == places:
        yield "each column may be an item with its ranks, which need a row each: person, item, rank"
    for column in roles.ids[::-1] if len(sample) >= _FEWEST_TO_JUDGE and len(roles.ids) > 1 else []:
        own, entries = sample.values(column), (sample.entries(column) > 0).sum()
        rest = set().union(*(sample.values(other) for other in roles.ids if other != column))
        is_few = 3 * len(own) < min(len(rest), entries)
        is_apart = 3 * len(rest) < entries and len(own & rest) < 0.3 * len(own)
        if is_few or is_apart:
            yield f"{describe(column)} would be taken as items, and is unlike the other options"


def _about_answers(sample: Sample, roles: Roles) -> Iterator[str]:
    """Columns called first and second may be the options as shown, with a code beside them."""
    if _name(sample, roles.ids[0]).casefold() != "first":
        return
    for column in range(sample.columns.count):
        is_free = column not in (*roles.ids, roles.person, roles.weight, roles.group)
        may_be_code = is_free and not is_about_the_trial(_name(sample, column))
        if may_be_code and 1 < len(sample.values(column)) <= len(roles.ids) + 1:
            yield f"{sample.columns.describe(column)} may hold answers, and would not be used"


def _notes(sample: Sample, roles: Roles, request: Request) -> Iterator[str]:
    describe, files = sample.columns.describe, sample.whole.files
    if roles.person is None and files is not None and not roles.files_are_people:
        yield f"all files are taken as one person's; {option('by', 'file')} makes each a person"
    has_header = roles.by_order and sample.columns.names
    if has_header and roles.person is not None and not _is_named(sample, roles, request):
        yield f"{describe(roles.person)} is taken as the people"
    if not roles.lists and sample.holds_lists(roles.ids[0]):
        yield f"each list in {describe(roles.ids[0])} is taken as the name of one item"
    if roles.answer in roles.lists and sample.entries(roles.answer).shape[1] > 1:
        name = _name(sample, roles.answer)
        if name.casefold() != "response" and "ranking" not in meanings(name):
            yield f"each list in {describe(roles.answer)} is taken as an order, the best first"
