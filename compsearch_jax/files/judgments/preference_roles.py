"""Decide which columns of a table of preferences hold the person, the options and the answer."""

import dataclasses
import string

import numpy as np

from compsearch_jax.files.cells import fold
from compsearch_jax.files.judgments.column_roles import (
    Roles,
    one_of,
    roles_of,
    unused_columns,
    weight_and_group,
)
from compsearch_jax.files.judgments.entries import Sample
from compsearch_jax.files.judgments.formats import is_our_header
from compsearch_jax.files.judgments.other_columns import without_unit
from compsearch_jax.files.judgments.preference_names import (
    ORDINALS,
    Layout,
    find_layout,
    is_about_the_trial,
    meanings,
    side_of,
)
from compsearch_jax.files.judgments.rankings_by_row import one_ranking_a_row
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.judgments.several_answers import one_answer_a_row
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import FEWEST_GROUPS, PREFERENCE
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import BadArgument, option

_NEARLY_ALL = 0.9
_OPTION_NAMES = {"winner", "side", "place", "options", "ranking", "item"}


def shows_preferences(sheet: Sheet, request: Request) -> bool:
    """Whether the header names preferences, and leaves no column that could be an anchor.

    Three items in a row may as well be a triplet, or with an answer an odd one out.
    """
    if not (names := sheet.columns.names):
        return False
    sample = Sample(sheet, request.padding)
    free = sheet.columns.find_all(request.columns, "columns") or _free(sample, request)
    people = [column for column in range(len(names)) if "person" in meanings(names[column])]
    people = sheet.columns.look_up(request.by) if request.by else people
    has_person = bool(set(people) & set(free) if request.columns else people)
    free = [column for column in free if column not in people]
    if (layout := find_layout(names, free)) is None or not set(free) <= _columns_of(layout):
        return False
    if layout.ranked == 1:  # A winner, and what it beat.
        return has_person or len(free) == len(names) == 2
    if layout.answer is None:
        return has_person and layout.rank is not None
    is_saved = is_our_header(",".join(names)) and sample.holds_lists(layout.answer)
    return has_person and (is_saved or sum(map(sample.length, layout.options)) == 2)


def find_preferences(sheet: Sheet, request: Request) -> tuple[Sheet, Request, Roles]:
    """The sheet with a row for each answer, and the request with what the table adds to it."""
    sheet, request = _with_a_row_each(sheet, request)
    sample, names = Sample(sheet, request.padding).scattered, _names(sheet)
    person = _named_person(sample, request)
    given = sheet.columns.find_all(request.columns, "columns")
    free = [column for column in given or _free(sample, request) if column != person]
    if not given and (anchors := [i for i in free if "anchor" in roles_of(names[i])]):
        raise Misfit(
            f"{sheet.columns.describe(anchors[0])} is an anchor, and preferences have none"
        )
    layout = find_layout(names, free)
    by_order = layout is None and not given
    if layout is None or given:
        is_one_of_several = layout is not None and layout.ranked == 1
        options, answer = _split_off_answer(sample, free, request)
        may_lead = person is None or (bool(given) and not request.by and person not in given)
        if may_lead and _starts_with_a_person(sample, options, answer, request):
            person = options.pop(0)
        layout = Layout(options, answer, 1 if is_one_of_several else None)
    options, answer = layout.options, layout.answer
    lists = [column for column in options if sample.holds_lists(column)]
    are_names = len(lists) == len(options) > 1 and sample.length(lists[0]) > 1  # As (255, 0, 0).
    lists = [] if are_names else lists
    if (shown := len(options) + sum(sample.entries(i).shape[1] - 1 for i in lists)) < 2:
        raise Misfit(f"a preference needs two options or more, and there are {shown}")
    if answer is not None:
        lists += [answer] if sample.holds_lists(answer) and not are_names else []
        codes = request.codes or _codes(sample, options, answer, shown, request.ties)
        request = dataclasses.replace(request, codes=codes)
    elif request.codes or request.ties is not None:
        raise Misfit(f"{option('codes')} and {option('ties')} need a column with the answer")
    elif layout.ranked and options[0] in lists and sample.entries(options[0]).shape[1] > 1:
        raise Misfit("several options are chosen, and a preference needs their order")
    elif request.ranked is None and shown > 2:
        request = dataclasses.replace(request, ranked=layout.ranked)
    weight, group = weight_and_group(sheet.columns, request)
    roles = Roles(
        kind=PREFERENCE,
        ids=options,
        answer=answer,
        weight=weight,
        group=group,
        lists=lists,
        by_order=by_order,
        spare=False,
        person=person,
        files_are_people=person is None and _files_are_people(sheet, request),
    )
    return sheet, request, roles


def _names(sheet: Sheet) -> list[str]:
    return sheet.columns.names or [""] * sheet.columns.count


def _columns_of(layout: Layout) -> set[int | None]:
    return {*layout.options, layout.answer, layout.rank}


def _free(sample: Sample, request: Request) -> list[int]:
    """The columns that may hold the person, the options or the answer."""
    names = sample.columns.names or []
    asked = [request.weight, request.group, without_unit(request.time), *request.votes]
    asked += [condition.column for condition in request.where]
    taken = [column for name in asked if name for column in sample.columns.look_up(name)]
    taken += [column for column, name in enumerate(names) if is_about_the_trial(name)]
    return unused_columns(sample, [*taken])


def _named_person(sample: Sample, request: Request) -> int | None:
    columns = sample.columns
    if request.by is not None:
        return None if _means_files(sample.sheet, request) else columns.find_one(request.by, "by")
    found = [i for i, name in enumerate(columns.names or []) if "person" in meanings(name)]
    given = columns.find_all(request.columns, "columns")
    found = [column for column in found if column in given[:1]] or found
    return one_of(found, "person", [], sample) if found else None


def _means_files(sheet: Sheet, request: Request) -> bool:
    return request.by == "file" and not sheet.columns.look_up("file")


def _files_are_people(sheet: Sheet, request: Request) -> bool:
    if sheet.files is None:
        return False
    return _means_files(sheet, request) or len(sheet.files.categories) >= FEWEST_GROUPS


def _with_a_row_each(sheet: Sheet, request: Request) -> tuple[Sheet, Request]:
    """Votes and columns of several people's answers are stacked, and a ranking's rows joined."""
    sample, names, spell = Sample(sheet, request.padding), _names(sheet), sheet.columns.spell
    given = sheet.columns.find_all(request.columns, "columns")
    if len(set(given)) < len(given):
        raise BadArgument("columns", "names a column twice")
    # Columns of answers may be called rater or judge too.
    is_wide = not request.by and sum("person" in meanings(names[i]) for i in given[2:]) > 1
    person = None if is_wide else _named_person(sample, request)
    free = [column for column in given or _free(sample, request) if column != person]
    if request.votes:
        sides = [column for column in free if side_of(names[column])]
        free = sides if not given and len(sides) == len(request.votes) else free
        if person is None and sum(map(sample.length, free)) == len(request.votes) + 1 and given:
            request = dataclasses.replace(request, by=spell(free.pop(0)))
        return one_answer_a_row(sheet, dataclasses.replace(request, columns=[*map(spell, free)]))
    layout = find_layout(names, free)
    if layout is None or layout.rank is None:
        return (sheet, request) if person is not None else one_answer_a_row(sheet, request)
    if person is None and given and given[0] not in _columns_of(layout):
        request = dataclasses.replace(request, by=spell(person := given[0]))
    keys = [i for i, name in enumerate(names) if i == person or "question" in meanings(name)]
    return one_ranking_a_row(sheet, request, keys, layout.options[0], layout.rank)


def _split_off_answer(
    sample: Sample, columns: list[int], request: Request
) -> tuple[list[int], int | None]:
    if len(columns) < 2:
        return columns, None
    *options, last = columns
    if sum(map(sample.length, options)) < 2:
        return columns, None
    is_coded = bool(request.codes) or request.ties is not None
    is_named = "answer" in meanings(_names(sample.sheet)[last])
    in_words = {*map(fold, sample.cells(last))} - {""} == {"left", "right"}
    if is_coded or is_named or in_words or sample.share_among(last, options) > _NEARLY_ALL:
        return options, last
    return columns, None


def _starts_with_a_person(
    sample: Sample, options: list[int], answer: int | None, request: Request
) -> bool:
    """Two columns are options. Of more, the first is the person unless something shows an item."""
    if len(options) < 2 or sample.holds_lists(options[0]):
        return False
    first, *others = options
    count = sum(map(sample.length, others))
    if count < 2 or meanings(_names(sample.sheet)[first]) & _OPTION_NAMES:
        return False
    if len(request.codes) > 1:
        return count >= len(request.codes)
    if answer is None or (with_it := sample.share_among(answer, options)) < _NEARLY_ALL:
        return True
    return with_it - sample.share_among(answer, others) < 0.05  # Nobody chooses a person.


def _codes(
    sample: Sample, options: list[int], answer: int, shown: int, ties: str | None
) -> list[str]:
    """What stands for each option in answers that are no ids, if only one reading is usual."""
    cells = [cell for cell in map(fold, sample.cells(answer)) if cell not in ("", fold(ties or ""))]
    as_ids = sample.share_among(answer, options) * (sample.entries(answer) > 0).sum()
    if not cells or sample.holds_lists(answer) or as_ids >= 0.98 * len(cells):
        return []
    usual = [
        [side_of(_names(sample.sheet)[column]) for column in options],
        ["left", "right"],
        [*ORDINALS[:shown]],
        [*string.ascii_lowercase[:shown]],
        [str(place + 1) for place in range(shown)],
        [str(place) for place in range(shown)] if shown > 2 else [],
    ]
    numbers = {cell for cell in cells if cell.lstrip("-").isdecimal()}
    for codes in usual:
        # Among numbers, one more may be the tie or an option, and a lone 1 may be either side.
        is_sure = numbers == set(codes) if numbers else np.isin(cells, codes).mean() > 0.5
        if len(set(codes)) == shown and is_sure:
            return codes
    if as_ids < 0.5 * len(cells) or numbers == {"0", "1"}:
        raise Misfit(
            f"{sample.columns.describe(answer)} does not hold the option preferred, so "
            f"{option('codes')} must say what it holds for each option"
        )
    return []
