"""Find a reading that the rows fit, by trying those that their columns suggest."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from compsearch_jax.files.cells import fold, is_missing, number
from compsearch_jax.files.judgments.entries import Sample, split_list
from compsearch_jax.files.judgments.plausibility import Reading, ends_in_zeros, interpret
from compsearch_jax.files.judgments.request import Condition, Request, pick_rows
from compsearch_jax.files.judgments.roles import ANCHORLESS, roles_of
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.screening import WEIGHTLESS
from compsearch_jax.judgments.transitivity import CLEAR, transitivity

_ROWS, _MOST_COLUMNS, _MOST_TRIALS, _MOST_CODES = 5000, 200, 60, 16
_LIKE_AN_ANSWER = re.compile(r"(?i)resp|answer|cho(ice(?!s)|se)|select|click|key|pick|button|odd")
_KEYS_LEFT_TO_RIGHT = "qazwsxedcrfvtgbyhnujmikolp"
# Evidence that an unusual reading must have over a usual one, in standard deviations.
_UNUSUAL = 2

Trial = tuple[float, dict[str, Any]]
"""A handicap, and the fields of a request."""


class _Fit(NamedTuple):
    merit: float
    evidence: float
    request: Request
    reading: Reading


def advise(sheet: Sheet, asked: Request) -> str | None:
    """The options of the best reading that fits, in a sentence."""
    sheet = pick_rows(sheet, asked.where).rows(slice(_ROWS))
    base = Request(weight=asked.weight, padding=asked.padding, group=asked.group)
    base = dataclasses.replace(base, decimal=asked.decimal)
    if sheet.columns.count > _MOST_COLUMNS:
        return None
    for where in [(), *([one] for one in _filters(Sample(sheet)))]:
        if fits := _fits(sheet, dataclasses.replace(base, where=where), asked):
            break
    else:
        return None
    answered = [fit for fit in fits if fit.reading.roles.answer is not None]
    fits = answered if any(fit.evidence > CLEAR for fit in answered) else fits
    best = max(fits, key=lambda fit: fit.merit)
    request = best.request
    shorter = None if asked.columns else _try(sheet, dataclasses.replace(request, columns=()))
    if shorter and shorter.judgments._fingerprint() == best.reading.judgments._fingerprint():
        request = dataclasses.replace(request, columns=())
    options = dataclasses.replace(request, where=[*asked.where, *request.where]).as_options()
    advice = "The rows fit this reading"
    if dropped := sorted(asked.as_options().keys() - options.keys()):
        advice += f", without your {' and '.join(dropped)}"
    close = [fit.request for fit in fits if fit.evidence > best.evidence - CLEAR]
    return f"{advice}{_caveat(best.request, close)}: {' '.join(options.values())}"


def _caveat(best: Request, close: list[Request]) -> str:
    """What the rows cannot tell."""
    doubts = []
    if any(one.kind != best.kind and one.kind in ANCHORLESS for one in close):
        doubts.append("the kind of question")
    if any(one.codes != best.codes and one.kind == best.kind for one in close):
        doubts.append("the order of the codes (first option first)")
    if any(one.columns != best.columns and one.kind == best.kind for one in close):
        doubts.append("the order of the columns")
    if any(one.weight != best.weight for one in close):
        doubts.append("whether the last column is a weight")
    return f", but are too few to confirm {' or '.join(doubts)}" if doubts else ""


def _fits(sheet: Sheet, base: Request, asked: Request) -> list[_Fit]:
    fits, sample = [], Sample(pick_rows(sheet, base.where))
    for handicap, fields in itertools.islice(_trials(sample, asked), _MOST_TRIALS):
        if reading := _try(sheet, request := dataclasses.replace(base, **fields)):
            evidence = transitivity(reading.judgments)
            handicap += _UNUSUAL if asked.kind not in (None, request.kind) else 0
            if evidence > -CLEAR and (handicap < 3 * _UNUSUAL or evidence > CLEAR):
                fits.append(_Fit(evidence - handicap, evidence, request, reading))
    return fits


def _try(sheet: Sheet, request: Request) -> Reading | None:
    with contextlib.suppress(ValueError):
        reading = interpret(sheet, request)
        sound = len(reading.judgments) + len(reading.judgments.left_out.get(WEIGHTLESS, ()))
        if sound > 0.75 * len(reading.sheet.frame):
            return reading
    return None


def _filters(sample: Sample) -> list[Condition]:
    """Conditions that may part the trials from other screens, the widest first."""
    sizes: dict[frozenset[int], Condition] = {}
    for column in range(sample.columns.count):
        cells, name = sample.cells(column), sample.columns.spell(column)
        values = dict.fromkeys(cell for cell in cells if fold(cell) and "," not in cell)
        for value in values if len(values) <= _MOST_CODES else ():
            rows = frozenset(row for row, cell in enumerate(cells) if cell == value)
            sizes.setdefault(rows, Condition(name, [value]))
        filled = frozenset(row for row, cell in enumerate(cells) if fold(cell))
        sizes.setdefault(filled, Condition(name, [""], negated=True))
    parts = [rows for rows in sizes if 0.05 * len(sample) < len(rows) < len(sample)]
    return [sizes[rows] for rows in sorted(parts, key=len, reverse=True)[:10]]


def _trials(sample: Sample, asked: Request) -> Iterator[Trial]:
    names, spell = sample.columns.names or [""] * sample.columns.count, sample.columns.spell
    free = [i for i, name in enumerate(names) if not roles_of(name) & {"log", "weight", "screen"}]
    free = [i for i in free if 2 * sum(map(is_missing, sample.cells(i))) < len(sample)]
    items = _item_columns(sample, free, names)
    answers = [i for i in free if i not in items or _repeats(sample, i, items)]
    answers = (named := [i for i in answers if _LIKE_AN_ANSWER.search(names[i])]) or answers
    # With a column that is called the answer, a reading without it needs clear evidence.
    answerless = 3 * _UNUSUAL if named else 1
    for answer in answers:
        for handicap, shown in _orders(sample, [i for i in items if i != answer], names):
            columns = {"columns": [*map(spell, [*shown, answer])]}
            for more, fields in _answer_trials(sample, shown, answer, answer in items):
                if fields["kind"] not in ANCHORLESS or shown == sorted(shown) or not handicap:
                    yield handicap + more, columns | fields
    for handicap, shown in _orders(sample, items, names):
        kind = "ranking" if sum(map(sample.length, shown)) > 3 else "triplet"
        if (asked.kind in ("ranking", "choice")) == (kind == "ranking") and asked.kind != "answer":
            kind = asked.kind or kind
        if shown == sorted(shown) or not handicap:
            yield answerless + handicap, {"kind": kind, "columns": [*map(spell, shown)]}
    # A column that is mostly padding has too few values to be found among the items.
    for padded in items, [i for i in free if i >= min(items, default=0)]:
        if ends_in_zeros(sample, [i for i in padded if i not in named]):
            kind = "choice" if asked.kind == "choice" else "ranking"
            yield -_UNUSUAL, {"kind": kind, "columns": [*map(spell, padded)], "padding": "0"}
    if not named:  # Lists with no brackets, or rows of many lengths.
        yield answerless + 1, {"kind": "choice" if len(free) == 3 else "ranking"}
    if free and free[-1] not in items and len(items) in (3, 4):
        yield answerless + 1, {"kind": asked.kind, "weight": spell(free[-1])}


def _item_columns(sample: Sample, free: list[int], names: list[str]) -> list[int]:
    """The most columns that share their values. Among very many items, those with many values."""
    values = {i: sample.values(i) for i in free}
    varied = [i for i in free if len(values[i]) > 3] or free

    def alike(one: int, other: int) -> bool:
        return len(values[one] & values[other]) > 0.3 * max(len(values[one]), len(values[other]))

    groups = [[other for other in varied if alike(one, other)] for one in varied]
    items = max(groups, key=lambda group: sum(map(sample.length, group)), default=[])
    if sum(map(sample.length, items)) < 2:
        items = [i for i in varied if 3 * len(values[i]) > len(sample)]
    return sorted({*items, *(i for i in free if roles_of(names[i]) & {"anchor", "shown"})})


def _repeats(sample: Sample, column: int, items: list[int]) -> bool:
    return len(items) > 1 and sample.share_among(column, [i for i in items if i != column]) > 0.8


def _orders(
    sample: Sample, items: list[int], names: list[str]
) -> Iterator[tuple[float, list[int]]]:
    """With each likely anchor first; and without the first or last, which may be no items."""
    anchors = [i for i in items if "anchor" in roles_of(names[i])][:1]
    if sum(map(sample.length, items)) == 3:
        anchors = anchors or [i for i in items if sample.length(i) == 1]
    for turn, anchor in enumerate(anchors or items[:1]):
        yield (_UNUSUAL if turn else 0), [anchor, *(i for i in items if i != anchor)]
    if sum(map(sample.length, items)) > 3:
        yield from ((_UNUSUAL, fewer) for fewer in (items[1:], items[:-1]))


def _answer_trials(sample: Sample, shown: list[int], answer: int, by_id: bool) -> Iterator[Trial]:
    count, ordered = sum(map(sample.length, shown)), sample.length(answer) > 1
    anchored = "answer" if count == 3 else "ranking" if ordered else "choice"
    anchorless = dict(zip(ANCHORLESS, (0, _UNUSUAL), strict=True)) if count == 3 else {}
    if by_id:
        yield 0, {"kind": anchored}
        if all(sample.share_among(answer, [column]) for column in shown):
            yield from ((handicap, {"kind": kind}) for kind, handicap in anchorless.items())
        return
    entries = [entry for cell in sample.cells(answer) for entry in split_list(cell) if fold(entry)]
    spelt, folded = {fold(entry): entry for entry in entries}, [*map(fold, entries)]
    codes = [spelt[code] for code in spelt if folded.count(code) > 0.2 * len(folded) / count]
    codes.sort(key=_usual_order)
    signs = {(value > 0) - (value < 0) for code in spelt if (value := number(code, "."))}
    if count == 3 and signs == {1, -1}:
        yield 0, {"kind": "answer", "codes": ["sign"]}
    kinds = {anchored: 0} if len(codes) == count - 1 else anchorless if len(codes) == 3 else {}
    orders = itertools.permutations(codes) if len(codes) < 4 else [tuple(codes)]
    for (turn, order), (kind, handicap) in itertools.product(enumerate(orders), kinds.items()):
        yield handicap + (_UNUSUAL if turn else 0), {"kind": kind, "codes": order}


def _usual_order(code: str) -> tuple[float, str]:
    """Numbers rise, "yes" is for the first option, and keys go from left to right."""
    if (value := number(code, ".")) is not None:
        return value, code
    code = code.lower()
    if code in ("true", "yes") or (len(code) == 1 and code in "abc"):
        return -2, code
    return (_KEYS_LEFT_TO_RIGHT.find(code) if len(code) == 1 else -1), code
