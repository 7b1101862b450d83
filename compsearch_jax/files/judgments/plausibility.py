"""Read a sheet as the user asks, and refuse a reading that its rows speak against.

A refusal shows the table and names no reading. One that merely fits can be wrong in silence.
"""

import collections
import dataclasses
import itertools
import re
from typing import NamedTuple

import numpy as np

from compsearch_jax.files.cells import fold, is_missing, is_number, number, quoted
from compsearch_jax.files.dialect import SAMPLE_ROWS
from compsearch_jax.files.header_row import counts_up
from compsearch_jax.files.judgments.column_roles import Roles, find_roles, roles_of
from compsearch_jax.files.judgments.entries import Sample, split_list
from compsearch_jax.files.judgments.preference_doubts import check_preferences
from compsearch_jax.files.judgments.preference_roles import find_preferences, shows_preferences
from compsearch_jax.files.judgments.request import Request, pick_rows
from compsearch_jax.files.judgments.rows import UNKNOWN_CODE, as_judgments, has_two_lists
from compsearch_jax.files.judgments.several_answers import one_answer_a_row
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import KINDS, PREFERENCE, WIDTHS
from compsearch_jax.judgments.screening import NO_ANSWERS, Misfit
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.judgments.transitivity import CLEAR, transitivity
from compsearch_jax.numerics.errors import has_flag, option

_FEWEST_TO_JUDGE = 10
_LIKE_AN_ANSWER = re.compile(
    r"(?i)resp|answer|cho(ice(?!s)|se)|select|click|key|pick|button|odd|rater|judge|vote|label|side"
)
_ASKED = re.compile(r"(anchor left right|item1 item2 item3|anchor( stimulus\d+)+) sampling")
# Besides a code for each option, a column of answers may have one for a tie, and one for a miss.
_OTHER_CODES = 2
_MOST_USUAL_COUNT = 30
_MOST_COLUMNS, _VALUES, _FEWEST_WIDE = 30, 4, 30
_OPTIONS = {
    "kind": ("KIND", f"one of {', '.join(KINDS)}"),
    "columns": (
        "NAMES",
        "the items, any anchor or person first; then the answer, or one for each person",
    ),
    "codes": ("CODES", "if the answer is no id: what it holds for each option, in their order"),
    "ties": ("CODE", "the answer for a tie"),
    "votes": ("NAMES", "in place of an answer, the column of votes for each option"),
    "weight": ("NAME", "how often each row counts"),
    "where": ("NAME=VALUE", "only these rows"),
    "padding": ("ID", "what stands for no item"),
}
_RESHAPE = (
    '"Other layouts" in the manual\'s page on reading judgments has the lines that reshape it'
)


class Reading(NamedTuple):
    judgments: Judgments
    sheet: Sheet
    """The rows that were picked."""
    roles: Roles
    notes: list[str]


def interpret(sheet: Sheet, request: Request) -> Reading:
    """Raises `Misfit` where another reading might do."""
    if not len(sheet.frame):
        raise ValueError("there are no judgments")
    if _ASKED.fullmatch(" ".join(filter(None, sheet.columns.names or [])).casefold()):
        raise ValueError(f"{NO_ANSWERS}; add a column with the item chosen")
    sheet, doubt = pick_rows(sheet, request.where), None
    if request.kind is None and shows_preferences(sheet, request):
        request = dataclasses.replace(request, kind=PREFERENCE)
    if request.kind == PREFERENCE:
        sheet, request, roles = find_preferences(sheet, request)
        sample = Sample(sheet, request.padding)
        _check_padding(sample, roles, request)
        notes = [*sheet.notes, *check_preferences(sample, roles, request)]
    else:
        sheet, request = one_answer_a_row(sheet, request)
        sample = Sample(sheet, request.padding)
        roles = find_roles(sample, request)
        doubt = _doubt_about_counts(sample, roles, request) if roles.spare else None
        notes = [*sheet.notes, *_check_items(sample, roles, request)]
        _check_answers(sample, roles, request)
    if roles.weight is not None and request.weight is None:
        _check_weights(sample, roles)
    for column in [] if request.columns else other_answers(sample, roles)[:1]:
        raise Misfit(f"{sheet.columns.describe(column)} may hold answers, and would not be used")
    judgments = as_judgments(sheet, sample, roles, request)
    if len(unknown := judgments.left_out.get(UNKNOWN_CODE, ())) > max(len(judgments) / 5, 1):
        raise Misfit(f"in {len(unknown):,} rows {UNKNOWN_CODE}")
    if doubt and transitivity(judgments) < CLEAR:
        raise Misfit(doubt)
    return Reading(judgments, sheet, roles, notes)


def _doubt_about_counts(sample: Sample, roles: Roles, request: Request) -> str | None:
    """A spare last column holds counts, unless it looks like something else."""
    assert roles.weight is not None
    cells, spare = sample.cells(roles.weight), sample.columns.describe(roles.weight)
    name = sample.columns.names[roles.weight] if sample.columns.names else ""
    counts = collections.Counter(number(cell, ".") for cell in cells if not is_missing(cell))
    values = set(counts)
    even = len(cells) >= _FEWEST_TO_JUDGE and min(counts.values(), default=0) > 0.15 * len(cells)
    negative = sum(count for value, count in counts.items() if value and value < 0)
    if roles.answer is None and sample.share_among(roles.weight, roles.ids[1:] or roles.ids) > 0.5:
        raise Misfit(f"{spare} repeats an option, so it holds no counts")
    if len(sample) > 5 and counts_up(sample.cells(roles.ids[0])):
        raise Misfit("the first column counts the rows")
    is_named = name and not is_number(name) and (not request.columns or roles_of(name))
    if is_named or 2 * sum(map(is_number, cells)) < len(cells):
        raise Misfit(f"there is one column more than the kind {roles.kind} has")
    as_code = f"{spare} may be a code for the option chosen"
    if values in ({0, 1}, {-1, 1}) or (negative > 1 and 5 * negative > len(cells)):
        raise Misfit(as_code)
    if values == {1, 2} and len(cells) > 20 and 0.3 < counts[1] / len(cells) < 0.7:
        raise Misfit(as_code)
    if values == {0, 1, 2} or (even and values == {1, 2, 3}):
        return as_code if roles.answer is None and request.kind != "triplet" else None
    # Counts would now and then equal an id of their row. One more item never does.
    own, ids = sample.values(roles.weight), sample.values(roles.ids[-1])
    by_chance = 2 * len(sample) / max(len(ids), 1)
    equal = sample.share_among(roles.weight, roles.ids[-2:]) * len(sample)
    if len(own & ids) > 0.7 * len(ids) and by_chance > max(7, 10 * equal):
        raise Misfit(f"{spare} holds items, and no counts")
    return None


def _check_weights(sample: Sample, roles: Roles) -> None:
    """Counters, times and participants' numbers also stand in a last column."""
    assert roles.weight is not None
    values = sample.sheet.numbers(roles.weight, ".").astype(float)
    values = values[np.isfinite(values)]
    if len(values) < 2 * _FEWEST_TO_JUDGE:
        return
    steps = np.diff(values)
    is_counter = (np.abs(steps) == 1).mean() > 0.8
    is_in_runs = 0 < (steps != 0).mean() < 0.1 and (steps >= 0).all()
    is_measured = np.median(values) > _MOST_USUAL_COUNT or (values.max() > 1 and (values % 1).any())
    if is_counter or (roles.spare and (is_in_runs or is_measured)):
        raise Misfit(
            f"{sample.columns.describe(roles.weight)} would be taken as counts, and looks like "
            f"something else (if it holds counts, say so with {option('weight')})"
        )


def other_answers(sample: Sample, roles: Roles) -> list[int]:
    """The columns that are not read, could hold answers, and do not just repeat one that is."""
    names, shown = sample.columns.names or [], sum(map(sample.length, roles.ids))
    used = [column for column in (*roles.ids, roles.answer) if column is not None]
    found = []
    for column, name in enumerate(names):
        if column in (*used, roles.weight, roles.group, roles.person) or not sample.values(column):
            continue
        called = roles_of(name)
        if called - {"answer", "odd", "central"}:
            continue
        is_id = sample.share_among(column, roles.ids) > 0.8
        is_few = 1 < len(sample.values(column)) <= shown + _OTHER_CODES
        is_code = is_few and bool(_LIKE_AN_ANSWER.search(name))
        if (is_id or is_code) and not _repeats(sample, column, roles, used):
            found.append(column)
    return found


def _repeats(sample: Sample, column: int, roles: Roles, used: list[int]) -> bool:
    """Whether `column` is one of `used` in other words, or the place of the option chosen."""
    others = [sample.entries(other)[:, 0] for other in used]
    if roles.answer is not None:
        shown = np.hstack([*map(sample.entries, roles.ids)])
        others.append((shown == others[-1][:, None]).argmax(1))
    else:  # The order of the items gives the answer, and a log may keep their places too.
        for place, name in enumerate(sample.columns.names or []):
            if "left" in roles_of(name):
                others.append(sample.entries(place)[:, 0] == others[1])
    own = sample.entries(column)[:, 0]
    for other in others:
        pairs = set(zip(own[own > 0].tolist(), other[own > 0].tolist(), strict=True))
        if all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True)):
            return True
    return False


def _check_items(sample: Sample, roles: Roles, request: Request) -> list[str]:
    """Refuse a column of something else among the items, or note it if the user may mean it."""
    anchors = sample.cells(roles.ids[0])
    if re.fullmatch(r"[\[({]\d+", anchors[0]):
        raise ValueError(f"{quoted(anchors[0])} has a bracket; save the rows as plain CSV")
    if has_two_lists(roles) and not roles.lists:
        return []  # The sample does not split lists that have no brackets.
    numbered = all(is_number(cell) or is_missing(cell) for cell in anchors)
    for column in (column for column in roles.ids if numbered and column not in roles.lists):
        for cell in sample.cells(column):
            if re.fullmatch(r"\W*\d+([ ;|,]+\d+)+\W*", cell) and not is_number(cell):
                raise Misfit(f"{quoted(cell)} is a list of ids")
    _check_padding(sample, roles, request)
    notes = []
    for column in roles.ids:
        described = sample.columns.describe(column)
        others = [other for other in roles.ids if other != column]
        may_be_answer = roles.by_order and roles.answer is not None and others
        if may_be_answer and sample.share_among(column, others) > 0.8:
            raise Misfit(f"{described} repeats an option, so it may be a second answer")
        if roles.by_order and _is_something_else(sample, roles, column):
            advice = f"if it is, say so with {option('columns')}"
            raise Misfit(f"{described} would be taken as items ({advice})")
        if _stands_apart(sample, roles, column):
            if roles.by_order and column != roles.ids[0]:
                raise Misfit(f"{described} would be taken as items, and shares few with the rest")
            notes.append(f"{described} is taken as items, though it shares few with the rest")
    return notes


def _is_something_else(sample: Sample, roles: Roles, column: int) -> bool:
    """Such as a date, a participant or a code."""
    called = roles_of(sample.columns.names[column]) if sample.columns.names else set()
    if "log" in called or (sample.entries(column) > 0).sum() < _FEWEST_TO_JUDGE:
        return "log" in called
    own = sample.values(column)
    rest = set().union(*(sample.values(other) for other in roles.ids if other != column))
    shown, is_apart = sum(map(sample.length, roles.ids)), _stands_apart(sample, roles, column)
    is_few = len(own) <= shown and len(rest) > (2 * len(own) if "answer" in called else 3 * shown)
    is_wide = shown > 3 or roles.spare
    if column != roles.ids[0] or roles.spare or "answer" in called:
        return (is_few or is_apart) if is_wide else is_few and not own & rest
    # Anchors may be items of their own, but a participant comes in long runs.
    runs = sum(1 for _ in itertools.groupby(sample.cells(column)))
    is_like_a_label = is_few or 10 * runs <= len(sample)
    return is_wide and is_apart and is_like_a_label and not called & {"anchor", "shown"}


def _stands_apart(sample: Sample, roles: Roles, column: int) -> bool:
    """Whether the other columns have few of its entries, though items recur in this table."""
    sample = sample.scattered

    def shared(one: int, rest: list[int]) -> float:
        own = sample.entries(one)
        theirs = set().union(*(sample.values(other) for other in rest if other != one))
        return float(np.isin(own[own > 0], list(theirs)).sum() / max((own > 0).sum(), 1))

    entries, others = (sample.entries(column) > 0).sum(), [i for i in roles.ids if i != column]
    if entries < _FEWEST_TO_JUDGE or not others:
        return False
    rest = set().union(*map(sample.values, others))
    recur = sum((sample.entries(other) > 0).sum() for other in others) / max(len(rest), 1)
    if not (own := sample.values(column)) & rest:
        is_varied = recur > 3 and len(own) >= _FEWEST_TO_JUDGE
        return is_varied or max(shared(other, others) for other in others) > 0.3
    # A counter passes through the items' numbers too, but uses each of its values once.
    return recur > 3 and shared(column, others) < 0.3 and len(own) > 0.9 * entries


def _check_answers(sample: Sample, roles: Roles, request: Request) -> None:
    if roles.kind == "answer" and roles.answer is not None and not request.codes:
        shown, chosen = np.hstack([*map(sample.entries, roles.ids)]), sample.entries(roles.answer)
        is_it = (shown == chosen[:, :1]) & (shown > 0)
        own = (is_it[:, 0] & ~is_it[:, 1:].any(1)).sum()
        if own > max(2, 0.15 * (answered := (chosen[:, 0] > 0).sum())):
            raise Misfit(f"{own / answered:.0%} of the rows choose their own anchor")


def _check_padding(sample: Sample, roles: Roles, request: Request) -> None:
    """The short rows of PsiZ end in zeros."""
    if roles.kind in WIDTHS or request.padding is not None or len(roles.ids) <= 3:
        return
    last = zip(*map(sample.cells, roles.ids[-2:]), strict=True)
    if sum(fold(one) == fold(other) == "0" for one, other in last) > 1:
        raise Misfit("rows end in zeros, which would be taken as an item, and may be padding")


def advise(sheet: Sheet) -> str:
    """The layout, if it is one that needs reshaping. Otherwise the columns and the options."""
    sheet = sheet.rows(slice(SAMPLE_ROWS))
    if layout := _wide_layout(sheet):
        return f"A judgment must be a row, and this table seems to have {layout}. {_RESHAPE}."
    shown = range(min(sheet.columns.count, _MOST_COLUMNS))
    names = [sheet.columns.describe(column) for column in shown]
    lines = [f"The first {len(sheet.frame):,} rows hold:"]
    lines += [f"  {names[i]:<{max(map(len, names))}}  {_values(sheet, i)}" for i in shown]
    if more := sheet.columns.count - len(shown):
        lines.append(f"  and {more:,} more columns")
    means = "options" if has_flag("columns") else "arguments of read_judgments"
    check = f", and check the result with {option('dry_run')}" if has_flag("dry_run") else ""
    lines.append(f"Say how to read them with these {means}{check}:")
    for argument, (value, meaning) in _OPTIONS.items():
        typed = option(argument, value) if has_flag(argument) else option(argument)
        lines.append(f"  {typed:<19} {meaning}")
    return "\n".join(lines)


def _values(sheet: Sheet, column: int) -> str:
    values = [cell for cell in dict.fromkeys(sheet.cells(column)) if cell]
    listed = ", ".join(map(quoted, values[:_VALUES])) or "nothing"
    return listed if len(values) <= _VALUES else f"{listed}, … ({len(values):,} values)"


def _wide_layout(sheet: Sheet) -> str | None:
    count, rows, names = sheet.columns.count, len(sheet.frame), sheet.columns.names
    heads = names or [sheet.cells(column)[0] for column in range(min(count, _FEWEST_WIDE))]
    questions = [head for head in heads if len(split_list(head, ",;|_ -")) >= 3]
    if count < _FEWEST_WIDE:
        is_listed = sum(len(split_list(head)) >= 3 for head in names or []) > 3
        return "a column for each question" if is_listed else None
    if names:
        is_wide = count > rows and 4 * len(questions) > 3 * len(heads)
        return "a column for each question" if is_wide else None
    if 4 * len(questions) > 3 * len(heads):
        return "a column for each question"
    line = "a line for each person, with one judgment after another"
    return f"either {line}, or a column for each judgment" if rows in (3, 4) else line
